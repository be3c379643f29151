//! The property: whatever is written, and whatever befalls the partitions and the workers, the lines,
//! the replica and the lake each end equal to the table as Google's client reads it.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::time::Duration;

use braidstream_emulator::{Churn, Config};
use serde_json::{Value, json};

use crate::process::Process;
use crate::replica::REPLICA;
use crate::site::{Site, json_lines, sql, variable};

const CONSUMERS: [&str; 4] = [
    "--to file:deltas.jsonl --store sqlite:deltas.db",
    "--to file:rows.jsonl --store sqlite:rows.db --rows",
    "--to acid:db.t --store sqlite:lake.db --columns-file columns --lock-timeout 1m",
    REPLICA,
];
const COLUMNS: [&str; 4] = [
    "a:x=ax string",
    "b:y=by string",
    "a:count=count bigint big-endian",
    "sums:n=n bigint big-endian",
];

fn client(site: &Site, arguments: &[&str]) -> Command {
    let mut python = Command::new(variable("BIGTABLE_PYTHON"));
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/copy/client.py")).arg(&site.name);
    python.args(arguments).env("BIGTABLE_EMULATOR_HOST", site.emulator.address().to_string());
    python
}

fn output(mut command: Command) -> Value {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap_or_default()
}

#[test]
#[ignore = "needs cbtemulator, Google's Python client and Postgres"]
fn every_copy_ends_equal_to_a_direct_read() {
    let seeds = std::env::var("BRAIDSTREAM_TEST_SEEDS").map_or(1, |it| it.parse().unwrap());
    (0..seeds).for_each(storm);
}

fn storm(seed: u64) {
    let mut config = Config::default();
    config.upstream = Some(variable("CBTEMULATOR"));
    let (site, mut random) = (Site::with(config), fastrand::Rng::with_seed(seed));
    site.map(&COLUMNS);
    output(client(&site, &["fill", &seed.to_string()]));
    site.table.set_boundaries(["row-2", "row-5", "row-7"]);

    let mut writer = client(&site, &["write", &seed.to_string()]);
    let mut writer = Process::spawn(writer.stdin(Stdio::piped()));
    writer.await_log("writing");
    let churn = site
        .runtime
        .block_on(async { site.table.churn(Churn::new(Duration::from_millis(400), seed)) });
    let start = |at: usize| {
        site.start(&format!("tail --backfill --backfill-rate 25 --lease 2s {}", CONSUMERS[at / 2]))
    };
    let mut workers = Vec::from_iter((0..2 * CONSUMERS.len()).map(start));
    for _ in 0..3 {
        let mut paused = Vec::new();
        for consumer in 0..CONSUMERS.len() {
            std::thread::sleep(Duration::from_millis(random.u64(300..700)));
            let victim = 2 * consumer + random.usize(..2);
            assert_eq!(workers[victim].child.try_wait().unwrap(), None, "seed {seed}");
            if random.bool() {
                workers[victim] = start(victim);
            } else {
                workers[victim].signal("STOP");
                paused.push(victim);
            }
        }
        std::thread::sleep(Duration::from_secs(3));
        paused.into_iter().for_each(|victim| workers[victim].signal("CONT"));
    }
    drop(writer.child.stdin.take());
    writer.succeeds();
    drop((churn, workers));
    let last = CONSUMERS.map(|flags| site.until_now(&format!("--backfill --lease 2s {flags}")));
    last.into_iter().for_each(|worker| drop(worker.succeeds()));

    let table = output(client(&site, &["read"]));
    for file in ["deltas.jsonl", "rows.jsonl"] {
        let path = site.folder.path().join(file);
        assert_eq!(
            output(client(&site, &["apply", path.to_str().unwrap()])),
            table["cells"],
            "{file}, seed {seed}"
        );
    }
    let by_key = |rows: Vec<Value>| {
        let live = rows.into_iter().filter(|row| row["__deleted"] != true);
        let values = |it: &Value| json!([it["ax"], it["by"], it["count"], it["n"]]);
        json!(BTreeMap::from_iter(
            live.map(|it| (it["row_key"].as_str().unwrap().to_owned(), values(&it)))
        ))
    };
    let replica = sql(&format!("SELECT row_to_json(it) FROM {} it", site.name));
    assert_eq!(by_key(json_lines(replica.as_bytes())), table["newest"], "the replica, seed {seed}");
    assert_eq!(by_key(site.run("acid cat db.t").1), table["newest"], "the lake, seed {seed}");
    assert!(table["newest"].as_object().unwrap().len() > 100);
    site.verify(CONSUMERS[2], 0, json!([]));
    site.verify(REPLICA, 0, json!([]));
}
