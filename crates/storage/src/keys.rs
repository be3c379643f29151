//! Row keys as bytes. They are Beam's, in every store.

use braidstream_core::rows::{RowKey, RowKind};
use braidstream_core::{Bytes, KeyRange, WorkerId};
use prost::Message;

/// `google.bigtable.v2.RowRange`, with both bounds present even when they are empty.
#[derive(Message)]
struct RowRange {
    #[prost(bytes = "bytes", optional, tag = "1")]
    start_key_closed: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "3")]
    end_key_open: Option<Bytes>,
}

pub(crate) fn encode_range(range: &KeyRange) -> Vec<u8> {
    let (start, end) = (range.start().clone(), range.end_bytes());
    RowRange { start_key_closed: Some(start), end_key_open: Some(end) }.encode_to_vec()
}

pub(crate) fn decode_range(bytes: &[u8]) -> Option<KeyRange> {
    let range = RowRange::decode(bytes).ok()?;
    KeyRange::new(range.start_key_closed?, range.end_key_open?).ok()
}

/// What the keys of a consumer start with, where consumers share one key space.
///
/// A `#` in the name is doubled, so that no consumer's rows can pass for another's.
pub(crate) fn name_prefix(name: &str) -> Vec<u8> {
    format!("{}#", name.replace('#', "##")).into_bytes()
}

/// The consumer whose own row has this key. A partition's key may end in the same way.
#[cfg(feature = "bigtable")]
pub(crate) fn consumer_of(key: &[u8]) -> Option<String> {
    let prefix = key.strip_suffix(kind_prefix(RowKind::Consumer))?;
    let name = str::from_utf8(prefix).ok()?.strip_suffix('#')?.replace("##", "#");
    (name_prefix(&name) == prefix).then_some(name)
}

/// What the keys of one kind start with, after the name's prefix.
pub(crate) fn kind_prefix(kind: RowKind) -> &'static [u8] {
    match kind {
        RowKind::Consumer => b"DetectNewPartition",
        RowKind::Stream => b"StreamPartition#",
        RowKind::New => b"NewPartition#",
        RowKind::Worker => b"Worker#",
    }
}

/// A row's key, after the name's prefix.
pub(crate) fn encode(key: &RowKey) -> Vec<u8> {
    let rest = match key {
        RowKey::Consumer => Vec::new(),
        RowKey::Stream(range) | RowKey::New(range) => encode_range(range),
        RowKey::Worker(id) => id.to_string().into_bytes(),
    };
    [kind_prefix(key.kind()), &rest].concat()
}

pub(crate) fn decode(kind: RowKind, bytes: &[u8]) -> Option<RowKey> {
    let rest = bytes.strip_prefix(kind_prefix(kind))?;
    match kind {
        RowKind::Consumer => rest.is_empty().then_some(RowKey::Consumer),
        RowKind::Stream => decode_range(rest).map(RowKey::Stream),
        RowKind::New => decode_range(rest).map(RowKey::New),
        RowKind::Worker => {
            let id = u64::from_str_radix(str::from_utf8(rest).ok()?, 16).ok()?;
            Some(RowKey::Worker(WorkerId(id)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_encoded_as_beam_does() {
        let cases: [(_, _, &[u8]); 4] = [
            ("", "", b"\x0a\x00\x1a\x00"),
            ("", "m", b"\x0a\x00\x1a\x01m"),
            ("a", "c", b"\x0a\x01a\x1a\x01c"),
            ("m", "", b"\x0a\x01m\x1a\x00"),
        ];
        for (start, end, bytes) in cases {
            let range = KeyRange::new(start, end).unwrap();
            assert_eq!(encode_range(&range), bytes);
            assert_eq!(decode_range(bytes), Some(range));
        }
    }
}
