//! The stored form of a savepoint: JSON, with keys in base64 and times in RFC 3339.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use braidstream_core::rows::Seed;
use braidstream_core::{Cursor, Position, Token};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Error, Savepoint, VERSION};
use crate::import::Positions;
use crate::{KeyRange, Timestamp};

#[derive(Serialize, Deserialize)]
pub(super) struct Document {
    version: u64,
    consumer: String,
    source: String,
    created: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    generation_lead: Option<u64>,
    positions: Vec<StoredPosition>,
}

#[derive(Serialize, Deserialize)]
struct StoredPosition {
    range: StoredRange,
    watermark: String,
    cursor: StoredCursor,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum StoredCursor {
    Time(String),
    Tokens(Vec<StoredToken>),
}

#[derive(Serialize, Deserialize)]
struct StoredToken {
    range: StoredRange,
    token: String,
}

/// The start and the end. An empty end is the open end.
type StoredRange = [String; 2];

pub(super) fn encode(savepoint: &Savepoint) -> Document {
    let range =
        |it: &KeyRange| [it.start().clone(), it.end_bytes()].map(|key| BASE64_STANDARD.encode(key));
    let token = |it: &Token| StoredToken { range: range(&it.range), token: it.text.to_string() };
    let position = |seed: &Seed| StoredPosition {
        range: range(&seed.range),
        watermark: seed.position.watermark.to_string(),
        cursor: match &seed.position.cursor {
            Cursor::Time(time) => StoredCursor::Time(time.to_string()),
            Cursor::Tokens(tokens) => StoredCursor::Tokens(tokens.iter().map(token).collect()),
        },
    };
    Document {
        version: VERSION,
        consumer: savepoint.consumer.clone(),
        source: savepoint.positions.source.to_string(),
        created: savepoint.created.to_string(),
        generation_lead: Some(savepoint.positions.lead).filter(|lead| *lead > 0),
        positions: savepoint.positions.seeds.iter().map(position).collect(),
    }
}

pub(super) fn decode(name: &str, stored: Value) -> Result<Savepoint, Error> {
    let name = name.to_owned();
    match stored["version"].as_u64() {
        Some(VERSION) => load(stored).map_err(|cause| Error::Damaged { name, cause }),
        Some(found) if found > VERSION => Err(Error::Newer { name, found }),
        _ => Err(Error::Damaged { name, cause: "it has no format version".to_owned() }),
    }
}

fn load(stored: Value) -> Result<Savepoint, String> {
    let document: Document = serde_json::from_value(stored).map_err(|error| error.to_string())?;
    let mut seeds = document.positions.into_iter().map(seed).collect::<Result<Vec<_>, _>>()?;
    seeds.sort();
    if !KeyRange::ALL.is_tiled_by(seeds.iter().map(|seed| &seed.range)) {
        return Err("its ranges leave out keys, or overlap".to_owned());
    }
    let lead = document.generation_lead.unwrap_or_default();
    let positions = Positions { source: document.source.into(), seeds, lead };
    Ok(Savepoint { consumer: document.consumer, created: time(&document.created)?, positions })
}

fn seed(stored: StoredPosition) -> Result<Seed, String> {
    let range = key_range(&stored.range)?;
    let cursor = match stored.cursor {
        StoredCursor::Time(text) => Cursor::Time(time(&text)?),
        StoredCursor::Tokens(tokens) => {
            let token = |it: StoredToken| {
                key_range(&it.range).map(|range| Token { range, text: it.token.into() })
            };
            let tokens = tokens.into_iter().map(token).collect::<Result<Vec<_>, _>>()?;
            if !range.is_tiled_by(tokens.iter().map(|token| &token.range)) {
                return Err(format!("the tokens of {range} leave out keys, or overlap"));
            }
            Cursor::Tokens(tokens)
        }
    };
    Ok(Seed { range, position: Position { cursor, watermark: time(&stored.watermark)? } })
}

fn key_range([start, end]: &StoredRange) -> Result<KeyRange, String> {
    let key =
        |text: &str| BASE64_STANDARD.decode(text).map_err(|_| format!("{text:?} is not base64"));
    KeyRange::new(key(start)?, key(end)?).map_err(|error| error.to_string())
}

fn time(text: &str) -> Result<Timestamp, String> {
    let nanos =
        text.parse::<jiff::Timestamp>().ok().and_then(|it| it.as_nanosecond().try_into().ok());
    nanos.map(Timestamp::from_nanos).ok_or_else(|| format!("{text:?} is not a time"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT_1: &str = r#"{
        "version": 1,
        "consumer": "orders",
        "source": "projects/p/instances/i/tables/t",
        "created": "2025-03-01T12:00:00.000000001Z",
        "positions": [
            {"range": ["", "bQ=="], "watermark": "2025-03-01T11:00:00Z",
             "cursor": {"time": "2025-03-01T10:00:00Z"}},
            {"range": ["bQ==", ""], "watermark": "2025-03-01T11:59:00.5Z",
             "cursor": {"tokens": [{"range": ["bQ==", "/w=="], "token": "a"},
                                   {"range": ["/w==", ""], "token": "b"}]}}
        ]
    }"#;

    fn read(text: &str) -> Result<Savepoint, Error> {
        decode("s", serde_json::from_str(text).unwrap())
    }

    #[test]
    fn format_1_is_read_and_written() {
        let savepoint = read(FORMAT_1).unwrap();
        assert_eq!(savepoint.positions.watermark().to_string(), "2025-03-01T11:00:00Z");
        let cursor = format!("{:?}", savepoint.positions.seeds[1].position.cursor);
        assert_eq!(cursor, r"Tokens([[m,\xff)@a, [\xff,)@b])");
        let written = serde_json::to_value(encode(&savepoint)).unwrap();
        assert_eq!(written, serde_json::from_str::<Value>(FORMAT_1).unwrap());
    }

    #[test]
    fn what_could_skip_keys_or_is_newer_is_refused() {
        for (old, new, explanation) in [
            (r#""version": 1"#, r#""version": 2"#, "version 2, newer than the 1"),
            (r#""version": 1"#, r#""version": "1""#, "no format version"),
            (r#"["", "bQ=="]"#, r#"["", "bA=="]"#, "its ranges leave out keys"),
            (r#"["/w==", ""]"#, r#"["/g==", ""]"#, "the tokens of [m,)"),
            (r#"["", "bQ=="]"#, r#"["", "m"]"#, "not base64"),
            ("2025-03-01T10:00:00Z", "9999-03-01T10:00:00Z", "not a time"),
            (r#""time""#, r#""offset""#, "unknown variant"),
            (FORMAT_1, "[]", "no format version"),
        ] {
            let message = read(&FORMAT_1.replace(old, new)).unwrap_err().to_string();
            assert!(message.contains(explanation), "{message}");
        }
    }
}
