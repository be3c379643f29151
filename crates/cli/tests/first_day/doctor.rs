//! `braidstream doctor`, on healthy and faulty deployments.

use std::collections::BTreeMap;
use std::process::Command;

use braidstream_emulator::{Fault, KeyRange, Refusal};
use serde_json::Value;

use crate::front::Front;
use crate::logins::files;
use crate::scene::{Scene, variable};
use crate::tokens::ROBOT;

/// Each check as `VERDICT: FOUND -> REMEDY`.
pub(crate) struct Report(BTreeMap<String, String>);

impl Report {
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = command.arg("--json").output().unwrap();
        let all = String::from_utf8([&output.stdout[..], &output.stderr].concat()).unwrap();
        assert!(!all.contains("hunter2") && !all.contains("-secret"), "{all}");
        let report: Value = serde_json::from_slice(&output.stdout).expect(&all);
        assert_eq!(report["ok"], output.status.success());
        let line = |check: &Value| {
            let field = |name| check[name].as_str().unwrap_or_default();
            assert_eq!(
                field("remedy").is_empty(),
                ["ok", "skipped"].contains(&field("verdict")),
                "{all}"
            );
            (
                field("check").to_owned(),
                format!("{}: {} -> {}", field("verdict"), field("found"), field("remedy")),
            )
        };
        let checks = Self(report["checks"].as_array().unwrap().iter().map(line).collect());
        assert_eq!(checks.0.values().any(|it| it.starts_with("failed")), !output.status.success());
        checks
    }

    #[track_caller]
    pub(crate) fn says(self, check: &str, verdict: &str, words: &str) -> Self {
        let line = &self.0[check];
        assert!(line.starts_with(verdict) && line.contains(words), "{:#?}", self.0);
        self
    }
}

fn of_emulator(scene: &Scene, flags: &str) -> Report {
    Report::of(&mut command(scene, flags))
}

fn command(scene: &Scene, flags: &str) -> Command {
    let table =
        format!("--project p --instance main --table orders --endpoint {}", scene.endpoint());
    scene.program(&format!("doctor {table} {flags}"))
}

fn is_empty(scene: &Scene) -> bool {
    scene.path("").read_dir().unwrap().next().is_none()
}

#[test]
#[ignore = "needs a certificate"]
fn a_healthy_deployment_passes_every_check() {
    let scene = Scene::new();
    let front = Front::start(&scene);
    scene.table.split("m");
    Report::of(&mut front.command(&scene, "doctor", ""))
        .says("credentials", "ok", "machine@example.invalid, from the metadata server")
        .says("table", "ok", "for 3days")
        .says("app profile", "ok", "\"east\"")
        .says("clock", "ok", "within")
        .says("partitions", "ok", "has 2")
        .says("heartbeat", "ok", "a heartbeat came")
        .says("store", "ok", "will create it")
        .says("consumer", "ok", "would start anew")
        .says("destination", "ok", "stdout");
    assert!(is_empty(&scene));
}

#[test]
#[ignore = "needs a certificate, and openssl"]
fn it_tells_whose_the_credentials_are() {
    let scene = Scene::new();
    let front = Front::start(&scene);
    let nameless = "without an address";
    let accounts =
        ["key@example.invalid", "person@example.invalid", nameless, nameless, ROBOT, ROBOT];
    let mut command = front.command(&scene, "doctor", "");
    command.env("GOOGLE_APPLICATION_CREDENTIALS", scene.path("login.json"));
    for ((file, _), account) in files(&scene, &front.tokens).into_iter().zip(accounts) {
        std::fs::write(scene.path("login.json"), file.to_string()).unwrap();
        let output = String::from_utf8(command.output().unwrap().stdout).unwrap();
        let first = output.lines().next().unwrap();
        assert!(first.starts_with("ok") && first.contains(account), "{output}");
    }
    std::fs::remove_file(scene.path("login.json")).unwrap();
    Report::of(&mut command)
        .says("credentials", "failed", "gcloud auth application-default login")
        .says("heartbeat", "skipped", "")
        .says("store", "ok", "");
}

#[test]
#[ignore = "needs a certificate"]
fn each_fault_of_the_source_comes_with_its_command() {
    let scene = Scene::new();
    let front = Front::start(&scene);
    let doctor = |flags| Report::of(&mut front.command(&scene, "doctor", flags));
    let of_table = |table| {
        let mut command = front.command(&scene, "doctor", "");
        Report::of(command.env("BRAIDSTREAM_TABLE", table))
    };
    let enable = "update plain --change-stream-retention-period 7d --project p --instance main`";
    of_table("plain").says("table", "failed", enable);
    of_table("absent").says("table", "failed", "tables list").says(
        "partitions",
        "failed",
        "NotFound",
    );
    doctor("--app-profile anywhere").says("app profile", "failed", "--route-to");
    doctor("--start-time -4d").says("consumer", "failed", "past retention");
    Report::of(
        front.command(&scene, "doctor", "").env("SSL_CERT_FILE", variable("POSTGRES_OTHER_CA")),
    )
    .says("partitions", "failed", "invalid peer certificate");

    front.set_clock_back(jiff::SignedDuration::from_secs(100));
    doctor("").says("clock", "warning", "s ahead");
    let _denial = scene.table.inject(Fault::Refuse(KeyRange::ALL, Refusal::PermissionDenied));
    doctor("").says(
        "partitions",
        "failed",
        "--member user:machine@example.invalid --role roles/bigtable.admin",
    );
}

