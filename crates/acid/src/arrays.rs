//! Between Arrow arrays and values.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::*;
use arrow::error::ArrowError;

use crate::error::{Error, Result, refuse};
use crate::{Column, Table, Type, Value};

/// Seconds to nine places. Arrow's own nanosecond timestamps end in 2262, and Hive's in 9999.
const WIDE_TIMESTAMP: DataType = DataType::Decimal128(38, 9);

impl Table {
    /// Builds a batch for the coordinator from the data columns of these rows.
    pub fn batch(&self, rows: &[Vec<Value>]) -> Result<RecordBatch> {
        if let Some(short) = rows.iter().find(|row| row.len() < self.stored) {
            refuse!("got a row of {} values for {} data columns", short.len(), self.stored);
        }
        let columns = self.data_columns().iter().enumerate().map(|(place, column)| {
            let cells: Vec<_> = rows.iter().map(|row| &row[place]).collect();
            cells.iter().try_for_each(|cell| column.check(cell))?;
            Ok((&column.name, build(&column.kind, &cells).map_err(invalid)?))
        });
        RecordBatch::try_from_iter(columns.collect::<Result<Vec<_>>>()?).map_err(invalid)
    }

    /// Checks that the batch has the data columns, in order, and that they can hold its values.
    pub(crate) fn check_batch(&self, batch: &RecordBatch) -> Result<()> {
        if batch.num_columns() != self.stored {
            refuse!(
                "got a batch of {} columns for {} data columns",
                batch.num_columns(),
                self.stored
            );
        }
        let given = batch.schema_ref().fields().iter().zip(batch.columns());
        for (column, (field, array)) in self.data_columns().iter().zip(given) {
            let Column { name, kind } = column;
            if !field.name().eq_ignore_ascii_case(name) || !fits(kind, array.data_type()) {
                let (other, wanted) = (field.name(), arrow_type(kind));
                refuse!(
                    "expected column {name:?} as {wanted}, got {other:?} as {}",
                    array.data_type()
                );
            }
            // For the other types, Arrow has the same limits as Hive.
            if kind.any(|kind| {
                use Type::*;
                matches!(kind, Decimal(..) | Varchar(_) | Char(_) | Date | Timestamp | Instant)
            }) && !is_well_within(kind, array)
            {
                values(kind, array).iter().try_for_each(|value| column.check(value))?;
            }
        }
        Ok(())
    }

    /// The bucket of each row of a batch that has the table's data columns.
    pub fn buckets_of(&self, batch: &RecordBatch) -> Result<Vec<u32>> {
        self.check_batch(batch)?;
        let mut cells = vec![Vec::new(); self.stored];
        for &place in self.bucketing.iter().flat_map(|by| &by.columns) {
            cells[place] = values(&self.columns[place].kind, batch.column(place));
        }
        Ok((0..batch.num_rows()).map(|row| self.bucket_with(|place| &cells[place][row])).collect())
    }
}

impl Column {
    pub(crate) fn check(&self, value: &Value) -> Result<()> {
        self.kind.check(value).map_err(|error| invalid(format!("column {:?}: {error}", self.name)))
    }
}

/// Whether the extremes of an array of decimals or times vouch for all that lies between them.
fn is_well_within(kind: &Type, array: &dyn Array) -> bool {
    let Some(numbers) = array.as_primitive_opt::<Decimal128Type>() else { return false };
    let (min, max) =
        numbers.values().iter().fold((0, 0), |(min, max), n| (*n.min(&min), *n.max(&max)));
    match kind {
        Type::Decimal(..) => [min, max].iter().all(|n| kind.check(&Value::Decimal(*n)).is_ok()),
        // Some times just before 1970 cannot be stored.
        _ => min >= 0 && kind.check(&Value::Timestamp(max)).is_ok(),
    }
}

fn invalid(reason: impl ToString) -> Error {
    Error::Invalid(reason.to_string())
}

fn arrow_type(kind: &Type) -> DataType {
    match kind {
        Type::Boolean => DataType::Boolean,
        Type::TinyInt => DataType::Int8,
        Type::SmallInt => DataType::Int16,
        Type::Int => DataType::Int32,
        Type::BigInt => DataType::Int64,
        Type::Float => DataType::Float32,
        Type::Double => DataType::Float64,
        Type::Decimal(precision, scale) => DataType::Decimal128(*precision, *scale as i8),
        Type::String | Type::Varchar(_) | Type::Char(_) => DataType::Utf8,
        Type::Binary => DataType::Binary,
        Type::Date => DataType::Date32,
        Type::Timestamp | Type::Instant => WIDE_TIMESTAMP,
        Type::Array(item) => DataType::new_list(arrow_type(item), true),
        Type::Map(key, value) => DataType::Map(entries_field(entry_fields(key, value)), false),
        Type::Struct(fields) => DataType::Struct(struct_fields(fields)),
    }
}

