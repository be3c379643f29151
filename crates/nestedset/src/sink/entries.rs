//! A log entry as a row of the log's table.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value as Json, json};

use crate::gate::{Entry, Logged, Partial};
use crate::message::{Action, untyped};
use crate::{Id, Value};

/// Its `log_id`, `operation` and `data`.
pub(super) fn encode(entry: &Entry) -> [Value; 3] {
    let json = |value: &Value| match value {
        Value::Null => Json::Null,
        Value::Bool(value) => json!(value),
        Value::Int(number) => json!(number),
        Value::Float(number) => json!(number),
        Value::Text(text) => json!(text),
        Value::Bytes(bytes) => json!({ "base64": BASE64_STANDARD.encode(bytes) }),
    };
    let mut data = json!({});
    let operation = entry.row_change().map_or("truncate", |change| {
        data["id"] = json(&Some(&change.id).into());
        let Some(packed) = &change.row else { return "delete" };
        let Partial { row, unavailable } = packed.unpack();
        data["row"] = row.iter().map(|(name, value)| (name, json(value))).collect();
        if !unavailable.is_empty() {
            data["unavailable"] = json!(unavailable);
        }
        "upsert"
    });
    [Value::Int(entry.number as i64), operation.into(), Value::Text(data.to_string())]
}

pub(super) fn decode(operation: &str, data: &str) -> Option<Logged> {
    let value = |json: Json| match json["base64"].as_str() {
        Some(text) => BASE64_STANDARD.decode(text).ok().map(Value::Bytes),
        None => Some(untyped(json).0),
    };
    let mut data: serde_json::Map<_, _> = data.parse().ok()?;
    let id = data.remove("id").and_then(value).as_ref().and_then(Id::of);
    Some(match (operation, data.remove("row")) {
        ("upsert", Some(Json::Object(row))) => {
            let row = row.into_iter().map(|(name, json)| Some((name, value(json)?)));
            let row = row.collect::<Option<_>>()?;
            let unavailable = data.remove("unavailable").unwrap_or(json!([]));
            let unavailable = serde_json::from_value(unavailable).ok()?;
            Action::Upsert((id?, Partial { row, unavailable }))
        }
        ("delete", _) => Action::Delete(id?),
        ("truncate", _) => Action::Truncate,
        _ => return None,
    })
}
