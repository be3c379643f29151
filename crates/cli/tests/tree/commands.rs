//! What needs only files and SQLite.

use std::io::Write;

use serde_json::{Value as Json, json};
use tempfile::tempdir;

use crate::{CLOTHING, CLOTHING_NODES, Running, http, run};

const ROOT: &str = "{\"id\":1,\"label\":\"A\",\"lft\":1,\"rgt\":2}\n";
const WIDENED: &str = "{\"id\":1,\"label\":\"A\",\"lft\":1,\"rgt\":4}\n";
const CHILD: &str = "{\"id\":2,\"label\":\"B\",\"lft\":2,\"rgt\":3}\n";

#[test]
fn check_tells_valid_from_invalid_from_unreadable() {
    let folder = tempdir().unwrap();
    let check = |csv: &str, flags: &str| {
        std::fs::write(folder.path().join("tree.csv"), csv).unwrap();
        run(folder.path(), &format!("check tree.csv {flags}"))
    };
    assert_eq!(check("id,lft,rgt\n1,1,2\n2,3,4", "").success(), "valid: 2 nodes, 2 roots\n");
    check("id,a,b,level\n1,1,2,senior", "--left-column a --right-column b --depth-column none")
        .success();

    let crossing = check("id,lft,rgt\n1,1,6\n2,2,4\nx,3,5", "--json");
    let report: Json = crossing.output.parse().unwrap();
    assert_eq!((crossing.status, &report["valid"]), (1, &json!(false)));
    assert_eq!(
        [&report["nodes"], &report["roots"], &report["faults"][0]["nodes"]],
        [&json!(3), &json!(1), &json!([2, "x"])]
    );

    check("id,name\n1,a", "").failure(2, "--left-column");
    run(folder.path(), "check absent.csv").failure(2, "absent.csv");
    run(folder.path(), "check sqlite:absent.db --table t").failure(2, "absent.db");
    assert!(!folder.path().join("absent.db").exists());
    let log = run(folder.path(), "check oracle://me:hunter2@db/shop").failure(2, "postgres://");
    assert!(!log.contains("hunter2"));
    let log = run(folder.path(), "check mysql://me:hunter2@127.0.0.1").failure(2, "/DATABASE");
    assert!(!log.contains("hunter2"));
}

#[test]
fn add_move_and_remove_edit_a_table() {
    let folder = tempdir().unwrap();
    let run = |arguments: &str| run(folder.path(), arguments);
    for ((label, parent), id) in CLOTHING_NODES.into_iter().zip(1..) {
        let place = parent.map_or("--table kind --create".into(), |id| format!("--parent {id}"));
        assert_eq!(
            run(&format!("add sqlite:shop.db {label} {place}")).success(),
            format!("{id}\n")
        );
    }
    assert_eq!(run("show shop.db").success(), CLOTHING);

    run("move sqlite:shop.db 1 --parent 4").failure(1, "own subtree");
    run("move sqlite:shop.db 4").failure(2, "--parent");
    run("add sqlite:shop.db --set colour=red").failure(1, "no column \"colour\"");
    run("remove sqlite:shop.db 1 --table kinds").failure(1, "among [\"kind\"]");
    run("move sqlite:shop.db 4 --before 2").success();
    assert_eq!(run("remove sqlite:shop.db 3").success(), "removed: 4, renumbered: 1\n");
    let rest = "|1| Clothing |6|\n    ├── |2| Suits |3|\n    └── |4| Men's |5|\n";
    assert_eq!(run("show sqlite:shop.db --table kind").success(), rest);
}

