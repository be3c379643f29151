//! The columns of a file with one record for each whole row.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array,
    Int32Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use braidstream::SinkError;
use braidstream::columns::{Columns, Type, Value};
use braidstream::sinks::kit::type_name;

use super::mutations::{NULLABLE, REQUIRED, UTC};
use super::{GENERATION, Numbered, SEQUENCE};
use crate::Error;
use crate::hour::FOLDER_COLUMNS;

const KIND: &str = "__type";
const COMMIT: &str = "__commit_timestamp";

/// A reader would show a folder's `dt` in place of a column's, without a word.
pub(super) fn check_names(columns: &Columns) -> Result<(), Error> {
    let is_ours = |name: &&str| {
        [KIND, COMMIT, GENERATION, SEQUENCE].contains(name) || FOLDER_COLUMNS.contains(name)
    };
    let Some(name) = columns.mappings().iter().map(|it| it.name()).find(is_ours) else {
        return Ok(());
    };
    Err(Error::Invalid(format!("files have a column {name:?} of their own; choose another name")))
}

/// Spark and BigQuery read no finer times.
pub(super) fn limit(_: &Type, value: &Value) -> Result<(), &'static str> {
    match value {
        Value::Timestamp(nanos) if nanos % 1_000 != 0 => Err("files keep times to the microsecond"),
        _ => Ok(()),
    }
}

/// A row that is gone has null in every column.
pub(super) fn batch(columns: &Columns, rows: &[Numbered<'_>]) -> Result<RecordBatch, SinkError> {
    let changes = || rows.iter().map(|it| it.change);
    let keys = changes().map(|it| columns.key(&it.row_key)).collect::<Result<Vec<_>, _>>()?;
    let values = changes().map(|it| columns.values(it)).collect::<Result<Vec<_>, _>>()?;

    let mut arrays = vec![("row_key", array(columns.key_kind(), keys.iter())?, REQUIRED)];
    for (place, mapping) in columns.mappings().iter().enumerate() {
        let cells = values.iter().map(|row| row.as_ref().map_or(&Value::Null, |it| &it[place]));
        arrays.push((mapping.name(), array(mapping.kind(), cells)?, NULLABLE));
    }
    let gone = BooleanArray::from(Vec::from_iter(values.iter().map(Option::is_none)));
    let kinds =
        StringArray::from(changes().map(|it| type_name(it.kind)).collect::<Result<Vec<_>, _>>()?);
    let commits = changes().map(|it| it.commit_timestamp.as_micros());
    let commits = TimestampMicrosecondArray::from_iter_values(commits).with_timezone(UTC);
    let numbers =
        |of: fn(&Numbered<'_>) -> i64| Arc::new(Int64Array::from_iter_values(rows.iter().map(of)));
    arrays.extend([
        ("__deleted", Arc::new(gone) as ArrayRef, REQUIRED),
        (KIND, Arc::new(kinds), REQUIRED),
        (COMMIT, Arc::new(commits), REQUIRED),
        (GENERATION, numbers(|it| it.generation), REQUIRED),
        (SEQUENCE, numbers(|it| it.sequence), REQUIRED),
    ]);
    Ok(RecordBatch::try_from_iter_with_nullable(arrays)?)
}

/// The values have been parsed as `kind`, so each fits the narrower type that it is cast to.
fn array<'a>(kind: &Type, cells: impl Iterator<Item = &'a Value>) -> Result<ArrayRef, SinkError> {
    macro_rules! collect {
        ($array:ty, $variant:ident($inner:ident) => $native:expr) => {{
            let native = |cell: &'a Value| match cell {
                Value::$variant($inner) => Ok(Some($native)),
                Value::Null => Ok(None),
                _ => Err(format!("a value is not of type {kind}")),
            };
            cells.map(native).collect::<Result<$array, _>>()?
        }};
    }
    Ok(match kind {
        Type::Boolean => Arc::new(collect!(BooleanArray, Boolean(truth) => *truth)),
        Type::TinyInt | Type::SmallInt | Type::Int => {
            Arc::new(collect!(Int32Array, Integer(number) => *number as i32))
        }
        Type::BigInt => Arc::new(collect!(Int64Array, Integer(number) => *number)),
        Type::Float => Arc::new(collect!(Float32Array, Float(number) => *number as f32)),
        Type::Double => Arc::new(collect!(Float64Array, Float(number) => *number)),
        Type::Decimal(precision, scale) => Arc::new(
            collect!(Decimal128Array, Decimal(digits) => *digits)
                .with_precision_and_scale(*precision, (*scale).try_into()?)?,
        ),
        Type::String | Type::Varchar(_) | Type::Char(_) => {
            Arc::new(collect!(StringArray, Text(text) => text))
        }
        Type::Binary => Arc::new(collect!(BinaryArray, Binary(bytes) => bytes)),
        Type::Date => Arc::new(collect!(Date32Array, Date(days) => *days)),
        Type::Timestamp | Type::Instant => Arc::new(
            collect!(TimestampMicrosecondArray, Timestamp(nanos) => (nanos / 1_000) as i64)
                .with_timezone_opt((*kind == Type::Instant).then_some(UTC)),
        ),
        _ => Arc::new(cells.map(|cell| json(kind, cell)).collect::<Result<StringArray, _>>()?),
    })
}

fn json(kind: &Type, value: &Value) -> Result<Option<String>, SinkError> {
    if *value == Value::Null {
        return Ok(None);
    }
    let mut text = Vec::new();
    kind.write_json(value, &mut text)?;
    Ok(Some(String::from_utf8(text)?))
}