#[test]
fn it_judges_the_stored_consumer_as_a_worker_would_and_creates_nothing() {
    let scene = Scene::new();
    let flags = "--store sqlite:store.db --to file:out.jsonl --family f";
    of_emulator(&scene, flags).says("destination", "ok", "out.jsonl").says("table", "skipped", "");
    of_emulator(&scene, "--on-start resume-or-fail").says("store", "failed", "check --store");
    of_emulator(&scene, "--store sqlite:no/store.db --to file:no/out")
        .says("store", "failed", "no/store.db")
        .says("consumer", "skipped", "")
        .says("destination", "failed", "no/out");
    #[cfg(feature = "acid")]
    Report::of(
        command(&scene, "--store memory --to acid:db.t --warehouse lake")
            .args(["--column", "f:q=q int"]),
    )
    .says("store", "warning", "")
    .says("destination", "ok", "will create");
    assert!(is_empty(&scene));

    scene.succeeds("--to file:out.jsonl --family f");
    let stamps = || -> String {
        let database = rusqlite::Connection::open(scene.path("store.db")).unwrap();
        database
            .query_row("SELECT group_concat(stamp) FROM metadata", [], |row| row.get(0))
            .unwrap()
    };
    let before = stamps();
    of_emulator(&scene, flags).says("store", "ok", "takes writes").says("consumer", "ok", "behind");
    of_emulator(&scene, &format!("{flags} --skip-gc")).says("consumer", "failed", "--reconfigure");
    of_emulator(&scene, &format!("{flags} --skip-gc --reconfigure")).says("consumer", "ok", "");
    assert_eq!(stamps(), before);
}

#[test]
fn an_http_server_gets_no_post() {
    let scene = Scene::new();
    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let flags = format!(
        "--store memory --dead-letter dead --to http://me:hunter2@{}/hunter2",
        server.server_addr()
    );
    let serving = std::thread::spawn(move || {
        for status in [405, 401] {
            let request = server.recv().unwrap();
            assert_eq!(request.method(), &tiny_http::Method::Head);
            request.respond(tiny_http::Response::empty(status)).unwrap();
        }
    });
    of_emulator(&scene, &flags).says("destination", "ok", "405");
    of_emulator(&scene, &flags).says("destination", "warning", "401");
    serving.join().unwrap();
    of_emulator(&scene, &flags).says("destination", "failed", "gave no answer");
    assert!(is_empty(&scene));
}

#[test]
#[ignore = "needs Postgres"]
fn postgres_is_asked_for_the_rights_that_a_worker_needs() {
    let (scene, owner) = (Scene::new(), variable("POSTGRES"));
    let sql = |text: &str| {
        let asking = async {
            let client =
                owner.parse::<braidstream_postgres::Database>().unwrap().connect().await.unwrap();
            client.execute(text, &[]).await.unwrap()
        };
        scene.runtime.block_on(asking)
    };
    let flags = |url: &str| format!("--name n --store {url} --to {url} --changes-table changes");
    of_emulator(&scene, &flags(&owner)).says("store", "warning", "store init").says(
        "destination",
        "ok",
        "",
    );
    assert_eq!(sql("SELECT FROM pg_tables WHERE schemaname = 'public'"), 0);

    let mut tail = scene.command(&format!("{} --end-time {}", flags(&owner), scene.table.now()));
    crate::scene::Worker::start(&mut tail).ends_with(0);
    of_emulator(&scene, &flags(&owner)).says("store", "ok", "").says("consumer", "ok", "behind");
    sql("CREATE USER reader PASSWORD 'hunter2' IN ROLE pg_read_all_data");
    sql("GRANT ALL ON braidstream_receipts TO reader");
    let reader = format!("postgres://reader:hunter2@{}", owner.split_once('@').unwrap().1);
    of_emulator(&scene, &flags(&reader)).says("store", "failed", "grant this user").says(
        "destination",
        "failed",
        "permission denied for table changes",
    );
}

#[cfg(feature = "kafka")]
#[test]
#[ignore = "needs Kafka"]
fn kafka_is_asked_for_the_topic_which_is_not_created() {
    let scene = Scene::new();
    scene.set("a", "1");
    let to = format!("--to kafka://{}/examined", variable("KAFKA"));
    for _ in 0..2 {
        of_emulator(&scene, &format!("--store memory {to}")).says(
            "destination",
            "warning",
            "does not exist",
        );
    }
    scene.succeeds(&to);
    of_emulator(&scene, &format!("--store memory {to} --exactly-once")).says(
        "destination",
        "ok",
        "1 partitions",
    );
    let login = [
        "security.protocol=SASL_SSL",
        "sasl.mechanism=PLAIN",
        "sasl.username=me",
        "sasl.password=hunter2",
    ];
    let (login, authority) = (login.join(" --kafka-option "), variable("KAFKA_CA"));
    let to = format!(
        "--to kafka://{}/examined --kafka-option ssl.ca.location={authority}",
        variable("KAFKA_SECURE")
    );
    of_emulator(&scene, &format!("--store memory {to} --kafka-option {login}")).says(
        "destination",
        "failed",
        "Invalid username or password",
    );
}
