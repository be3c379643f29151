//! The stores of handles: small values that change only by compare-and-set.

#[cfg(feature = "postgres")]
mod postgres;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod row;
#[cfg(feature = "sqlite")]
mod sqlite;
#[cfg(feature = "zookeeper")]
mod zookeeper;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;

use crate::Error;
use crate::error::Cause;
use crate::protocol::Version;

/// Where a handle is: `DIRECTORY/ID/LEAF`. The directory starts with a slash.
#[derive(Clone, Debug)]
pub(crate) struct Key {
    pub(crate) directory: &'static str,
    pub(crate) id: String,
    pub(crate) leaf: &'static str,
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.directory, self.id, self.leaf)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Versioned {
    pub(crate) version: Version,
    pub(crate) data: Option<Vec<u8>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Change<'a> {
    Set(&'a [u8]),
    /// Holds the data that is there, if any.
    Bump(Option<&'a [u8]>),
    Remove,
}

#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) cause: Cause,
    /// Trying again may help. A write that fails like this may have happened.
    pub(crate) is_transient: bool,
}

impl Failure {
    pub(crate) fn permanent(cause: impl Into<Cause>) -> Self {
        Self { cause: cause.into(), is_transient: false }
    }

    pub(crate) fn in_store(self, store: &dyn Handles) -> Error {
        Error::Handles { store: store.to_string(), source: self.cause }
    }
}

/// `Display` gives the store's URL without its password.
#[async_trait]
pub(crate) trait Handles: fmt::Display + Send + Sync {
    /// Sees every write that finished before the call.
    async fn read(&self, key: &Key) -> Result<Versioned, Failure>;

    /// Tells whether the handle was at `expected`, and so has changed.
    async fn write(
        &self,
        key: &Key,
        expected: Version,
        change: Change<'_>,
    ) -> Result<bool, Failure>;

    /// Every id in `directory` that has a handle or had one, and perhaps others, in any order.
    async fn ids(&self, directory: &str) -> Result<Vec<String>, Failure>;
}

/// Reaches a server once, so that a wrong address fails now and not at a deadline.
pub(crate) async fn open(url: &str) -> Result<Arc<dyn Handles>, Error> {
    let reason = match url.split_once(':').unwrap_or_default() {
        #[cfg(feature = "zookeeper")]
        ("zk", rest) => return Ok(Arc::new(zookeeper::ZooKeeper::open(rest).await?)),
        #[cfg(feature = "sqlite")]
        ("sqlite", path) => return Ok(Arc::new(sqlite::Sqlite::open(path)?)),
        #[cfg(feature = "postgres")]
        ("postgres" | "postgresql", _) => {
            return Ok(Arc::new(postgres::Postgres::open(url).await?));
        }
        (scheme, _) if ["zk", "sqlite", "postgres", "postgresql"].contains(&scheme) => {
            format!("this build lacks the cargo feature for {scheme}:")
        }
        _ => "give zk://HOSTS/ROOT, sqlite:PATH or postgres://USER@HOST/DATABASE".to_owned(),
    };
    Err(Error::Url { reason })
}
