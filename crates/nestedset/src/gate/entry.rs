//! One change on the log.

use super::packed::Packed;
use crate::Id;

#[derive(Debug)]
pub(crate) struct Entry {
    /// The first entry ever has the number 1. One that stands for several has 0.
    pub(crate) number: u64,
    pub(crate) change: Change,
}

#[derive(Debug)]
pub(crate) enum Change {
    Row(RowChange),
    Truncate,
}

#[derive(Debug)]
pub(crate) struct RowChange {
    pub(crate) id: Id,
    /// `None` deletes it.
    pub(crate) row: Option<Packed>,
    pub(super) left: i64,
    pub(crate) existed: bool,
}

impl Entry {
    pub(crate) fn row_change(&self) -> Option<&RowChange> {
        if let Change::Row(change) = &self.change { Some(change) } else { None }
    }
}
