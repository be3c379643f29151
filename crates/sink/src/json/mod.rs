//! A change as one line of JSON.
//!
//! The line is put together by hand, since this is where `tail` spends most of its time.

#[cfg(feature = "columns")]
mod debezium;
#[cfg(feature = "columns")]
mod flat;
mod packed;
mod template;
#[cfg(feature = "columns")]
mod typed;

use base64::Engine;
use braidstream_pack::append;

pub use self::template::mod_type;
use crate::kit::type_name;
use crate::{Aggregate, AggregateInput, Change, Mutation, SinkError, Timestamp};

/// How row keys, qualifiers and values are written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ByteEncoding {
    /// As text if they are UTF-8, and otherwise in base64 under the same name plus `_base64`.
    #[default]
    Auto,
    /// Always in base64, under the name plus `_base64`.
    Base64,
}

/// Writes changes as JSON lines.
#[derive(Clone, Debug, Default)]
pub struct JsonEncoder {
    bytes: ByteEncoding,
    omits_values: bool,
    escapes_nul: bool,
    template: Option<template::Source>,
    #[cfg(feature = "columns")]
    typed: Option<std::sync::Arc<typed::Typed>>,
    /// The last second that was written, and its text. Commit times come in runs.
    second: Option<(i64, String)>,
}

impl JsonEncoder {
    /// An encoder that writes bytes in this way.
    pub fn new(bytes: ByteEncoding) -> Self {
        Self { bytes, ..Self::default() }
    }

    /// Writes one line for each mutation instead, with the field names of Google's Pub/Sub
    /// template. The lines name this instance and table as their source.
    #[must_use]
    pub fn template(self, instance: impl Into<String>, table: impl Into<String>) -> Self {
        let source = template::Source { instance: instance.into(), table: table.into() };
        Self { template: Some(source), ..self }
    }

    /// Leaves out the fields for values and aggregate inputs, so that a value which
    /// [`Filter::strip_values`](super::Filter::strip_values) removed does not read as an empty one.
    #[must_use]
    pub fn omit_values(self) -> Self {
        Self { omits_values: true, ..self }
    }

    /// Writes bytes that hold a NUL in base64 even if they are text, as Postgres's `jsonb` needs.
    #[must_use]
    pub fn without_nul(self) -> Self {
        Self { escapes_nul: true, ..self }
    }

    /// The destination of these lines at `place`. Its reader understands one format only.
    pub fn destination(&self, place: &str) -> String {
        #[cfg(feature = "columns")]
        if let Some(typed) = &self.typed {
            return typed.destination(place);
        }
        let format = if self.template.is_some() { " format=template-json" } else { "" };
        format!("{place}{format}")
    }

