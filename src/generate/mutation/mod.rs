//! The `mutation` strategy: a short suite that kills the mutants of [`crate::mutate`].
//!
//! A plain state machine gets the suite of [`single_faults`]. The [`planner`] adds tests for the
//! mutants that remain, which are all of them in a model with data. The suite is the same for every
//! seed.

mod planner;
mod single_faults;

use super::conformance::ModelMachine;
use super::cover::CoveringStrategy;
use super::strategy::SequentialStrategy;
use super::{Case, GenerationError, Generator, RandomWalk, Request, Strategy, TestFilter};
use crate::coverage::Coverage;
use crate::diagnostic::Diagnostic;
use crate::eval::{EvalResult, RuntimeError};
use crate::interp::Trace;
use crate::mutate::{
    DEFAULT_MAX_MUTANTS, ENUMERATION_BUDGET, ExchangeGraph, MutantSet, MutantStatus,
    MutationReport, Scorer,
};
use crate::text::pluralize;
use planner::TestPlanner;
use single_faults::build_single_fault_suite;

/// The work budget for expanding an [`ExchangeGraph`] that is too large to enumerate, before the
/// searches for witnesses.
const SAMPLING_BUDGET: u64 = 20_000;
/// The limits on the random tests that are tried on the mutants that no search kills.
const MAX_RANDOM_TESTS: u64 = 200;
const MAX_RANDOM_TEST_LENGTH: usize = 200;

pub(super) struct MutationStrategy {
    mutants: MutantSet,
    plan: Result<SuitePlan, GenerationError>,
    selection: TestFilter,
    generated_count: usize,
}

struct SuitePlan {
    tests: Vec<Trace>,
    /// Indexed by mutant: its status after all the tests.
    statuses: Vec<MutantStatus>,
}

impl MutationStrategy {
    pub fn new(generator: &Generator, request: &Request) -> Self {
        let mutants = MutantSet::new(generator.model, DEFAULT_MAX_MUTANTS);
        let plan = plan_suite(generator, &mutants, request.max_length).map_err(|error| {
            GenerationError { id: 0, diagnostic: Box::new(error.to_diagnostic()) }
        });
        MutationStrategy { mutants, plan, selection: request.selection, generated_count: 0 }
    }
}

impl SequentialStrategy for MutationStrategy {
    fn generate_next(&mut self, case: &mut Case, _: &Coverage) -> Result<bool, GenerationError> {
        let plan = self.plan.as_ref().map_err(GenerationError::clone)?;
        let Some(test) = plan.tests.get(self.generated_count) else {
            return Ok(false);
        };
        case.test.clone_from(test);
        self.generated_count += 1;
        Ok(true)
    }

    fn build_mutation_report(&self) -> Option<MutationReport> {
        let (plan, mut scorer) = (self.plan.as_ref().ok()?, Scorer::new(&self.mutants));
        if self.selection == TestFilter::All && self.generated_count == plan.tests.len() {
            scorer.statuses.clone_from(&plan.statuses);
        } else {
            scorer.import_proofs(&plan.statuses);
            let numbered_tests = (1..).zip(&plan.tests[..self.generated_count]);
            for (_, test) in numbered_tests.filter(|&(id, _)| self.selection.contains(id)) {
                scorer.add_test(test).ok()?;
            }
        }
        Some(scorer.build_report())
    }
}

