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

use braidstream_bigtable::calls::{Calls, Resuming};
use braidstream_bigtable::rows::{self, Found, Keys, Pack, Query, Reads, Rows};
use braidstream_core::{Close, Cursor};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::pace::Pace;
use super::progress::Sizes;
use super::reader::set_aside;
use super::settings::Settings;
use super::token::{Edition, Estimate, Head, Place};
use super::{Arrivals, each, failing, routing};
use crate::ports::{Arrival, Environment, Record, Request};
use crate::{ChangeKind, KeyRange, StreamError, Timestamp};

/// How many ranges a worker scans at once. More would only share its one core.
const SCANS: usize = 4;

/// What one worker's scans share.
pub(super) struct Backfills<R, E> {
    pub(super) edition: Edition,
    settings: Settings,
    reads: R,
    clock: E,
    turns: Arc<Semaphore>,
    sizes: OnceCell<Sizes>,
    routing: OnceCell<Result<(), StreamError>>,
    pace: Option<Pace>,
    chunk_bytes: usize,
    /// How many openings of each range are scanning, or waiting to.
    open: Mutex<BTreeMap<KeyRange, usize>>,
    has_advanced: AtomicBool,
}

impl<R: Reads, E: Environment> Backfills<R, E> {
    pub(super) fn new(
        settings: Settings,
        rate: Option<NonZeroU32>,
        chunk_bytes: usize,
        reads: R,
        clock: E,
    ) -> Self {
        Self {
            edition: settings.edition(),
            settings,
            reads,
            clock,
            turns: Arc::new(Semaphore::new(SCANS)),
            sizes: OnceCell::new(),
            routing: OnceCell::new(),
            pace: rate.map(Pace::new),
            chunk_bytes,
            open: Mutex::default(),
            has_advanced: AtomicBool::new(false),
        }
    }

    /// The rows of the request's range from `place` on, with heartbeats while it waits its turn.
    pub(super) fn scan(self: Arc<Self>, source: R, request: Request, place: Place) -> Arrivals {
        *lock(&self.open).entry(request.range.clone()).or_default() += 1;
        let presence = Presence(self, request.range.clone());
        let scan = Scan::begin(presence, source, request, place).map(|scan| match scan {
            Ok(scan) => stream::try_unfold(scan, |mut scan| async move {
                Ok(scan.next().await?.map(|arrival| (arrival, scan)))
            })
            .boxed(),
            Err(error) => failing(error),
        });
        scan.flatten_stream().boxed()
    }

    /// The ranges that scan or wait to, if any scan has advanced since the last call.
    pub(super) fn advancing(&self) -> BTreeSet<KeyRange> {
        let has_advanced = self.has_advanced.swap(false, Relaxed);
        lock(&self.open).keys().take_while(|_| has_advanced).cloned().collect()
    }

    async fn check_routing(&self, stream: &R) -> Result<(), StreamError> {
        let backfill = self.settings.backfill.as_ref();
        let Some(profile) = backfill.and_then(|it| it.app_profile.as_ref()) else { return Ok(()) };
        self.routing.get_or_init(|| routing::check(profile, &self.reads, stream)).await.clone()
    }

    async fn sizes(&self, table: &str) -> &Sizes {
        let sample = async || {
            let samples = rows::samples(&self.reads, table).await;
            let unknown = |error| tracing::warn!("the backfill cannot tell its progress: {error}");
            Sizes::new(samples.map_err(unknown).unwrap_or_default())
        };
        self.sizes.get_or_init(sample).await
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
    /// Those that have been read, and not yet given.
    rest: Option<Pack>,
    estimate: Estimate,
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
        source: R,
        request: Request,
        Place { after, estimate }: Place,
    ) -> Result<Self, StreamError> {
        let Presence(shared, range) = &presence;
        shared.check_routing(&source).await?;
        let sizes = shared.sizes(&request.table).await;
        let began = estimate.map(|it| it.began);
        let estimate = estimate.unwrap_or_else(|| Estimate {
            began: shared.clock.now(),
            bytes_left: sizes.within(range),
            table_bytes: sizes.within(&KeyRange::ALL),
        });

        let (turns, is_new, probe) = (shared.turns.clone(), after.is_none(), request.clone());
        let clock = shared.clock.clone();
        let turn = async move {
            if let (true, Cursor::Time(start)) = (is_new, &probe.cursor) {
                await_watermark(&source, &probe, *start).await?;
            }
            let began = began.unwrap_or_else(|| clock.now());
            Ok((turns.acquire_owned().await.expect("the semaphore is never closed"), began))
        };
        let head = Head::new(shared.edition, &request.cursor, estimate);
        let token = head.after(after.as_deref().unwrap_or(&[]));
        let stage = Stage::Waiting { turn: turn.boxed(), token, patience: Duration::ZERO };

        let (keys, newest_of) = (Keys::Range(range.clone()), shared.settings.cells());
        let rows =
            Rows::new(shared.reads.clone(), &request.table, Query { keys, after, newest_of })?;
        Ok(Self { presence, request, stage, rows, rest: None, estimate })
    }

    /// A scan leaves its range's watermark where it was, since a position keeps the highest.
    async fn next(&mut self) -> Result<Option<Arrival>, StreamError> {
        let (shared, watermark) = (&self.presence.0, Timestamp::default());
        let heartbeat = |token| Ok(Some(Arrival::Record(Record::Heartbeat { token, watermark })));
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
        let found = match self.rest.take() {
            Some(rest) => Some(Found::Rows(rest)),
            None => self.rows.next().await?,
        };
        shared.has_advanced.store(true, Relaxed);
        let mut pack = match found {
            // The stream may reach its end time without bringing a token.
            None => {
                self.stage = Stage::Over;
                return heartbeat(self.head().ended());
            }
            Some(Found::Rows(pack)) => pack,
            Some(Found::TooLarge(key)) => {
                set_aside(&key, &shared.settings).await?;
                return heartbeat(self.head().after(&key));
            }
            Some(Found::Passed(key)) => return heartbeat(self.head().after(&key)),
        };
        let most_rows = shared.pace.as_ref().map_or(usize::MAX, Pace::step);
        self.rest = pack.split_off(most_rows, shared.chunk_bytes);
        if let Some(pace) = &shared.pace {
            pace.admit(pack.rows().len()).await;
        }
        pack.kind = ChangeKind::Backfill;
        if let Cursor::Time(start) = self.request.cursor {
            pack.commit_timestamp = start;
        }
        // The bytes that were read tell how far it is between two samples, and the samples correct that.
        let sizes = shared.sizes(&self.request.table).await;
        let (least, most) = sizes.after(pack.last_key(), &self.request.range);
        let left = self.estimate.bytes_left.saturating_sub(pack.bytes() as u64);
        self.estimate.bytes_left = left.min(most).max(least);
        let token = self.head().after(pack.last_key());
        Ok(Some(Arrival::Rows(pack, token)))
    }

    fn head(&self) -> Head {
        Head::new(self.presence.0.edition, &self.request.cursor, self.estimate)
    }
}

/// Waits until the server says that every write before `start` has reached this cluster.
///
/// A write that came earlier by the server's clock, but after the scan, would be in neither scan nor
/// stream: one that another cluster is slow to replicate, or any if this machine's clock is ahead.
/// A stream that cannot be read also fails here, and not after hours of scanning.
async fn await_watermark(
    source: &impl Calls,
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
        let mut records = each(Resuming::new(source.clone(), probe));
        while let Some(record) = records.next().await {
            match record? {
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
