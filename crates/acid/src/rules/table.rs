//! A table's shape, and the checks of it and of its name.

use std::collections::{BTreeMap, HashSet};
use std::str::FromStr;

use super::bucket::bucket_of;
use super::compaction::Thresholds;
use super::name::{TableName, is_identifier};
use super::partition;
use super::row_id::MAX_BUCKETS;
use crate::error::{Error, Result, excerpt, refuse};
use crate::{BucketHash, Column, Type, Value};

impl FromStr for TableName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.to_ascii_lowercase().split_once('.') {
            Some((database, table)) if is_identifier(database) && is_identifier(table) => {
                Ok(Self { database: database.to_owned(), table: table.to_owned() })
            }
            _ => refuse!(
                "{} is no table name; write DATABASE.TABLE, each of at most 128 letters, digits and _",
                excerpt(text)
            ),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Bucketing {
    /// Places among the data columns.
    pub(crate) columns: Vec<usize>,
    pub(crate) count: u32,
    pub(crate) hash: BucketHash,
}

/// A table's columns, partitioning, bucketing and properties.
///
/// A row has the data columns and then the partition columns. Files hold only the data columns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table {
    pub(crate) columns: Vec<Column>,
    /// How many of the columns are data columns.
    pub(crate) stored: usize,
    pub(crate) bucketing: Option<Bucketing>,
    pub(crate) properties: BTreeMap<String, String>,
    /// The data columns as a metastore spells them, if that is not in lower case. Hive takes a
    /// struct's field for null if a file spells it otherwise.
    pub(crate) spelled: Option<Vec<Column>>,
}

impl Table {
    /// A table with these data columns, no partitions and no buckets.
    pub fn new(columns: Vec<Column>) -> Self {
        Self {
            stored: columns.len(),
            columns,
            bucketing: None,
            properties: BTreeMap::new(),
            spelled: None,
        }
    }

    /// Adds partition columns.
    #[must_use]
    pub fn partitioned_by(mut self, columns: Vec<Column>) -> Self {
        self.columns.extend(columns);
        self
    }

    /// Spreads each partition's rows over `count` buckets, by the hash of these data columns.
    pub fn bucketed_by(
        mut self,
        columns: &[impl AsRef<str>],
        count: u32,
        hash: BucketHash,
    ) -> Result<Self> {
        let columns = self.places_of(columns)?;
        if let Some(place) = columns.iter().find(|place| **place >= self.stored) {
            refuse!("cannot bucket by {:?}, a partition column", self.columns[*place].name);
        }
        if columns.is_empty() || count == 0 {
            refuse!("bucketing needs at least one column and one bucket");
        }
        self.bucketing = Some(Bucketing { columns, count, hash });
        Ok(self)
    }

    /// Sets a table property. The manual lists those that are heeded.
    #[must_use]
    pub fn with_property(mut self, name: &str, value: &str) -> Self {
        self.properties.insert(name.to_owned(), value.to_owned());
        self
    }

    /// The data columns, and then the partition columns.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The columns that files hold.
    pub fn data_columns(&self) -> &[Column] {
        &self.columns[..self.stored]
    }

    /// The columns that paths hold.
    pub fn partition_columns(&self) -> &[Column] {
        &self.columns[self.stored..]
    }

    /// A table property.
    pub fn property(&self, name: &str) -> Option<&str> {
        self.properties.get(name).map(String::as_str)
    }

    /// The place of a column in a row. Case is ignored.
    pub fn place_of(&self, name: &str) -> Option<usize> {
        let find = |name: &str| self.columns.iter().position(|column| column.name == name);
        find(name).or_else(|| find(&name.to_lowercase()))
    }

    /// The bucket of a row, which is 0 if the table has no buckets.
    pub fn bucket_of(&self, row: &[Value]) -> u32 {
        self.bucket_with(|place| row.get(place).unwrap_or(&Value::Null))
    }

    pub(crate) fn bucket_with<'a>(&'a self, cell: impl Fn(usize) -> &'a Value) -> u32 {
        self.bucketing.as_ref().map_or(0, |Bucketing { columns, count, hash }| {
            let cells = columns.iter().map(|&place| (&self.columns[place].kind, cell(place)));
            bucket_of(hash.of(cells), *count)
        })
    }

    /// `None` if it asks not to be compacted.
    pub(crate) fn thresholds(&self) -> Result<Option<Thresholds>> {
        Thresholds::of(|name| self.property(name)).map_err(Error::Invalid)
    }

    pub(crate) fn bucket_columns(&self) -> impl Iterator<Item = &Column> {
        self.bucketing.iter().flat_map(|by| &by.columns).map(|place| &self.columns[*place])
    }

    pub(crate) fn places_of(&self, names: &[impl AsRef<str>]) -> Result<Vec<usize>> {
        let mut places = Vec::new();
        for name in names.iter().map(|name| name.as_ref().trim()) {
            match self.place_of(name) {
                Some(place) if places.contains(&place) => refuse!("{name:?} is named twice"),
                Some(place) => places.push(place),
                None => refuse!("there is no column {}; {}", excerpt(name), self.choices()),
            }
        }
        Ok(places)
    }

    /// Whether the column would read this value back as null, as a partition does an empty text.
    pub(crate) fn is_blank(&self, place: usize, value: &Value) -> bool {
        let column = &self.columns[place];
        let stored =
            || partition::text_of(column, value).and_then(|t| partition::value_of(column, &t));
        *value == Value::Null || (place >= self.stored && matches!(stored(), Ok(Value::Null)))
    }

    /// The end of a message about an unknown column.
    pub(crate) fn choices(&self) -> String {
        let names: Vec<_> = self.columns.iter().map(|column| column.name.as_str()).collect();
        format!("the table has {}", names.join(", "))
    }

    /// Checks what Hive requires of a new table.
    pub(crate) fn check_new(&self) -> Result<()> {
        if self.stored == 0 {
            refuse!("a table needs at least one data column");
        }
        let mut names = HashSet::new();
        for (place, Column { name, kind }) in self.columns.iter().enumerate() {
            if !is_identifier(name) || name == "row__id" {
                refuse!("a column cannot be named {name:?}; use ASCII letters, digits and _");
            }
            if !names.insert(name) {
                refuse!("column {name:?} is declared twice; a partition column is no data column");
            }
            // A type that was built by hand has skipped the parser's limits.
            kind.to_string().parse::<Type>()?;
            if place >= self.stored && name.starts_with('_') {
                refuse!("cannot partition by {name:?}: Hive hides paths that start with _");
            }
        }
        self.thresholds()?;
        self.check_writable()
    }

    /// Checks that we would put each row where Hive looks for it.
    pub(crate) fn check_writable(&self) -> Result<()> {
        use Type::*;
        for Column { name, kind } in self.bucket_columns() {
            if kind.any(|kind| matches!(kind, Timestamp | Instant | Binary)) {
                refuse!("cannot bucket by {name:?}: Hive has no stable hash for {kind}");
            }
        }
        for Column { name, kind } in self.partition_columns() {
            if !kind.is_primitive() || matches!(kind, Float | Double | Binary | Instant) {
                refuse!("cannot partition by {name:?}: {kind} has no stable form in a path");
            }
        }
        if self.bucketing.as_ref().is_some_and(|by| by.count > MAX_BUCKETS) {
            refuse!("a transactional table has at most {MAX_BUCKETS} buckets");
        }
        Ok(())
    }
}
