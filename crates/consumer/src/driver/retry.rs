//! Trying a request to the store until it is answered.
//!
//! A connection can go silent without breaking, and the store's own deadlines are longer than a
//! lease. So a request that takes far longer than the last of its kind is given up, which tells an
//! adapter to connect anew. When that befalls the lease, every request under way starts again.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use braidstream_core::Timing;
use braidstream_storage::MetadataTable;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::report::STORE_RETRIES;
use crate::StoreError;

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LEAST_PATIENCE: Duration = Duration::from_secs(1);
const WARN_EVERY: Duration = Duration::from_secs(5);

/// The requests that take about equally long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// On the workers' rows.
    Lease,
    Scan,
    /// Any other write. Thousands may queue in the store, so only its own deadline applies.
    Row,
}

pub(super) enum Failure {
    /// The store is in another epoch than the request was made in.
    Replaced,
    Final(StoreError),
}

pub(super) struct Retrier {
    pub(super) table: MetadataTable,
    pauses: ExponentialBuilder,
    least_patience: Duration,
    /// For each kind, how long the last answer took.
    took: Mutex<[Option<Duration>; 3]>,
    silence: Notify,
    last_warning: Mutex<Option<Instant>>,
}

impl Retrier {
    pub(super) fn new(table: MetadataTable, timing: Timing) -> Self {
        // After an outage, a worker must be back well before the others give up on it. The jitter
        // adds up to as much again.
        let pauses = ExponentialBuilder::new().with_jitter().without_max_times();
        let pauses = pauses.with_min_delay(FIRST_PAUSE).with_max_delay(timing.renew / 4);
        let least_patience = LEAST_PATIENCE.max(timing.lease / 4);
        let (took, silence, last_warning) = Default::default();
        Self { table, pauses, least_patience, took, silence, last_warning }
    }

    pub(super) fn epoch(&self) -> u64 {
        self.table.store().adapter().epoch()
    }

    pub(super) async fn run<T, Attempt: Future<Output = Result<T, StoreError>>>(
        &self,
        kind: Kind,
        epoch: u64,
        attempt: impl Fn() -> Attempt,
    ) -> Result<T, Failure> {
        let (mut pauses, mut patience) = (self.pauses.build(), self.patience(kind));
        while self.epoch() == epoch {
            let (began, silence) = (Instant::now(), self.silence.notified());
            tokio::select! {
                biased;
                outcome = attempt() => match outcome {
                    Ok(answer) => {
                        lock(&self.took)[kind as usize] = Some(began.elapsed());
                        return Ok(answer);
                    }
                    Err(error) if error.is_transient() => self.warn(&error),
                    Err(error) => return Err(Failure::Final(error)),
                },
                () = silence => {}
                () = sleep(patience.unwrap_or_default()), if patience.is_some() => {
                    self.warn(&StoreError::Unavailable {
                        store: self.table.store().location().to_owned(),
                        cause: format!("no answer in {:.1} s", began.elapsed().as_secs_f64()),
                    });
                    // It may only have become slow.
                    patience = patience.map(|patience| patience * 2);
                    if kind == Kind::Lease {
                        self.silence.notify_waiters();
                    }
                }
            }
            sleep(pauses.next().unwrap_or_default()).await;
        }
        Err(Failure::Replaced)
    }

    fn patience(&self, kind: Kind) -> Option<Duration> {
        let usual = lock(&self.took)[kind as usize].filter(|_| kind != Kind::Row)?;
        Some(self.least_patience.max(usual * 4))
    }

    fn warn(&self, error: &StoreError) {
        metrics::counter!(STORE_RETRIES).increment(1);
        let mut last = lock(&self.last_warning);
        if last.is_none_or(|last| last.elapsed() >= WARN_EVERY) {
            *last = Some(Instant::now());
            tracing::warn!("{error}; retrying");
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
