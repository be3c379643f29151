//! Starting a consumer from positions that were kept elsewhere: by Beam, or in a savepoint.

#[cfg(feature = "beam")]
mod beam;
#[cfg(any(feature = "beam", feature = "savepoint"))]
pub(crate) mod tiling;

use std::sync::Arc;
use std::time::Duration;

use braidstream_core::rows::{ConsumerStage, ConsumerWrite, Identity, Row, Seed, Write};

#[cfg(feature = "beam")]
pub use self::beam::{BeamImport, Imported};
use crate::{Failure, KeyRange, Store, StoreError, Timestamp, WorkerId};

/// How far before the low watermark a rewind starts, since the watermark is only an estimate.
const REWIND_MARGIN: Duration = Duration::from_secs(3600);

/// Why no consumer was started.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// The new consumer's store, or Beam's table, cannot be used.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The store holds a consumer of that name.
    #[error("consumer {name:?} exists already, so it cannot be given positions")]
    #[non_exhaustive]
    Exists {
        /// The name.
        name: String,
    },
    /// Beam's table holds no position under that name.
    #[error("{table} holds no Beam pipeline named {name:?}; check its change stream name")]
    #[non_exhaustive]
    NoPipeline {
        /// Where the table is.
        table: String,
        /// The change stream name.
        name: String,
    },
    /// Beam's rows changed while they were watched.
    #[error("the Beam pipeline {name:?} is still writing its rows; stop it, and try again")]
    #[non_exhaustive]
    StillRunning {
        /// The change stream name.
        name: String,
    },
    /// Beam's whole tokens do not tile the key space.
    #[error(
        "Beam left no usable position for {}; resume the pipeline and stop it again",
        name_ranges(.ranges)
    )]
    #[non_exhaustive]
    LostPosition {
        /// The keys that have none, in key order.
        ranges: Vec<KeyRange>,
    },
}

/// A position for every key of one table, from which a consumer can start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Positions {
    pub(crate) source: Arc<str>,
    /// They tile the key space, in key order.
    pub(crate) seeds: Vec<Seed>,
    /// How far their consumer's generations were ahead of the [`clock`], as after a reset.
    pub(crate) lead: u64,
}

impl Positions {
    /// The table's full name.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// Each range with its watermark, in key order.
    pub fn ranges(&self) -> impl ExactSizeIterator<Item = (&KeyRange, Timestamp)> {
        self.seeds.iter().map(|seed| (&seed.range, seed.position.watermark))
    }

    /// The lowest watermark.
    pub fn watermark(&self) -> Timestamp {
        self.ranges().map(|(_, watermark)| watermark).min().unwrap_or_default()
    }

    /// A rewind goes no further back than this.
    pub(crate) fn start_time(&self) -> Timestamp {
        self.watermark().saturating_sub(REWIND_MARGIN)
    }

    /// Stores the new consumer `name`, in one write. Its first worker gives it its destination.
    ///
    /// Its generations begin at this machine's time in microseconds. So they are above those of
    /// the consumer that the positions came from, in any store, and a sink that fences on them need
    /// forget nothing.
    pub async fn start(&self, store: &Store, name: &str) -> Result<(), Error> {
        check_name_is_free(store, name).await?;
        let founder = WorkerId(fastrand::u64(..));
        let start = ConsumerWrite::StartAt {
            generation: crate::Generation(clock().saturating_add(self.lead)),
            identity: Identity {
                source: self.source.clone(),
                destination: Identity::UNCLAIMED.into(),
            },
            founder,
            start_time: self.start_time(),
            seeds: self.seeds.clone(),
        };
        match store.table(name)?.apply(&Write::Consumer(start)).await? {
            Some(Row::Consumer(row)) if row.founder == founder => Ok(()),
            _ => Err(Error::Exists { name: name.to_owned() }),
        }
    }
}

/// The time in microseconds, which rises faster than any key's generation.
pub(crate) fn clock() -> u64 {
    Timestamp::from(std::time::SystemTime::now()).as_micros().try_into().unwrap_or_default()
}

/// Fails as [`Positions::start`] would if `name` is taken, and changes nothing.
pub async fn check_name_is_free(store: &Store, name: &str) -> Result<(), Error> {
    let scan = store.table(name)?.scan().await?;
    match scan.consumer {
        Some(row) if row.stage == ConsumerStage::Removed => Ok(()),
        None if scan.streams.is_empty() && scan.new_partitions.is_empty() => Ok(()),
        // The old rows' generations would outrank the new positions.
        None => Err(Error::Invalid(format!("consumer {name:?} {}", Failure::RowMissing))),
        Some(_) => Err(Error::Exists { name: name.to_owned() }),
    }
}

pub(crate) fn name_ranges(ranges: &[KeyRange]) -> String {
    let (named, rest) = ranges.split_at(ranges.len().min(20));
    let named = named.iter().map(KeyRange::to_string).collect::<Vec<_>>().join(", ");
    if rest.is_empty() { named } else { format!("{named} and {} more ranges", rest.len()) }
}
