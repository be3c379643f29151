//! What the driver tells of itself: whether it can read, and which keys do not advance.

use std::time::Duration;

use super::Driver;
use super::retry::Kind;
use super::watchdog::Insight;
use crate::ports::{Delivery, Environment, Source};
use crate::stall::Label;
use crate::status::{Stall, WaitsFor};
use crate::{KeyRange, Timestamp};

/// A store that has answered nothing for this long is what a stalled key waits for.
const STORE_SILENCE: Duration = Duration::from_secs(1);
/// A worker cannot read if no stream has brought anything for this long, or for three heartbeats.
const SERVER_SILENCE: Duration = Duration::from_secs(5);

impl<S: Source, D: Delivery, E: Environment> Driver<S, D, E> {
    pub(super) fn look_at_health(&mut self) {
        let Self { worker, streams, requests, setup, .. } = self;
        self.can_read = !streams.are_silent(SERVER_SILENCE.max(setup.heartbeat * 3))
            && requests.silence(Kind::Scan) < setup.config.timing.lease;

        let is_silent = |kind| requests.silence(kind) >= STORE_SILENCE;
        let writes_are_stuck = is_silent(Kind::Row);
        let store_is_away = writes_are_stuck || is_silent(Kind::Scan) || is_silent(Kind::Lease);
        let advancing = self.source.advancing();
        let insight = |range: &KeyRange| match worker.holding(range) {
            // Progress that cannot be stored does not keep a position within retention.
            Some(held) if held.is_writing && writes_are_stuck => {
                Insight::Held(WaitsFor::Store, Timestamp::default())
            }
            Some(_) if advancing.contains(range) => Insight::Advancing,
            Some(held) if held.is_in_sink || streams.has_changes(range) => {
                Insight::Held(WaitsFor::Sink, held.watermark)
            }
            Some(held) => Insight::Held(WaitsFor::Server, held.watermark),
            None if requests.is_listing() => Insight::Blocked(WaitsFor::Server),
            None if store_is_away => Insight::Blocked(WaitsFor::Store),
            None if self.fencing.is_waiting() => Insight::Blocked(WaitsFor::Sink),
            None => Insight::None,
        };
        let (stalled, now) =
            (self.watchdog.look(self.origin.elapsed(), insight), self.environment.now());
        let stalls = stalled.into_iter().map(|(range, waits_for, age)| Stall {
            range,
            waits_for,
            since: now.saturating_sub(age),
        });
        self.reporter.sample(now, streams.count(), streams.buffered_bytes());
        if let Some(news) = self.reporter.stalls(stalls.collect(), now) {
            worker.set_label(Label::write(&setup.config.label, news).into());
        }
    }
}
