//! A whole row in Debezium's envelope, with its schema, as Kafka Connect's `JsonConverter` has it.
//!
//! Bigtable keeps no old values, so `before` is null, or holds only the key of a row that is gone.

use std::io::Write;

use serde_json::{Value as Json, json};

use super::flat;
use crate::columns::{Columns, Type, Value};
use crate::{Bytes, Change, ChangeKind, SinkError};

#[derive(Debug)]
pub(super) struct Debezium {
    pub(super) columns: Columns,
    /// What every key and every envelope begins with.
    key_start: String,
    envelope_start: String,
    source_start: String,
}

impl Debezium {
    pub(super) fn new(columns: Columns, instance: &str, table: &str) -> Self {
        let columns = columns.limited_by(limit);
        let name = |part: &str| format!("{}.{}.{part}", avro_name(instance), avro_name(table));
        let key = field("row_key", false, schema(columns.key_kind()));
        let values = columns.mappings().iter().map(|it| field(it.name(), true, schema(it.kind())));
        let row = record(name("Value"), [key.clone()].into_iter().chain(values));
        let texts = ["connector", "name", "db", "table", "snapshot"];
        let source = texts.map(|name| field(name, false, schema(&Type::String))).into_iter();
        let times = || ["ts_ms", "ts_us"].map(|name| field(name, true, schema(&Type::BigInt)));
        let envelope = [
            field("before", true, row.clone()),
            field("after", true, row),
            field("source", false, record("braidstream.Source".into(), source.chain(times()))),
            field("op", false, schema(&Type::String)),
        ];
        let start = |schema: Json| format!("{{\"schema\":{schema},\"payload\":");
        let [instance, table] = [instance, table].map(Json::from);
        Self {
            key_start: start(record(name("Key"), [key])),
            envelope_start: start(record(name("Envelope"), envelope.into_iter().chain(times()))),
            source_start: format!(
                r#"{{"connector":"bigtable","name":"braidstream","db":{instance},"table":{table}"#
            ),
            columns,
        }
    }

    pub(super) fn line(&self, row: &Change, out: &mut Vec<u8>) -> Result<(), SinkError> {
        let (values, is_snapshot) = (self.columns.values(row)?, row.kind == ChangeKind::Backfill);
        let (op, null, given) = match &values {
            None => ('d', "after", "before"),
            Some(_) => (if is_snapshot { 'r' } else { 'u' }, "before", "after"),
        };
        write!(out, r#"{}{{"{null}":null,"{given}":"#, self.envelope_start)?;
        self.open_row(&row.row_key, out)?;
        for (place, mapping) in self.columns.mappings().iter().enumerate() {
            flat::name(mapping.name(), out)?;
            write_value(
                mapping.kind(),
                values.as_ref().map_or(&Value::Null, |it| &it[place]),
                out,
            )?;
        }
        let micros = row.commit_timestamp.as_micros();
        let times = format!(r#""ts_ms":{},"ts_us":{micros}"#, micros.div_euclid(1_000));
        write!(out, r#"}},"source":{},"snapshot":"{is_snapshot}",{times}}}"#, self.source_start)?;
        Ok(writeln!(out, r#","op":"{op}",{times}}}}}"#)?)
    }

    /// The key of a row's records on Kafka, and whether a tombstone follows its line.
    pub(super) fn key(&self, row: &Change) -> Result<(Bytes, bool), SinkError> {
        let mut key = self.key_start.clone().into_bytes();
        self.open_row(&row.row_key, &mut key)?;
        key.extend_from_slice(b"}}");
        Ok((key.into(), self.columns.mappings().iter().all(|it| it.newest_in(row).is_none())))
    }

    fn open_row(&self, key: &Bytes, out: &mut Vec<u8>) -> Result<(), SinkError> {
        out.extend_from_slice(b"{\"row_key\":");
        write_value(self.columns.key_kind(), &self.columns.key(key)?, out)
    }
}

fn record(name: String, fields: impl IntoIterator<Item = Json>) -> Json {
    json!({"type": "struct", "name": name, "optional": false, "fields": Json::from_iter(fields)})
}

fn field(name: &str, is_optional: bool, mut schema: Json) -> Json {
    (schema["field"], schema["optional"]) = (name.into(), is_optional.into());
    schema
}

/// Converters downstream may want Avro's names.
fn avro_name(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

fn schema(kind: &Type) -> Json {
    let logical = |kind: &str, name: &str| json!({"type": kind, "name": name, "version": 1});
    let plain = match kind {
        Type::Boolean => "boolean",
        Type::TinyInt | Type::SmallInt => "int16",
        Type::Int => "int32",
        Type::BigInt => "int64",
        Type::Float => "float",
        Type::Double => "double",
        Type::Binary => "bytes",
        Type::Decimal(precision, scale) => {
            let mut schema = logical("bytes", "org.apache.kafka.connect.data.Decimal");
            schema["parameters"] = json!({
                "scale": scale.to_string(),
                "connect.decimal.precision": precision.to_string(),
            });
            return schema;
        }
        Type::Date => return logical("int32", "io.debezium.time.Date"),
        Type::Timestamp => return logical("int64", "io.debezium.time.MicroTimestamp"),
        Type::Instant => return logical("string", "io.debezium.time.ZonedTimestamp"),
        _ if !kind.is_primitive() => return logical("string", "io.debezium.data.Json"),
        _ => "string",
    };
    json!({"type": plain})
}

/// Connect would read the text `NaN` as zero.
fn limit(kind: &Type, value: &Value) -> Result<(), &'static str> {
    match (kind, value) {
        (_, Value::Float(number)) if !number.is_finite() => {
            Err("Connect's JSON has no such number")
        }
        (Type::Timestamp, Value::Timestamp(nanos)) if nanos % 1_000 != 0 => {
            Err("Debezium's timestamps have only microseconds")
        }
        _ => Ok(()),
    }
}

fn write_value(kind: &Type, value: &Value, out: &mut Vec<u8>) -> Result<(), SinkError> {
    match (value, kind) {
        (Value::Date(days), _) => write!(out, "{days}")?,
        (Value::Timestamp(nanos), Type::Timestamp) => write!(out, "{}", nanos / 1_000)?,
        // As Java's `BigInteger` has it: two's complement, in as few bytes as keep the sign.
        (Value::Decimal(digits), _) => {
            let spare = (digits.leading_zeros().max(digits.leading_ones()) as usize - 1) / 8;
            Type::Binary.write_json(&Value::Binary(digits.to_be_bytes()[spare..].to_vec()), out)?;
        }
        (Value::Array(_) | Value::Map(_) | Value::Struct(_), _) => {
            let mut json = Vec::new();
            kind.write_json(value, &mut json)?;
            serde_json::to_writer(out, str::from_utf8(&json)?)?;
        }
        _ => kind.write_json(value, out)?,
    }
    Ok(())
}
