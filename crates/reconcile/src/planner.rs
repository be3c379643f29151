//! One pass over a scan, putting the parts of this crate together.

use std::collections::BTreeSet;

use braidstream_core::handover::{Move, opening};
use braidstream_core::rows::{ConsumerRow, ConsumerWrite, Scan, Seed, WorkerRow, Write};
use braidstream_core::{Asker, Chore, KeyRange, Moment, OnLostPosition, Plan, Planner, WorkerId};

use crate::balance::balance;
use crate::cleaner::{Cleaner, bury_superseded};
use crate::ending::{self, Finished};
use crate::offers::Offers;
use crate::returns::Returns;
use crate::{Leases, ParkedShare, PartitionReconciler, Patience, Reconciliation, Standing, Survey};

/// The most gaps that the consumer's row lists. The rest are timed all the same.
const MOST_RECORDED_GAPS: usize = 100;

/// The planner that every worker runs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Reconciler {
    patience: Patience,
    /// From the first scan on: when the last was, and the gaps.
    gaps: Option<(Moment, PartitionReconciler)>,
    leases: Leases,
    offers: Offers,
    returns: Returns,
    cleaner: Cleaner,
    finished: Finished,
}

impl Reconciler {
    /// A planner that has seen nothing yet.
    pub fn new(patience: Patience) -> Self {
        Self { patience, ..Self::default() }
    }
}

impl Planner for Reconciler {
    fn plan(&mut self, asker: Asker<'_>, scan: &Scan) -> Plan {
        let mut plan = Plan::default();
        let Some(consumer) = &scan.consumer else { return plan };
        let chores = &mut plan.chores;
        let survey = Survey::of(scan);
        let (last_scan, gaps) = self.gaps.get_or_insert_with(|| {
            (asker.now, PartitionReconciler::new(self.patience, &consumer.missing))
        });
        let elapsed = asker.now.saturating_sub(std::mem::replace(last_scan, asker.now));

        let opened = finish_moves(asker.id, consumer, scan, &survey, chores);
        let missing = survey.gaps();
        gaps.add_missing_partitions(&missing, elapsed);
        self.returns.observe(&survey, elapsed, self.patience.longest_stay);
        if gaps.is_due() {
            let shares = parked_shares(&survey, &opened);
            gaps.add_incomplete_new_partitions(shares.filter(|it| !self.returns.stays(&it.range)));
        }
        gaps.add_unaccounted(survey.unaccounted());
        repair(asker, consumer, &survey, gaps, chores);
        let streaming = missing.is_empty() && chores.is_empty();
        self.offers.review(&survey, elapsed, self.patience.claim);
        let balanced = balance(asker, scan, &survey, &self.leases, &mut self.offers, chores);

        bury_superseded(&survey, chores);
        if let Some(lifetime) = self.patience.tombstone {
            let others = scan.workers.iter().map(|(id, _)| *id).filter(|id| *id != asker.id);
            let others = asker.config.end_time.map(|_| others.collect());
            self.cleaner.expire_tombstones(&survey, others, elapsed, lifetime, chores);
        }
        if let Some(watermark) = survey.watermark().filter(|it| *it > consumer.watermark) {
            let first_generation = consumer.first_generation;
            chores.push(record(ConsumerWrite::Advance { first_generation, watermark }));
        }
        plan.settled = streaming && balanced;
        if let Some(end) = asker.config.end_time {
            let is_finished = self.finished.approach(end, &survey, chores);
            // If every run were shorter than a lease, a crashed worker's row would stay for good,
            // and the tombstones with it.
            let is_tidy = self.cleaner.witnesses().iter().all(|id| self.leases.has_moved(*id));
            chores.extend((is_finished && is_tidy).then_some(Chore::End));
            plan.settled &= !is_finished && !ending::is_idle(asker.id, &survey);
        }
        plan
    }

    fn watch(&mut self, asker: Asker<'_>, workers: &[(WorkerId, WorkerRow)]) -> Vec<Chore> {
        let changed = self.leases.observe(asker.now, workers);
        let expired = self.leases.expired().filter(|(id, _)| *id != asker.id);
        let chores = expired.map(|(id, beat)| Chore::Expire(id, beat));
        chores.chain(changed.then_some(Chore::Scan)).collect()
    }
}

fn record(write: ConsumerWrite) -> Chore {
    Chore::Record(Write::Consumer(write))
}

/// Takes up every move that was begun or is ready to begin, and returns the children that open.
fn finish_moves<'a>(
    mover: WorkerId,
    consumer: &ConsumerRow,
    scan: &'a Scan,
    survey: &Survey,
    chores: &mut Vec<Chore>,
) -> BTreeSet<&'a KeyRange> {
    // A share that a very late write has brought back would be read a second time.
    let stale = survey.superseded().filter(|it| matches!(it.standing, Standing::Parked(_)));
    let stale: BTreeSet<_> = stale.filter_map(|share| share.child).collect();
    let mut opened = BTreeSet::new();
    chores.extend(Move::out_of_start(consumer, mover).map(Chore::Finish));
    for (range, row) in &scan.streams {
        chores.extend(Move::out_of_stream(range, row).map(Chore::Finish));
    }
    for (child, row) in &scan.new_partitions {
        chores.extend(Move::out_of_shares(child, row, mover).into_iter().map(Chore::Finish));
        if let Some(write) = opening(child, row).filter(|_| !stale.contains(child)) {
            chores.push(Chore::Open(write));
            opened.insert(child);
        }
    }
    opened
}

fn parked_shares(
    survey: &Survey,
    opened: &BTreeSet<&KeyRange>,
) -> impl Iterator<Item = ParkedShare> {
    let parked = survey.current().filter(|record| matches!(record.standing, Standing::Parked(_)));
    parked.filter_map(|record| {
        let child = record.child.filter(|child| !opened.contains(child))?.clone();
        Some(ParkedShare { child, range: record.range.clone(), generation: record.generation })
    })
}

fn repair(
    asker: Asker<'_>,
    consumer: &ConsumerRow,
    survey: &Survey,
    gaps: &mut PartitionReconciler,
    chores: &mut Vec<Chore>,
) {
    let mut repairing = false;
    for found in gaps.get_partitions_to_reconcile(consumer.watermark, consumer.start_time) {
        chores.push(match found {
            Reconciliation::WithTokens { gap, marks } => {
                repairing = true;
                Chore::Repair(gap, marks)
            }
            Reconciliation::WithoutTokens(seeds) => rewind(asker, consumer, survey, seeds),
        });
    }
    let mut overdue = gaps.overdue().take(MOST_RECORDED_GAPS).peekable();
    if repairing || (overdue.peek().is_none() && !consumer.missing.is_empty()) {
        chores.push(record(ConsumerWrite::RecordMissing(overdue.collect())));
    }
}

fn rewind(asker: Asker<'_>, consumer: &ConsumerRow, survey: &Survey, seeds: Vec<Seed>) -> Chore {
    let lost = seeds.iter().map(|seed| seed.range.clone()).collect();
    if asker.config.on_lost_position != OnLostPosition::Rewind {
        return Chore::Lost(lost);
    }
    let highest = survey.records().iter().map(|record| record.generation).max();
    let (after, generation) = (consumer.generation, highest.unwrap_or_default().next());
    Chore::Rewind(lost, Write::Consumer(ConsumerWrite::Rewind { after, generation, seeds }))
}
