//! Kills and pauses under constant splits and merges, with restarts of the server.
//!
//! `BRAIDSTREAM_TEST_FAULTS` says how many, and `BRAIDSTREAM_TEST_SEED` which.

use std::time::{Duration, Instant};

use braidstream_emulator::Churn;

use crate::place::System;
use crate::run::{KEYS, Run};

const FAULTS_BETWEEN_RESTARTS: u64 = 50;

#[test]
#[ignore = "needs Kafka and Postgres"]
fn kafka() {
    Run::alone(System::Kafka, soak);
}

#[test]
#[ignore = "needs Postgres"]
fn postgres() {
    Run::alone(System::Postgres, soak);
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(format!("BRAIDSTREAM_TEST_{name}")).map_or(default, |it| it.parse().expect(name))
}

fn soak(run: Run) {
    let (faults, seed) = (setting("FAULTS", 20), setting("SEED", 1));
    let mut random = fastrand::Rng::with_seed(seed);
    let mut churn = Churn::new(Duration::from_millis(250), seed);
    churn.keys = KEYS.map(Into::into).into();
    let churn = run.scene.runtime.block_on(async { run.scene.table.churn(churn) });
    let mut writing = run.keep_writing();
    // Each worker, and when its pause ends.
    let start = || (run.tail("--lease 1s"), None::<Instant>);
    let mut fleet = [(); 3].map(|()| start());
    let (mut kills, mut pauses, mut restarts, mut fences) = (0, 0, 0, 0);
    let mut delivered = 0;

    while kills + pauses < faults {
        std::thread::sleep(Duration::from_millis(random.u64(..1_200)));
        for (worker, pause) in &mut fleet {
            // One that finds no store on starting exits, for its supervisor to start again.
            if worker.child.try_wait().unwrap().is_some() {
                assert!(
                    matches!(Vec::from_iter(worker.log().lines())[..], [only] if only.contains("the store"))
                );
                *worker = start().0;
            }
            if pause.take_if(|end| *end <= Instant::now()).is_some() {
                worker.signal("CONT");
            }
        }
        let victim = &mut fleet[random.usize(..3)];
        if victim.1.is_some() || !victim.0.log().contains("joined") {
            continue;
        } else if random.bool() {
            kills += 1;
            fences += victim.0.log().matches("has run out").count();
            *victim = start();
        } else {
            pauses += 1;
            victim.0.signal("STOP");
            victim.1 = Some(Instant::now() + Duration::from_millis(random.u64(..3_000)));
        }
        if (kills + pauses) % FAULTS_BETWEEN_RESTARTS == 10 {
            let before = std::mem::replace(&mut delivered, run.place.count());
            assert!(
                restarts == 0 || before < delivered,
                "nothing was delivered between two restarts"
            );
            restarts += 1;
            run.place.system.control("restart");
        }
    }

    fleet.iter().for_each(|(worker, _)| worker.signal("CONT"));
    let behind = run.audit().lost;
    run.scene.runtime.block_on(writing.shutdown());
    run.await_delivery();
    drop((churn, fleet));
    run.catch_up("");
    let (system, changes, audit) = (run.place.system, run.written(), run.audit());
    println!(
        "{system:?}: {kills} kills, {pauses} pauses, {restarts} restarts, {fences} fences, \
         {changes} changes, of which {behind} came after the last fault: {audit:?}"
    );
    assert!(fences > 0, "no worker was fenced");
    run.assert_exactly_once();
}
