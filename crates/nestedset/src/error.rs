use std::path::PathBuf;

use crate::{EditError, Report, RowError};

pub(crate) type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why reading, editing or syncing a tree failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An address, a name or an option cannot be used.
    #[error("{0}")]
    Setup(String),
    /// A file cannot be read or written.
    #[error("cannot use {}", path.display())]
    #[non_exhaustive]
    File {
        /// The file.
        path: PathBuf,
        /// The cause.
        source: std::io::Error,
    },
    /// An export is not in a form that can be read.
    #[error("{0}")]
    Export(String),
    /// The columns of the tree were not found.
    #[error(transparent)]
    Columns(#[from] RowError),
    /// The rows do not form a tree.
    #[error("the rows do not form a tree")]
    Invalid(#[from] Report),
    /// The tree does not allow the edit.
    #[error(transparent)]
    Edit(#[from] EditError),
    /// A database, a broker or a schema registry failed.
    #[error("{what}")]
    #[non_exhaustive]
    Service {
        /// What could not be done.
        what: String,
        /// Whether trying again may help.
        transient: bool,
        /// The cause.
        source: Cause,
    },
    /// A message cannot be understood, or cannot go into the table. The sink is as it was before.
    #[error("the message at {position} is malformed: {reason}")]
    #[non_exhaustive]
    Malformed {
        /// Its offset and stream.
        position: String,
        /// What is wrong with it.
        reason: String,
    },
    /// The stream cannot be continued without skipping or repeating changes.
    #[error("{0}")]
    Stream(String),
    /// Too many records are waiting for a valid tree.
    #[error(
        "{limit} records are pending ({reason}); repair the source, or allow more to be pending"
    )]
    #[non_exhaustive]
    TooManyPending {
        /// The limit.
        limit: usize,
        /// Why they wait.
        reason: String,
    },
    /// Another sink holds the table.
    #[error("table {0:?} is locked by another sink; stop that one first")]
    Locked(String),
    /// Something else has changed the table since the sink read it.
    #[error("table {0:?} was changed by another writer; stop that one, and start again")]
    Superseded(String),
    /// The sink's own tables cannot be read.
    #[error("cannot use table {table:?}: {problem}")]
    #[non_exhaustive]
    State {
        /// The table.
        table: String,
        /// What is wrong with it.
        problem: String,
    },
}

impl Error {
    /// Whether the same call may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Service { transient: true, .. })
    }

    pub(crate) fn file(path: impl Into<PathBuf>) -> impl FnOnce(std::io::Error) -> Self {
        |source| Self::File { path: path.into(), source }
    }

    /// The message with its causes, for a log.
    pub(crate) fn in_full(&self) -> String {
        let first: &dyn std::error::Error = self;
        let chain = std::iter::successors(Some(first), |error| error.source());
        chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
    }
}
