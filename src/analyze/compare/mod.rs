//! Measures how many steps each profile and strategy needs to cover a model, by generating tests.

mod row;

pub use row::{COVERAGE_PERCENTS, ComparisonRow, CoverageLevel, CoverageProgress};

use crate::diagnostic::Diagnostic;
use crate::generate::{Generator, Request, Strategy};
use crate::ir::{Model, ProfileSpec};
use crate::profile::{self, Postman};
use row::SuiteRun;
use serde::Serialize;

#[derive(Clone, Debug, Default)]
pub struct Experiment {
    /// The seed of the first run. Each later run increments it.
    pub seed: u64,
    /// The number of runs of each randomized row. By default a profile has 20 and a covering
    /// strategy 5, or fewer if the runs are long.
    pub run_count: Option<u32>,
    /// The steps after which a run starts no more tests. The default depends on the model's size.
    pub step_limit: Option<u64>,
    /// Profiles to compare in addition to the model's own and the generated ones.
    pub extra_profiles: Vec<ProfileSpec>,
}

/// The results of an [`Experiment`]. It displays as a table, and serializes as the output of
/// `mtl compare --format json`.
#[derive(Debug, Serialize)]
pub struct Comparison {
    pub model: String,
    pub seed: u64,
    pub cap: u64,
    pub states: usize,
    pub transitions: usize,
    pub rows: Vec<ComparisonRow>,
    pub recommendation: Recommendation,
}

/// The names of the rows that cover the most transitions in the fewest steps.
#[derive(Debug, Serialize)]
pub struct Recommendation {
    /// The best profile for independent random tests.
    pub profile: Option<String>,
    /// The best strategy if only coverage matters.
    pub strategy: Option<String>,
}

const GENERATED_PROFILES: [ProfileSpec; 6] = [
    ProfileSpec::Uniform,
    ProfileSpec::Cpp,
    ProfileSpec::CH,
    ProfileSpec::Ch { min_leaves: true, balance: None },
    ProfileSpec::CL,
    ProfileSpec::Opt { length: None },
];

/// The steps after which a row gets no more runs, unless `Experiment::run_count` is set. It also
/// bounds the default step limit of one run.
const MAX_STEPS_PER_ROW: u64 = 20_000_000;
/// The test limit of the `most-probable` and `by-probability` strategies. Their tests are expensive
/// to find, and later ones add little coverage.
const MAX_BY_PROBABILITY_TESTS: u64 = 2_000;

impl Comparison {
    /// Runs `experiment`, calling `on_row_start` with the name of each row before it is measured.
    pub fn new(
        model: &Model,
        experiment: &Experiment,
        on_row_start: &mut dyn FnMut(&str),
    ) -> Result<Comparison, Diagnostic> {
        let default_step_limit = || {
            Postman::new(model).step_count().saturating_mul(100).clamp(100_000, MAX_STEPS_PER_ROW)
        };
        let step_limit = experiment.step_limit.unwrap_or_else(default_step_limit);
        let mut rows = Vec::new();
        for (strategy, spec) in list_candidates(model, &experiment.extra_profiles) {
            let name = match strategy {
                Strategy::Random => profile::format_profile_name(model, spec),
                _ => strategy.name().into(),
            };
            on_row_start(&name);
            let profile = profile::build(model, spec)?;
            let generator = Generator::new(model, &profile);
            let mut row = ComparisonRow::new(name, strategy, &profile.name);
            experiment.measure_row(&generator, step_limit, &mut row);
            row.balance_description = profile::describe_default_balance(&profile);
            rows.push(row);
        }
        let find_best_row = |is_eligible: fn(Strategy) -> bool| {
            let rows = rows.iter().filter(|row| is_eligible(row.strategy) && row.failure.is_none());
            Some(rows.min_by(|left, right| left.compare_by_coverage(right))?.name.clone())
        };
        Ok(Comparison {
            model: model.name.to_string(),
            seed: experiment.seed,
            states: model.states.len(),
            transitions: model.transitions.len(),
            recommendation: Recommendation {
                profile: find_best_row(|strategy| strategy == Strategy::Random),
                strategy: find_best_row(Strategy::is_coverage_directed),
            },
            cap: step_limit,
            rows,
        })
    }
}

impl Experiment {
    fn measure_row(&self, generator: &Generator, step_limit: u64, row: &mut ComparisonRow) {
        let strategy = row.strategy;
        let (run_count, test_count) = match strategy {
            Strategy::Random => (self.run_count.unwrap_or(20), Some(u64::MAX)),
            _ if strategy.is_coverage_directed() => (self.run_count.unwrap_or(5), None),
            _ => (1, Some(MAX_BY_PROBABILITY_TESTS)),
        };
        for seed in (0..run_count).map(|run| self.seed.wrapping_add(run.into())) {
            let request = Request { strategy, seed, count: test_count, ..Request::default() };
            match SuiteRun::new(generator, &request, step_limit) {
                Ok(run) => row.add_run(&run, step_limit),
                Err(error) => return row.record_error(seed, error),
            }
            if self.run_count.is_none() && row.steps >= MAX_STEPS_PER_ROW {
                break;
            }
        }
    }
}

/// Returns the random strategy with each profile, then the other compared strategies with the
/// default profile.
fn list_candidates(model: &Model, extra_profiles: &[ProfileSpec]) -> Vec<(Strategy, ProfileSpec)> {
    let mut specs = vec![ProfileSpec::Default];
    specs.extend((0..model.profiles.len()).map(ProfileSpec::Named).chain(GENERATED_PROFILES));
    for spec in extra_profiles {
        if !specs.contains(spec) {
            specs.push(*spec);
        }
    }
    let other_strategies =
        [Strategy::MostProbable, Strategy::ByProbability, Strategy::Postman, Strategy::Adaptive];
    let random_walks = specs.into_iter().map(|spec| (Strategy::Random, spec));
    random_walks.chain(other_strategies.map(|strategy| (strategy, ProfileSpec::Default))).collect()
}
