//! One write to one table: all of it becomes visible, or none.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;

use crate::catalog::Session;
use crate::delta::{DeltaFile, mark_layer};
use crate::directory::Directory;
use crate::error::{Error, Result};
use crate::rules::layout::{Content, delta_name};
use crate::rules::order::Order;
use crate::rules::partition::{Partition, Spellings};
use crate::snapshot::Part;
use crate::{Catalog, Snapshot, Table, TableName};

/// An open transaction, which holds its table's write lock. Dropping it aborts it.
///
/// Get one from [`Catalog::begin`](crate::Catalog::begin).
pub struct Transaction {
    snapshot: Arc<Snapshot>,
    session: Box<dyn Session>,
    catalog: Catalog,
    name: TableName,
    write_id: i64,
    partitions: HashMap<String, Target>,
    pub(crate) spellings: Arc<Spellings>,
    /// The places of the data columns in the key of the merge that is written, if one is.
    pub(crate) merge_key: Option<Vec<usize>>,
    pub(crate) order: Order,
    /// Whether the files may lack records that were accepted.
    pub(crate) damaged: bool,
    ended: bool,
}

struct Target {
    directory: Directory,
    announced: bool,
    written: BTreeSet<Content>,
}

impl Target {
    fn new(directory: Directory) -> Self {
        Self { directory, announced: false, written: BTreeSet::new() }
    }
}

impl Catalog {
    /// Opens a transaction, waits for the table's write lock and takes a write id.
    pub fn begin(&self, name: &TableName) -> Result<Transaction> {
        let (snapshot, session) = self.session(name)?;
        Transaction::new(self.clone(), name.clone(), snapshot, session)
    }
}

impl Transaction {
    fn new(
        catalog: Catalog,
        name: TableName,
        snapshot: Snapshot,
        session: Box<dyn Session>,
    ) -> Result<Self> {
        let (mut partitions, mut spellings) = (HashMap::new(), Spellings::default());
        for Part { partition, values, directory, .. } in &snapshot.parts {
            partitions.insert(partition.name.clone(), Target::new(directory.clone()));
            spellings.add(snapshot.table().partition_columns(), values, partition);
        }
        let this = Self {
            snapshot: snapshot.into(),
            write_id: session.write_id(),
            session,
            catalog,
            name,
            partitions,
            spellings: spellings.into(),
            merge_key: None,
            order: Order::default(),
            damaged: false,
            ended: false,
        };
        this.table().check_writable().map(|()| this)
    }

    /// The table as it was when the lock was granted, without this transaction's own changes.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.clone()
    }

    /// The table's definition.
    pub fn table(&self) -> &Table {
        self.snapshot.table()
    }

    /// The write id, which is part of the identifier of each row that this transaction inserts.
    pub fn write_id(&self) -> i64 {
        self.write_id
    }

    /// Makes the changes visible, and gives up the lock.
    ///
    /// After a [`Merge`](crate::Merge), the embedded catalog then compacts the partitions that have
    /// passed the table's thresholds. If that fails, it is logged, and the commit stands.
    pub fn commit(mut self) -> Result<()> {
        self.check()?;
        let outcome = self.session.commit();
        // Files that may be committed must stay.
        self.ended = matches!(outcome, Ok(()) | Err(Error::CommitUnknown { .. }));
        let (catalog, name) = (self.catalog.clone(), self.name.clone());
        let was_merge = self.merge_key.is_some();
        drop(self);
        if outcome.is_ok() && was_merge {
            catalog.compact_if_due(&name);
        }
        outcome
    }

    /// Removes the files that were written, and gives up the lock.
    pub fn abort(mut self) -> Result<()> {
        self.undo()
    }

    fn undo(&mut self) -> Result<()> {
        self.ended = true;
        let removed = self.partitions.values().try_for_each(|target| {
            let mut names =
                target.written.iter().map(|content| delta_name(*content, self.write_id));
            names.try_for_each(|name| target.directory.join(&name)?.remove())
        });
        self.session.abort().and(removed)
    }

    /// Fails if the transaction can no longer commit.
    pub(crate) fn check(&self) -> Result<()> {
        if self.damaged {
            return Err(Error::Aborted("a write failed, or a coordinator was not closed".into()));
        }
        self.catalog.options.check_stop()?;
        self.session.check()
    }

    /// Makes sure that the partition exists, and that the catalog expects files in it.
    pub(crate) fn prepare(&mut self, partition: &Partition, may_create: bool) -> Result<()> {
        if may_create && !self.partitions.contains_key(&partition.name) {
            let directory = self.session.create_partition(partition).map_err(|error| {
                Error::PartitionCreation { partition: partition.name.clone(), source: error.into() }
            })?;
            self.partitions.insert(partition.name.clone(), Target::new(directory));
        }
        let target = target(&mut self.partitions, partition)?;
        if !target.announced {
            self.session.announce(partition)?;
            target.announced = true;
        }
        Ok(())
    }

    pub(crate) fn create_file(
        &mut self,
        content: Content,
        partition: &Partition,
        bucket: u32,
    ) -> Result<DeltaFile> {
        let target = target(&mut self.partitions, partition)?;
        let layer = target.directory.join(&delta_name(content, self.write_id))?;
        if target.written.insert(content) {
            mark_layer(&layer)?;
        }
        let key = self.merge_key.as_deref().filter(|_| content != Content::Deletes);
        DeltaFile::create(self.snapshot.table(), &layer, content, bucket, key.unwrap_or_default())
    }
}

fn target<'a>(
    all: &'a mut HashMap<String, Target>,
    partition: &Partition,
) -> Result<&'a mut Target> {
    all.get_mut(&partition.name).ok_or_else(|| Error::NoSuchPartition(partition.name.clone()))
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if !self.ended
            && let Err(error) = self.undo()
        {
            tracing::warn!(
                "write id {} stays invisible, but was not cleaned up: {error}",
                self.write_id
            );
        }
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").field("write_id", &self.write_id).finish_non_exhaustive()
    }
}
