//! Builds a short suite that kills every single output and transfer fault of a Mealy machine.
//!
//! A beam search builds the suite. A large neighborhood search then removes a few random tests at a
//! time, builds new tests for the faults that only the removed ones killed, and keeps the result if
//! it is no larger. Every test is simulated exactly, so the heuristics affect only the size.

mod beam;
mod cost;
mod fault_model;
mod state_set;

use crate::mealy::{InputId, MealyMachine};
use crate::random::SeededRng;
use cost::CostEstimator;
use fault_model::{EdgeId, FaultModel, Faults, Path};
use state_set::StateSet;

/// The work of the first search is proportional to its width times the square of the number of
/// transitions. The width keeps that product near this value, within `BEAM_WIDTHS`.
const MAX_BEAM_SIZE: usize = 1_500_000;
const BEAM_WIDTHS: (usize, usize) = (2, 8);
/// The limits on the work and the iterations of the neighborhood search.
const NEIGHBORHOOD_BUDGET: u64 = 4_000_000;
const MAX_ITERATIONS_PER_TEST: usize = 10;
/// The limits on the number of tests that one iteration removes, and on their total number of
/// inputs and resets.
const MAX_REMOVED_TESTS: usize = 4;
const MAX_REBUILT_SIZE: usize = 500;

/// Returns the inputs of each test, or `None` if `machine` has more than 255 states. An undefined
/// input counts as a wrong output.
pub fn build_single_fault_suite(machine: &MealyMachine) -> Option<Vec<Vec<InputId>>> {
    match machine.state_count() {
        ..64 => Some(build_suite::<1>(machine)),
        64..256 => Some(build_suite::<4>(machine)),
        _ => None,
    }
}

#[derive(Clone)]
struct ScoredTest<const WORDS: usize> {
    path: Path,
    kills: Vec<(EdgeId, StateSet<WORDS>)>,
}

struct SuiteBuilder<'m, const WORDS: usize> {
    model: &'m FaultModel<'m, WORDS>,
    estimator: CostEstimator<'m, WORDS>,
    faults: Faults<WORDS>,
    beam_width: usize,
    work: u64,
}

fn build_suite<const WORDS: usize>(machine: &MealyMachine) -> Vec<Vec<InputId>> {
    let model = &FaultModel::<WORDS>::new(machine);
    let estimator = CostEstimator::new(model);
    let faults = estimator.list_detectable_faults();
    let beam_width =
        (MAX_BEAM_SIZE / model.edges.len().pow(2).max(1)).clamp(BEAM_WIDTHS.0, BEAM_WIDTHS.1);
    let mut builder = SuiteBuilder { model, estimator, faults, beam_width, work: 0 };
    let mut suite = builder.complete_suite(Vec::new());
    let (mut rng, work_limit) = (SeededRng::new(0, 0), builder.work + NEIGHBORHOOD_BUDGET);
    for _ in 0..MAX_ITERATIONS_PER_TEST * suite.len() {
        // Rebuilding all the tests would only repeat the first search.
        if builder.work > work_limit || suite.len() < 2 {
            break;
        }
        let mut candidate = suite.clone();
        for _ in 0..=rng.sample_index(MAX_REMOVED_TESTS.min(suite.len() - 1)) {
            candidate.swap_remove(rng.sample_index(candidate.len()));
        }
        if compute_size(&suite) - compute_size(&candidate) < MAX_REBUILT_SIZE {
            suite = std::cmp::min_by_key(builder.complete_suite(candidate), suite, |tests| {
                compute_size(tests)
            });
        }
    }
    let list_inputs =
        |test: ScoredTest<WORDS>| test.path.iter().map(|&edge| model.edges[edge].input).collect();
    suite.into_iter().map(list_inputs).collect()
}

/// Returns the number of inputs and resets.
fn compute_size<const WORDS: usize>(suite: &[ScoredTest<WORDS>]) -> usize {
    suite.iter().map(|test| test.path.len() + 1).sum()
}

impl<const WORDS: usize> ScoredTest<WORDS> {
    /// Removes the kills of this test from `survivors`, and returns `true` if there were any.
    fn remove_kills(&self, survivors: &mut Faults<WORDS>) -> bool {
        self.kills.iter().fold(false, |has_killed, &(edge, killed)| {
            let before = survivors[edge];
            survivors[edge] = before.difference(killed);
            has_killed || survivors[edge] != before
        })
    }
}

impl<const WORDS: usize> SuiteBuilder<'_, WORDS> {
    /// Adds tests to `suite` until it kills every fault.
    fn complete_suite(&mut self, mut suite: Vec<ScoredTest<WORDS>>) -> Vec<ScoredTest<WORDS>> {
        let mut survivors = self.faults.clone();
        suite.retain(|test| test.remove_kills(&mut survivors));
        self.work += compute_size(&suite) as u64 / 4;
        while let Some((edge, wrong_target)) = survivors
            .iter()
            .enumerate()
            .find_map(|(edge, targets)| Some((edge, targets.iter().next()?)))
        {
            let result =
                beam::build_tests(self.model, &mut self.estimator, &survivors, self.beam_width);
            self.work += result.work;
            let old_test_count = suite.len();
            self.add_tests(result.tests, &mut suite, &mut survivors);
            if suite.len() == old_test_count {
                self.add_tests(
                    self.model.find_killing_test(edge, wrong_target),
                    &mut suite,
                    &mut survivors,
                );
                survivors[edge] = survivors[edge].difference(StateSet::from_iter([wrong_target]));
            }
        }
        suite
    }

    /// Adds those of `paths` to `suite` that kill one of `survivors`.
    fn add_tests(
        &mut self,
        paths: impl IntoIterator<Item = Path>,
        suite: &mut Vec<ScoredTest<WORDS>>,
        survivors: &mut Faults<WORDS>,
    ) {
        for path in paths {
            self.work += (path.len() * self.model.state_count() / 2) as u64;
            let test = ScoredTest { kills: self.model.list_kills(&path, &self.faults), path };
            if test.remove_kills(survivors) {
                suite.push(test);
            }
        }
    }
}
