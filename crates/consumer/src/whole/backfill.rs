//! The scan with which a range opens, before it is streamed from where it would have started.
//!
//! The stream then replays writes that the scan has seen. Sets and deletes overwrite, so the copy
//! converges; additions do not, and are [looked up](super::lookup).

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use braidstream_bigtable::rows::{self, Found, Keys, Query, Reads, Rows};
use braidstream_core::{Close, Cursor};
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until, timeout};

use super::progress::Sizes;
use super::reader::set_aside;
use super::settings::Settings;
use super::token::{Edition, Estimate, Head, Place};
use crate::ports::{Environment, Piece, Record, Records, Request, Source};
use crate::{Change, ChangeKind, KeyRange, Mutation, StreamError, Timestamp};

/// How many ranges a worker scans at once. More would only share its one core.
const SCANS: usize = 4;
/// A token's estimate is renewed once in this many rows.
const ROWS_PER_ESTIMATE: u64 = 128;
/// A rate limit lets a scan make up for this much of a delay.
const BURST: Duration = Duration::from_millis(50);

/// What one worker's scans share.
pub(super) struct Backfills<R, E> {
    pub(super) edition: Edition,
    settings: Settings,
    reads: R,
    clock: E,
    turns: Arc<Semaphore>,
    sizes: OnceCell<Sizes>,
    /// The time between two rows, and when the next is due.
    pace: Option<(Duration, Mutex<Instant>)>,
    /// How many openings of each range are scanning, or waiting to.
    open: Mutex<BTreeMap<KeyRange, usize>>,
    has_advanced: AtomicBool,
}

impl<R: Reads, E: Environment> Backfills<R, E> {
    pub(super) fn new(settings: Settings, rate: Option<NonZeroU32>, reads: R, clock: E) -> Self {
        Self {
            edition: settings.edition(),
            settings,
            reads,
            clock,
            turns: Arc::new(Semaphore::new(SCANS)),
            sizes: OnceCell::new(),
            pace: rate.map(|rate| (Duration::from_secs(1) / rate.get(), Instant::now().into())),
            open: Mutex::default(),
            has_advanced: AtomicBool::new(false),
        }
    }

    /// The rows of the request's range from `place` on, with heartbeats while it waits its turn.
    pub(super) fn scan(
        self: Arc<Self>,
        source: impl Source,
        request: Request,
        place: Place,
    ) -> BoxStream<'static, Piece> {
        *lock(&self.open).entry(request.range.clone()).or_default() += 1;
        let presence = Presence(self, request.range.clone());
        let scan = Scan::begin(presence, source, request, place).map(|scan| match scan {
            Ok(scan) => stream::try_unfold(Box::new(scan), |mut scan| async {
                Ok(scan.next().await?.map(|record| (record, scan)))
            })
            .boxed(),
            Err(error) => stream::repeat(Err(error)).boxed(),
        });
        scan.flatten_stream().boxed()
    }

    /// The ranges that scan or wait to, if any scan has advanced since the last call.
    pub(super) fn advancing(&self) -> BTreeSet<KeyRange> {
        let has_advanced = self.has_advanced.swap(false, Relaxed);
        lock(&self.open).keys().take_while(|_| has_advanced).cloned().collect()
    }

    async fn sizes(&self, table: &str) -> &Sizes {
        let sample = async || {
            let samples = rows::samples(&self.reads, table).await;
            let unknown = |error| tracing::warn!("the backfill cannot tell its progress: {error}");
            Sizes::new(samples.map_err(unknown).unwrap_or_default())
        };
        self.sizes.get_or_init(sample).await
    }

    /// When the next row may go, if that is not now.
    fn next_slot(&self) -> Option<Instant> {
        let (interval, due) = self.pace.as_ref()?;
        let (now, mut due) = (Instant::now(), lock(due));
        *due = (*due).max(now.checked_sub(BURST).unwrap_or(now)) + *interval;
        Some(*due).filter(|due| *due > now)
    }
}

/// Counts a range as open for as long as it lives.
struct Presence<R, E>(Arc<Backfills<R, E>>, KeyRange);

impl<R, E> Drop for Presence<R, E> {
    fn drop(&mut self) {
        let mut open = lock(&self.0.open);
        match open.get_mut(&self.1) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(open.remove(&self.1)),
        }
    }
}

struct Scan<R: Reads, E> {
    presence: Presence<R, E>,
    request: Request,
    stage: Stage,
    rows: Rows<R>,
    count: u64,
    estimate: Estimate,
    head: Head,
}

enum Stage {
    Waiting {
        /// Also gives the time at which the watermark let the scan begin.
        turn: BoxFuture<'static, Result<(OwnedSemaphorePermit, Timestamp), StreamError>>,
        /// What is stored meanwhile.
        token: String,
        /// How long until the next heartbeat.
        patience: Duration,
    },
    Reading {
        _permit: OwnedSemaphorePermit,
    },
    Over,
}

