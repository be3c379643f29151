//! Ways in which some keys could stay unread while every worker looks well.

use braidstream_core::rows::*;
use braidstream_core::*;

use crate::NOTHING;
use crate::rig::State::{CutOff, Paused, Running};
use crate::rig::{Rig, config, minute, range, until};

fn tombstones(rig: &Rig) -> usize {
    let count = |row: &Row| match row {
        Row::Stream(row) => usize::from(row.state == StreamState::Gone),
        Row::New(row) => row.shares.values().filter(|it| it.state == ShareState::Gone).count(),
        _ => 0,
    };
    rig.rows.values().map(count).sum()
}

#[test]
fn a_split_that_the_store_has_forgotten_is_read_again() {
    let (mut rig, w) = Rig::running(&["-"], config());
    let backup = rig.rows.clone();
    rig.close(w, "-", &["-m", "m-"], "t");
    rig.did(w);
    rig.rows = backup;
    rig.wait(6.0);
    assert_eq!(rig.did(w), ["open [,) at minute 100"]);
}

#[test]
fn after_a_failover_no_move_is_finished_on_the_old_servers_word() {
    let (mut rig, w) = Rig::running(&["-"], config());
    rig.pause_after(w, 1);
    rig.close(w, "-", &["-m", "m-"], "t");
    let standby = rig.rows.clone();
    // Both shares are parked, and the parent's burial is on its way.
    rig.pause_after(w, 2);
    rig.set(w, Running);
    rig.wait(0.05);
    rig.rows = standby;
    rig.tell(w, Event::StoreReplaced);
    rig.set(w, Running);
    rig.wait(1.0);
    assert_eq!(rig.records(), ["[,m) at t", "[m,) at t"]);
}

#[test]
fn a_failover_during_the_start_begins_it_again() {
    let mut rig = Rig::new(&["-"]);
    let w = rig.add(config());
    rig.set(w, CutOff);
    rig.wait(0.1);
    rig.tell(w, Event::StoreReplaced);
    rig.set(w, Running);
    rig.wait(0.1);
    assert_eq!(rig.did(w), ["open [,) at minute 100"]);
}

#[test]
fn a_batch_that_is_withheld_after_a_lapse_is_read_again() {
    let (mut rig, w) = Rig::running(&["-"], config());
    rig.read(w, "-", "1");
    rig.acknowledge(w, "-");
    rig.read(w, "-", "2");
    rig.tell(w, Event::Timer(Timer::Lease));
    rig.wait(1.0);
    assert_eq!(rig.did(w), ["deliver [,)", "deliver [,)", "cancel [,)"]);
    rig.tell(w, Event::Withheld);
    rig.wait(0.1);
    assert_eq!(rig.did(w), ["open [,) at 1"]);
}

#[test]
fn a_worker_with_an_end_time_exits_once_an_endless_one_has_passed_it() {
    let (mut rig, endless) = Rig::running(&["-m", "m-"], config());
    let ending = rig.add(until(101));
    rig.wait(1.0);
    rig.finish(ending, "m-");
    rig.heartbeat(endless, "-m", "at the end", 101);
    rig.wait(7.0);
    assert_eq!(rig.did(ending), ["open [m,) at minute 100"], "the end time is inclusive");
    rig.heartbeat(endless, "-m", "beyond it", 102);
    rig.wait(7.0);
    assert_eq!(rig.did(ending), ["exit Finished"]);
}

#[test]
fn what_falls_to_a_worker_that_does_not_want_it_is_taken_by_another() {
    let (mut rig, endless) = Rig::running(&["-m", "m-"], config());
    let ending = rig.add(until(101));
    rig.wait(1.0);
    rig.did(endless);
    rig.finish(ending, "m-");
    rig.wait(1.5);
    assert_eq!(rig.did(endless), NOTHING);
    rig.wait(1.5);
    assert_eq!(rig.did(endless), ["open [m,) at minute 100"]);
    rig.wait(28.0);
    assert_eq!(rig.did(endless), NOTHING, "it is not handed straight back");
    rig.wait(7.0);
    assert_eq!(rig.did(endless), ["cancel [m,)"], "the other may only have been slow");
}

#[test]
fn parents_that_are_slow_to_close_do_not_miss_each_other_for_ever() {
    const REOPENING: u32 = 60;
    let (mut rig, w) = Rig::running(&["-m", "m-"], config());
    let mut closes = vec![(0, "-m"), (50, "m-")];
    let mut repairs = 0;
    for tick in 0..2_000 {
        for (_, parent) in closes.extract_if(.., |(due, _)| *due == tick) {
            rig.close(w, parent, &["-"], "t");
        }
        rig.wait(0.05);
        for deed in rig.did(w) {
            let parent = match &*deed {
                "open [,m) at t" => "-m",
                "open [m,) at t" => "m-",
                merged => return assert_eq!((merged, repairs), ("open [,) at t+t", 2)),
            };
            closes.push((tick + REOPENING, parent));
            repairs += 1;
        }
    }
    panic!("the merge has not opened after {repairs} repairs");
}