#[test]
fn repair_renumbers_what_check_refuses_and_names_what_it_cannot_mend() {
    let folder = tempdir().unwrap();
    let run = |arguments: &str| run(folder.path(), arguments);
    let database = rusqlite::Connection::open(folder.path().join("shop.db")).unwrap();
    let sql = |sql: &str| database.execute_batch(sql).unwrap();
    sql("CREATE TABLE t (id int PRIMARY KEY, parent_id int, lft int, rgt int);
         INSERT INTO t VALUES (1, NULL, 1, 8), (2, 1, 2, 3), (3, 1, 6, 7)");
    assert_eq!(run("repair shop.db --allow-gaps").success(), "renumbered: 0\n");
    let changes = "node 1: rgt 8 -> 6\nnode 3: lft 6 -> 4, rgt 7 -> 5\n";
    assert_eq!(run("repair shop.db --dry-run").success(), format!("{changes}would renumber: 2\n"));
    assert_eq!(run("check shop.db").status, 1);
    assert_eq!(run("repair sqlite:shop.db").success(), format!("{changes}renumbered: 2\n"));
    run("check shop.db").success();

    sql("UPDATE t SET parent_id = 3 WHERE id = 1; UPDATE t SET parent_id = 9 WHERE id = 2");
    let refused = run("repair shop.db");
    assert_eq!(
        refused.output,
        "  node 2 has parent 9, which does not exist\n  the parents form a cycle: 1 -> 3 -> 1\n"
    );
    refused.failure(1, "nothing was changed");
    run("repair shop.db --parent-column none").failure(1, "needs the parent column");
}

#[test]
fn sync_ends_with_a_file_and_continues_it() {
    let folder = tempdir().unwrap();
    let sync = |lines: &[&str], flags: &str| {
        std::fs::write(folder.path().join("in.jsonl"), lines.concat()).unwrap();
        run(folder.path(), &format!("sync --from in.jsonl --to sqlite:out.db --table t {flags}"))
    };
    sync(&[ROOT, WIDENED], "").failure(0, "no node has 2 to 3");
    assert_eq!(run(folder.path(), "show out.db").success(), "|1| A |2|\n");
    let rest = [ROOT, WIDENED, "oops\n", CHILD];
    sync(&rest, "").failure(1, "offset 2 (line 3)");
    sync(&rest, "--dead-letter dead.jsonl").failure(0, "messages=2");
    assert_eq!(run(folder.path(), "show out.db").success(), "|1| A |4|\n    └── |2| B |3|\n");
}

#[test]
fn a_stall_is_reported_while_another_process_keeps_the_last_tree() {
    let folder = tempdir().unwrap();
    let arguments = "sync --from - --to sqlite:out.db --table t --stall-after 200ms";
    let mut sink = Running::start(folder.path(), &format!("{arguments} --metrics 0"));
    let mut input = sink.child.stdin.take().unwrap();
    input.write_all([ROOT, WIDENED].concat().as_bytes()).unwrap();
    sink.until_printed("last good tree: no node has 2 to 3");
    let printed = sink.printed();
    let address = printed.split("http://").nth(1).unwrap().split('/').next().unwrap();
    let get = |path: &str| http(address, &format!("GET {path}"), "");
    sink.until(|_| get("/readyz").contains(" 503 "));
    assert!(get("/metrics").contains("\nbraidstream_tree_stalled 1\n"));
    assert!(get("/healthz").contains(" 200 "));
    run(folder.path(), arguments).failure(1, "locked by another sink");

    let mut watcher = Running::start(folder.path(), "show sqlite:out.db --watch");
    watcher.until_printed("|1| A |2|");
    input.write_all(CHILD.as_bytes()).unwrap();
    watcher.until_printed("|2| B |3|");
    sink.until(|_| get("/readyz").contains(" 200 "));
    assert!(get("/metrics").contains("\nbraidstream_tree_stalled 0\n"));
    drop(input);
    assert!(sink.child.wait().unwrap().success());
}

#[test]
fn a_mistyped_address_is_not_repeated() {
    let folder = tempdir().unwrap();
    for (arguments, status) in [
        ("check password=hunter2", 2),
        ("check postgres:/app:hunter2@db/shop", 2),
        ("sync --from kafka:/me:hunter2@broker/t --to sqlite:t.db --table t", 1),
    ] {
        let log = run(folder.path(), arguments).failure(status, "no such file");
        assert!(!log.contains("hunter2"), "{log}");
    }
}

#[test]
fn a_table_that_cannot_be_meant_is_refused() {
    let folder = tempdir().unwrap();
    let fixture = json!([{ "model": "shop.category", "pk": 1, "fields": { "lft": 1, "rght": 2 } }]);
    std::fs::write(folder.path().join("fixture.json"), fixture.to_string()).unwrap();
    run(folder.path(), "check fixture.json --table shop.category").success();
    run(folder.path(), "check fixture.json --table shop.other").failure(2, "shop.category");

    let sync = format!("sync --from fixture.json --to sqlite:t.db --table {}", "t".repeat(53));
    run(folder.path(), &sync).failure(1, "at most 52 bytes");
}
