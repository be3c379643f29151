//! More streams with a backlog than may wait for room with their calls open.

use std::num::NonZeroU16;

use braidstream::{Change, KeyRange};

use crate::rig::{Rig, builder, range, wait};

const CHANGE: usize = size_of::<Change>() + 1;

/// The buffer holds one change, and the one turn lasts for two. `1` is in the sink, `2` waits in
/// the turn, and the second stream has hung up after the heartbeat `beat 1`.
async fn crowded() -> (Rig, [KeyRange; 2]) {
    let [first, second] = ["-m", "m-"].map(range);
    let small = builder().buffer_bytes(CHANGE).batch_bytes(CHANGE).turns(NonZeroU16::MIN);
    let rig = Rig::start(small, vec![first.clone(), second.clone()]).await;
    ["1", "2"].into_iter().for_each(|token| rig.server.change(&first, token, 1));
    wait(0.01).await;
    rig.server.heartbeat(&second, 1);
    rig.server.change(&second, "x", 2);
    wait(60.0).await;
    assert_eq!(rig.server.start_of(&first).unwrap(), "the start");
    assert_eq!(rig.server.start_of(&second), None);
    (rig, [first, second])
}

async fn deliver(rig: &mut Rig) -> String {
    let call = rig.call().await;
    let keys = call.keys().concat();
    call.acknowledge();
    wait(0.01).await;
    keys
}

#[tokio::test(start_paused = true)]
async fn an_endless_backlog_gives_way_and_each_stream_goes_on_from_its_last_token() {
    let (mut rig, [first, second]) = crowded().await;
    ["3", "4", "5"].into_iter().for_each(|token| rig.server.change(&first, token, 1));
    assert_eq!([deliver(&mut rig).await, deliver(&mut rig).await], ["1", "2"]);
    assert_eq!(rig.server.start_of(&first), None);
    assert_eq!(rig.server.start_of(&second).unwrap(), "beat 1");

    ["x", "y"].into_iter().for_each(|token| rig.server.change(&second, token, 2));
    assert_eq!([deliver(&mut rig).await, deliver(&mut rig).await], ["3", "x"]);
    assert_eq!(rig.server.start_of(&first).unwrap(), "3");
}

#[tokio::test(start_paused = true)]
async fn a_silent_stream_gives_up_its_turn() {
    let (mut rig, [_, second]) = crowded().await;
    deliver(&mut rig).await;
    wait(0.4).await;
    assert_eq!(rig.server.start_of(&second), None);
    wait(0.2).await;
    assert_eq!(rig.server.start_of(&second).unwrap(), "beat 1");
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_slow_and_begins_with_a_heartbeat_is_not_opened_in_vain() {
    let (mut rig, [first, second]) = crowded().await;
    deliver(&mut rig).await;
    rig.server.heartbeat(&first, 2);
    wait(5.0).await;
    // The turn has gone back to the first stream, and the buffer is still full.
    rig.server.change(&first, "3", 3);
    wait(0.01).await;
    rig.server.heartbeat(&second, 2);
    rig.server.change(&second, "x", 3);
    wait(5.0).await;
    assert_eq!(rig.server.start_of(&second).unwrap(), "beat 1");
    let delivered = [deliver(&mut rig).await, deliver(&mut rig).await, deliver(&mut rig).await];
    assert_eq!(delivered, ["2", "3", "x"]);
}
