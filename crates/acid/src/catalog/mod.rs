//! Where tables, partitions, locks and write ids are kept.

#[cfg(feature = "sqlite")]
mod embedded;
mod metastore;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::directory::Directory;
use crate::error::{Error, Result};
use crate::rules::partition::Partition;
use crate::{Compaction, Snapshot, Table, TableName};

/// A Hive metastore, or the embedded catalog. Clones share it, and threads may share one.
#[derive(Clone, Debug)]
pub struct Catalog {
    backend: Arc<dyn Backend>,
    pub(crate) options: Options,
}

/// What [`Catalog::compact`] did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Compacted {
    /// How many partitions were rewritten. A table without partitions counts as one.
    pub partitions: u64,
    /// How many directories that a compaction has replaced were removed.
    pub removed: u64,
    /// How many such directories stay for a reader. A later merge or compaction removes them.
    pub kept: u64,
    /// The numbers of the compactions that a metastore has queued, as `SHOW COMPACTIONS` has them.
    pub queued: Vec<i64>,
}

impl Catalog {
    /// The embedded catalog of a local warehouse, whose tables are at `WAREHOUSE/DB.db/TABLE`.
    /// It lives in `WAREHOUSE/_catalog`, and is created with its first table.
    #[cfg(feature = "sqlite")]
    pub fn embedded(warehouse: &str) -> Result<Self> {
        embedded::Embedded::new(warehouse, None).map(Self::new)
    }

    /// The embedded catalog in a local directory of its own, for a warehouse that may be in HDFS
    /// or a bucket.
    #[cfg(feature = "sqlite")]
    pub fn embedded_at(directory: &std::path::Path, warehouse: &str) -> Result<Self> {
        embedded::Embedded::new(warehouse, Some(directory)).map(Self::new)
    }

    /// The Hive metastore, of release 3.1 or 4, at `thrift://HOST:PORT`.
    ///
    /// It is told that we are the user in `HADOOP_USER_NAME`, or else in `USER`.
    pub fn metastore(url: &str) -> Result<Self> {
        metastore::Metastore::connect(url).map(Self::new)
    }

    fn new(backend: impl Backend + 'static) -> Self {
        let options = Options {
            lock_timeout: Duration::from_secs(600),
            heartbeat: Duration::from_secs(15),
            stop: Arc::default(),
            auto_compaction: true,
            gregorian: false,
        };
        Self { backend: Arc::new(backend), options }
    }

    /// How long to wait for another writer. The default is ten minutes.
    #[must_use]
    pub fn with_lock_timeout(mut self, timeout: Duration) -> Self {
        self.options.lock_timeout = timeout;
        self
    }

    /// How often a metastore is told that a transaction is alive. The default is 15 seconds, and
    /// it must be well below the metastore's `hive.txn.timeout`.
    #[must_use]
    pub fn with_heartbeat(mut self, interval: Duration) -> Self {
        self.options.heartbeat = interval;
        self
    }

    /// Once the flag is set, waits for locks end and transactions fail with [`Error::Aborted`].
    #[must_use]
    pub fn with_stop(mut self, flag: Arc<AtomicBool>) -> Self {
        self.options.stop = flag;
        self
    }

    /// Whether the embedded catalog compacts after a merge, when that is due. By default it does.
    #[must_use]
    pub fn with_auto_compaction(mut self, enabled: bool) -> Self {
        self.options.auto_compaction = enabled;
        self
    }

    /// Sets [`Snapshot::with_proleptic_gregorian`] for every table.
    #[must_use]
    pub fn with_proleptic_gregorian(mut self, gregorian: bool) -> Self {
        self.options.gregorian = gregorian;
        self
    }

    /// Creates a transactional ORC table, and its database if that is missing.
    pub fn create_table(&self, name: &TableName, table: &Table) -> Result<()> {
        table.check_new()?;
        self.backend.create_table(name, table)
    }

    /// A table's definition.
    pub fn table(&self, name: &TableName) -> Result<Table> {
        self.backend.table(name)
    }

    /// The URL of a table's directory.
    pub fn location(&self, name: &TableName) -> Result<String> {
        self.backend.location(name)
    }

