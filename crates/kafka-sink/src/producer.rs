//! An idempotent producer whose delivery reports can be awaited.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use braidstream_kafka::rdkafka::config::RDKafkaLogLevel;
use braidstream_kafka::rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use braidstream_kafka::rdkafka::message::{Header, OwnedHeaders};
use braidstream_kafka::rdkafka::producer::{
    BaseRecord, DeliveryResult, Producer as _, ProducerContext, PurgeConfig, ThreadedProducer,
};
use braidstream_kafka::rdkafka::{ClientConfig, ClientContext};
use braidstream_kafka::{Settings, Topic, oauth};
use braidstream_sink::kit::Line;
use braidstream_sink::{Error, Lease, Probe, SinkError};
use tokio::sync::oneshot;

const DEFAULTS: [(&str, &str); 2] = [
    ("partitioner", "murmur2_random"),
    // The broker judges sizes, up to where it would hang up without a word.
    ("message.max.bytes", "100000000"),
];

/// A delivery report proves nothing without these. The first value of each is set.
const REQUIRED: [(&str, &[&str]); 4] = [
    ("enable.idempotence", &["true"]),
    ("acks", &["all", "-1"]),
    ("request.required.acks", &["all", "-1"]),
    ("delivery.report.only.error", &["false"]),
];

/// How often a wait for reports looks for errors that come without one.
const CHECK_EVERY: Duration = Duration::from_millis(200);
const PROBE_PATIENCE: Duration = Duration::from_secs(8);
const WARN_EVERY: Duration = Duration::from_secs(5);

pub(super) type Report = Result<(), Code>;

pub(super) struct Producer {
    pub(super) topic: Topic,
    pub(super) config: ClientConfig,
    pub(super) client: ThreadedProducer<Context>,
}

/// The settings of a producer: ours, then `defaults`, then the user's.
pub(super) fn config(
    topic: &Topic,
    settings: &Settings,
    defaults: &[(&str, &str)],
) -> Result<ClientConfig, Error> {
    let config = settings.client_config(topic, &[&DEFAULTS, defaults].concat());
    let mut config = config.map_err(|error| Error::Invalid(error.to_string()))?;
    // Two names of one setting would be applied in no certain order.
    if settings.get("delivery.timeout.ms").is_some() {
        config.remove("message.timeout.ms");
    }
    for (key, allowed) in REQUIRED {
        if settings.get(key).is_some_and(|it| !allowed.contains(&&*it.trim().to_lowercase())) {
            return Err(unsafe_setting(key));
        }
        config.set(key, allowed[0]);
    }
    Ok(config)
}

pub(super) fn unsafe_setting(key: &str) -> Error {
    Error::Invalid(format!(
        "Kafka setting {key:?} could lose or repeat changes with this value; leave it out"
    ))
}

impl Producer {
    /// `has_worked` says whether another producer has got through with these settings.
    pub(super) fn new(config: ClientConfig, topic: Topic, has_worked: bool) -> Result<Self, Error> {
        Ok(Self { client: connect(&config, has_worked)?, topic, config })
    }

    /// Sends `records`, or as many of the first as the client has room for, and gives their reports.
    pub(super) async fn send(
        &self,
        records: impl Iterator<Item = &Line>,
        lease: &Lease,
    ) -> Result<Vec<Report>, SinkError> {
        let mut awaited = Vec::new();
        for record in records {
            match self.enqueue(record) {
                Ok(report) => awaited.push(report),
                Err(code) if awaited.is_empty() => return Ok(vec![Err(code)]),
                Err(_) => break,
            }
        }
        self.reports(awaited, lease).await
    }

    pub(super) async fn reports(
        &self,
        awaited: Vec<oneshot::Receiver<Report>>,
        lease: &Lease,
    ) -> Result<Vec<Report>, SinkError> {
        let mut reports = std::pin::pin!(async {
            let mut reports = Vec::with_capacity(awaited.len());
            for report in awaited {
                reports.push(report.await.unwrap_or(Err(Code::PurgeQueue)));
            }
            reports
        });
        loop {
            match tokio::time::timeout(CHECK_EVERY, &mut reports).await {
                Ok(reports) => return Ok(reports),
                // Requests that were under way when the producer failed may never be answered.
                // And the client would send what it holds after any outage, however stale.
                Err(_) if self.has_given_up() || lease.check().is_err() => {
                    self.client.purge(PurgeConfig::default().queue().inflight());
                }
                Err(_) => self.check_login()?,
            }
        }
    }

    pub(super) fn begin_transaction(&self) -> Result<(), KafkaError> {
        self.client.context().has_failed.store(false, Ordering::Relaxed);
        self.client.begin_transaction()
    }

    /// Once one record of a transaction has failed, the client keeps the others until they time out.
    fn has_given_up(&self) -> bool {
        let is_doomed = self.config.get("transactional.id").is_some()
            && self.client.context().has_failed.load(Ordering::Relaxed);
        is_doomed || self.client.client().fatal_error().is_some()
    }

    fn enqueue(&self, record: &Line) -> Result<oneshot::Receiver<Report>, Code> {
        let (reporter, report) = oneshot::channel();
        let mut digits = itoa::Buffer::new();
        let generation = Some(digits.format(record.generation.0));
        let message = BaseRecord::with_opaque_to(self.topic.name(), Box::new(reporter))
            .key(&record.row_key[..])
            .headers(OwnedHeaders::new().insert(Header { key: "generation", value: generation }));
        let payload = Some(record.text.trim_ascii_end()).filter(|line| !line.is_empty());
        let message = BaseRecord { payload, ..message };
        self.client.send(message).map(|()| report).map_err(|(error, _)| code(&error))
    }

