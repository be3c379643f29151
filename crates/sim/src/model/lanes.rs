//! The races of several calls of the sink at once.

use super::scenarios::{Bounds, SPLIT, Scenario, Twist, USUAL};
use crate::world::World;

/// Changes are read two at a time. So the first delivery is in both lanes, and the second in one.
const GAP: Scenario = Scenario {
    name: "lanes-gap",
    layouts: &[""],
    log: "abb",
    twist: Some(Twist::Lanes),
    bounds: Bounds { repartitions: 0, checkpoints: 2, faults: 2, disturbances: 2, ..USUAL },
    race: ("one call has failed while another is under way", |world| {
        let mut lanes = world.live().filter_map(|(_, process)| process.lanes.as_ref());
        lanes.any(|lanes| lanes.flights.has_failed())
    }),
    ..SPLIT
};

pub(super) const SCENARIOS: &[Scenario] = &[
    GAP,
    Scenario {
        name: "lanes-split",
        layouts: &["", "b"],
        bounds: Bounds { workers: 1, scans: 0, ..USUAL },
        race: ("a partition has closed while both lanes hold its changes", |world| {
            both_busy_beside(world, 0)
        }),
        ..GAP
    },
    Scenario {
        name: "lanes-merge",
        layouts: &["b", ""],
        log: "abab",
        bounds: Bounds { workers: 1, scans: 0, ..USUAL },
        race: ("one parent has closed while each lane holds a parent's changes", |world| {
            both_busy_beside(world, 1)
        }),
        ..GAP
    },
];

fn both_busy_beside(world: &World, streams: usize) -> bool {
    world.live().any(|(_, process)| {
        process.worker.is_running()
            && process.streams.len() == streams
            && process.busy_lanes().count() == 2
    })
}
