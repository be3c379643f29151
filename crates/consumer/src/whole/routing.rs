//! Whether a scan that has an app profile of its own reads the stream's cluster.
//!
//! The watermark speaks only for that cluster. Another may still lack a write from before the start
//! time, which would then be in neither the scan nor the stream.

use braidstream_bigtable::rows::{Reads, Routing, failed};

use crate::{StreamError, StreamErrorKind};

/// It refuses only what is certainly wrong: an instance may have just one cluster to choose from.
pub(super) async fn check<R: Reads>(
    profile: &str,
    scans: &R,
    stream: &R,
) -> Result<(), StreamError> {
    let doubt = match tokio::join!(scans.routing(), stream.routing()) {
        (Some(Routing::Cluster(scanned)), Some(Routing::Cluster(streamed))) => {
            if scanned == streamed {
                return Ok(());
            }
            let refusal = format!(
                "the backfill's app profile {profile:?} routes to the cluster {scanned:?}, which may \
                 lack recent writes; choose one that routes to the stream's cluster {streamed:?}"
            );
            return Err(failed(StreamErrorKind::InvalidOptions, refusal));
        }
        (Some(Routing::Several), _) => "may route to any of several clusters",
        (Some(Routing::DataBoost), _) => "uses Data Boost, which can lag by 35 minutes",
        _ => "cannot be compared with the stream's, which needs bigtable.appProfiles.get",
    };
    tracing::warn!(
        "the backfill's app profile {profile:?} {doubt}; unless it reads the stream's cluster as \
         it is now, the copy can lack writes from just before the start time"
    );
    Ok(())
}