    /// Sends a value, or a tombstone, to the first partition of another topic.
    pub(super) fn enqueue_to(
        &self,
        topic: &Topic,
        key: &str,
        value: Option<&[u8]>,
    ) -> Result<oneshot::Receiver<Report>, Code> {
        let (reporter, report) = oneshot::channel();
        let message = BaseRecord::with_opaque_to(topic.name(), Box::new(reporter));
        let message = BaseRecord { payload: value, ..message.key(key).partition(0) };
        self.client.send(message).map(|()| report).map_err(|(error, _)| code(&error))
    }

    /// Fails if the cluster has refused this client's login or certificate.
    pub(super) fn check_login(&self) -> Result<(), SinkError> {
        self.client.context().refusal.get().map_or(Ok(()), |refusal| Err(self.refused(refusal)))
    }

    /// Fails if the cluster will not have this client. A producer that has given up for another
    /// reason, as after a broker lost its sequence numbers, is replaced.
    pub(super) fn check(&mut self) -> Result<(), SinkError> {
        match self.client.client().fatal_error() {
            None => self.check_login(),
            Some((Code::ClusterAuthorizationFailed | Code::UnsupportedFeature, why)) => {
                Err(self.refused(&why))
            }
            Some((_, why)) => {
                tracing::warn!("starting a new Kafka producer: {why}");
                let has_delivered = self.client.context().has_delivered.load(Ordering::Relaxed);
                self.client = connect(&self.config, has_delivered)?;
                Ok(())
            }
        }
    }

    fn refused(&self, refusal: &str) -> SinkError {
        format!("cannot use {}: {refusal}; check the Kafka settings", self.topic).into()
    }
}

/// Logs in and asks for the topic, without creating it.
pub(super) async fn probe(config: &ClientConfig, topic: &Topic) -> Result<Probe, SinkError> {
    let (mut config, topic) = (config.clone(), topic.clone());
    config.set("allow.auto.create.topics", "false");
    let look = move || {
        let (producer, began) = (Producer::new(config, topic.clone(), false)?, Instant::now());
        let metadata = loop {
            let metadata =
                producer.client.client().fetch_metadata(Some(topic.name()), 10 * CHECK_EVERY);
            producer.check_login()?;
            match metadata {
                Ok(metadata) => break metadata,
                Err(_) if began.elapsed() < PROBE_PATIENCE => std::thread::sleep(CHECK_EVERY),
                Err(error) => return Err(producer.refused(&error.to_string())),
            }
        };
        let found = metadata.topics().first().ok_or("Kafka said nothing of the topic")?;
        match found.error().map(Code::from) {
            None => {
                Ok(Probe::Ready(format!("{topic} has {} partitions", found.partitions().len())))
            }
            Some(Code::UnknownTopicOrPartition) => Ok(Probe::Doubtful(format!(
                "{topic} does not exist, and its broker may not create it"
            ))),
            Some(code) => Err(producer.refused(&code.to_string())),
        }
    };
    tokio::task::spawn_blocking(look).await?
}

fn connect(config: &ClientConfig, has_delivered: bool) -> Result<ThreadedProducer<Context>, Error> {
    let context = Context { has_delivered: has_delivered.into(), ..Context::default() };
    config.create_with_context(context).map_err(|error| {
        let reason = match error {
            // Its own text quotes the setting's value.
            KafkaError::ClientConfig(_, reason, ..) | KafkaError::ClientCreation(reason) => reason,
            other => other.to_string(),
        };
        Error::Invalid(format!("the Kafka settings cannot be used: {reason}"))
    })
}

pub(super) fn code(error: &KafkaError) -> Code {
    match error {
        KafkaError::Transaction(error) => error.code(),
        KafkaError::AdminOp(code) => *code,
        _ => error.rdkafka_error_code().unwrap_or(Code::Fail),
    }
}

#[derive(Default)]
pub(super) struct Context {
    has_delivered: AtomicBool,
    has_failed: AtomicBool,
    refusal: OnceLock<String>,
    last_warning: Mutex<Option<Instant>>,
}

impl ClientContext for Context {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    fn generate_oauth_token(&self, login: Option<&str>) -> oauth::Generated {
        oauth::token(login)
    }

    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("Kafka: {facility} {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        // Settings that have worked once are right, and a broker that is starting may refuse them.
        if is_refusal(code(&error), reason) && !self.has_delivered.load(Ordering::Relaxed) {
            self.refusal.get_or_init(|| reason.to_owned());
            return;
        }
        let mut last = self.last_warning.lock().unwrap_or_else(PoisonError::into_inner);
        if last.is_none_or(|last| last.elapsed() >= WARN_EVERY) {
            *last = Some(Instant::now());
            tracing::warn!("waiting for Kafka: {reason}");
        }
    }
}

/// A connection that is cut during a handshake gets the same codes as one that is refused.
fn is_refusal(code: Code, reason: &str) -> bool {
    match code {
        Code::Authentication => {
            !["transport failure", "imed out", oauth::PASSING].iter().any(|it| reason.contains(it))
        }
        Code::SSL => reason.contains("certificate"),
        _ => false,
    }
}

impl ProducerContext for Context {
    type DeliveryOpaque = Box<oneshot::Sender<Report>>;

    fn delivery(&self, result: &DeliveryResult<'_>, reporter: Self::DeliveryOpaque) {
        let outcome = if result.is_ok() { &self.has_delivered } else { &self.has_failed };
        outcome.store(true, Ordering::Relaxed);
        // Nobody waits for the report of a batch that was given up.
        let _ = reporter.send(result.as_ref().map(drop).map_err(|(error, _)| code(error)));
    }
}
