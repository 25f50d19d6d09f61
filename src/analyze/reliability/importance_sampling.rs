//! Importance sampling: estimates the reliability under a target profile from tests that were drawn
//! under other, sampling profiles.
//!
//! The **weight** of a test is its probability under the target profile divided by its probability
//! under its sampling profile. The estimate is sound only if the mean square weight is finite,
//! which can be computed before any test runs.

use super::evidence::Evidence;
use super::sample::Sample;
use super::usage::simulate_tests;
use super::validator::TestOrigin;
use super::{ReliabilityReport, WeightedEstimate};
use crate::analyze::markov::{ChainError, MAX_CONFIGURATIONS, MarkovChain, build_markov_chain};
use crate::diagnostic::Diagnostic;
use crate::diagnostic::options::PROFILE_OPTION;
use crate::execute::results::Verdict;
use crate::explore::{LikelihoodReplay, SupportMismatch};
use crate::generate::Generator;
use crate::interp::{Machine, Trace};
use crate::ir::*;
use crate::math::{LinearSolver, SolveError};
use crate::text::pluralize;
use std::collections::BTreeMap;

/// The tests of one seed and id. They share their random numbers even across profiles, so their
/// mean counts as one observation.
#[derive(Default)]
struct Observation {
    test_count: f64,
    has_failed: bool,
    /// The sum of the weights of the failed tests.
    failed_weight: f64,
    /// The sum of the weights of the tests that are not empty.
    nonempty_weight: f64,
    /// The sum, over all tests, of the mean square weight of the test's sampling profile.
    expected_square_weight: f64,
}

/// Stores the weighted estimate in `report`. Fails if other profiles have unbiased samples, and the
/// tests of none of them can be weighted. A biased sample only adds notes.
pub fn estimate_by_importance_sampling(
    generator: &Generator,
    evidence: &Evidence,
    report: &mut ReliabilityReport,
) -> Result<(), Diagnostic> {
    let (mut profiles, mut rejections) = (Vec::new(), Vec::new());
    let (mut observations, mut inconclusive_count) = (BTreeMap::<_, Observation>::new(), 0);
    let mut has_empty_tests = false;
    for (profile_index, sampling_profile) in evidence.profiles.iter().enumerate().skip(1) {
        let sample = Sample::from_evidence(evidence, profile_index);
        let counts = sample.count_verdicts();
        if sample.is_biased() || counts.to_outcomes().tests == 0 {
            let format_note = |defect| {
                format!("no estimate from the tests of `{}`: {defect}", sampling_profile.name)
            };
            report.notes.extend(sample.list_defects().iter().map(format_note));
            continue;
        }
        let mean_square = match compute_mean_square_weight(generator, sampling_profile) {
            Ok(mean_square) => mean_square,
            Err(rejection) => {
                rejections.push(rejection);
                continue;
            }
        };
        for test in evidence.tests().filter(|test| sample.contains(test)) {
            if let TestOrigin::Random { seed, id, .. } = test.origin
                && test.verdict != Verdict::Inconclusive
            {
                let observation = observations.entry((seed, id)).or_default();
                observation.test_count += 1.0;
                observation.expected_square_weight += mean_square;
                if test.is_empty {
                    has_empty_tests = true;
                } else {
                    observation.nonempty_weight += test.weight;
                }
                if test.verdict == Verdict::Fail {
                    observation.has_failed = true;
                    observation.failed_weight += test.weight;
                }
            }
        }
        inconclusive_count += counts.inconclusive;
        profiles.push(sampling_profile.name.clone());
    }
    if profiles.is_empty() {
        return rejections.pop().map_or(Ok(()), Err);
    }
    report.notes.extend(rejections.into_iter().map(|rejection| rejection.message));
    if observations.values().any(|observation| observation.test_count > 1.0) {
        let note = "tests of one seed and id count as one, as they share their random numbers; give each profile a seed of its own";
        report.notes.push(note.into());
    }
    if inconclusive_count > 0 {
        let tests = pluralize(inconclusive_count, "inconclusive test");
        report.notes.push(format!("the estimate leaves out {tests}"));
    }
    let observations = Vec::from_iter(observations.into_values());
    add_pooled_estimate(&observations, profiles, report);
    if has_empty_tests || generates_empty_tests(generator) {
        condition_on_nonempty(&observations, report);
    }
    Ok(())
}

