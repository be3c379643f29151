//! What a sink can know of the lease under which its batch was read.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

/// A worker's right to deliver a [`Batch`](crate::Batch). The default one never lapses.
///
/// Once it has lapsed, another worker may have delivered newer changes of the same keys. A sink
/// that retries, or sends a batch in pieces, should [`check`](Self::check) it before each attempt.
#[derive(Clone, Debug, Default)]
pub struct Lease(Option<Arc<Term>>);

#[derive(Debug)]
struct Term {
    /// `None` once the worker has given it up. The time counts too, since after a pause a sink may
    /// wake before the worker does.
    until: Mutex<Option<Instant>>,
    ended: Notify,
}

/// The lease has lapsed. A [`Sink`](crate::Sink) that returns this does not stop the consumer: the
/// worker joins again, and the batch is read again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the worker's lease has lapsed")]
#[non_exhaustive]
pub struct Lapsed;

impl Lease {
    /// Fails if it has lapsed.
    pub fn check(&self) -> Result<(), Lapsed> {
        let Some(term) = &self.0 else { return Ok(()) };
        term.until().filter(|until| Instant::now() < *until).map(drop).ok_or(Lapsed)
    }

    /// Resolves when it lapses.
    pub async fn lapsed(&self) -> Lapsed {
        let Some(term) = &self.0 else { return std::future::pending().await };
        loop {
            let (ended, until) = (term.ended.notified(), *term.until());
            let Some(until) = until.filter(|until| Instant::now() < *until) else { return Lapsed };
            let _ = timeout_at(until, ended).await;
        }
    }
}

// For the driver alone.
impl Lease {
    #[doc(hidden)]
    pub fn until(until: Instant) -> Self {
        Self(Some(Arc::new(Term { until: Mutex::new(Some(until)), ended: Notify::new() })))
    }

    /// A lease that has been ended stays so.
    #[doc(hidden)]
    pub fn extend(&self, until: Instant) {
        if let Some(term) = &self.0
            && let Some(old) = &mut *term.until()
        {
            *old = until;
        }
    }

    #[doc(hidden)]
    pub fn end(&self) {
        if let Some(term) = &self.0 {
            *term.until() = None;
            term.ended.notify_waiters();
        }
    }

    #[doc(hidden)]
    pub fn is_ended(&self) -> bool {
        self.0.as_ref().is_some_and(|term| term.until().is_none())
    }
}

impl Term {
    fn until(&self) -> MutexGuard<'_, Option<Instant>> {
        self.until.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
