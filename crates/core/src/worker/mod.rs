//! The worker: events in, commands out.
//!
//! | File | Its part of the worker |
//! |---|---|
//! | `startup` | Starting a consumer, or checking a stored one |
//! | `lease` | Joining, renewing, lapsing and leaving |
//! | `reading` | Streams, acknowledgements, checkpoints and closes |
//! | `writes` | One write at a time for each row, and the steps of a move in order |
//! | `chores` | Scanning, and doing what the planner says |
//! | `settling` | Exactly once: receipts, fencing, and commits in doubt |

mod chores;
mod lease;
mod messages;
mod reading;
mod settling;
mod startup;
mod timers;
mod writes;

use std::sync::Arc;

pub use messages::{Command, Ending, Event, Failure, Holding, Notice, Output, Progress, Receipt};
pub use timers::Timer;

use crate::map::Map;
use crate::rows::{RowKey, Write};
use crate::{Config, Generation, KeyRange, Moment, Planner, WorkerId};
use lease::Lease;
use reading::Reader;
use timers::Timers;
use writes::Queued;

/// One process's part in reading a change stream.
///
/// Give it each [`Event`] with the time, carry out the [`Command`]s that it returns, and wake it
/// for its [`timers`](Self::timers). It is cheap to clone, and equal states hash alike.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Worker<P> {
    config: Arc<Config>,
    id: WorkerId,
    phase: Phase,
    /// The first generation of the consumer, once it is known.
    consumer: Option<Generation>,
    lease: Lease,
    timers: Timers,
    scanning: bool,
    readers: Map<KeyRange, Arc<Reader>>,
    /// For each row, the write that is under way, then those that wait for it.
    writes: Map<RowKey, Vec<Queued>>,
    /// For each move, named by its burial, how many arrivals are unanswered.
    moves: Map<Arc<Write>, usize>,
    /// The workers that are being fenced, each with its last beat unless it is in doubt itself.
    fencing: Map<WorkerId, Option<u64>>,
    planner: P,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Phase {
    /// Looking for the consumer. `again` if one scan has found its partitions but not its row.
    Checking {
        again: bool,
    },
    /// Storing a new consumer, or the destination of one that has not run yet.
    Creating,
    /// Making its id known to a transactional destination.
    Registering,
    Joining,
    Running,
    /// Giving up its partitions, then its row. It then exits so, or with `None` joins again.
    Leaving(Option<Result<Ending, Failure>>),
    Exited,
}

/// What lasts for one event only: the time, and the outputs so far.
struct Step {
    now: Moment,
    outputs: Vec<Output>,
}

impl Step {
    fn push(&mut self, command: Command) {
        self.outputs.push(Output::Command(command));
    }

    fn report(&mut self, notice: Notice) {
        self.push(Command::Report(notice));
    }

    fn after(&self, delay: std::time::Duration) -> Moment {
        self.now.saturating_add(delay)
    }
}

impl<P: Planner> Worker<P> {
    /// A worker with a fresh, random `id`. Its first timer is due at once.
    pub fn new(config: Config, id: WorkerId, planner: P) -> Self {
        let mut timers = Timers::default();
        timers.set(Timer::Scan, Moment::ZERO);
        Self {
            lease: Lease::new(&config),
            config: Arc::new(config),
            id,
            phase: Phase::Checking { again: false },
            consumer: None,
            timers,
            scanning: false,
            readers: Map::default(),
            writes: Map::default(),
            moves: Map::default(),
            fencing: Map::default(),
            planner,
        }
    }

    /// Takes one event, and says what to do about it.
    pub fn handle(&mut self, now: Moment, event: Event) -> Vec<Command> {
        if self.config.exactly_once {
            return vec![Command::Exit(Err(Failure::NeedsStep))];
        }
        let command = |it| if let Output::Command(command) = it { Some(command) } else { None };
        self.step(now, event).into_iter().filter_map(command).collect()
    }

    /// Like [`handle`](Self::handle), for a driver that also knows of receipts.
    pub fn step(&mut self, now: Moment, event: Event) -> Vec<Output> {
        if self.phase == Phase::Exited {
            return Vec::new();
        }
        let step = &mut Step { now, outputs: Vec::new() };
        // After a pause, nothing may be delivered or written on what the worker knew before it.
        let lapsed = self.timers.due(Timer::Lease).is_some_and(|due| due <= now);
        if lapsed {
            self.lapse(step);
        }
        match event {
            Event::Timer(_) | Event::Written(..) | Event::Scanned(_) | Event::Watched(_)
                if lapsed => {}
            Event::Timer(timer) => self.on_timer(timer, step),
            Event::Listed(ranges) => self.on_listed(ranges, step),
            Event::Written(key, row) => self.on_written(&key, row, step),
            Event::Scanned(scan) => self.on_scanned(&scan, step),
            Event::Watched(workers) => self.on_watched(&workers, step),
            Event::Read(partition, progress) => self.on_read(partition, progress, step),
            Event::Heartbeat(partition, progress) => self.on_heartbeat(&partition, progress),
            Event::Closed(partition, close) => self.on_closed(&partition, close, step),
            Event::Acknowledged(partition) => self.on_acknowledged(&partition, step),
            Event::SinkFailed => {
                self.stop(Ok(Ending::Stopped), step);
                self.on_undelivered(step);
            }
            Event::Stop => self.stop(Ok(Ending::Stopped), step),
            Event::Withheld | Event::InDoubt => self.on_undelivered(step),
            Event::Registered(succeeded) => self.on_registered(succeeded, step),
            Event::Fenced(worker, receipts) => self.on_fenced(worker, receipts, step),
            Event::StoreReplaced if lapsed => {}
            Event::StoreReplaced => self.on_store_replaced(step),
        }
        self.leave_when_idle(step);
        std::mem::take(&mut step.outputs)
    }

    /// The timers that are running, and when each is due.
    pub fn timers(&self) -> impl Iterator<Item = (Timer, Moment)> {
        // A scan that is asked for during another waits for it.
        self.timers.running().filter(|(timer, _)| !(*timer == Timer::Scan && self.scanning))
    }

    /// Its present id.
    pub fn id(&self) -> WorkerId {
        self.id
    }

    /// Whether it has a lease, and is not on its way out.
    pub fn is_running(&self) -> bool {
        self.phase == Phase::Running
    }

    /// Whether it is giving up its partitions in order to exit with a [`Failure`].
    pub fn is_failing(&self) -> bool {
        matches!(self.phase, Phase::Leaving(Some(Err(_))))
    }

    /// Whether it is running, and has scanned the table since it joined.
    pub fn has_joined(&self) -> bool {
        self.is_running() && self.lease.announced
    }

    /// Its planner.
    pub fn planner(&self) -> &P {
        &self.planner
    }

    fn on_timer(&mut self, timer: Timer, step: &mut Step) {
        if (timer == Timer::Scan && self.scanning) || !self.timers.take(timer) {
            return;
        }
        match timer {
            Timer::Lease => self.lapse(step),
            Timer::Renew => self.renew(step),
            Timer::Watch => step.push(Command::Watch),
            Timer::Scan => {
                self.scanning = true;
                step.push(Command::Scan);
            }
            Timer::Checkpoint | Timer::IdleCheckpoint => self.checkpoint(timer, step),
        }
    }
}
