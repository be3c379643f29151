//! Values as JSON. Numbers never pass through floating point, so decimals keep every digit.

use std::collections::HashSet;
use std::io::{self, Write};

use braidstream_tabular::Members;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::error::{Error, Result, excerpt, refuse};
use crate::rules::value::NANOS_PER_SECOND;
use crate::{Column, Type, Value};

/// What a timestamp counts since 1970, where it is given as a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EpochUnit {
    /// As Unix does.
    Seconds,
    /// As Kafka Connect and Debezium's `Timestamp` do.
    Milliseconds,
    /// As Debezium's `MicroTimestamp` does.
    Microseconds,
    /// As Debezium's `NanoTimestamp` does.
    Nanoseconds,
}

fn decode<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| Error::Invalid(format!("bad JSON: {error}")))
}

impl Type {
    /// Parses one JSON value as this type.
    pub fn parse_json(&self, json: &str) -> Result<Value> {
        parse_text(self, json, None)
    }

    /// Writes a value of this type as the JSON that [`parse_json`](Self::parse_json) takes.
    pub fn write_json(&self, value: &Value, out: &mut impl Write) -> io::Result<()> {
        write(self, value, out)
    }
}

pub(crate) fn parse_text(kind: &Type, json: &str, epoch: Option<EpochUnit>) -> Result<Value> {
    parse(kind, decode(json)?, epoch)
}

/// A timestamp as a count of units since 1970, or a date as a count of days.
pub(crate) fn since_1970(kind: &Type, count: &str, unit: EpochUnit) -> Result<Value> {
    let Value::Integer(count) = Type::BigInt.parse_value(count)? else { return Ok(Value::Null) };
    let value = match (kind, unit) {
        (Type::Date, _) => Value::Date(count.clamp(i32::MIN.into(), i32::MAX.into()) as i32),
        (_, EpochUnit::Seconds) => Value::Timestamp(i128::from(count) * NANOS_PER_SECOND),
        (_, EpochUnit::Milliseconds) => Value::Timestamp(i128::from(count) * 1_000_000),
        (_, EpochUnit::Microseconds) => Value::Timestamp(i128::from(count) * 1_000),
        (_, EpochUnit::Nanoseconds) => Value::Timestamp(count.into()),
    };
    kind.check(&value).map(|()| value)
}

pub(crate) fn parse(kind: &Type, raw: &RawValue, epoch: Option<EpochUnit>) -> Result<Value> {
    use Type::*;
    let (json, parse) = (raw.get(), |kind, raw| parse(kind, raw, epoch));
    match (json.as_bytes()[0], kind) {
        (b'n', _) => Ok(Value::Null),
        (b't' | b'f', Boolean)
        | (b'-' | b'0'..=b'9', TinyInt | SmallInt | Int | BigInt | Float | Double | Decimal(..)) => {
            kind.parse_value(json)
        }
        (b'-' | b'0'..=b'9', Date | Timestamp | Instant) => match epoch {
            Some(unit) => since_1970(kind, json, unit),
            None => refuse!("the number {} is no {kind}; name its epoch unit", excerpt(json)),
        },
        // BigQuery, and any program that fears for their digits, writes numbers as strings.
        (b'"', _) if kind.is_primitive() && *kind != Boolean => {
            kind.parse_value(&decode::<std::string::String>(json)?)
        }
        (b'[', Array(item)) => {
            let items = decode::<Vec<&RawValue>>(json)?.into_iter().map(|raw| parse(item, raw));
            items.collect::<Result<_>>().map(Value::Array)
        }
        (b'{', Map(key_kind, kind)) => {
            let (mut keys, mut entries) = (HashSet::new(), Vec::new());
            for (name, raw) in decode::<Members<'_>>(json)?.0 {
                let key = key_kind.parse_value(&name)?;
                if !keys.insert(key_kind.format(&key)) {
                    refuse!("the map has the key {} twice", excerpt(&name));
                }
                entries.push((key, parse(kind, raw)?));
            }
            Ok(Value::Map(entries))
        }
        (b'{', Struct(fields)) => {
            let mut values = vec![None; fields.len()];
            for (name, raw) in decode::<Members<'_>>(json)?.0 {
                match fields.iter().position(|field| field.name == name.to_lowercase()) {
                    Some(place) if values[place].is_none() => {
                        values[place] = Some(parse(&fields[place].kind, raw)?);
                    }
                    Some(_) => refuse!("the field {} is given twice", excerpt(&name)),
                    None => refuse!("{kind} has no field {}", excerpt(&name)),
                }
            }
            Ok(Value::Struct(values.into_iter().map(Option::unwrap_or_default).collect()))
        }
        (first, _) => {
            let found = match first {
                b'"' => "string",
                b'[' => "array",
                b'{' => "object",
                b't' | b'f' => "boolean",
                _ => "number",
            };
            refuse!("the JSON {found} {} is not of type {kind}", excerpt(json.trim_matches('"')))
        }
    }
}

pub(crate) fn to_string(kind: &Type, value: &Value) -> io::Result<String> {
    let mut json = Vec::new();
    write(kind, value, &mut json)?;
    String::from_utf8(json).map_err(io::Error::other)
}

/// Writes `"name":value,...` without the braces.
pub(crate) fn write_fields(
    columns: &[Column],
    values: &[Value],
    out: &mut impl Write,
) -> io::Result<()> {
    for (place, (column, value)) in columns.iter().zip(values).enumerate() {
        write_name(place, &column.name, out)?;
        write(&column.kind, value, out)?;
    }
    Ok(())
}

fn write_name(place: usize, name: &str, out: &mut impl Write) -> io::Result<()> {
    out.write_all(if place == 0 { b"" } else { b"," })?;
    serde_json::to_writer(&mut *out, name)?;
    out.write_all(b":")
}

fn write(kind: &Type, value: &Value, out: &mut impl Write) -> io::Result<()> {
    match (value, kind) {
        (Value::Null, _) => out.write_all(b"null"),
        (Value::Integer(number), _) => write!(out, "{number}"),
        (Value::Text(text), _) => Ok(serde_json::to_writer(out, text)?),
        (Value::Float(x), _) if x.is_finite() => out.write_all(kind.format(value).as_bytes()),
        (Value::Boolean(_) | Value::Decimal(_), _) => out.write_all(kind.format(value).as_bytes()),
        (Value::Array(items), Type::Array(kind)) => {
            out.write_all(b"[")?;
            for (place, item) in items.iter().enumerate() {
                out.write_all(if place == 0 { b"" } else { b"," })?;
                write(kind, item, out)?;
            }
            out.write_all(b"]")
        }
        (Value::Map(entries), Type::Map(key_kind, kind)) => {
            out.write_all(b"{")?;
            for (place, (key, value)) in entries.iter().enumerate() {
                write_name(place, &key_kind.format(key), out)?;
                write(kind, value, out)?;
            }
            out.write_all(b"}")
        }
        (Value::Struct(values), Type::Struct(fields)) => {
            out.write_all(b"{")?;
            write_fields(fields, values, out)?;
            out.write_all(b"}")
        }
        _ => Ok(serde_json::to_writer(out, &kind.format(value))?),
    }
}
