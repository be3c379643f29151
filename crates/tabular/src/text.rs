//! The input as numbered lines of text, whatever its encoding and line endings.

use std::collections::VecDeque;
use std::fmt;
use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::{Error, Result, at_line};

const MAX_RECORD_BYTES: usize = 64 << 20;

/// An input that is UTF-8 or UTF-16, or in an encoding that is named, or else windows-1252.
///
/// Go on with [`csv`](Self::csv), [`json_lines`](Self::json_lines) or
/// [`json_documents`](Self::json_documents).
pub struct Text<'a> {
    input: Box<dyn BufRead + 'a>,
    /// The number of the line that was read last.
    pub(crate) number: u64,
    /// That line, with its ending.
    pub(crate) line: String,
    pub(crate) max_record_bytes: usize,
    /// Lines that were given back, and come before the rest of the input.
    returned: VecDeque<String>,
    charset: Charset,
    /// The encoding, if the input is being turned into UTF-8.
    transcoded: Option<&'static Encoding>,
}

#[derive(Clone, Copy, PartialEq)]
enum Charset {
    /// Only ASCII so far.
    Undecided,
    Utf8,
    /// What Excel's plain "CSV" is, in the Americas and western Europe.
    Windows,
    /// The same, where the whole input is known not to be UTF-8, though some lines may look so.
    WindowsThroughout,
}

impl<'a> Text<'a> {
    /// A stream, in which a record may have 64 MiB. `label` names its encoding, as in
    /// `windows-1251`; a byte-order mark overrides that.
    pub fn new(mut input: impl Read + 'a, label: Option<&str>) -> Result<Self> {
        let mut start = Vec::new();
        input.by_ref().take(4).read_to_end(&mut start)?;
        let marked = Encoding::for_bom(&start);
        let encoding = match (marked, label, &start[..]) {
            (Some((encoding, _)), ..) => Some(encoding),
            (_, Some(label), _) => match Encoding::for_label_no_replacement(label.as_bytes()) {
                None => {
                    return Err(Error::Form(format!(
                        "{label:?} is no known encoding; try utf-8 or windows-1252"
                    )));
                }
                known => known,
            },
            (.., [1..=255, 0, ..]) => Some(UTF_16LE),
            (.., [0, 1..=255, ..]) => Some(UTF_16BE),
            (.., b"PK\x03\x04" | b"\xd0\xcf\x11\xe0" | [0x1f, 0x8b, ..]) => {
                let reason = "the input is not text but a workbook or an archive; save it as CSV, or unpack it";
                return Err(Error::Form(reason.into()));
            }
            _ => None,
        };
        start.drain(..marked.map_or(0, |(_, length)| length));
        let input = Cursor::new(start).chain(input);
        let transcoded = encoding.filter(|encoding| *encoding != UTF_8);
        let input: Box<dyn Read> = match transcoded {
            None => Box::new(input),
            other => Box::new(DecodeReaderBytesBuilder::new().encoding(other).build(input)),
        };
        Ok(Self {
            input: Box::new(BufReader::with_capacity(64 << 10, input)),
            number: 0,
            line: String::new(),
            max_record_bytes: MAX_RECORD_BYTES,
            returned: VecDeque::new(),
            charset: if encoding.is_some() { Charset::Utf8 } else { Charset::Undecided },
            transcoded,
        })
    }

    /// A file that is in memory, so that its records may have any size. It may hold U+FFFD.
    pub fn of_bytes(bytes: &'a [u8]) -> Result<Self> {
        let mut text =
            Self { max_record_bytes: usize::MAX, transcoded: None, ..Self::new(bytes, None)? };
        if text.charset == Charset::Undecided && str::from_utf8(bytes).is_err() {
            text.charset = Charset::WindowsThroughout;
        }
        Ok(text)
    }

