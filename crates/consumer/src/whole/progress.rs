//! How far a backfill has come, from the tokens in the store.

use std::time::{Duration, SystemTime};

use braidstream_bigtable::rows::Sample;
use braidstream_core::rows::{ConsumerRow, ConsumerStage, Identity};
use braidstream_core::{Cursor, Token};
use braidstream_reconcile::{Standing, Survey};

use super::token::{Edition, Start};
use crate::{End, KeyRange, Timestamp};

pub(super) const MARK: &str = " +backfill";
/// The least that a change stream can be kept for.
const SHORTEST_RETENTION: Duration = Duration::from_secs(24 * 3600);

/// The edition that a stored destination's backfill scans for, if it has one.
fn edition_of(destination: &str) -> Option<Edition> {
    let marks = destination.strip_suffix(Identity::EXACTLY_ONCE).unwrap_or(destination);
    let columns = marks.strip_suffix(MARK)?.rsplit_once(" +rows +columns=");
    Some(columns.and_then(|(_, it)| Edition::parse(it)).unwrap_or(Edition::of("")))
}

/// Whether the keys that were scanned for one destination count as scanned for the other.
pub(crate) fn share_a_scan(old: &str, new: &str) -> bool {
    edition_of(old).is_some_and(|edition| edition_of(new) == Some(edition))
}

/// A backfill that has not ended. Its figures rest on Bigtable's rough sizes.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct BackfillProgress {
    /// How many ranges are still to be scanned, wholly or in part.
    pub ranges_left: usize,
    /// The part of the table that has been scanned, from 0 to below 1, if that is known yet.
    pub fraction: Option<f64>,
    /// How much longer it will take at its pace so far, if that is known yet.
    pub time_left: Option<Duration>,
    /// Where the streams of those ranges will start. That must still be within retention.
    pub streams_from: Timestamp,
}

impl BackfillProgress {
    /// A position that is leaving has just been streamed, unless it leaves the start record.
    pub(crate) fn of_survey(consumer: &ConsumerRow, survey: &Survey<'_>) -> Option<Self> {
        let held = survey.current().filter_map(|record| match record.standing {
            Standing::Held(_, position) => Some((position.cursor.clone(), position.watermark)),
            Standing::Parked(bookmark) => {
                let token = Token { range: record.range.clone(), text: bookmark.token.clone() };
                Some((Cursor::Tokens(vec![token]), bookmark.watermark))
            }
            _ => None,
        });
        let seeds = match &consumer.stage {
            ConsumerStage::Starting(seeds) => &seeds[..],
            _ => &[],
        };
        let seeds =
            seeds.iter().map(|seed| (seed.position.cursor.clone(), seed.position.watermark));
        Self::of(&consumer.identity.destination, held.chain(seeds))
    }

    /// From a consumer's stored destination, and the cursor and watermark of each of its ranges.
    fn of(
        destination: &str,
        positions: impl IntoIterator<Item = (Cursor, Timestamp)>,
    ) -> Option<Self> {
        let edition = edition_of(destination)?;
        let scans = positions.into_iter().filter_map(|(cursor, watermark)| {
            Some((Start::of(&cursor, Some(edition)).ok()?.scan?.estimate, watermark))
        });
        let (estimates, watermarks): (Vec<_>, Vec<_>) = scans.unzip();
        let (ranges_left, streams_from) = (estimates.len(), watermarks.into_iter().min()?);

        let known = estimates.into_iter().collect::<Option<Vec<_>>>().unwrap_or_default();
        let left: f64 = known.iter().map(|it| it.bytes_left as f64).sum();
        let all = known.iter().map(|it| it.table_bytes).max().filter(|bytes| *bytes > 0);
        let fraction = all.map(|all| (1.0 - left / all as f64).clamp(0.0, 0.99));
        let spent = known.iter().map(|it| Timestamp::from(SystemTime::now()).since(it.began)).min();
        let time_left = fraction.zip(spent).and_then(|(done, spent)| {
            Duration::try_from_secs_f64(spent.as_secs_f64() * (1.0 - done) / done).ok()
        });
        Some(Self { ranges_left, fraction, time_left, streams_from })
    }

