//! `--to pubsub://...`. Every server is on this machine.
#![cfg(all(unix, feature = "pubsub"))]

mod flags;
#[path = "../../../pubsub/tests/pubsub_sink/google.rs"]
mod google;
#[path = "../outputs/scene.rs"]
#[allow(dead_code, reason = "the other programs that have it use the rest")]
mod scene;
mod stage;
mod storms;
#[path = "../../../pubsub/tests/pubsub_sink/strict.rs"]
#[allow(dead_code, reason = "the tests of the sink use the rest")]
mod strict;
#[path = "../first_day/tls.rs"]
mod tls;
#[path = "../first_day/tokens.rs"]
#[allow(dead_code, reason = "the other program that has it uses the rest")]
mod tokens;
