//! Making a table, refusing one, and `doctor`'s look at it.

use serde_json::{Value, json};

use crate::scene::{Scene, Worker, eventually};
use crate::server::Server;
use crate::stored::{Stored, template};

fn scene() -> Scene {
    let scene = Scene::new();
    scene.set("a", "1");
    scene
}

/// The verdict on the destination, and what was found.
pub(crate) fn examine(scene: &Scene, flags: &str) -> String {
    let source =
        format!("--project p --instance main --table orders --endpoint {}", scene.endpoint());
    let mut doctor = scene.program(&format!("doctor --json {source} --store memory {flags}"));
    let report: Value = serde_json::from_slice(&doctor.output().unwrap().stdout).unwrap();
    let check = report["checks"].as_array().unwrap().last().unwrap();
    format!("{}: {}", check["verdict"].as_str().unwrap(), check["found"].as_str().unwrap())
}

#[test]
fn a_missing_table_is_made_once_as_the_template_would_and_waited_for() {
    let scene = Scene::new();
    (0..40).for_each(|n| scene.set(format!("{n}"), "1"));
    let server = Server::start(&scene);
    let log = scene.succeeds(&server.flags("")).log();
    assert!(log.contains("the table is too new"), "{log}");
    assert_eq!(server.rows().len(), 40);
    let [made] = &server.service().creations[..] else { panic!("{log}") };
    assert_eq!(made["schema"], template(&[]));
    assert_eq!(made["timePartitioning"], json!({ "type": "DAY", "field": "commit_timestamp" }));
    assert_eq!(made["labels"], json!({ "braidstream_changelog": "1" }));
}

#[test]
fn flags_shape_a_new_table_and_an_old_one_that_differs_is_pointed_out() {
    let scene = scene();
    let server = Server::start(&scene);
    let shape = "--bigquery-row-key-bytes --bigquery-value-bytes --bigquery-numeric-timestamps \
                 --bigquery-without IS_GC,source_table --bigquery-partitions hour \
                 --bigquery-partition-expiry 2days";
    assert!(!scene.succeeds(&server.flags(shape)).log().contains("not as asked"));
    let made = server.service().creations.remove(0);
    let schema = template(&[
        ("row_key STRING", "row_key BYTES"),
        ("value STRING", "value BYTES"),
        (" timestamp TIMESTAMP", " timestamp INT64"),
        ("from TIMESTAMP", "from INT64"),
        ("to TIMESTAMP", "to INT64"),
        ("is_gc BOOL REQUIRED, ", ""),
        ("source_table STRING REQUIRED, ", ""),
    ]);
    assert_eq!(made["schema"], schema);
    assert_eq!(
        made["timePartitioning"],
        json!({ "type": "HOUR", "field": "commit_timestamp", "expirationMs": "172800000" })
    );

    let old = Server::with(&scene, Stored::of_template(&[]));
    let flags = old.flags("--name old --bigquery-value-bytes --bigquery-without tiebreaker");
    let log = scene.succeeds(&flags).log();
    assert!(log.contains("not as asked: value, tiebreaker"), "{log}");
    assert_eq!(old.column("value"), ["1"]);
}

#[test]
fn a_name_stays_a_name_in_every_request() {
    let scene = scene();
    let server = Server::start(&scene);
    server.service().table_id = "étudiant 01-a".to_owned();
    let mut tail = scene.until_now(&format!("{} --bigquery-partitions none", server.endpoints));
    Worker::start(tail.args(["--to", "bigquery://p/d/étudiant 01-a"])).ends_with(0);
    assert_eq!(server.column("value"), ["1"]);
    assert!(server.service().creations[0]["timePartitioning"].is_null());
    // The text is stored with the consumer.
    scene.fails(&server.flags(""), "bigquery://p/d/étudiant 01-a");
}

#[test]
fn the_loser_of_a_race_to_create_follows_the_winners_table() {
    let scene = scene();
    let server = Server::with(&scene, Stored::of_template(&[("value STRING", "value BYTES")]));
    let missing = ("GET", 404, "notFound");
    let faults = [missing, ("POST", 403, "rateLimitExceeded"), missing, missing, missing];
    server.service().rest_faults.extend([("GET", 503, "backendError")].into_iter().chain(faults));
    scene.succeeds(&server.flags(""));
    assert_eq!(server.column("value"), ["b'1'"]);
    assert!(server.service().rest_faults.is_empty());
}

#[test]
fn a_table_that_is_altered_or_dropped_under_a_worker_is_followed() {
    let scene = scene();
    let server = Server::with(&scene, Stored::of_template(&[]));
    let mut worker = Worker::start(&mut scene.command(&server.flags("--store memory")));
    let arrives =
        |value: &str| eventually(value, || (server.column("value") == [value]).then_some(()));
    arrives("1");
    server.service().table = Some(Stored::of_template(&[("value STRING", "value BYTES")]));
    scene.set("a", "2");
    worker.awaits_log("the table has changed");
    arrives("b'2'");
    server.service().table = None;
    scene.set("a", "3");
    worker.awaits_log("created the table bigquery://p/d/log");
    arrives("3");
    worker.terminate();
}

