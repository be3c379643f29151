//! What strikes during the storm. Nothing lasts beyond it.

use braidstream_bigtable::calls::Code;

use super::host::Process;
use super::plot::{Fault, Theme, millis};
use super::server::Trouble;
use super::world::State;
use crate::world::story::list;

impl State {
    /// Moves a few neighbouring boundaries, which splits, merges, or does both at once.
    pub(super) fn repartition(&mut self) {
        let lowest = if self.plot.theme == Theme::StuckSink { 2 } else { 1 };
        let first = self.random.usize(lowest..self.server.keys.len());
        for key in self.server.keys.iter().skip(first).take(self.random.usize(1..4)) {
            let _ = self.server.layout.merge(key) || self.server.layout.split(key.clone());
        }
        self.tell(|it| format!("the server moves to {}", list(it.server.layout.partitions())));
    }

    /// `slot` holds the process that it strikes, if it is one that strikes a process.
    pub(super) fn strike(&mut self, fault: Fault, slot: &mut Option<Process>) {
        let (now, key) = (self.now(), self.random.usize(..self.server.keys.len()));
        let until = (now + self.up_to(self.plot.lease * 3)).min(self.plot.storm);
        let code = Code::from(self.random.i32(1..=16));
        let trouble = match fault {
            Fault::Status => Trouble::Once(key, code),
            Fault::StatusBurst => Trouble::Burst(key, code),
            Fault::CutCalls => Trouble::Cuts,
            Fault::SilentServer => Trouble::Silence(key),
            Fault::BadListing => Trouble::Gap,
            Fault::StoreOutage => {
                self.tell(|_| format!("the store is down until {until:?}"));
                return self.database.down_until = until.max(self.database.down_until);
            }
            Fault::Failover | Fault::Restore => return self.go_back(fault),
            _ => return self.strike_process(fault, until, slot),
        };
        self.tell(|_| format!("the server has trouble until {until:?}: {trouble:?}"));
        self.server.troubles.retain(|(_, until)| *until > now);
        self.server.troubles.push((trouble, until));
    }

    /// A failover changes the epoch. A backup is restored without a word, which is survived only
    /// while no position is moving.
    fn go_back(&mut self, fault: Fault) {
        let (now, span) = (self.now(), self.up_to(millis(5_000)));
        let is_awake = |until: &Option<_>| until.is_none_or(|it| it == std::time::Duration::MAX);
        let is_quiet = self.database.calls == 0
            && self.database.last_stirred + millis(1_000) < now
            && self.hosts.iter().all(|host| is_awake(&host.paused_until));
        if fault == Fault::Failover {
            self.database.epoch += 1;
            let back = (now + self.up_to(millis(2_000))).min(self.plot.storm);
            self.database.down_until = back.max(self.database.down_until);
        } else if !is_quiet {
            return;
        }
        // Exactly once needs a store that keeps its commits.
        if self.plot.exactly_once {
            return self.tell(|_| format!("{fault:?}: the store forgets nothing"));
        }
        self.tell(|_| format!("{fault:?}: the store forgets the last {span:?}"));
        self.forget(span);
    }

    fn strike_process(
        &mut self,
        fault: Fault,
        until: std::time::Duration,
        slot: &mut Option<Process>,
    ) {
        let Some(process) = slot else { return };
        self.tell(|it| format!("{} suffers {fault:?}, until {until:?}", it.hosts[process.host]));
        let host = &mut self.hosts[process.host];
        match fault {
            Fault::Pause => host.paused_until = Some(until),
            Fault::Stop => process.stop = None,
            Fault::SlowSink => host.mood.slow_until = until,
            Fault::RetryingSink => host.mood.refuses_until = until,
            Fault::FailingSink => host.mood.fails_next = true,
            Fault::SlowStore => host.link.slow_until = until,
            Fault::FlakyStore => host.link.flaky_until = until,
            Fault::SilentStore => host.link.is_silent = true,
            _ => slot.take().into_iter().for_each(|process| process.kill(self)),
        }
    }
}
