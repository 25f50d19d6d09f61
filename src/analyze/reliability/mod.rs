//! Estimates the reliability of a system under a profile from test results, with confidence bounds.

mod campaigns;
mod decision;
mod evidence;
mod importance_sampling;
mod missing_tests;
mod notes;
mod sample;
mod usage;
mod validator;

pub use decision::BoundMethod;
pub use evidence::{Evidence, ResultLocation};

use crate::diagnostic::Diagnostic;
use crate::execute::results::{ComparisonCounts, ResultLine, Verdict};
use crate::generate::Generator;
use crate::ir::TransitionId;
use crate::math::count_required_trials;
use crate::text::{format_thousands, pluralize};
use sample::{Sample, VerdictCounts};
use serde::Serialize;

/// The limit on inconclusive and missing tests for the worst-case bound, whose time is linear in
/// them.
const MAX_UNKNOWN_TESTS: u64 = 2_000_000;

#[derive(Clone, Debug)]
pub struct ReliabilityOptions {
    pub confidence: f64,
    /// The reliability that is to be demonstrated.
    pub target: Option<f64>,
    /// The Beta prior of every transition, as pseudo-counts of successes and failures.
    pub prior: (f64, f64),
}

/// Reliability is the probability that one use, drawn from the profile, has no failure.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ReliabilityReport {
    pub profile: String,
    /// The distinct tests that passed or failed, whatever their origin.
    #[serde(flatten)]
    pub totals: OutcomeCounts,
    pub inconclusive: u64,
    /// The number of results that repeat an earlier test.
    pub duplicates: u64,
    /// The number of tests that the profile's campaigns planned and that have no result.
    pub missing: u64,
    /// The number of random tests of the profile that passed without sending an event.
    pub empty: u64,
    /// The number of results that do not replay in the edited model.
    pub obsolete: u64,
    /// `None` unless every conclusive result records its comparisons.
    pub compared: Option<ComparisonCounts>,
    /// The tests on which `estimate` and `lower_bound` are based.
    pub sample: OutcomeCounts,
    pub estimate: Option<f64>,
    pub confidence: f64,
    /// `None` unless the tests are an unweighted random sample of the profile.
    pub lower_bound: Option<f64>,
    pub bound_method: Option<BoundMethod>,
    /// The lower bound if every inconclusive or missing test failed. `None` if there are no such
    /// tests.
    pub worst_case_bound: Option<f64>,
    /// `Some` if `estimate` comes from tests that were drawn under other profiles.
    pub weighted: Option<WeightedEstimate>,
    pub target: Option<TargetStatus>,
    pub steps_between_failures: Option<f64>,
    #[serde(flatten)]
    pub usage: UsageMetrics,
    /// Explanations of the excluded results and the unavailable metrics.
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct OutcomeCounts {
    pub tests: u64,
    pub failures: u64,
}

/// The details of an estimate by importance sampling.
#[derive(Clone, Debug, Serialize)]
pub struct WeightedEstimate {
    pub profiles: Vec<String>,
    /// `None` if no test failed, because the variance cannot be estimated then.
    pub standard_error: Option<f64>,
    /// The effective sample size: about how many tests under the profile itself are as informative.
    pub effective_tests: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct TargetStatus {
    pub reliability: f64,
    /// Whether the target is met when every inconclusive test counts as a failure.
    pub met: bool,
    /// The number of additional random tests that must pass. `None` if no number suffices, because
    /// the sample is biased or incomplete.
    pub tests_needed: Option<u64>,
}

/// The metrics that weight the results of each transition by its use under the profile.
#[derive(Clone, Debug, Default, Serialize)]
pub struct UsageMetrics {
    /// `false` if the use of the transitions was simulated.
    pub exact: bool,
    pub single_use: Option<f64>,
    /// The first-order approximation of the standard deviation of `single_use`.
    pub single_use_deviation: Option<f64>,
    /// The Kullback–Leibler divergence, in bits. `None` if it is infinite: if `untested_arcs` is
    /// not 0.
    pub kullback: Option<f64>,
    pub untested_arcs: usize,
    /// The divergence with `epsilon` as the frequency of each untested edge.
    pub kullback_perturbed: Option<f64>,
    pub epsilon: f64,
    /// Sorted by descending cost.
    pub costliest: Vec<TransitionCost>,
}

#[derive(Clone, Debug, Serialize)]
pub struct TransitionCost {
    #[serde(serialize_with = "serialize_transition_id")]
    pub transition: TransitionId,
    pub name: String,
    pub successes: u64,
    pub failures: u64,
    pub reliability: f64,
    /// The first-order gain in `single_use` if this transition never failed.
    pub cost: f64,
}

impl Default for ReliabilityOptions {
    fn default() -> ReliabilityOptions {
        ReliabilityOptions { confidence: 0.95, target: None, prior: (1.0, 1.0) }
    }
}

/// Assesses the reliability under the profile of `generator`. Fails if the results belong to
/// another model, or to other profiles from which no sound estimate can be made.
pub fn assess_reliability<'a>(
    generator: &Generator,
    results: impl Iterator<Item = (ResultLocation<'a>, ResultLine)>,
    options: &ReliabilityOptions,
) -> Result<ReliabilityReport, Diagnostic> {
    Evidence::collect(generator, results, &mut |_, _, _, _| {})?.assess(generator, options)
}

impl Evidence {
    /// `generator` must be the one that `self` was collected with.
    pub fn assess(
        &self,
        generator: &Generator,
        options: &ReliabilityOptions,
    ) -> Result<ReliabilityReport, Diagnostic> {
        let totals = self.count_outcomes(|_| true);
        let mut report = ReliabilityReport {
            profile: generator.profile.name.clone(),
            totals,
            inconclusive: self.count_tests(|test| test.verdict == Verdict::Inconclusive),
            duplicates: self.duplicate_count,
            obsolete: self.obsolete.tests,
            compared: self.sum_comparisons(),
            confidence: options.confidence,
            steps_between_failures: compute_steps_between_failures(self, totals),
            ..ReliabilityReport::default()
        };
        let sample = Sample::from_evidence(self, 0);
        if sample.is_absent() {
            importance_sampling::estimate_by_importance_sampling(generator, self, &mut report)?;
        } else {
            report.add_sample_estimates(&sample, options.target);
        }
        let is_weighted = report.weighted.is_some();
        report.notes.extend(notes::describe_exclusions(self, &sample, is_weighted));
        report.target = options.target.map(|target| report.decide_target(target, &sample));
        report.add_usage_metrics(generator, self, options.prior);
        Ok(report)
    }

