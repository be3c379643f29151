//! How far each bucket of a table has been copied to the lake, and how two such records merge.

use std::collections::BTreeMap;
use std::fmt;

/// One bucket of a table. It is displayed as `BUCKET` or `PARTITION/BUCKET`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bucket {
    /// Its partition, if the table has partitions.
    pub partition_id: Option<i64>,
    /// Its number within the partition or table.
    pub bucket_id: i32,
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.partition_id {
            Some(partition_id) => write!(f, "{partition_id}/{}", self.bucket_id),
            None => write!(f, "{}", self.bucket_id),
        }
    }
}

/// What is known of one bucket's log. In an update, `None` leaves the stored value alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Offsets {
    /// Where the log starts.
    pub log_start_offset: Option<i64>,
    /// How far the log is in the lake.
    pub log_end_offset: Option<i64>,
    /// The newest record's time, in milliseconds since 1970.
    pub max_timestamp: Option<i64>,
}

/// The offsets of a table's buckets at one snapshot of the lake.
///
/// As an update, it needs to name only the buckets that moved.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LakeTableSnapshot {
    /// The table.
    pub table_id: i64,
    /// The lake's id for the snapshot. Ids need not rise.
    pub snapshot_id: i64,
    /// The buckets.
    pub buckets: BTreeMap<Bucket, Offsets>,
    /// Names by partition id. A name is stored with its partition's buckets.
    pub partition_names: BTreeMap<i64, String>,
}

/// Whether an offset may go backwards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rewind {
    /// No: that is how a late or deposed writer shows.
    #[default]
    Refuse,
    /// Yes: the update always wins.
    Allow,
}

/// An update that was refused as a whole.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum MergeError {
    /// An offset would go backwards.
    #[error("the {field} of bucket {bucket} would go back from {stored} to {offered}")]
    #[non_exhaustive]
    Rewind {
        /// The first such bucket.
        bucket: Bucket,
        /// `log_start_offset` or `log_end_offset`.
        field: &'static str,
        /// The offset that stays.
        stored: i64,
        /// The offset in the update.
        offered: i64,
    },
    /// A bucket's number or end offset is below zero.
    #[error("bucket {bucket} has a negative number or end offset; both start at 0")]
    #[non_exhaustive]
    Negative {
        /// The first such bucket.
        bucket: Bucket,
    },
    /// The update is for another table.
    #[error("the update is for table {offered}, not table {stored}")]
    #[non_exhaustive]
    OtherTable {
        /// The table that was to be updated.
        stored: i64,
        /// The table in the update.
        offered: i64,
    },
    /// A bucket's log would start after it ends.
    #[error("bucket {bucket} would start at {start}, above its end {end}")]
    #[non_exhaustive]
    StartAboveEnd {
        /// The first such bucket.
        bucket: Bucket,
        /// Its start offset.
        start: i64,
        /// Its end offset.
        end: i64,
    },
    /// A table has partitions or has none.
    #[error("bucket {bucket} would give the table buckets both with and without a partition")]
    #[non_exhaustive]
    MixedPartitioning {
        /// A bucket that is unlike the others.
        bucket: Bucket,
    },
}

impl LakeTableSnapshot {
    /// A snapshot without buckets.
    pub fn new(table_id: i64, snapshot_id: i64) -> Self {
        Self { table_id, snapshot_id, buckets: BTreeMap::new(), partition_names: BTreeMap::new() }
    }

    /// Sets a bucket's end offset.
    #[must_use]
    pub fn with_end_offset(mut self, partition_id: Option<i64>, bucket_id: i32, end: i64) -> Self {
        self.buckets.entry(Bucket { partition_id, bucket_id }).or_default().log_end_offset =
            Some(end);
        self
    }

    /// A bucket's end offset, if it has one.
    pub fn end_offset(&self, partition_id: Option<i64>, bucket_id: i32) -> Option<i64> {
        self.buckets.get(&Bucket { partition_id, bucket_id })?.log_end_offset
    }

    /// Lays `update` over this snapshot, field by field, and takes its snapshot id.
    /// Tells whether anything changed. After an error, nothing has.
    pub fn merge(&mut self, update: &Self, rewind: Rewind) -> Result<bool, MergeError> {
        self.check(update, rewind)?;
        let mut changed = self.snapshot_id != update.snapshot_id;
        self.snapshot_id = update.snapshot_id;
        let mut added = Vec::new();
        for (&bucket, stored, new) in pair_up(self.buckets.iter_mut(), &update.buckets) {
            let Some(stored) = stored else {
                added.push((bucket, *new));
                continue;
            };
            let merged = Offsets {
                log_start_offset: new.log_start_offset.or(stored.log_start_offset),
                log_end_offset: new.log_end_offset.or(stored.log_end_offset),
                max_timestamp: new.max_timestamp.or(stored.max_timestamp),
            };
            changed |= std::mem::replace(stored, merged) != merged;
        }
        changed |= !added.is_empty();
        self.buckets.extend(added);
        for (partition_id, name) in &update.partition_names {
            changed |=
                self.partition_names.insert(*partition_id, name.clone()).as_ref() != Some(name);
        }
        Ok(changed)
    }

