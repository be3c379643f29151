//! `braidstream reset`: remove a consumer.

use std::io::Write;
use std::process::ExitCode;

use braidstream::Store;

use crate::{confirm, consumer};

const EXAMPLES: &str = "\
It refuses while a worker runs. After a crash, it waits for that worker's lease to run out.

Examples:
  braidstream reset --name orders
  braidstream reset --store postgres://db.internal/streams --name orders --yes";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Flags {
    #[command(flatten)]
    consumer: consumer::Flags,
    /// Keep the consumer, and give up only its crashed workers. If it delivers exactly once, what
    /// they committed after their last checkpoints is delivered again.
    #[arg(long)]
    workers_only: bool,
    #[command(flatten)]
    confirm: confirm::Flags,
}

impl Flags {
    pub(crate) async fn run(self) -> anyhow::Result<ExitCode> {
        let store = Store::open_existing(&self.consumer.store).await?;
        let name = &self.consumer.name;
        let (part, cost) = match self.workers_only {
            true => ("the crashed workers of ", "Their last commits may be repeated"),
            false => ("", "Its positions cannot be brought back"),
        };
        let what = format!("{part}consumer {name:?} from {}", store.location());
        self.confirm.ask(&format!("remove {what}"), cost)?;
        match self.workers_only {
            true => braidstream::admin::abandon(&store, name).await?,
            false => braidstream::admin::reset(&store, name).await?,
        }
        writeln!(std::io::stdout(), "removed {what}")?;
        Ok(ExitCode::SUCCESS)
    }
}