    /// Returns `None` unless every conclusive result records its comparisons. Results files in
    /// format version 1 record none.
    fn sum_comparisons(&self) -> Option<ComparisonCounts> {
        let mut total = ComparisonCounts::default();
        for test in self.tests().filter(|test| test.step_count > 0) {
            total.add(test.compared?);
        }
        Some(total)
    }
}

impl ReliabilityReport {
    fn add_usage_metrics(&mut self, generator: &Generator, evidence: &Evidence, prior: (f64, f64)) {
        const METRICS_UNAVAILABLE: &str = "no single-use reliability or discriminant";
        let is_typical = usage::build_typical_input_filter(generator.model, evidence);
        let atypical = evidence.count_outcomes(|test| !is_typical(test));
        if atypical.tests > 0 {
            let prefix = if atypical.tests == self.totals.tests {
                METRICS_UNAVAILABLE
            } else {
                "no part of single-use reliability or the discriminant"
            };
            self.notes.push(format!(
                "{prefix}: {} ({} failed) whose input classes were not drawn as under `{}`",
                pluralize(atypical.tests, "test"),
                format_thousands(atypical.failures),
                self.profile
            ));
            if atypical.tests == self.totals.tests {
                return;
            }
        }
        match usage::compute_usage_metrics(
            generator,
            evidence.tests().filter(|test| is_typical(test)),
            prior,
        ) {
            Ok(usage) => self.usage = usage,
            Err(error) => self
                .notes
                .push(format!("{METRICS_UNAVAILABLE}: {}; see `mtl analyze`", error.message)),
        }
    }

    fn add_sample_estimates(&mut self, sample: &Sample, target: Option<f64>) {
        let counts = sample.count_verdicts();
        self.sample = counts.to_outcomes();
        (self.missing, self.empty) = (counts.missing, counts.empty);
        let OutcomeCounts { tests: test_count, failures: failure_count } = self.sample;
        self.estimate = (test_count > 0 && !sample.is_biased())
            .then(|| 1.0 - failure_count as f64 / test_count as f64);
        let mut defects = sample.list_defects();
        if test_count == 0 && counts.empty > 0 {
            defects.push("no test sent the system an event".into());
        }
        self.notes.extend(defects.iter().map(|defect| format!("no exact bound: {defect}")));
        if (1..=MAX_UNKNOWN_TESTS).contains(&counts.count_unknown())
            && sample.allows_worst_case_bound()
        {
            let worst_case = sample.build_decision(VerdictCounts::to_worst_case, self.confidence);
            self.worst_case_bound = Some(worst_case.compute_lower_bound(target));
        }
        if !defects.is_empty() {
            return;
        }
        let decision = sample.build_decision(VerdictCounts::to_outcomes, self.confidence);
        self.lower_bound = Some(decision.compute_lower_bound(target));
        self.bound_method = Some(decision.select_method());
        if counts.inconclusive > 0 {
            self.notes.push(format!(
                "the bound leaves out {}; it holds only if the system had no part in that, so a target is checked against the worst-case bound",
                pluralize(counts.inconclusive, "inconclusive test")
            ));
        }
        if counts.missing > 0 {
            self.notes.push(format!(
                "the bound leaves out {}, of absent shards or truncated lines; it holds only if the system had no part in that, so no target is met",
                pluralize(counts.missing, "missing test")
            ));
        }
    }

    fn decide_target(&self, reliability: f64, sample: &Sample) -> TargetStatus {
        let tests_needed = if sample.is_biased() || sample.is_incomplete() {
            None
        } else if sample.allows_worst_case_bound() {
            let worst_case = sample.build_decision(VerdictCounts::to_worst_case, self.confidence);
            worst_case.count_tests_needed(reliability)
        } else {
            // There is no campaign yet, and tests that a goal selected count only if one of them
            // failed.
            let OutcomeCounts { tests: test_count, failures: failure_count } =
                sample.count_verdicts().to_worst_case();
            let count_needed =
                |failure_count| count_required_trials(failure_count, reliability, self.confidence);
            Some(count_needed(0).max(count_needed(failure_count).saturating_sub(test_count)))
        };
        TargetStatus { reliability, met: tests_needed == Some(0), tests_needed }
    }
}

/// In the testing chain, a failure counts as a step, and so does the edge from `End` to `Invoke`.
fn compute_steps_between_failures(evidence: &Evidence, totals: OutcomeCounts) -> Option<f64> {
    let step_count: u64 = evidence.tests().map(|test| test.step_count).sum();
    (totals.failures > 0)
        .then(|| (step_count + totals.tests + totals.failures) as f64 / totals.failures as f64)
}

fn serialize_transition_id<S: serde::Serializer>(
    id: &TransitionId,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.serialize_u32(id.0)
}
