//! The modelled database, behind the shipped `MetadataTable`, and each process's connection to it.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use braidstream::StoreError;
use braidstream_core::rows::{Row, RowKey, RowKind, StreamRow, StreamState};
use braidstream_storage::{Adapter, Stamp, Stamped};
use tokio::time::sleep;

use super::plot::millis;
use super::rare::Rare;
use super::server::Until;
use super::world::{State, World};
use crate::world::story;

#[derive(Default)]
pub(super) struct Database {
    rows: BTreeMap<RowKey, Stamped>,
    /// Each commit since the consumer was started: its time, its row, and what that was before.
    journal: Vec<(Duration, RowKey, Option<Stamped>)>,
    /// How often its server has been replaced.
    pub(super) epoch: u64,
    pub(super) down_until: Until,
    /// The calls under way, and the writes that were given up but may still arrive.
    pub(super) calls: usize,
    /// When a call last failed, or a write did more than store a position or renew a lease.
    pub(super) last_stirred: Duration,
}

/// What is wrong between one process and the database.
#[derive(Default)]
pub(super) struct Link {
    pub(super) slow_until: Until,
    pub(super) flaky_until: Until,
    /// Its open connections answer nothing. Giving up on a call brings new ones.
    pub(super) is_silent: bool,
    /// The epoch of the server that it reached last.
    pub(super) epoch: u64,
}

impl Database {
    pub(super) fn rows(&self) -> impl Iterator<Item = (&RowKey, &Row)> {
        self.rows.iter().map(|(key, stamped)| (key, &stamped.row))
    }

    fn set(&mut self, key: &RowKey, new: Option<Stamped>) -> Option<Stamped> {
        match new {
            Some(new) => self.rows.insert(key.clone(), new),
            None => self.rows.remove(key),
        }
    }
}

impl State {
    /// Undoes the commits of the last `span`.
    pub(super) fn forget(&mut self, span: Duration) {
        let since = self.now().saturating_sub(span);
        while let Some((_, key, old)) = self.database.journal.pop_if(|(at, ..)| *at >= since) {
            if key.kind() == RowKind::New {
                self.reach(Rare::ForgottenMove);
            }
            self.database.set(&key, old);
        }
        self.ledger.excuse_all(self.hosts.iter().map(|host| host.id));
    }

    fn swap(
        &mut self,
        host: usize,
        key: &RowKey,
        old: Option<Stamp>,
        new: Option<Stamped>,
    ) -> bool {
        if self.database.rows.get(key).map(|row| row.stamp) != old {
            return false;
        }
        let (is_started, now) = (self.database.rows.contains_key(&RowKey::Consumer), self.now());
        let old = self.database.set(key, new.clone());
        let (before, after) = (old.as_ref().map(|it| &it.row), new.as_ref().map(|it| &it.row));
        match (before, after) {
            (Some(Row::Worker(_)), Some(_)) => {}
            (_, None) => self.tell(|it| format!("{} deletes {}", it.hosts[host], name(key))),
            (_, Some(row)) => {
                let lines = || story::rows([(key, row)]).join("; ");
                self.tell(|it| format!("{} writes: {}", it.hosts[host], lines()));
            }
        }
        match (before, after) {
            (Some(Row::Worker(_)), _) | (Some(Row::Consumer(_)), _) => {}
            (_, Some(Row::Stream(StreamRow { state: StreamState::Held { .. }, generation })))
                if matches!(before, Some(Row::Stream(row)) if row.generation == *generation) => {}
            (_, None) => self.reach(Rare::TombstoneExpiry),
            _ => self.database.last_stirred = now,
        }
        self.audit_write(host, key, before, after);
        if is_started {
            self.database.journal.push((now, key.clone(), old));
        }
        true
    }
}

fn name(key: &RowKey) -> String {
    match key {
        RowKey::Worker(id) => format!("the lease of {}", story::Worker(*id)),
        RowKey::Stream(range) | RowKey::New(range) => format!("the tombstone of {range}"),
        RowKey::Consumer => "the consumer".to_owned(),
    }
}

/// One process's connections. With no process, nothing is ever wrong with them.
#[derive(Debug)]
pub(super) struct Connection {
    pub(super) world: World,
    pub(super) host: Option<usize>,
}

