//! What the driver is given, and the bounds on it.

use std::time::Duration;

use braidstream_core::Config;
use braidstream_storage::MetadataTable;

use crate::{Error, Readiness};

pub(crate) const LARGEST_BUFFER: usize = 1 << 30;

#[derive(Debug)]
pub(crate) struct Setup {
    pub(crate) table: String,
    pub(crate) heartbeat: Duration,
    pub(crate) metadata: MetadataTable,
    pub(crate) config: Config,
    pub(crate) limits: Limits,
    pub(crate) readiness: Readiness,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) buffer_bytes: usize,
    pub(crate) batch_bytes: usize,
    /// How many streams may wait for room with their calls open.
    pub(crate) turns: usize,
    pub(crate) linger: Duration,
    pub(crate) stop_timeout: Duration,
    pub(crate) stall_after: Duration,
}

impl Limits {
    /// A stream passes on what it has when it has this much, so that partitions take turns.
    pub(crate) fn chunk_bytes(&self) -> usize {
        (128 << 10).min(self.batch_bytes).min(self.buffer_bytes)
    }
}

pub(crate) fn check<T: PartialOrd + std::fmt::Debug>(
    what: &str,
    value: T,
    least: T,
    most: T,
) -> Result<(), Error> {
    if least <= value && value <= most {
        return Ok(());
    }
    Err(Error::Invalid(format!("the {what} must be from {least:?} to {most:?}, not {value:?}")))
}
