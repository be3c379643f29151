//! What must hold for either destination.

use std::time::Duration;

use crate::place::{Place, System};
use crate::run::{Audit, Run, audit};
use crate::scene::eventually;

macro_rules! into_both {
    ($($story:ident),* $(,)?) => {$(
        mod $story {
            use super::*;

            #[test]
            #[ignore = "needs Kafka and Postgres"]
            fn kafka() {
                Run::beside_others(System::Kafka, $story);
            }

            #[test]
            #[ignore = "needs Postgres"]
            fn postgres() {
                Run::beside_others(System::Postgres, $story);
            }
        }
    )*};
}

into_both!(
    a_fleet_that_was_killed_repeats_nothing,
    a_worker_that_is_paused_in_a_transaction_holds_nobody_up,
    only_a_destination_that_has_the_receipts_can_replace_a_crashed_one,
    a_replay_that_is_asked_for_is_delivered_again,
    a_savepoint_lies_beyond_what_was_committed,
);

/// Leaves 50 more changes that only receipts know of.
fn crash(run: &Run, workers: usize) {
    let mut fleet =
        Vec::from_iter((0..workers).map(|_| run.tail("--checkpoint-every 1h --lease 4s")));
    fleet.iter_mut().for_each(|worker| worker.awaits_log("joined"));
    run.write(50);
    run.await_delivery();
}

fn status(run: &Run) -> serde_json::Value {
    serde_json::from_str(&run.operate("status --json", 0).output()).unwrap()
}

fn a_fleet_that_was_killed_repeats_nothing(mut run: Run) {
    run.store = "sqlite:store.db".to_owned();
    crash(&run, 2);
    assert_eq!(
        (&status(&run)["exactly_once"], &status(&run)["unsettled"]),
        (&true.into(), &true.into())
    );
    assert!(run.operate("status", 0).output().contains("goes on from their receipts"));
    run.scene.table.set_boundaries(["j"]);
    crash(&run, 1);
    run.write(50);
    run.catch_up("");
    run.assert_exactly_once();
    assert_eq!(status(&run)["unsettled"], false);
}

fn a_worker_that_is_paused_in_a_transaction_holds_nobody_up(run: Run) {
    // Only a fence can end such a transaction before this test gives up.
    let flags = "--kafka-option transaction.timeout.ms=900000";
    let (mut writing, mut paused) = (run.keep_writing(), run.tail(flags));
    paused.awaits_log("joined");
    eventually("a pause inside a transaction", || {
        paused.signal("CONT");
        std::thread::sleep(Duration::from_millis(fastrand::u64(20..200)));
        paused.signal("STOP");
        std::thread::sleep(Duration::from_millis(50));
        (run.place.is_in_transaction() && run.place.is_in_transaction()).then_some(())
    });
    let successor = run.tail(flags);
    run.await_delivery();
    paused.signal("CONT");
    paused.awaits_log("the lease has lapsed");
    std::thread::sleep(Duration::from_secs(1));
    run.scene.runtime.block_on(writing.shutdown());
    run.await_delivery();
    let _ = (paused.terminate(), successor.terminate());
    run.assert_exactly_once();
}

fn only_a_destination_that_has_the_receipts_can_replace_a_crashed_one(run: Run) {
    crash(&run, 1);
    let elsewhere = Place::new(run.place.system).flags();
    for (flags, reason) in [
        (format!("{elsewhere} --reconfigure"), "has a crashed worker"),
        ("--to file:out --reconfigure".to_owned(), "has a crashed worker"),
        (elsewhere, "pass --reconfigure"),
        (
            "--to postgres://127.0.0.1:1/db --changes-table t --reconfigure".to_owned(),
            "cannot connect",
        ),
    ] {
        let log = run.tail_to(&flags).ends_with(1).log();
        assert!(log.contains(reason), "{log}");
    }
    run.write(10);
    run.catch_up("--skip-gc --reconfigure");
    run.assert_exactly_once();
}

fn a_replay_that_is_asked_for_is_delivered_again(run: Run) {
    crash(&run, 1);
    run.operate("reset --yes", 0);
    run.catch_up("");
    assert_eq!(
        (run.audit(), run.place.receipts()),
        (Audit { repeated: 50, ..Audit::default() }, 0)
    );

    crash(&run, 1);
    run.operate("reset --workers-only --yes", 0);
    run.catch_up("");
    assert_eq!(run.audit(), Audit { repeated: 100, ..Audit::default() });
}

fn a_savepoint_lies_beyond_what_was_committed(run: Run) {
    crash(&run, 1);
    let log = run.operate("savepoint create early", 1).log();
    assert!(log.contains("has a crashed worker"), "{log}");

    let mut rare = run.tail("--checkpoint-every 1h");
    rare.awaits_log("has run out");
    run.write(10);
    run.await_delivery();
    let log = run.operate("savepoint create early --timeout 2s", 1).log();
    assert!(log.contains("has not made the two checkpoints"), "{log}");
    rare.terminate();

    let worker = run.tail("--checkpoint-every 2s");
    run.write(40);
    run.await_delivery();
    run.operate("savepoint create monday", 0);
    worker.terminate();
    run.write(20);
    run.catch_up("");
    run.assert_exactly_once();

    let copy = Place::new(run.place.system);
    run.operate("savepoint restore monday --name copy", 0);
    let end = run.scene.table.now();
    run.tail_to(&format!("{} --name copy --end-time {end}", copy.flags())).ends_with(0);
    assert_eq!(audit(&copy.lines(), 100..120), Audit::default());
}
