//! The modelled destination, when it has transactions.

use std::collections::{BTreeMap, BTreeSet};

use braidstream::transactional::{Receipt, Setback, Transactional};
use braidstream::{Batch, WorkerId};
use tokio::time::sleep;

use super::plot::{Fault, millis};
use super::rare::Rare;
use super::sink::Destination;
use super::world::State;
use crate::world::story::Worker;

#[derive(Default)]
pub(super) struct Transactions {
    /// Those that have registered, and have not been fenced.
    pub(super) admitted: BTreeSet<WorkerId>,
    receipts: BTreeMap<(WorkerId, u32), Receipt>,
}

impl Destination {
    fn hiccups(&self) -> bool {
        let mut state = self.world.state();
        state.now() < state.plot.storm
            && state.plot.faults.contains(&Fault::RetryingSink)
            && state.one_in(20)
    }

    /// A request travels by itself, so it arrives although its caller is paused, killed or tired of
    /// waiting. While the destination is unwell, it may be lost, or late, and its answer is lost.
    async fn request<T: Send + 'static>(
        &self,
        effect: impl FnOnce(&mut State) -> Option<T> + Send + 'static,
    ) -> Result<T, Setback> {
        let is_unwell = !self.left(|mood| mood.refuses_until).is_zero() || self.hiccups();
        let (way, delay, is_lost) = {
            let mut state = self.world.state();
            let longest =
                if is_unwell && state.random.bool() { 2 * state.plot.lease } else { millis(0) };
            (state.plot.sink_latency / 2, state.up_to(longest), is_unwell && state.one_in(4))
        };
        let this = self.clone();
        let arrival = tokio::spawn(async move {
            this.travel(way + delay).await;
            if is_lost { None } else { effect(&mut this.world.state()) }
        });
        if is_unwell {
            sleep(way).await;
            return Err(Setback::Passing("the destination does not answer".into()));
        }
        let answer = arrival.await.unwrap_or_else(|it| std::panic::resume_unwind(it.into_panic()));
        self.travel(way).await;
        answer.ok_or_else(|| Setback::Passing("the worker has been fenced".into()))
    }
}

impl Transactional for Destination {
    async fn register(&self, worker: WorkerId) -> Result<(), Setback> {
        let outcome = self.request(move |state| Some(state.transactions.admitted.insert(worker)));
        outcome.await.map(drop).inspect_err(|_| self.world.state().reach(Rare::Unregistered))
    }

    async fn commit(&self, by: WorkerId, batch: Batch, new: Vec<Receipt>) -> Result<(), Setback> {
        let fails = self.fails_now();
        let outcome = self.request(move |state| {
            if !state.transactions.admitted.contains(&by) {
                state.reach(Rare::FencedCommit);
                return None;
            }
            if state.hosts[Worker(by).process()].doubts == Some(by) {
                state.reach(Rare::LateCommit);
            }
            state.receive(by, &batch);
            state.transactions.receipts.extend(new.into_iter().map(|it| ((by, it.slot), it)));
            Some(())
        });
        let outcome = outcome.await;
        if fails { Err(Setback::Final("the destination has failed".into())) } else { outcome }
    }

    async fn fence(&self, worker: WorkerId) -> Result<Vec<Receipt>, Setback> {
        self.request(move |state| {
            state.tell(|_| format!("{} is fenced", Worker(worker)));
            state.transactions.admitted.remove(&worker);
            let own = state.transactions.receipts.range((worker, 0)..=(worker, u32::MAX));
            Some(own.map(|(_, receipt)| receipt.clone()).collect())
        })
        .await
    }

    async fn forget(&self, worker: WorkerId, slots: u32) -> Result<(), Setback> {
        self.request(move |state| {
            state.transactions.receipts.retain(|(id, slot), _| *id != worker || *slot >= slots);
            Some(())
        })
        .await
    }

    fn destination(&self) -> String {
        String::new()
    }
}