#[test]
fn a_table_that_is_no_changelog_is_refused_with_the_cause() {
    let scene = scene();
    let server = Server::start(&scene);
    let edited = |old, new| Stored::of_template(&[(old, new)]);
    let marked = |key: &str, value| {
        let mut table = Stored::of_template(&[]);
        table.resource[key] = value;
        table
    };
    for (table, cause) in [
        (edited("mod_type STRING REQUIRED, ", ""), "is no changelog: it has no column mod_type"),
        (edited("value STRING", "value JSON"), "its column value is JSON, not STRING or BYTES"),
        (edited("value STRING NULLABLE", "value STRING REQUIRED"), "column value is REQUIRED"),
        (edited("is_gc BOOL REQUIRED", "is_gc BOOL REPEATED"), "its column is_gc is REPEATED"),
        (edited("is_gc", "owner"), "requires the column \"owner\""),
        (marked("type", json!("VIEW")), "is of the kind VIEW"),
        (marked("labels", json!({ "braidstream_changelog": "2" })), "needs a newer release"),
    ] {
        server.service().table = Some(table);
        scene.fails(&server.flags("--dead-letter dead"), cause);
    }
    assert_eq!((server.service().requests, scene.read("dead").len()), (0, 0));
}

#[test]
fn a_refusal_names_the_table_and_the_permission() {
    let scene = scene();
    let server = Server::start(&scene);
    for right in ["get", "create", "updateData"] {
        server.service().denied = vec![right];
        server.service().table = (right == "updateData").then(|| Stored::of_template(&[]));
        let log = scene.fails(&server.flags(""), &format!("needs bigquery.tables.{right} on"));
        assert!(log.contains("bigquery://p/d/log"), "{log}");
    }
    let elsewhere = format!("--to bigquery://p/e/log --name e {}", server.endpoints);
    scene.fails(&elsewhere, "the project p has no dataset e");
}

#[test]
fn wrong_flags_are_refused_before_any_request() {
    let scene = scene();
    let server = Server::start(&scene);
    for (name, cause) in [
        ("p.d.log", "write bigquery://PROJECT/DATASET/TABLE"),
        ("p/d/log/", "names no BigQuery table"),
        ("me:hunter2@p/d/log", "a project's id"),
        ("../d/log", "a project's id"),
        ("p/d-e/log", "a dataset's name"),
        ("p/d/log?x=1", "a table's name"),
    ] {
        let log = scene.fails(&format!("--to bigquery://{name} {}", server.endpoints), cause);
        assert!(!log.contains("hunter2"), "{log}");
    }
    for (flags, cause) in [
        ("--bigquery-without value", "\"value\" is no column that a changelog can do without"),
        ("--bigquery-partitions none --bigquery-partition-expiry 2h", "without partitions"),
        ("--bigquery-partition-expiry 90m --bigquery-timeout 0s", "must be above zero"),
        ("--bigquery-partition-expiry 90s", "at least an hour"),
        ("--format template-json", "leave out --format"),
        ("--exactly-once", "default stream"),
    ] {
        scene.fails(&server.flags(flags), cause);
    }
    scene.fails("--to file:out --bigquery-value-bytes", "need --to bigquery://");
    scene.fails(&server.flags("").replacen("http://", "", 1), "endpoint must be https://HOST");
    assert!(server.service().logins.is_empty());
}

#[test]
fn doctor_says_whether_a_worker_could_write_and_creates_nothing() {
    let scene = scene();
    let server = Server::start(&scene);
    let finds = |flags: &str, expected: &str| {
        let found = examine(&scene, flags);
        assert!(found.starts_with(expected), "{found}");
    };
    finds(&server.flags(""), "ok: the first worker will create the table bigquery://p/d/log");
    finds(&server.flags("").replace("/d/", "/e/"), "failed: cannot create bigquery://p/e/log");
    server.service().table = Some(Stored::of_template(&[]));
    finds(&server.flags(""), "ok: bigquery://p/d/log fits, and may be written");
    finds(&server.flags("--bigquery-value-bytes"), "warning: bigquery://p/d/log exists");
    let other = Server::start(&scene);
    let (rest, _) = server.endpoints.rsplit_once(' ').unwrap();
    let (_, storage) = other.endpoints.rsplit_once(' ').unwrap();
    other.go_down();
    finds(&format!("--to bigquery://p/d/log {rest} {storage}"), "failed: cannot write to");
    server.service().denied = vec!["updateData"];
    finds(&server.flags(""), "failed: cannot write to bigquery://p/d/log: the account needs");
    let service = server.service();
    assert_eq!((service.creations.len(), service.requests), (0, 0));
}
