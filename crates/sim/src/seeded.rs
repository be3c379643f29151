//! `run`: one random history of a large [`World`], in virtual time.
//!
//! Here the workers run on their real timings, each on a clock that drifts. Faults strike for a
//! while, then stop, and the world must converge and stay so.

use std::time::Duration;

use braidstream_core::rows::{Identity, RowKey, WorkerWrite, Write};
use braidstream_core::{Bytes, Config, Generation, KeyRange, Timestamp, Timing};
use braidstream_emulator::Layout;
use braidstream_reconcile::Patience;
use fastrand::Rng;

use crate::safeguard::Safeguard;
use crate::shared::Shared;
use crate::world::audit::{Guarantee, Violation};
use crate::world::destination::Fate;
use crate::world::probe::Probe;
use crate::world::server::Server;
use crate::world::table::Tear;
use crate::world::{Request, Slot, World, story};

const TICK: Duration = Duration::from_millis(50);
const LEASE: Duration = Duration::from_secs(2);
/// Short, so that tombstones expire within a run, yet longer than any write is in flight.
const TOMBSTONE_LIFE: Duration = Duration::from_secs(8);
const LONGEST_STRAY: Duration = Duration::from_secs(2);
const LONGEST_RECOVERY: Duration = Duration::from_secs(60);
/// Longer than the time between two idle scans, so that a worker that would move something does.
const STEADY_FOR: Duration = Duration::from_secs(6);

pub(crate) struct Simulation {
    random: Rng,
    world: World,
    now: Duration,
    /// Beside each of the world's processes.
    hosts: Vec<Host>,
    fleet: usize,
    /// How many boundaries the layout drifts towards.
    boundaries: usize,
    store_down_until: Duration,
    strays_until: Duration,
    stormy: bool,
    repartitions: usize,
    faults: usize,
}

struct Host {
    started: Duration,
    /// The speed of its clock, in percent.
    pace: u32,
    paused_until: Duration,
    cut_off_until: Duration,
    sink_stalled_until: Duration,
}

impl Simulation {
    pub(crate) fn new(seed: u64, without: Option<Safeguard>) -> Self {
        let mut random = Rng::with_seed(seed);
        // Most bugs need only a few partitions, and those runs are quick.
        let boundaries = match random.u32(..32) {
            0 => random.usize(100..400),
            1..8 => random.usize(8..40),
            _ => random.usize(1..8),
        };
        let keys: Vec<Bytes> = (0..=2 * boundaries).map(|key| format!("{key:03}").into()).collect();
        let layout = Layout::new(keys[1..].iter().filter(|_| random.bool()).cloned());
        let end = (random.u32(..5) == 0).then(|| random.usize(50..400));
        let server = Server { keys: Shared::new(keys), log: Shared::default(), layout };
        let world = World::new(server, end, without);
        let is_exact = without.map_or(seed % 4 == 3, |it| it.needed_in().starts_with("once-"));
        Self {
            fleet: random.usize(1..=8),
            random,
            world: if is_exact { world.exactly_once() } else { world },
            now: Duration::ZERO,
            hosts: Vec::new(),
            boundaries,
            store_down_until: Duration::ZERO,
            strays_until: Duration::ZERO,
            stormy: true,
            repartitions: 0,
            faults: 0,
        }
    }

    /// Runs to the end. `listener` gets each line of the story.
    pub(crate) fn run(
        &mut self,
        mut listener: Option<&mut dyn FnMut(String)>,
    ) -> Result<String, Violation> {
        if listener.is_some() {
            self.world.story.listen();
        }
        let faults_end = Duration::from_secs(self.random.u64(5..25));
        let mut steady = None;
        loop {
            self.now += TICK;
            self.stormy = self.now < faults_end;
            self.tick();
            if let Some(listener) = &mut listener {
                let seconds = self.now.as_secs_f32();
                self.world
                    .story
                    .take()
                    .into_iter()
                    .for_each(|it| listener(format!("{seconds:6.2} {it}")));
            }
            if let Some(violation) = self.world.violation.clone() {
                return Err(violation);
            }
            if self.stormy || self.now.subsec_millis() != 0 {
                continue;
            }
            let (unsettled, holdings) = (self.world.unsettled(), self.holdings());
            match &steady {
                _ if unsettled.is_some() => steady = None,
                Some((since, held)) if *held == holdings && self.now >= *since + STEADY_FOR => {
                    break;
                }
                Some((_, held)) if *held == holdings => {}
                _ => steady = Some((self.now, holdings)),
            }
            if self.now > faults_end + LONGEST_RECOVERY {
                let how = unsettled.unwrap_or_else(|| "partitions keep moving".to_owned());
                return Err(Guarantee::Convergence.broken(format!("with no more faults, {how}")));
            }
        }
        Ok(format!(
            "{} workers, {} partitions, {} changes, {} repartitions, {} faults, {} virtual seconds",
            self.fleet,
            self.world.server.layout.partitions().len(),
            self.world.server.log.len(),
            self.repartitions,
            self.faults,
            self.now.as_secs()
        ))
    }

