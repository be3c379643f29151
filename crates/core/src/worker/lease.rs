//! Joining, renewing, lapsing and leaving.
//!
//! A takeover is safe at any moment, because generations fence the old owner. The lease only keeps
//! takeovers rare, and bounds how long a deposed worker goes on delivering.
//!
//! A worker whose lease lapses does what a clean stop does, then joins again under a new id. So
//! if nobody took its partitions meanwhile, as in an outage of the store, nothing repeats.

use std::sync::Arc;
use std::time::Duration;

use super::{Command, Ending, Failure, Notice, Phase, Step, Timer, Timers, Worker};
use crate::map::Map;
use crate::rows::{RowKey, WorkerRow, WorkerWrite, Write};
use crate::{Config, Moment, Planner};

/// However long its lease, a worker that was out of touch for this long drops its unfinished moves,
/// well before the tombstones that would refuse them can expire.
const LONGEST_SILENCE: Duration = Duration::from_secs(30 * 60);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Lease {
    /// The row as the next renewal will write it.
    row: WorkerRow,
    /// When the last renewal was sent. The lease runs from then, since others may have seen it then.
    sent: Moment,
    /// Whether joining has been reported.
    pub(super) announced: bool,
}

impl Lease {
    pub(super) fn new(config: &Config) -> Self {
        let row = WorkerRow::new(config.label.clone(), config.timing.lease);
        Self { row, sent: Moment::ZERO, announced: false }
    }
}

impl<P: Planner> Worker<P> {
    /// Changes what its row says of it, from the next renewal on.
    pub fn set_label(&mut self, label: Arc<str>) {
        Arc::make_mut(&mut self.config).label = label.clone();
        self.lease.row.label = label;
    }

    pub(super) fn join(&mut self, step: &mut Step) {
        self.phase = Phase::Joining;
        self.lease = Lease { sent: step.now, ..Lease::new(&self.config) };
        self.write(Write::Worker(self.id, WorkerWrite::Join(self.lease.row.clone())), step);
    }

    pub(super) fn renew(&mut self, step: &mut Step) {
        self.lease.row.beat += 1;
        self.lease.row.leaving = !self.is_running();
        self.lease.sent = step.now;
        self.write(Write::Worker(self.id, WorkerWrite::Renew(self.lease.row.clone())), step);
    }

    /// Tells the other workers that a partition is free.
    pub(super) fn announce_release(&mut self, step: &mut Step) {
        self.lease.row.releases += 1;
        // While a renewal is under way the timer is stopped, and the answer sets it.
        if self.timers.due(Timer::Renew).is_some() {
            self.timers.set(Timer::Renew, step.now);
        }
    }

    /// Takes the answer to a join or a renewal.
    pub(super) fn on_renewed(&mut self, row: Option<WorkerRow>, step: &mut Step) {
        let Some(row) = row else {
            self.lapse(step);
            self.timers.take(Timer::Renew);
            return;
        };
        let timing = self.config.timing;
        let has_news = row.releases != self.lease.row.releases;
        self.timers
            .set(Timer::Lease, self.lease.sent.saturating_add(timing.lease.min(LONGEST_SILENCE)));
        self.timers.set(Timer::Renew, if has_news { step.now } else { step.after(timing.renew) });
        if self.phase == Phase::Joining {
            self.phase = Phase::Running;
            self.timers.set(Timer::Scan, step.now);
            self.timers.set(Timer::Watch, step.after(timing.watch));
            self.timers.set(Timer::Checkpoint, step.after(timing.checkpoint));
            self.timers.set(Timer::IdleCheckpoint, step.after(timing.idle_checkpoint));
        }
    }

    /// The lease has run out, or another worker has deleted it.
    ///
    /// Unfinished moves are dropped, because the tombstones that would refuse their late writes
    /// do not last. Whoever scans next finishes them.
    pub(super) fn lapse(&mut self, step: &mut Step) {
        self.rejoin(Notice::Lapsed, step);
    }

    /// Nothing that the store has answered so far may be built on. A burial, for one, would
    /// destroy the only position of a move whose arrival has been forgotten.
    pub(super) fn on_store_replaced(&mut self, step: &mut Step) {
        match self.phase {
            Phase::Checking { .. } | Phase::Creating => {
                self.abandon(step);
                self.phase = Phase::Checking { again: false };
                self.timers.set(Timer::Scan, step.now);
            }
            Phase::Registering => {}
            _ => self.rejoin(Notice::StoreReplaced, step),
        }
    }

    fn rejoin(&mut self, why: Notice, step: &mut Step) {
        let timing = self.config.timing;
        self.abandon(step);
        self.timers.set(Timer::Lease, step.after(timing.lease.min(LONGEST_SILENCE)));
        self.timers.set(Timer::Renew, step.after(timing.renew));
        if !matches!(self.phase, Phase::Leaving(_)) {
            step.report(why);
            self.start_leaving(None);
        }
        self.release_all_again(step);
    }

    fn abandon(&mut self, step: &mut Step) {
        step.push(Command::Abandon);
        self.writes = Map::default();
        self.moves = Map::default();
        self.scanning = false;
    }

    /// Gives up everything, then exits with `outcome`. The first reason to stop is the one kept.
    pub(super) fn stop(&mut self, outcome: Result<Ending, Failure>, step: &mut Step) {
        match self.phase {
            Phase::Checking { .. } | Phase::Creating | Phase::Registering => {
                self.exit(outcome, step)
            }
            Phase::Joining | Phase::Running | Phase::Leaving(None) => {
                self.start_leaving(Some(outcome));
                self.release_all(step);
            }
            Phase::Leaving(Some(_)) | Phase::Exited => {}
        }
    }

    pub(super) fn start_leaving(&mut self, outcome: Option<Result<Ending, Failure>>) {
        self.phase = Phase::Leaving(outcome);
        self.timers.take(Timer::Scan);
        self.timers.take(Timer::Watch);
    }

    /// Deletes the worker's row once nothing else is left to do.
    pub(super) fn leave_when_idle(&mut self, step: &mut Step) {
        if matches!(self.phase, Phase::Leaving(_))
            && self.readers.is_empty()
            && self.writes.keys().all(|key| *key == RowKey::Worker(self.id))
        {
            self.timers.take(Timer::Renew);
            self.write(Write::Worker(self.id, WorkerWrite::Leave), step);
        }
    }

    pub(super) fn on_left(&mut self, step: &mut Step) {
        self.forget(self.id, step);
        if let Phase::Leaving(Some(outcome)) = &self.phase {
            return self.exit(outcome.clone(), step);
        }
        self.timers = Timers::default();
        self.id = self.id.successor();
        self.enlist(step);
    }

    fn exit(&mut self, outcome: Result<Ending, Failure>, step: &mut Step) {
        self.phase = Phase::Exited;
        self.timers = Timers::default();
        step.push(Command::Exit(outcome));
    }
}
