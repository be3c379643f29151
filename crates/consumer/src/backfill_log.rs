//! What a worker logs of its consumer's backfill.

use std::time::{Duration, SystemTime};

use braidstream_bigtable::Client;
use braidstream_bigtable::rows::retention;
use braidstream_storage::MetadataTable;

use crate::status::Status;

const FIRST_LOOK: Duration = Duration::from_secs(15);
const LOOK_EVERY: Duration = Duration::from_secs(60);

/// Logs the progress of a backfill until it ends, and warns if it will outlast retention.
pub(crate) async fn watch(metadata: MetadataTable, client: Client, table: String) {
    tokio::time::sleep(FIRST_LOOK).await;
    loop {
        // The driver reports what is wrong with the store.
        if let Ok(status) = Status::read(metadata.store(), metadata.name()).await {
            let Some(progress) = status.backfill else { return };
            let percent = progress.fraction.map(|done| (done * 100.0) as u8);
            let seconds_left = progress.time_left.map(|left| left.as_secs());
            tracing::info!(
                percent,
                seconds_left,
                ranges_left = progress.ranges_left,
                "backfilling"
            );
            let retention = retention(&client, &table).await;
            if let Some(warning) = progress.warning(SystemTime::now().into(), retention) {
                tracing::warn!("{warning}");
            }
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}
