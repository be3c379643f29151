//! What each mutation becomes.

use braidstream::{Aggregate, AggregateInput, Change, ChangeKind, Mutation, Timestamp};
use serde_json::{Value, json};

use crate::scene::{Scene, cell};
use crate::server::Server;
use crate::stored::{DAY, Stored};

const CELL: [&str; 7] =
    ["mod_type", "column_family", "column", "timestamp", "value", "timestamp_from", "timestamp_to"];

pub(crate) fn every_mutation() -> Vec<Mutation> {
    let (family, qualifier) = (|| "f".to_owned(), || "q".into());
    let delete = |start_timestamp_micros, end_timestamp_micros| Mutation::DeleteFromColumn {
        family: family(),
        qualifier: qualifier(),
        start_timestamp_micros,
        end_timestamp_micros,
    };
    let sum =
        |input| Aggregate { family: family(), qualifier: qualifier(), timestamp_micros: 0, input };
    vec![
        cell("f", "q", "é"),
        cell("f", "", ""),
        delete(1_000, Some(2_000)),
        delete(0, None),
        Mutation::DeleteFromFamily { family: family() },
        Mutation::DeleteFromRow,
        Mutation::AddToCell(sum(AggregateInput::Int(-2))),
        Mutation::MergeToCell(sum(AggregateInput::Bytes("sketch".into()))),
    ]
}

fn select(server: &Server, columns: &[&str]) -> Value {
    let values = |row: &Value| Value::from_iter(columns.iter().map(|name| row[name].clone()));
    server.rows().iter().map(values).collect()
}

#[test]
fn every_kind_of_mutation_is_a_row_in_the_templates_table() {
    let scene = Scene::new();
    let server = Server::with(&scene, Stored::of_template(&[]));
    let commit = scene.table.write("a", every_mutation()).as_micros();
    scene.succeeds(&server.flags(""));
    assert_eq!(
        select(&server, &CELL),
        json!([
            ["SET_CELL", "f", "q", 1000, "é", null, null],
            ["SET_CELL", "f", "", 1000, "", null, null],
            ["DELETE_CELLS", "f", "q", null, null, 1000, 2000],
            ["DELETE_CELLS", "f", "q", null, null, 0, null],
            ["DELETE_FAMILY", "f", null, null, null, null, null],
            ["DELETE_ROW", "", null, null, null, null, null],
            ["ADD_TO_CELL", "f", "q", 0, "-2", null, null],
            ["MERGE_TO_CELL", "f", "q", 0, "sketch", null, null],
        ])
    );
    let shared = ["row_key", "commit_timestamp", "is_gc", "big_query_commit_timestamp"];
    assert_eq!(select(&server, &shared), json!(vec![json!(["a", commit, false, "default"]); 8]));
    assert!(server.service().creations.is_empty());
}

#[test]
fn a_row_says_where_its_change_came_from() {
    let scene = Scene::new();
    let server = Server::with(&scene, Stored::of_template(&[]));
    let time = scene.table.now().as_micros();
    let commit = Timestamp::from_nanos(time * 1_000 + 999);
    let mut replicated = Change::new("a", commit, vec![cell("f", "q", "1")]);
    (replicated.source_cluster_id, replicated.tiebreaker) = ("west".to_owned(), -7);
    let mut collected = Change::new("a", commit, vec![every_mutation().remove(2)]);
    collected.kind = ChangeKind::GarbageCollection;
    scene.table.append(replicated);
    scene.table.append(collected);
    scene.table.now();
    scene.succeeds(&server.flags(""));
    let columns = [
        "commit_timestamp",
        "is_gc",
        "source_instance",
        "source_cluster",
        "source_table",
        "tiebreaker",
    ];
    assert_eq!(
        select(&server, &columns),
        json!([[time, false, "main", "west", "orders", -7], [time, true, "main", "", "orders", 0]])
    );
}

