//! Receipts, settling a worker, and commits in doubt.

use braidstream_core::*;
use braidstream_reconcile::Reconciler;

use crate::NOTHING;
use crate::rig::State::{Paused, Running};
use crate::rig::{Rig, config};

fn exactly_once() -> Config {
    let mut config = config();
    config.exactly_once = true;
    config
}

fn join(rig: &mut Rig) -> usize {
    let node = rig.add(exactly_once());
    rig.wait(0.1);
    assert_eq!(rig.did(node), [format!("Register {}", node * 100)]);
    rig.tell(node, Event::Registered(true));
    rig.wait(0.1);
    node
}

fn running(partitions: &[&str]) -> (Rig, usize) {
    let mut rig = Rig::new(partitions);
    let node = join(&mut rig);
    assert_eq!(rig.did(node).len(), partitions.len());
    (rig, node)
}

#[test]
fn a_successor_starts_after_the_last_commit_and_not_at_the_last_checkpoint() {
    let (mut rig, dead) = running(&["-m", "m-"]);
    rig.read(dead, "-m", "committed");
    rig.commit(dead);
    rig.read(dead, "-m", "lost");
    rig.set(dead, Paused);
    let heir = join(&mut rig);
    rig.wait(20.0);
    assert_eq!(rig.did(heir), ["Fence 0"], "nothing is claimed until the destination answers");
    rig.fenced(heir, 0);
    rig.wait(0.1);
    assert_eq!(rig.did(heir), ["Forget 0", "open [,m) at committed", "open [m,) at minute 100"]);
}

#[test]
fn a_settler_that_dies_at_any_step_leaves_the_receipts_to_the_next() {
    for writes in 1..=2 {
        let (mut rig, dead) = running(&["-m", "m-"]);
        rig.read(dead, "-m", "left");
        rig.read(dead, "m-", "right");
        rig.commit(dead);
        rig.set(dead, Paused);
        let settler = join(&mut rig);
        rig.wait(11.0);
        rig.pause_after(settler, writes);
        rig.fenced(settler, 0);
        assert_eq!(rig.did(settler), ["Fence 0"]);

        let heir = join(&mut rig);
        rig.wait(11.0);
        rig.fenced(heir, 0);
        rig.wait(0.1);
        assert_eq!(rig.records(), ["[,m) at left", "[m,) at right"]);
    }
}

#[test]
fn a_late_checkpoint_does_not_undo_a_settlement() {
    let (mut rig, zombie) = running(&["-"]);
    rig.read(zombie, "-", "1");
    rig.commit(zombie);
    rig.acknowledge(zombie, "-");
    rig.read(zombie, "-", "2");
    rig.commit(zombie);
    rig.set(zombie, Paused);
    rig.tell(zombie, Event::Timer(Timer::Checkpoint));
    let heir = join(&mut rig);
    rig.wait(11.0);
    rig.pause_after(heir, 1);
    rig.fenced(heir, 0);
    rig.set(zombie, Running);
    rig.serve(zombie);
    assert_eq!(rig.records(), ["[,) at 2"]);
}

#[test]
fn a_position_that_heartbeats_have_taken_beyond_its_receipt_is_kept() {
    let (mut rig, dead) = running(&["-"]);
    rig.read(dead, "-", "change");
    rig.commit(dead);
    rig.acknowledge(dead, "-");
    rig.heartbeat(dead, "-", "beat", 101);
    rig.wait(2.0);
    rig.set(dead, Paused);
    let heir = join(&mut rig);
    rig.wait(11.0);
    rig.fenced(heir, 0);
    assert_eq!(rig.records(), ["[,) at beat"]);
}

#[test]
fn a_receipt_has_the_highest_watermark_so_far() {
    let (mut rig, dead) = running(&["-"]);
    rig.heartbeat(dead, "-", "beat", 101);
    rig.wait(7.0);
    // The server's estimate has fallen back to minute 100.
    rig.read(dead, "-", "change");
    rig.commit(dead);
    rig.set(dead, Paused);
    let heir = join(&mut rig);
    rig.wait(11.0);
    rig.fenced(heir, 0);
    assert_eq!(rig.records(), ["[,) at change"]);
}

#[test]
fn a_worker_in_doubt_asks_the_destination_and_joins_under_a_new_id() {
    for (has_committed, position) in [(false, "minute 100"), (true, "1")] {
        let (mut rig, w) = running(&["-"]);
        rig.read(w, "-", "1");
        rig.close(w, "-", &["-m", "m-"], "beyond the doubt");
        if has_committed {
            rig.commit(w);
        }
        rig.tell(w, Event::InDoubt);
        rig.tell(w, Event::Withheld);
        rig.wait(30.0);
        assert_eq!(rig.did(w), ["deliver [,)", "Fence 0"]);
        rig.fenced(w, 0);
        assert_eq!(rig.did(w), ["Forget 0", "Register 1"]);
        rig.tell(w, Event::StoreReplaced);
        rig.tell(w, Event::Registered(false));
        assert_eq!(rig.did(w), ["Register 2"], "no id is registered twice");
        rig.tell(w, Event::Registered(true));
        rig.wait(0.1);
        assert_eq!(rig.did(w), [format!("open [,) at {position}")]);
        rig.tell(w, Event::Registered(true));
        rig.tell(w, Event::Registered(false));
        rig.tell(w, Event::InDoubt);
        rig.wait(1.0);
        assert_eq!(rig.did(w), NOTHING);
    }
}

#[test]
fn a_failed_sink_is_settled_before_the_worker_exits() {
    let (mut rig, w) = running(&["-"]);
    rig.read(w, "-", "1");
    rig.commit(w);
    rig.tell(w, Event::SinkFailed);
    assert_eq!(rig.did(w), ["deliver [,)", "cancel [,)", "Fence 0"]);
    rig.fenced(w, 0);
    assert_eq!(rig.did(w), ["Forget 0", "exit Stopped"]);
    assert_eq!(rig.records(), ["[,) at 1"]);
}

#[test]
fn a_driver_that_would_drop_the_receipts_is_refused() {
    let first = |config| {
        Worker::new(config, WorkerId(1), Reconciler::default())
            .handle(Moment::ZERO, Event::Timer(Timer::Scan))
    };
    assert_eq!(first(config()), [Command::Scan]);
    assert_eq!(first(exactly_once()), [Command::Exit(Err(Failure::NeedsStep))]);
}
