//! Rows in a SQLite file, which several processes on one machine may share.
//!
//! One thread owns the connection. The writes that arrive while it syncs go into the next
//! transaction together, so thousands of checkpoints cost a few syncs.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use braidstream_core::rows::{RowKey, RowKind};
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior, params};
use tokio::sync::{mpsc, oneshot};

use crate::adapters::IfAbsent;
use crate::{Adapter, Error, Stamp, Stamped, codec, keys};

/// `PRAGMA application_id`: "brdm".
const APPLICATION_ID: i32 = 0x6272_646d;
/// `PRAGMA user_version`.
const SCHEMA_VERSION: u32 = 1;
const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS metadata (
    consumer TEXT NOT NULL,
    key BLOB NOT NULL,
    stamp INTEGER NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (consumer, key)
) STRICT, WITHOUT ROWID";

/// How many requests may wait, and so how many writes may share a transaction.
const QUEUE: usize = 256;
const OPEN_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(crate) struct Sqlite {
    location: String,
    requests: mpsc::Sender<Request>,
}

type Reply<T> = oneshot::Sender<Result<T, Error>>;
/// A key, a stamp and a value.
type Stored = (Vec<u8>, i64, Vec<u8>);

#[derive(Debug)]
enum Request {
    /// The rows whose keys are between these two, both included.
    Read(String, [Vec<u8>; 2], Reply<Vec<Stored>>),
    Swap(Swap, Reply<bool>),
    Names(Reply<Vec<String>>),
}

#[derive(Debug)]
struct Swap {
    name: String,
    key: Vec<u8>,
    expected: Option<Stamp>,
    new: Option<(Stamp, Vec<u8>)>,
}

impl Sqlite {
    pub(crate) async fn open(path: &Path, if_absent: IfAbsent) -> Result<Self, Error> {
        // An absolute path is also never taken for `:memory:` or a `file:` URI.
        let path = std::path::absolute(path)
            .map_err(|_| Error::Invalid("a SQLite store needs a path: sqlite:PATH".to_owned()))?;
        let location = format!("sqlite:{}", path.display());
        let (requests, inbox) = mpsc::channel(QUEUE);
        let (opened, outcome) = oneshot::channel();
        let file = File { path, location: location.clone() };
        let refused = file.refused("cannot start its thread");
        std::thread::Builder::new()
            .name("braidstream-sqlite".to_owned())
            .spawn(move || match file.connect_patiently(if_absent) {
                Ok(connection) => {
                    let _ = opened.send(Ok(()));
                    file.serve(connection, inbox);
                }
                Err(error) => drop(opened.send(Err(error))),
            })
            .map_err(|_| refused.clone())?;
        outcome.await.map_err(|_| refused)??;
        Ok(Self { location, requests })
    }

    async fn ask<T>(&self, request: impl FnOnce(Reply<T>) -> Request) -> Result<T, Error> {
        let (reply, answer) = oneshot::channel();
        // If this fails, it drops the reply, which the next line reports.
        let _ = self.requests.send(request(reply)).await;
        answer.await.map_err(|_| Error::Refused {
            store: self.location.clone(),
            cause: "its thread has stopped".to_owned(),
        })?
    }

    async fn read(
        &self,
        name: &str,
        kind: RowKind,
        bounds: [Vec<u8>; 2],
    ) -> Result<Vec<(RowKey, Stamped)>, Error> {
        let rows = self.ask(|reply| Request::Read(name.to_owned(), bounds, reply)).await?;
        let decode = |(key, stamp, value): Stored| {
            let (key, row) = codec::decode(&self.location, kind, &key, &value)?;
            Ok((key, Stamped { row, stamp: Stamp(stamp.cast_unsigned()) }))
        };
        rows.into_iter().map(decode).collect()
    }
}

#[async_trait]
impl Adapter for Sqlite {
    fn location(&self) -> &str {
        &self.location
    }

    async fn get(&self, name: &str, key: &RowKey) -> Result<Option<Stamped>, Error> {
        let bytes = keys::encode(key);
        Ok(self.read(name, key.kind(), [bytes.clone(), bytes]).await?.pop().map(|(_, row)| row))
    }

    async fn scan(&self, name: &str, kind: RowKind) -> Result<Vec<(RowKey, Stamped)>, Error> {
        self.read(name, kind, bounds(kind)).await
    }

