//! Convergence: from every reachable state, a fair run without faults ends in the server's layout.
//!
//! Stateright's `eventually` is unsound on cycles, so this is an `always` that plays such a run.
//! The run is deterministic and soon meets a state from which it has been played before.

use std::collections::HashSet;
use std::sync::Mutex;

use braidstream_core::Timer;

use super::Races;
use super::scenarios::Twist;
use crate::shared::fingerprint;
use crate::world::audit::Guarantee;
use crate::world::{Slot, World};

/// How many times every worker gets to scan. The longest run that converges needs far fewer.
const ROUNDS: usize = 12;
/// How many steps may pass before the world falls quiet.
const STEPS: usize = 2_000;

/// The fingerprints of worlds that are known to converge, in shards for the checker's threads.
#[derive(Default)]
pub(super) struct Converging([Mutex<HashSet<u64, foldhash::fast::FixedState>>; 32]);

impl Converging {
    fn with<T>(
        &self,
        world: u64,
        action: impl FnOnce(&mut HashSet<u64, foldhash::fast::FixedState>) -> T,
    ) -> T {
        action(&mut self.0[world as usize % self.0.len()].lock().expect("no thread panics here"))
    }
}

impl Races {
    pub(super) fn converges(&self, world: &World) -> bool {
        match &world.violation {
            Some(violation) => violation.guarantee != Guarantee::Convergence,
            None => match self.run_without_faults(world.clone()) {
                Ok(()) => true,
                // With a safeguard removed, go on to the state in which its own guarantee breaks.
                Err(end) => {
                    self.without.is_some()
                        && end.violation.is_some_and(|it| it.guarantee != Guarantee::Convergence)
                }
            },
        }
    }

    /// Plays the run. If it fails, gives the world in which it did.
    pub(super) fn run_without_faults(&self, mut world: World) -> Result<(), Box<World>> {
        world.strays.clear();
        let (mut visited, mut turns) = (Vec::new(), 0);
        while world.violation.is_none() {
            let here = fingerprint(&world);
            if self.converging.with(here, |known| known.contains(&here)) {
                break;
            }
            visited.push(here);
            if visited.len() < STEPS && step(&mut world) {
                continue;
            }
            let Some(how) = world.unsettled() else { break };
            if visited.len() >= STEPS || turns >= ROUNDS * world.processes.len() {
                world.audit(Err(
                    Guarantee::Convergence.broken(format!("with no more faults, {how}"))
                ));
            }
            self.take_turn(&mut world, turns);
            turns += 1;
        }
        if world.violation.is_some() {
            return Err(Box::new(world));
        }
        for here in visited {
            self.converging.with(here, |known| known.insert(here));
        }
        Ok(())
    }

    /// In a quiet world, does what only time would: an expiry, a restart, or one worker's scan.
    fn take_turn(&self, world: &mut World, turn: usize) {
        let live: Vec<_> =
            world.live().map(|(index, process)| (index, process.worker.id())).collect();
        let dead =
            world.table.workers().map(|(id, _)| id).find(|id| live.iter().all(|it| it.1 != *id));
        let running = world.live().find(|(_, it)| it.worker.is_running()).map(|(index, _)| index);
        if let (Some(id), None) = (dead, &world.destination) {
            world.expire(id);
        } else if let (Some(id), Some(index)) = (dead, running) {
            world.suspect(index, id);
        } else if live.is_empty() {
            self.start_worker(world);
        } else {
            let (index, _) = live[turn % live.len()];
            // Only a stored position tells the worker with an end time how far the other has come.
            if self.scenario.twist == Some(Twist::SecondWorkerEnds) {
                world.fire(index, Timer::IdleCheckpoint);
            }
            world.fire(index, Timer::Scan);
        }
    }
}

/// Does the first thing that is waiting to happen. False if there is none.
fn step(world: &mut World) -> bool {
    answer_one(world)
        || (0..world.processes.len()).any(|index| {
            let Some(process) = world.process(index) else { return false };
            if let Some(partition) = process.in_sink.keys().next().cloned() {
                world.acknowledge(index, &partition);
                return true;
            }
            let lane = process.busy_lanes().next();
            if let Some(lane) = lane {
                world.end_call(index, lane);
                return true;
            }
            let streams: Vec<_> = process.streams.keys().cloned().collect();
            streams.iter().any(|partition| world.read(index, partition, 1))
        })
}

fn answer_one(world: &mut World) -> bool {
    let next =
        world.live().find_map(|(index, it)| Some((index, it.requests.keys().next()?.clone())));
    next.map(|(index, slot): (usize, Slot)| world.answer(index, &slot)).is_some()
}

pub(super) fn answer_all(world: &mut World) {
    while answer_one(world) {}
}

/// One worker scans, and does all that follows without reading a stream.
pub(super) fn scan(world: &mut World, index: usize) {
    world.fire(index, Timer::Scan);
    answer_all(world);
}
