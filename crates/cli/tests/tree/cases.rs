//! Small streams that real connectors send, each with its right result.

use std::io::Write;
use std::path::Path;

use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::services::{self, Postgres, fresh, variable};
use crate::{Outcome, Running, http, run};

fn case(name: &str) -> String {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/tree/cases");
    std::fs::read_to_string(folder.join(name)).unwrap()
}

/// An empty SQLite file, or an empty schema of Postgres.
struct Scene {
    folder: TempDir,
    postgres: Option<(Postgres, String)>,
}

impl Scene {
    fn sqlite() -> Self {
        Self { folder: tempdir().unwrap(), postgres: None }
    }

    fn postgres() -> Self {
        let (postgres, schema) = (Postgres::connect(), fresh("case"));
        postgres.rows(&format!("CREATE SCHEMA {schema}; SET search_path = {schema}"));
        Self { postgres: Some((postgres, schema)), ..Self::sqlite() }
    }

    /// The arguments that name a table, the first without its flag.
    fn table(&self, name: &str) -> String {
        match &self.postgres {
            Some((_, schema)) => format!("{} --table {schema}.{name}", variable("POSTGRES")),
            None => format!("sqlite:x.db --table {name}"),
        }
    }

    fn sync_to(&self, table: &str, name: &str, flags: &str) -> Outcome {
        let path = self.folder.path().join(name);
        if !path.exists() {
            std::fs::write(path, case(name)).unwrap();
        }
        run(self.folder.path(), &format!("sync --from {name} --to {} {flags}", self.table(table)))
    }

    fn sync(&self, name: &str, flags: &str) -> String {
        self.sync_to("t", name, flags).failure(0, "finished reading")
    }

    fn sqlite_file(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.folder.path().join("x.db")).unwrap()
    }

    fn execute(&self, sql: &str) {
        match &self.postgres {
            Some((postgres, _)) => drop(postgres.rows(sql)),
            None => self.sqlite_file().execute_batch(sql).unwrap(),
        }
    }

    /// The text of an expression in each row of `rows`, by id.
    fn select(&self, expression: &str, rows: &str) -> Vec<String> {
        let sql =
            format!("SELECT coalesce(CAST({expression} AS text), '') FROM {rows} ORDER BY id");
        if let Some((postgres, _)) = &self.postgres {
            return postgres.rows(&sql).concat();
        }
        let file = self.sqlite_file();
        let mut statement = file.prepare(&sql).unwrap();
        statement.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    }

    /// The same, without the spaces that Postgres puts into JSON.
    fn json(&self, column: &str) -> Vec<String> {
        self.select(column, "t").iter().map(|json| json.replace(' ', "")).collect()
    }
}

macro_rules! on_each_database {
    ($($test:ident),* $(,)?) => {
        mod sqlite {
            $(#[test]
            fn $test() {
                super::$test(&super::Scene::sqlite());
            })*
        }
        mod postgres {
            $(#[test]
            #[ignore = "needs Postgres"]
            fn $test() {
                let _up = crate::services::shared();
                super::$test(&super::Scene::postgres());
            })*
        }
    };
}

on_each_database!(
    a_second_snapshot_keeps_what_refers_to_the_tree,
    an_unchanged_hstore_is_kept,
    a_change_of_key_keeps_unchanged_values,
    a_second_snapshot_at_the_same_lsn_is_no_replay,
    a_slow_transaction_is_no_replay_after_a_restart,
    a_column_follows_a_change_of_type,
    a_replay_of_the_binlog_is_skipped,
    an_infinite_date_keeps_its_sign,
    the_items_of_an_array_are_decoded,
    a_unique_value_passes_to_a_new_row,
    a_dropped_depth_can_be_waived,
    gaps_can_be_allowed,
    a_broken_scope_can_wait_alone,
    a_new_root_names_its_tree,
);

