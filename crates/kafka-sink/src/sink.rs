//! Changes as records of a Kafka topic.

use std::collections::VecDeque;
use std::fmt;
use std::time::Duration;

use braidstream_kafka::rdkafka::error::RDKafkaErrorCode as Code;
use braidstream_sink::kit::{self, Backoff, too_large};
use braidstream_sink::{Batch, DeadLetters, Error, JsonEncoder, Probe, Sink, SinkError, Timestamp};

use crate::flights::Flights;
use crate::producer::{self, Producer};
use crate::wording::{SIZE_LIMITS, place, remedy};
use crate::{KafkaSettings, KafkaTopic};

const WAITS_OUT_OUTAGES: [(&str, &str); 1] = [("message.timeout.ms", "0")];

/// Produces one record for each JSON line, and acknowledges on the delivery reports.
///
/// A record's key is the row key, placed as Java's producer places it. Its header `generation`
/// holds the partition's [`Generation`](braidstream_sink::Generation) in decimal. The producer is idempotent
/// and waits out any outage.
pub struct Kafka {
    place: String,
    producer: Producer,
    flights: Flights,
    encoder: JsonEncoder,
    dead_letters: Option<DeadLetters>,
}

impl Kafka {
    /// A sink for `topic`, which connects in the background. Settings that could lose a change,
    /// such as `acks=1`, are refused.
    pub fn new(
        topic: KafkaTopic,
        settings: &KafkaSettings,
        encoder: JsonEncoder,
    ) -> Result<Self, Error> {
        if settings.get("transactional.id").is_some() {
            return Err(producer::unsafe_setting("transactional.id"));
        }
        Ok(Self {
            place: place(&topic),
            producer: Producer::new(
                producer::config(&topic, settings, &WAITS_OUT_OUTAGES)?,
                topic,
                false,
            )?,
            flights: Flights::default(),
            encoder,
            dead_letters: None,
        })
    }

    /// Keeps a record that the broker finds too large there, instead of failing.
    #[must_use]
    pub fn dead_letters(self, dead_letters: DeadLetters) -> Self {
        Self { dead_letters: Some(dead_letters), ..self }
    }
}

impl Sink for Kafka {
    async fn write(&mut self, batch: Batch) -> Result<(), SinkError> {
        let lease = batch.lease().clone();
        let mut waiting = VecDeque::from(kit::keyed(&mut self.encoder, batch)?);
        let (place, mut backoff) = (&self.place, Backoff::default());
        while !waiting.is_empty() {
            self.producer.check()?;
            lease.check()?;
            let flight = waiting.range(..self.flights.next(&waiting));
            let reports = self.producer.send(flight, &lease).await?;
            match reports.iter().find_map(|report| report.err()) {
                None => {}
                Some(Code::MessageSizeTooLarge | Code::MessageBatchTooLarge) => {
                    if reports.len() == 1 {
                        let dead_letters = self.dead_letters.as_ref();
                        too_large(&waiting[0], place, SIZE_LIMITS, dead_letters).await?;
                        waiting.pop_front();
                        continue;
                    }
                    self.flights.shrink(waiting.range(..reports.len()));
                }
                Some(code) => match remedy(code) {
                    Some(remedy) => {
                        return Err(format!("{place} refused a change: {code}; {remedy}").into());
                    }
                    None => {
                        lease.check()?;
                        let trouble = format!("{place} failed: {code}");
                        backoff.pause(&trouble, Duration::ZERO, &lease).await?;
                    }
                },
            }
            self.flights.remove_delivered(&mut waiting, reports.iter().map(Result::is_ok));
        }
        Ok(())
    }

    /// A wrong password should not wait for the table's first change to show.
    async fn watermark(&mut self, _: Timestamp) -> Result<(), SinkError> {
        self.producer.check()
    }

    async fn probe(&mut self) -> Result<Probe, SinkError> {
        producer::probe(&self.producer.config, &self.producer.topic).await
    }

    fn destination(&self) -> String {
        self.encoder.destination(&self.place)
    }
}

impl fmt::Debug for Kafka {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kafka").field("destination", &self.place).finish_non_exhaustive()
    }
}
