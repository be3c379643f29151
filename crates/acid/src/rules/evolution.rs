//! What a value from before an `ALTER TABLE` is in its column's new type.
//!
//! As in Hive, a number that no longer fits is null, a decimal is rounded half up, and a text is cut.

use super::text::plain_decimal;
use super::value::NANOS_PER_DAY;
use crate::error::{Result, refuse};
use crate::{Type, Value};

/// Whether every stored value is a value of the new type as it is.
pub(crate) fn keeps(stored: &Type, now: &Type) -> bool {
    use Type::*;
    match (stored, now) {
        (TinyInt, SmallInt) | (TinyInt | SmallInt, Int) => true,
        (TinyInt | SmallInt | Int, BigInt) | (Float, Double) => true,
        (Varchar(_) | Char(_), String) => true,
        (Varchar(then) | Char(then), Varchar(now)) | (Char(then), Char(now)) => now >= then,
        (Decimal(then, old_scale), Decimal(now, scale)) => now >= then && scale == old_scale,
        _ => stored == now,
    }
}

/// Whether `convert` knows what Hive makes of this change. Collections convert item by item.
pub(crate) fn converts(stored: &Type, now: &Type) -> bool {
    use Type::*;
    let is_whole = |kind: &Type| matches!(kind, TinyInt | SmallInt | Int | BigInt);
    match (stored, now) {
        (Array(_), Array(_)) | (Map(..), Map(..)) | (Struct(_), Struct(_)) => true,
        (Binary | Instant, _) => false,
        (_, String | Varchar(_) | Char(_)) => stored.is_primitive(),
        (Decimal(..), Decimal(..) | Float | Double) | (Double, Float) => true,
        (String | Varchar(_) | Char(_), Double) | (Date, Timestamp) | (Timestamp, Date) => true,
        (_, Decimal(..) | Float | Double) => is_whole(stored),
        _ => is_whole(stored) && is_whole(now),
    }
}

/// Converts a primitive value that is not null.
pub(crate) fn convert(value: Value, stored: &Type, now: &Type) -> Result<Value> {
    let decimal = |digits, from: u8, to| rescale(digits, from.into(), to).map(Value::Decimal);
    let converted = match (value, stored, now) {
        (Value::Binary(_), ..) => refuse!("a text that is not UTF-8 cannot be converted to {now}"),
        (value, _, Type::String) => Some(Value::Text(java_text(&value, stored))),
        (value, _, Type::Varchar(length) | Type::Char(length)) => {
            let cut: String = java_text(&value, stored).chars().take(*length as usize).collect();
            return now.parse_value(&cut);
        }
        (Value::Integer(n), _, Type::Decimal(_, scale)) => decimal(n.into(), 0, *scale),
        (Value::Integer(n), _, Type::Float | Type::Double) => Some(narrowed(n as f64, now)),
        (Value::Decimal(n), Type::Decimal(_, from), Type::Decimal(_, to)) => decimal(n, *from, *to),
        (Value::Decimal(n), Type::Decimal(_, scale), _) => {
            plain_decimal(n, *scale).parse().ok().map(|x| narrowed(x, now))
        }
        (Value::Float(x), ..) => Some(narrowed(x, now)),
        (Value::Text(text), ..) => java_double(&text)?.map(Value::Float),
        (Value::Date(days), ..) => return Ok(Value::Timestamp(i128::from(days) * NANOS_PER_DAY)),
        (Value::Timestamp(nanos), ..) => {
            nanos.div_euclid(NANOS_PER_DAY).try_into().ok().map(Value::Date)
        }
        (value, ..) => Some(value),
    };
    Ok(converted.filter(|value| now.check(value).is_ok()).unwrap_or_default())
}

/// The digits of a decimal at another scale, unless they overflow.
pub(crate) fn rescale(digits: i128, from: i64, to: u8) -> Option<i128> {
    let power = |exponent: u64| 10_i128.checked_pow(exponent.try_into().ok()?);
    match i64::from(to).checked_sub(from)? {
        _ if digits == 0 => Some(0),
        gained @ 0.. => digits.checked_mul(power(gained as u64)?),
        lost => Some(power(lost.unsigned_abs()).map_or(0, |unit| {
            digits / unit + digits.signum() * i128::from((digits % unit).abs() >= unit / 2)
        })),
    }
}

fn narrowed(x: f64, kind: &Type) -> Value {
    Value::Float(if *kind == Type::Float { (x as f32).into() } else { x })
}

fn java_text(value: &Value, kind: &Type) -> String {
    match (value, kind) {
        (Value::Boolean(truth), _) => truth.to_string().to_uppercase(),
        (Value::Decimal(digits), Type::Decimal(_, scale)) => plain_decimal(*digits, *scale),
        (Value::Float(x), _) if x.is_finite() && *x != 0.0 => java_digits(*x),
        _ => kind.format(value),
    }
}

/// What Java's `Double.toString` gives: the fewest digits that tell the number apart. If two such
/// are equally near, Java takes the even one, as Rust does only when told how many digits to give.
fn java_digits(x: f64) -> String {
    let is_plain = (1e-3..1e7).contains(&x.abs());
    let shortest = if is_plain { format!("{x:?}") } else { format!("{x:E}") };
    let fraction = shortest.split_once('.').map_or("0", |(_, fraction)| fraction);
    let places = fraction.find('E').unwrap_or(fraction.len());
    let even = if is_plain { format!("{x:.places$}") } else { format!("{x:.places$E}") };
    if even.parse() == Ok(x) { even } else { shortest }
}

/// What Java's `parseDouble` gives.
fn java_double(text: &str) -> Result<Option<f64>> {
    let text = text.trim_matches(|c| c <= ' ');
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    if unsigned.starts_with("0x") || unsigned.starts_with("0X") {
        refuse!("a hexadecimal text cannot be converted to double");
    }
    Ok(match unsigned {
        "NaN" | "Infinity" => text.parse().ok(),
        _ if unsigned.starts_with(char::is_alphabetic) => None,
        _ => text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text).parse().ok(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_values_become_what_hive_makes_of_them() {
        for (stored, text, now, expected) in [
            ("decimal(9,2)", "1.25", "decimal(12,4)", "1.2500"),
            ("decimal(9,2)", "-1.25", "decimal(9,1)", "-1.3"),
            ("decimal(9,2)", "99.99", "decimal(3,1)", "Null"),
            ("decimal(9,2)", "1.50", "string", "1.5"),
            ("int", "7", "double", "7.0"),
            ("int", "300", "tinyint", "Null"),
            ("int", "1234", "varchar(2)", "12"),
            ("double", "1e7", "string", "1.0E7"),
            ("float", "0.1", "string", "0.10000000149011612"),
            ("float", "-850.46", "string", "-850.4600219726562"),
            ("string", " 1.5d ", "double", "1.5"),
            ("string", "inf", "double", "Null"),
            ("string", "ab cd", "char(3)", "ab"),
            ("date", "1500-06-15", "timestamp", "1500-06-15 00:00:00"),
        ] {
            let [stored, now] = [stored, now].map(|kind| kind.parse::<Type>().unwrap());
            assert!(converts(&stored, &now), "{stored} to {now}");
            let value = convert(stored.parse_value(text).unwrap(), &stored, &now).unwrap();
            assert_eq!(now.format(&value), expected, "{text} from {stored} to {now}");
        }
        assert!(!converts(&Type::Timestamp, &Type::Int));
    }
}
