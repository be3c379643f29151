//! `braidstream acid`: create, change, compact and read Hive ACID tables.

mod cat;
mod compact;
mod merge;
mod rejects;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, bail};
use braidstream_acid::{BucketHash, Catalog, Column, Table, TableName};
use clap::{Args, Subcommand};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// How long a command may take, once it is told to stop, to give up its lock.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Debug, Args)]
#[command(after_help = "Examples:
  braidstream acid create shop.users --columns 'id bigint, name string' --warehouse lake
  braidstream acid merge shop.users changes.csv --key id --warehouse lake
  braidstream acid cat shop.users --metastore thrift://localhost:9083")]
pub(crate) struct Command {
    #[command(flatten)]
    catalog: CatalogFlags,
    #[command(subcommand)]
    action: Action,
}

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Hive catalog")]
pub(crate) struct CatalogFlags {
    /// Use the embedded catalog, with tables at DIR/DB.db/TABLE. It may be an s3:// or hdfs:// URL.
    #[arg(long, global = true, value_name = "DIR")]
    warehouse: Option<String>,
    /// A local directory for the embedded catalog [default: _catalog in a local warehouse].
    #[arg(long, global = true, value_name = "DIR")]
    catalog: Option<PathBuf>,
    /// Use a Hive metastore, of release 3.1 or 4.
    #[arg(long, global = true, value_name = "thrift://HOST:PORT")]
    metastore: Option<String>,
    /// How long to wait for another writer of the table.
    #[arg(long, global = true, default_value = "10m", value_name = "DURATION")]
    lock_timeout: humantime::Duration,
    /// Take dates before 1582 for Gregorian in files that name no calendar, as Hive 3.1 wrote them.
    #[arg(long, global = true)]
    proleptic_gregorian: bool,
}

impl CatalogFlags {
    /// This blocks while it connects.
    pub(crate) fn open(&self) -> anyhow::Result<Catalog> {
        let catalog = match (&self.warehouse, &self.catalog, &self.metastore) {
            (Some(warehouse), None, None) => Catalog::embedded(warehouse)?,
            (Some(warehouse), Some(directory), None) => Catalog::embedded_at(directory, warehouse)?,
            (None, None, Some(url)) => Catalog::metastore(url)?,
            (None, _, None) => bail!("give --warehouse DIR or --metastore thrift://HOST:PORT"),
            _ => bail!("--metastore cannot be used with --warehouse or --catalog"),
        };
        Ok(catalog
            .with_lock_timeout(*self.lock_timeout)
            .with_proleptic_gregorian(self.proleptic_gregorian))
    }
}

#[derive(Debug, Args)]
struct PartitionFlags {
    /// Only the partitions with this value. Repeat it for other columns, or for further values.
    #[arg(long, value_name = "COLUMN=VALUE", value_parser = pair)]
    partition: Vec<(String, String)>,
}

impl PartitionFlags {
    fn choices(&self) -> Vec<(&str, &str)> {
        self.partition.iter().map(|(column, value)| (column.as_str(), value.as_str())).collect()
    }
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write a name, = and a value")?;
    Ok((name.trim().into(), value.into()))
}

#[derive(Debug, Subcommand)]
enum Action {
    /// Create a transactional ORC table, and its database.
    #[command(after_help = "Example:
  braidstream acid create shop.orders --warehouse lake --columns 'id bigint, total decimal(9,2)' \\
    --partitioned-by 'day string' --bucketed-by id --buckets 4")]
    Create(Create),
    /// Apply upserts and deletes, in any order, as one transaction.
    ///
    /// A row is an upsert, or a delete if its __deleted is true. The columns that it omits become
    /// null, unless --partial is given. The last row for a key wins.
    #[command(after_help = r#"Examples:
  braidstream acid merge shop.users changes.csv --key id --warehouse lake
  braidstream acid merge shop.users *.parquet --key id --warehouse lake --dry-run --json
  echo '{"id": 7, "__deleted": true}' | braidstream acid merge shop.users - --key id --warehouse lake"#)]
    Merge(Box<merge::Flags>),
    /// Join a table's files, and remove those that no reader needs. A metastore is asked to.
    #[command(after_help = "Examples:
  braidstream acid compact shop.orders --warehouse lake
  braidstream acid compact shop.orders --minor --partition day=mon --metastore thrift://localhost")]
    Compact(compact::Flags),
    /// Print a table's rows as JSON lines or CSV.
    #[command(after_help = "Examples:
  braidstream acid cat shop.users --warehouse lake --row-ids
  braidstream acid cat shop.orders --warehouse lake --columns id,total --partition day=mon --format csv
  braidstream acid cat --path hdfs://namenode:8020/warehouse/shop.db/users")]
    Cat(cat::Flags),
}

impl Command {
    pub(crate) async fn run(self) -> anyhow::Result<ExitCode> {
        let (requested, stop) = (crate::stop::requested()?, Arc::new(AtomicBool::new(false)));
        let flag = stop.clone();
        let mut work = tokio::task::spawn_blocking(move || {
            let catalog = || anyhow::Ok(self.catalog.open()?.with_stop(flag.clone()));
            match self.action {
                Action::Create(create) => create.run(&catalog()?),
                Action::Merge(merge) => merge.run(catalog()?),
                Action::Compact(compact) => compact.run(&catalog()?),
                Action::Cat(cat) => cat.run(&self.catalog, &flag),
            }
        });
        let outcome = tokio::select! {
            outcome = &mut work => outcome,
            () = requested => {
                stop.store(true, Ordering::Relaxed);
                tokio::time::timeout(GRACE, work).await.ok().context("interrupted")?
            }
        };
        outcome?.map(|()| ExitCode::SUCCESS)
    }
}

#[derive(Debug, Args)]
struct Create {
    /// The table.
    #[arg(value_name = "DB.TABLE")]
    name: TableName,
    /// The data columns, as in Hive: 'id bigint, tags array<string>'.
    #[arg(long)]
    columns: String,
    /// The partition columns, which are not among the data columns: 'day string'.
    #[arg(long, value_name = "COLUMNS")]
    partitioned_by: Option<String>,
    /// The data columns whose hash chooses a row's bucket.
    #[arg(long, value_name = "NAMES", value_delimiter = ',', requires = "buckets")]
    bucketed_by: Vec<String>,
    /// The number of buckets in each partition.
    #[arg(long, value_name = "COUNT", requires = "bucketed_by")]
    buckets: Option<u32>,
    /// A table property, such as orc.compress=ZSTD; repeat it for more.
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    property: Vec<(String, String)>,
}

impl Create {
    fn run(self, catalog: &Catalog) -> anyhow::Result<()> {
        let mut table = Table::new(Column::parse_list(&self.columns).context("in --columns")?);
        if let Some(columns) = &self.partitioned_by {
            table =
                table.partitioned_by(Column::parse_list(columns).context("in --partitioned-by")?);
        }
        if let Some(count) = self.buckets {
            table = table.bucketed_by(&self.bucketed_by, count, BucketHash::V2)?;
        }
        for (name, value) in &self.property {
            table = table.with_property(name, value);
        }
        catalog.create_table(&self.name, &table)?;
        tracing::info!("created {}", self.name);
        Ok(())
    }
}

/// It is drawn on standard error, and only if that is a terminal.
fn bar(template: &str) -> anyhow::Result<ProgressBar> {
    let style = ProgressStyle::with_template(template)?;
    Ok(ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear))
}
