//! `braidstream tail`: follow a table's change stream.

mod encoding;
mod examine;
mod filter;
mod output;
mod to;
#[cfg(feature = "acid")]
mod typed;
mod whole;

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use braidstream::transactional::Transactional;
use braidstream::{Builder, Consumer, Error, OnStart, Sink, Store, Timestamp};
use clap::{Args, ValueEnum};

use crate::consumer::DEFAULT_STORE;
use crate::source::{self, LossRule};
use crate::{metrics, stop, time};

const EXAMPLES: &str = "\
Examples:
  braidstream tail --project shop --instance main --table orders
  braidstream tail --project shop --instance main --table orders --start-time '2h ago' --end-time now
  braidstream tail --project shop --instance main --table orders --store sqlite:orders.db \\
      --to file:orders.jsonl --family items --skip-gc
  braidstream tail --project shop --instance main --table orders --name search \\
      --store postgres://db/state --to kafka://one:9092,two:9092/orders --exactly-once --metrics 9100
  braidstream tail --project shop --instance main --table orders --name history \\
      --store postgres://db/shop --to postgres://db/shop --changes-table order_changes
  braidstream tail --project shop --instance main --table users --name replica --backfill \\
      --store postgres://db/shop --to postgres://db/shop --replica-table users --column 'cf:age=age int'";

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Flags {
    #[command(flatten)]
    source: source::Flags,
    /// The app profile, which must route to a single cluster.
    #[arg(long, default_value = "default", value_name = "ID")]
    app_profile: String,
    /// Another server than Google's; also from BIGTABLE_EMULATOR_HOST. With http://, no
    /// credentials are used.
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,

    /// The consumer's name. Workers with one name share the partitions [default: the table's]
    #[arg(long)]
    name: Option<String>,
    /// Where positions are kept: sqlite:PATH, postgres://..., bigtable://PROJECT/INSTANCE/TABLE or
    /// memory [default: sqlite:braidstream.db]
    #[arg(long, value_name = "URL")]
    store: Option<String>,
    /// Where a new consumer starts: RFC 3339, or like '2h ago'. Ignored on resuming [default: now]
    #[arg(long, value_name = "TIME", value_parser = time::moment, allow_hyphen_values = true)]
    start_time: Option<Timestamp>,
    /// Exit once every key has reached this time, which Google calls approximate.
    #[arg(long, value_name = "TIME", value_parser = time::moment, allow_hyphen_values = true)]
    end_time: Option<Timestamp>,
    /// Whether to start anew or to resume.
    #[arg(long, value_enum, default_value = "resume-or-new", value_name = "RULE")]
    on_start: StartRule,
    /// What to do if the store has lost some keys' position. A rewind can repeat or skip changes.
    #[arg(long, value_enum, default_value = "fail", value_name = "RULE")]
    on_lost_position: LossRule,
    /// Change the stored consumer's destination and filters to these. No worker may be running.
    #[arg(long)]
    reconfigure: bool,

    /// How long this worker may be silent before others take its partitions; at least 1s.
    #[arg(long, default_value = "10s", value_name = "SPAN", value_parser = humantime::parse_duration)]
    lease: Duration,
    /// How often positions are stored, which bounds what a crash repeats.
    #[arg(long, default_value = "1s", value_name = "SPAN", value_parser = humantime::parse_duration)]
    checkpoint_every: Duration,
    /// How often the server reports progress on an idle partition.
    #[arg(long, default_value = "1s", value_name = "SPAN", value_parser = humantime::parse_duration)]
    heartbeat: Duration,
    /// How long keys may stand still before they are logged, counted and shown as stalled.
    #[arg(long, default_value = "5m", value_name = "SPAN", value_parser = humantime::parse_duration)]
    stall_after: Duration,

    #[command(flatten)]
    whole: whole::Flags,
    #[command(flatten)]
    output: output::Flags,
    #[command(flatten)]
    filter: filter::Flags,
    #[command(flatten)]
    metrics: metrics::Flags,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum StartRule {
    ResumeOrNew,
    ResumeOrFail,
    FailIfExists,
}

/// A `tail` that has everything but its sink.
struct Tail<'a, Stop> {
    flags: &'a Flags,
    builder: Builder,
    stop: Stop,
}

impl Flags {
    pub(crate) async fn run(self) -> anyhow::Result<ExitCode> {
        let tail = Tail { flags: &self, builder: self.builder(), stop: stop::requested()? };
        self.output.run(tail).await?;
        Ok(ExitCode::SUCCESS)
    }

    /// Closing a Kafka producer waits for its threads, and the lease must not wait with it.
    pub(crate) fn may_block_a_task(&self) -> bool {
        self.output.is_kafka()
    }

