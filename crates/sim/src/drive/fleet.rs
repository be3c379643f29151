//! Starting processes, judging how they exit, and starting them again.

use std::time::Duration;

use braidstream::{Ending, Error, StoreError};
use futures::FutureExt;

use super::PROGRESS_WITHIN;
use super::host::Process;
use super::plot::{Role, millis};
use super::rare::Rare;
use super::world::{State, World};
use crate::world::audit::{Guarantee, Violation};

pub(super) struct Fleet {
    pub(super) slots: Vec<Slot>,
    /// How many processes have exited with an error.
    pub(super) failures: usize,
}

pub(super) struct Slot {
    pub(super) role: Role,
    pub(super) process: Option<Process>,
    /// When the next process starts, or a brief one is stopped.
    due: Duration,
}

impl Fleet {
    pub(super) fn new(roles: &[Role]) -> Self {
        let slot = |role: &Role| Slot { role: *role, process: None, due: Duration::ZERO };
        Self { slots: roles.iter().map(slot).collect(), failures: 0 }
    }

    pub(super) fn processes(&self) -> impl Iterator<Item = &Process> {
        self.slots.iter().filter_map(|slot| slot.process.as_ref())
    }

    pub(super) fn supervise(&mut self, world: &World) -> Result<(), Violation> {
        let has_endless = self.processes().any(|process| process.end_time.is_none());
        for slot in &mut self.slots {
            let mut state = world.state();
            let now = state.now();
            let Some(process) = &mut slot.process else {
                if slot.due <= now && (slot.role != Role::Brief || now < state.plot.storm) {
                    slot.due = now + state.up_to(millis(900));
                    drop(state);
                    let end =
                        if let Role::Ending(ahead) = slot.role { Some(now + ahead) } else { None };
                    slot.process = Some(Process::start(world, end));
                }
                continue;
            };
            if slot.role == Role::Brief && slot.due <= now {
                process.stop = None;
            }
            let Some(exit) = (&mut process.run).now_or_never() else {
                state.judge_runner(process)?;
                continue;
            };
            let exit = exit.unwrap_or_else(|panic| std::panic::resume_unwind(panic.into_panic()));
            if has_endless && matches!(exit, Ok(Ending::Finished)) {
                state.reach(Rare::MixedFleet);
            }
            self.failures += usize::from(exit.is_err());
            state.judge_exit(process, exit)?;
            (slot.process, slot.due) = (None, now + state.up_to(millis(3_000)));
        }
        Ok(())
    }
}

impl State {
    /// A process that has an end time, or was asked to stop, must exit.
    fn judge_runner(&self, process: &Process) -> Result<(), Violation> {
        let is_leaving = process.end_time.is_some() || process.stop.is_none();
        if is_leaving && self.now() > process.started.max(self.plot.storm) + PROGRESS_WITHIN {
            return Err(
                Guarantee::Progress.broken(format!("{} never exits", self.hosts[process.host]))
            );
        }
        Ok(())
    }

    fn judge_exit(
        &mut self,
        process: &Process,
        exit: Result<Ending, Error>,
    ) -> Result<(), Violation> {
        self.tell(|it| format!("{} exits: {exit:?}", it.hosts[process.host]));
        if self.now() < process.started + millis(1_000) {
            self.reach(Rare::BriefRun);
        }
        let host = &self.hosts[process.host];
        let is_stopping = host.may_fail || process.stop.is_none();
        let may_give_up = is_stopping && self.plot.exactly_once && host.doubts == Some(host.id);
        match (exit, process.end_time) {
            (Ok(Ending::Finished), Some(end)) => {
                let Some(change) = self.any_missing(end.as_micros() as u64 + 1) else {
                    return Ok(());
                };
                Err(Guarantee::NoLoss.broken(format!("{host} has finished without {change}")))
            }
            (Ok(Ending::Stopped), _) if process.stop.is_none() => Ok(()),
            (Err(Error::Store(StoreError::Unavailable { .. })), _) if is_stopping => Ok(()),
            (Err(Error::Sink(_)), _) if host.may_fail || may_give_up => Ok(()),
            (Err(Error::Stream(_)), _) if host.may_fail => {
                self.reach(Rare::FatalStatus);
                Ok(())
            }
            (exit, _) => {
                Err(Guarantee::Progress.broken(format!("{host} exits for nothing: {exit:?}")))
            }
        }
    }
}
