//! Replacing changes by their rows as they are now.
//!
//! Changes that have arrived together make a *chunk*. Each of its rows is read once, after all of
//! them have arrived, and takes the place of the first change that needs it. So a token is never
//! given before the rows of all earlier changes, and a row's last look-up has seen its last change.
//!
//! That holds in whatever order clusters sent them. So the last row to be written wins, and a sink
//! must shut out a deposed worker.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use braidstream_bigtable::rows::{Found, Keys, Query, Reads, Rows};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, Stream, StreamExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Piece;
use super::reader::set_aside;
use super::settings::Settings;
use crate::ports::Record;
use crate::{Bytes, Change, ChangeKind, Mutation, StreamError, Timestamp};

/// How many chunks a worker holds at once, which bounds its calls and its memory.
const CHUNKS: usize = 16;
/// About how much a chunk holds of changes, and of rows if they are as large as those before.
const CHUNK_BYTES: usize = 1 << 20;
/// How much of keys one call names. Bigtable refuses a request above 512 KiB.
const KEY_BYTES: usize = 256 << 10;
const FIRST_ROWS: usize = 16;
const MOST_ROWS: usize = 1_000;

/// What one worker's look-ups share.
pub(super) struct LookUps<R> {
    settings: Settings,
    reads: R,
    turns: Arc<Semaphore>,
    rows_per_chunk: AtomicUsize,
}

/// What becomes of a change.
#[derive(PartialEq)]
enum Fate {
    Passed,
    LookedUp,
    /// It touches no typed column.
    Dropped,
}

#[derive(Default)]
struct Chunk {
    records: VecDeque<Piece>,
    /// Where in `records` each row that is to be read stands.
    wanted: HashMap<Bytes, usize>,
    bytes: usize,
    key_bytes: usize,
    _turn: Option<OwnedSemaphorePermit>,
}

impl<R: Reads> LookUps<R> {
    pub(super) fn new(settings: Settings, reads: R) -> Self {
        let turns = Arc::new(Semaphore::new(CHUNKS));
        Self { settings, reads, turns, rows_per_chunk: FIRST_ROWS.into() }
    }

    pub(super) fn apply(
        self: Arc<Self>,
        table: String,
        records: BoxStream<'static, Piece>,
    ) -> impl Stream<Item = Piece> + Send {
        let state = Box::new((self, table, records, Chunk::default()));
        stream::unfold(state, |mut state| async {
            let (shared, table, records, chunk) = &mut *state;
            if chunk.records.is_empty() {
                // A stream that waits for the server holds no turn.
                *chunk = Chunk::default();
                let first = records.next().await?;
                if !matches!(&first, Ok(Record::Change { change, .. }) if shared.fate(change) != Fate::Passed)
                {
                    return Some((first, state));
                }
                match Box::pin(shared.chunk(table, first, records)).await {
                    Ok(next) => *chunk = next,
                    Err(error) => return Some((Err(error), state)),
                }
            }
            Some((chunk.records.pop_front()?, state))
        })
    }

    fn fate(&self, change: &Change) -> Fate {
        let is_addition =
            |it: &Mutation| matches!(it, Mutation::AddToCell(_) | Mutation::MergeToCell(_));
        let is_typed = |mutation: &Mutation| {
            self.settings.columns.as_ref().is_none_or(|(_, cells)| {
                cells.iter().any(|(family, qualifier)| {
                    mutation.family().is_none_or(|it| it == family)
                        && mutation.qualifier().is_none_or(|it| it == qualifier)
                })
            })
        };
        match self.settings.rows {
            true if change.mutations.iter().any(is_typed) => Fate::LookedUp,
            true => Fate::Dropped,
            false if change.mutations.iter().any(is_addition) => Fate::LookedUp,
            false => Fate::Passed,
        }
    }

