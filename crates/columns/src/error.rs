//! What can go wrong with typed columns.

/// Why columns cannot be mapped, or a row does not fit them.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A mapping is malformed, or clashes with another.
    #[error("{0}")]
    Mapping(String),
    /// A row key, given here with escapes, does not fit a column of text.
    #[error("row key \"{0}\" is not text; use binary keys")]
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
    /// A change holds only what one write did, and so does not tell the row's values.
    #[error("typed columns need whole rows; build the consumer with these columns")]
    NotWholeRow,
}
