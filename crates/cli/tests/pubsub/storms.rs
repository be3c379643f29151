//! Nothing is lost, and each row stays in order, whatever fails.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use braidstream_emulator::Churn;
use tonic::Status;

use crate::google::Subscription;
use crate::scene::{Worker, eventually};
use crate::stage::{Stage, TO, value};
use crate::strict::proto::PubsubMessage;
use crate::strict::{Fate, Strict};

const ROWS: usize = 24;

/// The first deliveries of numbered changes.
#[derive(Default)]
struct Ledger {
    seen: BTreeSet<usize>,
    /// Each row's ordering key, and its highest number.
    rows: BTreeMap<String, (String, usize)>,
}

impl Ledger {
    fn note(&mut self, messages: &[PubsubMessage]) -> usize {
        for message in messages {
            let (row, number) = (&message.attributes["row_key"], value(message).parse().unwrap());
            let (key, highest) =
                self.rows.entry(row.clone()).or_insert((message.ordering_key.clone(), number));
            assert_eq!(*key, message.ordering_key);
            if self.seen.insert(number) {
                assert!(number >= *highest, "{number} came after {highest} in {row}");
                *highest = number;
            }
        }
        self.seen.len()
    }
}

/// Writes through splits, merges, failed calls, kills and restarts of the server, until it has taken
/// every change. Gives how many there are.
fn storm(stage: &mut Stage, to: &str) -> usize {
    let mut random = fastrand::Rng::with_seed(1);
    stage.server.follow(move |_| match random.u8(..30) {
        0 => Fate::Refused(Status::resource_exhausted("quota")),
        1 => Fate::TakenButUnanswered,
        2 => Fate::TakenSlowly,
        _ => Fate::Taken,
    });
    let churn = {
        let _entered = stage.scene.runtime.enter();
        stage.scene.table.churn(Churn::new(Duration::from_millis(100), 1))
    };
    let start = |stage: &Stage, lanes: usize| {
        let flags =
            "--pubsub-ordering-keys 8 --lease 2s --checkpoint-every 200ms --heartbeat 200ms";
        stage.start(&format!("{to} {flags} --in-flight {lanes}"))
    };
    let (mut written, mut ledger) = (0, Ledger::default());
    let mut write_until = |stage: &Stage, what, happened: &mut dyn FnMut(usize) -> bool| {
        eventually(what, || {
            for number in written..written + 5 {
                stage.scene.set(format!("k{}", number % ROWS), number.to_string());
            }
            written += 5;
            happened(written).then_some(written)
        })
    };
    let mut taken = |stage: &Stage| {
        let requests = std::mem::take(&mut stage.server.state().taken);
        ledger.note(&Vec::from_iter(requests.into_iter().flat_map(|it| it.messages)))
    };

    let (mut workers, mut goal) = ([start(stage, 1), start(stage, 3)], 100);
    for round in 0..4 {
        goal = write_until(stage, "progress", &mut |_| taken(stage) >= goal);
        if round % 2 == 1 {
            let refusals = |workers: &[Worker]| {
                workers
                    .iter()
                    .map(|it| it.log().matches("Connection refused").count())
                    .sum::<usize>()
            };
            let before = refusals(&workers);
            stage.server.crash();
            write_until(stage, "the outage", &mut |_| refusals(&workers) > before + 2);
            // What this worker holds was never taken, so only its stored position can save it.
            workers[0] = start(stage, 1);
            stage.server.come_back();
        } else {
            workers[1] = start(stage, 3);
        }
    }
    let total = write_until(stage, "progress", &mut |_| taken(stage) >= goal);
    eventually("every change", || (taken(stage) == total).then_some(()));
    drop(churn);
    assert!(stage.scene.table.calls() > 30, "the partitions stood still");
    total
}

#[test]
fn a_storm_loses_nothing_and_keeps_each_row_in_order() {
    storm(&mut Stage::new(), TO);
}

/// The emulator forgets its messages when it stops, so it is the server in front of it that crashes.
#[test]
#[ignore = "needs Google's Pub/Sub emulator"]
fn after_a_storm_an_ordered_subscription_has_every_change_in_order() {
    let mut stage = Stage::new();
    let subscription = stage.scene.runtime.block_on(Subscription::create("storm", None));
    stage.server.state().upstream = Some(subscription.channel.clone());
    let (total, mut ledger) = (storm(&mut stage, "--to pubsub://p/storm"), Ledger::default());
    while ledger.note(&stage.scene.runtime.block_on(subscription.pull())) < total {}
    assert_eq!(ledger.seen, (0..total).collect());
}

#[test]
fn a_worker_that_wakes_beyond_its_lease_does_not_send_its_batch_again() {
    let (stage, other) = (Stage::new(), Strict::start());
    stage.server.follow(|_| Fate::Ignored);
    stage.scene.set("a", "old");
    let mut sleeper = stage.start(&format!("{TO} --lease 3s --pubsub-timeout 1s"));
    eventually("a request", || (!stage.server.state().open.is_empty()).then_some(()));
    stage.scene.pause(&sleeper);
    stage.ends_with(0, &format!("{TO} --pubsub-endpoint http://{}", other.address()));
    assert_eq!(Vec::from_iter(other.messages().iter().map(value)), ["old"]);

    stage.server.follow(|_| Fate::Taken);
    sleeper.signal("CONT");
    sleeper.awaits_log("the lease has lapsed");
    stage.scene.set("a", "new");
    assert_eq!(eventually("a message", || stage.server.messages().first().map(value)), "new");
}

#[test]
fn a_stop_during_an_outage_loses_nothing() {
    let mut stage = Stage::new();
    stage.server.crash();
    stage.scene.set("a", "1");
    let mut worker = stage.start(TO);
    worker.awaits_log("cannot publish to projects/p/topics/orders");
    worker.terminate();
    stage.server.come_back();
    stage.ends_with(0, TO);
    assert_eq!(Vec::from_iter(stage.server.messages().iter().map(value)), ["1"]);
}