fn struct_fields(fields: &[Column]) -> Fields {
    fields.iter().map(|field| Field::new(&field.name, arrow_type(&field.kind), true)).collect()
}

fn entry_fields(key: &Type, value: &Type) -> Fields {
    vec![Field::new("keys", arrow_type(key), false), Field::new("values", arrow_type(value), true)]
        .into()
}

fn entries_field(fields: Fields) -> FieldRef {
    Field::new("entries", DataType::Struct(fields), false).into()
}

fn fits(kind: &Type, given: &DataType) -> bool {
    match (kind, given) {
        (Type::Timestamp | Type::Instant, DataType::Timestamp(..)) => true,
        (Type::Array(item), DataType::List(field)) => fits(item, field.data_type()),
        (Type::Map(key, value), DataType::Map(entries, _)) => match entries.data_type() {
            DataType::Struct(pair) if pair.len() == 2 => {
                fits(key, pair[0].data_type()) && fits(value, pair[1].data_type())
            }
            _ => false,
        },
        (Type::Struct(fields), DataType::Struct(given)) => {
            fields.len() == given.len()
                && fields.iter().zip(given).all(|(field, given)| {
                    given.name().eq_ignore_ascii_case(&field.name)
                        && fits(&field.kind, given.data_type())
                })
        }
        _ => *given == arrow_type(kind),
    }
}

/// The nanoseconds in each slot of an array that fits a timestamp column.
pub(crate) fn nanos(array: &dyn Array) -> Vec<i128> {
    let DataType::Timestamp(unit, _) = array.data_type() else {
        return array.as_primitive::<Decimal128Type>().values().to_vec();
    };
    let (counts, factor) = match unit {
        TimeUnit::Second => (array.as_primitive::<TimestampSecondType>().values(), 1_000_000_000),
        TimeUnit::Millisecond => {
            (array.as_primitive::<TimestampMillisecondType>().values(), 1_000_000)
        }
        TimeUnit::Microsecond => (array.as_primitive::<TimestampMicrosecondType>().values(), 1_000),
        TimeUnit::Nanosecond => (array.as_primitive::<TimestampNanosecondType>().values(), 1),
    };
    counts.iter().map(|count| i128::from(*count) * factor).collect()
}

/// The values in an array that fits the type.
pub(crate) fn values(kind: &Type, array: &dyn Array) -> Vec<Value> {
    fn each(array: &dyn Array, mut value: impl FnMut(usize) -> Value) -> Vec<Value> {
        let nulls = array.nulls();
        let is_null = |row| nulls.is_some_and(|nulls| nulls.is_null(row));
        (0..array.len()).map(|row| if is_null(row) { Value::Null } else { value(row) }).collect()
    }
    fn numbers<T: ArrowPrimitiveType>(
        array: &dyn Array,
        value: impl Fn(T::Native) -> Value,
    ) -> Vec<Value> {
        let numbers = array.as_primitive::<T>().values();
        each(array, |row| value(numbers[row]))
    }

    match kind {
        Type::Boolean => each(array, |row| Value::Boolean(array.as_boolean().value(row))),
        Type::TinyInt => numbers::<Int8Type>(array, |n| Value::Integer(n.into())),
        Type::SmallInt => numbers::<Int16Type>(array, |n| Value::Integer(n.into())),
        Type::Int => numbers::<Int32Type>(array, |n| Value::Integer(n.into())),
        Type::BigInt => numbers::<Int64Type>(array, Value::Integer),
        Type::Float => numbers::<Float32Type>(array, |x| Value::Float(x.into())),
        Type::Double => numbers::<Float64Type>(array, Value::Float),
        Type::Decimal(..) => numbers::<Decimal128Type>(array, Value::Decimal),
        Type::Date => numbers::<Date32Type>(array, Value::Date),
        Type::String | Type::Varchar(_) => {
            each(array, |row| array.as_string::<i32>().value(row).into())
        }
        Type::Char(_) => {
            each(array, |row| array.as_string::<i32>().value(row).trim_end_matches(' ').into())
        }
        Type::Binary => {
            each(array, |row| Value::Binary(array.as_binary::<i32>().value(row).into()))
        }
        Type::Timestamp | Type::Instant => {
            let nanos = nanos(array);
            each(array, |row| Value::Timestamp(nanos[row]))
        }
        Type::Array(item) => {
            each(array, |row| Value::Array(values(item, &array.as_list::<i32>().value(row))))
        }
        Type::Map(key, value) => each(array, |row| {
            let entries = array.as_map().value(row);
            let keys = values(key, entries.column(0));
            Value::Map(keys.into_iter().zip(values(value, entries.column(1))).collect())
        }),
        Type::Struct(fields) => {
            let arrays = fields.iter().zip(array.as_struct().columns());
            let mut cells: Vec<_> =
                arrays.map(|(field, array)| values(&field.kind, array)).collect();
            each(array, |row| {
                Value::Struct(
                    cells.iter_mut().map(|cells| std::mem::take(&mut cells[row])).collect(),
                )
            })
        }
    }
}

