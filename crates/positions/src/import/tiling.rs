//! The choice of whole positions that tile the key space. No I/O.
//!
//! A position is stored only once everything before it has been delivered, so any stored position
//! is safe: a stale one repeats changes, and loses none. But a token may not work on a narrower
//! range than its own, so none is cut.
//!
//! The ends of all ranges cut the key space into stretches. A tiling is a path from the first cut
//! to the last, whose steps are positions, or single stretches that are lost. The best path is
//! found in one pass, so the whole takes O(n log n).

use braidstream_core::rows::Seed;

use crate::{Bytes, KeyRange};

/// A position that may be chosen.
#[derive(Clone, Debug)]
pub(crate) struct Candidate {
    pub(crate) seed: Seed,
    /// What it is worth for each stretch that it covers. Earlier parts outweigh later ones.
    pub(crate) score: [i128; 3],
}

/// Together, the two tile the key space.
#[derive(Debug)]
pub(crate) struct Tiling {
    /// In key order.
    pub(crate) seeds: Vec<Seed>,
    /// In key order. Empty whenever some of the candidates tile the key space.
    pub(crate) lost: Vec<KeyRange>,
}

/// The best way to cover the keys before one cut.
#[derive(Clone, Copy, Default)]
struct Path {
    /// How many stretches it covers, and their score.
    worth: (usize, [i128; 3]),
    /// The cut that its last step starts at.
    from: usize,
    /// The candidate that makes that step, if any.
    by: Option<usize>,
}

/// Covers as many stretches as can be, and then takes the greatest score.
pub(crate) fn choose(candidates: &[Candidate]) -> Tiling {
    let ranges = || candidates.iter().map(|candidate| &candidate.seed.range);
    let lowest = Bytes::new();
    let mut cuts: Vec<_> = ranges()
        .flat_map(|it| [Some(it.start()), it.end().key()])
        .flatten()
        .chain([&lowest])
        .collect();
    cuts.sort();
    cuts.dedup();
    // The open end is one more cut, after all the others.
    let cut_at =
        |key: Option<&Bytes>| key.map_or(cuts.len(), |key| cuts.partition_point(|it| *it < key));
    let mut arrivals = vec![Vec::new(); cuts.len() + 1];
    for (index, range) in ranges().enumerate() {
        arrivals[cut_at(range.end().key())].push((index, cut_at(Some(range.start()))));
    }

    let mut best = vec![Path::default()];
    for (to, arrivals) in arrivals.iter().enumerate().skip(1) {
        let losing = Path { worth: best[to - 1].worth, from: to - 1, by: None };
        let paths = arrivals.iter().map(|&(index, from)| {
            let ((covered, sum), width) = (best[from].worth, to - from);
            let sum = std::array::from_fn(|part| {
                sum[part] + candidates[index].score[part] * width as i128
            });
            Path { worth: (covered + width, sum), from, by: Some(index) }
        });
        let path = paths.fold(losing, |a, b| if b.worth > a.worth { b } else { a });
        best.push(path);
    }

    let (mut seeds, mut at) = (Vec::new(), cuts.len());
    while at > 0 {
        seeds.extend(best[at].by.map(|index| candidates[index].seed.clone()));
        at = best[at].from;
    }
    seeds.reverse();
    let lost = KeyRange::ALL.gaps(seeds.iter().map(|seed| &seed.range));
    Tiling { seeds, lost }
}

#[cfg(test)]
mod tests {
    use braidstream_core::Position;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::Timestamp;

    const KEYS: u8 = 5;

    /// The score is in the watermark too, so that it can be read off the chosen seeds.
    fn candidate((a, b, score): (u8, u8, i64)) -> Candidate {
        let key = |key: u8| if key.is_multiple_of(KEYS) { vec![] } else { vec![key] };
        let range = KeyRange::new(key(a.min(b)), key(a.max(b) + 1)).unwrap();
        let position = Position::at(Timestamp::from_nanos(score));
        Candidate { seed: Seed { range, position }, score: [0, score.into(), 0] }
    }

    fn worth(seeds: &[&Seed], among: &[Candidate]) -> (usize, i64) {
        let is_cut = |key: &u8| {
            let ends = |it: &Candidate| [it.seed.range.start().clone(), it.seed.range.end_bytes()];
            *key == 0 || among.iter().flat_map(ends).any(|end| end[..] == [*key])
        };
        let covering = |key| seeds.iter().find(|seed| seed.range.contains(&[key]));
        let scores = (0..KEYS).filter(is_cut).filter_map(covering);
        scores.fold((0, 0), |(count, sum), seed| {
            (count + 1, sum + seed.position.watermark.as_nanos())
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 500, ..Default::default() })]

        #[test]
        fn no_set_of_whole_positions_is_better_than_the_choice(
            given in prop::collection::vec((0..KEYS, 0..KEYS, -3i64..9), 0..8),
        ) {
            let candidates: Vec<_> = given.into_iter().map(candidate).collect();
            let Tiling { seeds, lost } = choose(&candidates);
            prop_assert!(KeyRange::ALL.is_tiled_by(seeds.iter().map(|it| &it.range).chain(&lost)));
            prop_assert!(seeds.is_sorted());
            prop_assert!(seeds.iter().all(|seed| candidates.iter().any(|it| it.seed == *seed)));

            let chosen = worth(&seeds.iter().collect::<Vec<_>>(), &candidates);
            for mask in 0..1u32 << candidates.len() {
                let picked = candidates.iter().enumerate().filter(|(bit, _)| (mask >> bit) & 1 == 1);
                let rival: Vec<_> = picked.map(|(_, it)| &it.seed).collect();
                let overlaps = |at: usize| rival[..at].iter().any(|it| it.range.overlaps(&rival[at].range));
                if !(0..rival.len()).any(overlaps) {
                    prop_assert!(worth(&rival, &candidates) <= chosen);
                    prop_assert!(lost.is_empty() || !KeyRange::ALL.is_tiled_by(rival.iter().map(|it| &it.range)));
                }
            }
        }
    }
}
