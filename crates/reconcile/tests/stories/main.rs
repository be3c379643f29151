//! The protocol as stories: these events, then these commands and rows.

mod details;
mod exactly_once;
mod rig;
mod stalls;
mod timing;

use std::time::Duration;

use braidstream_core::rows::*;
use braidstream_core::*;
use rig::State::{CutOff, Paused, Running};
use rig::{Rig, config, minute, range};

const NOTHING: [&str; 0] = [];
const HOUR: Duration = Duration::from_secs(3_600);

#[test]
fn a_split_waits_for_the_sink() {
    let (mut rig, w) = Rig::running(&["-"], config());
    rig.read(w, "-", "1");
    rig.close(w, "-", &["-m", "m-"], "2");
    rig.wait(3.0);
    assert_eq!(rig.did(w), ["deliver [,)"]);
    assert_eq!(rig.records(), ["[,) at minute 100"]);

    rig.acknowledge(w, "-");
    assert_eq!(rig.did(w), ["open [,m) at 2", "open [m,) at 2"]);
    assert_eq!(rig.records(), ["[,m) at 2", "[m,) at 2"]);
}

#[test]
fn the_last_parent_of_a_merge_opens_it_without_a_scan() {
    let (mut rig, w) = Rig::running(&["-m", "m-"], config());
    rig.close(w, "m-", &["-"], "right");
    assert_eq!(rig.records(), ["[,m) at minute 100", "[m,) for [,)"]);
    rig.close(w, "-m", &["-"], "left");
    assert_eq!(rig.did(w), ["open [,) at left+right"]);
}

#[test]
fn a_heartbeat_is_not_stored_ahead_of_the_sink() {
    let (mut rig, w) = Rig::running(&["-"], config());
    rig.read(w, "-", "change");
    rig.heartbeat(w, "-", "beat", 101);
    rig.wait(6.0);
    assert_eq!(rig.records(), ["[,) at minute 100"]);
    rig.acknowledge(w, "-");
    rig.wait(1.0);
    assert_eq!(rig.records(), ["[,) at beat"]);
}

#[test]
fn heartbeats_alone_are_stored_every_six_seconds() {
    let (mut rig, w) = Rig::running(&["-"], config());
    rig.heartbeat(w, "-", "beat", 101);
    rig.wait(5.5);
    assert_eq!(rig.records(), ["[,) at minute 100"]);
    rig.wait(0.6);
    assert_eq!(rig.records(), ["[,) at beat"]);
}

#[test]
fn the_watermark_is_the_slowest_keys_and_never_goes_back() {
    let (mut rig, w) = Rig::running(&["-m", "m-"], config());
    rig.heartbeat(w, "-m", "1", 130);
    rig.heartbeat(w, "m-", "1", 120);
    rig.wait(11.0);
    assert_eq!(rig.consumer().watermark, minute(120));

    rig.heartbeat(w, "m-", "2", 110);
    let first_generation = rig.consumer().first_generation;
    rig.apply(&Write::Consumer(ConsumerWrite::Advance { first_generation, watermark: minute(1) }));
    assert_eq!(rig.consumer().watermark, minute(120));
    rig.wait(11.0);
    assert_eq!(rig.consumer().watermark, minute(120));
}

#[test]
fn a_clean_stop_stores_the_last_token_and_the_next_worker_starts_at_once() {
    let (mut rig, old) = Rig::running(&["-"], config());
    rig.read(old, "-", "1");
    rig.tell(old, Event::Stop);
    rig.read(old, "-", "2");
    assert_eq!(rig.did(old), ["deliver [,)", "cancel [,)"]);
    rig.acknowledge(old, "-");
    assert_eq!(rig.did(old), ["exit Stopped"]);

    let new = rig.add(config());
    rig.wait(0.1);
    assert_eq!(rig.did(new), ["open [,) at 1"]);
}

#[test]
fn a_failed_sink_call_does_not_follow_the_close_behind_it() {
    let (mut rig, w) = Rig::running(&["-"], config());
    rig.read(w, "-", "1");
    rig.acknowledge(w, "-");
    rig.read(w, "-", "2");
    rig.close(w, "-", &["-m", "m-"], "3");
    rig.tell(w, Event::SinkFailed);
    assert_eq!(rig.did(w).last().unwrap(), "exit Stopped");
    assert_eq!(rig.records(), ["[,) at 1"]);
}

