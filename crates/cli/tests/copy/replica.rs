//! The replica table in a real Postgres, and `verify` on it.

use braidstream::{Change, ChangeKind, Mutation};
use serde_json::json;

use crate::process::wait_until;
use crate::site::{Site, add, set, sql};

pub(crate) const REPLICA: &str = "--to POSTGRES --replica-table NAME --columns-file columns --store sqlite:replica.db --name replica";

/// A type, a cell, and the value as Postgres prints it.
pub(crate) const TYPED: [(&str, &[u8], &str); 15] = [
    ("boolean", b"TRUE", "t"),
    ("tinyint", b"-7", "-7"),
    ("int big-endian", b"\xff\xff\xff\xfe", "-2"),
    ("bigint", b"9007199254740993", "9007199254740993"),
    ("float", b"0.1", "0.1"),
    ("double", b"1e-300", "1e-300"),
    ("decimal(20,2)", b"-123456789012345678.5", "-123456789012345678.50"),
    ("string", "it's \"é\" \\ {,}".as_bytes(), "it's \"é\" \\ {,}"),
    ("varchar(4)", b"NULL", "NULL"),
    ("binary", b"\0\xff", "\\x00ff"),
    ("date", b"1969-12-31", "1969-12-31"),
    ("timestamp", b"2024-03-01T10:00:00.000001", "2024-03-01 10:00:00.000001"),
    ("timestamp with local time zone", b"2024-03-01 10:00:00+01", "2024-03-01 09:00:00+00"),
    ("array<int>", b"[1,null]", "[1, null]"),
    ("map<string,double>", br#"{"bb":1.5,"a":2}"#, r#"{"a": 2.0, "bb": 1.5}"#),
];

/// Maps a column of each type, and gives the mutations that fill them and the row as it is printed.
pub(crate) fn every_type(site: &Site) -> (Vec<Mutation>, String) {
    let mappings = (0..).zip(TYPED).map(|(at, (kind, ..))| format!("cf:{at}=c{at} {kind}"));
    site.map(&[&Vec::from_iter(mappings).join("\n")]);
    let cells = (0..).zip(TYPED).map(|(at, (_, cell, _))| set(&format!("cf:{at}"), 0, cell));
    (cells.collect(), TYPED.map(|(.., printed)| printed).join("|"))
}

pub(crate) fn rows(site: &Site) -> String {
    sql(&format!("SET TimeZone = 'UTC'; SELECT * FROM {} ORDER BY row_key", site.name))
}

#[test]
#[ignore = "needs Postgres"]
fn every_type_and_binary_keys_arrive_and_verify() {
    let (site, flags) = (Site::new(), format!("{REPLICA} --row-key-type binary"));
    let (cells, printed) = every_type(&site);
    site.table.write(&b"\xff\0"[..], cells);
    site.table.write("gone", vec![set("cf:0", 0, "f")]);
    site.until_now(&format!("--backfill {flags}")).succeeds();
    site.table.write("gone", vec![Mutation::DeleteFromRow, set("cf:unmapped", 0, "")]);
    site.until_now(&format!("--backfill {flags}")).succeeds();
    assert_eq!(rows(&site), format!("\\xff00|{printed}"));
    site.verify(&flags, 0, json!([]));

    sql(&format!("UPDATE {} SET c14 = '[]'", site.name));
    let changed = json!({"row_key_base64": "/wA=", "difference": "changed", "column": "c14", "bigtable": r#"{"a":2.0,"bb":1.5}"#, "copy": r#""[]""#});
    site.verify(&flags, 1, json!([changed]));
}

#[test]
#[ignore = "needs Postgres"]
fn a_value_that_postgres_cannot_hold_follows_the_rule_for_bad_values() {
    let (site, flags) = (Site::new(), format!("--backfill {REPLICA}"));
    site.map(&["cf:a=select string"]);
    site.table.write("k", vec![set("cf:a", 0, "a\0b")]);
    site.until_now(&flags).fails_with("cannot hold a NUL");
    site.until_now(&format!("{flags} --on-bad-value null")).succeeds();
    assert_eq!(rows(&site), "k|");
    site.verify(&format!("{REPLICA} --on-bad-value null"), 0, json!([]));

    site.map(&["cf:a=select int"]);
    site.until_now(&format!("{flags} --reconfigure")).fails_with("has the type text, not integer");
}

#[test]
#[ignore = "needs Postgres"]
fn a_key_that_postgres_cannot_hold_is_named_with_the_way_out() {
    let (site, flags) = (Site::new(), format!("--backfill {REPLICA}"));
    let mut random = fastrand::Rng::with_seed(1);
    let [fitting, long] =
        [2_692, 2_693].map(|length| String::from_iter((0..length).map(|_| random.alphanumeric())));
    site.map(&["cf:a=a string"]);
    for key in [&fitting, &long] {
        site.table.write(key.clone(), vec![set("cf:a", 0, "1")]);
    }
    site.until_now(&flags).fails_with(&format!("row \"{long}\" has 2693 bytes"));
    site.table.write(long, vec![Mutation::DeleteFromRow]);
    site.until_now(&flags).succeeds();
    assert_eq!(rows(&site), format!("{fitting}|1"));

    site.table.write(&b"\xff"[..], vec![set("cf:a", 0, "2")]);
    site.until_now(&flags).fails_with("--row-key-type binary");
    let binary = format!("{flags} --row-key-type binary --reconfigure");
    site.until_now(&binary).fails_with("drop the table");
    sql(&format!("DROP TABLE {}", site.name));
    site.until_now(&binary).succeeds();
    assert_eq!(rows(&site).lines().count(), 2);
}

#[test]
#[ignore = "needs Postgres"]
fn garbage_collection_takes_old_versions_and_at_last_the_row() {
    let (site, flags) = (Site::new(), format!("--backfill {REPLICA}"));
    site.map(&["cf:age=age int"]);
    site.table.write("ann", vec![set("cf:age", 1_000, "1"), set("cf:age", 2_000, "2")]);
    site.until_now(&flags).succeeds();
    for (end, left) in [(2_000, "ann|2"), (3_000, "")] {
        let old = Mutation::DeleteFromColumn {
            family: "cf".into(),
            qualifier: "age".into(),
            start_timestamp_micros: 0,
            end_timestamp_micros: Some(end),
        };
        let mut collection = Change::new("ann", site.table.now(), vec![old]);
        collection.kind = ChangeKind::GarbageCollection;
        site.table.append(collection);
        site.until_now(&flags).succeeds();
        assert_eq!(rows(&site), left);
    }
}

#[test]
#[ignore = "needs Postgres"]
fn a_column_that_is_added_later_is_filled() {
    let (site, flags) = (Site::new(), format!("--backfill {REPLICA}"));
    site.table.write("ann", vec![set("cf:age", 0, "30"), add(2)]);
    site.table.write("bob", vec![add(5)]);
    site.table.write("cy", vec![set("cf:age", 0, "1")]);
    site.map(&["cf:age=age int"]);
    site.until_now(&flags).succeeds();
    assert_eq!(rows(&site), "ann|30\ncy|1");

    // Only the stream tells of this, so the consumer must have kept its place.
    site.table.write("cy", vec![Mutation::DeleteFromRow]);
    site.map(&["cf:age=age int", "sums:n=visits bigint big-endian"]);
    site.until_now(&flags).fails_with("+columns=");
    let worker = site.start(&format!("tail {flags} --reconfigure"));
    worker.await_log("joined");
    site.verify(REPLICA, 0, json!([]));
    wait_until("the delete has arrived", || rows(&site) == "ann|30|2\nbob||5");
}

#[test]
#[ignore = "needs Postgres"]
fn a_repair_with_fewer_columns_than_the_consumer_maps_is_refused() {
    let site = Site::new();
    site.map(&["cf:name=name string", "cf:age=age int"]);
    site.table.write("ann", vec![set("cf:name", 0, "Ann")]);
    site.until_now(&format!("--backfill {REPLICA}")).succeeds();

    site.map(&["cf:age=age int"]);
    let alone = "--to POSTGRES --replica-table NAME --columns-file columns";
    for (flags, cause) in [(alone, "--store or --name"), (REPLICA, "columns that it runs with")] {
        let log = site.verify(&format!("{flags} --repair"), 2, json!([]));
        assert!(log.contains(cause), "{log}");
    }
    assert_eq!(rows(&site), "ann|Ann|");
}

#[test]
#[ignore = "needs Postgres"]
fn a_deposed_worker_cannot_write_its_stale_row() {
    let (site, flags) = (Site::new(), format!("tail --backfill --lease 2s {REPLICA}"));
    site.map(&["cf:age=age int"]);
    site.table.write("ann", vec![set("cf:age", 0, "1")]);
    let deposed = site.start(&flags);
    deposed.await_log("joined");
    wait_until("the row is there", || rows(&site) == "ann|1");

    // The trigger holds the worker's transaction open, with the 2 in it, until it is paused.
    let name = &site.name;
    sql(&format!(
        "CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS \
         $$BEGIN PERFORM pg_sleep(2); RETURN NEW; END$$; \
         CREATE TRIGGER slow BEFORE UPDATE ON {name} FOR EACH ROW WHEN (NEW.age = 2) EXECUTE FUNCTION {name}()"
    ));
    site.table.write("ann", vec![set("cf:age", 0, "2")]);
    let sleeps = format!(
        "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND query LIKE '%{name}%'"
    );
    wait_until("it writes", || !sql(&sleeps).is_empty());
    deposed.signal("STOP");
    site.table.write("ann", vec![set("cf:age", 0, "3")]);
    let successor = site.start(&flags);
    wait_until("the successor has written", || rows(&site) == "ann|3");
    deposed.signal("CONT");
    wait_until("it has joined again", || deposed.log().matches("joined").count() == 2);
    assert_eq!(rows(&site), "ann|3");
    successor.stop();
}

#[test]
#[ignore = "needs Postgres"]
fn under_load_only_the_real_difference_is_reported_and_mended() {
    let site = Site::new();
    site.map(&["cf:age=age int", "sums:n=visits bigint big-endian"]);
    site.table.write("quiet", vec![set("cf:age", 0, "30")]);
    let (load, worker) = (site.load(), site.start(&format!("tail --backfill {REPLICA}")));
    worker.await_log("joined");
    site.verify(REPLICA, 0, json!([]));

    sql(&format!("DELETE FROM {} WHERE row_key = 'quiet'", site.name));
    site.verify(
        &format!("{REPLICA} --repair"),
        1,
        json!([{"row_key": "quiet", "difference": "missing"}]),
    );
    drop(load);
    site.verify(REPLICA, 0, json!([]));
}

#[test]
#[ignore = "needs Postgres"]
fn one_changed_one_missing_and_one_extra_row_are_found_among_a_million() {
    let site = Site::new();
    site.map(&["cf:age=age int"]);
    for row in 0..1_000_000 {
        site.table.write(format!("{row:06}"), vec![set("cf:age", 0, (row % 100).to_string())]);
    }
    // A debug build would take long to backfill it.
    sql(&format!(
        "CREATE TABLE {0} (row_key text COLLATE \"C\" PRIMARY KEY, age int); \
         INSERT INTO {0} SELECT to_char(n, 'FM000000'), n % 100 FROM generate_series(0, 999999) n; \
         UPDATE {0} SET age = 0 WHERE row_key = '123456'; DELETE FROM {0} WHERE row_key = '500000'; \
         INSERT INTO {0} VALUES ('999999x', 1)",
        site.name
    ));
    let differences = json!([
        {"row_key": "123456", "difference": "changed", "column": "age", "bigtable": "56", "copy": "0"},
        {"row_key": "500000", "difference": "missing"},
        {"row_key": "999999x", "difference": "extra"},
    ]);
    let log =
        site.verify("--to POSTGRES --replica-table NAME --columns-file columns", 1, differences);
    assert!(log.contains("rows=1000000"), "{log}");
}
