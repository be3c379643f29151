//! The guarantees, checked against what the sink has really received.
//!
//! This file reads the rows by itself, so that a bug in the planner's survey cannot hide another.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;

use braidstream_core::rows::{
    Bookmark, ConsumerStage, Holder, Row, RowKey, ShareState, StreamState,
};
use braidstream_core::{Cursor, Generation, KeyRange, Timestamp, Token, WorkerId};

use super::server::{Place, Server, place_at};
use super::story::{Worker, change, key_name};
use super::table::Table;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Guarantee {
    NoLoss,
    Order,
    OneHolder,
    FewRepeats,
    ExactlyOnce,
    Watermark,
    Convergence,
    Progress,
}

impl Guarantee {
    pub(crate) const fn name(self) -> &'static str {
        match self {
            Self::NoLoss => "no-loss",
            Self::Order => "order",
            Self::OneHolder => "one-holder",
            Self::FewRepeats => "few-repeats",
            Self::ExactlyOnce => "exactly-once",
            Self::Watermark => "watermark",
            Self::Convergence => "convergence",
            Self::Progress => "progress",
        }
    }

    pub(crate) fn broken(self, how: String) -> Violation {
        Violation { guarantee: self, how }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Violation {
    pub(crate) guarantee: Guarantee,
    how: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is broken: {}", self.guarantee.name(), self.how)
    }
}

/// What the sink has received.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Ledger {
    /// For each key, the place after its last change that has reached the sink.
    received: Vec<Place>,
    /// For each key, the highest watermark of a batch that reached the sink, or of a heartbeat.
    heard: Vec<Timestamp>,
    /// For each change, a worker that has delivered it and has no excuse for a repeat.
    delivered_by: Vec<Option<WorkerId>>,
    /// The workers that crashed, lost their lease or had a sink call fail.
    excused: BTreeSet<WorkerId>,
    /// Whether nothing excuses a repeat.
    is_strict: bool,
}

/// A record, as the audit sees it.
pub(crate) struct Record<'a> {
    pub(crate) range: &'a KeyRange,
    pub(crate) generation: Generation,
    is_held: bool,
    /// `None` for a tombstone.
    pub(crate) cursor: Option<Cow<'a, Cursor>>,
}

impl Ledger {
    pub(crate) fn new(keys: usize, is_strict: bool) -> Self {
        let (received, heard) = (vec![0; keys], vec![Timestamp::default(); keys]);
        Self { received, heard, delivered_by: Vec::new(), excused: BTreeSet::new(), is_strict }
    }

    pub(crate) fn excuse(&mut self, worker: WorkerId) {
        self.excused.extend((!self.is_strict).then_some(worker));
        for by in &mut self.delivered_by {
            by.take_if(|by| *by == worker);
        }
    }

    pub(crate) fn hear(&mut self, server: &Server, range: &KeyRange, watermark: Timestamp) {
        self.heard[server.keys_in(range)].iter_mut().for_each(|it| *it = watermark.max(*it));
    }

    /// Order and few repeats, for one change that reaches the sink.
    pub(crate) fn receive(
        &mut self,
        server: &Server,
        table: &Table,
        place: Place,
        from: WorkerId,
    ) -> Result<(), Violation> {
        let key = server.log[place];
        if let Some(first) = self.first_missing(server, table, key, place) {
            let (late, early) = (change(server, first), change(server, place));
            return Err(Guarantee::Order.broken(format!("{early} has arrived before {late}")));
        }
        let is_repeat = place < self.received[key];
        self.received[key] = self.received[key].max(place + 1);
        if self.is_strict {
            let how = || format!("{} has been committed again", change(server, place));
            return if is_repeat { Err(Guarantee::ExactlyOnce.broken(how())) } else { Ok(()) };
        }
        self.delivered_by.resize(server.log.len(), None);
        match self.delivered_by[place] {
            _ if self.excused.contains(&from) => {}
            None => self.delivered_by[place] = Some(from),
            Some(first) => {
                let (change, first) = (change(server, place), Worker(first));
                let how = format!("{change} has arrived again, though nothing befell {first}");
                return Err(Guarantee::FewRepeats.broken(how));
            }
        }
        Ok(())
    }

    /// The first change of `key` before `limit` that the consumer owes the sink.
    pub(crate) fn first_missing(
        &self,
        server: &Server,
        table: &Table,
        key: usize,
        limit: Place,
    ) -> Option<Place> {
        let start = table.consumer().map_or(0, |consumer| place_at(consumer.start_time));
        (self.received[key].max(start)..limit.min(server.log.len()))
            .find(|at| server.log[*at] == key)
    }

