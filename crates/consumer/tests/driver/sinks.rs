//! What a slow sink holds up, and what it does not.

use std::time::Duration;

use braidstream::{Change, Ending, Error, Timestamp};
use tokio::time::Instant;

use crate::rig::{Rig, builder, range, ranges, second, wait};

const CHANGE: usize = size_of::<Change>() + 1;

#[tokio::test(start_paused = true)]
async fn a_merge_does_not_wait_for_another_partitions_changes() {
    let [hot, left, right] = ["-h", "h-m", "m-"].map(range);
    let small = builder().buffer_bytes(4 * CHANGE).batch_bytes(CHANGE);
    let mut rig = Rig::start(small, vec![hot.clone(), left.clone(), right.clone()]).await;
    (0..100).for_each(|_| rig.server.change(&hot, "a", 1));
    let _unanswered = rig.call().await;
    rig.server.close(&left, &range("h-"), "left");
    rig.server.close(&right, &range("h-"), "right");
    wait(0.1).await;
    assert_eq!(rig.server.start_of(&range("h-")).unwrap(), "left+right");
}

#[tokio::test(start_paused = true)]
async fn a_heartbeat_and_a_close_wait_for_their_own_partitions_changes() {
    let all = range("-");
    let mut rig = Rig::start(builder(), vec![all.clone()]).await;
    rig.server.change(&all, "a", 1);
    let first = rig.call().await;
    rig.server.change(&all, "b", 2);
    rig.server.heartbeat(&all, 3);
    wait(10.0).await;
    first.acknowledge();
    let last = rig.call().await;
    wait(10.0).await;
    assert_eq!(rig.status().await.watermark, second(1));

    rig.server.change(&all, "c", 4);
    rig.server.close(&all, &all, "closed");
    last.acknowledge();
    let last = rig.call().await;
    wait(10.0).await;
    assert_eq!((last.keys(), rig.status().await.watermark), (vec!["c"], second(3)));
    last.acknowledge();
    wait(0.1).await;
    assert_eq!(rig.server.start_of(&all).unwrap(), "closed");
}

#[tokio::test(start_paused = true)]
async fn heartbeats_take_no_room_in_the_buffer_or_the_batches() {
    let (partitions, limits) = (ranges(500), builder().buffer_bytes(40 * CHANGE));
    let mut rig = Rig::start(limits.batch_bytes(10 * CHANGE), partitions.clone()).await;
    (0..1_000).for_each(|_| rig.server.change(&partitions[0], "a", 1));
    for now in 1..=12 {
        partitions[1..].iter().for_each(|idle| rig.server.heartbeat(idle, now));
        let call = rig.call().await;
        assert_eq!(call.batch.len(), 10);
        wait(1.0).await;
        call.acknowledge();
    }
    let idle = rig.status().await.partitions.split_off(1);
    assert!(idle.iter().all(|partition| partition.watermark > second(5)));
}

#[tokio::test(start_paused = true)]
async fn a_stop_waits_for_the_batch_under_way_and_for_no_other() {
    let all = range("-");
    let mut rig = Rig::start(builder().batch_bytes(CHANGE), vec![all.clone()]).await;
    (1..9).for_each(|now| rig.server.change(&all, "a", now));
    let (call, began) = (rig.call().await, Instant::now());
    tokio::spawn(async {
        wait(3.0).await;
        call.acknowledge();
    });
    assert_eq!(rig.stop().await.unwrap(), Ending::Stopped);
    assert_eq!((began.elapsed().as_secs(), rig.status().await.watermark), (3, second(1)));
    assert!(rig.calls.recv().await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_stop_gives_up_on_a_silent_sink_and_a_failed_one_stops_the_worker() {
    for fails in [false, true] {
        let (all, patient) = (range("-"), builder().stop_timeout(Duration::from_secs(7)));
        let mut rig = Rig::start(patient, vec![all.clone()]).await;
        rig.server.change(&all, "a", 1);
        let (call, began) = (rig.call().await, Instant::now());
        if fails {
            call.answer.send(Err("full".into())).unwrap();
            assert!(matches!(rig.stop().await, Err(Error::Sink(it)) if it.to_string() == "full"));
        } else {
            assert_eq!(rig.stop().await.unwrap(), Ending::Stopped);
            assert_eq!(began.elapsed().as_secs(), 7);
        }
        let status = rig.status().await;
        assert_eq!((status.watermark, status.workers.len()), (Timestamp::default(), 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_sink_hears_of_a_lapse_and_what_it_withholds_is_read_again() {
    let all = range("-");
    let mut rig = Rig::start(builder(), vec![all.clone()]).await;
    rig.server.change(&all, "a", 1);
    rig.call().await.acknowledge();
    rig.server.change(&all, "b", 2);
    let call = rig.call().await;
    rig.server.change(&all, "c", 3);
    wait(60.0).await;
    assert_eq!(call.batch.lease().check(), Ok(()));

    rig.network().is_down = true;
    let began = Instant::now();
    let lapsed = call.batch.lease().lapsed().await;
    assert_eq!(began.elapsed().as_secs(), 9, "ten seconds after the last renewal");
    call.answer.send(Err(lapsed.into())).unwrap();
    rig.network().is_down = false;
    wait(2.0).await;
    assert_eq!(call.batch.lease().check(), Err(lapsed), "the new lease is another");
    assert!(rig.calls.is_empty(), "nothing that was read before the lapse is delivered after it");
    assert_eq!(rig.server.start_of(&all).unwrap(), "a");
    rig.server.change(&all, "b", 2);
    assert_eq!(rig.call().await.batch.lease().check(), Ok(()));
}
