//! Both APIs behind TLS, with tokens from a server of the test's own.

use std::process::Command;

use tonic::Code;

use crate::scene::{Scene, Worker, variable};
use crate::server::Server;
use crate::service::Fault;
use crate::tokens::Tokens;

fn start() -> (Scene, Server, Tokens) {
    let scene = Scene::new();
    scene.set("a", "1");
    let server = Server::behind(&scene, Some(crate::tls::acceptor(&["h2", "http/1.1"])));
    (scene, server, Tokens::start())
}

fn tail(scene: &Scene, server: &Server, tokens: &Tokens) -> Command {
    let mut login = tokens.user();
    login["quota_project_id"] = "payer".into();
    std::fs::write(scene.path("login.json"), login.to_string()).unwrap();
    let mut command = scene.until_now(&server.flags("--log-level debug"));
    tokens.confine(scene, &mut command).env("SSL_CERT_FILE", variable("TLS_CA"));
    command.env("GOOGLE_APPLICATION_CREDENTIALS", scene.path("login.json"));
    command
}

#[test]
#[ignore = "needs a certificate"]
fn both_apis_get_the_token_and_a_refused_one_is_renewed() {
    let (scene, server, tokens) = start();
    server.service().rest_faults.push_back(("GET", 401, "authError"));
    let log = Worker::start(&mut tail(&scene, &server, &tokens)).ends_with(0).log();
    assert!(!log.contains("of-user") && !log.contains("hunter2"), "{log}");
    assert_eq!(server.column("value"), ["1"]);
    let mut logins = server.service().logins.clone();
    logins.sort();
    logins.dedup();
    assert_eq!(logins, ["REST Bearer of-user payer", "gRPC Bearer of-user payer"]);
    assert_eq!(tokens.statuses.lock().unwrap().len(), 2);
}

#[test]
#[ignore = "needs a certificate"]
fn a_login_that_never_works_stops_the_worker_and_so_does_an_unknown_authority() {
    let (scene, server, tokens) = start();
    let fails = |command: &mut Command, cause: &str| {
        let log = Worker::start(command).ends_with(1).log();
        assert!(log.contains(cause), "{log}");
    };
    let mut distrustful = tail(&scene, &server, &tokens);
    fails(distrustful.env("SSL_CERT_FILE", variable("TLS_OTHER_CA")), "in SSL_CERT_FILE");
    assert!(server.service().logins.is_empty());
    server.service().faults.extend([Fault::Ends(Code::Unauthenticated); 4]);
    fails(&mut tail(&scene, &server, &tokens), "check the credentials");
}
