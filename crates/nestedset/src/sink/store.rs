//! The sink's own two tables: the log, and the offsets.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::catalog::Carried;
use super::entries;
use crate::database::{Column, Connection, SqlTable};
use crate::gate::{Entry, Logged, Memory};
use crate::message::ColumnType;
use crate::{Error, Value};

/// Format 1 lacks some fields, and is read as it is.
pub(super) const FORMAT: u64 = 2;
/// How many log entries are encoded at a time.
const CHUNK: usize = 4096;

/// The rows of the offset table that are not streams, whose names get a prefix.
const COMMIT: &str = "commit";
const LOG: &str = "log";
const TREE: &str = "tree";
const STREAM: &str = "stream ";
const TRANSACTIONS: &str = "transactions ";

/// Where a stream goes on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Cursor {
    pub(crate) next: u64,
    /// What lets the input tell that it is still the same stream.
    pub(crate) identity: String,
}

/// The `detail` of the commit row.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct State<M = Memory, C = Carried> {
    pub(super) format: u64,
    /// Tells a sink whether a commit of unknown outcome was its own.
    pub(super) writer: u64,
    pub(super) columns: C,
    pub(super) stream: M,
    /// How many entries the log has. If scopes are published one by one, their numbers have holes.
    #[serde(default)]
    pub(super) entries: Option<usize>,
    /// Whether a rebuild has begun, and has not been committed.
    #[serde(default)]
    pub(super) is_rebuilding: bool,
}

#[derive(Debug, Default)]
pub(super) struct Offsets {
    /// Rises with every commit.
    pub(super) commit: i64,
    pub(super) state: State,
    /// The entries of the log up to this one are in the tree.
    pub(super) applied: u64,
    pub(super) streams: BTreeMap<String, Cursor>,
}

#[derive(Debug)]
pub(super) struct Store {
    tree: String,
    log: String,
    offsets: String,
}

fn columns(names: &[(&str, ColumnType)]) -> Vec<Column> {
    let column = |&(name, kind): &(&str, _)| Column {
        name: name.into(),
        column_type: Some(kind),
        is_key: false,
        is_nullable: false,
    };
    names.iter().map(column).collect()
}

const LOG_COLUMNS: [(&str, ColumnType); 3] =
    [("log_id", ColumnType::BigInt), ("operation", ColumnType::Text), ("data", ColumnType::Text)];
const OFFSET_COLUMNS: [(&str, ColumnType); 3] =
    [("name", ColumnType::Text), ("value", ColumnType::BigInt), ("detail", ColumnType::Text)];

impl Store {
    pub(super) fn of(tree: &str) -> Self {
        Self {
            tree: tree.to_owned(),
            log: format!("{tree}_log"),
            offsets: format!("{tree}_log_offset"),
        }
    }

    /// `first_commit` must lie above the commits of any earlier table of this name.
    pub(super) fn create(
        &self,
        connection: &mut dyn Connection,
        first_commit: i64,
    ) -> Result<(), Error> {
        let dialect = connection.dialect();
        for (name, wanted) in [(&self.offsets, OFFSET_COLUMNS), (&self.log, LOG_COLUMNS)] {
            let table = SqlTable::describe(connection, name)?;
            if !table.exists() {
                let [key, second, third] =
                    wanted.map(|(name, kind)| format!("{name} {}", (dialect.type_name)(kind)));
                let name = (dialect.quote_table)(name);
                connection.execute(&format!(
                    "CREATE TABLE {name} ({key} PRIMARY KEY, {second} NOT NULL, {third} NOT NULL)"
                ))?;
            } else if wanted.iter().any(|(column, _)| table.column(column).is_none()) {
                return Err(damaged(
                    name,
                    "it belongs to something else; rename it, or name the table otherwise",
                ));
            }
        }
        if self.rows(connection, "LIMIT 1")?.is_empty() {
            let state: State = State { format: FORMAT, ..State::default() };
            self.put(connection, &[(COMMIT, first_commit, &json!(state).to_string())])?;
        }
        Ok(())
    }

