//! Runs one profile or strategy several times, and averages its coverage.

use crate::coverage::{Coverage, CoverageKind};
use crate::generate::{GenerationError, Generator, Request, Strategy};
use serde::{Serialize, Serializer};
use std::cmp::Ordering;

pub const COVERAGE_PERCENTS: [u64; 3] = [80, 95, 100];

#[derive(Debug, Serialize)]
pub struct ComparisonRow {
    /// The name of the profile for random walks, and otherwise the name of the strategy.
    pub name: String,
    #[serde(serialize_with = "serialize_strategy_name")]
    pub strategy: Strategy,
    pub profile: String,
    /// Describes the profile's `balance` parameter, if its default value was used and is above 0.
    #[serde(skip)]
    pub balance_description: Option<String>,
    pub runs: u32,
    /// The number of runs that reached the step limit with a transition still uncovered.
    pub capped: u32,
    /// The total over all the runs, as are `tests` and `cut`.
    pub steps: u64,
    pub tests: u64,
    /// The number of truncated tests.
    pub cut: u64,
    pub mean_length: Option<f64>,
    pub states: CoverageProgress,
    pub transitions: CoverageProgress,
    /// Whether the strategy's search exhausted its budget before it found the next test.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub gave_up: bool,
    /// The runtime error that ended the runs, with the seed of the run in which it occurred.
    #[serde(serialize_with = "serialize_error_message", skip_serializing_if = "Option::is_none")]
    pub failure: Option<(u64, GenerationError)>,
}

/// How the coverage of states or of transitions grows.
#[derive(Debug, Serialize)]
pub struct CoverageProgress {
    pub levels: [CoverageLevel; 3],
    /// The mean fraction of the items that a run had covered when it stopped.
    pub covered: f64,
    /// Step counts, each with the mean fraction covered by then, up to the last increase.
    pub curve: Vec<(u64, f64)>,
}

#[derive(Debug, Default, Serialize)]
pub struct CoverageLevel {
    pub percent: u64,
    /// The number of runs that reached `percent`.
    pub reached: u32,
    /// The mean steps to reach `percent`. This and `tests` are `None` unless every run reached it.
    pub steps: Option<f64>,
    pub tests: Option<f64>,
    /// This and `tests_at_least` are lower bounds on the means: a run that did not reach `percent`
    /// contributes its total step and test counts.
    pub steps_at_least: f64,
    pub tests_at_least: f64,
}

/// One suite, generated until every transition is covered, the step limit is reached, or the
/// strategy yields no more tests.
pub(super) struct SuiteRun {
    /// Indexed like [`MEASURED_KINDS`]: the point at which each item was covered, in order.
    coverage_events: [Vec<ProgressPoint>; 2],
    item_counts: [u64; 2],
    end: ProgressPoint,
    truncated_count: u64,
    has_exhausted_budget: bool,
}

#[derive(Clone, Copy, Default)]
struct ProgressPoint {
    step_count: u64,
    test_count: u64,
}

const MEASURED_KINDS: [CoverageKind; 2] = [CoverageKind::States, CoverageKind::Transitions];

impl SuiteRun {
    pub fn new(
        generator: &Generator,
        request: &Request,
        step_limit: u64,
    ) -> Result<SuiteRun, GenerationError> {
        let model = generator.model;
        let mut coverage = Coverage::new(model, false);
        let mut run = SuiteRun {
            coverage_events: Default::default(),
            item_counts: MEASURED_KINDS.map(|kind| coverage.total_count(kind)),
            end: ProgressPoint::default(),
            truncated_count: 0,
            has_exhausted_budget: false,
        };
        let mut suite = generator.suite(request);
        let (mut last_transitions, mut new_items) = (vec![None; model.regions.len()], Vec::new());
        while !run.is_complete() && run.end.step_count < step_limit {
            let case = match suite.next_case() {
                Ok(Some(case)) => case,
                Ok(None) => break,
                Err(error) => {
                    run.has_exhausted_budget = suite.has_exhausted_budget();
                    return if run.has_exhausted_budget { Ok(run) } else { Err(error) };
                }
            };
            run.end.test_count += 1;
            run.truncated_count += u64::from(case.is_truncated);
            for step in case.test.steps() {
                run.end.step_count += 1;
                coverage.add_step(step, &mut last_transitions, &mut new_items);
                for item in new_items.drain(..) {
                    if let Some(kind_index) =
                        MEASURED_KINDS.iter().position(|&kind| kind == item.kind())
                    {
                        run.coverage_events[kind_index].push(run.end);
                    }
                }
            }
        }
        Ok(run)
    }

