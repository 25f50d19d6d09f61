//! Assigns consecutive item numbers to the states, then the transitions, then the events of a
//! model.

use crate::ir::*;

pub struct ItemNumbering<'m> {
    pub model: &'m Model,
    first_transition: usize,
    first_event: usize,
}

impl<'m> ItemNumbering<'m> {
    pub fn new(model: &'m Model) -> ItemNumbering<'m> {
        ItemNumbering {
            model,
            first_transition: model.states.len(),
            first_event: model.states.len() + model.transitions.len(),
        }
    }

    pub fn len(&self) -> usize {
        self.first_event + self.model.events.len()
    }

    /// Returns the item number of the state in which a test of `root` starts.
    pub fn start_item(&self, root: RootId) -> usize {
        self.model.initial_state(root).index()
    }

    /// Calls `visit` once with each item that a step visits by firing `transitions`.
    pub fn visit_step_items(
        &self,
        transitions: impl Iterator<Item = TransitionId>,
        visit: &mut impl FnMut(usize),
    ) {
        let mut event = None;
        for transition in transitions {
            visit(self.first_transition + transition.index());
            self.visit_entered_states(self.model[transition].target, visit);
            event = self.model[self.model[transition].choice].event;
        }
        if let Some(event) = event {
            visit(self.first_event + event.index());
        }
    }

    /// Splits a vector that is indexed by item number into states, transitions and events.
    pub fn split_by_kind<T>(&self, mut states: Vec<T>) -> [Vec<T>; 3] {
        let events = states.split_off(self.first_event);
        let transitions = states.split_off(self.first_transition);
        [states, transitions, events]
    }

    fn visit_entered_states(&self, state: StateId, visit: &mut impl FnMut(usize)) {
        visit(state.index());
        for &region in self.model[state].regions() {
            self.visit_entered_states(self.model[region].invoke, visit);
        }
    }
}
