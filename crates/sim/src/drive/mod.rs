//! `drive`: several processes of the shipped consumer, on one thread in virtual time.
//!
//! Only the server's answers, the database, the destination and the machines are modelled. Faults
//! strike for a while and then stop, and from then on every key must advance.

mod faults;
mod fleet;
mod host;
mod ledger;
mod plot;
mod rare;
mod rows;
mod server;
mod sink;
mod store;
mod transactions;
mod watched;
mod world;

use std::io;
use std::time::Duration;

use braidstream::Store;
use braidstream::status::{Status, WaitsFor};
use braidstream_core::rows::{Row, RowKey, StreamState};
use tokio::time::sleep;

use self::fleet::Fleet;
use self::host::NAME;
use self::plot::{Role, Theme, millis};
use self::rare::Rare;
pub(crate) use self::rare::Tally;
use self::store::Connection;
use self::world::{World, timestamp};
use crate::world::audit::{Guarantee, Violation};
use crate::world::story;

const TICK: Duration = millis(100);
/// How long after the last fault everything must have advanced, and every run have exited.
const PROGRESS_WITHIN: Duration = Duration::from_secs(120);
/// The watermark must pass the last fault by this much, which nothing read before it can achieve.
const HEADWAY: Duration = Duration::from_secs(10);

/// Gives the trace, if it is asked for, and a summary or the first violation.
pub(crate) fn run(
    seed: u64,
    is_traced: bool,
    tally: &mut Tally,
) -> io::Result<(Vec<String>, Result<String, Violation>)> {
    fastrand::seed(seed);
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    Ok(runtime.enable_time().start_paused(true).build()?.block_on(async {
        let world = World::new(seed, is_traced);
        let fleet = Fleet::new(&world.state().plot.roles);
        let outcome = Run { world: world.clone(), fleet }.play().await;

        let mut state = world.state();
        tally.add(&state.counts);
        let mut trace = state.trace.take().unwrap_or_default();
        if is_traced && outcome.is_err() {
            trace.extend(story::rows(state.database.rows()).iter().map(|row| format!("  {row}")));
        }
        let summary = format!(
            "{:?}{}{}, {} processes, {} changes, {} virtual seconds",
            state.plot.theme,
            if state.plot.exactly_once { ", exactly once" } else { "" },
            if state.plot.whole.is_asked() { ", whole rows" } else { "" },
            state.hosts.len(),
            state.ledger.delivered_by.len(),
            state.now().as_secs()
        );
        (trace, outcome.map(|()| summary))
    }))
}

struct Run {
    world: World,
    fleet: Fleet,
}

impl Run {
    async fn play(mut self) -> Result<(), Violation> {
        let plot = self.world.state().plot.clone();
        // The first listing comes before any fault would.
        if plot.faults.contains(&plot::Fault::BadListing) {
            self.world.state().strike(plot::Fault::BadListing, &mut None);
        }
        while self.world.state().now() < plot.storm {
            self.tick().await?;
            self.storm();
        }
        self.world.state().tell(|_| "the faults stop");
        match plot.theme {
            Theme::Overrun => return self.outlast_retention(plot.retention).await,
            Theme::StuckSink => {
                self.await_that(Self::idle_keys_advance).await?;
                self.world.state().hosts.iter_mut().for_each(|it| it.mood = Default::default());
            }
            _ => {}
        }
        let faults_ended = self.world.state().now();
        self.await_that(async |run| run.has_recovered(faults_ended).await).await
    }

    async fn tick(&mut self) -> Result<(), Violation> {
        self.fleet.supervise(&self.world)?;
        sleep(TICK).await;
        let mut state = self.world.state();
        state.wake();
        if state.now().subsec_millis() == 0 {
            state.positions()?;
        }
        state.violation.clone().map_or(Ok(()), Err)
    }

    fn storm(&mut self) {
        let mut state = self.world.state();
        let ticks = |every: Duration| (every.as_millis() / TICK.as_millis()) as u32;
        let (faults, moves) = (state.plot.fault_every, state.plot.repartition_every);
        if moves.is_some_and(|every| state.one_in(ticks(every))) {
            state.repartition();
        }
        if state.one_in(ticks(faults)) && !state.plot.faults.is_empty() {
            let (fault, slots) = (state.plot.faults.len(), self.fleet.slots.len());
            let (fault, slot) = (state.random.usize(..fault), state.random.usize(..slots));
            let fault = state.plot.faults[fault];
            state.strike(fault, &mut self.fleet.slots[slot].process);
        }
        if state.plot.theme == Theme::StuckSink {
            state.hosts.iter_mut().for_each(|host| host.mood.slow_until = Duration::MAX);
        }
    }

