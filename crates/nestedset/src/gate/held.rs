//! The entries of broken scopes, while the other scopes go on.
//!
//! A row that moves from one scope to another ties the two together: publishing only one would show
//! the row twice, or not at all. Entries that are tied, directly or not, form a *knot*.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::entry::Entry;
use crate::Id;
use crate::model::Scope;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Tie {
    Scope(Scope),
    /// A row that was deleted, and may come back in another scope.
    Row(Id),
}

#[derive(Debug, Default)]
struct Knot {
    scopes: Vec<Scope>,
    rows: Vec<Id>,
    numbers: Vec<u64>,
}

impl Knot {
    fn ties(&self) -> impl Iterator<Item = Tie> {
        self.scopes.iter().cloned().map(Tie::Scope).chain(self.rows.iter().cloned().map(Tie::Row))
    }
}

#[derive(Debug, Default)]
pub(super) struct Held {
    pub(super) entries: BTreeMap<u64, Entry>,
    /// Each by the number of one of its entries.
    knots: HashMap<u64, Knot>,
    knot_of: HashMap<Tie, u64>,
    /// The knots that have grown since the last release.
    grown: BTreeSet<u64>,
}

impl Held {
    /// `scopes` are those that the entry changes.
    pub(super) fn add(&mut self, entry: Entry, scopes: Vec<Scope>) {
        let change = entry.row_change();
        let row = change.map(|change| Tie::Row(change.id.clone()));
        let ties = scopes.iter().cloned().map(Tie::Scope).chain(row);
        let tied: BTreeSet<u64> = ties.filter_map(|tie| self.knot_of.get(&tie).copied()).collect();
        let largest = tied.iter().max_by_key(|name| self.knots[name].numbers.len());
        let name = largest.copied().unwrap_or(entry.number);

        let deleted = change.filter(|change| change.row.is_none()).map(|change| change.id.clone());
        let scopes =
            scopes.into_iter().filter(|it| !self.knot_of.contains_key(&Tie::Scope(it.clone())));
        let own = Knot {
            scopes: scopes.collect(),
            rows: Vec::from_iter(deleted),
            numbers: vec![entry.number],
        };
        self.join(name, own);
        for other in tied.into_iter().filter(|&other| other != name) {
            let knot = self.knots.remove(&other).unwrap_or_default();
            self.grown.remove(&other);
            self.join(name, knot);
        }
        self.grown.insert(name);
        self.entries.insert(entry.number, entry);
    }

    fn join(&mut self, name: u64, other: Knot) {
        self.knot_of.extend(other.ties().map(|tie| (tie, name)));
        let knot = self.knots.entry(name).or_default();
        knot.scopes.extend(other.scopes);
        knot.rows.extend(other.rows);
        knot.numbers.extend(other.numbers);
    }

    /// Gives up, in order, the entries of each knot whose scopes are all valid.
    pub(super) fn release(&mut self, is_valid: impl Fn(&Scope) -> bool) -> Vec<Entry> {
        let mut numbers = Vec::new();
        for name in std::mem::take(&mut self.grown) {
            if self.knots[&name].scopes.iter().all(&is_valid) {
                let knot = self.knots.remove(&name).unwrap_or_default();
                knot.ties().for_each(|tie| _ = self.knot_of.remove(&tie));
                numbers.extend(knot.numbers);
            }
        }
        numbers.sort_unstable();
        numbers.iter().filter_map(|number| self.entries.remove(number)).collect()
    }
}
