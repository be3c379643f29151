//! What a stream is opened with.

use std::time::Duration;

use braidstream_core::{Cursor, KeyRange, Timestamp};

/// What to read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// The table's id, such as `orders`.
    pub table: String,
    /// The keys. If they are no partition, the server closes the stream into those that are.
    pub range: KeyRange,
    /// Where to start.
    pub cursor: Cursor,
    /// The last commit time to read, or `None` to read for ever. Google calls it approximate.
    pub end_time: Option<Timestamp>,
    /// How often the server reports progress while nothing changes; at least a millisecond.
    pub heartbeat: Duration,
}
