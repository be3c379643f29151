//! A table, a strict Pub/Sub, and commands that can reach nothing else.

use std::process::Command;

use serde_json::Value;

use crate::scene::{Scene, Worker};
use crate::strict::Strict;
use crate::strict::proto::PubsubMessage;
use crate::tokens::Tokens;

pub(crate) const TO: &str = "--to pubsub://p/orders";

pub(crate) struct Stage {
    pub(crate) scene: Scene,
    pub(crate) server: Strict,
    pub(crate) tokens: Tokens,
}

impl Stage {
    pub(crate) fn new() -> Self {
        Self { scene: Scene::new(), server: Strict::start(), tokens: Tokens::start() }
    }

    /// The token server is also the proxy for every other host, and tunnels nowhere.
    pub(crate) fn confine(&self, mut command: Command) -> Command {
        self.tokens.confine(&self.scene, &mut command);
        command.env("HTTPS_PROXY", self.tokens.url("")).env("NO_PROXY", "127.0.0.1");
        command.env("PUBSUB_EMULATOR_HOST", self.server.address());
        command
    }

    pub(crate) fn start(&self, flags: &str) -> Worker {
        let flags = format!("--store sqlite:store.db {flags}");
        Worker::start(&mut self.confine(self.scene.command(&flags)))
    }

    /// Runs up to the last write so far, and gives the log.
    #[track_caller]
    pub(crate) fn ends_with(&self, code: i32, flags: &str) -> String {
        Worker::start(&mut self.confine(self.scene.until_now(flags))).ends_with(code).log()
    }

    #[track_caller]
    pub(crate) fn fails(&self, flags: &str, words: &str) {
        let log = self.ends_with(1, flags);
        assert!(log.contains(words), "no {words:?} in {log}");
    }

    /// What `doctor` says of the destination.
    pub(crate) fn examine(&self, flags: &str) -> String {
        let table = format!(
            "--project p --instance main --table orders --endpoint {}",
            self.scene.endpoint()
        );
        let doctor = self.scene.program(&format!("doctor --json --store memory {table} {flags}"));
        let report: Value =
            serde_json::from_slice(&self.confine(doctor).output().unwrap().stdout).unwrap();
        let mut checks = report["checks"].as_array().unwrap().iter();
        let check = checks.find(|check| check["check"] == "destination").unwrap();
        ["verdict", "found", "remedy"]
            .map(|name| check[name].as_str().unwrap_or_default())
            .join(": ")
    }
}

pub(crate) fn json(message: &PubsubMessage) -> Value {
    serde_json::from_slice(&message.data).unwrap()
}

pub(crate) fn value(message: &PubsubMessage) -> String {
    json(message)["mutations"][0]["value"].as_str().unwrap().to_owned()
}
