//! A table of the stand-in, and the documented rules for what goes into one.

use std::time::SystemTime;

use braidstream::{Bytes, Timestamp};
use prost::encoding::{WireType, decode_key, decode_varint};
use prost_types::DescriptorProto;
use prost_types::field_descriptor_proto::Type;
use serde_json::{Value, json};

pub(crate) const DAY: i64 = 24 * 3600 * 1_000_000;
/// A value that is refused for a reason which no client could foresee.
pub(crate) const POISON: &str = "poison";

/// Name, type and mode, as the template's `ChangelogColumn` has them without any option.
const TEMPLATE: &str = "row_key STRING REQUIRED, mod_type STRING REQUIRED, \
    commit_timestamp TIMESTAMP REQUIRED, column_family STRING REQUIRED, column STRING NULLABLE, \
    timestamp TIMESTAMP NULLABLE, value STRING NULLABLE, timestamp_from TIMESTAMP NULLABLE, \
    timestamp_to TIMESTAMP NULLABLE, is_gc BOOL REQUIRED, source_instance STRING REQUIRED, \
    source_cluster STRING REQUIRED, source_table STRING REQUIRED, tiebreaker INT64 REQUIRED, \
    big_query_commit_timestamp TIMESTAMP NULLABLE CURRENT_TIMESTAMP";

/// The template's schema, with some of its text replaced.
pub(crate) fn template(edits: &[(&str, &str)]) -> Value {
    let text = edits.iter().fold(TEMPLATE.to_owned(), |text, (old, new)| {
        assert!(text.contains(old), "{old}");
        text.replacen(old, new, 1)
    });
    let field = |words: &str| -> Value {
        ["name", "type", "mode", "defaultValueExpression"]
            .into_iter()
            .zip(words.split(' '))
            .collect()
    };
    json!({ "fields": Vec::from_iter(text.split(", ").map(field)) })
}

pub(crate) fn now() -> i64 {
    Timestamp::from(SystemTime::now()).as_micros()
}

pub(crate) struct Stored {
    /// As the REST API shows it.
    pub(crate) resource: Value,
    /// Times are microseconds, and bytes are written `b'\xff'`.
    pub(crate) rows: Vec<Value>,
}

impl Stored {
    pub(crate) fn new(mut resource: Value, created: i64) -> Self {
        resource["type"] = "TABLE".into();
        resource["creationTime"] = (created / 1_000).to_string().into();
        for field in resource["schema"]["fields"].as_array_mut().unwrap() {
            let kind = field["type"].as_str().unwrap();
            field["type"] = kind.replace("INT64", "INTEGER").replace("BOOL", "BOOLEAN").into();
        }
        Self { resource, rows: Vec::new() }
    }

    /// One that the template made a month ago.
    pub(crate) fn of_template(edits: &[(&str, &str)]) -> Self {
        Self::new(json!({ "schema": template(edits) }), now() - 30 * DAY)
    }

    fn columns(&self) -> &[Value] {
        self.resource["schema"]["fields"].as_array().unwrap()
    }

    fn column(&self, name: &str) -> Option<&Value> {
        self.columns().iter().find(|it| it["name"].as_str().unwrap().eq_ignore_ascii_case(name))
    }

    pub(crate) fn check(&self, descriptor: &DescriptorProto) -> Result<(), String> {
        descriptor.field.iter().try_for_each(|field| {
            let column = self.column(field.name());
            let column = column.ok_or("Input schema has more fields than BigQuery schema")?;
            match (field.r#type(), column["type"].as_str().unwrap()) {
                (Type::String, "STRING")
                | (Type::Bytes, "BYTES")
                | (Type::Int64, "INTEGER" | "TIMESTAMP")
                | (Type::Bool, "BOOLEAN") => Ok(()),
                _ => Err(format!("The proto field mismatched at {}", field.name())),
            }
        })
    }

    pub(crate) fn decode(
        &self,
        schema: &DescriptorProto,
        mut wire: Bytes,
    ) -> Result<Value, String> {
        let mut row = json!({});
        while !wire.is_empty() {
            let (number, wire_type) = decode_key(&mut wire).unwrap();
            let field = schema.field.iter().find(|it| it.number() == number as i32).unwrap();
            let head = decode_varint(&mut wire).unwrap();
            row[field.name().to_lowercase()] = match (field.r#type(), wire_type) {
                (Type::Int64, WireType::Varint) => (head as i64).into(),
                (Type::Bool, WireType::Varint) => (head != 0).into(),
                (Type::String, WireType::LengthDelimited) => {
                    let text = String::from_utf8(wire.split_to(head as usize).into());
                    text.map_err(|_| "The string is not UTF-8")?.into()
                }
                (Type::Bytes, WireType::LengthDelimited) => {
                    format!("b'{}'", wire.split_to(head as usize).escape_ascii()).into()
                }
                _ => return Err("The row cannot be parsed".to_owned()),
            };
        }
        for column in self.columns() {
            let name = column["name"].as_str().unwrap().to_lowercase();
            let is_sent = schema.field.iter().any(|it| it.name().eq_ignore_ascii_case(&name));
            if !is_sent && column["defaultValueExpression"].is_string() {
                row[&name] = "default".into();
            }
            let allowed = match self.resource["timePartitioning"]["field"] == *name {
                true => now() - 3_650 * DAY..now() + 366 * DAY,
                false => -719_162 * DAY..2_932_897 * DAY,
            };
            let time = row[&name].as_i64().filter(|_| column["type"] == "TIMESTAMP");
            if time.is_some_and(|time| !allowed.contains(&time)) {
                return Err(format!("The field {name} is outside the allowed bounds"));
            } else if column["mode"] == "REQUIRED" && row[&name].is_null() {
                return Err(format!("The required field {name} is missing"));
            }
        }
        if row["value"] == POISON { Err("It disagrees with us".to_owned()) } else { Ok(row) }
    }
}
