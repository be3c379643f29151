//! What could stop a stream in silence, on real processes, and how a stall is shown.

use std::process::Stdio;
use std::time::Duration;

use braidstream_core::rows::StreamState;
use braidstream_emulator::{Fault, Refusal};
use braidstream_postgres::Database;
use serde_json::{Value, json};

use crate::outages::{address_in, on_relayed_postgres, relayed_bigtable, variable};
use crate::process::wait_until;
use crate::relay::Relay;
use crate::world::{World, range};

#[test]
fn a_worker_with_an_end_time_exits_beside_one_without_and_leaves_nothing_unread() {
    let world = World::new(&["d", "m", "t"]);
    let (writing, endless) = (world.keep_writing(), world.tail(&[]));
    world.await_balance(1);
    // One stream stays behind the end time, so the second worker lives to be given partitions.
    let behind = world.table.inject(Fault::Hold(range("", "d")));
    let ending = world.tail_until_now(&[]);
    world.await_status("it has finished a partition", |status| {
        status.partitions.iter().any(|it| it.finished.is_some())
    });
    world.await_status("the first worker reads everything again", |status| {
        status.workers.len() == 2 && status.partitions.iter().all(|it| it.owner.is_some())
    });
    drop(behind);
    ending.succeeds();
    world.await_more(100);
    world.finish(writing, [endless]);
    world.assert_exactly_once();
}

#[test]
fn each_short_run_advances_an_idle_partition_and_deletes_the_last_ones_tombstones() {
    let world = World::new(&["m"]);
    let table = world.open_store().table(&world.name).unwrap();
    for (run, tombstones) in [(0, 0), (1, 1), (2, 0)] {
        if run == 1 {
            world.table.split("t");
        }
        let before = world.table.now();
        world.tail_until_now(&["--heartbeat", "1h"]).succeeds();
        assert!(world.await_status("it can be read", |_| true).watermark > before);
        let rows = world.runtime.block_on(table.scan()).unwrap().streams;
        assert_eq!(rows.iter().filter(|it| it.1.state == StreamState::Gone).count(), tombstones);
    }
}

#[test]
fn internal_errors_are_waited_out() {
    let world = World::new(&["m"]);
    let (writing, worker) = (world.keep_writing(), world.tail(&[]));
    world.await_balance(1);
    let burst = world.table.inject(Fault::Refuse(range("", "m"), Refusal::Internal));
    wait_until("it has tried for a while", || burst.hits() > 8);
    drop(burst);
    world.finish(writing, [worker]);
    world.assert_exactly_once();
}

#[test]
fn a_call_may_reach_its_end_time_without_a_close() {
    let world = World::new(&["m"]);
    let bare = world.table.inject(Fault::FinishWithoutClose);
    for _ in 0..2 {
        world.write(24);
        world.tail_until_now(&[]).succeeds();
        world.assert_exactly_once();
    }
    // A call that was only cut short looks the same, and must not pass for the end.
    let _cuts = world.table.inject(Fault::EndWithoutClose { every: 2 });
    world.write(24);
    world.tail_until_now(&[]).succeeds();
    world.assert_exactly_once();
    assert!(bare.hits() >= 4);
}

#[test]
fn a_stall_is_logged_and_shown_by_status_until_it_ends() {
    let world = World::new(&["m"]);
    let stalls = |flags: &[&str]| {
        let mut status = world.command(&["status", "--stall-after", "1s"]);
        String::from_utf8(status.args(flags).stdout(Stdio::piped()).output().unwrap().stdout)
            .unwrap()
    };
    let report = || serde_json::from_str::<Value>(&stalls(&["--json"])).unwrap()["stalls"].clone();
    let (_writing, worker) = (world.keep_writing(), world.tail(&["--stall-after", "3s"]));
    world.await_balance(1);
    let silence = world.table.inject(Fault::Hold(range("m", "")));
    worker.await_log("waiting for the server: [m,)");
    wait_until("status shows it", || report()[0]["start"] == "m");
    assert_eq!((&report()[0]["waits_for"], &report()[0]["end"]), (&json!("server"), &Value::Null));
    assert!(stalls(&[]).contains("the server   [m,)"));
    drop(silence);
    worker.await_log("no key is stalled any more");
    wait_until("status shows none", || report() == json!([]));

    drop(worker);
    wait_until("a crash shows too", || report()[1]["waits_for"] == "worker");
}

fn survives_silence(world: &World, relay: &Relay, store: &str) {
    let (writing, worker) =
        (world.keep_writing(), world.tail(&["--store", store, "--lease", "10s"]));
    world.await_more(100);
    relay.change(|route| route.silences += 1);
    // Following a split takes every kind of request.
    world.table.split("m");
    world.await_more(100);
    let log = worker.log();
    assert!(log.contains("no answer") && !log.contains("lapsed"));
    world.finish(writing, [worker]);
    world.assert_exactly_once();
}

#[test]
#[ignore = "needs Postgres"]
fn silent_connections_to_postgres_are_replaced_within_the_lease() {
    on_relayed_postgres(survives_silence);
}

#[test]
#[ignore = "needs Google's Bigtable emulator"]
fn silent_connections_to_a_bigtable_store_are_replaced_within_the_lease() {
    let (world, relay) = relayed_bigtable();
    survives_silence(&world, &relay, &world.store);
}

#[test]
#[ignore = "needs Postgres"]
fn ten_thousand_partitions_are_released_through_a_distant_postgres() {
    on_relayed_postgres(|world, relay, store| {
        world.table.set_boundaries((1..10_000).map(|key| format!("{key:04}")));
        let worker = world.tail(&["--store", store, "--heartbeat", "1h"]);
        wait_until("all stream", || world.table.calls() >= 10_000);
        relay.change(|route| route.delay = Duration::from_millis(100));
        worker.stop();
        let status = world.await_status("it can be read", |_| true);
        assert_eq!((status.partitions.len(), status.workers.len()), (10_000, 0));
    });
}

const STARTED: &str = "SELECT FROM braidstream_metadata WHERE kind = 'stream' AND consumer = $1";

#[test]
#[ignore = "needs a Postgres standby, and promotes it"]
fn a_failover_that_forgets_a_split_repeats_changes_and_leaves_no_range_unread() {
    on_relayed_postgres(|world, relay, store| {
        let url = variable("BRAIDSTREAM_TEST_POSTGRES_STANDBY");
        let standby = world.runtime.block_on(url.parse::<Database>().unwrap().connect()).unwrap();
        let holds =
            |sql: &str| !world.runtime.block_on(standby.query(sql, &[])).unwrap().is_empty();
        let (writing, worker) = (world.keep_writing(), world.tail(&["--store", store]));
        world.await_more(100);
        wait_until("the standby has the partition", || {
            let copy = world.runtime.block_on(standby.query(STARTED, &[&world.name]));
            copy.is_ok_and(|rows| !rows.is_empty())
        });

        holds("ALTER SYSTEM SET primary_conninfo = ''");
        holds("SELECT pg_reload_conf()");
        wait_until("replication is cut", || !holds("SELECT FROM pg_stat_wal_receiver"));
        world.table.split("m");
        world.await_balance(1);
        world.await_more(100);
        relay.change(|route| route.to = Some(address_in(&url)));
        assert!(holds("SELECT WHERE pg_promote()"));

        wait_until("changes repeat", || world.ledger().repeated() > 0);
        world.await_more(100);
        world.finish(writing, [worker]);
        world.assert_nothing_lost();
    });
}
