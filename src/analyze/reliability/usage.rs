//! Computes single-use reliability (Miller's Bayesian model) and the Kullback–Leibler divergence
//! between use and testing, from the results of each transition and its use under the profile.

use super::evidence::Evidence;
use super::validator::{TestOrigin, ValidatedResult};
use super::{TransitionCost, UsageMetrics};
use crate::analyze::format_branch_name;
use crate::analyze::markov::{
    ChainError, FiredTransition, MAX_CONFIGURATIONS, MarkovChain, build_markov_chain,
};
use crate::analyze::sampler::TestSampler;
use crate::diagnostic::Diagnostic;
use crate::execute::results::Verdict;
use crate::generate::Generator;
use crate::interp::Trace;
use crate::ir::*;
use crate::math::{LinearSolver, SolveError};
use std::collections::BTreeMap;

const UNTESTED_EDGE_FREQUENCY: f64 = 1e-6;
const MAX_LISTED_TRANSITIONS: usize = 10;
const MAX_SIMULATED_TESTS: usize = 20_000;
const MAX_SIMULATED_STEPS: usize = 500_000;

/// Returns a predicate for the tests whose input classes were drawn with the probabilities of the
/// target profile. The results of a transition do not transfer to another input distribution.
pub fn build_typical_input_filter(
    model: &Model,
    evidence: &Evidence,
) -> impl Fn(&ValidatedResult) -> bool + use<> {
    let has_alternative_class = |&class: &ClassId| {
        model[model[class].variable].role == VariableRole::Input
            && model.part_of(class).classes.iter().nth(1).is_some()
    };
    let classes =
        Vec::from_iter(model.class_ids().filter(has_alternative_class).map(ProbabilityId::Class));
    let matches_target_profile = |sampling_profile: &Profile| {
        classes.iter().all(|&class| {
            (sampling_profile[class] - evidence.profiles[0][class]).abs() <= PROBABILITY_TOLERANCE
        })
    };
    let is_matching: Vec<bool> = evidence.profiles.iter().map(matches_target_profile).collect();
    move |test: &ValidatedResult| match test.origin {
        TestOrigin::Random { profile, .. } => is_matching[profile],
        _ => classes.is_empty(),
    }
}

pub fn compute_usage_metrics<'a>(
    generator: &Generator,
    tests: impl Iterator<Item = &'a ValidatedResult>,
    prior: (f64, f64),
) -> Result<UsageMetrics, Diagnostic> {
    let (model, counts) =
        (generator.model, TransitionCounts::from_results(generator.model, tests, prior));
    let exact_chain = match build_markov_chain(
        generator.program(),
        generator.profile,
        None,
        MAX_CONFIGURATIONS,
    ) {
        Err(ChainError::ModelError(error)) => return Err(error),
        result => result.ok(),
    };
    if let Some(Ok(usage)) = exact_chain.map(|chain| counts.compute_metrics(model, &chain)) {
        return Ok(UsageMetrics { exact: true, ..usage });
    }
    let sample = simulate_tests(generator)?.map(|tests| MarkovChain::from_tests(model, &tests));
    sample
        .and_then(|chain| counts.compute_metrics(model, &chain).ok())
        .ok_or_else(|| Diagnostic::error("under this profile tests are too long to simulate"))
}

/// Simulates a sample of tests. Returns `None` if one exceeds a fifth of `MAX_SIMULATED_STEPS`.
pub fn simulate_tests(generator: &Generator) -> Result<Option<Vec<Trace>>, Diagnostic> {
    let mut sampler = TestSampler::new(generator, 1, MAX_SIMULATED_STEPS / 5);
    let (mut tests, mut step_count) = (Vec::new(), 0);
    while tests.len() < MAX_SIMULATED_TESTS && step_count < MAX_SIMULATED_STEPS {
        let (test, true) = sampler.sample_test()? else {
            return Ok(None);
        };
        step_count += test.len();
        tests.push(test.clone());
    }
    Ok(Some(tests))
}

/// The unit that the divergence compares: a source state and the index of a transition, or `None`
/// and the index of a use case.
type UsageEdge = (Option<StateId>, u32);

