//! `braidstream snapshot`, run as a user runs it.
#![cfg(feature = "snapshot")]

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::sync::Mutex;
use std::thread;
use std::time::Instant;

use serde_json::{Value, json};

/// An empty working directory, and the stores to use if not the defaults.
struct Desk {
    directory: tempfile::TempDir,
    stores: Vec<String>,
}

impl Desk {
    fn new() -> Self {
        Self { directory: tempfile::tempdir().unwrap(), stores: Vec::new() }
    }

    fn command(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_braidstream"));
        command
            .current_dir(&self.directory)
            .arg("snapshot")
            .args(words.split(' '))
            .args(&self.stores);
        command
    }

    fn run(&self, words: &str) -> String {
        let Output { status, stdout, stderr } = self.command(words).output().unwrap();
        assert!(status.success(), "{words}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    fn fail(&self, words: &str, explanation: &str) -> String {
        let Output { status, stdout, stderr } = self.command(words).output().unwrap();
        let message = String::from_utf8(stderr).unwrap();
        assert!(matches!(status.code(), Some(1 | 2)) && stdout.is_empty(), "{words}: {status}");
        assert!(message.contains(explanation), "{words}: {message}");
        message
    }

    fn show(&self) -> Value {
        serde_json::from_str(&self.run("show --table-id 1 --json")).unwrap()
    }

    /// The first line of `list`.
    fn node(&self) -> Value {
        self.run("list --json").lines().next().unwrap().parse().unwrap()
    }

    fn table_directory(&self) -> PathBuf {
        self.directory.path().join("braidstream-files/lake-snapshots/table-1")
    }

    fn files(&self) -> Vec<PathBuf> {
        self.table_directory().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
    }
}

#[test]
fn commits_merge_repeat_and_refuse_to_rewind() {
    let desk = Desk::new();
    desk.run("commit --table-id 1 --snapshot-id 17 --offset 5/0=10 --offset 5/1=20");
    desk.run("commit --table-id 1 --snapshot-id 17 --offset 5/0=10 5/1=20");
    desk.run("commit --table-id 1 --snapshot-id 17 --offset 6/0=30");
    desk.run("commit --table-id 1 --snapshot-id -3 --offset 5/0=11");
    let message =
        desk.fail("commit --table-id 1 --snapshot-id 18 --offset 5/0=12,5/1=19", "bucket 5/1");
    assert!(message.contains("--allow-rewind"));
    let bucket = |partition, bucket, end| json!({"partition_id": partition, "bucket_id": bucket, "log_end_offset": end});
    let buckets = [bucket(5, 0, 11), bucket(5, 1, 20), bucket(6, 0, 30)];
    assert_eq!(
        desk.show(),
        json!({"version": 1, "snapshot_id": -3, "table_id": 1, "buckets": buckets})
    );

    desk.run("commit --table-id 1 --snapshot-id 18 --offset 5/1=19 --allow-rewind");
    assert_eq!(desk.show()["buckets"][1], bucket(5, 1, 19));
    assert_eq!(desk.files().len(), 1);

    assert_eq!(desk.run("drop --table-id 1"), "dropped table 1\n");
    assert_eq!(desk.files().len(), 0);
    desk.fail("show --table-id 1", "table 1 has no snapshot");
}

#[test]
fn a_late_repeat_leaves_the_table_at_its_newest_snapshot() {
    let desk = Desk::new();
    let commit = |words| desk.run(&format!("commit --table-id 1 --snapshot-id {words}"));
    for words in ["17 --offset 0=700", "18 --offset 0=800", "19 --offset 1=990"] {
        commit(words);
    }
    assert_eq!(
        commit("18 --offset 0=800"),
        "committed snapshot 18 of table 1, which stays at snapshot 19\n"
    );
    assert_eq!(desk.show()["snapshot_id"], 19);
}

#[test]
fn a_commit_can_refuse_to_bring_a_dropped_table_back() {
    let desk = Desk::new();
    let commit = "commit --table-id 1 --snapshot-id 2 --offset 0=9 --must-exist";
    desk.fail(commit, "table 1 was dropped or never existed");
    desk.run("commit --table-id 1 --snapshot-id 1 --offset 0=7");
    desk.run(commit);
    desk.run("drop --table-id 1");
    desk.fail(commit, "table 1 was dropped or never existed");
    assert_eq!(desk.run("list --json"), "");
}

#[test]
fn an_impossible_or_oversized_document_is_refused() {
    let desk = Desk::new();
    let path = desk.directory.path().join("in.json");
    let inverted = json!({"bucket_id": 0, "log_start_offset": 900, "log_end_offset": 5});
    let partitioned = json!({"partition_id": 501, "bucket_id": 0, "log_end_offset": 5});
    for (buckets, explanation) in [
        (json!([inverted, partitioned]), "with and without a partition"),
        (json!([inverted]), "start at 900, above its end 5"),
    ] {
        let document = json!({"version": 1, "snapshot_id": 1, "table_id": 1, "buckets": buckets});
        fs::write(&path, document.to_string()).unwrap();
        desk.fail("commit --from in.json", explanation);
    }
    fs::File::create(&path).unwrap().set_len(2 << 30).unwrap();
    desk.fail("commit --from in.json", "limit of 1 GiB");
    let piped = desk.command("commit --from -").stdin(fs::File::open(path).unwrap()).output();
    assert!(String::from_utf8(piped.unwrap().stderr).unwrap().contains("limit of 1 GiB"));
}

#[test]
fn a_document_comes_back_as_it_went_in() {
    let desk = Desk::new();
    let document = json!({"version": 1, "snapshot_id": 8, "table_id": 1, "buckets": [{
        "partition_id": 501, "partition_name": "day\n1", "bucket_id": 1,
        "log_start_offset": 2, "log_end_offset": 64, "max_timestamp": 1_764_550_800_000_i64,
    }]});
    fs::write(desk.directory.path().join("in.json"), format!("{document:#}")).unwrap();
    desk.fail("commit --from in.json --table-id 2", "table 1, not table 2");
    desk.fail("commit --from in.json --snapshot-id 9", "snapshot 8, not snapshot 9");
    desk.run("commit --from in.json");
    assert_eq!(desk.show(), document);
    assert_eq!(
        desk.run("show --table-id 1"),
        "table 1, snapshot 8\n\
         BUCKET              START          END  MAX TIMESTAMP  PARTITION NAME\n\
         501/1                   2           64  1764550800000  day\\n1\n"
    );
}

#[test]
fn mistakes_are_explained_and_leave_nothing_behind() {
    let desk = Desk::new();
    for (words, explanation) in [
        ("commit --table-id 1 --snapshot-id 1", "--offset"),
        ("commit --table-id 1 --snapshot-id 1 --offset day/0=1", "PARTITION/BUCKET=END"),
        ("commit --table-id 1 --snapshot-id 1 --offset 0=-1", "negative"),
        ("commit --table-id 1 --snapshot-id 1 --offset 0=1 0=2", "bucket 0 is given two offsets"),
        ("commit --from absent.json", "absent.json"),
        ("migrate --table-id 1", "no snapshot"),
        ("show --table-id 1 --handles mysql://me:hunter2@db", "zk://HOSTS/ROOT"),
        ("show --table-id 1 --handles zk://me:hunter2@zk", "without credentials"),
        ("show --table-id 1 --files ftp://me:hunter2@host", "s3://"),
    ] {
        assert!(!desk.fail(words, explanation).contains("hunter2"));
    }
    assert_eq!(desk.directory.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_damaged_file_is_named_and_never_built_on() {
    let desk = Desk::new();
    desk.run("commit --table-id 1 --snapshot-id 1 --offset 0=700");
    let file = desk.files().remove(0);
    let (name, good) = (file.to_str().unwrap(), fs::read_to_string(&file).unwrap());
    for damaged in
        [Some(&good[..good.len() / 2]), Some(""), Some(&good.replace("700", "701")), None]
    {
        damaged.map_or_else(|| fs::remove_file(&file), |text| fs::write(&file, text)).unwrap();
        desk.fail("show --table-id 1 --json", name);
        desk.fail("commit --table-id 1 --snapshot-id 2 --offset 1=1", name);
    }
    desk.run("drop --table-id 1");
    desk.run("commit --table-id 1 --snapshot-id 2 --offset 1=1");
}

#[test]
fn gc_takes_only_old_files_of_ours_that_no_handle_names() {
    let desk = Desk::new();
    desk.run("commit --table-id 1 --snapshot-id 1 --offset 0=700");
    for name in ["snapshot-2-aa.json", "snapshot-3-bb.json#1", "notes.txt"] {
        fs::write(desk.table_directory().join(name), "").unwrap();
    }
    assert_eq!(desk.run("gc"), "nothing to delete\n");
    assert_eq!(desk.run("gc --min-age 0s --dry-run").matches("would delete file://").count(), 2);
    desk.fail("gc --min-age 0s --handles sqlite:mistyped.db", "never held a handle");
    assert_eq!(desk.files().len(), 4);
    assert_eq!(desk.run("gc --min-age 0s").matches("deleted file://").count(), 2);
    assert_eq!(desk.files().len(), 2);
    assert_eq!(desk.show()["buckets"][0]["log_end_offset"], 700);
}

#[test]
fn migrate_takes_one_table_or_all_and_gets_past_a_damaged_one() {
    let desk = Desk::new();
    desk.run("commit --table-id 9 --snapshot-id 1 --offset 0=1");
    let database =
        rusqlite::Connection::open(desk.directory.path().join("braidstream.db")).unwrap();
    let insert = |table_id: i64, node: &Value| {
        let sql = "INSERT INTO braidstream_snapshot_handles (path, data) VALUES (?, ?)";
        database
            .execute(sql, [format!("/tabletservers/tables/{table_id}/laketable"), node.to_string()])
            .unwrap();
    };
    let inline = |table_id| json!({"version": 1, "snapshot_id": 5, "table_id": table_id, "buckets": [{"bucket_id": 0}]});
    for table_id in [1, 2, 10] {
        insert(table_id, &inline(table_id));
    }
    assert_eq!(
        desk.run("migrate --dry-run"),
        "would migrate table 1\nwould migrate table 2\nwould migrate table 10\n"
    );
    assert_eq!(desk.run("migrate --table-id 2"), "migrated table 2\n");
    let listed = desk.run("list");
    let lines: Vec<_> = listed.lines().map(|line| &line[..36]).collect();
    assert_eq!(
        lines,
        [
            "TABLE    KIND               SNAPSHOT",
            "1        inline                    5",
            "2        handle                    5",
            "9        handle                    1",
            "10       inline                    5",
        ]
    );
    assert_eq!(desk.node()["bytes"], inline(1).to_string().len());

    insert(3, &json!({"version": 7}));
    let Output { status, stdout, stderr } = desk.command("migrate").output().unwrap();
    assert_eq!(
        (status.code(), &stdout[..]),
        (Some(1), &b"migrated table 1\nmigrated table 10\n"[..])
    );
    assert!(String::from_utf8(stderr).unwrap().contains("/tabletservers/tables/3/laketable"));
    assert_eq!((desk.show(), desk.files().len()), (inline(1), 1));
}

/// Every commit adds a bucket of its own, so that no later one can hide its loss.
fn eight_writers_some_killed(desk: &Desk) {
    desk.run("commit --table-id 1 --snapshot-id 0 --offset 99/0=1");
    let acknowledged = Mutex::new(BTreeSet::new());
    let write = |writer: u64| {
        let mut random = fastrand::Rng::with_seed(writer);
        for round in [0, 2, 4, 6] {
            let words = |bucket| {
                format!("commit --table-id 1 --snapshot-id {round} --offset {writer}/{bucket}=1")
            };
            let started = Instant::now();
            desk.run(&words(round));
            let lifetime = started.elapsed();
            acknowledged.lock().unwrap().insert((writer, round));

            let mut doomed = desk.command(&words(round + 1)).stdout(Stdio::null()).spawn().unwrap();
            thread::sleep(lifetime.mul_f64(random.f64()));
            doomed.kill().unwrap();
            if doomed.wait().unwrap().success() {
                acknowledged.lock().unwrap().insert((writer, round + 1));
            }
        }
    };
    let read = || {
        let expected = acknowledged.lock().unwrap().clone();
        let id = |bucket: &Value, field| bucket[field].as_u64().unwrap();
        let shown = desk.show();
        let buckets = shown["buckets"].as_array().unwrap().iter();
        let found =
            buckets.map(|bucket| (id(bucket, "partition_id"), id(bucket, "bucket_id"))).collect();
        assert!(expected.is_subset(&found), "lost {:?}", &expected - &found);
    };
    thread::scope(|scope| {
        let writers: Vec<_> = (0..8).map(|writer| scope.spawn(move || write(writer))).collect();
        for turn in (1..).take_while(|_| !writers.iter().all(|writer| writer.is_finished())) {
            read();
            if turn % 4 == 0 {
                desk.run("gc --min-age 0s");
            }
        }
    });
    desk.run("gc --min-age 0s");
    read();
}

#[test]
fn eight_writers_on_sqlite_and_local_files() {
    let desk = Desk::new();
    eight_writers_some_killed(&desk);
    assert_eq!(desk.files().len(), 1);
}

fn eight_writers_on(handles: &str, files_variable: &str) {
    let files = format!("{}/commands-{}", variable(files_variable), fastrand::u64(..));
    let stores =
        vec![format!("--handles={handles}"), format!("--files={files}"), "--timeout=5m".into()];
    let desk = Desk { stores, ..Desk::new() };
    eight_writers_some_killed(&desk);
    assert_eq!(desk.run("migrate"), "nothing to migrate\n");
    desk.run("drop --table-id 1");
}

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set"))
}

#[test]
#[ignore = "needs ZooKeeper and HDFS"]
fn eight_writers_on_zookeeper_and_hdfs() {
    let handles = format!("zk://{}/commands", variable("BRAIDSTREAM_TEST_ZOOKEEPER"));
    eight_writers_on(&handles, "BRAIDSTREAM_TEST_HDFS");
}

#[test]
#[ignore = "needs Postgres and MinIO"]
fn eight_writers_on_postgres_and_s3() {
    // The program takes these from the environment. Without them it would look elsewhere.
    assert_eq!(variable("AWS_ENDPOINT"), variable("BRAIDSTREAM_TEST_S3_ENDPOINT"));
    assert_eq!(variable("AWS_ACCESS_KEY_ID"), variable("BRAIDSTREAM_TEST_S3_ACCESS_KEY"));
    eight_writers_on(&variable("BRAIDSTREAM_TEST_POSTGRES"), "BRAIDSTREAM_TEST_S3");
}

#[test]
#[ignore = "needs ZooKeeper and Fluss's classes"]
fn released_fluss_and_we_take_turns_on_one_table() {
    let hosts = variable("BRAIDSTREAM_TEST_ZOOKEEPER");
    let desk = Desk { stores: vec![format!("--handles=zk://{hosts}/fluss")], ..Desk::new() };
    let fluss = |words: &str| {
        let mut java = Command::new("java");
        java.args([
            "-Xmx128m",
            "-XX:TieredStopAtLevel=1",
            "-cp",
            &variable("BRAIDSTREAM_TEST_FLUSS_CLASSPATH"),
        ]);
        let output = java
            .args(["FlussPeer", &hosts])
            .arg(desk.directory.path())
            .args(words.split(' '))
            .output()
            .unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    };
    let bucket = |partition, bucket, end| json!({"partition_id": partition, "bucket_id": bucket, "log_end_offset": end});

    fluss("commit 17 501 1 64").unwrap();
    desk.run("commit --table-id 1 --snapshot-id 18 --offset 502/3=5");
    assert_eq!(fluss("show").unwrap(), "latest 18 {501/1=64, 502/3=5}\nreadable 17 {501/1=64}\n");
    fluss("commit 19 501 1 70").unwrap();
    assert_eq!(desk.show()["buckets"], json!([bucket(501, 1, 70), bucket(502, 3, 5)]));

    // A round that ends between its two commits leaves an older compaction as the last entry.
    fluss("commit-tiered 21 501 1 90").unwrap();
    fluss("commit-compaction 20 501 1 70").unwrap();
    desk.run("commit --table-id 1 --snapshot-id 22 --offset 502/3=6 --must-exist");
    desk.run("commit --table-id 1 --snapshot-id 23 --offset 502/3=7");
    let shown = "latest 23 {501/1=90, 502/3=7}\nreadable 20 {501/1=70, 502/3=5}\n";
    let tiered = "tiered 22 {501/1=90, 502/3=6}\n";
    assert_eq!(fluss("show 22").unwrap(), [shown, tiered].concat());

    // Fluss fills its list until ZooKeeper would take no more.
    fluss("fill").unwrap();
    assert!(desk.run("list").ends_with(" 99%\n"));
    desk.fail("commit --table-id 1 --snapshot-id 24 --offset 502/3=8", "snapshot trim");
    assert!(desk.run("trim --table-id 1 --dry-run").starts_with("would trim table 1 from "));
    assert!(desk.node()["entries"].as_u64() > Some(1000));
    desk.run("trim --table-id 1");
    assert_eq!(desk.node()["entries"], 4);
    assert_eq!(fluss("show").unwrap(), shown);

    desk.run("drop --table-id 1");
    desk.fail("commit --table-id 1 --snapshot-id 24 --offset 502/3=8 --must-exist", "was dropped");
    fluss("commit-inline 20 501 0 9").unwrap();
    assert_eq!(desk.run("migrate"), "migrated table 1\n");
    assert_eq!(desk.show()["buckets"], json!([bucket(501, 0, 9)]));
    assert!(fluss("show").unwrap_err().contains("lake_snapshots"));
}