    /// The table as it is now. Readers and writers do not wait for each other.
    pub fn read(&self, name: &TableName) -> Result<Snapshot> {
        Ok(self.backend.read(name, &self.options)?.with_proleptic_gregorian(self.options.gregorian))
    }

    /// Waits for the table's write lock, and gives the table as it is then.
    pub(crate) fn session(&self, name: &TableName) -> Result<(Snapshot, Box<dyn Session>)> {
        let (snapshot, session) = self.backend.begin(name, &self.options)?;
        Ok((snapshot.with_proleptic_gregorian(self.options.gregorian), session))
    }

    /// Compacts the table, or the partitions that [`Rows::in_partitions`](crate::Rows::in_partitions)
    /// would choose. Writers and readers go on meanwhile.
    ///
    /// The embedded catalog does the work, and then removes what no reader needs any more. A
    /// metastore is only asked to queue it for Hive.
    pub fn compact(
        &self,
        name: &TableName,
        kind: Compaction,
        partitions: &[(&str, &str)],
    ) -> Result<Compacted> {
        self.backend.compact(name, kind, partitions, &self.options)
    }

    pub(crate) fn compact_if_due(&self, name: &TableName) {
        if self.options.auto_compaction
            && let Err(error) = self.backend.compact_if_due(name, &self.options)
        {
            let cause = std::error::Error::source(&error).map(|cause| format!(": {cause}"));
            tracing::warn!(
                "{name} was changed, but not compacted: {error}{}",
                cause.unwrap_or_default()
            );
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Options {
    lock_timeout: Duration,
    heartbeat: Duration,
    stop: Arc<AtomicBool>,
    auto_compaction: bool,
    gregorian: bool,
}

impl Options {
    pub(crate) fn check_stop(&self) -> Result<()> {
        match self.stop.load(Ordering::Relaxed) {
            true => Err(Error::Aborted("it was asked to stop".into())),
            false => Ok(()),
        }
    }

    fn without_waiting(&self) -> Self {
        Self { lock_timeout: Duration::ZERO, ..self.clone() }
    }

    /// Asks for a lock until it is granted, or until the wait that began at `since` is too long.
    fn await_lock(
        &self,
        table: &TableName,
        since: Instant,
        mut is_granted: impl FnMut() -> Result<bool>,
    ) -> Result<()> {
        let mut told = false;
        while !is_granted()? {
            self.check_stop()?;
            let waited = since.elapsed();
            if waited >= self.lock_timeout {
                return Err(Error::Locked { table: table.clone(), waited });
            }
            if waited.as_secs() >= 5 && !std::mem::replace(&mut told, true) {
                tracing::info!("waiting for another writer of {table}");
            }
            std::thread::sleep(
                (waited / 10).clamp(Duration::from_millis(5), Duration::from_millis(250)),
            );
        }
        Ok(())
    }
}

trait Backend: fmt::Debug + Send + Sync {
    fn create_table(&self, name: &TableName, table: &Table) -> Result<()>;
    fn table(&self, name: &TableName) -> Result<Table>;
    fn location(&self, name: &TableName) -> Result<String>;
    fn read(&self, name: &TableName, options: &Options) -> Result<Snapshot>;
    /// The snapshot has every write that committed before the lock was granted.
    fn begin(&self, name: &TableName, options: &Options) -> Result<(Snapshot, Box<dyn Session>)>;
    fn compact(
        &self,
        name: &TableName,
        kind: Compaction,
        partitions: &[(&str, &str)],
        options: &Options,
    ) -> Result<Compacted>;

    /// Hive has an initiator of its own.
    fn compact_if_due(&self, _: &TableName, _: &Options) -> Result<()> {
        Ok(())
    }
}

/// A catalog's side of a transaction that holds the write lock.
pub(crate) trait Session: Send {
    fn write_id(&self) -> i64;
    /// Fails if the transaction is known to be lost.
    fn check(&self) -> Result<()>;
    /// Succeeds also if the partition exists.
    fn create_partition(&mut self, partition: &Partition) -> Result<Directory>;
    /// Called before the first file is written to a partition.
    fn announce(&mut self, partition: &Partition) -> Result<()>;
    /// Any error but [`Error::CommitUnknown`] means that the commit did not happen.
    fn commit(&mut self) -> Result<()>;
    fn abort(&mut self) -> Result<()>;
}
