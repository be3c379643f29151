//! A counterexample as a short story.

use stateright::{Model, Path};

use super::{Action, Races, State};
use crate::check::Told;
use crate::world::{World, story};

impl Told for Races {
    fn tell(&self, path: Path<State, Action>) -> (Vec<String>, Vec<String>) {
        let mut actions = path.into_actions();
        let Some((mut steps, mut end)) = self.replay(&actions) else { return Default::default() };
        let broken = |world: &World| world.violation.as_ref().map(|it| it.guarantee);

        // The checker's path takes detours. Leave out any one or two steps that do not matter.
        while let Some((fewer, (told, world))) = shorter(actions.clone()).find_map(|fewer| {
            let told = self.replay(&fewer).filter(|(_, world)| broken(world) == broken(&end))?;
            Some((fewer, told))
        }) {
            (actions, steps, end) = (fewer, told, world);
        }
        let verdict = end.violation.iter().map(ToString::to_string);
        (steps, verdict.chain(story::rows(end.table.rows())).collect())
    }
}

impl Races {
    /// The story and the broken world, if the actions are possible and break a guarantee.
    fn replay(&self, actions: &[Action]) -> Option<(Vec<String>, World)> {
        let mut state = self.init_states().remove(0);
        state.world.story.listen();
        for action in actions {
            let mut possible = Vec::new();
            self.actions(&state, &mut possible);
            state = self.next_state(&state, possible.into_iter().find(|it| it == action)?)?;
        }
        let steps = state.world.story.take();
        (!self.converges(&state.world) || state.world.violation.is_some()).then_some(())?;
        Some((steps, *self.run_without_faults(state.world).err()?))
    }
}

fn shorter(actions: Vec<Action>) -> impl Iterator<Item = Vec<Action>> {
    let pairs = (0..actions.len()).flat_map(|last| (0..=last).map(move |first| [first, last]));
    pairs.map(move |left_out| {
        let kept = actions.iter().enumerate().filter(|(index, _)| !left_out.contains(index));
        kept.map(|(_, action)| action.clone()).collect()
    })
}
