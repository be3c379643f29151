//! The changes that are not in the table yet, and the tree that they lead to.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::batch::Batch;
use super::entry::{Change, Entry, RowChange};
use super::held::Held;
use super::packed::{Packer, Partial};
use crate::message::Action;
use crate::model::{Layout, Scope};
use crate::{Id, Node, Row, Validator};

/// A change as the stored log has it: with its row's id, but not yet with its place in the tree.
pub(crate) type Logged = Action<(Id, Partial), Id>;

/// Each entry is *waiting* for a boundary, *held* because its scope is broken, or *ready*.
#[derive(Debug)]
pub(crate) struct Log {
    /// The tree after all the entries.
    pub(crate) validator: Validator,
    /// The rows that are new, but came without some of their values.
    pub(crate) lacking: BTreeMap<Id, Vec<Arc<str>>>,
    ready: Vec<Entry>,
    held: Held,
    waiting: Vec<Entry>,
    /// The scopes that each waiting entry changes, if scopes are published one by one.
    scopes: Option<Vec<Vec<Scope>>>,
    head: u64,
    packer: Packer,
}

impl Log {
    /// `validator` holds the tree as it is after entry `applied`.
    pub(crate) fn new(validator: Validator, applied: u64, independent_scopes: bool) -> Self {
        Self {
            validator,
            lacking: BTreeMap::new(),
            ready: Vec::new(),
            held: Held::default(),
            waiting: Vec::new(),
            scopes: independent_scopes.then(Vec::new),
            head: applied,
            packer: Packer::default(),
        }
    }

    /// The number of the last entry.
    pub(crate) fn head(&self) -> u64 {
        self.head
    }

    pub(crate) fn ready(&self) -> &[Entry] {
        &self.ready
    }

    /// How many entries are not ready.
    pub(crate) fn pending(&self) -> usize {
        self.held.entries.len() + self.waiting.len()
    }

    /// Those of them after `number`, in order.
    pub(crate) fn pending_after(&self, number: u64) -> impl Iterator<Item = &Entry> {
        let waiting = &self.waiting[self.waiting.partition_point(|it| it.number <= number)..];
        self.held.entries.range(number + 1..).map(|(_, entry)| entry).chain(waiting)
    }

    /// The number up to which no entry is pending.
    pub(crate) fn released(&self) -> u64 {
        let oldest = self.held.entries.values().next().or(self.waiting.first());
        oldest.map_or(self.head, |oldest| oldest.number - 1)
    }

