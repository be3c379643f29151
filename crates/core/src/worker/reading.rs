//! The partitions that a worker holds: streams, acknowledgements, checkpoints and closes.
//!
//! One rule gives both no loss and order: only an acknowledged position is ever stored, and a row
//! is given up only when the sink holds nothing of it.

use std::sync::Arc;

use super::{Command, Failure, Holding, Notice, Output, Progress, Receipt, Step, Timer, Worker};
use crate::handover::cut_to_parent;
use crate::rows::{Holder, RowKey, StreamRow, StreamWrite, Write};
use crate::{Child, Close, Cursor, Generation, KeyRange, Partition, Planner, Position, Token};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Reader {
    generation: Generation,
    acknowledged: Position,
    /// Where each delivery that the sink has not acknowledged ends, oldest first.
    in_sink: Vec<Position>,
    unsaved: Unsaved,
    stage: Stage,
}

/// What has been acknowledged since the last checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Unsaved {
    Nothing,
    Heartbeats,
    Changes,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Stage {
    Streaming,
    /// The stream is over, and the reader waits for the sink.
    Draining(Parting),
    /// The write that gives up the row is under way.
    Parting(Parting),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Parting {
    /// The row stays, for this holder.
    KeepRow(Holder),
    /// The position moves to these children.
    MoveTo(Vec<Child>),
}

const RELEASE: Parting = Parting::KeepRow(Holder::Released);

impl Reader {
    fn position_at(&self, range: &KeyRange, progress: Progress) -> Position {
        let before = self.in_sink.last().map_or(self.acknowledged.watermark, |it| it.watermark);
        Position {
            cursor: Cursor::Tokens(vec![Token { range: range.clone(), text: progress.token }]),
            watermark: before.max(progress.watermark),
        }
    }

    fn advance(&mut self, to: Position, by: Unsaved) {
        (self.acknowledged, self.unsaved) = (to, self.unsaved.max(by));
    }
}

impl<P: Planner> Worker<P> {
    /// How things stand with `range`, if it holds exactly that.
    pub fn holding(&self, range: &KeyRange) -> Option<Holding> {
        self.readers.get(range).map(|reader| Holding {
            watermark: reader.acknowledged.watermark,
            is_in_sink: !reader.in_sink.is_empty(),
            is_writing: self.is_writing(range),
        })
    }

    pub(super) fn is_writing(&self, range: &KeyRange) -> bool {
        self.writes.contains_key(&RowKey::Stream(range.clone()))
    }

    /// Brings the readers in line with a row that a write has just returned.
    ///
    /// A scan never starts or stops a reader: it may be older than this worker's own writes. The
    /// answer to a write cannot be, since writes to one row go one at a time.
    pub(super) fn follow_row(
        &mut self,
        range: &KeyRange,
        row: Option<&StreamRow>,
        step: &mut Step,
    ) {
        let held = row.and_then(|row| Some((row.generation, row.position_held_by(self.id)?)));
        if let Some(reader) = self.readers.get(range) {
            if held.is_some_and(|(generation, _)| generation == reader.generation) {
                return;
            }
            self.drop_reader(range, step);
        }
        let Some((generation, position)) = held else { return };
        let reader = Reader {
            generation,
            acknowledged: position.clone(),
            in_sink: Vec::new(),
            unsaved: Unsaved::Nothing,
            stage: if self.is_running() { Stage::Streaming } else { Stage::Draining(RELEASE) },
        };
        self.readers.insert(range.clone(), Arc::new(reader));
        if self.is_running() {
            let partition = Partition { range: range.clone(), generation };
            step.push(Command::Open(partition, position.cursor.clone()));
        }
        self.part_when_drained(range, step);
    }

    fn drop_reader(&mut self, range: &KeyRange, step: &mut Step) {
        let Some(reader) = self.readers.remove(range) else { return };
        if reader.stage == Stage::Streaming {
            let partition = Partition { range: range.clone(), generation: reader.generation };
            step.push(Command::Cancel(partition));
        }
        if !matches!(reader.stage, Stage::Parting(_)) {
            step.report(Notice::Deposed(range.clone()));
        } else if matches!(reader.stage, Stage::Parting(Parting::KeepRow(_))) && self.is_running() {
            self.announce_release(step);
        }
        // A worker with nothing left to read may be the last to reach the end time.
        let at_the_end = self.readers.is_empty() && self.config.end_time.is_some();
        let delay = if at_the_end { self.config.timing.scan / 10 } else { self.config.timing.scan };
        self.scan_within(delay, step);
    }

    pub(super) fn on_read(&mut self, partition: Partition, progress: Progress, step: &mut Step) {
        let needs_receipt = self.config.exactly_once;
        let Some(reader) = self.streaming(&partition) else { return };
        let position = reader.position_at(&partition.range, progress);
        let receipt = needs_receipt
            .then(|| Receipt { partition: partition.clone(), position: position.clone() });
        reader.in_sink.push(position);
        step.push(Command::Deliver(partition));
        step.outputs.extend(receipt.map(Output::Receipt));
    }

    pub(super) fn on_heartbeat(&mut self, partition: &Partition, progress: Progress) {
        let Some(reader) = self.streaming(partition) else { return };
        let position = reader.position_at(&partition.range, progress);
        match reader.in_sink.last_mut() {
            // Its token is past changes that the sink still holds, so it counts when they do.
            Some(last) => *last = position,
            None => reader.advance(position, Unsaved::Heartbeats),
        }
    }

    pub(super) fn on_acknowledged(&mut self, partition: &Partition, step: &mut Step) {
        let Some(reader) = self.reader(partition).filter(|it| !it.in_sink.is_empty()) else {
            return;
        };
        let position = reader.in_sink.remove(0);
        reader.advance(position, Unsaved::Changes);
        self.part_when_drained(&partition.range, step);
    }

    pub(super) fn on_closed(&mut self, partition: &Partition, close: Close, step: &mut Step) {
        let (range, end_time) = (&partition.range, self.config.end_time);
        let Some(reader) = self.streaming(partition) else { return };
        let parting = match close {
            Close::Finished => end_time
                .map(|end| Parting::KeepRow(Holder::Finished(end)))
                .ok_or_else(|| Failure::EarlyFinish(range.clone())),
            Close::Moved(children) => cut_to_parent(range, children)
                .map(Parting::MoveTo)
                .ok_or_else(|| Failure::BadClose(range.clone())),
        };
        match parting {
            Ok(parting) => {
                reader.stage = Stage::Draining(parting);
                self.part_when_drained(range, step);
            }
            Err(failure) => self.stop(Err(failure), step),
        }
    }

    pub(super) fn is_delivering(&self) -> bool {
        self.readers.values().any(|reader| !reader.in_sink.is_empty())
    }

    /// The sink will acknowledge nothing of what it holds. It may have taken some all the same.
    pub(super) fn on_undelivered(&mut self, step: &mut Step) {
        match self.config.exactly_once {
            true => self.on_doubt(step),
            false => self.release_unacknowledged(step),
        }
    }

    /// Counts as acknowledged what the destination turns out to have committed.
    pub(super) fn honour(&mut self, receipt: Receipt) {
        if let Some(reader) = self.reader(&receipt.partition) {
            reader.acknowledged = reader.acknowledged.or_receipt(&receipt.position).clone();
        }
    }

    /// Gives up the partitions whose deliveries the sink will never acknowledge.
    pub(super) fn release_unacknowledged(&mut self, step: &mut Step) {
        for partition in self.partitions(|reader| !reader.in_sink.is_empty()) {
            self.release(&partition, step);
            if let Some(reader) = self.reader(&partition) {
                // A close lies beyond the changes that were lost, so it must not be followed.
                reader.in_sink.clear();
                reader.stage = Stage::Draining(RELEASE);
            }
            self.part_when_drained(&partition.range, step);
        }
    }

    pub(super) fn checkpoint(&mut self, timer: Timer, step: &mut Step) {
        let timing = self.config.timing;
        let (worth_saving, interval) = match timer {
            Timer::Checkpoint => (Unsaved::Changes, timing.checkpoint),
            _ => (Unsaved::Heartbeats, timing.idle_checkpoint),
        };
        self.timers.set(timer, step.after(interval));
        let owner = self.id;
        for partition in self.partitions(|reader| reader.unsaved >= worth_saving) {
            // A slow store gets fewer checkpoints, not a longer queue.
            if self.is_writing(&partition.range) {
                continue;
            }
            let Some(reader) = self.reader(&partition) else { continue };
            reader.unsaved = Unsaved::Nothing;
            let (position, holder) = (reader.acknowledged.clone(), Holder::Worker(owner));
            let Partition { range, generation } = partition;
            let store = StreamWrite::Store { generation, owner, position, holder };
            self.write(Write::Stream(range, store), step);
        }
    }

    /// Stops reading, waits for the sink, and stores the last token in the write that gives up.
    pub(super) fn release(&mut self, partition: &Partition, step: &mut Step) {
        if let Some(reader) = self.streaming(partition) {
            reader.stage = Stage::Draining(RELEASE);
            step.push(Command::Cancel(partition.clone()));
            self.part_when_drained(&partition.range, step);
        }
    }

    pub(super) fn release_all(&mut self, step: &mut Step) {
        for partition in self.partitions(|_| true) {
            self.release(&partition, step);
        }
    }

    /// Releases everything, and repeats the parting writes that were abandoned. They name their
    /// generation and owner, so they are safe however late they are.
    pub(super) fn release_all_again(&mut self, step: &mut Step) {
        for partition in self.partitions(|reader| matches!(reader.stage, Stage::Parting(_))) {
            self.write_parting(&partition.range, step);
        }
        self.release_all(step);
    }

    fn part_when_drained(&mut self, range: &KeyRange, step: &mut Step) {
        if let Some(reader) = self.readers.get_mut(range)
            && let Stage::Draining(parting) = &reader.stage
            && reader.in_sink.is_empty()
        {
            let stage = Stage::Parting(parting.clone());
            Arc::make_mut(reader).stage = stage;
            self.write_parting(range, step);
        }
    }

    fn write_parting(&mut self, range: &KeyRange, step: &mut Step) {
        let Some(reader) = self.readers.get(range) else { return };
        let Stage::Parting(parting) = reader.stage.clone() else { return };
        let (generation, owner, position) = (reader.generation, self.id, &reader.acknowledged);
        let write = match parting {
            Parting::KeepRow(holder) => {
                StreamWrite::Store { generation, owner, position: position.clone(), holder }
            }
            Parting::MoveTo(children) => {
                StreamWrite::Leave { generation, owner, children, watermark: position.watermark }
            }
        };
        self.write(Write::Stream(range.clone(), write), step);
    }

    fn partitions(&self, wanted: impl Fn(&Reader) -> bool) -> Vec<Partition> {
        let readers = self.readers.iter().filter(|(_, reader)| wanted(reader));
        readers
            .map(|(range, reader)| Partition {
                range: range.clone(),
                generation: reader.generation,
            })
            .collect()
    }

    fn reader(&mut self, partition: &Partition) -> Option<&mut Reader> {
        let reader = self.readers.get_mut(&partition.range)?;
        (reader.generation == partition.generation).then(|| Arc::make_mut(reader))
    }

    fn streaming(&mut self, partition: &Partition) -> Option<&mut Reader> {
        self.reader(partition).filter(|reader| reader.stage == Stage::Streaming)
    }
}
