//! `tree check` and `tree show`.

use std::io::{BufWriter, IsTerminal, Read, Write, stdin, stdout};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use braidstream_nestedset::{Cache, Database, Fault, Id, Report, Table, Tree};
use clap::Args;
use serde_json::json;

use super::columns;

const INVALID: u8 = 1;
const UNREADABLE: u8 = 2;
/// One misplaced node can put every other at fault.
const FAULTS_SHOWN: usize = 100;

#[derive(Debug, Args)]
pub(super) struct Source {
    /// sqlite:PATH, postgres://..., mysql://..., an export (CSV, JSON, JSON lines, a Django fixture), or -.
    #[arg(value_name = "FILE|URL")]
    source: String,
    /// The table, or the fixture's model, if there are several trees.
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
    #[command(flatten)]
    pub(super) columns: columns::Flags,
}

impl Source {
    /// The database and its table, unless the source is an export.
    pub(super) fn database(&self) -> anyhow::Result<Option<(Database, String)>> {
        let database: Database = match &self.source {
            url if url.starts_with("sqlite:") || url.contains("://") => url.parse()?,
            path if is_sqlite_file(path) => Database::sqlite(path),
            _ => return Ok(None),
        };
        let table =
            self.table.clone().map_or_else(|| database.only_tree(&self.columns.columns()), Ok)?;
        Ok(Some((database, table)))
    }

    pub(super) fn read(&self) -> anyhow::Result<Table> {
        let columns = self.columns.columns();
        if let Some((database, table)) = self.database()? {
            return Ok(database.read(&table, &columns)?);
        }
        if self.source != "-" {
            super::ensure_file(&self.source)?;
        }
        let read = || {
            // One byte beyond the limit is enough to be refused.
            let (mut bytes, enough) = (Vec::new(), Table::MAX_EXPORT_BYTES + 1);
            match self.source.as_str() {
                "-" => stdin().take(enough).read_to_end(&mut bytes)?,
                path if std::fs::metadata(path)?.len() >= enough => {
                    bail!("it is larger than 1 GiB")
                }
                path => std::fs::File::open(path)?.take(enough).read_to_end(&mut bytes)?,
            };
            anyhow::Ok(Table::from_export(&bytes, &columns, self.table.as_deref())?)
        };
        read().with_context(|| format!("cannot read {}", self.source))
    }
}

fn is_sqlite_file(path: &str) -> bool {
    let mut start = [0; 16];
    // Looking into a pipe would use up its first bytes.
    std::fs::metadata(path).is_ok_and(|file| file.is_file())
        && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *b"SQLite format 3\0"
}

/// Check that a table or its export is a valid tree.
#[derive(Debug, Args)]
#[command(after_help = "\
Exit status: 0 if it is valid, 1 if it is not, 2 if it cannot be read.

Examples:
  braidstream tree check categories.csv
  braidstream tree check postgres://app@db/shop --table category --json")]
pub(super) struct Check {
    /// Print JSON with `valid`, `nodes`, `roots` and every fault.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: Source,
}

impl Check {
    pub(super) fn run(self) -> anyhow::Result<ExitCode> {
        let report = match self.source.read() {
            Ok(table) => table.check(),
            Err(error) => {
                tracing::error!("{}", crate::remedy::explain(&error));
                return Ok(UNREADABLE.into());
            }
        };
        // The verdict stands, even if nobody reads it to the end.
        match self.print(&report) {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(if report.is_valid() { ExitCode::SUCCESS } else { INVALID.into() }),
        }
    }

    fn print(&self, report: &Report) -> std::io::Result<()> {
        let Report { nodes, roots, faults, .. } = report;
        let mut out = stdout().lock();
        if self.json {
            let id = |id: &Id| {
                if let Id::Int(number) = id { json!(number) } else { json!(id.to_string()) }
            };
            let faults = faults.iter().map(|fault| {
                let nodes: Vec<_> = fault.nodes.iter().map(id).collect();
                json!({ "rule": fault.rule, "nodes": nodes, "message": fault.to_string() })
            });
            let (valid, faults) = (report.is_valid(), faults.collect::<Vec<_>>());
            return writeln!(
                out,
                "{}",
                json!({ "valid": valid, "nodes": nodes, "roots": roots, "faults": faults })
            );
        }
        if report.is_valid() {
            return writeln!(out, "valid: {report}");
        }
        writeln!(out, "invalid:")?;
        write_faults(&mut out, &faults[..faults.len().min(FAULTS_SHOWN)])?;
        match faults.len().saturating_sub(FAULTS_SHOWN) {
            0 => Ok(()),
            more => writeln!(out, "  and {more} more, which --json lists"),
        }
    }
}

pub(super) fn write_faults(out: &mut impl Write, faults: &[Fault]) -> std::io::Result<()> {
    let mut lines = faults.iter().map(|fault| fault.to_string().replace(char::is_control, " "));
    lines.try_for_each(|line| writeln!(out, "  {line}"))
}

/// Draw a tree.
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  braidstream tree show categories.csv --node 6
  braidstream tree show sqlite:shop.db --table category --watch")]
pub(super) struct Show {
    /// Draw only this node and its descendants.
    #[arg(long, value_name = "ID")]
    node: Option<String>,
    /// Draw it again after each commit of `tree sync`, `add`, `move` or `remove`.
    #[arg(long)]
    watch: bool,
    #[command(flatten)]
    source: Source,
}

impl Show {
    pub(super) fn run(self) -> anyhow::Result<ExitCode> {
        if !self.watch {
            let tree = self.source.read()?.into_tree().context("the rows do not form a tree")?;
            return self.draw(&tree).map(|()| ExitCode::SUCCESS);
        }
        let Some((database, table)) = self.source.database()? else {
            bail!("--watch needs a database, not an export");
        };
        let cache = Cache::open(&database, &table, &self.source.columns.columns())?;
        let mut tree = cache.tree();
        loop {
            let is_terminal = stdout().is_terminal();
            write!(stdout(), "{}", if is_terminal { "\x1b[H\x1b[2J" } else { "" })?;
            self.draw(&tree)?;
            writeln!(stdout())?;
            tree = loop {
                if let Some(newer) = cache.newer_than(&tree, Duration::from_secs(3600)) {
                    break newer;
                }
            };
        }
    }

    fn draw(&self, tree: &Tree) -> anyhow::Result<()> {
        let mut out = BufWriter::new(stdout().lock());
        match self.node.as_deref().map(Id::from) {
            None => write!(out, "{tree}")?,
            Some(id) => write!(
                out,
                "{}",
                tree.draw(&id).with_context(|| format!("there is no node {id}"))?
            )?,
        }
        Ok(out.flush()?)
    }
}
