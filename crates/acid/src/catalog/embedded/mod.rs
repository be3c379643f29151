//! A catalog in SQLite, with a locked file for each table's write lock.
//!
//! The operating system frees that lock when its holder dies, so there are no heartbeats, and
//! whoever gets the lock knows that any write that is still open will never commit.
//!
//! It records each committed layer with the sizes of its files, so that a lost one is noticed.

mod compactor;
mod definition;
mod leases;
mod rewrite;
mod write;

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use compactor::Compactor;
use definition::Definition;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};
use write::Write;

use super::{Backend, Compacted, Options, Session};
use crate::directory::Directory;
use crate::error::{Error, Result, refuse};
use crate::rules::layout::{Content, delta_name};
use crate::rules::partition::Partition;
use crate::snapshot::sources::{self, Manifest};
use crate::{Compaction, Snapshot, Table, TableName, ValidWriteIds};

/// Each leads to the next version, from an empty file. The first write applies those that are due.
const MIGRATIONS: [&str; 2] = [
    "
    CREATE TABLE tables (
        name TEXT PRIMARY KEY,
        definition TEXT NOT NULL,
        warehouse TEXT, -- null if the catalog is inside it, so that the two can be moved
        last_write_id INTEGER NOT NULL DEFAULT 0);
    CREATE TABLE partitions (
        table_name TEXT NOT NULL, texts TEXT NOT NULL, PRIMARY KEY (table_name, texts));
    CREATE TABLE uncommitted (
        table_name TEXT NOT NULL, write_id INTEGER NOT NULL, aborted INTEGER NOT NULL DEFAULT 0,
        PRIMARY KEY (table_name, write_id));",
    "
    -- It counts compactions, and is null until the table's layers are recorded.
    ALTER TABLE tables ADD COLUMN generation INTEGER;
    CREATE TABLE layers (
        table_name TEXT NOT NULL, partition TEXT NOT NULL, name TEXT NOT NULL, files TEXT NOT NULL,
        retired INTEGER, -- the first generation without it
        PRIMARY KEY (table_name, partition, name)) WITHOUT ROWID;",
];

/// Directories of the catalog, with lock files for each table.
const WRITERS: &str = "locks";
const COMPACTORS: &str = "compactors";
const READERS: &str = "readers";

type Fault = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone, Debug)]
pub(super) struct Embedded {
    home: PathBuf,
    warehouse: Directory,
    /// The warehouse's URL, unless the catalog is inside it.
    apart: Option<String>,
}

/// A table's row in the catalog.
struct Entry {
    table: Table,
    last_write_id: i64,
    generation: Option<i64>,
}

impl Embedded {
    pub(super) fn new(warehouse: &str, home: Option<&Path>) -> Result<Self> {
        let warehouse = Directory::open(warehouse)?;
        let inside = warehouse.local().map(|local| local.join("_catalog"));
        let Some(home) = home.map(Path::to_owned).or(inside.clone()) else {
            refuse!(
                "{warehouse} is not local; give a local directory for its catalog, or use a metastore"
            );
        };
        let apart = (inside != std::path::absolute(&home).ok()).then(|| warehouse.to_string());
        Ok(Self { home, warehouse, apart })
    }

    fn file(&self) -> PathBuf {
        self.home.join("catalog.sqlite")
    }

    fn root(&self, name: &TableName) -> Result<Directory> {
        self.warehouse.join(&format!("{}.db/{}", name.database, name.table))
    }

    fn failed(&self, fault: impl Into<Fault>) -> Error {
        match fault.into().downcast() {
            Ok(ours) => *ours,
            Err(other) => Error::catalog(self.file().display(), other),
        }
    }

    /// Runs one SQLite transaction.
    fn with_database<T>(
        &self,
        writes: bool,
        work: impl FnOnce(&Connection) -> Result<T, Fault>,
    ) -> Result<T> {
        let run = || {
            let mut database = Connection::open(self.file())?;
            database.busy_timeout(Duration::from_secs(120))?;
            // Deleting the journal is what commits, so its directory must be flushed too.
            database.pragma_update(None, "synchronous", "EXTRA")?;
            let database = database.transaction_with_behavior(match writes {
                true => TransactionBehavior::Immediate,
                false => TransactionBehavior::Deferred,
            })?;
            match MIGRATIONS.get(version(&database)?..) {
                Some(due @ [_, ..]) if writes => {
                    database.execute_batch(&due.concat())?;
                    database.pragma_update(None, "user_version", MIGRATIONS.len())?;
                }
                Some(_) => {}
                None => {
                    return Err(format!(
                        "it has format {}; upgrade braidstream",
                        version(&database)?
                    )
                    .into());
                }
            }
            let outcome = work(&database)?;
            database.commit()?;
            Ok(outcome)
        };
        run().map_err(|fault: Fault| self.failed(fault))
    }

