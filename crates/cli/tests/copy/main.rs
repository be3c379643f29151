//! A true copy, through the real program: backfill, whole rows, typed columns, the replica, the lake
//! and `verify`. The ignored tests are run by scripts/suites/copy.
#![cfg(feature = "acid")]

#[cfg(feature = "kafka")]
mod debezium;
mod lake;
mod lines;
#[allow(dead_code, reason = "it is shared with the tests of tail")]
#[path = "../tail/process.rs"]
mod process;
mod replica;
mod site;
mod storm;
