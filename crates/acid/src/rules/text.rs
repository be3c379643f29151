//! Primitive values as text: in partition names, in input and in output.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::SignedDuration;
use jiff::civil::DateTime;
use jiff::fmt::temporal::Pieces;

use super::value::{NANOS_PER_DAY, NANOS_PER_SECOND};
use crate::error::{Result, excerpt, refuse};
use crate::{Type, Value};

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

impl Type {
    /// Parses a value of a primitive type, which must hold it without rounding or cutting.
    ///
    /// Dates and times are ISO 8601, and bytes are base64.
    pub fn parse_value(&self, text: &str) -> Result<Value> {
        let word = text.trim();
        let (value, form) = match self {
            Self::String | Self::Varchar(_) => (Some(text.into()), ""),
            Self::Char(_) => (Some(text.trim_end_matches(' ').into()), ""),
            Self::Boolean => (boolean(word).map(Value::Boolean), "true or false"),
            Self::TinyInt | Self::SmallInt | Self::Int | Self::BigInt => {
                (integer(word).map(Value::Integer), "a whole number within its range")
            }
            Self::Float => {
                (float(word, word.parse::<f32>().ok().map(f64::from)), "a number within its range")
            }
            Self::Double => (float(word, word.parse().ok()), "a number within its range"),
            Self::Decimal(_, scale) => (
                decimal(word, *scale).map(Value::Decimal),
                "a number with no more digits than the type has",
            ),
            Self::Binary => (binary(word).map(Value::Binary), "base64"),
            Self::Date => (date(word).map(Value::Date), "YYYY-MM-DD, with no time of day"),
            Self::Timestamp | Self::Instant => (
                clock(word).map(|(local, offset)| Value::Timestamp(local - offset)),
                "YYYY-MM-DD HH:MM:SS",
            ),
            Self::Array(_) | Self::Map(..) | Self::Struct(_) => (None, "JSON"),
        };
        let Some(value) = value else {
            refuse!("{} is not of type {self}; write {form}", excerpt(text));
        };
        self.check(&value).map(|()| value)
    }

    /// A primitive value in the form that `parse_value` takes.
    pub fn format(&self, value: &Value) -> String {
        match (value, self) {
            (Value::Boolean(truth), _) => truth.to_string(),
            (Value::Integer(number), _) => number.to_string(),
            (Value::Float(x), _) if x.is_infinite() => {
                if *x > 0.0 { "Infinity" } else { "-Infinity" }.to_owned()
            }
            (Value::Float(x), Self::Float) if (*x as f32).is_finite() => format!("{:?}", *x as f32),
            (Value::Float(x), _) => format!("{x:?}"),
            (Value::Decimal(digits), Self::Decimal(_, scale)) => format_decimal(*digits, *scale),
            (Value::Text(text), _) => text.clone(),
            (Value::Binary(bytes), _) => BASE64_STANDARD.encode(bytes),
            (Value::Date(days), _) => format_time(i128::from(*days) * NANOS_PER_DAY, "%Y-%m-%d"),
            (Value::Timestamp(nanos), Self::Instant) => {
                format_time(*nanos, "%Y-%m-%dT%H:%M:%S%.fZ")
            }
            (Value::Timestamp(nanos), _) => format_time(*nanos, "%Y-%m-%d %H:%M:%S%.f"),
            _ => format!("{value:?}"),
        }
    }
}

fn boolean(word: &str) -> Option<bool> {
    let among = |words: [&str; 4]| words.iter().any(|other| word.eq_ignore_ascii_case(other));
    let truth = among(["true", "t", "yes", "1"]);
    (truth || among(["false", "f", "no", "0"])).then_some(truth)
}

/// `7.0` is whole. `1.23E+11` is not accepted: it is a long number that a spreadsheet has rounded.
fn integer(word: &str) -> Option<i64> {
    let (whole, fraction) = word.split_once('.').unwrap_or((word, ""));
    whole.parse().ok().filter(|_| fraction.bytes().all(|digit| digit == b'0'))
}

/// Digits that parse as infinity have overflowed.
fn float(word: &str, parsed: Option<f64>) -> Option<Value> {
    parsed
        .filter(|x| x.is_finite() || !word.contains(|c: char| c.is_ascii_digit()))
        .map(Value::Float)
}

fn decimal(word: &str, scale: u8) -> Option<i128> {
    let (mantissa, exponent) = word.split_once(['e', 'E']).unwrap_or((word, "0"));
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = format!("{whole}{fraction}");
    if digits.is_empty() || !digits.bytes().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let exponent = i64::from(exponent.parse::<i32>().ok()?);
    let significant = digits.trim_end_matches('0');
    if significant.is_empty() {
        return Some(0);
    }
    let zeros = exponent + i64::from(scale) + whole.len() as i64 - significant.len() as i64;
    let factor = 10_i128.checked_pow(zeros.try_into().ok()?)?;
    let size = significant.parse::<i128>().ok()?.checked_mul(factor)?;
    Some(if mantissa.starts_with('-') { -size } else { size })
}

