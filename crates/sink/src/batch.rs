//! What a sink is given.

use std::sync::OnceLock;

use braidstream_pack::Pack;

use crate::{Change, Lease, Partition};

/// Changes from one or more partitions. Those of one key are in stream order.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    runs: Vec<(Partition, Run)>,
    lease: Lease,
}

impl Batch {
    /// The lease under which it was read.
    pub fn lease(&self) -> &Lease {
        &self.lease
    }

    #[doc(hidden)]
    pub fn under(self, lease: Lease) -> Self {
        Self { lease, ..self }
    }

    /// Every change, in order.
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.runs.iter().flat_map(|(_, run)| run.changes())
    }

    /// The changes in order, in runs that each came from one partition.
    ///
    /// A deposed worker's last batch may arrive after its successor's. A key's generation only
    /// rises, so a sink can fence by refusing a lower one than it has seen for that key. That needs
    /// a store that never loses a commit: after a restore or a lossy failover, clear the fence.
    pub fn runs(&self) -> impl Iterator<Item = (&Partition, &[Change])> {
        self.runs.iter().map(|(partition, run)| (partition, run.changes()))
    }

    /// Like [`runs`](Self::runs), but it unpacks nothing.
    #[doc(hidden)]
    pub fn runs_as_read(&self) -> &[(Partition, Run)] {
        &self.runs
    }

    pub(crate) fn into_runs(self) -> impl Iterator<Item = Run> {
        self.runs.into_iter().map(|(_, run)| run)
    }

    /// Every change, in order, by value.
    pub fn into_changes(self) -> impl Iterator<Item = Change> {
        self.into_runs().flat_map(Run::into_changes)
    }

    /// How many changes there are.
    pub fn len(&self) -> usize {
        self.runs.iter().map(|(_, run)| run.count()).sum()
    }

    /// Whether there are none. A consumer never delivers an empty batch.
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// Appends a run, as a test of a sink would.
    pub fn push(&mut self, partition: Partition, changes: Vec<Change>) {
        self.push_run(partition, Run::Loose(changes));
    }

    #[doc(hidden)]
    pub fn push_run(&mut self, partition: Partition, run: Run) {
        if run.count() > 0 {
            self.runs.push((partition, run));
        }
    }

    /// Lets `keep` edit each change, and drops those that it refuses.
    pub fn retain_mut(&mut self, mut keep: impl FnMut(&mut Change) -> bool) {
        for (partition, run) in std::mem::take(&mut self.runs) {
            let mut changes = run.into_changes();
            changes.retain_mut(&mut keep);
            self.push(partition, changes);
        }
    }
}

/// Changes of one partition, in order.
#[derive(Clone, Debug)]
pub enum Run {
    /// Each by itself.
    Loose(Vec<Change>),
    /// Scanned rows, and their changes once somebody has asked for those.
    Packed(Pack, OnceLock<Vec<Change>>),
}

impl From<Pack> for Run {
    fn from(rows: Pack) -> Self {
        Self::Packed(rows, OnceLock::new())
    }
}

impl Run {
    /// How many changes there are.
    pub fn count(&self) -> usize {
        match self {
            Self::Loose(changes) => changes.len(),
            Self::Packed(rows, _) => rows.rows().len(),
        }
    }

    /// The changes, by value.
    pub fn into_changes(self) -> Vec<Change> {
        match self {
            Self::Loose(changes) => changes,
            Self::Packed(rows, changes) => {
                changes.into_inner().unwrap_or_else(|| rows.changes().collect())
            }
        }
    }

    fn changes(&self) -> &[Change] {
        match self {
            Self::Loose(changes) => changes,
            Self::Packed(rows, changes) => changes.get_or_init(|| rows.changes().collect()),
        }
    }
}
