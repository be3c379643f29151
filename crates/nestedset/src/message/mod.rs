//! From the bytes of a message to what it says. The form is detected anew for each one.

#[cfg(feature = "avro")]
mod avro;
mod datum;
mod event;
mod refusal;
#[cfg(feature = "avro")]
mod registry;
mod schema;
mod types;
mod unavailable;

use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;

use datum::Datum;
use event::Envelope;
pub(crate) use event::{Action, Cell, End, Event, Origin, Snapshot};
pub(crate) use refusal::Refusal;
#[cfg(feature = "avro")]
pub use registry::Registry;
use schema::Schema;
pub(crate) use types::{ColumnType, untyped};

use crate::Error;

/// The most bytes that a message may have.
pub(crate) const MAX_BYTES: usize = 16 << 20;

/// One record of a stream.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// The name under which the sink stores its offset.
    pub stream: Arc<str>,
    /// Its place in the stream.
    pub offset: u64,
    /// Its key, which only a tombstone needs.
    pub key: Option<Vec<u8>>,
    /// Its value, or `None` for a tombstone.
    pub value: Option<Vec<u8>>,
}

impl Message {
    /// A message without a key.
    pub fn new(stream: impl Into<Arc<str>>, offset: u64, value: impl Into<Vec<u8>>) -> Self {
        Self { stream: stream.into(), offset, key: None, value: Some(value.into()) }
    }

    /// The message that deletes the row with this key.
    pub fn tombstone(stream: impl Into<Arc<str>>, offset: u64, key: impl Into<Vec<u8>>) -> Self {
        Self { stream: stream.into(), offset, key: Some(key.into()), value: None }
    }
}

#[derive(Debug)]
pub(crate) struct Decoder {
    #[cfg(feature = "avro")]
    registry: Option<Registry>,
    /// The text of the last schema in front of an envelope, and what it says.
    last_schema: Option<(String, Schema)>,
    /// Whether the last change named its table, as one in an envelope does.
    expects_envelope: bool,
}

impl Decoder {
    pub(crate) fn new(#[cfg(feature = "avro")] registry: Option<Registry>) -> Self {
        Self {
            #[cfg(feature = "avro")]
            registry,
            last_schema: None,
            expects_envelope: false,
        }
    }

    pub(crate) fn decode(&mut self, message: &Message) -> Result<Event, Refusal> {
        let value = message.value.as_deref();
        let event = match value.and_then(|bytes| self.envelope(bytes)) {
            Some((envelope, schema)) => {
                envelope.interpret(schema.as_ref(), || self.key(message))?
            }
            None => {
                let value = value.map_or(Ok(Datum::default()), |bytes| self.datum(bytes))?;
                event::interpret(value, || self.key(message))?
            }
        };
        if let Event::Change(Action::Upsert(_), origin) = &event {
            self.expects_envelope = origin.table.is_some();
        }
        Ok(event)
    }

    /// A short cut for the commonest message, most of which is its schema or is never looked at.
    fn envelope(&mut self, bytes: &[u8]) -> Option<(Envelope, Option<Schema>)> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct WithSchema<'a> {
            #[serde(borrow)]
            schema: &'a RawValue,
            payload: Envelope,
        }

        if !self.expects_envelope || bytes.len() > MAX_BYTES || !bytes.starts_with(b"{") {
            return None;
        }
        let text = str::from_utf8(bytes).ok()?;
        if !text.starts_with(r#"{"schema":{"#) {
            return Some((serde_json::from_str(text).ok()?, None));
        }
        let WithSchema { schema, payload } = serde_json::from_str(text).ok()?;
        if self.last_schema.as_ref().is_none_or(|(last, _)| last != schema.get()) {
            let parsed = Schema::from_connect(&schema.get().parse().ok()?).ok()?;
            self.last_schema = Some((schema.get().to_owned(), parsed));
        }
        Some((payload, self.last_schema.as_ref().map(|(_, schema)| schema.clone())))
    }

    fn key(&mut self, message: &Message) -> Result<Datum, Refusal> {
        let Some(key) = &message.key else { return Ok(Datum::default()) };
        match self.datum(key) {
            // The string converter writes a key without quotes.
            Err(Refusal::Malformed(reason)) => {
                let text = str::from_utf8(key).ok().filter(|text| !text.contains(['\0', '{']));
                let text = text.ok_or_else(|| format!("its key cannot be read: {reason}"))?;
                Ok(Datum { json: text.into(), schema: None })
            }
            datum => datum,
        }
    }

    fn datum(&mut self, bytes: &[u8]) -> Result<Datum, Refusal> {
        if bytes.len() > MAX_BYTES {
            return Err(format!("it is larger than {} MiB", MAX_BYTES >> 20).into());
        }
        if let [0, a, b, c, d, body @ ..] = bytes {
            return self.avro(u32::from_be_bytes([*a, *b, *c, *d]), body);
        }
        let json = serde_json::from_slice(bytes).map_err(|error| {
            // A line number within the message would pass for one within the file.
            format!("it is not JSON: {error}").replace("line 1 column", "column")
        })?;
        Ok(Datum::from_json(json)?)
    }

    #[cfg_attr(not(feature = "avro"), allow(unused_variables))]
    fn avro(&mut self, id: u32, body: &[u8]) -> Result<Datum, Refusal> {
        #[cfg(feature = "avro")]
        if let Some(registry) = &mut self.registry {
            return Ok(registry.schema(id)?.decode(body)?);
        }
        Err(Error::Setup("it looks like Confluent Avro, which needs a schema registry".into())
            .into())
    }
}
