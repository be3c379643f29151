//! All that the driver asks of the world besides a store. The simulation brings its own of each.

use std::error::Error as StdError;
use std::time::SystemTime;

use braidstream_bigtable::rows::Pack;
pub use braidstream_bigtable::{Record, Request};
pub use braidstream_core::Notice;
use tokio::sync::Mutex;
use tokio::task::{AbortHandle, JoinSet};

use crate::transactional::{Receipt, Setback, Transactional};
use crate::{Batch, Error, KeyRange, Lapsed, Sink, SinkError, StreamError, Timestamp, WorkerId};

/// A sink's answer that stops the worker without the batch in hand. It is no failure, so it does
/// not hide one that follows while the positions are stored.
#[derive(Debug, thiserror::Error)]
#[error("the batch was abandoned")]
pub struct Abandoned;

/// What a source gives next.
#[derive(Debug)]
pub enum Arrival {
    /// From the change stream.
    Record(Record),
    /// Rows of a scan, and the token that resumes it after the last. They move no watermark.
    Rows(Pack, String),
}

/// Where changes come from. It waits out outages, so an error is final.
pub trait Source: Clone + Send + Sync + 'static {
    /// The stream of one range.
    type Records: Records;

    /// The table's partitions, which hold every key exactly once.
    fn partitions(
        &self,
        table: &str,
    ) -> impl Future<Output = Result<Vec<KeyRange>, StreamError>> + Send;

    /// Opens a range at a cursor.
    fn open(&self, request: Request) -> Self::Records;

    /// The ranges whose backfill has come nearer since the last call, though no watermark shows it.
    fn advancing(&self) -> std::collections::BTreeSet<KeyRange> {
        Default::default()
    }
}

/// The stream of one range. Dropping it cancels it.
pub trait Records: Send + 'static {
    /// What comes next. Dropping the future loses nothing.
    fn next(&mut self) -> impl Future<Output = Result<Arrival, StreamError>> + Send;
}

/// Where changes go. Each call runs as a task, so that a slow one cannot delay the lease.
///
/// The calls are those of [`Transactional`]. Without receipts, only `commit` is made of them.
pub trait Delivery: Send + Sync + 'static {
    /// How many calls of `commit` and `watermark` may be under way, each in a lane of its own.
    /// Receipts need a single lane.
    fn lanes(&self) -> usize {
        1
    }

    /// Makes the batch durable.
    fn commit(
        &self,
        lane: usize,
        worker: WorkerId,
        batch: Batch,
        receipts: Vec<Receipt>,
    ) -> impl Future<Output = Result<(), Setback>> + Send;

    /// Hears that the low watermark has risen.
    fn watermark(
        &self,
        _lane: usize,
        _: Timestamp,
    ) -> impl Future<Output = Result<(), SinkError>> + Send {
        async { Ok(()) }
    }

    /// Lets a new worker commit.
    fn register(&self, _: WorkerId) -> impl Future<Output = Result<(), Setback>> + Send {
        async { Ok(()) }
    }

    /// Shuts a worker out, and gives its receipts.
    fn fence(&self, _: WorkerId) -> impl Future<Output = Result<Vec<Receipt>, Setback>> + Send {
        async { Ok(Vec::new()) }
    }

    /// Deletes a worker's receipts.
    fn forget(&self, _: WorkerId, _: u32) -> impl Future<Output = Result<(), Setback>> + Send {
        async { Ok(()) }
    }

    /// Lets go of whatever could still deliver a call that has been dropped. It may block.
    fn close(&self) -> impl Future<Output = ()> + Send {
        async {}
    }
}

/// A [`Sink`] for each lane, until they are closed.
#[derive(Debug)]
pub(crate) struct Plain<S>(Vec<Mutex<Option<S>>>);

impl<S> Plain<S> {
    pub(crate) fn new(sinks: Vec<S>) -> Self {
        Self(sinks.into_iter().map(Some).map(Mutex::new).collect())
    }
}

const CLOSED: &str = "the sink has been closed";

impl<S: Sink> Delivery for Plain<S> {
    fn lanes(&self) -> usize {
        self.0.len()
    }

    async fn commit(
        &self,
        lane: usize,
        _: WorkerId,
        batch: Batch,
        _: Vec<Receipt>,
    ) -> Result<(), Setback> {
        let mut sink = self.0[lane].lock().await;
        let sink = sink.as_mut().ok_or_else(|| Setback::Final(CLOSED.into()))?;
        sink.write(batch).await.map_err(|error| {
            let mut causes =
                std::iter::successors(Some(&*error as &dyn StdError), |it| (*it).source());
            if causes.any(|it| it.is::<Lapsed>()) {
                Setback::Passing(error)
            } else {
                Setback::Final(error)
            }
        })
    }

    async fn watermark(&self, lane: usize, watermark: Timestamp) -> Result<(), SinkError> {
        self.0[lane].lock().await.as_mut().ok_or(CLOSED)?.watermark(watermark).await
    }

    async fn close(&self) {
        for sink in &self.0 {
            *sink.lock().await = None;
        }
    }
}

/// A [`Transactional`] sink.
#[derive(Debug)]
pub(crate) struct Exact<T>(pub(crate) T);

impl<T: Transactional> Delivery for Exact<T> {
    async fn commit(
        &self,
        _: usize,
        by: WorkerId,
        batch: Batch,
        receipts: Vec<Receipt>,
    ) -> Result<(), Setback> {
        self.0.commit(by, batch, receipts).await
    }

    async fn register(&self, worker: WorkerId) -> Result<(), Setback> {
        self.0.register(worker).await
    }

    async fn fence(&self, worker: WorkerId) -> Result<Vec<Receipt>, Setback> {
        self.0.fence(worker).await
    }

    async fn forget(&self, worker: WorkerId, slots: u32) -> Result<(), Setback> {
        self.0.forget(worker, slots).await
    }
}

/// What differs between two runs that are given the same.
///
/// Spans are measured on tokio's clock, and stamps and jitter are drawn from the thread's `fastrand`
/// generator. A simulation pauses the one and seeds the other.
pub trait Environment: Clone + Send + Sync + 'static {
    /// An id that no other worker has had.
    fn worker_id(&self) -> Result<WorkerId, Error>;

    /// Where the worker runs, for people to read.
    fn label(&self) -> String;

    /// The wall clock.
    fn now(&self) -> Timestamp;

    /// Starts one of the worker's tasks.
    fn spawn<T: Send + 'static>(
        &self,
        tasks: &mut JoinSet<T>,
        task: impl Future<Output = T> + Send + 'static,
    ) -> AbortHandle {
        tasks.spawn(task)
    }

    /// Hears what the worker reports.
    fn observe(&self, _: &Notice) {}
}

/// This process on this machine.
#[derive(Clone, Copy, Debug)]
pub struct System;

impl Environment for System {
    /// From the operating system, so that no two processes draw alike, however they were started.
    fn worker_id(&self) -> Result<WorkerId, Error> {
        let random = getrandom::u64().map(WorkerId);
        random.map_err(|error| Error::Invalid(format!("cannot draw a worker id: {error}")))
    }

    fn label(&self) -> String {
        format!("{}:{}", gethostname::gethostname().display(), std::process::id())
    }

    fn now(&self) -> Timestamp {
        SystemTime::now().into()
    }
}
