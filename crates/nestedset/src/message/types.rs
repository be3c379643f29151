//! Column types, and the encodings in which Kafka Connect and Debezium send their values.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value as Json;

use crate::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ColumnType {
    Boolean,
    SmallInt,
    Integer,
    BigInt,
    Real,
    Double,
    Decimal,
    Text,
    Bytes,
    Date,
    Time,
    ZonedTime,
    Timestamp,
    ZonedTimestamp,
    /// A length of time as a count, which only an `Interval` column does not keep as a number.
    Microseconds,
    #[cfg_attr(not(feature = "postgres"), allow(dead_code))]
    Interval,
    Uuid,
    Json,
}

impl ColumnType {
    /// The numbers that an integer type holds.
    pub(crate) fn range(self) -> Option<std::ops::RangeInclusive<i64>> {
        match self {
            Self::SmallInt => Some(i16::MIN.into()..=i16::MAX.into()),
            Self::Integer => Some(i32::MIN.into()..=i32::MAX.into()),
            Self::BigInt | Self::Microseconds => Some(i64::MIN..=i64::MAX),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Encoding {
    /// JSON's own value, or base64 for bytes.
    Plain(ColumnType),
    /// A date, time or timestamp as a count of units of this many nanoseconds.
    Ticks(ColumnType, i64),
    /// Big-endian two's complement in base64, at this scale.
    Unscaled(i64),
    /// Anything else, which is kept as JSON.
    Nested,
}

impl Encoding {
    pub(super) fn column_type(self) -> ColumnType {
        match self {
            Self::Plain(column_type) | Self::Ticks(column_type, _) => column_type,
            Self::Unscaled(_) => ColumnType::Decimal,
            Self::Nested => ColumnType::Json,
        }
    }

    pub(super) fn decode(self, json: Json) -> Result<Value, String> {
        let text = match (self, &json) {
            (_, Json::Null) => return Ok(Value::Null),
            (Self::Plain(ColumnType::Bytes), Json::String(text)) => {
                return bytes(text).map(Value::Bytes);
            }
            (Self::Ticks(column_type, unit), Json::Number(ticks)) => ticks
                .as_i64()
                .and_then(|ticks| temporal(column_type, i128::from(ticks) * i128::from(unit)))
                .ok_or_else(|| format!("{ticks} is out of range for a date or time"))?,
            (Self::Unscaled(scale), Json::String(text)) => decimal(&bytes(text)?, scale)?,
            // Debezium's decimal of variable scale.
            (Self::Unscaled(_), Json::Object(parts)) => {
                let value = parts.get("value").and_then(Json::as_str);
                let both = value.zip(parts.get("scale").and_then(Json::as_i64));
                let (value, scale) = both.ok_or("a decimal lacks its value or its scale")?;
                decimal(&bytes(value)?, scale)?
            }
            (Self::Nested, _) => json.to_string(),
            _ => return Ok(untyped(json).0),
        };
        Ok(Value::Text(text))
    }
}

/// A value without a schema, and the type that it suggests.
pub(crate) fn untyped(json: Json) -> (Value, Option<ColumnType>) {
    let (value, column_type) = match json {
        Json::Null => return (Value::Null, None),
        Json::Bool(value) => (Value::Bool(value), ColumnType::Boolean),
        Json::Number(number) => match (number.as_i64(), number.as_f64()) {
            (Some(whole), _) => (Value::Int(whole), ColumnType::BigInt),
            (_, Some(float)) if number.is_f64() => (Value::Float(float), ColumnType::Double),
            _ => (Value::Text(number.to_string()), ColumnType::Decimal),
        },
        Json::String(text) => (Value::Text(text), ColumnType::Text),
        nested => (Value::Text(nested.to_string()), ColumnType::Json),
    };
    (value, Some(column_type))
}

fn bytes(text: &str) -> Result<Vec<u8>, String> {
    BASE64_STANDARD.decode(text).map_err(|error| format!("it is not base64: {error}"))
}

fn temporal(column_type: ColumnType, nanoseconds: i128) -> Option<String> {
    const DAY: i128 = 86_400_000_000_000;
    // Debezium sends Postgres's infinite timestamps as counts near the limits of an int64.
    const INFINITE: i128 = 100_000_000 * DAY;
    // An infinite date overflows on its way to an int32: one way in a snapshot, another in the log.
    const INFINITE_DATES: [i128; 2] = [-622_191_234 * DAY, -2_147_472_692 * DAY];
    if column_type == ColumnType::Date && INFINITE_DATES.contains(&nanoseconds) {
        return Some("infinity".into());
    }
    if column_type == ColumnType::Time && nanoseconds == DAY {
        return Some("24:00:00".into());
    }
    if nanoseconds.abs() > INFINITE {
        return Some(if nanoseconds < 0 { "-infinity" } else { "infinity" }.into());
    }
    // Tables use the last day of 9999 for "never", and only jiff's civil time reaches it.
    let epoch = jiff::civil::datetime(1970, 1, 1, 0, 0, 0, 0);
    let (seconds, rest) = (nanoseconds / 1_000_000_000, nanoseconds % 1_000_000_000);
    let since = jiff::SignedDuration::new(seconds.try_into().ok()?, rest as i32);
    let at = epoch.checked_add(since).ok()?;
    // SQL has no year 0.
    let (date, era) = match at.year() {
        1.. => (at.date().to_string(), ""),
        year => (format!("{:04}-{:02}-{:02}", 1 - year, at.month(), at.day()), " BC"),
    };
    match column_type {
        ColumnType::Date => Some(date + era),
        ColumnType::Time => (0..DAY).contains(&nanoseconds).then(|| at.time().to_string()),
        _ => Some(format!("{date} {}{era}", at.time())),
    }
}

fn decimal(bytes: &[u8], scale: i64) -> Result<String, String> {
    const MAX_DIGITS: usize = 1000;
    if bytes.len() > MAX_DIGITS / 2 || scale.unsigned_abs() > MAX_DIGITS as u64 {
        return Err(format!("a decimal has more than {MAX_DIGITS} digits"));
    }
    let negative = bytes.first().is_some_and(|first| first & 0x80 != 0);
    // Least significant first. A negative number's magnitude is its complement plus one.
    let mut digits: Vec<u32> = Vec::new();
    let mut multiply_add = |factor, mut carry: u32| {
        for digit in &mut digits {
            carry += *digit * factor;
            (*digit, carry) = (carry % 10, carry / 10);
        }
        while carry > 0 {
            digits.push(carry % 10);
            carry /= 10;
        }
    };
    bytes.iter().for_each(|&byte| multiply_add(256, if negative { !byte } else { byte }.into()));
    multiply_add(1, negative.into());
    (scale..0).for_each(|_| multiply_add(10, 0));

    let places = scale.max(0) as usize;
    digits.resize(digits.len().max(places + 1), 0);
    let mut text: String = digits.iter().rev().filter_map(|&d| char::from_digit(d, 10)).collect();
    if places > 0 {
        text.insert(text.len() - places, '.');
    }
    Ok(if negative { format!("-{text}") } else { text })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_keep_every_digit() {
        for (unscaled, scale, text) in [
            (0, 0, "0"),
            (1999, 2, "19.99"),
            (-5, 3, "-0.005"),
            (-256, 0, "-256"),
            (12, -2, "1200"),
            (i128::MIN, 1, "-17014118346046923173168730371588410572.8"),
        ] {
            assert_eq!(decimal(&i128::to_be_bytes(unscaled), scale).unwrap(), text);
        }
        assert!(decimal(&[1], i64::MIN).is_err());
    }

    #[test]
    fn times_reach_the_ends_of_the_calendar() {
        let micros = |ticks: i64| Encoding::Ticks(ColumnType::Timestamp, 1000).decode(ticks.into());
        assert_eq!(micros(-1).unwrap(), "1969-12-31 23:59:59.999999".into());
        assert_eq!(micros(253_402_300_799_000_000).unwrap(), "9999-12-31 23:59:59".into());
        assert_eq!(micros(9_223_372_036_825_200_000).unwrap(), "infinity".into());
        assert!(micros(300_000_000_000_000_000).unwrap_err().contains("out of range"));
    }
}
