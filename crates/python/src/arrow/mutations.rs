//! Changes as a table of their mutations.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array, Int64Array, RecordBatch, TimestampMicrosecondArray};
use braidstream::{AggregateInput, Batch, Change, Mutation};
use pyo3::PyResult;

use super::{binary, record_batch, text};
use crate::changes::type_name;
use crate::errors::unknown;

/// One mutation, with the fields that only some kinds have.
struct Row<'a> {
    change: &'a Change,
    change_index: i64,
    generation: i64,
    kind: &'static str,
    mutation: &'a Mutation,
    op: &'static str,
    value: Option<&'a [u8]>,
    int_value: Option<i64>,
    timestamp: Option<i64>,
    deleted: (Option<i64>, Option<i64>),
}

impl<'a> Row<'a> {
    fn new(change: &'a Change, place: (i64, i64), mutation: &'a Mutation) -> PyResult<Self> {
        let (mut value, mut int_value, mut timestamp, mut deleted) = Default::default();
        let op = match mutation {
            Mutation::SetCell { value: bytes, timestamp_micros, .. } => {
                (value, timestamp) = (Some(&bytes[..]), Some(*timestamp_micros));
                "set_cell"
            }
            Mutation::DeleteFromColumn { start_timestamp_micros, end_timestamp_micros, .. } => {
                deleted = (Some(*start_timestamp_micros), *end_timestamp_micros);
                "delete_from_column"
            }
            Mutation::DeleteFromFamily { .. } => "delete_from_family",
            Mutation::DeleteFromRow => "delete_from_row",
            Mutation::AddToCell(_) => "add_to_cell",
            Mutation::MergeToCell(_) => "merge_to_cell",
            other => return Err(unknown(other)),
        };
        if let Mutation::AddToCell(cell) | Mutation::MergeToCell(cell) = mutation {
            timestamp = Some(cell.timestamp_micros);
            match &cell.input {
                AggregateInput::Int(number) => int_value = Some(*number),
                AggregateInput::Bytes(bytes) => value = Some(&bytes[..]),
                AggregateInput::Null => {}
                other => return Err(unknown(other)),
            }
        }
        let ((change_index, generation), kind) = (place, type_name(change.kind)?);
        Ok(Self {
            change,
            change_index,
            generation,
            kind,
            mutation,
            op,
            value,
            int_value,
            timestamp,
            deleted,
        })
    }
}

/// One row for each mutation.
pub(crate) fn mutations(batch: &Batch) -> PyResult<RecordBatch> {
    let changes = batch.runs().flat_map(|(partition, changes)| {
        changes.iter().map(|change| (partition.generation.0.cast_signed(), change))
    });
    let mut rows = Vec::with_capacity(batch.len());
    for (index, (generation, change)) in (0..).zip(changes) {
        for mutation in &change.mutations {
            rows.push(Row::new(change, (index, generation), mutation)?);
        }
    }
    let rows = || rows.iter();
    let tiebreakers = Int32Array::from_iter_values(rows().map(|it| it.change.tiebreaker));
    record_batch([
        ("row_key", binary(rows().map(|it| Some(&it.change.row_key[..]))), false),
        ("type", text(rows().map(|it| Some(it.kind))), false),
        ("commit_timestamp", commit_times(rows().map(|it| it.change)), false),
        ("source_cluster_id", text(rows().map(|it| Some(&*it.change.source_cluster_id))), false),
        ("tiebreaker", Arc::new(tiebreakers), false),
        ("generation", numbers(rows().map(|it| it.generation)), false),
        ("change_index", numbers(rows().map(|it| it.change_index)), false),
        ("op", text(rows().map(|it| Some(it.op))), false),
        ("family", text(rows().map(|it| it.mutation.family())), true),
        ("qualifier", binary(rows().map(|it| it.mutation.qualifier().map(|it| &it[..]))), true),
        ("value", binary(rows().map(|it| it.value)), true),
        ("int_value", optional(rows().map(|it| it.int_value)), true),
        ("timestamp_micros", optional(rows().map(|it| it.timestamp)), true),
        ("start_timestamp_micros", optional(rows().map(|it| it.deleted.0)), true),
        ("end_timestamp_micros", optional(rows().map(|it| it.deleted.1)), true),
    ])
}

fn numbers(values: impl Iterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from(Vec::from_iter(values)))
}

/// Most of these columns are all null, or not at all.
fn optional(values: impl ExactSizeIterator<Item = Option<i64>> + Clone) -> ArrayRef {
    match values.clone().flatten().count() {
        0 => Arc::new(Int64Array::new_null(values.len())),
        all if all == values.len() => numbers(values.map(Option::unwrap_or_default)),
        _ => Arc::new(Int64Array::from_iter(values)),
    }
}

/// In microseconds, which is all that `datetime` and DuckDB can hold.
fn commit_times<'a>(changes: impl Iterator<Item = &'a Change>) -> ArrayRef {
    let micros = changes.map(|change| change.commit_timestamp.as_micros());
    Arc::new(TimestampMicrosecondArray::from_iter_values(micros).with_timezone("UTC"))
}
