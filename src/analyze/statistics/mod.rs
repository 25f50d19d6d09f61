//! The Markov statistics of a model under a profile.
//!
//! An **item** is a state, a transition or an event. A test *visits* an item each time that it
//! enters the state, fires the transition or sends the event.

mod coverage;
mod exact;
mod items;
mod json;
mod simulate;

pub use json::to_json;

use super::markov::{ChainError, MAX_CONFIGURATIONS, build_markov_chain};
use crate::diagnostic::Diagnostic;
use crate::diagnostic::options::PROFILE_OPTION;
use crate::generate::Generator;
use crate::math::SolveError;
use items::ItemNumbering;
use serde::Serialize;

#[derive(Clone, Debug)]
pub struct StatisticsOptions {
    /// The coverage fractions for which to compute the expected number of tests.
    pub coverage_levels: Vec<f64>,
    /// The limit on configurations, in addition to one per state. `None` forces simulation.
    pub max_configurations: Option<usize>,
    /// The number of tests to simulate. `None` selects a budget of a few seconds.
    pub test_count: Option<u64>,
    pub max_steps: usize,
    pub seed: u64,
}

/// A statistic is `None` if it is infinite or undefined, or could not be estimated.
#[derive(Clone, Debug)]
pub struct Statistics {
    /// The size of the Markov chain. `None` unless the means are exact.
    pub configuration_count: Option<usize>,
    /// `None` if every statistic is exact.
    pub estimation: Option<Estimation>,
    /// The length of a test, in steps.
    pub length: Moments,
    pub entropy: Entropy,
    pub tests_for_coverage: Vec<TestsForCoverage>,
    /// Indexed by id, as are `transitions` and `events`.
    pub states: Vec<ItemStatistics>,
    pub transitions: Vec<ItemStatistics>,
    pub events: Vec<ItemStatistics>,
}

