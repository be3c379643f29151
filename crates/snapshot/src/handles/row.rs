//! A handle as a row, in the SQL that SQLite and Postgres share.
//!
//! A removed handle keeps its row, without data, so that its version never starts over.

use super::{Change, Failure, Versioned};
use crate::FormatError;
use crate::protocol::Version;

pub(super) const CREATE: &str = "
    CREATE TABLE IF NOT EXISTS braidstream_snapshot_handles (
        path TEXT PRIMARY KEY,
        data TEXT,
        stamp BIGINT NOT NULL DEFAULT 1,
        drops BIGINT NOT NULL DEFAULT 0,
        format BIGINT NOT NULL DEFAULT 1
    )";

pub(super) const READ: &str =
    "SELECT data, stamp, drops, format FROM braidstream_snapshot_handles WHERE path = $1";

pub(super) const WRITE: &str = "
    INSERT INTO braidstream_snapshot_handles AS old (path, data, stamp, drops) VALUES ($1, $2, $3, $4)
    ON CONFLICT (path) DO UPDATE SET data = excluded.data, stamp = excluded.stamp, drops = excluded.drops
    WHERE old.stamp = excluded.stamp - 1";

pub(super) const PATHS: &str =
    "SELECT path FROM braidstream_snapshot_handles WHERE substr(path, 1, length($1)) = $1";

pub(super) struct Row {
    pub(super) data: Option<String>,
    pub(super) stamp: i64,
    pub(super) drops: i64,
    pub(super) format: i64,
}

impl Row {
    pub(super) fn after(expected: Version, change: Change<'_>) -> Result<Self, Failure> {
        let (data, drops) = match change {
            Change::Set(data) => (Some(data), expected.drops),
            Change::Bump(data) => (data, expected.drops),
            Change::Remove => (None, expected.drops + 1),
        };
        let data = data.map(str::from_utf8).transpose().map_err(Failure::permanent)?;
        let stamp = expected.stamp.cast_signed() + 1;
        Ok(Self { data: data.map(str::to_owned), stamp, drops: drops.cast_signed(), format: 1 })
    }

    pub(super) fn into_versioned(self) -> Result<Versioned, Failure> {
        if self.format != 1 {
            return Err(Failure::permanent(FormatError::UnknownVersion(self.format)));
        }
        let (stamp, drops) = (self.stamp.cast_unsigned(), self.drops.cast_unsigned());
        Ok(Versioned {
            version: Version { stamp, drops, parent: None },
            data: self.data.map(Into::into),
        })
    }
}

/// The id in a path that [`PATHS`] found for `prefix`.
pub(super) fn id_in(path: &str, prefix: &str) -> Option<String> {
    Some(path.strip_prefix(prefix)?.split_once('/')?.0.to_owned())
}
