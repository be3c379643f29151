//! `--to kafka://BROKERS/TOPIC`.

use anyhow::ensure;
use braidstream::sinks::{Kafka, KafkaTransactions};
use clap::Args;

use super::{Destination, Encoding, Kind, Tail};

#[derive(Debug, Args)]
#[command(next_help_heading = "Kafka")]
#[group(id = "to-kafka")]
pub(super) struct Flags {
    /// The compacted topic for the receipts of --exactly-once [default: TOPIC-receipts]
    #[arg(long, value_name = "TOPIC")]
    receipts_topic: Option<String>,
    #[command(flatten)]
    client: crate::kafka::Flags,
}

impl Destination for Flags {
    const KIND: Kind = Kind {
        schemes: &["kafka"],
        form: "kafka://BROKERS/TOPIC",
        repeats: None,
        serial: None,
        refuses: true,
    };

    fn check_unused(&self) -> anyhow::Result<()> {
        ensure!(
            self.receipts_topic.is_none(),
            "--receipts-topic needs --to kafka://... and --exactly-once"
        );
        Ok(())
    }

    async fn run(
        &self,
        to: &str,
        tail: Tail<'_, impl Future>,
        Encoding { json, .. }: Encoding,
    ) -> anyhow::Result<()> {
        let output = &tail.flags.output;
        if !output.exactly_once {
            self.check_unused()?;
            let open = || {
                let sink = Kafka::new(to.parse()?, &self.client.settings()?, json.clone())?;
                Ok(output.dead_letters()?.into_iter().fold(sink, Kafka::dead_letters))
            };
            return tail.run_lanes(1, open).await;
        }
        let mut sink = KafkaTransactions::new(to.parse()?, &self.client.settings()?, json)?;
        if let Some(name) = &self.receipts_topic {
            sink = sink.receipts_topic(name)?;
        }
        let sink = output.dead_letters()?.into_iter().fold(sink, KafkaTransactions::dead_letters);
        tail.run_exactly_once(sink).await
    }
}
