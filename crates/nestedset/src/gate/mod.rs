//! Decides how much of the log may be published. Nothing here has a side effect.
//!
//! Each change goes onto the log and into the validator. Where a source transaction ends, or after
//! every change if the stream marks no ends, a valid tree makes the log so far *ready*.

mod batch;
mod entry;
mod held;
mod log;
mod packed;
mod replays;
mod transactions;

use serde::{Deserialize, Serialize};

pub(crate) use batch::{Batch, Net};
pub(crate) use entry::Entry;
pub(crate) use log::{Log, Logged};
pub(crate) use packed::Partial;
use replays::Replays;
use transactions::Ends;

use crate::message::{Action, End, Origin, Snapshot};
use crate::model::Layout;
use crate::{Id, Node, Value};

/// The changes since the last boundary, if they are known to belong together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Group {
    Snapshot { lsn: Option<u64> },
    Transaction(String),
}

/// What the gate knows of the stream, besides the log. It is stored with the stream's offsets.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Memory {
    /// The source table.
    table: Option<String>,
    open: Option<Group>,
    /// How far the open transaction has come, in this table and in all.
    order: u64,
    total_order: u64,
    /// Whether the last change named its transaction.
    bounded: bool,
    /// Whether BEGIN and END events come among the rows.
    inline: bool,
    /// The transaction whose BEGIN came among the rows, until an END does.
    begun: Option<String>,
    /// The transaction that the last row of a snapshot came in.
    snapshot_transaction: Option<String>,
    /// Whether that transaction's END has come, and no change since.
    #[serde(default)]
    snapshot_ended: bool,
    /// The last valid point among the tombstones since a change that named its transaction.
    valid_before_tombstone: Option<u64>,
    /// Whether the last boundary left an invalid tree.
    refused: bool,
    /// The last entry before the last boundary.
    #[serde(default)]
    boundary: Option<u64>,
    /// The row that the last change deleted, whose tombstone may follow.
    deleted: Option<String>,
    ends: Ends,
    pub(crate) replays: Replays,
}

/// Why pending changes are not published.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hold {
    /// Only the next transaction can show that this one has ended.
    NextTransaction,
    /// The rest of a snapshot, or of a transaction whose end will be marked, has yet to come.
    Incomplete,
    /// The last boundary left an invalid tree, and it is invalid still.
    Invalid,
    /// The last boundary left an invalid tree. It is valid now, but in the midst of a transaction.
    Mended,
}

#[derive(Debug)]
pub(crate) struct Gate {
    pub(crate) memory: Memory,
    pub(crate) log: Log,
}

impl Gate {
    /// Puts the stored entries back on an empty `log`, and says whether they kept their numbers.
    ///
    /// The last boundary is tried again, since the rules may have changed.
    pub(crate) fn restore(
        &mut self,
        entries: impl IntoIterator<Item = (u64, Logged)>,
        layout: Option<&Layout>,
    ) -> bool {
        let Memory { boundary, refused, open, valid_before_tombstone: valid, .. } =
            &mut self.memory;
        // Format 1 has no `boundary`.
        let boundary = boundary.take().or((*refused && open.is_none()).then_some(u64::MAX));
        let valid = valid.take();
        let mut entries = entries.into_iter().peekable();
        let mut is_numbered_alike = true;
        let mut restore_until = |log: &mut Log, last: u64| {
            while let Some((number, change)) = entries.next_if(|entry| entry.0 <= last) {
                log.restore(change, layout);
                is_numbered_alike &= log.head() == number;
            }
        };
        if let Some(boundary) = boundary {
            restore_until(&mut self.log, boundary);
            self.release(None);
        }
        if let Some(valid) = valid {
            restore_until(&mut self.log, valid);
            self.note_valid_point();
        }
        restore_until(&mut self.log, u64::MAX);
        is_numbered_alike
    }

    pub(crate) fn hold(&self) -> Option<Hold> {
        let marked = self.memory.inline || self.memory.ends.are_sent();
        let is_invalid = !self.log.validator.is_valid();
        (self.log.pending() > 0).then_some(match self.memory.open {
            _ if self.memory.refused && is_invalid => Hold::Invalid,
            _ if self.memory.refused => Hold::Mended,
            // The end of a snapshot is not always marked.
            Some(Group::Snapshot { .. }) if is_invalid => Hold::Incomplete,
            Some(Group::Snapshot { .. }) => Hold::NextTransaction,
            _ if marked => Hold::Incomplete,
            _ => Hold::NextTransaction,
        })
    }

