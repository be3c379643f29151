//! The version-1 document: a whole snapshot, whether inline, in a file or typed by a person.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize, Serializer};

use super::{FormatError, parse_version_1, to_json};
use crate::{Bucket, LakeTableSnapshot, Offsets};

#[derive(Deserialize, Serialize)]
#[serde(expecting = "an object with version, snapshot_id, table_id and buckets")]
struct Document<Buckets> {
    version: i64,
    snapshot_id: i64,
    /// Fluss leaves it out when there are no buckets.
    table_id: Option<i64>,
    buckets: Buckets,
    /// Only in a handle's file. Oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    earlier_snapshot_ids: Vec<i64>,
}

#[derive(Deserialize, Serialize)]
#[serde(expecting = "an object with a bucket_id")]
struct Entry<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    partition_id: Option<i64>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    partition_name: Option<Name<'a>>,
    bucket_id: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    log_start_offset: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    log_end_offset: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_timestamp: Option<i64>,
}

/// Serde borrows a `Cow` only where it is a field's whole type.
#[derive(Deserialize, Serialize)]
#[serde(transparent)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

/// Writes a snapshot's buckets without copying them first.
struct Entries<'a>(&'a LakeTableSnapshot);

impl Serialize for Entries<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let name_of = |id| Some(Name(self.0.partition_names.get(&id)?.into()));
        serializer.collect_seq(self.0.buckets.iter().map(|(bucket, offsets)| Entry {
            partition_id: bucket.partition_id,
            partition_name: bucket.partition_id.and_then(name_of),
            bucket_id: bucket.bucket_id,
            log_start_offset: offsets.log_start_offset,
            log_end_offset: offsets.log_end_offset,
            max_timestamp: offsets.max_timestamp,
        }))
    }
}

impl LakeTableSnapshot {
    /// Reads a version-1 document that a person or a script wrote, in UTF-8 or marked UTF-16.
    ///
    /// If `table_id` is given, the document may leave its own out, but may not differ.
    /// An unknown field in a bucket is refused, since a misspelt offset would be lost.
    pub fn from_json(json: &[u8], table_id: Option<i64>) -> Result<Self, FormatError> {
        let json = as_utf8(json)?;
        let snapshot = decode(&json, table_id)?;
        refuse_unknown_fields(&json)?;
        Ok(snapshot)
    }

    /// The version-1 document, on one line, with the buckets in order.
    pub fn to_json(&self) -> String {
        encode(self, Vec::new())
    }
}

pub(crate) fn encode(snapshot: &LakeTableSnapshot, earlier_snapshot_ids: Vec<i64>) -> String {
    let (snapshot_id, table_id) = (snapshot.snapshot_id, Some(snapshot.table_id));
    let buckets = Entries(snapshot);
    to_json(&Document { version: 1, snapshot_id, table_id, buckets, earlier_snapshot_ids })
}

pub(crate) fn decode(json: &[u8], table_id: Option<i64>) -> Result<LakeTableSnapshot, FormatError> {
    decode_with_earlier_ids(json, table_id).map(|(snapshot, _)| snapshot)
}

pub(crate) fn decode_with_earlier_ids(
    json: &[u8],
    table_id: Option<i64>,
) -> Result<(LakeTableSnapshot, Vec<i64>), FormatError> {
    let document = parse_version_1(json, |document: &Document<Vec<Entry<'_>>>| document.version)?;
    let table_id = match (document.table_id, table_id) {
        (Some(found), Some(expected)) => expect_id("table", found, expected)?,
        (found, expected) => {
            found.or(expected).ok_or(FormatError::invalid("it has no table_id"))?
        }
    };

    let mut snapshot = LakeTableSnapshot::new(table_id, document.snapshot_id);
    let buckets = document.buckets.into_iter().map(|entry| {
        let bucket = Bucket { partition_id: entry.partition_id, bucket_id: entry.bucket_id };
        if let Some(Name(name)) = &entry.partition_name {
            note_name(&mut snapshot.partition_names, bucket, name)?;
        }
        let Entry { log_start_offset, log_end_offset, max_timestamp, .. } = entry;
        Ok((bucket, Offsets { log_start_offset, log_end_offset, max_timestamp }))
    });
    snapshot.buckets = without_repeats(buckets.collect::<Result<_, FormatError>>()?)?;
    Ok((snapshot, document.earlier_snapshot_ids))
}

pub(crate) fn expect_id(of: &str, found: i64, expected: i64) -> Result<i64, FormatError> {
    if found != expected {
        return Err(FormatError::Invalid(format!("it is for {of} {found}, not {of} {expected}")));
    }
    Ok(found)
}

pub(super) fn without_repeats(
    mut buckets: Vec<(Bucket, Offsets)>,
) -> Result<BTreeMap<Bucket, Offsets>, FormatError> {
    buckets.sort_unstable_by_key(|(bucket, _)| *bucket);
    match buckets.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        Some(pair) => Err(FormatError::Invalid(format!("it lists bucket {} twice", pair[0].0))),
        None => Ok(buckets.into_iter().collect()),
    }
}

