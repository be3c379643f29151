//! The three kinds of node, which only their keys tell apart.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::list::List;
use super::target::{Target, checksum};
use super::{FormatError, document, to_json};
use crate::{LakeTableSnapshot, protocol};

/// ZooKeeper hangs up on a request above 1,048,575 bytes, which looks like any lost connection.
pub(crate) const MAX_BYTES: usize = 1_000_000;

#[derive(Debug, PartialEq)]
pub(crate) enum Node {
    /// Version 1: the snapshot itself.
    Inline(LakeTableSnapshot),
    /// Version 2 with `metadata_path`.
    Handle(Handle),
    /// Version 2 with `lake_snapshots`, as released Fluss writes it.
    Fluss(List),
}

#[derive(Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Handle {
    version: i64,
    snapshot_id: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    table_id: Option<i64>,
    metadata_path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    checksum: Option<String>,
}

/// Files are told apart by name alone, since one directory can have many URLs.
pub(crate) fn file_name(url: &str) -> &str {
    url.rsplit_once('/').map_or(url, |(_, name)| name)
}

impl Node {
    pub(crate) fn decode(json: &[u8], table_id: Option<i64>) -> Result<Self, FormatError> {
        #[derive(Deserialize)]
        struct Keys {
            version: i64,
            lake_snapshots: Option<IgnoredAny>,
        }

        let keys: Keys = serde_json::from_slice(json).map_err(FormatError::invalid)?;
        match (keys.version, keys.lake_snapshots) {
            (1, _) => document::decode(json, table_id).map(Self::Inline),
            (2, Some(_)) => {
                serde_json::from_slice(json).map(Self::Fluss).map_err(FormatError::invalid)
            }
            (2, None) => {
                let handle: Handle = serde_json::from_slice(json).map_err(FormatError::invalid)?;
                if let Some((found, expected)) = handle.table_id.zip(table_id) {
                    document::expect_id("table", found, expected)?;
                }
                Ok(Self::Handle(handle))
            }
            (other, _) => Err(FormatError::UnknownVersion(other)),
        }
    }

    pub(crate) fn encode(&self) -> String {
        match self {
            Self::Inline(snapshot) => snapshot.to_json(),
            Self::Handle(handle) => to_json(handle),
            Self::Fluss(list) => to_json(list),
        }
    }

    /// The node that follows `previous` once `contents` are at `url`. Fluss's kind stays.
    pub(crate) fn after(
        previous: Option<&Self>,
        table_id: Option<i64>,
        snapshot_id: i64,
        url: String,
        contents: &[u8],
    ) -> Self {
        let checksum = Some(checksum(contents));
        if let Some(Self::Fluss(list)) = previous {
            return Self::Fluss(list.with(snapshot_id, url, checksum));
        }
        Self::Handle(Handle { version: 2, snapshot_id, table_id, metadata_path: url, checksum })
    }

    pub(crate) fn target(&self) -> Option<Target<'_>> {
        match self {
            Self::Inline(_) => None,
            Self::Handle(Handle { snapshot_id, metadata_path: url, checksum, .. }) => {
                Some(Target { snapshot_id: *snapshot_id, url, checksum: checksum.as_deref() })
            }
            Self::Fluss(list) => list.last(),
        }
    }

    /// A second file, which may hold newer offsets than the [`target`](Self::target).
    pub(crate) fn rival(&self) -> Option<Target<'_>> {
        if let Self::Fluss(list) = self { list.rival() } else { None }
    }

    pub(crate) fn files(&self) -> protocol::Handle<String> {
        let current = self.target().map(|target| file_name(target.url));
        let list = if let Self::Fluss(list) = self { Some(list) } else { None };
        let mut others: Vec<String> = (list.into_iter().flat_map(List::urls))
            .map(file_name)
            .filter(|name| Some(*name) != current)
            .map(str::to_owned)
            .collect();
        others.dedup();
        protocol::Handle { current: current.map(str::to_owned), others }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(previous: &str, snapshot_id: i64) -> String {
        let previous = Node::decode(previous.as_bytes(), Some(4)).unwrap();
        Node::after(Some(&previous), Some(4), snapshot_id, "/new".into(), b"123456789").encode()
    }

    #[test]
    fn an_inline_node_is_followed_by_a_handle() {
        assert_eq!(
            after(r#"{"version":1,"snapshot_id":1,"buckets":[]}"#, 2),
            r#"{"version":2,"snapshot_id":2,"table_id":4,"metadata_path":"/new","checksum":"crc32:cbf43926"}"#
        );
    }

    #[test]
    fn nodes_of_no_known_kind_are_refused() {
        for (json, explanation) in [
            ("", "EOF"),
            (r#"{"version":3,"lake_snapshots":[]}"#, "unknown version 3"),
            (r#"{"version":2,"snapshot_id":1}"#, "metadata_path"),
            (
                r#"{"version":2,"snapshot_id":1,"table_id":5,"metadata_path":"/a"}"#,
                "table 5, not table 4",
            ),
        ] {
            let error = Node::decode(json.as_bytes(), Some(4)).unwrap_err();
            assert!(error.to_string().contains(explanation), "{json}: {error}");
        }
    }
}