#[test]
fn a_close_that_leaves_out_keys_stops_the_worker_and_keeps_the_position() {
    let (mut rig, w) = Rig::running(&["-"], config());
    rig.close(w, "-", &["-m"], "1");
    assert_eq!(rig.did(w), ["cancel [,)", "fail BadClose([,))"]);
    assert_eq!(rig.records(), ["[,) at minute 100"]);
}

#[test]
fn a_dead_workers_partitions_are_taken_when_its_lease_runs_out() {
    let (mut rig, dead) = Rig::running(&["-m", "m-"], config());
    rig.set(dead, Paused);
    let heir = rig.add(config());
    rig.wait(10.0);
    assert_eq!(rig.did(heir), NOTHING);
    rig.wait(0.6);
    assert_eq!(rig.did(heir), ["open [,m) at minute 100", "open [m,) at minute 100"]);
}

#[test]
fn a_worker_that_wakes_beyond_its_lease_delivers_and_stores_nothing() {
    let (mut rig, zombie) = Rig::running(&["-"], config());
    rig.read(zombie, "-", "old");
    rig.acknowledge(zombie, "-");
    rig.set(zombie, Paused);
    let heir = rig.add(config());
    rig.wait(11.0);
    rig.heartbeat(heir, "-", "new", 101);
    rig.wait(5.0);

    rig.did(zombie);
    rig.set(zombie, Running);
    rig.read(zombie, "-", "stale");
    rig.wait(1.0);
    assert_eq!(rig.did(zombie), ["cancel [,)"]);
    assert_eq!(rig.records(), ["[,) at new"]);
}

#[test]
fn an_outage_of_the_store_stops_the_reading_and_repeats_nothing() {
    let (mut rig, first) = Rig::running(&["-m", "m-"], config());
    let second = rig.add(config());
    rig.wait(1.0);
    rig.set(first, CutOff);
    rig.set(second, CutOff);
    for (node, partition) in [(first, "-m"), (second, "m-")] {
        rig.read(node, partition, "unsaved");
        rig.acknowledge(node, partition);
        rig.did(node);
    }
    rig.wait(60.0);
    assert_eq!([rig.did(first), rig.did(second)], [["cancel [,m)"], ["cancel [m,)"]]);

    rig.set(first, Running);
    rig.wait(2.0);
    rig.set(second, Running);
    rig.wait(2.0);
    let opened = [rig.did(first), rig.did(second)].concat();
    assert!(
        opened.iter().all(|it| it.starts_with("cancel") || it.ends_with("at unsaved")),
        "{opened:?}"
    );
    assert!(opened.iter().filter(|it| it.starts_with("open")).count() >= 2, "{opened:?}");
}

#[test]
fn workers_balance_and_then_move_nothing() {
    let (mut rig, first) = Rig::running(&["-b", "b-c", "c-d", "d-e", "e-f", "f-g", "g-"], config());
    let others = [rig.add(config()), rig.add(config())];
    rig.wait(1.0);
    assert_eq!(rig.did(first).len(), 4, "it cancels four streams");
    assert_eq!(others.map(|node| rig.streams(node)), [2, 2]);
    let _ = others.map(|node| rig.did(node));
    rig.wait(30.0);
    assert_eq!([rig.did(first), rig.did(others[0]), rig.did(others[1])].concat(), NOTHING);
}

#[test]
fn a_crash_after_any_write_of_the_start_keeps_the_first_start_time() {
    // The start record, the lease, two rows, and the clearing of the record.
    for writes in 1..=5 {
        let mut rig = Rig::new(&["-m", "m-"]);
        let founder = rig.add(config());
        rig.pause_after(founder, writes);
        rig.wait(0.1);
        let mut later = config();
        later.start_time = minute(200);
        let heir = rig.add(later);
        rig.wait(11.0);
        assert_eq!(rig.records(), ["[,m) at minute 100", "[m,) at minute 100"]);
        assert_eq!(rig.streams(heir), 2, "after {writes} writes");
    }
}

#[test]
fn a_crash_after_any_write_of_a_split_is_finished_by_the_next_worker() {
    for writes in 1..=10 {
        let (mut rig, dead) = Rig::running(&["-"], config());
        rig.pause_after(dead, writes);
        rig.close(dead, "-", &["-m", "m-"], "t");
        let heir = rig.add(config());
        rig.wait(11.0);
        assert_eq!(rig.records(), ["[,m) at t", "[m,) at t"]);
        assert_eq!(rig.streams(heir), 2, "after {writes} writes");
    }
}

