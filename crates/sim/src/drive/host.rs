//! One process: the shipped consumer, in an environment that can be paused and killed.

use std::fmt;
use std::future::poll_fn;
use std::pin::pin;
use std::task::{Poll, Waker};
use std::time::Duration;

use braidstream::ports::{Environment, Notice};
use braidstream::{Consumer, Ending, Error, Store, Timestamp, WorkerId};
use tokio::sync::oneshot;
use tokio::task::{AbortHandle, JoinHandle, JoinSet};

use super::rare::Rare;
use super::server::{Client, Until};
use super::sink::{Destination, Mood};
use super::store::{Connection, Link};
use super::watched::Watched;
use super::world::{State, World, timestamp};
use crate::world::story::Worker;

pub(super) const NAME: &str = "orders";
pub(super) const STALL_AFTER: Duration = Duration::from_secs(10);

/// What the world knows of a process.
pub(super) struct Host {
    /// Its latest.
    pub(super) id: WorkerId,
    pub(super) link: Link,
    pub(super) mood: Mood,
    pub(super) paused_until: Option<Until>,
    /// The tasks that would have run during the pause.
    sleepers: Vec<Waker>,
    /// Whether something has befallen it that may end it with an error.
    pub(super) may_fail: bool,
    /// The latest id under which it has had a commit in doubt.
    pub(super) doubts: Option<WorkerId>,
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Worker(self.id).fmt(f)
    }
}

/// What its parent holds of a process.
pub(super) struct Process {
    pub(super) host: usize,
    pub(super) started: Duration,
    pub(super) end_time: Option<Duration>,
    /// `None` once it has been asked to stop.
    pub(super) stop: Option<oneshot::Sender<()>>,
    pub(super) run: JoinHandle<Result<Ending, Error>>,
}

impl Process {
    pub(super) fn start(world: &World, end_time: Option<Duration>) -> Self {
        let mut state = world.state();
        let (host, started) = (state.hosts.len(), state.now());
        let (mut link, mood, paused_until, sleepers, may_fail, doubts): (Link, _, _, _, _, _) =
            Default::default();
        link.epoch = state.database.epoch;
        let id = Worker::first_of(host);
        state.hosts.push(Host { id, link, mood, paused_until, sleepers, may_fail, doubts });
        state.tell(|it| format!("{} starts, with the end time {end_time:?}", it.hosts[host]));

        let plot = &state.plot;
        // Nothing connects to this endpoint: the simulated server takes the client's place.
        let builder = Consumer::builder("p", "i", NAME)
            .endpoint("http://127.0.0.1:1")
            .start_time(Timestamp::default())
            .lease(plot.lease)
            .heartbeat(plot.heartbeat)
            .batch_bytes(plot.batch_bytes)
            .buffer_bytes(4 * plot.batch_bytes)
            .turns(plot.turns)
            .linger(plot.linger)
            .stall_after(STALL_AFTER)
            .rows(plot.whole.rows);
        let builder =
            if plot.whole.backfill { builder.backfill(Default::default()) } else { builder };
        let builder = end_time.into_iter().map(timestamp).fold(builder, |it, end| it.end_time(end));
        let store = Store::new(Connection { world: world.clone(), host: Some(host) });
        let consumer = builder.build(&store).expect("the plot's settings are valid");

        let machine = Machine { world: world.clone(), host };
        let client = Client { world: world.clone(), host, history: Default::default() };
        let client = Watched::new(consumer.source_in(machine.clone(), client), world);
        let sink = Destination { world: world.clone(), host, watermark: Timestamp::default() };
        let (stop, stopped) = oneshot::channel();
        let (exactly_once, lanes) = (plot.exactly_once, plot.lanes);
        let run = machine.clone().gated(async move {
            match exactly_once {
                true => consumer.run_exactly_once_in(machine, client, sink, stopped).await,
                false => consumer.run_in(machine, client, vec![sink; lanes], stopped).await,
            }
        });
        Self { host, started, end_time, stop: Some(stop), run: tokio::spawn(run) }
    }

    /// None of its tasks runs again.
    pub(super) fn kill(self, state: &mut State) {
        state.hosts[self.host].paused_until = Some(Duration::MAX);
        self.run.abort();
    }
}

impl State {
    /// Ends the pauses that are over. The tasks of a process wake in any order.
    pub(super) fn wake(&mut self) {
        let now = self.now();
        for host in &mut self.hosts {
            if host.paused_until.take_if(|until| *until <= now).is_some() {
                self.random.shuffle(&mut host.sleepers);
                host.sleepers.drain(..).for_each(Waker::wake);
            }
        }
    }
}

#[derive(Clone)]
struct Machine {
    world: World,
    host: usize,
}

impl Machine {
    async fn gated<F: Future>(self, task: F) -> F::Output {
        let mut task = pin!(task);
        poll_fn(|cx| {
            let mut state = self.world.state();
            let host = &mut state.hosts[self.host];
            if host.paused_until.is_some() {
                host.sleepers.push(cx.waker().clone());
                return Poll::Pending;
            }
            drop(state);
            task.as_mut().poll(cx)
        })
        .await
    }
}

impl Environment for Machine {
    fn worker_id(&self) -> Result<WorkerId, Error> {
        Ok(Worker::first_of(self.host))
    }

    fn label(&self) -> String {
        format!("host {}", self.host + 1)
    }

    fn now(&self) -> Timestamp {
        timestamp(self.world.state().now())
    }

    fn spawn<T: Send + 'static>(
        &self,
        tasks: &mut JoinSet<T>,
        task: impl Future<Output = T> + Send + 'static,
    ) -> AbortHandle {
        tasks.spawn(self.clone().gated(task))
    }

    fn observe(&self, notice: &Notice) {
        let mut state = self.world.state();
        match notice {
            Notice::Watermark(_) => return,
            Notice::Joined { id, .. } => state.hosts[self.host].id = *id,
            Notice::Opened(_, 2..) => state.reach(Rare::Merge),
            Notice::Repairing(_) => state.reach(Rare::Repair),
            Notice::TookOver(..) => state.reach(Rare::Takeover),
            Notice::Lapsed => state.reach(Rare::Lapse),
            Notice::StoreReplaced => state.reach(Rare::Failover),
            Notice::Reclaimed(_) => state.reach(Rare::Reclaim),
            Notice::Doubting => state.hosts[self.host].doubts = Some(state.hosts[self.host].id),
            _ => {}
        }
        state.tell(|it| format!("{} reports: {notice:?}", it.hosts[self.host]));
    }
}
