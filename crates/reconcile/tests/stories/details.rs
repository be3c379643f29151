//! What no guarantee rests on: what a worker reports, and how often it asks the store.

use std::time::Duration;

use braidstream_core::rows::*;
use braidstream_core::*;

use crate::NOTHING;
use crate::rig::State::{CutOff, Paused, Running};
use crate::rig::{Rig, config, minute, range};

#[test]
fn a_worker_reports_each_thing_once() {
    let mut rig = Rig::new(&["-m", "m-"]);
    let first = rig.add(config());
    rig.wait(0.1);
    let started = ["StartedAnew(1970-01-01T01:40:00Z)", "Joined { id: WorkerId(0), others: 0 }"];
    assert_eq!(rig.notices(first), started);
    rig.close(first, "-m", &["-"], "t");
    rig.wait(2.0);
    rig.close(first, "m-", &["-"], "t");
    rig.close(first, "-m", &["-"], "t");
    rig.wait(6.0);
    assert_eq!(rig.notices(first), ["Repairing([,m))", "Opened([,), 2)"]);

    rig.set(first, Paused);
    let second = rig.add(config());
    rig.wait(11.0);
    let joined = "Joined { id: WorkerId(100), others: 1 }";
    assert_eq!(
        rig.notices(second),
        [joined, "Expiring(WorkerId(0))", "TookOver([,), WorkerId(0))"]
    );
    rig.set(first, Running);
    rig.wait(1.0);
    assert_eq!(rig.notices(first), ["Lapsed", "Joined { id: WorkerId(1), others: 1 }"]);

    let Some(Row::Stream(held)) = rig.rows.get(&RowKey::Stream(range("-"))).cloned() else {
        panic!()
    };
    let (generation, owner) = (held.generation, WorkerId(1));
    rig.apply(&Write::Stream(range("-"), StreamWrite::Claim { generation, owner }));
    rig.heartbeat(second, "-", "t", 101);
    let position = Position::at(minute(1));
    let stale = StreamWrite::Lock { generation: Generation(0), owner, position };
    rig.apply(&Write::Stream(range("x-"), stale));
    rig.wait(7.0);
    let mut notices = [rig.notices(first), rig.notices(second)].concat();
    notices.sort();
    assert_eq!(notices, ["Cleaning([x,))", "Deposed([,))", "Reclaimed([,))"]);
}

#[test]
fn a_worker_says_how_things_stand() {
    let mut rig = Rig::new(&["-"]);
    let w = rig.add(config());
    let state = |rig: &mut Rig| {
        let worker = rig.worker(w);
        (worker.is_running(), worker.has_joined(), worker.is_failing())
    };
    rig.tell(w, Event::Timer(Timer::Scan));
    assert_eq!(state(&mut rig), (true, false, false));
    rig.wait(0.1);
    assert_eq!(state(&mut rig), (true, true, false));

    let holding = |rig: &mut Rig| {
        rig.worker(w).holding(&range("-")).map(|it| (it.watermark, it.is_in_sink, it.is_writing))
    };
    rig.heartbeat(w, "-", "t", 101);
    assert_eq!(holding(&mut rig), Some((minute(101), false, false)));
    rig.worker(w).set_label("busy".into());
    rig.wait(1.5);
    assert!(matches!(rig.rows.values().last(), Some(Row::Worker(it)) if *it.label == *"busy"));
    rig.read(w, "-", "1");
    rig.set(w, CutOff);
    rig.wait(6.0);
    assert_eq!(holding(&mut rig), Some((minute(101), true, true)));

    rig.finish(w, "-");
    assert_eq!(state(&mut rig), (false, false, true));
    rig.set(w, Running);
    rig.acknowledge(w, "-");
    assert_eq!(
        (holding(&mut rig), rig.did(w).pop().unwrap()),
        (None, "fail EarlyFinish([,))".into())
    );
    assert_eq!(rig.worker(w).timers().count(), 0);
}

#[test]
fn scans_are_rare_while_nothing_moves_and_checkpoints_follow_the_changes() {
    let (mut rig, w) = Rig::running(&["-m", "m-"], config());
    rig.wait(1.0);
    rig.load(w);
    rig.wait(30.0);
    assert_eq!(rig.load(w), (6, 0));
    for _ in 0..20 {
        rig.read(w, "-m", "t");
        rig.acknowledge(w, "-m");
        rig.wait(0.5);
    }
    assert_eq!(rig.load(w), (2, 10));
    rig.close(w, "-m", &["-"], "t");
    rig.load(w);
    rig.wait(1.0);
    assert_eq!(rig.load(w).0, 2);
}

#[test]
fn a_slow_store_gets_one_checkpoint_and_one_scan_at_a_time() {
    let (mut rig, w) = Rig::running(&["-"], config());
    rig.set(w, CutOff);
    rig.load(w);
    for _ in 0..8 {
        rig.read(w, "-", "t");
        rig.acknowledge(w, "-");
        rig.wait(1.0);
        rig.tell(w, Event::Timer(Timer::Scan));
    }
    rig.set(w, Running);
    rig.serve(w);
    assert_eq!(rig.load(w), (1, 1));
}

#[test]
fn a_worker_that_has_fallen_quiet_or_is_leaving_is_given_nothing() {
    for is_leaving in [false, true] {
        let (mut rig, first) = Rig::running(&["-m", "m-"], config());
        let other = rig.add(config());
        rig.wait(1.0);
        rig.read(other, "m-", "unacknowledged");
        if is_leaving {
            rig.tell(other, Event::Stop);
        } else {
            rig.set(other, Paused);
        }
        rig.wait(6.0);
        rig.close(first, "-m", &["-d", "d-h", "h-m"], "t");
        rig.did(first);
        rig.wait(1.0);
        assert_eq!(rig.did(first), NOTHING);
    }
}

#[test]
fn a_start_is_refused_if_it_cannot_work() {
    type Edit = fn(&mut Config);
    let cases: [(&[&str], Edit, &str); 4] = [
        (&["-m"], |_| {}, "fail BadPartitions"),
        (&["-"], |it| it.on_start = OnStart::ResumeOrFail, "fail DoesNotExist"),
        (&["-"], |it| it.end_time = Some(minute(99)), "fail EndsBeforeStart"),
        (&["-"], |it| it.end_time = Some(minute(100)), "open"),
    ];
    for (partitions, edit, outcome) in cases {
        let (mut rig, mut config) = (Rig::new(partitions), config());
        edit(&mut config);
        let w = rig.add(config);
        rig.wait(0.1);
        assert!(rig.did(w)[0].starts_with(outcome));
    }
}

#[test]
fn the_longest_lease_still_lapses_after_half_an_hour() {
    let mut config = config();
    config.timing.lease = Duration::from_secs(86_400);
    let (mut rig, w) = Rig::running(&["-"], config);
    let lapse = |rig: &mut Rig| rig.worker(w).timers().find(|it| it.0 == Timer::Lease).unwrap().1;
    assert_eq!(lapse(&mut rig).as_secs(), 1_800);
}
