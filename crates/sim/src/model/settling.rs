//! The races of exactly-once delivery.

use braidstream_core::rows::{ConsumerStage, Holder, StreamState, StreamWrite, Write};
use braidstream_core::{Position, Receipt, WorkerId};

use super::scenarios::{Bounds, SPLIT, Scenario, Start, Twist, USUAL, writes};
use crate::world::{Slot, World};

const ONCE: Scenario = Scenario {
    name: "once-split",
    twist: Some(Twist::ExactlyOnce),
    race: ("a child is settled while its parent's receipt is still kept", |world| {
        settled(world).any(|worker| receipts(world).filter(|(id, _)| *id == worker).count() == 2)
    }),
    ..SPLIT
};

const ONE_PARTITION: Scenario = Scenario { layouts: &[""], ..ONCE };
const STILL: Bounds = Bounds { keys: 1, repartitions: 0, ..USUAL };

pub(super) const SCENARIOS: &[Scenario] = &[
    ONCE,
    Scenario {
        name: "once-merge",
        layouts: &["b", ""],
        log: "ab",
        race: ("one parent is settled while the other's share is parked", |world| {
            world.table.parked().next().is_some() && settled(world).next().is_some()
        }),
        ..ONCE
    },
    Scenario {
        name: "once-startup",
        start: Start::Empty,
        layouts: &["b"],
        log: "ab",
        bounds: Bounds { repartitions: 0, scans: 0, ..USUAL },
        race: ("a worker is settled before the start record has been cleared", |world| {
            settled(world).next().is_some()
                && world.table.consumer().is_some_and(|row| row.stage != ConsumerStage::Running)
        }),
        ..ONCE
    },
    Scenario {
        name: "once-rebalance",
        start: Start::Lopsided,
        layouts: &["b"],
        log: "bb",
        bounds: Bounds { repartitions: 0, scans: 2, disturbances: 3, ..USUAL },
        race: ("a receipt is settled after another worker has claimed its row", |world| {
            writes(world).any(|write| {
                matches!(write, Write::Stream(range, StreamWrite::Settle { generation, .. })
                    if world.table.stream(range).is_some_and(|row| row.generation > *generation))
            })
        }),
        ..ONCE
    },
    Scenario {
        name: "once-heartbeats",
        layouts: &["b"],
        log: "ab",
        bounds: Bounds { repartitions: 0, checkpoints: 2, faults: 2, disturbances: 2, ..USUAL },
        race: ("heartbeats have taken a crashed worker's row beyond its receipt", |world| {
            world.live().count() == 1
                && receipts(world).any(|(worker, receipt)| {
                    held(world, worker, receipt)
                        .is_some_and(|row| row.watermark > receipt.position.watermark)
                })
        }),
        ..ONCE
    },
    Scenario {
        name: "once-paused",
        bounds: Bounds { scans: 2, checkpoints: 2, faults: 2, disturbances: 4, ..STILL },
        race: (
            "a paused worker's checkpoint and commit are on their way to a settled row",
            |world| {
                let is_released =
                    |state: &_| matches!(state, StreamState::Held { holder: Holder::Released, .. });
                world.table.streams().any(|(_, row)| is_released(&row.state))
                    && world.live().any(|(_, it)| !it.in_sink.is_empty() && !it.requests.is_empty())
            },
        ),
        ..ONE_PARTITION
    },
    Scenario {
        name: "once-doubt",
        bounds: Bounds { workers: 3, scans: 2, faults: 2, disturbances: 4, ..STILL },
        race: ("a worker in doubt and another both fence it, while its commit is late", |world| {
            let fences =
                |id| world.live().filter(|it| it.1.requests.contains_key(&Slot::Fence(id))).count();
            world.destination.iter().flat_map(|it| &it.late).any(|(_, late)| fences(late.from) == 2)
        }),
        ..ONE_PARTITION
    },
];

fn receipts(world: &World) -> impl Iterator<Item = (WorkerId, &Receipt)> {
    world.destination.iter().flat_map(|destination| destination.receipts())
}

/// The workers whose receipts are on their way to the store.
fn settled(world: &World) -> impl Iterator<Item = WorkerId> {
    writes(world).filter_map(|write| match write {
        Write::Stream(_, StreamWrite::Settle { owner, .. }) => Some(*owner),
        _ => None,
    })
}

fn held<'a>(world: &'a World, worker: WorkerId, receipt: &Receipt) -> Option<&'a Position> {
    world.table.stream(&receipt.partition.range)?.position_held_by(worker)
}
