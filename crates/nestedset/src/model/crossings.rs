//! Says after every change whether any two intervals cross, in O(log n).

use std::collections::HashMap;

/// The sum over nodes of `left × (nodes open just before right − nodes open just after left)`.
///
/// Nested and disjoint pairs add nothing to it. A crossing pair adds the earlier left number minus
/// the later, which is negative. So it is zero exactly when nothing crosses.
///
/// Give each number a *step* (+1 for a left, −1 for a right) and a *weight* (−left for a left,
/// +left for a right). A node then adds its left number times the steps between its two numbers,
/// and the weights between them are what it adds to the other nodes' terms. A Fenwick tree gives
/// both.
#[derive(Debug, Default)]
pub(super) struct Crossings<S> {
    /// Number p is at index p + 1.
    fenwick: S,
    /// How many numbers it covers: a power of two, or none.
    size: u64,
    sum: i128,
}

/// Partial sums of (step, weight), which are zero until something is added.
pub(super) trait Sums {
    fn get(&self, index: u64) -> (i64, i128);
    fn add(&mut self, index: u64, step: i64, weight: i64);
}

/// For numbers without gaps, which are small.
impl Sums for Vec<(i64, i64)> {
    fn get(&self, index: u64) -> (i64, i128) {
        self.as_slice().get(index as usize).map_or((0, 0), |&(steps, sum)| (steps, sum.into()))
    }

    fn add(&mut self, index: u64, step: i64, weight: i64) {
        if self.len() <= index as usize {
            self.resize(index as usize + 1, (0, 0));
        }
        let entry = &mut self[index as usize];
        *entry = (entry.0 + step, entry.1 + weight);
    }
}

/// For numbers of any size.
impl Sums for HashMap<u64, (i64, i128)> {
    fn get(&self, index: u64) -> (i64, i128) {
        HashMap::get(self, &index).copied().unwrap_or_default()
    }

    fn add(&mut self, index: u64, step: i64, weight: i64) {
        let entry = self.entry(index).or_default();
        *entry = (entry.0 + step, entry.1 + i128::from(weight));
        if *entry == (0, 0) {
            self.remove(&index);
        }
    }
}

impl<S: Sums> Crossings<S> {
    pub(super) fn are_absent(&self) -> bool {
        self.sum == 0
    }

    /// Adds an interval with `0 <= left < right`, or takes it away.
    pub(super) fn count(&mut self, left: i64, right: i64, sign: i64) {
        let (from, to) = (left as u64, right as u64);
        // Each node's steps and weights add up to zero, so the entries that this adds are zero too.
        self.size = self.size.max((to + 1).next_power_of_two());
        let steps = self.prefix(to + 1).0 - self.prefix(from + 1).0;
        let weights = self.prefix(to).1 - self.prefix(from).1;
        // While it is counted, the ranges above take in the node's own right step and left weight.
        let own = if sign < 0 { 2 } else { 0 };
        self.sum += i128::from(sign) * (i128::from(left) * i128::from(steps + own) + weights);
        self.add(from, sign, -sign * left);
        self.add(to, -sign, sign * left);
    }

    /// The sums over the numbers below `end`.
    fn prefix(&self, mut end: u64) -> (i64, i128) {
        let (mut steps, mut weights) = (0, 0);
        while end > 0 {
            let entry = self.fenwick.get(end);
            (steps, weights) = (steps + entry.0, weights + entry.1);
            end &= end - 1;
        }
        (steps, weights)
    }

    fn add(&mut self, number: u64, step: i64, weight: i64) {
        let mut index = number + 1;
        while index <= self.size {
            self.fenwick.add(index, step, weight);
            index = index.saturating_add(1 << index.trailing_zeros());
        }
    }
}
