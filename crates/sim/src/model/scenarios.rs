//! The races that are explored, each with its bounds and a proof that it is reached.

use braidstream_core::KeyRange;
use braidstream_core::rows::{ConsumerStage, Holder, ShareWrite, StreamState, StreamWrite, Write};

use crate::world::server::time_of;
use crate::world::{Request, World};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Scenario {
    pub(crate) name: &'static str,
    pub(crate) start: Start,
    /// The server's boundaries, one letter each: at first, then after each repartition.
    pub(crate) layouts: &'static [&'static str],
    /// The key of each change, one letter each.
    pub(crate) log: &'static str,
    /// The workers' end time, as a place in the log.
    pub(crate) end: Option<usize>,
    /// Whether a gap must be seen twice before it is repaired, as it must in real time.
    pub(crate) timed_gaps: bool,
    pub(crate) twist: Option<Twist>,
    pub(crate) bounds: Bounds,
    /// The race, in words and as a test of a state.
    pub(crate) race: (&'static str, fn(&World) -> bool),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Twist {
    /// The second worker alone has an end time, at the first change.
    SecondWorkerEnds,
    /// At any moment the store goes back to any earlier table, and the workers are told.
    Failover,
    /// It goes back while no request is under way, and they are not.
    Restore,
    /// The sink has transactions, and only a worker that has settled another deletes its lease.
    ExactlyOnce,
    /// The sink has two lanes, and changes are read two at a time.
    Lanes,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Start {
    /// No worker has stored anything.
    Empty,
    /// One worker reads everything, and the others have joined but not scanned.
    Lopsided,
    /// As `Lopsided`, and the second partition has parked its share after the first repartition.
    Stuck,
    /// The workers have shared out the partitions.
    Balanced,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Bounds {
    pub(crate) workers: usize,
    pub(crate) keys: usize,
    /// Beyond the scenario's own, the server may pick any layout.
    pub(crate) repartitions: usize,
    /// Scans that lead to anything, before the run without faults. It scans as often as it needs.
    pub(crate) scans: usize,
    /// Checkpoints and heartbeats, together.
    pub(crate) checkpoints: usize,
    pub(crate) faults: usize,
    /// Scans and faults, together. A scan that is no snapshot counts once.
    pub(crate) disturbances: usize,
    /// How many burials, the last step of a move, may be late at once. Each doubles the states.
    pub(crate) late_burials: usize,
}

pub(super) const USUAL: Bounds = Bounds {
    workers: 2,
    keys: 2,
    repartitions: 1,
    scans: 1,
    checkpoints: 0,
    faults: 1,
    disturbances: 1,
    late_burials: 1,
};

pub(super) const SPLIT: Scenario = Scenario {
    name: "split",
    start: Start::Balanced,
    layouts: &["", "b"],
    log: "aa",
    end: None,
    timed_gaps: false,
    twist: None,
    bounds: USUAL,
    race: ("a child is read while its parent is still leaving", |world| {
        leaving(world).next().is_some() && world.live().any(|(_, it)| !it.in_sink.is_empty())
    }),
};

pub(super) const SCENARIOS: &[Scenario] = &[
    SPLIT,
    Scenario {
        name: "merge",
        layouts: &["b", ""],
        log: "ab",
        race: ("one share is parked while the sink holds the other parent's change", |world| {
            world.table.parked().next().is_some()
                && world.live().any(|(_, it)| !it.in_sink.is_empty())
        }),
        ..SPLIT
    },
    Scenario {
        name: "split-merge-back",
        layouts: &["", "b", ""],
        log: "b",
        bounds: Bounds { repartitions: 2, faults: 0, ..USUAL },
        race: ("the parent's delete is late, and its row is held again", |world| {
            writes(world).any(|write| {
                matches!(write, Write::Stream(range, StreamWrite::Bury { .. }) if is_held(world, range))
            })
        }),
        ..SPLIT
    },
    Scenario {
        name: "abandoned-merge",
        layouts: &["b", "", "b"],
        log: "a",
        bounds: Bounds { workers: 1, repartitions: 2, ..USUAL },
        race: ("a share of a merge that the server undid is repaired", |world| {
            writes(world).any(|write| {
                matches!(write, Write::New(child, ShareWrite::Leave { shares, .. })
                    if shares[0].0 != *child && shares.len() == 1 && world.server.layout.contains(&shares[0].0))
            })
        }),
        ..SPLIT
    },
    Scenario {
        name: "moving-boundaries",
        start: Start::Stuck,
        layouts: &["bc", "c", "b"],
        log: "",
        timed_gaps: true,
        bounds: Bounds {
            workers: 1,
            keys: 3,
            repartitions: 2,
            scans: 2,
            faults: 0,
            disturbances: 2,
            late_burials: 0,
            ..USUAL
        },
        race: ("a gap is repaired although its boundaries moved between two scans", |world| {
            world.live().any(|(_, process)| process.worker.planner().repaired_a_moved_gap())
        }),
        ..SPLIT
    },
    Scenario {
        name: "many-to-many",
        layouts: &["b", "c"],
        log: "b",
        bounds: Bounds { workers: 1, keys: 3, ..USUAL },
        race: ("a parent leaves for two children, one of which has another's share", |world| {
            world.table.parked().any(|(child, share)| {
                leaving(world).any(|(parent, children)| {
                    children == 2 && parent.overlaps(child) && !parent.overlaps(share)
                })
            })
        }),
        ..SPLIT
    },
    Scenario {
        name: "startup-crash",
        start: Start::Empty,
        layouts: &["b"],
        log: "b",
        bounds: Bounds { repartitions: 0, scans: 0, ..USUAL },
        race: ("the founder dies with only half of the initial rows written", |world| {
            world.table.consumer().is_some_and(|row| {
                matches!(row.stage, ConsumerStage::Starting(_))
                    && world.live().all(|(_, process)| process.worker.id() != row.founder)
                    && world.table.streams().count() == 1
            })
        }),
        ..SPLIT
    },
    Scenario {
        name: "paused-worker",
        layouts: &[""],
        log: "aa",
        bounds: Bounds {
            keys: 1,
            repartitions: 0,
            scans: 2,
            checkpoints: 2,
            faults: 2,
            disturbances: 3,
            ..USUAL
        },
        race: ("a deposed worker's checkpoint is on its way", |world| {
            writes(world).any(|write| {
                matches!(write, Write::Stream(range, StreamWrite::Store { generation, .. })
                    if world.table.stream(range).is_some_and(|row| row.generation > *generation))
            })
        }),
        ..SPLIT
    },
    Scenario {
        name: "rebalance",
        start: Start::Lopsided,
        layouts: &["b"],
        log: "bb",
        bounds: Bounds { repartitions: 0, scans: 2, checkpoints: 1, disturbances: 3, ..USUAL },
        race: ("a partition is released half read, while its holder stays", |world| {
            world.live().all(|(_, process)| process.worker.is_running())
                && world.table.streams().any(|(_, row)| {
                    matches!(&row.state, StreamState::Held { holder: Holder::Released, position }
                        if position.watermark.as_micros() == 1)
                })
        }),
        ..SPLIT
    },
    Scenario {
        name: "end-time",
        layouts: &["b", ""],
        log: "b",
        end: Some(0),
        bounds: USUAL,
        race: ("one parent of a merge has finished, and the other's share is parked", |world| {
            world.table.parked().next().is_some()
                && world.table.streams().any(|(_, row)| {
                    matches!(row.state, StreamState::Held { holder: Holder::Finished(_), .. })
                })
        }),
        ..SPLIT
    },
    Scenario {
        name: "mixed-fleet",
        layouts: &["b"],
        log: "ab",
        twist: Some(Twist::SecondWorkerEnds),
        bounds: Bounds { repartitions: 0, scans: 2, checkpoints: 1, disturbances: 2, ..USUAL },
        race: ("one worker has finished a partition, and the other has no end time", |world| {
            world.table.streams().any(|(_, row)| {
                matches!(row.state, StreamState::Held { holder: Holder::Finished(_), .. })
            })
        }),
        ..SPLIT
    },
    Scenario {
        name: "slow-sink",
        layouts: &["b"],
        log: "ab",
        bounds: Bounds { workers: 1, repartitions: 0, checkpoints: 2, ..USUAL },
        race: ("a heartbeat has come while the sink holds an earlier change", |world| {
            world.live().any(|(_, process)| {
                process.in_sink.iter().any(|(partition, held)| {
                    let stream =
                        process.streams.get(partition).map(|it| time_of(it.lowest() as usize));
                    stream > held.back().map(|delivery| delivery.watermark)
                })
            })
        }),
        ..SPLIT
    },
    Scenario {
        name: "late-checkpoint",
        log: "a",
        bounds: Bounds { workers: 1, checkpoints: 1, scans: 0, ..USUAL },
        race: ("an abandoned checkpoint is on its way to a tombstone", |world| {
            world.strays.iter().any(|(_, write)| {
                matches!(write, Write::Stream(range, StreamWrite::Store { .. })
                    if world.table.stream(range).is_some_and(|row| row.state == StreamState::Gone))
            })
        }),
        ..SPLIT
    },
    Scenario {
        name: "failover",
        log: "a",
        twist: Some(Twist::Failover),
        bounds: Bounds { workers: 1, scans: 0, faults: 0, ..USUAL },
        race: ("the store has forgotten a split whose child is still in the sink", |world| {
            is_held(world, &KeyRange::ALL)
                && world.live().any(|(_, it)| it.in_sink.keys().any(|it| it.range != KeyRange::ALL))
        }),
        ..SPLIT
    },
    Scenario {
        name: "restored-backup",
        log: "a",
        twist: Some(Twist::Restore),
        bounds: Bounds { workers: 1, faults: 0, ..USUAL },
        race: ("a worker reclaims a partition while it reads that partition's children", |world| {
            writes(world)
                .any(|write| matches!(write, Write::Stream(_, StreamWrite::Reclaim { .. })))
                && world.live().any(|(_, process)| process.streams.len() == 2)
        }),
        ..SPLIT
    },
];

/// The writes that are under way.
pub(super) fn writes(world: &World) -> impl Iterator<Item = &Write> {
    let requests = world.live().flat_map(|(_, process)| process.requests.values());
    requests.filter_map(|it| if let Request::Write(write) = &**it { Some(write) } else { None })
}

/// Each leaving partition, and how many children it has.
fn leaving(world: &World) -> impl Iterator<Item = (&KeyRange, usize)> {
    world.table.streams().filter_map(|(range, row)| match &row.state {
        StreamState::Leaving { children, .. } => Some((range, children.len())),
        _ => None,
    })
}

fn is_held(world: &World, range: &KeyRange) -> bool {
    world.table.stream(range).is_some_and(|row| matches!(row.state, StreamState::Held { .. }))
}
