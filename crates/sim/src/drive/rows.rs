//! The modelled table's rows, for a backfill and for look-ups, and the copy that the sink keeps.
//!
//! Every change sets its row's cell `v` to its place. Of an odd key's changes, two add one to a sum
//! and the third first deletes the row. Beside each key lie rows that nobody writes.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use braidstream::{
    Aggregate, AggregateInput, Batch, Bytes, Generation, KeyRange, Mutation, Timestamp,
};
use braidstream_bigtable::calls::Failure;
use braidstream_bigtable::rows::{Found, Keys, Packer, Query, Read, Reads, Sample};
use braidstream_core::{Cursor, Token};
use tokio::time::sleep;

use super::plot::millis;
use super::rare::Rare;
use super::server::{Client, Server, Writer, key_at};
use super::world::State;
use crate::world::audit::{Guarantee, Violation};

const QUIET_ROWS: [&str; 3] = ["/a", "/b", "/c"];
const SCANNING: &str = "braidstream/1/scanning/";
const SCANNED: &str = "braidstream/1/scanned/00000000/";

/// What a consumer asks for beyond the stream.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Whole {
    pub(super) backfill: bool,
    pub(super) rows: bool,
}

impl Whole {
    pub(super) fn is_asked(self) -> bool {
        self.backfill || self.rows
    }
}

fn cell(qualifier: &'static str, number: u64) -> Mutation {
    let (family, qualifier, value) = ("f".into(), qualifier.into(), number.to_string().into());
    Mutation::SetCell { family, qualifier, timestamp_micros: 0, value }
}

impl Server {
    /// What the sum is just after the change at `place`.
    fn sum_at(&self, place: u64) -> u64 {
        let key = key_at(place);
        let period = self.writers[key].filter(|_| key % 2 == 1).map(|it| it.period * 1_000);
        period.map_or(0, |period| (place / period + 1) % 3)
    }

    pub(super) fn mutations_at(&self, place: u64) -> Vec<Mutation> {
        let (family, qualifier, input) = ("f".into(), "sum".into(), AggregateInput::Int(1));
        let first = match self.sum_at(place) {
            0 => Mutation::DeleteFromRow,
            _ => Mutation::AddToCell(Aggregate { family, qualifier, timestamp_micros: 0, input }),
        };
        vec![first, cell("v", place)]
    }

    /// The keys of all rows that there can be, in order.
    fn row_keys(&self) -> impl Iterator<Item = Bytes> {
        let rows =
            |key| [""].into_iter().chain(QUIET_ROWS).map(move |it| [key, it.as_bytes()].concat());
        self.keys.iter().map(|key| &key[..]).flat_map(rows).map(Bytes::from)
    }

    /// The qualifier and the number of each cell, if there is such a row.
    fn cells(&self, row_key: &Bytes, present: u64) -> Option<Vec<(&'static str, u64)>> {
        let Ok(key) = self.keys.binary_search(row_key) else { return Some(vec![("quiet", 0)]) };
        let (Writer { period, .. }, next) = (self.writers[key]?, self.change_from(key, present)?);
        let last = next.checked_sub(period * 1_000)?;
        Some(vec![("sum", self.sum_at(last)), ("v", last)])
    }
}

impl Reads for Client {
    type Read = Reading;

    async fn read_rows(&self, _: &str, query: &Query) -> Result<Reading, Failure> {
        self.travel().await;
        let mut state = self.world.state();
        match query.keys {
            Keys::Listed(_) => state.reach(Rare::LookUp),
            Keys::Range(_) if query.after.is_some() => state.reach(Rare::ResumedScan),
            Keys::Range(_) => {}
        }
        state.tell(|it| format!("{} reads {query:?}", it.hosts[self.host]));
        Ok(Reading(self.clone(), query.clone()))
    }

    async fn sample(&self, _: &str) -> Result<Vec<Sample>, Failure> {
        self.travel().await;
        self.world.state().refuse(self.host, &KeyRange::ALL).map(|()| Vec::new())
    }
}

/// One call. Each row is as it is when it is sent, so a scan is no snapshot.
pub(super) struct Reading(Client, Query);

