//! `--to postgres://...`.

use anyhow::{Context, ensure};
use braidstream_postgres_sink::Postgres;
use clap::Args;

use super::{Destination, Encoding, Kind, Tail};

#[derive(Debug, Args)]
#[command(next_help_heading = "Postgres")]
#[group(id = "postgres")]
pub(super) struct Flags {
    /// Append each change to this table of --to postgres://..., which is created if it is absent.
    #[arg(long, value_name = "[SCHEMA.]TABLE")]
    changes_table: Option<String>,
    /// Keep the newest cell of each --column in this table of --to postgres://..., one row for each
    /// of Bigtable's. It is created if it is absent.
    #[cfg(feature = "acid")]
    #[arg(long, value_name = "[SCHEMA.]TABLE", conflicts_with = "changes_table")]
    pub(super) replica_table: Option<String>,
}

impl Destination for Flags {
    const KIND: Kind = Kind {
        schemes: &["postgres", "postgresql"],
        form: "postgres://HOST/DATABASE",
        repeats: None,
        serial: Some("a worker commits one transaction after another"),
        refuses: false,
    };

    fn check_unused(&self) -> anyhow::Result<()> {
        ensure!(self.changes_table.is_none(), "--changes-table needs --to postgres://...");
        #[cfg(feature = "acid")]
        ensure!(self.replica_table.is_none(), "--replica-table needs --to postgres://...");
        Ok(())
    }

    async fn run(
        &self,
        to: &str,
        tail: Tail<'_, impl Future>,
        encoding: Encoding,
    ) -> anyhow::Result<()> {
        #[cfg(feature = "acid")]
        if let Some((table, columns)) = self.replica_table.as_ref().zip(encoding.columns) {
            return tail.run_exactly_once(Postgres::replica(to, table, columns)?).await;
        }
        let table = self
            .changes_table
            .as_ref()
            .context("--to postgres://... needs --changes-table or --replica-table")?;
        tail.run_exactly_once(Postgres::changes(to, table, encoding.json)?).await
    }
}
