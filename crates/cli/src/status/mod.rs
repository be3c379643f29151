//! `braidstream status`: what a consumer is doing.

mod json;
mod text;

use std::io::{IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use braidstream::status::Status;
use braidstream::{Error, Store};
use terminal_size::{Height, Width, terminal_size_of};

pub(crate) use self::text::describe_backfill;
use crate::keyspace::Pen;
use crate::{consumer, stop, time};

const EXAMPLES: &str = "\
Examples:
  braidstream status --name orders --watch
  braidstream status --store sqlite:orders.db --name orders --json | jq .lag_seconds";

const WATCH_EVERY: Duration = Duration::from_secs(1);
const HOME: &str = "\x1b[H";
const CLEAR_LINE: &str = "\x1b[K";
const CLEAR_BELOW: &str = "\x1b[J";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Flags {
    #[command(flatten)]
    consumer: consumer::Flags,
    /// Print one line of JSON.
    #[arg(long)]
    json: bool,
    /// Read again every second, until Ctrl-C.
    #[arg(long)]
    watch: bool,
    /// If no worker is running, show the keys that lag by this much as stalled.
    #[arg(long, default_value = "5m", value_name = "SPAN", value_parser = time::positive_span)]
    stall_after: Duration,
}

impl Flags {
    pub(crate) async fn run(self) -> anyhow::Result<ExitCode> {
        let store = Store::open_existing(&self.consumer.store).await?;
        if self.watch {
            tokio::select! {
                () = stop::requested()? => {}
                outcome = self.keep_showing(&store) => outcome?,
            }
        } else {
            self.show(&self.read(&store).await?)?;
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn read(&self, store: &Store) -> Result<Status, Error> {
        Status::examine(store, &self.consumer.name, self.stall_after).await
    }

    async fn keep_showing(&self, store: &Store) -> anyhow::Result<()> {
        loop {
            match self.read(store).await {
                Err(Error::Store(error)) if error.is_transient() => {
                    tracing::warn!("{error}; retrying");
                }
                status => self.show(&status?)?,
            }
            tokio::time::sleep(WATCH_EVERY).await;
        }
    }

    fn show(&self, status: &Status) -> std::io::Result<()> {
        let (name, mut stdout) = (&self.consumer.name, std::io::stdout());
        if self.json {
            return writeln!(stdout, "{}", json::report(name, status, time::now()));
        }
        let (Width(width), Height(height)) =
            terminal_size_of(&stdout).unwrap_or((Width(80), Height(24)));
        let mut lines = text::report(name, status, time::now(), width.into(), Pen::for_stdout());
        let frame = if self.watch && stdout.is_terminal() {
            // A frame that scrolls would push the drawing off the screen.
            let room = usize::from(height).saturating_sub(2);
            if lines.len() > room + 1 {
                let hidden = lines.split_off(room).len();
                lines.push(format!("and {hidden} more lines"));
            }
            format!("{HOME}{}{CLEAR_LINE}\n{CLEAR_BELOW}", lines.join(&format!("{CLEAR_LINE}\n")))
        } else {
            lines.join("\n") + if self.watch { "\n\n" } else { "\n" }
        };
        stdout.write_all(frame.as_bytes())?;
        stdout.flush()
    }
}
