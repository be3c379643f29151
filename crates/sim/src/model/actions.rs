//! What can happen next in a state of the model, and what each such thing does to it.

use std::fmt;

use braidstream_core::rows::{ConsumerStage, RowKey, ShareWrite, StreamWrite, Write};
use braidstream_core::{Partition, Timer, WorkerId};
use braidstream_emulator::Layout;

use super::scenarios::Twist;
use super::{Backup, Races, State, layout};
use crate::shared::fingerprint;
use crate::world::destination::Fate;
use crate::world::table::Tear;
use crate::world::{Process, Request, Slot, World, story};

/// The first field is a process, where there is one.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Action {
    Repartition(Layout),
    Answer(usize, Slot),
    Read(usize, Partition),
    Acknowledge(usize, Partition),
    EndCall(usize, usize),
    Checkpoint(usize),
    Scan(usize),
    /// A worker whose lease was deleted finds out.
    Wake(usize),
    /// It finds that the lease of a worker that has crashed has run out.
    Suspect(usize, WorkerId),
    LandStray(usize),
    LandCommit(usize),
    CopyTable,
    GoBack,
    Fault(usize, Fault),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Fault {
    LoseAnswer(Slot),
    DelayAnswer(Slot),
    TearScan(Tear),
    Crash,
    /// The others give up on a worker that is only paused, and may wake at any moment.
    Expire,
    /// Likewise, where it is this worker that gives up on the other, and must settle it.
    Suspect(WorkerId),
    /// The worker stops waiting for its commit.
    Doubt(Fate),
    /// The worker gives up on its own lease, as when the store is out of reach.
    Lapse {
        /// Whether its sink then gives up what it holds.
        withheld: bool,
    },
    FailSink {
        taken: bool,
    },
    /// One lane's call fails.
    FailCall {
        lane: usize,
        taken: bool,
    },
    /// The lease lapses, and one lane gives up its call.
    WithholdCall(usize),
    Stop,
}

impl Races {
    pub(super) fn offer(&self, state: &State, actions: &mut Vec<Action>) {
        let (world, bounds) = (&state.world, self.scenario.bounds);
        if world.violation.is_some() {
            return;
        }
        actions.extend(burials(world).map(|(index, slot)| Action::Answer(index, slot.clone())));
        if actions.len() > bounds.late_burials {
            return;
        }
        actions.clear();
        if state.repartitions < bounds.repartitions {
            actions.extend(self.layouts(state).into_iter().map(Action::Repartition));
        }
        actions.extend((0..world.strays.len()).map(Action::LandStray));
        let late = world.destination.as_ref().map_or(0, |destination| destination.late.len());
        actions.extend((0..late).map(Action::LandCommit));
        let is_quiet = || world.live().all(|(_, process)| process.requests.is_empty());
        match (self.scenario.twist, &state.copy) {
            (Some(Twist::Failover | Twist::Restore), Backup::NotTaken) => {
                actions.push(Action::CopyTable)
            }
            (Some(twist), Backup::Taken(copy))
                if *copy != world.table && (twist == Twist::Failover || is_quiet()) =>
            {
                actions.push(Action::GoBack);
            }
            _ => {}
        }
        for (index, process) in world.live() {
            actions.extend(process.requests.keys().map(|it| Action::Answer(index, it.clone())));
            let may_idle = state.checkpoints < bounds.checkpoints;
            let streams = process
                .streams
                .iter()
                .filter(|(_, it)| may_idle || !world.server.is_idle(it, process.end));
            actions.extend(streams.map(|(partition, _)| Action::Read(index, partition.clone())));
            actions.extend(process.in_sink.keys().map(|it| Action::Acknowledge(index, it.clone())));
            actions.extend(process.busy_lanes().map(|lane| Action::EndCall(index, lane)));
            if may_idle && process.is_moving_changes() {
                actions.push(Action::Checkpoint(index));
            }
            if self.may_scan(state, process) {
                actions.push(Action::Scan(index));
            }
            if process.worker.is_running() && !has_lease(world, process) {
                actions.push(Action::Wake(index));
            }
            let crashed = suspects(world, process).filter(|id| !is_alive(world, *id));
            actions.extend(crashed.map(|id| Action::Suspect(index, id)));
            if state.faults < bounds.faults && state.disturbances < bounds.disturbances {
                self.faults(state, process, |fault| actions.push(Action::Fault(index, fault)));
            }
        }
    }

    /// The layouts that the server may move to.
    fn layouts(&self, state: &State) -> Vec<Layout> {
        if let Some(next) = self.scenario.layouts.get(state.repartitions + 1) {
            return vec![layout(next)];
        }
        let boundaries = &self.keys()[1..];
        let subset = |mask: u32| {
            Layout::new(
                (0..)
                    .zip(boundaries)
                    .filter(|(bit, _)| mask >> bit & 1 == 1)
                    .map(|(_, it)| it.clone()),
            )
        };
        (0..1 << boundaries.len())
            .map(subset)
            .filter(|it| *it != state.world.server.layout)
            .collect()
    }

