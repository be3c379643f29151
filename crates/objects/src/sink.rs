//! The sink: a batch in, one whole file for each of its hours out.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use braidstream::sinks::kit::Backoff;
use braidstream::{Batch, Builder, Change, ChangeKind, Probe, Sink, SinkError, Timestamp};
use braidstream_files::object_store::PutPayload;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use crate::format::Numbered;
use crate::hour::Hour;
use crate::markers::{self, Markers};
use crate::place::Place;
use crate::{Error, Format, Location};

/// Writes files in folders by date and hour, and marks each hour that the watermark has passed.
///
/// A batch is acknowledged once all its files are durable. Give each lane of a consumer a clone.
/// A location belongs to one consumer, since the markers speak of one watermark.
#[derive(Clone, Debug)]
pub struct Objects {
    place: Place,
    format: Arc<Format>,
    prefix: String,
    writer: Arc<Writer>,
}

/// What the lanes share.
#[derive(Debug)]
struct Writer {
    id: u64,
    files: AtomicU64,
    sequence: AtomicI64,
    markers: Mutex<Markers>,
}

struct File {
    hour: Hour,
    name: String,
    content: PutPayload,
}

impl Objects {
    /// A sink into `location`. Nothing is sent or created until it is used.
    pub fn new(location: &Location, format: Format) -> Result<Self, Error> {
        let id = getrandom::u64()
            .map_err(|error| Error::Invalid(format!("cannot draw a name for files: {error}")))?;
        // The counters of retries and dead letters exist from here on.
        Backoff::default();
        let writer = Writer { id, files: 0.into(), sequence: 0.into(), markers: Mutex::default() };
        Ok(Self {
            place: Place::new(location)?,
            format: format.into(),
            prefix: "changelog-".to_owned(),
            writer: writer.into(),
        })
    }

    /// What the names of files begin with; `changelog-` unless set.
    pub fn prefix(self, prefix: &str) -> Result<Self, Error> {
        let is_plain = prefix.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        if !is_plain || prefix.starts_with(['_', '.']) || prefix.len() > 100 {
            return Err(Error::Invalid(format!(
                "file names cannot begin with {prefix:?}; use up to 100 letters, digits, dots, _ \
                 and -, and no dot or _ in front, since readers pass over such files"
            )));
        }
        Ok(Self { prefix: prefix.to_owned(), ..self })
    }

    /// How long a request may take, besides a second for each MiB; 20 seconds unless set. After a
    /// timeout the next attempt gets twice as long, so that a slow link gets through.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.place.timeout = timeout;
        self
    }

    /// Has a consumer gather changes until they take `bytes` of memory, which may be up to 512 MiB,
    /// or until the oldest has waited for `age`. It gathers one file while the last is on its way.
    pub fn gather(builder: Builder, bytes: usize, age: Duration) -> Builder {
        // A stop must encode and send a full file.
        let stop = Duration::from_secs(5 + (bytes >> 23) as u64);
        let buffer = bytes.saturating_mul(2);
        builder.batch_bytes(bytes).buffer_bytes(buffer).linger(age).stop_timeout(stop)
    }

    /// The earliest hour comes first, so that a crash between two files leaves no hole in a key.
    fn encode(&self, batch: &Batch) -> Result<Vec<File>, SinkError> {
        let records = |change: &Change| change.mutations.len().max(1) as i64;
        let mut sequence =
            self.writer.sequence.fetch_add(batch.changes().map(records).sum(), Relaxed);
        let now = Timestamp::from(SystemTime::now());
        let mut hours = BTreeMap::<Hour, Vec<Numbered<'_>>>::new();
        for (partition, changes) in batch.runs() {
            let generation = partition.generation.0.try_into()?;
            for change in changes {
                let hour = hours.entry(Hour::of(filed_at(change, now))).or_default();
                hour.push(Numbered { change, generation, sequence });
                sequence += records(change);
            }
        }
        let file = |(hour, changes): (Hour, Vec<Numbered<'_>>)| {
            let first = filed_at(changes[0].change, now).as_nanos();
            let name = format!(
                "{}{}-{:016x}-{:06}.{}",
                self.prefix,
                jiff::Timestamp::from_nanosecond(first.into())?.strftime("%Y%m%dT%H%M%SZ"),
                self.writer.id,
                self.writer.files.fetch_add(1, Relaxed),
                self.format.extension(),
            );
            Ok(File { hour, name, content: self.format.encode(&changes)? })
        };
        hours.into_iter().map(file).collect()
    }

    async fn store(&self, batch: Batch) -> Result<(), SinkError> {
        let (lease, sink) = (batch.lease().clone(), self.clone());
        let (files, batch) = spawn_blocking(move || (sink.encode(&batch), batch)).await?;
        // Freeing so many small pieces takes a while, and the upload need not wait for it.
        spawn_blocking(move || drop(batch));
        for File { hour, name, content } in files? {
            self.writer.markers.lock().await.expect_file(&self.place, hour, &lease).await?;
            self.place.put(&format!("{}/{name}", hour.folder()), content, &lease).await?;
        }
        Ok(())
    }
}

/// The rows of a second backfill have no commit time, and nobody would look for them in 1970.
fn filed_at(change: &Change, now: Timestamp) -> Timestamp {
    match change.kind == ChangeKind::Backfill && change.commit_timestamp == Timestamp::default() {
        true => now,
        false => change.commit_timestamp,
    }
}

impl Sink for Objects {
    async fn write(&mut self, batch: Batch) -> Result<(), SinkError> {
        let lease = batch.lease().clone();
        // A request may outlast the lease, and the worker cannot join again until this returns.
        tokio::select! {
            biased;
            stored = self.store(batch) => stored,
            lapsed = lease.lapsed() => Err(lapsed.into()),
        }
    }

    async fn watermark(&mut self, watermark: Timestamp) -> Result<(), SinkError> {
        self.writer.markers.lock().await.pass(&self.place, Hour::of(watermark)).await
    }

    fn destination(&self) -> String {
        self.format.destination(&self.place.to_string())
    }

    async fn probe(&mut self) -> Result<Probe, SinkError> {
        let place = &self.place;
        let found = match place.probe(markers::NOTE).await? {
            Some(note) => format!("the next marker is for {}", markers::read(place, &note)?),
            None => "it has no markers yet".to_owned(),
        };
        Ok(Probe::Ready(format!("{place} can be reached, and {found}")))
    }
}
