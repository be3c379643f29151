//! The `snapshot-commit` model: two writers, a reader and the collector on one table.
//!
//! The actors are the machines that ship; only the two stores are modelled. Every order of their
//! steps is tried, on a new table and on an old one, with the collector either collecting or
//! dropping, and with one fault anywhere: a crash, a lost reply, a late request or a failed write.
//! Two more scenes have a writer that needs the table to exist, and a list that is being trimmed.

mod state;
mod story;

use braidstream_snapshot::protocol::{Collect, Reply, Request, Trim};
use stateright::{Model, Property};

use state::{ACTORS, Actor, Event, Fault, File, Job, Scene, State};

#[derive(Debug, Default)]
pub(crate) struct SnapshotCommit {
    flaw: Flaw,
}

/// A safeguard taken away, to show that the model misses it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(not(test), allow(dead_code))]
enum Flaw {
    #[default]
    None,
    CollectorDoesNotBump,
    SwapIgnoresTheVersion,
    DropsAreNotCounted,
    RepeatsAreNotRecognised,
    TheTableNeedNotExist,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Action {
    Step(Actor, Request<File>),
    Fault(Actor, Request<File>, Fault),
    DeliverLateRequest,
}

impl Model for SnapshotCommit {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        let [collect, drop] = [Collect::garbage(), Collect::everything()].map(Job::Collect);
        let scenes = [
            (Scene::NewTable, collect.clone()),
            (Scene::NewTable, drop.clone()),
            (Scene::OldTable, collect),
            (Scene::OldTable, drop.clone()),
            (Scene::MustExist, drop),
            (Scene::List, Job::Trim(Trim::new())),
        ];
        scenes.map(|(scene, collector)| State::new(scene, collector, self.flaw)).into()
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        // The writers are alike, so A may as well be the one that starts first.
        let has_a_begun = state.processes[0].began.is_some() || state.processes[0].job == Job::Over;
        for actor in ACTORS.into_iter().filter(|&actor| has_a_begun || actor != Actor::Writer(1)) {
            let Some(request) = state.request(actor) else { continue };
            // A crash is tried only where it leaves something half done. Anywhere else, the others
            // cannot tell it from a long pause, and every pause is tried.
            let faults: &[Fault] = match request {
                _ if state.has_had_fault => &[],
                Request::Swap(_) | Request::Bump(_) | Request::Remove(_) => {
                    &[Fault::Crash, Fault::LostReply, Fault::LateRequest]
                }
                Request::Delete(_) => &[Fault::Crash],
                Request::WriteFile => &[Fault::FailedWrite],
                _ => &[],
            };
            actions
                .extend(faults.iter().map(|&fault| Action::Fault(actor, request.clone(), fault)));
            actions.push(Action::Step(actor, request));
        }
        actions.extend(state.late.as_ref().map(|_| Action::DeliverLateRequest));
    }

    fn next_state(&self, state: &State, action: Action) -> Option<State> {
        let mut state = State { event: None, ..state.clone() };
        match action {
            Action::Step(actor, _) => state.step(actor, self.flaw)?,
            Action::Fault(actor, _, fault) => state.suffer(actor, fault, self.flaw)?,
            Action::DeliverLateRequest => {
                let write = state.late.take()?;
                if state.write_handle(&write, self.flaw) == Reply::Done && write.file.is_some() {
                    state.event.get_or_insert(Event::LateSwapLanded);
                }
            }
        }
        Some(state)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always("the handle's file exists", |_, state: &State| {
                state.named().all(|file| state.files.contains_key(file))
            }),
            Property::always("no commit lands twice", |_, state: &State| {
                state.event != Some(Event::LandedTwice)
            }),
            Property::always("no acknowledged offset is lost", |_, state: &State| {
                state.holds_what_was_acknowledged()
            }),
            Property::always("a reader sees what was acknowledged", |_, state: &State| {
                !matches!(state.event, Some(Event::ReadFailed | Event::StaleRead))
            }),
            Property::always("no commit outlives a drop", |_, state: &State| {
                state.event != Some(Event::Resurrection)
            }),
            Property::always(
                "a last collection leaves no orphan",
                |model: &Self, state: &State| state.can_be_cleaned(model.flaw),
            ),
            Property::sometimes(
                "both writers are acknowledged after a lost race",
                |_, state: &State| {
                    state.acknowledged & 0b11 == 0b11
                        && state.handle.is_some_and(|file| file.attempt > 1)
                },
            ),
            Property::sometimes("a file vanishes before it is read", |_, state: &State| {
                state.event == Some(Event::FileVanished)
            }),
            Property::sometimes(
                "the collector takes a file that is about to be swapped in",
                |_, state: &State| state.event == Some(Event::CollectedUnderWriter),
            ),
            Property::sometimes("an unanswered swap lands late", |_, state: &State| {
                state.event == Some(Event::LateSwapLanded)
            }),
            Property::sometimes("a trim removes a writer's entry", |_, state: &State| {
                state.scene == Scene::List && state.acknowledged == 0b111 && state.kept.is_empty()
            }),
            Property::sometimes("a drop fails a commit", |_, state: &State| {
                state.event == Some(Event::CommitDropped)
            }),
        ]
    }

    fn format_action(&self, action: &Action) -> String {
        action.to_string()
    }
}

#[cfg(test)]
mod tests {
    use stateright::{Checker, HasDiscoveries};

    use super::*;

    #[test]
    fn the_protocol_keeps_its_promises() {
        let checker = SnapshotCommit::default().checker().spawn_dfs().join();
        checker.assert_properties();
        assert_eq!(checker.unique_state_count(), 314_241);
    }

    /// The shortest story in which the flaw breaks the property.
    fn story(flaw: Flaw, property: &'static str) -> Vec<String> {
        let found = HasDiscoveries::AnyOf([property].into());
        let checker = SnapshotCommit { flaw }.checker().finish_when(found).spawn_bfs().join();
        let actions = checker.assert_any_discovery(property).into_actions();
        actions.iter().map(|action| checker.model().format_action(action)).collect()
    }

    #[test]
    fn a_collector_that_does_not_bump_deletes_a_live_file() {
        let story = story(Flaw::CollectorDoesNotBump, "the handle's file exists");
        assert!(story.iter().any(|line| line.starts_with("the collector deletes")), "{story:#?}");
    }

    #[test]
    fn a_swap_that_ignores_the_version_loses_an_offset() {
        let story = story(Flaw::SwapIgnoresTheVersion, "no acknowledged offset is lost");
        assert_eq!(story.iter().filter(|line| line.contains("swaps")).count(), 2, "{story:#?}");
    }

    #[test]
    fn a_repeat_that_is_not_recognised_undoes_a_newer_commit() {
        let story = story(Flaw::RepeatsAreNotRecognised, "no commit lands twice");
        assert_eq!(story.iter().filter(|line| line.contains("swaps")).count(), 3, "{story:#?}");
    }

    #[test]
    fn a_plain_commit_after_a_drop_brings_the_table_back() {
        let story = story(Flaw::TheTableNeedNotExist, "no commit outlives a drop");
        assert!(story[0].starts_with("the collector"), "{story:#?}");
    }

    #[test]
    fn an_uncounted_drop_lets_the_table_come_back() {
        let story = story(Flaw::DropsAreNotCounted, "no commit outlives a drop");
        assert!(story.iter().any(|line| line.starts_with("the collector drops")), "{story:#?}");
    }
}
