//! Passing over a worker that does not claim what falls to it.
//!
//! A worker's row does not say what it wants. It may have an earlier end time, or be able to renew
//! its lease but not to scan. What the quotas leave to it would then never be read.

use std::collections::BTreeMap;
use std::time::Duration;

use braidstream_core::{Partition, WorkerId};

use crate::Survey;

/// How many times as long as it was waited for a worker is then passed over. It gets another
/// chance after that, since it may only have been slow.
const PENALTY: u32 = 15;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Offers {
    /// For each worker, one free partition that has fallen to it, and for how long.
    open: BTreeMap<WorkerId, (Partition, Duration)>,
    /// The workers to which nothing falls, and for how much longer.
    passed_over: BTreeMap<WorkerId, Duration>,
    is_timed: bool,
}

impl Offers {
    /// Ages the offers that nobody has taken up since the last scan.
    pub(crate) fn review(
        &mut self,
        survey: &Survey,
        elapsed: Duration,
        patience: Option<Duration>,
    ) {
        self.is_timed = patience.is_some();
        let Some(patience) = patience else { return };
        self.passed_over.retain(|_, left| {
            *left = left.saturating_sub(elapsed);
            !left.is_zero()
        });
        self.open.retain(|worker, (offered, age)| {
            // A claim raises the generation.
            let record = survey.at_start_of(&offered.range);
            if record.is_none_or(|it| it.generation != offered.generation) {
                return false;
            }
            // One long wait between scans is this worker's own trouble, or the store's.
            *age += elapsed.min(patience / 2);
            if *age >= patience {
                self.passed_over.insert(*worker, patience * PENALTY);
            }
            *age < patience
        });
    }

    pub(crate) fn passes_over(&self, worker: WorkerId) -> bool {
        self.passed_over.contains_key(&worker)
    }
}

impl Extend<(WorkerId, Partition)> for Offers {
    fn extend<I: IntoIterator<Item = (WorkerId, Partition)>>(&mut self, offers: I) {
        for (worker, partition) in offers.into_iter().filter(|_| self.is_timed) {
            self.open.entry(worker).or_insert((partition, Duration::ZERO));
        }
    }
}
#[cfg(test)]
mod tests {
    use braidstream_core::rows::{Holder, Scan, StreamRow, StreamState};
    use braidstream_core::{Generation, KeyRange, Position, Timestamp};

    use super::*;

    #[test]
    fn an_offer_lasts_for_two_scans_at_least_and_then_ends() {
        let (worker, generation, second) = (WorkerId(1), Generation(1), Duration::from_secs(1));
        let position = Position::at(Timestamp::default());
        let state = StreamState::Held { holder: Holder::Released, position };
        let mut scan = Scan::default();
        scan.streams.push((KeyRange::ALL, StreamRow { generation, state }));
        let (survey, mut offers) = (Survey::of(&scan), Offers::default());
        offers.review(&survey, Duration::ZERO, Some(second));
        offers.extend([(worker, Partition { range: KeyRange::ALL, generation })]);
        let after_each_wait = [9, 9, PENALTY].map(|seconds| {
            offers.review(&survey, second * seconds, Some(second));
            offers.passes_over(worker)
        });
        assert_eq!(after_each_wait, [false, true, false]);
    }
}
