//! The records of Google's Cloud Storage template, as Avro and as lines of JSON.
//!
//! The template's fields come first, as it has them. A reader with its schema would fail on a new
//! `modType`, so what it has no name for is `UNKNOWN`, and the fields after them say what it is.

use std::io::Write;
use std::sync::{LazyLock, Once};

use apache_avro::Schema;
use apache_avro::types::Value;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use braidstream::{ChangeKind, Mutation, SinkError};
use serde_json::json;

use super::avro::{File, nullable};
use super::entry::{self, Entry};
use super::lines::{close, number};
use super::{GENERATION, Numbered, SEQUENCE};

const MOD_TYPES: [&str; 4] = ["SET_CELL", "DELETE_FAMILY", "DELETE_CELLS", "UNKNOWN"];
/// The template writes this in every record.
const LOW_WATERMARK: i64 = 0;

static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
    let (bytes, long) = (|| json!(["null", "bytes"]), || json!(["null", "long"]));
    let fields = [
        ("rowKey", json!("bytes")),
        ("modType", json!({ "type": "enum", "name": "ModType", "symbols": MOD_TYPES })),
        ("isGC", json!("boolean")),
        ("tieBreaker", json!("int")),
        ("columnFamily", json!("string")),
        ("commitTimestamp", json!("long")),
        ("lowWatermark", json!("long")),
        ("column", bytes()),
        ("timestamp", long()),
        ("timestampFrom", long()),
        ("timestampTo", long()),
        ("value", bytes()),
        ("__type", json!("string")),
        ("__op", json!("string")),
        ("__input", long()),
        (GENERATION, json!("long")),
        (SEQUENCE, json!("long")),
    ];
    let record = json!({
        "type": "record",
        "namespace": "com.google.cloud.teleport.bigtable",
        "name": "ChangelogEntry",
        "fields": fields.map(|(name, kind)| json!({ "name": name, "type": kind })),
    });
    Schema::parse_str(&record.to_string()).expect("a valid schema")
});

/// Which bytes the template's text has in base64; by default none.
///
/// Any others that are not UTF-8 go in base64 too, under their field's name plus `_base64`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Base64 {
    /// `rowKey`, as with the template's `useBase64Rowkeys`.
    pub keys: bool,
    /// `column`, as with `useBase64ColumnQualifiers`.
    pub qualifiers: bool,
    /// `value`, as with `useBase64Values`.
    pub values: bool,
}

impl Base64 {
    pub(super) fn words(self) -> String {
        let fields =
            [(self.keys, "keys"), (self.qualifiers, "qualifiers"), (self.values, "values")];
        fields.iter().filter(|(is_on, _)| *is_on).map(|(_, it)| format!(" base64={it}")).collect()
    }
}

pub(super) fn avro(changes: &[Numbered<'_>], has_values: bool) -> Result<Vec<u8>, SinkError> {
    let bytes = |bytes: Option<&[u8]>| nullable(bytes.map(|it| Value::Bytes(it.to_vec())));
    let long = |number: Option<i64>| nullable(number.map(Value::Long));
    let mut file = File::new(&SCHEMA)?;
    entry::each(changes, has_values, |entry| {
        let (change, mod_type) = (entry.change, entry.mod_type());
        file.add([
            Value::Bytes(change.row_key.to_vec()),
            Value::Enum(mod_type as u32, MOD_TYPES[mod_type].to_owned()),
            Value::Boolean(change.kind == ChangeKind::GarbageCollection),
            Value::Int(change.tiebreaker),
            entry.family.unwrap_or_default().into(),
            Value::Long(change.commit_timestamp.as_micros()),
            Value::Long(LOW_WATERMARK),
            bytes(entry.qualifier),
            long(entry.timestamp),
            long(entry.start),
            long(entry.timestamp_to()),
            bytes(entry.value),
            entry.kind.into(),
            entry.op.into(),
            long(entry.input),
            Value::Long(entry.generation),
            Value::Long(entry.sequence),
        ])
    })?;
    file.finish()
}

/// As in the template, a field that is null is left out.
pub(super) fn text(
    changes: &[Numbered<'_>],
    has_values: bool,
    base64: Base64,
) -> Result<Vec<u8>, SinkError> {
    let mut out = Vec::new();
    entry::each(changes, has_values, |entry| {
        let (out, change) = (&mut out, entry.change);
        bytes(out, "{\"rowKey", &change.row_key, base64.keys)?;
        let is_gc = change.kind == ChangeKind::GarbageCollection;
        write!(out, r#","modType":"{}","isGC":{is_gc}"#, MOD_TYPES[entry.mod_type()])?;
        number(out, "tieBreaker", change.tiebreaker.into());
        bytes(out, ",\"columnFamily", entry.family.unwrap_or_default().as_bytes(), false)?;
        number(out, "commitTimestamp", change.commit_timestamp.as_micros());
        number(out, "lowWatermark", LOW_WATERMARK);
        entry.qualifier.map_or(Ok(()), |it| bytes(out, ",\"column", it, base64.qualifiers))?;
        entry.timestamp.inspect(|it| number(out, "timestamp", *it));
        entry.start.inspect(|it| number(out, "timestampFrom", *it));
        entry.timestamp_to().inspect(|it| number(out, "timestampTo", *it));
        entry.value.map_or(Ok(()), |it| bytes(out, ",\"value", it, base64.values))?;
        write!(out, r#","__type":"{}","__op":"{}""#, entry.kind, entry.op)?;
        entry.input.inspect(|it| number(out, "__input", *it));
        close(out, entry.generation, entry.sequence);
        Ok(())
    })?;
    Ok(out)
}

/// `field` is a name with what comes before it, and without its closing quote.
fn bytes(out: &mut Vec<u8>, field: &str, bytes: &[u8], in_base64: bool) -> Result<(), SinkError> {
    out.extend_from_slice(field.as_bytes());
    match str::from_utf8(bytes) {
        _ if in_base64 => write!(out, "\":\"{}\"", STANDARD.encode(bytes))?,
        Err(_) => write!(out, "_base64\":\"{}\"", STANDARD.encode(bytes))?,
        Ok(text) => {
            out.extend_from_slice(b"\":");
            serde_json::to_writer(out, text)?;
        }
    }
    Ok(())
}

impl Entry<'_> {
    /// Its place in [`MOD_TYPES`].
    fn mod_type(&self) -> usize {
        static WARNING: Once = Once::new();
        match self.mutation {
            Mutation::SetCell { .. } => 0,
            Mutation::DeleteFromFamily { .. } => 1,
            Mutation::DeleteFromColumn { .. } => 2,
            _ => {
                WARNING.call_once(|| {
                    tracing::warn!(
                        "the template has no modType for {}; such records are UNKNOWN, and their \
                         field __op says what they are",
                        self.op
                    );
                });
                3
            }
        }
    }

    /// The template passes on Bigtable's zero for a range without an end.
    fn timestamp_to(&self) -> Option<i64> {
        self.start.map(|_| self.end.unwrap_or(0))
    }
}
