//! The stateright model: every order in which things can happen in a small [`World`].
//!
//! The workers' clocks stand still, and their timers fire at any moment instead. That covers every
//! timing, and keeps time out of the states.

mod actions;
mod fault_free;
mod lanes;
mod picture;
pub(crate) mod scenarios;
mod settling;
mod trace;

use std::fmt;
use std::time::Duration;

use braidstream_core::rows::Identity;
use braidstream_core::{Bytes, Config, Timer, Timing};
use braidstream_emulator::Layout;
use stateright::{Model, Path, Property};

use crate::safeguard::Safeguard;
use crate::shared::Shared;
use crate::world::audit::Guarantee;
use crate::world::probe::Probe;
use crate::world::server::{Server, time_of};
use crate::world::table::Table;
use crate::world::{World, story};
use actions::Action;
use fault_free::Converging;
use scenarios::{Scenario, Start, Twist};

pub(crate) struct Races {
    scenario: Scenario,
    without: Option<Safeguard>,
    converging: Converging,
}

#[derive(Clone, PartialEq, Hash)]
pub(crate) struct State {
    world: World,
    repartitions: usize,
    scans: usize,
    checkpoints: usize,
    faults: usize,
    disturbances: usize,
    copy: Backup,
}

/// The copy of the table to which the store may go back, once.
#[derive(Clone, PartialEq, Hash)]
enum Backup {
    NotTaken,
    Taken(Table),
    Used,
}

impl Races {
    pub(crate) fn new(scenario: Scenario, without: Option<Safeguard>) -> Self {
        Self { scenario, without, converging: Converging::default() }
    }

    fn keys(&self) -> Vec<Bytes> {
        (b'a'..).take(self.scenario.bounds.keys).map(key).collect()
    }

    fn start_worker(&self, world: &mut World) -> usize {
        // A later process would start a new consumer at a later time, as "now" is.
        let start_time =
            time_of(if self.scenario.start == Start::Empty { world.processes.len() } else { 0 });
        let mut config = Config::new(Identity::default(), start_time);
        if self.scenario.twist == Some(Twist::SecondWorkerEnds) && world.processes.len() == 1 {
            config.end_time = Some(time_of(0));
        }
        config.timing = Timing::with_lease(Duration::ZERO);
        let timing = &mut config.timing;
        timing.lease = Duration::from_secs(1);
        [timing.checkpoint, timing.idle_checkpoint, timing.scan, timing.idle_scan] =
            [Duration::ZERO; 4];

        let planner = if self.scenario.timed_gaps { Probe::ticking() } else { Probe::stopped() };
        let index = world.start_worker(config, planner);
        world.fire(index, Timer::Scan);
        index
    }
}

fn layout(boundaries: &str) -> Layout {
    Layout::new(boundaries.bytes().map(key))
}

/// Static, so that the checker's threads do not contend for its reference count.
fn key(letter: u8) -> Bytes {
    Bytes::from_static(&b"abcdefgh"[usize::from(letter - b'a')..][..1])
}

impl Model for Races {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        let Scenario { start, layouts, log, end, bounds, .. } = self.scenario;
        let server = Server {
            keys: Shared::new(self.keys()),
            log: Shared::new(log.bytes().map(|key| usize::from(key - b'a')).collect()),
            layout: layout(layouts[0]),
        };
        let mut world = World::new(server, end, self.without);
        if self.scenario.twist == Some(Twist::ExactlyOnce) {
            world = world.exactly_once();
        } else if self.scenario.twist == Some(Twist::Lanes) {
            world = world.with_lanes();
        }
        for _ in 0..bounds.workers {
            let index = self.start_worker(&mut world);
            if start != Start::Empty {
                fault_free::answer_all(&mut world);
                if index == 0 {
                    fault_free::scan(&mut world, index);
                }
            }
        }
        // The first round releases, and the second claims.
        for index in (0..bounds.workers)
            .cycle()
            .take(2 * bounds.workers)
            .filter(|_| start == Start::Balanced)
        {
            fault_free::scan(&mut world, index);
        }
        let mut repartitions = 0;
        if start == Start::Stuck {
            repartitions += 1;
            world.repartition(layout(layouts[1]));
            let second =
                world.process(0).and_then(|process| process.streams.keys().nth(1).cloned());
            world.read(0, &second.expect("one worker streams three partitions"), 1);
            fault_free::answer_all(&mut world);
        }
        let ([scans, checkpoints, faults, disturbances], copy) = ([0; 4], Backup::NotTaken);
        vec![State { world, repartitions, scans, checkpoints, faults, disturbances, copy }]
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        self.offer(state, actions);
    }

    fn next_state(&self, state: &State, action: Action) -> Option<State> {
        let mut next = state.clone();
        self.act(&mut next, action)?;
        // Once both are used up, it no longer matters on which.
        if next.disturbances >= self.scenario.bounds.disturbances {
            (next.scans, next.faults) = (0, 0);
        }
        Some(next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        macro_rules! always {
            ($guarantee:ident) => {
                Property::always(Guarantee::$guarantee.name(), |_, state: &State| {
                    state
                        .world
                        .violation
                        .as_ref()
                        .is_none_or(|it| it.guarantee != Guarantee::$guarantee)
                })
            };
        }
        vec![
            always!(NoLoss),
            always!(Order),
            always!(OneHolder),
            always!(FewRepeats),
            always!(ExactlyOnce),
            always!(Watermark),
            Property::always(Guarantee::Convergence.name(), |races: &Self, state: &State| {
                races.converges(&state.world)
            }),
            Property::sometimes(self.scenario.race.0, |races: &Self, state: &State| {
                races.scenario.race.1(&state.world)
            }),
        ]
    }

    fn format_action(&self, action: &Action) -> String {
        action.to_string()
    }

    fn format_step(&self, state: &State, action: Action) -> Option<String> {
        let mut next = state.clone();
        next.world.story.listen();
        self.act(&mut next, action).map(|()| next.world.story.take().join("; "))
    }

    fn as_svg(&self, path: Path<State, Action>) -> Option<String> {
        Some(picture::draw(&path.last_state().world))
    }
}

/// The explorer shows this beside the picture.
impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = self.world.violation.iter().map(ToString::to_string);
        verdict
            .chain(story::rows(self.world.table.rows()))
            .try_for_each(|line| writeln!(f, "{line}"))
    }
}

pub(crate) fn all_scenarios() -> impl Iterator<Item = &'static Scenario> {
    [scenarios::SCENARIOS, settling::SCENARIOS, lanes::SCENARIOS].into_iter().flatten()
}
