//! `acid compact`.

use std::io::{self, Write};
use std::time::Duration;

use braidstream_acid::{Catalog, Compacted, Compaction, TableName};
use clap::Args;
use serde_json::json;

use super::{PartitionFlags, bar};

#[derive(Debug, Args)]
pub(super) struct Flags {
    /// The table.
    #[arg(value_name = "DB.TABLE")]
    name: TableName,
    /// Rewrite each partition as one base, without its deleted rows. This is the default.
    #[arg(long, conflicts_with = "minor")]
    major: bool,
    /// Only join each partition's deltas.
    #[arg(long)]
    minor: bool,
    #[command(flatten)]
    partitions: PartitionFlags,
    /// Print the counts as JSON, on standard output.
    #[arg(long)]
    json: bool,
}

impl Flags {
    pub(super) fn run(self, catalog: &Catalog) -> anyhow::Result<()> {
        let (name, spinner) = (&self.name, bar("compacting {spinner} {elapsed}")?);
        spinner.enable_steady_tick(Duration::from_millis(200));
        let kind = if self.minor { Compaction::Minor } else { Compaction::Major };
        let Compacted { partitions, removed, kept, queued, .. } =
            catalog.compact(name, kind, &self.partitions.choices())?;
        drop(spinner);
        if queued.is_empty() {
            tracing::info!(partitions, removed, kept, "compacted {name}");
        } else {
            tracing::info!(?queued, "asked Hive to compact {name}; see SHOW COMPACTIONS");
        }
        if kept > 0 {
            tracing::info!(
                "a reader needs the kept directories; a later merge or compaction removes them"
            );
        }
        if self.json {
            let summary = json!({
                "table": name.to_string(), "partitions": partitions, "removed": removed,
                "kept": kept, "queued": queued,
            });
            writeln!(io::stdout(), "{summary}")?;
        }
        Ok(())
    }
}