    /// Goes on until `check` has no complaint.
    async fn await_that(
        &mut self,
        check: impl AsyncFn(&Self) -> Result<(), String>,
    ) -> Result<(), Violation> {
        let deadline = self.world.state().now() + PROGRESS_WITHIN;
        while let Err(complaint) = check(self).await {
            if self.world.state().now() >= deadline {
                let how = format!("{PROGRESS_WITHIN:?} after the last fault, {complaint}");
                return Err(Guarantee::Progress.broken(how));
            }
            for _ in 0..10 {
                self.tick().await?;
            }
        }
        Ok(())
    }

    async fn status(&self) -> Result<Status, String> {
        let store = Store::new(Connection { world: self.world.clone(), host: None });
        let status = Status::read(&store, NAME).await.map_err(|error| error.to_string())?;
        if !status.stalls.is_empty() {
            self.world.state().reach(Rare::Stall);
        }
        Ok(status)
    }

    /// The first key from `first` on whose stored position is before `time`.
    fn laggard(&self, first: usize, time: Duration) -> Option<String> {
        let places = self.world.state().positions().ok()?.into_iter().enumerate().skip(first);
        let (key, place) = places.min_by_key(|(_, place)| *place)?;
        let place = Duration::from_micros(place);
        (place < time).then(|| format!("key {key:02} is still at {place:?}"))
    }

    /// Keys with nothing to deliver do not wait for the sink, and the one that does is reported.
    async fn idle_keys_advance(&self) -> Result<(), String> {
        let storm = self.world.state().plot.storm;
        self.laggard(1, storm + HEADWAY).map_or(Ok(()), Err)?;
        match &self.status().await?.stalls[..] {
            [only] if only.waits_for == WaitsFor::Sink && only.range.contains(b"00") => Ok(()),
            stalls => Err(format!("the sink is stuck, and the stalls are {stalls:?}")),
        }
    }

    async fn has_recovered(&self, faults_ended: Duration) -> Result<(), String> {
        let status = self.status().await?;
        self.laggard(0, faults_ended + HEADWAY).map_or(Ok(()), Err)?;
        let state = self.world.state();
        let is_tombstone = |(_, row): (&RowKey, &Row)| matches!(row, Row::Stream(row) if row.state == StreamState::Gone);
        let is_steady = state.plot.roles.iter().all(|role| !matches!(role, Role::Ending(_)));
        let partitions = status.partitions.iter().filter(|it| it.owner.is_some());
        let is_older =
            |it: &host::Process| it.end_time.is_some() && it.started < faults_ended + HEADWAY;

        if status.watermark < timestamp(faults_ended + HEADWAY) {
            Err(format!("the watermark is still at {}", status.watermark))
        } else if let Some(stall) = status.stalls.first() {
            Err(format!("{stall:?} is still reported"))
        } else if let Some(process) = self.fleet.processes().find(|it| is_older(it)) {
            Err(format!("{} has not exited", state.hosts[process.host]))
        } else if is_steady && !partitions.map(|it| &it.range).eq(&state.server.layout.partitions())
        {
            Err("the workers do not read the server's partitions".to_owned())
        } else if state.plot.theme == Theme::Cron && state.database.rows().any(is_tombstone) {
            Err("short runs have deleted no tombstone".to_owned())
        } else {
            Ok(())
        }
    }

    /// A consumer that has fallen out of retention fails, and skips nothing.
    async fn outlast_retention(&mut self, retention: Duration) -> Result<(), Violation> {
        let processes = self.fleet.slots.drain(..).filter_map(|slot| slot.process);
        processes.for_each(|process| process.kill(&mut self.world.state()));
        sleep(retention + TICK).await;
        self.fleet = Fleet::new(&[Role::Endless]);
        let fails = async |run: &Self| match run.fleet.failures {
            0 => Err("the positions are past retention, and no worker says so".to_owned()),
            _ => Ok(()),
        };
        self.await_that(fails).await
    }
}