    fn is_complete(&self) -> bool {
        self.coverage_events[1].len() as u64 == self.item_counts[1]
    }
}

impl ComparisonRow {
    pub(super) fn new(name: String, strategy: Strategy, profile: &str) -> ComparisonRow {
        let empty_progress = || CoverageProgress {
            levels: COVERAGE_PERCENTS
                .map(|percent| CoverageLevel { percent, ..CoverageLevel::default() }),
            covered: 0.0,
            curve: Vec::new(),
        };
        ComparisonRow {
            name,
            strategy,
            profile: profile.into(),
            balance_description: None,
            runs: 0,
            capped: 0,
            steps: 0,
            tests: 0,
            cut: 0,
            mean_length: None,
            states: empty_progress(),
            transitions: empty_progress(),
            gave_up: false,
            failure: None,
        }
    }

    pub(super) fn add_run(&mut self, run: &SuiteRun, step_limit: u64) {
        self.runs += 1;
        self.capped += u32::from(!run.is_complete() && run.end.step_count >= step_limit);
        self.steps += run.end.step_count;
        self.tests += run.end.test_count;
        self.cut += run.truncated_count;
        self.gave_up |= run.has_exhausted_budget;
        self.mean_length = (self.tests > 0).then(|| self.steps as f64 / self.tests as f64);
        for (kind_index, coverage_progress) in
            [&mut self.states, &mut self.transitions].into_iter().enumerate()
        {
            coverage_progress.add_run(
                &run.coverage_events[kind_index],
                run.item_counts[kind_index],
                run.end,
                self.runs,
            );
        }
    }

    /// Records `error`, and discards the earlier runs, which are a biased sample.
    pub(super) fn record_error(&mut self, seed: u64, error: GenerationError) {
        *self = ComparisonRow::new(self.name.clone(), self.strategy, &self.profile);
        self.failure = Some((seed, error));
    }

    /// Orders the better row first: the one whose runs all reach more levels of transition
    /// coverage, then the one that covers more transitions, then the one that needs fewer steps.
    pub(super) fn compare_by_coverage(&self, other: &ComparisonRow) -> Ordering {
        let level_steps = |row: &ComparisonRow| {
            row.transitions.levels.iter().filter_map(|level| level.steps).collect::<Vec<_>>()
        };
        let (self_steps, other_steps) = (level_steps(self), level_steps(other));
        other_steps
            .len()
            .cmp(&self_steps.len())
            .then(other.transitions.covered.total_cmp(&self.transitions.covered))
            .then(self_steps.iter().product::<f64>().total_cmp(&other_steps.iter().product()))
            .then(self.transitions.curve.len().cmp(&other.transitions.curve.len()))
    }
}

impl CoverageProgress {
    /// Updates the means with one run. `run_count` includes that run.
    fn add_run(
        &mut self,
        coverage_events: &[ProgressPoint],
        item_count: u64,
        end: ProgressPoint,
        run_count: u32,
    ) {
        let update_mean =
            |mean: &mut f64, value: f64| *mean += (value - *mean) / f64::from(run_count);
        for level in &mut self.levels {
            let needed_count = (item_count * level.percent).div_ceil(100) as usize;
            let point = coverage_events.get(needed_count.saturating_sub(1));
            level.reached += u32::from(point.is_some());
            update_mean(&mut level.steps_at_least, point.unwrap_or(&end).step_count as f64);
            update_mean(&mut level.tests_at_least, point.unwrap_or(&end).test_count as f64);
            level.steps = (level.reached == run_count).then_some(level.steps_at_least);
            level.tests = (level.reached == run_count).then_some(level.tests_at_least);
        }
        // The earlier runs covered nothing new after the end of the curve.
        let last_event_step = coverage_events.last().map_or(0, |point| point.step_count);
        while let curve_end = self.curve.last().map_or(0, |point| point.0)
            && curve_end < last_event_step
        {
            self.curve.push((curve_end + 1 + curve_end / 10, self.covered));
        }
        for (steps, fraction) in &mut self.curve {
            let covered_count = coverage_events.partition_point(|point| point.step_count <= *steps);
            update_mean(fraction, covered_count as f64 / item_count as f64);
        }
        update_mean(&mut self.covered, coverage_events.len() as f64 / item_count as f64);
    }
}

fn serialize_strategy_name<S: Serializer>(
    strategy: &Strategy,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(strategy.name())
}

fn serialize_error_message<S: Serializer>(
    error: &Option<(u64, GenerationError)>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    error.as_ref().map(|(_, error)| &error.diagnostic.message).serialize(serializer)
}
