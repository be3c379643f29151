//! Each kind of Application Default Credentials, on the stream, the Bigtable store and Cloud Storage.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::front::Front;
use crate::scene::{Scene, Worker, keys};
use crate::tokens::Tokens;

const NAMED: &str = "GOOGLE_APPLICATION_CREDENTIALS";

fn with(mut file: Value, field: &str, value: impl Into<Value>) -> Value {
    file[field] = value.into();
    file
}

fn federation(scene: &Scene, tokens: &Tokens) -> Value {
    std::fs::write(scene.path("subject"), r#"{"id": "subject-hunter2"}"#).unwrap();
    let format = json!({ "type": "json", "subject_token_field_name": "id" });
    json!({
        "type": "external_account", "token_url": tokens.url("sts"), "audience": "pool",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "credential_source": { "file": scene.path("subject"), "format": format },
    })
}

/// Each kind of file, with the token that it leads to.
pub(crate) fn files(scene: &Scene, tokens: &Tokens) -> [(Value, &'static str); 6] {
    let key =
        Command::new("openssl").args(["genpkey", "-algorithm", "RSA"]).output().unwrap().stdout;
    let key = json!({
        "type": "service_account", "token_uri": tokens.url("oauth"),
        "client_email": "key@example.invalid", "private_key": String::from_utf8(key).unwrap(),
    });
    let impersonate =
        |file| with(file, "service_account_impersonation_url", tokens.impersonation_url());
    let workforce = with(tokens.user(), "type", "external_account_authorized_user");
    [
        (key, "of-key"),
        (tokens.user(), "of-user"),
        (federation(scene, tokens), "of-federation"),
        (with(workforce, "token_url", tokens.url("sts")), "of-federation"),
        (impersonate(federation(scene, tokens)), "of-robot"),
        (
            impersonate(
                json!({ "type": "impersonated_service_account", "source_credentials": tokens.user() }),
            ),
            "of-robot",
        ),
    ]
}

pub(crate) fn log_in(scene: &Scene, command: &mut Command, file: impl AsRef<[u8]>) -> Worker {
    std::fs::write(scene.path("login.json"), file).unwrap();
    Worker::start(command.env(NAMED, scene.path("login.json")))
}

#[track_caller]
fn assert_streams(worker: Worker, front: &Front, token: &str) {
    let worker = worker.ends_with(0);
    assert_eq!(keys(&worker.lines()), ["a"]);
    assert_eq!(
        front.header("ReadChangeStream", "authorization").unwrap(),
        format!("Bearer {token}")
    );
    assert!(!worker.log().contains("hunter2") && !worker.log().contains(token), "{}", worker.log());
}

fn scene() -> Scene {
    let scene = Scene::new();
    scene.set("a", "1");
    scene
}

#[test]
#[ignore = "needs a certificate, and openssl"]
fn every_kind_of_file_streams_and_names_its_quota_project() {
    let scene = scene();
    let front = Front::start(&scene);
    let quota = || front.header("ReadChangeStream", "x-goog-user-project");
    for (file, token) in files(&scene, &front.tokens) {
        let file = with(file, "quota_project_id", "payer").to_string();
        assert_streams(
            log_in(&scene, &mut front.tail(&scene, "--log-level debug"), file),
            &front,
            token,
        );
        assert_eq!(quota().unwrap(), "payer");
    }
    let mut command = front.tail(&scene, "");
    command.env(NAMED, scene.path("login.json")).env("GOOGLE_CLOUD_QUOTA_PROJECT", "other");
    assert_streams(Worker::start(&mut command), &front, "of-robot");
    assert_eq!(quota().unwrap(), "other");
}

#[test]
#[ignore = "needs a certificate"]
fn a_file_that_windows_has_saved_is_read() {
    let scene = scene();
    let front = Front::start(&scene);
    let text = format!("\u{feff}{:#}\n", front.tokens.user()).replace('\n', "\r\n");
    for bytes in [text.encode_utf16().flat_map(u16::to_le_bytes).collect(), text.into_bytes()] {
        assert_streams(log_in(&scene, &mut front.tail(&scene, ""), bytes), &front, "of-user");
    }
}

#[test]
#[ignore = "needs a certificate"]
fn without_a_named_file_gcloud_s_file_comes_first_then_the_machine_and_then_gcloud_itself() {
    let scene = scene();
    let front = Front::start(&scene);
    let gcloud = scene.path("bin/gcloud");
    std::fs::create_dir(scene.path("bin")).unwrap();
    std::fs::write(&gcloud, "#!/bin/sh\n[ \"$2\" = print-access-token ] && echo of-gcloud")
        .unwrap();
    std::fs::set_permissions(gcloud, PermissionsExt::from_mode(0o755)).unwrap();
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let laptop = Worker::start(front.tail(&scene, "").env("GCE_METADATA_HOST", closed.to_string()));
    assert_streams(laptop, &front, "of-gcloud");

    assert_streams(Worker::start(front.tail(&scene, "").env(NAMED, "")), &front, "of-machine");

    let folder = scene.path(".config/gcloud");
    std::fs::create_dir_all(&folder).unwrap();
    let file = front.tokens.user().to_string();
    std::fs::write(folder.join("application_default_credentials.json"), file).unwrap();
    assert_streams(Worker::start(&mut front.tail(&scene, "")), &front, "of-user");
}

#[test]
#[ignore = "needs a certificate"]
fn a_machine_without_credentials_says_so_and_gives_up() {
    let scene = scene();
    let front = Front::start(&scene);
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut worker =
        Worker::start(front.tail(&scene, "").env("GCE_METADATA_HOST", closed.to_string()));
    worker.awaits_log("no credentials are configured");
    assert!(worker.ends_with(1).log().contains(NAMED));
}

#[test]
#[ignore = "needs a certificate"]
fn a_login_that_cannot_work_ends_the_worker_and_shows_no_secret() {
    let scene = scene();
    let front = Front::start(&scene);
    let mut misnamed = federation(&scene, &front.tokens);
    misnamed["credential_source"]["format"]["subject_token_field_name"] = "other".into();
    let key = json!({ "type": "service_account", "token_uri": front.tokens.url("oauth"), "client_email": "a", "private_key": "hunter2" });
    for (file, cause) in [
        (
            with(front.tokens.user(), "refresh_token", "revoked-hunter2").to_string(),
            "invalid_grant",
        ),
        (misnamed.to_string(), "field `other`"),
        (key.to_string(), "private key is damaged"),
        ("hunter2".to_owned(), "not JSON"),
        (r#"{"installed": {"client_secret": "hunter2"}}"#.to_owned(), "no \"type\""),
    ] {
        let log = log_in(&scene, &mut front.tail(&scene, ""), file).ends_with(1).log();
        assert!(log.contains(cause) && !log.contains("hunter2"), "{log}");
    }
    let log = Worker::start(front.tail(&scene, "").env(NAMED, front.tokens.user().to_string()))
        .ends_with(1)
        .log();
    assert!(log.contains("must name a file") && !log.contains("hunter2"), "{log}");
}

#[test]
#[ignore = "needs a certificate"]
fn a_token_that_is_refused_is_not_taken_from_any_cache_again() {
    let (scene, is_first) = (scene(), std::sync::atomic::AtomicBool::new(true));
    let front = Front::with(&scene, Tokens::start(), move |_, _| {
        let is_first = is_first.swap(false, std::sync::atomic::Ordering::Relaxed);
        is_first.then(|| tonic::Status::unauthenticated("revoked"))
    });
    assert_streams(Worker::start(&mut front.tail(&scene, "")), &front, "of-machine");
    assert_eq!(*front.tokens.statuses.lock().unwrap(), [200, 200]);
}

fn starting_token_server() -> Tokens {
    let mut first = None;
    Tokens::with(move || match first.get_or_insert_with(Instant::now).elapsed() {
        age if age < Duration::from_secs(3) => 503,
        _ => 200,
    })
}

#[test]
#[ignore = "needs a certificate, and Google's Bigtable emulator"]
fn a_token_server_that_is_still_starting_is_waited_for() {
    let scene = scene();
    for has_bigtable_store in [false, true] {
        let front = Front::with(&scene, starting_token_server(), |_, _| None);
        let store = format!(
            "--name late --store bigtable://p/main/late?endpoint=https://{}",
            front.address
        );
        let mut command = front.tail(&scene, if has_bigtable_store { &store } else { "" });
        assert_streams(Worker::start(&mut command), &front, "of-machine");
        // The stream and the store share one token.
        let statuses = front.tokens.statuses.lock().unwrap();
        assert_eq!((statuses[0], statuses.iter().filter(|it| **it == 200).count()), (503, 1));
    }
}

#[cfg(feature = "snapshot")]
#[test]
fn cloud_storage_takes_a_federated_login() {
    let (scene, tokens) = (Scene::new(), Tokens::start());
    let bucket = tiny_http::Server::http("127.0.0.1:0").unwrap();
    scene.succeeds("");
    let mut command =
        scene.program("savepoint create --name orders --store sqlite:store.db --files gs://bucket");
    command.env("GOOGLE_BASE_URL", format!("http://{}", bucket.server_addr()));
    tokens.confine(&scene, &mut command).env("GOOGLE_ALLOW_HTTP", "true");
    let _worker = log_in(&scene, &mut command, federation(&scene, &tokens).to_string());
    let request = bucket.recv_timeout(crate::scene::PATIENCE).unwrap().expect("a request");
    assert!(request.headers().iter().any(|header| header.value == "Bearer of-federation"));
}
