//! Exactly once: receipts, and settling a worker that cannot say what it has committed.
//!
//! The store and the destination are different systems, so a checkpoint always trails its commit.
//! Each transaction therefore also holds a [`Receipt`] for each of its partitions. Whoever deletes
//! another worker's lease *settles* that worker first, with the steps of a move:
//!
//! 1. **Fence** it at the destination, so that nothing more of it commits, and read its receipts.
//! 2. **Settle** each row that it still holds: store the receipt's position, and release the row in
//!    the same write, so that a late checkpoint cannot move it back.
//! 3. **Delete** its lease, which frees its other partitions. Only then are the receipts forgotten.
//!
//! Anyone may repeat any step, however late. A worker whose own commit is in doubt keeps those
//! partitions until it has fenced itself and read its own receipts, and then joins under a new id.

use super::{Notice, Output, Phase, Receipt, Step, Worker};
use crate::handover::Move;
use crate::rows::{RowKey, StreamWrite, WorkerWrite, Write};
use crate::{Partition, Planner, WorkerId};

impl<P: Planner> Worker<P> {
    /// Joins, but first makes its id known to a transactional destination.
    pub(super) fn enlist(&mut self, step: &mut Step) {
        if self.config.exactly_once {
            self.phase = Phase::Registering;
            step.outputs.push(Output::Register(self.id));
        } else {
            self.join(step);
        }
    }

    pub(super) fn on_registered(&mut self, succeeded: bool, step: &mut Step) {
        match self.phase {
            Phase::Registering if succeeded => self.join(step),
            // The request may yet arrive, even after this id has been fenced, and would undo that.
            Phase::Registering => {
                self.id = self.id.successor();
                self.enlist(step);
            }
            _ => {}
        }
    }

    /// Takes the news that the lease of `worker` has run out at `beat`.
    pub(super) fn expire(&mut self, worker: WorkerId, beat: u64, step: &mut Step) {
        let expiry = Write::Worker(worker, WorkerWrite::Expire(beat));
        if self.moves.contains_key(&expiry)
            || self.fencing.contains_key(&worker)
            || self.writes.contains_key(&RowKey::Worker(worker))
        {
            return;
        }
        step.report(Notice::Expiring(worker));
        if self.config.exactly_once {
            self.fencing.insert(worker, Some(beat));
            step.outputs.push(Output::Fence(worker));
        } else {
            self.write(expiry, step);
        }
    }

    pub(super) fn on_doubt(&mut self, step: &mut Step) {
        if !matches!(self.phase, Phase::Running | Phase::Leaving(_)) || !self.is_delivering() {
            return;
        }
        if self.is_running() {
            self.start_leaving(None);
            self.release_all(step);
        }
        if self.fencing.insert(self.id, None).is_none() {
            step.report(Notice::Doubting);
            step.outputs.push(Output::Fence(self.id));
        }
    }

    pub(super) fn on_fenced(&mut self, worker: WorkerId, receipts: Vec<Receipt>, step: &mut Step) {
        match self.fencing.remove(&worker) {
            Some(None) if worker == self.id => {
                receipts.into_iter().for_each(|receipt| self.honour(receipt));
                self.release_unacknowledged(step);
            }
            Some(Some(beat)) if self.is_running() => {
                let settle = |Receipt { partition: Partition { range, generation }, position }| {
                    Write::Stream(
                        range,
                        StreamWrite::Settle { generation, owner: worker, position },
                    )
                };
                let arrivals = receipts.into_iter().map(settle).collect();
                let burial = Write::Worker(worker, WorkerWrite::Expire(beat));
                self.finish(Move { arrivals, burial }, step);
            }
            _ => {}
        }
    }

    /// Takes the news that `worker` has no lease any more, or never will have.
    pub(super) fn forget(&self, worker: WorkerId, step: &mut Step) {
        step.outputs.extend(self.config.exactly_once.then_some(Output::Forget(worker)));
    }
}
