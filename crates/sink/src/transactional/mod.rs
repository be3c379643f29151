//! Exactly once: sinks that commit a batch together with receipts for it.
//!
//! The positions are in the store and the changes in the destination, so a crash can fall between a
//! commit and its checkpoint. The receipts close that gap. Before a worker's partitions go to
//! another, it is *fenced* at the destination, and its positions are moved up to its receipts.
//!
//! Implement [`Transactional`] for a database, prove it with [`conformance::check`], and run it with
//! `Consumer::run_exactly_once`.

pub mod conformance;

use crate::{Batch, Probe, SinkError, WorkerId};

/// A destination that can commit changes and receipts atomically, and shut a worker out for good.
///
/// One worker's commits come one at a time. The other calls may come at the same time as those, from
/// any process. Any call may be dropped, and then has happened wholly or not at all.
pub trait Transactional: Send + Sync + 'static {
    /// Lets a new worker commit. It is called at most once for each id.
    fn register(&self, worker: WorkerId) -> impl Future<Output = Result<(), Setback>> + Send;

    /// Makes the batch and the receipts durable in one transaction, unless `worker` has been fenced.
    /// Each receipt replaces the worker's earlier one in its slot.
    fn commit(
        &self,
        worker: WorkerId,
        batch: Batch,
        receipts: Vec<Receipt>,
    ) -> impl Future<Output = Result<(), Setback>> + Send;

    /// Ends any transaction of `worker`, sees that it never commits again, and then gives the
    /// latest receipt in each of its slots.
    ///
    /// The worker may be paused in the middle of a transaction, and that must not be waited for. It
    /// may be unknown, fenced already, or this process itself.
    fn fence(&self, worker: WorkerId)
    -> impl Future<Output = Result<Vec<Receipt>, Setback>> + Send;

    /// Deletes what is kept of a worker that has gone, whose receipts are in the slots below
    /// `slots`. If it has been fenced, it stays so.
    fn forget(
        &self,
        worker: WorkerId,
        slots: u32,
    ) -> impl Future<Output = Result<(), Setback>> + Send;

    /// Where the changes go, as [`Sink::destination`](crate::Sink::destination) says it.
    fn destination(&self) -> String;

    /// As [`Sink::probe`](crate::Sink::probe).
    fn probe(&self) -> impl Future<Output = Result<Probe, SinkError>> + Send {
        async { Ok(Probe::unknown()) }
    }
}

/// How far one partition has been committed, in a form that a sink only has to keep.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Receipt {
    /// Its key among its worker's receipts. Slots are numbered from 0, and are used again.
    pub slot: u32,
    /// About two row keys and a token.
    pub bytes: Vec<u8>,
}

/// Why a call of a [`Transactional`] sink has failed. Either way, it may have taken effect.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Setback {
    /// An outage, a timeout, or a fence. The worker finds out what was committed, and goes on.
    #[error(transparent)]
    Passing(SinkError),
    /// Something that needs a person. The worker finds out what was committed if it can, and stops.
    #[error(transparent)]
    Final(SinkError),
}

impl From<crate::Lapsed> for Setback {
    fn from(lapsed: crate::Lapsed) -> Self {
        Self::Passing(lapsed.into())
    }
}
