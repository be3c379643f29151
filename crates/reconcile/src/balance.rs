//! Who should hold which partition. There is no leader: from the same scan, every worker works out
//! the same quotas, and does its own part.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use braidstream_core::rows::{Holder, Scan};
use braidstream_core::{Asker, Chore, Partition, WorkerId};

use crate::Leases;
use crate::offers::Offers;
use crate::survey::{Record, Standing, Survey};

/// Adds the asker's claims and releases, and says whether nobody has any to make.
pub(crate) fn balance(
    asker: Asker<'_>,
    scan: &Scan,
    survey: &Survey,
    leases: &Leases,
    offers: &mut Offers,
    chores: &mut Vec<Chore>,
) -> bool {
    let mut holdings: BTreeMap<WorkerId, Vec<&Record>> =
        scan.workers.iter().map(|(id, _)| (*id, Vec::new())).collect();
    let mut free = Vec::new();
    for record in survey.current() {
        let Standing::Held(holder, _) = record.standing else { continue };
        match holder {
            Holder::Worker(id) if let Some(held) = holdings.get_mut(&id) => held.push(record),
            Holder::Finished(at) if asker.config.end_time.is_some_and(|end| at >= end) => {}
            _ => free.push((record, holder)),
        }
    }
    for (id, row) in &scan.workers {
        if *id != asker.id && (row.leaving || leases.is_quiet(*id) || offers.passes_over(*id)) {
            holdings.remove(id);
        }
    }

    // The workers that hold most get the larger quotas, so a balanced fleet moves nothing.
    let mut members: Vec<_> = holdings.into_iter().collect();
    members.sort_by_key(|(id, held)| (Reverse(held.len()), *id));
    let total = free.len() + members.iter().map(|(_, held)| held.len()).sum::<usize>();
    let mut balanced = true;
    let mut unassigned = free.iter();
    for (rank, (id, held)) in members.iter().enumerate() {
        let quota = total / members.len() + usize::from(rank < total % members.len());
        balanced &= held.len() == quota;
        let assigned: Vec<_> = unassigned.by_ref().take(quota.saturating_sub(held.len())).collect();
        if *id != asker.id {
            offers.extend(assigned.first().map(|(record, _)| (*id, partition(record))));
            continue;
        }
        chores.extend(assigned.iter().map(|(it, holder)| Chore::Claim(partition(it), *holder)));
        if free.is_empty() {
            chores.extend(held.iter().skip(quota).map(|record| Chore::Release(partition(record))));
        }
    }
    balanced
}

pub(crate) fn partition(record: &Record) -> Partition {
    Partition { range: record.range.clone(), generation: record.generation }
}
