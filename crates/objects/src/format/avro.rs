//! Avro's container files, and Arrow's columns in them.

use apache_avro::types::Value;
use apache_avro::{Codec, Decimal, DeflateSettings, Schema, Writer};
use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type,
    TimestampMicrosecondType,
};
use arrow_array::{Array, RecordBatch};
use arrow_schema::{DataType, Field};
use braidstream::SinkError;
use serde_json::json;

use super::VERSION_KEY;
use crate::VERSION;

/// Each block is compressed by itself. Java's writer cuts them at about this size too.
const BLOCK_BYTES: usize = 64 << 10;

pub(super) struct File<'a> {
    writer: Writer<'a, Vec<u8>>,
    /// It keeps its names from one record to the next.
    record: Value,
}

impl<'a> File<'a> {
    pub(super) fn new(schema: &'a Schema) -> Result<Self, SinkError> {
        let Schema::Record(record) = schema else { unreachable!("every file holds records") };
        let fields = record.fields.iter().map(|field| (field.name.clone(), Value::Null));
        let writer = Writer::builder().schema(schema).writer(Vec::new()).block_size(BLOCK_BYTES);
        let mut writer = writer.codec(Codec::Deflate(DeflateSettings::default())).build()?;
        writer.add_user_metadata(VERSION_KEY.to_owned(), VERSION.to_string())?;
        Ok(Self { writer, record: Value::Record(fields.collect()) })
    }

    /// Takes a value for each field, in the schema's order.
    pub(super) fn add(&mut self, values: impl IntoIterator<Item = Value>) -> Result<(), SinkError> {
        if let Value::Record(fields) = &mut self.record {
            fields.iter_mut().zip(values).for_each(|((_, field), value)| *field = value);
        }
        self.writer.unvalidated_append_value_ref(&self.record)?;
        Ok(())
    }

    pub(super) fn add_batch(&mut self, batch: &RecordBatch) -> Result<(), SinkError> {
        let mut values = Vec::new();
        for row in 0..batch.num_rows() {
            for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
                values.push(match field.is_nullable() {
                    true => nullable(array.is_valid(row).then(|| value(array, row)).transpose()?),
                    false => value(array, row)?,
                });
            }
            self.add(values.drain(..))?;
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Result<Vec<u8>, SinkError> {
        Ok(self.writer.into_inner()?)
    }
}

/// A value of a union that has null first.
pub(super) fn nullable(value: Option<Value>) -> Value {
    Value::Union(value.is_some().into(), value.unwrap_or(Value::Null).into())
}

pub(super) fn schema(name: &str, columns: &arrow_schema::Schema) -> Result<Schema, SinkError> {
    let fields = columns.fields().iter().map(|it| field(it)).collect::<Result<Vec<_>, _>>()?;
    let record =
        json!({ "type": "record", "namespace": "braidstream", "name": name, "fields": fields });
    Ok(Schema::parse_str(&record.to_string())?)
}

fn field(column: &Field) -> Result<serde_json::Value, SinkError> {
    let logical = |base: &str, name: &str| json!({ "type": base, "logicalType": name });
    let kind = match column.data_type() {
        DataType::Boolean => json!("boolean"),
        DataType::Int32 => json!("int"),
        DataType::Int64 => json!("long"),
        DataType::Float32 => json!("float"),
        DataType::Float64 => json!("double"),
        DataType::Utf8 => json!("string"),
        DataType::Binary => json!("bytes"),
        DataType::Date32 => logical("int", "date"),
        DataType::Timestamp(_, Some(_)) => logical("long", "timestamp-micros"),
        DataType::Timestamp(_, None) => logical("long", "local-timestamp-micros"),
        DataType::Decimal128(precision, scale) => {
            json!({ "type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale })
        }
        other => return Err(unknown(other)),
    };
    Ok(match column.is_nullable() {
        true => json!({ "name": column.name(), "type": ["null", kind], "default": null }),
        false => json!({ "name": column.name(), "type": kind }),
    })
}

fn value(array: &dyn Array, row: usize) -> Result<Value, SinkError> {
    let micros = || array.as_primitive::<TimestampMicrosecondType>().value(row);
    Ok(match array.data_type() {
        DataType::Boolean => Value::Boolean(array.as_boolean().value(row)),
        DataType::Int32 => Value::Int(array.as_primitive::<Int32Type>().value(row)),
        DataType::Int64 => Value::Long(array.as_primitive::<Int64Type>().value(row)),
        DataType::Float32 => Value::Float(array.as_primitive::<Float32Type>().value(row)),
        DataType::Float64 => Value::Double(array.as_primitive::<Float64Type>().value(row)),
        DataType::Utf8 => Value::String(array.as_string::<i32>().value(row).to_owned()),
        DataType::Binary => Value::Bytes(array.as_binary::<i32>().value(row).to_owned()),
        DataType::Date32 => Value::Date(array.as_primitive::<Date32Type>().value(row)),
        DataType::Timestamp(_, Some(_)) => Value::TimestampMicros(micros()),
        DataType::Timestamp(_, None) => Value::LocalTimestampMicros(micros()),
        DataType::Decimal128(..) => {
            let digits = array.as_primitive::<Decimal128Type>().value(row);
            Value::Decimal(Decimal::new(digits.to_be_bytes())?)
        }
        other => return Err(unknown(other)),
    })
}

fn unknown(kind: &DataType) -> SinkError {
    format!("cannot write a column of type {kind} in Avro").into()
}
