//! Giving a stopped consumer another destination.

use braidstream_core::rows::{ConsumerWrite, Identity, Write};
use braidstream_positions::workers::await_no_workers;
use braidstream_storage::MetadataTable;

use crate::whole::progress::share_a_scan;
use crate::{Error, WorkerId};

/// Does nothing to a consumer of another table: its worker is about to be refused.
///
/// `has_receipts` says whether the new destination has any of the crashed workers'. It is then the old
/// one at another address, or behind other filters, and can settle the whole fleet.
pub(crate) async fn reconfigure<Found: Future<Output = Result<bool, Error>>>(
    table: &MetadataTable,
    wanted: &Identity,
    has_receipts: impl FnOnce(Vec<WorkerId>) -> Found,
) -> Result<(), Error> {
    let differing = async || {
        let stored = table.read_detect_new_partitions_state().await?.map(|row| row.identity);
        Ok::<_, Error>(stored.filter(|it| it.source == wanted.source && it != wanted))
    };
    if let Some(stored) = differing().await? {
        match await_no_workers(table).await {
            // A whole fleet may restart with this flag, and another worker has been quicker.
            Err(Error::WorkersRunning { .. }) if differing().await?.is_none() => return Ok(()),
            Ok(crashed) if !crashed.is_empty() && stored.is_exactly_once() => {
                if !has_receipts(crashed.into_iter().map(|(worker, _)| worker).collect()).await? {
                    return Err(Error::unsettled(table.name()));
                }
            }
            outcome => drop(outcome?),
        }
        let destination = wanted.destination.clone();
        table.apply(&Write::Consumer(ConsumerWrite::Reconfigure { destination })).await?;
        // No refusal, since this may be the old destination at another address.
        if share_a_scan(&stored.destination, &wanted.destination) {
            tracing::warn!(
                "rows that the backfill has scanned are not delivered again; if the new \
                 destination lacks them, rewind the consumer, or start one with a new name"
            );
        }
    }
    Ok(())
}