    pub(crate) fn rows(&self) -> Vec<String> {
        story::rows(self.world.table.rows())
    }

    fn holdings(&self) -> Vec<(KeyRange, Generation)> {
        let streams = self.world.live().flat_map(|(_, process)| process.streams.keys());
        streams.map(|partition| (partition.range.clone(), partition.generation)).collect()
    }

    fn one_in(&mut self, times: u32) -> bool {
        self.random.u32(..times) == 0
    }

    fn within(&mut self, longest: Duration) -> Duration {
        self.now + longest * self.random.u32(1..=100) / 100
    }

    fn tick(&mut self) {
        let server = &self.world.server;
        if self.stormy || self.world.end.is_some_and(|end| server.log.len() <= end) {
            let keys = server.keys.len();
            for _ in 0..self.random.usize(..3 + keys / 50) {
                self.world.server.log.edit().push(self.random.usize(..keys));
            }
        }
        if self.stormy && self.one_in(5) {
            self.repartition();
        }
        if self.stormy && self.one_in(15) {
            self.strike();
        }
        if self.world.live().count() < self.fleet && !self.world.finished && self.one_in(4) {
            self.start_worker();
        }
        self.land_strays();
        let mut live: Vec<_> = self.world.live().map(|(index, _)| index).collect();
        // Several rounds in a tick let the steps of different workers interleave closely.
        for round in 0..3 {
            self.random.shuffle(&mut live);
            for &index in &live {
                if self.hosts[index].paused_until <= self.now {
                    self.take_turn(index, round == 0);
                }
            }
        }
    }

    fn start_worker(&mut self) {
        let mut config = Config::new(Identity::default(), Timestamp::default());
        config.timing = Timing::with_lease(LEASE);
        let mut patience = Patience::default();
        patience.tombstone = Some(TOMBSTONE_LIFE);
        self.world.start_worker(config, Probe::running(patience));
        let [paused_until, cut_off_until, sink_stalled_until] = [Duration::ZERO; 3];
        let (started, pace) = (self.now, self.random.u32(90..=110));
        self.hosts.push(Host { started, pace, paused_until, cut_off_until, sink_stalled_until });
    }

    /// Moves a few neighbouring boundaries, which splits, merges, or does both at once.
    fn repartition(&mut self) {
        let mut layout = self.world.server.layout.clone();
        let keys = &self.world.server.keys;
        for _ in 0..=self.boundaries / 40 {
            let first = self.random.usize(1..keys.len());
            for key in keys.iter().skip(first).take(self.random.usize(1..4)) {
                let _ = layout.merge(key) || layout.split(key.clone());
            }
        }
        self.repartitions += 1;
        self.world.repartition(layout);
    }

