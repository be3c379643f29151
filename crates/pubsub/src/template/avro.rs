//! The record `ChangelogEntryMessage`, in both of Avro's encodings.

use std::convert::Infallible;

use super::entry::{MOD_TYPES, Members, Value};
use super::{boolean, number, object, string};
use crate::wire::varint;

/// The record's fields, as places among the members. They are in another order than protobuf's.
const REQUIRED: [usize; 9] = [0, 1, 2, 3, 5, 4, 11, 12, 13];
/// Those that follow. Each is a union, with null first.
const UNIONS: [usize; 5] = [6, 7, 8, 9, 10];

/// Each field's name, its value, and whether it is a union.
fn fields<'a>(
    members: &Members<'a>,
) -> impl Iterator<Item = (&'static str, (Option<Value<'a>>, bool))> {
    let places = REQUIRED.into_iter().chain(UNIONS);
    places.map(|place| (members[place].0, (members[place].1, UNIONS.contains(&place))))
}

pub(super) fn binary(members: &Members<'_>, out: &mut Vec<u8>) {
    for (_, (value, is_union)) in fields(members) {
        if is_union {
            long(value.is_some().into(), out);
        }
        match value {
            Some(Value::Bytes(_, value)) => bytes(value, out),
            Some(Value::Input(input)) => bytes(&input.to_be_bytes(), out),
            Some(Value::Text(text)) => bytes(text.as_bytes(), out),
            Some(Value::ModType(place)) => long(place as i64, out),
            Some(Value::Bool(value)) => out.push(value.into()),
            Some(Value::Int(value)) => long(value.into(), out),
            Some(Value::Long(value)) => long(value, out),
            None => {}
        }
    }
}

fn long(value: i64, out: &mut Vec<u8>) {
    varint(out, ((value << 1) ^ (value >> 63)).cast_unsigned());
}

fn bytes(value: &[u8], out: &mut Vec<u8>) {
    long(value.len() as i64, out);
    out.extend_from_slice(value);
}

pub(super) fn json(members: &Members<'_>, out: &mut Vec<u8>) {
    let Ok(()) = object(fields(members), out, |field, out| match field {
        (Some(value), true) => {
            let branch = if matches!(value, Value::Long(_)) { "long" } else { "bytes" };
            object([(branch, value)].into_iter(), out, json_value)
        }
        (Some(value), false) => json_value(value, out),
        (None, _) => {
            out.extend_from_slice(b"null");
            Ok(())
        }
    });
}

fn json_value(value: Value<'_>, out: &mut Vec<u8>) -> Result<(), Infallible> {
    // Avro's JSON has one code point for each byte.
    let code_points = |bytes: &[u8]| String::from_iter(bytes.iter().copied().map(char::from));
    match value {
        Value::Bytes(_, value) => string(&code_points(value), out),
        Value::Input(input) => string(&code_points(&input.to_be_bytes()), out),
        Value::Text(text) => string(text, out),
        Value::ModType(place) => string(MOD_TYPES[place], out),
        Value::Bool(value) => boolean(value, out),
        Value::Int(value) => number(value.into(), out),
        Value::Long(value) => number(value, out),
    }
    Ok(())
}
