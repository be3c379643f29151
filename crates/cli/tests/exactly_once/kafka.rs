//! What only Kafka's transactions meet.

use std::time::Duration;

use braidstream::sinks::{JsonEncoder, KafkaSettings, KafkaTransactions};
use braidstream::transactional::conformance;
use braidstream_kafka::rdkafka::Message;
use braidstream_kafka::rdkafka::message::Headers;
use braidstream_kafka::rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::place::{RUNTIME, System, client, create_topic, records};
use crate::run::Run;
use crate::scene::{PATIENCE, Worker, keys, variable};

#[test]
#[ignore = "needs Kafka and Postgres"]
fn the_sink_conforms() {
    Run::beside_others(System::Kafka, |Run { place, .. }| {
        let (topic, settings) = (place.url(), KafkaSettings::default());
        let open =
            || KafkaTransactions::new(topic.parse().unwrap(), &settings, JsonEncoder::default());
        let committed = async || {
            records(&place.name).iter().map(|it| it.key().unwrap().to_vec().into()).collect()
        };
        RUNTIME.block_on(conformance::check(|| open().unwrap(), committed)).unwrap();
    });
}

#[test]
#[ignore = "needs Kafka and Postgres"]
fn an_outage_beyond_the_transaction_timeout_needs_no_operator() {
    Run::alone(System::Kafka, |run| {
        let mut writing = run.keep_writing();
        let mut worker = run.tail("--kafka-option transaction.timeout.ms=2000");
        worker.awaits_log("joined");
        run.await_delivery();
        System::Kafka.control("stop");
        run.scene.table.set_boundaries(["j"]);
        std::thread::sleep(Duration::from_secs(5));
        System::Kafka.control("start");
        run.scene.runtime.block_on(writing.shutdown());
        run.await_delivery();
        worker.terminate();
        run.assert_exactly_once();
    });
}

/// The crashed worker's receipts lie beyond what a reader of committed records is shown at first.
#[test]
#[ignore = "needs Kafka and Postgres"]
fn another_writers_open_transaction_hides_no_receipt() {
    Run::beside_others(System::Kafka, |run| {
        let receipts = format!("{}-shared", run.place.name);
        create_topic(&receipts, 2, ("cleanup.policy", "compact"));
        let other: BaseProducer = client().set("transactional.id", &receipts).create().unwrap();
        other.init_transactions(PATIENCE).unwrap();
        other.begin_transaction().unwrap();
        other.send(BaseRecord::to(&receipts).partition(0).key("other").payload("")).unwrap();
        other.flush(PATIENCE).unwrap();

        let flags = format!("--receipts-topic {receipts} --checkpoint-every 1h");
        let crashed = run.tail(&flags);
        run.write(50);
        run.await_delivery();
        drop(crashed);
        let mut successor = run.tail(&flags);
        successor.awaits_log("has run out");
        run.write(50);
        std::thread::sleep(Duration::from_secs(3));
        other.abort_transaction(PATIENCE).unwrap();
        run.await_delivery();
        successor.terminate();
        run.assert_exactly_once();
    });
}

#[test]
#[ignore = "needs Kafka and Postgres"]
fn receipts_that_could_expire_are_refused() {
    Run::beside_others(System::Kafka, |run| {
        create_topic(&format!("{}-receipts", run.place.name), 1, ("cleanup.policy", "delete"));
        let log = run.tail("").ends_with(1).log();
        assert!(log.contains("has cleanup.policy=delete"), "{log}");
    });
}

#[test]
#[ignore = "needs Kafka and Postgres"]
fn a_change_that_is_too_large_stops_the_worker_or_becomes_a_dead_letter() {
    Run::beside_others(System::Kafka, |run| {
        // Together, the small changes are too large as well.
        run.write(3_000);
        run.scene.set("c", "x".repeat(300_000));
        run.write(3_000);
        let log = run.tail("").ends_with(1).log();
        assert!(log.contains("row \"c\" is too large"), "{log}");
        // Nothing may wait for a timeout, and this one outlasts the test.
        run.catch_up("--dead-letter dead --kafka-option transaction.timeout.ms=900000");
        run.assert_exactly_once();
        assert_eq!(keys(&run.scene.read("dead")), ["c"]);
    });
}

#[test]
#[ignore = "needs Kafka and Postgres"]
fn a_generation_does_not_fall_when_a_savepoint_is_restored_in_another_store() {
    Run::beside_others(System::Kafka, |mut run| {
        run.catch_up("");
        run.operate("savepoint create monday --handles sqlite:saved.db", 0);
        for boundary in ["b", "d"] {
            run.scene.table.set_boundaries([boundary]);
            run.write(1);
            run.catch_up("");
        }
        run.store = "sqlite:store.db".to_owned();
        run.operate("savepoint restore monday --handles sqlite:saved.db", 0);
        run.catch_up("");

        let records = records(&run.place.name);
        let generations = records.iter().filter(|it| it.key() == Some(b"a")).map(|record| {
            let digits = record.headers().unwrap().get(0).value.unwrap();
            str::from_utf8(digits).unwrap().parse::<u64>().unwrap()
        });
        assert!(matches!(Vec::from_iter(generations)[..], [first, again] if first < again));
    });
}

#[test]
#[ignore = "needs Kafka and Postgres"]
fn the_manuals_acls_suffice_and_a_missing_one_is_named() {
    Run::beside_others(System::Kafka, |run| {
        let (topic, user) = (&run.place.name, variable("KAFKA_USER"));
        let settings = [
            "security.protocol=SASL_SSL".to_owned(),
            "sasl.mechanism=PLAIN".to_owned(),
            format!("transactional.id={topic}"),
            format!("sasl.username={user}"),
            format!("sasl.password={}", variable("KAFKA_PASSWORD")),
            format!("ssl.ca.location={}", variable("KAFKA_CA")),
        ];
        std::fs::write(run.scene.path("login"), settings.join("\n")).unwrap();
        let to = format!("--to kafka://{}/{topic} --exactly-once", variable("KAFKA_SECURE"));
        let flags = format!("{to} --kafka-config login --checkpoint-every 1h");

        run.write(50);
        for (complaint, acl) in [
            (
                "write to the transactional ids place_",
                format!("TRANSACTIONAL_ID PREFIXED {topic}- WRITE"),
            ),
            ("-receipts refused", format!("TOPIC LITERAL {topic}-receipts CREATE WRITE READ")),
            ("allow this user to write to the topic", format!("TOPIC LITERAL {topic} DESCRIBE")),
            ("allow this user to write to the topic", format!("TOPIC LITERAL {topic} WRITE")),
        ] {
            let log = run.tail_to(&flags).ends_with(1).log();
            assert!(log.contains(complaint), "{log}");
            let mut grant = std::process::Command::new("java");
            grant.args(["-cp", &variable("GRANT_CLASSPATH"), "Grant", &variable("KAFKA"), &user]);
            Worker::start(grant.args(acl.split(' '))).ends_with(0);
        }
        let crashed = run.tail_to(&flags);
        run.await_delivery();
        drop(crashed);
        run.write(50);
        run.tail_to(&format!("{flags} --end-time {}", run.scene.table.now())).ends_with(0);
        run.assert_exactly_once();
    });
}
