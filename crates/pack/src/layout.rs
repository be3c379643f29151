//! Where the parts of packed rows lie.

use std::ops::Range;

/// Rows end to end. Row `n` lies between the marks `n` and `n + 1`.
#[derive(Debug, Default)]
pub(crate) struct Layout<B> {
    /// Of each row, the key and then the qualifiers and values.
    pub(crate) bytes: B,
    pub(crate) families: String,
    pub(crate) cells: Vec<Entry>,
    pub(crate) marks: Vec<Mark>,
}

/// How much of each part lies before a row.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Mark {
    pub(crate) bytes: usize,
    pub(crate) families: usize,
    pub(crate) cells: usize,
    /// As [`Change::size`](braidstream_core::Change::size) counts.
    pub(crate) size: usize,
    /// The length of the row's own key.
    pub(crate) key: usize,
}

/// One cell. Its spans count from its row's mark, so a row can move without being rewritten.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    pub(crate) family: Span,
    pub(crate) qualifier: Span,
    pub(crate) timestamp_micros: i64,
    pub(crate) value: Span,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    start: u32,
    end: u32,
}

impl Span {
    #[inline]
    pub(crate) fn new(start: usize, length: usize) -> Self {
        let end = u32::try_from(start + length).expect("a row has less than 4 GiB");
        Self { start: start as u32, end }
    }

    #[inline]
    pub(crate) fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}