fn generates_empty_tests(generator: &Generator) -> bool {
    let tests = simulate_tests(generator).ok().flatten().unwrap_or_default();
    tests.iter().any(|test| !test.has_stimulus(generator.model))
}

/// Reliability is conditional on a use that sends an event, so the estimate becomes a ratio of
/// weights (self-normalized importance sampling), with the standard error of the delta method.
fn condition_on_nonempty(observations: &[Observation], report: &mut ReliabilityReport) {
    let nonempty_observations =
        || observations.iter().filter(|observation| observation.nonempty_weight > 0.0);
    let total_weight: f64 = nonempty_observations()
        .map(|observation| observation.nonempty_weight / observation.test_count)
        .sum();
    let failed_weight: f64 = nonempty_observations()
        .map(|observation| observation.failed_weight / observation.test_count)
        .sum();
    let failure_rate = failed_weight / total_weight;
    let residuals = nonempty_observations().map(|observation| {
        (observation.failed_weight - failure_rate * observation.nonempty_weight)
            / observation.test_count
    });
    let squared_residuals: f64 = residuals.map(|residual| residual * residual).sum();
    report.sample.tests = nonempty_observations().count() as u64;
    report.estimate = (total_weight > 0.0).then_some(1.0 - failure_rate);
    if let Some(weighted) = &mut report.weighted {
        weighted.standard_error =
            (squared_residuals > 0.0).then(|| libm::sqrt(squared_residuals) / total_weight);
        weighted.effective_tests *= total_weight / observations.len() as f64;
    }
}

fn add_pooled_estimate(
    observations: &[Observation],
    profiles: Vec<String>,
    report: &mut ReliabilityReport,
) {
    let sum = |term: fn(&Observation) -> f64| observations.iter().map(term).sum::<f64>();
    let failed_weight = sum(|observation| observation.failed_weight / observation.test_count);
    let failed_squares = sum(|observation| {
        observation.failed_weight * observation.failed_weight
            / (observation.test_count * observation.test_count)
    });
    let expected_squares =
        sum(|observation| observation.expected_square_weight / observation.test_count);
    report.sample.tests = observations.len() as u64;
    report.sample.failures =
        observations.iter().filter(|observation| observation.has_failed).count() as u64;
    let observation_count = observations.len() as f64;
    let variance = (failed_squares - failed_weight * failed_weight / observation_count).max(0.0)
        / (observation_count - 1.0);
    report.estimate = Some((1.0 - failed_weight / observation_count).max(0.0));
    report.weighted = Some(WeightedEstimate {
        profiles,
        standard_error: (failed_weight > 0.0 && observation_count > 1.0)
            .then(|| libm::sqrt(variance / observation_count)),
        effective_tests: observation_count * observation_count / expected_squares,
    });
}

fn compute_mean_square_weight(
    generator: &Generator,
    sampling_profile: &Profile,
) -> Result<f64, Diagnostic> {
    let (model, target_name, sampling_name) =
        (generator.model, &generator.profile.name, &sampling_profile.name);
    let chain = match build_markov_chain(
        generator.program(),
        generator.profile,
        Some(sampling_profile),
        MAX_CONFIGURATIONS,
    ) {
        Err(ChainError::TooLarge) => simulate_state_chain(generator, sampling_profile),
        result => result,
    };
    let reason = match chain.map(|chain| sum_ratio_weighted_paths(&chain)) {
        Ok(Ok(mean_square)) => return Ok(mean_square),
        Err(ChainError::ModelError(error)) => return Err(error),
        Ok(Err(SolveError::Infinite)) => "the variance of the estimate is infinite".into(),
        Ok(Err(SolveError::Stalled)) | Err(ChainError::TooLarge) => {
            "the variance of the estimate may be infinite".into()
        }
        Err(ChainError::SupportMismatch(SupportMismatch(probability_id))) => {
            format!("those tests never select {}", describe_alternative(model, probability_id))
        }
    };
    let message = format!(
        "tests drawn under `{sampling_name}` cannot estimate reliability under `{target_name}`: {reason}"
    );
    Err(Diagnostic::error(message)
        .hint(format!("run tests under `{target_name}`, or under a profile that makes none of its loops much less likely"))
        .hint(format!("`{PROFILE_OPTION} '{sampling_name}'` gives the reliability under `{sampling_name}` itself")))
}

