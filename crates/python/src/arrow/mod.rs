//! A batch as Arrow columns, and the capsules in which other libraries take them.

mod mutations;
mod rows;

use std::sync::Arc;

use arrow_array::builder::{LargeBinaryBuilder, LargeStringBuilder};
use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema};
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchIterator, StructArray};
use arrow_schema::ArrowError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

pub(crate) use self::mutations::mutations;
pub(crate) use self::rows::rows;
use crate::errors::Error;

/// The schema and the array. A capsule releases what it holds, unless its reader has moved it out.
pub(crate) fn export_array(
    py: Python<'_>,
    batch: RecordBatch,
) -> PyResult<(Bound<'_, PyCapsule>, Bound<'_, PyCapsule>)> {
    let schema = FFI_ArrowSchema::try_from(&*batch.schema()).map_err(failed)?;
    let array = FFI_ArrowArray::new(&StructArray::from(batch).into_data());
    Ok((
        PyCapsule::new_with_value(py, schema, c"arrow_schema")?,
        PyCapsule::new_with_value(py, array, c"arrow_array")?,
    ))
}

pub(crate) fn export_stream(py: Python<'_>, batch: RecordBatch) -> PyResult<Bound<'_, PyCapsule>> {
    let schema = batch.schema();
    let stream = FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new([Ok(batch)], schema)));
    PyCapsule::new_with_value(py, stream, c"arrow_array_stream")
}

fn failed(error: ArrowError) -> PyErr {
    Error::new_err(format!("cannot put the batch into Arrow: {error}"))
}

/// Takes each column's name, its values, and whether it may hold nulls.
fn record_batch<'a>(
    columns: impl IntoIterator<Item = (&'a str, ArrayRef, bool)>,
) -> PyResult<RecordBatch> {
    RecordBatch::try_from_iter_with_nullable(columns).map_err(failed)
}

/// With 64-bit offsets, since a key that is repeated for each mutation can outgrow 2 GiB.
fn binary<'a>(values: impl ExactSizeIterator<Item = Option<&'a [u8]>> + Clone) -> ArrayRef {
    let bytes = values.clone().flatten().map(<[u8]>::len).sum();
    let mut column = LargeBinaryBuilder::with_capacity(values.len(), bytes);
    column.extend(values);
    Arc::new(column.finish())
}

fn text<'a>(values: impl ExactSizeIterator<Item = Option<&'a str>> + Clone) -> ArrayRef {
    let bytes = values.clone().flatten().map(str::len).sum();
    let mut column = LargeStringBuilder::with_capacity(values.len(), bytes);
    column.extend(values);
    Arc::new(column.finish())
}
