//! Ends a truncated test in few steps: greedily by the breadth-first distance to `End`, or by a
//! search if guards block the shortest path.

use super::Generator;
use crate::diagnostic::Diagnostic;
use crate::diagnostic::options::MAX_STEPS_OPTION;
use crate::eval::EvalResult;
use crate::explore::DecisionReplay;
use crate::graph::UNREACHABLE;
use crate::interp::{Machine, Move, SystemUnderTest, Trace};
use crate::ir::*;
use crate::search::PlannedStep;
use crate::text::pluralize;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// Selects the move that leads nearest to `End`. Guards can block the shortest path, so each use of
/// a move adds to its cost, and the other moves are tried in turn. Once a move repeats, callers
/// should prefer a search.
#[derive(Default)]
pub(super) struct TerminationPolicy {
    use_counts: FxHashMap<ChoiceId, i64>,
    moves: Vec<Move>,
    /// The remaining steps of the path that a search has found.
    planned_steps: VecDeque<PlannedStep>,
    search_count: u32,
}

/// The limit on searches in one test. Observed values can make a test diverge from a planned path.
const MAX_SEARCHES: u32 = 8;

impl TerminationPolicy {
    pub fn reset(&mut self) {
        self.use_counts.clear();
        self.planned_steps.clear();
        self.search_count = 0;
    }

    /// Searches for a path to `End` of at most `remaining_steps`, unless a path is already planned,
    /// an earlier search has failed, or `MAX_SEARCHES` is reached.
    pub fn plan_path_to_end(
        &mut self,
        generator: &Generator,
        machine: &Machine,
        remaining_steps: usize,
    ) {
        if self.planned_steps.is_empty() && self.search_count < MAX_SEARCHES {
            self.planned_steps =
                generator.search.find_path_to_end(machine, remaining_steps).unwrap_or_default();
            self.search_count =
                if self.planned_steps.is_empty() { MAX_SEARCHES } else { self.search_count + 1 };
        }
    }

    /// Fires the next planned step. Returns `false` if there is none, or if it is disabled, which
    /// discards the plan.
    pub fn fire_planned_step(
        &mut self,
        machine: &mut Machine,
        system: &mut dyn SystemUnderTest,
        test: &mut Trace,
    ) -> EvalResult<bool> {
        let Some((choice, decisions)) = self.planned_steps.pop_front() else {
            return Ok(false);
        };
        let is_fired =
            machine.fire_if_enabled(choice, &mut DecisionReplay::new(&decisions), system, test)?;
        if !is_fired {
            self.planned_steps.clear();
        }
        Ok(is_fired)
    }

    /// Returns the best move, and whether it was selected before. The test must not have ended.
    pub fn select_move(
        &mut self,
        generator: &Generator,
        machine: &mut Machine,
    ) -> EvalResult<(Move, bool)> {
        let (model, distances) = (generator.model, generator.distances());
        machine.list_moves(&mut self.moves)?;
        let distance = |state: StateId| distances.get(state).unwrap_or(UNREACHABLE as usize) as i64;
        let cost = |candidate: &Move| {
            let choice = &model[candidate.choice];
            let source_distance =
                machine.state_of(model[choice.instance].region).map_or(0, distance);
            let target_distance =
                choice.transitions.iter().map(|branch| distance(model[branch].target)).min();
            (
                candidate.probability == 0.0,
                target_distance.unwrap_or(0) - source_distance
                    + self.use_counts.get(&candidate.choice).unwrap_or(&0),
            )
        };
        let compare_moves = |left: &Move, right: &Move| {
            cost(left).cmp(&cost(right)).then(right.probability.total_cmp(&left.probability))
        };
        let best = self.moves.iter().copied().min_by(compare_moves).unwrap_or(self.moves[0]);
        let use_count = self.use_counts.entry(best.choice).or_default();
        *use_count += 1;
        Ok((best, *use_count > 1))
    }
}

/// Builds the error for a test that has not ended `max_steps` steps after it was truncated.
pub(super) fn build_nontermination_error(machine: &Machine, max_steps: usize) -> Diagnostic {
    let state = machine.innermost_states().next().unwrap_or(machine.state());
    Diagnostic::error(format!(
        "a test has not ended after {}",
        pluralize(max_steps.saturating_mul(2), "step")
    ))
    .label(
        machine.model()[state].span,
        format!(
            "still in this state {} after `{MAX_STEPS_OPTION}` was reached",
            pluralize(max_steps, "step")
        ),
    )
    .hint(format!(
        "check that the guards on the path to `End` can become true, or raise `{MAX_STEPS_OPTION}`"
    ))
}