fn to_usage_edge((transition, from): FiredTransition) -> UsageEdge {
    (Some(from), transition.0)
}

struct TransitionCounts {
    /// The prior success and failure counts of each transition: the parameters of a beta prior.
    prior: (f64, f64),
    /// Indexed by `TransitionId`, as is `failure_counts`.
    fired_counts: Vec<u64>,
    failure_counts: Vec<u64>,
    edge_counts: BTreeMap<UsageEdge, f64>,
}

impl TransitionCounts {
    fn new(model: &Model, prior: (f64, f64)) -> TransitionCounts {
        let zeros = vec![0; model.transitions.len()];
        TransitionCounts {
            prior,
            fired_counts: zeros.clone(),
            failure_counts: zeros,
            edge_counts: BTreeMap::new(),
        }
    }

    fn from_results<'a>(
        model: &Model,
        tests: impl Iterator<Item = &'a ValidatedResult>,
        prior: (f64, f64),
    ) -> TransitionCounts {
        let mut counts = TransitionCounts::new(model, prior);
        for test in tests.filter(|test| test.verdict != Verdict::Inconclusive) {
            *counts.edge_counts.entry((None, test.root.0)).or_default() += 1.0;
            for &(fired, count) in &test.fired_counts {
                counts.fired_counts[fired.0.index()] += u64::from(count);
                *counts.edge_counts.entry(to_usage_edge(fired)).or_default() += f64::from(count);
            }
            test.failed_transitions.iter().for_each(|id| counts.failure_counts[id.index()] += 1);
        }
        counts
    }

    /// Returns the mean and variance of the reliability of transition `id` under Miller's model.
    fn compute_posterior(&self, id: TransitionId) -> (f64, f64) {
        let (fired_count, failure_count) =
            (self.fired_counts[id.index()] as f64, self.failure_counts[id.index()] as f64);
        let (alpha, beta) =
            (self.prior.0 + (fired_count - failure_count), self.prior.1 + failure_count);
        (
            alpha / (alpha + beta),
            alpha * beta / ((alpha + beta) * (alpha + beta) * (alpha + beta + 1.0)),
        )
    }

    fn compute_metrics(
        &self,
        model: &Model,
        chain: &MarkovChain,
    ) -> Result<UsageMetrics, SolveError> {
        let ((single_use, gradient), visits) =
            LinearSolver::solve_iteratively_first(chain.node_count(), &chain.edges, |solver| {
                let visits = chain.compute_visits(&solver.factor(&chain.probabilities)?)?;
                Ok((self.compute_single_use_reliability(chain, solver)?, visits))
            })?;
        let variance = |id: TransitionId| {
            gradient[id.index()] * gradient[id.index()] * self.compute_posterior(id).1
        };
        let (divergence, untested_count) = self.compute_kl_divergence(chain, &visits);
        Ok(UsageMetrics {
            exact: false,
            single_use: Some(single_use),
            single_use_deviation: Some(libm::sqrt(model.transition_ids().map(variance).sum())),
            kullback: (untested_count == 0).then_some(divergence),
            untested_arcs: untested_count,
            kullback_perturbed: Some(divergence),
            epsilon: UNTESTED_EDGE_FREQUENCY,
            costliest: self.rank_by_cost(model, &gradient),
        })
    }

    /// Returns the single-use reliability and its derivative by the reliability of each transition.
    fn compute_single_use_reliability(
        &self,
        chain: &MarkovChain,
        solver: &LinearSolver,
    ) -> Result<(f64, Vec<f64>), SolveError> {
        let pass_probability = |edge: usize| -> f64 {
            chain
                .fired_transitions(edge)
                .iter()
                .map(|&(id, _)| self.compute_posterior(id).0)
                .product()
        };
        let factorization = solver.factor_scaled(&chain.probabilities, pass_probability)?;
        let (flows, path_sums) = (
            chain.compute_edge_flows(&chain.compute_visits(&factorization)?),
            chain.compute_path_sums(&factorization, pass_probability)?,
        );
        let mut gradient = vec![0.0; self.fired_counts.len()];
        for (edge, &(_, to)) in chain.edges.iter().enumerate() {
            let success_flow =
                flows[edge] * pass_probability(edge) * path_sums.get(to as usize).unwrap_or(&1.0);
            for &(id, _) in chain.fired_transitions(edge) {
                gradient[id.index()] += success_flow / self.compute_posterior(id).0;
            }
        }
        Ok((path_sums[0], gradient))
    }

    fn rank_by_cost(&self, model: &Model, gradient: &[f64]) -> Vec<TransitionCost> {
        let compute_cost =
            |id: TransitionId| (gradient[id.index()] * (1.0 - self.compute_posterior(id).0), id);
        let mut costs: Vec<_> =
            model.transition_ids().map(compute_cost).filter(|entry| entry.0 > 0.0).collect();
        costs.sort_by(|a, b| b.0.total_cmp(&a.0));
        let describe = |(cost, id): (f64, TransitionId)| TransitionCost {
            transition: id,
            name: format_branch_name(model, id),
            successes: self.fired_counts[id.index()] - self.failure_counts[id.index()],
            failures: self.failure_counts[id.index()],
            reliability: self.compute_posterior(id).0,
            cost,
        };
        costs.into_iter().take(MAX_LISTED_TRANSITIONS).map(describe).collect()
    }

    /// Returns the divergence, with `UNTESTED_EDGE_FREQUENCY` for each untested edge, and the
    /// number of untested edges.
    fn compute_kl_divergence(&self, chain: &MarkovChain, visits: &[f64]) -> (f64, usize) {
        let mut usage_flows = BTreeMap::new();
        for (edge, flow) in
            chain.compute_edge_flows(visits).into_iter().enumerate().filter(|(_, flow)| *flow > 0.0)
        {
            let start = chain.roots.get(edge).map(|root| (None, root.0));
            for key in chain.fired_transitions(edge).iter().copied().map(to_usage_edge).chain(start)
            {
                *usage_flows.entry(key).or_default() += flow;
            }
        }
        let (usage_totals, test_totals) =
            (sum_by_source_state(&usage_flows), sum_by_source_state(&self.edge_counts));
        let (mut sum, mut untested_count) = (0.0, 0);
        for (edge, flow) in &usage_flows {
            let test_frequency =
                self.edge_counts.get(edge).map(|count| count / test_totals[&edge.0]);
            untested_count += usize::from(test_frequency.is_none());
            sum += flow
                * libm::log2(
                    flow / usage_totals[&edge.0]
                        / test_frequency.unwrap_or(UNTESTED_EDGE_FREQUENCY),
                );
        }
        ((sum / visits.iter().sum::<f64>()).max(0.0), untested_count)
    }
}

