//! The planner's waits.

use std::time::Duration;

/// How long the [`Reconciler`](crate::Reconciler) waits.
///
/// Safety rests only on the life of a tombstone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Patience {
    /// Before it repairs a gap. Most close by themselves in milliseconds.
    pub gap: Duration,
    /// At most, before it repairs the same gap again.
    pub longest_backoff: Duration,
    /// Before it deletes a tombstone; `None` keeps them. No write may be in flight for this long.
    /// A run with an end time deletes those that it finds at its start once their workers have gone.
    pub tombstone: Option<Duration>,
    /// For another worker to claim a free partition, before it is passed over; `None` for ever.
    pub claim: Option<Duration>,
    /// At most, before it repairs a share that was slow to come back from its last repair.
    pub longest_stay: Duration,
}

impl Default for Patience {
    fn default() -> Self {
        Self {
            gap: Duration::from_secs(1),
            longest_backoff: Duration::from_secs(4),
            tombstone: Some(Duration::from_secs(3600)),
            claim: Some(Duration::from_secs(2)),
            longest_stay: Duration::from_secs(30),
        }
    }
}
