//! What a seed draws: the table, the fleet, how slow everything is, and which faults may strike.
//!
//! Each kind of fault is in about half of the seeds, so that none always hides another.

use std::num::NonZeroU16;
use std::time::Duration;

use fastrand::Rng;

use super::rows::Whole;
use super::server::Writer;

/// About what one change takes of the buffer.
const CHANGE_BYTES: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Theme {
    /// Any mix of workers and faults.
    Storm,
    /// One run after another, each up to its own start.
    Cron,
    /// One hot partition among many idle ones, and a slow sink.
    Crowd,
    /// The sink takes nothing of the one hot partition, while the idle ones move.
    StuckSink,
    /// After the storm, no worker runs for longer than retention.
    Overrun,
}

/// What is started again whenever it has exited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Endless,
    /// Its end time is this far ahead.
    Ending(Duration),
    /// It is stopped before its first checkpoint.
    Brief,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    Kill,
    Pause,
    Stop,
    Status,
    StatusBurst,
    CutCalls,
    SilentServer,
    BadListing,
    SlowSink,
    RetryingSink,
    FailingSink,
    SlowStore,
    FlakyStore,
    SilentStore,
    StoreOutage,
    Failover,
    Restore,
}

const FAULTS: [Fault; 17] = {
    use Fault::*;
    [
        Kill,
        Pause,
        Stop,
        Status,
        StatusBurst,
        CutCalls,
        SilentServer,
        BadListing,
        SlowSink,
        RetryingSink,
        FailingSink,
        SlowStore,
        FlakyStore,
        SilentStore,
        StoreOutage,
        Failover,
        Restore,
    ]
};

#[derive(Clone, Debug)]
pub(super) struct Plot {
    pub(super) theme: Theme,
    pub(super) exactly_once: bool,
    pub(super) whole: Whole,
    pub(super) storm: Duration,
    pub(super) roles: Vec<Role>,
    pub(super) faults: Vec<Fault>,
    /// The mean times between two faults, and between two repartitions.
    pub(super) fault_every: Duration,
    pub(super) repartition_every: Option<Duration>,
    /// For each key, who writes to it.
    pub(super) writers: Vec<Option<Writer>>,

    pub(super) lease: Duration,
    pub(super) heartbeat: Duration,
    pub(super) batch_bytes: usize,
    /// How many streams may wait for room with their calls open.
    pub(super) turns: NonZeroU16,
    pub(super) lanes: usize,
    pub(super) linger: Duration,

    // These stay when the faults stop.
    pub(super) server_latency: Duration,
    pub(super) latest_close: Duration,
    pub(super) watermark_lag: Duration,
    pub(super) ends_without_close: bool,
    pub(super) retention: Duration,
    pub(super) store_latency: Duration,
    pub(super) sink_latency: Duration,
}

impl Plot {
    pub(super) fn draw(random: &mut Rng) -> Self {
        let mut plot = Self::storm(random);
        match random.u32(..16) {
            0 | 1 => (plot.theme, plot.roles) = (Theme::Cron, vec![Role::Ending(Duration::ZERO)]),
            2 => {
                plot.one_hot_key(Theme::Crowd, 80, millis(25));
                (plot.repartition_every, plot.roles) = (None, vec![Role::Endless]);
                (plot.sink_latency, plot.heartbeat) = (millis(500), millis(1_000));
                plot.batch_bytes = 32 * CHANGE_BYTES;
            }
            3 => {
                plot.one_hot_key(Theme::StuckSink, 6, millis(200));
                plot.roles.fill(Role::Endless);
            }
            4 => (plot.theme, plot.retention) = (Theme::Overrun, plot.storm + millis(20_000)),
            _ => {}
        }
        // A sink that is stuck from the start would let no worker register.
        plot.exactly_once = random.get_seed().is_multiple_of(3) && plot.theme != Theme::StuckSink;
        if let (Theme::Storm | Theme::Cron, kind @ ..3) = (plot.theme, random.get_seed() / 3 % 10) {
            plot.whole = Whole { backfill: kind > 0, rows: kind < 2 };
            plot.batch_bytes *= 4;
            // The sink fences on generations, which a store that forgets would give twice.
            let forgets = |fault: &Fault| matches!(fault, Fault::Failover | Fault::Restore);
            plot.faults.retain(|fault| plot.exactly_once || !forgets(fault));
        }
        if !plot.exactly_once {
            plot.lanes = [1, 1, 2, 3, 8][random.usize(..5)];
        }
        plot.linger = millis([0, 0, 0, 0, 300, 3_000][random.usize(..6)]);
        plot.turns = NonZeroU16::new((random.get_seed() % 3) as u16).unwrap_or(plot.turns);
        plot
    }

    fn storm(random: &mut Rng) -> Self {
        let mut span = |choices: &[u64]| millis(choices[random.usize(..choices.len())]);
        let mut plot = Self {
            theme: Theme::Storm,
            exactly_once: false,
            whole: Whole::default(),
            storm: span(&[5_000, 10_000, 20_000, 30_000]),
            roles: Vec::new(),
            faults: Vec::new(),
            fault_every: span(&[500, 1_500, 4_000]),
            repartition_every: Some(span(&[300, 1_000, 4_000])),
            writers: Vec::new(),
            lease: span(&[2_000, 4_000, 10_000]),
            heartbeat: span(&[500, 1_000, 1_000, 3_000]),
            batch_bytes: 0,
            turns: NonZeroU16::MAX,
            lanes: 1,
            linger: Duration::ZERO,
            server_latency: span(&[1, 1, 10, 10, 100, 2_000]),
            latest_close: span(&[0, 0, 100, 3_000]),
            watermark_lag: span(&[0, 0, 2_000]),
            ends_without_close: false,
            retention: millis(3_600_000),
            store_latency: span(&[1, 1, 5, 30]),
            sink_latency: span(&[0, 5, 100, 500, 2_000]),
        };
        plot.ends_without_close = random.u32(..3) == 0;
        plot.faults = FAULTS.into_iter().filter(|_| random.bool()).collect();
        plot.roles = Vec::from_iter((0..random.usize(1..=4)).map(|slot| match random.u32(..8) {
            0 | 1 => Role::Ending(millis(random.u64(..3) * 2_000)),
            2 if slot > 0 => Role::Brief,
            _ => Role::Endless,
        }));
        plot.writers = Vec::from_iter((0..random.usize(2..10)).map(|_| {
            let period = [0, 0, 0, 7_000, 2_000, 500, 500, 50][random.usize(..8)];
            (period > 0).then(|| Writer { phase: random.u64(..period), period })
        }));
        // The sink can take three times what is written, so a backlog does not last.
        let per_call = |it: &Writer| (plot.sink_latency.as_millis() as u64).div_ceil(it.period);
        let per_call: u64 = plot.writers.iter().flatten().map(per_call).sum();
        plot.batch_bytes = (3 * per_call as usize + random.usize(1..20)) * CHANGE_BYTES;
        plot
    }

    /// Nothing but the load is in the way.
    fn one_hot_key(&mut self, theme: Theme, keys: usize, period: Duration) {
        (self.theme, self.faults, self.writers) = (theme, Vec::new(), vec![None; keys]);
        self.writers[0] = Some(Writer { phase: 0, period: period.as_millis() as u64 });
        self.batch_bytes = 64 * CHANGE_BYTES;
    }
}

pub(super) const fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}
