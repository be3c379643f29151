//! What a user can choose.

use std::time::Duration;

use crate::Error;
use crate::columns::Column;

/// How to reach BigQuery, and what to write there.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// What goes into the column `source_instance`.
    pub source_instance: String,
    /// What goes into the column `source_table`.
    pub source_table: String,
    /// How bytes become a `STRING`.
    pub text: Text,
    /// Leaves `value` null, so that one which a filter has stripped does not read as empty.
    pub omit_values: bool,
    /// What a missing table is made like.
    pub new_table: NewTable,
    /// The REST API, which reads and creates the table. With `http://`, no credentials are used.
    pub endpoint: String,
    /// The Storage Write API, which takes the rows. With `http://`, no credentials are used.
    pub storage_endpoint: String,
    /// How long a request may take before it is sent again: up to an hour, and a minute unless set.
    pub timeout: Duration,
}

/// How a row key, a qualifier or a value goes into a `STRING` column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Text {
    /// As UTF-8. A mutation with other bytes is refused.
    #[default]
    Utf8,
    /// As UTF-8, with U+FFFD for other bytes, which are lost. Google's template does this.
    Utf8Lossy,
    /// As ISO-8859-1: each byte becomes the character of that number.
    Latin1,
}

/// What a missing table is made like. A table that exists is never changed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NewTable {
    /// Makes `row_key` a `BYTES` column, not a `STRING`.
    pub row_keys_as_bytes: bool,
    /// Makes `value` a `BYTES` column, not a `STRING`.
    pub values_as_bytes: bool,
    /// Makes `timestamp`, `timestamp_from` and `timestamp_to` microseconds in an `INT64`.
    pub numeric_timestamps: bool,
    /// Columns to leave out, of `is_gc`, `source_instance`, `source_cluster`, `source_table`,
    /// `tiebreaker` and `big_query_commit_timestamp`.
    pub without_columns: Vec<String>,
    /// How it is partitioned by `commit_timestamp`.
    pub partitions: Partitions,
    /// The age at which BigQuery deletes a partition.
    pub partition_expiry: Option<Duration>,
}

/// How much commit time one of the table's partitions holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Partitions {
    /// An hour.
    Hour,
    /// A day.
    #[default]
    Day,
    /// A month.
    Month,
    /// A year.
    Year,
    /// The table is not partitioned.
    None,
}

impl Options {
    /// Google's endpoints and the defaults, for the changes of this Bigtable instance and table.
    pub fn new(source_instance: impl Into<String>, source_table: impl Into<String>) -> Self {
        Self {
            source_instance: source_instance.into(),
            source_table: source_table.into(),
            text: Text::default(),
            omit_values: false,
            new_table: NewTable::default(),
            endpoint: "https://bigquery.googleapis.com".to_owned(),
            storage_endpoint: "https://bigquerystorage.googleapis.com".to_owned(),
            timeout: Duration::from_secs(60),
        }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let invalid = |problem: &str| Err(Error::Invalid(problem.to_owned()));
        if self.timeout.is_zero() || self.timeout > Duration::from_secs(3600) {
            return invalid("BigQuery's timeout must be above zero, and at most an hour");
        }
        let NewTable { without_columns, partitions, partition_expiry, .. } = &self.new_table;
        if partition_expiry.is_some() && *partitions == Partitions::None {
            return invalid("a table without partitions has none that could expire");
        }
        if partition_expiry.is_some_and(|expiry| expiry < Duration::from_secs(3600)) {
            return invalid("a table's partitions must last at least an hour");
        }
        let optional = Column::ALL.into_iter().filter(|column| column.may_be_absent());
        let optional = Vec::from_iter(optional.map(Column::name));
        match without_columns.iter().find(|name| !optional.contains(&name.as_str())) {
            Some(name) => invalid(&format!(
                "{name:?} is no column that a changelog can do without; those are {}",
                optional.join(", ")
            )),
            None => Ok(()),
        }
    }
}