impl Read for Reading {
    async fn next(&mut self) -> Result<Option<Found>, Failure> {
        let Self(Client { world, host, .. }, query) = self;
        let (range, longest) = match &query.keys {
            Keys::Range(range) => (range.clone(), millis(1_000)),
            Keys::Listed(_) => (KeyRange::ALL, millis(2)),
        };
        let pause = world.state().up_to(longest);
        sleep(pause).await;
        let mut state = world.state();
        state.refuse(*host, &range)?;
        // Mostly one, so that faults still fall between the rows of a range.
        let most = [1, 1, 1, 2, 3, 20][state.random.usize(..6)];
        let (server, present) = (&state.server, state.now().as_micros() as u64);
        let wanted = server.row_keys().filter(|key| query.wants(key));
        let mut packer = Packer::default();
        for (cells, key) in
            wanted.filter_map(|key| Some((server.cells(&key, present)?, key))).take(most)
        {
            packer.begin_row(&key);
            for (qualifier, number) in cells {
                packer.add_cell(
                    Some("f"),
                    Some(qualifier.as_bytes()),
                    0,
                    number.to_string().as_bytes(),
                );
            }
            packer.commit_row();
        }
        let Some(pack) = packer.take() else { return Ok(None) };
        query.after = Some(Bytes::copy_from_slice(pack.last_key()));
        let is_large = pack.rows().len() > 1 && pack.size() > state.plot.batch_bytes;
        if is_large && matches!(query.keys, Keys::Range(_)) {
            state.reach(Rare::CutPack);
        }
        Ok(Some(Found::Rows(pack)))
    }
}

/// What the sink holds, beside the places that the ledger has.
#[derive(Default)]
pub(super) struct Copy {
    /// For each key, the highest generation that has written it, and its sum.
    keys: Vec<(Generation, u64)>,
    quiet_rows: BTreeSet<Bytes>,
}

impl State {
    /// Applies the batch as a sink does that fences on generations. Each row must then be as it once
    /// was, and the ledger learns when that was.
    pub(super) fn apply(&mut self, batch: &Batch) -> Result<(), Violation> {
        self.copy.keys.resize(self.server.keys.len(), (Generation(0), 0));
        for (partition, change) in
            batch.runs().flat_map(|(at, run)| run.iter().map(move |it| (at, it)))
        {
            let name = change.row_key.escape_ascii().to_string();
            self.tell(|_| {
                format!("the sink takes {:?} {name} at {:?}", change.kind, partition.generation)
            });
            let Ok(key) = self.server.keys.binary_search(&change.row_key) else {
                if !self.copy.quiet_rows.insert(change.row_key.clone()) && self.plot.exactly_once {
                    return Err(
                        Guarantee::ExactlyOnce.broken(format!("{name} has been scanned again"))
                    );
                }
                continue;
            };
            let (generation, sum) = &mut self.copy.keys[key];
            if partition.generation < *generation {
                continue;
            }
            let mut place = None;
            for mutation in &change.mutations {
                let number = |value: &[u8]| String::from_utf8_lossy(value).parse().unwrap_or(0);
                match mutation {
                    Mutation::SetCell { qualifier, value, .. } if qualifier == "v" => {
                        place = Some(number(value))
                    }
                    Mutation::SetCell { value, .. } => *sum = number(value),
                    Mutation::AddToCell(_) => *sum += 1,
                    _ => *sum = 0,
                }
            }
            *generation = partition.generation;
            if place.map(|place| self.server.sum_at(place)) != Some(*sum) {
                let how = format!("{name} has the sum {sum} at {place:?}, as it never had");
                return Err(Guarantee::NoLoss.broken(how));
            }
            self.ledger.received[key] = place.map_or(0, |place| place + 1);
            self.ledger.delivered_by.extend(place.map(|place| (place, braidstream::WorkerId(0))));
        }
        Ok(())
    }

    /// A row that the sink lacks, though this position says that it has been scanned.
    pub(super) fn unscanned(&self, range: &KeyRange, cursor: &Cursor) -> Option<Bytes> {
        let (Cursor::Tokens(tokens), true) = (cursor, self.plot.whole.backfill) else {
            return None;
        };
        let is_passed = |key: &Bytes, text: &str| match text.strip_prefix(SCANNING) {
            None => true,
            Some(rest) => match rest.rsplit('/').next().unwrap_or_default() {
                "." => true,
                last => BASE64.decode(last).is_ok_and(|last| *key <= last),
            },
        };
        self.server.row_keys().find(|key| {
            range.contains(key)
                && !self.server.keys.contains(key)
                && !self.copy.quiet_rows.contains(key)
                && is_passed(key, &tokens[0].text)
        })
    }
}

/// Where the stream goes on from a stored position. Every consumer here starts at 0.
pub(super) fn stream_cursor(cursor: &Cursor) -> Cursor {
    let bare = |Token { range, text }: &Token| Token {
        range: range.clone(),
        text: text.strip_prefix(SCANNED).unwrap_or(text).into(),
    };
    match cursor {
        Cursor::Tokens(tokens) if !tokens[0].text.starts_with(SCANNING) => {
            Cursor::Tokens(tokens.iter().map(bare).collect())
        }
        Cursor::Tokens(_) => Cursor::Time(Timestamp::default()),
        time => time.clone(),
    }
}
