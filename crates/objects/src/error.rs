//! What ends a run. Whatever may pass is waited out instead.

/// Why files cannot be written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The location cannot be opened.
    #[error(transparent)]
    Location(#[from] braidstream_files::Error),
    /// A setting cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// The service or the file system has refused, and would do so again.
    #[error("cannot {action} {url}: {reason}")]
    #[non_exhaustive]
    Refused {
        /// `read` or `write`.
        action: &'static str,
        /// The file.
        url: String,
        /// What the service said, and the permission that is missing, if one is.
        reason: String,
    },
    /// The note of the next marker is damaged, or comes from a later release.
    #[error("cannot use {url}: {reason}")]
    #[non_exhaustive]
    Unreadable {
        /// The note.
        url: String,
        /// What is wrong with it.
        reason: String,
    },
}
