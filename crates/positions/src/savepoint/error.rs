//! What can go wrong with a savepoint.

use super::{SnapshotError, VERSION};
use crate::import::name_ranges;
use crate::{KeyRange, StoreError};

/// Why a savepoint was not taken, saved or loaded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Error {
    /// The consumer's store cannot be used.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The store of savepoints cannot be used.
    #[error(transparent)]
    Snapshots(#[from] SnapshotError),
    /// The store holds no consumer of this name, or it was reset while it was read.
    #[error("consumer {name:?} does not exist in this store")]
    #[non_exhaustive]
    NoConsumer { name: String },
    /// No reading of the consumer `name` found whole positions for these ranges.
    #[error(
        "found no position of consumer {name:?} for {} in the time allowed",
        name_ranges(.ranges)
    )]
    #[non_exhaustive]
    Incomplete { name: String, ranges: Vec<KeyRange> },
    /// The consumer `name` is [unsettled](crate::Error::Unsettled).
    #[error("{}", crate::Error::unsettled(.name))]
    #[non_exhaustive]
    Unsettled { name: String },
    /// The workers of the exactly-once consumer `name` have not stored their positions in time.
    #[error(
        "consumer {name:?} delivers exactly once, and has not made the two checkpoints that a \
         savepoint waits for; allow more time, or stop its workers first"
    )]
    #[non_exhaustive]
    Trailing { name: String },
    /// No consumer could be started from it.
    #[error(transparent)]
    NotRestored(Box<dyn std::error::Error + Send + Sync>),
    /// A savepoint cannot have this name.
    #[error("{name:?} cannot name a savepoint; use a shorter name, without control characters")]
    #[non_exhaustive]
    Name { name: String },
    /// Another savepoint has this name.
    #[error("savepoint {name:?} exists already; choose another name, or delete it first")]
    #[non_exhaustive]
    Exists { name: String },
    /// No savepoint in the snapshot store at `place` has this name.
    #[error("there is no savepoint {name:?} in {place}")]
    #[non_exhaustive]
    NotFound { name: String, place: String },
    /// The value of this name is not a savepoint as we write them.
    #[error("savepoint {name:?} is damaged: {cause}; use another")]
    #[non_exhaustive]
    Damaged { name: String, cause: String },
    /// A later release wrote the savepoint, in the format version `found`.
    #[error(
        "savepoint {name:?} has format version {found}, newer than the {} that this braidstream \
         reads; upgrade braidstream",
        VERSION
    )]
    #[non_exhaustive]
    Newer { name: String, found: u64 },
}