    /// Refuses a change that [`change`](Self::change) must not be given.
    pub(crate) fn admits<R, K>(
        &self,
        action: &Action<R, K>,
        origin: &Origin,
    ) -> Result<(), String> {
        if let Some((ours, other)) = self.memory.table.as_ref().zip(origin.table.as_ref())
            && ours != other
        {
            return Err(format!("it is from table {other:?}, and the tree is from {ours:?}"));
        }
        if matches!(action, Action::Tombstone(None)) && self.memory.deleted.is_none() {
            return Err("it is a tombstone without a key".into());
        }
        if self.memory.replays.cannot_tell(origin) {
            return Err("it is older than every transaction that the sink remembers, and only \
                        source.sequence could tell a replay from a slow transaction"
                .into());
        }
        Ok(())
    }

    /// Takes a change, unless it is a replay. Says which.
    pub(crate) fn change(&mut self, action: Action<(Node, Partial), Id>, origin: &Origin) -> bool {
        if std::mem::take(&mut self.memory.snapshot_ended) && !self.continues_snapshot(origin) {
            self.memory.open = None;
        }
        let deleted = self.memory.deleted.take();
        let id = match &action {
            Action::Upsert((node, _)) => Some(&node.id),
            Action::Delete(id) | Action::Tombstone(Some(id)) => Some(id),
            Action::Tombstone(None) | Action::Truncate => None,
        };
        match action {
            Action::Delete(_) => self.memory.deleted = id.map(Id::to_string),
            // It repeats the delete before it, and shares its fate as a replay.
            Action::Tombstone(_) if id.is_none() || id.map(Id::to_string) == deleted => {
                return true;
            }
            _ => {}
        }
        if self.is_replay(id, origin) {
            return false;
        }
        if self.memory.table.is_none() {
            self.memory.table.clone_from(&origin.table);
        }
        match (origin.snapshot, &origin.transaction) {
            (Some(Snapshot::Incremental), _) => self.incremental_read(action),
            (Some(marker), _) => self.snapshot_read(action, marker, origin),
            (None, Some(transaction)) => self.transactional(action, transaction, origin),
            (None, None) => self.unattributed(action),
        }
        true
    }

    /// Takes a BEGIN. `inline` says that it came among the rows, not on its own topic.
    pub(crate) fn begin(&mut self, transaction: Option<String>, inline: bool) {
        if inline {
            (self.memory.inline, self.memory.begun) = (true, transaction);
        }
    }

    /// Takes an END, which like a BEGIN may be `inline`.
    pub(crate) fn end(&mut self, end: &End, inline: bool) {
        let memory = &mut self.memory;
        if inline {
            (memory.inline, memory.begun) = (true, None);
        }
        let counted = memory.ends.note(end, memory.table.as_deref());
        let over = match &memory.open {
            Some(Group::Transaction(open)) => {
                (inline && *open == end.transaction && !counted) || self.is_complete()
            }
            Some(Group::Snapshot { .. }) => {
                inline && memory.snapshot_transaction.as_ref() == Some(&end.transaction)
            }
            // Rows that do not name their transaction belong to the next one that ends.
            None => inline && memory.order > 0,
        };
        if over {
            // A snapshot stays open, or more rows of it would be skipped as replays.
            let snapshot = self.memory.open.take_if(|open| matches!(open, Group::Snapshot { .. }));
            self.boundary();
            self.memory.snapshot_ended = snapshot.is_some();
            self.memory.open = snapshot;
        }
    }

    fn continues_snapshot(&self, origin: &Origin) -> bool {
        origin.snapshot.is_some_and(|marker| marker != Snapshot::Incremental)
            && self.memory.open == Some(Group::Snapshot { lsn: origin.position })
    }

    fn is_replay(&mut self, id: Option<&Id>, origin: &Origin) -> bool {
        let Some(position) = origin.position else { return false };
        let Memory { replays, open, .. } = &mut self.memory;
        match origin.snapshot {
            Some(Snapshot::Incremental) => false,
            Some(_) => {
                let is_open = *open == Some(Group::Snapshot { lsn: origin.position });
                !replays.note_snapshot(position, origin) && !is_open
            }
            None => {
                let is_open = matches!(open, Some(Group::Transaction(t)) if Some(&*t) == origin.transaction.as_ref());
                !replays.note_change(position, origin, Value::from(id).to_string(), is_open)
            }
        }
    }

