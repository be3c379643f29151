//! Identity tokens on HTTP requests, as Cloud Run wants them.

use std::process::Command;
use std::time::Duration;

use tiny_http::{Response, Server};

use crate::logins::{files, log_in};
use crate::scene::{Scene, Worker};
use crate::tokens::{AUDIENCE, Tokens};

struct Service {
    scene: Scene,
    tokens: Tokens,
    server: Server,
}

impl Service {
    fn start() -> Self {
        let scene = Scene::new();
        scene.set("a", "1");
        Self { scene, tokens: Tokens::start(), server: Server::http("127.0.0.1:0").unwrap() }
    }

    fn tail(&self, flags: &str) -> Command {
        let (to, end) = (self.server.server_addr(), self.scene.table.now());
        let mut command = self.scene.command(&format!(
            "--store memory --end-time {end} --to http://{to} --http-audience {AUDIENCE} \
             --log-level debug {flags}"
        ));
        self.tokens.confine(&self.scene, &mut command);
        command
    }

    /// Answers the next request, and gives one of its headers.
    fn answer(&self, status: u16, header: &'static str) -> String {
        let request = self.server.recv_timeout(Duration::from_secs(60)).unwrap().unwrap();
        let found = request.headers().iter().find(|it| it.field.equiv(header));
        let value = found.expect(header).value.to_string();
        request.respond(Response::empty(status)).unwrap();
        value
    }
}

#[test]
#[ignore = "needs openssl"]
fn every_way_to_be_a_service_account_gives_one_and_the_others_say_why_not() {
    let service = Service::start();
    for (file, token) in files(&service.scene, &service.tokens) {
        let worker = log_in(&service.scene, &mut service.tail(""), file.to_string());
        if ["of-key", "of-robot"].contains(&token) {
            assert_eq!(service.answer(200, "authorization"), format!("Bearer id-{token}"));
            assert!(!worker.ends_with(0).log().contains(token));
        } else {
            assert!(worker.ends_with(1).log().contains("only a service account"));
        }
    }
}

#[test]
#[ignore = "waits half a minute"]
fn a_machine_without_a_service_account_says_so_and_gives_up() {
    let service = Service::start();
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let worker = Worker::start(service.tail("").env("GCE_METADATA_HOST", closed.to_string()));
    assert!(worker.ends_with(1).log().contains("an identity token needs a service account"));
}

#[test]
fn a_token_for_plain_http_passes_no_proxy() {
    let service = Service::start();
    let proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", proxy.local_addr().unwrap());
    let mut command = service.tail("");
    let worker = Worker::start(command.env("HTTP_PROXY", address));
    assert_eq!(service.answer(200, "authorization"), "Bearer id-of-machine");
    worker.ends_with(0);
}

#[test]
fn a_stale_token_is_renewed_once_and_a_refusal_names_the_permission() {
    let service = Service::start();
    let worker = Worker::start(&mut service.tail("--http-header Authorization:own"));
    assert_eq!(service.answer(401, "x-serverless-authorization"), "Bearer id-of-machine");
    assert_eq!(service.answer(403, "authorization"), "own");
    assert!(worker.ends_with(1).log().contains("roles/run.invoker"));
    assert_eq!(service.tokens.statuses.lock().unwrap().len(), 2);
}
