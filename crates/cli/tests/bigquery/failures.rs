//! Limits, bad rows and outages.

use braidstream::Mutation;
use braidstream::sinks::kit::lane_of;
use serde_json::{Value, json};
use tonic::Code;

use crate::scene::{Scene, Worker, cell, eventually, keys};
use crate::server::Server;
use crate::service::Fault;
use crate::stored::{POISON, Stored};

fn start() -> (Scene, Server) {
    let scene = Scene::new();
    let server = Server::with(&scene, Stored::of_template(&[]));
    (scene, server)
}

#[test]
fn one_call_carries_batch_after_batch_and_is_opened_again_when_it_ends() {
    let (scene, server) = start();
    let mut worker = Worker::start(&mut scene.command(&server.flags("--store memory")));
    let arrive = |count| eventually("the rows", || (server.rows().len() == count).then_some(()));
    for count in 1..=5 {
        scene.set("a", "1");
        arrive(count);
    }
    assert_eq!(server.service().calls, 1);

    server.service().faults.push_back(Fault::HangsUp);
    for count in 6..=7 {
        scene.set("a", "1");
        arrive(count);
    }
    assert_eq!(server.service().calls, 2);
    assert!(!worker.log().contains("trying again"), "{}", worker.log());

    server.go_down();
    scene.set("a", "2");
    worker.awaits_log("cannot write to bigquery://p/d/log");
    server.come_up();
    eventually("the last row", || server.column("value").contains(&json!("2")).then_some(()));
    worker.terminate();
}

#[test]
fn only_a_result_acknowledges() {
    let (scene, server) = start();
    let ends = [Code::Unavailable, Code::Internal, Code::Aborted, Code::NotFound].map(Fault::Ends);
    let others = [
        Fault::Ends(Code::Unauthenticated),
        Fault::Answers(Code::ResourceExhausted, None),
        Fault::Answers(Code::Unavailable, Some(0)),
        Fault::Blank,
        Fault::Silence,
    ];
    for (faults, value) in [(&ends[..], "1"), (&others[..], "2"), (&[Fault::LosesAnswer], "3")] {
        server.service().faults.extend(faults);
        scene.set("a", value);
        scene.succeeds(&server.flags("--bigquery-timeout 5s --dead-letter dead"));
        assert!(server.service().faults.is_empty());
    }
    assert_eq!(server.column("value"), ["1", "2", "3", "3"]);
    assert_eq!(scene.read("dead").len(), 0);
}

#[test]
fn an_error_that_blames_no_row_of_the_request_stops_the_worker_and_loses_nothing() {
    let (scene, server) = start();
    scene.set("a", "1");
    let flags = server.flags("--dead-letter dead");
    for (row, cause) in [(None, "log: InvalidArgument"), (Some(1), "a row that was not sent")] {
        server.service().faults.push_back(Fault::Answers(Code::InvalidArgument, row));
        scene.fails(&flags, cause);
    }
    scene.succeeds(&flags);
    assert_eq!((server.column("value"), scene.read("dead")), (vec![json!("1")], vec![]));
}

#[test]
fn a_change_that_is_larger_than_a_request_goes_in_several() {
    let (scene, server) = start();
    // Each row repeats the key, so these come to 24 MB.
    let cells = (0..6_000).map(|n| cell("f", "q", n.to_string()));
    scene.table.write("k".repeat(4_000), cells.collect());
    scene.succeeds(&server.flags(""));
    assert!(server.column("value").into_iter().eq((0..6_000).map(|n| json!(n.to_string()))));
    assert_eq!(server.service().requests, 3);
}

#[test]
fn a_refused_row_is_named_or_set_aside_and_the_others_are_sent_again() {
    let (scene, server) = start();
    let values = ["1", POISON, "2", "3", POISON, "4"];
    scene.table.write("a", values.map(|value| cell("f", "q", value)).into());
    let cause =
        r#"log cannot take a change to row "a": BigQuery refused it ("It disagrees with us")"#;
    assert!(scene.fails(&server.flags(""), cause).contains("--dead-letter PATH"));
    assert_eq!(server.rows().len(), 0);

    scene.succeeds(&server.flags("--dead-letter dead"));
    assert_eq!(server.column("value"), ["1", "2", "3", "4"]);
    let set = json!({
        "op": "set_cell", "family": "f", "qualifier": "q", "timestamp_micros": 1000, "value": POISON,
    });
    let dead = Value::from_iter(scene.read("dead").iter().map(|line| line["mutations"].clone()));
    assert_eq!(dead, json!([[set], [set]]));
}