    pub(super) fn offsets(&self, connection: &mut dyn Connection) -> Result<Offsets, Error> {
        let (mut offsets, mut pages) = (Offsets::default(), Vec::new());
        for (name, value, detail) in self.rows(connection, "ORDER BY value")? {
            if let Some(stream) = name.strip_prefix(STREAM) {
                offsets
                    .streams
                    .insert(stream.into(), Cursor { next: value as u64, identity: detail });
            } else if name.starts_with(TRANSACTIONS) {
                pages.push(detail);
            } else if name == LOG {
                offsets.applied = value as u64;
            } else if name == COMMIT {
                (offsets.commit, offsets.state) = (value, self.state(&detail)?);
            }
        }
        if offsets.state.format == 0 {
            return Err(damaged(
                &self.offsets,
                "its commit row is missing; drop it and the log to start over",
            ));
        }
        let pages: Result<Vec<_>, _> =
            pages.iter().map(|page| serde_json::from_str(page)).collect();
        offsets.state.stream.replays.restore_pages(pages.map_err(|error| {
            let problem = format!("a row of transactions is damaged ({error}); delete that row");
            damaged(&self.offsets, problem)
        })?);
        Ok(offsets)
    }

    fn state(&self, detail: &str) -> Result<State, Error> {
        let unreadable = |error| {
            damaged(
                &self.offsets,
                format!("its commit row is damaged ({error}); drop it and the log to start over"),
            )
        };
        let json: Json = serde_json::from_str(detail).map_err(unreadable)?;
        if let Some(newer) = json["format"].as_u64().filter(|&format| format > FORMAT) {
            return Err(damaged(
                &self.offsets,
                format!("it has format {newer}, and this version reads {FORMAT}; upgrade"),
            ));
        }
        serde_json::from_value(json).map_err(unreadable)
    }

    /// The entries after `applied`, in order and with their numbers. There must be `expected`.
    pub(super) fn log(
        &self,
        connection: &mut dyn Connection,
        applied: u64,
        expected: Option<usize>,
    ) -> Result<Vec<(u64, Logged)>, Error> {
        let filter = format!("WHERE log_id > {applied} ORDER BY log_id");
        let (mut log, mut rows) = (Vec::new(), 0);
        connection.scan(&self.log, &columns(&LOG_COLUMNS), &filter, &[], &mut |row| {
            let number = row[0].as_integer().map(|number| number as u64);
            log.extend(number.zip(entries::decode(&row[1].to_string(), &row[2].to_string())));
            rows += 1;
        })?;
        let without_holes = log.last().map_or(0, |(last, _)| (last - applied) as usize);
        if log.len() != rows || rows != expected.unwrap_or(without_holes) {
            let problem = "an entry is missing or damaged; rebuild the tree";
            return Err(damaged(&self.log, problem));
        }
        Ok(log)
    }

    /// The first write of a commit. It fails if anyone else has committed since `previous`.
    pub(super) fn claim(
        &self,
        connection: &mut dyn Connection,
        previous: i64,
        state: &State<impl Serialize, impl Serialize>,
    ) -> Result<(), Error> {
        let state = json!(state).to_string();
        let table = (connection.dialect().quote_table)(&self.offsets);
        let sql = format!(
            "UPDATE {table} SET value = value + 1, detail = $1 WHERE name = '{COMMIT}' AND value = $2"
        );
        match connection.execute_each(&sql, &[vec![&Value::Text(state), &Value::Int(previous)]])? {
            1 => Ok(()),
            _ => Err(Error::Superseded(self.tree.clone())),
        }
    }

