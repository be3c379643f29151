//! The lake with whole rows, and `verify` on it.

use serde_json::json;

use crate::site::{Site, add, set};

const LAKE: &str = "--to acid:db.t --columns-file columns";
const CONSUMER: &str = "--store sqlite:positions.db --name lake";

fn site() -> Site {
    let site = Site::new();
    site.map(&["cf:age=age int", "sums:n=visits bigint big-endian"]);
    for key in ["ann", "bob", "cy"] {
        site.table.write(key, vec![set("cf:age", 1_000, "30"), add(2)]);
    }
    site
}

#[test]
fn a_changed_a_missing_and_an_extra_row_are_found_and_mended() {
    let (site, both) = (site(), format!("{LAKE} {CONSUMER}"));
    assert!(site.verify(LAKE, 2, json!([])).contains("there is no table"));
    site.until_now(&format!("--backfill {both}")).succeeds();
    site.verify(&both, 0, json!([]));

    let rows = "row_key,age,visits,__deleted\nann,31,2,false\nbob,30,2,true\nzed,1,,false\n";
    std::fs::write(site.folder.path().join("rows.csv"), rows).unwrap();
    let (code, _, log) = site.run("acid merge db.t rows.csv --key row_key");
    assert_eq!(code, 0, "{log}");
    let differences = json!([
        {"row_key": "ann", "difference": "changed", "column": "age", "bigtable": "30", "copy": "31"},
        {"row_key": "bob", "difference": "missing"},
        {"row_key": "zed", "difference": "extra"},
    ]);
    site.verify(&both, 1, differences.clone());
    site.verify(&format!("{LAKE} --repair"), 1, differences);
    site.verify(&both, 0, json!([]));
}

#[test]
fn a_write_that_a_stopped_consumer_has_yet_to_deliver_is_no_difference() {
    let (site, both) = (site(), format!("{LAKE} {CONSUMER}"));
    site.until_now(&format!("--backfill {both}")).succeeds();
    site.table.write("ann", vec![add(1)]);
    let log = site.verify(&both, 2, json!([]));
    assert!(log.contains("not yet delivered") && !log.contains("anew"), "{log}");
    let lag = json!({"row_key": "ann", "difference": "changed", "column": "visits", "bigtable": "3", "copy": "2"});
    site.verify(LAKE, 1, json!([lag]));

    site.until_now("--store sqlite:positions.db --name other").succeeds();
    let other =
        site.verify(&format!("{LAKE} --store sqlite:positions.db --name other"), 2, json!([]));
    assert!(other.contains("consumer \"other\" copies"), "{other}");
}

#[test]
fn the_consumer_of_another_copy_with_the_same_columns_is_refused() {
    let (site, other) = (site(), "--store sqlite:positions.db --name other");
    site.until_now(&format!("--backfill {LAKE} {CONSUMER}")).succeeds();
    site.until_now(&format!("--backfill {} {other}", LAKE.replace("db.t", "db.t2"))).succeeds();
    let log = site.verify(&format!("{LAKE} {other}"), 2, json!([]));
    assert!(log.contains("keeps another copy"), "{log}");
}

#[test]
fn nothing_is_reported_on_a_correct_copy_under_load() {
    let (site, both) = (site(), format!("{LAKE} {CONSUMER}"));
    let (_load, worker) = (site.load(), site.start(&format!("tail --backfill {both}")));
    worker.await_log("joined");
    site.verify(&both, 0, json!([]));
}
