//! Reads CSV and JSON as people, spreadsheets and databases save them. Start at [`Text`].
//!
//! It settles the encoding, the separator and the place of the header, and gives cells with their
//! line numbers. What a cell means is up to the caller.
//!
//! ```
//! use braidstream_tabular::{Likeness, Text};
//!
//! let file = b"Prices in March\r\n\r\nid;name\r\n1;Caf\xe9\r\n";
//! let is_header = |names: &[&str]| Likeness::new(names.contains(&"id").into(), names.len());
//! let mut csv = Text::new(&file[..], None)?.csv(is_header)?.expect("a header");
//! assert_eq!(csv.names(), ["id", "name"]);
//! let record = csv.next_record()?.expect("a row");
//! assert_eq!((record.line(), record.cells().nth(1).map(|cell| cell.text)), (4, Some("Café")));
//! # Ok::<(), braidstream_tabular::Error>(())
//! ```

mod csv;
mod json;
mod record;
mod text;

pub use csv::{Csv, Likeness, write_record};
pub use json::{JsonLines, Members};
pub use record::{Cell, Record};
pub use text::Text;

type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a file cannot be read any further.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A line is malformed.
    #[error("line {line}: {reason}")]
    #[non_exhaustive]
    Line {
        /// The line on which the record starts, from 1.
        line: u64,
        /// What is wrong.
        reason: String,
    },
    /// The input is no text, or its encoding is unknown.
    #[error("{0}")]
    Form(String),
    /// The input could not be fetched.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

fn at_line(line: u64, reason: impl ToString) -> Error {
    Error::Line { line, reason: reason.to_string() }
}
