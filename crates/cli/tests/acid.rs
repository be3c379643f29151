//! `braidstream acid`, as a user runs it.
#![cfg(feature = "acid")]

use std::io::Write;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

/// A warehouse with the table `db.t`.
struct Warehouse(TempDir);

impl Warehouse {
    fn new() -> Self {
        let this = Self(TempDir::new().unwrap());
        let shape = ["--columns", "id bigint, name string", "--partitioned-by", "day string"];
        this.ok(
            &[&["create", "db.t", "--bucketed-by", "id", "--buckets", "4"], &shape[..]].concat(),
            "",
        );
        this
    }

    fn start(&self, arguments: &[&str], input: &str) -> Child {
        let mut command = Command::new(env!("CARGO_BIN_EXE_braidstream"));
        command.current_dir(self.0.path()).arg("acid").args(arguments).args(["--warehouse", "."]);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        child
    }

    fn run(&self, arguments: &[&str], input: &str) -> Output {
        self.start(arguments, input).wait_with_output().unwrap()
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    /// The lines of a command that succeeds, sorted.
    fn ok(&self, arguments: &[&str], input: &str) -> Vec<String> {
        let output = self.run(arguments, input);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let mut lines: Vec<_> =
            String::from_utf8(output.stdout).unwrap().lines().map(Into::into).collect();
        lines.sort();
        lines
    }
}

const MERGE: &[&str] = &["merge", "db.t", "-", "--key", "id", "--memory-limit", "64KiB"];
const CAT: &[&str] = &["cat", "db.t"];

#[test]
fn rows_are_merged_and_printed() {
    let warehouse = Warehouse::new();
    warehouse.ok(MERGE, "id,name,day\n1,a,mon\n2,b,mon\n");
    let changes = r#"{"id":1,"name":"x"}
                     {"id":2,"__deleted":true}
                     {"id":1,"day":"tue"}"#;
    std::fs::write(warehouse.0.path().join("changes"), changes).unwrap();
    warehouse.ok(&["merge", "db.t", "changes", "--key", "id"], "");
    warehouse.ok(MERGE, "");

    let row = r#"{"id":1,"name":null,"day":"tue"}"#;
    assert_eq!(warehouse.ok(CAT, ""), [row]);
    assert_eq!(warehouse.ok(&["cat", "--path", "db.db/t"], ""), [row]);
    let with_id = &warehouse.ok(&["cat", "db.t", "--row-ids"], "")[0];
    assert!(with_id.starts_with(r#"{"ROW__ID":{"writeid":2,"bucketid":53"#), "{with_id}");
    assert!(with_id.ends_with(r#","rowid":0},"id":1,"name":null,"day":"tue"}"#), "{with_id}");
}

#[test]
fn a_failure_says_why_and_changes_nothing() {
    let warehouse = Warehouse::new();
    for (arguments, input, message) in [
        (MERGE, "id,name\n1,fine\nx,bad\n", "line 3, column \"id\""),
        (&["merge", "db.t", "-", "--key", "nope"], "", "no column \"nope\""),
        (&["merge", "db.t", "absent.csv", "--key", "id"], "", "cannot open absent.csv"),
        (&["cat", "db.t", "--partition", "id=1"], "", "no partition column"),
        (&["cat", "db.other"], "", "no table db.other"),
        (&["cat", "--path", "nowhere"], "", "no such directory"),
        (&["create", "db.t", "--columns", "id int"], "", "already exists"),
        (&["create", "db.u", "--columns", "id lnog"], "", "in --columns: expected a type"),
    ] {
        let output = warehouse.run(arguments, input);
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && said.contains(message), "{said}");
    }
    assert!(warehouse.ok(CAT, "").is_empty());
}

#[test]
fn merges_that_run_together_insert_a_key_once() {
    let warehouse = Warehouse::new();
    let merges: Vec<_> =
        (0..4).map(|day| warehouse.start(MERGE, &format!("id,day\n1,{day}\n"))).collect();
    merges.into_iter().for_each(|mut merge| assert!(merge.wait().unwrap().success()));
    assert_eq!(warehouse.ok(CAT, "").len(), 1);
}

#[test]
fn a_killed_merge_shows_all_or_nothing_and_blocks_nobody() {
    let warehouse = Warehouse::new();
    let input = |name: u32| {
        let rows: String = (0..2000).map(|id| format!("{id},v{name},{}\n", id % 6)).collect();
        format!("id,name,day\n{rows}")
    };
    warehouse.ok(MERGE, &input(1));
    // Each merge takes the next write id, and is killed as it reaches a later partition.
    for write_id in 2..8 {
        let mut merge = warehouse.start(MERGE, &input(write_id));
        let delta = format!("db.db/t/day={}/delta_{write_id:07}_{write_id:07}_0000", write_id - 2);
        let deadline = Instant::now() + Duration::from_secs(120);
        while !warehouse.0.path().join(&delta).exists() {
            assert!(Instant::now() < deadline, "{delta} never appeared");
            std::thread::sleep(Duration::from_millis(1));
        }
        merge.kill().unwrap();
        merge.wait().unwrap();
        let rows = warehouse.ok(CAT, "");
        let name = |row: &str| row.split(',').nth(1).map(str::to_owned);
        assert_eq!(rows.len(), 2000);
        assert!(rows.iter().all(|row| name(row) == name(&rows[0])));
    }
    warehouse.ok(&[MERGE, &["--lock-timeout", "0s"]].concat(), &input(9));
    let rows = warehouse.ok(CAT, "");
    assert_eq!(rows.iter().filter(|row| row.contains("v9")).count(), 2000);
    assert_eq!(
        warehouse.ok(&["cat", "--path", "db.db/t"], ""),
        rows,
        "the dead merges' files are gone"
    );
}

#[test]
fn a_nightly_job_gets_counts_warnings_and_its_bad_rows() {
    let warehouse = Warehouse::new();
    warehouse.ok(MERGE, "id,name,day\n1,a,mon\n2,b,mon\n");
    warehouse.write("a.csv", "id,name\n1,\\N\nx,bad\n3,c\n");
    warehouse.write("b.jsonl", "{\"id\":3,\"name\":\"C\",\"op\":1}\n{oops\n");
    let job =
        "merge db.t a.csv b.jsonl --key id --json --null-marker \\N --ignore-columns op --rejects";
    let run =
        |more: &str| warehouse.run(&format!("{job} {more}").split(' ').collect::<Vec<_>>(), "");
    let before = warehouse.ok(CAT, "");

    for (more, message) in [("bad --max-rejects 1", "--max-rejects 1"), ("./a.csv", "overwrite")] {
        let output = run(more);
        assert!(
            !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(message)
        );
    }
    let dry = run("bad --dry-run");
    let expected = serde_json::json!({
        "table": "db.t", "dry_run": true, "write_id": null, "read": 5, "inserted": 1, "updated": 1,
        "deleted": 0, "absent": 0, "superseded": 1, "rejected": 2, "removed": 1,
        "missing_columns": ["day"],
    });
    assert_eq!(serde_json::from_slice::<serde_json::Value>(&dry.stdout).unwrap(), expected);
    assert!(String::from_utf8_lossy(&dry.stderr).contains("unless the merge is partial: day"));
    assert_eq!(warehouse.ok(CAT, ""), before);

    assert!(run("bad --partial").status.success());
    let csv = |more: &[&str]| {
        warehouse.ok(&[CAT, &["--format", "csv", "--columns", "name,id"], more].concat(), "")
    };
    assert_eq!(csv(&[]), [",1", "C,3", "b,2", "name,id"]);
    assert_eq!(csv(&["--partition", "day=mon"]), [",1", "b,2", "name,id"]);
    let bad = std::fs::read_to_string(warehouse.0.path().join("bad")).unwrap();
    let bad: Vec<serde_json::Value> =
        bad.lines().map(|l| serde_json::from_str(l).unwrap()).collect();
    let place = |row: &serde_json::Value| {
        format!("{} {} {} {}", row["file"], row["line"], row["column"], row["record"])
    };
    assert_eq!(
        bad.iter().map(place).collect::<Vec<_>>(),
        [r#""a.csv" 3 "id" "x,bad""#, r#""b.jsonl" 2 null "{oops""#]
    );
}

#[test]
fn a_key_that_is_not_unique_is_reported() {
    let warehouse = Warehouse::new();
    warehouse.ok(MERGE, "id,name,day\n1,a,mon\n2,b,mon\n3,c,mon\n");
    let output =
        warehouse.run(&["merge", "db.t", "-", "--key", "day"], "id,name,day\n4,d,mon\n5,e,mon\n");
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(said.contains("not unique") && said.contains("superseded=1 removed=3"), "{said}");
}

/// Each round waits for one more change to the table's directory before it kills the compactor.
#[test]
fn a_compaction_that_is_killed_at_any_point_changes_no_row() {
    let warehouse = Warehouse::new();
    let table = warehouse.0.path().join("db.db/t/day=x");
    let names = || {
        let mut names: Vec<_> =
            table.read_dir().unwrap().flatten().map(|e| e.file_name()).collect();
        names.sort();
        names
    };
    let (mut killed, with_ids) =
        (0, |source: &[&str]| warehouse.ok(&[source, &["--row-ids"]].concat(), ""));
    for round in 0..14 {
        for step in [2, 3] {
            let rows: String =
                (0..60).step_by(step).map(|id| format!("{id},v{round},x\n")).collect();
            warehouse.ok(&[MERGE, &["--no-compaction"]].concat(), &format!("id,name,day\n{rows}"));
        }
        let (before, kind) = (with_ids(CAT), ["--minor", "--major"][round % 2]);
        let (mut seen, mut changes) = (names(), 0);
        let mut compactor = warehouse.start(&["compact", "db.t", kind], "");
        while changes <= round / 2 && compactor.try_wait().unwrap().is_none() {
            changes += usize::from(std::mem::replace(&mut seen, names()) != seen);
        }
        compactor.kill().unwrap();
        killed += usize::from(!compactor.wait().unwrap().success());
        assert_eq!(with_ids(CAT), before);
        assert_eq!(with_ids(&["cat", "--path", "db.db/t"]), before);
    }
    assert!(killed > 0);
    warehouse.ok(&["compact", "db.t", "--lock-timeout", "0s"], "");
    assert_eq!(names(), ["base_0000028"]);
}
