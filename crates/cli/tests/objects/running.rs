//! When files are written, and what the flags, `doctor` and the metrics make of them.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use braidstream_emulator::{Change, Emulator, Timestamp};
use serde_json::json;

use crate::bucket::{Answer, Bucket};
use crate::minio::{Minio, certificate};
use crate::readers::{files, pick, read};
use crate::scene::{Scene, Worker, cell, eventually};
use crate::tokens::Tokens;

const FOLLOW: &str = "--store sqlite:store.db --to dir:out";
const HOUR: Duration = Duration::from_secs(3600);

/// Leaves the command no Cloud Storage but `endpoint`, and no login but that of `tokens`.
fn on_google(scene: &Scene, mut command: Command, endpoint: &str, tokens: &Tokens) -> Command {
    tokens.confine(scene, &mut command).env("GOOGLE_BASE_URL", endpoint);
    command.env("GOOGLE_ALLOW_HTTP", endpoint.starts_with("http:").to_string());
    command
}

fn doctor(scene: &Scene, to: &str) -> Command {
    let flags = format!("--store sqlite:store.db --to {to} --endpoint {}", scene.endpoint());
    scene.program(&format!("doctor --project p --instance main --table orders {flags}"))
}

fn folder_of(time: Timestamp) -> String {
    let time = time.to_string();
    format!("dt={}/hr={}", &time[..10], &time[11..13])
}

#[test]
fn a_file_is_closed_by_its_age() {
    let scene = Scene::new();
    scene.set("a", "1");
    let _worker = Worker::start(&mut scene.command(&format!("{FOLLOW} --file-age 200ms")));
    assert_eq!(pick(&eventually("a file", || files(&scene).pop()), "row_key"), json!([["a"]]));
}

#[test]
fn a_file_is_closed_by_its_size() {
    let scene = Scene::new();
    (0..40).for_each(|n| scene.set(n.to_string(), "x".repeat(10_000)));
    let flags = format!("{FOLLOW} --file-age 1h --file-size 64KiB");
    let _worker = Worker::start(&mut scene.command(&flags));
    let files = eventually("three files", || Some(files(&scene)).filter(|it| it.len() >= 3));
    assert!(files.iter().all(|lines| lines.len() <= 14));
}

#[test]
fn an_open_file_holds_up_neither_a_merge_nor_a_stop() {
    let scene = Scene::new();
    scene.table.split("m");
    let mut command = scene.command(&format!("{FOLLOW} --file-age 1h --heartbeat 50ms"));
    let metrics = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let worker = Worker::start(command.arg(format!("--metrics={metrics}")));
    eventually("two streams", || (scene.table.streams().len() == 2).then_some(()));
    let buffer = |key: &'static str| {
        let buffered = || metric(metrics, "braidstream_buffered_bytes");
        eventually("an empty buffer", || (buffered()? == 0.0).then_some(()));
        scene.set(key, "1");
        eventually("the change is in the buffer", || (buffered()? > 0.0).then_some(()));
    };
    buffer("a");
    assert_eq!(files(&scene).concat().len(), 0);
    scene.table.merge("m");
    eventually("the merge", || (scene.table.streams() == scene.table.partitions()).then_some(()));
    assert_eq!(files(&scene).concat().len(), 1);

    buffer("z");
    worker.terminate();
    assert_eq!(files(&scene).concat().len(), 2);
    scene.succeeds("--to dir:out");
    assert_eq!(files(&scene).concat().len(), 2);
}

fn metric(address: std::net::SocketAddr, name: &str) -> Option<f64> {
    let mut socket = std::net::TcpStream::connect(address).ok()?;
    std::io::Write::write_all(&mut socket, b"GET /metrics HTTP/1.0\r\n\r\n").ok()?;
    let text = std::io::read_to_string(socket).ok()?;
    text.lines().find(|line| line.starts_with(name))?.rsplit(' ').next()?.parse().ok()
}

