//! The manual is true: its examples print what it shows, its flags exist, and its links resolve.
//!
//! Every block that is marked `console` is run. One that is marked `console services` needs
//! Postgres, Python or curl, so its page waits for `scripts/suites/copy`.
#![cfg(all(unix, feature = "bigquery", feature = "objects", feature = "pubsub"))]
#![cfg(all(feature = "snapshot", feature = "tree"))]

mod examples;
mod flags;
mod links;
mod page;
mod shell;

#[track_caller]
fn assert_none(faults: impl IntoIterator<Item = String>) {
    let faults = Vec::from_iter(faults);
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}
