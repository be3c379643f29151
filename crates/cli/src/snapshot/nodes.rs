//! `snapshot list` and `snapshot trim`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context;
use braidstream_snapshot::{Layout, Store, TableNode, TrimOptions, Trimmed};
use clap::Args;
use serde_json::json;

/// ZooKeeper's default `jute.maxbuffer`.
const ZOOKEEPER_LIMIT: usize = 1_048_575;

/// List every table with its kind, its snapshot and the size of its node.
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  braidstream snapshot list --handles zk://zk1:2181/fluss")]
pub(super) struct List {
    /// Print a line of JSON for each table.
    #[arg(long)]
    json: bool,
}

impl List {
    pub(super) async fn run(self, store: &Store) -> anyhow::Result<ExitCode> {
        let mut lines = Vec::new();
        if !self.json {
            lines.push(columns(["TABLE", "KIND", "SNAPSHOT", "ENTRIES", "BYTES", "OF LIMIT"]));
        }
        let mut has_failed = false;
        for table_id in store.lake_table_ids().await? {
            match store.lake_table_node(table_id).await {
                Ok(node) => lines.extend(node.map(|node| self.line(table_id, node))),
                Err(error) => {
                    has_failed = true;
                    tracing::error!("{:#}", anyhow::Error::new(error));
                }
            }
        }
        let written = lines.iter().try_for_each(|line| writeln!(io::stdout(), "{line}"));
        Ok(if has_failed { ExitCode::FAILURE } else { written.map(|()| ExitCode::SUCCESS)? })
    }

    fn line(&self, table_id: i64, node: TableNode) -> String {
        let TableNode { layout, snapshot_id, entries, bytes, .. } = node;
        let kind = match layout {
            Layout::Inline => "inline",
            Layout::Handle => "handle",
            Layout::Fluss => "list",
            _ => "other",
        };
        if self.json {
            let line = json!({
                "table_id": table_id, "kind": kind, "snapshot_id": snapshot_id,
                "entries": entries, "bytes": bytes,
            });
            return line.to_string();
        }
        columns([
            &table_id.to_string(),
            kind,
            &snapshot_id.map_or("-".into(), |id| id.to_string()),
            &entries.to_string(),
            &bytes.to_string(),
            &format!("{}%", 100 * bytes / ZOOKEEPER_LIMIT),
        ])
    }
}

fn columns([table, kind, snapshot, entries, bytes, share]: [&str; 6]) -> String {
    format!("{table:<8} {kind:<6} {snapshot:>20} {entries:>8} {bytes:>8} {share:>9}")
}

/// Remove old entries from the list that Fluss keeps for a table. This commits nothing.
#[derive(Debug, Args)]
#[command(after_help = "Example:
  braidstream snapshot trim --table-id 42 --keep 1000 --handles zk://zk1:2181/fluss")]
pub(super) struct Trim {
    /// The table.
    #[arg(long, value_name = "N")]
    table_id: i64,
    /// Keep this many of the last entries, and the latest readable one [default: all from that on].
    #[arg(long, value_name = "COUNT")]
    keep: Option<usize>,
    /// Only say what would be left.
    #[arg(long)]
    dry_run: bool,
}

impl Trim {
    pub(super) async fn run(self, store: &Store) -> anyhow::Result<()> {
        let Self { table_id, keep, dry_run } = self;
        let mut options = TrimOptions::default();
        (options.keep, options.dry_run) = (keep, dry_run);
        let trimmed = store.trim_lake_table(table_id, options).await?;
        let Trimmed { before, after, lost_since_readable, .. } =
            trimmed.with_context(|| super::no_snapshot(store, table_id))?;
        if lost_since_readable > 0 {
            tracing::warn!(
                "{lost_since_readable} of the entries are newer than the latest readable one; \
                 without them, Fluss finds its next readable snapshot only after another compaction"
            );
        }
        if before.entries == after.entries {
            let advice = if keep.is_none() && after.entries > 1 { " without --keep" } else { "" };
            return Ok(writeln!(io::stdout(), "nothing to trim{advice}")?);
        }
        Ok(writeln!(
            io::stdout(),
            "{} table {table_id} from {} entries in {} bytes to {} in {}",
            if dry_run { "would trim" } else { "trimmed" },
            before.entries,
            before.bytes,
            after.entries,
            after.bytes,
        )?)
    }
}
