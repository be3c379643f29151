//! A merge's deletes and inserts, sorted into the coordinator's order and handed to it.
//!
//! A step is a byte string that sorts as the coordinator needs: the partition's number, the bucket,
//! and then either a row identifier or a change's number and its row.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::{Buf, BufMut};

use super::matching::Outcome;
use super::sort::Sorter;
use super::{Progress, Spill, decode, encode};
use crate::error::Result;
use crate::rules::partition::{Partition, Spellings};
use crate::{RowId, Snapshot, Transaction, Value};

const DELETE: u8 = 0;
const INSERT: u8 = 1;
/// The partition's number, the bucket, and which of the two it is.
const HEAD_BYTES: usize = 9;
const BATCH_ROWS: usize = 4096;
const BATCH_BYTES: usize = 4 << 20;

pub(super) struct Steps {
    snapshot: Arc<Snapshot>,
    spellings: Arc<Spellings>,
    spill: Spill,
    sorter: Sorter,
    count: u64,
    /// Those of the snapshot's parts, and then the new ones.
    partitions: Vec<Partition>,
    /// Different values, such as null and an empty text, can name one partition.
    numbers_by_name: HashMap<String, usize>,
    numbers_by_values: HashMap<Vec<u8>, usize>,
}

impl Steps {
    pub(super) fn new(transaction: &Transaction, spill: &Spill) -> Self {
        let snapshot = transaction.snapshot();
        let partitions: Vec<_> = snapshot.parts.iter().map(|part| part.partition.clone()).collect();
        Self {
            snapshot,
            spellings: transaction.spellings.clone(),
            spill: spill.clone(),
            sorter: spill.sorter(),
            count: 0,
            numbers_by_name: partitions.iter().map(|p| p.name.clone()).zip(0..).collect(),
            numbers_by_values: HashMap::new(),
            partitions,
        }
    }

    pub(super) fn add(&mut self, Outcome { removed, written }: Outcome<'_>) -> Result<()> {
        for (partition, id) in removed {
            // Flipped sign bits make bytes sort like numbers.
            let mut target = Vec::with_capacity(20);
            target.put_i64(id.write_id ^ i64::MIN);
            target.put_i32(id.bucket_property ^ i32::MIN);
            target.put_i64(id.row ^ i64::MIN);
            self.push(*partition, id.bucket(), DELETE, &target, &[])?;
        }
        let Some((number, encoded)) = written else { return Ok(()) };
        let (row, table): (Vec<Value>, _) = (decode(encoded)?, self.snapshot.table());
        let (bucket, values) = (table.bucket_of(&row), &row[table.stored..]);
        let partition = self.number_of(values)?;
        self.push(partition, bucket, INSERT, &number.to_be_bytes(), encoded)
    }

    fn number_of(&mut self, values: &[Value]) -> Result<usize> {
        let encoded = encode(&values)?;
        if let Some(number) = self.numbers_by_values.get(&encoded) {
            return Ok(*number);
        }
        let (partition, _) =
            self.spellings.find(self.snapshot.table().partition_columns(), values)?;
        let number = *self.numbers_by_name.entry(partition.name.clone()).or_insert_with(|| {
            self.partitions.push(partition);
            self.partitions.len() - 1
        });
        Ok(*self.numbers_by_values.entry(encoded).or_insert(number))
    }

    fn push(
        &mut self,
        partition: usize,
        bucket: u32,
        action: u8,
        order: &[u8],
        row: &[u8],
    ) -> Result<()> {
        self.count += 1;
        let step =
            [&(partition as u32).to_be_bytes(), &bucket.to_be_bytes(), &[action][..], order, row];
        self.sorter.push(&step).map_err(|error| self.spill.failed(error))
    }

    pub(super) fn run(
        self,
        transaction: &mut Transaction,
        progress: &mut impl FnMut(Progress),
    ) -> Result<()> {
        let failed = |error| self.spill.failed(error);
        let mut steps = self.sorter.finish().map_err(failed)?.peekable();
        let mut coordinator = transaction.coordinator();
        let mut written = 0;
        while let Some(first) = steps.next() {
            let mut batch = vec![first.map_err(failed)?];
            let mut bytes = batch[0].len();
            while batch.len() < BATCH_ROWS
                && bytes < BATCH_BYTES
                && let Some(Ok(step)) = steps.next_if(|next| {
                    next.as_ref().is_ok_and(|next| next[..HEAD_BYTES] == batch[0][..HEAD_BYTES])
                })
            {
                bytes += step.len();
                batch.push(step);
            }

            let mut head = &batch[0][..];
            let (partition, bucket) = (&self.partitions[head.get_u32() as usize], head.get_u32());
            let bodies = batch.iter().map(|step| &step[HEAD_BYTES..]);
            if head.get_u8() == DELETE {
                let targets = bodies.map(|mut body| RowId {
                    write_id: body.get_i64() ^ i64::MIN,
                    bucket_property: body.get_i32() ^ i32::MIN,
                    row: body.get_i64() ^ i64::MIN,
                });
                coordinator.change(partition, &targets.collect::<Vec<_>>(), None, None)?;
            } else {
                let rows = bodies.map(|body| decode(&body[8..])).collect::<Result<Vec<_>>>()?;
                coordinator.insert_in(partition, bucket, &self.snapshot.table().batch(&rows)?)?;
            }
            written += batch.len() as u64;
            progress(Progress::Written { done: written, total: self.count });
        }
        coordinator.close()
    }
}