    /// The net effect of the entries that are ready.
    pub(crate) fn batch(&self) -> Batch<'_> {
        Batch::of(&self.ready)
    }

    /// Forgets the first ready entries, which are in the table now.
    pub(crate) fn trim(&mut self, count: usize) {
        self.ready = self.ready.split_off(count);
    }

    /// Puts a change on the log, and publishes nothing.
    pub(crate) fn append(&mut self, action: Action<(Node, Partial), Id>) {
        // Each scope's part of a truncation has to wait for that scope alone.
        if matches!(action, Action::Truncate) && self.scopes.is_some() {
            let ids: Vec<Id> = self.validator.nodes().map(|node| node.id.clone()).collect();
            return ids.into_iter().for_each(|id| self.append(Action::Delete(id)));
        }
        self.enter(self.head + 1, action);
    }

    /// Like [`append`](Self::append), for a change that was on the stored log.
    pub(super) fn restore(&mut self, change: Logged, layout: Option<&Layout>) {
        self.append(placed(change, layout));
    }

    fn enter(&mut self, number: u64, action: Action<(Node, Partial), Id>) {
        let (id, upsert) = match action {
            Action::Upsert((node, partial)) => (node.id.clone(), Some((node, partial))),
            Action::Delete(id) | Action::Tombstone(Some(id)) => (id, None),
            Action::Tombstone(None) => return,
            Action::Truncate => {
                self.validator.clear();
                self.lacking.clear();
                self.head = number;
                return self.waiting.push(Entry { number, change: Change::Truncate });
            }
        };
        if let Some(scopes) = &mut self.scopes {
            let nodes = self.validator.node(&id).into_iter().chain(upsert.iter().map(|it| &it.0));
            let mut changed: Vec<_> = nodes.map(|node| node.scope.clone()).collect();
            changed.dedup();
            scopes.push(changed);
        }
        let change = match upsert {
            Some((mut node, partial)) => {
                let left = node.left;
                if self.lacks_values(&id, &partial) {
                    // That keeps its scope invalid.
                    (node.left, node.right) = (0, 0);
                }
                let (existed, row) = (self.validator.upsert(node), self.packer.pack(partial));
                RowChange { id, row: Some(row), left, existed }
            }
            None => {
                self.lacking.remove(&id);
                let left = self.validator.remove(&id).map(|node| node.left);
                RowChange { id, row: None, left: left.unwrap_or(0), existed: left.is_some() }
            }
        };
        self.head = number;
        self.waiting.push(Entry { number, change: Change::Row(change) });
    }

    fn lacks_values(&mut self, id: &Id, Partial { row, unavailable }: &Partial) -> bool {
        let mut columns = self.lacking.remove(id).unwrap_or_default();
        if !unavailable.is_empty() && self.validator.node(id).is_none() {
            columns.clone_from(unavailable);
        }
        columns.retain(|name| row.get(name).is_none());
        let lacks = !columns.is_empty();
        self.lacking.extend(lacks.then(|| (id.clone(), columns)));
        lacks
    }

    /// Makes the entries up to `number` ready. The whole tree was valid there.
    pub(super) fn release(&mut self, number: u64) {
        self.ready.extend(std::mem::take(&mut self.held).entries.into_values());
        let count = self.waiting.partition_point(|entry| entry.number <= number);
        if let Some(scopes) = &mut self.scopes {
            scopes.drain(..count);
        }
        if self.ready.is_empty() && count == self.waiting.len() {
            // A snapshot is too large to copy.
            std::mem::swap(&mut self.ready, &mut self.waiting);
        } else {
            self.ready.extend(self.waiting.drain(..count));
        }
    }

    /// Makes the entries of valid scopes ready, if scopes are published one by one.
    pub(super) fn release_valid_scopes(&mut self) {
        let Some(scopes) = &mut self.scopes else { return };
        for (entry, scopes) in self.waiting.drain(..).zip(scopes.drain(..)) {
            self.held.add(entry, scopes);
        }
        self.ready.extend(self.held.release(|scope| self.validator.is_scope_valid(scope)));
    }

    /// Goes through the entries again, from the applied tree as `layout` sees it.
    pub(crate) fn revalidate(&mut self, applied: Validator, layout: Option<&Layout>) {
        let fresh = Self::new(applied, self.head, self.scopes.is_some());
        let Self { ready, held, waiting, head, .. } = std::mem::replace(self, fresh);
        let enter = |log: &mut Self, Entry { number, change }| {
            let change = match change {
                Change::Row(RowChange { id, row: Some(row), .. }) => {
                    Action::Upsert((id, row.unpack()))
                }
                Change::Row(RowChange { id, .. }) => Action::Delete(id),
                Change::Truncate => Action::Truncate,
            };
            log.enter(number, placed(change, layout));
        };
        ready.into_iter().for_each(|entry| enter(self, entry));
        self.release(u64::MAX);
        held.entries.into_values().chain(waiting).for_each(|entry| enter(self, entry));
        self.head = head;
    }

    /// Replaces the ready entries by their net effect once they far outnumber the nodes, so that a
    /// history of any length fits in memory. None of them may be on the stored log.
    pub(crate) fn compact(&mut self) {
        if self.ready.len() < 4 * (self.validator.len() + self.pending()) + 1000 {
            return;
        }
        let old = std::mem::take(&mut self.ready);
        let batch = Batch::of(&old);
        let mut keep = |change| self.ready.push(Entry { number: 0, change });
        if batch.is_whole_table {
            keep(Change::Truncate);
        }
        for net in batch.nets() {
            let change = |row, existed| {
                Change::Row(RowChange { id: net.id().clone(), row, left: net.left(), existed })
            };
            if net.existed() && net.is_whole() {
                keep(change(None, true));
            }
            if !net.is_deleted() {
                let row = self.packer.pack(Partial { row: net.row(), unavailable: Vec::new() });
                keep(change(Some(row), !net.is_whole()));
            }
        }
    }

    /// The id and the left number of the row that the last entry deleted.
    pub(crate) fn just_deleted(&self) -> Option<(&Id, i64)> {
        let last = self.entries().next_back().filter(|entry| entry.number == self.head)?;
        let change = last.row_change().filter(|change| change.row.is_none() && change.existed)?;
        Some((&change.id, change.left))
    }

    /// The values that the log had given that row, and whether the table has its others.
    pub(crate) fn before_deletion(&self, id: &Id) -> (Row, bool) {
        let mut row = Row::default();
        let changes = self.entries().rev().filter_map(Entry::row_change);
        for change in changes.filter(|change| change.id == *id).skip(1) {
            let mut older = change.row.as_ref().map(|row| row.unpack().row).unwrap_or_default();
            older.overlay(row);
            row = older;
            if !change.existed {
                return (row, false);
            }
        }
        (row, true)
    }

    fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.ready.iter().chain(self.held.entries.values()).chain(&self.waiting)
    }
}

fn placed(change: Logged, layout: Option<&Layout>) -> Action<(Node, Partial), Id> {
    match change {
        Action::Upsert((id, partial)) => {
            Action::Upsert((Layout::node_or_invalid(layout, id, &partial.row), partial))
        }
        Action::Delete(id) => Action::Delete(id),
        Action::Tombstone(id) => Action::Tombstone(id),
        Action::Truncate => Action::Truncate,
    }
}
