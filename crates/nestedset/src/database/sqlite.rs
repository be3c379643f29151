use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{ErrorCode, OpenFlags, OptionalExtension, params_from_iter};

use super::{Access, Column, Connection, Dialect, quote};
use crate::message::ColumnType;
use crate::{Error, Value};

const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
/// Rows are written in the order of the tree, which is all over the table's pages.
const CACHE_KIB: i64 = 32 * 1024;
/// SQLite tells nobody of a commit, so listeners look this often.
const POLL: Duration = Duration::from_millis(25);

pub(super) struct Sqlite {
    connection: rusqlite::Connection,
    path: PathBuf,
    sink_lock: Option<File>,
    data_version: i64,
}

impl Sqlite {
    pub(super) fn open(path: &Path, access: Access) -> Result<Self, Error> {
        let flags = match access {
            Access::Read => OpenFlags::SQLITE_OPEN_READ_ONLY,
            Access::Write => OpenFlags::SQLITE_OPEN_READ_WRITE,
            Access::Create => OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE,
        };
        let is_new = match std::fs::metadata(path) {
            Ok(file) => file.len() == 0,
            Err(_) if access == Access::Create => true,
            Err(error) => return Err(Error::file(path)(error)),
        };
        // An absolute path cannot be taken for a URI.
        let path = std::path::absolute(path).map_err(Error::file(path))?;
        let opened = rusqlite::Connection::open_with_flags(&path, flags).and_then(|connection| {
            connection.busy_timeout(BUSY_TIMEOUT)?;
            connection.pragma_update(None, "cache_size", -CACHE_KIB)?;
            // Then readers never wait. An existing database keeps the mode that its owner chose.
            if is_new && access == Access::Create {
                connection.pragma_update(None, "journal_mode", "WAL")?;
            }
            Ok(connection)
        });
        let connection = opened.map_err(|error| failure(&path, error))?;
        Ok(Self { connection, path, sink_lock: None, data_version: 0 })
    }

    fn run<T>(
        &self,
        work: impl FnOnce(&rusqlite::Connection) -> rusqlite::Result<T>,
    ) -> Result<T, Error> {
        work(&self.connection).map_err(|error| failure(&self.path, error))
    }

    fn has_changed(&mut self) -> Result<bool, Error> {
        let version =
            self.run(|db| db.pragma_query_value(None, "data_version", |row| row.get(0)))?;
        Ok(std::mem::replace(&mut self.data_version, version) != version)
    }
}

fn failure(path: &Path, error: rusqlite::Error) -> Error {
    let passing = [ErrorCode::DatabaseBusy, ErrorCode::DatabaseLocked];
    Error::Service {
        what: format!("SQLite failed on {}", path.display()),
        transient: error.sqlite_error_code().is_some_and(|code| passing.contains(&code)),
        source: error.to_string().into(),
    }
}

impl Connection for Sqlite {
    fn execute(&mut self, sql: &str) -> Result<(), Error> {
        self.run(|db| db.execute_batch(sql))
    }

    fn execute_each(&mut self, sql: &str, runs: &[Vec<&Value>]) -> Result<u64, Error> {
        if runs.is_empty() {
            return Ok(0);
        }
        self.run(|db| {
            let mut statement = db.prepare_cached(sql)?;
            let run = |values: &Vec<&Value>| Ok(statement.execute(parameters(values))? as u64);
            runs.iter().map(run).sum()
        })
    }

