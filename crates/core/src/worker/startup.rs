//! Starting a consumer, or checking that a stored one is the one that was meant.

use super::{Command, Failure, Notice, Phase, Step, Timer, Worker};
use crate::rows::{ConsumerRow, ConsumerStage, ConsumerWrite, Identity, Scan, Seed, Write};
use crate::{KeyRange, OnStart, Planner, Position};

impl<P: Planner> Worker<P> {
    /// Decides from the first scan whether to resume or to start anew.
    pub(super) fn look_for_consumer(
        &mut self,
        scan: &Scan,
        again: bool,
        step: &mut Step,
    ) -> Result<(), Failure> {
        let has_positions = !scan.streams.is_empty() || !scan.new_partitions.is_empty();
        match &scan.consumer {
            Some(row) if row.stage != ConsumerStage::Removed => return self.enrol(row, step),
            None if has_positions && again => return Err(Failure::RowMissing),
            // Another worker may have started the consumer just after the scan passed its row.
            None if has_positions => {
                self.phase = Phase::Checking { again: true };
                self.timers.set(Timer::Scan, step.now);
                return Ok(());
            }
            _ => {}
        }
        if self.config.on_start == OnStart::ResumeOrFail {
            return Err(Failure::DoesNotExist);
        }
        let start = self.config.start_time;
        if let Some(end) = self.config.end_time.filter(|end| *end < start) {
            return Err(Failure::EndsBeforeStart { start, end });
        }
        self.phase = Phase::Creating;
        step.push(Command::ListPartitions);
        Ok(())
    }

    /// Stores the start time and every initial range in one write, before anything is read. A
    /// crash can then leave no half of the key space to start later than the other.
    pub(super) fn on_listed(&mut self, ranges: Vec<KeyRange>, step: &mut Step) {
        if self.phase != Phase::Creating {
            return;
        }
        if !KeyRange::ALL.is_tiled_by(&ranges) {
            return self.stop(Err(Failure::BadPartitions), step);
        }
        let start_time = self.config.start_time;
        let seed = |range| Seed { range, position: Position::at(start_time) };
        let start = ConsumerWrite::Start {
            identity: self.config.identity.clone(),
            founder: self.id,
            start_time,
            seeds: ranges.into_iter().map(seed).collect(),
        };
        self.write(Write::Consumer(start), step);
    }

    /// Joins the consumer in `row`, which this worker or another has stored.
    pub(super) fn enrol(&mut self, row: &ConsumerRow, step: &mut Step) -> Result<(), Failure> {
        if row.founder == self.id {
            step.report(Notice::StartedAnew(row.start_time));
        } else if self.config.on_start == OnStart::FailIfExists && row.is_live() {
            return Err(Failure::AlreadyExists);
        }
        self.consumer = Some(row.first_generation);
        match self.check_consumer(Some(row)) {
            Ok(_) => self.enlist(step),
            Err(Failure::OtherDestination { stored, asked }) if *stored == *Identity::UNCLAIMED => {
                self.phase = Phase::Creating;
                self.write(Write::Consumer(ConsumerWrite::Adopt { destination: asked }), step);
            }
            Err(failure) => return Err(failure),
        }
        Ok(())
    }

    /// Whether `row` is still the consumer that this worker joined.
    pub(super) fn check_consumer<'a>(
        &self,
        row: Option<&'a ConsumerRow>,
    ) -> Result<&'a ConsumerRow, Failure> {
        let row = row.ok_or(Failure::RowMissing)?;
        let (stored, asked) = (&row.identity, &self.config.identity);
        if !row.is_live() || Some(row.first_generation) != self.consumer {
            Err(Failure::Reset)
        } else if stored.source != asked.source {
            Err(Failure::OtherSource { stored: stored.source.clone(), asked: asked.source.clone() })
        } else if stored.destination != asked.destination {
            let (stored, asked) = (stored.destination.clone(), asked.destination.clone());
            Err(Failure::OtherDestination { stored, asked })
        } else {
            Ok(row)
        }
    }
}
