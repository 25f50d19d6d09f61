//! Estimates the statistics by Monte Carlo simulation of tests.

use super::*;
use crate::analyze::sampler::TestSampler;
use crate::coverage::{Coverage, CoverageItem, CoverageKind, UncoveredReason};
use crate::eval::EvalResult;
use crate::explore::{ControlAbstraction, LikelihoodReplay};
use crate::interp::Trace;
use crate::ir::{Model, RegionId};

const MAX_SIMULATED_TESTS: u64 = 100_000;
const MAX_SIMULATED_STEPS: f64 = 10e6;
/// The step budget for supplementing exact means. Such a model is large, so its steps are slow.
const MAX_SUPPLEMENTARY_STEPS: f64 = 2e6;
/// The number of alternatives that may be logged for the entropy, which replays each step.
const MAX_ENTROPY_ALTERNATIVES: usize = 1_000_000;
/// Fewer tests than this give no useful estimate of a variance.
const MIN_SIMULATED_TESTS: f64 = 30.0;
/// The quantile of the normal distribution for a two-sided 95% confidence interval.
const NORMAL_QUANTILE_95: f64 = 1.959964;

pub fn estimate_statistics(
    generator: &Generator,
    items: &ItemNumbering,
    options: &StatisticsOptions,
    cause: EstimationCause,
) -> Result<ChainStatistics, Diagnostic> {
    let abstraction = ControlAbstraction::from_model(generator.model);
    let mut replay = LikelihoodReplay::new(generator.create_machine(), Some(&abstraction));
    let (mut bits, mut replayed_count, mut alternative_count) =
        (MomentAccumulator::default(), 0, 0);
    let (mut coverage, mut new_items) = (Coverage::new(generator.model, false), Vec::new());
    let may_prolong = |item: &CoverageItem| may_prolong_test(generator.model, &abstraction, *item);
    let mut is_entropy_incomplete = false;
    let counts =
        SimulationCounts::simulate(generator, items, options, MAX_SIMULATED_STEPS, |test| {
            new_items.clear();
            coverage.add_test(test, &mut new_items);
            if alternative_count < MAX_ENTROPY_ALTERNATIVES {
                bits.add(compute_test_information(&mut replay, test, &mut alternative_count)?);
                replayed_count += 1;
            } else {
                is_entropy_incomplete |= new_items.iter().any(may_prolong);
            }
            Ok(())
        })?;
    let missing = coverage
        .missing_items(CoverageKind::Transitions)
        .chain(coverage.missing_items(CoverageKind::Classes));
    let unsampled_count =
        count_feasible_items(generator, &Vec::from_iter(missing.filter(may_prolong)));
    let is_unbounded = unsampled_count > 0;
    // A decision that is too rare to have been sampled has at least this information content.
    bits.max = bits.max.max(libm::log2(replayed_count as f64));
    let bits = bits
        .estimate_moments(replayed_count, counts.truncated_count)
        .remove_upper_bound_if(is_unbounded || is_entropy_incomplete);
    let estimate_item = |item| {
        let mut item_statistics = counts.estimate_item_statistics(item);
        item_statistics.visits = item_statistics.visits.remove_upper_bound_if(is_unbounded);
        item_statistics
    };
    Ok(ChainStatistics {
        configuration_count: None,
        estimation: Some(Estimation {
            unsampled: unsampled_count,
            ..counts.describe_estimation(cause, items.len(), options)
        }),
        length: counts
            .length
            .estimate_moments(counts.test_count, counts.truncated_count)
            .remove_upper_bound_if(is_unbounded),
        entropy: Entropy {
            trajectory: bits.mean,
            source: None,
            trajectory_interval: bits.interval,
        },
        items: counts.items.iter().map(estimate_item).collect(),
    })
}

/// Returns `true` if a test that covers `item` could be arbitrarily longer than the tests that do
/// not.
fn may_prolong_test(model: &Model, abstraction: &ControlAbstraction, item: CoverageItem) -> bool {
    match item {
        CoverageItem::Transition(id) => {
            let target = model[id].target;
            !model.is_final(target) || model.region_of(target) != RegionId(0)
        }
        CoverageItem::Class(id) => abstraction.value_abstraction(model[id].variable).is_some(),
        _ => false,
    }
}

/// Counts the `items` that are neither proven infeasible nor excluded by the profile.
fn count_feasible_items(generator: &Generator, items: &[CoverageItem]) -> usize {
    if items.is_empty() {
        return 0;
    }
    let reasons = generator.search.explain_uncovered_items(items).into_iter();
    reasons.filter(|reason| matches!(reason, UncoveredReason::NotReached(_))).count()
}

