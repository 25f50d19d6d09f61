//! The coverage-directed strategies `postman` and `adaptive`.
//!
//! A Chinese postman tour covers the transitions of a model without guards. All other targets go to
//! the [`Planner`], which searches over states and input values.

mod greedy;
mod minimize;
mod planner;
mod targets;
mod tour;
mod variation;

use super::strategy::SequentialStrategy;
use super::{Case, GenerationError, Generator, Request, Strategy};
use crate::coverage::{Coverage, CoverageItem, CoverageKind, Goal, GoalCondition, UncoveredReason};
use crate::interp::Trace;
use crate::profile::is_guard_free;
use planner::Planner;
use std::collections::VecDeque;
use targets::CoverageTargets;
use tour::PostmanTour;
use variation::VariedTests;

pub(super) struct CoveringStrategy<'g> {
    generator: &'g Generator<'g>,
    request: &'g Request,
    goal: Goal,
    /// The targets of the tests that are currently being generated.
    targets: Option<CoverageTargets>,
    /// The goal conditions that have already been selected as targets, whether or not they were
    /// met.
    finished_conditions: Vec<GoalCondition>,
    tour: Option<PostmanTour<'g>>,
    planner: Planner<'g>,
    planned_tests: VecDeque<Trace>,
    /// The coverage of the current round. Once the goal needs only more steps or tests, the
    /// strategy covers the transitions in repeated rounds.
    round_coverage: Option<Coverage<'g>>,
    /// Under `adaptive`, replaces the rounds once the model has been covered.
    varied_tests: Option<VariedTests<'g>>,
    step_count: u64,
}

const ALL_TRANSITIONS_CONDITION: GoalCondition =
    GoalCondition::Percent(CoverageKind::Transitions, 100.0);

impl<'g> CoveringStrategy<'g> {
    pub fn new(generator: &'g Generator<'g>, request: &'g Request) -> CoveringStrategy<'g> {
        CoveringStrategy {
            generator,
            request,
            goal: request.effective_goal().unwrap_or_else(Goal::all_transitions),
            targets: None,
            finished_conditions: Vec::new(),
            tour: None,
            planner: Planner::new(generator, request),
            planned_tests: VecDeque::new(),
            round_coverage: None,
            varied_tests: None,
            step_count: 0,
        }
    }

    /// Writes the next test for the current targets to `case`. Returns `false` if there is none.
    fn generate_test(&mut self, case: &mut Case, covered: &Coverage) -> bool {
        let Some(targets) = &self.targets else {
            return false;
        };
        if self.varied_tests.as_mut().is_some_and(|varied_tests| varied_tests.generate_test(case)) {
            return true;
        }
        let covered = self.round_coverage.as_ref().unwrap_or(covered);
        if let Some(tour) = &mut self.tour {
            if !targets.is_met(covered) && tour.next_test(case, targets, covered) {
                return true;
            }
            self.tour = None;
        }
        if self.planned_tests.is_empty() && !targets.is_met(covered) {
            self.planned_tests = self.planner.plan_tests(targets, covered).into();
        }
        let test = self.planned_tests.pop_front();
        test.map(|test| case.test = test).is_some()
    }

    /// Selects the next targets from the goal. Returns `false` if none remain.
    fn select_next_targets(&mut self, case: &Case, covered: &Coverage) -> bool {
        let (model, request) = (self.generator.model, self.request);
        let mut conditions = match request.strategy {
            Strategy::Postman
                if self.finished_conditions.is_empty() && !self.goal.skips_postman_tour() =>
            {
                vec![ALL_TRANSITIONS_CONDITION]
            }
            _ => self.select_open_conditions(case, covered),
        };
        let needs_only_length = conditions.iter().all(|condition| {
            matches!(
                condition,
                GoalCondition::Steps(_) | GoalCondition::Tests(_) | GoalCondition::Time(_)
            )
        });
        if needs_only_length {
            let round_covered_nothing = self
                .round_coverage
                .as_ref()
                .is_some_and(|round| round.covered_count(CoverageKind::Transitions) == 0);
            if round_covered_nothing || conditions.is_empty() && !request.must_fill_count() {
                return false;
            }
            if request.strategy == Strategy::Adaptive && case.id > 1 {
                self.varied_tests.get_or_insert_with(|| VariedTests::new(self.generator, request));
            }
            self.round_coverage = Some(Coverage::new(model, false));
            conditions = vec![ALL_TRANSITIONS_CONDITION];
        }
        let covered = self.round_coverage.as_ref().unwrap_or(covered);
        let targets = CoverageTargets::new(&conditions, covered);
        if request.max_length.is_none() && targets.suits_tour(covered) && is_guard_free(model) {
            self.tour = Some(PostmanTour::new(self.generator, request, &self.goal, case.id));
        }
        if !needs_only_length {
            self.finished_conditions.extend(conditions);
        }
        self.targets = Some(targets);
        true
    }

    /// Returns the goal conditions to target together. Of two joined by `or`, it selects the one
    /// with the smaller distance, unless that one was already targeted and not met. Step, test and
    /// time conditions are included only if the goal can still be met.
    fn select_open_conditions(&self, case: &Case, covered: &Coverage) -> Vec<GoalCondition> {
        const UNSATISFIABLE_DISTANCE: u64 = 1 << 56;
        let distance = |condition: &GoalCondition| match *condition {
            GoalCondition::Steps(step_count) => {
                step_count.saturating_sub(self.step_count).min(UNSATISFIABLE_DISTANCE >> 8)
            }
            GoalCondition::Tests(test_count) => {
                test_count.saturating_sub(case.id - 1).min(UNSATISFIABLE_DISTANCE >> 8)
            }
            // The suite checks the clock, so that the tests do not depend on it.
            GoalCondition::Time(_) => UNSATISFIABLE_DISTANCE >> 8,
            _ => match condition.count_missing_items(covered) {
                1.. if self.finished_conditions.contains(condition) => UNSATISFIABLE_DISTANCE,
                missing_count => missing_count.min(UNSATISFIABLE_DISTANCE >> 8),
            },
        };
        let is_unsatisfiable = self.goal.compute_distance(distance) >= UNSATISFIABLE_DISTANCE;
        let mut conditions = self.goal.select_nearest_conditions(distance);
        if is_unsatisfiable {
            conditions = self
                .goal
                .conditions()
                .filter(|condition| condition.count_missing_items(covered) > 0)
                .cloned()
                .collect();
        }
        conditions.retain(|condition| (1..UNSATISFIABLE_DISTANCE).contains(&distance(condition)));
        conditions
    }
}

impl SequentialStrategy for CoveringStrategy<'_> {
    fn generate_next(
        &mut self,
        case: &mut Case,
        covered: &Coverage,
    ) -> Result<bool, GenerationError> {
        while !self.generate_test(case, covered) {
            if !self.select_next_targets(case, covered) {
                return Ok(false);
            }
        }
        self.step_count += case.test.len() as u64;
        self.round_coverage
            .iter_mut()
            .for_each(|round| round.add_test(&case.test, &mut Vec::new()));
        Ok(true)
    }

    fn explain_uncovered(&mut self, items: &[CoverageItem]) -> Option<Vec<UncoveredReason>> {
        Some(items.iter().map(|&item| self.planner.explain_uncovered(item)).collect())
    }
}