pub(crate) fn format_decimal(digits: i128, scale: u8) -> String {
    let scale = usize::from(scale);
    let mut text = format!("{:0width$}", digits.unsigned_abs(), width = scale + 1);
    if scale > 0 {
        text.insert(text.len() - scale, '.');
    }
    if digits < 0 {
        text.insert(0, '-');
    }
    text
}

/// A decimal without trailing zeros.
pub(crate) fn plain_decimal(mut digits: i128, mut scale: u8) -> String {
    while scale > 0 && digits % 10 == 0 {
        (digits, scale) = (digits / 10, scale - 1);
    }
    format_decimal(digits, scale)
}

/// Base64, or `\x` and hexadecimal digits as Postgres writes.
fn binary(word: &str) -> Option<Vec<u8>> {
    let Some(hex) = word.strip_prefix("\\x") else { return BASE64_STANDARD.decode(word).ok() };
    let digit = |byte: u8| char::from(byte).to_digit(16);
    let (pairs, odd) = hex.as_bytes().as_chunks();
    let bytes = pairs.iter().map(|[high, low]| Some((digit(*high)? << 4 | digit(*low)?) as u8));
    bytes.collect::<Option<_>>().filter(|_| odd.is_empty())
}

/// Midnight is the day that it starts, whatever its offset.
fn date(word: &str) -> Option<i32> {
    let (local, _) = clock(word).filter(|(local, _)| local % NANOS_PER_DAY == 0)?;
    (local / NANOS_PER_DAY).try_into().ok()
}

/// The time on the clock and its offset from UTC, in nanoseconds.
fn clock(word: &str) -> Option<(i128, i128)> {
    // BigQuery writes this.
    let word = word.strip_suffix(" UTC").unwrap_or(word);
    let slashed = word.as_bytes().get(4) == Some(&b'/');
    let dashed = slashed.then(|| word.replacen('/', "-", 2));
    let pieces = Pieces::parse(dashed.as_deref().unwrap_or(word)).ok()?;
    let offset = match (pieces.to_numeric_offset(), pieces.time_zone_annotation()) {
        (Some(offset), _) => offset.seconds(),
        (None, None) => 0,
        (None, Some(_)) => return None,
    };
    let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    Some((local.duration_since(EPOCH).as_nanos(), i128::from(offset) * NANOS_PER_SECOND))
}

fn format_time(nanos: i128, pattern: &str) -> String {
    SignedDuration::try_from_nanos_i128(nanos)
        .and_then(|since| EPOCH.checked_add(since).ok())
        .map_or_else(|| format!("{nanos} ns from 1970"), |time| time.strftime(pattern).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_has_one_normal_form_or_is_refused() {
        for (kind, text, expected) in [
            ("boolean", "TRUE", Some("true")),
            ("int", " 007.00 ", Some("7")),
            ("int", "7.5", None),
            ("tinyint", "128", None),
            ("bigint", "1.23457E+11", None),
            ("float", "0.1", Some("0.1")),
            ("float", "1e39", None),
            ("double", "-inf", Some("-Infinity")),
            ("decimal(5,2)", "-.5", Some("-0.50")),
            ("decimal(5,2)", "1.2300e2", Some("123.00")),
            ("decimal(5,2)", "1.234", None),
            ("decimal(5,2)", "1000", None),
            ("decimal(5,2)", "1e2000000000", None),
            ("char(2)", "é   ", Some("é")),
            ("varchar(2)", "abc", None),
            ("binary", "AP8=", Some("AP8=")),
            ("date", "2024/02/29", Some("2024-02-29")),
            ("date", "2023-02-29", None),
            ("date", "01/02/2024", None),
            ("date", "2024-01-01 10:00:00", None),
            ("date", "2024-03-10T19:00:00-05:00", None),
            ("date", "2024-03-10T00:00:00+05:00", Some("2024-03-10")),
            ("boolean", "f", Some("false")),
            ("binary", "\\x00ff", Some("AP8=")),
            ("binary", "\\x0", None),
            ("timestamp", "2024-03-01 10:00:00.5 UTC", Some("2024-03-01 10:00:00.5")),
            ("timestamp", "2024-03-01 10:00:00+01", Some("2024-03-01 09:00:00")),
            ("timestamp", "9999-12-31T23:59:59.999999999", Some("9999-12-31 23:59:59.999999999")),
            ("timestamp", "2024-01-01 01:00+02:00", Some("2023-12-31 23:00:00")),
            ("timestamp", "1969-12-31 23:59:59.5", None),
            ("timestamp with local time zone", "0001-01-01", Some("0001-01-01T00:00:00Z")),
        ] {
            let kind: Type = kind.parse().unwrap();
            let normal = kind.parse_value(text).ok().map(|value| kind.format(&value));
            assert_eq!(normal.as_deref(), expected, "{text} as {kind}");
        }
    }
}
