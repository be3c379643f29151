//! Routes grouped and sorted records to the files of one transaction.

use std::fmt;

use arrow::array::RecordBatch;

use crate::delta::{DeltaFile, Event};
use crate::error::{Error, Result, refuse};
use crate::rules::layout::Content;
use crate::rules::order::runs;
use crate::rules::partition::Partition;
use crate::rules::row_id::MAX_BUCKETS;
use crate::{RowId, Transaction, Value};

/// Writes a transaction's inserts, updates and deletes. Get one from [`Transaction::coordinator`].
///
/// Records must come grouped by partition and bucket, because each group has one delta, and a
/// closed delta never reopens. Within a group, updates and deletes must come in ascending order
/// of [`RowId`], while inserts may come anywhere. [`Merge`](crate::Merge) does all that for you.
///
/// `partition` has one value for each partition column. `rows` has the table's data columns, by
/// name and in order; a timestamp may have any unit, or be seconds as a `Decimal128(38, 9)`.
///
/// A call is checked before any of it is written, so one that is rejected changes nothing and you
/// may carry on. After [`Error::Storage`], the transaction can only be aborted.
pub struct MutatorCoordinator<'t> {
    transaction: &'t mut Transaction,
    creates_partitions: bool,
    inserts: Option<DeltaFile>,
    deletes: Option<DeltaFile>,
}

impl Transaction {
    /// Starts writing. The groups of an earlier coordinator stay closed.
    pub fn coordinator(&mut self) -> MutatorCoordinator<'_> {
        MutatorCoordinator::new(self)
    }
}

impl<'t> MutatorCoordinator<'t> {
    fn new(transaction: &'t mut Transaction) -> Self {
        Self { transaction, creates_partitions: true, inserts: None, deletes: None }
    }

    /// Whether an insert may create its partition. By default it may.
    #[must_use]
    pub fn create_partitions(mut self, allowed: bool) -> Self {
        self.creates_partitions = allowed;
        self
    }

    /// Inserts rows into the bucket that [`Table::buckets_of`](crate::Table::buckets_of) gives
    /// them. In a table without buckets, any bucket below 4096 will do.
    ///
    /// # Errors
    ///
    /// [`Error::BucketId`], [`Error::GroupRevisited`] and [`Error::PartitionCreation`], among others.
    pub fn insert(&mut self, partition: &[Value], bucket: u32, rows: &RecordBatch) -> Result<()> {
        self.insert_in(&self.partition(partition, false)?, bucket, rows)
    }

    pub(crate) fn insert_in(
        &mut self,
        partition: &Partition,
        bucket: u32,
        rows: &RecordBatch,
    ) -> Result<()> {
        self.transaction.check()?;
        let write_id = self.transaction.write_id();
        self.check_buckets(std::iter::repeat_n(bucket, rows.num_rows()), Some(rows))?;
        if rows.num_rows() == 0 {
            return Ok(());
        }
        self.transaction.order.check_group(&partition.name, bucket)?;
        self.transaction.prepare(partition, self.creates_partitions)?;
        self.writing(|this| {
            this.enter(partition, bucket, &[])?;
            this.file(Content::Inserts, partition, bucket)?.insert(write_id, rows)
        })
    }

    /// Replaces each target by the row at the same place, under a new identifier. To move a row to
    /// another bucket or partition, delete it and insert it.
    ///
    /// # Errors
    ///
    /// [`Error::BucketId`], [`Error::RecordSequence`] and [`Error::GroupRevisited`], among others.
    pub fn update(
        &mut self,
        partition: &[Value],
        targets: &[RowId],
        rows: &RecordBatch,
    ) -> Result<()> {
        self.change(&self.partition(partition, true)?, targets, Some(rows), Some(rows))
    }

    /// Deletes the targets. If their rows are given, their buckets are checked against them.
    ///
    /// # Errors
    ///
    /// As for [`update`](Self::update).
    pub fn delete(
        &mut self,
        partition: &[Value],
        targets: &[RowId],
        rows: Option<&RecordBatch>,
    ) -> Result<()> {
        self.change(&self.partition(partition, true)?, targets, rows, None)
    }

    /// Ends the open stripes, which frees their rows' memory. Only a commit makes rows visible.
    pub fn flush(&mut self) -> Result<()> {
        self.transaction.check()?;
        self.writing(|this| {
            this.inserts.iter_mut().chain(&mut this.deletes).try_for_each(DeltaFile::end_stripe)
        })
    }

