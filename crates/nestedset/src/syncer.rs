//! The loop that feeds a sink from an input.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use metrics::{Counter, Gauge, counter, describe_counter, describe_gauge, gauge};

use crate::dead_letter::DeadLetters;
use crate::gate::Hold;
use crate::input::{Delivery, Polled, Source, several_partitions};
use crate::sink::Cursor;
use crate::{Control, Error, Input, Sink};

/// A commit comes when the input pauses for this long, or its oldest message has waited that long.
const PAUSE: Duration = Duration::from_millis(5);
const MAX_DELAY: Duration = Duration::from_millis(200);
/// A commit that would publish nothing only writes to the log what the next one may remove again.
const MAX_LOG_DELAY: Duration = Duration::from_secs(30);
const IDLE_POLL: Duration = Duration::from_millis(100);
const PROBE: Duration = Duration::from_secs(5);
const MAX_BACKOFF: Duration = Duration::from_secs(5);

/// Feeds a [`Sink`] from an [`Input`], through outages of either side.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Syncer {
    /// A file that takes malformed messages as JSON lines. Without it, the first one ends the run.
    pub dead_letter: Option<PathBuf>,
    /// How long the stream may stay invalid before that is reported.
    pub stall_after: Duration,
    /// Watches and stops the run from another thread.
    pub control: Control,
}

impl Default for Syncer {
    fn default() -> Self {
        Self {
            dead_letter: None,
            stall_after: Duration::from_secs(30),
            control: Control::default(),
        }
    }
}

/// What a run has read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// Messages of every kind.
    pub messages: u64,
    /// Those that had been read before.
    pub replays: u64,
    /// Those that were set aside.
    pub dead_letters: u64,
}

impl Syncer {
    /// Runs until the input ends or [`Control::stop`]. Whatever ends it, what was read before is
    /// committed if the database can be reached. Only a rebuild that has not caught up with its
    /// input, or that still waits for a row of the table, commits nothing, and the next run starts
    /// it again.
    pub fn run(&self, sink: &mut Sink, input: Input) -> Result<Summary, Error> {
        let dead_letters = self.dead_letter.as_deref().map(DeadLetters::open).transpose()?;
        let metrics = Metrics::register();
        let mut source = input.open(sink, self.dead_letter.is_some(), &self.control)?;
        let now = Instant::now();
        let is_catching_up = sink.is_rebuilding();
        if is_catching_up {
            tracing::info!("rebuilding; the tree stays as it is until the whole stream is read");
        }
        let mut run = Run {
            syncer: self,
            // Other rules than those of the last run may have let its records through.
            uncommitted_since: (sink.has_ready() || is_catching_up).then_some(now),
            released: sink.released(),
            is_catching_up,
            sink,
            dead_letters,
            metrics,
            summary: Summary::default(),
            last_contact: now,
            held_since: now,
            stall_reports: 0,
            is_replaying: false,
        };
        let read = run.read(&mut *source);
        let committed = run.commit();
        if run.sink.is_rebuilding() {
            tracing::warn!("the rebuild has not finished; the next run starts it again");
        }
        self.control.set_ready(false);
        read.and(committed).map(|()| run.summary)
    }
}

struct Metrics {
    messages: Counter,
    replays: Counter,
    dead_letters: Counter,
    trees: Counter,
    pending: Gauge,
    stalled: Gauge,
}

impl Metrics {
    fn register() -> Self {
        let counter = |name: &'static str, help: &'static str| {
            describe_counter!(name, help);
            counter!(name)
        };
        let gauge = |name: &'static str, help: &'static str| {
            describe_gauge!(name, help);
            gauge!(name)
        };
        Self {
            messages: counter("braidstream_tree_messages_total", "Messages read."),
            replays: counter("braidstream_tree_replays_total", "Messages skipped as replays."),
            dead_letters: counter(
                "braidstream_tree_dead_letters_total",
                "Malformed messages set aside.",
            ),
            trees: counter("braidstream_tree_published_total", "Commits that changed the tree."),
            pending: gauge("braidstream_tree_pending_records", "Records that wait on the log."),
            stalled: gauge(
                "braidstream_tree_stalled",
                "1 while the stream has been invalid for too long.",
            ),
        }
    }
}

struct Run<'a> {
    syncer: &'a Syncer,
    sink: &'a mut Sink,
    dead_letters: Option<DeadLetters>,
    metrics: Metrics,
    summary: Summary,
    uncommitted_since: Option<Instant>,
    last_contact: Instant,
    /// When the stream last made progress, or had no reason to.
    held_since: Instant,
    released: u64,
    stall_reports: u32,
    is_replaying: bool,
    /// A rebuild publishes no tree from the past, which would lack the rows that came later.
    is_catching_up: bool,
}

