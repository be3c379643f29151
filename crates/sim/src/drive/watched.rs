//! A source that notices when a stream is opened for the second time by the task that reads it.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use braidstream::ports::{Request, Source};
use braidstream::{KeyRange, StreamError};

use super::rare::Rare;
use super::world::World;

#[derive(Clone)]
pub(super) struct Watched<S> {
    source: S,
    world: World,
    openers: Arc<Mutex<HashSet<tokio::task::Id>>>,
}

impl<S> Watched<S> {
    pub(super) fn new(source: S, world: &World) -> Self {
        Self { source, world: world.clone(), openers: Arc::default() }
    }
}

impl<S: Source> Source for Watched<S> {
    type Records = S::Records;

    async fn partitions(&self, table: &str) -> Result<Vec<KeyRange>, StreamError> {
        self.source.partitions(table).await
    }

    fn open(&self, request: Request) -> S::Records {
        if !self.openers.lock().unwrap_or_else(PoisonError::into_inner).insert(tokio::task::id()) {
            self.world.state().reach(Rare::HangUp);
        }
        self.source.open(request)
    }

    fn advancing(&self) -> BTreeSet<KeyRange> {
        self.source.advancing()
    }
}
