//! Which cell goes to which column, and how its bytes become a value.

use std::fmt;
use std::str::FromStr;

use braidstream_acid::{Column, Type, Value};

use braidstream_core::Mutation;

use crate::Error;

/// One Bigtable column and its place in the table: `FAMILY:QUALIFIER=NAME TYPE`.
///
/// Cells hold UTF-8 text, which is JSON for arrays, maps and structs. A `binary` takes the bytes
/// as they are. With `big-endian` after the type, a number is in Java's binary form, in which
/// Bigtable's own increments keep a `bigint`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    family: String,
    qualifier: String,
    column: Column,
    big_endian: bool,
}

impl FromStr for Mapping {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let wrong = |reason: &dyn fmt::Display| {
            Error::Mapping(format!("cannot map {text:?}: {reason}; write it like 'cf:age=age int'"))
        };
        let parts =
            text.rsplit_once('=').and_then(|(cell, column)| Some((cell.split_once(':')?, column)));
        let ((family, qualifier), column) = parts.ok_or_else(|| wrong(&"it lacks : or ="))?;
        let binary = column.trim_end().strip_suffix(" big-endian");
        let columns =
            Column::parse_list(binary.unwrap_or(column)).map_err(|error| wrong(&error))?;
        let [column] = columns.try_into().map_err(|_| wrong(&"it has several columns"))?;
        if binary.is_some() && width(&column.kind).is_none() {
            return Err(wrong(&"only integers, floats and doubles can be big-endian"));
        }
        Ok(Self {
            family: family.into(),
            qualifier: qualifier.into(),
            column,
            big_endian: binary.is_some(),
        })
    }
}

impl fmt::Display for Mapping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { family, qualifier, column, big_endian } = self;
        let form = if *big_endian { " big-endian" } else { "" };
        write!(f, "{family}:{qualifier}={} {}{form}", column.name, column.kind)
    }
}

impl Mapping {
    /// The cell's family.
    pub fn family(&self) -> &str {
        &self.family
    }

    /// The cell's qualifier.
    pub fn qualifier(&self) -> &str {
        &self.qualifier
    }

    /// The column's name, in lower case.
    pub fn name(&self) -> &str {
        &self.column.name
    }

    /// The column's type.
    pub fn kind(&self) -> &Type {
        &self.column.kind
    }

    /// Whether the mutation can change the cell.
    pub fn is_touched_by(&self, mutation: &Mutation) -> bool {
        mutation.family().is_none_or(|family| family == self.family)
            && mutation.qualifier().is_none_or(|qualifier| *qualifier == self.qualifier)
    }

    /// The value of a cell with these bytes, or why there is none.
    pub fn decode(&self, bytes: &[u8]) -> Result<Value, String> {
        let kind = &self.column.kind;
        let Some(width) = width(kind).filter(|_| self.big_endian) else {
            return decode(kind, bytes);
        };
        if bytes.len() != width {
            return Err(format!(
                "it has {} bytes, and a big-endian {kind} has {width}",
                bytes.len()
            ));
        }
        let sign = if bytes[0] < 0x80 { 0 } else { -1 };
        let bits = bytes.iter().fold(sign, |bits: i64, byte| bits << 8 | i64::from(*byte));
        Ok(match kind {
            Type::Float => Value::Float(f32::from_bits(bits as u32).into()),
            Type::Double => Value::Float(f64::from_bits(bits as u64)),
            _ => Value::Integer(bits),
        })
    }
}

fn width(kind: &Type) -> Option<usize> {
    match kind {
        Type::TinyInt => Some(1),
        Type::SmallInt => Some(2),
        Type::Int | Type::Float => Some(4),
        Type::BigInt | Type::Double => Some(8),
        _ => None,
    }
}

fn decode(kind: &Type, bytes: &[u8]) -> Result<Value, String> {
    if *kind == Type::Binary {
        return Ok(Value::Binary(bytes.to_vec()));
    }
    let text = str::from_utf8(bytes).map_err(|_| "it is not UTF-8 text")?;
    let parsed = if kind.is_primitive() { kind.parse_value(text) } else { kind.parse_json(text) };
    parsed.map_err(|error| error.to_string())
}
