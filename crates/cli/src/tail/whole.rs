//! `tail --backfill` and `--rows`, and the backfill's progress on a terminal.

use std::num::NonZeroU32;
use std::time::Duration;

use braidstream::status::Status;
use braidstream::{Backfill, Builder, Store, Timestamp};
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::status::describe_backfill;
use crate::time;

const LOOK_EVERY: Duration = Duration::from_secs(1);

#[derive(Debug, Args)]
#[command(next_help_heading = "Whole rows")]
#[group(id = "whole")]
pub(super) struct Flags {
    /// First deliver every row that the table has, then its changes. Keep the flag on later runs.
    #[arg(long)]
    pub(super) backfill: bool,
    /// The most rows a second that this worker's backfill reads.
    #[arg(long, value_name = "ROWS", requires = "backfill")]
    backfill_rate: Option<NonZeroU32>,
    /// Another app profile for the backfill's scan. It must route to the stream's cluster.
    #[arg(long, value_name = "ID", requires = "backfill")]
    backfill_app_profile: Option<String>,
    /// Deliver each changed row whole, as it is now, instead of what was done to it.
    #[arg(long)]
    pub(super) rows: bool,
}

impl Flags {
    /// `bare_end` is an end time that came without a start time.
    pub(super) fn apply(&self, builder: Builder, bare_end: Option<Timestamp>) -> Builder {
        let mut backfill = Backfill::default();
        backfill = self.backfill_rate.into_iter().fold(backfill, Backfill::rows_per_second);
        backfill = self.backfill_app_profile.iter().fold(backfill, Backfill::app_profile);
        let builder = builder.rows(self.rows);
        match (self.backfill, bare_end) {
            (false, _) => builder,
            // `--end-time now` has just passed, and means to copy the table once.
            (true, Some(end)) if end <= time::now() => builder.backfill(backfill).start_time(end),
            (true, _) => builder.backfill(backfill),
        }
    }
}

/// Draws the whole fleet's progress on standard error, until the backfill ends.
pub(super) async fn draw_progress(store: Store, name: String) {
    let style = ProgressStyle::with_template("backfill {bar:30} {msg}").expect("a valid template");
    let bar = ProgressBar::new(100).with_style(style).with_finish(ProgressFinish::AndClear);
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let Ok(status) = Status::read(&store, &name).await else { continue };
        let Some(progress) = status.backfill else { return };
        bar.set_position((progress.fraction.unwrap_or(0.0) * 100.0) as u64);
        bar.set_message(describe_backfill(&progress));
    }
}
