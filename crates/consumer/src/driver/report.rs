//! The core's notices, as log lines and metrics. Counters that Beam has keep its names.

use std::time::Duration;

use braidstream_core::Notice;
use braidstream_storage::MetadataTable;
use metrics::{counter, gauge};
use tracing::{debug, info, warn};

use crate::sinks::kit::Run;
use crate::status::{Stall, WaitsFor};
use crate::{Batch, Change, ChangeKind, KeyRange, Timestamp};

const REMIND_EVERY: Duration = Duration::from_secs(60);
/// How many stalled ranges a log line names.
const NAMED: usize = 10;

const LISTINGS: &str = "braidstream_list_partitions_count";
const SPLITS: &str = "braidstream_partition_record_split_count";
const MERGES: &str = "braidstream_partition_record_merge_count";
const REPAIRS: &str = "braidstream_partition_reconciled_with_token_count";
const REWINDS: &str = "braidstream_partition_reconciled_without_token_count";
const CLEANINGS: &str = "braidstream_orphaned_new_partition_cleaned_count";
const TAKEOVERS: &str = "braidstream_takeovers_total";
const LAPSES: &str = "braidstream_lease_lapses_total";
const DOUBTS: &str = "braidstream_commits_in_doubt_total";
const BACKFILL_ROWS: &str = "braidstream_backfill_rows_total";
const USER_CHANGES: &str = "braidstream_change_stream_mutation_user_count";
const GC_CHANGES: &str = "braidstream_change_stream_mutation_gc_count";
const DELAY: &str = "braidstream_processing_delay_from_commit_timestamp_seconds";
const STALLED: &str = "braidstream_stalled_partitions";

pub(super) const HEARTBEATS: &str = "braidstream_heartbeat_count";
pub(super) const CLOSES: &str = "braidstream_closestream_count";
pub(super) const HANG_UPS: &str = "braidstream_hang_ups_total";
pub(super) const STORE_RETRIES: &str = "braidstream_store_retries_total";

pub(super) struct Reporter {
    name: String,
    store: String,
    watermark: Option<Timestamp>,
    /// The stalls as they were last logged, and when.
    stalls: (Vec<Stall>, Timestamp),
}

impl Reporter {
    pub(super) fn new(table: &MetadataTable) -> Self {
        // An alert on a counter's rise needs the counter to exist before it rises.
        let rare =
            [LISTINGS, SPLITS, MERGES, REPAIRS, REWINDS, CLEANINGS, TAKEOVERS, LAPSES, DOUBTS];
        let usual = [HEARTBEATS, CLOSES, USER_CHANGES, GC_CHANGES, STORE_RETRIES, HANG_UPS];
        for name in rare.into_iter().chain(usual) {
            counter!(name).increment(0);
        }
        let (name, store) = (table.name().to_owned(), table.store().location().to_owned());
        Self { name, store, watermark: None, stalls: Default::default() }
    }

    pub(super) fn report(&mut self, notice: &Notice) {
        let Self { name, store, .. } = &*self;
        match notice {
            Notice::StartedAnew(time) => {
                counter!(LISTINGS).increment(1);
                warn!(
                    "starting consumer {name:?} anew at {time}, because {store} does not hold it; \
                     if it has run before, check the store and the name"
                );
            }
            Notice::Joined { id, others: 0, .. } => {
                info!("joined consumer {name:?} as worker {id}")
            }
            Notice::Joined { id, others, .. } => info!(
                "joined consumer {name:?} as worker {id}, sharing its partitions with {others} \
                 other worker{}",
                if *others == 1 { "" } else { "s" }
            ),
            Notice::Watermark(watermark) => self.watermark = self.watermark.max(Some(*watermark)),
            Notice::Opened(child, shares) => {
                counter!(if *shares > 1 { MERGES } else { SPLITS }).increment(1);
                debug!("opening {child} from {shares} shares");
            }
            Notice::TookOver(range, from) => {
                counter!(TAKEOVERS).increment(1);
                debug!("took {range} over from worker {from}");
            }
            Notice::Deposed(range) => warn!("another worker has taken {range}"),
            Notice::Lapsed => {
                counter!(LAPSES).increment(1);
                warn!("the lease has lapsed; giving up every partition, and joining again");
            }
            Notice::Expiring(id) => {
                warn!("the lease of worker {id} has run out; taking its partitions");
            }
            Notice::Doubting => {
                counter!(DOUBTS).increment(1);
                warn!(
                    "a batch has failed or is in doubt; asking the destination what it has, and \
                     giving up every partition"
                );
            }
            Notice::Repairing(gap) => {
                counter!(REPAIRS).increment(1);
                info!("nobody streams {gap}; reopening it from its parked tokens");
            }
            Notice::Rewinding(ranges) => {
                counter!(REWINDS).increment(ranges.len() as u64);
                warn!(
                    "{store} has lost the position of {ranges:?}; rewinding, which can repeat or \
                     skip changes"
                );
            }
            Notice::Cleaning(range) => {
                counter!(CLEANINGS).increment(1);
                debug!("burying a superseded record of {range}");
            }
            Notice::StoreReplaced => warn!(
                "the server of {store} has been restarted or replaced; giving up every partition, \
                 and joining again"
            ),
            Notice::Reclaimed(range) => {
                warn!(
                    "{store} has gone back in time; reading {range} again, which repeats changes"
                );
            }
            other => debug!("{other:?}"),
        }
    }