impl<R: Reads, E: Environment> Scan<R, E> {
    async fn begin(
        presence: Presence<R, E>,
        source: impl Source,
        request: Request,
        Place { after, estimate }: Place,
    ) -> Result<Self, StreamError> {
        let Presence(shared, range) = &presence;
        let sizes = shared.sizes(&request.table).await;
        let began = estimate.map(|it| it.began);
        let estimate = estimate.unwrap_or_else(|| Estimate {
            began: shared.clock.now(),
            bytes_left: sizes.within(range),
            table_bytes: sizes.within(&KeyRange::ALL),
        });
        let head = Head::new(shared.edition, &request.cursor, estimate);

        let (turns, is_new, probe) = (shared.turns.clone(), after.is_none(), request.clone());
        let clock = shared.clock.clone();
        let turn = async move {
            if let (true, Cursor::Time(start)) = (is_new, &probe.cursor) {
                await_watermark(&source, &probe, *start).await?;
            }
            let began = began.unwrap_or_else(|| clock.now());
            Ok((turns.acquire_owned().await.expect("the semaphore is never closed"), began))
        };
        let token = head.after(after.as_deref().unwrap_or(&[]));
        let stage = Stage::Waiting { turn: turn.boxed(), token, patience: Duration::ZERO };

        let (keys, newest_of) = (Keys::Range(range.clone()), shared.settings.cells());
        let rows =
            Rows::new(shared.reads.clone(), &request.table, Query { keys, after, newest_of })?;
        Ok(Self { presence, request, stage, rows, count: 0, estimate, head })
    }

    /// A scan leaves its range's watermark where it was, since a position keeps the highest.
    async fn next(&mut self) -> Result<Option<Record>, StreamError> {
        let (shared, watermark) = (&self.presence.0, Timestamp::default());
        let heartbeat = |token| Ok(Some(Record::Heartbeat { token, watermark }));
        match &mut self.stage {
            Stage::Waiting { turn, token, patience } => {
                let patience = std::mem::replace(patience, self.request.heartbeat);
                let Ok(taken) = timeout(patience, turn).await else {
                    return heartbeat(token.clone());
                };
                let (_permit, began) = taken?;
                (self.stage, self.estimate.began) = (Stage::Reading { _permit }, began);
            }
            Stage::Reading { .. } => {}
            Stage::Over => return Ok(None),
        }
        let found = self.rows.next().await?;
        shared.has_advanced.store(true, Relaxed);
        let mut row = match found {
            // The stream may reach its end time without bringing a token.
            None => {
                self.stage = Stage::Over;
                return heartbeat(self.head.ended());
            }
            Some(Found::Row(row)) => row,
            Some(found) => {
                if let Found::TooLarge(key) = &found {
                    Box::pin(set_aside(key, &shared.settings)).await?;
                }
                return heartbeat(self.head.after(found.key()));
            }
        };
        if let Some(slot) = shared.next_slot() {
            sleep_until(slot).await;
        }
        row.kind = ChangeKind::Backfill;
        if let Cursor::Time(start) = self.request.cursor {
            row.commit_timestamp = start;
        }
        self.count_in(&row);
        Ok(Some(Record::Change { token: self.head.after(&row.row_key), change: row, watermark }))
    }

    /// The bytes that were read tell how far it is between two samples, and the samples correct that.
    fn count_in(&mut self, row: &Change) {
        let Presence(shared, range) = &self.presence;
        let value =
            |it: &Mutation| if let Mutation::SetCell { value, .. } = it { value.len() } else { 0 };
        let bytes = row.mutations.iter().map(value).sum::<usize>() as u64;
        let left = &mut self.estimate.bytes_left;
        *left = left.saturating_sub(bytes);
        self.count += 1;
        if self.count.is_multiple_of(ROWS_PER_ESTIMATE)
            && let Some(sizes) = shared.sizes.get()
        {
            let (least, most) = sizes.after(&row.row_key, range);
            *left = (*left).min(most).max(least);
            self.head = Head::new(shared.edition, &self.request.cursor, self.estimate);
        }
    }
}

/// Waits until the server says that every write before `start` has reached this cluster.
///
/// A write that came earlier by the server's clock, but after the scan, would be in neither scan nor
/// stream: one that another cluster is slow to replicate, or any if this machine's clock is ahead.
/// A stream that cannot be read also fails here, and not after hours of scanning.
async fn await_watermark(
    source: &impl Source,
    request: &Request,
    start: Timestamp,
) -> Result<(), StreamError> {
    let heartbeat = request.heartbeat.min(Duration::from_secs(1));
    let (mut waiting, mut passed) = (vec![request.range.clone()], Vec::new());
    while let Some(range) = waiting.pop() {
        if range.intersection(&request.range).is_none_or(|own| own.gaps(&passed).is_empty()) {
            continue;
        }
        let probe = Request { range: range.clone(), end_time: None, heartbeat, ..request.clone() };
        let mut records = source.open(probe);
        loop {
            match records.next().await? {
                Record::Change { watermark, .. } | Record::Heartbeat { watermark, .. } => {
                    if watermark >= start {
                        passed.push(range);
                        break;
                    }
                }
                Record::Close(Close::Moved(children)) => {
                    waiting.extend(children.into_iter().map(|child| child.range));
                    break;
                }
                Record::Close(_) => break,
            }
        }
    }
    Ok(())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