    async fn put(
        &self,
        name: &str,
        key: &RowKey,
        expected: Option<Stamp>,
        new: &Stamped,
    ) -> Result<bool, Error> {
        let (key, value) = codec::encode(key, &new.row)?;
        let swap = Swap { name: name.to_owned(), key, expected, new: Some((new.stamp, value)) };
        self.ask(|reply| Request::Swap(swap, reply)).await
    }

    async fn delete(&self, name: &str, key: &RowKey, expected: Stamp) -> Result<bool, Error> {
        let (name, key) = (name.to_owned(), keys::encode(key));
        let swap = Swap { name, key, expected: Some(expected), new: None };
        self.ask(|reply| Request::Swap(swap, reply)).await
    }

    async fn names(&self) -> Result<Vec<String>, Error> {
        self.ask(Request::Names).await
    }

    async fn discard_damaged(&self, name: &str, kind: RowKind) -> Result<(), Error> {
        let rows = self.ask(|reply| Request::Read(name.to_owned(), bounds(kind), reply)).await?;
        for (key, stamp, value) in rows {
            if codec::decode(&self.location, kind, &key, &value).is_err_and(|it| it.is_damage()) {
                let expected = Some(Stamp(stamp.cast_unsigned()));
                let swap = Swap { name: name.to_owned(), key, expected, new: None };
                self.ask(|reply| Request::Swap(swap, reply)).await?;
            }
        }
        Ok(())
    }
}

fn bounds(kind: RowKind) -> [Vec<u8>; 2] {
    // What follows a prefix is a protobuf tag or a hexadecimal digit, so never 0xff.
    let prefix = keys::kind_prefix(kind);
    [prefix.to_vec(), [prefix, &[0xff]].concat()]
}

/// The side of the adapter that lives on the thread.
struct File {
    path: PathBuf,
    location: String,
}

