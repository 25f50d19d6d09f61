//! Generates the tests of a suite one at a time, under any strategy, and decides when to stop.

use super::by_probability::ByProbabilityStrategy;
use super::collaboration::PathStrategy;
use super::conformance::ConformanceStrategy;
use super::cover::CoveringStrategy;
use super::most_probable::MostProbableStrategy;
use super::mutation::MutationStrategy;
use super::strategy::SequentialStrategy;
use super::{
    Case, GenerationError, Generator, RandomWalk, Request, Strategy, SuiteProgress, Summary,
    TestFilter, UnmetGoalReason, Violation,
};
use crate::coverage::{CoverageItem, CoverageKind, UncoveredReason};
use crate::interp::Machine;

/// The tests of a [`Request`], generated lazily.
pub struct Suite<'g> {
    generator: &'g Generator<'g>,
    request: &'g Request,
    strategy: StrategyState<'g>,
    /// Replays a sequential strategy's tests to check the conditions of their use cases. `None` if
    /// the model has no use cases, or if the tests are independent.
    postcondition_machine: Option<Box<Machine<'g>>>,
    case: Case,
    pub(crate) progress: SuiteProgress<'g>,
    /// The progress of the selected tests only, if unselected tests must be generated too.
    selected_progress: Option<SuiteProgress<'g>>,
    probability_mass: Option<f64>,
    status: SuiteStatus,
}

#[derive(Clone, Copy, PartialEq)]
enum SuiteStatus {
    Running,
    /// The suite has stopped. It has a reason if it should have met a goal and did not.
    Stopped(Option<UnmetGoalReason>),
}

