//! How a contender says how far it has come.

use std::io::Write;

/// A contender that only receives prints a line for each this many changes. The peers' sources
/// have the same number.
pub(crate) const CHANGES_PER_TICK: u64 = 100;

/// Prints its lines a hundred at a time, so that they cost next to nothing.
#[derive(Debug, Default)]
pub(crate) struct Ticker(u64);

impl Ticker {
    pub(crate) fn count(&mut self, changes: usize) -> std::io::Result<()> {
        self.0 += changes as u64;
        while let Some(rest) = self.0.checked_sub(100 * CHANGES_PER_TICK) {
            self.0 = rest;
            std::io::stdout().write_all(&[b'\n'; 100])?;
        }
        Ok(())
    }
}
