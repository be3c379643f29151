//! The directories in a partition, and which of them a reader needs.

use std::cmp::Reverse;

use super::write_ids::Visibility;

const UNFINISHED: &str = "_unfinished_";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Content {
    Base,
    Inserts,
    Deletes,
}

/// A `base_`, `delta_` or `delete_delta_` directory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Layer {
    pub(crate) name: String,
    pub(crate) content: Content,
    pub(crate) first: i64,
    pub(crate) last: i64,
    pub(crate) statement: Option<u32>,
    /// The transaction of the compactor that wrote it.
    pub(crate) compactor: Option<i64>,
    /// Whether a compactor wrote it. Hive 3 says so in a file, not in the name.
    pub(crate) compacted: bool,
}

impl Layer {
    /// `None` if the name does not start like a layer's.
    pub(crate) fn parse(name: &str) -> Option<Result<Self, &'static str>> {
        let (content, numbers) = [
            (Content::Base, "base_"),
            (Content::Inserts, "delta_"),
            (Content::Deletes, "delete_delta_"),
        ]
        .into_iter()
        .find_map(|(content, prefix)| Some((content, name.strip_prefix(prefix)?)))?;
        Some(Self::with_numbers(name, content, numbers).ok_or("its name has no valid write ids"))
    }

    fn with_numbers(name: &str, content: Content, numbers: &str) -> Option<Self> {
        let (numbers, compactor) = match numbers.split_once("_v") {
            Some((numbers, compactor)) => (numbers, Some(compactor.parse().ok()?)),
            None => (numbers, None),
        };
        let numbers: Vec<i64> =
            numbers.split('_').map(|n| n.parse().ok()).collect::<Option<_>>()?;
        let (first, last, statement) = match (content, &numbers[..]) {
            (Content::Base, &[id]) => (id, id, None),
            (Content::Base, _) => return None,
            (_, &[first, last]) => (first, last, None),
            (_, &[first, last, statement]) => (first, last, Some(statement.try_into().ok()?)),
            _ => return None,
        };
        let compacted = compactor.is_some();
        Some(Self { name: name.to_owned(), content, first, last, statement, compactor, compacted })
    }
}

/// The directories of one write. Like Hive's own first statement, they have statement id 0.
pub(crate) fn delta_name(content: Content, write_id: i64) -> String {
    let prefix = if content == Content::Deletes { "delete_" } else { "" };
    format!("{prefix}delta_{write_id:07}_{write_id:07}_0000")
}

/// A directory that a compaction writes. Hive 3.1 cannot read Hive 4's `_v` suffix, so it has none.
pub(crate) fn compacted_name(content: Content, first: i64, last: i64) -> String {
    match content {
        Content::Base => format!("base_{last:07}"),
        Content::Inserts => format!("delta_{first:07}_{last:07}"),
        Content::Deletes => format!("delete_delta_{first:07}_{last:07}"),
    }
}

/// While a partition has this directory, the layers that compact these writes may be half written.
/// For a base, `first` is 0.
pub(crate) fn unfinished_name(first: i64, last: i64) -> String {
    format!("{UNFINISHED}{first:07}_{last:07}")
}

/// The layers that a directory marks as unfinished, if it is such a mark.
pub(crate) fn layers_under(mark: &str) -> Option<Vec<String>> {
    let (first, last) = mark.strip_prefix(UNFINISHED)?.split_once('_')?;
    let (first, last) = (first.parse().ok()?, last.parse().ok()?);
    let contents =
        if first == 0 { &[Content::Base][..] } else { &[Content::Inserts, Content::Deletes] };
    Some(contents.iter().map(|content| compacted_name(*content, first, last)).collect())
}

pub(crate) fn is_hidden(name: &str) -> bool {
    name.starts_with(['_', '.'])
}

/// The bucket in a name such as `bucket_00002_0` or `000002_0_copy_1`.
pub(crate) fn bucket_of_file(name: &str) -> u32 {
    let name = name.strip_prefix("bucket_").unwrap_or(name);
    name.split('_').next().and_then(|digits| digits.parse().ok()).unwrap_or(0)
}

