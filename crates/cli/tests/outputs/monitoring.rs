//! Metrics, health checks, logs and the environment.

use std::io::Write;
use std::net::TcpStream;

use braidstream_emulator::{Fault, KeyRange, Refusal};

use crate::scene::{Scene, Worker, eventually, json_lines, keys};

fn get(address: &str, path: &str) -> (u16, String) {
    let mut socket = TcpStream::connect(address).unwrap();
    socket.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
    let answer = std::io::read_to_string(socket).unwrap();
    (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.to_owned())
}

fn metrics_address(worker: &mut Worker) -> String {
    worker.awaits_log("/metrics\n");
    let log = worker.log();
    let (_, rest) = log.split_once("serving metrics on http://").unwrap();
    rest.split_once('/').unwrap().0.to_owned()
}

#[test]
fn metrics_count_what_happens_and_readiness_follows_the_consumer() {
    let scene = Scene::new();
    let outage = scene.table.inject(Fault::Refuse(KeyRange::ALL, Refusal::Unavailable));
    let mut worker = Worker::start(&mut scene.command("--store memory --metrics 0"));
    let address = metrics_address(&mut worker);
    assert!(address.starts_with("127.0.0.1:"));
    assert_eq!((get(&address, "/healthz").0, get(&address, "/readyz").0), (200, 503));
    drop(outage);
    eventually("readiness", || (get(&address, "/readyz").0 == 200).then_some(()));

    scene.set("a", "1");
    scene.set("z", "2");
    eventually("both changes", || (worker.lines().len() == 2).then_some(()));
    scene.table.split("m");
    for (name, expected) in [
        ("change_stream_mutation_user_count", 2.0..=2.0),
        ("change_stream_mutation_gc_count", 0.0..=0.0),
        ("closestream_count", 1.0..=1.0),
        ("partition_record_split_count", 2.0..=2.0),
        ("partition_stream_count", 2.0..=2.0),
        ("heartbeat_count", 1.0..=f64::MAX),
        ("takeovers_total", 0.0..=0.0),
        ("buffered_bytes", 0.0..=f64::MAX),
        ("watermark_age_seconds", 0.0..=600.0),
        ("processing_delay_from_commit_timestamp_seconds_count", 1.0..=2.0),
    ] {
        let prefix = format!("braidstream_{name} ");
        eventually(name, || {
            let (_, page) = get(&address, "/metrics");
            let value = page.lines().find_map(|line| line.strip_prefix(&prefix))?;
            expected.contains(&value.parse::<f64>().unwrap()).then_some(())
        });
    }
}

#[test]
fn every_metric_and_every_setting_that_deploy_names_exists() {
    let read = |file| {
        std::fs::read_to_string(format!("{}/../../deploy/{file}", env!("CARGO_MANIFEST_DIR")))
            .unwrap()
    };
    let named = |text: &str, prefix: &str| -> Vec<String> {
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        words
            .filter(|word| word.starts_with(prefix) && *word != prefix)
            .map(str::to_owned)
            .collect()
    };
    let scene = Scene::new();
    let help = String::from_utf8(scene.program("tail --help").output().unwrap().stdout).unwrap();
    let settings = named(&read("kubernetes.yaml"), "BRAIDSTREAM_");
    assert!(
        settings.len() > 5 && settings.iter().all(|it| named(&help, "BRAIDSTREAM_").contains(it))
    );

    // The sinks' counters need a delivery, which need not succeed.
    scene.set("a", "1");
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let flags = format!("--store memory --metrics 0 --to http://{}", silent.local_addr().unwrap());
    let mut worker = Worker::start(&mut scene.command(&flags));
    let address = metrics_address(&mut worker);
    let metrics = named(&(read("alerts.yaml") + &read("dashboard.json")), "braidstream_");
    assert!(metrics.len() > 20);
    for metric in metrics {
        eventually(&metric, || {
            named(&get(&address, "/metrics").1, "braidstream_").contains(&metric).then_some(())
        });
    }
}

#[test]
fn a_server_that_falls_silent_is_a_stall_and_ends_the_readiness() {
    let scene = Scene::new();
    let mut worker =
        Worker::start(&mut scene.command("--store memory --metrics 0 --stall-after 2s"));
    let address = metrics_address(&mut worker);
    let shows = |status, stalled: u8| {
        let line = format!("braidstream_stalled_partitions{{waits_for=\"server\"}} {stalled}\n");
        (get(&address, "/readyz").0 == status && get(&address, "/metrics").1.contains(&line))
            .then_some(())
    };
    eventually("health", || shows(200, 0));
    let silence = scene.table.inject(Fault::Hold(KeyRange::ALL));
    eventually("the stall", || shows(503, 1));
    drop(silence);
    eventually("its end", || shows(200, 0));
}

#[cfg(target_os = "linux")]
#[test]
fn nothing_listens_without_the_flag() {
    let listening = |flags: &str| {
        let scene = Scene::new();
        let mut worker = Worker::start(&mut scene.command(flags));
        worker.awaits_log("joined");
        let process = format!("/proc/{}", worker.child.id());
        let open: Vec<_> = std::fs::read_dir(format!("{process}/fd"))
            .unwrap()
            .filter_map(|entry| std::fs::read_link(entry.ok()?.path()).ok())
            .collect();
        let read = |name| std::fs::read_to_string(format!("{process}/net/{name}"));
        let sockets = read("tcp").unwrap() + &read("tcp6").unwrap_or_default();
        let is_its_listener = |line: &&str| {
            let fields: Vec<_> = line.split_whitespace().collect();
            fields[3] == "0A" && open.contains(&format!("socket:[{}]", fields[9]).into())
        };
        sockets.lines().filter(is_its_listener).collect::<std::collections::BTreeSet<_>>().len()
    };
    assert_eq!((listening("--store memory"), listening("--store memory --metrics 0")), (0, 1));
}

#[test]
fn json_logs_are_json_to_the_last_error() {
    let scene = Scene::new();
    let log = json_lines(&scene.succeeds("--log-format json").log());
    let warning = log.iter().find(|line| line["level"] == "WARN").unwrap();
    assert!(warning["message"].as_str().unwrap().contains("anew"), "{warning}");
    assert!(warning["timestamp"].is_string());

    let log = json_lines(&scene.fails("--log-format json --on-start fail-if-exists", "ERROR"));
    assert_eq!(log.last().unwrap()["level"], "ERROR");
}

#[test]
fn variables_stand_in_for_flags_and_flags_win() {
    let scene = Scene::new();
    scene.set("a", "1");
    let mut command = scene.command(&format!("--to file:flag --end-time {}", scene.table.now()));
    command.envs([
        ("BRAIDSTREAM_STORE", "sqlite:variable.db"),
        ("BRAIDSTREAM_TO", "file:variable"),
        ("BRAIDSTREAM_FAMILY", "g,f"),
        ("BRAIDSTREAM_STRIP_VALUES", "true"),
        ("BRAIDSTREAM_LOG_FORMAT", "json"),
    ]);
    assert!(!json_lines(&Worker::start(&mut command).ends_with(0).log()).is_empty());
    let lines = scene.read("flag");
    assert_eq!((keys(&lines), lines[0]["mutations"][0].get("value")), (vec!["a"], None));
    assert!(scene.path("variable.db").exists() && !scene.path("variable").exists());
}
