//! A million nodes from a file into SQLite, beside a bare insert of the same rows.
//!
//! Each measurement runs in a process of its own, so that its peak memory is its own too.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use braidstream_nestedset::{Database, Input, Sink, SinkOptions, Syncer};
use cpu_time::ProcessTime;
use serde_json::json;

const NODES: i64 = 1_000_000;
const RUNS: usize = 3;

/// The id, the parent and the two numbers of each node, by id. Inner nodes have ten children.
fn nodes() -> Vec<(i64, Option<i64>, i64, i64)> {
    fn visit(id: i64, next: &mut i64, nodes: &mut [(i64, Option<i64>, i64, i64)]) {
        let left = *next;
        *next += 1;
        (10 * id + 1..NODES.min(10 * id + 11)).for_each(|child| visit(child, next, nodes));
        nodes[id as usize] = (id, (id > 0).then(|| (id - 1) / 10), left, *next);
        *next += 1;
    }
    let mut nodes = vec![Default::default(); NODES as usize];
    visit(0, &mut 1, &mut nodes);
    nodes
}

/// Without an LSN the rows are flat. With one, they are a snapshot with all of Debezium's fields.
fn write_stream(path: &Path, lsn: Option<u64>) {
    let mut file = BufWriter::new(File::create(path).unwrap());
    for (id, parent, left, right) in nodes() {
        let name = format!("node {id}");
        let row = json!({ "id": id, "parent_id": parent, "lft": left, "rgt": right, "name": name });
        let Some(lsn) = lsn else {
            writeln!(file, "{row}").unwrap();
            continue;
        };
        let marker = [(0, "first"), (NODES - 1, "last")].into_iter().find(|(at, _)| *at == id);
        let time = 1_800_000_000_000 + lsn;
        let source = json!({
            "version": "3.4.1.Final", "connector": "postgresql", "name": "shop", "db": "shop",
            "schema": "public", "table": "category", "txId": 7, "lsn": lsn, "xmin": null,
            "snapshot": marker.map_or("true", |(_, marker)| marker),
            "sequence": format!(r#"[null,"{lsn}"]"#),
            "ts_ms": time, "ts_us": time * 1000, "ts_ns": time * 1_000_000,
        });
        let envelope = json!({
            "op": "r", "before": null, "after": row, "source": source, "transaction": null,
            "ts_ms": time, "ts_us": time * 1000, "ts_ns": time * 1_000_000,
        });
        writeln!(file, "{envelope}").unwrap();
    }
    file.flush().unwrap();
}

fn sync(database: &str, stream: &str) {
    let mut sink = Sink::open(&Database::sqlite(database), "tree", SinkOptions::default()).unwrap();
    Syncer::default().run(&mut sink, Input::File(stream.into())).unwrap();
    assert_eq!(sink.pending(), 0);
}

fn insert(database: &str) {
    let connection = rusqlite::Connection::open(database).unwrap();
    let table =
        "tree (id INTEGER PRIMARY KEY, parent_id INTEGER, lft INTEGER, rgt INTEGER, name TEXT)";
    connection
        .execute_batch(&format!("PRAGMA journal_mode = WAL; BEGIN; CREATE TABLE {table}"))
        .unwrap();
    let mut statement = connection.prepare("INSERT INTO tree VALUES (?, ?, ?, ?, ?)").unwrap();
    for (id, parent, left, right) in nodes() {
        statement.execute((id, parent, left, right, format!("node {id}"))).unwrap();
    }
    connection.execute_batch("COMMIT").unwrap();
}

/// Prints the seconds of CPU time and by the clock, and on Linux the peak memory in MiB.
fn measure(work: impl FnOnce()) {
    let (cpu, clock) = (ProcessTime::now(), Instant::now());
    work();
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    let peak = peak.map_or(f64::NAN, |kib| kib.trim().parse::<f64>().unwrap() / 1024.0);
    println!("{} {} {peak}", cpu.elapsed().as_secs_f64(), clock.elapsed().as_secs_f64());
}

fn compare() {
    let folder = tempfile::tempdir().unwrap();
    for (name, lsn) in [("flat", None), ("first", Some(100)), ("second", Some(200))] {
        write_stream(&folder.path().join(name), lsn);
    }
    println!("{:<24} {:>16} {:>16} {:>5}", "", "nodes/s of CPU", "nodes/s by clock", "MiB");
    for (title, job, database, stream) in [
        ("bare insert", "insert", "bare", ""),
        ("flat rows", "sync", "flat", "flat"),
        ("Debezium's snapshot", "sync", "snapshot", "first"),
        ("the same snapshot again", "sync", "snapshot", "second"),
    ] {
        let run = |run: usize| {
            let database = format!("{database}-{run}.db");
            let mut child = Command::new(std::env::current_exe().unwrap());
            let output =
                child.current_dir(&folder).args([job, &database, stream]).output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            let stored = rusqlite::Connection::open(folder.path().join(database)).unwrap();
            assert_eq!(
                stored.query_one("SELECT count(*) FROM tree", [], |row| row.get(0)),
                Ok(NODES)
            );
            let figures = String::from_utf8(output.stdout).unwrap();
            figures.split_whitespace().map(|figure| figure.parse().unwrap()).collect()
        };
        let mut runs: Vec<Vec<f64>> = (0..RUNS).map(run).collect();
        runs.sort_by(|a, b| a[0].total_cmp(&b[0]));
        let median = &runs[RUNS / 2];
        let [cpu, clock] = [0, 1].map(|at| NODES as f64 / median[at]);
        println!("{title:<24} {cpu:>16.0} {clock:>16.0} {:>5.0}", median[2]);
    }
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match &arguments[..] {
        [job, database, _] if job == "insert" => measure(|| insert(database)),
        [job, database, stream] if job == "sync" => measure(|| sync(database, stream)),
        _ => compare(),
    }
}
