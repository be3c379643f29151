//! What a commit makes of a table's latest snapshot, given the commits before it.

use crate::lake::pair_up;
use crate::{Bucket, LakeTableSnapshot, MergeError, Offsets, Rewind};

/// How many commits back a repeat is recognised.
const REMEMBERED: usize = 1000;

/// The latest snapshot of a table, and the ids that it had before.
#[derive(Debug)]
pub(crate) struct History {
    pub(crate) latest: LakeTableSnapshot,
    /// Oldest first. Ids need not rise, so only these can tell a late repeat from a new commit.
    pub(crate) earlier: Vec<i64>,
}

impl History {
    pub(crate) fn starting_at(latest: LakeTableSnapshot) -> Self {
        Self { latest, earlier: Vec::new() }
    }

    /// Merges `update`, and tells whether anything changed. After an error, nothing has.
    ///
    /// An earlier id never becomes the latest again, unless `rewind` asks for that.
    pub(crate) fn commit(
        &mut self,
        update: &LakeTableSnapshot,
        rewind: Rewind,
    ) -> Result<bool, MergeError> {
        let (present, offered) = (self.latest.snapshot_id, update.snapshot_id);
        let is_late = rewind == Rewind::Refuse && self.earlier.contains(&offered);
        if is_late && update.table_id == self.latest.table_id && !update.is_ahead_of(&self.latest) {
            return Ok(false);
        }
        refuse_impossible(&self.latest, update)?;
        let changed = self.latest.merge(update, rewind)?;
        if is_late {
            self.latest.snapshot_id = present;
        } else if offered != present {
            self.earlier.retain(|&id| id != offered);
            self.earlier.push(present);
            self.earlier.drain(..self.earlier.len().saturating_sub(REMEMBERED));
        }
        Ok(changed)
    }
}

impl LakeTableSnapshot {
    /// Whether this has a bucket, or an offset, beyond those of `other`.
    pub(crate) fn is_ahead_of(&self, other: &Self) -> bool {
        self.buckets.iter().any(|(bucket, ours)| {
            other.buckets.get(bucket).is_none_or(|theirs| {
                ours.log_end_offset > theirs.log_end_offset
                    || ours.log_start_offset > theirs.log_start_offset
            })
        })
    }

    /// Takes each end offset of `other` that is further than its own.
    pub(crate) fn catch_up_with(&mut self, other: &Self) {
        for (&bucket, theirs) in &other.buckets {
            let ours = &mut self.buckets.entry(bucket).or_default().log_end_offset;
            *ours = theirs.log_end_offset.max(*ours);
        }
    }

    /// The first and the last bucket. Those without a partition sort first.
    fn outer_buckets(&self) -> impl Iterator<Item = Bucket> {
        self.buckets.keys().next().into_iter().chain(self.buckets.keys().next_back()).copied()
    }
}

/// Refuses what no table can be in. A fault that is stored already does not block its table.
fn refuse_impossible(
    stored: &LakeTableSnapshot,
    update: &LakeTableSnapshot,
) -> Result<(), MergeError> {
    let is_partitioned = |bucket: Bucket| bucket.partition_id.is_some();
    let kinds: Vec<bool> = match stored.buckets.is_empty() {
        true => update.outer_buckets().take(1).map(is_partitioned).collect(),
        false => stored.outer_buckets().map(is_partitioned).collect(),
    };
    if let Some(bucket) = update.outer_buckets().find(|&it| !kinds.contains(&is_partitioned(it))) {
        return Err(MergeError::MixedPartitioning { bucket });
    }

    let inverted = |start: Option<i64>, end| start.zip(end).filter(|(start, end)| start > end);
    for (&bucket, old, new) in pair_up(stored.buckets.iter(), &update.buckets) {
        let old = old.filter(|old| inverted(old.log_start_offset, old.log_end_offset).is_none());
        let Offsets { log_start_offset, log_end_offset, .. } = old.copied().unwrap_or_default();
        let start = new.log_start_offset.or(log_start_offset);
        if let Some((start, end)) = inverted(start, new.log_end_offset.or(log_end_offset)) {
            return Err(MergeError::StartAboveEnd { bucket, start, end });
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn update(id: i64, bucket: i32, end: i64) -> LakeTableSnapshot {
        LakeTableSnapshot::new(1, id).with_end_offset(None, bucket, end)
    }

    /// The id and the end offsets after these commits of an id, a bucket and its end.
    fn after(commits: &[(i64, i32, i64)]) -> (i64, Vec<i64>) {
        let mut history = History::starting_at(update(17, 0, 700));
        for &(id, bucket, end) in commits {
            history.commit(&update(id, bucket, end), Rewind::Refuse).unwrap();
        }
        let ends = history.latest.buckets.values().filter_map(|offsets| offsets.log_end_offset);
        (history.latest.snapshot_id, ends.collect())
    }

    #[test]
    fn a_late_repeat_does_not_undo_a_newer_commit() {
        assert_eq!(after(&[(18, 0, 800), (19, 1, 990), (18, 0, 800)]), (19, vec![800, 990]));
        assert_eq!(after(&[(18, 0, 800), (-4, 0, 900), (18, 0, 800)]), (-4, vec![900]));
    }

    #[test]
    fn a_late_part_of_an_earlier_commit_adds_its_offsets() {
        assert_eq!(after(&[(18, 0, 800), (17, 1, 5)]), (18, vec![800, 5]));
    }

    #[test]
    fn a_new_id_needs_no_new_offset() {
        assert_eq!(after(&[(3, 0, 700)]), (3, vec![700]));
    }

    #[test]
    fn a_rewind_may_go_back_to_an_earlier_id() {
        let mut history = History { latest: update(18, 0, 800), earlier: vec![17] };
        assert_eq!(history.commit(&update(17, 0, 700), Rewind::Allow), Ok(true));
        assert_eq!((history.latest, history.earlier), (update(17, 0, 700), vec![18]));
    }

    #[test]
    fn what_no_table_can_be_in_is_refused_unless_it_is_stored() {
        let starting = |start, mut snapshot: LakeTableSnapshot| {
            snapshot.buckets.values_mut().for_each(|it| it.log_start_offset = Some(start));
            snapshot
        };
        let commit = |stored, update| {
            let outcome = History::starting_at(stored).commit(&update, Rewind::Allow);
            outcome.map_or_else(|error| error.to_string(), |_| "committed".into())
        };
        let empty = || LakeTableSnapshot::new(1, 1);
        let partitioned = || empty().with_end_offset(Some(501), 0, 5);
        let both = || partitioned().with_end_offset(None, 0, 5);
        for (stored, update, outcome) in [
            (empty(), starting(900, update(2, 0, 5)), "start at 900, above its end 5"),
            (starting(900, update(1, 0, 950)), update(2, 0, 5), "start at 900, above its end 5"),
            (starting(900, update(1, 0, 5)), update(2, 0, 6), "committed"),
            (empty(), both(), "with and without a partition"),
            (partitioned(), update(2, 0, 5), "with and without a partition"),
            (both(), update(2, 0, 6), "committed"),
        ] {
            let found = commit(stored, update);
            assert!(found.contains(outcome), "{found}");
        }
    }
}
