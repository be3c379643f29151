//! A running fleet goes from the latest release to this build and back. Run `scripts/upgrade-fleet`.
#![cfg(unix)]
#![allow(dead_code, reason = "the tests of `tail` use the rest of these modules")]

#[path = "tail/ledger.rs"]
mod ledger;
#[path = "tail/process.rs"]
mod process;
#[path = "tail/world.rs"]
mod world;

use std::process::{Command, Stdio};

use self::process::Process;
use self::world::World;

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; see scripts/upgrade-fleet"))
}

fn worker(world: &World, program: &str) -> Process {
    let ours = world.tail_command(&[]);
    let mut command = Command::new(program);
    command.args(ours.get_args()).env_clear().stdin(Stdio::null()).stdout(world.output());
    let worker =
        Process::spawn(command.envs(ours.get_envs().filter_map(|(name, it)| Some((name, it?)))));
    worker.await_log("joined");
    worker
}

#[test]
#[ignore = "needs the released program, Postgres and Google's Bigtable emulator"]
fn a_fleet_is_replaced_one_worker_at_a_time_and_nothing_is_lost_or_repeated() {
    let (released, current) =
        (variable("BRAIDSTREAM_TEST_RELEASED"), env!("CARGO_BIN_EXE_braidstream"));
    assert!(std::fs::read(&released).unwrap() != std::fs::read(current).unwrap());
    let bigtable = format!(
        "bigtable://p/i/upgrade?endpoint=http://{}",
        variable("BRAIDSTREAM_TEST_CBTEMULATOR")
    );
    for store in [None, Some(variable("BRAIDSTREAM_TEST_POSTGRES")), Some(bigtable)] {
        let mut world = World::new(&["a", "d", "h", "m", "q", "t"]);
        world.store = store.unwrap_or(world.store);
        let (writing, _churn) = (world.keep_writing(), world.churn());
        let mut fleet = [(); 3].map(|()| worker(&world, &released));
        for program in [current, &released] {
            for member in &mut fleet {
                world.await_more(500);
                std::mem::replace(member, worker(&world, program)).stop();
            }
        }
        world.await_more(500);
        world.finish(writing, fleet);
        world.assert_exactly_once();
        let kind = world.store.split(':').next().unwrap();
        println!(
            "{kind}: {} changes, {} calls",
            world.ledger().arrivals.len(),
            world.table.calls()
        );
    }
}
