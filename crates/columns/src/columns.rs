//! The columns of one destination, and a whole row's values in them.

use std::fmt;

use braidstream_core::{Change, Mutation};

use crate::{Error, Mapping, Type, Value};

/// The names that destinations add to the mapped ones.
const RESERVED: [&str; 3] = ["row_key", "__deleted", "__cells"];

/// Says why a destination cannot hold a value that is of its type.
pub type Limit = fn(&Type, &Value) -> Result<(), &'static str>;

/// A key, and a column for each mapping.
#[derive(Clone, Debug)]
#[must_use]
pub struct Columns {
    mappings: Vec<Mapping>,
    key: Type,
    null_if_bad: bool,
    limit: Limit,
}

impl Columns {
    /// These columns, with row keys that are text. There must be one, and no two of one name.
    pub fn new(mappings: impl IntoIterator<Item = Mapping>) -> Result<Self, Error> {
        let mappings = Vec::from_iter(mappings);
        if mappings.is_empty() {
            return Err(Error::Mapping("map at least one column, like 'cf:age=age int'".into()));
        }
        for (place, name) in mappings.iter().map(Mapping::name).enumerate() {
            if RESERVED.contains(&name) || mappings[..place].iter().any(|it| it.name() == name) {
                return Err(Error::Mapping(format!("the name {name:?} is taken; choose another")));
            }
        }
        Ok(Self { mappings, key: Type::String, null_if_bad: false, limit: |_, _| Ok(()) })
    }

    /// Gives row keys as `binary`, for keys that are not UTF-8.
    pub fn binary_keys(self, binary: bool) -> Self {
        Self { key: if binary { Type::Binary } else { Type::String }, ..self }
    }

    /// Gives a cell that is not of its column's type as null, with a warning. By default it is an
    /// error.
    pub fn bad_values_as_null(self, null_if_bad: bool) -> Self {
        Self { null_if_bad, ..self }
    }

    /// Counts the keys and values that `limit` refuses as bad. A destination sets this.
    pub fn limited_by(self, limit: Limit) -> Self {
        Self { limit, ..self }
    }

    /// The mappings, in the order of their values.
    pub fn mappings(&self) -> &[Mapping] {
        &self.mappings
    }

    /// The type of the key: `string` or `binary`.
    pub fn key_kind(&self) -> &Type {
        &self.key
    }

    /// A row key as a value.
    pub fn key(&self, row_key: &[u8]) -> Result<Value, Error> {
        let key = match self.key {
            Type::Binary => Some(Value::Binary(row_key.to_vec())),
            _ => str::from_utf8(row_key).ok().map(Value::from),
        };
        key.filter(|key| (self.limit)(&self.key, key).is_ok())
            .ok_or_else(|| Error::RowKey(row_key.escape_ascii().to_string()))
    }

    /// The value of each column's newest cell in a whole row, or `None` if it has no mapped cell.
    pub fn values(&self, row: &Change) -> Result<Option<Vec<Value>>, Error> {
        if !row.kind.is_whole_row() {
            return Err(Error::NotWholeRow);
        }
        let (mut values, mut has_cell) = (Vec::with_capacity(self.mappings.len()), false);
        for mapping in &self.mappings {
            let newest = mapping.newest_in(row);
            has_cell |= newest.is_some();
            let value = newest.map(|(_, bytes)| self.value(&row.row_key, mapping, bytes));
            values.push(value.transpose()?.unwrap_or_default());
        }
        Ok(has_cell.then_some(values))
    }

    /// The value of one cell of the row with this key.
    pub fn value(&self, row_key: &[u8], mapping: &Mapping, cell: &[u8]) -> Result<Value, Error> {
        let within = |value| Ok((self.limit)(mapping.kind(), &value).map(|()| value)?);
        mapping.decode(cell).and_then(within).or_else(|reason| {
            let row = row_key.escape_ascii().to_string();
            let error = Error::BadValue { row, mapping: mapping.to_string(), reason };
            if !self.null_if_bad {
                return Err(error);
            }
            tracing::warn!("stored null: {error}");
            Ok(Value::Null)
        })
    }
}

/// Consumers and lake tables store this text, so it must not change.
impl fmt::Display for Columns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "row_key {}", self.key)?;
        self.mappings.iter().try_for_each(|mapping| write!(f, "; {mapping}"))
    }
}

impl Mapping {
    /// The timestamp and the bytes of the newest of this column's cells in a whole row.
    pub fn newest_in<'a>(&self, row: &'a Change) -> Option<(i64, &'a [u8])> {
        let cells = row.mutations.iter().filter(|mutation| self.is_touched_by(mutation));
        let cells = cells.filter_map(|mutation| match mutation {
            Mutation::SetCell { timestamp_micros, value, .. } => {
                Some((*timestamp_micros, &**value))
            }
            _ => None,
        });
        cells.max_by_key(|(timestamp, _)| *timestamp)
    }
}

#[cfg(test)]
mod tests {
    use braidstream_core::{ChangeKind, Timestamp};

    use super::*;

    fn columns(mappings: &[&str]) -> Result<Columns, Error> {
        Columns::new(mappings.iter().map(|text| text.parse().unwrap()))
    }

    fn row(cells: &[(&'static str, i64, &'static str)]) -> Change {
        let cell = |&(column, timestamp_micros, value): &(&'static str, i64, &'static str)| {
            let (family, qualifier) = column.split_once(':').unwrap();
            let (family, qualifier, value) = (family.into(), qualifier.into(), value.into());
            Mutation::SetCell { family, qualifier, timestamp_micros, value }
        };
        let mutations = [Mutation::DeleteFromRow].into_iter().chain(cells.iter().map(cell));
        let mut row = Change::new("k", Timestamp::default(), mutations.collect());
        row.kind = ChangeKind::Row;
        row
    }

    #[test]
    fn a_column_holds_its_newest_cell_and_a_row_without_any_is_absent() {
        let columns = columns(&["a:n=n int", "b:n=m int"]).unwrap();
        let versions = row(&[("a:n", 1, "old"), ("a:n", 3, "3"), ("a:n", 2, "2"), ("a:x", 9, "9")]);
        assert_eq!(columns.values(&versions).unwrap(), Some(vec![3.into(), Value::Null]));
        assert_eq!(columns.values(&row(&[("a:x", 1, "1"), ("c:n", 1, "1")])).unwrap(), None);

        let delta = Change::new("k", Timestamp::default(), Vec::new());
        assert!(matches!(columns.values(&delta), Err(Error::NotWholeRow)));
    }

    #[test]
    fn a_bad_value_is_named_or_null() {
        let no_seven: Limit = |_, value| if *value == 7.into() { Err("unlucky") } else { Ok(()) };
        let strict = columns(&["a:n=n int"]).unwrap().limited_by(no_seven);
        for (cell, reason) in [("seven", "not of type int"), ("7", "unlucky")] {
            let row = row(&[("a:n", 1, cell)]);
            let error = strict.values(&row).unwrap_err().to_string();
            assert!(error.contains("row \"k\"") && error.contains(reason), "{error}");
            let lenient = strict.clone().bad_values_as_null(true);
            assert_eq!(lenient.values(&row).unwrap(), Some(vec![Value::Null]));
        }
        assert!(strict.key(b"\xff").is_err());
        assert_eq!(strict.binary_keys(true).key(b"\xff").unwrap(), Value::Binary(vec![0xff]));
    }

    #[test]
    fn names_are_unique() {
        for clash in [&[][..], &["a:k=ROW_KEY int"], &["a:x=n int", "a:y=N int"]] {
            assert!(columns(clash).is_err(), "{clash:?}");
        }
    }
}
