//! The ways in which a table can be told to misbehave.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tonic::Status;

use crate::KeyRange;

/// Something that Bigtable, or the network before it, does now and then.
///
/// `every: 3` strikes the first chance, the fourth, and so on, counted over all of the table's
/// streams. A retry is another chance, so `every: 1` lets nothing through.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// Ends the call with `UNAVAILABLE` before the last message of a change. The messages that were
    /// sent carry a token that lies after the change, so a reader that keeps it loses the change.
    CutMidChange {
        /// How often, in changes.
        every: u64,
    },
    /// Ends the call with OK and no `CloseStream`, in place of a change, heartbeat or close.
    EndWithoutClose {
        /// How often, in records.
        every: u64,
    },
    /// Labels each token of a close with the child's whole range. It is still valid only on the
    /// keys that the child has in common with the parent.
    ChildRangeLabels,
    /// Ends every call that touches this range, open or new. With [`KeyRange::ALL`], listing the
    /// partitions fails too.
    Refuse(KeyRange, Refusal),
    /// Like [`Refuse`](Self::Refuse), with the status inside a `CloseStream`.
    CloseWith(KeyRange, Refusal),
    /// Streams within this range send nothing, not even heartbeats. If the partitions move and move
    /// back meanwhile, they never see a close: that is how a merge gets abandoned.
    Hold(KeyRange),
    /// Ends a call that has reached its end time with OK, and no `CloseStream`.
    FinishWithoutClose,
}

/// A status with which the server ends a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refusal {
    /// `UNAVAILABLE`.
    Unavailable,
    /// `DEADLINE_EXCEEDED`.
    DeadlineExceeded,
    /// `ABORTED`, which Bigtable sends to a slow reader.
    Aborted,
    /// `RESOURCE_EXHAUSTED`.
    ResourceExhausted,
    /// `INTERNAL`.
    Internal,
    /// `UNAUTHENTICATED`.
    Unauthenticated,
    /// `PERMISSION_DENIED`.
    PermissionDenied,
    /// `NOT_FOUND`.
    NoSuchTable,
    /// `FAILED_PRECONDITION`: the table has no change stream.
    NotEnabled,
}

impl Refusal {
    pub(super) fn status(self) -> Status {
        match self {
            Self::Unavailable => Status::unavailable("the service is unavailable"),
            Self::DeadlineExceeded => Status::deadline_exceeded("the deadline has passed"),
            Self::Aborted => Status::aborted("the reader is too slow"),
            Self::ResourceExhausted => Status::resource_exhausted("the quota is used up"),
            Self::Internal => Status::internal("an internal error occurred"),
            Self::Unauthenticated => Status::unauthenticated("the credentials are invalid"),
            Self::PermissionDenied => Status::permission_denied("access is denied"),
            Self::NoSuchTable => Status::not_found("the table does not exist"),
            Self::NotEnabled => Status::failed_precondition("the change stream is not enabled"),
        }
    }
}

#[derive(Debug)]
pub(super) struct Active {
    pub(super) fault: Fault,
    pub(super) chances: AtomicU64,
}

impl Active {
    pub(super) fn every(&self) -> u64 {
        match self.fault {
            Fault::CutMidChange { every } | Fault::EndWithoutClose { every } => every.max(1),
            _ => 1,
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Faults(pub(super) Vec<Arc<Active>>);

impl Faults {
    /// Gives a chance to the faults that apply, and returns the first that takes it.
    pub(super) fn strike(&self, applies: impl Fn(&Fault) -> bool) -> Option<&Fault> {
        let mut applying = self.0.iter().filter(|active| applies(&active.fault));
        let struck = applying.find(|each| each.chances.fetch_add(1, Relaxed) % each.every() == 0);
        struck.map(|active| &active.fault)
    }

    /// Fails if a call is refused for a range that `applies`.
    pub(super) fn admit(&self, applies: impl Fn(&KeyRange) -> bool) -> Result<(), Status> {
        match self.strike(|fault| matches!(fault, Fault::Refuse(range, _) if applies(range))) {
            Some(Fault::Refuse(_, refusal)) => Err(refusal.status()),
            _ => Ok(()),
        }
    }
}
