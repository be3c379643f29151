//! The table that is made where there is none.

use serde_json::{Value, json};

use crate::columns::{Column, FORMAT, FORMAT_LABEL, Type};
use crate::name::Name;
use crate::{NewTable, Partitions};

impl NewTable {
    /// `None` for a column that is left out.
    pub(crate) fn type_of(&self, column: Column) -> Option<Type> {
        Some(match (column, column.types()[0]) {
            _ if self.without_columns.iter().any(|name| name == column.name()) => return None,
            (Column::RowKey, _) if self.row_keys_as_bytes => Type::Bytes,
            (Column::Value, _) if self.values_as_bytes => Type::Bytes,
            (_, Type::Timestamp) if self.numeric_timestamps && column.is_of_a_cell() => Type::Int64,
            (_, usual) => usual,
        })
    }

    /// The body of the request that creates it.
    pub(crate) fn resource(&self, name: &Name) -> Value {
        let field = |column: Column| {
            let is_nullable = column.is_of_a_cell() || column == Column::WrittenAt;
            let mut field = json!({
                "name": column.name(),
                "type": self.type_of(column)?.name(),
                "mode": if is_nullable { "NULLABLE" } else { "REQUIRED" },
            });
            if column == Column::WrittenAt {
                field["defaultValueExpression"] = "CURRENT_TIMESTAMP".into();
            }
            Some(field)
        };
        let mut table = json!({
            "tableReference": {
                "projectId": name.project, "datasetId": name.dataset, "tableId": name.table,
            },
            "labels": { FORMAT_LABEL: FORMAT },
            "schema": { "fields": Vec::from_iter(Column::ALL.into_iter().filter_map(field)) },
        });
        let span = match self.partitions {
            Partitions::Hour => "HOUR",
            Partitions::Day => "DAY",
            Partitions::Month => "MONTH",
            Partitions::Year => "YEAR",
            Partitions::None => return table,
        };
        table["timePartitioning"] =
            json!({ "type": span, "field": Column::CommitTimestamp.name() });
        if let Some(expiry) = self.partition_expiry {
            table["timePartitioning"]["expirationMs"] = expiry.as_millis().to_string().into();
        }
        table
    }
}