    /// Appends the line or lines of `change` to `out`, each with its newline.
    pub fn encode(&mut self, change: &Change, out: &mut Vec<u8>) -> Result<(), SinkError> {
        #[cfg(feature = "columns")]
        if let Some(typed) = &self.typed {
            return typed.line(change, out);
        }
        if let Some(source) = &self.template {
            return self.template_lines(source, change, out);
        }
        self.bytes(out, "{\"row_key", &change.row_key)?;
        self.after_key(out, change)?;
        for (index, mutation) in change.mutations.iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            self.mutation(out, mutation)?;
        }
        out.extend_from_slice(b"]}\n");
        Ok(())
    }

    /// What stands between a change's key and its first mutation.
    #[inline(always)]
    fn after_key(&mut self, out: &mut Vec<u8>, change: &Change) -> Result<(), SinkError> {
        quoted(out, ",\"type", type_name(change.kind)?.as_bytes());
        text(out, ",\"source_cluster_id", &change.source_cluster_id)?;
        self.time(out, ",\"commit_timestamp", change.commit_timestamp)?;
        number(out, ",\"tiebreaker", change.tiebreaker.into());
        out.extend_from_slice(b",\"mutations\":[");
        Ok(())
    }

    pub(super) fn unreadable_row(&self, key: &[u8], out: &mut Vec<u8>) -> Result<(), SinkError> {
        self.bytes(out, "{\"row_key", key)?;
        out.extend_from_slice(b",\"type\":\"ROW_TOO_LARGE\"}\n");
        Ok(())
    }

    fn mutation(&self, out: &mut Vec<u8>, mutation: &Mutation) -> Result<(), SinkError> {
        let mut begin = |op: &str| {
            quoted(out, "{\"op", op.as_bytes());
            mutation.family().map_or(Ok(()), |family| text(out, ",\"family", family))?;
            mutation.qualifier().map_or(Ok(()), |column| self.bytes(out, ",\"qualifier", column))
        };
        match mutation {
            Mutation::SetCell { family, qualifier, timestamp_micros, value } => {
                self.column(out, family, qualifier)?;
                self.version(out, *timestamp_micros, value)?;
            }
            Mutation::DeleteFromColumn { start_timestamp_micros, end_timestamp_micros, .. } => {
                begin("delete_from_column")?;
                number(out, ",\"start_timestamp_micros", *start_timestamp_micros);
                match end_timestamp_micros {
                    Some(end) => number(out, ",\"end_timestamp_micros", *end),
                    None => out.extend_from_slice(b",\"end_timestamp_micros\":null"),
                }
            }
            Mutation::DeleteFromFamily { .. } => begin("delete_from_family")?,
            Mutation::DeleteFromRow => begin("delete_from_row")?,
            Mutation::AddToCell(cell) => {
                begin("add_to_cell")?;
                self.aggregate(out, cell)?;
            }
            Mutation::MergeToCell(cell) => {
                begin("merge_to_cell")?;
                self.aggregate(out, cell)?;
            }
            _ => return Err("cannot write a mutation of an unknown kind".into()),
        }
        out.push(b'}');
        Ok(())
    }

    /// A `set_cell` up to the digits of its timestamp.
    #[inline(always)]
    fn column(&self, out: &mut Vec<u8>, family: &str, qualifier: &[u8]) -> Result<(), SinkError> {
        text(out, "{\"op\":\"set_cell\",\"family", family)?;
        self.bytes(out, ",\"qualifier", qualifier)?;
        out.extend_from_slice(b",\"timestamp_micros\":");
        Ok(())
    }

    /// The rest of it, without the closing brace.
    #[inline(always)]
    fn version(&self, out: &mut Vec<u8>, micros: i64, value: &[u8]) -> Result<(), SinkError> {
        append(out, itoa::Buffer::new().format(micros).as_bytes());
        if self.omits_values { Ok(()) } else { self.bytes(out, ",\"value", value) }
    }

    fn aggregate(&self, out: &mut Vec<u8>, cell: &Aggregate) -> Result<(), SinkError> {
        number(out, ",\"timestamp_micros", cell.timestamp_micros);
        match &cell.input {
            _ if self.omits_values => {}
            AggregateInput::Int(input) => number(out, ",\"input", *input),
            AggregateInput::Bytes(input) => self.bytes(out, ",\"input", input)?,
            AggregateInput::Null => out.extend_from_slice(b",\"input\":null"),
            _ => return Err("cannot write an aggregate input of an unknown kind".into()),
        }
        Ok(())
    }

    #[inline(always)]
    fn bytes(&self, out: &mut Vec<u8>, field: &str, bytes: &[u8]) -> Result<(), SinkError> {
        if self.bytes == ByteEncoding::Auto && is_plain(bytes) {
            quoted(out, field, bytes);
            return Ok(());
        }
        self.odd_bytes(out, field, bytes)
    }

    fn odd_bytes(&self, out: &mut Vec<u8>, field: &str, bytes: &[u8]) -> Result<(), SinkError> {
        if self.bytes == ByteEncoding::Auto
            && let Ok(value) = str::from_utf8(bytes)
            && !(self.escapes_nul && bytes.contains(&0))
        {
            return escaped(out, field, value);
        }
        out.extend_from_slice(field.as_bytes());
        out.extend_from_slice(b"_base64\":\"");
        let start = out.len();
        out.resize(start + bytes.len().div_ceil(3) * 4, 0);
        fastest_base64().encode_slice(bytes, &mut out[start..])?;
        out.push(b'"');
        Ok(())
    }

    /// RFC 3339 in UTC, with six decimals, or nine if the time needs them.
    fn time(&mut self, out: &mut Vec<u8>, field: &str, time: Timestamp) -> Result<(), SinkError> {
        const BILLION: i64 = 1_000_000_000;
        let (second, nanos) =
            (time.as_nanos().div_euclid(BILLION), time.as_nanos().rem_euclid(BILLION));
        let date = match &self.second {
            Some((cached, date)) if *cached == second => date,
            _ => {
                let date = jiff::Timestamp::from_second(second)?.strftime("%FT%T.").to_string();
                &self.second.insert((second, date)).1
            }
        };
        // Adding a billion keeps the leading zeros.
        let mut digits = itoa::Buffer::new();
        let decimals = &digits.format(BILLION + nanos)[1..if nanos % 1_000 == 0 { 7 } else { 10 }];
        out.extend_from_slice(field.as_bytes());
        out.extend_from_slice(b"\":\"");
        out.extend_from_slice(date.as_bytes());
        out.extend_from_slice(decimals.as_bytes());
        out.extend_from_slice(b"Z\"");
        Ok(())
    }
}

