//! `acid merge`.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use braidstream_acid::{
    Catalog, EpochUnit, Format, InputOptions, Merge, Progress, Spill, Summary, TableName,
};
use clap::{Args, ValueEnum};
use serde_json::json;

use super::bar;
use super::rejects::{self, Rejects};

#[derive(Debug, Args)]
pub(super) struct Flags {
    /// The table.
    #[arg(value_name = "DB.TABLE")]
    name: TableName,
    /// JSON lines, CSV with a header, or Parquet; - is standard input. A later file wins.
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The columns that tell rows apart, in the whole table.
    #[arg(long, required = true, value_name = "NAMES", value_delimiter = ',')]
    key: Vec<String>,
    /// Update only the columns that the input has, and do not set the others to null.
    #[arg(long)]
    partial: bool,
    /// Count what would change, and change nothing.
    #[arg(long)]
    dry_run: bool,
    /// Print the counts as JSON, on standard output.
    #[arg(long)]
    json: bool,
    /// Do not compact afterwards, even if that is due.
    #[arg(long)]
    no_compaction: bool,
    /// How much to sort in memory before spilling to disk, such as 64MiB or 2GiB.
    #[arg(long, default_value = "256MiB", value_name = "SIZE", value_parser = crate::size::parse)]
    memory_limit: usize,
    /// Where to spill [default: the system's temporary directory].
    #[arg(long, value_name = "DIR")]
    spill_dir: Option<PathBuf>,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    rejects: rejects::Flags,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Input")]
struct InputFlags {
    /// The input's format [default: told from its start].
    #[arg(long, value_enum, value_name = "FORMAT")]
    input_format: Option<InputFormat>,
    /// The input's encoding, such as windows-1251 [default: told from the input].
    #[arg(long)]
    encoding: Option<String>,
    /// The decimal mark in a CSV [default: point if commas separate cells, else either].
    #[arg(long, value_enum, value_name = "MARK")]
    decimal_mark: Option<DecimalMark>,
    /// What a CSV has for null, such as '\N' or NULL.
    #[arg(long, value_name = "TEXT")]
    null_marker: Option<String>,
    /// Take a number for a timestamp in these units since 1970, and for a date in days.
    #[arg(long, value_enum, value_name = "UNIT")]
    epoch_unit: Option<Unit>,
    /// Columns of the input to pass over, such as Debezium's __op.
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    ignore_columns: Vec<String>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum InputFormat {
    Json,
    Csv,
    Parquet,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum DecimalMark {
    Point,
    Comma,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Unit {
    S,
    Ms,
    Us,
    Ns,
}

impl Flags {
    pub(super) fn run(self, catalog: Catalog) -> anyhow::Result<()> {
        let catalog = catalog.with_auto_compaction(!self.no_compaction);
        let mut spill = Spill::default();
        spill.memory = self.memory_limit;
        spill.directory = self.spill_dir.clone().unwrap_or(spill.directory);
        let mut merge = Merge::new(&catalog.table(&self.name)?, &self.key, spill)?;
        // All input is read before the lock is taken, so that a slow pipe holds nobody up.
        self.read(&mut merge)?;
        let missing: Vec<_> = merge.missing_columns().map(str::to_owned).collect();

        let bar = bar("{msg} {wide_bar} {human_pos} rows")?;
        let show = |progress| match progress {
            Progress::Written { done, total, .. } => {
                bar.set_message("writing");
                bar.set_length(total);
                bar.set_position(done);
            }
            Progress::Searched(done) => {
                bar.set_message("searching");
                bar.set_position(done);
            }
            _ => {}
        };
        let (summary, write_id) = if self.dry_run || merge.is_empty() {
            (merge.dry_run(&catalog.read(&self.name)?, show)?, None)
        } else {
            let mut transaction = catalog.begin(&self.name)?;
            let (summary, write_id) =
                (merge.apply(&mut transaction, show)?, transaction.write_id());
            bar.set_message("committing");
            transaction.commit()?;
            (summary, Some(write_id))
        };
        drop(bar);
        self.report(summary, write_id, &missing)
    }

    fn read(&self, merge: &mut Merge) -> anyhow::Result<()> {
        let is_stdin = |file: &&PathBuf| *file == Path::new("-");
        ensure!(self.files.iter().filter(is_stdin).count() < 2, "standard input is named twice");
        let (options, mut rejects) = (self.options(), Rejects::open(&self.rejects, &self.files)?);
        for path in &self.files {
            let bar = bar("reading {wide_bar} {bytes}")?;
            let (name, input): (_, Box<dyn Read>) = if is_stdin(&path) {
                ("standard input".to_owned(), Box::new(io::stdin().lock()))
            } else {
                let name = path.display().to_string();
                let file = File::open(path).with_context(|| format!("cannot open {name}"))?;
                bar.set_length(file.metadata()?.len());
                (name, Box::new(file))
            };
            let _file =
                (self.files.len() > 1).then(|| tracing::warn_span!("input", name).entered());
            let reject = |error, record: &str| rejects.add(&name, error, record);
            (merge.read_rejecting(bar.wrap_read(input), &options, reject))
                .with_context(|| format!("nothing was merged from {name}"))?;
        }
        Ok(())
    }

    fn options(&self) -> InputOptions {
        let (flags, mut options) = (&self.input, InputOptions::default());
        options.partial = self.partial;
        options.encoding = flags.encoding.clone();
        options.null_marker = flags.null_marker.clone();
        options.ignored_columns = flags.ignore_columns.clone();
        options.decimal_comma = flags.decimal_mark.map(|mark| mark == DecimalMark::Comma);
        options.format = flags.input_format.map(|format| match format {
            InputFormat::Json => Format::JsonLines,
            InputFormat::Csv => Format::Csv,
            InputFormat::Parquet => Format::Parquet,
        });
        options.epoch_unit = flags.epoch_unit.map(|unit| match unit {
            Unit::S => EpochUnit::Seconds,
            Unit::Ms => EpochUnit::Milliseconds,
            Unit::Us => EpochUnit::Microseconds,
            Unit::Ns => EpochUnit::Nanoseconds,
        });
        options
    }

    fn report(
        &self,
        summary: Summary,
        write_id: Option<i64>,
        missing: &[String],
    ) -> anyhow::Result<()> {
        let Summary { inserted, updated, deleted, absent, superseded, rejected, removed, .. } =
            summary;
        let (name, accepted) = (&self.name, inserted + updated + deleted + absent + superseded);
        if removed > updated + deleted {
            let keys = updated + deleted;
            tracing::warn!(
                "the key is not unique in {name}: {removed} rows have {keys} of the changed keys; check --key"
            );
        }
        if rejected > 0 {
            tracing::warn!("rows were rejected: {rejected}");
        }
        let outcome = match write_id {
            Some(_) => format!("merged into {name}"),
            None if accepted == 0 && rejected > 0 => {
                format!("every row was rejected; {name} is unchanged")
            }
            None if accepted == 0 => format!("the input has no rows; {name} is unchanged"),
            None => format!("dry run; {name} is unchanged"),
        };
        tracing::info!(
            inserted,
            updated,
            deleted,
            write_id,
            absent,
            superseded,
            removed,
            "{outcome}"
        );
        if self.json {
            let summary = json!({
                "table": name.to_string(), "dry_run": self.dry_run, "write_id": write_id,
                "read": accepted + rejected, "inserted": inserted, "updated": updated,
                "deleted": deleted, "absent": absent, "superseded": superseded,
                "rejected": rejected, "removed": removed, "missing_columns": missing,
            });
            writeln!(io::stdout(), "{summary}")?;
        }
        Ok(())
    }
}
