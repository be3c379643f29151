//! `tree add`, `tree move` and `tree remove`.

use std::io::{Write, stdout};
use std::process::ExitCode;

use braidstream_nestedset::{Database, Editor, Id, Place, Row};
use clap::{ArgGroup, Args};

use super::columns;

#[derive(Debug, Args)]
struct Target {
    /// sqlite:PATH, postgres://... or mysql://...
    #[arg(value_name = "URL")]
    database: String,
    /// The table, if the database has several trees.
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
}

impl Target {
    fn open(&self, columns: &columns::Flags, create: bool) -> anyhow::Result<Editor> {
        let (database, columns): (Database, _) = (self.database.parse()?, columns.columns());
        let table = self.table.clone().map_or_else(|| database.only_tree(&columns), Ok)?;
        Ok(if create { Editor::create } else { Editor::open }(&database, &table, &columns)?)
    }
}

#[derive(Debug, Args)]
#[group(id = "place", multiple = false)]
struct PlaceFlags {
    /// Make it the last child of this node.
    #[arg(long, value_name = "ID")]
    parent: Option<String>,
    /// Put it just before this sibling.
    #[arg(long, value_name = "ID")]
    before: Option<String>,
    /// Put it just after this sibling.
    #[arg(long, value_name = "ID")]
    after: Option<String>,
    /// Make it the last root.
    #[arg(long)]
    root: bool,
}

impl PlaceFlags {
    fn place(&self) -> Place {
        let at = |flag: &Option<String>, place: fn(Id) -> Place| {
            flag.as_deref().map(Id::from).map(place)
        };
        let beside = || at(&self.before, Place::Before).or(at(&self.after, Place::After));
        at(&self.parent, Place::Under).or_else(beside).unwrap_or(Place::Root)
    }
}

/// Add a node to a source table, and print its id. Without a place, it is a root.
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  braidstream tree add sqlite:shop.db Clothing --table category --create
  braidstream tree add sqlite:shop.db Suits --parent 1 --set active=true")]
pub(super) struct Add {
    #[command(flatten)]
    target: Target,
    /// The node's label.
    label: Option<String>,
    #[command(flatten)]
    place: PlaceFlags,
    /// The value of another column, such as the id or a scope. Repeatable.
    #[arg(long, value_name = "COLUMN=VALUE", value_parser = parse_cell)]
    set: Vec<(String, String)>,
    /// Make the table if it is missing.
    #[arg(long, requires = "table")]
    create: bool,
    #[command(flatten)]
    columns: columns::Flags,
}

fn parse_cell(text: &str) -> Result<(String, String), &'static str> {
    let (column, value) = text.split_once('=').ok_or("write COLUMN=VALUE")?;
    Ok((column.to_owned(), value.to_owned()))
}

impl Add {
    pub(super) fn run(self) -> anyhow::Result<ExitCode> {
        let row: Row =
            self.set.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        let mut editor = self.target.open(&self.columns, self.create)?;
        let id = editor.add(self.label.as_deref(), &row, &self.place.place())?;
        writeln!(stdout(), "{id}")?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Move a node of a source table, with its descendants.
#[derive(Debug, Args)]
#[command(
    group = ArgGroup::new("where").args(["parent", "before", "after", "root"]).required(true),
    after_help = "\
Examples:
  braidstream tree move sqlite:shop.db 4 --parent 3
  braidstream tree move postgres://app@db/shop 4 --before 5 --table category"
)]
pub(super) struct Move {
    #[command(flatten)]
    target: Target,
    /// The node.
    id: String,
    #[command(flatten)]
    place: PlaceFlags,
    #[command(flatten)]
    columns: columns::Flags,
}

impl Move {
    pub(super) fn run(self) -> anyhow::Result<ExitCode> {
        let mut editor = self.target.open(&self.columns, false)?;
        let edit = editor.move_to(&self.id.as_str().into(), &self.place.place())?;
        writeln!(stdout(), "renumbered: {}", edit.updated.len())?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Remove a node of a source table, with its descendants.
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  braidstream tree remove sqlite:shop.db 4")]
pub(super) struct Remove {
    #[command(flatten)]
    target: Target,
    /// The node.
    id: String,
    #[command(flatten)]
    columns: columns::Flags,
}

impl Remove {
    pub(super) fn run(self) -> anyhow::Result<ExitCode> {
        let edit = self.target.open(&self.columns, false)?.remove(&self.id.as_str().into())?;
        writeln!(stdout(), "removed: {}, renumbered: {}", edit.deleted.len(), edit.updated.len())?;
        Ok(ExitCode::SUCCESS)
    }
}