/// Here and below, `field` is a name with what comes before it, and without its closing quote.
/// Once inlined, its length is known, and copying it needs no call.
#[inline(always)]
fn text(out: &mut Vec<u8>, field: &str, value: &str) -> Result<(), SinkError> {
    if is_plain(value.as_bytes()) {
        quoted(out, field, value.as_bytes());
        return Ok(());
    }
    escaped(out, field, value)
}

fn escaped(out: &mut Vec<u8>, field: &str, value: &str) -> Result<(), SinkError> {
    out.extend_from_slice(field.as_bytes());
    out.extend_from_slice(b"\":");
    Ok(serde_json::to_writer(out, value)?)
}

#[inline(always)]
fn quoted(out: &mut Vec<u8>, field: &str, plain: &[u8]) {
    out.extend_from_slice(field.as_bytes());
    out.extend_from_slice(b"\":\"");
    append(out, plain);
    out.push(b'"');
}

#[inline(always)]
fn number(out: &mut Vec<u8>, field: &str, value: i64) {
    out.extend_from_slice(field.as_bytes());
    out.extend_from_slice(b"\":");
    append(out, itoa::Buffer::new().format(value).as_bytes());
}

#[cfg(any(target_arch = "x86_64", all(target_arch = "aarch64", target_feature = "neon")))]
fn fastest_base64() -> &'static impl Engine {
    use base64::engine::{Simd, general_purpose::PAD};
    static ENGINE: std::sync::OnceLock<Simd> = std::sync::OnceLock::new();
    ENGINE.get_or_init(|| Simd::standard(PAD))
}

#[cfg(not(any(target_arch = "x86_64", all(target_arch = "aarch64", target_feature = "neon"))))]
fn fastest_base64() -> &'static impl Engine {
    &base64::engine::general_purpose::STANDARD
}

/// Whether this is ASCII that needs no escape.
///
/// A run of a fixed length is checked in a few vector instructions, and one of any other length
/// byte by byte. So the last run overlaps the one before.
#[inline(always)]
fn is_plain(bytes: &[u8]) -> bool {
    #[inline(always)]
    fn run<const N: usize>(bytes: &[u8; N]) -> bool {
        let is_special = |byte: u8| (byte.cast_signed() < 0x20) | (byte == b'"') | (byte == b'\\');
        bytes.iter().fold(0, |any, &it| any | u8::from(is_special(it))) == 0
    }
    #[inline(always)]
    fn ends<const N: usize>(bytes: &[u8]) -> bool {
        bytes.first_chunk().is_some_and(run::<N>) & bytes.last_chunk().is_some_and(run::<N>)
    }
    #[inline(never)]
    fn in_runs<const N: usize>(bytes: &[u8]) -> bool {
        bytes.as_chunks().0.iter().all(run::<N>) && bytes.last_chunk().is_none_or(run::<N>)
    }
    match bytes.len() {
        ..4 => in_runs::<1>(bytes),
        4..8 => ends::<4>(bytes),
        8..16 => ends::<8>(bytes),
        16..=32 => ends::<16>(bytes),
        33..256 => in_runs::<16>(bytes),
        _ => in_runs::<256>(bytes),
    }
}