    /// Closes the open delta. If a coordinator is dropped with one open, the commit is refused.
    pub fn close(mut self) -> Result<()> {
        self.transaction.check()?;
        self.writing(Self::close_group)
    }

    pub(crate) fn change(
        &mut self,
        partition: &Partition,
        targets: &[RowId],
        checked: Option<&RecordBatch>,
        replacements: Option<&RecordBatch>,
    ) -> Result<()> {
        self.transaction.check()?;
        let by = self.transaction.write_id();
        self.check_buckets(targets.iter().map(RowId::bucket), checked)?;
        if targets.is_empty() {
            return Ok(());
        }
        self.transaction.order.check_targets(&partition.name, targets)?;
        self.transaction.prepare(partition, false)?;
        self.writing(|this| {
            let mut done = 0;
            for run in runs(targets) {
                let bucket = run[0].bucket();
                this.enter(partition, bucket, run)?;
                let events: Vec<_> = run.iter().map(|&id| Event { id, by }).collect();
                this.file(Content::Deletes, partition, bucket)?.delete(&events)?;
                if let Some(rows) = replacements {
                    let rows = rows.slice(done, run.len());
                    this.file(Content::Inserts, partition, bucket)?.insert(by, &rows)?;
                }
                done += run.len();
            }
            Ok(())
        })
    }

    /// An identifier is unique only in its partition, so with `names_rows` there must be just one.
    fn partition(&self, values: &[Value], names_rows: bool) -> Result<Partition> {
        let columns = self.transaction.table().partition_columns();
        match self.transaction.spellings.find(columns, values)? {
            (Partition { name, .. }, twins) if names_rows && !twins.is_empty() => {
                refuse!(
                    "partitions {name:?} and {:?} have the same values; use a merge",
                    twins[0].name
                )
            }
            (partition, _) => Ok(partition),
        }
    }

    fn check_buckets(
        &self,
        given: impl ExactSizeIterator<Item = u32> + Clone,
        rows: Option<&RecordBatch>,
    ) -> Result<()> {
        let table = self.transaction.table();
        if let Some(rows) = rows {
            if rows.num_rows() != given.len() {
                refuse!("got {} rows for {} row identifiers", rows.num_rows(), given.len());
            }
            let mut pairs = given.clone().zip(table.buckets_of(rows)?).enumerate();
            let misplaced = pairs.find(|(_, (given, computed))| given != computed);
            if let (Some((index, (given, computed))), Some(_)) = (misplaced, &table.bucketing) {
                return Err(Error::BucketId { index, given, computed });
            }
        }
        match given.max() {
            Some(bucket) if bucket >= MAX_BUCKETS => refuse!("there is no bucket {bucket}"),
            _ => Ok(()),
        }
    }

    /// Work that fails, or panics, may leave half of a call in the files.
    fn writing(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.transaction.damaged = true;
        work(self)?;
        self.transaction.damaged = false;
        Ok(())
    }

    fn enter(&mut self, partition: &Partition, bucket: u32, targets: &[RowId]) -> Result<()> {
        if !self.transaction.order.is_open(&partition.name, bucket) {
            self.close_group()?;
        }
        self.transaction.order.record(&partition.name, bucket, targets);
        Ok(())
    }

    fn close_group(&mut self) -> Result<()> {
        self.transaction.order.close();
        self.inserts.take().into_iter().chain(self.deletes.take()).try_for_each(DeltaFile::close)
    }

    fn file(
        &mut self,
        content: Content,
        partition: &Partition,
        bucket: u32,
    ) -> Result<&mut DeltaFile> {
        let slot = if content == Content::Deletes { &mut self.deletes } else { &mut self.inserts };
        match slot {
            Some(file) => Ok(file),
            None => Ok(slot.insert(self.transaction.create_file(content, partition, bucket)?)),
        }
    }
}

impl Drop for MutatorCoordinator<'_> {
    fn drop(&mut self) {
        self.transaction.damaged |= self.inserts.is_some() || self.deletes.is_some();
    }
}

impl fmt::Debug for MutatorCoordinator<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MutatorCoordinator").field("transaction", &self.transaction).finish()
    }
}