    fn check(&self, update: &Self, rewind: Rewind) -> Result<(), MergeError> {
        if update.table_id != self.table_id {
            return Err(MergeError::OtherTable { stored: self.table_id, offered: update.table_id });
        }
        for (&bucket, old, new) in pair_up(self.buckets.iter(), &update.buckets) {
            if bucket.bucket_id < 0 || new.log_end_offset.is_some_and(i64::is_negative) {
                return Err(MergeError::Negative { bucket });
            }
            let (Rewind::Refuse, Some(old)) = (rewind, old) else { continue };
            for (field, stored, offered) in [
                ("log_end_offset", old.log_end_offset, new.log_end_offset),
                ("log_start_offset", old.log_start_offset, new.log_start_offset),
            ] {
                if let Some((stored, offered)) = stored.zip(offered)
                    && offered < stored
                {
                    return Err(MergeError::Rewind { bucket, field, stored, offered });
                }
            }
        }
        Ok(())
    }
}

/// Gives each bucket of `update` with its stored entry. Both are in order, and one walk through
/// them is several times faster than a search for each bucket.
pub(crate) fn pair_up<'a, T>(
    stored: impl Iterator<Item = (&'a Bucket, T)>,
    update: &'a BTreeMap<Bucket, Offsets>,
) -> impl Iterator<Item = (&'a Bucket, Option<T>, &'a Offsets)> {
    let mut stored = stored.peekable();
    update.iter().map(move |(bucket, new)| {
        while stored.next_if(|(other, _)| *other < bucket).is_some() {}
        (bucket, stored.next_if(|(other, _)| *other == bucket).map(|(_, old)| old), new)
    })
}

#[cfg(test)]
pub(crate) mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    pub(crate) fn seeded() -> ProptestConfig {
        ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        }
    }

    pub(crate) fn snapshots() -> impl Strategy<Value = LakeTableSnapshot> {
        let number = || proptest::option::of(0..3_i64);
        let bucket = (number(), 0..3)
            .prop_map(|(partition_id, bucket_id)| Bucket { partition_id, bucket_id });
        let offsets = [number(), number(), number()].prop_map(|[start, end, time]| Offsets {
            log_start_offset: start,
            log_end_offset: end,
            max_timestamp: time,
        });
        let buckets = proptest::collection::btree_map(bucket, offsets, 0..5);
        (0..2_i64, buckets, proptest::option::of("[a\"\\\\é\n]{0,3}")).prop_map(
            |(snapshot_id, buckets, name)| {
                let named =
                    buckets.keys().filter_map(|bucket| bucket.partition_id.zip(name.clone()));
                LakeTableSnapshot {
                    table_id: 1,
                    snapshot_id,
                    partition_names: named.collect(),
                    buckets,
                }
            },
        )
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_merge_loses_nothing_and_can_be_repeated(before in snapshots(), update in snapshots()) {
            let mut after = before.clone();
            let Ok(changed) = after.merge(&update, Rewind::Refuse) else {
                prop_assert_eq!(&after, &before);
                prop_assert_eq!(after.merge(&update, Rewind::Allow), Ok(true));
                return Ok(());
            };
            prop_assert_eq!(changed, after != before);
            for (bucket, offsets) in before.buckets.iter().chain(&update.buckets) {
                let merged = after.buckets[bucket];
                prop_assert!(merged.log_end_offset >= offsets.log_end_offset);
                prop_assert!(merged.log_start_offset >= offsets.log_start_offset);
                prop_assert!(merged.max_timestamp.is_some() >= offsets.max_timestamp.is_some());
            }
            prop_assert_eq!(after.merge(&update, Rewind::Refuse), Ok(false));
        }
    }

    #[test]
    fn refusals_name_the_bucket() {
        let at = |end| LakeTableSnapshot::new(1, 1).with_end_offset(Some(501), 3, end);
        let refusal = |end| at(64).merge(&at(end), Rewind::Refuse).unwrap_err().to_string();
        assert_eq!(refusal(63), "the log_end_offset of bucket 501/3 would go back from 64 to 63");
        assert!(refusal(-1).starts_with("bucket 501/3 has a negative"));
    }
}
