//! Scanning the table, and doing what the planner makes of it.
//!
//! A worker scans when the workers' rows change, often while anything is unsettled, and otherwise
//! seldom.

use std::time::Duration;

use super::writes::Purpose;
use super::{Ending, Failure, Notice, Phase, Step, Timer, Worker};
use crate::rows::{Holder, Scan, ShareWrite, StreamWrite, WorkerRow, Write};
use crate::{Asker, Chore, Partition, Planner, WorkerId};

impl<P: Planner> Worker<P> {
    pub(super) fn scan_within(&mut self, delay: Duration, step: &Step) {
        if self.is_running() {
            self.timers.hasten(Timer::Scan, step.after(delay));
        }
    }

    pub(super) fn on_scanned(&mut self, scan: &Scan, step: &mut Step) {
        if !std::mem::take(&mut self.scanning) {
            return;
        }
        let outcome = match self.phase {
            Phase::Checking { again } => self.look_for_consumer(scan, again, step),
            Phase::Running => self.follow_plan(scan, step),
            _ => Ok(()),
        };
        if let Err(failure) = outcome {
            self.stop(Err(failure), step);
        }
    }

    fn follow_plan(&mut self, scan: &Scan, step: &mut Step) -> Result<(), Failure> {
        let consumer = self.check_consumer(scan.consumer.as_ref())?;
        if !scan.workers.iter().any(|(id, _)| *id == self.id) {
            self.lapse(step);
            return Ok(());
        }
        if !std::mem::replace(&mut self.lease.announced, true) {
            step.report(Notice::Joined { id: self.id, others: scan.workers.len() - 1 });
        }
        step.report(Notice::Watermark(consumer.watermark));

        let plan = self.planner.plan(Asker::new(self.id, step.now, &self.config), scan);
        let timing = self.config.timing;
        self.scan_within(if plan.settled { timing.idle_scan } else { timing.scan }, step);
        for chore in plan.chores {
            self.do_chore(chore, step);
        }
        self.reclaim(scan, step);
        Ok(())
    }

    /// A store that has gone back in time may say that this worker holds what it has given up, and
    /// nobody else would ever take that. If only the scan is old, the write changes nothing.
    fn reclaim(&mut self, scan: &Scan, step: &mut Step) {
        for (range, row) in &scan.streams {
            if row.position_held_by(self.id).is_some()
                && !self.readers.contains_key(range)
                && !self.is_writing(range)
            {
                let reclaim = StreamWrite::Reclaim { generation: row.generation, owner: self.id };
                self.write(Write::Stream(range.clone(), reclaim), step);
            }
        }
    }

    pub(super) fn on_watched(&mut self, workers: &[(WorkerId, WorkerRow)], step: &mut Step) {
        if !self.is_running() {
            return;
        }
        self.timers.set(Timer::Watch, step.after(self.config.timing.watch));
        for chore in self.planner.watch(Asker::new(self.id, step.now, &self.config), workers) {
            self.do_chore(chore, step);
        }
    }

    fn do_chore(&mut self, chore: Chore, step: &mut Step) {
        match chore {
            Chore::Finish(unfinished) => self.finish(unfinished, step),
            Chore::Claim(Partition { range, generation }, holder) => {
                let purpose = match holder {
                    Holder::Worker(from) => Purpose::Takeover(from),
                    Holder::Released | Holder::Finished(_) => Purpose::Plain,
                };
                let claim = StreamWrite::Claim { generation, owner: self.id };
                self.write_for(Write::Stream(range, claim), purpose, step);
            }
            Chore::Release(partition) => self.release(&partition, step),
            Chore::Open(write) => self.write(write, step),
            Chore::Repair(gap, writes) => {
                step.report(Notice::Repairing(gap));
                for write in writes {
                    self.write(write, step);
                }
            }
            Chore::Rewind(ranges, write) => {
                step.report(Notice::Rewinding(ranges));
                self.write(write, step);
            }
            Chore::Lost(ranges) => self.stop(Err(Failure::LostPosition(ranges)), step),
            Chore::Expire(id, beat) => self.expire(id, beat, step),
            Chore::Record(write) => {
                if let Write::Stream(range, StreamWrite::Supersede { .. })
                | Write::New(_, ShareWrite::Supersede { share: range, .. }) = &write
                {
                    step.report(Notice::Cleaning(range.clone()));
                }
                self.write(write, step);
            }
            Chore::Scan => self.scan_within(Duration::ZERO, step),
            Chore::End => self.stop(Ok(Ending::Finished), step),
        }
    }
}
