//! Putting a fault in force, and ending it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::fault::{Active, Fault};
use super::table::Table;

/// A fault that is in force until this is dropped.
#[derive(Debug)]
#[must_use = "the fault ends when this is dropped"]
pub struct Injected {
    table: Table,
    active: Arc<Active>,
}

impl Table {
    /// Misbehaves until the result is dropped.
    pub fn inject(&self, fault: Fault) -> Injected {
        Injected::new(self.clone(), fault)
    }
}

impl Injected {
    fn new(table: Table, fault: Fault) -> Self {
        let active = Arc::new(Active { fault, chances: AtomicU64::new(0) });
        table.change(|state| state.faults.0.push(active.clone()));
        Self { table, active }
    }

    /// How often it has struck, so that a test can tell that it did.
    pub fn hits(&self) -> u64 {
        self.active.chances.load(Relaxed).div_ceil(self.active.every())
    }
}

impl Drop for Injected {
    fn drop(&mut self) {
        self.table.change(|state| state.faults.0.retain(|each| !Arc::ptr_eq(each, &self.active)));
    }
}