fn a_second_snapshot_keeps_what_refers_to_the_tree(scene: &Scene) {
    scene.execute(&case("resnapshot-cascade.sql"));
    scene.sync_to("category", "resnapshot-cascade-1.jsonl", "").success();
    scene.execute("INSERT INTO product VALUES (1, 2); UPDATE category SET featured = true");
    for flags in ["", "--rebuild"] {
        scene.sync_to("category", "resnapshot-cascade-2.jsonl", flags).success();
        assert_eq!(scene.select("category_id", "product"), ["2"]);
        assert_eq!(scene.select("name", "category WHERE featured"), ["root", "leaf"]);
    }
}

fn an_unchanged_hstore_is_kept(scene: &Scene) {
    scene.sync("toast-hstore.jsonl", "");
    assert_eq!(scene.select("attrs", "t WHERE name = 'renamed'"), [r#"{"colour":"red"}"#]);
}

fn a_change_of_key_keeps_unchanged_values(scene: &Scene) {
    scene.sync("toast-key-change.jsonl", "");
    assert_eq!(scene.select("id || ' ' || body", "t"), ["1 long text", "20 long text"]);
}

fn a_second_snapshot_at_the_same_lsn_is_no_replay(scene: &Scene) {
    scene.sync("resnapshot-same-lsn.jsonl", "");
    assert_eq!(scene.select("id", "t WHERE visible"), ["1", "2"]);
}

fn a_slow_transaction_is_no_replay_after_a_restart(scene: &Scene) {
    let line = |id: u64, name: &str, transaction: u64, lsn: u64| {
        let row = json!({
            "id": id, "lft": id, "rgt": 5 - id, "name": name,
            "__op": "u", "__source_txId": transaction, "__source_lsn": lsn,
        });
        format!("{row}\n")
    };
    let quick = (10..310).map(|n| line(1, "root", n, 1000 + n));
    let first = [line(1, "root", 1, 100), line(2, "leaf", 1, 101)].into_iter().chain(quick);
    let second = [line(2, "renamed", 5, 500), line(2, "leaf", 1, 101), line(1, "root", 400, 2000)];
    for (name, text) in [("first", first.collect()), ("second", second.concat())] {
        std::fs::write(scene.folder.path().join(name), text).unwrap();
        scene.sync(name, "");
    }
    assert_eq!(scene.select("name", "t"), ["root", "renamed"]);
}

fn a_column_follows_a_change_of_type(scene: &Scene) {
    scene.sync("type-change.jsonl", "");
    assert_eq!(scene.select("code || ', ' || since", "t"), ["00501, 2024-03-04 15:30:00"]);

    // The sink alters only the columns that it has made.
    for (table, code, refusal) in [("a", "int", "00501"), ("b", "text", "2024-03-04 15:30:00")] {
        scene.execute(&format!(
            "CREATE TABLE {table} (id int PRIMARY KEY, lft int, rgt int, code {code}, since date)"
        ));
        scene.sync_to(table, "type-change.jsonl", "").failure(1, refusal);
    }
}

fn a_replay_of_the_binlog_is_skipped(scene: &Scene) {
    scene.sync("mysql-replay.jsonl", "");
    assert_eq!(scene.select("name", "t"), ["root v3", "leaf v2"]);
}

fn an_infinite_date_keeps_its_sign(scene: &Scene) {
    scene.sync("date-infinity.jsonl", "");
    assert_eq!(scene.select("until", "t"), ["infinity"]);
}

fn the_items_of_an_array_are_decoded(scene: &Scene) {
    scene.sync("nested-values.jsonl", "");
    assert_eq!(
        [scene.json("prices"), scene.json("days")].concat(),
        ["[1.50]", r#"["2024-01-02"]"#]
    );
}

fn a_unique_value_passes_to_a_new_row(scene: &Scene) {
    scene.execute(&case("unique-slug.sql"));
    scene.sync("unique-slug.jsonl", "");
    scene.sync("unique-slug-2.jsonl", "");
    assert_eq!(scene.select("id", "t"), ["1", "3"]);
}

fn a_dropped_depth_can_be_waived(scene: &Scene) {
    assert!(scene.sync("dropped-depth.jsonl", "").contains("--depth-column none"));
    scene.sync("dropped-depth.jsonl", "--depth-column none");
    assert_eq!(scene.select("name", "t"), ["root", "renamed"]);
}

fn gaps_can_be_allowed(scene: &Scene) {
    scene.sync("gaps.jsonl", "--allow-gaps");
    assert_eq!(scene.select("id", "t"), ["1", "3"]);
    let run = |command: &str, rest: &str| {
        run(scene.folder.path(), &format!("{command} {} {rest}", scene.table("t")))
    };
    assert_eq!(run("check", "").status, 1);
    run("check", "--allow-gaps").success();
    run("add", "c --before 3 --allow-gaps").success();
    assert_eq!(run("remove", "3 --allow-gaps").success(), "removed: 1, renumbered: 0\n");
    assert_eq!(run("show", "--allow-gaps").success(), "|1| root |6|\n    └── |2| c |3|\n");
}

fn a_broken_scope_can_wait_alone(scene: &Scene) {
    for (flags, names) in [("", ["a", "b"]), ("--independent-scopes", ["a", "b renamed"])] {
        assert!(scene.sync("one-bad-scope.jsonl", flags).contains("in tree_id 1: node 1"));
        assert_eq!(scene.select("name", "t"), names);
    }
}

fn a_new_root_names_its_tree(scene: &Scene) {
    scene.execute(&case("root-id.sql"));
    let arguments = format!("move {} 2 --root --scope-column root_id", scene.table("issues"));
    run(scene.folder.path(), &arguments).success();
    assert_eq!(scene.select("root_id || ' ' || lft || ' ' || rgt", "issues"), ["1 1 2", "2 1 2"]);
}

/// Waits for a stall that says `reason`, and for the probe to fail.
fn await_stall(sink: &mut Running, reason: &str) {
    sink.until_printed(reason);
    let printed = sink.printed();
    let address = printed.split("http://").nth(1).unwrap().split('/').next().unwrap();
    sink.until(|_| http(address, "GET /readyz", "").contains(" 503 "));
}

const WATCHED: &str = "--to sqlite:x.db --table t --stall-after 200ms --metrics 0";

#[test]
fn a_stall_of_one_scope_is_reported_while_another_is_busy() {
    let scene = Scene::sqlite();
    let arguments = format!("sync --from - {WATCHED} --independent-scopes");
    let mut sink = Running::start(scene.folder.path(), &arguments);
    let mut input = sink.child.stdin.take().unwrap();
    input.write_all(case("one-bad-scope.jsonl").as_bytes()).unwrap();
    let mut changes = (10..).map(|n: u64| {
        let row = json!({ "id": 2, "lft": 1, "rgt": 2, "name": n.to_string(), "tree_id": 2 });
        json!({ "op": "u", "after": row, "source": { "txId": n, "lsn": 100 * n } })
    });
    sink.until(|sink| {
        writeln!(input, "{}", changes.next().unwrap()).unwrap();
        sink.printed().contains("stalled")
    });
    await_stall(&mut sink, "last good tree: in tree_id 1");
}

#[test]
fn the_unfinished_end_of_a_compacted_stream_is_a_stall() {
    let scene = Scene::sqlite();
    assert!(scene.sync("compacted.jsonl", "").contains("as a compacted topic is"));
    let mut sink = Running::start(scene.folder.path(), &format!("sync --from - {WATCHED}"));
    await_stall(&mut sink, "as a compacted topic is");
}

#[test]
#[ignore = "needs Kafka"]
fn the_unfinished_end_of_a_compacted_topic_is_a_stall() {
    let (_up, scene, topic) = (services::shared(), Scene::sqlite(), services::Topic::create(1));
    case("compacted.jsonl").lines().for_each(|line| topic.send(None, Some(line.as_bytes())));
    let arguments = format!("sync --from {} {WATCHED}", topic.url());
    let mut sink = Running::start(scene.folder.path(), &arguments);
    await_stall(&mut sink, "as a compacted topic is");
    topic.send(None, Some(br#"{"status":"END","id":"2:1","event_count":2}"#));
    sink.until(|_| scene.select("id", "t") == ["1", "2", "3"]);
}
