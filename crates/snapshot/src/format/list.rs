//! Released Fluss's node: a list of snapshots, each with its files of offsets.
//!
//! On a table with deletion vectors, Fluss commits twice in a round: first a *compaction*, which
//! is readable and has older offsets, and then the snapshot that it has just tiered. To work out
//! the next compaction's offsets, it looks up earlier entries by id, on both sides of the readable
//! one. Only Fluss knows which it still needs, so a commit of ours removes none.

use serde::{Deserialize, Serialize};

use super::target::Target;

#[derive(Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct List {
    version: i64,
    /// In the order of their commits.
    lake_snapshots: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
struct Entry {
    snapshot_id: i64,
    tiered_offsets: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    readable_offsets: Option<String>,
    /// Of the tiered file. Fluss ignores this key, and leaves it out when it rewrites the node.
    #[serde(skip_serializing_if = "Option::is_none")]
    checksum: Option<String>,
}

impl Entry {
    fn target(&self) -> Target<'_> {
        let Self { snapshot_id, tiered_offsets, checksum, .. } = self;
        Target { snapshot_id: *snapshot_id, url: tiered_offsets, checksum: checksum.as_deref() }
    }

    fn is_readable(&self) -> bool {
        self.readable_offsets.is_some()
    }

    fn is_compaction(&self) -> bool {
        self.readable_offsets.as_ref().is_some_and(|readable| *readable != self.tiered_offsets)
    }
}

impl List {
    pub(crate) fn ids(&self) -> impl ExactSizeIterator<Item = i64> {
        self.lake_snapshots.iter().map(|entry| entry.snapshot_id)
    }

    pub(super) fn urls(&self) -> impl Iterator<Item = &str> {
        let entries = self.lake_snapshots.iter();
        entries
            .flat_map(|it| it.readable_offsets.iter().chain([&it.tiered_offsets]))
            .map(|it| &**it)
    }

    pub(super) fn last(&self) -> Option<Target<'_>> {
        self.lake_snapshots.last().map(Entry::target)
    }

    /// An earlier entry that may be newer than the last one. Only their offsets can tell.
    pub(super) fn rival(&self) -> Option<Target<'_>> {
        self.rival_position().map(|at| self.lake_snapshots[at].target())
    }

    fn rival_position(&self) -> Option<usize> {
        let (last, earlier) = self.lake_snapshots.split_last()?;
        let at = earlier.iter().rposition(|entry| !entry.is_compaction())?;
        let may_be_old = last.is_compaction() || (last.is_readable() && !earlier[at].is_readable());
        // An entry with a checksum is ours, and was built on the newest offsets.
        (may_be_old && last.checksum.is_none()).then_some(at)
    }

    /// The list after a commit. Only the lake's own committer knows what readers of a new snapshot
    /// see, so the entry is not readable.
    pub(super) fn with(&self, snapshot_id: i64, url: String, checksum: Option<String>) -> Self {
        // Fluss looks entries up by id, so an id appears once.
        let (same, mut entries): (Vec<_>, Vec<_>) =
            self.lake_snapshots.iter().cloned().partition(|it| it.snapshot_id == snapshot_id);
        let readable_offsets = same.into_iter().rev().find_map(|entry| entry.readable_offsets);
        entries.push(Entry { snapshot_id, tiered_offsets: url, readable_offsets, checksum });
        Self { version: self.version, lake_snapshots: entries }
    }

    /// The last `keep` entries, or else all from the latest readable one on. The entries that give
    /// the newest and the readable offsets stay in any case.
    pub(crate) fn trimmed(&self, keep: Option<usize>) -> Self {
        let entries = &self.lake_snapshots;
        let readable = entries.iter().rposition(Entry::is_readable);
        // A compaction's offsets come from the snapshot that was tiered before it.
        let compacted = readable
            .filter(|&at| entries[at].is_compaction())
            .and_then(|at| entries[..at].iter().rposition(|entry| !entry.is_compaction()));
        let first = keep.map_or(readable.unwrap_or(0), |n| entries.len().saturating_sub(n.max(1)));
        let pinned = [readable, compacted, self.rival_position()];
        let kept = (0..entries.len()).filter(|&at| at >= first || pinned.contains(&Some(at)));
        Self { version: self.version, lake_snapshots: kept.map(|at| entries[at].clone()).collect() }
    }

    /// How many entries follow the latest readable one.
    pub(crate) fn unreadable_tail(&self) -> usize {
        self.lake_snapshots.iter().rev().take_while(|entry| !entry.is_readable()).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `1` is only tiered, `1r` is readable as it was tiered, and `1c` is a compaction.
    fn list(text: &str) -> List {
        let entry = |word: &str| {
            let id = word.trim_end_matches(['r', 'c']);
            let readable = if word.ends_with('r') { id } else { word };
            Entry {
                snapshot_id: id.parse().unwrap(),
                tiered_offsets: id.into(),
                readable_offsets: (word != id).then(|| readable.into()),
                checksum: None,
            }
        };
        List { version: 2, lake_snapshots: text.split_whitespace().map(entry).collect() }
    }

    #[test]
    fn a_commit_keeps_every_entry_and_each_id_once() {
        let after = |before, id: i64| list(before).with(id, id.to_string(), None);
        assert_eq!(after("1 2c 3 4", 9), list("1 2c 3 4 9"));
        assert_eq!(after("", 9), list("9"));
        assert_eq!(after("1 2c", 2), list("1 2c"));
        assert_eq!(after("1 3 2c", 3), list("1 2c 3"));
    }

    #[test]
    fn a_readable_last_entry_may_not_be_the_newest() {
        for (text, rival) in [
            ("1 3 2c", Some(3)),
            ("1 5 2c 4c", Some(5)),
            ("3 2r", Some(3)),
            ("1r 2r", None),
            ("1 2c 3", None),
            ("2c", None),
        ] {
            assert_eq!(list(text).rival().map(|it| it.snapshot_id), rival, "{text}");
        }
    }

    #[test]
    fn a_trim_keeps_the_newest_and_the_readable_offsets() {
        for (before, keep, after) in [
            ("1r 2r 3r 4", None, "3r 4"),
            ("1 2c 3 4 5c 6 7", None, "4 5c 6 7"),
            ("1 2 3", None, "1 2 3"),
            ("1 2c 3 4 5 6", Some(2), "1 2c 5 6"),
            ("1 2 5 3c", Some(1), "5 3c"),
            ("1 2 3", Some(0), "3"),
        ] {
            assert_eq!(list(before).trimmed(keep), list(after), "{before}");
        }
    }
}
