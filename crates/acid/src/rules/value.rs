//! One cell of a table, and which cells a type admits.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::Type;
use crate::error::{Result, refuse};

pub(crate) const NANOS_PER_SECOND: i128 = 1_000_000_000;
pub(crate) const NANOS_PER_DAY: i128 = 86_400 * NANOS_PER_SECOND;
/// 0001-01-01 to 9999-12-31.
const DAYS: RangeInclusive<i32> = -719_162..=2_932_896;
const NANOS: RangeInclusive<i128> =
    *DAYS.start() as i128 * NANOS_PER_DAY..=(*DAYS.end() as i128 + 1) * NANOS_PER_DAY - 1;
/// ORC rounds seconds toward zero, so these would come back one second late.
const UNSTORABLE_NANOS: RangeInclusive<i128> = -999_000_000..=-1;

/// One cell. Its column's [`Type`] gives its width, scale or field names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Value {
    /// No value.
    #[default]
    Null,
    /// A `boolean`.
    Boolean(bool),
    /// A `tinyint`, `smallint`, `int` or `bigint`.
    Integer(i64),
    /// A `float` or `double`.
    Float(f64),
    /// A `decimal` without its point: 1.50 in a `decimal(5,2)` is 150.
    Decimal(i128),
    /// A `string`, a `varchar`, or a `char` without its padding.
    Text(String),
    /// A `binary`.
    Binary(Vec<u8>),
    /// A `date`, in days since 1970.
    Date(i32),
    /// Either kind of `timestamp`, in nanoseconds since 1970.
    Timestamp(i128),
    /// An `array`.
    Array(Vec<Value>),
    /// A `map`.
    Map(Vec<(Value, Value)>),
    /// The fields of a `struct`, in order.
    Struct(Vec<Value>),
}

impl Value {
    /// About how many bytes it takes in memory.
    pub(crate) fn size(&self) -> usize {
        let held = match self {
            Self::Text(text) => text.len(),
            Self::Binary(bytes) => bytes.len(),
            Self::Array(values) | Self::Struct(values) => values.iter().map(Self::size).sum(),
            Self::Map(entries) => {
                entries.iter().map(|(key, value)| key.size() + value.size()).sum()
            }
            _ => 0,
        };
        size_of::<Self>() + held
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl Type {
    /// Checks that a column of this type can hold the value unchanged.
    pub fn check(&self, value: &Value) -> Result<()> {
        let fits = match (self, value) {
            (_, Value::Null)
            | (Self::Boolean, Value::Boolean(_))
            | (Self::BigInt, Value::Integer(_))
            | (Self::Double, Value::Float(_))
            | (Self::String, Value::Text(_))
            | (Self::Binary, Value::Binary(_)) => true,
            (Self::TinyInt, Value::Integer(number)) => i8::try_from(*number).is_ok(),
            (Self::SmallInt, Value::Integer(number)) => i16::try_from(*number).is_ok(),
            (Self::Int, Value::Integer(number)) => i32::try_from(*number).is_ok(),
            (Self::Float, Value::Float(x)) => (*x as f32).is_finite() == x.is_finite(),
            (Self::Decimal(precision, _), Value::Decimal(digits)) => {
                digits.unsigned_abs() < 10_u128.saturating_pow((*precision).into())
            }
            (Self::Varchar(limit) | Self::Char(limit), Value::Text(text)) => {
                let length = text.chars().count();
                if length > *limit as usize {
                    refuse!("a text of {length} characters is too long for {self}");
                }
                true
            }
            (Self::Date, Value::Date(days)) => DAYS.contains(days),
            (Self::Timestamp | Self::Instant, Value::Timestamp(nanos)) => {
                if UNSTORABLE_NANOS.contains(nanos) {
                    refuse!("ORC cannot store a fraction of the last second of 1969; round it");
                }
                NANOS.contains(nanos)
            }
            (Self::Array(kind), Value::Array(items)) => {
                return items.iter().try_for_each(|item| kind.check(item));
            }
            (Self::Map(key_kind, kind), Value::Map(entries)) => {
                return entries.iter().try_for_each(|(key, value)| match key {
                    Value::Null => refuse!("a map's key cannot be null"),
                    _ => key_kind.check(key).and_then(|()| kind.check(value)),
                });
            }
            (Self::Struct(fields), Value::Struct(values)) if fields.len() == values.len() => {
                return fields.iter().zip(values).try_for_each(|(f, value)| f.kind.check(value));
            }
            (Self::String | Self::Varchar(_) | Self::Char(_), Value::Binary(_)) => {
                refuse!("a text that is not UTF-8 cannot be written");
            }
            _ => refuse!("the value is not of type {self}"),
        };
        if !fits {
            refuse!("{} is out of range for {self}", self.format(value));
        }
        Ok(())
    }
}
