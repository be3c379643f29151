//! What can go wrong with a lake table.

use braidstream_acid as acid;
use braidstream_columns as columns;

/// Why the sink could not start, or could not store a batch.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The mapping is malformed, or is not the table's.
    #[error("{0}")]
    Mapping(String),
    /// A mapped family holds aggregates.
    #[error("{0:?} is an aggregate family, whose changes cannot be replayed; read whole rows")]
    Aggregate(String),
    /// A row key is not text.
    #[error("row key \"{0}\" is not UTF-8; use a new table with binary keys")]
    RowKey(String),
    /// A cell is not of its column's type.
    #[error(
        "a cell of row \"{row}\" does not fit '{mapping}': {reason}; or store bad values as null"
    )]
    #[non_exhaustive]
    BadValue {
        /// The row key, escaped.
        row: String,
        /// The column's mapping.
        mapping: String,
        /// What is wrong with the cell.
        reason: String,
    },
    /// Another program has changed a row's bookkeeping.
    #[error("the __cells of row \"{0}\" were changed by another program; delete that row")]
    Tampered(String),
    /// The table or its catalog failed.
    #[error(transparent)]
    Table(#[from] acid::Error),
}

impl From<columns::Error> for Error {
    fn from(error: columns::Error) -> Self {
        match error {
            columns::Error::RowKey(key) => Self::RowKey(key),
            columns::Error::BadValue { row, mapping, reason, .. } => {
                Self::BadValue { row, mapping, reason }
            }
            other => Self::Mapping(other.to_string()),
        }
    }
}