#[test]
fn what_no_request_could_carry_is_set_aside_without_being_sent() {
    let (scene, server) = start();
    let at = |timestamp_micros| Mutation::SetCell {
        family: "f".to_owned(),
        qualifier: "q".into(),
        timestamp_micros,
        value: "".into(),
    };
    scene.set("huge", "x".repeat(10_000_000));
    scene.set("large", "x".repeat(9_980_000));
    scene.set("binary", &b"\xff"[..]);
    scene.table.write("last", vec![at(253_402_300_799_999_999)]);
    scene.table.write("late", vec![at(253_402_300_800_000_000)]);
    scene.fails(&server.flags("--in-flight 1"), "too large for a request of 10 MB");

    let log = scene.succeeds(&server.flags("--in-flight 1 --dead-letter dead")).log();
    assert!(log.contains("its timestamp of 253402300800000000 is no TIMESTAMP"), "{log}");
    assert_eq!(server.column("row_key"), ["large", "last"]);
    let dead = scene.read("dead");
    assert_eq!(keys(&dead), ["huge", "binary", "late"]);
    assert_eq!(dead[1]["mutations"][0]["value_base64"], "/w==");
}

#[test]
fn rows_are_no_longer_set_aside_once_the_table_has_been_made_to_fit_them() {
    let (scene, server) = start();
    scene.set("a", &b"\xff"[..]);
    let log = scene.fails(&server.flags(""), "its value is not UTF-8");
    assert!(log.contains("shape only a new table"), "{log}");

    let flags = server.flags("--store memory --dead-letter dead");
    let mut worker = Worker::start(&mut scene.command(&flags));
    worker.awaits_log("its value is not UTF-8");
    server.service().table = Some(Stored::of_template(&[("value STRING", "value BYTES")]));
    let mut written = 1;
    eventually("a row", || {
        scene.set("a", &b"\xff"[..]);
        written += 1;
        server.rows().first().map(drop)
    });
    let kept = || server.rows().len() + scene.read("dead").len();
    eventually("each in one place", || (kept() == written).then_some(()));
    worker.terminate();
}

#[test]
fn a_login_that_has_worked_in_one_lane_is_waited_for_in_the_others() {
    let (scene, server) = start();
    let mut worker = Worker::start(&mut scene.command(&server.flags("--store memory")));
    scene.set("a", "1");
    eventually("the first row", || server.rows().first().map(drop));

    server.service().faults.extend([Fault::Ends(Code::Unauthenticated); 5]);
    let other = (b'b'..=b'z').find(|key| lane_of(&[*key], 4) != lane_of(b"a", 4)).unwrap();
    scene.set(vec![other], "2");
    eventually("the second row", || {
        assert!(worker.child.try_wait().unwrap().is_none(), "it ended");
        server.rows().get(1).map(drop)
    });
    assert_eq!(worker.terminate().log().matches("log: Unauthenticated").count(), 5);
}

#[test]
fn a_worker_whose_lease_has_lapsed_gives_up_its_request() {
    let (scene, server) = start();
    server.service().faults.push_back(Fault::Silence);
    scene.set("a", "1");
    let flags = server.flags("--store sqlite:store.db --lease 3s --bigquery-timeout 1h");
    let worker = Worker::start(&mut scene.command(&flags));
    eventually("the request", || server.service().faults.is_empty().then_some(()));
    scene.pause(&worker);
    // This one can take the key only once the first one's lease is over.
    scene.succeeds(&server.flags(""));
    worker.signal("CONT");
    scene.set("a", "2");
    eventually("the next row", || server.column("value").contains(&json!("2")).then_some(()));
    worker.terminate();
    assert_eq!(server.column("value").iter().filter(|value| *value == "1").count(), 1);
}
