//! Changes and their receipts, in Kafka's transactions.
//!
//! Each worker id has a `transactional.id` of its own, and initialising that again fences it.

use std::collections::VecDeque;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use braidstream_kafka::oauth;
use braidstream_kafka::rdkafka::ClientConfig;
use braidstream_kafka::rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use braidstream_kafka::rdkafka::producer::Producer as _;
use braidstream_sink::kit::{self, Line, too_large};
use braidstream_sink::transactional::{Receipt, Setback, Transactional};
use braidstream_sink::{Batch, DeadLetters, Error, JsonEncoder, Lease, Probe, SinkError, WorkerId};
use tokio::task::spawn_blocking;

use super::flights::Flights;
use super::producer::{self, Producer};
use super::receipts::{self, REQUEST};
use super::wording::{SIZE_LIMITS, place, remedy};
use super::{KafkaSettings, KafkaTopic};

/// The transaction of a worker that nobody fences holds up every reader of these topics this long.
const DEFAULTS: [(&str, &str); 1] = [("transaction.timeout.ms", "30000")];
const LONGEST_COMMIT: Duration = Duration::from_secs(30);

/// Produces the records of [`Kafka`](super::Kafka), exactly once for a `read_committed` reader.
///
/// The receipts go in a compacted topic, which is created if it is absent, unless the login is with
/// OAUTHBEARER. The setting
/// `transactional.id` is the prefix of the workers' ids: `braidstream` unless given.
pub struct KafkaTransactions {
    topic: KafkaTopic,
    receipts: KafkaTopic,
    /// Without a `transactional.id`.
    config: ClientConfig,
    id_prefix: String,
    dead_letters: Option<DeadLetters>,
    has_worked: AtomicBool,
    current: Mutex<Option<(WorkerId, Handle)>>,
    encoder: JsonEncoder,
    flights: tokio::sync::Mutex<Flights>,
}

/// A producer that is closed on a thread that may block.
#[derive(Clone)]
struct Handle(Option<Arc<Producer>>);

impl std::ops::Deref for Handle {
    type Target = Producer;

    fn deref(&self) -> &Producer {
        self.0.as_ref().expect("it is taken only when dropped")
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if let Some(last) = self.0.take().and_then(Arc::into_inner)
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn_blocking(move || drop(last));
        }
    }
}

impl KafkaTransactions {
    /// A sink for `topic`, with its receipts in `TOPIC-receipts`. Nothing connects until it runs.
    pub fn new(
        topic: KafkaTopic,
        settings: &KafkaSettings,
        encoder: JsonEncoder,
    ) -> Result<Self, Error> {
        let mut config = producer::config(&topic, settings, &DEFAULTS)?;
        config.remove("transactional.id");
        let name = &topic.name()[..topic.name().len().min(240)];
        Ok(Self {
            receipts: sibling(&topic, &format!("{name}-receipts"))?,
            id_prefix: settings.get("transactional.id").unwrap_or("braidstream").to_owned(),
            dead_letters: None,
            has_worked: AtomicBool::new(false),
            current: Mutex::default(),
            flights: Default::default(),
            encoder,
            topic,
            config,
        })
    }

    /// Keeps the receipts in this topic of the same cluster. Consumers may share one.
    pub fn receipts_topic(self, name: &str) -> Result<Self, Error> {
        Ok(Self { receipts: sibling(&self.topic, name)?, ..self })
    }

    /// Keeps a record that the broker finds too large there, instead of failing. That file is no
    /// part of the transaction, so after a crash it may hold a line twice.
    #[must_use]
    pub fn dead_letters(self, dead_letters: DeadLetters) -> Self {
        Self { dead_letters: Some(dead_letters), ..self }
    }

    fn id(&self, worker: WorkerId) -> String {
        format!("{}-{worker}", self.id_prefix)
    }

    fn producer(&self, worker: Option<WorkerId>) -> Result<Handle, Setback> {
        let mut config = self.config.clone();
        match worker {
            Some(worker) => config.set("transactional.id", self.id(worker)),
            // A broker would create the topic of receipts without compaction.
            None => {
                config.set("allow.auto.create.topics", "false").set("message.timeout.ms", "60000")
            }
        };
        let producer = Producer::new(config, self.topic.clone(), self.has_worked.load(Relaxed));
        Ok(Handle(Some(producer.map_err(|error| Setback::Final(error.into()))?.into())))
    }

    /// A producer with the worker's `transactional.id`, which has ended that id's open transaction
    /// and shut out its earlier producers.
    async fn take_over(&self, worker: WorkerId) -> Result<Handle, Setback> {
        let producer = self.producer(Some(worker))?;
        self.call(&producer, |it| it.client.init_transactions(REQUEST)).await?;
        self.has_worked.store(true, Relaxed);
        Ok(producer)
    }

