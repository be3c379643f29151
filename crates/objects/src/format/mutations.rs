//! The columns of a file with one record for each mutation.

use std::sync::Arc;

use arrow_array::types::{BinaryType, ByteArrayType, Utf8Type};
use arrow_array::{
    ArrayRef, GenericByteArray, Int32Array, Int64Array, RecordBatch, TimestampMicrosecondArray,
};
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use braidstream::SinkError;

use super::entry::Entry;
use super::{CHUNK, CHUNK_BYTES, GENERATION, SEQUENCE};

pub(super) const UTC: &str = "UTC";
pub(super) const REQUIRED: bool = false;
pub(super) const NULLABLE: bool = true;

/// Some records, column by column.
#[derive(Default)]
pub(super) struct Chunk {
    row_key: Strings,
    kind: Strings,
    cluster: Strings,
    commit: Vec<i64>,
    tiebreaker: Vec<i32>,
    index: Vec<i32>,
    op: Strings,
    family: Strings,
    qualifier: Strings,
    timestamp: Numbers,
    start: Numbers,
    end: Numbers,
    value: Strings,
    input: Numbers,
    generation: Vec<i64>,
    sequence: Vec<i64>,
}

impl Chunk {
    pub(super) fn is_full(&self) -> bool {
        self.index.len() == CHUNK || self.value.bytes.len() >= CHUNK_BYTES
    }

    #[inline(always)]
    pub(super) fn push(&mut self, entry: &Entry<'_>) {
        let change = entry.change;
        self.row_key.push(Some(&change.row_key));
        self.kind.push(Some(entry.kind.as_bytes()));
        self.cluster.push(Some(change.source_cluster_id.as_bytes()));
        self.commit.push(change.commit_timestamp.as_micros());
        self.tiebreaker.push(change.tiebreaker);
        self.index.push(entry.index);
        self.op.push(Some(entry.op.as_bytes()));
        self.family.push(entry.family.map(str::as_bytes));
        self.qualifier.push(entry.qualifier);
        self.timestamp.push(entry.timestamp);
        self.start.push(entry.start);
        self.end.push(entry.end);
        self.value.push(entry.value);
        self.input.push(entry.input);
        self.generation.push(entry.generation);
        self.sequence.push(entry.sequence);
    }

    /// Leaves it empty, with room for as much again.
    pub(super) fn take(&mut self) -> Result<RecordBatch, SinkError> {
        let commits = TimestampMicrosecondArray::from(take(&mut self.commit)).with_timezone(UTC);
        Ok(RecordBatch::try_from_iter_with_nullable([
            ("row_key", self.row_key.take::<BinaryType>()?, REQUIRED),
            ("type", self.kind.take::<Utf8Type>()?, REQUIRED),
            ("source_cluster_id", self.cluster.take::<Utf8Type>()?, REQUIRED),
            ("commit_timestamp", Arc::new(commits), REQUIRED),
            ("tiebreaker", Arc::new(Int32Array::from(take(&mut self.tiebreaker))), REQUIRED),
            ("mutation", Arc::new(Int32Array::from(take(&mut self.index))), REQUIRED),
            ("op", self.op.take::<Utf8Type>()?, REQUIRED),
            ("family", self.family.take::<Utf8Type>()?, NULLABLE),
            ("qualifier", self.qualifier.take::<BinaryType>()?, NULLABLE),
            ("timestamp_micros", self.timestamp.take(), NULLABLE),
            ("start_timestamp_micros", self.start.take(), NULLABLE),
            ("end_timestamp_micros", self.end.take(), NULLABLE),
            ("value", self.value.take::<BinaryType>()?, NULLABLE),
            ("input", self.input.take(), NULLABLE),
            (GENERATION, Arc::new(Int64Array::from(take(&mut self.generation))), REQUIRED),
            (SEQUENCE, Arc::new(Int64Array::from(take(&mut self.sequence))), REQUIRED),
        ])?)
    }
}

#[derive(Default)]
struct Strings {
    bytes: Vec<u8>,
    lengths: Vec<usize>,
    valid: Vec<bool>,
}

impl Strings {
    #[inline(always)]
    fn push(&mut self, cell: Option<&[u8]>) {
        self.valid.push(cell.is_some());
        let cell = cell.unwrap_or_default();
        self.bytes.extend_from_slice(cell);
        self.lengths.push(cell.len());
    }

    fn take<T: ByteArrayType>(&mut self) -> Result<ArrayRef, SinkError> {
        let offsets = OffsetBuffer::from_lengths(self.lengths.drain(..));
        let (bytes, nulls) = (take(&mut self.bytes).into(), nulls(&mut self.valid));
        Ok(Arc::new(GenericByteArray::<T>::try_new(offsets, bytes, nulls)?))
    }
}

#[derive(Default)]
struct Numbers {
    numbers: Vec<i64>,
    valid: Vec<bool>,
}

impl Numbers {
    #[inline(always)]
    fn push(&mut self, cell: Option<i64>) {
        self.valid.push(cell.is_some());
        self.numbers.push(cell.unwrap_or_default());
    }

    fn take(&mut self) -> ArrayRef {
        Arc::new(Int64Array::new(take(&mut self.numbers).into(), nulls(&mut self.valid)))
    }
}

fn take<T>(cells: &mut Vec<T>) -> Vec<T> {
    std::mem::replace(cells, Vec::with_capacity(cells.len()))
}

fn nulls(valid: &mut Vec<bool>) -> Option<NullBuffer> {
    let nulls = valid
        .contains(&false)
        .then(|| BooleanBuffer::collect_bool(valid.len(), |at| valid[at]).into());
    valid.clear();
    nulls
}
