//! Computes the distance from each state to `End`, by breadth-first search of the state graph.

use crate::graph::{Adjacency, UNREACHABLE};
use crate::ir::*;
use rustc_hash::FxHashSet;
use std::collections::VecDeque;

/// Indexed by `StateId`: the minimum number of steps to the `End` of its region, ignoring guards.
pub struct Distances(Vec<u32>);

impl Distances {
    pub fn new(model: &Model, is_usable: impl Fn(TransitionId) -> bool) -> Distances {
        let usable = model.transition_ids().filter(|&id| is_usable(id));
        let incoming =
            Adjacency::new(model.states.len(), usable.map(|id| (model[id].target.0, id)));
        let mut distances = vec![UNREACHABLE; model.states.len()];
        let mut queue: VecDeque<StateId> =
            model.state_ids().filter(|&state| model.is_final(state)).collect();
        queue.iter().for_each(|state| distances[state.index()] = 0);
        let mut visited_scopes = FxHashSet::default();
        while let Some(state) = queue.pop_front() {
            let distance = distances[state.index()] + 1;
            let mut visit = |from: StateId| {
                if distances[from.index()] == UNREACHABLE {
                    distances[from.index()] = distance;
                    queue.push_back(from);
                }
            };
            for &transition in &incoming[state.0] {
                let choice = model[transition].choice;
                match model[choice].source {
                    ChoiceSource::State(from) => visit(from),
                    scope if visited_scopes.insert(scope) => {
                        model.source_states(choice).for_each(&mut visit)
                    }
                    _ => {}
                }
            }
        }
        Distances(distances)
    }

    /// Returns the distance of `state`, or `None` if it has no path to `End`.
    pub fn get(&self, state: StateId) -> Option<usize> {
        Some(self.0[state.index()])
            .filter(|&steps| steps != UNREACHABLE)
            .map(|steps| steps as usize)
    }
}
