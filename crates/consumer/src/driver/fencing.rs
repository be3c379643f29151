//! The requests to a transactional destination that carry no changes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use braidstream_core::Event;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::receipts;
use super::report::sink_trouble;
use crate::ports::{Delivery, Environment};
use crate::transactional::Setback;
use crate::{SinkError, WorkerId};

/// The jitter adds up to as much again.
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(50))
    .with_max_delay(Duration::from_secs(2))
    .with_jitter()
    .without_max_times();
const LONGEST_ATTEMPT: Duration = Duration::from_secs(120);

pub(super) struct Fencing<D, E> {
    delivery: Arc<D>,
    environment: E,
    /// Each gives its answer, and how many slots a fenced worker has.
    requests: JoinSet<Result<(Event, u32), SinkError>>,
    forgetting: JoinSet<()>,
    /// For each worker that has been fenced, its slots; `None` while it is being fenced.
    slots: BTreeMap<WorkerId, Option<u32>>,
    /// Between ids, while nothing is committed. A fence may succeed where every commit fails.
    pauses: Option<ExponentialBackoff>,
}

impl<D: Delivery, E: Environment> Fencing<D, E> {
    pub(super) fn new(delivery: Arc<D>, environment: E) -> Self {
        let (requests, forgetting, slots, pauses) = Default::default();
        Self { delivery, environment, requests, forgetting, slots, pauses }
    }

    pub(super) fn register(&mut self, worker: WorkerId) {
        let pause = self.pauses.as_mut().and_then(Iterator::next).unwrap_or_default();
        self.pauses.get_or_insert_with(|| PAUSES.build());
        let delivery = self.delivery.clone();
        self.environment.spawn(&mut self.requests, async move {
            sleep(pause).await;
            Ok((Event::Registered(attempt(delivery.register(worker)).await?.is_some()), 0))
        });
    }

    pub(super) fn note_commit(&mut self) {
        self.pauses = None;
    }

    pub(super) fn is_fencing(&self, worker: WorkerId) -> bool {
        self.slots.get(&worker) == Some(&None)
    }

    pub(super) fn fence(&mut self, worker: WorkerId) {
        self.slots.insert(worker, None);
        let delivery = self.delivery.clone();
        self.environment.spawn(&mut self.requests, async move {
            let mut pauses = PAUSES.build();
            loop {
                if let Some(found) = attempt(delivery.fence(worker)).await? {
                    let slots = found.iter().map(|it| it.slot.saturating_add(1)).max();
                    let receipts = found.iter().map(receipts::decode).collect::<Result<_, _>>()?;
                    return Ok((Event::Fenced(worker, receipts), slots.unwrap_or_default()));
                }
                sleep(pauses.next().unwrap_or_default()).await;
            }
        });
    }

    /// `own_slots` is how many this process has used, if the worker is its own.
    pub(super) fn forget(&mut self, worker: WorkerId, own_slots: u32) {
        let slots = self.slots.remove(&worker).flatten().unwrap_or_default().max(own_slots);
        let delivery = self.delivery.clone();
        while self.forgetting.try_join_next().is_some() {}
        self.environment.spawn(&mut self.forgetting, async move {
            if let Ok(Err(setback)) = timeout(LONGEST_ATTEMPT, delivery.forget(worker, slots)).await
            {
                tracing::info!("the receipts of worker {worker} stay, and do no harm: {setback}");
            }
        });
    }

    /// Whether the worker waits for the destination.
    pub(super) fn is_waiting(&self) -> bool {
        !self.requests.is_empty()
    }

    pub(super) async fn next(&mut self) -> Result<Event, SinkError> {
        let (event, slots) = super::tasks::joined(&mut self.requests).await?;
        if let Event::Fenced(worker, _) = &event {
            self.slots.insert(*worker, Some(slots));
        }
        Ok(event)
    }

    pub(super) async fn finish(&mut self) {
        while self.forgetting.join_next().await.is_some() {}
    }
}

/// `None` if it is worth another try.
async fn attempt<T>(
    call: impl Future<Output = Result<T, Setback>>,
) -> Result<Option<T>, SinkError> {
    match timeout(LONGEST_ATTEMPT, call).await {
        Ok(Ok(answer)) => return Ok(Some(answer)),
        Ok(Err(Setback::Final(error))) => return Err(error),
        Ok(Err(Setback::Passing(error))) => sink_trouble(&*error),
        Ok(Err(unknown)) => return Err(unknown.into()),
        Err(elapsed) => sink_trouble(&elapsed),
    }
    Ok(None)
}