#[test]
fn a_slow_parent_harms_nothing_after_its_children_have_merged_back() {
    let (mut rig, slow) = Rig::running(&["-"], config());
    rig.heartbeat(slow, "-", "old", 100);
    rig.wait(5.1);
    rig.pause_after(slow, 1);
    rig.close(slow, "-", &["-m", "m-"], "split");

    let quick = rig.add(config());
    rig.wait(0.1);
    rig.close(quick, "-m", &["-"], "left");
    rig.close(quick, "m-", &["-"], "right");
    assert_eq!(rig.did(quick).last().unwrap(), "open [,) at left+right");

    rig.set(slow, Running);
    rig.wait(3.0);
    assert_eq!(rig.did(slow), NOTHING);
    assert_eq!(rig.records(), ["[,) at left+right"]);
}

#[test]
fn an_abandoned_merge_heals_from_its_own_token() {
    let (mut rig, w) = Rig::running(&["-m", "m-"], config());
    rig.close(w, "-m", &["-"], "parked");
    rig.wait(1.0);
    assert_eq!(rig.did(w), NOTHING);
    rig.wait(1.0);
    assert_eq!(rig.did(w), ["open [,m) at parked"]);
    rig.wait(1.0);
    assert_eq!(rig.consumer().missing, []);
}

#[test]
fn shares_of_two_abandoned_merges_that_tile_a_gap_open_as_one() {
    let (mut rig, w) = Rig::running(&["-b", "b-c", "c-d", "d-"], config());
    rig.close(w, "b-c", &["-c"], "left");
    rig.close(w, "c-d", &["c-"], "right");
    rig.wait(2.0);
    assert_eq!(rig.did(w), ["open [b,d) at left+right"]);
}

#[test]
fn a_merge_that_waits_for_a_slow_parent_is_retried_ever_less_often() {
    let (mut rig, w) = Rig::running(&["-m", "m-"], config());
    rig.close(w, "-m", &["-"], "t");
    let mut retries = Vec::new();
    for tick in 0..400 {
        rig.wait(0.05);
        if !rig.did(w).is_empty() {
            retries.push(tick / 20);
            rig.close(w, "-m", &["-"], "t");
        }
    }
    assert_eq!(retries, [1, 3, 7, 11, 15, 19]);
}

#[test]
fn a_finished_parent_is_reopened_for_a_merge() {
    let mut config = config();
    config.end_time = Some(minute(101));
    let (mut rig, w) = Rig::running(&["-m", "m-"], config);
    rig.heartbeat(w, "-m", "last", 101);
    rig.finish(w, "-m");
    rig.close(w, "m-", &["-"], "right");
    rig.wait(0.1);
    assert_eq!(rig.did(w), ["open [,m) at last"]);

    rig.close(w, "-m", &["-"], "left");
    rig.finish(w, "-");
    rig.wait(0.1);
    assert_eq!(rig.did(w), ["open [,) at left+right", "exit Finished"]);

    let later = rig.add(rig::config());
    rig.wait(0.1);
    assert_eq!(rig.did(later), ["open [,) at left+right"]);
}

#[test]
fn a_key_stays_finished_although_it_is_reopened_and_parked() {
    let mut config = config();
    config.end_time = Some(minute(101));
    let (mut rig, w) = Rig::running(&["-m", "m-"], config);
    rig.finish(w, "-m");
    rig.close(w, "m-", &["-"], "t");
    rig.wait(0.1);
    // The server has moved on: the reopened parent is closed into another merge.
    rig.close(w, "-m", &["-p"], "t");
    rig.wait(2.0);
    rig.close(w, "-", &["-f", "f-"], "t");
    rig.close(w, "-f", &["-g"], "t");
    rig.finish(w, "f-");
    rig.wait(0.1);
    assert_eq!(rig.did(w).last().unwrap(), "exit Finished");
    assert_eq!(rig.records(), ["[f,) at t", "[,f) for [,g)"]);
}

