//! Between the library's changes and the classes of `_changes.py`.

use braidstream::{Aggregate, AggregateInput, Bytes, Change, ChangeKind, Generation, Mutation};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyList, PyString};

use crate::errors::unknown;

/// As in the lines that `tail` writes.
pub(crate) fn type_name(kind: ChangeKind) -> PyResult<&'static str> {
    braidstream::sinks::kit::type_name(kind).map_err(|_| unknown(kind))
}

#[derive(Debug, FromPyObject)]
struct Classes {
    #[pyo3(attribute("Change"))]
    change: Py<PyAny>,
    #[pyo3(attribute("SetCell"))]
    set_cell: Py<PyAny>,
    #[pyo3(attribute("DeleteFromColumn"))]
    delete_from_column: Py<PyAny>,
    #[pyo3(attribute("DeleteFromFamily"))]
    delete_from_family: Py<PyAny>,
    #[pyo3(attribute("DeleteFromRow"))]
    delete_from_row: Py<PyAny>,
    #[pyo3(attribute("AddToCell"))]
    add_to_cell: Py<PyAny>,
    #[pyo3(attribute("MergeToCell"))]
    merge_to_cell: Py<PyAny>,
}

impl Classes {
    fn get(py: Python<'_>) -> PyResult<&'static Self> {
        static CLASSES: PyOnceLock<Classes> = PyOnceLock::new();
        CLASSES.get_or_try_init(py, || py.import("braidstream._changes")?.extract())
    }
}

/// The latest string of a field that seldom differs from one change to the next.
#[derive(Debug, Default)]
struct Repeated(Option<(String, Py<PyString>)>);

impl Repeated {
    fn get(&mut self, py: Python<'_>, text: &str) -> &Py<PyString> {
        self.0.take_if(|(latest, _)| latest != text);
        &self.0.get_or_insert_with(|| (text.to_owned(), PyString::new(py, text).unbind())).1
    }
}

/// Makes objects that own their bytes, so one that is kept does not keep its batch.
#[derive(Debug)]
pub(crate) struct Converter {
    classes: &'static Classes,
    kind: Repeated,
    cluster: Repeated,
    family: Repeated,
}

impl Converter {
    pub(crate) fn new(py: Python<'_>) -> PyResult<Self> {
        let (kind, cluster, family) = Default::default();
        Ok(Self { classes: Classes::get(py)?, kind, cluster, family })
    }

    pub(crate) fn change<'py>(
        &mut self,
        py: Python<'py>,
        change: &Change,
        generation: Generation,
    ) -> PyResult<Bound<'py, PyAny>> {
        let mutations = PyList::empty(py);
        for mutation in &change.mutations {
            mutations.append(self.mutation(py, mutation)?)?;
        }
        self.classes.change.bind(py).call1((
            &change.row_key[..],
            mutations,
            self.kind.get(py, type_name(change.kind)?),
            change.commit_timestamp.as_nanos(),
            self.cluster.get(py, &change.source_cluster_id),
            change.tiebreaker,
            generation.0,
        ))
    }

    fn mutation(&mut self, py: Python<'_>, mutation: &Mutation) -> PyResult<Py<PyAny>> {
        let classes = self.classes;
        let family = mutation.family().map(|family| self.family.get(py, family));
        let aggregate = |class: &Py<PyAny>, cell: &Aggregate| {
            let value = match &cell.input {
                AggregateInput::Int(number) => number.into_py_any(py)?,
                AggregateInput::Bytes(bytes) => bytes[..].into_py_any(py)?,
                AggregateInput::Null => py.None(),
                other => return Err(unknown(other)),
            };
            class.call1(py, (family, &cell.qualifier[..], value, cell.timestamp_micros))
        };
        match mutation {
            Mutation::SetCell { qualifier, timestamp_micros, value, .. } => {
                classes.set_cell.call1(py, (family, &qualifier[..], &value[..], timestamp_micros))
            }
            Mutation::DeleteFromColumn {
                qualifier,
                start_timestamp_micros: start,
                end_timestamp_micros: end,
                ..
            } => classes.delete_from_column.call1(py, (family, &qualifier[..], start, end)),
            Mutation::DeleteFromFamily { .. } => classes.delete_from_family.call1(py, (family,)),
            Mutation::DeleteFromRow => classes.delete_from_row.call0(py),
            Mutation::AddToCell(cell) => aggregate(&classes.add_to_cell, cell),
            Mutation::MergeToCell(cell) => aggregate(&classes.merge_to_cell, cell),
            other => Err(unknown(other)),
        }
    }
}

/// A mutation that a test wrote. A timestamp of -1 stands for `now_micros`, as in Bigtable.
pub(crate) fn mutation_from(object: &Bound<'_, PyAny>, now_micros: i64) -> PyResult<Mutation> {
    let classes = Classes::get(object.py())?;
    let is = |class: &Py<PyAny>| object.is_instance(class.bind(object.py()));
    let family = || object.getattr("family")?.extract::<String>();
    let qualifier = || bytes_from(&object.getattr("qualifier")?);
    let timestamp = || {
        let micros = object.getattr("timestamp_micros")?.extract();
        micros.map(|micros| if micros == -1 { now_micros } else { micros })
    };
    let aggregate = || {
        let value = object.getattr("value")?;
        let input = match value.extract() {
            Ok(Some(number)) => AggregateInput::Int(number),
            Ok(None) => AggregateInput::Null,
            Err(_) => AggregateInput::Bytes(bytes_from(&value)?),
        };
        let (family, qualifier, timestamp_micros) = (family()?, qualifier()?, timestamp()?);
        PyResult::Ok(Aggregate { family, qualifier, timestamp_micros, input })
    };
    Ok(if is(&classes.set_cell)? {
        Mutation::SetCell {
            family: family()?,
            qualifier: qualifier()?,
            timestamp_micros: timestamp()?,
            value: bytes_from(&object.getattr("value")?)?,
        }
    } else if is(&classes.delete_from_column)? {
        Mutation::DeleteFromColumn {
            family: family()?,
            qualifier: qualifier()?,
            start_timestamp_micros: object.getattr("start_timestamp_micros")?.extract()?,
            end_timestamp_micros: object.getattr("end_timestamp_micros")?.extract()?,
        }
    } else if is(&classes.delete_from_family)? {
        Mutation::DeleteFromFamily { family: family()? }
    } else if is(&classes.delete_from_row)? {
        Mutation::DeleteFromRow
    } else if is(&classes.add_to_cell)? {
        Mutation::AddToCell(aggregate()?)
    } else if is(&classes.merge_to_cell)? {
        Mutation::MergeToCell(aggregate()?)
    } else {
        let message = format!("{object:?} is no mutation, such as SetCell or DeleteFromRow()");
        return Err(PyTypeError::new_err(message));
    })
}

/// Takes text as UTF-8.
pub(crate) fn bytes_from(object: &Bound<'_, PyAny>) -> PyResult<Bytes> {
    let bytes = object.extract::<&[u8]>().ok();
    let bytes = bytes.or_else(|| object.extract::<&str>().ok().map(str::as_bytes));
    let wrong = || PyTypeError::new_err(format!("{object:?} is neither bytes nor str"));
    bytes.map(Bytes::copy_from_slice).ok_or_else(wrong)
}
