//! `--to pubsub://PROJECT/TOPIC`.

use std::num::NonZeroU16;
use std::time::Duration;

use anyhow::ensure;
use braidstream_pubsub::{self as pubsub, PubSub, Template, Topic};
use clap::{Args, ValueEnum};

use super::{Destination, Encoding, Kind, Tail};
use crate::tail::encoding::Format;

#[derive(Debug, Args)]
#[command(next_help_heading = "Output to pubsub://PROJECT/TOPIC")]
#[group(id = "pubsub")]
pub(super) struct Flags {
    /// One region's server, such as https://us-east1-pubsub.googleapis.com; also from
    /// PUBSUB_EMULATOR_HOST. With http://, no credentials are used.
    #[arg(long, value_name = "URL")]
    #[allow(rustdoc::bare_urls, reason = "it is the text of --help")]
    pubsub_endpoint: Option<String>,
    /// How many ordering keys the rows are spread over. Pub/Sub allows each 1 MB a second.
    #[arg(long, value_name = "N", default_value_t = PubSub::ORDERING_KEYS)]
    pubsub_ordering_keys: NonZeroU16,
    /// Publish the messages of Google's Dataflow template, in place of the lines of --format.
    #[arg(long, value_enum, value_name = "MESSAGES")]
    pubsub_template: Option<Messages>,
    /// The fields that --pubsub-template json writes in base64.
    #[arg(long, value_enum, value_name = "FIELDS", value_delimiter = ',')]
    pubsub_base64: Vec<Field>,
    /// How long a request may take before it is sent again.
    #[arg(long, default_value = "1m", value_name = "SPAN", value_parser = humantime::parse_duration)]
    pubsub_timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Messages {
    Avro,
    AvroJson,
    Protobuf,
    ProtobufJson,
    Json,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Field {
    RowKey,
    Column,
    Value,
}

impl Destination for Flags {
    const KIND: Kind = Kind {
        schemes: &["pubsub"],
        form: "pubsub://PROJECT/TOPIC",
        repeats: Some("Pub/Sub cannot tell a publisher afterwards what it has taken"),
        serial: None,
        refuses: true,
    };

    fn check_unused(&self) -> anyhow::Result<()> {
        ensure!(
            self.pubsub_template.is_none() && self.pubsub_base64.is_empty(),
            "--pubsub-template and --pubsub-base64 need --to pubsub://..."
        );
        Ok(())
    }

    async fn run(
        &self,
        to: &str,
        tail: Tail<'_, impl Future>,
        Encoding { json, .. }: Encoding,
    ) -> anyhow::Result<()> {
        ensure!(!self.pubsub_timeout.is_zero(), "--pubsub-timeout must be more than zero");
        let (output, template) = (&tail.flags.output, self.template(tail.flags)?);
        let topic = self.pubsub_endpoint.iter().fold(to.parse()?, Topic::endpoint);
        let open = || {
            let sink = match &template {
                Some(template) => PubSub::template(topic.clone(), template.clone())?,
                None => PubSub::lines(topic.clone(), json.clone())?,
            };
            let sink = sink.ordering_keys(self.pubsub_ordering_keys).timeout(self.pubsub_timeout);
            Ok(output.dead_letters()?.into_iter().fold(sink, PubSub::dead_letters))
        };
        // A variable that was left set would otherwise divert the changes without a word.
        if self.pubsub_endpoint.is_none() && topic.url().starts_with("http://") {
            tracing::warn!("PUBSUB_EMULATOR_HOST is set, so changes go to an emulator");
        }
        // A batch is shared among all ordering keys, and should still fill their requests.
        let builder = tail.builder.buffer_bytes(8 << 20).batch_bytes(4 << 20);
        Tail { builder, ..tail }.run_lanes(1, open).await
    }
}

impl Flags {
    fn template(&self, tail: &crate::tail::Flags) -> anyhow::Result<Option<Template>> {
        ensure!(
            self.pubsub_base64.is_empty() || self.pubsub_template == Some(Messages::Json),
            "--pubsub-base64 needs --pubsub-template json"
        );
        let Some(messages) = self.pubsub_template else { return Ok(None) };
        ensure!(
            matches!(tail.output.format, Format::Json),
            "--pubsub-template has its own messages; leave out --format"
        );
        let encoding = match messages {
            Messages::Avro => pubsub::Encoding::Avro,
            Messages::AvroJson => pubsub::Encoding::AvroJson,
            Messages::Protobuf => pubsub::Encoding::Protobuf,
            Messages::ProtobufJson => pubsub::Encoding::ProtobufJson,
            Messages::Json => pubsub::Encoding::Json,
        };
        let fields = self.pubsub_base64.iter().map(|field| match field {
            Field::RowKey => pubsub::Field::RowKey,
            Field::Column => pubsub::Field::Column,
            Field::Value => pubsub::Field::Value,
        });
        let template = Template::new(encoding, &tail.source.instance, &tail.source.table);
        let template = fields.fold(template, Template::base64);
        Ok(Some(if tail.filter.strip_values { template.omit_values() } else { template }))
    }
}
