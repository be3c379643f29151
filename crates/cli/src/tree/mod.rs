//! `braidstream tree`: nested-set trees.

mod columns;
mod edit;
mod read;
mod repair;
mod sync;

use std::process::ExitCode;

use clap::{Args, Subcommand};

#[derive(Debug, Args)]
#[command(after_help = "Examples:
  braidstream tree check categories.csv
  braidstream tree sync --from changes.jsonl --to sqlite:shop.db --table category")]
#[group(id = "tree")]
pub(crate) struct Tree {
    #[command(subcommand)]
    command: Box<Command>,
}

#[derive(Debug, Subcommand)]
enum Command {
    Sync(Box<sync::Sync>),
    Check(read::Check),
    Show(read::Show),
    Add(edit::Add),
    Move(edit::Move),
    Remove(edit::Remove),
    Repair(repair::Repair),
}

impl Tree {
    pub(crate) async fn run(self) -> anyhow::Result<ExitCode> {
        // The library blocks, and its Postgres client must not run inside a task.
        let work = || match *self.command {
            Command::Sync(sync) => sync.run(),
            Command::Check(check) => check.run(),
            Command::Show(show) => show.run(),
            Command::Add(add) => add.run(),
            Command::Move(relocation) => relocation.run(),
            Command::Remove(remove) => remove.run(),
            Command::Repair(repair) => repair.run(),
        };
        tokio::task::spawn_blocking(work).await?
    }
}

/// What names no file may be a mistyped address, so it is repeated only if it can hold no password.
fn ensure_file(path: &str) -> anyhow::Result<()> {
    let shown = if path.contains(['@', '=']) { "the source" } else { path };
    anyhow::ensure!(std::fs::exists(path)?, "cannot read {shown}: there is no such file");
    Ok(())
}