fn plan_suite(
    generator: &Generator,
    mutants: &MutantSet,
    max_length: Option<usize>,
) -> EvalResult<SuitePlan> {
    let (mut scorer, mut tests) = (Scorer::new(mutants), Vec::new());
    if max_length.is_none() && mutants.is_plain_state_machine() {
        tests = build_single_fault_tests(generator)?;
    }
    tests.iter().try_for_each(|test| scorer.add_test(test))?;
    if tests.is_empty() || scorer.statuses.contains(&MutantStatus::Undecided) {
        let context = mutants.create_search_context();
        let (mut graph, mut covering_tests) =
            (ExchangeGraph::new(mutants, &context, false), Vec::new());
        if !graph.expand_breadth_first(ENUMERATION_BUDGET) {
            graph = ExchangeGraph::new(mutants, &context, true);
            // These tests lead the searches to the mutation sites whose guards are hard to satisfy.
            covering_tests = generate_covering_tests(generator, max_length);
        }
        for test in &covering_tests {
            graph.add_test(test);
        }
        let fallback_tests = covering_tests.into_iter().chain(generate_random_tests(generator));
        graph.expand_breadth_first(SAMPLING_BUDGET);
        let planning_scorer = scorer.restrict_to(MutantStatus::Undecided);
        let mut planner =
            TestPlanner::new(graph, planning_scorer, max_length.unwrap_or(usize::MAX));
        let (paths, mut machine) = (planner.plan_paths(fallback_tests), generator.create_machine());
        scorer.import_proofs(&planner.scorer.statuses);
        // In reverse order, a test whose mutants the later tests also kill is dropped.
        for path in paths.iter().rev() {
            let mut test = Trace::default();
            planner.graph.fire_path(path, &mut machine, &mut test)?;
            scorer.add_test(&test)?;
            if !scorer.new_kills.is_empty() || tests.is_empty() {
                tests.push(test);
            }
        }
    }
    if tests.is_empty() {
        return Err(build_no_test_error(generator, max_length));
    }
    Ok(SuitePlan { tests, statuses: scorer.statuses })
}

/// Returns the single-fault suites of all roots. A root that is nondeterministic or too large
/// contributes no tests.
fn build_single_fault_tests(generator: &Generator) -> EvalResult<Vec<Trace>> {
    let (mut machine, mut tests) = (generator.create_machine(), Vec::new());
    for listed in generator.model.root_ids().flat_map(|root| ModelMachine::build(generator, root)) {
        for mut inputs in build_single_fault_suite(&listed.machine).into_iter().flatten() {
            listed.append_exit(&mut inputs);
            listed.fire_test(&inputs, &mut machine, tests.push_mut(Trace::default()))?;
        }
    }
    Ok(tests)
}

fn generate_covering_tests(generator: &Generator, max_length: Option<usize>) -> Vec<Trace> {
    let request = Request { strategy: Strategy::Postman, max_length, ..Request::default() };
    let mut strategy = CoveringStrategy::new(generator, &request);
    let mut case = Case { id: 1, ..Case::default() };
    let (mut covered, mut tests) = (Coverage::new(generator.model, false), Vec::new());
    while matches!(strategy.generate_next(&mut case, &covered), Ok(true)) {
        covered.add_test(&case.test, &mut Vec::new());
        tests.push(case.test.clone());
        case.id += 1;
    }
    tests
}

/// Generates `MAX_RANDOM_TESTS` tests lazily, and omits those that have a runtime error.
fn generate_random_tests<'g>(generator: &'g Generator<'g>) -> impl Iterator<Item = Trace> {
    let request = Request { max_steps: Some(MAX_RANDOM_TEST_LENGTH), ..Request::default() };
    let mut walk = RandomWalk::new(generator, &request);
    (1..=MAX_RANDOM_TESTS).filter_map(move |id| {
        let mut case = Case::default();
        walk.generate_test(id, &mut case).ok().map(|()| case.test)
    })
}

/// Returns the runtime error of a random test if it has one, since that is the likely cause.
fn build_no_test_error(generator: &Generator, max_length: Option<usize>) -> RuntimeError {
    let result =
        RandomWalk::new(generator, &Request::default()).generate_test(1, &mut Case::default());
    let limit = max_length.map(|length| format!(" in {}", pluralize(length, "step")));
    let message = format!("no test was found that reaches `End`{}", limit.unwrap_or_default());
    result.map_or_else(|error| *error.diagnostic, |()| Diagnostic::error(message)).into()
}