#[test]
fn the_options_that_the_template_had_are_read_from_its_table() {
    let scene = Scene::new();
    let table = Stored::of_template(&[
        ("row_key STRING", "Row_Key BYTES"),
        ("value STRING", "value BYTES"),
        (" timestamp TIMESTAMP", " timestamp INT64"),
        ("is_gc BOOL REQUIRED", "note STRING NULLABLE, batch STRING REQUIRED 'x'"),
        (" CURRENT_TIMESTAMP", ""),
    ]);
    let server = Server::with(&scene, table);
    let (family, qualifier, value) = ("f".to_owned(), "q".into(), b"\0\xff"[..].into());
    let late = Mutation::SetCell { family, qualifier, timestamp_micros: i64::MAX, value };
    let commit = scene.table.write(&b"\x80"[..], vec![late, every_mutation().remove(6)]);
    scene.succeeds(&server.flags(""));
    assert_eq!(
        select(&server, &["row_key", "timestamp", "value", "is_gc", "batch"]),
        json!([
            [r"b'\x80'", i64::MAX, r"b'\x00\xff'", null, "default"],
            [r"b'\x80'", 0, r"b'\xff\xff\xff\xff\xff\xff\xff\xfe'", null, "default"],
        ])
    );
    // Without a default, the column has the worker's time.
    let written = server.column("big_query_commit_timestamp")[0].as_i64().unwrap();
    assert!((written - commit.as_micros()).abs() < DAY);
}

#[test]
fn bytes_that_are_no_text_are_replaced_only_on_request() {
    let scene = Scene::new();
    let server = Server::with(&scene, Stored::of_template(&[]));
    scene.set(&b"k\xff"[..], &b"\xe9!"[..]);
    let log = scene.fails(&server.flags(""), r#"row "k\xff": its row_key is not UTF-8"#);
    assert!(log.contains("--bigquery-text"), "{log}");
    scene.succeeds(&server.flags("--bigquery-text utf8-lossy"));
    scene.succeeds(&server.flags("--bigquery-text latin1 --name other"));
    assert_eq!(
        select(&server, &["row_key", "value"]),
        json!([["k\u{fffd}", "\u{fffd}!"], ["kÿ", "é!"]])
    );
}

#[test]
fn filters_apply_and_a_stripped_value_is_null() {
    let scene = Scene::new();
    let server = Server::with(&scene, Stored::of_template(&[]));
    scene.table.write("a", vec![cell("f", "q", "1"), cell("g", "q", "2")]);
    scene.succeeds(&server.flags("--family g --strip-values"));
    assert_eq!(select(&server, &["column_family", "value"]), json!([["g", null]]));
}

#[test]
fn a_whole_row_is_its_delete_and_its_cells() {
    let mut scene = Scene::new();
    scene.table.keep_rows();
    scene.set("old", "1");
    scene.start = scene.table.now();
    let server = Server::start(&scene);
    let flags = server.flags("--backfill --rows");
    scene.succeeds(&flags);
    let commit = scene.table.write("old", vec![cell("f", "r", "2")]).as_micros();
    scene.succeeds(&flags);
    let start = scene.start.as_micros();
    assert_eq!(
        select(&server, &["mod_type", "value", "commit_timestamp"]),
        json!([
            ["DELETE_ROW", null, start],
            ["SET_CELL", "1", start],
            ["DELETE_ROW", null, commit],
            ["SET_CELL", "1", commit],
            ["SET_CELL", "2", commit],
        ])
    );
}

#[test]
fn a_backfill_that_is_added_later_gets_a_time_that_a_partition_can_have() {
    let scene = Scene::new();
    scene.table.keep_rows();
    scene.set("a", "1");
    let server = Server::start(&scene);
    scene.succeeds(&server.flags("--bigquery-partition-expiry 30days"));
    let flags = server.flags("--backfill --reconfigure --dead-letter dead");
    scene.fails(&flags, "take the expiry off the table");
    assert_eq!(scene.read("dead").len(), 0);

    let created: i64 = {
        let mut service = server.service();
        let resource = &mut service.table.as_mut().unwrap().resource;
        resource["timePartitioning"]["expirationMs"].take();
        resource["creationTime"].as_str().unwrap().parse().unwrap()
    };
    scene.succeeds(&flags);
    assert_eq!(server.column("commit_timestamp")[1..], [created * 1_000 - 8 * DAY; 2]);
}