/// Simulates the statistics that the exact method left out, and stores them in `chain_statistics`.
pub fn estimate_missing_statistics(
    chain_statistics: &mut ChainStatistics,
    generator: &Generator,
    items: &ItemNumbering,
    options: &StatisticsOptions,
) -> Result<(), Diagnostic> {
    let lacks_probability = |statistics: &ItemStatistics| statistics.probability.is_none();
    let incomplete_count =
        chain_statistics.items.iter().filter(|statistics| lacks_probability(statistics)).count();
    if incomplete_count == 0 {
        return Ok(());
    }
    let is_affordable =
        chain_statistics.length.mean < Some(MAX_SUPPLEMENTARY_STEPS / MIN_SIMULATED_TESTS);
    let counts = if is_affordable || options.test_count.is_some() {
        SimulationCounts::simulate(generator, items, options, MAX_SUPPLEMENTARY_STEPS, |_| Ok(()))?
    } else {
        SimulationCounts::default()
    };
    chain_statistics.estimation =
        Some(counts.describe_estimation(EstimationCause::TooMuchWork, incomplete_count, options));
    for (statistics, item) in chain_statistics.items.iter_mut().zip(&counts.items) {
        let Some(mean) = statistics.visits.mean.filter(|_| lacks_probability(statistics)) else {
            continue;
        };
        let (low, high) = counts.compute_probability_interval(item);
        statistics.probability_interval = Some((low.min(mean), high.min(mean)));
        if counts.truncated_count == 0 && item.test_count > 0 {
            // Ratio estimator: the exact mean corrects for the sampled frequency of the item.
            let scale = mean / item.visits.sum;
            let probability = (scale * item.test_count as f64).min(1.0);
            statistics.visits.variance =
                Some((scale * item.visits.sum_of_squares - mean * mean).max(0.0));
            statistics.probability = Some(probability);
            statistics.probability_interval =
                Some((low.min(probability), high.min(mean).max(probability)));
            statistics.first_passage_steps =
                counts.estimate_item_statistics(item).first_passage_steps;
        }
    }
    Ok(())
}

/// Returns the information content of `test` in bits, and adds the number of logged alternatives to
/// `alternative_count`.
fn compute_test_information(
    replay: &mut LikelihoodReplay,
    test: &Trace,
    alternative_count: &mut usize,
) -> EvalResult<f64> {
    replay.start_test(test.root())?;
    let mut bits = replay.decision_log.compute_information_bits();
    for step in test.steps() {
        replay.replay_step(step)?;
        bits += replay.decision_log.compute_information_bits();
        *alternative_count += replay.decision_log.alternative_count();
    }
    Ok(bits)
}

#[derive(Default)]
struct SimulationCounts {
    test_count: u64,
    truncated_count: u64,
    length: MomentAccumulator,
    items: Vec<ItemCounts>,
}

#[derive(Clone, Default)]
struct ItemCounts {
    visits: MomentAccumulator,
    /// The number of tests that visited the item.
    test_count: u64,
    /// The total number of steps after the first visit of each test, including the one to `Invoke`.
    /// A visit at the start of a test adds 0.
    steps_after_first_visit: f64,
    /// The number of visits in the test that is being added.
    current_test_visits: u32,
}

impl SimulationCounts {
    fn simulate(
        generator: &Generator,
        items: &ItemNumbering,
        options: &StatisticsOptions,
        max_total_steps: f64,
        mut inspect: impl FnMut(&Trace) -> EvalResult<()>,
    ) -> Result<SimulationCounts, Diagnostic> {
        let mut sampler = TestSampler::new(generator, options.seed, options.max_steps);
        let mut counts = SimulationCounts {
            items: vec![ItemCounts::default(); items.len()],
            ..SimulationCounts::default()
        };
        let mut visited = Vec::new();
        while match options.test_count {
            Some(test_count) => counts.test_count < test_count,
            None => counts.test_count < MAX_SIMULATED_TESTS && counts.length.sum < max_total_steps,
        } {
            let (test, has_ended) = sampler.sample_test()?;
            counts.add_test(items, test, &mut visited);
            counts.truncated_count += u64::from(!has_ended);
            inspect(test).map_err(|error| error.to_diagnostic())?;
        }
        Ok(counts)
    }

    fn add_test(&mut self, items: &ItemNumbering, test: &Trace, visited: &mut Vec<usize>) {
        self.test_count += 1;
        self.length.add(test.len() as f64);
        let mut visit = |item_number: usize, steps_after: usize| {
            let item = &mut self.items[item_number];
            if item.current_test_visits == 0 {
                item.test_count += 1;
                item.steps_after_first_visit += steps_after as f64;
                visited.push(item_number);
            }
            item.current_test_visits += 1;
        };
        visit(items.start_item(test.root()), 0);
        for (step_index, step) in test.steps().enumerate() {
            items.visit_step_items(step.transitions(), &mut |item| {
                visit(item, test.len() - step_index)
            });
        }
        for item_number in visited.drain(..) {
            let item = &mut self.items[item_number];
            item.visits.add(f64::from(std::mem::take(&mut item.current_test_visits)));
        }
    }

