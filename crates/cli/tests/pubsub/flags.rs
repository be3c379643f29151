//! The flags of Pub/Sub, and those that every destination has.

use std::io::Write;

use tonic::Status;

use crate::google::{self, Subscription};
use crate::scene::{Worker, cell, eventually, keys, variable};
use crate::stage::{Stage, TO, json, value};
use crate::strict::{Fate, Strict, proto};

#[test]
fn the_flag_for_the_endpoint_comes_before_the_emulator_s_variable() {
    let (stage, regional) = (Stage::new(), Strict::start());
    stage.scene.set("a", "1");
    assert!(stage.ends_with(0, TO).contains("PUBSUB_EMULATOR_HOST is set"));
    stage.scene.table.split("m");
    stage.scene.set("a", "2");
    let flags = format!("{TO} --pubsub-endpoint http://{}", regional.address());
    assert!(!stage.ends_with(0, &flags).contains("PUBSUB_EMULATOR_HOST"));

    let messages = [&stage.server, &regional].map(|server| server.messages());
    assert_eq!(messages.each_ref().map(|it| Vec::from_iter(it.iter().map(value))), [["1"], ["2"]]);
    let [before, after] = messages.map(|it| it[0].attributes["generation"].parse::<u64>().unwrap());
    assert!(before < after);
}

#[test]
fn a_consumer_keeps_its_ordering_keys_and_its_messages() {
    let stage = Stage::new();
    stage.scene.set("123456789", "1");
    let stored = format!("{TO} --pubsub-ordering-keys 256 --pubsub-template json");
    stage.ends_with(0, &stored);
    assert_eq!(stage.server.messages()[0].ordering_key, "46");
    for other in [
        stored.replace("256", "255"),
        stored.replace("json", "avro"),
        stored + " --pubsub-base64 value",
    ] {
        stage.fails(&other, "pubsub://p/orders ordering-keys=256 template=json");
    }
}

#[test]
fn flags_that_cannot_work_are_refused() {
    let stage = Stage::new();
    for (flags, words) in [
        ("--pubsub-template avro --format template-json", "leave out --format"),
        ("--pubsub-template avro --pubsub-base64 value", "needs --pubsub-template json"),
        ("--pubsub-endpoint 127.0.0.1", "is no Pub/Sub endpoint"),
        ("--pubsub-timeout 0s", "more than zero"),
        ("--exactly-once", "Pub/Sub cannot tell"),
    ] {
        stage.fails(&format!("{TO} {flags}"), words);
    }
    stage.fails("--to pubsub://orders", "write pubsub://PROJECT/TOPIC");
    stage.fails("--pubsub-template avro", "need --to pubsub://");
    assert!(stage.ends_with(2, &format!("{TO} --pubsub-ordering-keys 0")).contains("zero"));
}

#[test]
fn a_refusal_acknowledges_nothing_and_doctor_foresees_it() {
    let stage = Stage::new();
    stage.scene.set("a", "1");
    stage.server.state().withheld = vec!["pubsub.topics.publish"];
    let found = stage.examine(TO);
    assert!(found.starts_with("failed") && found.contains("pubsub.topics.publish"), "{found}");
    stage.fails(TO, "roles/pubsub.publisher");

    stage.server.state().withheld.clear();
    assert!(stage.examine(TO).starts_with("ok"));
    stage.ends_with(0, TO);
    assert_eq!(Vec::from_iter(stage.server.messages().iter().map(value)), ["1"]);

    let (schema, encoding) = ("projects/p/schemas/s".into(), proto::Encoding::Binary.into());
    stage.server.state().schema =
        Some(proto::SchemaSettings { schema, encoding, ..Default::default() });
    let found = stage.examine(TO);
    assert!(found.starts_with("failed") && found.contains("--pubsub-template"), "{found}");
    assert!(stage.examine(&format!("{TO} --pubsub-template avro")).starts_with("ok"));
}

