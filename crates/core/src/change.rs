//! What happened to a row. These payloads go from the client to the sink, past the state machines.

use bytes::Bytes;

use crate::Timestamp;

/// Everything that one write did, atomically, to one row.
///
/// Its [`Bytes`] share their memory with the changes that came with it. Copy those that you keep for long.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Change {
    /// The row.
    pub row_key: Bytes,
    /// Who made the change.
    pub kind: ChangeKind,
    /// The cluster that took the write. Empty for garbage collection.
    pub source_cluster_id: String,
    /// When the write was committed.
    pub commit_timestamp: Timestamp,
    /// Settles writes to one cell from several clusters at one commit time: the larger wins.
    pub tiebreaker: i32,
    /// The mutations, in the order in which they were applied.
    pub mutations: Vec<Mutation>,
}

impl Change {
    /// A user's change, with no source cluster and a tiebreaker of zero.
    pub fn new(
        row_key: impl Into<Bytes>,
        commit_timestamp: Timestamp,
        mutations: Vec<Mutation>,
    ) -> Self {
        Self {
            row_key: row_key.into(),
            kind: ChangeKind::User,
            source_cluster_id: String::new(),
            commit_timestamp,
            tiebreaker: 0,
            mutations,
        }
    }

    /// About how many bytes of memory the change takes.
    pub fn size(&self) -> usize {
        size_of::<Self>()
            + self.row_key.len()
            + self.source_cluster_id.len()
            + self.mutations.iter().map(Mutation::size).sum::<usize>()
    }
}

/// Who made a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ChangeKind {
    /// A client of the table.
    User,
    /// The table's garbage-collection policy.
    GarbageCollection,
    /// Nobody: it is a whole row, as a backfill found it.
    Backfill,
    /// Nobody: it is a whole row, as it was some time after a change.
    Row,
}

impl ChangeKind {
    /// Whether such a change is a whole row: [`Mutation::DeleteFromRow`], and then one
    /// [`Mutation::SetCell`] for each cell. A row that is gone is the delete alone.
    pub fn is_whole_row(self) -> bool {
        matches!(self, Self::Backfill | Self::Row)
    }
}

/// One step of a [`Change`]. Cell timestamps are microseconds, and need not be real times.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mutation {
    /// Writes one cell.
    SetCell {
        /// The column family.
        family: String,
        /// The column within the family.
        qualifier: Bytes,
        /// The cell's timestamp.
        timestamp_micros: i64,
        /// The cell's value.
        value: Bytes,
    },
    /// Deletes the cells of one column within a range of timestamps.
    DeleteFromColumn {
        /// The column family.
        family: String,
        /// The column within the family.
        qualifier: Bytes,
        /// The first timestamp deleted.
        start_timestamp_micros: i64,
        /// The first timestamp kept; `None` if there is no upper bound.
        end_timestamp_micros: Option<i64>,
    },
    /// Deletes the row's cells in one family.
    DeleteFromFamily {
        /// The column family.
        family: String,
    },
    /// Deletes the row. Bigtable normally sends one family delete for each family instead.
    DeleteFromRow,
    /// Adds an input to an aggregate cell. Applying it twice counts it twice.
    AddToCell(Aggregate),
    /// Merges an accumulated state into an aggregate cell.
    MergeToCell(Aggregate),
}

impl Mutation {
    /// The family that the mutation touches; `None` for a row delete, which touches them all.
    pub fn family(&self) -> Option<&str> {
        match self {
            Self::SetCell { family, .. }
            | Self::DeleteFromColumn { family, .. }
            | Self::DeleteFromFamily { family } => Some(family),
            Self::AddToCell(cell) | Self::MergeToCell(cell) => Some(&cell.family),
            Self::DeleteFromRow => None,
        }
    }

    /// The column that the mutation touches; `None` for a family or row delete.
    pub fn qualifier(&self) -> Option<&Bytes> {
        match self {
            Self::SetCell { qualifier, .. } | Self::DeleteFromColumn { qualifier, .. } => {
                Some(qualifier)
            }
            Self::AddToCell(cell) | Self::MergeToCell(cell) => Some(&cell.qualifier),
            Self::DeleteFromFamily { .. } | Self::DeleteFromRow => None,
        }
    }

    fn size(&self) -> usize {
        let value = match self {
            Self::SetCell { value, .. }
            | Self::AddToCell(Aggregate { input: AggregateInput::Bytes(value), .. })
            | Self::MergeToCell(Aggregate { input: AggregateInput::Bytes(value), .. }) => {
                value.len()
            }
            _ => 0,
        };
        size_of::<Self>()
            + self.family().map_or(0, str::len)
            + self.qualifier().map_or(0, Bytes::len)
            + value
    }
}

/// An aggregate cell, and what goes into it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Aggregate {
    /// The column family.
    pub family: String,
    /// The column within the family.
    pub qualifier: Bytes,
    /// The cell's timestamp.
    pub timestamp_micros: i64,
    /// What is added or merged.
    pub input: AggregateInput,
}

/// What is added to, or merged into, an aggregate cell.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AggregateInput {
    /// A number, as sums, minimums and maximums take.
    Int(i64),
    /// Raw bytes, such as a HyperLogLog sketch.
    Bytes(Bytes),
    /// Nothing: the mutation has no effect.
    Null,
}