    /// Why the backfill will fail at this pace, if the stream is kept for `retention`.
    pub(crate) fn warning(&self, now: Timestamp, retention: Option<Duration>) -> Option<String> {
        let needed = now.since(self.streams_from).saturating_add(self.time_left?);
        let hours = |span: Duration| format!("{:.1} hours", span.as_secs_f64() / 3600.0);
        let kept = match retention {
            Some(retention) => format!("is kept for only {}", hours(retention)),
            None => "may be kept for only a day".to_owned(),
        };
        (needed > retention.unwrap_or(SHORTEST_RETENTION).mul_f64(0.9)).then(|| {
            format!(
                "the backfill will end about {} after the oldest change that it needs, and the \
                 change stream {kept}; add workers, raise their rate, or lengthen the retention",
                hours(needed)
            )
        })
    }
}

/// About how the table's bytes are spread over its keys. The bytes between two samples count as
/// lying just before the second, so ranges that tile the table add up to it.
pub(super) struct Sizes {
    /// In key order, and without the one for the table's end.
    samples: Vec<Sample>,
    total: u64,
}

impl Sizes {
    pub(super) fn new(mut samples: Vec<Sample>) -> Self {
        let total = samples.iter().map(|sample| sample.offset).max().unwrap_or(0);
        samples.retain(|sample| !sample.key.is_empty());
        Self { samples, total }
    }

    pub(super) fn within(&self, range: &KeyRange) -> u64 {
        self.after(range.start(), range).1
    }

    /// The least and the most that `range` holds after `key`.
    pub(super) fn after(&self, key: &[u8], range: &KeyRange) -> (u64, u64) {
        let around = |key: &[u8]| {
            let next = self.samples.partition_point(|sample| *sample.key <= *key);
            let offset = |place: usize| self.samples.get(place).map_or(self.total, |it| it.offset);
            (next.checked_sub(1).map_or(0, offset), offset(next))
        };
        let end = match range.end() {
            End::Before(end) => around(end).0,
            End::Open => self.total,
        };
        let (before, beyond) = around(key);
        (end.saturating_sub(beyond), end.saturating_sub(before))
    }
}

#[cfg(test)]
mod tests {
    use super::super::token::{Estimate, Head};
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    #[test]
    fn the_sizes_of_ranges_add_up_to_the_table() {
        let sample = |(key, offset): (&'static str, u64)| Sample { key: key.into(), offset };
        let sizes = Sizes::new([("c", 10), ("f", 30), ("", 70)].map(sample).into());
        let ranges = [("", "a"), ("a", "c"), ("c", "x"), ("x", "")];
        let ranges = ranges.map(|(start, end)| KeyRange::new(start, end).unwrap());
        assert_eq!(ranges.each_ref().map(|range| sizes.within(range)), [0, 10, 20, 40]);
        assert_eq!(sizes.after(b"d", &KeyRange::ALL), (40, 60));
    }

    #[test]
    fn a_quarter_in_ten_hours_leaves_thirty_which_outlasts_a_day() {
        let now = Timestamp::from(SystemTime::now());
        let began = now.saturating_sub(10 * HOUR);
        let at = |text: String| {
            (Cursor::Tokens(vec![Token { range: KeyRange::ALL, text: text.into() }]), began)
        };
        let scanning = |bytes_left| {
            let estimate = Estimate { began, bytes_left, table_bytes: 100 };
            at(Head::new(Edition::of(""), &Cursor::Time(began), estimate).after(b"k"))
        };
        let scanned = || at("braidstream/1/scanned/00000000/t".into());
        let of = |marks, positions: Vec<_>| BackfillProgress::of(marks, positions);

        let progress = of("x +backfill exactly-once", vec![scanning(50), scanned(), scanning(25)]);
        let progress = progress.unwrap();
        assert_eq!((progress.ranges_left, progress.fraction), (2, Some(0.25)));
        assert_eq!(progress.time_left.unwrap().as_secs() / 3600, 30);
        assert!(progress.warning(now, Some(24 * HOUR)).unwrap().contains("about 40.0 hours"));
        assert_eq!(progress.warning(now, Some(48 * HOUR)), None);

        let unopened = (Cursor::Time(began), began);
        assert_eq!(of("x +backfill", vec![scanning(1), unopened.clone()]).unwrap().fraction, None);
        assert_eq!(of("x +backfill", vec![scanned()]), None);
        assert!(of("x +rows +columns=12345678 +backfill", vec![scanned()]).is_some());
        assert_eq!(of("x", vec![unopened]), None);
    }
}
