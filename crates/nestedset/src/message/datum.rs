//! A key or a value, whatever form it came in.

use serde_json::Value as Json;

use super::schema::Schema;

/// A value in the JSON form of Kafka Connect, with its schema if it came with one.
#[derive(Debug, Default)]
pub(super) struct Datum {
    pub(super) json: Json,
    pub(super) schema: Option<Schema>,
}

impl Datum {
    pub(super) fn from_json(mut json: Json) -> Result<Self, String> {
        let has = |name| json.get(name).is_some();
        if !(has("schema") && has("payload") && json.as_object().is_some_and(|o| o.len() == 2)) {
            return Ok(Self { json, schema: None });
        }
        let schema = Some(&json["schema"]).filter(|schema| !schema.is_null());
        let schema = schema.map(Schema::from_connect).transpose()?;
        Ok(Self { json: json["payload"].take(), schema })
    }
}
