//! Reaching the end time, while partitions go on moving.
//!
//! A finished parent that a merge waits for is opened again, so that it can close.

use braidstream_core::rows::Holder;
use braidstream_core::{Chore, KeyRange, Timestamp, WorkerId};

use crate::balance::partition;
use crate::{Standing, Survey};

/// The keys that some scan has found finished, in key order.
///
/// A key is finished once the server has said so, or its watermark has passed the end time: a worker
/// with a later end, or none, never stops there.
///
/// They stay finished even if they are opened again for a neighbour's merge. While partitions keep
/// moving, no single scan may ever find them all finished at once.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Finished(Vec<KeyRange>);

impl Finished {
    /// Says whether every key is finished.
    pub(crate) fn approach(
        &mut self,
        end: Timestamp,
        survey: &Survey,
        chores: &mut Vec<Chore>,
    ) -> bool {
        let finished = survey.current().filter_map(|record| match record.standing {
            Standing::Held(holder @ Holder::Finished(at), _) if at >= end => Some((record, holder)),
            _ => None,
        });
        let finished: Vec<_> = finished.collect();
        let passed = survey.current().filter(|record| record.standing.watermark() > Some(end));
        let done = finished.iter().map(|(record, _)| *record).chain(passed);
        let unfinished = KeyRange::ALL.gaps(done.map(|record| record.range).chain(&self.0));
        self.0 = KeyRange::ALL.gaps(&unfinished);
        if unfinished.is_empty() {
            return true;
        }

        // A parent that finished before a merge has heard of no close, so its share would never
        // arrive. Opened again, it is closed at once.
        let waiting = survey.current().filter(|record| {
            matches!(record.standing, Standing::Parked(_)) && !is_within(record.range, &self.0)
        });
        let unawaited = KeyRange::ALL.gaps(waiting.filter_map(|share| share.child));
        let awaited = finished.iter().filter(|(record, _)| !is_within(record.range, &unawaited));
        chores.extend(awaited.map(|(record, holder)| Chore::Claim(partition(record), *holder)));
        false
    }
}

/// Whether one of `ranges`, which are disjoint and in key order, covers `range`.
fn is_within(range: &KeyRange, ranges: &[KeyRange]) -> bool {
    let around = ranges.partition_point(|it| !it.end().is_after(range.start()));
    ranges.get(around).is_some_and(|it| it.covers(range))
}

/// Whether `worker` has nothing left to read, and only waits for the others to finish.
pub(crate) fn is_idle(worker: WorkerId, survey: &Survey) -> bool {
    let mine = Holder::Worker(worker);
    !survey.current().any(|it| matches!(it.standing, Standing::Held(by, _) if by == mine))
}
