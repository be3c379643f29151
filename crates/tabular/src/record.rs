//! One record of a CSV. It is fed whole lines, so that errors have exact line numbers.

use std::ops::Range;

use csv_core::{ReadFieldResult, ReaderBuilder};

/// One cell of a [`Record`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cell<'a> {
    /// Its text, without the quotes around it.
    pub text: &'a str,
    /// Whether it was in quotes, which is how some programs tell an empty text from null.
    pub quoted: bool,
}

/// A row of a CSV.
#[derive(Debug)]
pub struct Record {
    parser: csv_core::Reader,
    pub(crate) delimiter: u8,
    /// Whether spaces after a delimiter belong to it, as they do in the header `id, name`.
    pub(crate) spaced: bool,
    pub(crate) line: u64,
    raw: String,
    bytes: Vec<u8>,
    /// Where each cell is in `bytes`, and whether it had quotes.
    cells: Vec<(Range<usize>, bool)>,
    /// Where the cell that is being read, if any, starts in `raw`.
    open: Option<usize>,
    /// Whether a cell has quotes that can be read in two ways.
    pub(crate) is_ambiguous: bool,
}

impl Record {
    pub(crate) fn new(delimiter: u8) -> Self {
        Self {
            parser: ReaderBuilder::new().delimiter(delimiter).build(),
            delimiter,
            spaced: false,
            line: 0,
            raw: String::new(),
            bytes: Vec::new(),
            cells: Vec::new(),
            open: None,
            is_ambiguous: false,
        }
    }

    /// The line on which it starts, from 1.
    pub fn line(&self) -> u64 {
        self.line
    }

    /// The record as the file has it, without the end of its line.
    pub fn raw(&self) -> &str {
        self.raw.trim_end_matches(['\r', '\n'])
    }

    /// Its cells, of which there may be more or fewer than the header has.
    pub fn cells(&self) -> impl ExactSizeIterator<Item = Cell<'_>> {
        self.cells.iter().map(|(span, quoted)| Cell {
            // Only ASCII was taken out of the lines, so what is left of them is still UTF-8.
            text: str::from_utf8(&self.bytes[span.clone()]).unwrap_or_default(),
            quoted: *quoted,
        })
    }

    pub(crate) fn is_blank(&self) -> bool {
        self.cells().all(|cell| cell.text.trim().is_empty())
    }

    pub(crate) fn restart(&mut self) {
        self.parser.reset();
        self.raw.clear();
        self.bytes.clear();
        self.cells.clear();
        (self.open, self.is_ambiguous) = (None, false);
    }

    /// Adds a line, and returns whether the record has ended.
    pub(crate) fn feed(&mut self, line: &str) -> bool {
        let mut at = self.raw.len();
        self.raw += line;
        if !line.ends_with(['\r', '\n']) {
            self.raw.push('\n');
        }
        let (mut length, mut ended) = (self.bytes.len(), false);
        // No cell is longer than it is in the file.
        self.bytes.resize(self.raw.len() + 1, 0);
        while let Some(input @ [first, ..]) = self.raw.as_bytes().get(at..).filter(|_| !ended) {
            if self.spaced && self.open.is_none() && *first == b' ' {
                at += 1;
                continue;
            }
            let start = *self.open.get_or_insert(at);
            let (result, read, written) = self.parser.read_field(input, &mut self.bytes[length..]);
            (at, length) = (at + read, length + written);
            if let ReadFieldResult::Field { record_end } = result {
                length = self.end_cell(start..at - 1, length);
                (self.open, ended) = (None, record_end);
            }
        }
        self.bytes.truncate(length);
        ended
    }

    /// Returns where the cell ends in `bytes`.
    ///
    /// A program that quotes nothing writes `"Best" pen` as it is. The parser would drop the quotes.
    fn end_cell(&mut self, span: Range<usize>, mut end: usize) -> usize {
        let (raw, start) = (&self.raw[span], self.cells.last().map_or(0, |last| last.0.end));
        let inner = raw.trim_end().strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        let quoted = inner.is_some_and(|inner| inner.split("\"\"").all(|part| !part.contains('"')));
        if raw.starts_with('"') && !quoted {
            self.is_ambiguous |= raw.contains([self.delimiter.into(), '\r', '\n']);
            end = start + raw.len();
            self.bytes[start..end].copy_from_slice(raw.as_bytes());
        }
        self.cells.push((start..end, quoted));
        end
    }
}
