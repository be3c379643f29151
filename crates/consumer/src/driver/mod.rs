//! The driver: it turns what happens into the core's events, and carries out its commands.
//!
//! It makes no protocol decision, so the model checker need not see it. It reaches the world through
//! the [`ports`](crate::ports) and a store alone, so `cargo sim drive` runs it as it is.

mod commands;
mod delivery;
mod fencing;
mod health;
mod pump;
mod receipts;
mod report;
mod requests;
mod retry;
mod streams;
mod tasks;
mod turn;
mod watchdog;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use braidstream_core::rows::RowKey;
use braidstream_core::{Event, Timer, Worker};
use braidstream_reconcile::Reconciler;
use futures::FutureExt;
use tokio::time::{Instant, sleep_until, timeout};

use crate::ports::{Abandoned, Delivery, Environment, Source};
use crate::setup::Setup;
use crate::{Ending, Error, Lease, Readiness, SinkError, StoreError};
use delivery::{Deliveries, Outcome};
use fencing::Fencing;
use receipts::Slots;
use report::{Reporter, sink_trouble};
use requests::{Answer, Requests};
use streams::Streams;
use watchdog::Watchdog;

/// How long a stop waits for the store to release one more partition, once the sink is done.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(15);
const LOOK_EVERY: Duration = Duration::from_millis(500);

pub(crate) struct Driver<S, D, E> {
    worker: Worker<Reconciler>,
    /// The zero of the worker's clock.
    origin: Instant,
    setup: Setup,
    source: S,
    environment: E,
    requests: Requests<E>,
    streams: Streams,
    deliveries: Deliveries<D, E>,
    fencing: Fencing<D, E>,
    slots: Slots,
    /// The worker's lease, as its sink sees it.
    lease: Option<Lease>,
    reporter: Reporter,
    watchdog: Watchdog,
    next_look: Instant,
    can_read: bool,
    /// Once a stop has begun, when to give up on the sink, and then on the store.
    stop_deadline: Option<Instant>,
    /// The first failure outside the core.
    error: Option<Error>,
    exit: Option<Result<Ending, Error>>,
}

/// Reports the consumer unready however the run ends.
struct Running(Readiness);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.set(false);
    }
}

impl<S: Source, D: Delivery, E: Environment> Driver<S, D, E> {
    pub(crate) fn new(
        mut setup: Setup,
        source: S,
        delivery: D,
        environment: E,
    ) -> Result<Self, Error> {
        setup.config.label = environment.label().into();
        let delivery = Arc::new(delivery);
        let Setup { config, metadata, limits, .. } = &setup;
        Ok(Self {
            worker: Worker::new(config.clone(), environment.worker_id()?, Reconciler::default()),
            origin: Instant::now(),
            requests: Requests::new(metadata.clone(), config.timing, environment.clone()),
            streams: Streams::new(*limits, delivery.lanes()),
            deliveries: Deliveries::new(delivery.clone(), environment.clone(), limits.batch_bytes),
            fencing: Fencing::new(delivery, environment.clone()),
            slots: Slots::default(),
            lease: None,
            reporter: Reporter::new(metadata),
            // An idle partition advances only once in a heartbeat, and a quiet one in a batch.
            watchdog: Watchdog::new(
                limits.stall_after.max(setup.heartbeat.max(limits.linger) * 2),
                config.end_time,
            ),
            next_look: Instant::now(),
            can_read: true,
            stop_deadline: None,
            error: None,
            exit: None,
            setup,
            source,
            environment,
        })
    }

    pub(crate) async fn run(mut self, stop: impl Future) -> Result<Ending, Error> {
        let running = Running(self.setup.readiness.clone());
        let mut stop = pin!(stop);
        let mut alarm = pin!(sleep_until(self.origin));
        loop {
            self.feed_sink();
            running.0.set(self.worker.has_joined() && self.can_read);
            if let Some(exit) = self.exit {
                let patience = self.setup.limits.stop_timeout;
                let _ = timeout(patience, self.fencing.finish()).await;
                let ending = self.error.map_or(exit, Err)?;
                // At an end time, the last watermark is what lets a sink close its last window.
                let told = timeout(patience, self.deliveries.finish());
                return told.await.unwrap_or(Ok(())).map(|()| ending).map_err(Error::Sink);
            }
            // A failure must not wait for ever behind a sink that is retrying.
            if self.worker.is_failing() {
                self.begin_stop();
            }
            let timers = self.worker.timers().map(|(_, due)| self.origin + due);
            let deadlines = timers.chain(self.stop_deadline).chain(self.streams.lingers_until());
            let wake = deadlines.fold(self.next_look, Instant::min);
            if wake != alarm.deadline() {
                alarm.as_mut().reset(wake);
            }
            // Streams come last: there may be no end of them, and the lease must not wait.
            tokio::select! {
                biased;
                _ = &mut stop, if self.stop_deadline.is_none() => self.stop(None),
                () = &mut alarm => self.on_alarm(),
                answer = self.requests.next() => self.on_answer(answer),
                outcome = self.deliveries.next() => self.on_delivered(outcome),
                answer = self.fencing.next() => match answer {
                    Ok(event) => self.handle(event),
                    Err(error) => self.on_refusal(error),
                },
                received = self.streams.receive() => {
                    self.pass_control();
                    received.unwrap_or_else(|error| self.stop(Some(error.into())));
                }
            }
        }
    }

