//! The hand-over: how a position moves from one record to the next.
//!
//! A position always moves in the same three steps, each one atomic write to one row:
//!
//! 1. **Mark** the source as leaving, with the complete list of where its position goes. This
//!    needs the source to be held at the generation that was read, so it happens once.
//! 2. **Write** each destination, one generation above the highest source. This needs the
//!    destination to be absent or at a lower generation, tombstones included. A write that is
//!    refused has therefore happened already.
//! 3. **Bury** the source, leaving a tombstone. This needs it to be leaving at that generation.
//!
//! The position is in the table at every moment, and steps 2 and 3 follow from the leaving record
//! alone. So any worker may finish them, any number of times, however late.
//!
//! | Source | Destinations | When |
//! |---|---|---|
//! | The start record | StreamPartition rows | A new consumer, or a rewind |
//! | A StreamPartition row | A share of each child | The server closed the partition |
//! | Shares that tile a range | Its StreamPartition row | The last share was parked, or a repair |
//! | One share | A share of another child | A repair |

use std::collections::BTreeMap;

use crate::rows::{
    Bookmark, ConsumerRow, ConsumerStage, ConsumerWrite, Destination, NewPartitionRow, ShareState,
    ShareWrite, StreamRow, StreamState, StreamWrite, Write,
};
use crate::{Child, Cursor, Generation, KeyRange, Position, Token, WorkerId};

/// Steps 2 and 3 of one hand-over.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Move {
    /// Step 2, in any order.
    pub arrivals: Vec<Write>,
    /// Step 3, once every arrival has been answered.
    pub burial: Write,
}

/// The server's list of children, with each token cut to the keys that `parent` held.
///
/// Bigtable has been seen to label a token with the child's whole range. `None` if the tokens do
/// not tile the parent, since some key would then have no position, or two.
///
/// No token is cut any further: whether Bigtable accepts one on a narrower range is unknown.
pub fn cut_to_parent(parent: &KeyRange, children: Vec<Child>) -> Option<Vec<Child>> {
    let cut = |Child { range, token }| {
        let share = token.range.intersection(parent)?.intersection(&range)?;
        Some(Child { range, token: Token { range: share, text: token.text } })
    };
    let children: Vec<_> = children.into_iter().filter_map(cut).collect();
    parent.is_tiled_by(children.iter().map(|child| &child.token.range)).then_some(children)
}

/// Step 1 of opening `child`, if all of its shares have arrived.
pub fn opening(child: &KeyRange, row: &NewPartitionRow) -> Option<Write> {
    child.is_tiled_by(row.parked().map(|(share, ..)| share)).then(|| {
        let shares = row.parked().map(|(share, at, _)| (share.clone(), at)).collect();
        let to = Destination::Stream(child.clone());
        Write::New(child.clone(), ShareWrite::Leave { shares, to })
    })
}

impl Move {
    /// What is left to do for a start record. `mover` will own the rows that it writes first.
    pub fn out_of_start(row: &ConsumerRow, mover: WorkerId) -> Option<Self> {
        let ConsumerStage::Starting(seeds) = &row.stage else { return None };
        let generation = row.generation;
        let arrivals = seeds
            .iter()
            .map(|seed| lock(&seed.range, generation.next(), seed.position.clone(), mover));
        let burial = Write::Consumer(ConsumerWrite::Started { generation });
        Some(Self { arrivals: arrivals.collect(), burial })
    }

    /// What is left to do for a closed partition.
    pub fn out_of_stream(range: &KeyRange, row: &StreamRow) -> Option<Self> {
        let StreamState::Leaving { children, watermark } = &row.state else { return None };
        let generation = row.generation;
        let arrivals = children.iter().map(|Child { range: child, token }| {
            let bookmark = Bookmark { token: token.text.clone(), watermark: *watermark };
            park(child, &token.range, generation.next(), bookmark)
        });
        let burial = Write::Stream(range.clone(), StreamWrite::Bury { generation });
        Some(Self { arrivals: arrivals.collect(), burial })
    }

    /// What is left to do for the leaving shares of `child`, one move for each destination.
    pub fn out_of_shares(child: &KeyRange, row: &NewPartitionRow, mover: WorkerId) -> Vec<Self> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (range, share) in &row.shares {
            if let ShareState::Leaving { bookmark, to, arrives_as } = &share.state {
                let group = groups.entry((to, *arrives_as)).or_default();
                group.push((range, share.generation, bookmark));
            }
        }
        let moves = groups.into_iter().map(|((to, arrives_as), group)| {
            let arrivals = match to {
                Destination::Stream(range) => {
                    let position = joined(range, &group);
                    Vec::from_iter(position.map(|it| lock(range, arrives_as, it, mover)))
                }
                Destination::New(other) => group
                    .iter()
                    .map(|&(share, _, bookmark)| park(other, share, arrives_as, bookmark.clone()))
                    .collect(),
            };
            let shares = group.iter().map(|&(share, at, _)| (share.clone(), at)).collect();
            Self { arrivals, burial: Write::New(child.clone(), ShareWrite::Bury { shares }) }
        });
        moves.collect()
    }
}

/// The position of `range`, from shares that were marked together.
///
/// `None` if one of them has been replaced or buried since. That happens only after its keys have
/// moved on, so step 2 is done, and what remains must not be taken for the whole.
fn joined(range: &KeyRange, shares: &[(&KeyRange, Generation, &Bookmark)]) -> Option<Position> {
    let watermark = shares.iter().map(|(.., bookmark)| bookmark.watermark).min()?;
    let tokens = shares
        .iter()
        .map(|&(share, _, bookmark)| Token { range: share.clone(), text: bookmark.token.clone() });
    range
        .is_tiled_by(shares.iter().map(|&(share, ..)| share))
        .then(|| Position { cursor: Cursor::Tokens(tokens.collect()), watermark })
}

fn lock(range: &KeyRange, generation: Generation, position: Position, owner: WorkerId) -> Write {
    Write::Stream(range.clone(), StreamWrite::Lock { generation, owner, position })
}

fn park(child: &KeyRange, share: &KeyRange, generation: Generation, bookmark: Bookmark) -> Write {
    Write::New(child.clone(), ShareWrite::Park { share: share.clone(), generation, bookmark })
}
