//! One scope's numbers where gaps are allowed. The rules are those of [`dense`](super::dense), but
//! a seam lies between a number and the next one that is in use.

use std::collections::{BTreeSet, HashMap};
use std::ops::Bound::{Excluded, Unbounded};

use super::Node;
use super::crossings::Crossings;
use super::dense::is_torn;
use super::handles::Handle;

type End = (i64, Handle);

#[derive(Debug)]
pub(super) struct Sparse {
    ends: BTreeSet<End>,
    /// Nodes that are inverted or negative, and have no ends.
    misfits: usize,
    /// Seams that are torn, or lie between two users of one number.
    torn: usize,
    /// Absent when parents are checked.
    crossings: Option<Crossings<HashMap<u64, (i64, i128)>>>,
}

impl Sparse {
    pub(super) fn new(check_parents: bool) -> Self {
        let crossings = (!check_parents).then(Crossings::default);
        Self { ends: BTreeSet::new(), misfits: 0, torn: 0, crossings }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.ends.is_empty() && self.misfits == 0
    }

    pub(super) fn is_valid(&self, nodes: &[Node]) -> bool {
        let is_root = |first: &Node| {
            first.has_root_depth()
                && self.crossings.as_ref().map_or(first.claims_no_parent(), Crossings::are_absent)
        };
        (self.misfits, self.torn) == (0, 0)
            && self.ends.first().is_none_or(|&(_, first)| is_root(&nodes[first as usize]))
    }

    /// Adds a node, or with a negative `sign` takes it away.
    pub(super) fn count(&mut self, handle: Handle, sign: i32, nodes: &[Node]) {
        let &Node { left, right, .. } = &nodes[handle as usize];
        if left < 0 || left >= right {
            self.misfits = self.misfits.wrapping_add_signed(sign as isize);
            return;
        }
        for end in [(left, handle), (right, handle)] {
            let before = self.ends.range(..end).next_back().copied();
            let after = self.ends.range((Excluded(end), Unbounded)).next().copied();
            let torn = |a: Option<End>, b: Option<End>| {
                isize::from(a.zip(b).is_some_and(|((low, a), (high, b))| {
                    let (a, b) = (&nodes[a as usize], &nodes[b as usize]);
                    low == high || is_torn((low, a), (high, b), self.crossings.is_none())
                }))
            };
            let added = torn(before, Some(end)) + torn(Some(end), after) - torn(before, after);
            self.torn = self.torn.wrapping_add_signed(sign as isize * added);
            _ = if sign > 0 { self.ends.insert(end) } else { self.ends.remove(&end) };
        }
        if let Some(crossings) = &mut self.crossings {
            crossings.count(left, right, sign.into());
        }
    }
}
