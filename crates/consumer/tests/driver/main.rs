//! The driver, in paused time, between a scripted server, a store and a sink that the test holds.
//!
//! Times here are virtual, so a test may assert them exactly. `cargo sim drive` has the random
//! histories.

mod health;
mod lanes;
mod rig;
mod sinks;
mod stores;
mod turns;
