//! Knows a change that the source sends again.
//!
//! Postgres's transactions arrive in the order of their commits, but a change carries the LSN at
//! which it was made. So a low LSN alone proves nothing: its transaction may just have been slow.
//! A change is a replay if its own transaction has already come that far.
//!
//! MySQL's binlog is in the order of commits, so there a low position does prove a replay. But the
//! positions start over on another server, and then only the GTID tells.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::message::{Origin, Snapshot};

/// How many transactions are remembered.
const REMEMBERED: usize = 100_000;
/// They are stored this many at a time, so that a commit writes only the last few.
const PAGE: usize = 256;
/// How far the times of commits may be out of order.
const SKEW_MS: u64 = 1000;

/// A transaction, its last position, and the newest position before it began.
pub(crate) type Seen = (Arc<str>, u64, Option<u64>);

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Replays {
    /// The newest position of all, and of the forgotten transactions.
    newest: Option<u64>,
    forgotten: Option<u64>,
    /// The highest forgotten GTID of each server.
    forgotten_gtids: BTreeMap<String, u64>,
    /// The newest time of a change, and of a snapshot, which may come from another clock.
    change_ms: Option<u64>,
    snapshot_ms: Option<u64>,
    /// The number of the first of `pages`.
    first_page: u64,
    #[serde(skip)]
    pages: VecDeque<Vec<Seen>>,
    /// The transactions after the full pages.
    recent: Vec<Seen>,
    #[serde(skip)]
    last_position: HashMap<Arc<str>, u64>,
    /// That of the last change; empty if none has come since the last snapshot.
    last_row: String,
}

impl Replays {
    /// The numbers of the full pages.
    pub(crate) fn page_numbers(&self) -> std::ops::Range<u64> {
        self.first_page..self.first_page + self.pages.len() as u64
    }

    pub(crate) fn page(&self, number: u64) -> &[Seen] {
        &self.pages[(number - self.first_page) as usize]
    }

    /// Completes what was deserialized with its full pages, in order.
    pub(crate) fn restore_pages(&mut self, pages: impl IntoIterator<Item = Vec<Seen>>) {
        self.pages = pages.into_iter().collect();
        let all = self.pages.iter().flatten().chain(&self.recent);
        self.last_position = all.map(|(id, last, _)| (id.clone(), *last)).collect();
    }

    /// Says whether this row of a snapshot at `position` is of a new one.
    pub(super) fn note_snapshot(&mut self, position: u64, origin: &Origin) -> bool {
        let before = self.snapshot_ms.or(self.change_ms);
        let is_later = origin.time_ms.zip(before).is_some_and(|(time, before)| time > before);
        if is_later && Some(position) < self.newest {
            // The source's positions have gone back, so those that we know no longer count.
            *self = Self { first_page: self.page_numbers().end, ..Self::default() };
        }
        // With no change between them, two snapshots have one position.
        let is_unchanged = self.newest == Some(position) && self.last_row.is_empty();
        let is_again = is_unchanged && origin.snapshot == Some(Snapshot::First);
        let is_new = is_later || is_again || self.newest < Some(position);
        if is_new {
            self.last_row.clear();
        }
        self.newest = self.newest.max(Some(position));
        self.snapshot_ms = self.snapshot_ms.max(origin.time_ms.filter(|_| is_new));
        is_new
    }

    /// Whether the change is so old that it could be a replay or a slow transaction.
    pub(super) fn cannot_tell(&self, origin: &Origin) -> bool {
        let has_proof = origin.previous_commit.is_some()
            || origin.is_binlog
            || origin.time_ms.and(self.change_ms).is_some();
        origin.position.is_some_and(|position| Some(position) <= self.forgotten)
            && origin.snapshot.is_none()
            && !has_proof
            && origin.transaction.as_deref().is_some_and(|id| !self.last_position.contains_key(id))
    }

    /// Says whether this change to `row` is new. `is_open` says that its transaction has not ended.
    pub(super) fn note_change(
        &mut self,
        position: u64,
        origin: &Origin,
        row: String,
        is_open: bool,
    ) -> bool {
        let has_no_name = origin.transaction.is_none() && !origin.is_binlog;
        let own = has_no_name.then(|| format!("{position}/{row}"));
        let transaction = origin.transaction.as_deref().or(own.as_deref());
        let last = transaction.and_then(|id| self.last_position.get(id).copied());
        let is_new = match last {
            // Rows that come again are followed by the rest of their transaction, so they do no harm.
            Some(_) if origin.is_binlog => is_open,
            // The rows of one COPY share an LSN, as do the halves of a change of key.
            Some(last) => position > last || (position == last && is_open && row != self.last_row),
            None if origin.is_binlog => self.is_new_in_binlog(position, origin),
            None => self.is_new_in_wal(position, origin),
        };
        if !is_new {
            return false;
        }
        if let Some(transaction) = transaction {
            self.remember(transaction, position);
        }
        // The previous commit, where it is given, lies beyond all that came before.
        let known = self.newest.filter(|_| !origin.is_binlog).max(origin.previous_commit);
        self.newest = known.max(Some(position));
        self.change_ms = self.change_ms.max(origin.time_ms);
        self.last_row = row;
        true
    }

