//! Protobuf's fields, written from borrowed values. Every field's number is below 16.

use bytes::BufMut;

/// Seven bits at a time, lowest first. Avro has the same.
pub(crate) fn varint(out: &mut impl BufMut, mut number: u64) {
    while number >= 0x80 {
        out.put_u8(number as u8 | 0x80);
        number >>= 7;
    }
    out.put_u8(number as u8);
}

pub(crate) fn integer(out: &mut impl BufMut, field: u8, value: i64) {
    out.put_u8(field << 3);
    varint(out, value.cast_unsigned());
}

/// What comes before the `length` bytes of a string or a message.
pub(crate) fn head(out: &mut impl BufMut, field: u8, length: usize) {
    out.put_u8(field << 3 | 2);
    varint(out, length as u64);
}

pub(crate) fn bytes(out: &mut impl BufMut, field: u8, value: &[u8]) {
    head(out, field, value.len());
    out.put_slice(value);
}

/// The size of a field that holds `length` bytes.
pub(crate) fn size(length: usize) -> usize {
    1 + prost::length_delimiter_len(length) + length
}
