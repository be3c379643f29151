//! The rate limit that a worker's scans share.

use std::num::NonZeroU32;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

/// Rows go together for this share of a second.
const STEPS_PER_SECOND: u32 = 10;
/// A scan may make up for this much of a delay.
const BURST: Duration = Duration::from_millis(50);

pub(super) struct Pace {
    rows_per_second: NonZeroU32,
    /// When the rows so far were due.
    due: Mutex<Instant>,
}

impl Pace {
    pub(super) fn new(rows_per_second: NonZeroU32) -> Self {
        Self { rows_per_second, due: Instant::now().into() }
    }

    /// How many rows may go together.
    pub(super) fn step(&self) -> usize {
        self.rows_per_second.get().div_ceil(STEPS_PER_SECOND) as usize
    }

    /// Waits until so many more rows may go.
    pub(super) async fn admit(&self, rows: usize) {
        let now = Instant::now();
        let due = {
            let mut due = self.due.lock().unwrap_or_else(PoisonError::into_inner);
            let span = Duration::from_secs(rows as u64) / self.rows_per_second.get();
            *due = (*due).max(now.checked_sub(BURST).unwrap_or(now)) + span;
            *due
        };
        if due > now {
            sleep_until(due).await;
        }
    }
}