fn note_name(
    names: &mut BTreeMap<i64, String>,
    bucket: Bucket,
    name: &str,
) -> Result<(), FormatError> {
    let Some(id) = bucket.partition_id else {
        return Err(FormatError::Invalid(format!(
            "bucket {bucket} has a partition_name but no partition_id"
        )));
    };
    let known = names.entry(id).or_insert_with(|| name.to_owned());
    if known != name {
        return Err(FormatError::Invalid(format!(
            "partition {id} is named both {known:?} and {name:?}"
        )));
    }
    Ok(())
}

fn refuse_unknown_fields(json: &[u8]) -> Result<(), FormatError> {
    #[derive(Deserialize)]
    struct Shape {
        #[serde(rename = "buckets")]
        _buckets: Vec<BTreeMap<Field, IgnoredAny>>,
    }

    #[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
    #[serde(field_identifier, rename_all = "snake_case")]
    enum Field {
        PartitionId,
        PartitionName,
        BucketId,
        LogStartOffset,
        LogEndOffset,
        MaxTimestamp,
    }

    serde_json::from_slice::<Shape>(json).map(drop).map_err(FormatError::invalid)
}

/// Windows editors add a byte-order mark, and PowerShell's `>` writes UTF-16.
fn as_utf8(text: &[u8]) -> Result<Cow<'_, [u8]>, FormatError> {
    let (units, decode): (_, fn([u8; 2]) -> u16) = match text {
        [0xFF, 0xFE, units @ ..] => (units, u16::from_le_bytes),
        [0xFE, 0xFF, units @ ..] => (units, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, text @ ..] | text => return Ok(text.into()),
    };
    let units: Vec<u16> = units.as_chunks().0.iter().copied().map(decode).collect();
    Ok(String::from_utf16(&units).map_err(FormatError::invalid)?.into_bytes().into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::lake::tests::{seeded, snapshots};

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_document_keeps_every_field_and_no_cut_one_is_read(snapshot in snapshots(), cut: prop::sample::Index) {
            let json = snapshot.to_json().into_bytes();
            prop_assert_eq!(LakeTableSnapshot::from_json(&json, None), Ok(snapshot));
            prop_assert!(decode(&json[..cut.index(json.len())], Some(1)).is_err());
        }
    }

    #[test]
    fn files_saved_on_windows_are_read() {
        let snapshot = LakeTableSnapshot::new(1, 2).with_end_offset(None, 3, 4);
        let text = format!("\u{feff}{}\r\n", snapshot.to_json());
        let little = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [little, big, text.into_bytes()] {
            assert_eq!(LakeTableSnapshot::from_json(&bytes, None).as_ref(), Ok(&snapshot));
        }
    }

    #[test]
    fn mistakes_are_named() {
        let with = |buckets| format!(r#"{{"version":1,"snapshot_id":1,"buckets":[{buckets}]}}"#);
        let named =
            |name| format!(r#"{{"partition_id":5,"partition_name":"{name}","bucket_id":{name}}}"#);
        for (json, explanation) in [
            (r#"{"version":3,"shape":"new"}"#.into(), "unknown version 3"),
            (r#"{"version":1,"snapshot_id":1}"#.into(), "missing field `buckets`"),
            (
                r#"{"version":1,"snapshot_id":1,"table_id":2,"buckets":[]}"#.into(),
                "table 2, not table 1",
            ),
            (with(r#"{"bucket_id":0,"log_end_ofset":5}"#), "log_end_ofset"),
            (with(r#"{"bucket_id":7},{"bucket_id":0},{"bucket_id":7}"#), "bucket 7 twice"),
            (with(r#"{"bucket_id":0,"partition_name":"a"}"#), "no partition_id"),
            (with(&[named(1), named(2)].join(",")), r#"both "1" and "2""#),
        ] {
            let error = LakeTableSnapshot::from_json(json.as_bytes(), Some(1)).unwrap_err();
            assert!(error.to_string().contains(explanation), "{json}: {error}");
        }
    }
}
