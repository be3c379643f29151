//! OAUTHBEARER, against a real broker whose validator takes Google's form of token, and plain JWTs.

use crate::logins::log_in;
use crate::scene::{Scene, Worker, variable};
use crate::tokens::Tokens;

/// Writes the settings' file, and gives the flag for it.
fn settings(scene: &Scene, more: &str) -> &'static str {
    let authority = variable("KAFKA_CA");
    let text = format!(
        "security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER\nssl.ca.location={authority}\n{more}"
    );
    std::fs::write(scene.path("kafka.properties"), text).unwrap();
    "--kafka-config kafka.properties"
}

fn topic(name: &str) -> String {
    format!("kafka://{}/{name}", variable("KAFKA_SECURE"))
}

fn oidc(tokens: &Tokens, secret: &str) -> String {
    let url = format!("token.endpoint.url={}", tokens.url("oidc"));
    let settings = [&*url, "client.id=app", &format!("client.secret={secret}"), "scope=kafka"];
    settings.map(|setting| format!("sasl.oauthbearer.{setting}\n")).concat()
}

#[test]
#[ignore = "needs Kafka"]
fn google_s_credentials_log_in_under_their_account_s_name() {
    let (scene, tokens) = (Scene::new(), Tokens::start());
    scene.set("a", "1");
    let mut command =
        scene.until_now(&format!("--to {} {}", topic("google"), settings(&scene, "")));
    // The broker knows only the machine's account.
    let log = log_in(&scene, tokens.confine(&scene, &mut command), tokens.user().to_string())
        .ends_with(1)
        .log();
    assert!(log.contains("invalid_token"), "{log}");
    scene.set("b", "2");
    let mut command =
        scene.until_now(&format!("--to {} {}", topic("google"), settings(&scene, "")));
    Worker::start(tokens.confine(&scene, &mut command)).ends_with(0);
}

#[test]
#[ignore = "needs Kafka"]
fn an_oidc_endpoint_s_refusal_is_told_and_its_token_logs_in() {
    let (scene, tokens) = (Scene::new(), Tokens::start());
    scene.set("a", "1");
    let run = |secret| {
        let flags = format!("--to {} {}", topic("oidc"), settings(&scene, &oidc(&tokens, secret)));
        Worker::start(tokens.confine(&scene, &mut scene.until_now(&flags)))
    };
    let log = run("hunter3").ends_with(1).log();
    assert!(log.contains("invalid_grant") && !log.contains("hunter3"), "{log}");
    run("hunter2").ends_with(0);
}

#[test]
#[ignore = "needs Kafka"]
fn a_crashed_worker_is_settled_through_the_login_after_a_rewind() {
    let (scene, tokens) = (Scene::new(), Tokens::start());
    scene.set("a", "1");
    let flags = format!("--to {} {} --exactly-once", topic("once"), settings(&scene, ""));
    let run = |flags: &str| Worker::start(tokens.confine(&scene, &mut scene.until_now(flags)));
    assert!(run(&flags).ends_with(1).log().contains("cleanup.policy=compact"));
    scene.succeeds(&format!("--name maker --to kafka://{}/once-receipts", variable("KAFKA")));

    let mut command = scene.command(&format!("{flags} --store sqlite:store.db --lease 2s"));
    let mut crashed = Worker::start(tokens.confine(&scene, &mut command));
    crashed.awaits_log("joined");
    drop(crashed);
    let consumer = "--store sqlite:store.db --name orders";
    let workers = || {
        let status = scene.program(&format!("status {consumer} --json")).output().unwrap().stdout;
        serde_json::from_slice::<serde_json::Value>(&status).unwrap()["workers"]
            .as_array()
            .unwrap()
            .len()
    };
    Worker::start(
        &mut scene.program(&format!("rewind {consumer} --to-time {} --yes", scene.start)),
    )
    .ends_with(0);
    assert_eq!(workers(), 1, "the crashed worker has not been fenced yet");
    run(&flags).ends_with(0);
    assert_eq!(workers(), 0);
}

#[cfg(feature = "tree")]
#[test]
#[ignore = "needs Kafka"]
fn a_tree_s_topic_is_read_through_the_login() {
    let (scene, tokens) = (Scene::new(), Tokens::start());
    scene.set("a", "1");
    scene.succeeds(&format!("--to kafka://{}/no-tree", variable("KAFKA")));
    let from =
        format!("--from {} {}", topic("no-tree"), settings(&scene, &oidc(&tokens, "hunter2")));
    let mut command = scene.program(&format!("tree sync {from} --to sqlite:tree.db --table tree"));
    let log = Worker::start(tokens.confine(&scene, &mut command)).ends_with(1).log();
    assert!(log.contains("is malformed"), "it has not read the change: {log}");
}