impl Run<'_> {
    fn read(&mut self, source: &mut dyn Source) -> Result<(), Error> {
        while !self.syncer.control.is_stopped() {
            self.watch();
            let wait = if self.uncommitted_since.is_some() { PAUSE } else { IDLE_POLL };
            let polled = source.poll(wait)?;
            self.is_catching_up &= !matches!(polled, Polled::End) && !source.is_caught_up();
            match polled {
                Polled::Message(delivery) => {
                    self.deliver(delivery)?;
                    let delay = if self.sink.has_ready() { MAX_DELAY } else { MAX_LOG_DELAY };
                    if self.uncommitted_since.get_or_insert_with(Instant::now).elapsed() > delay {
                        self.commit()?;
                    }
                }
                Polled::Nothing
                    if self.last_contact.elapsed() > PROBE && self.uncommitted_since.is_none() =>
                {
                    self.retry(Sink::probe)?;
                    self.last_contact = Instant::now();
                }
                Polled::Nothing => self.commit()?,
                Polled::End => break,
            }
        }
        Ok(())
    }

    fn deliver(&mut self, delivery: Delivery) -> Result<(), Error> {
        let Delivery { message, copied_from, .. } = &delivery;
        // A line that was copied from a topic is a replay by its offset there.
        let copy = copied_from.as_ref().map(|from| {
            let cursor = Cursor {
                next: from.offset.saturating_add(1),
                identity: from.partition.to_string(),
            };
            (from, format!("copy:{}", from.topic), cursor)
        });
        let mut is_new = true;
        if let Some((from, stream, cursor)) = &copy
            && let Some(known) = self.sink.cursor(stream)
        {
            if known.identity != cursor.identity {
                return Err(several_partitions(&from.topic));
            }
            is_new = cursor.next > known.next;
        }
        if is_new {
            match (
                self.retry(|sink| sink.take(message, || delivery.position())),
                &mut self.dead_letters,
            ) {
                (Err(Error::Malformed { position, reason }), Some(dead_letters)) => {
                    dead_letters.add(message, &reason)?;
                    tracing::warn!("set aside the message at {position}: {reason}");
                    self.summary.dead_letters += 1;
                    self.metrics.dead_letters.increment(1);
                }
                (taken, _) => is_new = taken?,
            }
            if let Some((_, stream, cursor)) = copy {
                self.sink.set_cursor(&stream, cursor);
            }
        }
        if !is_new && !self.is_replaying {
            tracing::info!("skipping replayed messages from {}", delivery.position());
        }
        self.is_replaying = !is_new;
        self.summary.messages += 1;
        self.summary.replays += u64::from(!is_new);
        self.metrics.messages.increment(1);
        self.metrics.replays.increment(u64::from(!is_new));
        if self.sink.hold() != Some(Hold::Invalid)
            && is_new
            && !self.sink.is_transaction_stream(&message.stream)
        {
            self.held_since = Instant::now();
        }
        if let Some(cursor) = delivery.cursor {
            self.sink.set_cursor(&delivery.message.stream, cursor);
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<(), Error> {
        if self.is_catching_up || self.uncommitted_since.take().is_none() {
            return Ok(());
        }
        if self.retry(Sink::rebuild_lacks_a_row)? {
            return Ok(());
        }
        self.dead_letters.as_mut().map_or(Ok(()), DeadLetters::sync)?;
        if self.retry(Sink::commit)? {
            self.metrics.trees.increment(1);
        }
        self.last_contact = Instant::now();
        Ok(())
    }

    /// Reports a stall when it begins, again at longer and longer intervals, and when it ends.
    fn watch(&mut self) {
        let (now, released) = (Instant::now(), self.sink.released());
        let has_moved = std::mem::replace(&mut self.released, released) != released;
        if has_moved || matches!(self.sink.hold(), None | Some(Hold::NextTransaction)) {
            self.held_since = now;
        }
        let (held, limit) = (now - self.held_since, self.syncer.stall_after);
        let is_stalled = held >= limit;
        if held >= limit.saturating_mul(2u32.saturating_pow(self.stall_reports)) {
            self.stall_reports += 1;
            tracing::warn!(
                pending = self.sink.pending(),
                "stalled on an invalid stream for {} s, keeping the last good tree: {}",
                held.as_secs(),
                self.sink.reason().unwrap_or_default(),
            );
        } else if !is_stalled && std::mem::take(&mut self.stall_reports) > 0 {
            tracing::info!("the stream is moving again");
        }
        self.metrics.pending.set(self.sink.pending() as f64);
        self.metrics.stalled.set(u8::from(is_stalled));
        self.syncer.control.set_ready(!is_stalled);
    }

    /// Tries until the failure is no longer transient, or the run is stopped.
    fn retry<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Sink) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let control = &self.syncer.control;
        let backoff =
            ExponentialBuilder::new().with_min_delay(IDLE_POLL).with_max_delay(MAX_BACKOFF);
        let mut pauses = None;
        loop {
            match attempt(self.sink) {
                Err(error) if error.is_transient() && !control.is_stopped() => {
                    control.set_ready(false);
                    tracing::warn!("{}; trying again", error.in_full());
                    let pauses = pauses.get_or_insert_with(|| backoff.without_max_times().build());
                    let (failed, pause) = (Instant::now(), pauses.next().unwrap_or(MAX_BACKOFF));
                    while failed.elapsed() < pause && !control.is_stopped() {
                        std::thread::sleep(IDLE_POLL);
                    }
                }
                outcome => return outcome,
            }
        }
    }
}
