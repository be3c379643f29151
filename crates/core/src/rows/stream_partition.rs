//! The StreamPartition row: the position of a range that is being read.

use crate::{Child, Generation, Position, Timestamp, WorkerId};

/// The record of one range.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StreamRow {
    /// Every write is conditional on it.
    pub generation: Generation,
    /// Held, leaving or gone.
    pub state: StreamState,
}

/// The life of a [`StreamRow`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum StreamState {
    /// The range is read from this row.
    Held {
        /// Who reads it.
        holder: Holder,
        /// How far it has been acknowledged.
        position: Position,
    },
    /// The server closed the range, and its position is on its way to the children.
    Leaving {
        /// Where the position goes. The tokens tile the range.
        children: Vec<Child>,
        /// The highest watermark acknowledged before the close.
        watermark: Timestamp,
    },
    /// A tombstone, which refuses late writes.
    Gone,
}

/// Who reads a held range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Holder {
    /// This worker.
    Worker(WorkerId),
    /// Nobody: it was given up, and any worker may claim it.
    Released,
    /// Nobody: it has been read up to this end time.
    Finished(Timestamp),
}

/// A change to a [`StreamRow`]. `generation` is the one that the writer expects, or for
/// [`Lock`](Self::Lock) the one that it brings.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum StreamWrite {
    /// Step 2 of a move: replaces the whole row, if it is absent or at a lower generation.
    Lock { generation: Generation, owner: WorkerId, position: Position },
    /// Takes a held row for `owner`, whoever had it, and raises the generation.
    Claim { generation: Generation, owner: WorkerId },
    /// The owner stores a position, and says who holds the row from now on: itself for a
    /// checkpoint, nobody for a release.
    Store { generation: Generation, owner: WorkerId, position: Position, holder: Holder },
    /// Step 1 of a move: the owner marks the row as leaving.
    Leave { generation: Generation, owner: WorkerId, children: Vec<Child>, watermark: Timestamp },
    /// Step 3 of a move: a leaving row becomes a tombstone.
    Bury { generation: Generation },
    /// A row whose keys all have higher generations becomes a tombstone, whatever its state.
    Supersede { generation: Generation },
    /// Deletes an old tombstone.
    Expire { generation: Generation },
    /// Raises the generation of a row that `owner` still holds, but does not read.
    Reclaim { generation: Generation, owner: WorkerId },
    /// Releases a row that the fenced `owner` still holds, no earlier than its receipt's `position`.
    Settle { generation: Generation, owner: WorkerId, position: Position },
}

impl StreamRow {
    /// The position, if `worker` holds the row.
    pub fn position_held_by(&self, worker: WorkerId) -> Option<&Position> {
        match &self.state {
            StreamState::Held { holder, position } if *holder == Holder::Worker(worker) => {
                Some(position)
            }
            _ => None,
        }
    }
}

impl StreamWrite {
    pub(super) fn apply(&self, row: Option<StreamRow>) -> Option<StreamRow> {
        use StreamState::{Gone, Held, Leaving};

        let state_at = |expected: &Generation| {
            row.as_ref().filter(|row| row.generation == *expected).map(|row| &row.state)
        };
        let owns = |owner: &WorkerId, expected: &Generation| matches!(state_at(expected), Some(Held { holder, .. }) if *holder == Holder::Worker(*owner));
        let held = |holder, position: &Position| Held { holder, position: position.clone() };

        let (generation, state) = match self {
            Self::Lock { generation, owner, position }
                if row.as_ref().is_none_or(|row| row.generation < *generation) =>
            {
                (*generation, held(Holder::Worker(*owner), position))
            }
            Self::Reclaim { generation, owner } if !owns(owner, generation) => return row,
            Self::Claim { generation, owner } | Self::Reclaim { generation, owner } => {
                let Some(Held { position, .. }) = state_at(generation) else { return row };
                (generation.next(), held(Holder::Worker(*owner), position))
            }
            Self::Store { generation, owner, position, holder } if owns(owner, generation) => {
                (*generation, held(*holder, position))
            }
            Self::Settle { generation, owner, position: receipt } if owns(owner, generation) => {
                let Some(Held { position, .. }) = state_at(generation) else { return row };
                (*generation, held(Holder::Released, position.or_receipt(receipt)))
            }
            Self::Leave { generation, owner, children, watermark } if owns(owner, generation) => {
                (*generation, Leaving { children: children.clone(), watermark: *watermark })
            }
            Self::Bury { generation } if matches!(state_at(generation), Some(Leaving { .. })) => {
                (*generation, Gone)
            }
            Self::Supersede { generation } if state_at(generation).is_some() => (*generation, Gone),
            Self::Expire { generation } if state_at(generation) == Some(&Gone) => return None,
            _ => return row,
        };
        Some(StreamRow { generation, state })
    }
}
