//! Counts the tests of a suite as they are generated, and decides when its goal ends it.

use super::violation::has_observed_values;
use super::{Case, Request, TestFilter, UnsatisfiableTests, Violation};
use crate::coverage::{Coverage, CoverageItem, CoverageKind, Goal, GoalCondition};
use crate::ir::Model;
use enum_map::EnumMap;
use rustc_hash::FxHashSet;
use std::time::Duration;

#[derive(Clone)]
pub struct SuiteProgress<'m> {
    pub test_count: u64,
    pub step_count: u64,
    pub truncated_count: u64,
    /// The number of tests that send no event, in a model that has events.
    pub empty_count: u64,
    /// The number of tests in which an `expect`, `ensures` or `within` is false under the
    /// placeholders for observed values.
    pub placeholder_violation_count: u64,
    pub unsatisfiable_tests: Option<UnsatisfiableTests>,
    pub coverage: Coverage<'m>,
    pub(crate) goal: Option<Goal>,
    pub(crate) reliability: ReliabilityProgress,
    pub(crate) summarizer: TestSummarizer<'m>,
    max_stalled_steps: u64,
    /// The goal's clock at the end of the last test. `None` if the goal has no clock, or if one
    /// test is selected, which must be generated however long that takes.
    elapsed_time: Option<Duration>,
    last_progress: ProgressMark,
    /// The items that are known to be infeasible, and their number for each `CoverageKind`. `None`
    /// until the feasibility analysis has run.
    infeasible_items: Option<(FxHashSet<CoverageItem>, EnumMap<CoverageKind, u64>)>,
}

/// The reason why a goal was not met.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnmetGoalReason {
    /// The missing items are infeasible.
    Impossible,
    /// The suite made no progress toward the goal in `step_count` steps.
    Stalled { step_count: u64 },
    /// The strategy has no more tests.
    Exhausted,
    /// The suite reached the requested number of tests first.
    CountReached,
    /// The planned tests meet the goal, but observed values made the executed tests diverge.
    Diverged,
    /// The failures show that the reliability is below the target.
    Refuted,
}

/// The point at which the distance to the goal last fell by at least 5%.
#[derive(Clone, Copy)]
struct ProgressMark {
    distance: u64,
    step_count: u64,
}

/// The state of the goal `reliability >= R`, which only verdicts can change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ReliabilityProgress {
    /// The tests are not run against a system.
    Unavailable,
    /// The number of further tests that must pass.
    Remaining(u64),
    Refuted,
}

/// The properties of a test that [`SuiteProgress`] counts, other than its newly covered items.
#[derive(Clone, Copy)]
pub(crate) struct TestSummary {
    pub step_count: u32,
    is_truncated: bool,
    is_empty: bool,
    has_placeholder_violation: bool,
    /// The test's id and its violation, if it has one and observes no value.
    violation: Option<(u64, Violation)>,
}

/// The number of steps without progress after which the feasibility analysis is worth its cost.
const FEASIBILITY_CHECK_STEPS: u64 = 20_000;

/// Computes the [`TestSummary`] of each test of one model.
#[derive(Clone, Copy)]
pub(crate) struct TestSummarizer<'m> {
    /// `None` if the model has no event, in which case no test counts as empty.
    model_with_events: Option<&'m Model>,
}