    /// No loss and one holder, for the keys of `within`.
    pub(crate) fn check_positions(
        &self,
        server: &Server,
        table: &Table,
        within: &KeyRange,
    ) -> Result<(), Violation> {
        let records = records(table.rows(), within);
        for index in server.keys_in(within) {
            let key = &server.keys[index];
            let holding = || records.iter().filter(|record| record.range.contains(key));
            if let [first, second, ..] = holding().filter(|it| it.is_held).collect::<Vec<_>>()[..] {
                let (key, first, second) = (key_name(key), first.range, second.range);
                let how = format!("key {key} is held by both {first} and {second}");
                return Err(Guarantee::OneHolder.broken(how));
            }
            let place = holding()
                .max_by_key(|record| record.generation)
                .and_then(|top| Server::open(top.range, top.cursor.as_ref()?).ok()?.place_of(key));
            let how =
                match place.map(|place| self.first_missing(server, table, index, place as Place)) {
                    Some(None) => continue,
                    Some(Some(lost)) => {
                        format!(
                            "the stored position is past {}, which the sink lacks",
                            change(server, lost)
                        )
                    }
                    None => format!("the table holds no position for key {}", key_name(key)),
                };
            return Err(Guarantee::NoLoss.broken(how));
        }
        Ok(())
    }

    /// The watermark, once a write has changed it from `before`.
    pub(crate) fn check_watermark(
        &self,
        server: &Server,
        table: &Table,
        before: Timestamp,
    ) -> Result<(), Violation> {
        let Some(now) = table.consumer().map(|row| row.watermark).filter(|now| *now != before)
        else {
            return Ok(());
        };
        let is_ahead = |key: &usize| {
            now > self.heard[*key]
                || self.first_missing(server, table, *key, place_at(now)).is_some()
        };
        let how = match (0..server.keys.len()).find(is_ahead) {
            _ if now < before => {
                format!("it went back from {} to {}", place_at(before), place_at(now))
            }
            Some(key) => {
                let (now, key) = (place_at(now), key_name(&server.keys[key]));
                format!("it is at {now}, beyond what was acknowledged for key {key}")
            }
            None => return Ok(()),
        };
        Err(Guarantee::Watermark.broken(how))
    }
}

/// The worker that holds a StreamPartition row.
pub(crate) fn owner(row: Option<&Row>) -> Option<WorkerId> {
    match row? {
        Row::Stream(row) => match row.state {
            StreamState::Held { holder: Holder::Worker(id), .. } => Some(id),
            _ => None,
        },
        _ => None,
    }
}

/// The watermark of a held StreamPartition row.
pub(crate) fn held_at(row: Option<&Row>) -> Option<Timestamp> {
    let Row::Stream(row) = row? else { return None };
    if let StreamState::Held { position, .. } = &row.state {
        Some(position.watermark)
    } else {
        None
    }
}

pub(crate) fn records<'a>(
    rows: impl IntoIterator<Item = (&'a RowKey, &'a Row)>,
    within: &KeyRange,
) -> Vec<Record<'a>> {
    let tokens = |tokens| Some(Cow::Owned(Cursor::Tokens(tokens)));
    let mut records = Vec::new();
    let mut add = |range, generation, is_held, cursor| {
        records.push(Record { range, generation, is_held, cursor });
    };
    for row in rows {
        match row {
            (_, Row::Consumer(row)) => {
                let ConsumerStage::Starting(seeds) = &row.stage else { continue };
                for seed in seeds.iter().filter(|seed| seed.range.overlaps(within)) {
                    add(
                        &seed.range,
                        row.generation,
                        false,
                        Some(Cow::Borrowed(&seed.position.cursor)),
                    );
                }
            }
            (RowKey::Stream(range), Row::Stream(row)) if range.overlaps(within) => match &row.state
            {
                StreamState::Held { position, .. } => {
                    add(range, row.generation, true, Some(Cow::Borrowed(&position.cursor)));
                }
                StreamState::Leaving { children, .. } => {
                    let cursor = tokens(children.iter().map(|it| it.token.clone()).collect());
                    add(range, row.generation, false, cursor);
                }
                StreamState::Gone => add(range, row.generation, false, None),
            },
            (RowKey::New(child), Row::New(row)) if child.overlaps(within) => {
                for (range, share) in &row.shares {
                    let cursor = |it: &Bookmark| {
                        tokens(vec![Token { range: range.clone(), text: it.token.clone() }])
                    };
                    match &share.state {
                        ShareState::Parked(it) => add(range, share.generation, true, cursor(it)),
                        ShareState::Leaving { bookmark, .. } => {
                            add(range, share.generation, false, cursor(bookmark));
                        }
                        ShareState::Gone => add(range, share.generation, false, None),
                    }
                }
            }
            _ => {}
        }
    }
    records
}
