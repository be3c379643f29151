//! A CSV: its header, wherever that is, and the rows below it.

use std::io::{self, Write};

use crate::{Record, Result, Text, at_line};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How many lines that are not blank may stand above the header, and how many bytes.
const MAX_TITLE_LINES: usize = 50;
const MAX_TITLE_BYTES: usize = 1 << 20;

/// How much a row looks like the header.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Likeness {
    needed: usize,
    known: usize,
}

impl Likeness {
    /// The row has this many of the names that are needed, which counts most, and this many of those
    /// that are known. A row with none of either is no header.
    pub fn new(needed: usize, known: usize) -> Self {
        Self { needed, known }
    }
}

/// The rows below a header.
#[derive(Debug)]
pub struct Csv<'a> {
    text: Text<'a>,
    record: Record,
    names: Vec<String>,
    header_line: u64,
}

impl<'a> Text<'a> {
    /// Reads the text as a CSV that is separated by commas, semicolons, tabs or bars, or gives `None`
    /// if no row looks like its header. Titles and Excel's `sep=;` may come before that.
    pub fn csv(mut self, weigh: impl Fn(&[&str]) -> Likeness) -> Result<Option<Csv<'a>>> {
        let (mut lines, mut filled, mut bytes) = (Vec::new(), 0, 0);
        while filled <= MAX_TITLE_LINES && bytes <= MAX_TITLE_BYTES && self.advance()? {
            filled += usize::from(!is_filler(&self.line));
            bytes += self.line.len();
            lines.push(self.line.clone());
        }
        let Some((start, mut record)) = find_header(&lines, weigh) else { return Ok(None) };
        let mut later_names = lines[start].trim_end().split(char::from(record.delimiter)).skip(1);
        record.spaced =
            later_names.clone().next().is_some() && later_names.all(|n| n.starts_with(' '));
        self.give_back(lines.split_off(start));

        let mut csv = Csv { text: self, record, names: Vec::new(), header_line: 0 };
        let Some(header) = csv.next_record()? else { return Ok(None) };
        let names = header.cells().map(|cell| cell.text.trim().to_owned()).collect();
        (csv.header_line, csv.names) = (header.line, names);
        Ok(Some(csv))
    }
}

fn is_filler(line: &str) -> bool {
    line.bytes().all(|byte| byte.is_ascii_whitespace() || DELIMITERS.contains(&byte))
}

/// The header's place among the lines, and a record with the delimiter that suits it best.
fn find_header(lines: &[String], weigh: impl Fn(&[&str]) -> Likeness) -> Option<(usize, Record)> {
    let mut records = DELIMITERS.map(Record::new);
    let (mut best, mut found) = (Likeness::default(), None);
    for start in (0..lines.len()).filter(|start| !is_filler(&lines[*start])) {
        let readings = records.iter_mut().rev().map(|record| {
            record.restart();
            lines[start..].iter().find(|line| record.feed(line));
            let names: Vec<_> =
                record.cells().map(|cell| cell.text.trim()).filter(|n| !n.is_empty()).collect();
            (weigh(&names), names.len(), record.delimiter)
        });
        let (likeness, _, delimiter) = readings.max_by_key(|reading| (reading.0, reading.1))?;
        // A title may hold a column's name too.
        if likeness > best {
            (best, found) = (likeness, Some((start, delimiter)));
        } else if best.needed > 0 {
            // This may be a row, which no later line must turn into a title.
            break;
        }
    }
    found.map(|(start, delimiter)| (start, Record::new(delimiter)))
}