/// A call under way. It is still silent when it is dropped if it was given up.
struct Pending<'a> {
    world: &'a World,
    silent_host: Option<usize>,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        let mut state = self.world.state();
        state.database.calls -= 1;
        if let Some(host) = self.silent_host {
            state.database.last_stirred = state.now();
            if std::mem::take(&mut state.hosts[host].link.is_silent) {
                state.reach(Rare::Silence);
            }
        }
    }
}

impl Connection {
    async fn call<T>(
        &self,
        is_write: bool,
        action: impl FnOnce(&mut State, usize) -> T + Send + 'static,
    ) -> Result<T, StoreError> {
        let Some(host) = self.host else { return Ok(action(&mut self.world.state(), 0)) };
        let mut pending = Pending { world: &self.world, silent_host: None };
        let (began_in, way) = {
            let mut state = self.world.state();
            state.database.calls += 1;
            let is_slow = state.hosts[host].link.slow_until > state.now();
            let way = if is_slow { millis(1_500) } else { state.plot.store_latency };
            (state.hosts[host].link.epoch, millis(1) + state.up_to(way))
        };
        sleep(way).await;
        if self.world.state().hosts[host].link.is_silent {
            pending.silent_host = Some(host);
            return std::future::pending().await;
        }
        let answer = self.arrive(host, is_write.then_some(began_in), action);
        sleep(way).await;
        answer.ok_or_else(|| {
            let mut state = self.world.state();
            state.database.last_stirred = state.now();
            StoreError::Unavailable { store: self.location().to_owned(), cause: "no".to_owned() }
        })
    }

    fn arrive<T>(
        &self,
        host: usize,
        write_epoch: Option<u64>,
        action: impl FnOnce(&mut State, usize) -> T + Send + 'static,
    ) -> Option<T> {
        let mut state = self.world.state();
        let (now, epoch) = (state.now(), state.database.epoch);
        (state.database.down_until <= now).then_some(())?;
        state.hosts[host].link.epoch = epoch;
        write_epoch.is_none_or(|began_in| began_in == epoch).then_some(())?;
        let is_flaky = state.hosts[host].link.flaky_until > now;
        match state.random.u32(..6) {
            0 if is_flaky => None,
            1 if is_flaky => Some(action(&mut state, host)).filter(|_| false),
            2 if is_flaky && write_epoch.is_some() => {
                let (world, delay) = (self.world.clone(), state.up_to(millis(5_000)));
                state.database.calls += 1;
                tokio::spawn(async move {
                    sleep(delay).await;
                    let mut state = world.state();
                    state.database.calls -= 1;
                    let commits = state.database.journal.len();
                    if state.database.epoch == epoch {
                        action(&mut state, host);
                    }
                    if state.database.journal.len() > commits {
                        state.reach(Rare::LatePut);
                    }
                });
                None
            }
            _ => Some(action(&mut state, host)),
        }
    }
}

#[async_trait]
impl Adapter for Connection {
    fn location(&self) -> &str {
        "the simulated store"
    }

    fn epoch(&self) -> u64 {
        self.host.map_or(0, |host| self.world.state().hosts[host].link.epoch)
    }

    async fn get(&self, _: &str, key: &RowKey) -> Result<Option<Stamped>, StoreError> {
        let key = key.clone();
        self.call(false, move |state, _| state.database.rows.get(&key).cloned()).await
    }

    async fn scan(&self, _: &str, kind: RowKind) -> Result<Vec<(RowKey, Stamped)>, StoreError> {
        let scan = move |state: &mut State, _| {
            let rows = state.database.rows.iter().filter(|(key, _)| key.kind() == kind);
            rows.map(|(key, row)| (key.clone(), row.clone())).collect()
        };
        self.call(false, scan).await
    }

    async fn put(
        &self,
        _: &str,
        key: &RowKey,
        expected: Option<Stamp>,
        new: &Stamped,
    ) -> Result<bool, StoreError> {
        let (key, new) = (key.clone(), new.clone());
        self.call(true, move |state, host| state.swap(host, &key, expected, Some(new))).await
    }

    async fn delete(&self, _: &str, key: &RowKey, expected: Stamp) -> Result<bool, StoreError> {
        let key = key.clone();
        self.call(true, move |state, host| state.swap(host, &key, Some(expected), None)).await
    }
}
