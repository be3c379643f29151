//! The sink: a batch's ordering keys side by side, and each one's requests in turn.

use std::collections::VecDeque;
use std::num::NonZeroU16;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use braidstream_sink::kit::{self, Backoff};
use braidstream_sink::{Batch, DeadLetters, JsonEncoder, Lease, Probe, Sink, SinkError};
use futures::{StreamExt, TryStreamExt, stream};
use tonic::{Code, Status};

use crate::client::{Client, is_passing, words};
use crate::format::{Format, Misfit, Waiting};
use crate::requests::{Queue, Requests};
use crate::{Error, Template, Topic};

/// As many as Google allows on one connection. More would wait there, and use up their time.
const MOST_CALLS: usize = 100;
/// How often a login that has never worked is tried again, each time with a fresh token.
const FRESH_TOKENS: usize = 4;

/// Publishes to a topic, and acknowledges once Pub/Sub has given every message an id.
///
/// A row's messages all have one ordering key, and are published in order. Their attributes are
/// `commit_timestamp`, `type`, `generation`, and `row_key` or `row_key_base64` if that fits in 1,024
/// bytes.
///
/// An outage is waited out. A request whose answer was lost is sent again, so subscribers may see its
/// messages twice. Nothing is sent once the worker's lease has lapsed.
///
/// A refused login counts as an outage once a message has been published, by this sink or by one with
/// a clone of its [`Topic`]. Until then it is an error.
#[derive(Debug)]
pub struct PubSub {
    client: Client,
    format: Format,
    requests: Requests,
    dead_letters: Option<DeadLetters>,
}

impl PubSub {
    /// How many [ordering keys](Self::ordering_keys) there are unless that is set.
    pub const ORDERING_KEYS: NonZeroU16 = NonZeroU16::new(64).unwrap();

    /// One message for each line of `encoder`. Call it within a tokio runtime.
    pub fn lines(topic: Topic, encoder: JsonEncoder) -> Result<Self, Error> {
        Self::new(topic, Format::Lines(encoder))
    }

    /// One message for each mutation, as Google's template has it. Call it within a tokio runtime.
    pub fn template(topic: Topic, template: Template) -> Result<Self, Error> {
        Self::new(topic, Format::Template(template))
    }

    fn new(topic: Topic, format: Format) -> Result<Self, Error> {
        let requests = Requests::new(topic.resource(), Self::ORDERING_KEYS);
        let client = Client::new(topic, Duration::from_secs(60))?;
        Ok(Self { client, format, requests, dead_letters: None })
    }

    /// Spreads the rows over this many ordering keys. Pub/Sub allows each 1 MB a second from all
    /// workers together, and each needs requests of its own.
    ///
    /// Another count moves rows to other keys, so it is part of the [destination](Sink::destination).
    #[must_use]
    pub fn ordering_keys(mut self, count: NonZeroU16) -> Self {
        self.requests.ordering_keys = count;
        self
    }

    /// How long a request may take before it is sent again on a new connection; a minute unless set.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.client.timeout = timeout;
        self
    }

    /// Keeps what cannot become a message there, as a JSON line, instead of failing.
    #[must_use]
    pub fn dead_letters(self, dead_letters: DeadLetters) -> Self {
        Self { dead_letters: Some(dead_letters), ..self }
    }

    /// Goes in rounds, so that an outage costs one pause and one warning, however many keys wait.
    async fn publish(&mut self, mut queues: Vec<Queue>, lease: &Lease) -> Result<(), SinkError> {
        let (mut backoff, mut refused_logins) = (Backoff::default(), 0);
        let requests = |queues: &[Queue]| queues.iter().map(Queue::len).sum::<usize>();
        loop {
            let before = requests(&queues);
            let setbacks = tokio::select! {
                biased;
                lapsed = lease.lapsed() => return Err(lapsed.into()),
                setbacks = self.round(&mut queues, lease) => setbacks?,
            };
            let Some(first) = setbacks.first() else { return Ok(()) };
            if requests(&queues) < before {
                backoff = Backoff::default();
            }
            let find = |code| setbacks.iter().find(|status| status.code() == code);
            let login_has_worked = self.client.topic.has_taken_messages.load(Relaxed);
            if let Some(status) = find(Code::Unauthenticated).filter(|_| !login_has_worked) {
                refused_logins += 1;
                if refused_logins > FRESH_TOKENS {
                    return Err(self.client.refusal(status).into());
                }
            }
            if find(Code::DeadlineExceeded).is_some() {
                self.client.reconnect()?;
            }
            let trouble =
                format!("cannot publish to {} ({})", self.client.topic.shown(), words(first));
            backoff.pause(&trouble, Duration::ZERO, lease).await?;
        }
    }

    /// Gives the statuses that have stopped queues. Without any, all queues are empty.
    async fn round(&self, queues: &mut [Queue], lease: &Lease) -> Result<Vec<Status>, SinkError> {
        let is_down = AtomicBool::new(false);
        let drains = Vec::from_iter(queues.iter_mut().map(|it| self.drain(it, &is_down, lease)));
        let ends: Vec<_> = stream::iter(drains).buffer_unordered(MOST_CALLS).try_collect().await?;
        Ok(ends.into_iter().flatten().collect())
    }

    async fn drain(
        &self,
        queue: &mut Queue,
        is_down: &AtomicBool,
        lease: &Lease,
    ) -> Result<Option<Status>, SinkError> {
        // Or a silent server would cost one timeout for each hundred keys before the first warning.
        if is_down.load(Relaxed) {
            return Ok(None);
        }
        while let Some(request) = queue.front() {
            lease.check()?;
            match self.client.publish(request).await {
                Ok(()) => {
                    self.client.topic.has_taken_messages.store(true, Relaxed);
                    queue.pop_front();
                }
                Err(status) if is_passing(&status) || status.code() == Code::Unauthenticated => {
                    if matches!(status.code(), Code::DeadlineExceeded | Code::Unavailable) {
                        is_down.store(true, Relaxed);
                    }
                    return Ok(Some(status));
                }
                Err(status) => return Err(self.client.refusal(&status).into()),
            }
        }
        Ok(None)
    }
}

impl Sink for PubSub {
    async fn write(&mut self, batch: Batch) -> Result<(), SinkError> {
        let mut waiting = VecDeque::from_iter(Waiting::all_of(&batch));
        while !waiting.is_empty() {
            let misfits = self.format.pack(&mut waiting, &mut self.requests);
            // Even after an error, so that nothing of this batch goes out with the next.
            let queues = self.requests.take();
            // These come first, so that a row's later changes never pass one that stops the worker.
            for Misfit { line, cause, remedy } in misfits? {
                let (change, topic) = (kit::name(&line), self.client.topic.shown());
                let refusal = format!("{change} cannot be published to {topic}: {cause}");
                kit::set_aside(&line, &refusal, remedy, self.dead_letters.as_ref()).await?;
            }
            self.publish(queues, batch.lease()).await?;
        }
        Ok(())
    }

    /// Asks for the permission to publish, and tries a message on the topic's schema if it has one.
    async fn probe(&mut self) -> Result<Probe, SinkError> {
        Ok(crate::probe::probe(&self.client, &mut self.format).await?)
    }

    fn destination(&self) -> String {
        let place = format!("{} ordering-keys={}", self.client.topic, self.requests.ordering_keys);
        self.format.destination(&place)
    }
}
