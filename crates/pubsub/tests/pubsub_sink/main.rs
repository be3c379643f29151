//! The sink alone, on a strict server of our own and on Google's emulator.

mod batches;
mod google;
mod limits;
#[allow(dead_code, reason = "the tests of the program use the rest")]
mod strict;
mod templates;
mod troubles;