    /// rdkafka's admin client never asks for a token, so under OAUTHBEARER it can create nothing.
    async fn require_receipts_topic(&self) -> Result<(), Setback> {
        match producer::probe(&self.config, &self.receipts).await.map_err(Setback::Passing)? {
            Probe::Ready(_) => Ok(()),
            _ => {
                let remedy = "create it with one partition and cleanup.policy=compact";
                Err(Setback::Final(format!("{} does not exist; {remedy}", self.receipts).into()))
            }
        }
    }

    async fn call(
        &self,
        producer: &Handle,
        call: impl FnOnce(&Producer) -> KafkaResult<()> + Send + 'static,
    ) -> Result<(), Setback> {
        let shared = producer.clone();
        let outcome = spawn_blocking(move || call(&shared)).await.map_err(passing)?;
        producer.check_login().map_err(Setback::Final)?;
        outcome.map_err(|error| self.explain(&self.topic, &error))
    }

    /// Writes tombstones to the topic of receipts, outside any transaction.
    async fn bury(&self, keys: impl Iterator<Item = String>) -> Result<(), Setback> {
        let (producer, failed) = (self.producer(None)?, |code| self.failed(&self.receipts, code));
        let awaited = keys.map(|key| producer.enqueue_to(&self.receipts, &key, None));
        let awaited = awaited.collect::<Result<_, _>>().map_err(failed)?;
        let reports = producer.reports(awaited, &Lease::default()).await.map_err(Setback::Final)?;
        reports.into_iter().try_for_each(|report| report.map_err(failed))
    }

    fn current(&self) -> std::sync::MutexGuard<'_, Option<(WorkerId, Handle)>> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sends the records and the receipts. Gives a flight that was too large, and sends no more.
    async fn send(
        &self,
        (worker, producer): (WorkerId, &Producer),
        (mut waiting, receipts): (VecDeque<Line>, &[Receipt]),
        flights: &mut Flights,
        lease: &Lease,
    ) -> Result<Option<std::ops::Range<usize>>, Setback> {
        let (total, mut receipt_reports) = (waiting.len(), Vec::new());
        loop {
            lease.check()?;
            let flight = flights.next(&waiting).min(waiting.len());
            // They go as late as they can without a round trip of their own, since they hold up
            // every reader of their topic until the commit.
            if flight == waiting.len() && receipt_reports.is_empty() {
                for Receipt { slot, bytes } in receipts {
                    let key = receipts::key(&self.id(worker), *slot);
                    let report = producer.enqueue_to(&self.receipts, &key, Some(bytes));
                    receipt_reports.push(report.map_err(|it| self.failed(&self.receipts, it))?);
                }
            }
            let reports =
                producer.send(waiting.range(..flight), lease).await.map_err(Setback::Final)?;
            let mut codes = reports.iter().filter_map(|report| report.err());
            if codes
                .clone()
                .any(|it| matches!(it, Code::MessageSizeTooLarge | Code::MessageBatchTooLarge))
            {
                let first = total - waiting.len();
                return Ok(Some(first..first + reports.len()));
            } else if let Some(code) =
                codes.clone().find(|it| remedy(*it).is_some()).or(codes.next())
            {
                return Err(self.failed(&self.topic, code));
            }
            flights.remove_delivered(&mut waiting, reports.iter().map(Result::is_ok));
            if waiting.is_empty() {
                let reports =
                    producer.reports(receipt_reports, lease).await.map_err(Setback::Final)?;
                let failure = reports.into_iter().find_map(Result::err);
                return failure.map_or(Ok(None), |code| Err(self.failed(&self.receipts, code)));
            }
        }
    }

    fn failed(&self, topic: &KafkaTopic, code: Code) -> Setback {
        self.explain(topic, &KafkaError::MessageProduction(code))
    }

    fn explain(&self, topic: &KafkaTopic, error: &KafkaError) -> Setback {
        let way_out = match producer::code(error) {
            Code::TransactionalIdAuthorizationFailed => Some(format!(
                "allow this user to write to the transactional ids {}-*",
                self.id_prefix
            )),
            Code::TopicAuthorizationFailed if *topic == self.receipts => {
                Some("allow this user to read and write that topic".to_owned())
            }
            Code::InvalidTransactionTimeout => Some("lower transaction.timeout.ms".to_owned()),
            Code::UnsupportedFeature => Some("the cluster must support transactions".to_owned()),
            code => remedy(code).map(str::to_owned),
        };
        match way_out {
            Some(way_out) => Setback::Final(format!("{topic} refused: {error}; {way_out}").into()),
            None => passing(format!("{topic} failed: {error}")),
        }
    }
}

