//! Upserts and deletes by key, in any order and of any size.
//!
//! It takes two sorts. The first brings each key's changes together with the table's rows of that
//! key. The second puts the resulting deletes and inserts in the coordinator's order.

mod input;
mod matching;
mod sort;
mod steps;

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

pub use input::{Format, InputOptions};
pub use matching::Summary;
use matching::{Action, Matching, Outcome};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sort::Sorter;
use steps::Steps;

use crate::error::{Error, Result, refuse};
use crate::rules::partition::Partition;
use crate::snapshot::Keys;
use crate::{Snapshot, Table, Transaction, Value};

/// Changes that are gathered first, and then applied in one transaction.
///
/// The last change to a key wins. A key is unique in the whole table, so an upsert may move a row
/// to another partition, and replaces all rows with that key if there are several.
pub struct Merge {
    table: Table,
    keys: Keys,
    spill: Spill,
    matching: Matching,
    /// Whether some change needs the values of the row that it replaces.
    has_patches: bool,
    rejected: u64,
    missing: BTreeSet<String>,
}

/// How much memory a merge sorts in, and where it puts the rest.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Spill {
    /// In bytes. The default is 256 MiB.
    pub memory: usize,
    /// The default is the system's directory for temporary files.
    pub directory: PathBuf,
}

impl Default for Spill {
    fn default() -> Self {
        Self { memory: 256 << 20, directory: std::env::temp_dir() }
    }
}

impl Spill {
    /// The first sort overlaps with the list of keys, and then with the second sort.
    fn half(&self) -> usize {
        self.memory / 2
    }

    fn sorter(&self) -> Sorter {
        Sorter::new(self.half(), self.directory.clone())
    }

    fn failed(&self, error: std::io::Error) -> Error {
        Error::storage(format!("a spill file in {}", self.directory.display()), error)
    }
}

/// How far [`Merge::apply`] has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress {
    /// This many of the table's rows were searched for the changed keys.
    Searched(u64),
    /// Inserts and deletes are being written.
    #[non_exhaustive]
    Written {
        /// How many have been.
        done: u64,
        /// How many there are.
        total: u64,
    },
}

impl Merge {
    /// A merge into this table, whose rows are told apart by the `key` columns.
    pub fn new(table: &Table, key: &[impl AsRef<str>], spill: Spill) -> Result<Self> {
        table.check_writable()?;
        Ok(Self {
            table: table.clone(),
            keys: Keys::new(table, key, spill.half())?,
            matching: Matching::new(&spill),
            spill,
            has_patches: false,
            rejected: 0,
            missing: BTreeSet::new(),
        })
    }

    /// Adds or replaces the row with this row's key. It has a value for each of [`Table::columns`].
    pub fn upsert(&mut self, row: &[Value]) -> Result<()> {
        if row.len() != self.table.columns.len() {
            refuse!("got a row of {} values for {} columns", row.len(), self.table.columns.len());
        }
        self.table.columns.iter().zip(row).try_for_each(|(column, value)| column.check(value))?;
        Partition::new(self.table.partition_columns(), &row[self.table.stored..])?;
        let key: Vec<_> = self.keys.places.iter().map(|place| row[*place].clone()).collect();
        self.add(&key, Action::Upsert, &encode(&row)?)
    }

    /// Deletes the row with these values in the key columns, if there is one.
    pub fn delete(&mut self, key: &[Value]) -> Result<()> {
        self.add(key, Action::Delete, &[])
    }

    /// Changes just the columns for which the row has a value. These were checked.
    fn patch(&mut self, key: &[Value], row: &[Option<Value>]) -> Result<()> {
        self.has_patches = true;
        self.add(key, Action::Patch, &encode(&row)?)
    }

    fn add(&mut self, key: &[Value], action: Action, row: &[u8]) -> Result<()> {
        self.matching.add_change(&self.keys.add(&self.table, key)?, action, row)
    }

    /// Whether there is nothing to apply.
    pub fn is_empty(&self) -> bool {
        self.matching.changes == 0
    }

    /// The columns that some input lacked altogether, so that its rows set them to null.
    pub fn missing_columns(&self) -> impl Iterator<Item = &str> {
        self.missing.iter().map(String::as_str)
    }

    /// Counts what [`apply`](Self::apply) would do to the table as it is in this snapshot.
    pub fn dry_run(
        self,
        snapshot: &Snapshot,
        mut progress: impl FnMut(Progress),
    ) -> Result<Summary> {
        let searched = |rows| {
            progress(Progress::Searched(rows));
            Ok(())
        };
        self.resolve(snapshot, searched, |_| Ok(()))
    }

    /// Writes the changes into a transaction that has none yet. The caller commits it.
    pub fn apply(
        self,
        transaction: &mut Transaction,
        mut progress: impl FnMut(Progress),
    ) -> Result<Summary> {
        transaction.merge_key = Some(self.keys.stored_places(&self.table));
        let mut steps = Steps::new(transaction, &self.spill);
        let searched = |rows| transaction.check().map(|()| progress(Progress::Searched(rows)));
        let summary =
            self.resolve(&transaction.snapshot(), searched, |outcome| steps.add(outcome))?;
        steps.run(transaction, &mut progress).map(|()| summary)
    }

    /// Finds the changed keys in the table, and hands on what each comes to.
    fn resolve(
        self,
        snapshot: &Snapshot,
        searched: impl FnMut(u64) -> Result<()>,
        take: impl FnMut(Outcome<'_>) -> Result<()>,
    ) -> Result<Summary> {
        let table = snapshot.table();
        if (&table.columns, table.stored) != (&self.table.columns, self.table.stored) {
            return Err(Error::Aborted("the table's columns changed during the merge".into()));
        }
        let mut matching = self.matching;
        snapshot.search(&self.keys, self.has_patches, |row| matching.add_row(row), searched)?;
        drop(self.keys);
        Ok(Summary { rejected: self.rejected, ..matching.finish(snapshot, take)? })
    }
}

/// These bytes never outlive the process, so they have no version.
const BINCODE: bincode::config::Configuration = bincode::config::standard();

fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    bincode::serde::encode_to_vec(value, BINCODE).map_err(unencodable)
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let decoded = bincode::serde::decode_from_slice(bytes, BINCODE);
    decoded.map(|(value, _)| value).map_err(|error| Error::unreadable("a spill file", error))
}

fn unencodable(error: impl fmt::Display) -> Error {
    Error::Invalid(format!("cannot hold the row for sorting: {error}"))
}

impl fmt::Debug for Merge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Merge").field("changes", &self.matching.changes).finish_non_exhaustive()
    }
}
