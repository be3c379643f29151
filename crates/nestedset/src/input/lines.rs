//! JSON lines from a file or a pipe.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use crc32fast::Hasher;
use serde::de::IgnoredAny;

use super::record::Record;
use super::{Delivery, Polled, Source};
use crate::message::MAX_BYTES;
use crate::sink::Cursor;
use crate::{Error, Message, Sink};

const READ_AHEAD: usize = 64;
/// A pipe does not say how much it has. One that falls silent for this long has given it all.
const SILENCE: Duration = Duration::from_secs(5);

/// How much has been read. A file's cursor holds all three.
#[derive(Default)]
struct Tally {
    lines: u64,
    bytes: u64,
    checksum: Hasher,
}

impl Tally {
    fn add(&mut self, bytes: &[u8], line_ends: usize) {
        self.lines += line_ends as u64;
        self.bytes += bytes.len() as u64;
        self.checksum.update(bytes);
    }

    fn identity(&self) -> String {
        format!("{} bytes, CRC-32 {:08x}", self.bytes, self.checksum.clone().finalize())
    }
}

impl io::Write for Tally {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.add(bytes, bytes.iter().filter(|&&byte| byte == b'\n').count());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// `goes_on` says whether a malformed line is set aside, rather than the end of the run.
pub(super) fn of_file(path: &Path, sink: &Sink, goes_on: bool) -> Result<Box<dyn Source>, Error> {
    let file = File::open(path).map_err(Error::file(path))?;
    if !file.metadata().map_err(Error::file(path))?.is_file() {
        return of_pipe(Box::new(file), path, goes_on);
    }
    let path = path.canonicalize().map_err(Error::file(path))?;
    let stream = format!("file:{}", path.display());
    let mut tally = Tally::default();
    if let Some(Cursor { identity, .. }) = sink.cursor(&stream) {
        let length = identity.split(' ').next().and_then(|bytes| bytes.parse().ok());
        io::copy(&mut (&file).take(length.unwrap_or(0)), &mut tally).map_err(Error::file(&path))?;
        if tally.identity() != *identity {
            return Err(Error::Stream(format!(
                "{} no longer starts with what was read from it; give further changes another \
                 name, or rebuild the tree",
                path.display()
            )));
        }
    }
    let (bytes, stream) = (BufReader::with_capacity(1 << 16, Box::new(file) as _), stream.into());
    Ok(Box::new(Reader { bytes, path, stream, tally, is_file: true, goes_on }))
}

/// A thread reads the pipe, so that a quiet one delays no commit.
pub(super) fn of_pipe(
    pipe: Box<dyn Read + Send>,
    name: &Path,
    goes_on: bool,
) -> Result<Box<dyn Source>, Error> {
    let (bytes, stream) = (BufReader::new(pipe), name.to_string_lossy().into());
    let (path, tally) = (name.into(), Tally::default());
    let mut reader = Reader { bytes, path, stream, tally, is_file: false, goes_on };
    let (sender, lines) = mpsc::sync_channel(READ_AHEAD);
    let read = move || {
        while let Some(next) = reader.next().transpose() {
            let is_last = next.is_err();
            if sender.send(next.map_err(Error::file(&reader.path))).is_err() || is_last {
                break;
            }
        }
    };
    std::thread::Builder::new().name("tree input".into()).spawn(read).map_err(Error::file(name))?;
    Ok(Box::new(Pipe { lines, last_line: None, is_silent: false }))
}

struct Pipe {
    lines: Receiver<Result<Delivery, Error>>,
    last_line: Option<Instant>,
    is_silent: bool,
}

impl Source for Pipe {
    fn poll(&mut self, limit: Duration) -> Result<Polled, Error> {
        match self.lines.recv_timeout(limit) {
            Ok(delivery) => {
                self.last_line = Some(Instant::now());
                delivery.map(Polled::Message)
            }
            Err(RecvTimeoutError::Timeout) => {
                self.is_silent = self.last_line.is_some_and(|last| last.elapsed() > SILENCE);
                Ok(Polled::Nothing)
            }
            Err(RecvTimeoutError::Disconnected) => Ok(Polled::End),
        }
    }

    fn is_caught_up(&self) -> bool {
        self.is_silent
    }
}

struct Reader {
    bytes: BufReader<Box<dyn Read + Send>>,
    path: PathBuf,
    stream: Arc<str>,
    tally: Tally,
    is_file: bool,
    goes_on: bool,
}

impl Source for Reader {
    fn poll(&mut self, _limit: Duration) -> Result<Polled, Error> {
        let next = self.next().map_err(|source| Error::file(&self.path)(source))?;
        Ok(next.map_or(Polled::End, Polled::Message))
    }

    fn is_caught_up(&self) -> bool {
        false
    }
}

impl Reader {
    fn next(&mut self) -> io::Result<Option<Delivery>> {
        loop {
            let (offset, is_first) = (self.tally.lines, self.tally.bytes == 0);
            let line = self.line()?;
            if is_first && matches!(line[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
                return Err(io::Error::new(
                    io::ErrorKind::InvalidData,
                    "it is UTF-16; save it as UTF-8",
                ));
            }
            let unmarked = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
            let text = if line.len() > MAX_BYTES { &line } else { unmarked.trim_ascii() };
            let is_ended = line.len() > MAX_BYTES || line.ends_with(b"\n");
            if text.is_empty() && is_ended {
                continue;
            } else if text.is_empty() {
                return Ok(None);
            } else if self.is_file && !is_ended && is_cut_short(unmarked) {
                tracing::warn!(
                    "line {} of {} is unfinished, and is left for the next run",
                    offset + 1,
                    self.stream
                );
                return Ok(None);
            }
            let Record { key, value, address } = Record::of_line(text);
            return Ok(Some(Delivery {
                message: Message { stream: self.stream.clone(), offset, key, value },
                cursor: self
                    .is_file
                    .then(|| Cursor { next: offset + 1, identity: self.tally.identity() }),
                is_line: true,
                copied_from: address,
            }));
        }
    }

    /// A line with its end. Of one that is too long, only enough is kept to show that it is,
    /// and the rest is read only if the run goes on.
    fn line(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        loop {
            let mut piece = Vec::new();
            (&mut self.bytes).take(MAX_BYTES as u64 + 1).read_until(b'\n', &mut piece)?;
            self.tally.add(&piece, piece.ends_with(b"\n").into());
            let is_last = piece.len() <= MAX_BYTES || piece.ends_with(b"\n") || !self.goes_on;
            if line.is_empty() {
                line = piece;
            }
            if is_last {
                return Ok(line);
            }
        }
    }
}

/// Whether the line stops within its JSON, or within the JSON after a key and a tab.
fn is_cut_short(line: &[u8]) -> bool {
    let value = line.iter().position(|byte| *byte == b'\t').map(|tab| &line[tab..]);
    let stops_early = |json| serde_json::from_slice::<IgnoredAny>(json).is_err_and(|e| e.is_eof());
    stops_early(line) || value.is_some_and(stops_early)
}
