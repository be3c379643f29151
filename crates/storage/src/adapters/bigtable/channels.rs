//! The store's connections: as many as its calls need, and new ones when they fall silent.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use braidstream_bigtable::{Channel, Client};

/// Google allows 100 calls at once on a connection.
const CALLS_PER_CONNECTION: usize = 90;

#[derive(Debug)]
pub(super) struct Channels {
    client: Client,
    /// Every other reference to one of these is a call under way.
    open: Mutex<Vec<Arc<Channel>>>,
}

/// A call that has not been answered. If it is given up, so is every connection: only a keep-alive
/// would notice a dead one, and that takes longer than a lease.
struct Unanswered<'a>(&'a Channels, Option<Arc<Channel>>);

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        let Some(used) = &self.1 else { return };
        let mut open = self.0.open();
        if open.iter().any(|channel| Arc::ptr_eq(channel, used)) {
            open.clear();
        }
    }
}

impl Channels {
    pub(super) fn new(client: Client) -> Self {
        Self { client, open: Mutex::default() }
    }

    pub(super) async fn call<F: Future>(&self, call: impl FnOnce(Channel) -> F) -> F::Output {
        let seat = self.seat();
        let channel = Channel::clone(&seat);
        let mut unanswered = Unanswered(self, Some(seat));
        let answer = call(channel).await;
        unanswered.1 = None;
        answer
    }

    fn seat(&self) -> Arc<Channel> {
        let mut open = self.open();
        let free = open.iter().find(|it| Arc::strong_count(it) <= CALLS_PER_CONNECTION).cloned();
        free.unwrap_or_else(|| open.push_mut(self.client.data_channel().into()).clone())
    }

    fn open(&self) -> MutexGuard<'_, Vec<Arc<Channel>>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