/// The newest usable base, if any, and then the deltas that it and wider deltas do not replace.
/// Original files count only if there is no base among them.
pub(crate) fn choose(mut layers: Vec<Layer>, sight: &Visibility) -> Result<Vec<Layer>, String> {
    let writes = &sight.writes;
    layers.retain(|layer| layer.compactor.is_none_or(|id| sight.transactions.contains(id)));
    let (bases, mut deltas): (Vec<_>, Vec<_>) =
        layers.into_iter().partition(|layer| layer.content == Content::Base);

    let usable = |base: &&Layer| match base.compacted {
        true => writes.is_settled(base.last),
        false => writes.contains(base.last),
    };
    let base = bases.iter().filter(usable).max_by_key(|base| (base.last, base.compactor));
    if let (None, Some(newer)) = (base, bases.iter().find(|base| base.compacted)) {
        return Err(format!("{} may have replaced files that this reader needs", newer.name));
    }

    deltas
        .sort_by_key(|d| (d.first, Reverse(d.last), d.statement, d.content, Reverse(d.compactor)));
    deltas.dedup_by_key(|d| (d.first, d.last, d.statement, d.content));
    let mut covered = base.map_or(0, |base| base.last);
    let mut chosen: Vec<Layer> = base.into_iter().cloned().collect();
    for delta in deltas {
        // The other half of a split update, or another statement of the same write.
        let sibling = chosen.last().is_some_and(|previous| {
            previous.content != Content::Base
                && (previous.first, previous.last) == (delta.first, delta.last)
                && previous.statement.is_some() == delta.statement.is_some()
        });
        let unseen = delta.first.max(covered.saturating_add(1));
        if sibling || writes.contains_any(unseen, delta.last) {
            covered = delta.last;
            chosen.push(delta);
        }
    }
    Ok(chosen)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ValidWriteIds;

    /// Of these directories, those with a `+` are read.
    fn check(writes: ValidWriteIds, directories: &str) {
        let names = directories.split_whitespace();
        let layers = names.clone().rev().map(|name| Layer::parse(name.trim_start_matches('+')));
        let sight = Visibility { writes, transactions: ValidWriteIds::new(100, [50], []) };
        let chosen = choose(layers.map(|layer| layer.unwrap().unwrap()).collect(), &sight).unwrap();
        assert_eq!(
            chosen.iter().map(|layer| &layer.name).collect::<Vec<_>>(),
            names.filter_map(|name| name.strip_prefix('+')).collect::<Vec<_>>()
        );
    }

    #[test]
    fn only_committed_writes_are_read() {
        check(
            ValidWriteIds::new(4, [2], [3]),
            "+delta_1_1_0 delta_2_2_0 base_3 delete_delta_3_3_0 +delta_4_4_0 +delete_delta_4_4_0
             +delta_4_4_1 delta_5_5_0",
        );
    }

    #[test]
    fn compaction_replaces_what_it_covers() {
        check(
            ValidWriteIds::all(),
            "base_1 delta_2_2_0 +base_2_v10 +delta_3_5_v12 delta_3_5_v11 +delete_delta_3_5_v12
             delta_3_3_0 delete_delta_5_5_0 +delta_6_6 delta_6_6_0",
        );
    }

    #[test]
    fn an_unfinished_compaction_is_not_read() {
        check(ValidWriteIds::all(), "+delta_1_1_0 +delta_2_2_0 base_2_v50 delta_1_2_v101");
    }

    #[test]
    fn a_compacted_base_may_end_at_an_aborted_write_but_not_hide_an_open_one() {
        check(ValidWriteIds::new(9, [4], [2]), "+base_2_v7 +delta_3_3_0 base_5_v8 +delta_5_5_0");
        let base = Layer::parse("base_5_v8").unwrap().unwrap();
        assert!(choose(vec![base], &ValidWriteIds::new(4, [], []).into()).is_err());
    }
}
