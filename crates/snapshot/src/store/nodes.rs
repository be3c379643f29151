//! Looking at the nodes of tables, and shrinking those that hold a list.

use super::Store;
use super::driver::Driver;
use super::series::Series;
use crate::Error;
use crate::format::node::Node;

/// How a table's snapshot is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    /// Version 1: all of it is in the node. The next commit turns it into a handle.
    Inline,
    /// Version 2, with one file that holds the whole document. Released Fluss cannot read this.
    Handle,
    /// Version 2 as Fluss 0.9 writes it: a list of files of end offsets. Commits keep this layout.
    Fluss,
}

impl Layout {
    pub(super) fn of(node: &Node) -> Self {
        match node {
            Node::Inline(_) => Self::Inline,
            Node::Handle(_) => Self::Handle,
            Node::Fluss(_) => Self::Fluss,
        }
    }
}

/// What a table's node says by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableNode {
    /// Its kind.
    pub layout: Layout,
    /// The snapshot that it names last. An empty list has none.
    pub snapshot_id: Option<i64>,
    /// How many snapshots it names.
    pub entries: usize,
    /// Its size.
    pub bytes: usize,
}

impl TableNode {
    fn of(node: &Node, bytes: usize) -> Self {
        let named = node.target().map(|target| target.snapshot_id);
        let (snapshot_id, entries) = match node {
            Node::Inline(snapshot) => (Some(snapshot.snapshot_id), 1),
            Node::Handle(_) => (named, 1),
            Node::Fluss(list) => (named, list.ids().len()),
        };
        Self { layout: Layout::of(node), snapshot_id, entries, bytes }
    }
}

/// How [`Store::trim_lake_table`] shortens a list.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct TrimOptions {
    /// Keep this many of the last entries, rather than all from the latest readable one on.
    pub keep: Option<usize>,
    /// Only find out what the result would be.
    pub dry_run: bool,
}

/// A node before and after a trim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trimmed {
    /// As it was.
    pub before: TableNode,
    /// As it is, or would be.
    pub after: TableNode,
    /// How many entries went that came after the latest readable one. Without them, Fluss finds
    /// its next readable snapshot only once their buckets have been compacted again.
    pub lost_since_readable: usize,
}

impl Store {
    /// How a table's snapshot is stored, or `None` if it has no node. This reads no file.
    pub async fn lake_table_layout(&self, table_id: i64) -> Result<Option<Layout>, Error> {
        Ok(self.lake_table_node(table_id).await?.map(|node| node.layout))
    }

    /// The kind, snapshot id and size of a table's node, if it has one. This reads no file.
    pub async fn lake_table_node(&self, table_id: i64) -> Result<Option<TableNode>, Error> {
        let series = Series::Table(table_id);
        let data = self.versioned(&series).await?.data;
        data.map(|json| Ok(TableNode::of(&self.decode(&series, &json)?, json.len()))).transpose()
    }

    /// Removes old entries from a table's [list](Layout::Fluss), and commits nothing. The newest
    /// offsets and the readable ones stay as they are, as does a node of another layout.
    ///
    /// Gives `None` if the table has no node. Of the files, only ours are deleted.
    pub async fn trim_lake_table(
        &self,
        table_id: i64,
        options: TrimOptions,
    ) -> Result<Option<Trimmed>, Error> {
        let mut trimmed = None;
        let mut shorten = |node: &Node, bytes| {
            let before = TableNode::of(node, bytes);
            let unchanged = Trimmed { before, after: before, lost_since_readable: 0 };
            // A swap whose answer was lost is followed by a look at its own result.
            let outcome = trimmed.get_or_insert(unchanged);
            let Node::Fluss(list) = node else { return None };
            let shorter = list.trimmed(options.keep);
            if shorter == *list {
                outcome.after = before;
                return None;
            }
            let lost_since_readable = list.unreadable_tail() - shorter.unreadable_tail();
            let shorter = Node::Fluss(shorter);
            let after = TableNode::of(&shorter, shorter.encode().len());
            *outcome = Trimmed { before, after, lost_since_readable };
            (!options.dry_run).then_some(shorter)
        };
        Driver::new(self, &Series::Table(table_id))?.trim(&mut shorten).await?;
        Ok(trimmed)
    }
}
