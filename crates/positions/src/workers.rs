//! Telling the workers that run from those that have crashed, by watching their rows.

use std::collections::BTreeMap;
use std::time::Duration;

use braidstream_core::rows::WorkerRow;
use braidstream_reconcile::Leases;
use braidstream_storage::MetadataTable;
use tokio::time::Instant;

use crate::{Error, StoreError, WorkerId};

const WATCH_EVERY: Duration = Duration::from_millis(100);
/// A running worker renews its lease at least once a second.
const RENEWALS: [Duration; 25] = [Duration::from_millis(100); 25];

/// Gives the rows of the workers that have crashed.
pub async fn await_no_workers(table: &MetadataTable) -> Result<Vec<(WorkerId, WorkerRow)>, Error> {
    let (origin, mut leases) = (Instant::now(), Leases::default());
    let mut workers = table.read_workers().await?;
    let first_beats: BTreeMap<_, _> = workers.iter().map(|(id, row)| (*id, row.beat)).collect();
    if !workers.is_empty() {
        tracing::info!("waiting up to one lease, to see whether any worker is alive");
    }
    loop {
        if let Some((_, row)) =
            workers.iter().find(|(id, row)| first_beats.get(id) != Some(&row.beat))
        {
            // A report of stalls may follow the host, after a newline.
            let host = row.label.lines().next().unwrap_or_default();
            return Err(Error::workers_running(table, host));
        }
        leases.observe(origin.elapsed(), &workers);
        if leases.expired().count() == workers.len() {
            return Ok(workers);
        }
        tokio::time::sleep(WATCH_EVERY).await;
        workers = table.read_workers().await?;
    }
}

/// Whether any worker renews its lease within 2.5 seconds.
pub async fn is_anyone_alive(table: &MetadataTable) -> Result<bool, StoreError> {
    let before = table.read_workers().await?;
    for pause in RENEWALS.into_iter().filter(|_| !before.is_empty()) {
        tokio::time::sleep(pause).await;
        if table.read_workers().await?.iter().any(|worker| !before.contains(worker)) {
            return Ok(true);
        }
    }
    Ok(false)
}