    pub(super) fn sample(&self, now: Timestamp, streams: usize, buffered_bytes: usize) {
        gauge!("braidstream_partition_stream_count").set(streams as f64);
        gauge!("braidstream_buffered_bytes").set(buffered_bytes as f64);
        if let Some(watermark) = self.watermark {
            gauge!("braidstream_watermark_age_seconds").set(now.since(watermark));
        }
    }

    /// Takes the stalled partitions in key order. If they are news, gives them as it has logged them.
    pub(super) fn stalls(&mut self, stalls: Vec<Stall>, now: Timestamp) -> Option<&[Stall]> {
        for cause in WaitsFor::ALL {
            let count = stalls.iter().filter(|stall| stall.waits_for == cause).count();
            gauge!(STALLED, "waits_for" => cause.name()).set(count as f64);
        }
        let stalls = joined(stalls);
        let (before, logged) = &self.stalls;
        let gist = |stall: &Stall| (stall.range.clone(), stall.waits_for);
        if stalls.iter().map(gist).eq(before.iter().map(gist))
            && (stalls.is_empty() || now.since(*logged) < REMIND_EVERY)
        {
            return None;
        }
        for cause in WaitsFor::ALL {
            let stalls: Vec<_> = stalls.iter().filter(|stall| stall.waits_for == cause).collect();
            let Some(since) = stalls.iter().map(|stall| stall.since).min() else { continue };
            let mut ranges: Vec<_> =
                stalls.iter().take(NAMED).map(|it| it.range.to_string()).collect();
            ranges.extend((stalls.len() > NAMED).then(|| format!("{} more", stalls.len() - NAMED)));
            let (ranges, age) = (ranges.join(", "), now.since(since).as_secs());
            warn!("stalled for {age} s, waiting for {cause}: {ranges}");
        }
        if stalls.is_empty() {
            info!("no key is stalled any more");
        }
        self.stalls = (stalls, now);
        Some(&self.stalls.0)
    }
}

/// Makes one stall of neighbours that wait for the same.
fn joined(mut stalls: Vec<Stall>) -> Vec<Stall> {
    stalls.dedup_by(|next, last| {
        let meets = last.range.end().key() == Some(next.range.start());
        let both = KeyRange::between(last.range.start(), next.range.end());
        let Some(both) = both.filter(|_| meets && last.waits_for == next.waits_for) else {
            return false;
        };
        (last.range, last.since) = (both, last.since.min(next.since));
        true
    });
    stalls
}

/// Tells of a setback at a transactional destination.
pub(super) fn sink_trouble(error: &(dyn std::error::Error + 'static)) {
    counter!("braidstream_sink_retries_total").increment(1);
    let causes = std::iter::successors(Some(error), |&error| error.source());
    warn!("{}; trying again", Vec::from_iter(causes.map(ToString::to_string)).join(": "));
}

/// Counts a batch that is handed to the sink `now`.
pub(super) fn measure(batch: &Batch, now: Timestamp) {
    let collected = streamed(batch).filter(|it| it.kind == ChangeKind::GarbageCollection).count();
    let scanned = batch.len() - streamed(batch).count();
    if scanned > 0 {
        counter!(BACKFILL_ROWS).increment(scanned as u64);
    }
    counter!(GC_CHANGES).increment(collected as u64);
    counter!(USER_CHANGES).increment((batch.len() - collected - scanned) as u64);
    if let Some(oldest) = streamed(batch).map(|change| change.commit_timestamp).min() {
        metrics::histogram!(DELAY).record(now.since(oldest));
    }
}

/// The changes that are not a scan's. Finding them unpacks nothing, since only a scan packs its rows.
fn streamed(batch: &Batch) -> impl Iterator<Item = &Change> {
    let loose = batch.runs_as_read().iter().flat_map(|(_, run)| match run {
        Run::Loose(changes) => &changes[..],
        Run::Packed(..) => &[],
    });
    loose.filter(|change| change.kind != ChangeKind::Backfill)
}

#[cfg(test)]
mod tests {
    use braidstream_bigtable::rows::Packer;

    use super::*;
    use crate::{Generation, Partition};

    #[test]
    fn scanned_rows_are_not_streamed_whether_packed_or_unpacked_for_a_lane() {
        let mut packer = Packer::default();
        packer.begin_row(b"scanned");
        packer.commit_row();
        let mut pack = packer.take().unwrap();
        pack.kind = ChangeKind::Backfill;
        let written = Change::new("written", Timestamp::default(), Vec::new());
        let loose = Run::Loose(pack.changes().chain([written.clone()]).collect());

        let mut batch = Batch::default();
        for run in [pack.into(), loose] {
            batch.push_run(Partition { range: KeyRange::ALL, generation: Generation(1) }, run);
        }
        assert_eq!((batch.len(), Vec::from_iter(streamed(&batch))), (3, vec![&written]));
    }
}