impl Csv<'_> {
    /// The header's cells, without the spaces around them.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The header's line, from 1.
    pub fn header_line(&self) -> u64 {
        self.header_line
    }

    /// What separates the cells.
    pub fn delimiter(&self) -> char {
        self.record.delimiter.into()
    }

    /// Whether what was read so far is not UTF-8, and was taken for windows-1252.
    pub fn guessed_encoding(&self) -> bool {
        self.text.guessed_encoding()
    }

    /// The next row that is not blank.
    pub fn next_record(&mut self) -> Result<Option<&Record>> {
        while self.read_record()? {
            if self.record.is_ambiguous {
                let reason = "a cell starts with a quote, but does not end with it; \
                              put quotes around it, and double those within";
                return Err(at_line(self.record.line, reason));
            }
            if !self.record.is_blank() {
                return Ok(Some(&self.record));
            }
        }
        Ok(None)
    }

    fn read_record(&mut self) -> Result<bool> {
        let Self { text, record, .. } = self;
        record.restart();
        let mut taken = 0;
        while taken <= text.max_record_bytes && text.advance()? {
            if taken == 0 && text.line.trim().is_empty() {
                continue;
            } else if taken == 0 {
                record.line = text.number;
            }
            taken += text.line.len();
            if record.feed(&text.line) {
                return Ok(true);
            }
        }
        let problem = match taken {
            0 => return Ok(false),
            _ if taken > text.max_record_bytes => ", and the record runs on for more than 64 MiB",
            _ => " and is never closed",
        };
        Err(at_line(record.line, format!("a quote opens here{problem}")))
    }
}

/// Writes one row, separated by commas. As in Postgres, null is an empty cell and an empty text is
/// `""`, which is a difference that the `csv` crate cannot write.
pub fn write_record<'a>(
    cells: impl IntoIterator<Item = Option<&'a str>>,
    out: &mut impl Write,
) -> io::Result<()> {
    for (place, cell) in cells.into_iter().enumerate() {
        out.write_all(if place == 0 { b"" } else { b"," })?;
        match cell {
            Some(text) if text.is_empty() || text.contains(['"', ',', '\r', '\n']) => {
                write!(out, "\"{}\"", text.replace('"', "\"\""))?;
            }
            _ => out.write_all(cell.unwrap_or_default().as_bytes())?,
        }
    }
    out.write_all(b"\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The header and the rows, with `|` between cells and `/` between rows, or the error.
    fn read(file: &str) -> String {
        let read = || {
            let weigh = |names: &[&str]| Likeness::new(names.contains(&"id").into(), 0);
            let mut csv = Text::new(file.as_bytes(), None)?.csv(weigh)?.expect(file);
            let mut rows = vec![csv.names().join("|")];
            while let Some(record) = csv.next_record()? {
                rows.push(record.cells().map(|cell| cell.text).collect::<Vec<_>>().join("|"));
            }
            Result::<_>::Ok(rows.join("/"))
        };
        read().unwrap_or_else(|error| error.to_string())
    }

    #[test]
    fn quotes_are_kept_unless_they_enclose_the_cell() {
        for (file, expected) in [
            ("id\tn\n1\t\"Best\" pen\n", "id|n/1|\"Best\" pen"),
            ("id,n\n\"a\" and \"b\",2\" nail", "id|n/\"a\" and \"b\"|2\" nail"),
            ("id,n\r\n\"\"\"a\"\",\r\nb\",\"\"\r\n", "id|n/\"a\",\r\nb|"),
            ("\"two\nlines\";id\n1;2\u{1a}", "two\nlines|id/1|2"),
            ("id\tn\n1\t\"Best of\n2\tBooks\n", "line 2: a quote opens here and is never closed"),
            ("id\tn\n1\t\"Best of\n2\t\"Books\n", "line 2: a cell starts with a quote, but"),
        ] {
            let found = read(file);
            assert!(
                found == expected || expected.starts_with("line") && found.starts_with(expected),
                "{found}"
            );
        }
    }

    #[test]
    fn what_is_written_is_read_back() {
        let mut file = b"id,b,c,d\n".to_vec();
        write_record([Some("a \"b\",\nc"), None, Some(""), Some(" x")], &mut file).unwrap();
        assert!(file.ends_with(b",,\"\", x\n"));
        assert_eq!(read(str::from_utf8(&file).unwrap()), "id|b|c|d/a \"b\",\nc||| x");
    }
}
