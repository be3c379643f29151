//! The net effect of a run of log entries, so that each row is written once.

use super::entry::{Change, Entry, RowChange};
use crate::{Id, Row};

#[derive(Debug)]
pub(crate) struct Batch<'a> {
    /// Whether the rows that it does not name are gone.
    pub(crate) is_whole_table: bool,
    /// By id, and then in the order of the log.
    changes: Vec<&'a RowChange>,
}

/// The changes of one row. There is at least one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Net<'a>(&'a [&'a RowChange]);

impl<'a> Batch<'a> {
    pub(super) fn of(entries: &'a [Entry]) -> Self {
        let truncation = entries.iter().rposition(|entry| matches!(entry.change, Change::Truncate));
        let since = &entries[truncation.unwrap_or(0)..];
        let mut changes: Vec<_> = since.iter().filter_map(Entry::row_change).collect();
        changes.sort_by(|a, b| a.id.cmp(&b.id));
        Self { is_whole_table: truncation.is_some(), changes }
    }

    /// In the order of their ids.
    pub(crate) fn nets(&self) -> impl Iterator<Item = Net<'_>> {
        self.changes.chunk_by(|a, b| a.id == b.id).map(Net)
    }
}

impl<'a> Net<'a> {
    pub(crate) fn id(self) -> &'a Id {
        &self.0[0].id
    }

    pub(crate) fn left(self) -> i64 {
        self.last().left
    }

    /// Whether the tree had the row before. A truncation hides that.
    pub(crate) fn existed(self) -> bool {
        self.0[0].existed
    }

    pub(crate) fn is_deleted(self) -> bool {
        self.last().row.is_none()
    }

    /// Whether [`row`](Self::row) is all that the source has, rather than an update.
    pub(crate) fn is_whole(self) -> bool {
        self.0.iter().any(|change| change.row.is_none() || !change.existed)
    }

    pub(crate) fn row(self) -> Row {
        let start = self.0.iter().rposition(|change| change.row.is_none()).map_or(0, |at| at + 1);
        let rows = self.0[start..].iter().flat_map(|change| &change.row);
        let overlaid = rows.map(|packed| packed.unpack().row).reduce(|mut older, newer| {
            older.overlay(newer);
            older
        });
        overlaid.unwrap_or_default()
    }

    fn last(self) -> &'a RowChange {
        self.0[self.0.len() - 1]
    }
}
