//! How long a store may take.

use std::time::Duration;

use crate::Error;

pub(crate) const ROW_DEADLINE: Duration = Duration::from_secs(10);
pub(crate) const SCAN_DEADLINE: Duration = Duration::from_secs(60);

pub(crate) async fn within<T>(
    store: &str,
    deadline: Duration,
    request: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    tokio::time::timeout(deadline, request).await.map_err(|_| Error::Unavailable {
        store: store.to_owned(),
        cause: format!("no answer in {} s", deadline.as_secs()),
    })?
}

/// Gives a step of opening a store on a server its deadline.
#[cfg(any(feature = "postgres", feature = "bigtable"))]
pub(crate) async fn opening<T>(
    store: &str,
    step: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    within(store, Duration::from_secs(60), step).await
}
