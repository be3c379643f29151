//! The requests under way: to the store, and for the server's partitions.

use std::sync::Arc;
use std::time::Duration;

use braidstream_core::rows::{StreamWrite, Write};
use braidstream_core::{Event, Timing};
use braidstream_storage::MetadataTable;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::retry::{Failure, Kind, Retrier};
use crate::Error;
use crate::ports::{Environment, Source};

pub(super) enum Answer {
    Event(Event),
    ReadFailed(Error),
    WriteFailed(Error),
}

pub(super) struct Requests<E> {
    environment: E,
    /// A request for the partitions is of no kind.
    tasks: JoinSet<(Option<Kind>, Answer)>,
    shared: Arc<Shared>,
    /// The store's epoch, as the core knows it.
    epoch: u64,
    /// For each kind, how many are unanswered, and when they began or last got an answer.
    unanswered: [Option<(usize, Instant)>; 3],
    is_listing: bool,
}

struct Shared {
    retrier: Retrier,
    /// Thousands of checkpoints may be due at once, so they queue apart from the moves. Leases
    /// queue behind neither.
    checkpoints: Semaphore,
    moves: Semaphore,
}

impl<E: Environment> Requests<E> {
    pub(super) fn new(table: MetadataTable, timing: Timing, environment: E) -> Self {
        let lane = || Semaphore::new(table.store().adapter().concurrency().max(1));
        let (checkpoints, moves) = (lane(), lane());
        let shared = Arc::new(Shared { retrier: Retrier::new(table, timing), checkpoints, moves });
        let (tasks, unanswered, is_listing) = Default::default();
        Self { environment, tasks, epoch: shared.retrier.epoch(), shared, unanswered, is_listing }
    }

    pub(super) fn list_partitions(&mut self, source: impl Source, table: String) {
        self.is_listing = true;
        self.environment.spawn(&mut self.tasks, async move {
            match source.partitions(&table).await {
                Ok(partitions) => (None, Answer::Event(Event::Listed(partitions))),
                Err(error) => (None, Answer::ReadFailed(error.into())),
            }
        });
    }

    pub(super) fn scan(&mut self) {
        let (shared, epoch) = (self.shared.clone(), self.epoch);
        self.start(Kind::Scan, Answer::ReadFailed, async move {
            let retrier = &shared.retrier;
            retrier.run(Kind::Scan, epoch, || retrier.table.scan()).await.map(Event::Scanned)
        });
    }

    pub(super) fn watch(&mut self) {
        let (shared, epoch) = (self.shared.clone(), self.epoch);
        self.start(Kind::Lease, Answer::ReadFailed, async move {
            let retrier = &shared.retrier;
            retrier
                .run(Kind::Lease, epoch, || retrier.table.read_workers())
                .await
                .map(Event::Watched)
        });
    }

    pub(super) fn write(&mut self, write: Write) {
        let (shared, epoch) = (self.shared.clone(), self.epoch);
        let kind = if matches!(write, Write::Worker(..)) { Kind::Lease } else { Kind::Row };
        self.start(kind, Answer::WriteFailed, async move {
            let Shared { retrier, checkpoints, moves } = &*shared;
            let _turn = match &write {
                Write::Worker(..) => None,
                Write::Stream(_, StreamWrite::Store { .. }) => checkpoints.acquire().await.ok(),
                _ => moves.acquire().await.ok(),
            };
            let row = retrier.run(kind, epoch, || retrier.table.apply(&write)).await?;
            Ok(Event::Written(write.key(), row))
        });
    }

    fn start(
        &mut self,
        kind: Kind,
        failed: fn(Error) -> Answer,
        request: impl Future<Output = Result<Event, Failure>> + Send + 'static,
    ) {
        self.unanswered[kind as usize].get_or_insert_with(|| (0, Instant::now())).0 += 1;
        self.environment.spawn(&mut self.tasks, async move {
            let answer = match request.await {
                Ok(event) => Answer::Event(event),
                Err(Failure::Replaced) => Answer::Event(Event::StoreReplaced),
                Err(Failure::Final(error)) => failed(error.into()),
            };
            (Some(kind), answer)
        });
    }

    /// Dropping the set aborts its tasks, and with it go the answers that were ready.
    pub(super) fn abandon(&mut self) {
        (self.tasks, self.unanswered, self.is_listing) = Default::default();
    }

    pub(super) async fn next(&mut self) -> Answer {
        let (kind, answer) = super::tasks::joined(&mut self.tasks).await;
        match kind {
            Some(kind) => {
                let waiting = &mut self.unanswered[kind as usize];
                *waiting = waiting.filter(|it| it.0 > 1).map(|it| (it.0 - 1, Instant::now()));
            }
            None => self.is_listing = false,
        }
        // Whichever answer comes first after a change of server, it may be the old one's.
        let epoch = self.shared.retrier.epoch();
        match std::mem::replace(&mut self.epoch, epoch) == epoch {
            true => answer,
            false => Answer::Event(Event::StoreReplaced),
        }
    }

    pub(super) fn is_listing(&self) -> bool {
        self.is_listing
    }

    /// For how long requests of this kind have waited, with none of them answered.
    pub(super) fn silence(&self, kind: Kind) -> Duration {
        self.unanswered[kind as usize].map(|(_, since)| since.elapsed()).unwrap_or_default()
    }
}