    fn entry(&self, name: &TableName) -> Result<Entry> {
        if !self.file().try_exists().map_err(|error| self.failed(error))? {
            return Err(Error::NoSuchTable(name.clone()));
        }
        self.with_database(false, |database| self.entry_in(database, name))
    }

    fn entry_in(&self, database: &Connection, name: &TableName) -> Result<Entry, Fault> {
        let generation = match version(database)? {
            0 => return Err(Error::NoSuchTable(name.clone()).into()),
            1 => "NULL",
            _ => "generation",
        };
        let sql = format!(
            "SELECT definition, warehouse, last_write_id, {generation} FROM tables WHERE name = ?"
        );
        let found =
            database.query_row(&sql, [name.to_string()], |row| row.try_into()).optional()?;
        let (definition, apart, last_write_id, generation): (String, Option<String>, _, _) =
            found.ok_or_else(|| Error::NoSuchTable(name.clone()))?;
        if apart != self.apart {
            let warehouse = apart.as_deref().unwrap_or("the directory around this catalog");
            return Err(format!("table {name} was created in {warehouse}").into());
        }
        let table = serde_json::from_str::<Definition>(&definition)?.into_table()?;
        Ok(Entry { table, last_write_id, generation })
    }

    /// The table as it is now, with a lease on its files.
    fn snapshot(&self, name: &TableName) -> Result<Snapshot> {
        loop {
            let generation = self.entry(name)?.generation;
            let lease = leases::take(&self.place(READERS, name), generation.unwrap_or(0))
                .map_err(|error| self.failed(error))?;
            let snapshot = self.with_database(false, |database| {
                let entry = self.entry_in(database, name)?;
                (entry.generation == generation)
                    .then(|| self.load(database, name, entry))
                    .transpose()
            })?;
            if let Some(mut snapshot) = snapshot {
                snapshot.lease = Some(Box::new(lease));
                return Ok(snapshot);
            }
        }
    }

    fn load(
        &self,
        database: &Connection,
        name: &TableName,
        entry: Entry,
    ) -> Result<Snapshot, Fault> {
        let (key, root, mut partitions) = (name.to_string(), self.root(name)?, Vec::new());
        let mut query = database.prepare("SELECT texts FROM partitions WHERE table_name = ?")?;
        for texts in query.query_map([&key], |row| row.get::<_, String>(0))? {
            let texts = serde_json::from_str(&texts?)?;
            let Partition { name: path, texts } =
                Partition::from_texts(entry.table.partition_columns(), texts);
            partitions.push((texts, root.join(&path)?));
        }
        let (open, aborted) =
            (uncommitted(database, name, false)?, uncommitted(database, name, true)?);
        let valid = ValidWriteIds::new(entry.last_write_id, open, aborted);
        let mut snapshot = Snapshot::new(entry.table, valid.into(), partitions)?;
        if entry.generation.is_some() {
            let mut manifests: HashMap<String, Manifest> = HashMap::new();
            let sql = "SELECT partition, name, files FROM layers WHERE table_name = ? AND retired IS NULL";
            for row in database.prepare(sql)?.query_map([&key], |row| row.try_into())? {
                let (partition, layer, files): (_, _, String) = row?;
                manifests
                    .entry(partition)
                    .or_default()
                    .insert(layer, serde_json::from_str(&files)?);
            }
            for part in &mut snapshot.parts {
                part.manifest = Some(manifests.remove(&part.partition.name).unwrap_or_default());
            }
        }
        Ok(snapshot)
    }

    /// Records the layers of a table from version 1, as they are. The caller has the write lock.
    fn adopt(&self, name: &TableName) -> Result<()> {
        if self.entry(name)?.generation.is_some() {
            return Ok(());
        }
        let (snapshot, mut layers) = (self.snapshot(name)?, Vec::new());
        for part in &snapshot.parts {
            for layer in snapshot.files(part)?.layers {
                let sizes = sources::sizes(&part.directory.join(&layer.name)?)?;
                layers.push((&part.partition.name, layer.name, sizes));
            }
        }
        self.with_database(true, |database| {
            database
                .execute("UPDATE tables SET generation = 0 WHERE name = ?", [name.to_string()])?;
            layers.iter().try_for_each(|(partition, layer, sizes)| {
                record_layer(database, name, partition, layer, sizes)
            })
        })
    }

    /// Two whole names would be too long for one file name.
    fn place(&self, directory: &str, name: &TableName) -> PathBuf {
        self.home.join(directory).join(&name.database).join(&name.table)
    }

