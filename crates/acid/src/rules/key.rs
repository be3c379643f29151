//! Keys as bytes, which are equal exactly if the table takes the values for equal.
//!
//! Files hold hashes of these bytes, so they may change only with the version of that index.

use std::cmp::Ordering;

use bytes::BufMut;

use crate::{Type, Value};

/// Appends one column's part of a key.
pub(crate) fn encode(kind: &Type, value: &Value, out: &mut Vec<u8>) {
    let mut put_bytes = |bytes: &[u8]| {
        out.put_u8(1);
        out.put_u32(bytes.len() as u32);
        out.put_slice(bytes);
    };
    let number: i128 = match (kind, value) {
        (Type::Char(_), Value::Text(text)) => {
            return put_bytes(text.trim_end_matches(' ').as_bytes());
        }
        (_, Value::Text(text)) => return put_bytes(text.as_bytes()),
        (_, Value::Binary(bytes)) => return put_bytes(bytes),
        (_, Value::Boolean(truth)) => (*truth).into(),
        (_, Value::Integer(number)) => (*number).into(),
        (_, Value::Date(days)) => (*days).into(),
        (_, Value::Decimal(number) | Value::Timestamp(number)) => *number,
        (_, Value::Float(x)) if x.is_nan() => -1,
        // Adding zero turns -0 into 0.
        (Type::Float, Value::Float(x)) => (f64::from(*x as f32) + 0.0).to_bits().into(),
        (_, Value::Float(x)) => (x + 0.0).to_bits().into(),
        (_, Value::Null | Value::Array(_) | Value::Map(_) | Value::Struct(_)) => {
            return out.put_u8(0);
        }
    };
    match i64::try_from(number) {
        Ok(narrow) => {
            out.put_u8(2);
            out.put_i64(narrow);
        }
        Err(_) => {
            out.put_u8(3);
            out.put_i128(number);
        }
    }
}

/// The order of a file's statistics. Values of a type that has none are all alike.
pub(crate) fn compare(a: &Value, b: &Value) -> Ordering {
    match (a, b) {
        (Value::Integer(a), Value::Integer(b)) => a.cmp(b),
        (Value::Date(a), Value::Date(b)) => a.cmp(b),
        (Value::Text(a), Value::Text(b)) => a.cmp(b),
        _ => Ordering::Equal,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bytes_of_version_1_stay_as_they_are() {
        let mut key = Vec::new();
        encode(&Type::Int, &258.into(), &mut key);
        encode(&Type::Char(4), &"é ".into(), &mut key);
        encode(&Type::Double, &Value::Float(-0.0), &mut key);
        assert_eq!(key, b"\x02\0\0\0\0\0\0\x01\x02\x01\0\0\0\x02\xc3\xa9\x02\0\0\0\0\0\0\0\0");
    }
}
