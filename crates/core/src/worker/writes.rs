//! Writes to the table: one at a time for each row, and what each answer leads to.

use std::sync::Arc;

use super::{Command, Failure, Notice, Step, Worker};
use crate::handover::{Move, opening};
use crate::rows::{ConsumerWrite, Row, RowKey, ShareWrite, StreamWrite, WorkerWrite, Write};
use crate::{Planner, WorkerId};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Queued {
    write: Write,
    purpose: Purpose,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Purpose {
    /// Nothing follows but what the row says.
    Plain,
    /// Step 2 of the move that this write buries.
    Arrival(Arc<Write>),
    /// Taking a partition from this worker.
    Takeover(WorkerId),
}

impl<P: Planner> Worker<P> {
    pub(super) fn write(&mut self, write: Write, step: &mut Step) {
        self.write_for(write, Purpose::Plain, step);
    }

    /// Queues a write, unless the very same is queued: scans ask again until they see it done.
    pub(super) fn write_for(&mut self, write: Write, purpose: Purpose, step: &mut Step) -> bool {
        let queue = self.writes.entry(write.key()).or_default();
        if queue.is_empty() {
            step.push(Command::Write(write.clone()));
        }
        let queued = Queued { write, purpose };
        let is_new = !queue.contains(&queued);
        if is_new {
            queue.push(queued);
        }
        is_new
    }

    /// Carries out steps 2 and 3 of a move.
    pub(super) fn finish(&mut self, Move { arrivals, burial }: Move, step: &mut Step) {
        let burial = Arc::new(burial);
        if self.moves.contains_key(&burial) {
            return;
        }
        let mut unanswered = 0;
        for arrival in arrivals {
            unanswered +=
                usize::from(self.write_for(arrival, Purpose::Arrival(burial.clone()), step));
        }
        self.bury_after(unanswered, burial, step);
    }

    fn bury_after(&mut self, unanswered: usize, burial: Arc<Write>, step: &mut Step) {
        if unanswered > 0 {
            self.moves.insert(burial, unanswered);
        } else {
            self.moves.remove(&burial);
            self.write(Arc::unwrap_or_clone(burial), step);
        }
    }

    pub(super) fn on_written(&mut self, key: &RowKey, row: Option<Row>, step: &mut Step) {
        let Some(queue) = self.writes.get_mut(key) else { return };
        let Queued { write, purpose } = queue.remove(0);
        match queue.first() {
            Some(next) => step.push(Command::Write(next.write.clone())),
            None => drop(self.writes.remove(key)),
        }
        match purpose {
            Purpose::Plain => {}
            Purpose::Arrival(burial) => {
                if let Some(&unanswered) = self.moves.get(&burial) {
                    self.bury_after(unanswered - 1, burial, step);
                }
            }
            Purpose::Takeover(from) => {
                if let (RowKey::Stream(range), Some(Row::Stream(row))) = (key, &row)
                    && row.position_held_by(self.id).is_some()
                {
                    step.report(Notice::TookOver(range.clone(), from));
                }
            }
        }
        if let Err(failure) = self.follow_up(write, row, step) {
            self.stop(Err(failure), step);
        }
    }

    /// Does what comes after `write`, judging by the row alone: an answer does not say whether
    /// this attempt made the change, or an earlier one whose answer was lost.
    fn follow_up(
        &mut self,
        write: Write,
        row: Option<Row>,
        step: &mut Step,
    ) -> Result<(), Failure> {
        match (write, row) {
            (Write::Stream(range, write), Some(Row::Stream(row))) => {
                if matches!(write, StreamWrite::Reclaim { .. })
                    && row.position_held_by(self.id).is_some()
                {
                    step.report(Notice::Reclaimed(range.clone()));
                }
                self.follow_row(&range, Some(&row), step);
                if matches!(write, StreamWrite::Leave { .. })
                    && let Some(next) = Move::out_of_stream(&range, &row)
                {
                    self.finish(next, step);
                }
            }
            (Write::Stream(range, _), _) => self.follow_row(&range, None, step),

            // Whoever parks the last share of a child opens it. Scans are only the safety net.
            (Write::New(child, ShareWrite::Park { .. }), Some(Row::New(row))) => {
                if let Some(open) = opening(&child, &row) {
                    step.report(Notice::Opened(child, row.parked().count()));
                    self.write(open, step);
                }
            }
            (Write::New(child, ShareWrite::Leave { .. }), Some(Row::New(row))) => {
                for next in Move::out_of_shares(&child, &row, self.id) {
                    self.finish(next, step);
                }
            }

            (
                Write::Consumer(ConsumerWrite::Start { .. } | ConsumerWrite::Adopt { .. }),
                Some(Row::Consumer(row)),
            ) => {
                self.enrol(&row, step)?;
            }
            (Write::Consumer(ConsumerWrite::Advance { .. }), Some(Row::Consumer(row))) => {
                step.report(Notice::Watermark(row.watermark));
            }

            (Write::Worker(other, WorkerWrite::Expire(_)), None) => {
                self.forget(other, step);
                self.scan_within(std::time::Duration::ZERO, step);
            }
            (Write::Worker(_, WorkerWrite::Leave), _) => self.on_left(step),
            (Write::Worker(_, WorkerWrite::Expire(_)), _) => {}
            (Write::Worker(..), Some(Row::Worker(row))) => self.on_renewed(Some(row), step),
            (Write::Worker(..), _) => self.on_renewed(None, step),

            (Write::New(..) | Write::Consumer(_), _) => {}
        }
        Ok(())
    }
}
