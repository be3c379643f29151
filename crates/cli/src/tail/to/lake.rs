//! `--to acid:DB.TABLE`.

use std::time::Duration;

use anyhow::Context;
use braidstream::columns::Columns;
use braidstream::lake::LakeSink;
use clap::Args;

use super::{Destination, Encoding, Kind, Tail};
use crate::acid::CatalogFlags;
use crate::tail::examine::Unopened;

#[derive(Debug, Args)]
#[command(next_help_heading = "Output to acid:DB.TABLE")]
#[group(id = "lake")]
pub(super) struct Flags {
    /// The least time between commits, each of which adds files to the table.
    #[arg(long, default_value = "1s", value_name = "SPAN", value_parser = humantime::parse_duration)]
    commit_every: Duration,
    #[command(flatten)]
    catalog: CatalogFlags,
}

impl Destination for Flags {
    const KIND: Kind = Kind {
        schemes: &["acid"],
        form: "acid:DB.TABLE",
        repeats: Some("the lake keeps no receipts, though a repeat does no harm to its cells"),
        serial: Some("a table takes one commit after another"),
        refuses: false,
    };

    async fn run(
        &self,
        to: &str,
        tail: Tail<'_, impl Future>,
        encoding: Encoding,
    ) -> anyhow::Result<()> {
        let table = &to["acid:".len()..];
        if tail.is_examined() && !self.has(table).await? {
            let found = format!("the first worker will create the table {table}");
            return tail.run(Unopened { destination: format!("a new table {table}"), found }).await;
        }
        let sink = self.sink(table, encoding.columns.context("--to acid: needs --column")?).await?;
        // Each commit adds files, so it should take all that has gathered.
        let builder = tail.builder.buffer_bytes(32 << 20).batch_bytes(16 << 20);
        Tail { builder, ..tail }.run(sink).await
    }
}

impl Flags {
    /// The sink for `DB.TABLE`, which is created if it is missing.
    async fn sink(&self, table: &str, columns: Columns) -> anyhow::Result<LakeSink> {
        let (name, catalog, layout) = (table.parse()?, self.catalog.clone(), columns.into());
        let open = move || anyhow::Ok(LakeSink::open(catalog.open()?, name, layout)?);
        Ok(tokio::task::spawn_blocking(open).await??.commit_interval(self.commit_every))
    }

    /// Whether `DB.TABLE` exists.
    async fn has(&self, table: &str) -> anyhow::Result<bool> {
        let (name, catalog) = (table.parse()?, self.catalog.clone());
        let look = move || match catalog.open()?.table(&name) {
            Err(braidstream_acid::Error::NoSuchTable(_)) => Ok(false),
            found => Ok(found.map(|_| true)?),
        };
        tokio::task::spawn_blocking(look).await?
    }
}
