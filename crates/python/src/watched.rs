//! A value that one thread changes and another waits on.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pyo3::Python;

/// How long Python waits before it looks at its signals again.
const PATIENCE: Duration = Duration::from_millis(100);

/// Nobody waits for the GIL while holding this lock, so whoever has the GIL may take it.
#[derive(Debug, Default)]
pub(crate) struct Watched<T>(Arc<(Mutex<T>, Condvar)>);

impl<T: Send> Watched<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Arc::new((Mutex::new(value), Condvar::new())))
    }

    /// Uses the value in a way that nobody waits for.
    pub(crate) fn with<R>(&self, look: impl FnOnce(&mut T) -> R) -> R {
        look(&mut self.lock())
    }

    /// Changes the value, and wakes whoever waits.
    pub(crate) fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let outcome = self.with(change);
        self.0.1.notify_all();
        outcome
    }

    /// Waits a moment for `is_done`, without the GIL, and says whether it holds.
    pub(crate) fn wait(&self, py: Python<'_>, is_done: impl Fn(&T) -> bool + Sync) -> bool {
        py.detach(|| {
            let waited = self.0.1.wait_timeout_while(self.lock(), PATIENCE, |it| !is_done(it));
            is_done(&waited.unwrap_or_else(PoisonError::into_inner).0)
        })
    }

    fn lock(&self) -> MutexGuard<'_, T> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Clone for Watched<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
