//! `braidstream snapshot`: the lake snapshots of tables, in files behind small handles.

mod commit;
mod nodes;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use braidstream_snapshot::{Error, LakeTableSnapshot, Layout, Store};
use clap::{Args, Subcommand};

use crate::handles;

#[derive(Debug, Args)]
#[command(after_help = "Examples:
  braidstream snapshot commit --table-id 42 --snapshot-id 17 --offset 0=700 --offset 1=950
  braidstream snapshot show --table-id 42 --handles zk://zk1:2181/fluss --files s3://acme/fluss")]
pub(crate) struct Snapshot {
    #[command(flatten)]
    stores: handles::Flags,
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, Subcommand)]
#[command(next_help_heading = None)]
enum Action {
    /// Merge offsets into a table's snapshot.
    #[command(after_help = "Examples:
  braidstream snapshot commit --table-id 42 --snapshot-id 17 --offset 0=700 --offset 1=950
  braidstream snapshot commit --table-id 43 --snapshot-id 8 --offset 501/1=64
  braidstream snapshot commit --from snapshot.json")]
    Commit(commit::Commit),
    /// Print a table's latest snapshot.
    #[command(after_help = "Example:\n  braidstream snapshot show --table-id 42 --json")]
    Show {
        /// The table.
        #[arg(long, value_name = "N")]
        table_id: i64,
        /// Print the version-1 document, however the snapshot is stored.
        #[arg(long)]
        json: bool,
    },
    List(nodes::List),
    Trim(nodes::Trim),
    /// Move inline version-1 snapshots into files. Released Fluss cannot read the result.
    #[command(after_help = "Example:
  braidstream snapshot migrate --dry-run --handles zk://zk1:2181/fluss --files s3://acme/fluss")]
    Migrate {
        /// Only this table, not all.
        #[arg(long, value_name = "N")]
        table_id: Option<i64>,
        /// Only say which tables would be migrated.
        #[arg(long)]
        dry_run: bool,
    },
    /// Delete the files that no handle names.
    #[command(after_help = "Example:\n  braidstream snapshot gc --min-age 0s --dry-run")]
    Gc {
        /// Spare younger files. Any age is safe; a low one can make a running commit start over.
        #[arg(long, default_value = "1h", value_name = "DURATION", value_parser = humantime::parse_duration)]
        min_age: Duration,
        /// Only say which files would be deleted.
        #[arg(long)]
        dry_run: bool,
    },
    /// Remove a table's handle and files. Commits that have begun fail.
    #[command(after_help = "Example:\n  braidstream snapshot drop --table-id 42")]
    Drop {
        /// The table.
        #[arg(long, value_name = "N")]
        table_id: i64,
    },
}

impl Snapshot {
    pub(crate) async fn run(self) -> anyhow::Result<ExitCode> {
        let writes = matches!(self.action, Action::Commit(_) | Action::Migrate { .. });
        self.stores.with_store(writes, async |store| self.action.run(store).await).await
    }
}

impl Action {
    async fn run(self, store: &Store) -> anyhow::Result<ExitCode> {
        match self {
            Self::Commit(commit) => commit.run(store).await?,
            Self::Show { table_id, json } => {
                let snapshot = store.get_lake_table_snapshot(table_id).await?;
                let snapshot = snapshot.with_context(|| no_snapshot(store, table_id))?;
                if json {
                    writeln!(io::stdout(), "{}", snapshot.to_json())?;
                } else {
                    write_table(&snapshot)?;
                }
            }
            Self::List(list) => return list.run(store).await,
            Self::Trim(trim) => trim.run(store).await?,
            Self::Migrate { table_id, dry_run } => return migrate(store, table_id, dry_run).await,
            Self::Gc { min_age, dry_run } => return collect(store, min_age, dry_run).await,
            Self::Drop { table_id } => match store.drop_lake_table(table_id).await? {
                true => writeln!(io::stdout(), "dropped table {table_id}")?,
                false => writeln!(io::stdout(), "table {table_id} had no snapshot")?,
            },
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn write_table(snapshot: &LakeTableSnapshot) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    writeln!(out, "table {}, snapshot {}", snapshot.table_id, snapshot.snapshot_id)?;
    let mut write_row = |[bucket, start, end, time, name]: [&str; 5]| {
        writeln!(
            out,
            "{}",
            format!("{bucket:<12} {start:>12} {end:>12} {time:>14}  {name}").trim_end()
        )
    };
    let name_heading = if snapshot.partition_names.is_empty() { "" } else { "PARTITION NAME" };
    write_row(["BUCKET", "START", "END", "MAX TIMESTAMP", name_heading])?;
    for (bucket, offsets) in &snapshot.buckets {
        let [start, end, time] =
            [offsets.log_start_offset, offsets.log_end_offset, offsets.max_timestamp]
                .map(|number| number.map_or("-".to_owned(), |number| number.to_string()));
        let name = bucket.partition_id.and_then(|id| snapshot.partition_names.get(&id));
        let name = name.map(|name| name.escape_debug().to_string()).unwrap_or_default();
        write_row([&bucket.to_string(), &start, &end, &time, &name])?;
    }
    out.flush()
}

async fn migrate(store: &Store, table_id: Option<i64>, dry_run: bool) -> anyhow::Result<ExitCode> {
    let tables = match table_id {
        Some(table_id) => {
            ensure!(
                store.lake_table_layout(table_id).await?.is_some(),
                no_snapshot(store, table_id)
            );
            vec![table_id]
        }
        None => store.lake_table_ids().await?,
    };
    let (mut migrated, mut errors) = (Vec::new(), Vec::new());
    for table_id in tables {
        let is_inline = match dry_run {
            true => store.lake_table_layout(table_id).await.map(|it| it == Some(Layout::Inline)),
            false => store.migrate_lake_table(table_id).await,
        };
        match is_inline {
            Ok(true) => migrated.push(format!("table {table_id}")),
            Ok(false) => {}
            Err(error) => errors.push(error),
        }
    }
    report(
        if dry_run { "would migrate" } else { "migrated" },
        &migrated,
        "nothing to migrate",
        errors,
    )
}

async fn collect(store: &Store, min_age: Duration, dry_run: bool) -> anyhow::Result<ExitCode> {
    let (verb, garbage) = match dry_run {
        true => ("would delete", store.find_garbage(min_age).await?),
        false => ("deleted", store.collect_garbage(min_age).await?),
    };
    report(verb, &garbage.files, "nothing to delete", garbage.errors)
}

fn report(
    verb: &str,
    items: &[String],
    nothing: &str,
    errors: Vec<Error>,
) -> anyhow::Result<ExitCode> {
    let failed = !errors.is_empty();
    for error in errors {
        tracing::error!("{:#}", anyhow::Error::new(error));
    }
    let written = match items {
        [] if !failed => writeln!(io::stdout(), "{nothing}"),
        _ => items.iter().try_for_each(|item| writeln!(io::stdout(), "{verb} {item}")),
    };
    // A closed pipe counts as success, and must not hide a failure.
    Ok(if failed { ExitCode::FAILURE } else { written.map(|()| ExitCode::SUCCESS)? })
}

fn no_snapshot(store: &Store, table_id: i64) -> String {
    format!("table {table_id} has no snapshot in {store}")
}
