//! Where gaps are allowed, a new numbering keeps as many of the old numbers as it can.

use super::Node;

/// Spreads out `nodes`, one scope in preorder and without gaps, over the numbers in `old`: the
/// left and the right one that each node had.
///
/// An old number lies some distance above the new one. Old numbers leave room for those between
/// them exactly if that distance never falls, so the longest such run is kept.
pub(super) fn keep_numbers(nodes: &mut [Node], old: &[[Option<i64>; 2]]) {
    let Some(start) = nodes.first().map(|first| first.left) else { return };
    let count = 2 * nodes.len();
    let mut distances = vec![None; count];
    for (node, old) in nodes.iter().zip(old) {
        for (new, old) in [node.left, node.right].into_iter().zip(old) {
            let old = old.filter(|old| (new..=i64::MAX - count as i64).contains(old));
            distances[(new - start) as usize] = old.map(|old| old - new);
        }
    }

    let mut shifts = vec![0; count];
    for (at, distance) in longest_rising_run(&distances) {
        shifts[at] = distance;
    }
    for at in 1..count {
        shifts[at] = shifts[at].max(shifts[at - 1]);
    }
    for node in nodes {
        node.left += shifts[(node.left - start) as usize];
        node.right += shifts[(node.right - start) as usize];
    }
}

/// The positions and values of a longest subsequence that never falls, last first.
fn longest_rising_run(values: &[Option<i64>]) -> impl Iterator<Item = (usize, i64)> {
    // For each length, the run with the lowest last value.
    let mut ends: Vec<(usize, i64)> = Vec::new();
    let mut previous = vec![None; values.len()];
    for (at, value) in values.iter().enumerate().filter_map(|(at, value)| Some((at, (*value)?))) {
        let length = ends.partition_point(|&(_, last)| last <= value);
        previous[at] = ends[..length].last().copied();
        match ends.get_mut(length) {
            Some(end) => *end = (at, value),
            None => ends.push((at, value)),
        }
    }
    std::iter::successors(ends.pop(), move |&(at, _)| previous[at])
}
