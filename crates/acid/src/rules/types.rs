//! Hive's column types, and their spelling in DDL.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result, excerpt, refuse};

pub(crate) const MAX_NESTING: usize = 32;

/// A column's type. It parses from, and prints as, Hive's spelling: `map<string,decimal(9,2)>`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Type {
    /// True or false.
    Boolean,
    /// 8 bits, signed.
    TinyInt,
    /// 16 bits, signed.
    SmallInt,
    /// 32 bits, signed.
    Int,
    /// 64 bits, signed.
    BigInt,
    /// 32-bit floating point.
    Float,
    /// 64-bit floating point.
    Double,
    /// An exact number: its count of digits, and how many of them follow the point.
    Decimal(u8, u8),
    /// Text.
    String,
    /// Text of at most this many characters.
    Varchar(u32),
    /// Text of at most this many characters, in which trailing spaces do not count.
    Char(u32),
    /// Bytes.
    Binary,
    /// A day.
    Date,
    /// A date and time with no zone.
    Timestamp,
    /// A moment: `timestamp with local time zone`.
    Instant,
    /// A list.
    Array(Box<Type>),
    /// Keys and their values.
    Map(Box<Type>, Box<Type>),
    /// Named fields.
    Struct(Vec<Column>),
}

/// A column of a table, or a field of a struct.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Column {
    /// The name, in lower case.
    pub name: String,
    /// The type.
    pub kind: Type,
}

impl Column {
    /// A column. Hive ignores the case of names, and keeps them in lower case.
    pub fn new(name: &str, kind: Type) -> Self {
        Self { name: name.to_lowercase(), kind }
    }

    /// Parses columns as `CREATE TABLE` takes them: `id bigint, tags array<string>`.
    pub fn parse_list(text: &str) -> Result<Vec<Self>> {
        Ok(Parser(text).all(|parser| parser.columns(0))?.iter().map(Self::in_lower_case).collect())
    }

    pub(crate) fn in_lower_case(&self) -> Self {
        Self::new(&self.name, self.kind.in_lower_case())
    }
}

impl Type {
    /// Whether this is neither an array, a map nor a struct.
    pub fn is_primitive(&self) -> bool {
        !matches!(self, Self::Array(_) | Self::Map(..) | Self::Struct(_))
    }

    /// The types directly inside this one.
    pub(crate) fn children(&self) -> Vec<&Type> {
        match self {
            Self::Array(item) => vec![item],
            Self::Map(key, value) => vec![key, value],
            Self::Struct(fields) => fields.iter().map(|field| &field.kind).collect(),
            _ => Vec::new(),
        }
    }

    /// Whether the test holds for this type or for any type within it.
    pub(crate) fn any(&self, test: fn(&Type) -> bool) -> bool {
        test(self) || self.children().iter().any(|child| child.any(test))
    }

    /// The fields of a struct. Any other type has none.
    pub(crate) fn fields(&self) -> &[Column] {
        if let Self::Struct(fields) = self { fields } else { &[] }
    }

    /// Parses a type, and keeps the case of its fields' names.
    pub(crate) fn parse_as_spelled(text: &str) -> Result<Self> {
        Parser(text).all(|parser| parser.kind(0))
    }

    pub(crate) fn in_lower_case(&self) -> Self {
        match self {
            Self::Array(item) => Self::Array(item.in_lower_case().into()),
            Self::Map(key, value) => Self::Map(key.clone(), value.in_lower_case().into()),
            Self::Struct(fields) => {
                Self::Struct(fields.iter().map(Column::in_lower_case).collect())
            }
            _ => self.clone(),
        }
    }
}

impl FromStr for Type {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(Self::parse_as_spelled(text)?.in_lower_case())
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Boolean => "boolean",
            Self::TinyInt => "tinyint",
            Self::SmallInt => "smallint",
            Self::Int => "int",
            Self::BigInt => "bigint",
            Self::Float => "float",
            Self::Double => "double",
            Self::String => "string",
            Self::Binary => "binary",
            Self::Date => "date",
            Self::Timestamp => "timestamp",
            Self::Instant => "timestamp with local time zone",
            Self::Decimal(precision, scale) => return write!(f, "decimal({precision},{scale})"),
            Self::Varchar(length) => return write!(f, "varchar({length})"),
            Self::Char(length) => return write!(f, "char({length})"),
            Self::Array(item) => return write!(f, "array<{item}>"),
            Self::Map(key, value) => return write!(f, "map<{key},{value}>"),
            Self::Struct(fields) => {
                let fields: Vec<_> =
                    fields.iter().map(|field| format!("{}:{}", field.name, field.kind)).collect();
                return write!(f, "struct<{}>", fields.join(","));
            }
        })
    }
}

/// The text that is still to be parsed.
struct Parser<'a>(&'a str);

impl<'a> Parser<'a> {
    fn all<T>(mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let parsed = parse(&mut self)?;
        if self.0.trim().is_empty() { Ok(parsed) } else { self.expected("a comma or the end") }
    }

    fn expected<T>(&self, what: &str) -> Result<T> {
        match self.0.trim() {
            "" => refuse!("expected {what} at the end, as in \"id bigint, name string\""),
            rest => refuse!("expected {what} at {}", excerpt(rest)),
        }
    }

    fn take(&mut self, sign: char) -> bool {
        self.0.trim_start().strip_prefix(sign).map(|rest| self.0 = rest).is_some()
    }

