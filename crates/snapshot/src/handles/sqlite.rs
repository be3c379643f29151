//! Handles in a SQLite file, for processes on one machine.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use rusqlite::{Connection, ErrorCode, OptionalExtension};

use super::row::{self, Row};
use super::{Change, Failure, Handles, Key, Versioned};
use crate::Error;
use crate::protocol::Version;

pub(super) struct Sqlite {
    path: PathBuf,
    connection: Arc<Mutex<Option<Connection>>>,
}

impl Sqlite {
    pub(super) fn open(path: &str) -> Result<Self, Error> {
        // An absolute path also keeps SQLite from reading `:memory:` or `file:` into it.
        let path = std::path::absolute(path.strip_prefix("//").unwrap_or(path))
            .map_err(|error| Error::Url { reason: format!("write sqlite:PATH ({error})") })?;
        Ok(Self { path, connection: Arc::default() })
    }

    /// Only a write creates the file or the table: looking into the wrong place leaves no trace.
    fn is_absent(&self) -> bool {
        matches!(self.path.try_exists(), Ok(false))
    }

    async fn with_connection<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Failure> {
        let (path, slot) = (self.path.clone(), self.connection.clone());
        let task = tokio::task::spawn_blocking(move || {
            let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
            let connection = slot.take().map_or_else(|| connect(&path), Ok)?;
            Ok(work(slot.insert(connection))?)
        });
        task.await.map_err(Failure::permanent)?
    }
}

fn connect(path: &Path) -> Result<Connection, Failure> {
    if let Some(directory) = path.parent() {
        std::fs::create_dir_all(directory).map_err(Failure::permanent)?;
    }
    let connection = Connection::open(path)?;
    connection.busy_timeout(Duration::from_secs(1))?;
    // The old file goes right after a swap, so a power cut must not undo the swap.
    connection.pragma_update(None, "synchronous", "FULL")?;
    Ok(connection)
}

fn has_table(connection: &Connection) -> rusqlite::Result<bool> {
    connection.table_exists(None, "braidstream_snapshot_handles")
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        use ErrorCode::{DatabaseBusy, DatabaseLocked, FileLockingProtocolFailed};
        let code = error.sqlite_error_code();
        let is_transient =
            matches!(code, Some(DatabaseBusy | DatabaseLocked | FileLockingProtocolFailed));
        // Its source would only say the same again.
        Self { cause: error.to_string().into(), is_transient }
    }
}

#[async_trait]
impl Handles for Sqlite {
    async fn read(&self, key: &Key) -> Result<Versioned, Failure> {
        if self.is_absent() {
            return Ok(Versioned::default());
        }
        let path = key.to_string();
        let read = move |connection: &Connection| {
            if !has_table(connection)? {
                return Ok(None);
            }
            let columns = |row: &rusqlite::Row<'_>| {
                let (data, stamp, drops, format) = row.try_into()?;
                Ok(Row { data, stamp, drops, format })
            };
            connection.query_row(row::READ, [path], columns).optional()
        };
        self.with_connection(read).await?.map_or(Ok(Versioned::default()), Row::into_versioned)
    }

    async fn write(
        &self,
        key: &Key,
        expected: Version,
        change: Change<'_>,
    ) -> Result<bool, Failure> {
        let Row { data, stamp, drops, .. } = Row::after(expected, change)?;
        let values = (key.to_string(), data, stamp, drops);
        let write = |connection: &Connection| {
            if !has_table(connection)? {
                connection.pragma_update(None, "journal_mode", "WAL")?;
                connection.execute_batch(row::CREATE)?;
            }
            connection.execute(row::WRITE, values)
        };
        Ok(self.with_connection(write).await? == 1)
    }

    async fn ids(&self, directory: &str) -> Result<Vec<String>, Failure> {
        if self.is_absent() {
            return Ok(Vec::new());
        }
        let prefix = format!("{directory}/");
        self.with_connection(move |connection| {
            if !has_table(connection)? {
                return Ok(Vec::new());
            }
            let mut statement = connection.prepare(row::PATHS)?;
            let ids = statement
                .query_map([&prefix], |row| Ok(row::id_in(&row.get::<_, String>(0)?, &prefix)))?;
            ids.filter_map(Result::transpose).collect()
        })
        .await
    }
}

impl fmt::Display for Sqlite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sqlite:{}", self.path.display())
    }
}