#[cfg(test)]
mod tests {
    use base64::engine::general_purpose::STANDARD;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    fn encode(bytes: ByteEncoding, change: &Change) -> Value {
        let mut line = Vec::new();
        JsonEncoder::new(bytes).encode(change, &mut line).unwrap();
        assert_eq!(line.iter().position(|byte| *byte == b'\n'), Some(line.len() - 1));
        serde_json::from_slice(&line).unwrap()
    }

    #[test]
    fn a_quote_is_found_at_every_place_of_every_length() {
        for length in (0..40).chain([255, 256, 257, 600]) {
            let with_quote =
                |at| Vec::from_iter((0..length).map(|it| if it == at { b'"' } else { b'a' }));
            assert!((0..=length).all(|at| is_plain(&with_quote(at)) == (at == length)), "{length}");
        }
    }

    #[test]
    fn every_kind_of_mutation_has_its_fields() {
        let (family, qualifier) = (|| "f".to_owned(), || "q".into());
        let cell = |input| Aggregate {
            family: family(),
            qualifier: qualifier(),
            timestamp_micros: 2,
            input,
        };
        let delete = |end_timestamp_micros| Mutation::DeleteFromColumn {
            family: family(),
            qualifier: qualifier(),
            start_timestamp_micros: 1,
            end_timestamp_micros,
        };
        let mutations = vec![
            Mutation::SetCell {
                family: family(),
                qualifier: qualifier(),
                timestamp_micros: -1,
                value: "é\n\"".into(),
            },
            delete(Some(5)),
            delete(None),
            Mutation::DeleteFromFamily { family: family() },
            Mutation::DeleteFromRow,
            Mutation::AddToCell(cell(AggregateInput::Int(-7))),
            Mutation::MergeToCell(cell(AggregateInput::Bytes(vec![0xff].into()))),
        ];
        let mut change =
            Change::new(vec![0xff, 0], Timestamp::from_micros(1_700_000_000_000_900), mutations);
        (change.source_cluster_id, change.tiebreaker) = ("c1".into(), 3);

        let expected = json!({
            "row_key_base64": "/wA=",
            "type": "USER",
            "source_cluster_id": "c1",
            "commit_timestamp": "2023-11-14T22:13:20.000900Z",
            "tiebreaker": 3,
            "mutations": [
                {"op": "set_cell", "family": "f", "qualifier": "q", "timestamp_micros": -1, "value": "é\n\""},
                {"op": "delete_from_column", "family": "f", "qualifier": "q", "start_timestamp_micros": 1, "end_timestamp_micros": 5},
                {"op": "delete_from_column", "family": "f", "qualifier": "q", "start_timestamp_micros": 1, "end_timestamp_micros": null},
                {"op": "delete_from_family", "family": "f"},
                {"op": "delete_from_row"},
                {"op": "add_to_cell", "family": "f", "qualifier": "q", "timestamp_micros": 2, "input": -7},
                {"op": "merge_to_cell", "family": "f", "qualifier": "q", "timestamp_micros": 2, "input_base64": "/w=="},
            ],
        });
        assert_eq!(encode(ByteEncoding::Auto, &change), expected);
        assert_eq!(
            encode(ByteEncoding::Base64, &change)["mutations"][0]["qualifier_base64"],
            "cQ=="
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn keys_and_times_come_back(
            key in prop_oneof![prop::collection::vec(any::<u8>(), 0..600), "[\\x00-\\x7fé]{0,300}".prop_map(String::into_bytes), "[ -~]{0,9}".prop_map(String::into_bytes)],
            nanos: i64,
        ) {
            let line = encode(ByteEncoding::Auto, &Change::new(key.clone(), Timestamp::from_nanos(nanos), Vec::new()));
            match String::from_utf8(key.clone()) {
                Ok(text) => prop_assert_eq!(&line["row_key"], &text),
                Err(_) => prop_assert_eq!(&line["row_key_base64"], &STANDARD.encode(key)),
            }
            let time: jiff::Timestamp = line["commit_timestamp"].as_str().unwrap().parse().unwrap();
            prop_assert_eq!(time.as_nanosecond(), i128::from(nanos));
        }
    }
}