    pub(super) fn append<'a>(
        &self,
        connection: &mut dyn Connection,
        entries: impl Iterator<Item = &'a Entry>,
    ) -> Result<(), Error> {
        let table = (connection.dialect().quote_table)(&self.log);
        let sql = format!("INSERT INTO {table} (log_id, operation, data) VALUES ($1, $2, $3)");
        let mut rows = entries.map(entries::encode).peekable();
        while rows.peek().is_some() {
            let chunk: Vec<_> = rows.by_ref().take(CHUNK).collect();
            connection.execute_each(&sql, &Vec::from_iter(chunk.iter().map(Vec::from_iter)))?;
        }
        Ok(())
    }

    /// Records that commit `commit` has put the log up to `applied` into the tree, and the entries
    /// with the numbers `beyond`.
    pub(super) fn publish(
        &self,
        connection: &mut dyn Connection,
        commit: i64,
        applied: u64,
        beyond: impl Iterator<Item = u64>,
    ) -> Result<(), Error> {
        let table = (connection.dialect().quote_table)(&self.log);
        connection.execute(&format!("DELETE FROM {table} WHERE log_id <= {applied}"))?;
        let numbers: Vec<_> = beyond.map(|number| Value::Int(number as i64)).collect();
        let runs: Vec<_> = numbers.iter().map(|number| vec![number]).collect();
        connection.execute_each(&format!("DELETE FROM {table} WHERE log_id = $1"), &runs)?;
        self.put(connection, &[(LOG, applied as i64, ""), (TREE, commit, "")])?;
        connection.notify(&self.tree)
    }

    /// Makes the stored pages of transactions, which have the numbers `stored`, those of `memory`.
    pub(super) fn remember(
        &self,
        connection: &mut dyn Connection,
        stored: &Range<u64>,
        memory: &Memory,
    ) -> Result<(), Error> {
        let Range { start, end } = memory.replays.page_numbers();
        if start > stored.start {
            let table = (connection.dialect().quote_table)(&self.offsets);
            connection.execute(&format!(
                "DELETE FROM {table} WHERE name LIKE '{TRANSACTIONS}%' AND value < {start}"
            ))?;
        }
        (start.max(stored.end)..end).try_for_each(|number| {
            let page = json!(memory.replays.page(number)).to_string();
            self.put(connection, &[(&format!("{TRANSACTIONS}{number}"), number as i64, &page)])
        })
    }

    pub(super) fn set_cursor(
        &self,
        connection: &mut dyn Connection,
        stream: &str,
        cursor: &Cursor,
    ) -> Result<(), Error> {
        self.put(
            connection,
            &[(&format!("{STREAM}{stream}"), cursor.next as i64, &cursor.identity)],
        )
    }

    pub(super) fn clear_log(&self, connection: &mut dyn Connection) -> Result<(), Error> {
        let log = (connection.dialect().quote_table)(&self.log);
        connection.execute(&format!("DELETE FROM {log}"))
    }

    /// Forgets the log, the transactions and where every stream stands.
    pub(super) fn forget(&self, connection: &mut dyn Connection) -> Result<(), Error> {
        self.clear_log(connection)?;
        let offsets = (connection.dialect().quote_table)(&self.offsets);
        connection.execute(&format!(
            "DELETE FROM {offsets} WHERE name LIKE '{STREAM}%' OR name LIKE '{TRANSACTIONS}%'"
        ))
    }

    fn exists(&self, connection: &mut dyn Connection) -> Result<bool, Error> {
        Ok(connection.columns(&self.offsets)?.iter().any(|column| column.name == "detail"))
    }

    fn rows(
        &self,
        connection: &mut dyn Connection,
        filter: &str,
    ) -> Result<Vec<(String, i64, String)>, Error> {
        let mut rows = Vec::new();
        connection.scan(&self.offsets, &columns(&OFFSET_COLUMNS), filter, &[], &mut |row| {
            rows.push((row[0].to_string(), row[1].as_integer().unwrap_or(0), row[2].to_string()));
        })?;
        Ok(rows)
    }

    fn put(
        &self,
        connection: &mut dyn Connection,
        rows: &[(&str, i64, &str)],
    ) -> Result<(), Error> {
        let table = (connection.dialect().quote_table)(&self.offsets);
        let sql = format!(
            "INSERT INTO {table} (name, value, detail) VALUES ($1, $2, $3) \
             ON CONFLICT (name) DO UPDATE SET value = excluded.value, detail = excluded.detail"
        );
        let rows: Vec<[Value; 3]> =
            rows.iter().map(|&(a, b, c)| [a.into(), b.into(), c.into()]).collect();
        connection
            .execute_each(&sql, &rows.iter().map(Vec::from_iter).collect::<Vec<_>>())
            .map(drop)
    }
}

/// The number of the commit that last changed the tree, if a sink keeps this table.
pub(crate) fn tree_version(
    connection: &mut dyn Connection,
    table: &str,
) -> Result<Option<i64>, Error> {
    let store = Store::of(table);
    if !store.exists(connection)? {
        return Ok(None);
    }
    Ok(store.rows(connection, &format!("WHERE name = '{TREE}'"))?.first().map(|row| row.1))
}

/// Refuses an edit while a sink holds the table, and fences out one that is just starting.
pub(crate) fn note_edit(connection: &mut dyn Connection, table: &str) -> Result<(), Error> {
    let store = Store::of(table);
    if !store.exists(connection)? {
        return Ok(());
    }
    if !connection.try_lock_sink(table)? {
        return Err(Error::Locked(table.to_owned()));
    }
    connection.unlock_sink(table)?;
    let Offsets { commit, state, .. } = store.offsets(connection)?;
    store.claim(connection, commit, &State { writer: 0, ..state })?;
    store.put(connection, &[(TREE, commit + 1, "")])
}

fn damaged(table: &str, problem: impl Into<String>) -> Error {
    Error::State { table: table.to_owned(), problem: problem.into() }
}