    fn estimate_item_statistics(&self, item: &ItemCounts) -> ItemStatistics {
        let mut visits = item.visits.estimate_moments(self.test_count, self.truncated_count);
        let (low, high) = self.compute_probability_interval(item);
        // The normal interval is too narrow for rare items, and the mean visit count is at least
        // the visit probability.
        visits.interval =
            visits.interval.map(|interval| (interval.0.max(low), interval.1.max(high)));
        let steps = self.length.sum + self.test_count as f64 - item.steps_after_first_visit;
        let is_untruncated = self.truncated_count == 0;
        ItemStatistics {
            occupancy: None,
            visits,
            probability: is_untruncated.then(|| item.test_count as f64 / self.test_count as f64),
            probability_interval: Some((low, high)),
            first_passage_steps: keep_finite(steps / item.test_count as f64)
                .filter(|_| is_untruncated),
        }
    }

    /// A truncated test counts as a possible visit for the upper bound.
    fn compute_probability_interval(&self, item: &ItemCounts) -> ConfidenceInterval {
        let miss_count = (self.test_count - item.test_count).saturating_sub(self.truncated_count);
        (
            compute_wilson_lower_bound(item.test_count, self.test_count),
            1.0 - compute_wilson_lower_bound(miss_count, self.test_count),
        )
    }

    fn describe_estimation(
        &self,
        cause: EstimationCause,
        item_count: usize,
        options: &StatisticsOptions,
    ) -> Estimation {
        Estimation {
            cause,
            items: item_count,
            tests: self.test_count,
            cut: self.truncated_count,
            unsampled: 0,
            max_steps: options.max_steps,
            seed: options.seed,
        }
    }
}

/// Returns the lower end of the Wilson score interval for a probability.
fn compute_wilson_lower_bound(hit_count: u64, trial_count: u64) -> f64 {
    let (hit_count, trial_count) = (hit_count as f64, trial_count as f64);
    let margin = NORMAL_QUANTILE_95
        * libm::sqrt(
            hit_count * (trial_count - hit_count) / trial_count
                + NORMAL_QUANTILE_95 * NORMAL_QUANTILE_95 / 4.0,
        );
    hit_count * hit_count
        / (trial_count * (hit_count + NORMAL_QUANTILE_95 * NORMAL_QUANTILE_95 / 2.0 + margin))
}

#[derive(Clone, Default)]
struct MomentAccumulator {
    sum: f64,
    sum_of_squares: f64,
    max: f64,
}

impl MomentAccumulator {
    fn add(&mut self, value: f64) {
        self.sum += value;
        self.sum_of_squares += value * value;
        self.max = self.max.max(value);
    }

    /// Returns the moments over `test_count` tests, where a test that added no value counts as 0.
    /// If `truncated_count` is not 0, only a lower bound on the mean is returned.
    fn estimate_moments(&self, test_count: u64, truncated_count: u64) -> Moments {
        let (count, degrees_of_freedom) = (test_count as f64, test_count as f64 - 1.0);
        let mean = self.sum / count;
        let variance = keep_finite((self.sum_of_squares - self.sum * mean) / degrees_of_freedom)
            .map(|variance| variance.max(0.0));
        // This approximates Student's t quantile to within a few percent.
        let quantile = NORMAL_QUANTILE_95
            + 2.6 / degrees_of_freedom
            + 8.2 / (degrees_of_freedom * degrees_of_freedom * degrees_of_freedom);
        let margin =
            variance.map_or(f64::INFINITY, |variance| quantile * libm::sqrt(variance / count));
        // This fraction of all tests may be absent from the sample, or underrepresented. The sample
        // variance does not cover them: their values may be 0, or exceed the mean by `self.max`.
        let unseen_fraction = 1.0 - compute_wilson_lower_bound(test_count, test_count);
        let low = (mean - margin - unseen_fraction * mean).max(0.0);
        let high = mean + margin + unseen_fraction * self.max.max(1.0);
        match truncated_count {
            0 => Moments { mean: Some(mean), variance, interval: Some((low, high)) },
            _ => Moments { mean: None, variance: None, interval: Some((low, f64::INFINITY)) },
        }
    }
}

impl Moments {
    fn remove_upper_bound_if(mut self, is_unbounded: bool) -> Moments {
        if let Some((_, high)) = self.interval.as_mut().filter(|_| is_unbounded) {
            *high = f64::INFINITY;
        }
        self
    }
}
