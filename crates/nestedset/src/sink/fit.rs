//! Whether a column can hold a value as it is, and which type could.

use crate::Value;
use crate::database::{Column, Dialect};
use crate::message::ColumnType::{self, *};

/// The type that a column of type `old` needs once the source's schema says `new`, if another.
pub(super) fn widened(old: ColumnType, new: ColumnType) -> Option<ColumnType> {
    match (old, new) {
        _ if old == new => None,
        (Real | Double, SmallInt) | (Double, Integer) => None,
        (Real, Integer) => Some(Double),
        (Real | Double, BigInt) => Some(Decimal),
        (SmallInt | Integer | BigInt, Real) => Some(Double),
        (SmallInt, Integer | BigInt)
        | (Integer, BigInt)
        | (SmallInt | Integer | BigInt | Real, Double)
        | (SmallInt | Integer | BigInt | Real | Double, Decimal)
        | (Date, Timestamp)
        | (Date | Timestamp, ZonedTimestamp)
        | (Time, ZonedTime)
        | (_, Text) => Some(new),
        _ => None,
    }
}

/// Refuses a value that the database would take, but alter. `sent` is its type in the message.
pub(super) fn check_kept(
    column: &Column,
    value: &Value,
    sent: Option<ColumnType>,
) -> Result<(), String> {
    let (Some(stored), Value::Text(text), Some(sent)) = (column.column_type, value, sent) else {
        return Ok(());
    };
    let holds = match (stored, sent) {
        (SmallInt | Integer | BigInt | Real | Double | Decimal, Text) if is_respelled(text) => {
            "numbers"
        }
        (Date, Timestamp | ZonedTimestamp) if has_time_of_day(text) => "dates",
        (Time | ZonedTime, Timestamp | ZonedTimestamp) => "times of day",
        _ => return Ok(()),
    };
    Err(format!("column {:?} holds {holds}, so it cannot keep {text:?}; alter it", column.name))
}

/// Refuses, with the message in hand, what the database would refuse later without it.
pub(super) fn check_taken(column: &Column, value: &Value, dialect: Dialect) -> Result<(), String> {
    let name = &column.name;
    if dialect.is_strict && matches!(value, Value::Text(text) if text.contains('\0')) {
        return Err(format!("column {name:?} holds a NUL, which Postgres cannot store"));
    }
    let Some(column_type) = column.column_type.filter(|_| dialect.is_strict) else {
        return Ok(());
    };
    let fits = match (column_type, value) {
        (_, Value::Null) => true,
        (Boolean, _) => {
            matches!(value, Value::Bool(_)) || matches!(value.as_integer(), Some(0 | 1))
        }
        (Real | Double | Decimal, Value::Text(text)) => text.parse::<f64>().is_ok(),
        (Real | Double | Decimal, _) => matches!(value, Value::Int(_) | Value::Float(_)),
        (Date | Time | ZonedTime | Timestamp | ZonedTimestamp | Interval | Uuid, _) => {
            matches!(value, Value::Text(_))
        }
        _ => column_type
            .range()
            .is_none_or(|range| value.as_integer().is_some_and(|n| range.contains(&n))),
    };
    fits.then_some(()).ok_or_else(|| {
        let shown: String = value.to_string().chars().take(40).collect();
        let type_name = (dialect.type_name)(column_type);
        format!(
            "column {name:?} is of type {type_name}, which cannot hold {shown:?}; alter the column"
        )
    })
}

/// Whether a column of numbers would take this text, and give back another, as for `00501`.
fn is_respelled(text: &str) -> bool {
    let is_zero_padded = matches!(text.trim_start_matches('-').as_bytes(), [b'0', b'0'..=b'9', ..]);
    text.trim().parse::<f64>().is_ok_and(f64::is_finite)
        && (is_zero_padded || text.contains(['+', 'e', 'E', ' ']))
}

fn has_time_of_day(timestamp: &str) -> bool {
    let time = timestamp.split_once([' ', 'T']).map_or("", |(_, time)| time);
    time.contains(|digit| matches!(digit, '1'..='9'))
}
