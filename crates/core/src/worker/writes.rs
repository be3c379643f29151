//! Writes to the table: one at a time for each row, and what each answer leads to.

use std::sync::Arc;

use super::{Command, Failure, Notice, Turn, Worker};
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
    pub(super) fn write(&mut self, write: Write, turn: &mut Turn) {
        self.write_for(write, Purpose::Plain, turn);
    }

    /// Queues a write, unless the very same is queued: scans ask again until they see it done.
    pub(super) fn write_for(&mut self, write: Write, purpose: Purpose, turn: &mut Turn) -> bool {
        let queue = self.writes.entry(write.key()).or_default();
        if queue.is_empty() {
            turn.push(Command::Write(write.clone()));
        }
        let queued = Queued { write, purpose };
        let is_new = !queue.contains(&queued);
        if is_new {
            queue.push(queued);
        }
        is_new
    }

    /// Carries out steps 2 and 3 of a move.
    pub(super) fn finish(&mut self, Move { arrivals, burial }: Move, turn: &mut Turn) {
        let burial = Arc::new(burial);
        if self.moves.contains_key(&burial) {
            return;
        }
        let mut unanswered = 0;
        for arrival in arrivals {
            unanswered +=
                usize::from(self.write_for(arrival, Purpose::Arrival(burial.clone()), turn));
        }
        self.bury_after(unanswered, burial, turn);
    }

    fn bury_after(&mut self, unanswered: usize, burial: Arc<Write>, turn: &mut Turn) {
        if unanswered > 0 {
            self.moves.insert(burial, unanswered);
        } else {
            self.moves.remove(&burial);
            self.write(Arc::unwrap_or_clone(burial), turn);
        }
    }

    pub(super) fn on_written(&mut self, key: &RowKey, row: Option<Row>, turn: &mut Turn) {
        let Some(queue) = self.writes.get_mut(key) else { return };
        let Queued { write, purpose } = queue.remove(0);
        match queue.first() {
            Some(next) => turn.push(Command::Write(next.write.clone())),
            None => drop(self.writes.remove(key)),
        }
        match purpose {
            Purpose::Plain => {}
            Purpose::Arrival(burial) => {
                if let Some(&unanswered) = self.moves.get(&burial) {
                    self.bury_after(unanswered - 1, burial, turn);
                }
            }
            Purpose::Takeover(from) => {
                if let (RowKey::Stream(range), Some(Row::Stream(row))) = (key, &row)
                    && row.position_held_by(self.id).is_some()
                {
                    turn.report(Notice::TookOver(range.clone(), from));
                }
            }
        }
        if let Err(failure) = self.follow_up(write, row, turn) {
            self.stop(Err(failure), turn);
        }
    }

    /// Does what comes after `write`, judging by the row alone: an answer does not say whether
    /// this attempt made the change, or an earlier one whose answer was lost.
    fn follow_up(
        &mut self,
        write: Write,
        row: Option<Row>,
        turn: &mut Turn,
    ) -> Result<(), Failure> {
        match (write, row) {
            (Write::Stream(range, write), Some(Row::Stream(row))) => {
                if matches!(write, StreamWrite::Reclaim { .. })
                    && row.position_held_by(self.id).is_some()
                {
                    turn.report(Notice::Reclaimed(range.clone()));
                }
                self.follow_row(&range, Some(&row), turn);
                if matches!(write, StreamWrite::Leave { .. })
                    && let Some(next) = Move::out_of_stream(&range, &row)
                {
                    self.finish(next, turn);
                }
            }
            (Write::Stream(range, _), _) => self.follow_row(&range, None, turn),

            // Whoever parks the last share of a child opens it. Scans are only the safety net.
            (Write::New(child, ShareWrite::Park { .. }), Some(Row::New(row))) => {
                if let Some(open) = opening(&child, &row) {
                    turn.report(Notice::Opened(child, row.parked().count()));
                    self.write(open, turn);
                }
            }
            (Write::New(child, ShareWrite::Leave { .. }), Some(Row::New(row))) => {
                for next in Move::out_of_shares(&child, &row, self.id) {
                    self.finish(next, turn);
                }
            }

            (
                Write::Consumer(ConsumerWrite::Start { .. } | ConsumerWrite::Adopt { .. }),
                Some(Row::Consumer(row)),
            ) => {
                self.enrol(&row, turn)?;
            }
            (Write::Consumer(ConsumerWrite::Advance { .. }), Some(Row::Consumer(row))) => {
                turn.report(Notice::Watermark(row.watermark));
            }

            (Write::Worker(other, WorkerWrite::Expire(_)), None) => {
                self.forget(other, turn);
                self.scan_within(std::time::Duration::ZERO, turn);
            }
            (Write::Worker(_, WorkerWrite::Leave), _) => self.on_left(turn),
            (Write::Worker(_, WorkerWrite::Expire(_)), _) => {}
            (Write::Worker(..), Some(Row::Worker(row))) => self.on_renewed(Some(row), turn),
            (Write::Worker(..), _) => self.on_renewed(None, turn),

            (Write::New(..) | Write::Consumer(_), _) => {}
        }
        Ok(())
    }
}
