//! Finding the keys that do not advance.
//!
//! The time belongs to keys, not to ranges, so a stall is seen through any moves and repairs. Each
//! worker answers for what it reads and for what nobody reads.

use std::time::Duration;

use braidstream_core::rows::{Holder, Scan};
use braidstream_reconcile::{Standing, Survey};

use crate::status::WaitsFor;
use crate::{KeyRange, Timestamp, WorkerId};

pub(super) struct Watchdog {
    patience: Duration,
    end_time: Option<Timestamp>,
    /// They tile the key space, in order.
    stretches: Vec<Stretch>,
}

#[derive(Clone)]
struct Stretch {
    range: KeyRange,
    watermark: Timestamp,
    /// When the watermark last rose, on the worker's clock.
    since: Duration,
    /// Whether it has been parked since then.
    was_parked: bool,
    /// What it waits for unless this worker holds it; `None` if that is not this worker's concern.
    unread: Option<WaitsFor>,
}

/// What the driver knows of a range.
pub(super) enum Insight {
    /// It holds the range, which waits for this. The watermark is the highest that counts.
    Held(WaitsFor, Timestamp),
    /// It holds the range, whose backfill goes on.
    Advancing,
    /// It does not hold the range, and cannot take it up without this.
    Blocked(WaitsFor),
    None,
}

impl Watchdog {
    pub(super) fn new(patience: Duration, end_time: Option<Timestamp>) -> Self {
        Self { patience, end_time, stretches: vec![Stretch::unknown(KeyRange::ALL)] }
    }

    /// A worker that is expiring reports nothing any more.
    pub(super) fn on_scan(
        &mut self,
        now: Duration,
        scan: &Scan,
        this: WorkerId,
        is_expiring: impl Fn(WorkerId) -> bool,
    ) {
        let survey = Survey::of(scan);
        let is_other = |id| {
            id != this && !is_expiring(id) && scan.workers.iter().any(|(worker, _)| *worker == id)
        };
        let known = survey.current().filter_map(|record| {
            let watermark = record.standing.watermark()?;
            let unread = match record.standing {
                _ if self.end_time.is_some_and(|end| watermark > end) => None,
                Standing::Held(Holder::Worker(id), _) if is_other(id) => None,
                Standing::Held(Holder::Finished(at), _)
                    if self.end_time.is_some_and(|end| at >= end) =>
                {
                    None
                }
                Standing::Held(..) => Some(WaitsFor::Worker),
                Standing::Parked(_) => Some(WaitsFor::Merge),
                Standing::Leaving(_) | Standing::Gone => Some(WaitsFor::Store),
            };
            Some(Stretch { watermark, unread, ..Stretch::unknown(record.range.clone()) })
        });
        let mut stretches: Vec<_> = known.collect();
        let missed = KeyRange::ALL.gaps(stretches.iter().map(|it| &it.range));
        stretches.extend(missed.into_iter().map(Stretch::unknown));
        stretches.sort_by(|a, b| a.range.cmp(&b.range));

        let mut before = self.stretches.as_slice();
        for stretch in &mut stretches {
            let behind = before.iter().take_while(|it| !it.range.overlaps(&stretch.range)).count();
            before = &before[behind..];
            let overlapping = before.iter().take_while(|it| it.range.overlaps(&stretch.range));
            let unmoved = overlapping.filter(|it| it.watermark >= stretch.watermark);
            (stretch.watermark, stretch.since, stretch.was_parked) =
                match unmoved.min_by_key(|it| it.since) {
                    Some(old) => (old.watermark, old.since, old.was_parked),
                    None => (stretch.watermark, now, false),
                };
            stretch.was_parked |= stretch.unread == Some(WaitsFor::Merge);
        }
        self.stretches = stretches;
    }

    /// The stalled ranges in key order, each with what it waits for and for how long it has.
    pub(super) fn look(
        &mut self,
        now: Duration,
        insight: impl Fn(&KeyRange) -> Insight,
    ) -> Vec<(KeyRange, WaitsFor, Duration)> {
        let stalled = self.stretches.iter_mut().filter_map(|stretch| {
            let waits_for = match insight(&stretch.range) {
                Insight::Held(_, watermark) if watermark > stretch.watermark => {
                    (stretch.watermark, stretch.since, stretch.was_parked) =
                        (watermark, now, false);
                    return None;
                }
                Insight::Advancing => {
                    stretch.since = now;
                    return None;
                }
                // A repair has opened it, and the server is about to close it again.
                Insight::Held(WaitsFor::Server, _) if stretch.was_parked => WaitsFor::Merge,
                Insight::Held(waits_for, _) => waits_for,
                Insight::Blocked(waits_for) => stretch.unread.and(Some(waits_for))?,
                Insight::None if stretch.was_parked => stretch.unread.and(Some(WaitsFor::Merge))?,
                Insight::None => stretch.unread?,
            };
            let age = now.saturating_sub(stretch.since);
            (age >= self.patience).then(|| (stretch.range.clone(), waits_for, age))
        });
        stalled.collect()
    }
}

impl Stretch {
    fn unknown(range: KeyRange) -> Self {
        let (watermark, since, was_parked) = Default::default();
        Self { range, watermark, since, was_parked, unread: Some(WaitsFor::Store) }
    }
}