impl Transactional for KafkaTransactions {
    async fn register(&self, worker: WorkerId) -> Result<(), Setback> {
        let producer = self.take_over(worker).await?;
        let policy = match oauth::is_used(&self.config) {
            true => self.require_receipts_topic().await.map(|()| Ok(None))?,
            false => receipts::prepare(&self.config, &self.receipts).await,
        };
        let policy = policy.map_err(|error| self.explain(&self.receipts, &error))?;
        if let Some(policy) = policy.filter(|policy| policy != "compact") {
            let topic = &self.receipts;
            let problem = format!("{topic} has cleanup.policy={policy}, and could drop a receipt");
            return Err(Setback::Final(
                format!("{problem}; make it compact, or name another").into(),
            ));
        }
        // Within a transaction, a refusal would not say which of the two topics it is for.
        self.bury(std::iter::once(receipts::marker())).await?;
        *self.current() = Some((worker, producer));
        Ok(())
    }

    async fn commit(
        &self,
        worker: WorkerId,
        batch: Batch,
        receipts: Vec<Receipt>,
    ) -> Result<(), Setback> {
        let current = self.current().clone().filter(|(id, _)| *id == worker);
        let (_, producer) = current.ok_or_else(|| passing("the worker has been fenced"))?;
        let (flights, lease) = (&mut *self.flights.lock().await, batch.lease().clone());
        let records = kit::keyed(&mut self.encoder.clone(), batch);
        let mut records = VecDeque::from(records.map_err(Setback::Final)?);
        let mut has_gap = false;
        loop {
            producer.begin_transaction().map_err(|error| self.explain(&self.topic, &error))?;
            let sent =
                self.send((worker, &producer), (records.clone(), &receipts), flights, &lease);
            let refused = match sent.await {
                Ok(None) => break,
                Ok(Some(refused)) => refused,
                // A refusal leaves a gap in the client's sequence numbers. It mends that only when
                // it aborts the next transaction, which the gap has failed.
                Err(Setback::Passing(_)) if has_gap => 0..0,
                // The reports may say only that the records were purged. Asked to begin another
                // transaction, the client says why.
                Err(Setback::Passing(error)) => {
                    return Err(match producer.begin_transaction() {
                        Err(cause) if producer::code(&cause) != Code::State => {
                            self.explain(&self.topic, &cause)
                        }
                        _ => Setback::Passing(error),
                    });
                }
                Err(setback) => return Err(setback),
            };
            has_gap = !refused.is_empty();
            self.call(&producer, |it| it.client.abort_transaction(LONGEST_COMMIT)).await?;
            if refused.len() > 1 {
                flights.shrink(records.range(refused));
            } else if has_gap && let Some(record) = records.remove(refused.start) {
                let (place, dead_letters) = (place(&self.topic), self.dead_letters.as_ref());
                too_large(&record, &place, SIZE_LIMITS, dead_letters)
                    .await
                    .map_err(Setback::Final)?;
            }
        }
        lease.check()?;
        self.call(&producer, |producer| {
            // The last report may still count as on its way, and the client would then sleep on it.
            (0..1_000).take_while(|_| producer.client.in_flight_count() > 0).for_each(|_| {
                std::thread::yield_now();
            });
            producer.client.commit_transaction(LONGEST_COMMIT)
        })
        .await
    }

    async fn fence(&self, worker: WorkerId) -> Result<Vec<Receipt>, Setback> {
        self.current().take_if(|(id, _)| *id == worker);
        self.take_over(worker).await?;
        let (config, topic, id) = (self.config.clone(), self.receipts.clone(), self.id(worker));
        let marker = receipts::marker();
        self.bury(std::iter::once(marker.clone())).await?;
        let read = spawn_blocking(move || receipts::read(&config, &topic, &id, &marker));
        read.await.map_err(passing)?.map_err(|error| self.explain(&self.receipts, &error))
    }

    async fn forget(&self, worker: WorkerId, slots: u32) -> Result<(), Setback> {
        self.current().take_if(|(id, _)| *id == worker);
        self.bury((0..slots).map(|slot| receipts::key(&self.id(worker), slot))).await
    }

    async fn probe(&self) -> Result<Probe, SinkError> {
        if oauth::is_used(&self.config) {
            self.require_receipts_topic().await?;
        }
        producer::probe(&self.config, &self.topic).await
    }

    /// Workers that differ in their prefix or their receipts could not fence each other.
    fn destination(&self) -> String {
        let place = format!(
            "{} receipts={} id={}",
            place(&self.topic),
            self.receipts.name(),
            self.id_prefix
        );
        self.encoder.destination(&place)
    }
}

fn sibling(topic: &KafkaTopic, name: &str) -> Result<KafkaTopic, Error> {
    if name == topic.name() {
        return Err(Error::Invalid("the receipts need a topic of their own".to_owned()));
    }
    topic.sibling(name).map_err(|error| Error::Invalid(format!("for the receipts, {error}")))
}

fn passing(error: impl Into<SinkError>) -> Setback {
    Setback::Passing(error.into())
}

impl fmt::Debug for KafkaTransactions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KafkaTransactions").field("topic", &self.topic).finish_non_exhaustive()
    }
}