#[test]
fn a_short_run_that_is_alone_deletes_the_tombstones_of_earlier_ones() {
    let (mut rig, first) = Rig::running(&["-"], config());
    rig.close(first, "-", &["-m", "m-"], "t");
    rig.wait(1.0);
    let second = rig.add(until(200));
    rig.wait(1.0);
    assert_eq!(tombstones(&rig), 3, "the first may still have writes under way");
    rig.close(second, "m-", &["m-t", "t-"], "t");
    rig.tell(first, Event::Stop);
    rig.wait(1.0);
    assert_eq!(tombstones(&rig), 3, "only those of its own split are left");

    rig.tell(second, Event::Stop);
    let endless = rig.add(config());
    rig.wait(1.0);
    assert_eq!(tombstones(&rig), 3, "it has time to wait for their lifetime");
    rig.tell(endless, Event::Stop);
    rig.add(until(200));
    rig.wait(0.1);
    assert_eq!(tombstones(&rig), 0);
}

#[test]
fn a_short_run_exits_beside_a_worker_that_keeps_crashing_as_it_joins() {
    let (mut rig, run) = Rig::running(&["-"], until(101));
    let crash = |rig: &mut Rig| {
        let crashed = rig.add(config());
        rig.wait(0.1);
        rig.set(crashed, Paused);
        rig.wait(3.0);
    };
    crash(&mut rig);
    rig.heartbeat(run, "-", "t", 102);
    (0..3).for_each(|_| crash(&mut rig));
    assert_eq!(rig.did(run).last().unwrap(), "exit Finished");
}

#[test]
fn a_short_run_waits_to_see_whether_an_idle_worker_is_alive() {
    let (mut rig, first) = Rig::running(&["-"], config());
    let crashed = rig.add(config());
    rig.wait(1.0);
    rig.set(crashed, Paused);
    rig.heartbeat(first, "-", "t", 102);
    rig.tell(first, Event::Stop);
    let run = rig.add(until(101));
    rig.wait(10.0);
    assert!(!rig.did(run).contains(&"exit Finished".to_owned()));
    rig.wait(1.0);
    assert_eq!(rig.did(run).last().unwrap(), "exit Finished");
    assert!(!rig.rows.keys().any(|key| key.kind() == RowKind::Worker));
}

#[test]
fn a_tombstone_stays_while_a_leaving_record_names_it() {
    // The split's children have split again, but the parent's burial never gets through.
    let mut rig = Rig::new(&["-"]);
    rig.patience.tombstone = Some(std::time::Duration::from_secs(30));
    let w = rig.add(config());
    rig.wait(0.1);
    rig.pause_after(w, 1);
    rig.close(w, "-", &["-m", "m-"], "t");
    let (parent, leaving) = rig.rows.iter().find(|(key, _)| key.kind() == RowKind::Stream).unwrap();
    let (parent, leaving) = (parent.clone(), leaving.clone());
    rig.set(w, Running);
    rig.wait(1.0);
    rig.close(w, "-m", &["-f", "f-m"], "t");
    // Both before the tombstone is first noted, and after.
    for pause in [0.0, 35.0] {
        let mut rig = rig.clone();
        rig.wait(pause);
        rig.did(w);
        for _ in 0..300 {
            rig.rows.insert(parent.clone(), leaving.clone());
            rig.wait(0.25);
        }
        assert_eq!(rig.did(w), NOTHING);
        assert!(rig.rows.contains_key(&RowKey::New(range("-m"))));
        assert!(!rig.rows.contains_key(&RowKey::Stream(range("-m"))), "nothing names this one");
    }
}

#[test]
fn a_share_that_a_very_late_write_has_brought_back_is_not_read() {
    let (mut rig, w) = Rig::running(&["-m", "m-"], config());
    let bookmark = Bookmark { token: "old".into(), watermark: minute(100) };
    let (share, generation) = (range("-f"), Generation(0));
    rig.apply(&Write::New(range("-f"), ShareWrite::Park { share, generation, bookmark }));
    rig.wait(6.0);
    assert_eq!(rig.did(w), NOTHING);
    assert_eq!(rig.records(), ["[,m) at minute 100", "[m,) at minute 100"]);
}
