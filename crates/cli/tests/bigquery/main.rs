//! `tail --to bigquery://...`, into a strict stand-in for the service and into `bqemulator`.
//!
//! Every worker is given both endpoints, on this machine.
#![cfg(all(unix, feature = "bigquery"))]

mod emulator;
mod failures;
mod logins;
mod rows;
#[path = "../outputs/scene.rs"]
#[allow(dead_code, reason = "the other programs that have it use the rest")]
mod scene;
mod server;
mod service;
mod stored;
mod storm;
mod tables;
#[path = "../first_day/tls.rs"]
mod tls;
#[path = "../first_day/tokens.rs"]
#[allow(dead_code, reason = "the other program that has it uses the rest")]
mod tokens;
