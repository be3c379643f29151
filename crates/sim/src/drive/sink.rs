//! The modelled destination: one ledger, which every process reaches through a sink of its own.

use std::time::Duration;

use braidstream::{Batch, Sink, SinkError, Timestamp, WorkerId};
use tokio::time::{sleep, timeout};

use super::plot::millis;
use super::rare::Rare;
use super::server::Until;
use super::world::World;

/// What is wrong with one process's sink.
#[derive(Default)]
pub(super) struct Mood {
    /// A request that has been sent takes until then.
    pub(super) slow_until: Until,
    /// The destination says to come back then.
    pub(super) refuses_until: Until,
    pub(super) fails_next: bool,
    /// When each call that is under way began.
    calls: Vec<Duration>,
}

#[derive(Clone)]
pub(super) struct Destination {
    pub(super) world: World,
    pub(super) host: usize,
    pub(super) watermark: Timestamp,
}

/// A batch that the destination has taken. Unless the worker hears so, it may come again.
struct Unacknowledged<'a>(&'a World, Option<WorkerId>);

impl Drop for Unacknowledged<'_> {
    fn drop(&mut self) {
        if let Some(worker) = self.1 {
            let mut state = self.0.state();
            state.ledger.excuse(worker);
            state.reach(Rare::CutCall);
        }
    }
}

impl Destination {
    /// How long is left until the time that `until` picks from the mood.
    pub(super) fn left(&self, until: impl Fn(&Mood) -> Until) -> Duration {
        let state = self.world.state();
        until(&state.hosts[self.host].mood).saturating_sub(state.now())
    }

    pub(super) fn fails_now(&self) -> bool {
        let host = &mut self.world.state().hosts[self.host];
        host.may_fail |= host.mood.fails_next;
        std::mem::take(&mut host.mood.fails_next)
    }

    fn end_call(&self, began: Duration, fails: bool) {
        let mut state = self.world.state();
        let calls = &mut state.hosts[self.host].mood.calls;
        calls.iter().position(|it| *it == began).map(|own| calls.remove(own));
        match calls.first().copied() {
            Some(_) if fails => state.reach(Rare::FailureAmongCalls),
            Some(oldest) if oldest < began => state.reach(Rare::Overtaking),
            _ => {}
        }
    }

    /// The mood may improve meanwhile.
    pub(super) async fn travel(&self, span: Duration) {
        sleep(span).await;
        while !self.left(|mood| mood.slow_until).is_zero() {
            sleep(millis(100)).await;
        }
    }
}

impl Sink for Destination {
    async fn write(&mut self, batch: Batch) -> Result<(), SinkError> {
        let (worker, has_lanes) = {
            let state = self.world.state();
            (state.hosts[self.host].id, state.plot.lanes > 1)
        };
        // What other lanes deliver beyond this batch comes again if it does.
        let mut unacknowledged = Unacknowledged(&self.world, has_lanes.then_some(worker));
        // As the HTTP sink does after a `Retry-After`.
        let pause = self.left(|mood| mood.refuses_until);
        if !pause.is_zero() {
            let _ = timeout(pause, batch.lease().lapsed()).await;
            batch.lease().check().inspect_err(|_| self.world.state().reach(Rare::Withheld))?;
        }
        let fails = self.fails_now();
        let (way, is_taken, began) = {
            let mut state = self.world.state();
            let outcome = state.ledger.check_sender(worker);
            state.audit(outcome);
            let (latency, now) = (state.plot.sink_latency, state.now());
            let way = if has_lanes { state.up_to(latency) } else { latency } / 2;
            state.hosts[self.host].mood.calls.push(now);
            (way, !fails || state.random.bool(), now)
        };
        self.travel(way).await;
        if is_taken {
            unacknowledged.1 = Some(worker);
            self.world.state().receive(worker, &batch);
        }
        self.travel(way).await;
        self.end_call(began, fails);
        if fails {
            return Err("the destination has failed".into());
        }
        unacknowledged.1 = None;
        // A batch that waits for this lane is given up, and others may be beyond it.
        if has_lanes && batch.lease().check().is_err() {
            self.world.state().ledger.excuse(worker);
        }
        Ok(())
    }

    async fn watermark(&mut self, watermark: Timestamp) -> Result<(), SinkError> {
        let before = std::mem::replace(&mut self.watermark, watermark);
        self.world.state().audit_watermark(before, watermark);
        Ok(())
    }
}
