//! What the connections to one address have found out about the server behind it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use braidstream_postgres::Database;

#[derive(Debug)]
pub(super) struct Server {
    pub(super) database: Database,
    /// When the server that answered last was started, which tells it from a promoted standby.
    started: Mutex<Option<SystemTime>>,
    epoch: AtomicU64,
    /// Connections are numbered as they open. Those below `first_trusted` take no more calls.
    opened: AtomicU64,
    first_trusted: AtomicU64,
}

impl Server {
    pub(super) fn new(database: Database) -> Self {
        let (started, epoch, opened, first_trusted) = Default::default();
        Self { database, started, epoch, opened, first_trusted }
    }

    pub(super) fn epoch(&self) -> u64 {
        self.epoch.load(SeqCst)
    }

    /// Takes a new connection to a server that was started then, and gives its number and epoch.
    pub(super) fn admit(&self, started: SystemTime) -> (u64, u64) {
        let mut known = self.started.lock().unwrap_or_else(PoisonError::into_inner);
        let number = self.opened.fetch_add(1, SeqCst);
        if known.replace(started).is_some_and(|before| before != started) {
            self.epoch.fetch_add(1, SeqCst);
            self.first_trusted.fetch_max(number, SeqCst);
        }
        (number, self.epoch())
    }

    pub(super) fn trusts(&self, connection: u64) -> bool {
        connection >= self.first_trusted.load(SeqCst)
    }

    /// Hears that a connection has been silent. What silenced it has probably silenced the others,
    /// and finding that out one by one would take longer than a lease.
    pub(super) fn suspect(&self, connection: u64) {
        if self.trusts(connection) {
            self.first_trusted.fetch_max(self.opened.load(SeqCst), SeqCst);
        }
    }
}
