//! Lines that hold a Kafka record's key as well as its value, as Kafka's tools print them.

use serde_json::{Map, Value as Json};

/// What `kcat -J` and `rpk topic consume` print.
const FIELDS: [&str; 11] = [
    "key",
    "value",
    "payload",
    "topic",
    "partition",
    "offset",
    "headers",
    "broker",
    "ts",
    "tstype",
    "timestamp",
];

pub(crate) struct Address {
    pub(crate) topic: String,
    pub(crate) partition: u64,
    pub(crate) offset: u64,
}

#[derive(Default)]
pub(super) struct Record {
    pub(super) key: Option<Vec<u8>>,
    pub(super) value: Option<Vec<u8>>,
    pub(super) address: Option<Address>,
}

impl Record {
    pub(super) fn of_line(line: &[u8]) -> Self {
        let whole = || Self { value: Some(line.to_vec()), ..Self::default() };
        Self::wrapped(line).or_else(|| Self::tabbed(line)).unwrap_or_else(whole)
    }

    fn wrapped(line: &[u8]) -> Option<Self> {
        // Most lines are not wrapped, and need not be parsed twice.
        let text = str::from_utf8(line).ok()?;
        let text =
            Some(text).filter(|text| text.contains("\"key\"") || text.contains("\"offset\""))?;
        let mut object: Map<String, Json> = text.parse().ok()?;
        if !object.keys().all(|name| FIELDS.contains(&name.as_str())) {
            return None;
        }
        let bytes = |json| match json {
            Json::Null => None,
            Json::String(text) => Some(text.into_bytes()),
            other => Some(other.to_string().into_bytes()),
        };
        let number = |name| object.get(name).and_then(Json::as_u64);
        let address = number("offset").map(|offset| Address {
            topic: object.get("topic").and_then(Json::as_str).unwrap_or_default().to_owned(),
            partition: number("partition").unwrap_or(0),
            offset,
        });
        let value = object.remove("value").or_else(|| object.remove("payload"))?;
        Some(Self { key: object.remove("key").and_then(bytes), value: bytes(value), address })
    }

    /// The console consumer's `print.key`.
    fn tabbed(line: &[u8]) -> Option<Self> {
        // Most lines have no tab, and this is the quickest way to see that.
        let line = Some(line).filter(|line| line.contains(&b'\t'))?;
        let (key, value) = line.split_at(line.iter().position(|&byte| byte == b'\t')?);
        let is_json = |part| serde_json::from_slice::<serde::de::IgnoredAny>(part).is_ok();
        (is_json(value) && !is_json(line)).then(|| Self {
            key: Some(key.to_vec()),
            value: Some(value.to_vec()),
            address: None,
        })
    }
}
