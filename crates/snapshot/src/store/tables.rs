//! The lake snapshots of Fluss tables.

use super::driver::{Draft, Driver, Stored};
use super::series::{Family, Series};
use super::{Layout, Store};
use crate::format::list::List;
use crate::format::node::Node;
use crate::format::target::Target;
use crate::format::{dense, document};
use crate::history::History;
use crate::protocol::Commit;
use crate::{Error, LakeTableSnapshot, Rewind};

/// What [`Store::commit_lake_table`] may do.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct CommitOptions {
    /// Whether offsets, and the snapshot id, may go back.
    pub rewind: Rewind,
    /// Fail with [`Error::Absent`] rather than start a table, or bring a dropped one back.
    ///
    /// A table exists if it has a snapshot, or if Fluss has made it and we have never dropped it.
    pub must_exist: bool,
}

impl Store {
    /// The latest snapshot of a table, however it is stored, or `None` if it has none.
    ///
    /// A file that is missing or damaged is an error, never `None` or an empty snapshot.
    pub async fn get_lake_table_snapshot(
        &self,
        table_id: i64,
    ) -> Result<Option<LakeTableSnapshot>, Error> {
        let latest = |stored: Stored<'_>| Ok(decode(stored, table_id)?.map(|found| found.latest));
        Driver::new(self, &Series::Table(table_id))?.read(latest).await
    }

    /// Merges `snapshot` into the table's latest one. Once this returns, the result is durable.
    ///
    /// A commit that loses a race merges again, until it lands or the timeout passes. It is refused
    /// if an offset would go backwards, and fails if the table is dropped meanwhile. A late repeat
    /// of an earlier commit succeeds, and changes nothing.
    pub async fn upsert_lake_table_snapshot(
        &self,
        table_id: i64,
        snapshot: &LakeTableSnapshot,
    ) -> Result<(), Error> {
        self.upsert_lake_table_snapshot_with(table_id, snapshot, Rewind::Refuse).await
    }

    /// Like [`upsert_lake_table_snapshot`](Self::upsert_lake_table_snapshot), but may rewind.
    pub async fn upsert_lake_table_snapshot_with(
        &self,
        table_id: i64,
        snapshot: &LakeTableSnapshot,
        rewind: Rewind,
    ) -> Result<(), Error> {
        let options = CommitOptions { rewind, ..CommitOptions::default() };
        self.commit_lake_table(table_id, snapshot, options).await.map(drop)
    }

    /// Like [`upsert_lake_table_snapshot`](Self::upsert_lake_table_snapshot), with options. Gives
    /// the snapshot id that the table has, which is another one after a late repeat.
    pub async fn commit_lake_table(
        &self,
        table_id: i64,
        snapshot: &LakeTableSnapshot,
        options: CommitOptions,
    ) -> Result<i64, Error> {
        let series = Series::Table(table_id);
        let (mut was_inline, mut snapshot_id) = (false, snapshot.snapshot_id);
        let mut merge = |stored: Option<Stored<'_>>| {
            let layout = stored.map(|stored| Layout::of(stored.node));
            was_inline = layout == Some(Layout::Inline);
            let previous = stored.map_or(Ok(None), |stored| decode(stored, table_id))?;
            let must_write = was_inline || previous.is_none();
            let empty = LakeTableSnapshot::new(table_id, snapshot.snapshot_id);
            let mut history = previous.unwrap_or(History::starting_at(empty));
            let changed = history
                .commit(snapshot, options.rewind)
                .map_err(|source| Error::Refused { table_id, source })?;
            snapshot_id = history.latest.snapshot_id;
            if !changed && !must_write {
                return Ok(None);
            }
            let contents = match layout {
                Some(Layout::Fluss) => dense::encode(&history.latest)
                    .map_err(|source| Error::Unwritable { subject: series.to_string(), source })?,
                _ => document::encode(&history.latest, history.earlier),
            };
            Ok(Some(Draft { snapshot_id, contents }))
        };
        let commit = if options.must_exist { Commit::to_existing() } else { Commit::new() };
        Driver::new(self, &series)?.commit(commit, &mut merge).await?;
        if was_inline {
            warn_of_migration(table_id);
        }
        Ok(snapshot_id)
    }

    /// Moves an [inline](Layout::Inline) snapshot into a file, and tells whether there was one.
    /// Other layouts are left as they are.
    pub async fn migrate_lake_table(&self, table_id: i64) -> Result<bool, Error> {
        let mut was_inline = false;
        let mut merge = |stored: Option<Stored<'_>>| {
            let Some(Stored { node: Node::Inline(snapshot), .. }) = stored else { return Ok(None) };
            was_inline = true;
            Ok(Some(Draft { snapshot_id: snapshot.snapshot_id, contents: snapshot.to_json() }))
        };
        Driver::new(self, &Series::Table(table_id))?.commit(Commit::new(), &mut merge).await?;
        if was_inline {
            warn_of_migration(table_id);
        }
        Ok(was_inline)
    }

    /// The tables that have a node, in order.
    pub async fn lake_table_ids(&self) -> Result<Vec<i64>, Error> {
        let tables = self.existing(self.known(Family::Tables).await?).await?;
        Ok(tables.iter().filter_map(Series::table_id).collect())
    }

    /// Removes a table's node and our files for it, and tells whether it had a node.
    ///
    /// Commits that have begun fail. A later one starts the table afresh.
    pub async fn drop_lake_table(&self, table_id: i64) -> Result<bool, Error> {
        Driver::new(self, &Series::Table(table_id))?.remove().await
    }
}

fn decode(stored: Stored<'_>, table_id: i64) -> Result<Option<History>, Error> {
    let history = match (stored.node, stored.node.target()) {
        (Node::Inline(snapshot), _) => History::starting_at(snapshot.clone()),
        (_, None) => return Ok(None),
        (Node::Fluss(list), Some(last)) => decode_list(stored, list, last, table_id)?,
        (Node::Handle(_), Some(target)) => {
            let unreadable = |source| stored.unreadable(source);
            let (latest, earlier) =
                document::decode_with_earlier_ids(stored.contents, Some(table_id))
                    .map_err(unreadable)?;
            document::expect_id("snapshot", latest.snapshot_id, target.snapshot_id)
                .map_err(unreadable)?;
            History { latest, earlier }
        }
    };
    Ok(Some(history))
}

fn decode_list(
    stored: Stored<'_>,
    list: &List,
    last: Target<'_>,
    table_id: i64,
) -> Result<History, Error> {
    let offsets = |target: Target<'_>, contents| {
        dense::decode(contents, table_id, target.snapshot_id)
            .map_err(|source| Error::Unreadable { place: target.url.to_owned(), source })
    };
    let mut latest = offsets(last, stored.contents)?;
    if let Some(rival) = stored.node.rival() {
        let rival = offsets(rival, stored.rival)?;
        if rival.is_ahead_of(&latest) {
            latest.catch_up_with(&rival);
            latest.snapshot_id = rival.snapshot_id;
        }
    }
    let earlier = list.ids().filter(|&id| id != latest.snapshot_id).collect();
    Ok(History { latest, earlier })
}

fn warn_of_migration(table_id: i64) {
    tracing::warn!(
        "table {table_id} now has a handle in place of its version-1 node; released Fluss cannot read it"
    );
}