#[test]
fn each_past_hour_is_marked_after_its_files() {
    let (scene, tokens, bucket) = (Scene::new(), Tokens::start(), Bucket::start(|_| Answer::Usual));
    // Only a table that has not yet been asked the time takes a history.
    let emulator = scene.runtime.block_on(Emulator::start()).unwrap();
    let ago = |hours| scene.start.saturating_sub(HOUR * hours);
    for hours in [4, 2] {
        emulator.table("old").append(Change::new("a", ago(hours), vec![cell("f", "q", "v")]));
    }
    let command = scene.program(&format!(
        "tail --project p --instance i --table old --endpoint {} --start-time {} --end-time {} \
         --store memory --to gs://bucket --file-prefix part- --file-age 1h --in-flight 3",
        emulator.endpoint(),
        ago(5),
        ago(1),
    ));
    Worker::start(&mut on_google(&scene, command, &bucket.endpoint(), &tokens)).ends_with(0);

    let requests = &bucket.state().requests;
    let put = |hours, name| {
        let start = format!("{}/{name}", folder_of(ago(hours)));
        requests.iter().position(|it| it.name.starts_with(&start))
    };
    let hours = [6, 5, 4, 3, 2, 0].map(|hours| (put(hours, "part-"), put(hours, "_SUCCESS")));
    assert_eq!(
        hours.map(|(file, marker)| (file.is_some(), marker.is_some())),
        [(false, false), (false, true), (true, true), (false, true), (true, true), (false, false)]
    );
    assert!(hours.iter().all(|(file, marker)| file <= marker), "{hours:?}");
}

#[test]
fn a_worker_waits_out_an_outage_and_gives_up_a_file_when_its_lease_lapses() {
    let (scene, tokens, is_down) = (Scene::new(), Tokens::start(), Arc::new(AtomicBool::new(true)));
    let bucket = Bucket::start({
        let is_down = is_down.clone();
        move |request| match request.is_upload() && is_down.load(SeqCst) {
            true => Answer::Error(503, "SlowDown"),
            false => Answer::Usual,
        }
    });
    scene.set("a", "1");
    let metrics = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let flags = "--store sqlite:store.db --to gs://bucket/out --file-age 0s --lease 1s --metrics";
    let command = scene.command(&format!("{flags} {metrics}"));
    let mut worker = Worker::start(&mut on_google(&scene, command, &bucket.endpoint(), &tokens));
    worker.awaits_log("status 503: SlowDown");
    assert!(metric(metrics, "braidstream_sink_retries_total") >= Some(1.0));

    worker.signal("STOP");
    std::thread::sleep(Duration::from_secs(2));
    worker.signal("CONT");
    eventually("another file with the change", || {
        let names = BTreeSet::from_iter(bucket.state().uploads().into_iter().map(|it| it.name));
        (names.len() > 1).then_some(())
    });
    is_down.store(false, SeqCst);
    eventually("the file", || {
        bucket.state().files.keys().any(|it| it.ends_with(".jsonl")).then_some(())
    });
    assert!(bucket.state().requests.iter().all(|it| it.authorization == "Bearer of-machine"));
    assert!(!worker.terminate().log().contains("hunter2"));
}

#[test]
fn doctor_looks_at_a_folder_and_creates_nothing() {
    let scene = Scene::new();
    let report = Worker::start(&mut doctor(&scene, "dir:new/out")).ends_with(0).output();
    assert!(report.contains("new/out can be reached, and it has no markers yet"), "{report}");
    assert_eq!(scene.path("").read_dir().unwrap().count(), 0);
}

#[test]
fn mistakes_in_the_flags_are_explained() {
    let scene = Scene::new();
    for (flags, reason) in [
        ("--to dir:", "names no folder"),
        ("--to dir://out", "names no folder"),
        ("--to gs:bucket", "names no bucket"),
        ("--to file:out --file-format parquet", "--file-format works only with"),
        ("--to dir:out --file-format avro --format template-json", "template-avro"),
        ("--to dir:out --file-format template-avro --format template-json", "leave out --format"),
        ("--to dir:out --file-base64 keys", "only with --file-format template-text"),
        ("--to dir:out --file-prefix _a", "pass over"),
        ("--to dir:out --exactly-once", "works only with Kafka"),
        ("--to dir:out --in-flight 9", "512 MiB at most"),
    ] {
        scene.fails(flags, reason);
    }
    assert_eq!(scene.path("").read_dir().unwrap().count(), 0);
    scene.succeeds("--to dir:out");
    scene.fails("--to dir:out --file-format parquet", "--reconfigure");
}

