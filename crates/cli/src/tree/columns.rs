//! The flags that name a tree's columns.

use braidstream_nestedset::{Columns, Pick};
use clap::Args;

const NONE: &str = "none";

#[derive(Debug, Args)]
#[command(next_help_heading = "Columns")]
#[group(id = "columns")]
pub(super) struct Flags {
    /// The key [default: the primary key, id, pk, node_id or uuid].
    #[arg(long, value_name = "NAME")]
    id_column: Option<String>,
    /// The left number [default: lft, _lft or left].
    #[arg(long, value_name = "NAME")]
    left_column: Option<String>,
    /// The right number [default: rgt, rght, _rgt or right].
    #[arg(long, value_name = "NAME")]
    right_column: Option<String>,
    /// The parent's key, or "none" [default: parent_id or parent, if present].
    #[arg(long, value_name = "NAME")]
    parent_column: Option<String>,
    /// The depth, or "none" [default: depth, level or lvl, if present].
    #[arg(long, value_name = "NAME")]
    depth_column: Option<String>,
    /// Columns whose values each have their own numbering, or "none" [default: tree_id or
    /// tree_root, if present].
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    scope_column: Vec<String>,
    /// What drawings show [default: label, name or title].
    #[arg(long, value_name = "NAME")]
    label_column: Option<String>,
    /// Let the numbers have holes. Edits then renumber as little as they can.
    #[arg(long)]
    allow_gaps: bool,
}

impl Flags {
    pub(super) fn columns(&self) -> Columns {
        let pick = |flag: &Option<String>| match flag.as_deref() {
            None => Pick::Detect,
            Some(NONE) => Pick::Absent,
            Some(name) => Pick::Named(name.to_owned()),
        };
        let mut columns = Columns::default();
        columns.id.clone_from(&self.id_column);
        columns.left.clone_from(&self.left_column);
        columns.right.clone_from(&self.right_column);
        columns.label.clone_from(&self.label_column);
        columns.allow_gaps = self.allow_gaps;
        columns.parent = pick(&self.parent_column);
        columns.depth = pick(&self.depth_column);
        columns.scope = match self.scope_column.as_slice() {
            [] => Pick::Detect,
            [only] if only == NONE => Pick::Absent,
            names => Pick::Named(names.to_vec()),
        };
        columns
    }
}
