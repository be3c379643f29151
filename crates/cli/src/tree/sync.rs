//! `tree sync`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::ensure;
use braidstream_nestedset::{Database, Input, KafkaInput, Sink, SinkOptions, Summary, Syncer};
use clap::Args;

use super::columns;
use crate::{kafka, metrics, stop, time};

/// Copy a tree from a stream of row changes into a table, which never shows a corrupt one.
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  braidstream tree sync --from changes.jsonl --to sqlite:shop.db --table category
  braidstream tree sync --from kafka://broker:9092/shop.public.category \\
      --transaction-topic shop.transaction --to postgres://app@db/shop --table category")]
pub(super) struct Sync {
    /// A topic with one partition, a file of JSON lines, or - for standard input.
    #[arg(long, value_name = "kafka://BROKERS/TOPIC|FILE|-")]
    from: String,
    /// The database.
    #[arg(long, value_name = "sqlite:PATH|postgres://...")]
    to: String,
    /// The table. It is made if it is missing, as are NAME_log and NAME_log_offset.
    #[arg(long, value_name = "NAME")]
    table: String,
    /// End at the topic's present end, instead of following it.
    #[arg(long)]
    until_end: bool,
    /// The topic of Debezium's END events, on the same brokers.
    #[arg(long, value_name = "TOPIC")]
    transaction_topic: Option<String>,
    /// The registry for Confluent Avro: `http[s]://[USER:PASSWORD@]HOST`.
    #[arg(long, value_name = "URL")]
    schema_registry: Option<String>,
    /// Append malformed messages to this file and go on, instead of stopping.
    #[arg(long, value_name = "PATH")]
    dead_letter: Option<PathBuf>,
    /// Stop when more records than this wait for a valid tree.
    #[arg(long, value_name = "COUNT", default_value_t = SinkOptions::default().max_pending)]
    max_pending: usize,
    /// Report a stream that has stayed invalid for this long.
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = time::positive_span)]
    stall_after: Duration,
    /// Forget the stored offsets, read the stream from its start, and then write what differs.
    #[arg(long)]
    rebuild: bool,
    /// Publish each scope by itself, so that a broken tree does not hold up the others.
    #[arg(long)]
    independent_scopes: bool,
    #[command(flatten)]
    columns: columns::Flags,
    #[command(flatten)]
    kafka: kafka::Flags,
    #[command(flatten)]
    metrics: metrics::Flags,
}

impl Sync {
    pub(super) fn run(self) -> anyhow::Result<ExitCode> {
        let (input, database): (_, Database) = (self.input()?, self.to.parse()?);
        let mut options = SinkOptions::default();
        options.columns = self.columns.columns();
        options.max_pending = self.max_pending;
        options.rebuild = self.rebuild;
        options.independent_scopes = self.independent_scopes;
        options.registry = self.schema_registry.as_deref().map(str::parse).transpose()?;
        let mut syncer = Syncer::default();
        syncer.dead_letter = self.dead_letter;
        syncer.stall_after = self.stall_after;

        let control = syncer.control.clone();
        self.metrics.serve(move || control.is_ready())?;
        let mut sink = Sink::open(&database, &self.table, options)?;
        let (requested, control) = (stop::requested()?, syncer.control.clone());
        tokio::spawn(async move {
            requested.await;
            control.stop();
        });

        let Summary { messages, replays, dead_letters, .. } = syncer.run(&mut sink, input)?;
        tracing::info!(messages, replays, dead_letters, "finished reading");
        if let Some(reason) = sink.reason() {
            let reason = crate::remedy::explain(&reason);
            tracing::warn!(pending = sink.pending(), "records wait for the next run: {reason}");
        }
        Ok(ExitCode::SUCCESS)
    }

    fn input(&self) -> anyhow::Result<Input> {
        if self.from.contains("://") {
            let mut input = KafkaInput::new(self.from.parse()?, self.kafka.settings()?);
            input.transaction_topic.clone_from(&self.transaction_topic);
            input.until_end = self.until_end;
            return Ok(Input::Kafka(input));
        }
        ensure!(
            self.transaction_topic.is_none(),
            "--transaction-topic needs --from kafka://...; in a file, put END events among the rows"
        );
        if self.from == "-" {
            return Ok(Input::Reader(Box::new(std::io::stdin())));
        }
        // A mistyped name must not leave a new database behind.
        super::ensure_file(&self.from)?;
        Ok(Input::File(self.from.clone().into()))
    }
}
