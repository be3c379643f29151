//! Debezium's stand-in for a large Postgres value that did not change.

use serde_json::Value as Json;

const TEXT: &str = "__debezium_unavailable_value";
/// The same bytes in base64, for `bytea`.
const BYTES: &str = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";
/// The version-3 UUID of those bytes, for `uuid[]`.
const UUID: &str = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";
/// An `hstore` as JSON text.
const HSTORE: &str = r#"{"__debezium_unavailable_value":"__debezium_unavailable_value"}"#;

/// The stand-in takes the form of its column. These are all that `UnchangedToastedPlaceholder` has.
pub(super) fn is_unavailable(json: &Json) -> bool {
    match json {
        Json::String(text) => [TEXT, BYTES, HSTORE].contains(&text.as_str()),
        Json::Array(items) if let [only] = &items[..] => {
            [TEXT, BYTES, UUID].iter().any(|form| only == form)
        }
        // Arrays of whole numbers, and of dates.
        Json::Array(items) => {
            items.iter().map(Json::as_u64).eq(TEXT.bytes().map(|byte| Some(byte.into())))
        }
        // An `hstore` as a map.
        Json::Object(entries) => entries.len() == 1 && entries.get(TEXT).is_some_and(|v| v == TEXT),
        _ => false,
    }
}
