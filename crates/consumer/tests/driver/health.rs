//! Readiness, and what a stall is said to wait for.

use std::time::Duration;

use braidstream::KeyRange;

use crate::rig::{Rig, builder, range, wait};

async fn impatient(partitions: &[&str]) -> (Rig, Vec<KeyRange>) {
    let partitions: Vec<_> = partitions.iter().map(|it| range(it)).collect();
    let builder = builder().stall_after(Duration::from_secs(3)).lease(Duration::from_secs(60));
    (Rig::start(builder, partitions.clone()).await, partitions)
}

async fn stalls(rig: &Rig) -> Vec<String> {
    let stalls = rig.status().await.stalls;
    stalls.iter().map(|stall| format!("{} {}", stall.range, stall.waits_for)).collect()
}

/// Lets these seconds pass, with a heartbeat in each.
async fn beat(rig: &Rig, partitions: &[KeyRange], seconds: std::ops::Range<i64>) {
    for now in seconds {
        partitions.iter().for_each(|partition| rig.server.heartbeat(partition, now));
        wait(1.0).await;
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_keys_that_stand_still_are_reported_each_with_its_cause() {
    let (mut rig, partitions) = impatient(&["-d", "d-h", "h-m", "m-t", "t-"]).await;
    for now in 1..20 {
        beat(&rig, &partitions, now..now + 1).await;
        assert_eq!(stalls(&rig).await, [""; 0], "checkpoints are rarer than the limit");
    }
    rig.server.change(&partitions[0], "a", 20);
    let call = rig.call().await;
    beat(&rig, &partitions[3..], 20..22).await;
    assert_eq!(stalls(&rig).await, [""; 0]);
    beat(&rig, &partitions[3..], 22..25).await;
    assert_eq!(stalls(&rig).await, ["[,d) the sink", "[d,m) the server"]);
    assert!(rig.readiness.is_ready() && !rig.status().await.workers[0].label.contains("sink"));

    call.acknowledge();
    beat(&rig, &partitions, 25..28).await;
    assert_eq!(stalls(&rig).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_share_waits_for_its_merge_through_every_repair() {
    let (rig, partitions) = impatient(&["-m", "m-"]).await;
    for now in 1..30 {
        if rig.server.start_of(&partitions[0]).is_some() {
            rig.server.close(&partitions[0], &range("-"), "t");
        }
        beat(&rig, &partitions[1..], now..now + 1).await;
        if now > 5 {
            assert_eq!(stalls(&rig).await, ["[,m) a merge"]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_worker_is_ready_unless_it_cannot_read() {
    let (mut rig, partitions) = impatient(&["-m", "m-"]).await;
    beat(&rig, &partitions[1..], 1..20).await;
    assert!(rig.readiness.is_ready(), "one partition is enough");
    wait(5.0).await;
    assert!(!rig.readiness.is_ready(), "the server is silent");

    let value = "x".repeat(1 << 20);
    (0..9).for_each(|_| rig.server.change(&partitions[0], &value, 20));
    let _unanswered = rig.call().await;
    wait(60.0).await;
    assert!(rig.readiness.is_ready(), "it says nothing of the sink");
    rig.network().is_down = true;
    wait(61.0).await;
    assert!(!rig.readiness.is_ready(), "the store is away");
}