    fn faults(&self, state: &State, process: &Process, mut offer: impl FnMut(Fault)) {
        let (world, is_exact) = (&state.world, state.world.destination.is_some());
        suspects(world, process)
            .filter(|id| is_alive(world, *id))
            .for_each(|id| offer(Fault::Suspect(id)));
        for (slot, request) in &process.requests {
            if matches!(**request, Request::Write(_) | Request::Register | Request::Fence(_)) {
                offer(Fault::LoseAnswer(slot.clone()));
                offer(Fault::DelayAnswer(slot.clone()));
            }
        }
        let is_scanning =
            process.requests.get(&Slot::Scan).is_some_and(|it| **it == Request::Scan(None));
        if is_scanning || self.may_scan(state, process) {
            let rows = state.world.table.rows().map(|(key, _)| key);
            let rows = rows.filter(|key| matches!(key, RowKey::Stream(_) | RowKey::New(_)));
            offer(Fault::TearScan(Tear { last: RowKey::Consumer, descending: false }));
            for last in rows {
                for descending in [false, true] {
                    offer(Fault::TearScan(Tear { last: last.clone(), descending }));
                }
            }
        }
        // What befalls a worker that holds and does nothing changes nothing.
        if process.requests.is_empty() && !process.is_moving_changes() {
            return;
        }
        offer(Fault::Crash);
        if has_lease(world, process) && !is_exact {
            offer(Fault::Expire);
        }
        if process.worker.is_running() {
            offer(Fault::Lapse { withheld: false });
            if !process.in_sink.is_empty() {
                offer(Fault::Lapse { withheld: true });
            }
            process.busy_lanes().for_each(|lane| offer(Fault::WithholdCall(lane)));
            offer(Fault::Stop);
        }
        for lane in process.busy_lanes() {
            [false, true].into_iter().for_each(|taken| offer(Fault::FailCall { lane, taken }));
        }
        if !process.in_sink.is_empty() {
            offer(Fault::FailSink { taken: false });
            offer(Fault::FailSink { taken: true });
            if is_exact {
                offer(Fault::Doubt(Fate::Committed));
                offer(Fault::Doubt(Fate::Late));
            }
        }
    }

    fn may_scan(&self, state: &State, process: &Process) -> bool {
        let bounds = self.scenario.bounds;
        process.worker.timers().any(|(timer, _)| timer == Timer::Scan)
            && ((state.scans < bounds.scans && state.disturbances < bounds.disturbances)
                || is_starting(&state.world, process))
    }

    pub(super) fn act(&self, state: &mut State, action: Action) -> Option<()> {
        let world = &mut state.world;
        match action {
            Action::Repartition(layout) => {
                state.repartitions += 1;
                world.repartition(layout);
            }
            Action::Answer(index, slot) => world.answer(index, &slot),
            Action::Read(index, partition) => {
                let process = world.process(index)?;
                let stream = process.streams.get(&partition)?;
                state.checkpoints += usize::from(world.server.is_idle(stream, process.end));
                world.read(index, &partition, if world.has_lanes { 2 } else { 1 }).then_some(())?;
            }
            Action::Acknowledge(index, partition) => world.acknowledge(index, &partition),
            Action::EndCall(index, lane) => world.end_call(index, lane),
            Action::Checkpoint(index) => {
                let before = world.process(index)?.requests.len();
                world.fire(index, Timer::IdleCheckpoint);
                (world.process(index)?.requests.len() > before).then_some(())?;
                state.checkpoints += 1;
            }
            Action::Scan(index) => {
                let (before, is_free) =
                    (fingerprint(world), is_starting(world, world.process(index)?));
                world.fire(index, Timer::Scan);
                world.answer(index, &Slot::Scan);
                // The sooner a watermark is stored, the likelier it is to be ahead.
                if !is_free {
                    world.answer(index, &Slot::Row(RowKey::Consumer));
                }
                (fingerprint(world) != before).then_some(())?;
                state.scans += usize::from(!is_free);
                state.disturbances += usize::from(!is_free);
            }
            Action::Wake(index) => world.lapse(index),
            Action::Suspect(index, id) => {
                let before = fingerprint(world);
                world.suspect(index, id);
                (fingerprint(world) != before).then_some(())?;
            }
            Action::LandStray(stray) => world.land_stray(stray),
            Action::LandCommit(late) => world.land_commit(late),
            Action::CopyTable => {
                world.story.tell(|| "the store's copy is cut off".to_owned());
                state.copy = Backup::Taken(world.table.clone());
            }
            Action::GoBack => {
                let Backup::Taken(copy) = std::mem::replace(&mut state.copy, Backup::Used) else {
                    return None;
                };
                world.go_back(copy, self.scenario.twist == Some(Twist::Failover));
            }
            Action::Fault(index, fault) => {
                state.faults += 1;
                state.disturbances += 1;
                let process = world.process(index)?;
                let id = process.worker.id();
                match fault {
                    Fault::LoseAnswer(slot) => world.lose_answer(index, &slot),
                    Fault::DelayAnswer(slot) => world.delay_answer(index, &slot),
                    Fault::TearScan(tear) => {
                        state.scans += usize::from(!is_starting(world, process));
                        world.fire(index, Timer::Scan);
                        world.tear_scan(index, tear);
                    }
                    Fault::Crash if world.destination.is_some() => world.crash(index),
                    // Until its lease expires, a crashed worker is just a paused one.
                    Fault::Crash => {
                        world.crash(index);
                        world.expire(id);
                    }
                    Fault::Expire => world.expire(id),
                    Fault::Suspect(other) => world.suspect(index, other),
                    Fault::Doubt(fate) => world.doubt(index, fate),
                    Fault::Lapse { withheld } => {
                        world.lapse(index);
                        if withheld {
                            world.withhold(index);
                        }
                    }
                    Fault::FailSink { taken } => world.fail_sink(index, taken),
                    Fault::FailCall { lane, taken } => world.fail_call(index, lane, taken, true),
                    Fault::WithholdCall(lane) => {
                        world.lapse(index);
                        world.fail_call(index, lane, false, false);
                    }
                    Fault::Stop => world.stop(index),
                }
            }
        }
        Some(())
    }
}

