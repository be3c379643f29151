//! Where changes go.

use crate::{Change, Lease, Partition, SinkError, Timestamp};

/// Takes batches of changes, one at a time. A closure from [`Batch`] to a future is a sink.
///
/// While a call lasts, reading goes on until the consumer's buffer is full, and then waits.
pub trait Sink: Send + 'static {
    /// Makes the batch durable. Returning `Ok` acknowledges it, and lets the stored positions pass
    /// it. An error stops the consumer, so retry here whatever is worth retrying, for as long as the
    /// batch's [`Lease`] holds.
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

/// Changes from one or more partitions. Those of one key are in stream order.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    runs: Vec<(Partition, Vec<Change>)>,
    lease: Lease,
}

impl Batch {
    /// The lease under which it was read.
    pub fn lease(&self) -> &Lease {
        &self.lease
    }

    #[doc(hidden)]
    pub fn under(self, lease: Lease) -> Self {
        Self { lease, ..self }
    }

    /// Every change, in order.
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.runs.iter().flat_map(|(_, changes)| changes)
    }

    /// The changes in order, in runs that each came from one partition.
    ///
    /// A deposed worker's last batch may arrive after its successor's. A key's generation only
    /// rises, so a sink can fence by refusing a lower one than it has seen for that key. That needs
    /// a store that never loses a commit: after a restore or a lossy failover, clear the fence.
    pub fn runs(&self) -> impl Iterator<Item = (&Partition, &[Change])> {
        self.runs.iter().map(|(partition, changes)| (partition, changes.as_slice()))
    }

    /// Every change, in order, by value.
    pub fn into_changes(self) -> impl Iterator<Item = Change> {
        self.runs.into_iter().flat_map(|(_, changes)| changes)
    }

    /// How many changes there are.
    pub fn len(&self) -> usize {
        self.runs.iter().map(|(_, changes)| changes.len()).sum()
    }

    /// Whether there are none. A consumer never delivers an empty batch.
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// Appends a run, as a test of a sink would.
    pub fn push(&mut self, partition: Partition, changes: Vec<Change>) {
        if !changes.is_empty() {
            self.runs.push((partition, changes));
        }
    }

    /// Lets `keep` edit each change, and drops those that it refuses.
    pub fn retain_mut(&mut self, mut keep: impl FnMut(&mut Change) -> bool) {
        self.runs.retain_mut(|(_, changes)| {
            changes.retain_mut(&mut keep);
            !changes.is_empty()
        });
    }
}