    fn strike(&mut self) {
        let live: Vec<_> = self.world.live().map(|(index, it)| (index, it.worker.id())).collect();
        let Some((index, id)) = self.random.choice(live) else { return };
        let until = self.within(LEASE * 3);
        let is_awake = self.hosts[index].paused_until <= self.now;
        let news = match self.random.u32(..9) {
            0 => {
                self.hosts[index].paused_until = until;
                "is paused"
            }
            1 => {
                self.hosts[index].cut_off_until = until;
                "loses the store"
            }
            2 => {
                self.hosts[index].sink_stalled_until = until;
                "has its sink stall"
            }
            3 if self.one_in(3) => {
                self.store_down_until = until;
                "loses the store, as all the others do"
            }
            other => {
                match other {
                    4 | 5 => self.world.crash(index),
                    6 if self.world.destination.is_none() => self.world.expire(id),
                    6 if is_awake => {
                        let fate = if self.random.bool() { Fate::Late } else { Fate::Committed };
                        self.world.doubt(index, fate);
                    }
                    7 if is_awake => self.world.stop(index),
                    8 if is_awake => self.world.fail_sink(index, self.random.bool()),
                    _ => return,
                }
                self.faults += 1;
                return;
            }
        };
        self.faults += 1;
        self.world.tell(index, || format!("{news} until {:.2}", until.as_secs_f32()));
    }

    fn land_strays(&mut self) {
        if self.world.destination.as_ref().is_some_and(|it| !it.late.is_empty())
            && self.random.bool()
        {
            self.world.land_commit(0);
        }
        if self.world.strays.is_empty() {
            self.strays_until = self.now + LONGEST_STRAY;
        } else if self.now > self.strays_until {
            self.world.strays.clear();
        } else if self.one_in(4) {
            self.world.land_stray(self.random.usize(..self.world.strays.len()));
        }
    }

    fn take_turn(&mut self, index: usize, with_streams: bool) {
        let host = &self.hosts[index];
        let clock = (self.now - host.started) * host.pace / 100;
        let has_store = host.cut_off_until.max(self.store_down_until) <= self.now;
        let has_sink = host.sink_stalled_until <= self.now;
        let Some(process) = self.world.process_mut(index) else { return };
        process.now = clock;

        let due: Vec<_> = process.worker.timers().filter(|(_, due)| *due <= clock).collect();
        for (timer, _) in due {
            self.world.fire(index, timer);
        }
        let Some(process) = self.world.process(index) else { return };
        let mut slots: Vec<_> = process.requests.keys().filter(|_| has_store).cloned().collect();
        let acknowledged = process.in_sink.keys().filter(|_| has_sink && self.random.bool());
        let acknowledged: Vec<_> = acknowledged.cloned().collect();
        let read = process.streams.keys().filter(|_| with_streams && self.random.u8(..6) == 0);
        let read: Vec<_> = read.cloned().collect();

        self.random.shuffle(&mut slots);
        for slot in slots {
            self.serve(index, &slot);
        }
        for partition in acknowledged {
            self.world.acknowledge(index, &partition);
        }
        for partition in read {
            self.world.read(index, &partition, self.random.usize(1..20));
        }
    }

    fn serve(&mut self, index: usize, slot: &Slot) {
        let request = self.world.process(index).and_then(|process| process.requests.get(slot));
        let Some(request) = request.cloned() else { return };
        if let Request::Write(Write::Worker(id, WorkerWrite::Expire(_))) = *request {
            self.judge_expiry(story::Worker(id));
        }
        match (self.random.u32(..20), &*request) {
            (0..5, _) => {}
            (5, Request::Write(_)) if self.stormy => self.world.lose_answer(index, slot),
            (6 | 7, Request::Write(_) | Request::Scan(_)) => self.world.delay_answer(index, slot),
            (8..14, Request::Scan(None)) => {
                let rows: Vec<_> = self.world.table.rows().map(|(key, _)| key).collect();
                let last = self.random.choice(rows).cloned().unwrap_or(RowKey::Consumer);
                self.world.tear_scan(index, Tear { last, descending: self.random.bool() });
            }
            _ => self.world.answer(index, slot),
        }
    }

    /// An expiry excuses repeats, so it must not strike a worker to which nothing has happened. An
    /// outage of the whole store is no reason.
    fn judge_expiry(&mut self, victim: story::Worker) {
        let is_alive =
            self.world.process(victim.process()).is_some_and(|it| it.worker.id() == victim.0);
        let host = &self.hosts[victim.process()];
        let troubled_until = host.paused_until.max(host.cut_off_until);
        if is_alive
            && troubled_until.is_zero()
            && self.world.table.get(&RowKey::Worker(victim.0)).is_some()
        {
            let how = format!("the lease of {victim} is expired, though it never paused");
            self.world.audit(Err(Guarantee::FewRepeats.broken(how)));
        }
    }
}
