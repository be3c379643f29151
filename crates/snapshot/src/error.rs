//! What a store's operations can fail with.

use std::time::Duration;

use crate::{FormatError, MergeError};

pub(crate) type Cause = Box<dyn std::error::Error + Send + Sync>;

/// A failed operation. Unless it is [`InDoubt`](Self::InDoubt), a commit has changed nothing.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The URL names no store of handles that this build can open.
    #[error("cannot use that URL for handles: {reason}")]
    #[non_exhaustive]
    Url {
        /// What is wrong with it. The URL is left out, since it may hold a password.
        reason: String,
    },
    /// The place for files cannot be opened.
    #[error(transparent)]
    Location(#[from] braidstream_files::Error),
    /// The store of handles failed.
    #[error("cannot use the handles in {store}")]
    #[non_exhaustive]
    Handles {
        /// Its URL, without a password.
        store: String,
        /// Its error.
        source: Cause,
    },
    /// The store of files failed.
    #[error("cannot {action} {url}")]
    #[non_exhaustive]
    Files {
        /// `read`, `write`, `list` or `delete`.
        action: &'static str,
        /// The file or directory.
        url: String,
        /// The store's error.
        source: Cause,
    },
    /// The file that a handle names is not there.
    #[error(
        "the file {url} is missing, though its handle names it; restore it, or drop the handle"
    )]
    #[non_exhaustive]
    Missing {
        /// The file.
        url: String,
    },
    /// A file or a handle is damaged, or is from a newer release.
    #[error("cannot read {place}")]
    #[non_exhaustive]
    Unreadable {
        /// The file's URL, or the handle's path and store.
        place: String,
        /// What is wrong with it.
        source: FormatError,
    },
    /// The new value cannot be stored.
    #[error("cannot store {subject}")]
    #[non_exhaustive]
    Unwritable {
        /// The table or name.
        subject: String,
        /// Why not.
        source: FormatError,
    },
    /// The update does not fit the stored snapshot.
    #[error("refused the commit to table {table_id}")]
    #[non_exhaustive]
    Refused {
        /// The table.
        table_id: i64,
        /// Why.
        source: MergeError,
    },
    /// A value cannot have this name.
    #[error("{name:?} is empty or too long for a name; 85 bytes always fit")]
    #[non_exhaustive]
    Name {
        /// The name.
        name: String,
    },
    /// [`Store::create`](crate::Store::create) found the name taken.
    #[error("{name:?} exists already; choose another name, or remove it first")]
    #[non_exhaustive]
    Exists {
        /// The name.
        name: String,
    },
    /// The table or value was dropped after the commit began.
    #[error("{subject} was dropped during the commit; commit again only if it should exist")]
    #[non_exhaustive]
    Dropped {
        /// The table or name.
        subject: String,
    },
    /// The deadline passed.
    #[error("gave up on {subject} after {timeout:?}; try again, or allow more time")]
    #[non_exhaustive]
    Timeout {
        /// What the operation was on.
        subject: String,
        /// The time that it had.
        timeout: Duration,
        /// The last failure that was retried, if any.
        source: Option<Box<Error>>,
    },
    /// The commit failed after a swap that got no answer.
    #[error("the commit to {subject} may have landed; read it to find out")]
    #[non_exhaustive]
    InDoubt {
        /// The table or name.
        subject: String,
        /// What ended the commit.
        source: Box<Error>,
    },
    /// The collector would take every file for garbage, which points to the wrong store of handles.
    #[error(
        "{store} has never held a handle for the files in {url}, so they were left alone; \
         name the store that they were committed with, or drop them one by one"
    )]
    #[non_exhaustive]
    Unrelated {
        /// The store of handles.
        store: String,
        /// The directory of files.
        url: String,
    },
    /// The commit was only for a table that exists.
    #[error("{subject} was dropped or never existed, so nothing was committed")]
    #[non_exhaustive]
    Absent {
        /// The table.
        subject: String,
    },
    /// The node would be too large for ZooKeeper.
    #[error("the list of {subject} would have {bytes} bytes, over the limit of {limit}; trim it")]
    #[non_exhaustive]
    ListTooLong {
        /// The table.
        subject: String,
        /// The size that it would have.
        bytes: usize,
        /// The size that it may have.
        limit: usize,
    },
}
