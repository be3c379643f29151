//! `--backfill`, `--rows` and `--format row-json` on standard output, `status`, and the demo.

use braidstream::Mutation;
use serde_json::{Value, json};

use crate::process::wait_until;
use crate::site::{Site, add, set};

#[test]
fn a_backfill_has_every_version_and_a_row_shows_what_a_delete_uncovers() {
    let site = Site::new();
    site.table.write("ann", vec![set("cf:age", 1_000, "30"), set("cf:age", 2_000, "31")]);
    site.start("tail --backfill --rows --end-time now").succeeds();
    let (family, qualifier) = ("cf".into(), "age".into());
    let newest = Mutation::DeleteFromColumn {
        family,
        qualifier,
        start_timestamp_micros: 2_000,
        end_timestamp_micros: None,
    };
    site.table.write("ann", vec![newest]);
    site.until_now("--rows").fails_with("+backfill");
    site.until_now("--backfill --rows").succeeds();

    let cell = |time, age| json!({"op": "set_cell", "family": "cf", "qualifier": "age", "timestamp_micros": time, "value": age});
    let delete = json!({"op": "delete_from_row"});
    let lines =
        site.lines().into_iter().map(|it| json!([it["row_key"], it["type"], it["mutations"]]));
    assert_eq!(
        Value::from_iter(lines),
        json!([
            ["ann", "BACKFILL", [delete, cell(2_000, "31"), cell(1_000, "30")]],
            ["ann", "ROW", [delete, cell(1_000, "30")]],
        ])
    );
}

#[test]
fn a_reconfigured_backfill_warns_if_it_does_not_scan_again() {
    const WARNING: &str = "not delivered again";
    let site = Site::new();
    site.table.write("ann", vec![set("cf:age", 0, "30")]);
    site.start("tail --backfill --end-time now").succeeds();
    let log = site.until_now("--backfill --rows --reconfigure").succeeds();
    assert!(log.contains(WARNING), "{log}");
    assert_eq!(site.lines().len(), 1);

    site.map(&["cf:age=age int"]);
    let typed = "--backfill --format row-json --columns-file columns --reconfigure";
    let log = site.until_now(typed).succeeds();
    assert!(!log.contains(WARNING), "{log}");
    assert_eq!(site.lines().len(), 2);
}

#[test]
fn a_slow_backfill_shows_its_progress_is_no_stall_and_resumes_where_it_stopped() {
    const ROWS: usize = 6_000;
    let site = Site::new();
    (0..ROWS)
        .for_each(|row| _ = site.table.write(format!("{row:04}"), vec![set("cf:a", 0, "value")]));
    let worker = site.start("tail --backfill --backfill-rate 500 --stall-after 2s");
    let status =
        site.await_status("--name NAME", |it| it["backfill"]["fraction"].as_f64() > Some(0.3));
    assert!(status["backfill"]["seconds_left"].as_u64() > Some(1), "{status}");
    let text = site.command("status --name NAME").output().unwrap().stdout;
    assert!(String::from_utf8(text).unwrap().contains("% scanned, 1 range to go, about "));
    let log = worker.stop();
    assert!(!log.contains("stall") && site.lines().len() < ROWS, "{log}");

    site.table.split("3");
    site.until_now("--backfill").succeeds();
    let keys =
        site.lines().into_iter().map(|line| line["row_key"].as_str().unwrap().parse().unwrap());
    assert_eq!(Vec::<usize>::from_iter(keys), Vec::from_iter(0..ROWS));
    site.await_status("--name NAME", |status| status["backfill"].is_null());
}

#[test]
fn a_backfill_has_ended_even_if_the_stream_brings_no_token_before_the_end_time() {
    let site = Site::new();
    let now = site.table.now();
    site.table.write("late", vec![set("cf:a", 0, "")]);
    site.start(&format!("tail --backfill --start-time {now} --end-time {now}")).succeeds();
    assert_eq!(site.await_status("--name NAME", |_| true)["backfill"], Value::Null);
}

#[test]
fn row_json_has_one_object_for_each_row_whose_columns_have_changed() {
    let site = Site::new();
    site.map(&["cf:age=age int", "sums:n=visits bigint big-endian"]);
    site.table.write("ann", vec![set("cf:age", 0, "30"), add(2)]);
    site.table.write("unmapped", vec![set("cf:other", 0, "")]);
    let worker = site.start("tail --backfill --format row-json --columns-file columns");
    for (count, mutation) in (1..).zip([add(3), Mutation::DeleteFromRow, set("cf:age", 0, "old")]) {
        wait_until("the last line is there", || site.lines().len() == count);
        site.table.write("unmapped", vec![set("cf:other", 0, "")]);
        site.table.write("ann", vec![mutation]);
    }
    worker.fails_with("the sink failed: a cell of row \"ann\" does not fit 'cf:age=age int'");
    site.until_now("--backfill --format row-json --columns-file columns --on-bad-value null")
        .succeeds();
    let row = |age: Value, visits: Value, gone| json!({"row_key": "ann", "age": age, "visits": visits, "__deleted": gone});
    let null = || Value::Null;
    let expected = [
        row(30.into(), 2.into(), false),
        row(30.into(), 5.into(), false),
        row(null(), null(), true),
        row(null(), null(), false),
    ];
    assert_eq!(site.lines(), expected);
}

#[test]
fn flags_that_contradict_each_other_are_refused() {
    const FILTERED: &str = "a filter leaves out the cell of 'cf:age=age int'";
    let site = Site::new();
    site.map(&["cf:age=age int"]);
    for (flags, message) in [
        ("--format debezium", "--format debezium needs a --column"),
        ("--format row-json --columns-file absent", "cannot read absent"),
        ("--format row-json --columns-file columns --strip-values", "leave out --strip-values"),
        ("--format row-json --columns-file columns --family other", FILTERED),
        ("--format debezium --columns-file columns --ignore-qualifier age", FILTERED),
        ("--rows --skip-gc", "leave out --skip-gc"),
        ("--replica-table t --columns-file columns", "--replica-table needs --to postgres://"),
    ] {
        site.until_now(flags).fails_with(message);
    }
}

#[test]
fn the_demo_finds_its_copy_equal() {
    let output = Site::new().command("demo copy").output().unwrap();
    let [story, log] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success() && story.contains("kill -9 worker A"), "{story}{log}");
}
