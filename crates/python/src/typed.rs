//! A batch of whole rows in typed columns, and those as Python's values.

use std::collections::HashSet;
use std::sync::Arc;

use braidstream::Batch;
use braidstream::columns::{Columns, Error, Type, Value};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use crate::errors::unknown;

/// The shape of `tail --format row-json`: the key, a value for each column, and this flag.
pub(crate) const KEY: &str = "row_key";
pub(crate) const DELETED: &str = "__deleted";

#[derive(Debug)]
pub(crate) struct Rows {
    pub(crate) columns: Arc<Columns>,
    /// Each key, and its values unless the row is gone.
    pub(crate) rows: Vec<(Value, Option<Vec<Value>>)>,
}

impl Rows {
    /// Keeps only the last state of each key, so that one statement can upsert them all.
    pub(crate) fn new(columns: Arc<Columns>, batch: &Batch) -> Result<Self, Error> {
        let (mut changes, mut seen) = (Vec::from_iter(batch.changes()), HashSet::new());
        changes.reverse();
        changes.retain(|change| seen.insert(&change.row_key[..]));
        let rows =
            changes.iter().rev().map(|it| Ok((columns.key(&it.row_key)?, columns.values(it)?)));
        Ok(Self { rows: rows.collect::<Result<_, Error>>()?, columns })
    }

    /// Each column's name, its type, and its value in each row. The key comes first.
    pub(crate) fn by_column(&self) -> impl Iterator<Item = (&str, &Type, Vec<&Value>)> {
        let keys = self.rows.iter().map(|(key, _)| key).collect();
        let mapped = self.columns.mappings().iter().enumerate().map(|(place, mapping)| {
            let rows = self.rows.iter();
            let values = rows.map(|(_, it)| it.as_ref().map_or(&Value::Null, |it| &it[place]));
            (mapping.name(), mapping.kind(), values.collect())
        });
        [(KEY, self.columns.key_kind(), keys)].into_iter().chain(mapped)
    }

    pub(crate) fn deleted(&self) -> impl Iterator<Item = bool> {
        self.rows.iter().map(|(_, values)| values.is_none())
    }

    pub(crate) fn to_dicts<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let makers = py.import("braidstream._values")?;
        let dicts: Vec<_> = self.rows.iter().map(|_| PyDict::new(py)).collect();
        for (name, kind, values) in self.by_column() {
            let name = PyString::intern(py, name);
            for (dict, value) in dicts.iter().zip(values) {
                dict.set_item(&name, to_python(&makers, kind, value)?)?;
            }
        }
        for (dict, is_deleted) in dicts.iter().zip(self.deleted()) {
            dict.set_item(pyo3::intern!(py, DELETED), is_deleted)?;
        }
        Ok(dicts)
    }
}

/// Rounded down. Every timestamp lies in the years 1 to 9999, so this fits.
pub(crate) fn micros(nanos: i128) -> i64 {
    nanos.div_euclid(1_000) as i64
}

fn to_python<'py>(
    makers: &Bound<'py, PyModule>,
    kind: &Type,
    value: &Value,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, inner) = (makers.py(), |kind, value| to_python(makers, kind, value));
    match (kind, value) {
        (_, Value::Null) => Ok(py.None().into_bound(py)),
        (_, Value::Boolean(truth)) => truth.into_bound_py_any(py),
        (_, Value::Integer(number)) => number.into_bound_py_any(py),
        (_, Value::Float(number)) => number.into_bound_py_any(py),
        (_, Value::Text(text)) => text.into_bound_py_any(py),
        (_, Value::Binary(bytes)) => bytes.into_bound_py_any(py),
        (Type::Decimal(_, scale), Value::Decimal(digits)) => {
            makers.call_method1("decimal", (digits, scale))
        }
        (_, Value::Date(days)) => makers.call_method1("from_days", (days,)),
        (Type::Instant, Value::Timestamp(nanos)) => {
            makers.call_method1("from_micros", (micros(*nanos),))
        }
        (_, Value::Timestamp(nanos)) => makers.call_method1("naive_from_micros", (micros(*nanos),)),
        (Type::Array(item), Value::Array(items)) => {
            let items = items.iter().map(|value| inner(item, value));
            items.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        }
        (Type::Map(key_kind, kind), Value::Map(entries)) => {
            let dict = PyDict::new(py);
            for (key, value) in entries {
                dict.set_item(inner(key_kind, key)?, inner(kind, value)?)?;
            }
            Ok(dict.into_any())
        }
        (Type::Struct(fields), Value::Struct(values)) => {
            let dict = PyDict::new(py);
            for (field, value) in fields.iter().zip(values) {
                dict.set_item(&field.name, inner(&field.kind, value)?)?;
            }
            Ok(dict.into_any())
        }
        other => Err(unknown(other)),
    }
}
