//! Every kind of change in every format, as DuckDB, pyarrow and fastavro read it.

use braidstream::{Aggregate, AggregateInput, Change, ChangeKind, Mutation, Timestamp};
use serde_json::{Value, json};

use crate::readers::{files, pick, read};
use crate::scene::{Scene, Worker, cell};

const COMMIT: i64 = 1_772_359_140_000_123;

/// A change with every kind of mutation, and a collection. Both were replicated late.
fn scene() -> Scene {
    let scene = Scene::new();
    let (family, qualifier) = (|| "f".to_owned(), || "q".into());
    let delete = |end_timestamp_micros| Mutation::DeleteFromColumn {
        family: family(),
        qualifier: qualifier(),
        start_timestamp_micros: 1,
        end_timestamp_micros,
    };
    let sum =
        |input| Aggregate { family: family(), qualifier: qualifier(), timestamp_micros: 2, input };
    let mutations = vec![
        cell("f", "q", &b"\xff\0"[..]),
        cell("f", "", ""),
        delete(None),
        Mutation::DeleteFromFamily { family: family() },
        Mutation::DeleteFromRow,
        Mutation::AddToCell(sum(AggregateInput::Int(-7))),
        Mutation::MergeToCell(sum(AggregateInput::Bytes("sketch".into()))),
    ];
    let mut change = Change::new(&b"k\xfe"[..], Timestamp::from_micros(COMMIT), mutations);
    (change.source_cluster_id, change.tiebreaker) = ("c1".into(), 3);
    scene.table.append(change);
    let mut collection = Change::new("g", Timestamp::from_micros(COMMIT), vec![delete(Some(5))]);
    collection.kind = ChangeKind::GarbageCollection;
    scene.table.append(collection);
    scene
}

/// What each reader of this format finds.
fn readings(scene: &Scene, format: &str) -> Vec<Vec<Value>> {
    match format {
        "avro" => vec![read(scene, &["avro", "out"])],
        _ => vec![
            read(scene, &["pyarrow", "out"]),
            read(scene, &["duckdb", "FROM 'out/*/*/*.parquet' ORDER BY __generation, __sequence"]),
        ],
    }
}

#[test]
#[ignore = "needs the readers"]
fn avro_and_parquet_hold_every_kind_of_mutation() {
    for format in ["avro", "parquet"] {
        let scene = scene();
        scene.succeeds(&format!("--to dir:out --file-format {format}"));
        for records in readings(&scene, format) {
            let columns = "mutation op family qualifier timestamp_micros start_timestamp_micros \
                end_timestamp_micros value input __sequence";
            assert_eq!(
                pick(&records, columns),
                json!([
                    [0, "set_cell", "f", "q", 1000, null, null, "ÿ\0", null, 0],
                    [1, "set_cell", "f", "", 1000, null, null, "", null, 1],
                    [2, "delete_from_column", "f", "q", null, 1, null, null, null, 2],
                    [3, "delete_from_family", "f", null, null, null, null, null, null, 3],
                    [4, "delete_from_row", null, null, null, null, null, null, null, 4],
                    [5, "add_to_cell", "f", "q", 2, null, null, null, -7, 5],
                    [6, "merge_to_cell", "f", "q", 2, null, null, "sketch", null, 6],
                    [0, "delete_from_column", "f", "q", null, 1, 5, null, null, 7],
                ])
            );
            let time = "2026-03-01 09:59:00.000123+00:00";
            assert_eq!(
                pick(&records[6..], "row_key type source_cluster_id commit_timestamp tiebreaker"),
                json!([["kþ", "USER", "c1", time, 3], ["g", "GARBAGE_COLLECTION", "", time, 0]])
            );
        }
    }
}