    fn scan(
        &mut self,
        table: &str,
        columns: &[Column],
        filter: &str,
        given: &[&Value],
        each: &mut dyn FnMut(Vec<Value>),
    ) -> Result<(), Error> {
        // A bare quoted name that no column has would be taken for a string.
        let names: Vec<_> = columns.iter().map(|c| format!("t.{}", quote(&c.name))).collect();
        let sql = format!("SELECT {} FROM {} t {filter}", names.join(", "), quote(table));
        let values = |row: &rusqlite::Row<'_>| {
            columns.iter().enumerate().map(|(at, c)| Ok(value(row.get_ref(at)?, c))).collect()
        };
        self.run(|db| {
            let mut statement = db.prepare_cached(&sql)?;
            statement.query_map(parameters(given), values)?.try_for_each(|row| row.map(&mut *each))
        })
    }

    fn begin(&mut self, access: Access) -> Result<(), Error> {
        self.execute(match access {
            Access::Read => "BEGIN",
            _ => "BEGIN IMMEDIATE; PRAGMA defer_foreign_keys = ON",
        })
    }

    fn tables(&mut self) -> Result<Vec<String>, Error> {
        let sql = "SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY name";
        self.run(|db| db.prepare(sql)?.query_map([], |row| row.get(0))?.collect())
    }

    fn columns(&mut self, table: &str) -> Result<Vec<Column>, Error> {
        let sql = "SELECT name, upper(type), pk = 1 AND max(pk) OVER () = 1, NOT \"notnull\" \
                   FROM pragma_table_info($1) ORDER BY cid";
        let column = |row: &rusqlite::Row<'_>| {
            let declared: String = row.get(1)?;
            let column_type = match declared.split('(').next() {
                Some("BOOL" | "BOOLEAN") => Some(ColumnType::Boolean),
                Some("DATETIME" | "TIMESTAMP") => Some(ColumnType::Timestamp),
                Some("DATE") => Some(ColumnType::Date),
                Some("TIME") => Some(ColumnType::Time),
                Some("BLOB") => Some(ColumnType::Bytes),
                Some("REAL" | "FLOAT" | "DOUBLE" | "DOUBLE PRECISION") => Some(ColumnType::Double),
                Some("NUMERIC" | "DECIMAL") => Some(ColumnType::Decimal),
                _ => declared.contains("INT").then_some(ColumnType::BigInt),
            };
            let (is_key, is_nullable) = (row.get(2)?, row.get(3)?);
            Ok(Column { name: row.get(0)?, column_type, is_key, is_nullable })
        };
        self.run(|db| db.prepare(sql)?.query_map([table], column)?.collect())
    }

    /// An index lists no columns for its expressions and its condition, so its text is searched.
    fn unique_columns(&mut self, table: &str) -> Result<Vec<String>, Error> {
        let sql = "SELECT DISTINCT c.name FROM pragma_table_info($1) c, pragma_index_list($1) i, \
                     pragma_index_info(i.name) part LEFT JOIN sqlite_master m ON m.name = i.name \
                   WHERE i.\"unique\" AND (part.name = c.name \
                     OR (part.name IS NULL OR i.partial) AND instr(lower(m.sql), lower(c.name)))";
        self.run(|db| db.prepare(sql)?.query_map([table], |row| row.get(0))?.collect())
    }

    /// With AUTOINCREMENT, the id of a removed row is not given again.
    fn next_key(&mut self, table: &str, _column: &str) -> Result<Option<Value>, Error> {
        if self.columns("sqlite_sequence")?.is_empty() {
            return Ok(None);
        }
        let sql = "SELECT seq + 1 FROM sqlite_sequence WHERE name = $1 COLLATE NOCASE";
        self.run(|db| db.query_row(sql, [table], |row| row.get(0).map(Value::Int)).optional())
    }

    fn dialect(&self) -> Dialect {
        let slot = |number| format!("${number}");
        Dialect { quote_table: quote, type_name, slot, overriding: "", is_strict: false }
    }

    /// A writing transaction has the whole database to itself.
    fn lock_writers(&mut self, _table: &str) -> Result<(), Error> {
        Ok(())
    }

    fn try_lock_sink(&mut self, table: &str) -> Result<bool, Error> {
        let mut path = self.path.canonicalize().map_err(Error::file(&self.path))?.into_os_string();
        path.push(format!("-sink-{:08x}.lock", crc32fast::hash(table.to_lowercase().as_bytes())));
        let file =
            File::options().create(true).append(true).open(&path).map_err(Error::file(&path))?;
        match file.try_lock() {
            Ok(()) => self.sink_lock = Some(file),
            Err(TryLockError::WouldBlock) => return Ok(false),
            Err(TryLockError::Error(error)) => return Err(Error::file(path)(error)),
        }
        Ok(true)
    }

    fn unlock_sink(&mut self, _table: &str) -> Result<(), Error> {
        self.sink_lock = None;
        Ok(())
    }

    fn notify(&mut self, _table: &str) -> Result<(), Error> {
        Ok(())
    }

    fn listen(&mut self, _table: &str) -> Result<(), Error> {
        self.has_changed().map(drop)
    }

    fn wait(&mut self, limit: Duration) -> Result<bool, Error> {
        for _ in 0..limit.as_millis().div_ceil(POLL.as_millis()) {
            if self.has_changed()? {
                return Ok(true);
            }
            std::thread::sleep(POLL);
        }
        Ok(false)
    }
}

fn type_name(column_type: ColumnType) -> &'static str {
    match column_type {
        ColumnType::Boolean => "BOOLEAN",
        ColumnType::SmallInt
        | ColumnType::Integer
        | ColumnType::BigInt
        | ColumnType::Microseconds => "INTEGER",
        ColumnType::Real | ColumnType::Double => "REAL",
        ColumnType::Bytes => "BLOB",
        ColumnType::Date => "DATE",
        ColumnType::Time | ColumnType::ZonedTime => "TIME",
        ColumnType::Timestamp | ColumnType::ZonedTimestamp => "TIMESTAMP",
        // Under any other name, SQLite would round a decimal to 15 digits.
        ColumnType::Decimal
        | ColumnType::Text
        | ColumnType::Interval
        | ColumnType::Uuid
        | ColumnType::Json => "TEXT",
    }
}

fn parameters(values: &[&Value]) -> impl rusqlite::Params {
    params_from_iter(values.iter().map(|value| parameter(value)))
}

fn parameter(value: &Value) -> ToSqlOutput<'_> {
    ToSqlOutput::Borrowed(match value {
        Value::Null => ValueRef::Null,
        Value::Bool(value) => ValueRef::Integer((*value).into()),
        Value::Int(number) => ValueRef::Integer(*number),
        Value::Float(number) => ValueRef::Real(*number),
        Value::Text(text) => ValueRef::Text(text.as_bytes()),
        Value::Bytes(bytes) => ValueRef::Blob(bytes),
    })
}

fn value(stored: ValueRef<'_>, column: &Column) -> Value {
    match stored {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(bit @ (0 | 1)) if column.column_type == Some(ColumnType::Boolean) => {
            Value::Bool(bit == 1)
        }
        ValueRef::Integer(number) => Value::Int(number),
        ValueRef::Real(number) => Value::Float(number),
        ValueRef::Text(text) => Value::Text(String::from_utf8_lossy(text).into_owned()),
        ValueRef::Blob(bytes) => Value::Bytes(bytes.to_vec()),
    }
}
