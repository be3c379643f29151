//! The native half of the Python package `braidstream`. The half that users see is in `python/`.
//!
//! A consumer runs on a thread of its own, which never takes the GIL, so no handler can delay its
//! lease. The two sides meet only in a [`Watched`](watched::Watched) value.

// `cargo test --lib` builds a test of this crate whatever its manifest says, and must link no Python.
#![cfg(not(test))]

mod arrow;
mod background;
mod batch;
mod changes;
mod emulator;
mod errors;
mod handoff;
mod logs;
mod settings;
mod status;
mod typed;
mod watched;
mod worker;

/// Changes are made on one thread and freed on another, which is slow with glibc's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::batch::{Batch, Changes};
    #[pymodule_export]
    use crate::emulator::{Emulator, Guard, Table};
    #[pymodule_export]
    use crate::logs::Logs;
    #[pymodule_export]
    use crate::settings::Settings;
    #[pymodule_export]
    use crate::worker::Worker;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