/// Cloud Storage's XML API is close enough to S3's for MinIO to answer it, without a login.
#[test]
#[ignore = "needs MinIO and the readers"]
fn cloud_storage_over_tls_refuses_and_then_takes_files() {
    let (scene, tokens, minio) = (Scene::new(), Tokens::start(), Minio::new(true));
    let run = |command| {
        let mut command = on_google(&scene, command, &minio.endpoint(), &tokens);
        command.env("GOOGLE_SKIP_SIGNATURE", "true").env("SSL_CERT_FILE", certificate());
        Worker::start(&mut command)
    };
    let tail = || run(scene.until_now("--to gs://bucket/out --file-format parquet"));
    scene.set("a", "1");

    let report = run(doctor(&scene, "gs://bucket/out")).ends_with(1).output();
    assert!(report.contains("gs://bucket/out/") && report.contains("objects.get"), "{report}");
    minio.allow(&["s3:GetObject", "s3:ListBucket"]);
    run(doctor(&scene, "gs://bucket/out")).ends_with(0);
    let log = tail().ends_with(1).log();
    assert!(log.contains("gs://bucket/out/") && log.contains("storage.objects.create"), "{log}");

    minio.allow(&["s3:*"]);
    tail().ends_with(0);
    minio.download(&scene);
    assert_eq!(pick(&read(&scene, &["pyarrow", "out"]), "row_key value"), json!([["a", "1"]]));
}

#[test]
#[ignore = "needs MinIO"]
fn a_missing_bucket_and_a_wrong_key_are_named() {
    let (scene, minio) = (Scene::new(), Minio::new(false));
    let mut command = doctor(&scene, "s3://missing/out");
    let report = Worker::start(command.envs(minio.settings())).ends_with(1).output();
    assert!(report.contains("s3://missing/out/") && report.contains("NoSuchBucket"), "{report}");

    scene.set("a", "1");
    let mut command = scene.until_now("--to s3://bucket/out");
    command.envs(minio.settings()).env("AWS_SECRET_ACCESS_KEY", "hunter2");
    let log = Worker::start(&mut command).ends_with(1).log();
    assert!(log.contains("SignatureDoesNotMatch") && !log.contains("hunter2"), "{log}");
}

#[test]
#[ignore = "needs MinIO"]
fn markers_reach_a_bucket_that_has_some_already_with_conditional_writes_or_without() {
    let (mut scene, minio) = (Scene::new(), Minio::new(false));
    let now = scene.start;
    for (hours, conditions) in [(1, "etag"), (2, "etag"), (3, "disabled")] {
        scene.start = now.saturating_sub(HOUR * hours);
        let mut command = scene.until_now(&format!("--to s3://bucket/out --name from-{hours}"));
        command.envs(minio.settings()).env("AWS_CONDITIONAL_PUT", conditions);
        Worker::start(&mut command).ends_with(0);
        minio.download(&scene);
        assert!(scene.path(&format!("out/{}/_SUCCESS", folder_of(scene.start))).exists());
    }
}

#[test]
#[ignore = "needs MinIO and the readers"]
fn a_parquet_file_of_many_blocks_arrives_whole() {
    let (scene, minio, mut random) = (Scene::new(), Minio::new(false), fastrand::Rng::with_seed(1));
    let value = |_| String::from_iter((0..10_000).map(|_| random.alphanumeric()));
    let values = Vec::from_iter((0..100).map(value));
    values.iter().for_each(|value| scene.set("a", value.clone()));
    let mut command = scene.until_now("--to s3://bucket/out --file-format parquet");
    Worker::start(command.envs(minio.settings())).ends_with(0);

    minio.download(&scene);
    let query = "SELECT decode(value) AS text FROM 'out/*/*/*.parquet' ORDER BY __sequence";
    let records = read(&scene, &["duckdb", query]);
    assert!(records.iter().map(|it| &it["text"]).eq(&values));
}
