//! What must wait for an answer or a timer, and what must not.

use std::time::Duration;

use braidstream_core::rows::*;
use braidstream_core::*;

use crate::NOTHING;
use crate::rig::State::Paused;
use crate::rig::{Rig, config, range, until};

#[test]
fn a_parent_is_buried_only_when_every_child_has_been_answered() {
    let asked_after = |answers| {
        let (mut rig, w) = Rig::running(&["-"], config());
        rig.load(w);
        rig.pause_after(w, answers);
        rig.close(w, "-", &["-m", "m-"], "t");
        rig.load(w).1
    };
    // Only the parent's writes count: it leaves, and is buried once both shares are parked.
    assert_eq!([1, 2, 3].map(asked_after), [1, 1, 2]);
}

#[test]
fn a_worker_keeps_its_lease_while_a_write_is_unanswered() {
    let (mut rig, w) = Rig::running(&["-"], config());
    rig.pause_after(w, 1);
    rig.close(w, "-", &["-m", "m-"], "t");
    let commands = rig.worker(w).handle(Duration::from_secs(1), Event::Stop);
    assert!(!commands.iter().any(|it| matches!(it, Command::Write(Write::Worker(..)))));
}

#[test]
fn what_a_worker_hears_as_it_wakes_from_a_pause_counts_for_nothing() {
    let (mut rig, w) = Rig::running(&["-"], config());
    let mut wake = |event| rig.worker(w).clone().handle(Duration::from_secs(60), event);
    let lapse = wake(Event::Timer(Timer::Lease));
    assert_eq!(wake(Event::Written(RowKey::Stream(range("-")), None)), lapse);
    assert_eq!(wake(Event::StoreReplaced), lapse);
}

#[test]
fn positions_without_their_consumer_are_looked_at_twice() {
    let (mut rig, first) = Rig::running(&["-"], config());
    rig.set(first, Paused);
    rig.rows.remove(&RowKey::Consumer);
    let w = rig.add(config());
    rig.wait(0.1);
    assert_eq!((rig.did(w), rig.load(w).0), (vec!["fail RowMissing".to_owned()], 2));
}

#[test]
fn a_partition_that_finished_at_an_earlier_end_is_read_on() {
    let (mut rig, first) = Rig::running(&["-"], until(101));
    rig.finish(first, "-");
    rig.wait(1.0);
    let second = rig.add(until(105));
    rig.wait(1.0);
    assert_eq!((rig.streams(second), rig.did(second).len()), (1, 1));
}

#[test]
fn a_finished_parent_is_not_opened_for_a_share_that_is_finished_too() {
    let (mut rig, w) = Rig::running(&["-f", "f-m", "m-"], until(101));
    rig.finish(w, "f-m");
    rig.heartbeat(w, "-f", "t", 102);
    rig.close(w, "-f", &["-m"], "t");
    rig.wait(0.9);
    assert_eq!(rig.did(w), NOTHING);
}

#[test]
fn a_run_scans_often_only_when_it_has_nothing_left_to_read() {
    let (mut rig, w) = Rig::running(&["-m", "m-"], until(101));
    let scans_in = |rig: &mut Rig, node, seconds| {
        rig.load(node);
        rig.wait(seconds);
        rig.load(node).0
    };
    rig.wait(1.0);
    assert_eq!(scans_in(&mut rig, w, 10.0), 2);
    rig.finish(w, "m-");
    let next_scan = rig.worker(w).timers().find(|(timer, _)| *timer == Timer::Scan).unwrap().1;
    assert_eq!(next_scan, Duration::from_millis(11_600));
    let idle = rig.add(until(101));
    rig.wait(5.0);
    assert_eq!(scans_in(&mut rig, idle, 10.0), 20);
}

#[test]
fn a_quiet_consumer_writes_nothing_to_its_row() {
    let (rig, _) = Rig::running(&["-"], config());
    let (scan, config) = (rig.rows.into_iter().collect::<Scan>(), config());
    let asker = Asker::new(WorkerId(0), Duration::ZERO, &config);
    assert_eq!(braidstream_reconcile::Reconciler::default().plan(asker, &scan).chores, []);
}

#[test]
fn a_gap_is_recorded_while_it_is_repaired() {
    let (mut rig, w) = Rig::running(&["-m", "m-"], config());
    let missing = |rig: &Rig| {
        let consumer = rig.rows.clone().into_iter().collect::<Scan>().consumer.unwrap();
        consumer.missing.into_iter().map(|gap| gap.range).collect::<Vec<_>>()
    };
    rig.close(w, "-m", &["-"], "t");
    let mut seen: Vec<_> = (0..100).map(|_| (rig.wait(0.05), missing(&rig)).1).collect();
    seen.dedup();
    assert_eq!(seen, [vec![], vec![range("-m")], vec![]]);
}
