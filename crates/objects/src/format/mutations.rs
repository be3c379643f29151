//! The columns of a file with one record for each mutation.
//!
//! They are filled one at a time, each into buffers of its exact size.

use std::sync::Arc;

use arrow_array::builder::GenericByteBuilder;
use arrow_array::types::{BinaryType, ByteArrayType, Utf8Type};
use arrow_array::{ArrayRef, Int32Array, Int64Array, RecordBatch, TimestampMicrosecondArray};
use braidstream::SinkError;

use super::entry::Entry;
use super::{GENERATION, SEQUENCE};

pub(super) const UTC: &str = "UTC";
pub(super) const REQUIRED: bool = false;
pub(super) const NULLABLE: bool = true;

pub(super) fn batch(entries: &[Entry<'_>]) -> Result<RecordBatch, SinkError> {
    let each = || entries.iter();
    let commits = each().map(|it| it.change.commit_timestamp.as_micros());
    let commits = TimestampMicrosecondArray::from_iter_values(commits).with_timezone(UTC);
    let tiebreakers = Int32Array::from_iter_values(each().map(|it| it.change.tiebreaker));
    let clusters = each().map(|it| Some(it.change.source_cluster_id.as_str()));
    Ok(RecordBatch::try_from_iter_with_nullable([
        ("row_key", bytes::<BinaryType>(each().map(|it| Some(&*it.change.row_key))), REQUIRED),
        ("type", bytes::<Utf8Type>(each().map(|it| Some(it.kind))), REQUIRED),
        ("source_cluster_id", bytes::<Utf8Type>(clusters), REQUIRED),
        ("commit_timestamp", Arc::new(commits), REQUIRED),
        ("tiebreaker", Arc::new(tiebreakers), REQUIRED),
        ("mutation", Arc::new(Int32Array::from_iter_values(each().map(|it| it.index))), REQUIRED),
        ("op", bytes::<Utf8Type>(each().map(|it| Some(it.op))), REQUIRED),
        ("family", bytes::<Utf8Type>(each().map(|it| it.family)), NULLABLE),
        ("qualifier", bytes::<BinaryType>(each().map(|it| it.qualifier)), NULLABLE),
        ("timestamp_micros", numbers(each().map(|it| it.timestamp)), NULLABLE),
        ("start_timestamp_micros", numbers(each().map(|it| it.start)), NULLABLE),
        ("end_timestamp_micros", numbers(each().map(|it| it.end)), NULLABLE),
        ("value", bytes::<BinaryType>(each().map(|it| it.value)), NULLABLE),
        ("input", numbers(each().map(|it| it.input)), NULLABLE),
        (GENERATION, numbers(each().map(|it| Some(it.generation))), REQUIRED),
        (SEQUENCE, numbers(each().map(|it| Some(it.sequence))), REQUIRED),
    ])?)
}

fn bytes<'a, T: ByteArrayType>(
    cells: impl ExactSizeIterator<Item = Option<&'a T::Native>> + Clone,
) -> ArrayRef {
    let size = cells.clone().flatten().map(|it| AsRef::<[u8]>::as_ref(it).len()).sum();
    let mut array = GenericByteBuilder::<T>::with_capacity(cells.len(), size);
    cells.for_each(|cell| array.append_option(cell));
    Arc::new(array.finish())
}

/// Most columns are full or empty, and then need no bit set for each cell.
pub(super) fn numbers(cells: impl ExactSizeIterator<Item = Option<i64>> + Clone) -> ArrayRef {
    Arc::new(match cells.clone().flatten().count() {
        0 => Int64Array::new_null(cells.len()),
        all if all == cells.len() => Vec::from_iter(cells.map(Option::unwrap_or_default)).into(),
        _ => Int64Array::from_iter(cells),
    })
}
