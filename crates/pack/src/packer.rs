//! Packing rows, cell by cell.

use braidstream_core::{Change, Mutation};

use crate::layout::{Entry, Layout, Mark, Span};
use crate::{Pack, append};

/// Gathers rows. One at a time is *open*, and must stay below 4 GiB.
#[derive(Debug, Default)]
pub struct Packer {
    /// Its marks are those of the committed rows.
    layout: Layout<Vec<u8>>,
    /// Where the open row begins, or else the next.
    open: Mark,
    /// That of all rows, the open one too.
    size: usize,
}

impl Packer {
    /// Makes room for so many more bytes of keys, qualifiers and values.
    pub fn reserve(&mut self, bytes: usize) {
        self.layout.bytes.reserve(bytes);
    }

    /// Opens a row, while none is open. No row has the empty key.
    #[inline]
    pub fn begin_row(&mut self, key: &[u8]) {
        self.open.key = key.len();
        self.size += size_of::<Change>() + size_of::<Mutation>() + key.len();
        self.append(key);
    }

    /// The key of the open row.
    #[inline]
    pub fn open_key(&self) -> Option<&[u8]> {
        (self.open.key > 0).then(|| &self.layout.bytes[self.open.bytes..][..self.open.key])
    }

    /// Adds a cell to the open row. What is `None` is as in the row's cell before; if it has none,
    /// nothing is added, and the answer is `None`.
    #[inline(always)]
    pub fn add_cell(
        &mut self,
        family: Option<&str>,
        qualifier: Option<&[u8]>,
        timestamp_micros: i64,
        value: &[u8],
    ) -> Option<()> {
        let last = self.layout.cells[self.open.cells..].last();
        let (family, qualifier) = match (family, qualifier, last.copied()) {
            (Some(family), Some(qualifier), _) => (self.name(family), self.append(qualifier)),
            (None, Some(qualifier), Some(last)) => (last.family, self.append(qualifier)),
            (None, None, Some(last)) => (last.family, last.qualifier),
            _ => return None,
        };
        self.size += size_of::<Mutation>() + family.range().len() + qualifier.range().len();
        self.size += value.len();
        let value = self.append(value);
        self.layout.cells.push(Entry { family, qualifier, timestamp_micros, value });
        Some(())
    }

    /// Lengthens the value of the open row's last cell.
    pub fn extend_value(&mut self, more: &[u8]) {
        if let Some(Entry { value, .. }) = self.layout.cells[self.open.cells..].last_mut() {
            *value = Span::new(value.range().start, value.range().len() + more.len());
            self.size += more.len();
            self.append(more);
        }
    }

    /// Forgets the open row.
    pub fn discard_row(&mut self) {
        self.layout.bytes.truncate(self.open.bytes);
        self.layout.families.truncate(self.open.families);
        self.layout.cells.truncate(self.open.cells);
        (self.size, self.open.key) = (self.open.size, 0);
    }

    /// Ends the open row.
    #[inline]
    pub fn commit_row(&mut self) {
        let Layout { bytes, families, cells, marks } = &mut self.layout;
        marks.push(self.open);
        let (bytes, families, cells) = (bytes.len(), families.len(), cells.len());
        self.open = Mark { bytes, families, cells, size: self.size, key: 0 };
    }

    /// The [size](Pack::size) of the committed rows.
    pub fn size(&self) -> usize {
        self.open.size
    }

    /// The committed rows, if there are any. An open row stays open.
    pub fn take(&mut self) -> Option<Pack> {
        let Self { layout, open, size } = self;
        if layout.marks.is_empty() {
            return None;
        }
        // The next pack will be about as large as this one.
        let mut rest = Layout {
            bytes: layout.bytes.drain(open.bytes..).as_slice().into(),
            families: String::with_capacity(open.families),
            cells: Vec::with_capacity(open.cells),
            marks: Vec::with_capacity(layout.marks.len() + 1),
        };
        rest.families.push_str(layout.families.drain(open.families..).as_str());
        rest.cells.extend(layout.cells.drain(open.cells..));
        let Layout { bytes, families, cells, mut marks } = std::mem::replace(layout, rest);
        marks.push(*open);
        (*size, *open) = (*size - open.size, Mark { key: open.key, ..Mark::default() });
        Some(Pack::new(Layout { bytes: bytes.into(), families, cells, marks }))
    }

    #[inline(always)]
    fn append(&mut self, bytes: &[u8]) -> Span {
        let span = Span::new(self.layout.bytes.len() - self.open.bytes, bytes.len());
        append(&mut self.layout.bytes, bytes);
        span
    }

    #[inline]
    fn name(&mut self, family: &str) -> Span {
        let span = Span::new(self.layout.families.len() - self.open.families, family.len());
        self.layout.families.push_str(family);
        span
    }
}