#[test]
fn a_lost_position_stops_the_worker_or_rewinds_an_hour_behind_the_watermark() {
    let (mut rig, w) = Rig::running(&["-m", "m-"], config());
    rig.heartbeat(w, "-m", "1", 300);
    rig.heartbeat(w, "m-", "1", 300);
    rig.wait(11.0);
    rig.tell(w, Event::Stop);
    rig.rows.remove(&RowKey::Stream(range("m-")));

    let careful = rig.add(config());
    rig.wait(1.0);
    assert_eq!(rig.did(careful).last().unwrap(), "fail LostPosition([[m,)])");

    // The margin is not cut at this worker's start time, only at the consumer's.
    let mut rewind = config();
    (rewind.on_lost_position, rewind.start_time) = (OnLostPosition::Rewind, minute(300));
    let _ = [rig.add(rewind.clone()), rig.add(rewind)];
    rig.wait(2.0);
    assert_eq!(rig.records(), ["[,m) at 1", "[m,) at minute 240"]);
}

#[test]
fn tombstones_expire_and_a_write_that_is_later_still_is_buried() {
    let mut rig = Rig::new(&["-"]);
    assert_eq!(rig.patience.tombstone.replace(Duration::from_secs(60)), Some(HOUR));
    let w = rig.add(config());
    rig.wait(0.1);
    rig.close(w, "-", &["-m", "m-"], "t");
    let parent = RowKey::Stream(range("-"));
    rig.wait(115.0);
    assert!(rig.rows.contains_key(&parent));
    rig.wait(15.0);
    assert_eq!(rig.rows.len(), 4, "the consumer, its worker and two partitions");

    let (generation, position) = (Generation(1), Position::at(minute(100)));
    rig.apply(&Write::Stream(
        range("-"),
        StreamWrite::Lock { generation, owner: WorkerId(7), position },
    ));
    rig.did(w);
    rig.wait(6.0);
    assert_eq!(rig.records(), ["[,m) at t", "[m,) at t"]);
    assert_eq!(rig.did(w), NOTHING);
}

#[test]
fn a_worker_that_means_another_consumer_is_refused_before_it_writes() {
    let (mut rig, _) = Rig::running(&["-"], config());
    type Edit = fn(&mut Config);
    let cases: [(Edit, &str); 3] = [
        (|it| it.identity.source = "users".into(), "fail OtherSource"),
        (|it| it.identity.destination = "kafka".into(), "fail OtherDestination"),
        (|it| it.on_start = OnStart::FailIfExists, "fail AlreadyExists"),
    ];
    for (edit, failure) in cases {
        let (mut other, before) = (config(), rig.rows.clone());
        edit(&mut other);
        let node = rig.add(other);
        rig.tell(node, Event::Timer(Timer::Scan));
        assert!(rig.did(node)[0].starts_with(failure));
        assert_eq!(rig.rows, before);
    }
}

#[test]
fn positions_without_their_consumer_are_damage_not_a_first_run() {
    let (mut rig, w) = Rig::running(&["-"], config());
    rig.tell(w, Event::Stop);
    rig.rows.remove(&RowKey::Consumer);
    let next = rig.add(config());
    rig.wait(0.1);
    assert_eq!(rig.did(next), ["fail RowMissing"]);
}

#[test]
fn a_consumer_after_a_reset_outranks_every_old_row() {
    let (mut rig, old) = Rig::running(&["-"], config());
    let first_generation = rig.consumer().first_generation;
    rig.apply(&Write::Consumer(ConsumerWrite::Reset { first_generation }));
    rig.apply(&Write::Consumer(ConsumerWrite::Remove { first_generation }));

    let mut later = config();
    later.start_time = minute(200);
    let new = rig.add(later);
    rig.wait(1.0);
    assert_eq!(rig.did(new), ["open [,) at minute 200"]);
    assert_eq!(rig.did(old).last().unwrap(), "fail Reset");
}

#[test]
fn the_first_worker_of_an_imported_consumer_sets_its_destination() {
    let mut rig = Rig::new(&[]);
    let identity = Identity { source: "orders".into(), destination: Identity::UNCLAIMED.into() };
    let seeds = vec![Seed { range: range("-"), position: Position::at(minute(7)) }];
    let (founder, start_time) = (WorkerId(7), minute(0));
    rig.apply(&Write::Consumer(ConsumerWrite::Start { identity, founder, start_time, seeds }));
    let w = rig.add(config());
    rig.wait(0.1);
    assert_eq!(rig.did(w), ["open [,) at minute 7"]);
    assert_eq!(rig.consumer().identity, config().identity);
}
