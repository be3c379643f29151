//! What a running consumer tells of its health.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Whether a [`Consumer`](crate::Consumer) can read. It says nothing of the sink.
#[derive(Clone, Debug, Default)]
pub struct Readiness(Arc<AtomicBool>);

impl Readiness {
    /// False before it has joined, while it cannot renew its lease or scan the store, while the
    /// server is silent on all of its streams, and once it is stopping.
    pub fn is_ready(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub(crate) fn set(&self, ready: bool) {
        self.0.store(ready, Ordering::Relaxed);
    }
}
