//! Whole rows as a table of their typed columns.

use std::sync::Arc;

use arrow_array::types::*;
use arrow_array::{
    Array, ArrayRef, BooleanArray, LargeListArray, MapArray, PrimitiveArray, RecordBatch,
    StructArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{ArrowError, Field};
use braidstream::columns::{Type, Value};
use pyo3::PyResult;

use super::{binary, failed, record_batch, text};
use crate::typed::{DELETED, KEY, Rows, micros};

pub(crate) fn rows(rows: &Rows) -> PyResult<RecordBatch> {
    let mut columns = Vec::new();
    for (name, kind, values) in rows.by_column() {
        columns.push((name, array(kind, &values).map_err(failed)?, name != KEY));
    }
    columns.push((DELETED, Arc::new(BooleanArray::from(Vec::from_iter(rows.deleted()))), false));
    record_batch(columns)
}

/// For each value, the result if it has the pattern. Decoding has seen to it that the rest are null.
macro_rules! each {
    ($values:expr, $pattern:pat => $result:expr) => {
        $values.iter().map(|value| if let $pattern = value { Some($result) } else { None })
    };
}

fn array(kind: &Type, values: &[&Value]) -> Result<ArrayRef, ArrowError> {
    fn numbers<T: ArrowPrimitiveType>(each: impl Iterator<Item = Option<T::Native>>) -> ArrayRef {
        Arc::new(PrimitiveArray::<T>::from_iter(each))
    }
    let nulls = || Some(NullBuffer::from_iter(values.iter().map(|it| **it != Value::Null)));
    Ok(match kind {
        Type::Boolean => Arc::new(BooleanArray::from_iter(each!(values, Value::Boolean(b) => *b))),
        Type::TinyInt => numbers::<Int8Type>(each!(values, Value::Integer(n) => *n as i8)),
        Type::SmallInt => numbers::<Int16Type>(each!(values, Value::Integer(n) => *n as i16)),
        Type::Int => numbers::<Int32Type>(each!(values, Value::Integer(n) => *n as i32)),
        Type::BigInt => numbers::<Int64Type>(each!(values, Value::Integer(n) => *n)),
        Type::Float => numbers::<Float32Type>(each!(values, Value::Float(x) => *x as f32)),
        Type::Double => numbers::<Float64Type>(each!(values, Value::Float(x) => *x)),
        Type::Date => numbers::<Date32Type>(each!(values, Value::Date(days) => *days)),
        Type::Decimal(precision, scale) => Arc::new(
            PrimitiveArray::<Decimal128Type>::from_iter(each!(values, Value::Decimal(n) => *n))
                .with_precision_and_scale(*precision, scale.cast_signed())?,
        ),
        Type::Timestamp | Type::Instant => {
            let times = each!(values, Value::Timestamp(nanos) => micros(*nanos));
            let times = PrimitiveArray::<TimestampMicrosecondType>::from_iter(times);
            Arc::new(times.with_timezone_opt((*kind == Type::Instant).then_some("UTC")))
        }
        Type::String | Type::Varchar(_) | Type::Char(_) => {
            text(each!(values, Value::Text(text) => text.as_str()))
        }
        Type::Binary => binary(each!(values, Value::Binary(bytes) => &bytes[..])),
        Type::Array(item) => {
            let lists = each!(values, Value::Array(items) => &items[..]);
            let offsets = OffsetBuffer::from_lengths(lists.clone().map(length));
            let items = array(item, &Vec::from_iter(lists.flatten().flatten()))?;
            Arc::new(LargeListArray::try_new(field("item", &items, true), offsets, items, nulls())?)
        }
        Type::Map(key, value) => {
            let maps = each!(values, Value::Map(entries) => &entries[..]);
            let offsets = OffsetBuffer::from_lengths(maps.clone().map(length));
            let (keys, items): (Vec<_>, Vec<_>) =
                maps.flatten().flatten().map(|(key, item)| (key, item)).unzip();
            let (keys, items) = (array(key, &keys)?, array(value, &items)?);
            let fields = [field("key", &keys, false), field("value", &items, true)];
            let entries = StructArray::try_new(fields.into(), vec![keys, items], None)?;
            let field = field("entries", &entries, false);
            Arc::new(MapArray::try_new(field, offsets, entries, nulls(), false)?)
        }
        Type::Struct(members) => {
            let (mut fields, mut arrays) = (Vec::new(), Vec::new());
            for (place, member) in members.iter().enumerate() {
                let inner = each!(values, Value::Struct(inner) => &inner[place]);
                let inner = Vec::from_iter(inner.map(|it| it.unwrap_or(&Value::Null)));
                arrays.push(array(&member.kind, &inner)?);
                fields.push(field(&member.name, &arrays[place], true));
            }
            Arc::new(StructArray::try_new(fields.into(), arrays, nulls())?)
        }
        other => return Err(ArrowError::NotYetImplemented(other.to_string())),
    })
}

fn field(name: &str, values: &dyn Array, is_nullable: bool) -> Arc<Field> {
    Field::new(name, values.data_type().clone(), is_nullable).into()
}

fn length<T>(items: Option<&[T]>) -> usize {
    items.map_or(0, <[T]>::len)
}
