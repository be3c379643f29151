//! Where changes go.

use crate::{Batch, SinkError, Timestamp};

/// Takes batches of changes, one at a time. A closure from [`Batch`] to a future is a sink.
///
/// While a call lasts, reading goes on until the consumer's buffer is full, and then waits.
pub trait Sink: Send + 'static {
    /// Makes the batch durable. Returning `Ok` acknowledges it, and lets the stored positions pass
    /// it. An error stops the consumer, so retry here whatever is worth retrying, for as long as the
    /// batch's [`Lease`](crate::Lease) holds.
    fn write(&mut self, batch: Batch) -> impl Future<Output = Result<(), SinkError>> + Send;

    /// Hears that the stream's low watermark has risen: all workers' sinks have acknowledged
    /// everything before it. Like the server's, it is an estimate, and older changes may follow.
    ///
    /// A run that ends well waits for its last call, up to the stop timeout.
    fn watermark(
        &mut self,
        watermark: Timestamp,
    ) -> impl Future<Output = Result<(), SinkError>> + Send {
        let _ = watermark;
        async { Ok(()) }
    }

    /// Where the changes go, and which of them, in words and without secrets.
    ///
    /// It is stored with a new consumer. A worker whose sink says otherwise is refused, since it
    /// would take a share of the keys away from the real destination.
    fn destination(&self) -> String {
        String::new()
    }

    /// Looks whether the destination would take changes, and changes nothing. No consumer calls it.
    fn probe(&mut self) -> impl Future<Output = Result<Probe, SinkError>> + Send {
        async { Ok(Probe::unknown()) }
    }
}

/// What a look at a destination has found, in words and without secrets.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Probe {
    /// As far as can be told without writing, it will take changes.
    Ready(String),
    /// Only a write would tell.
    Doubtful(String),
}

impl Probe {
    pub(crate) fn unknown() -> Self {
        Self::Doubtful("this kind of destination cannot be looked at".to_owned())
    }
}

impl<F, Written> Sink for F
where
    F: FnMut(Batch) -> Written + Send + 'static,
    Written: Future<Output = Result<(), SinkError>> + Send,
{
    fn write(&mut self, batch: Batch) -> impl Future<Output = Result<(), SinkError>> + Send {
        self(batch)
    }
}
