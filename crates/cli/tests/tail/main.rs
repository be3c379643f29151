//! The real program, and the library under it, against the emulator.
//!
//! Nothing here asserts speed. A short lease can really run out on a busy machine, so only tests
//! that allow repeats use one.
#![cfg(unix)]

mod command_line;
mod fleet;
mod ledger;
mod library;
mod operating;
mod outages;
mod process;
mod refusals;
mod relay;
mod stalls;
mod stream;
mod tools;
mod world;
