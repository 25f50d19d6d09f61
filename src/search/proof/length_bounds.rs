//! Proves that a test of limited length cannot cover an item, by breadth-first search of the state
//! graph.

use crate::coverage::{CoverageItem, UncoveredReason};
use crate::diagnostic::options::MAX_LENGTH_OPTION;
use crate::graph::UNREACHABLE;
use crate::ir::{Model, RegionId, StateId, TransitionId};
use crate::search::context::SearchContext;
use crate::text::{format_thousands, pluralize};
use std::collections::VecDeque;

/// Lower bounds on the length of a test through each transition, ignoring guards.
pub(crate) struct LengthBounds<'g> {
    context: &'g SearchContext<'g>,
    max_length: u32,
    /// Indexed by transition: the minimum number of steps before it.
    min_steps_before: Vec<u32>,
}

impl<'g> LengthBounds<'g> {
    pub fn new(context: &'g SearchContext<'g>, max_length: u32) -> LengthBounds<'g> {
        let model = context.model;
        let mut min_steps_before = vec![UNREACHABLE; model.transitions.len()];
        let mut visited = vec![false; model.states.len()];
        let starts = model.roots.iter().map(|root| (model[root.instance].invoke, 0));
        let mut queue: VecDeque<(StateId, u32)> = starts.collect();
        while let Some((state, step_count)) = queue.pop_front() {
            if std::mem::replace(&mut visited[state.index()], true) {
                continue;
            }
            for &region in model[state].regions() {
                queue.push_front((model[region].invoke, step_count));
            }
            for transition in model.outgoing_transitions(state) {
                if min_steps_before[transition.index()] == UNREACHABLE {
                    min_steps_before[transition.index()] = step_count;
                    queue.push_back((model[transition].target, step_count + 1));
                }
            }
        }
        LengthBounds { context, max_length, min_steps_before }
    }

    pub fn is_infeasible(&self, item: CoverageItem) -> bool {
        self.min_test_length(item) > self.max_length
    }

    pub fn explain_infeasibility(&self, item: CoverageItem) -> Option<UncoveredReason> {
        self.is_infeasible(item).then(|| {
            let (min_length, max_length) =
                (pluralize(self.min_test_length(item), "step"), format_thousands(self.max_length));
            UncoveredReason::Infeasible(format!(
                "a test that covers it has at least {min_length}, and `{MAX_LENGTH_OPTION}` is {max_length}"
            ))
        })
    }

    /// Returns a lower bound on the length of a test that covers `item`. Returns 0 unless `item` is
    /// a transition or a pair that is reachable in the state graph.
    fn min_test_length(&self, item: CoverageItem) -> u32 {
        let model: &Model = self.context.model;
        let min_steps_after = |transition: TransitionId| match model[transition].target {
            target if model.region_of(target) == RegionId(0) => {
                self.context.analyses.distances().get(target).unwrap_or(0)
            }
            _ => 1,
        };
        let (first, last, step_count) = match item {
            CoverageItem::Transition(id) => (id, id, 1),
            CoverageItem::Pair(first, second) => (first, second, 2),
            _ => return 0,
        };
        match self.min_steps_before[first.index()] {
            UNREACHABLE => 0,
            steps_before => steps_before + step_count + min_steps_after(last) as u32,
        }
    }
}