    /// The number and the text of the first line that is not blank, which stays to be read.
    pub fn first_line(&mut self) -> Result<Option<(u64, &str)>> {
        while self.advance()? {
            if !self.line.trim().is_empty() {
                self.give_back(vec![self.line.clone()]);
                return Ok(Some((self.number + 1, self.line.trim())));
            }
        }
        Ok(None)
    }

    /// The number and the text of the next line that is not blank, without the blanks around it.
    pub fn next_line(&mut self) -> Result<Option<(u64, &str)>> {
        let is_there = self.first_line()?.is_some() && self.advance()?;
        Ok(is_there.then(|| (self.number, self.line.trim())))
    }

    /// From here on, bytes that are not UTF-8 are an error, unless an encoding was named.
    pub(crate) fn require_utf8(&mut self) -> Result<()> {
        match std::mem::replace(&mut self.charset, Charset::Utf8) {
            Charset::Windows | Charset::WindowsThroughout => Err(not_utf8(self.number + 1)),
            _ => Ok(()),
        }
    }

    /// Makes `advance` go through these lines again. They are the last that it gave, in order.
    pub(crate) fn give_back(&mut self, lines: Vec<String>) {
        self.number -= lines.len() as u64;
        lines.into_iter().rev().for_each(|line| self.returned.push_front(line));
    }

    /// Moves to the next line, if there is one.
    pub(crate) fn advance(&mut self) -> Result<bool> {
        if let Some(text) = self.returned.pop_front() {
            (self.number, self.line) = (self.number + 1, text);
            return Ok(true);
        }
        let mut bytes = std::mem::take(&mut self.line).into_bytes();
        bytes.clear();
        self.read_line(&mut bytes)?;
        // DOS marks the end of a file.
        while bytes.pop_if(|last| *last == 0x1a).is_some() {}
        if bytes.is_empty() {
            return Ok(false);
        }
        self.number += 1;
        if bytes.len() > self.max_record_bytes {
            return Err(at_line(self.number, "it is longer than 64 MiB"));
        }
        if self.charset == Charset::Undecided && !bytes.is_ascii() {
            self.charset =
                if str::from_utf8(&bytes).is_ok() { Charset::Utf8 } else { Charset::Windows };
        }
        self.line = match self.charset {
            Charset::Windows if !bytes.is_ascii() && str::from_utf8(&bytes).is_ok() => {
                return Err(at_line(
                    self.number,
                    "it is UTF-8, but earlier lines were not; name the encoding",
                ));
            }
            Charset::Windows | Charset::WindowsThroughout => {
                WINDOWS_1252.decode_without_bom_handling(&bytes).0.into()
            }
            _ => String::from_utf8(bytes).map_err(|_| not_utf8(self.number))?,
        };
        // The decoder puts this for bytes that it cannot read, which could make two keys one.
        if let Some(encoding) = self.transcoded
            && self.line.contains(char::REPLACEMENT_CHARACTER)
        {
            return Err(at_line(
                self.number,
                format!("it is not {}; name its encoding", encoding.name()),
            ));
        }
        Ok(true)
    }

    pub(crate) fn guessed_encoding(&self) -> bool {
        matches!(self.charset, Charset::Windows | Charset::WindowsThroughout)
    }

    fn read_line(&mut self, line: &mut Vec<u8>) -> io::Result<()> {
        while line.len() <= self.max_record_bytes && line.last() != Some(&b'\n') {
            let ahead = match self.input.fill_buf() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                ahead => ahead?,
            };
            if ahead.is_empty() || (line.last() == Some(&b'\r') && ahead[0] != b'\n') {
                break;
            }
            let end = ahead.iter().position(|byte| matches!(byte, b'\r' | b'\n'));
            let taken = end.map_or(ahead.len(), |end| end + 1);
            line.extend_from_slice(&ahead[..taken]);
            self.input.consume(taken);
        }
        Ok(())
    }
}

fn not_utf8(line: u64) -> Error {
    at_line(line, "it is not UTF-8; save the file as UTF-8, or name its encoding")
}

impl fmt::Debug for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Text").field("number", &self.number).finish_non_exhaustive()
    }
}
