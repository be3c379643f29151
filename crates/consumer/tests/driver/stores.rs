//! Stores that are far away, silent or replaced.

use std::time::Duration;

use braidstream::{Ending, Error, StoreError};
use tokio::time::Instant;

use crate::rig::{Rig, builder, range, ranges, second, wait};

#[tokio::test(start_paused = true)]
async fn silent_connections_are_replaced_before_the_lease_lapses() {
    let all = range("-");
    let mut rig = Rig::start(builder(), vec![all.clone()]).await;
    let id = rig.status().await.workers[0].id;
    rig.server.change(&all, "a", 1);
    rig.network().is_silent = true;
    rig.call().await.acknowledge();
    wait(3.5).await;
    assert_eq!(rig.status().await.watermark, second(1), "the checkpoint has not waited its turn");
    wait(60.0).await;
    assert_eq!(rig.status().await.workers[0].id, id);
}

#[tokio::test(start_paused = true)]
async fn a_store_that_has_only_become_slow_is_waited_for() {
    let rig = Rig::start(builder().lease(Duration::from_secs(20)), vec![range("-")]).await;
    let id = rig.status().await.workers[0].id;
    rig.network().round_trip = Duration::from_millis(5_500);
    wait(15.0).await;
    rig.server.heartbeat(&range("-"), 9);
    wait(120.0).await;
    let status = rig.status().await;
    assert_eq!((status.watermark, status.workers.len()), (second(9), 1));
    assert!(status.workers[0].id.0 - id.0 <= 1, "it lapses at most once, while it finds out");
}

#[tokio::test(start_paused = true)]
async fn a_stop_goes_on_for_as_long_as_the_store_releases_partitions() {
    let mut rig = Rig::start(builder(), ranges(4_000)).await;
    rig.network().round_trip = Duration::from_millis(500);
    let began = Instant::now();
    assert_eq!(rig.stop().await.unwrap(), Ending::Stopped);
    assert!(began.elapsed() > Duration::from_secs(30));
    let status = rig.status().await;
    assert!(status.workers.is_empty() && status.partitions.len() == 4_000);
}

#[tokio::test(start_paused = true)]
async fn a_stop_gives_up_on_a_store_that_releases_none() {
    let mut rig = Rig::start(builder(), vec![range("-")]).await;
    rig.network().is_down = true;
    let began = Instant::now();
    assert!(matches!(rig.stop().await, Err(Error::Store(StoreError::Unavailable { .. }))));
    assert_eq!(began.elapsed().as_secs(), 20);
}

#[tokio::test(start_paused = true)]
async fn a_new_epoch_makes_the_worker_join_again_and_repeats_nothing() {
    let all = range("-");
    let mut rig = Rig::start(builder(), vec![all.clone()]).await;
    let id = rig.status().await.workers[0].id;
    rig.server.change(&all, "a", 1);
    rig.call().await.acknowledge();
    rig.network().epoch += 1;
    wait(1.0).await;
    assert_eq!(rig.status().await.workers[0].id, id.successor());
    assert_eq!(rig.server.start_of(&all).unwrap(), "a");
}
