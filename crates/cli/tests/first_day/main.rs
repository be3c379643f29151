//! What a first deployment meets: Google's logins, a proxy, a clock, and the operator's tools.
//!
//! Every server is on this machine. A worker has an empty environment, and whenever it may look for
//! credentials, `GCE_METADATA_HOST` and `PATH` are the test's own.
#![cfg(unix)]

mod doctor;
mod front;
mod id_tokens;
#[cfg(feature = "kafka")]
mod kafka;
mod logins;
mod network;
mod profiles;
#[path = "../outputs/scene.rs"]
#[allow(dead_code, reason = "the other program that has it uses the rest")]
mod scene;
mod tls;
mod tokens;
