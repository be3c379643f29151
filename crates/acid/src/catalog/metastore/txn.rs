//! A metastore transaction: opened, kept alive, given locks, and ended.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};

use super::client::{Client, Thrown};
use super::thrift::{Thrift, fields};
use crate::TableName;
use crate::catalog::Options;
use crate::error::{Error, Result};

const AGENT: &str = "braidstream";
const COMMIT_PAUSES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(500)).with_max_times(3);

#[derive(Clone, Copy)]
pub(super) enum Lock {
    SharedRead = 1,
    SharedWrite = 2,
    ExclusiveWrite = 4,
}

/// `DataOperationType.UPDATE`, which is what the metastore checks for conflicts.
pub(super) const UPDATE: i32 = 3;
const SELECT: i32 = 1;
const TABLE_LEVEL: i32 = 2;
const ACQUIRED: i64 = 1;
const WAITING: i64 = 2;

/// Dropping it ends the transaction and frees its locks.
pub(super) struct Txn {
    pub(super) client: Arc<Client>,
    pub(super) id: i64,
    /// Why the metastore has given the transaction up.
    lost: Arc<OnceLock<String>>,
    /// The heartbeat stops when this is dropped, and the transaction is over if it is `None`.
    heartbeat: Option<mpsc::Sender<()>>,
    /// Until it has a write id, committing ends it without leaving an aborted one on record.
    pub(super) writes: bool,
}

impl Txn {
    pub(super) fn open(client: &Client, options: &Options) -> Result<Self> {
        let client = Arc::new(client.fork());
        let request = fields! { 1: 1, 2: &client.user, 3: &host(), 4: AGENT };
        let opened = client.call("open_txns", fields! { 1: request })?;
        let id = client.number(opened.get(1).items().first())?;
        let (sender, ended) = mpsc::channel();
        let this =
            Self { client, id, lost: Arc::default(), heartbeat: Some(sender), writes: false };

        let (client, lost, interval) = (this.client.clone(), this.lost.clone(), options.heartbeat);
        let beat = move || {
            while ended.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                match client.attempt("heartbeat", &fields! { 1: fields! { 2: id } }) {
                    Ok(Ok(_)) => {}
                    Ok(Err(thrown)) => return drop(lost.set(thrown.message)),
                    Err(error) => tracing::warn!("transaction {id} missed a heartbeat: {error}"),
                }
            }
        };
        let thread = std::thread::Builder::new().name("heartbeat".into()).spawn(beat);
        thread.map_err(|error| this.client.failed(error))?;
        Ok(this)
    }

    pub(super) fn check(&self) -> Result<()> {
        self.lost.get().map_or(Ok(()), |reason| Err(Error::Aborted(reason.clone())))
    }

    /// Waits for a lock on the whole table. It does not count as a write.
    pub(super) fn lock(
        &self,
        name: &TableName,
        lock: Lock,
        options: &Options,
        since: Instant,
    ) -> Result<()> {
        let operation = if matches!(lock, Lock::SharedRead) { SELECT } else { UPDATE };
        let mut first = Some(self.request_lock(name, lock, operation, false)?);
        let id = self.client.number(first.as_ref().map(|answer| answer.get(1)))?;
        options.await_lock(name, since, || {
            let check =
                || self.client.call("check_lock", fields! { 1: fields! { 1: id, 2: self.id } });
            match first.take().map_or_else(check, Ok)?.get(2).integer() {
                Some(ACQUIRED) => Ok(true),
                Some(WAITING) => Ok(false),
                _ => Err(Error::Aborted(format!("the metastore refused the lock on {name}"))),
            }
        })
    }

    /// Records that this transaction's write id updates a table without partitions. The only call
    /// that does so is a lock request, which need not be granted.
    pub(super) fn announce_table(&self, name: &TableName) -> Result<()> {
        self.request_lock(name, Lock::SharedRead, UPDATE, true).map(drop)
    }

    fn request_lock(
        &self,
        name: &TableName,
        lock: Lock,
        operation: i32,
        recorded: bool,
    ) -> Result<Thrift> {
        let component = fields! {
            1: lock as i32, 2: TABLE_LEVEL, 3: &name.database, 4: &name.table, 6: operation, 7: recorded,
        };
        let request = fields! {
            1: Thrift::list([component]), 2: self.id, 3: &self.client.user, 4: &host(), 5: AGENT,
        };
        self.client.call("lock", fields! { 1: request })
    }

    /// A commit may be repeated, so one that gets no answer is sent again.
    pub(super) fn commit(&mut self, write_id: i64) -> Result<()> {
        self.heartbeat = None;
        let mut pauses = COMMIT_PAUSES.build();
        loop {
            let error = match self.end("commit_txn") {
                Ok(Ok(_)) => return Ok(()),
                // TxnAbortedException, which includes a lost write conflict.
                Ok(Err(Thrown { place: 2, message })) => return Err(Error::Aborted(message)),
                Ok(Err(thrown)) => self.client.refused("commit_txn", &thrown),
                Err(error) => error,
            };
            let Some(pause) = pauses.next() else {
                return Err(Error::CommitUnknown { write_id, source: error.into() });
            };
            std::thread::sleep(pause);
        }
    }

    pub(super) fn abort(&mut self) -> Result<()> {
        if self.heartbeat.take().is_none() {
            return Ok(());
        }
        // The only exception says that the transaction is gone already.
        self.end(if self.writes { "abort_txn" } else { "commit_txn" }).map(drop)
    }

    fn end(&self, method: &str) -> Result<Result<Thrift, Thrown>> {
        self.client.attempt(method, &fields! { 1: fields! { 1: self.id } })
    }
}

impl Drop for Txn {
    fn drop(&mut self) {
        if let Err(error) = self.abort() {
            tracing::warn!("transaction {} keeps its lock until it times out: {error}", self.id);
        }
    }
}

/// Only shown to people, by `SHOW TRANSACTIONS`.
fn host() -> String {
    let name =
        std::env::var("HOSTNAME").ok().or_else(|| std::fs::read_to_string("/etc/hostname").ok());
    name.map_or_else(|| "unknown".to_owned(), |name| name.trim().to_owned())
}
