//! Rows, their values and their keys.

use std::fmt;
use std::sync::Arc;

/// One cell. Decimals, dates, times, UUIDs and JSON are text, in the form that SQL gives them.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// SQL's NULL.
    Null,
    /// A boolean.
    Bool(bool),
    /// A whole number.
    Int(i64),
    /// A floating-point number.
    Float(f64),
    /// Text.
    Text(String),
    /// Binary data.
    Bytes(Vec<u8>),
}

impl Value {
    /// The whole number that this value is, or spells.
    pub fn as_integer(&self) -> Option<i64> {
        const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
        match self {
            Self::Int(number) => Some(*number),
            Self::Float(number) if number.fract() == 0.0 && number.abs() <= EXACT => {
                Some(*number as i64)
            }
            Self::Text(text) => text.trim().parse().ok(),
            _ => None,
        }
    }

    /// Whether the two are equal, or are spelled the same.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        self == other
            || (![self, other].contains(&&Self::Null) && self.to_string() == other.to_string())
    }
}

/// Shows the value as Postgres reads and writes it.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Bool(value) => value.fmt(f),
            Self::Int(number) => number.fmt(f),
            Self::Float(number) => number.fmt(f),
            Self::Text(text) => f.write_str(text),
            Self::Bytes(bytes) => {
                f.write_str("\\x")?;
                bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
            }
        }
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<Option<&Id>> for Value {
    fn from(id: Option<&Id>) -> Self {
        match id {
            None => Self::Null,
            Some(Id::Int(number)) => Self::Int(*number),
            Some(Id::Text(text)) => Self::Text(text.to_string()),
            Some(Id::Bytes(bytes)) => Self::Bytes(bytes.to_vec()),
        }
    }
}

/// What names a node or a scope. The number 7 and the text "7" are the same id.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Id {
    /// A whole number.
    Int(i64),
    /// Any other text.
    Text(Arc<str>),
    /// Binary data, such as a packed UUID.
    Bytes(Arc<[u8]>),
}

impl Id {
    /// NULL and empty text name nothing.
    pub(crate) fn of(value: &Value) -> Option<Self> {
        match value {
            Value::Null => None,
            Value::Text(text) => (!text.is_empty()).then(|| text.as_str().into()),
            Value::Bytes(bytes) => Some(Self::Bytes(bytes.as_slice().into())),
            Value::Bool(value) => Some(Self::Int((*value).into())),
            Value::Int(number) => Some(Self::Int(*number)),
            Value::Float(number) => Some(number.to_string().as_str().into()),
        }
    }
}

impl From<i64> for Id {
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

impl From<&str> for Id {
    fn from(text: &str) -> Self {
        let number = text.parse::<i64>().ok().filter(|number| number.to_string() == text);
        number.map_or_else(|| Self::Text(text.into()), Self::Int)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Value::from(Some(self)).fmt(f)
    }
}

/// Named values, in the order of their columns.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row(pub(crate) Vec<(Arc<str>, Value)>);

impl Row {
    /// The value of a column.
    pub fn get(&self, column: &str) -> Option<&Value> {
        self.iter().find_map(|(name, value)| (name == column).then_some(value))
    }

    /// Sets a column, adding it if it is new.
    pub fn set(&mut self, column: &str, value: impl Into<Value>) {
        match self.0.iter_mut().find(|(name, _)| **name == *column) {
            Some((_, old)) => *old = value.into(),
            None => self.0.push((column.into(), value.into())),
        }
    }

    /// The same row with a column set.
    #[must_use]
    pub fn with(mut self, column: &str, value: impl Into<Value>) -> Self {
        self.set(column, value);
        self
    }

    /// The columns and their values.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (&**name, value))
    }

    pub(crate) fn overlay(&mut self, newer: Self) {
        newer.0.into_iter().for_each(|(name, value)| self.set(&name, value));
    }

    pub(crate) fn has_columns_of(&self, other: &Self) -> bool {
        self.0.iter().map(|cell| &cell.0).eq(other.0.iter().map(|cell| &cell.0))
    }
}

impl<N: Into<Arc<str>>, V: Into<Value>> FromIterator<(N, V)> for Row {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(cells: I) -> Self {
        Self(cells.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}
