//! What a table that exists wants of its rows.

use std::time::{Duration, SystemTime};

use braidstream_sink::Timestamp;
use prost_types::field_descriptor_proto::{Label, Type as FieldType};
use prost_types::{DescriptorProto, FieldDescriptorProto};
use serde_json::Value;

use crate::NewTable;
use crate::columns::{Column, FORMAT, FORMAT_LABEL, Type};

/// For this long after its creation, a table may deny writers who have every right.
const YOUTH: Duration = Duration::from_secs(600);
/// A change stream is kept for seven days at most.
const BEYOND_RETENTION: Duration = Duration::from_secs(8 * 24 * 3600);

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    /// The columns that rows must fill, as the table spells them.
    pub(crate) fields: Vec<(Column, Type, String)>,
    created: Timestamp,
    is_partitioned_by_commit: bool,
    has_expiry: bool,
}

impl Layout {
    /// Reads the REST API's description of a table. An error follows the table's name in a sentence.
    pub(crate) fn of(table: &Value) -> Result<Self, String> {
        if let Some(kind) = table["type"].as_str().filter(|kind| *kind != "TABLE") {
            return Err(format!("is of the kind {kind}, which takes no rows"));
        }
        if let Some(format) = table["labels"][FORMAT_LABEL].as_str().filter(|it| *it != FORMAT) {
            return Err(format!("is a changelog of format {format}, which needs a newer release"));
        }
        let found = table["schema"]["fields"].as_array().map_or(&[][..], Vec::as_slice);
        let mut fields = Vec::new();
        for column in Column::ALL {
            match found.iter().find(|field| is(field, column)) {
                Some(field) => {
                    let kind = type_of(column, field)?;
                    // BigQuery fills in a default only for a column that the rows do not have.
                    if column != Column::WrittenAt || !has_default(field) {
                        fields.push((column, kind, text(field, "name").to_owned()));
                    }
                }
                None if column.may_be_absent() => {}
                None => return Err(format!("is no changelog: it has no column {}", column.name())),
            }
        }
        let is_foreign = |field: &&Value| !Column::ALL.iter().any(|column| is(field, *column));
        let needs_value = |field: &&Value| field["mode"] == "REQUIRED" && !has_default(field);
        if let Some(field) = found.iter().filter(is_foreign).find(needs_value) {
            return Err(format!(
                "requires the column {}, which no change can fill; give it a default, or let it be null",
                field["name"]
            ));
        }
        let millis: i64 = text(table, "creationTime").parse().unwrap_or_default();
        let partitions = &table["timePartitioning"];
        Ok(Self {
            fields,
            created: Timestamp::from_micros(millis.saturating_mul(1_000)),
            is_partitioned_by_commit: text(partitions, "field")
                .eq_ignore_ascii_case(Column::CommitTimestamp.name()),
            has_expiry: !partitions["expirationMs"].is_null(),
        })
    }

    pub(crate) fn is_young(&self) -> bool {
        Timestamp::from(SystemTime::now()).since(self.created) < YOUTH
    }

    /// What stands for 1970, the commit time of rows from a backfill that was added later.
    ///
    /// BigQuery streams into no partition that is over ten years old. Any time will do that is before
    /// the changes still to come, and the same at each delivery. `None` if such rows would expire.
    pub(crate) fn earliest_commit(&self) -> Option<Timestamp> {
        match (self.is_partitioned_by_commit, self.has_expiry) {
            (false, _) => Some(Timestamp::default()),
            (true, false) => Some(self.created.saturating_sub(BEYOND_RETENTION)),
            (true, true) => None,
        }
    }

    /// The columns that were asked to be unusual, and are not so.
    pub(crate) fn departures_from(&self, wanted: &NewTable) -> Vec<&str> {
        let departs = |(column, kind, _): &&(Column, Type, String)| {
            ![Some(*kind), Some(column.types()[0])].contains(&wanted.type_of(*column))
        };
        self.fields.iter().filter(departs).map(|(.., name)| name.as_str()).collect()
    }

    /// The proto2 message of a row.
    pub(crate) fn descriptor(&self) -> DescriptorProto {
        let field = |(column, kind, name): &(Column, Type, String)| FieldDescriptorProto {
            name: Some(name.clone()),
            number: Some(*column as i32),
            label: Some(Label::Optional.into()),
            r#type: Some(i32::from(match kind {
                Type::String => FieldType::String,
                Type::Bytes => FieldType::Bytes,
                Type::Timestamp | Type::Int64 => FieldType::Int64,
                Type::Bool => FieldType::Bool,
            })),
            ..Default::default()
        };
        let field = self.fields.iter().map(field).collect();
        DescriptorProto { name: Some("Changelog".to_owned()), field, ..Default::default() }
    }
}

fn type_of(column: Column, field: &Value) -> Result<Type, String> {
    let (name, found, mode) = (column.name(), text(field, "type"), text(field, "mode"));
    if mode == "REPEATED" || mode == "REQUIRED" && column.is_of_a_cell() {
        return Err(format!("is no changelog: its column {name} is {mode}"));
    }
    column.types().iter().copied().find(|kind| kind.is_called(found)).ok_or_else(|| {
        let wanted = Vec::from_iter(column.types().iter().map(|kind| kind.name())).join(" or ");
        format!("is no changelog: its column {name} is {found}, not {wanted}")
    })
}

fn is(field: &Value, column: Column) -> bool {
    text(field, "name").eq_ignore_ascii_case(column.name())
}

fn has_default(field: &Value) -> bool {
    !text(field, "defaultValueExpression").is_empty()
}

fn text<'a>(object: &'a Value, key: &str) -> &'a str {
    object[key].as_str().unwrap_or_default()
}
