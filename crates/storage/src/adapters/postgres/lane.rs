//! One connection at a time, shared by pipelined calls, and replaced when it breaks or hangs.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use braidstream_postgres::tokio_postgres::error::SqlState;
use braidstream_postgres::tokio_postgres::types::{ToSql, Type};
use braidstream_postgres::tokio_postgres::{self, Client, Row};
use braidstream_postgres::{Database, is_transient};
use tokio::sync::Mutex;

use super::server::Server;
use crate::Error;

/// An answered write must survive a crash of the server. And without a limit on waiting for locks,
/// a locked table would look like a hung connection, whose replacements would pile up behind it.
const SESSION: &str = "SELECT pg_postmaster_start_time(),
    set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), false),
    set_config('lock_timeout', '2s', false)";

pub(super) type Values<'a> = [(&'a (dyn ToSql + Sync), Type)];

#[derive(Debug)]
pub(super) struct Lane {
    server: Arc<Server>,
    current: Arc<Mutex<Option<Arc<Connection>>>>,
    load: AtomicUsize,
}

#[derive(Debug)]
struct Connection {
    client: Client,
    number: u64,
    epoch: u64,
    answers: AtomicU64,
    /// It takes no new calls, and closes after those that it has.
    retired: AtomicBool,
}

/// A call in flight. If it is dropped while its connection has been silent, that is suspect.
struct Call<'a> {
    lane: &'a Lane,
    /// The connection, and how many answers it had given when this call was sent.
    sent: Option<(Arc<Connection>, u64)>,
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        self.lane.load.fetch_sub(1, Relaxed);
        if let Some((connection, answers)) = &self.sent
            && connection.answers.load(Relaxed) == *answers
        {
            self.lane.server.suspect(connection.number);
        }
    }
}

impl Lane {
    pub(super) fn new(server: Arc<Server>) -> Self {
        Self { server, current: Arc::default(), load: AtomicUsize::new(0) }
    }

    /// How many calls are in flight.
    pub(super) fn load(&self) -> usize {
        self.load.load(Relaxed)
    }

    /// One statement, in one round trip. With an `epoch`, it is sent to no other's server.
    pub(super) async fn query(
        &self,
        sql: &str,
        values: &Values<'_>,
        epoch: Option<u64>,
    ) -> Result<Vec<Row>, Error> {
        self.call(epoch, |it| async move { it.client.query_typed(sql, values).await }).await
    }

    pub(super) async fn read(&self, sql: &str, values: &Values<'_>) -> Result<Vec<Row>, Error> {
        self.query(sql, values, None).await
    }

    /// Several statements, in one transaction.
    pub(super) async fn run_script(&self, sql: &str) -> Result<(), Error> {
        self.call(None, |it| async move { it.client.batch_execute(sql).await }).await
    }

    async fn call<T, F>(
        &self,
        epoch: Option<u64>,
        request: impl FnOnce(Arc<Connection>) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, tokio_postgres::Error>>,
    {
        self.load.fetch_add(1, Relaxed);
        let mut call = Call { lane: self, sent: None };
        let connection = self.connection().await?;
        if epoch.is_some_and(|epoch| epoch != connection.epoch) {
            return Err(Error::replaced(&self.server.database.to_string()));
        }
        call.sent = Some((connection.clone(), connection.answers.load(Relaxed)));
        let outcome = request(connection.clone()).await;
        connection.answers.fetch_add(1, Relaxed);
        drop(call);
        outcome.map_err(|error| {
            // After a failover, the address may lead to another server than this connection does.
            if error.code().is_none_or(|code| *code == SqlState::READ_ONLY_SQL_TRANSACTION) {
                connection.retired.store(true, Relaxed);
            }
            explain(&self.server.database, &error)
        })
    }

    async fn connection(&self) -> Result<Arc<Connection>, Error> {
        let mut current = self.current.clone().lock_owned().await;
        current.take_if(|it| {
            it.retired.load(Relaxed) || it.client.is_closed() || !self.server.trusts(it.number)
        });
        if let Some(connection) = &*current {
            return Ok(connection.clone());
        }
        // Trying several hosts can take longer than a call may, so the attempt outlives the call.
        let server = self.server.clone();
        let attempt = tokio::spawn(async move {
            let connection = connect(&server).await?;
            Ok(current.insert(Arc::new(connection)).clone())
        });
        attempt.await.map_err(|error| failure(&self.server.database, true, &error))?
    }
}

async fn connect(server: &Server) -> Result<Connection, Error> {
    let database = &server.database;
    let client = database.connect_to_primary().await.map_err(|error| match &error {
        braidstream_postgres::Error::Connect { source, .. } => explain(database, source),
        _ => failure(database, error.is_transient(), &error),
    })?;
    let store = database.to_string();
    let session = async {
        let row = client.query_typed_one(SESSION, &[]).await;
        row.and_then(|row| row.try_get(0)).map_err(|error| explain(database, &error))
    };
    let (number, epoch) = server.admit(crate::deadline::opening(&store, session).await?);
    let (answers, retired) = Default::default();
    Ok(Connection { client, number, epoch, answers, retired })
}

fn explain(database: &Database, error: &tokio_postgres::Error) -> Error {
    let Some(answer) = error.as_db_error() else {
        return failure(database, is_transient(error), error);
    };
    let (store, cause) = (database.to_string(), answer.message().to_owned());
    match answer.code() {
        _ if is_transient(error) => Error::Unavailable { store, cause },
        &SqlState::UNDEFINED_TABLE
        | &SqlState::UNDEFINED_COLUMN
        | &SqlState::DATA_CORRUPTED
        | &SqlState::INDEX_CORRUPTED => Error::Damaged { store, cause },
        &SqlState::INSUFFICIENT_PRIVILEGE => {
            let way_out = "have an admin create the store, and grant this user SELECT, \
                           INSERT, UPDATE and DELETE on its two tables";
            Error::Refused { store, cause: format!("{cause}; {way_out}") }
        }
        _ => Error::Refused { store, cause },
    }
}

fn failure(
    database: &Database,
    is_transient: bool,
    error: &(dyn std::error::Error + 'static),
) -> Error {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    let cause = chain.map(ToString::to_string).collect::<Vec<_>>().join(": ");
    let store = database.to_string();
    if is_transient { Error::Unavailable { store, cause } } else { Error::Refused { store, cause } }
}