enum StrategyState<'g> {
    Independent(Box<RandomWalk<'g>>),
    Sequential(Box<dyn SequentialStrategy + 'g>),
    /// A sequential strategy that also summarizes the paths of a collaboration.
    Paths(Box<PathStrategy<'g>>),
}

/// The limit on the items other than transitions in a summary, since there can be billions of
/// pairs.
const MAX_LISTED_ITEMS: usize = 100_000;

impl<'g> Generator<'g> {
    /// Creates the suite of `request`. The same request always gives the same tests.
    pub fn suite(&'g self, request: &'g Request) -> Suite<'g> {
        let strategy = match request.strategy {
            Strategy::Random | Strategy::Fuzz => {
                StrategyState::Independent(Box::new(RandomWalk::new(self, request)))
            }
            Strategy::MostProbable => {
                StrategyState::Sequential(Box::new(MostProbableStrategy::new(self, request)))
            }
            Strategy::ByProbability => {
                StrategyState::Sequential(Box::new(ByProbabilityStrategy::new(self, request)))
            }
            Strategy::Conformance => {
                StrategyState::Sequential(Box::new(ConformanceStrategy::new(self, request)))
            }
            Strategy::Mutation => {
                StrategyState::Sequential(Box::new(MutationStrategy::new(self, request)))
            }
            Strategy::Paths(criterion) => {
                StrategyState::Paths(Box::new(PathStrategy::new(self, request, criterion)))
            }
            Strategy::Postman | Strategy::Adaptive => {
                StrategyState::Sequential(Box::new(CoveringStrategy::new(self, request)))
            }
        };
        let progress = SuiteProgress::new(self.model, request);
        let generates_unselected =
            !request.strategy.has_independent_tests() && request.selection != TestFilter::All;
        let selected_progress = generates_unselected.then(|| progress.clone());
        let has_use_cases = self.model.roots.iter().any(|root| root.use_case.is_some());
        let checks_postconditions = has_use_cases && !request.strategy.has_independent_tests();
        Suite {
            postcondition_machine: checks_postconditions.then(|| Box::new(self.create_machine())),
            generator: self,
            request,
            strategy,
            case: Case::default(),
            progress,
            selected_progress,
            probability_mass: (request.strategy == Strategy::ByProbability).then_some(0.0),
            status: SuiteStatus::Running,
        }
    }
}

impl<'g> Suite<'g> {
    /// Generates the next test, or returns `None` once the suite is complete.
    pub fn next_case(&mut self) -> Result<Option<&Case>, GenerationError> {
        while let Some(id) = self.next_id() {
            let result = match &mut self.strategy {
                StrategyState::Independent(walk) => {
                    walk.generate_test(id, &mut self.case).map(|()| true)
                }
                StrategyState::Sequential(strategy) => {
                    self.case.id = id;
                    strategy.generate_next(&mut self.case, &self.progress.coverage)
                }
                StrategyState::Paths(strategy) => {
                    self.case.id = id;
                    strategy.generate_next(&mut self.case, &self.progress.coverage)
                }
            };
            let result = result.and_then(|is_generated| match &mut self.postcondition_machine {
                Some(machine) if is_generated => {
                    self.case.violation = Violation::find_by_replay(machine, &self.case.test)
                        .map_err(|error| GenerationError::new(&self.case, machine, &error))?;
                    Ok(true)
                }
                _ => Ok(is_generated),
            });
            if !matches!(result, Ok(true)) {
                self.stop(UnmetGoalReason::Exhausted);
                return result.map(|_| None);
            }
            self.progress.add_test(&self.case);
            if self.request.selection.contains(id) {
                self.selected_progress
                    .iter_mut()
                    .for_each(|selected_progress| selected_progress.add_test(&self.case));
                let probabilities = self.probability_mass.zip(self.case.probability);
                self.probability_mass =
                    probabilities.map(|(total, probability)| (total + probability).min(1.0));
                return Ok(Some(&self.case));
            }
        }
        Ok(None)
    }

    /// Returns the counts and the coverage of the tests that have been returned.
    pub fn progress(&self) -> &SuiteProgress<'g> {
        self.selected_progress.as_ref().unwrap_or(&self.progress)
    }

    /// Returns the id of the next test, or `None` if the suite must stop. A caller that generates
    /// random tests itself takes their ids from here, and counts each in
    /// [`Suite::reopen_progress`].
    pub(crate) fn next_id(&mut self) -> Option<u64> {
        if self.status != SuiteStatus::Running {
            return None;
        }
        let is_independent = self.request.strategy.has_independent_tests();
        let id_filter = if is_independent { self.request.selection } else { TestFilter::All };
        let id =
            id_filter.id_at(self.progress.test_count).filter(|&id| id <= self.request.last_id());
        let is_undirected = !self.request.strategy.is_coverage_directed();
        if is_undirected && self.progress.should_check_feasibility() {
            self.mark_infeasible_items();
        }
        let must_fill_count = self.request.must_fill_count() && id.is_some();
        if self.progress.is_goal_met()
            && (self.progress.test_count > 0 || !is_independent)
            && !must_fill_count
        {
            self.status = SuiteStatus::Stopped(None);
        } else if id.is_none() {
            self.stop(UnmetGoalReason::CountReached);
        } else if let Some(unmet_reason) =
            self.progress.find_unmet_goal_reason().filter(|_| is_undirected)
        {
            self.stop(unmet_reason);
        }
        id.filter(|_| self.status == SuiteStatus::Running)
    }

    /// See [`SequentialStrategy::has_exhausted_budget`].
    pub(crate) fn has_exhausted_budget(&self) -> bool {
        matches!(&self.strategy, StrategyState::Sequential(strategy) if strategy.has_exhausted_budget())
    }

    /// Returns the progress to a caller that runs random tests itself. Verdicts can undo a goal
    /// that was met, so this also clears the decision to stop.
    pub(crate) fn reopen_progress(&mut self) -> &mut SuiteProgress<'g> {
        self.status = SuiteStatus::Running;
        &mut self.progress
    }

    /// Summarizes the coverage of the tests so far, with a reason for each uncovered item.
    pub fn finish(mut self) -> Summary<'g> {
        let unmet_reason = match self.status {
            SuiteStatus::Running => None,
            SuiteStatus::Stopped(reason) => reason,
        };
        let coverage = &self.progress().coverage;
        let mut items: Vec<CoverageItem> =
            coverage.missing_items(CoverageKind::Transitions).collect();
        if let (Some(goal), Some(_)) = (&self.progress.goal, unmet_reason) {
            items.extend(
                goal.list_missing_items(coverage)
                    .filter(|item| item.kind() != CoverageKind::Transitions)
                    .take(MAX_LISTED_ITEMS),
            );
        }
        let (strategy_reasons, paths) = match &mut self.strategy {
            StrategyState::Sequential(strategy) => (strategy.explain_uncovered(&items), None),
            StrategyState::Paths(strategy) => (None, strategy.path_summary()),
            StrategyState::Independent(_) => (None, None),
        };
        let reasons = strategy_reasons.unwrap_or_else(|| match unmet_reason {
            Some(_) => self.generator.search.explain_uncovered_items(&items),
            None => vec![UncoveredReason::NotReached(None); items.len()],
        });
        let is_infeasible =
            |reason: &UncoveredReason| !matches!(reason, UncoveredReason::NotReached(_));
        let is_impossible = self.progress.goal.as_ref().is_some_and(|goal| {
            let is_goal_item = goal.build_item_filter(&self.progress.coverage);
            let mut goal_items =
                items.iter().zip(&reasons).filter(|(item, _)| is_goal_item(**item));
            self.progress.has_missing_items() && goal_items.all(|(_, reason)| is_infeasible(reason))
        });
        // With `-n`, a covering strategy may omit what more tests would cover. An item that is
        // infeasible, or on which its search has failed, still makes the goal unmet.
        let was_stopped_by_count = self.request.strategy.is_coverage_directed()
            && self.status == SuiteStatus::Stopped(None)
            && !self.progress.is_goal_met()
            && !matches!(self.request.selection, TestFilter::Only(_));
        let unmet_reason = if was_stopped_by_count && reasons.iter().any(is_infeasible) {
            Some(UnmetGoalReason::Impossible)
        } else if was_stopped_by_count && reasons.iter().any(|reason| reason.detail().is_some()) {
            Some(UnmetGoalReason::Exhausted)
        } else {
            unmet_reason
        };
        let unmet_reason = unmet_reason.map(|unmet_reason| match unmet_reason {
            UnmetGoalReason::Exhausted if is_impossible => UnmetGoalReason::Impossible,
            other => other,
        });
        Summary {
            seed: self.request.seed,
            is_goal_met: self.progress.is_goal_met(),
            progress: self.selected_progress.unwrap_or(self.progress),
            unmet_goal_reason: unmet_reason,
            uncovered: items.into_iter().zip(reasons).collect(),
            probability_mass: self.probability_mass,
            paths,
            mutation: match &self.strategy {
                StrategyState::Sequential(strategy) => strategy.build_mutation_report(),
                _ => None,
            },
            guarantee: match &self.strategy {
                StrategyState::Sequential(strategy) => strategy.get_guarantee().cloned(),
                _ => None,
            },
        }
    }

    fn stop(&mut self, unmet_reason: UnmetGoalReason) {
        // An early stop that the request asked for does not count as an unmet goal.
        let is_requested_stop = unmet_reason == UnmetGoalReason::CountReached
            && self.request.until.is_none()
            || matches!(self.request.selection, TestFilter::Only(_));
        self.status = SuiteStatus::Stopped(
            self.progress.goal.as_ref().filter(|_| !is_requested_stop).map(|_| unmet_reason),
        );
    }

    fn mark_infeasible_items(&mut self) {
        let missing_items = self
            .progress
            .goal
            .iter()
            .flat_map(|goal| goal.list_missing_items(&self.progress.coverage));
        let items: Vec<CoverageItem> = missing_items.take(MAX_LISTED_ITEMS).collect();
        let reasons = self.generator.search.explain_uncovered_items(&items);
        let infeasible = items
            .into_iter()
            .zip(reasons)
            .filter(|(_, reason)| !matches!(reason, UncoveredReason::NotReached(_)));
        self.progress.set_infeasible_items(infeasible.map(|(item, _)| item).collect());
    }
}