    fn pass_control(&mut self) {
        self.streams.take_control().into_iter().for_each(|event| self.handle(event));
    }

    /// Passes the waiting changes to the core, and what the core lets through to the sink.
    fn feed_sink(&mut self) {
        self.deliveries.tell_watermark();
        let is_ripe = self.stop_deadline.is_some() || self.streams.lingers_until().is_none();
        if is_ripe && self.lease.as_ref().is_some_and(|lease| self.deliveries.adopt(lease)) {
            while self.deliveries.has_room()
                && let Some((event, payload)) = self.streams.take_changes()
            {
                self.handle_with(event, Some(payload));
                self.pass_control();
            }
        }
        self.deliveries.send(self.worker.id());
    }

    fn on_answer(&mut self, answer: Answer) {
        let event = match answer {
            Answer::Event(event) => event,
            Answer::ReadFailed(error) => return self.stop(Some(error)),
            // Nothing can be released through a store that refuses writes.
            Answer::WriteFailed(error) => return self.exit = Some(Err(error)),
        };
        match &event {
            Event::Scanned(scan) => {
                let is_expiring = |worker| self.fencing.is_fencing(worker);
                self.watchdog.on_scan(self.origin.elapsed(), scan, self.worker.id(), is_expiring);
            }
            Event::Written(RowKey::Stream(_), _) if self.deliveries.is_lost() => {
                self.stop_deadline = Some(Instant::now() + RELEASE_TIMEOUT);
            }
            _ => {}
        }
        self.handle(event);
        self.mirror_lease();
    }

    fn mirror_lease(&mut self) {
        let Some((_, due)) = self.worker.timers().find(|(timer, _)| *timer == Timer::Lease) else {
            return;
        };
        match &self.lease {
            Some(lease) => lease.extend(self.origin + due),
            None => self.lease = self.worker.is_running().then(|| Lease::until(self.origin + due)),
        }
    }

    fn on_delivered(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Acknowledged(partitions) => {
                if !partitions.is_empty() {
                    self.fencing.note_commit();
                }
                partitions.into_iter().for_each(|it| self.handle(Event::Acknowledged(it)));
            }
            Outcome::SetBack(error, _) if self.setup.config.exactly_once => {
                sink_trouble(&*error);
                self.handle(Event::InDoubt);
            }
            Outcome::SetBack(_, lease) => {
                // The sink may be the first to notice.
                if !lease.is_ended() {
                    self.handle(Event::Timer(Timer::Lease));
                }
                self.handle(Event::Withheld);
            }
            Outcome::Failing => self.stop(None),
            Outcome::Failed(error) => self.lose_sink(Some(error)),
        }
    }

    /// The destination will not register or fence. A worker in doubt can then release nothing.
    fn on_refusal(&mut self, error: SinkError) {
        match self.worker.is_running() {
            true => self.stop(Some(Error::Sink(error))),
            false => self.exit = Some(Err(Error::Sink(error))),
        }
    }

    fn on_alarm(&mut self) {
        let now = Instant::now();
        let due = self.worker.timers().filter(|(_, due)| self.origin + *due <= now);
        for (timer, _) in due.collect::<Vec<_>>() {
            self.handle(Event::Timer(timer));
        }
        if self.next_look <= now {
            self.next_look = now + LOOK_EVERY;
            self.look_at_health();
        }

        if self.stop_deadline.is_none_or(|deadline| deadline > now) {
            return;
        }
        if self.deliveries.is_lost() && self.fencing.is_waiting() {
            let cause = "gave up finding out what it has committed; the next worker does that";
            self.exit = Some(Err(Error::Sink(cause.into())));
        } else if self.deliveries.is_lost() {
            self.exit = Some(Err(Error::Store(StoreError::Unavailable {
                store: self.setup.metadata.store().location().to_owned(),
                cause: "gave up releasing the partitions; the next worker takes them over".into(),
            })));
        } else if let Some(outcome) = self.deliveries.next().now_or_never() {
            self.on_delivered(outcome);
        } else {
            if !self.deliveries.is_idle() && !self.setup.config.exactly_once {
                tracing::warn!("stopping without the sink's last batch, which will be repeated");
            }
            self.lose_sink(None);
        }
    }

    fn begin_stop(&mut self) {
        self.stop_deadline.get_or_insert(Instant::now() + self.setup.limits.stop_timeout);
    }

    fn stop(&mut self, error: Option<Error>) {
        self.error = self.error.take().or(error);
        self.begin_stop();
        // What lingers would otherwise be left to the next run.
        self.feed_sink();
        self.handle(Event::Stop);
    }

    fn lose_sink(&mut self, error: Option<SinkError>) {
        let error = error.or(self.deliveries.lose()).filter(|it| !it.is::<Abandoned>());
        self.error = self.error.take().or(error.map(Error::Sink));
        self.stop_deadline = Some(Instant::now() + RELEASE_TIMEOUT);
        self.handle(Event::SinkFailed);
    }
}