#[test]
fn whole_rows_and_filters_reach_the_template_s_messages_and_an_unknown_is_said_once() {
    let mut stage = Stage::new();
    stage.scene.table.keep_rows();
    stage.scene.table.write("a", vec![cell("f", "q", "1"), cell("other", "q", "2")]);
    stage.scene.start = stage.scene.table.now();
    let flags = format!("{TO} --pubsub-template json --backfill --rows --family f --strip-values");
    let worker = stage.start(&flags);
    let published = |count| {
        eventually("a row", || Some(stage.server.messages()).filter(|it| it.len() >= count))
    };
    published(2);
    stage.scene.set("a", "3");
    let said = |message: &proto::PubsubMessage| {
        let (attributes, data) = (&message.attributes, json(message));
        assert!(data.get("value").is_none() && data["sourceTable"] == "orders", "{data}");
        format!(
            "{} {} {}",
            attributes["type"],
            attributes["mod_type"],
            data["modType"].as_str().unwrap()
        )
    };
    assert_eq!(
        Vec::from_iter(published(4).iter().map(said)),
        [
            "BACKFILL DELETE_ROW UNKNOWN",
            "BACKFILL SET_CELL SET_CELL",
            "ROW DELETE_ROW UNKNOWN",
            "ROW SET_CELL SET_CELL"
        ]
    );
    assert_eq!(worker.terminate().log().matches("no modType for DELETE_ROW").count(), 1);
}

#[test]
fn dead_letters_and_retries_are_counted() {
    let stage = Stage::new();
    stage.scene.set("big", "x".repeat(10_000_000));
    stage.scene.set("big", "small");
    stage.fails(TO, "give --dead-letter PATH");
    assert!(stage.server.messages().is_empty());

    let mut fates = [Fate::Refused(Status::unavailable("later"))].into_iter();
    stage.server.follow(move |_| fates.next().unwrap_or(Fate::Taken));
    let worker = stage.start(&format!("{TO} --dead-letter dead --metrics 0"));
    assert_eq!(eventually("a message", || stage.server.messages().first().map(value)), "small");
    assert_eq!(keys(&stage.scene.read("dead")), ["big"]);
    let log = worker.log();
    let address = log.split_once("metrics on http://").unwrap().1.split('/').next().unwrap();
    let mut socket = std::net::TcpStream::connect(address).unwrap();
    socket.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    let page = std::io::read_to_string(socket).unwrap();
    assert!(
        page.contains("dead_letters_total 1\n") && page.contains("sink_retries_total 1\n"),
        "{page}"
    );
}

#[test]
#[ignore = "needs a certificate"]
fn behind_tls_each_request_has_a_token_and_a_refused_one_is_renewed() {
    let stage = Stage::new();
    stage.server.state().tls = Some(crate::tls::acceptor(&["h2"]));
    let mut fates = [Fate::Refused(Status::unauthenticated("revoked"))].into_iter();
    stage.server.follow(move |_| fates.next().unwrap_or(Fate::Taken));

    stage.scene.set("a", "1");
    let flags =
        format!("{TO} --pubsub-endpoint https://{} --log-level debug", stage.server.address());
    let mut command = stage.confine(stage.scene.until_now(&flags));
    let log = Worker::start(command.env("SSL_CERT_FILE", variable("TLS_CA"))).ends_with(0).log();
    assert!(!log.contains("of-machine"), "{log}");
    assert_eq!(stage.server.messages().len(), 1);
    assert!(
        stage.server.state().headers.iter().all(|it| it["authorization"] == "Bearer of-machine")
    );
    assert_eq!(*stage.tokens.statuses.lock().unwrap(), [200, 200]);
}

#[test]
#[ignore = "needs Google's Pub/Sub emulator"]
fn google_s_emulator_takes_the_changes_once_the_topic_exists() {
    let stage = Stage::new();
    let flags = format!("--to pubsub://p/late --pubsub-endpoint http://{}", google::address());
    (0..3).for_each(|number| stage.scene.set(&b"\xff"[..], number.to_string()));
    assert!(stage.examine(&flags).contains("does not exist"));
    stage.fails(&flags, "does not exist");

    let subscription = stage.scene.runtime.block_on(Subscription::create("late", None));
    assert!(stage.examine(&flags).starts_with("ok"));
    stage.ends_with(0, &flags);
    let messages = stage.scene.runtime.block_on(subscription.take(3));
    assert_eq!(Vec::from_iter(messages.iter().map(value)), ["0", "1", "2"]);
    assert_eq!(messages[0].attributes["row_key_base64"], "/w==");
}
