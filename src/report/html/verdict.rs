//! The first section of the report: the overall verdict, and the warnings that qualify it.

use super::{HtmlReport, ModelAnalysis, ResultStatus, format_diagnostic};
use crate::analyze::reliability::ReliabilityReport;
use crate::coverage::{CoverageItem, CoverageKind};
use crate::report::label::sanitize_label;
use crate::report::text::{format_percent, format_probability, format_target};
use crate::text::{format_thousands, pluralize};
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct VerdictSection {
    status: Status,
    headline: String,
    summary: String,
    /// The warnings that qualify the headline.
    warnings: Vec<String>,
    /// Key metrics as `(value, label)`.
    metrics: Vec<(String, String)>,
}

/// Ordered from worst to best. The serialized name is a CSS class.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Status {
    Fail,
    /// Inconclusive, incomplete, or qualified by a warning.
    Warning,
    /// The tests were not run.
    Neutral,
    Pass,
}

pub(super) fn build_verdict_section(
    report: &HtmlReport,
    analysis: &ModelAnalysis,
) -> VerdictSection {
    let (status, headline) = build_headline(report);
    let (summary, warnings, metrics) = match &report.result_status {
        ResultStatus::Invalid(error) => (format_diagnostic(error), Vec::new(), Vec::new()),
        _ => (
            describe_reliability(report),
            collect_warnings(report, analysis),
            build_coverage_metrics(report),
        ),
    };
    VerdictSection {
        // A report with warnings is never shown as passed.
        status: match status {
            Status::Pass if !warnings.is_empty() => Status::Warning,
            _ => status,
        },
        headline,
        summary,
        warnings,
        metrics,
    }
}

pub(super) fn build_headline(report: &HtmlReport) -> (Status, String) {
    let coverage_index = &report.coverage_index;
    let total_tests = pluralize(coverage_index.totals.test_count, "test");
    let format_fraction =
        |test_count: u64| format!("{} of {total_tests}", format_thousands(test_count));
    match &report.result_status {
        ResultStatus::Invalid(_) => (Status::Fail, "No verdict: the results cannot be used".into()),
        ResultStatus::NotExecuted(_) => {
            (Status::Neutral, format!("No verdict: {total_tests} generated, not run"))
        }
        _ if coverage_index.totals.failed_count > 0 => {
            (Status::Fail, format_fraction(coverage_index.totals.failed_count) + " failed")
        }
        _ if coverage_index.inconclusive_count > 0 => {
            (Status::Warning, format_fraction(coverage_index.inconclusive_count) + " inconclusive")
        }
        _ if let Some(missing_count @ 1..) =
            get_reliability(report).map(|reliability| reliability.missing) =>
        {
            let (passed, missing) = (
                pluralize(coverage_index.totals.passed_count, "test"),
                format_thousands(missing_count),
            );
            (Status::Warning, format!("Incomplete: {passed} passed, {missing} missing"))
        }
        _ => (Status::Pass, format_fraction(coverage_index.totals.passed_count) + " passed"),
    }
}

fn get_reliability<'a>(report: &'a HtmlReport) -> Option<&'a ReliabilityReport> {
    match &report.result_status {
        ResultStatus::Executed(reliability) => reliability.as_ref().as_ref().ok(),
        _ => None,
    }
}

fn describe_reliability(report: &HtmlReport) -> String {
    let profile = sanitize_label(&report.generator.profile.name);
    let reliability_phrase =
        format!("the probability that one use under the profile “{profile}” has no failure");
    let metrics = get_reliability(report)
        .map(|reliability| (reliability.lower_bound, reliability.estimate, reliability.confidence));
    match metrics {
        _ if !report.has_results() => {
            "This page shows what the tests would cover. It says nothing about the system.".into()
        }
        Some((Some(bound), _, confidence)) => {
            let (confidence, bound) = (format_percent(confidence), format_probability(bound));
            format!("With {confidence} confidence, {reliability_phrase} is at least {bound}.")
        }
        Some((None, Some(estimate), _)) => format!(
            "These results put {reliability_phrase} at about {}, but give no bound on it.",
            format_probability(estimate)
        ),
        _ => format!("These results do not determine {reliability_phrase}."),
    }
}

fn collect_warnings(report: &HtmlReport, analysis: &ModelAnalysis) -> Vec<String> {
    let (coverage_index, model) = (&report.coverage_index, report.generator.model);
    let mut warnings = Vec::new();
    if let ResultStatus::NotExecuted(Some(goal)) = &report.result_status {
        warnings.push(format!("The goal “{goal}” is not met."));
    }
    if let Some(reliability) = get_reliability(report) {
        let unmet_targets = reliability.target.iter().filter(|assessment| !assessment.met);
        warnings.extend(
            unmet_targets.map(|assessment| format!("The target of {}.", format_target(assessment))),
        );
        let zero_comparisons = reliability.compared.filter(|counts| counts.is_zero());
        warnings.extend(zero_comparisons.map(|counts| format!("The tests compared {counts}.")));
        warnings.extend(reliability.notes.iter().map(|note| format_as_sentence(note)));
    }
    warnings.extend(report.results_error().map(|error| format_as_sentence(&error.message)));
    if coverage_index.inconclusive_count > 0 && coverage_index.totals.failed_count > 0 {
        warnings.push(format!(
            "Also inconclusive: {}.",
            pluralize(coverage_index.inconclusive_count, "test")
        ));
    }
    let failed_requirements = model
        .requirement_ids()
        .filter(|&id| coverage_index.get(CoverageItem::Requirement(id)).failed_count > 0);
    if let failed_count @ 1.. = failed_requirements.count() {
        warnings.push(format!("{} failed.", pluralize(failed_count, "requirement")));
    }
    let kinds =
        [(CoverageKind::Transitions, "transition"), (CoverageKind::Requirements, "requirement")];
    let uncovered_counts = Vec::from_iter(kinds.into_iter().filter_map(|(kind, noun)| {
        let missing_count =
            coverage_index.coverage.total_count(kind) - coverage_index.coverage.covered_count(kind);
        (missing_count > 0).then(|| pluralize(missing_count, noun))
    }));
    if !uncovered_counts.is_empty() {
        warnings.push(format!("Not covered: {}.", uncovered_counts.join(" and ")));
    }
    let rows = analysis.comparison.iter().flatten().flat_map(|comparison| &comparison.rows);
    let mut runtime_errors = rows.filter_map(|row| Some(&*row.failure.as_ref()?.1.diagnostic));
    if let Some(error) = analysis.statistics.as_ref().err().or(runtime_errors.next()) {
        warnings.push(format!("The model has an error: {}.", error.message));
    }
    warnings.iter().map(|warning| sanitize_label(warning)).collect()
}

fn build_coverage_metrics(report: &HtmlReport) -> Vec<(String, String)> {
    let coverage = &report.coverage_index.coverage;
    let kinds =
        [CoverageKind::Transitions, CoverageKind::States, CoverageKind::Requirements].into_iter();
    let metrics = kinds.filter(|&kind| coverage.total_count(kind) > 0).map(|kind| {
        let (covered, total) = (coverage.covered_count(kind), coverage.total_count(kind));
        let fraction = format!("{} / {}", format_thousands(covered), format_thousands(total));
        (fraction, format!("{} covered", kind.name()))
    });
    metrics.collect()
}

pub(super) fn format_as_sentence(text: &str) -> String {
    let mut characters = text.chars();
    let first = characters.next().into_iter().flat_map(char::to_uppercase);
    first.chain(characters).chain(['.']).collect()
}
