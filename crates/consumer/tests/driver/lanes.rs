//! Several calls of the sink at once, and batches that wait to fill.

use std::time::Duration;

use braidstream::sinks::kit::lane_of;
use braidstream::{Change, Ending, Error, Timestamp};
use tokio::time::Instant;

use crate::rig::{Rig, Written, builder, range, second, wait};

const CHANGE: usize = size_of::<Change>() + 1;
const MINUTE: Duration = Duration::from_secs(60);

/// `b` goes through one lane, and `a` through the other.
async fn two_lanes() -> Rig {
    assert_eq!([b"b", b"a"].map(|key| lane_of(key, 2)), [0, 1]);
    Rig::with_lanes(builder(), vec![range("-")], 2).await
}

#[tokio::test(start_paused = true)]
async fn one_partition_uses_both_lanes_and_its_position_waits_for_the_slower() {
    let (mut rig, all) = (two_lanes().await, range("-"));
    rig.server.change(&all, "a", 1);
    let slow = rig.call().await;
    rig.server.change(&all, "b", 2);
    rig.call().await.acknowledge();
    rig.server.change(&all, "a", 3);
    wait(10.0).await;
    assert!(rig.calls.is_empty(), "a key has two calls under way");
    assert_eq!(rig.status().await.watermark, Timestamp::default());

    slow.acknowledge();
    let last = rig.call().await;
    wait(10.0).await;
    assert_eq!((last.keys(), rig.status().await.watermark), (vec!["a"], second(2)));
}

#[tokio::test(start_paused = true)]
async fn a_child_opens_once_every_lane_has_its_parents_changes() {
    let (mut rig, all) = (two_lanes().await, range("-"));
    ["a", "b"].into_iter().for_each(|key| rig.server.change(&all, key, 1));
    rig.server.close(&all, &all, "closed");
    let (first, second) = (rig.call().await, rig.call().await);
    second.acknowledge();
    wait(10.0).await;
    assert_eq!(rig.server.start_of(&all), None);
    first.acknowledge();
    wait(0.1).await;
    assert_eq!(rig.server.start_of(&all).unwrap(), "closed");
}

#[tokio::test(start_paused = true)]
async fn a_failure_lets_the_other_call_end_and_begins_no_more() {
    for other_ends in [true, false] {
        let (mut rig, all) = (two_lanes().await, range("-"));
        rig.server.change(&all, "a", 1);
        let other = rig.call().await;
        rig.server.change(&all, "b", 2);
        let failing = rig.call().await;
        rig.server.change(&all, "b", 3);
        wait(0.1).await;
        // Its lane is free now, and must not take the key's next change.
        failing.answer.send(Err("refused".into())).unwrap();
        wait(1.0).await;
        assert!(rig.status().await.partitions[0].owner.is_some());
        let mut other = Some(other);
        other.take_if(|_| other_ends).into_iter().for_each(Written::acknowledge);

        let ending = rig.ending().await;
        assert!(
            matches!(&ending, Err(Error::Sink(it)) if it.to_string() == "refused"),
            "{ending:?}"
        );
        assert!(rig.calls.is_empty());
        assert_eq!(rig.status().await.partitions[0].watermark, second(other_ends.into()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stuck_lane_holds_up_the_others_once_it_has_a_batch_waiting() {
    let (all, small) = (range("-"), builder().batch_bytes(CHANGE));
    let mut rig = Rig::with_lanes(small, vec![all.clone()], 2).await;
    ["a", "a", "b"].into_iter().for_each(|key| rig.server.change(&all, key, 1));
    let stuck = rig.call().await;
    wait(10.0).await;
    assert!(rig.calls.is_empty());
    stuck.acknowledge();
    assert_eq!([rig.call().await.keys(), rig.call().await.keys()], [["a"], ["b"]]);
}

#[tokio::test(start_paused = true)]
async fn changes_linger_until_they_are_old_or_many_or_before_a_close_or_a_stop() {
    let (all, patient) = (range("-"), builder().linger(MINUTE).batch_bytes(3 * CHANGE));
    let mut rig = Rig::start(patient, vec![all.clone()]).await;
    for (changes, closes, seconds) in [(2, false, 60), (3, false, 0), (1, true, 1), (1, false, 60)]
    {
        let began = Instant::now();
        (0..changes).for_each(|_| rig.server.change(&all, "a", 1));
        if closes {
            rig.server.close(&all, &all, "closed");
        }
        let call = rig.calls.recv().await.unwrap();
        assert_eq!((call.batch.len(), began.elapsed().as_secs()), (changes, seconds));
        call.acknowledge();
        wait(0.1).await;
    }

    rig.server.change(&all, "a", 2);
    wait(1.0).await;
    rig.ask_to_stop();
    rig.call().await.acknowledge();
    assert_eq!(rig.ending().await.unwrap(), Ending::Stopped);
    assert_eq!(rig.status().await.partitions[0].watermark, second(2));
}

#[tokio::test(start_paused = true)]
async fn changes_do_not_linger_in_a_buffer_that_is_full() {
    let (all, narrow) = (range("-"), builder().linger(MINUTE).buffer_bytes(2 * CHANGE + 1));
    let (mut rig, began) = (Rig::start(narrow, vec![all.clone()]).await, Instant::now());
    (0..3).for_each(|_| rig.server.change(&all, "a", 1));
    assert_eq!(rig.call().await.batch.len(), 2);
    assert!(began.elapsed() < Duration::from_secs(2));
}