impl File {
    /// Processes that create one file at the same moment find it busy without waiting.
    fn connect_patiently(&self, if_absent: IfAbsent) -> Result<Connection, Error> {
        if if_absent == IfAbsent::Refuse && !self.path.exists() {
            return Err(Error::absent(&self.location, "the file does not exist"));
        }
        let deadline = Instant::now() + OPEN_TIMEOUT;
        loop {
            match self.connect(if_absent).map_err(|error| self.explain(&error)).flatten() {
                Err(error) if error.is_transient() && Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(fastrand::u64(5..50)));
                }
                outcome => return outcome,
            }
        }
    }

    fn connect(&self, if_absent: IfAbsent) -> rusqlite::Result<Result<Connection, Error>> {
        let flags = OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI;
        let connection = Connection::open_with_flags(&self.path, flags)?;
        // SQLite's own handler backs off to 100 ms, and starves behind a busy neighbour.
        connection.busy_handler(Some(|tries| {
            std::thread::sleep(Duration::from_millis(1));
            tries < 1_000
        }))?;
        connection.pragma_update(None, "synchronous", "FULL")?;
        // By default the handles of snapshots share the file, and may have been there first.
        let marks = "SELECT application_id, user_version,
                     (SELECT count(*) FROM sqlite_schema WHERE tbl_name NOT GLOB 'braidstream_*')
                     FROM pragma_application_id, pragma_user_version";
        let marks: (i32, u32, u32) = connection.query_row(marks, [], |row| row.try_into())?;
        match marks {
            (APPLICATION_ID, SCHEMA_VERSION, _) => {}
            (APPLICATION_ID, found, _) if found > SCHEMA_VERSION => {
                let store = self.location.clone();
                return Ok(Err(Error::Newer { store, found, supported: SCHEMA_VERSION }));
            }
            (0, 0, 0) if if_absent == IfAbsent::Create => {
                connection.pragma_update(None, "journal_mode", "WAL")?;
                connection.execute_batch(&format!(
                    "BEGIN IMMEDIATE;
                     {SCHEMA};
                     PRAGMA application_id = {APPLICATION_ID};
                     PRAGMA user_version = {SCHEMA_VERSION};
                     COMMIT"
                ))?;
            }
            (0, 0, 0) => return Ok(Err(Error::absent(&self.location, "the file holds no store"))),
            _ => return Ok(Err(self.refused("the file is another program's"))),
        }
        // A damaged page can hide rows from a range scan without any error.
        let verdict: String =
            connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        Ok(if verdict == "ok" {
            Ok(connection)
        } else {
            Err(self.damaged(verdict.replace('\n', " ")))
        })
    }

    fn serve(&self, mut connection: Connection, mut inbox: mpsc::Receiver<Request>) {
        let mut requests = Vec::new();
        while inbox.blocking_recv_many(&mut requests, QUEUE) > 0 {
            let mut swaps = Vec::new();
            for request in requests.drain(..) {
                match request {
                    Request::Read(name, bounds, reply) => {
                        let rows = read(&connection, &name, &bounds);
                        let _ = reply.send(rows.map_err(|error| self.explain(&error)));
                    }
                    Request::Names(reply) => {
                        let _ = reply.send(names(&connection).map_err(|it| self.explain(&it)));
                    }
                    Request::Swap(_, reply) if reply.is_closed() => {}
                    Request::Swap(swap, reply) => swaps.push((swap, reply)),
                }
            }
            if swaps.is_empty() {
                continue;
            }
            let outcomes = swap_all(&mut connection, swaps.iter().map(|(swap, _)| swap));
            for (index, (_, reply)) in swaps.into_iter().enumerate() {
                let outcome = outcomes.as_ref().map(|outcomes| outcomes[index]);
                let _ = reply.send(outcome.map_err(|error| self.explain(error)));
            }
        }
    }

    fn explain(&self, error: &rusqlite::Error) -> Error {
        use ErrorCode::*;

        let cause = error.to_string();
        match error.sqlite_error_code() {
            Some(DatabaseBusy | DatabaseLocked | FileLockingProtocolFailed | DiskFull) => {
                Error::Unavailable { store: self.location.clone(), cause }
            }
            // SQLite's plain error means here that our table or one of its columns is gone.
            Some(DatabaseCorrupt | NotADatabase | Unknown) | None => self.damaged(cause),
            Some(CannotOpen) => {
                self.refused("cannot open the file; check its folder and permissions")
            }
            Some(_) => self.refused(&cause),
        }
    }

    fn refused(&self, cause: &str) -> Error {
        Error::Refused { store: self.location.clone(), cause: cause.to_owned() }
    }

    fn damaged(&self, cause: String) -> Error {
        Error::Damaged { store: self.location.clone(), cause }
    }
}

fn read(
    connection: &Connection,
    name: &str,
    [first, last]: &[Vec<u8>; 2],
) -> rusqlite::Result<Vec<Stored>> {
    let select =
        "SELECT key, stamp, value FROM metadata WHERE consumer = ? AND key BETWEEN ? AND ?";
    let mut select = connection.prepare_cached(select)?;
    select.query_map(params![name, first, last], |row| row.try_into())?.collect()
}

fn names(connection: &Connection) -> rusqlite::Result<Vec<String>> {
    let mut select = connection.prepare("SELECT consumer FROM metadata WHERE key = ?")?;
    select.query_map([keys::encode(&RowKey::Consumer)], |row| row.get(0))?.collect()
}

fn swap_all<'a>(
    connection: &mut Connection,
    swaps: impl Iterator<Item = &'a Swap>,
) -> rusqlite::Result<Vec<bool>> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let run =
        |sql, values: &[&dyn rusqlite::ToSql]| transaction.prepare_cached(sql)?.execute(values);
    let mut outcomes = Vec::new();
    for Swap { name, key, expected, new } in swaps {
        let changed = match (expected.map(|stamp| stamp.0.cast_signed()), new) {
            (None, Some((stamp, value))) => run(
                "INSERT INTO metadata VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
                params![name, key, stamp.0.cast_signed(), value],
            ),
            (Some(old), Some((stamp, value))) => run(
                "UPDATE metadata SET stamp = ?, value = ? WHERE consumer = ? AND key = ? AND stamp = ?",
                params![stamp.0.cast_signed(), value, name, key, old],
            ),
            (old, None) => run(
                "DELETE FROM metadata WHERE consumer = ? AND key = ? AND stamp = ?",
                params![name, key, old],
            ),
        };
        outcomes.push(changed? == 1);
    }
    transaction.commit()?;
    Ok(outcomes)
}
