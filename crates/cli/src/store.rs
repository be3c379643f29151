//! `braidstream store`: the database that holds consumers.

use std::io::{self, Write};
use std::process::ExitCode;

use braidstream::Store;
use clap::Subcommand;

use crate::consumer::DEFAULT_STORE;

#[derive(Debug, Subcommand)]
pub(crate) enum Action {
    /// Create what a store lacks, so that workers need no right to. Running it again is harmless.
    #[command(after_help = "Examples:
  braidstream store init --store postgres://admin@db.internal/shop
  braidstream store init --store 'bigtable://shop/main/braidstream?app_profile=metadata'")]
    Init {
        /// The store: `sqlite:PATH`, `postgres://...` or `bigtable://PROJECT/INSTANCE/TABLE`.
        #[arg(long, default_value = DEFAULT_STORE, value_name = "URL")]
        store: String,
    },
}

impl Action {
    pub(crate) async fn run(self) -> anyhow::Result<ExitCode> {
        let Self::Init { store } = self;
        writeln!(io::stdout(), "{} is ready", open_lasting(&store).await?.location())?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Whether other machines can reach the store.
pub(crate) fn is_shared(url: &str) -> bool {
    ["postgres", "bigtable:"].iter().any(|scheme| url.starts_with(scheme))
}

/// Opens or creates a store for a command whose whole work is what it leaves there.
pub(crate) async fn open_lasting(url: &str) -> anyhow::Result<Store> {
    let store = Store::open(url).await?;
    anyhow::ensure!(
        store.location() != "memory",
        "the store \"memory\" ends with this process; check --store"
    );
    Ok(store)
}
