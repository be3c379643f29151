//! The guarantees, checked against what the destination has really received.

use std::collections::{BTreeMap, BTreeSet};

use braidstream::{Batch, KeyRange, Timestamp, WorkerId};
use braidstream_core::rows::{Row, RowKey};
use braidstream_emulator::Bookmark;

use super::rare::Rare;
use super::rows::stream_cursor;
use super::server::{key_at, place_at};
use super::world::State;
use crate::world::audit::{Guarantee, Record, Violation, held_at, owner, records};
use crate::world::story::{Worker, list};

pub(super) struct Ledger {
    /// For each key, the place after its last change that has arrived.
    pub(super) received: Vec<u64>,
    /// Each change that has arrived, and the worker that would answer for a repeat of it.
    pub(super) delivered_by: BTreeMap<u64, WorkerId>,
    /// The workers whose leases others have deleted.
    deposed: BTreeSet<WorkerId>,
    /// Those, and the workers that had a call fail, lapsed with lanes, or saw the store go back.
    excused: BTreeSet<WorkerId>,
}

impl Ledger {
    pub(super) fn new(keys: usize) -> Self {
        let (delivered_by, deposed, excused) = Default::default();
        Self { received: vec![0; keys], delivered_by, deposed, excused }
    }

    pub(super) fn excuse(&mut self, worker: WorkerId) {
        self.excused.insert(worker);
    }

    /// Excuses these workers, and all that have delivered anything.
    pub(super) fn excuse_all(&mut self, workers: impl Iterator<Item = WorkerId>) {
        self.excused.extend(workers.chain(self.delivered_by.values().copied()));
    }

    pub(super) fn check_sender(&self, worker: WorkerId) -> Result<(), Violation> {
        let how = || format!("{} begins a request after its lease was deleted", Worker(worker));
        if self.deposed.contains(&worker) {
            Err(Guarantee::OneHolder.broken(how()))
        } else {
            Ok(())
        }
    }
}

/// `03@1.250` is the change to key 03 at 1.25 seconds.
fn change(place: u64) -> String {
    format!("{:02}@{}.{:03}", key_at(place), place / 1_000_000, place / 1_000 % 1_000)
}

impl State {
    /// The first change to `key` that has not arrived, if that lies before `place`.
    fn missing(&self, key: usize, place: u64) -> Option<u64> {
        self.server.change_from(key, self.ledger.received[key]).filter(|first| *first < place)
    }

    /// Some change before `place` that has not arrived.
    pub(super) fn any_missing(&self, place: u64) -> Option<String> {
        (0..self.server.keys.len()).find_map(|key| self.missing(key, place)).map(change)
    }

    pub(super) fn receive(&mut self, from: WorkerId, batch: &Batch) {
        if self.plot.whole.is_asked() {
            let outcome = self.apply(batch);
            return self.audit(outcome);
        }
        let places = || batch.changes().map(|change| place_at(change.commit_timestamp));
        self.tell(|_| {
            format!("the sink takes {} from {}", list(places().map(change)), Worker(from))
        });
        if self.ledger.deposed.contains(&from) {
            self.reach(Rare::LateBatch);
        }
        let outcome = places().try_for_each(|place| self.receive_one(from, place));
        self.audit(outcome);
    }

    fn receive_one(&mut self, from: WorkerId, place: u64) -> Result<(), Violation> {
        let key = key_at(place);
        if let Some(first) = self.missing(key, place) {
            let how = format!("{} has arrived before {}", change(place), change(first));
            return Err(Guarantee::Order.broken(how));
        }
        let Ledger { received, delivered_by, excused, .. } = &mut self.ledger;
        received[key] = received[key].max(place + 1);
        match delivered_by.get(&place).copied() {
            None => drop(delivered_by.insert(place, from)),
            Some(_) if self.plot.exactly_once => {
                let how = format!("{} has been committed again", change(place));
                return Err(Guarantee::ExactlyOnce.broken(how));
            }
            Some(_) if excused.contains(&from) => self.reach(Rare::Repeat),
            Some(first) if excused.contains(&first) => {
                delivered_by.insert(place, from);
                self.reach(Rare::Repeat);
            }
            Some(first) => {
                let (change, first) = (change(place), Worker(first));
                let how = format!("{change} has arrived again, though nothing befell {first}");
                return Err(Guarantee::FewRepeats.broken(how));
            }
        }
        Ok(())
    }