    fn require(&mut self, sign: char) -> Result<()> {
        if self.take(sign) { Ok(()) } else { self.expected(&format!("{sign:?}")) }
    }

    fn word(&mut self) -> &'a str {
        let text = self.0.trim_start();
        let end = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
        self.0 = &text[end..];
        &text[..end]
    }

    fn take_words(&mut self, words: &[&str]) -> bool {
        let mut ahead = Parser(self.0);
        let found = words.iter().all(|word| ahead.word().eq_ignore_ascii_case(word));
        if found {
            *self = ahead;
        }
        found
    }

    fn number<T: FromStr + PartialOrd + fmt::Display>(&mut self, min: T, max: T) -> Result<T> {
        let before = Parser(self.0);
        match self.word().parse() {
            Ok(number) if min <= number && number <= max => Ok(number),
            _ => before.expected(&format!("a number from {min} to {max}")),
        }
    }

    fn length(&mut self, max: u32) -> Result<u32> {
        self.require('(')?;
        let length = self.number(1, max)?;
        self.require(')').map(|()| length)
    }

    /// The metastore does not quote a field's name, in which Hive allows ` `, `.` and `$`.
    fn name(&mut self) -> Result<&'a str> {
        let (quoted, text) = (self.take('`'), self.0.trim_start());
        let is_allowed = |c: char| c.is_alphanumeric() || " _.$".contains(c);
        let (long, rest) = text.split_at(text.find(|c| !is_allowed(c)).unwrap_or(text.len()));
        let name = if quoted || rest.starts_with(':') {
            self.0 = rest;
            long.trim_end()
        } else {
            self.word()
        };
        if name.is_empty() {
            return self.expected("a name");
        }
        if quoted { self.require('`').map(|()| name) } else { Ok(name) }
    }

    fn columns(&mut self, depth: usize) -> Result<Vec<Column>> {
        let mut columns: Vec<Column> = Vec::new();
        loop {
            let name = self.name()?;
            self.take(':');
            let column = Column { name: name.into(), kind: self.kind(depth)? };
            if columns.iter().any(|other| other.name.to_lowercase() == name.to_lowercase()) {
                refuse!("{name:?} is declared twice; rename one of them");
            }
            columns.push(column);
            if !self.take(',') {
                return Ok(columns);
            }
        }
    }

    fn kind(&mut self, depth: usize) -> Result<Type> {
        if depth > MAX_NESTING {
            refuse!("types may be nested at most {MAX_NESTING} deep");
        }
        let before = Parser(self.0);
        Ok(match self.word().to_ascii_lowercase().as_str() {
            "boolean" => Type::Boolean,
            "tinyint" => Type::TinyInt,
            "smallint" => Type::SmallInt,
            "int" | "integer" => Type::Int,
            "bigint" => Type::BigInt,
            "float" => Type::Float,
            "double" => {
                self.take_words(&["precision"]);
                Type::Double
            }
            "string" => Type::String,
            "binary" => Type::Binary,
            "date" => Type::Date,
            "timestamp" if self.take_words(&["with", "local", "time", "zone"]) => Type::Instant,
            "timestamp" => Type::Timestamp,
            "varchar" => Type::Varchar(self.length(65_535)?),
            "char" => Type::Char(self.length(255)?),
            "decimal" | "numeric" if self.take('(') => {
                let precision = self.number(1, 38)?;
                let scale = if self.take(',') { self.number(0, precision)? } else { 0 };
                self.require(')')?;
                Type::Decimal(precision, scale)
            }
            "decimal" | "numeric" => Type::Decimal(10, 0),
            name @ ("array" | "map" | "struct") => {
                self.require('<')?;
                let kind = match name {
                    "array" => Type::Array(self.kind(depth + 1)?.into()),
                    "map" => self.map(depth + 1)?,
                    _ => Type::Struct(self.columns(depth + 1)?),
                };
                self.require('>')?;
                kind
            }
            _ => return before.expected("a type such as bigint, double, string or date"),
        })
    }

    fn map(&mut self, depth: usize) -> Result<Type> {
        let key = self.kind(depth)?;
        if !key.is_primitive() {
            refuse!("a map's key must have a primitive type, not {key}");
        }
        self.require(',')?;
        Ok(Type::Map(key.into(), self.kind(depth)?.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_print_as_the_metastore_spells_them() {
        for (typed, stored) in [
            ("INTEGER", "int"),
            ("decimal", "decimal(10,0)"),
            ("Map< string , array<decimal( 9, 2)>>", "map<string,array<decimal(9,2)>>"),
            ("struct<A:char(3), `b` double precision>", "struct<a:char(3),b:double>"),
            ("struct<a b:int,$c.d :int,`e f` int>", "struct<a b:int,$c.d:int,e f:int>"),
            ("timestamp  WITH local time zone", "timestamp with local time zone"),
        ] {
            assert_eq!(typed.parse::<Type>().unwrap().to_string(), stored);
        }
    }

    #[test]
    fn a_bad_declaration_is_pointed_at() {
        let deep = format!("a {}", "array<".repeat(100_000));
        for (text, message) in [
            ("id bignit, b int", "at \"bignit, b int\""),
            ("id", "expected a type"),
            ("a int b int", "a comma or the end at \"b int\""),
            ("a int, A string", "declared twice"),
            ("a decimal(5,6)", "from 0 to 5"),
            ("a map<array<int>,int>", "primitive"),
            (&deep, "at most 32 deep"),
        ] {
            let error = Column::parse_list(text).unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
    }
}
