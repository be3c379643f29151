//! The shipped planner, with what the checker needs around it.

use std::time::Duration;

use braidstream_core::rows::{ConsumerWrite, Scan, WorkerRow, Write};
use braidstream_core::{Asker, Chore, KeyRange, Moment, Plan, Planner, WorkerId};
use braidstream_reconcile::{Patience, Reconciler, Survey};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Probe {
    planner: Reconciler,
    clock: Clock,
    repairs: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Clock {
    /// The worker's own.
    Running,
    /// There is none, and every gap is overdue at once: any scan may repair.
    Stopped,
    /// A gap's patience passes with each scan.
    Ticking { now: Moment, last_gaps: Vec<KeyRange>, repaired_a_moved_gap: bool },
}

const STEP: Duration = Duration::from_secs(1);

fn timeless(gap: Duration) -> Reconciler {
    let mut patience = Patience::default();
    (patience.gap, patience.longest_backoff, patience.tombstone) = (gap, gap, None);
    (patience.claim, patience.longest_stay) = (None, Duration::ZERO);
    Reconciler::new(patience)
}

impl Probe {
    pub(crate) fn running(patience: Patience) -> Self {
        Self { planner: Reconciler::new(patience), clock: Clock::Running, repairs: true }
    }

    pub(crate) fn stopped() -> Self {
        Self { planner: timeless(Duration::ZERO), clock: Clock::Stopped, repairs: true }
    }

    pub(crate) fn ticking() -> Self {
        let clock = Clock::Ticking {
            now: Moment::ZERO,
            last_gaps: Vec::new(),
            repaired_a_moved_gap: false,
        };
        Self { planner: timeless(STEP), clock, repairs: true }
    }

    pub(crate) fn without_repairs(self) -> Self {
        Self { repairs: false, ..self }
    }

    /// Whether it has repaired a gap whose boundaries had moved since the scan before.
    pub(crate) fn repaired_a_moved_gap(&self) -> bool {
        matches!(self.clock, Clock::Ticking { repaired_a_moved_gap: true, .. })
    }
}

impl Planner for Probe {
    fn plan(&mut self, mut asker: Asker<'_>, scan: &Scan) -> Plan {
        if let Clock::Ticking { now, .. } = &mut self.clock {
            *now += STEP;
            asker.now = *now;
        }
        let mut plan = self.planner.plan(asker, scan);
        plan.chores.retain(|chore| match chore {
            Chore::Repair(..) => self.repairs,
            // It only hands timers on, and would multiply the model's states.
            Chore::Record(Write::Consumer(ConsumerWrite::RecordMissing(_))) => {
                self.clock == Clock::Running
            }
            _ => true,
        });
        match &mut self.clock {
            // Timers that are always due decide nothing, and would tell equal states apart.
            Clock::Stopped
                if asker.config.end_time.is_none() && Survey::of(scan).unaccounted().is_empty() =>
            {
                self.planner = timeless(Duration::ZERO);
            }
            Clock::Ticking { last_gaps, repaired_a_moved_gap, .. } => {
                let before = std::mem::replace(last_gaps, Survey::of(scan).gaps());
                let moved =
                    |it: &Chore| matches!(it, Chore::Repair(gap, _) if !before.contains(gap));
                *repaired_a_moved_gap |= plan.chores.iter().any(moved);
            }
            _ => {}
        }
        plan
    }

    fn watch(&mut self, asker: Asker<'_>, workers: &[(WorkerId, WorkerRow)]) -> Vec<Chore> {
        match self.clock {
            Clock::Running => self.planner.watch(asker, workers),
            // No lease runs out by itself here, so a worker is shown only those that it is to suspect.
            _ => workers.iter().map(|(id, row)| Chore::Expire(*id, row.beat)).collect(),
        }
    }
}
