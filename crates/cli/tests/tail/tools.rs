//! `rewind`, `list`, savepoints that a fleet shares, and the ways out of a damaged store.

use std::process::Stdio;

use braidstream::status::Status;
use braidstream_core::rows::{ConsumerWrite, Seed, Write};
use braidstream_core::{Generation, KeyRange, Position, WorkerId};
use serde_json::Value;

use crate::outages::{Outage, on_bigtable, on_postgres, on_sqlite};
use crate::process::Process;
use crate::world::World;

/// Runs the program from a folder of its own, as another machine would, and gives its output.
#[track_caller]
fn run(world: &World, line: &str) -> String {
    let (mut command, folder) =
        (world.command(&Vec::from_iter(line.split(' '))), tempfile::tempdir().unwrap());
    let folder =
        if world.store.starts_with("sqlite:") { world.folder.path() } else { folder.path() };
    let output = command.current_dir(folder).stdout(Stdio::piped()).output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    assert!(folder == world.folder.path() || folder.read_dir().unwrap().next().is_none());
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn fails(world: &World, line: &str, words: &str) {
    Process::spawn(&mut world.command(&Vec::from_iter(line.split(' ')))).fails_with(words);
}

fn status(world: &World) -> Status {
    world.await_status("the consumer exists", |_| true)
}

fn arrivals(world: &World) -> String {
    world.ledger().arrivals.iter().map(usize::to_string).collect()
}

fn rewinding_goes_back_and_forward(world: &World, _: Outage) {
    world.table.set_boundaries(["d", "m"]);
    world.write(6);
    let middle = world.table.now();
    world.write(6);
    let worker = world.tail(&[]);
    world.await_delivery();
    fails(world, &format!("rewind --to-time {middle} --yes"), "has a running worker");
    worker.stop();
    let before = status(world);

    fails(world, &format!("rewind --to-time {middle}"), "pass --yes");
    fails(world, "rewind --to-time +1h --yes", "in the future");
    fails(world, "rewind --to-time -8d --yes", "beyond any retention");
    fails(world, "rewind --to-time now --yes --name nobody", "holds no consumer");
    assert_eq!(status(world).watermark, before.watermark);

    run(world, &format!("rewind --to-time {middle} --yes"));
    let after = status(world);
    assert_eq!((after.watermark, &after.destination), (middle, &before.destination));
    world.table.set_boundaries(["a", "q"]);
    world.tail_until_now(&["--skip-gc"]).fails_with("--reconfigure");
    world.tail_until_now(&["--on-start", "resume-or-fail"]).succeeds();
    assert_eq!(arrivals(world), "111111222222");
    let generations =
        |status: &Status| Vec::from_iter(status.partitions.iter().map(|it| it.generation));
    assert!(generations(&status(world)).iter().min() > generations(&before).iter().max());

    world.write(3);
    run(world, &format!("rewind --to-time {} --yes", world.table.now()));
    world.write(3);
    world.tail_until_now(&[]).succeeds();
    assert_eq!(arrivals(world), "111111222222000111");

    let listed = run(world, "list --json");
    let mut listed = listed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let ours = listed.find(|it| it["name"] == *world.name).unwrap();
    assert_eq!((&ours["destination"], &ours["workers"]), (&"stdout".into(), &0.into()));
    assert_eq!(ours["watermark"], status(world).watermark.to_string());
    assert!(
        run(world, "list")
            .lines()
            .any(|it| it.starts_with(&world.name) && it.contains("p/i/orders"))
    );
    run(world, "reset --yes");
    assert!(!run(world, "list").contains(&world.name));
}

#[test]
fn a_consumer_is_rewound_and_listed_in_sqlite() {
    on_sqlite(rewinding_goes_back_and_forward);
}

#[test]
#[ignore = "needs Postgres and Google's Bigtable emulator"]
fn a_consumer_is_rewound_and_listed_in_the_shared_stores() {
    on_postgres(rewinding_goes_back_and_forward);
    on_bigtable(rewinding_goes_back_and_forward);
}

#[test]
fn a_rewind_that_ends_after_its_one_write_loses_nothing() {
    let world = World::new(&["d", "m"]);
    let (churn, mut writing) = (world.churn(), world.keep_writing());
    let mut crashed = world.tail(&["--lease", "1s"]);
    world.await_more(300);
    crashed.child.kill().unwrap();
    crashed.exit();
    world.runtime.block_on(writing.shutdown());
    drop(churn);
    let before = world.ledger().arrivals.clone();

    let restart = Write::Consumer(ConsumerWrite::Restart {
        first_generation: Generation(0),
        founder: WorkerId(1),
        start_time: world.start,
        seeds: vec![Seed { range: KeyRange::ALL, position: Position::at(world.start) }],
        generation: Generation(1 << 50),
    });
    world.runtime.block_on(world.open_store().table(&world.name).unwrap().apply(&restart)).unwrap();
    world.tail_until_now(&[]).succeeds();
    assert!(world.ledger().arrivals.iter().zip(before).all(|(now, before)| *now > before));
}

/// A stopped consumer that has delivered four changes, with a savepoint after two, and a flipped bit.
fn damaged(row: &str) -> World {
    let world = World::new(&["m"]);
    world.write(2);
    world.tail_until_now(&[]).succeeds();
    #[cfg(feature = "snapshot")]
    run(&world, "savepoint create early");
    world.write(2);
    let mut crashed = world.tail(&["--lease", "1s", "--checkpoint-every", "10ms"]);
    world.await_delivery();
    world.table.set_boundaries(["d", "m"]);
    world.await_balance(1);
    crashed.child.kill().unwrap();
    crashed.exit();
    let flip = "UPDATE metadata SET value = CAST(x'00' || substr(value, 2) AS BLOB) \
                WHERE key = (SELECT max(key) FROM metadata WHERE instr(key, CAST(? AS BLOB)) = 1)";
    assert_eq!(world.database().execute(flip, [row]).unwrap(), 1);
    world.tail(&[]).fails_with("fails its checksum");
    world
}

const ROWS: [&str; 4] = ["DetectNewPartition", "StreamPartition#", "NewPartition#", "Worker#"];

#[test]
fn a_consumer_with_a_damaged_row_can_be_reset() {
    for row in ROWS {
        let world = damaged(row);
        fails(&world, "list", "fails its checksum");
        run(&world, "reset --yes");
        let table = world.open_store().table(&world.name).unwrap();
        let kept = world.runtime.block_on(table.read_workers()).unwrap().len();
        // Without its own row, nothing says that it did not deliver exactly once.
        assert_eq!(kept, usize::from(row == ROWS[0]), "{row}");
        world.tail_until_now(&[]).succeeds();
        assert_eq!(arrivals(&world), "2222", "{row}");
        let lowest = status(&world).partitions.iter().map(|it| it.generation).min();
        assert!(lowest >= Some(Generation(1 << 35)), "{row}: {lowest:?}");
    }
}

#[cfg(feature = "snapshot")]
#[test]
fn a_savepoint_replaces_a_consumer_with_a_damaged_row() {
    for row in ROWS {
        let world = damaged(row);
        run(&world, "savepoint restore early");
        assert_eq!(status(&world).destination == "stdout", row != ROWS[0], "{row}");
        world.tail_until_now(&[]).succeeds();
        assert_eq!(arrivals(&world), "1122", "{row}");
    }
}

#[cfg(feature = "snapshot")]
#[test]
fn a_savepoint_of_another_table_leaves_a_damaged_consumer_alone() {
    let world = damaged("Worker#");
    let start = Write::Consumer(ConsumerWrite::Start {
        identity: braidstream_core::rows::Identity {
            source: "projects/p/instances/i/tables/other".into(),
            destination: "stdout".into(),
        },
        founder: WorkerId(1),
        start_time: world.start,
        seeds: vec![Seed { range: KeyRange::ALL, position: Position::at(world.start) }],
    });
    world.runtime.block_on(world.open_store().table("other").unwrap().apply(&start)).unwrap();
    run(&world, "savepoint create foreign --name other");
    fails(&world, "savepoint restore foreign", "was started on table");
    fails(&world, "list", "fails its checksum");
}

#[test]
fn a_consumer_with_a_damaged_position_can_be_rewound() {
    let world = damaged("StreamPartition#");
    run(&world, &format!("rewind --to-time {} --yes", world.start));
    world.tail_until_now(&[]).succeeds();
    assert_eq!(arrivals(&world), "2222");
}

#[cfg(feature = "snapshot")]
#[test]
#[ignore = "needs Postgres and Google's Bigtable emulator"]
fn a_savepoint_in_a_shared_store_is_found_from_any_machine() {
    fn story(world: &World, _: Outage) {
        let (name, here) = (&world.name, |line: &str| {
            let output = world
                .command(&Vec::from_iter(line.split(' ')))
                .stdout(Stdio::piped())
                .output()
                .unwrap();
            assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
            String::from_utf8(output.stdout).unwrap()
        });
        world.write(2);
        world.tail_until_now(&[]).succeeds();
        run(world, &format!("savepoint create {name}-shared"));
        fails(world, &format!("savepoint create {name}-shared"), "exists already");
        // Where earlier releases put it.
        here(&format!("savepoint create {name}-local --handles sqlite:braidstream.db"));
        let count = |listed: String| listed.lines().filter(|line| line.starts_with(name)).count();
        assert_eq!((count(run(world, "savepoint list")), count(here("savepoint list"))), (1, 2));

        world.write(2);
        run(world, &format!("savepoint restore {name}-shared --name {name}-a"));
        here(&format!("savepoint restore {name}-local --name {name}-b"));
        let moved = format!("savepoint restore {name}-shared --store sqlite:moved.db");
        fails(world, &moved, "--from");
        here(&format!("{moved} --from {}", world.store));
        for flag in [
            format!("--name={name}-a"),
            format!("--name={name}-b"),
            "--store=sqlite:moved.db".into(),
        ] {
            world.tail_until_now(&[&flag]).succeeds();
        }
        assert_eq!(arrivals(world), "1133");

        run(world, &format!("savepoint delete {name}-shared"));
        here(&format!("savepoint delete {name}-local"));
        assert_eq!(count(here("savepoint list")), 0);
    }
    on_postgres(story);
    on_bigtable(story);
}
