//! `braidstream rewind`: move a stopped consumer to a time.

use std::io::Write;
use std::process::ExitCode;

use braidstream::status::Status;
use braidstream::{Store, Timestamp};

use crate::{confirm, consumer, time};

const EXAMPLES: &str = "\
The consumer keeps its destination. The time must be within the stream's retention.
It refuses while a worker runs. After a crash, it waits for that worker's lease to run out.

Examples:
  braidstream rewind --name orders --to-time '2h ago'
  braidstream rewind --store postgres://db.internal/streams --name orders --to-time now --yes";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Flags {
    #[command(flatten)]
    consumer: consumer::Flags,
    /// Where every key goes on from: RFC 3339, or like '2h ago'.
    #[arg(long, value_name = "TIME", value_parser = time::moment, allow_hyphen_values = true)]
    to_time: Timestamp,
    #[command(flatten)]
    confirm: confirm::Flags,
}

impl Flags {
    pub(crate) async fn run(self) -> anyhow::Result<ExitCode> {
        let Self { consumer: consumer::Flags { store, name }, to_time, confirm } = self;
        let store = Store::open_existing(&store).await?;
        // A damaged consumer has no status, and can still be rewound.
        let watermark = Status::read(&store, &name).await.ok().map(|status| status.watermark);
        let from = watermark.map(|time| format!(" from {time}")).unwrap_or_default();
        let cost = match watermark {
            Some(watermark) if watermark < to_time => "The changes between may never be delivered",
            Some(_) => "The changes since then will be delivered again",
            None => "Changes may be skipped, or delivered again",
        };
        let what = format!("consumer {name:?} in {}{from} to {to_time}", store.location());
        confirm.ask(&format!("move {what}"), cost)?;
        braidstream::admin::rewind(&store, &name, to_time).await?;
        writeln!(std::io::stdout(), "moved {what}")?;
        Ok(ExitCode::SUCCESS)
    }
}