/// Returns the sum over all tests of probability times weight, which is the mean square weight
/// under the sampling profile.
fn sum_ratio_weighted_paths(chain: &MarkovChain) -> Result<f64, SolveError> {
    LinearSolver::solve_iteratively_first(chain.node_count(), &chain.edges, |solver| {
        let factorization =
            solver.factor_scaled(&chain.probabilities, |edge| chain.likelihood_ratios[edge])?;
        Ok(chain.compute_path_sums(&factorization, |edge| chain.likelihood_ratios[edge])?[0])
    })
}

/// Approximates a chain that is too large to build, with one node per state and the mean likelihood
/// ratios of simulated steps.
fn simulate_state_chain(
    generator: &Generator,
    sampling_profile: &Profile,
) -> Result<MarkovChain, ChainError> {
    let (model, profile) = (generator.model, generator.profile);
    if let Some(probability_id) =
        model.probability_ids().find(|&id| profile[id] > 0.0 && sampling_profile[id] == 0.0)
    {
        return Err(SupportMismatch(probability_id).into());
    }
    let tests =
        simulate_tests(generator).map_err(ChainError::ModelError)?.ok_or(ChainError::TooLarge)?;
    let mut replays = [profile, sampling_profile]
        .map(|profile| LikelihoodReplay::new(Machine::new(generator.program(), profile), None));
    let mut samples = Vec::new();
    for test in &tests {
        let ratios = compute_step_ratios(&mut replays, test)?;
        let states: Vec<_> = test.steps().map(|step| Some(step.source_state(model))).collect();
        let (sources, targets) =
            ([None].into_iter().chain(states.clone()), states.into_iter().chain([None]));
        samples.extend(sources.zip(targets).zip(ratios));
    }
    Ok(MarkovChain::from_state_pairs(samples))
}

/// Returns the likelihood ratio of the start of `test`, followed by that of each step.
fn compute_step_ratios(
    [target_replay, sampling_replay]: &mut [LikelihoodReplay; 2],
    test: &Trace,
) -> Result<Vec<f64>, ChainError> {
    target_replay.start_test(test.root())?;
    sampling_replay.start_test(test.root())?;
    let mut ratios =
        vec![target_replay.decision_log.compute_likelihood_ratio(&sampling_replay.decision_log)?];
    for step in test.steps() {
        target_replay.replay_step(step)?;
        sampling_replay.replay_step(step)?;
        ratios.push(
            target_replay.decision_log.compute_likelihood_ratio(&sampling_replay.decision_log)?,
        );
    }
    Ok(ratios)
}

fn describe_alternative(model: &Model, probability_id: ProbabilityId) -> String {
    match probability_id {
        ProbabilityId::Choice(id) => {
            format!("`{}`", model.transition_name(model[id].transitions.get(0)))
        }
        ProbabilityId::Branch(id) => format!("`{}`", model.transition_name(id)),
        ProbabilityId::Class(id) => {
            format!("the class `{}` of `{}`", model[id].name, model.part_of(id).name)
        }
        ProbabilityId::Root(id) => {
            let name = model[id].use_case.as_ref().map_or(&model.name, |use_case| &use_case.name);
            format!("the use case `{name}`")
        }
    }
}
