//! A topic of rows, and perhaps one of transaction events. The offsets are the sink's, not a group's.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use braidstream_kafka::rdkafka::config::RDKafkaLogLevel;
use braidstream_kafka::rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use braidstream_kafka::rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use braidstream_kafka::rdkafka::{ClientContext, Message as _, Offset, TopicPartitionList};
use braidstream_kafka::{Settings, Topic, oauth};

use super::{Delivery, Polled, Source, several_partitions};
use crate::sink::Cursor;
use crate::{Control, Error, Message, Sink};

const REQUEST: Duration = Duration::from_secs(2);
/// How long the brokers may be out of reach at the start. Later, the sink waits for good.
const FIRST_CONTACT: Duration = Duration::from_secs(30);
/// How often to look for a topic that does not exist yet, or for added partitions.
const SURVEY: Duration = Duration::from_secs(5);

/// A topic to read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KafkaInput {
    /// The topic of the rows, which must have one partition.
    pub topic: Topic,
    /// How to reach it.
    pub settings: Settings,
    /// The name of the topic of Debezium's transaction events.
    pub transaction_topic: Option<String>,
    /// End at the end that the topics have at the start.
    pub until_end: bool,
}

impl KafkaInput {
    /// Follows a topic for good.
    pub fn new(topic: Topic, settings: Settings) -> Self {
        Self { topic, settings, transaction_topic: None, until_end: false }
    }
}

/// Keeps librdkafka's explanation of its last error, which the error itself lacks.
#[derive(Default)]
struct LastReason(Mutex<String>);

impl ClientContext for LastReason {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    fn generate_oauth_token(&self, login: Option<&str>) -> oauth::Generated {
        oauth::token(login)
    }

    fn error(&self, error: KafkaError, reason: &str) {
        if error.rdkafka_error_code() != Some(Code::AllBrokersDown) {
            reason.clone_into(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner));
        }
    }
}

impl ConsumerContext for LastReason {}

/// One topic. Each has a consumer, since librdkafka's end-of-partition event does not name its own.
struct Feed {
    topic: Topic,
    stream: Arc<str>,
    consumer: BaseConsumer<LastReason>,
    stored: Option<Cursor>,
    cluster: String,
    /// The offset after the last message at the start, once the topic has been found.
    end: Option<i64>,
    has_reached_end: bool,
    is_failing: bool,
}

pub(super) struct Kafka {
    feeds: Vec<Feed>,
    until_end: bool,
    surveyed: Instant,
}

impl Kafka {
    pub(super) fn open(
        input: KafkaInput,
        sink: &mut Sink,
        control: &Control,
    ) -> Result<Self, Error> {
        let mut feeds = vec![Feed::open(input.topic.clone(), &input, sink, control)?];
        if let Some(name) =
            input.transaction_topic.as_ref().filter(|name| *name != input.topic.name())
        {
            let topic =
                input.topic.sibling(name).map_err(|error| Error::Setup(error.to_string()))?;
            let feed = Feed::open(topic, &input, sink, control)?;
            sink.expect_transactions_on(&feed.stream);
            feeds.push(feed);
        }
        Ok(Self { feeds, until_end: input.until_end, surveyed: Instant::now() })
    }
}

impl Source for Kafka {
    fn poll(&mut self, limit: Duration) -> Result<Polled, Error> {
        if self.surveyed.elapsed() > SURVEY {
            for feed in &mut self.feeds {
                feed.survey()
                    .or_else(|error| if error.is_transient() { Ok(()) } else { Err(error) })?;
            }
            self.surveyed = Instant::now();
        }
        self.feeds.retain(|feed| !(self.until_end && feed.has_reached_end));
        // Rows come first: an END is of use only once the rows before it have been read.
        let share = limit / self.feeds.len().max(1) as u32;
        for wait in [Duration::ZERO, share] {
            for feed in &mut self.feeds {
                if let Some(delivery) = feed.poll(wait)? {
                    return Ok(Polled::Message(delivery));
                }
            }
        }
        Ok(if self.feeds.is_empty() { Polled::End } else { Polled::Nothing })
    }

    fn is_caught_up(&self) -> bool {
        self.feeds.iter().all(|feed| feed.has_reached_end || feed.end.is_none())
    }
}

impl Feed {
    fn open(
        topic: Topic,
        input: &KafkaInput,
        sink: &Sink,
        control: &Control,
    ) -> Result<Self, Error> {
        // The group is never joined, but librdkafka wants its name.
        let defaults = [("group.id", "braidstream-tree"), ("fetch.queue.backoff.ms", "50")];
        let config = input.settings.client_config(&topic, &defaults);
        let mut config = config.map_err(|error| Error::Setup(error.to_string()))?;
        config
            .set("enable.auto.commit", "false")
            .set("auto.offset.reset", "error")
            .set("enable.partition.eof", "true")
            .set("isolation.level", "read_committed")
            .set("allow.auto.create.topics", "false")
            .set_log_level(RDKafkaLogLevel::Error);
        let consumer = config.create_with_context(LastReason::default());
        let stream: Arc<str> = format!("kafka:{}", topic.name()).into();
        let mut feed = Self {
            consumer: consumer.map_err(|error| Error::Setup(error.to_string()))?,
            stored: sink.cursor(&stream).cloned(),
            topic,
            stream,
            cluster: String::new(),
            end: None,
            has_reached_end: false,
            is_failing: false,
        };
        oauth::log_in(&feed.consumer, &config);
        let started = Instant::now();
        while let Err(error) = feed.survey() {
            if !error.is_transient() || started.elapsed() > FIRST_CONTACT || control.is_stopped() {
                return Err(error);
            }
            // The reason for a timeout, such as a wrong password, waits among the events.
            for _ in 0..10 {
                feed.poll(Duration::from_millis(10))?;
            }
        }
        match (feed.end, input.until_end) {
            (Some(_), _) => {}
            (None, true) => return Err(Error::Stream(format!("{} does not exist", feed.topic))),
            (None, false) => tracing::warn!("waiting for {}, which does not exist yet", feed.topic),
        }
        Ok(feed)
    }

