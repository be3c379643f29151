//! The positions that successive scans of a running consumer have seen. No I/O.

use std::collections::BTreeMap;
use std::sync::Arc;

use braidstream_core::rows::{ConsumerStage, Scan, Seed, ShareState, StreamState};
use braidstream_core::{Cursor, Position, Token};

use crate::import::tiling::{self, Candidate, Tiling};
use crate::{Generation, KeyRange, Timestamp};

/// What a scan saw stays a safe position, so scans add up. Thousands of partitions may never all
/// stand still for a single one.
pub(super) struct Gathering {
    /// Records below it were left by an earlier consumer of the name.
    first_generation: Generation,
    latest: BTreeMap<KeyRange, (Generation, Position)>,
}

impl Gathering {
    pub(super) fn of(first_generation: Generation) -> Self {
        Self { first_generation, latest: BTreeMap::new() }
    }

    /// Takes in a scan, and gives the tiling with the highest generations so far.
    ///
    /// A record that is leaving counts too, so a move that a crash left half done needs no worker.
    pub(super) fn add(&mut self, scan: &Scan) -> Tiling {
        if let Some(consumer) = &scan.consumer
            && let ConsumerStage::Starting(seeds) = &consumer.stage
        {
            for seed in seeds {
                self.note(&seed.range, consumer.generation, seed.position.clone());
            }
        }
        for (range, row) in &scan.streams {
            match &row.state {
                StreamState::Held { position, .. } => {
                    self.note(range, row.generation, position.clone())
                }
                StreamState::Leaving { children, watermark } => {
                    for Token { range, text } in children.iter().map(|child| &child.token) {
                        self.note(range, row.generation, after(range, text, *watermark));
                    }
                }
                StreamState::Gone => {}
            }
        }
        for (range, share) in scan.new_partitions.iter().flat_map(|(_, row)| &row.shares) {
            if let ShareState::Parked(bookmark) | ShareState::Leaving { bookmark, .. } =
                &share.state
            {
                self.note(
                    range,
                    share.generation,
                    after(range, &bookmark.token, bookmark.watermark),
                );
            }
        }
        let candidates = self.latest.iter().map(|(range, (generation, position))| Candidate {
            seed: Seed { range: range.clone(), position: position.clone() },
            score: [generation.0.into(), position.watermark.as_nanos().into(), 0],
        });
        tiling::choose(&candidates.collect::<Vec<_>>())
    }

    fn note(&mut self, range: &KeyRange, generation: Generation, position: Position) {
        if generation >= self.latest.get(range).map_or(self.first_generation, |(at, _)| *at) {
            self.latest.insert(range.clone(), (generation, position));
        }
    }
}

fn after(range: &KeyRange, text: &Arc<str>, watermark: Timestamp) -> Position {
    let token = Token { range: range.clone(), text: text.clone() };
    Position { cursor: Cursor::Tokens(vec![token]), watermark }
}

#[cfg(test)]
mod tests {
    use braidstream_core::Child;
    use braidstream_core::rows::{Holder, StreamRow};

    use super::*;

    fn range(start: &'static str, end: &'static str) -> KeyRange {
        KeyRange::new(start, end).unwrap()
    }

    fn held(range: KeyRange, generation: u64, token: &str) -> (KeyRange, StreamRow) {
        let position = after(&range, &token.into(), Timestamp::default());
        let state = StreamState::Held { holder: Holder::Released, position };
        (range, StreamRow { generation: Generation(generation), state })
    }

    /// The chosen tokens, and the lost ranges.
    fn add(gathering: &mut Gathering, streams: Vec<(KeyRange, StreamRow)>) -> String {
        let mut scan = Scan::default();
        scan.streams = streams;
        let Tiling { seeds, lost } = gathering.add(&scan);
        let tokens = seeds.into_iter().flat_map(|seed| match seed.position.cursor {
            Cursor::Tokens(tokens) => tokens,
            Cursor::Time(_) => Vec::new(),
        });
        format!("{:?} {lost:?}", tokens.collect::<Vec<_>>())
    }

    #[test]
    fn scans_that_each_miss_a_position_add_up() {
        let mut gathering = Gathering::of(Generation(0));
        assert_eq!(add(&mut gathering, vec![held(range("", "m"), 1, "l")]), "[[,m)@l] [[m,)]");
        assert_eq!(add(&mut gathering, vec![held(range("m", ""), 1, "r")]), "[[,m)@l, [m,)@r] []");
    }

    #[test]
    fn a_split_that_was_left_half_done_gives_each_key_its_latest_position() {
        let children = [range("", "m"), range("m", "")].map(|range| Child {
            token: Token { range: range.clone(), text: "close".into() },
            range,
        });
        let state =
            StreamState::Leaving { children: children.into(), watermark: Timestamp::default() };
        let parent = (KeyRange::ALL, StreamRow { generation: Generation(1), state });
        let rows = vec![held(range("", "m"), 3, "later"), parent];
        assert_eq!(add(&mut Gathering::of(Generation(0)), rows), "[[,m)@later, [m,)@close] []");
    }

    #[test]
    fn a_row_from_before_a_reset_is_no_position() {
        let rows = vec![held(KeyRange::ALL, 9, "old")];
        assert_eq!(add(&mut Gathering::of(Generation(10)), rows), "[] [[,)]");
    }
}
