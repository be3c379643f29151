//! The threads that run beside Python, and what `fork` does to them.

use pyo3::prelude::*;
use tokio::runtime::{Builder, Handle};
use tracing::Dispatch;

use crate::errors::UsageError;

/// Runs `work` on a new thread with a runtime of its own, which ends with it.
pub(crate) fn spawn(
    name: &str,
    logs: Dispatch,
    work: impl Future<Output = ()> + Send + 'static,
) -> PyResult<Handle> {
    // A global subscriber would be shared with the children of a fork.
    let log_here = move || std::mem::forget(tracing::dispatcher::set_default(&logs));
    let runtime =
        Builder::new_current_thread().enable_all().on_thread_start(log_here.clone()).build()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new().name(name.into()).spawn(move || {
        log_here();
        runtime.block_on(work);
        runtime.shutdown_background();
    })?;
    Ok(handle)
}

/// Something that is shared with a thread. A forked child lacks that thread, and may have copied a
/// lock that it held, so there the value is neither used nor dropped.
#[derive(Debug)]
pub(crate) struct Unforked<T> {
    process: u32,
    value: Option<T>,
}

impl<T> Unforked<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { process: std::process::id(), value: Some(value) }
    }

    pub(crate) fn get(&self) -> PyResult<&T> {
        self.value.as_ref().filter(|_| self.process == std::process::id()).ok_or_else(|| {
            UsageError::new_err(format!(
                "this belongs to process {}, and cannot be used after fork; open a consumer in \
                 each process, and start processes with the \"spawn\" method",
                self.process
            ))
        })
    }
}

impl<T> Drop for Unforked<T> {
    fn drop(&mut self) {
        if self.process != std::process::id() {
            std::mem::forget(self.value.take());
        }
    }
}