fn sum_by_source_state(edge_counts: &BTreeMap<UsageEdge, f64>) -> BTreeMap<Option<StateId>, f64> {
    let mut totals = BTreeMap::new();
    for ((from, _), count) in edge_counts {
        *totals.entry(*from).or_default() += count;
    }
    totals
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analyze::markov::FiredTransition;

    const PROWELL_MODEL: &str = include_str!("../../../examples/prowell.mtl");
    const LOOP_MODEL: &str = "model L { state S; Invoke -> S; Invoke -> End; S -> S; S -> End }";

    fn compute_metrics_from_counts(
        text: &str,
        prior: (f64, f64),
        fired_counts: &[u64],
        failure_counts: &[u64],
    ) -> UsageMetrics {
        let model = crate::check::text(text).1.model.unwrap();
        let generator = Generator::new(&model, &model.default_profile);
        let chain = build_markov_chain(generator.program(), generator.profile, None, 0).unwrap();
        let mut counts = TransitionCounts::new(&model, prior);
        counts.fired_counts = fired_counts.to_vec();
        counts.failure_counts[..failure_counts.len()].copy_from_slice(failure_counts);
        let fired_transitions: Vec<FiredTransition> =
            (1..chain.edges.len()).map(|edge| chain.fired_transitions(edge)[0]).collect();
        let edge_counts = fired_transitions
            .iter()
            .map(|&fired| (to_usage_edge(fired), fired_counts[fired.0.index()] as f64));
        counts
            .edge_counts
            .extend(edge_counts.filter(|entry| entry.1 > 0.0).chain([((None, 0), 1.0)]));
        counts.compute_metrics(&model, &chain).unwrap()
    }

    #[track_caller]
    fn assert_near(actual: Option<f64>, expected: f64) {
        assert!((actual.unwrap() / expected - 1.0).abs() < 5e-6, "{actual:?} for {expected}");
    }

    #[test]
    fn single_use_reliability_matches_reference_values() {
        let counts = [4, 3, 2, 4, 1, 2, 1, 1, 1];
        for (text, fired_counts, failure_counts, mean, variance) in [
            (LOOP_MODEL, &[2, 4, 6, 6][..], &[0, 1, 1][..], 0.595833, 0.0145428),
            (PROWELL_MODEL, &[0; 9], &[], 0.0783784, 0.00403754),
            (PROWELL_MODEL, &counts, &[], 0.338626, 0.0123716),
            (PROWELL_MODEL, &counts, &[0, 0, 0, 1], 0.316742, 0.0110094),
        ] {
            let usage = compute_metrics_from_counts(text, (1.0, 1.0), fired_counts, failure_counts);
            assert_near(usage.single_use, mean);
            assert_near(
                usage.single_use_deviation.map(|deviation| deviation * deviation),
                variance,
            );
        }
    }

    /// The reference values use `test_count` times the mean traversal count of each edge, a
    /// multiple of 1/13. Scaling those counts and the prior by 13 preserves the mean reliability of
    /// each edge.
    #[test]
    fn single_use_reliability_of_many_tests_matches_reference_values() {
        let thirteenths = [13, 8, 8, 8, 4, 4, 3, 6, 3];
        let compute_after_tests = |test_count: u64| {
            compute_metrics_from_counts(
                PROWELL_MODEL,
                (13.0, 13.0),
                &thirteenths.map(|count| count * test_count),
                &[],
            )
        };
        for (test_count, mean) in [(100, 0.917994), (1000, 0.991087), (10_000, 0.999101)] {
            assert_near(compute_after_tests(test_count).single_use, mean);
        }
        let variance = |entry: &TransitionCost| {
            let (mean, count) = (entry.reliability, entry.successes as f64 / 13.0);
            let slope = entry.cost / (1.0 - mean);
            slope * slope * mean * (1.0 - mean) / (count + 3.0)
        };
        assert_near(
            Some(compute_after_tests(100).costliest.iter().map(variance).sum()),
            0.000654043,
        );
    }

    #[test]
    fn transition_reliability_matches_miller_model() {
        for (prior, failure_count, mean, variance) in [
            ((1.0, 1.0), 0, 0.916667, 0.00587607),
            ((1.0, 1.0), 1, 0.846154, 0.00929839),
            ((1.0, 1.0), 2, 0.785714, 0.0112245),
            ((1.0, 1.0), 3, 0.733333, 0.0122222),
            ((11.0, 2.0), 0, 0.913043, 0.00330813),
            ((11.0, 2.0), 1, 0.875000, 0.00437500),
            ((11.0, 2.0), 2, 0.840000, 0.00516923),
            ((11.0, 2.0), 3, 0.807692, 0.00575279),
        ] {
            let usage = compute_metrics_from_counts(
                "model M { Invoke -> End }",
                prior,
                &[10 + failure_count],
                &[failure_count],
            );
            assert_near(Some(usage.costliest[0].reliability), mean);
            assert_near(Some(usage.costliest[0].cost + mean), 1.0);
            assert_near(
                usage.single_use_deviation.map(|deviation| deviation * deviation),
                variance,
            );
        }
    }

    #[test]
    fn kl_divergence_matches_reference_values() {
        let covered = compute_metrics_from_counts(
            PROWELL_MODEL,
            (1.0, 1.0),
            &[4, 3, 2, 4, 1, 2, 1, 1, 1],
            &[],
        );
        assert_near(covered.kullback, 0.0344054);
        let partial = compute_metrics_from_counts(
            PROWELL_MODEL,
            (1.0, 1.0),
            &[2, 1, 1, 1, 0, 1, 0, 1, 0],
            &[],
        );
        assert_eq!((partial.kullback, partial.untested_arcs), (None, 3));
        assert_near(partial.kullback_perturbed, 2.418796);
    }
}
