//! `braidstream tail` into buckets and folders.
#![cfg(feature = "objects")]

#[path = "../../../objects/tests/objects_sink/bucket.rs"]
#[allow(dead_code, reason = "the other program that has it uses the rest")]
mod bucket;
mod formats;
mod minio;
mod readers;
mod running;
#[path = "../outputs/scene.rs"]
#[allow(dead_code, reason = "the other program that has it uses the rest")]
mod scene;
mod storms;
#[path = "../first_day/tokens.rs"]
#[allow(dead_code, reason = "the other program that has it uses the rest")]
mod tokens;