#[test]
#[ignore = "needs the readers"]
fn filters_apply_and_folders_become_columns() {
    let scene = scene();
    scene.succeeds("--to dir:out --file-format parquet --strip-values --skip-gc");
    let records = read(&scene, &["pyarrow", "out"]);
    assert_eq!(
        pick(&records, "dt hr value input"),
        json!(vec![json!(["2026-03-01", 9, null, null]); 7])
    );

    scene.succeeds("--to dir:lines --name lines");
    let query = "SELECT dt, hr::int AS hr, len(mutations) AS n FROM 'lines/*/*/*.jsonl'";
    assert_eq!(
        pick(&read(&scene, &["duckdb", query]), "dt hr n"),
        json!([["2026-03-01", 9, 7], ["2026-03-01", 9, 1]])
    );
}

#[test]
#[ignore = "needs the readers"]
fn typed_columns_keep_their_types_and_a_row_that_is_gone_says_so() {
    let cells = [
        ("boolean", "true", json!(true)),
        ("tinyint", "-8", json!(-8)),
        ("bigint", "9007199254740993", json!(9_007_199_254_740_993_i64)),
        ("float", "1.5", json!(1.5)),
        ("double", "0.1", json!(0.1)),
        ("decimal(5,2)", "-1.28", json!("-1.28")),
        ("decimal(38,1)", "12345678901234567890123.5", json!("12345678901234567890123.5")),
        ("varchar(3)", "é\"", json!("é\"")),
        ("binary", "\0", json!("\0")),
        ("date", "1969-12-30", json!("1969-12-30")),
        ("timestamp", "9999-01-01 00:00:01.5", json!("9999-01-01 00:00:01.500000")),
        (
            "timestamp with local time zone",
            "2026-01-01T02:00:00+02:00",
            json!("2026-01-01 00:00:00+00:00"),
        ),
        ("map<string,array<int>>", r#"{"a": [1, null]}"#, json!(r#"{"a":[1,null]}"#)),
    ];
    let names = Vec::from_iter((0..cells.len()).map(|place| &*format!("c{place}").leak()));
    for format in ["avro", "parquet"] {
        let mut scene = Scene::new();
        scene.table.keep_rows();
        let row = names.iter().zip(&cells).map(|(name, (_, text, _))| cell("f", name, *text));
        scene.table.write("full", row.collect());
        scene.start = scene.table.now();
        scene.table.write("gone", vec![Mutation::DeleteFromRow]);

        let flags = format!("--to dir:out --file-format {format} --format row-json --backfill");
        let mut command = scene.until_now(&flags);
        let column =
            |(name, (kind, ..)): (_, &(_, _, _))| format!("--column=f:{name}={name} {kind}");
        Worker::start(command.args(names.iter().zip(&cells).map(column))).ends_with(0);

        for records in readings(&scene, format) {
            assert_eq!(
                pick(&records, "row_key __type __deleted"),
                json!([["full", "BACKFILL", false], ["gone", "ROW", true]])
            );
            let (full, gone) = (cells.clone().map(|(.., value)| value), vec![(); cells.len()]);
            assert_eq!(pick(&records, &names.join(" ")), json!([full, gone]));
        }
    }
}

#[test]
fn a_time_that_a_file_would_round_is_a_bad_value() {
    let scene = Scene::new();
    scene.table.keep_rows();
    scene.set("a", "2026-01-01 00:00:00.000000001");
    let mut command = scene.until_now("--to dir:out --file-format parquet --format row-json");
    let log = Worker::start(command.arg("--column=f:q=t timestamp")).ends_with(1).log();
    assert!(log.contains("row \"a\"") && log.contains("to the microsecond"), "{log}");
}

#[test]
fn json_lines_take_every_format() {
    let scene = Scene::new();
    scene.table.keep_rows();
    scene.set("a", "7");
    for (format, member, expected) in [
        ("json", "/mutations/1/value", json!("7")),
        ("template-json", "/value", json!("7")),
        ("row-json", "/n", json!(7)),
        ("debezium", "/payload/after/n", json!(7)),
    ] {
        let flags = format!("--to dir:out --name {format} --format {format} --rows");
        Worker::start(scene.until_now(&flags).arg("--column=f:q=n int")).ends_with(0);
        let line = files(&scene).concat().pop().unwrap();
        assert_eq!(line.pointer(member), Some(&expected), "{line}");
        assert!(line["__generation"].is_u64() && line["__sequence"].is_u64(), "{line}");
        std::fs::remove_dir_all(scene.path("out")).unwrap();
    }
}

const TEMPLATE_CELLS: &str =
    "modType columnFamily column timestamp timestampFrom timestampTo value";

#[test]
#[ignore = "needs the readers"]
fn a_reader_with_the_templates_schema_reads_every_record() {
    let scene = scene();
    let log = scene.succeeds("--to dir:out --file-format template-avro").log();
    assert!(log.contains("no modType for delete_from_row"), "{log}");

    let symbols = ["SET_CELL", "DELETE_FAMILY", "DELETE_CELLS", "UNKNOWN"];
    let kinds = json!({
        "rowKey": "bytes", "modType": { "type": "enum", "name": "ModType", "symbols": symbols },
        "isGC": "boolean", "tieBreaker": "int", "columnFamily": "string",
        "commitTimestamp": "long", "lowWatermark": "long",
        "column": ["null", "bytes"], "value": ["null", "bytes"], "timestamp": ["null", "long"],
        "timestampFrom": ["null", "long"], "timestampTo": ["null", "long"],
    });
    let fields = kinds.as_object().unwrap().iter();
    let schema = json!({
        "type": "record", "name": "com.google.cloud.teleport.bigtable.ChangelogEntry",
        "fields": Value::from_iter(fields.map(|(name, kind)| json!({ "name": name, "type": kind }))),
    });
    let records = read(&scene, &["avro", "out", &schema.to_string()]);
    assert_eq!(
        pick(&records, TEMPLATE_CELLS),
        json!([
            ["SET_CELL", "f", "q", 1000, null, null, "ÿ\0"],
            ["SET_CELL", "f", "", 1000, null, null, ""],
            ["DELETE_CELLS", "f", "q", null, 1, 0, null],
            ["DELETE_FAMILY", "f", null, null, null, null, null],
            ["UNKNOWN", "", null, null, null, null, null],
            ["UNKNOWN", "f", "q", 2, null, null, null],
            ["UNKNOWN", "f", "q", 2, null, null, "sketch"],
            ["DELETE_CELLS", "f", "q", null, 1, 5, null],
        ])
    );
    assert_eq!(
        pick(&records[6..], "rowKey isGC tieBreaker commitTimestamp lowWatermark"),
        json!([["kþ", false, 3, COMMIT, 0], ["g", true, 0, COMMIT, 0]])
    );
    assert_eq!(
        pick(&read(&scene, &["avro", "out"])[4..6], "__type __op __input __sequence"),
        json!([["USER", "delete_from_row", null, 4], ["USER", "add_to_cell", -7, 5]])
    );
}

#[test]
fn the_templates_text_has_bare_numbers_and_base64_where_it_is_asked_for_or_needed() {
    let scene = scene();
    scene.succeeds("--to dir:out --file-format template-text --file-base64 qualifiers");
    let mut lines = files(&scene).concat();
    lines[0].as_object_mut().unwrap().remove("__generation").unwrap();
    assert_eq!(
        lines[0],
        json!({"rowKey_base64": "a/4=", "modType": "SET_CELL", "isGC": false, "tieBreaker": 3,
            "columnFamily": "f", "commitTimestamp": COMMIT, "lowWatermark": 0, "column": "cQ==",
            "timestamp": 1000, "value_base64": "/wA=",
            "__type": "USER", "__op": "set_cell", "__sequence": 0})
    );
    assert_eq!(
        pick(&lines[5..], &format!("{TEMPLATE_CELLS} __input rowKey")),
        json!([
            ["UNKNOWN", "f", "cQ==", 2, null, null, null, -7, null],
            ["UNKNOWN", "f", "cQ==", 2, null, null, "sketch", null, null],
            ["DELETE_CELLS", "f", "cQ==", null, 1, 5, null, null, "g"],
        ])
    );
}
