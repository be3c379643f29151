//! The pauses between a sink's attempts.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use super::dead_letters::DEAD_LETTERS;
use crate::{Lapsed, Lease};

const RETRIES: &str = "braidstream_sink_retries_total";
/// The jitter adds up to as much again.
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(50))
    .with_max_delay(Duration::from_secs(5))
    .with_jitter()
    .without_max_times();

/// Pauses that double, and differ between workers.
#[derive(Debug)]
pub struct Backoff(ExponentialBackoff);

impl Default for Backoff {
    fn default() -> Self {
        // An alert on a counter's rise needs the counter to exist before it rises.
        [DEAD_LETTERS, RETRIES].into_iter().for_each(|name| metrics::counter!(name).increment(0));
        Self(PAUSES.build())
    }
}

impl Backoff {
    /// Logs and counts `trouble`. A lapse ends the pause, so that the worker can join again.
    pub async fn pause(
        &mut self,
        trouble: &str,
        at_least: Duration,
        lease: &Lease,
    ) -> Result<(), Lapsed> {
        let pause = self.0.next().unwrap_or_default().max(at_least);
        metrics::counter!(RETRIES).increment(1);
        tracing::warn!("{trouble}; trying again in {:.1}s", pause.as_secs_f64());
        tokio::time::timeout(pause, lease.lapsed()).await.map_or(Ok(()), Err)
    }
}
