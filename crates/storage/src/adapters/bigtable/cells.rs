//! A row of the metadata table, as cells.

use braidstream_bigtable::rows;
use braidstream_core::Bytes;

/// One row, as Bigtable holds it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Cells {
    pub(crate) key: Bytes,
    pub(crate) cells: Vec<Cell>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Cell {
    pub(crate) family: String,
    pub(crate) qualifier: Bytes,
    pub(crate) micros: i64,
    pub(crate) value: Vec<u8>,
}

impl Cell {
    /// A cell to write, at the server's time.
    pub(super) fn new(family: &str, qualifier: impl Into<Bytes>, value: impl Into<Bytes>) -> Self {
        let (qualifier, value): (Bytes, Bytes) = (qualifier.into(), value.into());
        Self { family: family.to_owned(), qualifier, micros: -1, value: value.into() }
    }
}

impl Cells {
    pub(crate) fn cell(&self, family: &str, qualifier: &[u8]) -> Option<&Cell> {
        self.cells.iter().find(|cell| cell.family == family && cell.qualifier == qualifier)
    }

    pub(crate) fn has_family(&self, family: &str) -> bool {
        self.cells.iter().any(|cell| cell.family == family)
    }
}

impl From<rows::Row<'_>> for Cells {
    fn from(row: rows::Row<'_>) -> Self {
        let mut cells = Vec::from_iter(row.cells().map(|cell| Cell {
            family: cell.family.into(),
            qualifier: Bytes::copy_from_slice(cell.qualifier),
            micros: cell.timestamp_micros,
            value: cell.value.into(),
        }));
        // Families come in no set order, and two readings of a row must compare equal.
        cells.sort_by(|a, b| a.family.cmp(&b.family));
        Self { key: Bytes::copy_from_slice(row.key), cells }
    }
}