    fn is_new_in_wal(&self, position: u64, origin: &Origin) -> bool {
        let times = origin.time_ms.zip(self.change_ms).filter(|_| origin.previous_commit.is_none());
        Some(position).max(origin.previous_commit) > self.forgotten
            || times.is_some_and(|(time, newest)| time.saturating_add(SKEW_MS) >= newest)
    }

    fn is_new_in_binlog(&self, position: u64, origin: &Origin) -> bool {
        if let Some((server, number)) = origin.transaction.as_deref().and_then(gtid) {
            return self.forgotten_gtids.get(server).is_none_or(|&highest| number > highest);
        }
        // The rows of one event share its position.
        Some(position) >= self.newest
            || origin.time_ms.zip(self.change_ms).is_some_and(|(time, newest)| time > newest)
    }

    fn remember(&mut self, transaction: &str, position: u64) {
        if let Some(last) = self.last_position.get_mut(transaction) {
            *last = position;
            if let Some(seen) = self.recent.iter_mut().rfind(|seen| *seen.0 == *transaction) {
                seen.1 = position;
            }
            return;
        }
        if self.recent.len() >= PAGE {
            self.pages.push_back(std::mem::take(&mut self.recent));
        }
        if self.pages.len() > REMEMBERED.div_ceil(PAGE) {
            self.forget_a_page();
        }
        let transaction: Arc<str> = transaction.into();
        self.last_position.insert(transaction.clone(), position);
        self.recent.push((transaction, position, self.newest));
    }

    fn forget_a_page(&mut self) {
        for (transaction, ..) in self.pages.pop_front().into_iter().flatten() {
            self.last_position.remove(&transaction);
            if let Some((server, number)) = gtid(&transaction) {
                let highest = self.forgotten_gtids.entry(server.to_owned()).or_default();
                *highest = number.max(*highest);
            }
        }
        self.first_page += 1;
        self.forgotten = self.pages.front().and_then(|page| page.first()?.2);
    }
}

/// The server and the number in MySQL's `UUID:N`, or in MariaDB's `DOMAIN-SERVER-N`.
fn gtid(transaction: &str) -> Option<(&str, u64)> {
    let (server, number) = transaction.rsplit_once([':', '-'])?;
    Some((server, number.parse().ok()?)).filter(|_| server.contains('-'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origin(transaction: String, position: u64, is_binlog: bool) -> Origin {
        let (transaction, position) = (Some(transaction), Some(position));
        Origin { transaction, position, is_binlog, ..Origin::default() }
    }

    fn is_new(replays: &mut Replays, origin: &Origin) -> bool {
        replays.note_change(origin.position.unwrap(), origin, String::new(), false)
    }

    /// Memory that has overflowed with the transactions that `nth` makes.
    fn overflowed(nth: impl Fn(u64) -> Origin) -> Replays {
        let mut replays = Replays::default();
        (1..101_000).for_each(|n| assert!(is_new(&mut replays, &nth(n))));
        replays
    }

    #[test]
    fn a_forgotten_postgres_transaction_needs_proof() {
        let timed =
            |n: u64, time| Origin { time_ms: Some(time), ..origin(n.to_string(), n, false) };
        let mut replays = overflowed(|n| timed(n, n));
        let old = || origin("5".into(), 5, false);
        assert!(replays.cannot_tell(&old()));
        assert!(!is_new(&mut replays, &Origin { previous_commit: Some(4), ..old() }));
        assert!(!is_new(&mut replays, &timed(5, 5)));
        assert!(is_new(&mut replays, &timed(6, 101_000)));
        assert!(is_new(&mut replays, &Origin { previous_commit: Some(101_000), ..old() }));
    }

    #[test]
    fn a_gtid_is_known_at_any_position_and_age() {
        let on = |server: &str, n: u64, position| origin(format!("a-{server}:{n}"), position, true);
        let mut replays = overflowed(|n| on("1", n, n));
        assert!(!is_new(&mut replays, &on("1", 5, 999_999)));
        assert!(!is_new(&mut replays, &on("1", 100_999, 999_999)));
        assert!(is_new(&mut replays, &on("2", 1, 4)));
    }
}
