//! Reading packed rows, in place or as changes.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use braidstream_core::{Bytes, Change, ChangeKind, Mutation, Timestamp};

use crate::layout::{Entry, Layout};

/// One or more whole rows. Its parts, and their changes, keep the bytes of all its rows alive.
#[derive(Clone)]
pub struct Pack {
    /// That of each row as a change; [`Row`](ChangeKind::Row) at first.
    pub kind: ChangeKind,
    /// That of each row as a change; 1970 at first.
    pub commit_timestamp: Timestamp,
    layout: Arc<Layout<Bytes>>,
    rows: Range<usize>,
}

/// A row in its pack.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    /// Its key.
    pub key: &'a [u8],
    bytes: &'a [u8],
    families: &'a str,
    cells: &'a [Entry],
}

/// One version of one column.
#[derive(Clone, Copy, Debug)]
pub struct Cell<'a> {
    /// The column family.
    pub family: &'a str,
    /// The column within the family.
    pub qualifier: &'a [u8],
    /// The cell's timestamp.
    pub timestamp_micros: i64,
    /// The cell's value.
    pub value: &'a [u8],
}

impl Pack {
    pub(crate) fn new(layout: Layout<Bytes>) -> Self {
        let rows = 0..layout.marks.len() - 1;
        let (kind, commit_timestamp) = (ChangeKind::Row, Timestamp::default());
        Self { kind, commit_timestamp, layout: Arc::new(layout), rows }
    }

    /// The rows, in place.
    #[inline]
    pub fn rows(&self) -> impl ExactSizeIterator<Item = Row<'_>> {
        self.rows.clone().map(|at| self.row(at))
    }

    /// The rows, each as the change that deletes it and then sets each of its cells.
    pub fn changes(&self) -> impl ExactSizeIterator<Item = Change> {
        let shared = |part| self.layout.bytes.slice_ref(part);
        self.rows().map(move |row| {
            let mut mutations = Vec::with_capacity(1 + row.cells.len());
            mutations.push(Mutation::DeleteFromRow);
            mutations.extend(row.cells().map(|cell| Mutation::SetCell {
                family: cell.family.into(),
                qualifier: shared(cell.qualifier),
                timestamp_micros: cell.timestamp_micros,
                value: shared(cell.value),
            }));
            let mut change = Change::new(shared(row.key), self.commit_timestamp, mutations);
            change.kind = self.kind;
            change
        })
    }

    /// The key of the first row.
    pub fn first_key(&self) -> &[u8] {
        self.row(self.rows.start).key
    }

    /// The key of the last row.
    pub fn last_key(&self) -> &[u8] {
        self.row(self.rows.end - 1).key
    }

    /// The length of its keys, qualifiers and values. Versions of one column share its qualifier.
    pub fn bytes(&self) -> usize {
        self.layout.marks[self.rows.end].bytes - self.layout.marks[self.rows.start].bytes
    }

    /// What [`Change::size`] adds up to for its changes. Limits therefore hold when it is unpacked.
    pub fn size(&self) -> usize {
        self.layout.marks[self.rows.end].size - self.layout.marks[self.rows.start].size
    }

    /// Keeps as many rows as fit both limits, but at least one, and gives the rest.
    pub fn split_off(&mut self, rows: usize, size: usize) -> Option<Self> {
        let marks = &self.layout.marks[self.rows.start..=self.rows.end];
        let fitting = marks[1..].partition_point(|end| end.size - marks[0].size <= size);
        let kept = fitting.min(rows).max(1);
        let rest = self.rows.start + kept..self.rows.end;
        self.rows.end = rest.start;
        (!rest.is_empty()).then(|| Self { rows: rest, ..self.clone() })
    }

    #[inline]
    fn row(&self, at: usize) -> Row<'_> {
        let Layout { bytes, families, cells, marks } = &*self.layout;
        let (from, to) = (&marks[at], &marks[at + 1]);
        let bytes = &bytes[from.bytes..to.bytes];
        Row {
            key: &bytes[..from.key],
            bytes,
            families: &families[from.families..to.families],
            cells: &cells[from.cells..to.cells],
        }
    }
}

impl fmt::Debug for Pack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.changes()).finish()
    }
}

impl<'a> Row<'a> {
    /// The cells, in the order in which they were packed.
    #[inline]
    pub fn cells(self) -> impl ExactSizeIterator<Item = Cell<'a>> {
        self.cells.iter().map(move |entry| Cell {
            family: &self.families[entry.family.range()],
            qualifier: &self.bytes[entry.qualifier.range()],
            timestamp_micros: entry.timestamp_micros,
            value: &self.bytes[entry.value.range()],
        })
    }
}
