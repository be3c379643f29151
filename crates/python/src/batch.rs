//! A batch that Python holds. Its changes become objects only as they are asked for.

use std::sync::Arc;

use arrow_array::RecordBatch;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};

use crate::arrow;
use crate::background::Unforked;
use crate::changes::Converter;
use crate::errors::UsageError;
use crate::handoff::{Contents, Shared};
use crate::watched::Watched;

#[pyclass(frozen, module = "braidstream._native")]
#[derive(Debug)]
pub(crate) struct Batch {
    contents: Arc<Contents>,
    shared: Unforked<Watched<Shared>>,
}

impl Batch {
    pub(crate) fn new(contents: Arc<Contents>, shared: Watched<Shared>) -> Self {
        Self { contents, shared: Unforked::new(shared) }
    }

    fn to_arrow(&self) -> PyResult<RecordBatch> {
        match &self.contents.rows {
            Some(rows) => arrow::rows(rows),
            None => arrow::mutations(&self.contents.batch),
        }
    }
}

#[pymethods]
impl Batch {
    fn __len__(&self) -> usize {
        self.contents.batch.len()
    }

    fn changes(&self, py: Python<'_>) -> PyResult<Changes> {
        Ok(Changes {
            contents: self.contents.clone(),
            converter: Converter::new(py)?,
            next: (0, 0),
        })
    }

    fn rows<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let untyped = || UsageError::new_err("rows() needs a consumer with columns=[...]");
        self.contents.rows.as_ref().ok_or_else(untyped)?.to_dicts(py)
    }

    fn ack(&self) -> PyResult<()> {
        let is_closed = self.shared.get()?.with(|shared| {
            shared.answer(&self.contents, Ok(()));
            shared.is_closed
        });
        if is_closed {
            return Err(UsageError::new_err(
                "the consumer is closed, so this batch will be delivered again; acknowledge it \
                 inside the with block",
            ));
        }
        Ok(())
    }

    fn has_lapsed(&self) -> PyResult<bool> {
        self.shared.get().map(|_| self.contents.batch.lease().check().is_err())
    }

    fn arrow_array<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyCapsule>, Bound<'py, PyCapsule>)> {
        arrow::export_array(py, self.to_arrow()?)
    }

    fn arrow_stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        arrow::export_stream(py, self.to_arrow()?)
    }
}

/// An iterator over a batch.
#[pyclass(module = "braidstream._native")]
#[derive(Debug)]
pub(crate) struct Changes {
    contents: Arc<Contents>,
    converter: Converter,
    /// The next change's run, and its place in that.
    next: (usize, usize),
}

#[pymethods]
impl Changes {
    fn __iter__(this: PyRef<'_, Self>) -> PyRef<'_, Self> {
        this
    }

    fn __next__<'py>(&mut self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let (run, place) = self.next;
        let Some((partition, changes)) = self.contents.batch.runs().nth(run) else {
            return Ok(None);
        };
        self.next = if place + 1 < changes.len() { (run, place + 1) } else { (run + 1, 0) };
        self.converter.change(py, &changes[place], partition.generation).map(Some)
    }
}
