//! `tree repair`.

use std::io::{BufWriter, Write, stdout};
use std::process::ExitCode;

use anyhow::{Context, bail};
use braidstream_nestedset::{Editor, Error};
use clap::Args;

use super::read::{Source, write_faults};

/// Number a damaged table again, from its parent column.
#[derive(Debug, Args)]
#[command(after_help = "\
Siblings keep their order, and rows that are right are not written. If the parents have a cycle or
an orphan, these are named and nothing is changed.

Examples:
  braidstream tree repair mysql://app@db/shop --table category --dry-run
  braidstream tree repair sqlite:shop.db")]
pub(super) struct Repair {
    /// Only print the changes. This reads an export too.
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    source: Source,
}

impl Repair {
    pub(super) fn run(self) -> anyhow::Result<ExitCode> {
        let outcome = if self.dry_run {
            self.source.read()?.repair()
        } else {
            let found = self.source.database()?;
            let (database, table) = found.context("an export can only be given with --dry-run")?;
            Editor::open(&database, &table, &self.source.columns.columns())?.repair()
        };
        let mut out = BufWriter::new(stdout().lock());
        let repair = match outcome {
            Err(Error::Invalid(report)) => {
                // A closed pipe must not hide the failure.
                _ = write_faults(&mut out, &report.faults).and_then(|()| out.flush());
                bail!("nothing was changed; correct these rows by hand, and repair again");
            }
            outcome => outcome?,
        };
        let verb = if self.dry_run { "would renumber" } else { "renumbered" };
        writeln!(out, "{repair}{verb}: {}", repair.edit.updated.len())?;
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}