/// An array of values that the type admits.
fn build(kind: &Type, cells: &[&Value]) -> Result<ArrayRef, ArrowError> {
    macro_rules! collect {
        ($array:ty, $variant:ident($inner:ident) => $native:expr) => {
            cells
                .iter()
                .map(|cell| if let Value::$variant($inner) = cell { Some($native) } else { None })
                .collect::<$array>()
        };
    }
    let nulls = || Some(cells.iter().map(|cell| **cell != Value::Null).collect::<NullBuffer>());

    Ok(match kind {
        Type::Boolean => Arc::new(collect!(BooleanArray, Boolean(truth) => *truth)),
        Type::TinyInt => Arc::new(collect!(Int8Array, Integer(n) => *n as i8)),
        Type::SmallInt => Arc::new(collect!(Int16Array, Integer(n) => *n as i16)),
        Type::Int => Arc::new(collect!(Int32Array, Integer(n) => *n as i32)),
        Type::BigInt => Arc::new(collect!(Int64Array, Integer(n) => *n)),
        Type::Float => Arc::new(collect!(Float32Array, Float(x) => *x as f32)),
        Type::Double => Arc::new(collect!(Float64Array, Float(x) => *x)),
        Type::Date => Arc::new(collect!(Date32Array, Date(days) => *days)),
        Type::Decimal(precision, scale) => Arc::new(
            collect!(Decimal128Array, Decimal(digits) => *digits)
                .with_precision_and_scale(*precision, *scale as i8)?,
        ),
        Type::Timestamp | Type::Instant => Arc::new(
            collect!(Decimal128Array, Timestamp(nanos) => *nanos).with_data_type(WIDE_TIMESTAMP),
        ),
        Type::String | Type::Varchar(_) | Type::Char(_) => {
            Arc::new(collect!(StringArray, Text(text) => text))
        }
        Type::Binary => Arc::new(collect!(BinaryArray, Binary(bytes) => bytes)),
        Type::Array(item) => {
            let lists = collect!(Vec<_>, Array(items) => items);
            let offsets = OffsetBuffer::from_lengths(lists.iter().map(|l| l.map_or(0, Vec::len)));
            let items: Vec<_> = lists.into_iter().flatten().flatten().collect();
            let field = Field::new_list_field(arrow_type(item), true).into();
            Arc::new(ListArray::try_new(field, offsets, build(item, &items)?, nulls())?)
        }
        Type::Map(key, value) => {
            let maps = collect!(Vec<_>, Map(entries) => entries);
            let offsets = OffsetBuffer::from_lengths(maps.iter().map(|m| m.map_or(0, Vec::len)));
            let (keys, values): (Vec<_>, Vec<_>) =
                maps.into_iter().flatten().flatten().map(|(key, value)| (key, value)).unzip();
            let fields = entry_fields(key, value);
            let arrays = vec![build(key, &keys)?, build(value, &values)?];
            let entries = StructArray::try_new(fields.clone(), arrays, None)?;
            Arc::new(MapArray::try_new(entries_field(fields), offsets, entries, nulls(), false)?)
        }
        Type::Struct(fields) => {
            let rows = collect!(Vec<_>, Struct(values) => values);
            let arrays = fields.iter().enumerate().map(|(place, field)| {
                let cells = rows.iter().map(|row| row.map_or(&Value::Null, |row| &row[place]));
                build(&field.kind, &cells.collect::<Vec<_>>())
            });
            let arrays = arrays.collect::<Result<_, _>>()?;
            Arc::new(StructArray::try_new(struct_fields(fields), arrays, nulls())?)
        }
    })
}