fn burials(world: &World) -> impl Iterator<Item = (usize, &Slot)> {
    let is_burial = |request: &Request| {
        matches!(
            request,
            Request::Write(
                Write::Stream(_, StreamWrite::Bury { .. }) | Write::New(_, ShareWrite::Bury { .. })
            )
        )
    };
    world.live().flat_map(move |(index, process)| {
        process
            .requests
            .iter()
            .filter(move |(_, request)| is_burial(request))
            .map(move |(slot, _)| (index, slot))
    })
}

/// The workers that `process` could begin to settle.
fn suspects<'a>(world: &'a World, process: &'a Process) -> impl Iterator<Item = WorkerId> {
    let may_settle = world.destination.is_some() && process.worker.is_running();
    let leases = world.table.workers().map(|(id, _)| id);
    leases.filter(move |id| may_settle && *id != process.worker.id())
}

fn is_alive(world: &World, id: WorkerId) -> bool {
    world.live().any(|(_, process)| process.worker.id() == id)
}

fn has_lease(world: &World, process: &Process) -> bool {
    world.table.get(&RowKey::Worker(process.worker.id())).is_some()
}

/// The scans that get a consumer started count against no bound: there are only so many.
fn is_starting(world: &World, process: &Process) -> bool {
    let is_idle = process.requests.is_empty() && process.streams.is_empty();
    is_idle
        && world.table.consumer().is_none_or(|consumer| consumer.stage != ConsumerStage::Running)
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |slot: &Slot| match slot {
            Slot::Row(RowKey::Stream(range)) => format!("row {range}"),
            Slot::Row(RowKey::New(child)) => format!("the shares of {child}"),
            other => format!("{other:?}"),
        };
        let (index, deed) = match self {
            Action::Repartition(layout) => return write!(f, "the server moves to {layout:?}"),
            Action::LandStray(stray) => return write!(f, "abandoned write {stray} lands"),
            Action::LandCommit(late) => return write!(f, "abandoned commit {late} lands"),
            Action::CopyTable => return f.write_str("the store's copy is cut off"),
            Action::GoBack => return f.write_str("the store goes back to its copy"),
            Action::Answer(index, slot) => (index, format!("is answered on {}", row(slot))),
            Action::Read(index, partition) => (index, format!("reads {}", partition.range)),
            Action::Acknowledge(index, it) => (index, format!("has {} acknowledged", it.range)),
            Action::EndCall(index, lane) => (index, format!("has lane {lane} acknowledged")),
            Action::Checkpoint(index) => (index, "begins a checkpoint".to_owned()),
            Action::Scan(index) => (index, "scans".to_owned()),
            Action::Suspect(index, id) => (index, format!("settles {}", story::Worker(*id))),
            Action::Wake(index) => (index, "wakes".to_owned()),
            Action::Fault(index, fault) => (index, format!("suffers {fault:?}")),
        };
        write!(f, "worker {} {deed}", index + 1)
    }
}
