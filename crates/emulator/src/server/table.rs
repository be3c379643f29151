//! One table's change stream, and the handle that drives it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::Notify;

use super::fault::Faults;
use super::log::{Entry, Log, place_at, time_at};
use super::wire::{self, Chunking};
use super::{Config, lock, proto};
use crate::{Bytes, Change, KeyRange, Layout, Mutation, Timestamp};

/// A table's change stream. Clones are handles to the same one, and work from any thread.
#[derive(Clone)]
pub struct Table(Arc<Mutex<State>>);

pub(super) struct State {
    pub(super) layout: Layout,
    pub(super) log: Log,
    pub(super) faults: Faults,
    pub(super) chunking: Chunking,
    pub(super) is_deleted: bool,
    /// How to wake each open stream, by its range and the number of its call.
    pub(super) streams: BTreeMap<(KeyRange, u64), Arc<Notify>>,
    pub(super) calls: u64,
    pub(super) rows: Option<super::rows::Rows>,
}

impl Table {
    pub(super) fn new(config: &Config) -> Self {
        Self(Arc::new(Mutex::new(State {
            layout: config.layout.clone(),
            log: Log::new(config.retention),
            faults: Faults::default(),
            chunking: Chunking::default(),
            is_deleted: false,
            streams: BTreeMap::new(),
            calls: 0,
            rows: None,
        })))
    }

    /// Commits a user's change now, and gives its commit time, which is later than any before.
    pub fn write(&self, row_key: impl Into<Bytes>, mutations: Vec<Mutation>) -> Timestamp {
        self.commit(row_key.into(), mutations.into_iter().map(wire::mutation).collect())
    }

    /// Adds a change with its own kind, cluster, tiebreaker and commit time.
    ///
    /// Changes that are appended in order, before anything else happens, are history: start and end
    /// times find them by their commit times. Any other arrives now, like one replicated late.
    pub fn append(&self, change: Change) {
        let place = place_at(change.commit_timestamp);
        self.state().push(place, wire::entry(change));
    }

    /// A moment after every write so far and before every later one, to start or end a read at.
    pub fn now(&self) -> Timestamp {
        time_at(self.state().log.tick())
    }

    /// Puts every change, token and time so far past retention.
    pub fn expire(&self) {
        self.change(|state| state.log.expire());
    }

    /// The partitions, in key order.
    pub fn partitions(&self) -> Vec<KeyRange> {
        self.state().layout.partitions()
    }

    /// Starts a new partition at `key`. False if one starts there already.
    pub fn split(&self, key: impl Into<Bytes>) -> bool {
        self.change(|state| state.layout.split(key))
    }

    /// Joins the two partitions that meet at `boundary`. False if none do.
    pub fn merge(&self, boundary: impl AsRef<[u8]>) -> bool {
        self.change(|state| state.layout.merge(boundary))
    }

    /// Replaces every boundary at once.
    pub fn set_boundaries(&self, boundaries: impl IntoIterator<Item = impl Into<Bytes>>) {
        let layout = Layout::new(boundaries);
        self.change(|state| state.layout = layout);
    }

    /// The range of each open stream, in key order. A range that two calls read is there twice.
    pub fn streams(&self) -> Vec<KeyRange> {
        self.state().streams.keys().map(|(range, _)| range.clone()).collect()
    }

    /// How many `ReadChangeStream` calls have come, refused ones included.
    pub fn calls(&self) -> u64 {
        self.state().calls
    }

    /// Spreads each change over messages of at most this many bytes of values, and this many
    /// mutations. The defaults are 1 MiB and 1,000.
    pub fn set_chunking(&self, value_bytes: usize, mutations: usize) {
        self.state().chunking = Chunking { bytes: value_bytes.max(1), chunks: mutations.max(1) };
    }

    pub(super) fn commit(&self, row_key: Bytes, mutations: Vec<proto::Mutation>) -> Timestamp {
        let mut state = self.state();
        let place = state.log.seal();
        let header = wire::entry(Change::new(row_key, time_at(place), Vec::new())).header;
        state.push(place, Entry { header, mutations });
        time_at(place)
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }

    /// Changes something that any stream may have to act on.
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state();
        let outcome = change(&mut state);
        state.streams.values().for_each(|stream| stream.notify_one());
        outcome
    }
}

impl State {
    fn push(&mut self, place: u64, entry: Entry) {
        // Streams of any other range that holds the key were woken when it stopped being a partition.
        let partition = self.layout.partition_of(&entry.header.row_key);
        if let Some(rows) = &mut self.rows {
            rows.apply(&entry.header.row_key, &entry.mutations);
        }
        self.log.push(place, entry);
        let streams = self.streams.range((partition.clone(), 0)..=(partition, u64::MAX));
        streams.for_each(|(_, stream)| stream.notify_one());
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Table").field("partitions", &self.partitions()).finish_non_exhaustive()
    }
}