    fn lock(&self, directory: &str, name: &TableName, options: &Options) -> Result<fs::File> {
        let place = self.place(directory, name);
        let file = (place.parent().map_or(Ok(()), fs::create_dir_all))
            .and_then(|()| fs::File::create(place))
            .map_err(|error| self.failed(error))?;
        options.await_lock(name, Instant::now(), || match file.try_lock() {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(self.failed(error)),
        })?;
        Ok(file)
    }
}

fn version(database: &Connection) -> rusqlite::Result<usize> {
    database.pragma_query_value(None, "user_version", |row| row.get(0))
}

fn record_layer(
    database: &Connection,
    name: &TableName,
    partition: &str,
    layer: &str,
    sizes: &BTreeMap<String, u64>,
) -> Result<(), Fault> {
    let row = params![name.to_string(), partition, layer, serde_json::to_string(sizes)?];
    database.prepare_cached("INSERT INTO layers VALUES (?, ?, ?, ?, NULL)")?.execute(row)?;
    Ok(())
}

fn uncommitted(
    database: &Connection,
    name: &TableName,
    aborted: bool,
) -> rusqlite::Result<Vec<i64>> {
    database
        .prepare("SELECT write_id FROM uncommitted WHERE table_name = ? AND aborted = ?")?
        .query_map(params![name.to_string(), aborted], |row| row.get(0))?
        .collect()
}

impl Backend for Embedded {
    fn create_table(&self, name: &TableName, table: &Table) -> Result<()> {
        let (key, root) = (name.to_string(), self.root(name)?);
        let occupied = !root.files()?.is_empty();
        fs::create_dir_all(&self.home).map_err(|error| self.failed(error))?;
        self.with_database(true, |database| {
            let definition = serde_json::to_string(&Definition::of(table))?;
            let sql = "INSERT OR IGNORE INTO tables (name, definition, warehouse, generation)
                       VALUES (?, ?, ?, 0)";
            if database.execute(sql, params![key, definition, self.apart])? == 0 {
                return Err(Error::TableExists(name.clone()).into());
            }
            if occupied {
                let reason =
                    format!("{root} already holds files; move them, or choose another name");
                return Err(Error::Invalid(reason).into());
            }
            if table.partition_columns().is_empty() {
                database.execute("INSERT INTO partitions VALUES (?, '[]')", [&key])?;
            }
            Ok(root.local().map_or(Ok(()), fs::create_dir_all)?)
        })
    }

    fn table(&self, name: &TableName) -> Result<Table> {
        Ok(self.entry(name)?.table)
    }

    fn location(&self, name: &TableName) -> Result<String> {
        self.table(name)?;
        Ok(self.root(name)?.to_string())
    }

    fn read(&self, name: &TableName, _: &Options) -> Result<Snapshot> {
        self.snapshot(name)
    }

    fn begin(&self, name: &TableName, options: &Options) -> Result<(Snapshot, Box<dyn Session>)> {
        self.table(name)?;
        let lock = self.lock(WRITERS, name, options)?;
        self.adopt(name)?;
        let snapshot = self.snapshot(name)?;
        for dead in self.with_database(false, |database| Ok(uncommitted(database, name, false)?))? {
            for part in &snapshot.parts {
                for content in [Content::Inserts, Content::Deletes] {
                    part.directory.join(&delta_name(content, dead))?.remove()?;
                }
            }
        }
        let write_id = self.with_database(true, |database| {
            let key = name.to_string();
            // An aborted id is kept for good: an upload of its dead writer may yet arrive.
            database.execute("UPDATE uncommitted SET aborted = 1 WHERE table_name = ?", [&key])?;
            let sql = "UPDATE tables SET last_write_id = last_write_id + 1 WHERE name = ?
                       RETURNING last_write_id";
            let write_id: i64 = database.query_row(sql, [&key], |row| row.get(0))?;
            database.execute("INSERT INTO uncommitted VALUES (?, ?, 0)", params![key, write_id])?;
            Ok(write_id)
        })?;
        let write = Write {
            catalog: self.clone(),
            name: name.clone(),
            write_id,
            partitions: Vec::new(),
            _lock: lock,
        };
        Ok((snapshot, Box::new(write)))
    }

    fn compact(
        &self,
        name: &TableName,
        kind: Compaction,
        partitions: &[(&str, &str)],
        options: &Options,
    ) -> Result<Compacted> {
        Compactor { catalog: self, name, options }.compact(kind, partitions)
    }

    fn compact_if_due(&self, name: &TableName, options: &Options) -> Result<()> {
        Compactor { catalog: self, name, options }.compact_if_due()
    }
}