    fn builder(&self) -> Builder {
        let source::Flags { project, instance, table } = &self.source;
        let mut builder = Consumer::builder(project, instance, table)
            .app_profile(&self.app_profile)
            .start_time(self.start_time.unwrap_or_else(time::now))
            .on_start(match self.on_start {
                StartRule::ResumeOrNew => OnStart::ResumeOrNew,
                StartRule::ResumeOrFail => OnStart::ResumeOrFail,
                StartRule::FailIfExists => OnStart::FailIfExists,
            })
            .on_lost_position(self.on_lost_position.into())
            .lease(self.lease)
            .checkpoint_every(self.checkpoint_every)
            .heartbeat(self.heartbeat)
            .stall_after(self.stall_after);
        if let Some(endpoint) = &self.endpoint {
            builder = builder.endpoint(endpoint);
        }
        if let Some(name) = &self.name {
            builder = builder.name(name);
        }
        if let Some(end) = self.end_time {
            builder = builder.end_time(end);
        }
        self.whole.apply(builder, self.end_time.filter(|_| self.start_time.is_none()))
    }

    async fn prepare(
        &self,
        builder: Builder,
        reconfigure: impl AsyncFnOnce(&Consumer) -> Result<(), Error>,
    ) -> anyhow::Result<Consumer> {
        let store = self.open_store().await?;
        let consumer = builder.build(&store)?;
        let readiness = consumer.readiness();
        self.metrics.serve(move || readiness.is_ready())?;
        if self.reconfigure {
            reconfigure(&consumer).await?;
        }
        if self.whole.backfill && std::io::stderr().is_terminal() && !self.output.is_terminal() {
            tokio::spawn(whole::draw_progress(store, consumer.name().to_owned()));
        }
        Ok(consumer)
    }

    /// Two teams that both took the table's name would silently split its keys between them.
    fn check_name(&self, store: &str) -> anyhow::Result<()> {
        let is_shared = crate::store::is_shared(store);
        anyhow::ensure!(self.name.is_some() || !is_shared, "a shared store needs --name");
        Ok(())
    }

    async fn open_store(&self) -> anyhow::Result<Store> {
        let url = self.store.as_deref().unwrap_or(DEFAULT_STORE);
        self.check_name(url)?;
        Ok(match self.on_start {
            StartRule::ResumeOrFail => Store::open_existing(url).await?,
            _ => Store::open(url).await?,
        })
    }
}

impl<Stop: Future> Tail<'_, Stop> {
    /// Whether `doctor` runs it, so that it must create nothing.
    fn is_examined(&self) -> bool {
        self.flags.output.notes.is_some()
    }

    async fn run(self, sink: impl Sink) -> anyhow::Result<()> {
        self.run_all(vec![sink]).await
    }

    /// Opens a sink for each call that may be in flight: `usual` of them, unless the flags differ.
    async fn run_lanes<S: Sink>(
        self,
        usual: u8,
        open: impl FnMut() -> anyhow::Result<S>,
    ) -> anyhow::Result<()> {
        let lanes = self.flags.output.in_flight.unwrap_or(usual).into();
        self.run_all(std::iter::repeat_with(open).take(lanes).collect::<Result<_, _>>()?).await
    }

    async fn run_all(self, sinks: Vec<impl Sink>) -> anyhow::Result<()> {
        let Self { flags, builder, stop } = self;
        let mut stop = std::pin::pin!(stop);
        let mut sinks = Vec::from_iter(sinks.into_iter().map(|it| flags.filter.filter().wrap(it)));
        let sink = &mut sinks[0];
        if let Some(notes) = &flags.output.notes {
            return notes.take(builder, (sink.destination(), false), sink.probe()).await;
        }
        let consumer = tokio::select! {
            consumer = flags.prepare(builder, async |it| it.reconfigure(sink).await) => consumer?,
            _ = &mut stop => return Ok(()),
        };
        match consumer.run_lanes(sinks, stop).await {
            // A bare I/O error is our own output's, and a closed pipe ends the program quietly.
            Err(Error::Sink(error)) => match error.downcast::<std::io::Error>() {
                Ok(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Err((*error).into()),
                Ok(error) => Err(Error::Sink(error).into()),
                Err(error) => Err(Error::Sink(error).into()),
            },
            outcome => Ok(outcome.map(drop)?),
        }
    }

    async fn run_exactly_once(self, sink: impl Transactional) -> anyhow::Result<()> {
        let Self { flags, builder, stop } = self;
        let mut stop = std::pin::pin!(stop);
        let sink = flags.filter.filter().wrap(sink);
        if let Some(notes) = &flags.output.notes {
            return notes.take(builder, (sink.destination(), true), sink.probe()).await;
        }
        // Each commit costs several round trips, so it should take all that has gathered.
        let builder = builder.buffer_bytes(16 << 20).batch_bytes(8 << 20);
        let reconfigure = async |it: &Consumer| it.reconfigure_exactly_once(&sink).await;
        let consumer = tokio::select! {
            consumer = flags.prepare(builder, reconfigure) => consumer?,
            _ = &mut stop => return Ok(()),
        };
        Ok(consumer.run_exactly_once(sink, stop).await.map(drop)?)
    }
}
