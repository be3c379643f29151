//! What a database must offer to hold the metadata table.

#[cfg(feature = "bigtable")]
pub(crate) mod bigtable;
pub(crate) mod memory;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
#[cfg(feature = "sqlite")]
pub(crate) mod sqlite;

use std::fmt::Debug;

use async_trait::async_trait;
use braidstream_core::rows::{Row, RowKey, RowKind};

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IfAbsent {
    Create,
    Refuse,
}

/// A fresh random value on every write of a row. Unlike a counter, it does not come back when the
/// row is deleted and written again, so a delayed put cannot match by accident.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp(pub u64);

/// A row, and the stamp of the write that stored it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stamped {
    /// The row.
    pub row: Row,
    /// The stamp.
    pub stamp: Stamp,
}

/// A database that holds the rows of any number of consumers, each under its `name`.
///
/// Each call is atomic for one row, and sees every write that was answered before it began. A
/// write is durable once answered. Calls may be dropped at any point, and are not retried here.
#[async_trait]
pub trait Adapter: Debug + Send + Sync + 'static {
    /// Where the rows are, in full and without secrets.
    fn location(&self) -> &str;

    /// A number that changes when another server, which may lack the latest writes, is found in the
    /// store's place. A put or delete must fail rather than reach a server of a later epoch than the
    /// one in which it began.
    fn epoch(&self) -> u64 {
        0
    }

    /// How many checkpoints a worker should have under way at once, and how many other writes.
    fn concurrency(&self) -> usize {
        64
    }

    /// Reads one row.
    async fn get(&self, name: &str, key: &RowKey) -> Result<Option<Stamped>, Error>;

    /// Reads every row of one kind, in any order. It need not be a snapshot.
    async fn scan(&self, name: &str, kind: RowKind) -> Result<Vec<(RowKey, Stamped)>, Error>;

    /// Stores `new` if the row has the `expected` stamp, or for `None` is absent. Says if it did.
    async fn put(
        &self,
        name: &str,
        key: &RowKey,
        expected: Option<Stamp>,
        new: &Stamped,
    ) -> Result<bool, Error>;

    /// Deletes the row if it has the `expected` stamp. Says if it did.
    async fn delete(&self, name: &str, key: &RowKey, expected: Stamp) -> Result<bool, Error>;

    /// Every name that has a [`RowKind::Consumer`] row, in any order. Only listings need it.
    async fn names(&self) -> Result<Vec<String>, Error> {
        Err(Error::Refused {
            store: self.location().to_owned(),
            cause: "it cannot be listed".into(),
        })
    }

    /// Deletes the rows of one kind that make [`scan`](Self::scan) fail as [`Error::Damaged`].
    /// Without it, a consumer that has such a row cannot be reset.
    async fn discard_damaged(&self, name: &str, kind: RowKind) -> Result<(), Error> {
        self.scan(name, kind).await.map(drop)
    }
}
