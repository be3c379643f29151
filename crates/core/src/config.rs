//! What a worker is told before it starts.

use std::sync::Arc;
use std::time::Duration;

use crate::Timestamp;
use crate::rows::Identity;

/// A worker's settings.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Config {
    /// What it reads and where it delivers. A consumer that was started otherwise refuses it.
    pub identity: Identity,
    /// Where it runs, for people to read.
    pub label: Arc<str>,
    /// Where a new consumer starts.
    pub start_time: Timestamp,
    /// Where reading ends, if it does.
    pub end_time: Option<Timestamp>,
    /// Whether to start anew or to resume.
    pub on_start: OnStart,
    /// What to do about a damaged table.
    pub on_lost_position: OnLostPosition,
    /// Its intervals.
    pub timing: Timing,
    /// Whether the destination keeps [receipts](crate::Receipt). All workers of a consumer must
    /// agree on it, and each must be driven through [`Worker::step`](crate::Worker::step).
    pub exactly_once: bool,
}

impl Config {
    /// A worker that resumes, or else starts at `start_time`, and reads for ever.
    pub fn new(identity: Identity, start_time: Timestamp) -> Self {
        Self {
            identity,
            label: "".into(),
            start_time,
            end_time: None,
            on_start: OnStart::default(),
            on_lost_position: OnLostPosition::default(),
            timing: Timing::with_lease(Duration::from_secs(10)),
            exactly_once: false,
        }
    }
}

/// Whether a worker starts a new consumer or resumes a stored one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OnStart {
    /// Resume if the consumer exists; otherwise start it.
    #[default]
    ResumeOrNew,
    /// Fail unless it exists. A lost store then cannot pass for a first run.
    ResumeOrFail,
    /// Fail if it exists.
    FailIfExists,
}

/// What to do when the table holds no position for some keys, which only damage can cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OnLostPosition {
    /// Stop with an error.
    #[default]
    Fail,
    /// Read those keys from an hour before the low watermark. That repeats changes, and skips
    /// any that took more than an hour to replicate.
    Rewind,
}

/// A worker's intervals. They decide how soon things happen; no guarantee rests on them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Timing {
    /// How long the worker may stay silent before others take its partitions.
    pub lease: Duration,
    /// Between renewals of the lease.
    pub renew: Duration,
    /// Between reads of the workers' rows.
    pub watch: Duration,
    /// Between checkpoints of a partition with changes.
    pub checkpoint: Duration,
    /// Between checkpoints of a partition with only heartbeats.
    pub idle_checkpoint: Duration,
    /// Between scans while anything is parked, moving or without an owner.
    pub scan: Duration,
    /// Between scans otherwise.
    pub idle_scan: Duration,
}

impl Timing {
    /// The usual intervals for this lease.
    pub fn with_lease(lease: Duration) -> Self {
        Self {
            lease,
            renew: (lease / 5).min(Duration::from_secs(1)),
            watch: (lease / 5).min(Duration::from_millis(250)),
            checkpoint: Duration::from_secs(1),
            idle_checkpoint: Duration::from_secs(6),
            scan: Duration::from_millis(500),
            idle_scan: Duration::from_secs(5),
        }
    }
}
