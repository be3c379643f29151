//! Timing the other workers' rows, on this worker's own clock.

use std::collections::BTreeMap;
use std::time::Duration;

use braidstream_core::rows::WorkerRow;
use braidstream_core::{Moment, WorkerId};

/// How long each worker's row has stood still. No two clocks are ever compared.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Leases {
    last_read: Moment,
    seen: BTreeMap<WorkerId, Seen>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Seen {
    row: WorkerRow,
    still_for: Duration,
    has_moved: bool,
}

impl Seen {
    fn is_quiet(&self) -> bool {
        self.still_for > self.row.lease / 2
    }

    /// What, when it changes, may change who should hold which partition.
    fn standing(&self) -> (u64, bool, bool) {
        (self.row.releases, self.row.leaving, self.is_quiet())
    }
}

impl Leases {
    /// Takes a successful read of the workers' rows, and says whether a worker has come, gone,
    /// fallen quiet or released partitions since the last.
    pub fn observe(&mut self, now: Moment, workers: &[(WorkerId, WorkerRow)]) -> bool {
        let elapsed = now.saturating_sub(std::mem::replace(&mut self.last_read, now));
        let before = std::mem::take(&mut self.seen);
        let mut changed = before.len() != workers.len();
        for (id, row) in workers {
            let old = before.get(id);
            // A long wait between two reads is an outage of the store or a pause of this worker.
            // Neither says that the other is dead, so it counts for little.
            let still_for =
                old.filter(|old| old.row.beat == row.beat).map_or(Duration::ZERO, |old| {
                    old.still_for.saturating_add(elapsed.min(row.lease / 3))
                });
            let has_moved = old.is_some_and(|old| old.has_moved || old.row.beat != row.beat);
            let seen = Seen { row: row.clone(), still_for, has_moved };
            changed |= old.is_none_or(|old| old.standing() != seen.standing());
            self.seen.insert(*id, seen);
        }
        changed
    }

    /// The workers whose rows have stood still for their whole lease, each with its last beat.
    pub fn expired(&self) -> impl Iterator<Item = (WorkerId, u64)> {
        let expired = self.seen.iter().filter(|(_, seen)| seen.still_for >= seen.row.lease);
        expired.map(|(id, seen)| (*id, seen.row.beat))
    }

    /// Whether the worker's row has ever been seen to change.
    pub(crate) fn has_moved(&self, id: WorkerId) -> bool {
        self.seen.get(&id).is_some_and(|seen| seen.has_moved)
    }

    /// Whether the worker has missed so many renewals that no partition should be left to it.
    pub(crate) fn is_quiet(&self, id: WorkerId) -> bool {
        self.seen.get(&id).is_some_and(Seen::is_quiet)
    }
}