    fn snapshot_read(
        &mut self,
        action: Action<(Node, Partial), Id>,
        marker: Snapshot,
        origin: &Origin,
    ) {
        let group = Group::Snapshot { lsn: origin.position };
        let continues = matches!(self.memory.open, Some(Group::Snapshot { .. }));
        // A snapshot lists the whole table, so what it does not list is gone. Rows without a
        // marker or a position could be the replayed tail of one, and only overlay the tree.
        let starts = match origin.position {
            Some(_) => self.memory.open.as_ref() != Some(&group),
            None => marker == Snapshot::First,
        };
        if !continues {
            self.leave_group();
        }
        if starts {
            self.log.append(Action::Truncate);
        }
        self.memory.open = Some(group);
        self.memory.snapshot_transaction =
            self.memory.begun.as_ref().or(origin.transaction.as_ref()).cloned();
        self.memory.bounded = origin.transaction.is_some();
        self.log.append(action);
        if marker == Snapshot::Last {
            self.boundary();
        }
    }

    fn incremental_read(&mut self, action: Action<(Node, Partial), Id>) {
        self.log.append(action);
        if self.memory.open.is_none() {
            self.boundary();
        }
    }

    fn transactional(&mut self, action: Action<(Node, Partial), Id>, id: &str, origin: &Origin) {
        if !matches!(&self.memory.open, Some(Group::Transaction(open)) if open == id) {
            self.leave_group();
            self.memory.open = Some(Group::Transaction(id.to_owned()));
        }
        self.log.append(action);
        let memory = &mut self.memory;
        memory.bounded = true;
        memory.valid_before_tombstone = None;
        memory.order = origin.order.unwrap_or(memory.order.saturating_add(1));
        memory.total_order = origin.total_order.unwrap_or(memory.order);
        if self.is_complete() {
            self.boundary();
        }
    }

    /// A change that names no transaction.
    fn unattributed(&mut self, action: Action<(Node, Partial), Id>) {
        if matches!(self.memory.open, Some(Group::Snapshot { .. })) {
            self.boundary();
        }
        let is_tombstone = matches!(action, Action::Tombstone(_));
        if !(self.memory.inline || (self.memory.bounded && is_tombstone)) {
            self.leave_group();
            self.memory.bounded = false;
            self.log.append(action);
            return self.boundary();
        }
        // Among flattened rows, a tombstone may end the open transaction or start the next.
        if !self.memory.inline {
            self.note_valid_point();
        }
        self.log.append(action);
        self.memory.order = self.memory.order.saturating_add(1);
        self.memory.total_order = self.memory.total_order.saturating_add(1);
        if self.is_complete() {
            self.boundary();
        }
    }

    fn is_complete(&mut self) -> bool {
        let Memory { open: Some(Group::Transaction(id)), ends, table, order, total_order, .. } =
            &mut self.memory
        else {
            return false;
        };
        ends.is_reached(id, table.as_deref(), *order, *total_order)
    }

    /// A change of another group shows that the open one has ended.
    fn leave_group(&mut self) {
        if self.memory.open.is_some() || self.memory.valid_before_tombstone.is_some() {
            self.boundary();
        }
    }

    fn note_valid_point(&mut self) {
        if self.log.validator.is_valid() {
            self.memory.valid_before_tombstone = Some(self.log.head());
        }
    }

    fn boundary(&mut self) {
        let earlier = self.memory.valid_before_tombstone.take();
        self.release(earlier);
        (self.memory.open, self.memory.order, self.memory.total_order) = (None, 0, 0);
    }

    /// Makes ready what is valid now, or else what was at the `earlier` entry.
    fn release(&mut self, earlier: Option<u64>) {
        let head = self.log.head();
        let valid = self.log.validator.is_valid().then_some(head).or(earlier);
        match valid {
            Some(number) => self.log.release(number),
            None => self.log.release_valid_scopes(),
        }
        self.memory.boundary = valid.or(Some(head));
        self.memory.refused = valid.is_none() && self.log.pending() > 0;
    }
}