    pub(super) fn audit_write(
        &mut self,
        host: usize,
        key: &RowKey,
        before: Option<&Row>,
        after: Option<&Row>,
    ) {
        match (key, before, after) {
            (RowKey::Worker(id), _, None) if Worker(*id).process() != host => {
                self.ledger.deposed.insert(*id);
                self.ledger.excuse(*id);
            }
            (_, Some(Row::Consumer(old)), Some(Row::Consumer(new))) => {
                self.audit_watermark(old.watermark, new.watermark);
            }
            (RowKey::Stream(_), ..) if self.is_settling(before, after) => {
                self.counts[Rare::Settled as usize] += u64::from(held_at(before) < held_at(after));
            }
            (RowKey::Stream(range), Some(Row::Stream(old)), Some(Row::Stream(new)))
                if old.generation == new.generation
                    && new.state != braidstream_core::rows::StreamState::Gone
                    && owner(before).is_none_or(|id| Worker(id).process() != host) =>
            {
                let how =
                    format!("{} has changed {range}, which it does not hold", self.hosts[host]);
                self.audit(Err(Guarantee::OneHolder.broken(how)));
            }
            _ => {}
        }
        let written = records(after.map(|row| (key, row)), &KeyRange::ALL);
        let lost = written.iter().find_map(|record| {
            let bookmark = bookmark(record)?;
            let mut keys = self.server.keys_in(record.range);
            keys.find_map(|key| self.missing(key, bookmark.place_of(&self.server.keys[key])?))
        });
        let unscanned = written.iter().find_map(|it| self.unscanned(it.range, it.cursor.as_ref()?));
        if let Some(lost) = lost.map(change).or(unscanned.map(|key| key.escape_ascii().to_string()))
        {
            let how = format!("the stored position is past {lost}, which the sink lacks");
            self.audit(Err(Guarantee::NoLoss.broken(how)));
        }
    }

    /// Anyone may release the row of a worker that has been fenced.
    fn is_settling(&self, before: Option<&Row>, after: Option<&Row>) -> bool {
        self.plot.exactly_once
            && owner(before).is_some_and(|id| !self.transactions.admitted.contains(&id))
            && owner(after).is_none()
            && held_at(before) <= held_at(after)
    }

    pub(super) fn audit_watermark(&mut self, before: Timestamp, after: Timestamp) {
        let how = match self.any_missing(place_at(after)) {
            _ if after < before => format!("it went back from {before} to {after}"),
            Some(change) => format!("it has passed {change}, which the sink lacks"),
            None => return,
        };
        self.audit(Err(Guarantee::Watermark.broken(how)));
    }

    /// The stored place of each key, once the consumer has been started.
    pub(super) fn positions(&self) -> Result<Vec<u64>, Violation> {
        let mut records = records(self.database.rows(), &KeyRange::ALL);
        records.sort_by_key(|record| record.generation);
        let mut places = vec![records.is_empty().then_some(0); self.server.keys.len()];
        for record in &records {
            let bookmark = bookmark(record);
            for key in self.server.keys_in(record.range) {
                places[key] = bookmark.as_ref().and_then(|it| it.place_of(&self.server.keys[key]));
            }
        }
        let lost =
            |key| Guarantee::NoLoss.broken(format!("the table holds no position for {key:02}"));
        places.into_iter().enumerate().map(|(key, place)| place.ok_or_else(|| lost(key))).collect()
    }
}

fn bookmark(record: &Record) -> Option<Bookmark> {
    Bookmark::open(record.range, &stream_cursor(record.cursor.as_ref()?), place_at).ok()
}