/// Describes the simulation behind the statistics that are not exact.
#[derive(Clone, Debug, Serialize)]
pub struct Estimation {
    pub cause: EstimationCause,
    /// The number of states, transitions and events whose statistics are not exact.
    pub items: usize,
    /// The number of simulated tests. 0 if tests are too long for a useful simulation.
    pub tests: u64,
    /// The number of tests truncated at `max_steps`. If it is not 0, only lower bounds are known.
    pub cut: u64,
    /// The number of feasible transitions and input classes that no test covered and that could
    /// prolong a test arbitrarily. If it is not 0, the means have no upper bound.
    pub unsampled: usize,
    pub max_steps: usize,
    pub seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum EstimationCause {
    Requested,
    TooManyConfigurations,
    /// The linear systems of the chain could not be solved accurately enough.
    Unsolved,
    /// The means are exact, but some variances, probabilities and first passages exceeded the
    /// budget.
    TooMuchWork,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Moments {
    pub mean: Option<f64>,
    pub variance: Option<f64>,
    /// The confidence interval of `mean`. `None` if `mean` is exact.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<ConfidenceInterval>,
}

/// A 95% confidence interval, whose upper end may be infinite.
pub type ConfidenceInterval = (f64, f64);

/// The entropy of the Markov chain, in bits.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Entropy {
    /// The entropy per test.
    pub trajectory: Option<f64>,
    /// The entropy per step, counting an additional step from `End` back to `Invoke`.
    pub source: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trajectory_interval: Option<ConfidenceInterval>,
}

/// The number of tests after which the fraction `coverage` of the items is expected to be covered.
#[derive(Clone, Debug, Serialize)]
pub struct TestsForCoverage {
    pub coverage: f64,
    pub states: Option<f64>,
    pub transitions: Option<f64>,
}

/// The statistics of one state, transition or event.
#[derive(Clone, Debug, Default)]
pub struct ItemStatistics {
    /// The item's fraction of all state visits (for a state) or of all steps (otherwise).
    pub occupancy: Option<f64>,
    /// The number of visits per test.
    pub visits: Moments,
    /// The probability that a test visits the item.
    pub probability: Option<f64>,
    /// The confidence interval of `probability`. `None` if `probability` is exact.
    pub probability_interval: Option<ConfidenceInterval>,
    /// The mean number of steps until the first visit, counting a step from each `End` back to
    /// `Invoke`. For a start state, it is the mean number of steps between two visits.
    pub first_passage_steps: Option<f64>,
}

impl Default for StatisticsOptions {
    fn default() -> StatisticsOptions {
        StatisticsOptions {
            coverage_levels: vec![0.5, 0.8, 0.95, 1.0],
            max_configurations: Some(MAX_CONFIGURATIONS),
            test_count: None,
            max_steps: 1_000_000,
            seed: 1,
        }
    }
}

impl Statistics {
    pub fn is_exact(&self) -> bool {
        self.estimation.is_none()
    }
}

impl ItemStatistics {
    /// Returns the moments of the number of tests up to the first that visits the item, which is
    /// geometrically distributed.
    pub fn compute_first_passage_tests(&self) -> Moments {
        let visit_probability = self.probability;
        Moments {
            mean: visit_probability.and_then(|probability| keep_finite(1.0 / probability)),
            variance: visit_probability.and_then(|probability| {
                keep_finite((1.0 - probability) / (probability * probability))
            }),
            interval: None,
        }
    }
}

/// Computes the statistics exactly where feasible, and by simulation otherwise. Fails if a test can
/// reach a runtime error of the model, or may never end.
pub fn compute_statistics(
    generator: &Generator,
    options: &StatisticsOptions,
) -> Result<Statistics, Diagnostic> {
    let items = ItemNumbering::new(generator.model);
    let chain_statistics = match solve_exactly(generator, &items, options)? {
        Ok(mut chain_statistics) => {
            simulate::estimate_missing_statistics(
                &mut chain_statistics,
                generator,
                &items,
                options,
            )?;
            chain_statistics
        }
        Err(cause) => simulate::estimate_statistics(generator, &items, options, cause)?,
    };
    let mean_length = chain_statistics.length.mean;
    let [states, transitions, events] = items.split_by_kind(chain_statistics.items);
    let add_occupancy = |mut item_statistics: Vec<ItemStatistics>, extra_steps: f64| {
        for item in &mut item_statistics {
            item.occupancy = item
                .visits
                .mean
                .zip(mean_length)
                .map(|(visits, length)| visits / (length + extra_steps));
        }
        item_statistics
    };
    let source_entropy = chain_statistics
        .entropy
        .trajectory
        .zip(mean_length)
        .map(|(bits, steps)| bits / (steps + 1.0));
    Ok(Statistics {
        tests_for_coverage: coverage::compute_tests_for_coverage(
            &options.coverage_levels,
            &states,
            &transitions,
        ),
        states: add_occupancy(states, 1.0),
        transitions: add_occupancy(transitions, 0.0),
        events: add_occupancy(events, 0.0),
        length: chain_statistics.length,
        entropy: Entropy { source: source_entropy, ..chain_statistics.entropy },
        configuration_count: chain_statistics.configuration_count,
        estimation: chain_statistics.estimation,
    })
}

/// The statistics that both the exact method and simulation produce.
struct ChainStatistics {
    configuration_count: Option<usize>,
    estimation: Option<Estimation>,
    length: Moments,
    entropy: Entropy,
    /// Indexed by item number; see `ItemNumbering`.
    items: Vec<ItemStatistics>,
}

/// The inner `Err` holds the reason why the statistics must be simulated instead.
fn solve_exactly(
    generator: &Generator,
    items: &ItemNumbering,
    options: &StatisticsOptions,
) -> Result<Result<ChainStatistics, EstimationCause>, Diagnostic> {
    let Some(max_configurations) = options.max_configurations else {
        return Ok(Err(EstimationCause::Requested));
    };
    let chain = match build_markov_chain(
        generator.program(),
        generator.profile,
        None,
        max_configurations,
    ) {
        Ok(chain) => chain,
        Err(ChainError::ModelError(diagnostic)) => return Err(diagnostic),
        Err(ChainError::TooLarge | ChainError::SupportMismatch(_)) => {
            return Ok(Err(EstimationCause::TooManyConfigurations));
        }
    };
    match exact::compute_exact_statistics(&chain, items) {
        Ok(chain_statistics) => Ok(Ok(chain_statistics)),
        Err(SolveError::Stalled) => Ok(Err(EstimationCause::Unsolved)),
        Err(SolveError::Infinite) => {
            let name = &generator.profile.name;
            Err(Diagnostic::error(format!("under the profile `{name}` tests almost never end"))
                .note("the mean test length is too large to compute: about 1e290 steps or more")
                .hint(format!("try `{PROFILE_OPTION} cpp`")))
        }
    }
}

fn keep_finite(number: f64) -> Option<f64> {
    number.is_finite().then_some(number)
}
