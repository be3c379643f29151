//! The store: handles and files, joined by the protocol.

mod driver;
mod files;
mod garbage;
mod nodes;
mod series;
mod tables;
mod values;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use braidstream_files::Location;
use futures::{StreamExt, TryStreamExt};
use tokio::task::JoinHandle;

pub use garbage::Garbage;
pub use nodes::{Layout, TableNode, TrimOptions, Trimmed};
pub use tables::CommitOptions;

use crate::Error;
use crate::format::node::Node;
use crate::handles::{self, Failure, Handles, Versioned};
use driver::Retries;
use files::Directory;
use series::{Family, Series};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const PARALLEL_READS: usize = 16;

/// Keeps values in immutable files, and swaps a small handle to the latest file of each.
///
/// Clones share their connections. Every operation needs a Tokio runtime, and may be cancelled:
/// the worst that it leaves is a file for [`collect_garbage`](Self::collect_garbage).
#[derive(Clone)]
pub struct Store {
    handles: Arc<dyn Handles>,
    files: Location,
    timeout: Duration,
    deletes: Arc<Mutex<Vec<JoinHandle<()>>>>,
}

impl Store {
    /// Opens a store.
    ///
    /// `handles` is `zk://HOSTS/ROOT`, `sqlite:PATH` or `postgres://...`. `files` is a directory,
    /// or a `file://`, `s3://`, `gs://` or `hdfs://` URL. Neither needs to be prepared.
    pub async fn open(handles: &str, files: &str) -> Result<Self, Error> {
        Self::open_at(handles, Location::open(files)?).await
    }

    /// Like [`open`](Self::open), for files whose settings do not come from the environment.
    pub async fn open_at(handles: &str, files: Location) -> Result<Self, Error> {
        let handles = handles::open(handles).await?;
        Ok(Self { handles, files, timeout: DEFAULT_TIMEOUT, deletes: Arc::default() })
    }

    /// Sets how long an operation on one table or value may take, retries included.
    /// The default is a minute.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Waits, at most for the timeout, until the files that commits have replaced are deleted.
    /// A program that exits without this may leave them to the collector.
    pub async fn finish_deletes(&self) {
        let deletes = std::mem::take(&mut *self.deletes());
        _ = tokio::time::timeout(self.timeout, futures::future::join_all(deletes)).await;
    }

    fn delete_in_background(&self, directory: Directory, names: Vec<String>) {
        let task = tokio::spawn(async move {
            if let Err(error) = directory.delete(names).await {
                let cause = std::error::Error::source(&error).map(ToString::to_string);
                tracing::warn!(cause, "{error}; it is left for garbage collection");
            }
        });
        let mut deletes = self.deletes();
        deletes.retain(|task| !task.is_finished());
        deletes.push(task);
    }

    fn deletes(&self) -> MutexGuard<'_, Vec<JoinHandle<()>>> {
        self.deletes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn decode(&self, series: &Series, json: &[u8]) -> Result<Node, Error> {
        Node::decode(json, series.table_id()).map_err(|source| Error::Unreadable {
            place: format!("the handle {} in {}", series.key(), self.handles),
            source,
        })
    }

    async fn versioned(&self, series: &Series) -> Result<Versioned, Error> {
        let key = series.key();
        self.ask(series.to_string(), || self.handles.read(&key)).await
    }

    /// Every series that has a handle or had one.
    async fn known(&self, family: Family) -> Result<BTreeSet<Series>, Error> {
        let directory = family.handle_directory();
        let ids = self.ask(format!("listing {directory}"), || self.handles.ids(directory)).await?;
        Ok(ids.iter().filter_map(|id| family.with_id(id)).collect())
    }

    /// Those of `candidates` that have a handle now.
    async fn existing(&self, candidates: BTreeSet<Series>) -> Result<Vec<Series>, Error> {
        let check = |series| async move { Ok(self.versioned(&series).await?.data.map(|_| series)) };
        let checks = futures::stream::iter(candidates).map(check).buffered(PARALLEL_READS);
        checks.try_filter_map(futures::future::ok).try_collect().await
    }

    async fn ask<T, F>(&self, subject: String, call: impl Fn() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let mut retries = Retries::default();
        let outcome = tokio::time::timeout(self.timeout, retries.insist(self, call)).await;
        outcome.unwrap_or_else(|_| Err(retries.timed_out(subject, self.timeout)))
    }
}

/// Says where the handles and the files are, without passwords.
impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} with files in {}", self.handles, self.files)
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Store({self})")
    }
}

#[cfg(all(test, feature = "sqlite"))]
mod races;
