//! What a consumer is doing, as far as its store knows.

use std::time::{Duration, SystemTime};

use braidstream_core::rows::{ConsumerStage, Holder, RowKey};
use braidstream_positions::workers::is_anyone_alive;
use braidstream_reconcile::{Standing, Survey};

use crate::stall::Label;
pub use crate::stall::{Stall, WaitsFor};
pub use crate::whole::progress::BackfillProgress;
use crate::{Error, Failure, Generation, KeyRange, Store, Timestamp, WorkerId};

/// Well above the two minutes by which Bigtable's watermark normally lags.
pub(crate) const STALL_AFTER: Duration = Duration::from_secs(300);

/// One reading of a consumer's rows. It is no snapshot: a position that was moving may be missed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    /// The full name of the table that it reads.
    pub source: String,
    /// Where it delivers.
    pub destination: String,
    /// Whether it delivers exactly once. Its positions may then trail what has been committed, by
    /// as much as the receipts of its workers say.
    pub exactly_once: bool,
    /// Whether [`examine`](Self::examine) has found that every listed worker has crashed. It looks
    /// only if keys lag, or the consumer delivers exactly once.
    pub has_crashed: bool,
    /// How far its backfill has come, until that has ended.
    pub backfill: Option<BackfillProgress>,
    /// The low watermark of the whole stream.
    pub watermark: Timestamp,
    /// The workers that have a lease. One that crashed stays until another deletes its row.
    pub workers: Vec<Worker>,
    /// The ranges that are read, or free to be, in key order.
    pub partitions: Vec<HeldPartition>,
    /// The shares that wait for the rest of a merge, in key order.
    pub parked: Vec<ParkedShare>,
    /// The ranges that are in no partition, in key order. Parked shares lie in them.
    pub gaps: Vec<KeyRange>,
    /// The keys that do not advance, in key order.
    pub stalls: Vec<Stall>,
    /// How many more stalls the workers have found than fit in their rows.
    pub unlisted_stalls: usize,
}

/// A worker with a lease.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Worker {
    /// Its id.
    pub id: WorkerId,
    /// Its host and process.
    pub label: String,
    /// How long it may stay silent.
    pub lease: Duration,
}

/// A range that is read, or free to be.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HeldPartition {
    /// Its keys.
    pub range: KeyRange,
    /// Its generation.
    pub generation: Generation,
    /// The worker that holds it, if that is one of [`Status::workers`].
    pub owner: Option<WorkerId>,
    /// The end time that it was read up to, if it has not been opened since.
    pub finished: Option<Timestamp>,
    /// The watermark at its last checkpoint.
    pub watermark: Timestamp,
}

/// One parent's part of a child that cannot open yet.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ParkedShare {
    /// Its keys.
    pub range: KeyRange,
    /// The child that it waits for.
    pub child: KeyRange,
    /// The watermark at which its parent closed.
    pub watermark: Timestamp,
}

impl Status {
    /// Like [`read`](Self::read), but it also finds the stall that nobody is left to report: if no
    /// worker is alive, every key that lags by `stall_after` waits for one.
    ///
    /// A crashed worker's row looks like a live one, so while keys lag this can take 2.5 seconds.
    pub async fn examine(store: &Store, name: &str, stall_after: Duration) -> Result<Self, Error> {
        let mut status = Self::read(store, name).await?;
        let limit = Timestamp::from(SystemTime::now()).saturating_sub(stall_after);
        let held = status.partitions.iter().filter(|it| it.finished.is_none());
        let parked = status.parked.iter().map(|it| (&it.range, it.watermark));
        let lagging =
            held.map(|it| (&it.range, it.watermark)).chain(parked).filter(|it| it.1 < limit);
        let mut unread: Vec<_> = lagging
            .map(|(range, since)| Stall {
                range: range.clone(),
                waits_for: WaitsFor::Worker,
                since,
            })
            .collect();
        if (status.exactly_once || !unread.is_empty())
            && !is_anyone_alive(&store.table(name)?).await?
        {
            status.has_crashed = !status.workers.is_empty();
            unread.sort_by(|a, b| a.range.cmp(&b.range));
            (status.stalls, status.unlisted_stalls) = (unread, 0);
        }
        Ok(status)
    }

    /// Reads the consumer `name`, with the stalls that its workers report, and changes nothing.
    pub async fn read(store: &Store, name: &str) -> Result<Self, Error> {
        let table = store.table(name)?;
        let scan = table.scan().await?;
        let consumer = match &scan.consumer {
            Some(row) if row.is_live() => row,
            Some(row) if row.stage == ConsumerStage::Resetting => {
                return Err(Error::of(&table, Failure::Reset));
            }
            // The consumer may have started just after the scan passed its row.
            None if !scan.streams.is_empty() && table.get(&RowKey::Consumer).await?.is_none() => {
                return Err(Error::of(&table, Failure::RowMissing));
            }
            _ => return Err(Error::no_such_consumer(&table)),
        };
        let has_lease = |id| scan.workers.iter().any(|(worker, _)| *worker == id);
        let survey = Survey::of(&scan);
        let (mut partitions, mut parked) = (Vec::new(), Vec::new());
        for record in survey.current() {
            let range = record.range.clone();
            match (record.standing, record.child) {
                (Standing::Held(holder, position), _) => partitions.push(HeldPartition {
                    range,
                    generation: record.generation,
                    owner: match holder {
                        Holder::Worker(id) if has_lease(id) => Some(id),
                        _ => None,
                    },
                    finished: if let Holder::Finished(end) = holder { Some(end) } else { None },
                    watermark: position.watermark,
                }),
                (Standing::Parked(bookmark), Some(child)) => {
                    parked.push(ParkedShare {
                        range,
                        child: child.clone(),
                        watermark: bookmark.watermark,
                    });
                }
                _ => {}
            }
        }
        let (mut workers, mut stalls, mut unlisted_stalls) = (Vec::new(), Vec::new(), 0);
        for (id, row) in &scan.workers {
            let label = Label::read(&row.label);
            workers.push(Worker { id: *id, label: label.host.to_owned(), lease: row.lease });
            stalls.extend(label.stalls);
            unlisted_stalls += label.unlisted;
        }
        workers.sort_by_key(|worker| worker.id);
        // Every worker reports the keys that nobody reads.
        stalls.sort_by(|a, b| (&a.range, a.since).cmp(&(&b.range, b.since)));
        stalls.dedup_by(|a, b| a.range == b.range);
        Ok(Self {
            source: consumer.identity.source.to_string(),
            destination: consumer.identity.destination.to_string(),
            exactly_once: consumer.identity.is_exactly_once(),
            has_crashed: false,
            backfill: BackfillProgress::of_survey(consumer, &survey),
            watermark: survey.watermark().unwrap_or(consumer.watermark).max(consumer.watermark),
            workers,
            partitions,
            parked,
            gaps: survey.gaps(),
            stalls,
            unlisted_stalls,
        })
    }
}
