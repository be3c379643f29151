//! One scope's numbers, with counters that say at any moment whether they form a forest.
//!
//! - *No gaps, no repeats*: n nodes occupy 2n numbers, and their sum is the least possible.
//! - *Parents and depths*: each number implies who is open just before it and just after it. Two
//!   neighbours that disagree make a *torn seam*.
//! - *No crossings*: untorn seams with parents imply it. Without parents, [`Crossings`] counts.

use std::collections::BTreeSet;

use super::Node;
use super::crossings::Crossings;
use super::handles::Handle;

#[derive(Clone, Copy, Debug, Default)]
struct Slot {
    users: u32,
    /// The exclusive or of the users, which is the user when there is one.
    user: Handle,
    /// Whether the seam between this number and the next is torn.
    torn: bool,
}

#[derive(Debug)]
pub(super) struct Dense {
    nodes: usize,
    /// One for each number, a power of two in all, and more than a valid numbering needs.
    slots: Vec<Slot>,
    /// Nodes with numbers beyond the slots, by right number, so that a wild one costs no memory.
    beyond: BTreeSet<(i64, Handle)>,
    occupied: usize,
    sum: u64,
    torn: usize,
    /// Absent when parents are checked.
    crossings: Option<Crossings<Vec<(i64, i64)>>>,
}

impl Dense {
    pub(super) fn new(check_parents: bool) -> Self {
        const FIRST_SLOTS: usize = 4;
        Self {
            nodes: 0,
            slots: vec![Slot::default(); FIRST_SLOTS],
            beyond: BTreeSet::new(),
            occupied: 0,
            sum: 0,
            torn: 0,
            crossings: (!check_parents).then(Crossings::default),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.nodes == 0
    }

    pub(super) fn is_valid(&self, nodes: &[Node]) -> bool {
        let numbers = 2 * self.nodes as u64;
        let start = usize::from(self.slots[0].users == 0);
        if numbers == 0 || self.occupied as u64 != numbers || self.torn != 0 {
            return numbers == 0;
        }
        let first = &nodes[self.slots[start].user as usize];
        self.sum == numbers / 2 * (numbers - 1) + start as u64 * numbers
            && first.has_root_depth()
            && self.crossings.as_ref().map_or(first.claims_no_parent(), Crossings::are_absent)
    }

    pub(super) fn insert(&mut self, handle: Handle, nodes: &[Node]) {
        self.nodes += 1;
        if self.slots.len() <= 2 * self.nodes {
            self.grow(nodes);
        }
        self.count(handle, 1, nodes);
    }

    pub(super) fn remove(&mut self, handle: Handle, nodes: &[Node]) {
        self.nodes -= 1;
        self.count(handle, -1, nodes);
    }

    fn grow(&mut self, nodes: &[Node]) {
        self.slots.resize(2 * self.slots.len(), Slot::default());
        let still_beyond = self.beyond.split_off(&(self.slots.len() as i64, 0));
        for (_, handle) in std::mem::replace(&mut self.beyond, still_beyond) {
            self.count(handle, 1, nodes);
        }
    }

    /// Adds a node's numbers or takes them away. One that is left out keeps `occupied` too low.
    fn count(&mut self, handle: Handle, sign: i32, nodes: &[Node]) {
        let &Node { left, right, .. } = &nodes[handle as usize];
        if left < 0 || left >= right {
            return;
        }
        if right >= self.slots.len() as i64 {
            if !self.beyond.remove(&(right, handle)) {
                self.beyond.insert((right, handle));
            }
            return;
        }
        let numbers = [left as usize, right as usize];
        for number in numbers {
            let slot = &mut self.slots[number];
            self.occupied -= usize::from(slot.users > 0);
            slot.users = slot.users.wrapping_add_signed(sign);
            slot.user ^= handle;
            self.occupied += usize::from(slot.users > 0);
            self.sum = self.sum.wrapping_add_signed(i64::from(sign) * number as i64);
        }
        for number in numbers {
            if number > 0 {
                self.inspect_seam(number - 1, nodes);
            }
            self.inspect_seam(number, nodes);
        }
        if let Some(crossings) = &mut self.crossings {
            crossings.count(left, right, sign.into());
        }
    }

    fn inspect_seam(&mut self, number: usize, nodes: &[Node]) {
        let sole_user = |number: usize| {
            let slot = self.slots.get(number).filter(|slot| slot.users == 1)?;
            Some(&nodes[slot.user as usize])
        };
        let torn = sole_user(number).zip(sole_user(number + 1)).is_some_and(|(a, b)| {
            is_torn((number as i64, a), (number as i64 + 1, b), self.crossings.is_none())
        });
        let was_torn = std::mem::replace(&mut self.slots[number].torn, torn);
        self.torn = self.torn + usize::from(torn) - usize::from(was_torn);
    }
}

/// Whether two neighbouring numbers, each with its node, disagree on who is open between them.
pub(super) fn is_torn(
    (low, a): (i64, &Node),
    (high, b): (i64, &Node),
    check_parents: bool,
) -> bool {
    let inside =
        |node: &Node, inside: bool| node.depth.map(|depth| i128::from(depth) + i128::from(inside));
    let (in_a, in_b) = (a.left == low, b.right == high);
    let after_a = if in_a { Some(&a.id) } else { a.parent.as_ref() };
    let before_b = if in_b { Some(&b.id) } else { b.parent.as_ref() };
    inside(a, in_a) != inside(b, in_b) || (check_parents && after_a != before_b)
}
