//! Partitions, and their names in paths.

use std::collections::HashMap;

use super::text::plain_decimal;
use crate::error::{Result, refuse};
use crate::{Column, Type, Value};

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
/// What file systems allow for a name, and what the metastore's tables allow for a whole path.
const MAX_PART_BYTES: usize = 255;
const MAX_NAME_CHARS: usize = 767;

/// A partition as catalogs know it. The default is the whole of a table without partitions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Partition {
    /// The path below the table, such as `day=2024-01-01/shop=a%2Fb`.
    pub(crate) name: String,
    /// The values, unescaped.
    pub(crate) texts: Vec<String>,
}

impl Partition {
    pub(crate) fn new(columns: &[Column], values: &[Value]) -> Result<Self> {
        if columns.len() != values.len() {
            refuse!("got {} partition values for {} columns", values.len(), columns.len());
        }
        let texts = columns.iter().zip(values).map(|(column, value)| text_of(column, value));
        let partition = Self::from_texts(columns, texts.collect::<Result<_>>()?);
        if partition.name.chars().count() > MAX_NAME_CHARS {
            refuse!("a partition's path may have at most {MAX_NAME_CHARS} characters");
        }
        Ok(partition)
    }

    pub(crate) fn from_texts(columns: &[Column], texts: Vec<String>) -> Self {
        let parts: Vec<_> = columns.iter().zip(&texts).map(|(c, text)| part(c, text)).collect();
        Self { name: parts.join("/"), texts }
    }
}

/// The partitions that exist, by the names that their values have today. Another program, or an
/// earlier release, may have spelled a value another way, such as `007` or `1.50`.
#[derive(Debug, Default)]
pub(crate) struct Spellings(HashMap<String, Vec<Partition>>);

impl Spellings {
    pub(crate) fn add(&mut self, columns: &[Column], values: &[Value], partition: &Partition) {
        // Values that cannot be written have no name to be found by.
        if let Ok(usual) = Partition::new(columns, values) {
            self.0.entry(usual.name).or_default().push(partition.clone());
        }
    }

    /// Where new rows with these values go, and the other partitions that have the same values.
    pub(crate) fn find(
        &self,
        columns: &[Column],
        values: &[Value],
    ) -> Result<(Partition, Vec<&Partition>)> {
        let usual = Partition::new(columns, values)?;
        let existing = self.0.get(&usual.name).map_or(&[][..], Vec::as_slice);
        let chosen =
            existing.first().filter(|_| !existing.contains(&usual)).cloned().unwrap_or(usual);
        let twins = existing.iter().filter(|other| **other != chosen).collect();
        Ok((chosen, twins))
    }
}

/// As Hive spells it: a decimal has no trailing zeros, a `char` is padded if a directory's name has
/// room for that, and an empty text is null.
pub(crate) fn text_of(column: &Column, value: &Value) -> Result<String> {
    column.kind.check(value)?;
    let text = match (&column.kind, value) {
        (_, Value::Null) => String::new(),
        (Type::Decimal(_, scale), Value::Decimal(digits)) => plain_decimal(*digits, *scale),
        (Type::Char(width), Value::Text(text)) => {
            let padded = format!("{text:0$}", *width as usize);
            let fits = part(column, &padded).len() <= MAX_PART_BYTES;
            if fits { padded } else { text.trim_end_matches(' ').to_owned() }
        }
        (kind, _) => kind.format(value),
    };
    if part(column, &text).len() > MAX_PART_BYTES {
        refuse!("the value is too long: a partition's directory name has {MAX_PART_BYTES} bytes");
    }
    Ok(if text.is_empty() { NULL.to_owned() } else { text })
}

pub(crate) fn value_of(column: &Column, text: &str) -> Result<Value> {
    if text == NULL { Ok(Value::Null) } else { column.kind.parse_value(text) }
}

/// The column and the value in a directory's name, if it is a partition's.
pub(crate) fn parse_part(part: &str) -> Option<(String, String)> {
    part.split_once('=').map(|(column, text)| (unescape(column), unescape(text)))
}

fn part(column: &Column, text: &str) -> String {
    format!("{}={}", escape(&column.name), escape(text))
}

fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(c) {
            escaped += &format!("%{:02X}", c as u8);
        } else {
            escaped.push(c);
        }
    }
    escaped
}

fn unescape(text: &str) -> String {
    let mut pieces = text.split('%');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.get(..2).and_then(|hex| u8::from_str_radix(hex, 16).ok()) {
            Some(code) => plain.extend([code.into()].into_iter().chain(piece[2..].chars())),
            None => plain.extend(['%'].into_iter().chain(piece.chars())),
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(a: &str, b: &str) -> String {
        let columns = Column::parse_list("a string, b string").unwrap();
        Partition::new(&columns, &[a.into(), b.into()]).unwrap().name
    }

    #[test]
    fn a_char_is_padded_where_there_is_room() {
        let columns = Column::parse_list("a char(3), b char(255)").unwrap();
        let partition = Partition::new(&columns, &["x".into(), "y ".into()]).unwrap();
        assert_eq!(partition.name, "a=x  /b=y");
    }

    #[test]
    fn values_are_escaped_as_hive_escapes_them() {
        assert_eq!(name("a/b:c=d%e", "é }\n"), "a=a%2Fb%3Ac%3Dd%25e/b=é }%0A");
        assert_eq!(name("../x", ""), "a=..%2Fx/b=__HIVE_DEFAULT_PARTITION__");
        assert_ne!(name("a/b", "c"), name("a", "b/c"));
        assert_eq!(parse_part("a=a%2Fb%25é%zz%"), Some(("a".into(), "a/b%é%zz%".into())));
    }
}
