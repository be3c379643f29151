//! All that the simulated workers share, behind one lock that is never held across a wait.

use std::fmt::Display;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use braidstream::Timestamp;
use fastrand::Rng;
use tokio::time::Instant;

use super::host::Host;
use super::ledger::Ledger;
use super::plot::Plot;
use super::rare::{Counts, Rare};
use super::rows::Copy;
use super::server::Server;
use super::store::Database;
use super::transactions::Transactions;
use crate::world::audit::Violation;

#[derive(Clone)]
pub(super) struct World(Arc<Mutex<State>>);

pub(super) struct State {
    pub(super) plot: Plot,
    pub(super) random: Rng,
    pub(super) server: Server,
    pub(super) database: Database,
    pub(super) ledger: Ledger,
    pub(super) copy: Copy,
    pub(super) transactions: Transactions,
    /// Every process that was ever started.
    pub(super) hosts: Vec<Host>,
    /// The first guarantee to be broken.
    pub(super) violation: Option<Violation>,
    pub(super) counts: Counts,
    pub(super) trace: Option<Vec<String>>,
    origin: Instant,
}

impl World {
    pub(super) fn new(seed: u64, is_traced: bool) -> Self {
        let mut random = Rng::with_seed(seed);
        let plot = Plot::draw(&mut random);
        Self(Arc::new(Mutex::new(State {
            server: Server::new(&plot, &mut random),
            database: Database::default(),
            ledger: Ledger::new(plot.writers.len()),
            copy: Copy::default(),
            transactions: Transactions::default(),
            hosts: Vec::new(),
            violation: None,
            counts: Counts::default(),
            trace: is_traced.then(|| vec![format!("{plot:?}")]),
            origin: Instant::now(),
            plot,
            random,
        })))
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl std::fmt::Debug for World {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("World")
    }
}

impl State {
    /// The time since the start, which is also the server's time since 1970.
    pub(super) fn now(&self) -> Duration {
        self.origin.elapsed()
    }

    pub(super) fn one_in(&mut self, times: u32) -> bool {
        self.random.u32(..times) == 0
    }

    /// Some whole milliseconds, up to `longest`.
    pub(super) fn up_to(&mut self, longest: Duration) -> Duration {
        Duration::from_millis(self.random.u64(..=longest.as_millis() as u64))
    }

    pub(super) fn reach(&mut self, rare: Rare) {
        self.counts[rare as usize] += 1;
    }

    pub(super) fn audit(&mut self, outcome: Result<(), Violation>) {
        self.violation = self.violation.take().or(outcome.err());
    }

    pub(super) fn tell<T: Display>(&mut self, line: impl FnOnce(&Self) -> T) {
        if self.trace.is_some() && self.violation.is_none() {
            let line = format!("{:7.3} {}", self.now().as_secs_f64(), line(self));
            self.trace.get_or_insert_default().push(line);
        }
    }
}

pub(super) fn timestamp(since_start: Duration) -> Timestamp {
    Timestamp::from_micros(since_start.as_micros() as i64)
}
