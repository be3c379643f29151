//! The JSON in which the catalog keeps a table's definition.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::{BucketHash, Column, Table};

/// A table as it is stored.
#[derive(Serialize, Deserialize)]
pub(super) struct Definition {
    columns: Vec<(String, String)>,
    partitioned_by: Vec<(String, String)>,
    bucketed_by: Vec<String>,
    buckets: u32,
    bucketing_version: u8,
    properties: BTreeMap<String, String>,
}

impl Definition {
    pub(super) fn of(table: &Table) -> Self {
        let spell = |columns: &[Column]| {
            columns.iter().map(|c| (c.name.clone(), c.kind.to_string())).collect()
        };
        let bucketing = table.bucketing.as_ref();
        Self {
            columns: spell(table.data_columns()),
            partitioned_by: spell(table.partition_columns()),
            bucketed_by: table.bucket_columns().map(|column| column.name.clone()).collect(),
            buckets: bucketing.map_or(0, |by| by.count),
            bucketing_version: bucketing.map_or(BucketHash::V2, |by| by.hash).version(),
            properties: table.properties.clone(),
        }
    }

    pub(super) fn into_table(self) -> Result<Table> {
        let parse = |columns: &[(String, String)]| -> Result<_> {
            columns.iter().map(|(name, kind)| Ok(Column::new(name, kind.parse()?))).collect()
        };
        let mut table =
            Table::new(parse(&self.columns)?).partitioned_by(parse(&self.partitioned_by)?);
        table.properties = self.properties;
        let hash = BucketHash::of_version(self.bucketing_version)?;
        if self.buckets == 0 {
            Ok(table)
        } else {
            table.bucketed_by(&self.bucketed_by, self.buckets, hash)
        }
    }
}
