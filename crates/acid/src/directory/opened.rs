//! A file that is read in pieces.

use std::fmt;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::File;
use crate::error::{Error, Result};

/// How much is fetched at once: of a file's end when it is opened, and of a stream. A disk is
/// quick to ask again, and a store is not.
const LOCAL: Appetite = Appetite { tail: 16 << 10, ahead: 4 << 10 };
const REMOTE: Appetite = Appetite { tail: 256 << 10, ahead: 4 << 20 };

struct Appetite {
    tail: u64,
    ahead: u64,
}

/// A file, with the piece that was fetched last. A clone starts with the same piece.
#[derive(Clone)]
pub(crate) struct Opened {
    source: Arc<(File, Option<std::fs::File>)>,
    start: u64,
    piece: Bytes,
}

impl File {
    pub(crate) fn open(&self) -> Result<Opened> {
        let handle = self.place.local().map(std::fs::File::open).transpose();
        let source = Arc::new((self.clone(), handle.map_err(|error| Error::storage(self, error))?));
        let mut opened = Opened { source, start: 0, piece: Bytes::new() };
        opened.read(self.size.saturating_sub(opened.appetite().tail)..self.size, 0)?;
        Ok(opened)
    }
}

impl Opened {
    pub(crate) fn size(&self) -> u64 {
        self.source.0.size
    }

    fn appetite(&self) -> Appetite {
        if self.source.1.is_some() { LOCAL } else { REMOTE }
    }

    /// Says that all these bytes will be read, which a store then gives in one answer.
    pub(crate) fn expect(&mut self, range: Range<u64>) -> Result<()> {
        if self.source.1.is_some() { Ok(()) } else { self.read(range, 0).map(drop) }
    }

    /// The bytes after the range, up to `horizon`, may be wanted next.
    pub(crate) fn read(&mut self, range: Range<u64>, horizon: u64) -> Result<Bytes> {
        let (file, handle) = &*self.source;
        file.check(&range)?;
        if range.start < self.start || range.end > self.start + self.piece.len() as u64 {
            let ahead = horizon.min(file.size).min(range.start + self.appetite().ahead);
            let end = range.end.max(ahead);
            self.piece = match handle.as_ref() {
                None => file.read(range.start..end)?,
                Some(mut handle) => {
                    let mut piece = vec![0; (end - range.start) as usize];
                    (handle.seek(SeekFrom::Start(range.start)))
                        .and_then(|_| handle.read_exact(&mut piece))
                        .map_err(|error| Error::storage(file, error))?;
                    piece.into()
                }
            };
            self.start = range.start;
        }
        Ok(self.piece.slice((range.start - self.start) as usize..(range.end - self.start) as usize))
    }
}

impl fmt::Display for Opened {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.0.fmt(f)
    }
}
