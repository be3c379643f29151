//! One transaction for each batch.

#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use braidstream_acid::{self as acid, Catalog, TableName};
use braidstream_sink::{Batch, Probe, Sink, SinkError};
use tokio::time::Instant;

use crate::{Error, LakeTable, Layout};

/// From a second, doubling. Together they outlast an outage of about a minute.
const PAUSES: ExponentialBuilder = ExponentialBuilder::new().with_max_times(6);

/// Commits each batch as one transaction, and acknowledges it after the commit.
///
/// Each cell is stored with its timestamp, commit time and tiebreaker, deletes included, so that
/// a replayed or late change has no effect. Several workers may share a table.
///
/// Only whole rows (`Builder::columns`) show sums, and the older version that a delete
/// uncovers. A whole row replaces what is stored, so it is committed only while its lease holds.
#[derive(Debug)]
pub struct LakeSink {
    lake: Arc<LakeTable>,
    /// Tells tables of one name in different catalogs apart.
    location: String,
    interval: Duration,
    last_commit: Option<Instant>,
}

impl LakeSink {
    /// Creates the table, or checks that it was made for this layout. This blocks.
    pub fn open(catalog: Catalog, name: TableName, layout: Layout) -> Result<Self, Error> {
        let layout = layout.checked()?;
        // Creating also fails if another worker is ahead of us.
        if let Err(acid::Error::NoSuchTable(_)) = catalog.table(&name)
            && let Err(error) = catalog.create_table(&name, &layout.table()?)
        {
            catalog.table(&name).map_err(|_| error)?;
        }
        let location = catalog.location(&name)?;
        let lake = Arc::new(LakeTable::with(catalog, name, layout)?);
        Ok(Self { lake, location, interval: Duration::from_secs(1), last_commit: None })
    }

    /// The least time between commits, during which changes gather. The default is one second.
    #[must_use]
    pub fn commit_interval(mut self, interval: Duration) -> Self {
        self.interval = interval;
        self
    }
}

impl Sink for LakeSink {
    async fn write(&mut self, batch: Batch) -> Result<(), SinkError> {
        let lease = batch.lease().clone();
        let changes: Arc<[_]> =
            batch.into_changes().filter(|c| self.lake.layout.concerns(c)).collect();
        if changes.is_empty() {
            return Ok(());
        }
        if let Some(last) = self.last_commit {
            tokio::time::sleep(self.interval.saturating_sub(last.elapsed())).await;
        }
        // A commit outlives this future, which a stop may drop before it releases the partitions.
        let (mut pauses, awaited) = (PAUSES.build(), Arc::new(lease));
        loop {
            let (lake, changes) = (self.lake.clone(), changes.clone());
            let lease = Arc::downgrade(&awaited);
            let is_wanted = move || lease.upgrade().is_some_and(|lease| lease.check().is_ok());
            match tokio::task::spawn_blocking(move || lake.commit_if(&changes, is_wanted)).await? {
                Ok(false) => awaited.check()?,
                // Even after a commit with no answer, since a repeat has no effect.
                Err(Error::Table(error))
                    if may_pass(&error)
                        && let Some(pause) = pauses.next() =>
                {
                    tracing::warn!("will try the batch again: {error}");
                    tokio::time::sleep(pause).await;
                }
                outcome => {
                    self.last_commit = Some(Instant::now());
                    return Ok(outcome.map(drop)?);
                }
            }
        }
    }

    /// Opening it has read the table, and checked its columns.
    async fn probe(&mut self) -> Result<Probe, SinkError> {
        Ok(Probe::Ready(format!("the table in {} fits the columns", self.location)))
    }

    fn destination(&self) -> String {
        format!("acid:{} at {} ({})", self.lake.name, self.location, self.lake.layout.0)
    }
}

fn may_pass(error: &acid::Error) -> bool {
    use acid::Error::*;
    matches!(
        error,
        Locked { .. } | Aborted(_) | CommitUnknown { .. } | Catalog { .. } | Storage { .. }
    )
}
