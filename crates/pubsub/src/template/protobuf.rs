//! `ChangelogEntryProto`, and `ChangelogEntryText`, which has strings where the other has bytes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::entry::{MOD_TYPES, Members, Value};
use super::{Field, boolean, number, object, string};
use crate::wire;

/// Bytes that a string cannot hold.
#[derive(Debug, thiserror::Error)]
#[error("its {} is not UTF-8, as the template's JSON needs", .0.name())]
pub(crate) struct NotText(Field);

/// The schemas are proto2, so zeros and empty strings are written too.
pub(super) fn binary(members: &Members<'_>, out: &mut Vec<u8>) {
    for (field, (_, value)) in (1..).zip(members) {
        match *value {
            Some(Value::Bytes(_, value)) => wire::bytes(out, field, value),
            Some(Value::Input(input)) => wire::bytes(out, field, &input.to_be_bytes()),
            Some(Value::Text(text)) => wire::bytes(out, field, text.as_bytes()),
            Some(Value::ModType(place)) => wire::integer(out, field, place as i64),
            Some(Value::Bool(value)) => wire::integer(out, field, value.into()),
            Some(Value::Int(value)) => wire::integer(out, field, value.into()),
            Some(Value::Long(value)) => wire::integer(out, field, value),
            None => {}
        }
    }
}

pub(super) fn json(
    members: &Members<'_>,
    is_base64: impl Fn(Field) -> bool,
    out: &mut Vec<u8>,
) -> Result<(), NotText> {
    let present = members.iter().filter_map(|(name, value)| Some((*name, (*value)?)));
    object(present, out, |value, out| {
        match value {
            Value::Bytes(field, value) if is_base64(field) => string(&STANDARD.encode(value), out),
            Value::Bytes(field, value) => {
                string(str::from_utf8(value).map_err(|_| NotText(field))?, out);
            }
            Value::Input(input) if is_base64(Field::Value) => {
                string(&STANDARD.encode(input.to_be_bytes()), out);
            }
            Value::Input(value) | Value::Long(value) => {
                string(itoa::Buffer::new().format(value), out);
            }
            Value::Text(text) => string(text, out),
            Value::ModType(place) => string(MOD_TYPES[place], out),
            Value::Bool(value) => boolean(value, out),
            Value::Int(value) => number(value.into(), out),
        }
        Ok(())
    })
}
