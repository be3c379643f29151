//! Between our tables and the metastore's `Table` struct.

use std::collections::BTreeMap;

use super::thrift::{Thrift, fields};
use crate::error::{Error, Result, refuse};
use crate::{BucketHash, Column, Table, TableName, Type};

/// Fields of `Table`.
pub(super) const STORAGE: i16 = 7;
const PARTITION_KEYS: i16 = 8;
pub(super) const PARAMETERS: i16 = 9;
/// A field of `StorageDescriptor`.
pub(super) const LOCATION: i16 = 2;

const ORC: &str = "org.apache.hadoop.hive.ql.io.orc.Orc";

pub(super) fn decode(name: &TableName, stored: &Thrift) -> Result<Table> {
    let storage = stored.get(STORAGE);
    let columns = |schemas: &Thrift| -> Result<Vec<_>> {
        let column = |schema: &Thrift| {
            let column = schema.get(1).text();
            let unknown = |error| Error::Invalid(format!("column {column:?} of {name}: {error}"));
            Ok(Column::new(
                &column,
                Type::parse_as_spelled(&schema.get(2).text()).map_err(unknown)?,
            ))
        };
        schemas.items().iter().map(column).collect()
    };
    let properties = stored.get(PARAMETERS).text_map();
    let has =
        |key, value| properties.get(key).is_some_and(|v: &String| v.eq_ignore_ascii_case(value));
    if !has("transactional", "true")
        || has("transactional_properties", "insert_only")
        || storage.get(3).text() != format!("{ORC}InputFormat")
    {
        refuse!(
            "{name} is not a full ACID table; it must be stored as ORC, with transactional=true"
        );
    }
    // Tables from before Hive 3 have no version.
    let version = properties.get("bucketing_version").and_then(|text| text.parse().ok());
    let hash = BucketHash::of_version(version.unwrap_or(1))?;

    let spelled = columns(storage.get(1))?;
    let mut table = Table::new(spelled.iter().map(Column::in_lower_case).collect())
        .partitioned_by(columns(stored.get(PARTITION_KEYS))?);
    table.spelled = (spelled != table.data_columns()).then_some(spelled);
    table.properties = properties;
    match storage.get(6).integer().map(u32::try_from) {
        Some(Ok(count @ 1..)) => table.bucketed_by(&storage.get(8).texts(), count, hash),
        _ => Ok(table),
    }
}

pub(super) fn encode(name: &TableName, table: &Table, owner: &str) -> Thrift {
    let schemas = |columns: &[Column]| {
        Thrift::list(columns.iter().map(|c| fields! { 1: &c.name, 2: &c.kind.to_string() }))
    };
    let bucketing = table.bucketing.as_ref();
    let version = bucketing.map_or(BucketHash::V2, |by| by.hash).version().to_string();
    let mut properties = table.properties.clone();
    let ours = [
        ("transactional", "true"),
        ("transactional_properties", "default"),
        ("bucketing_version", &version),
    ];
    properties.extend(ours.map(|(key, value)| (key.to_owned(), value.to_owned())));
    let none = BTreeMap::new();
    let storage = fields! {
        1: schemas(table.data_columns()),
        3: &format!("{ORC}InputFormat"),
        4: &format!("{ORC}OutputFormat"),
        5: false,
        6: bucketing.map_or(-1, |by| by.count as i32),
        7: fields! { 2: &format!("{ORC}Serde"), 3: &none },
        8: Thrift::list(table.bucket_columns().map(|column| &column.name)),
        9: schemas(&[]),
        10: &none,
    };
    fields! {
        1: &name.table,
        2: &name.database,
        3: owner,
        7: storage,
        8: schemas(table.partition_columns()),
        9: &properties,
        12: "MANAGED_TABLE",
    }
}