impl<'m> TestSummarizer<'m> {
    fn new(model: &'m Model) -> TestSummarizer<'m> {
        TestSummarizer { model_with_events: model.has_events().then_some(model) }
    }

    pub fn summarize(self, case: &Case) -> TestSummary {
        let violation = Violation::from_case(case);
        let has_placeholder_violation = violation.is_some() && has_observed_values(&case.test);
        TestSummary {
            step_count: case.test.len() as u32,
            is_truncated: case.is_truncated,
            is_empty: self.model_with_events.is_some_and(|model| !case.test.has_stimulus(model)),
            has_placeholder_violation,
            violation: violation
                .filter(|_| !has_placeholder_violation)
                .map(|violation| (case.id, violation)),
        }
    }
}

impl<'m> SuiteProgress<'m> {
    pub fn new(model: &'m Model, request: &Request) -> SuiteProgress<'m> {
        let goal = request.effective_goal();
        let track_pairs = goal.iter().flat_map(Goal::kinds).any(|kind| kind == CoverageKind::Pairs);
        // The first `read_clock` call starts the goal's clock. `elapsed_time` starts at zero rather
        // than at that reading, so that even a very short time limit yields one test.
        let is_timed = goal.as_ref().and_then(Goal::read_clock).is_some();
        let is_single_test = matches!(request.selection, TestFilter::Only(_));
        SuiteProgress {
            elapsed_time: (is_timed && !is_single_test).then_some(Duration::ZERO),
            test_count: 0,
            step_count: 0,
            truncated_count: 0,
            empty_count: 0,
            reliability: ReliabilityProgress::Unavailable,
            summarizer: TestSummarizer::new(model),
            placeholder_violation_count: 0,
            unsatisfiable_tests: None,
            coverage: Coverage::new(model, track_pairs),
            goal,
            max_stalled_steps: request
                .max_stalled_steps
                .unwrap_or((500 * model.transitions.len() as u64).max(2_000_000)),
            last_progress: ProgressMark { distance: u64::MAX, step_count: 0 },
            infeasible_items: None,
        }
    }

    pub fn add_test(&mut self, case: &Case) {
        let mut new_items = Vec::new();
        self.coverage.add_test(&case.test, &mut new_items);
        self.record_test(self.summarizer.summarize(case), &new_items);
    }

    /// Counts a test whose execution against a system was attempted. An inconclusive test covers
    /// nothing. A test that did not pass may have stopped early, so it never counts as empty.
    pub(crate) fn add_executed(&mut self, case: &Case, has_passed: bool, is_conclusive: bool) {
        let mut new_items = Vec::new();
        if is_conclusive {
            self.coverage.add_test(&case.test, &mut new_items);
        }
        let mut summary = self.summarizer.summarize(case);
        summary.is_empty &= has_passed;
        self.record_test(summary, &new_items);
    }

    /// Returns `true` if the verdicts meet the goal's `reliability >= R`.
    pub(crate) fn has_shown_reliability(&self) -> bool {
        self.reliability == ReliabilityProgress::Remaining(0)
    }

    pub(crate) fn set_reliability(&mut self, progress: ReliabilityProgress) {
        self.reliability = progress;
    }

    pub fn is_goal_met(&self) -> bool {
        self.goal.as_ref().is_some_and(|goal| {
            goal.compute_distance(|condition| self.compute_distance(condition)) == 0
        })
    }

    #[inline]
    pub(crate) fn record_test(&mut self, summary: TestSummary, new_items: &[CoverageItem]) {
        self.test_count += 1;
        if self.elapsed_time.is_some() {
            self.elapsed_time = self.goal.as_ref().and_then(Goal::read_clock);
        }
        self.step_count += u64::from(summary.step_count);
        self.truncated_count += u64::from(summary.is_truncated);
        self.empty_count += u64::from(summary.is_empty);
        self.placeholder_violation_count += u64::from(summary.has_placeholder_violation);
        if let Some((id, violation)) = summary.violation {
            let first =
                UnsatisfiableTests { test_count: 0, first_test_id: id, first_violation: violation };
            self.unsatisfiable_tests.get_or_insert(first).test_count += 1;
        }
        for &item in new_items {
            self.coverage.insert(item);
        }
        if let Some(goal) = self.goal.as_ref().filter(|_| !new_items.is_empty()) {
            // A profile that makes items very improbable still covers one occasionally, so only a
            // reduction of the distance by at least 5% counts as progress.
            let distance = goal.compute_distance(|condition| self.count_missing_items(condition));
            let last_distance = self.last_progress.distance;
            if distance <= last_distance.saturating_sub(last_distance.div_ceil(20)) {
                self.last_progress = ProgressMark { distance, step_count: self.step_count };
            }
        }
    }

    /// Returns `true` if the goal has stalled long enough to justify the feasibility analysis.
    pub(crate) fn should_check_feasibility(&self) -> bool {
        self.goal.is_some()
            && self.infeasible_items.is_none()
            && self.step_count - self.last_progress.step_count
                > FEASIBILITY_CHECK_STEPS.min(self.max_stalled_steps)
    }

    pub(crate) fn set_infeasible_items(&mut self, items: FxHashSet<CoverageItem>) {
        let counts =
            EnumMap::from_fn(|kind| items.iter().filter(|item| item.kind() == kind).count() as u64);
        self.infeasible_items = Some((items, counts));
    }

    /// Returns the reason why more random tests would not meet the goal, or `None` if they might.
    pub(crate) fn find_unmet_goal_reason(&self) -> Option<UnmetGoalReason> {
        let goal = self.goal.as_ref()?;
        let needs_reliability = || {
            goal.compute_distance(|condition| {
                u64::from(matches!(condition, GoalCondition::Reliability(_)))
            }) > 0
        };
        match self.reliability {
            ReliabilityProgress::Refuted if needs_reliability() => {
                return Some(UnmetGoalReason::Refuted);
            }
            ReliabilityProgress::Unavailable if needs_reliability() => {
                return Some(UnmetGoalReason::Exhausted);
            }
            _ => {}
        }
        if self.infeasible_items.is_some()
            && goal.compute_distance(|condition| {
                self.count_missing_items(condition)
                    .saturating_sub(self.count_attainable_items(condition))
            }) > 0
        {
            let attainable_distance =
                |condition: &GoalCondition| match self.count_missing_items(condition) {
                    0 => self.compute_distance(condition),
                    missing_count => missing_count.min(self.count_attainable_items(condition)),
                };
            if goal.compute_distance(attainable_distance) == 0 {
                return Some(UnmetGoalReason::Impossible);
            }
        }
        let stalled_steps = self.step_count - self.last_progress.step_count;
        (stalled_steps > self.max_stalled_steps && self.has_missing_items())
            .then_some(UnmetGoalReason::Stalled { step_count: stalled_steps })
    }

    /// Returns `true` if the goal needs more coverage items, and not only more steps or tests.
    pub(crate) fn has_missing_items(&self) -> bool {
        self.goal.as_ref().is_some_and(|goal| {
            goal.compute_distance(|condition| self.count_missing_items(condition)) > 0
        })
    }

    fn compute_distance(&self, condition: &GoalCondition) -> u64 {
        match *condition {
            GoalCondition::Time(duration) => u64::from(self.elapsed_time < Some(duration)),
            GoalCondition::Steps(step_count) => step_count.saturating_sub(self.step_count),
            GoalCondition::Tests(test_count) => test_count.saturating_sub(self.test_count),
            GoalCondition::Reliability(_) => match self.reliability {
                ReliabilityProgress::Remaining(test_count) => test_count,
                ReliabilityProgress::Unavailable | ReliabilityProgress::Refuted => 1,
            },
            _ => self.count_missing_items(condition),
        }
    }

    fn count_missing_items(&self, condition: &GoalCondition) -> u64 {
        condition.count_missing_items(&self.coverage)
    }

    /// Returns the number of uncovered items of `condition` that are not known to be infeasible.
    /// The result is at most 1 for `AnyOf`, and `u64::MAX` before the feasibility analysis has run.
    fn count_attainable_items(&self, condition: &GoalCondition) -> u64 {
        let Some((items, counts)) = &self.infeasible_items else {
            return u64::MAX;
        };
        match (condition, condition.count_needed_by_kind(&self.coverage)) {
            (GoalCondition::AnyOf(alternatives), _) => {
                u64::from(alternatives.iter().any(|item| !items.contains(item)))
            }
            (_, Some((kind, _))) => (self.coverage.total_count(kind)
                - self.coverage.covered_count(kind))
            .saturating_sub(counts[kind]),
            _ => 0,
        }
    }
}