    /// Checks the number of partitions, and starts to read once the topic exists.
    fn survey(&mut self) -> Result<(), Error> {
        let name = self.topic.name();
        let metadata =
            self.consumer.fetch_metadata(Some(name), REQUEST).map_err(|e| self.failure(e))?;
        let Some(topic) = metadata.topics().first() else { return Ok(()) };
        match topic.error().map(Code::from) {
            Some(Code::UnknownTopicOrPartition) => return Ok(()),
            Some(code) => return Err(self.failure(KafkaError::MetadataFetch(code))),
            None if topic.partitions().len() > 1 => return Err(several_partitions(name)),
            None if self.end.is_some() => return Ok(()),
            None => {}
        }
        let (first, end) =
            self.consumer.fetch_watermarks(name, 0, REQUEST).map_err(|e| self.failure(e))?;
        self.cluster = self.consumer.client().fetch_cluster_id(REQUEST).unwrap_or_default();
        let start = match &self.stored {
            Some(Cursor { identity, .. })
                if ![&self.cluster, identity].contains(&&String::new())
                    && *identity != self.cluster =>
            {
                return Err(self.lost("is of another cluster"));
            }
            Some(Cursor { next, .. }) if !(first..=end).contains(&(*next as i64)) => {
                return Err(self.lost(&format!("is {next}, but the topic has {first} to {end}")));
            }
            Some(Cursor { next, .. }) => *next as i64,
            None => first,
        };
        let mut partition = TopicPartitionList::new();
        let offset = if self.stored.is_some() { Offset::Offset(start) } else { Offset::Beginning };
        let added = partition.add_partition_offset(name, 0, offset);
        added.and_then(|()| self.consumer.assign(&partition)).map_err(|e| self.failure(e))?;
        (self.end, self.has_reached_end) = (Some(end), start >= end);
        Ok(())
    }

    fn poll(&mut self, limit: Duration) -> Result<Option<Delivery>, Error> {
        let record = match self.consumer.poll(limit) {
            None => return Ok(None),
            Some(Ok(record)) => record,
            Some(Err(KafkaError::PartitionEOF(_))) => {
                self.has_reached_end = true;
                return Ok(None);
            }
            Some(Err(error)) if error.rdkafka_error_code() == Some(Code::AutoOffsetReset) => {
                return Err(self.lost("is no longer in the topic"));
            }
            Some(Err(error)) => {
                let error = self.failure(error);
                if !error.is_transient() {
                    return Err(error);
                }
                if !std::mem::replace(&mut self.is_failing, true) {
                    tracing::warn!("{}; trying again", error.in_full());
                }
                return Ok(None);
            }
        };
        self.is_failing = false;
        self.has_reached_end |= self.end.is_some_and(|end| record.offset() + 1 >= end);
        let offset = record.offset() as u64;
        Ok(Some(Delivery {
            message: Message {
                stream: self.stream.clone(),
                offset,
                key: record.key().map(<[u8]>::to_vec),
                value: record.payload().map(<[u8]>::to_vec),
            },
            cursor: Some(Cursor { next: offset + 1, identity: self.cluster.clone() }),
            is_line: false,
            copied_from: None,
        }))
    }

    fn lost(&self, how: &str) -> Error {
        Error::Stream(format!(
            "the stored offset of {} {how}, so changes may be missing; have the source send the \
             whole table again, and rebuild the tree",
            self.topic
        ))
    }

    /// Only what is known to lose nothing is transient: librdkafka skips a batch it cannot decode.
    fn failure(&self, error: KafkaError) -> Error {
        const PASSING: [Code; 12] = [
            Code::AllBrokersDown,
            Code::BrokerNotAvailable,
            Code::BrokerTransportFailure,
            Code::LeaderNotAvailable,
            Code::NetworkException,
            Code::NotLeaderForPartition,
            Code::OffsetNotAvailable,
            Code::OperationTimedOut,
            Code::RequestTimedOut,
            Code::Resolve,
            Code::UnknownPartition,
            Code::UnknownTopicOrPartition,
        ];
        let reason = self.consumer.context().0.lock().unwrap_or_else(PoisonError::into_inner);
        Error::Service {
            what: format!("cannot read {}", self.topic),
            transient: error.rdkafka_error_code().is_some_and(|code| PASSING.contains(&code)),
            source: if reason.is_empty() {
                error.to_string()
            } else {
                format!("{error}; last report: {reason}")
            }
            .into(),
        }
    }
}
