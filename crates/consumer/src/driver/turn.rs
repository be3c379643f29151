//! Which streams may wait for room with their calls open.
//!
//! Such a stream holds a change, a frame and a full HTTP/2 window, so thousands of them would hold
//! far more than the buffer does. One that finds no turn free hangs up, and queues for one.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout};

/// How long in all a turn waits for the server, before the next stream gets it.
const PATIENCE: Duration = Duration::from_millis(500);

/// What all streams take turns from.
#[derive(Clone)]
pub(super) struct Turns {
    free: Arc<Semaphore>,
    /// How much a stream may read in one.
    bytes: usize,
}

/// One stream's place among them.
pub(super) struct Turn {
    turns: Turns,
    /// These outlast the permit, so that a call which is slow to open is not opened in vain.
    bytes_left: usize,
    /// With what is left of its patience.
    permit: Option<(OwnedSemaphorePermit, Duration)>,
}

impl Turns {
    pub(super) fn new(count: usize, bytes: usize) -> Self {
        Self { free: Arc::new(Semaphore::new(count)), bytes }
    }
}

impl Turn {
    pub(super) fn among(turns: Turns) -> Self {
        Self { turns, bytes_left: 0, permit: None }
    }

    /// Whether the stream has a turn, or can begin one ahead of nobody.
    pub(super) fn try_take(&mut self) -> bool {
        if self.bytes_left == 0
            && let Ok(permit) = self.turns.free.clone().try_acquire_owned()
        {
            self.begin(permit);
        }
        self.bytes_left > 0
    }

    pub(super) async fn take(&mut self) {
        let permit = self.turns.free.clone().acquire_owned().await;
        self.begin(permit.expect("the semaphore is never closed"));
    }

    fn begin(&mut self, permit: OwnedSemaphorePermit) {
        (self.bytes_left, self.permit) = (self.turns.bytes, Some((permit, PATIENCE)));
    }

    pub(super) fn spend(&mut self, bytes: usize) {
        self.bytes_left = self.bytes_left.saturating_sub(bytes);
        if self.bytes_left == 0 {
            self.permit = None;
        }
    }

    /// Ends the turn of a stream that has caught up. A heartbeat may also be the first thing on a
    /// new call, and a turn that ended there would never get a change through.
    pub(super) fn hear_heartbeat(&mut self) {
        if self.bytes_left < self.turns.bytes {
            self.spend(self.bytes_left);
        }
    }

    /// Waits for the server. A stream that is silent, or in an outage, holds up no other for long.
    pub(super) async fn listen<T>(&mut self, next: impl Future<Output = T>) -> T {
        let mut next = std::pin::pin!(next);
        if let Some((_, patience)) = &mut self.permit {
            let began = Instant::now();
            if let Ok(record) = timeout(*patience, &mut next).await {
                *patience = patience.saturating_sub(began.elapsed());
                return record;
            }
            self.permit = None;
        }
        next.await
    }
}