    /// `first` and what has arrived after it, with the rows in place.
    async fn chunk(
        &self,
        table: &str,
        first: Piece,
        records: &mut BoxStream<'static, Piece>,
    ) -> Result<Chunk, StreamError> {
        let turn = self.turns.clone().acquire_owned().await.ok();
        let mut chunk = Chunk { _turn: turn, ..Chunk::default() };
        let (mut next, most) = (Some(first), self.rows_per_chunk.load(Relaxed));
        while let Some(record) = next.take() {
            match record {
                Ok(Record::Change { change, token, watermark }) => {
                    chunk.add(self.fate(&change), change, token, watermark);
                }
                // If it ended the chunk, look-ups slower than heartbeats would never catch up.
                Ok(Record::Heartbeat { token, watermark }) => chunk.pass(token, watermark),
                last => {
                    chunk.records.push_back(last);
                    break;
                }
            }
            if chunk.wanted.len() < most && chunk.bytes < CHUNK_BYTES && chunk.key_bytes < KEY_BYTES
            {
                next = tokio::task::unconstrained(records.next()).now_or_never().flatten();
            }
        }
        self.fill(table, &mut chunk).await?;
        Ok(chunk)
    }

    async fn fill(&self, table: &str, chunk: &mut Chunk) -> Result<(), StreamError> {
        let mut keys = Vec::from_iter(chunk.wanted.keys().cloned());
        keys.sort();
        let query =
            Query { keys: Keys::Listed(keys), after: None, newest_of: self.settings.cells() };
        let mut rows = Rows::new(self.reads.clone(), table, query)?;
        let (mut count, mut bytes) = (0, 0);
        while let Some(found) = rows.next().await? {
            match found {
                Found::Rows(pack) => {
                    (count, bytes) = (count + pack.rows().len(), bytes + pack.size());
                    for row in pack.changes() {
                        if let Some(Record::Change { change, .. }) = chunk.place_of(&row.row_key) {
                            change.mutations = row.mutations;
                        }
                    }
                }
                Found::TooLarge(key) => {
                    let Some(record) = chunk.place_of(&key) else { continue };
                    let Record::Change { token, watermark, .. } = record else { continue };
                    set_aside(&key, &self.settings).await?;
                    *record = Record::Heartbeat { token: token.clone(), watermark: *watermark };
                }
                Found::Passed(_) => {}
            }
        }
        // Rows that are gone say nothing of sizes, and a mass delete should not crawl.
        let fitting = (CHUNK_BYTES * count).checked_div(bytes);
        let fitting =
            fitting.unwrap_or(self.rows_per_chunk.load(Relaxed).max(2 * chunk.wanted.len()));
        self.rows_per_chunk.store(fitting.clamp(1, MOST_ROWS), Relaxed);
        Ok(())
    }
}

impl Chunk {
    fn add(&mut self, fate: Fate, mut change: Change, token: String, watermark: Timestamp) {
        self.bytes += change.size();
        // Once a row is wanted, it also stands for its later changes. Passing one of those would
        // undo what an addition after it has done.
        if let Some(place) = self.wanted.get(&change.row_key) {
            if let Ok(Record::Change { change: row, .. }) = &mut self.records[*place] {
                row.commit_timestamp = row.commit_timestamp.max(change.commit_timestamp);
            }
        } else if fate != Fate::Dropped {
            if fate == Fate::LookedUp {
                self.key_bytes += change.row_key.len();
                self.wanted.insert(change.row_key.clone(), self.records.len());
                // A row that is not found is gone.
                change = Change::new(change.row_key, change.commit_timestamp, Vec::new());
                (change.kind, change.mutations) = (ChangeKind::Row, vec![Mutation::DeleteFromRow]);
            }
            return self.records.push_back(Ok(Record::Change { change, token, watermark }));
        }
        self.pass(token, watermark);
    }

    fn place_of(&mut self, key: &[u8]) -> Option<&mut Record> {
        self.records[*self.wanted.get(key)?].as_mut().ok()
    }

    /// Moves on to a place up to which the records so far cover everything.
    fn pass(&mut self, token: String, watermark: Timestamp) {
        self.bytes += token.len();
        match self.records.back_mut() {
            Some(Ok(
                Record::Change { token: last, watermark: mark, .. }
                | Record::Heartbeat { token: last, watermark: mark },
            )) => (*last, *mark) = (token, watermark),
            _ => self.records.push_back(Ok(Record::Heartbeat { token, watermark })),
        }
    }
}
