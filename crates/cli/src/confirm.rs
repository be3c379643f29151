//! Asking before something that cannot be undone.

use std::io::{IsTerminal, Write};

use anyhow::ensure;

#[derive(Debug, clap::Args)]
#[group(id = "confirm")]
pub(crate) struct Flags {
    /// Do not ask first.
    #[arg(long)]
    yes: bool,
}

impl Flags {
    /// `action` follows "to" in a sentence.
    pub(crate) fn ask(&self, action: &str, cost: &str) -> anyhow::Result<()> {
        let stdin = std::io::stdin();
        if self.yes {
            return Ok(());
        }
        ensure!(stdin.is_terminal(), "there is no terminal to confirm on; pass --yes to {action}");
        write!(std::io::stderr(), "About to {action}. {cost}. Go on? [y/N] ")?;
        let mut answer = String::new();
        tokio::task::block_in_place(|| stdin.read_line(&mut answer))?;
        ensure!(matches!(&*answer.trim().to_lowercase(), "y" | "yes"), "nothing was changed");
        Ok(())
    }
}
