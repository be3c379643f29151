//! Typed values in Postgres: their types there, their text, and what it cannot hold.

use std::fmt::Write;

use braidstream_sink::columns::{Type, Value};

/// As `format_type` spells it.
pub(super) fn sql_type(kind: &Type) -> String {
    match kind {
        Type::Boolean => "boolean",
        Type::TinyInt | Type::SmallInt => "smallint",
        Type::Int => "integer",
        Type::BigInt => "bigint",
        Type::Float => "real",
        Type::Double => "double precision",
        Type::Decimal(precision, scale) => return format!("numeric({precision},{scale})"),
        Type::Varchar(length) => return format!("character varying({length})"),
        Type::Char(length) => return format!("character({length})"),
        Type::Binary => "bytea",
        Type::Date => "date",
        Type::Timestamp => "timestamp without time zone",
        Type::Instant => "timestamp with time zone",
        _ if kind.is_primitive() => "text",
        _ => "jsonb",
    }
    .to_owned()
}

pub(super) fn limit(kind: &Type, value: &Value) -> Result<(), &'static str> {
    // Within `jsonb`, a time is text.
    let inner = |value| limit(&Type::String, value);
    match value {
        Value::Text(text) if text.contains('\0') => Err("text in Postgres cannot hold a NUL"),
        Value::Timestamp(nanos) if nanos % 1_000 != 0 && *kind != Type::String => {
            Err("times in Postgres have only microseconds")
        }
        Value::Array(items) | Value::Struct(items) => items.iter().try_for_each(inner),
        Value::Map(entries) => entries.iter().try_for_each(|(key, it)| inner(key).and(inner(it))),
        _ => Ok(()),
    }
}

pub(super) fn to_text(kind: &Type, value: Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::Text(text) => Some(text),
        Value::Binary(bytes) => Some(bytes.iter().fold(String::from("\\x"), |mut text, byte| {
            let _ = write!(text, "{byte:02x}");
            text
        })),
        _ if kind.is_primitive() => Some(kind.format(&value)),
        _ => {
            let mut json = Vec::new();
            kind.write_json(&value, &mut json).expect("a vector takes any bytes");
            Some(String::from_utf8(json).expect("JSON is UTF-8"))
        }
    }
}

/// Text that is no value of its type stays text, and so equals nothing that Bigtable has.
pub(super) fn from_text(kind: &Type, text: Option<&str>) -> Value {
    let Some(text) = text else { return Value::Null };
    let parsed = if kind.is_primitive() { kind.parse_value(text) } else { kind.parse_json(text) };
    parsed.unwrap_or_else(|_| text.into())
}
