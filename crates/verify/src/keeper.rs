//! The consumer that keeps the copy: how far it has come, and what it may still lack.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use braidstream::columns::Columns;
use braidstream::status::Status;
use braidstream::{Batch, Builder, Bytes, SinkError, Store, Timestamp};
use tokio::time::{Instant, sleep};
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use crate::Error;

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// How far this machine's clock may be behind Bigtable's.
const SKEW: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub(crate) struct Keeper {
    pub(crate) store: Store,
    pub(crate) name: String,
}

/// For each key that was asked about, the places of the columns that were written to.
pub(crate) type Touched = BTreeMap<Bytes, BTreeSet<usize>>;

pub(crate) fn now() -> Timestamp {
    SystemTime::now().into()
}

impl Keeper {
    /// Another consumer's progress would prove nothing.
    pub(crate) async fn check(
        &self,
        table_name: &str,
        columns: &Columns,
        label: &str,
    ) -> Result<(), Error> {
        let Status { source, destination, .. } = Status::read(&self.store, &self.name).await?;
        if source != table_name || !destination.contains(&format!("({columns})")) {
            return Err(self.error(format!(
                "copies {source} to {destination:?}, not {table_name} to ({columns}); give the \
                 table and the columns that it runs with"
            )));
        }
        if !destination.contains(label) {
            return Err(self.error(format!(
                "keeps another copy, {destination:?}; name this one's consumer, and spell the \
                 copy as that does"
            )));
        }
        Ok(())
    }

    /// Waits until its backfill has ended and its watermark has reached `target`, but only while it
    /// runs, and not beyond `deadline`. Gives the watermark, and whether that got there.
    pub(crate) async fn catch_up(
        &self,
        target: Timestamp,
        deadline: Instant,
    ) -> Result<(Timestamp, bool), Error> {
        let (mut status, mut is_announced) = (Status::read(&self.store, &self.name).await?, false);
        while status.backfill.is_some() || status.watermark < target {
            if status.workers.is_empty() || status.has_crashed || Instant::now() >= deadline {
                return match status.backfill {
                    Some(_) => Err(self.error("has not finished its backfill; let it".into())),
                    None => Ok((status.watermark, false)),
                };
            }
            if !std::mem::replace(&mut is_announced, true) {
                tracing::info!("waiting for consumer {:?} to catch up", self.name);
            }
            sleep(LOOK_EVERY).await;
            status = Status::examine(&self.store, &self.name, Duration::ZERO).await?;
        }
        Ok((status.watermark, true))
    }

    fn error(&self, reason: String) -> Error {
        Error::Consumer { name: self.name.clone(), reason }
    }
}

/// Reads the change stream from `since` until now, and says until when that was.
pub(crate) async fn writes_since(
    since: Timestamp,
    table: Builder,
    columns: &Columns,
    keys: impl Iterator<Item = Bytes>,
) -> Result<(Touched, Timestamp), Error> {
    let until = Timestamp::from_nanos(now().max(since).as_nanos() + SKEW.as_nanos() as i64);
    let touched = Arc::new(Mutex::new(Touched::from_iter(keys.map(|key| (key, [].into())))));
    let (noted, columns) = (touched.clone(), columns.clone());
    let note = move |batch: Batch| {
        let mut noted = noted.lock().unwrap_or_else(PoisonError::into_inner);
        for change in batch.changes() {
            let Some(places) = noted.get_mut(&change.row_key) else { continue };
            for (place, mapping) in columns.mappings().iter().enumerate() {
                if change.mutations.iter().any(|mutation| mapping.is_touched_by(mutation)) {
                    // Any column can make the row appear or go.
                    places.extend([place, columns.mappings().len()]);
                }
            }
        }
        async { Ok::<_, SinkError>(()) }
    };
    let store = Store::open("memory").await.map_err(braidstream::Error::from)?;
    let consumer = table.start_time(since.min(now())).end_time(until).build(&store)?;
    // That it starts anew and joins would read as news of the user's consumer.
    consumer.run(note).with_subscriber(NoSubscriber::new()).await?;
    let touched = std::mem::take(&mut *touched.lock().unwrap_or_else(PoisonError::into_inner));
    Ok((touched, until))
}
