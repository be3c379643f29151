//! `acid cat`.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::ensure;
use braidstream_acid::{Snapshot, Table, TableName, ValidWriteIds};
use clap::{Args, ValueEnum};

use super::{CatalogFlags, PartitionFlags};

#[derive(Debug, Args)]
pub(super) struct Flags {
    /// The table.
    #[arg(value_name = "DB.TABLE", required_unless_present = "path", conflicts_with = "path")]
    name: Option<TableName>,
    /// Read a table's directory without a catalog, taking every write id as committed.
    #[arg(long, value_name = "DIR")]
    path: Option<String>,
    /// Add each row's identifier, as ROW__ID.
    #[arg(long)]
    row_ids: bool,
    /// Print just these columns, in this order.
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    columns: Vec<String>,
    #[command(flatten)]
    partitions: PartitionFlags,
    /// JSON lines, or CSV with a header.
    #[arg(long, value_enum, default_value = "json")]
    format: Format,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Format {
    Json,
    Csv,
}

impl Flags {
    pub(super) fn run(self, catalog: &CatalogFlags, stop: &Arc<AtomicBool>) -> anyhow::Result<()> {
        let snapshot = match &self.name {
            Some(name) => catalog.open()?.with_stop(stop.clone()).read(name)?,
            None => Snapshot::of_directory(&self.path.unwrap_or_default(), ValidWriteIds::all())?
                .with_proleptic_gregorian(catalog.proleptic_gregorian),
        };
        let rows = if self.columns.is_empty() {
            snapshot.rows()
        } else {
            snapshot.select(&self.columns)?
        };
        let rows = rows.in_partitions(&self.partitions.choices())?;
        let (shown, mut out) = (Table::new(rows.columns()), BufWriter::new(io::stdout().lock()));
        if self.format == Format::Csv {
            shown.write_csv_header(self.row_ids, &mut out)?;
        }
        for row in rows {
            ensure!(!stop.load(Ordering::Relaxed), "interrupted");
            match self.format {
                Format::Json => row?.write_json(&shown, self.row_ids, &mut out)?,
                Format::Csv => row?.write_csv(&shown, self.row_ids, &mut out)?,
            }
        }
        Ok(out.flush()?)
    }
}
