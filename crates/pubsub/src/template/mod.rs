//! The messages of Google's Dataflow template "Bigtable change streams to Pub/Sub".

mod avro;
mod entry;
mod protobuf;

use std::collections::BTreeSet;

use braidstream_sink::{Bytes, Change, JsonEncoder, Mutation, SinkError};

pub(crate) use self::entry::Entry;
use self::protobuf::NotText;

/// One message for each mutation, in a schema of Google's Dataflow template.
///
/// Those schemas have no `modType` for a row's deletion or for aggregates. Such mutations are
/// published as `UNKNOWN`, and the attribute `mod_type` says `DELETE_ROW`, `ADD_TO_CELL` or
/// `MERGE_TO_CELL`. The first of each kind is logged as a warning.
#[derive(Clone, Debug)]
pub struct Template {
    encoding: Encoding,
    instance: String,
    table: String,
    in_base64: BTreeSet<Field>,
    omits_values: bool,
    warned_of: BTreeSet<&'static str>,
}

/// A schema of the template, and how it is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Encoding {
    /// `ChangelogEntryMessage`, in Avro's binary encoding.
    Avro,
    /// `ChangelogEntryMessage`, in Avro's JSON encoding.
    AvroJson,
    /// `ChangelogEntryProto`, in protobuf's binary encoding.
    Protobuf,
    /// `ChangelogEntryProto`, in protobuf's JSON encoding, which has bytes in base64.
    ProtobufJson,
    /// `ChangelogEntryText`, the template's default. Bytes must be UTF-8, unless their field is
    /// [in base64](Template::base64).
    Json,
}

/// A field that holds bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Field {
    /// `rowKey`.
    RowKey,
    /// `column`.
    Column,
    /// `value`.
    Value,
}

impl Field {
    fn name(self) -> &'static str {
        match self {
            Self::RowKey => "rowKey",
            Self::Column => "column",
            Self::Value => "value",
        }
    }
}

impl Template {
    /// Messages that name this instance and table as their source.
    pub fn new(encoding: Encoding, instance: impl Into<String>, table: impl Into<String>) -> Self {
        let (instance, table) = (instance.into(), table.into());
        let (in_base64, warned_of) = Default::default();
        Self { encoding, instance, table, in_base64, omits_values: false, warned_of }
    }

    /// Writes this field in base64. Only [`Encoding::Json`] has the choice.
    #[must_use]
    pub fn base64(mut self, field: Field) -> Self {
        if self.encoding == Encoding::Json {
            self.in_base64.insert(field);
        }
        self
    }

    /// Leaves out `value`, so that one which a filter has removed does not read as an empty one.
    #[must_use]
    pub fn omit_values(self) -> Self {
        Self { omits_values: true, ..self }
    }

    pub(crate) fn encode(&self, entry: &Entry<'_>, out: &mut Vec<u8>) -> Result<(), NotText> {
        let members = entry.members(self);
        match self.encoding {
            Encoding::Avro => avro::binary(&members, out),
            Encoding::AvroJson => avro::json(&members, out),
            Encoding::Protobuf => protobuf::binary(&members, out),
            Encoding::ProtobufJson => protobuf::json(&members, |_| true, out)?,
            Encoding::Json => protobuf::json(&members, |it| self.in_base64.contains(&it), out)?,
        }
        Ok(())
    }

    /// The template never sends `UNKNOWN`, so its subscribers may pass over it.
    pub(crate) fn warn_of_unknown(&mut self, entry: &Entry<'_>) {
        if entry.is_unknown() && self.warned_of.insert(entry.name) {
            tracing::warn!(
                "the template's schema has no modType for {0}, so it is published as UNKNOWN with \
                 the attribute mod_type={0}; subscribers must handle that",
                entry.name
            );
        }
    }

    /// The mutation as a JSON line with the same fields.
    pub(crate) fn dead_letter(
        &self,
        change: &Change,
        mutation: &Mutation,
    ) -> Result<Bytes, SinkError> {
        let mut alone =
            Change::new(change.row_key.clone(), change.commit_timestamp, vec![mutation.clone()]);
        (alone.kind, alone.tiebreaker) = (change.kind, change.tiebreaker);
        alone.source_cluster_id.clone_from(&change.source_cluster_id);
        let encoder = JsonEncoder::default().template(&self.instance, &self.table);
        let mut encoder = if self.omits_values { encoder.omit_values() } else { encoder };
        let mut line = Vec::new();
        encoder.encode(&alone, &mut line)?;
        Ok(line.into())
    }

    pub(crate) fn is_binary(&self) -> bool {
        matches!(self.encoding, Encoding::Avro | Encoding::Protobuf)
    }

    pub(crate) fn destination(&self, place: &str) -> String {
        let encoding = match self.encoding {
            Encoding::Avro => "avro",
            Encoding::AvroJson => "avro-json",
            Encoding::Protobuf => "protobuf",
            Encoding::ProtobufJson => "protobuf-json",
            Encoding::Json => "json",
        };
        let fields = self.in_base64.iter().map(|field| format!(" base64={}", field.name()));
        format!("{place} template={encoding}{}", String::from_iter(fields))
    }
}

/// A JSON object of these names and values. No name needs an escape.
fn object<T, E>(
    members: impl Iterator<Item = (&'static str, T)>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(T, &mut Vec<u8>) -> Result<(), E>,
) -> Result<(), E> {
    out.push(b'{');
    for (place, (name, value)) in members.enumerate() {
        for part in [if place == 0 { "\"" } else { ",\"" }, name, "\":"] {
            out.extend_from_slice(part.as_bytes());
        }
        write(value, out)?;
    }
    out.push(b'}');
    Ok(())
}

fn string(text: &str, out: &mut Vec<u8>) {
    serde_json::to_writer(out, text).expect("a vector takes any text");
}

fn number(value: i64, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

fn boolean(value: bool, out: &mut Vec<u8>) {
    out.extend_from_slice(if value { b"true" } else { b"false" });
}
