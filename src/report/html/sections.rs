//! Builds the report sections that consist of text, metrics and tables.

use super::verdict::format_as_sentence;
use super::{
    COVERAGE_CURVE_RUNS, HtmlReport, MAX_DIAGRAM_ELEMENTS, ModelAnalysis, ResultStatus,
    format_diagnostic,
};
use crate::analyze::compare::CoverageLevel;
use crate::analyze::statistics::{ItemStatistics, Statistics};
use crate::coverage::{CoverageItem, CoverageKind};
use crate::ir::*;
use crate::report::label::sanitize_label;
use crate::report::text;
use crate::report::text::{format_estimate, format_number, format_percent, format_probability};
use crate::text::format_thousands;
use serde::Serialize;

#[derive(Default, Serialize)]
pub(super) struct Section {
    badge: &'static str,
    introduction: String,
    /// An `<svg>` element.
    chart: String,
    metrics: Vec<(&'static str, String)>,
    notes: Vec<String>,
    tables: Vec<Table>,
}

#[derive(Serialize)]
struct Table {
    caption: String,
    headings: &'static [&'static str],
    rows: Vec<Row>,
}

/// A table row. Its name links to `transition` or to the listed `test`, if either is set.
#[derive(Serialize)]
struct Row {
    name: String,
    transition: Option<u32>,
    test: Option<usize>,
    cells: Vec<String>,
}

/// The maximum number of rows in the tables of failed and of uncovered transitions.
const MAX_TABLE_ROWS: usize = 200;
const MAX_RANKING_ROWS: usize = 10;

pub(super) fn build_failures_section(report: &HtmlReport) -> Option<Section> {
    let model = report.generator.model;
    let counts = |id| report.coverage_index.get(CoverageItem::Transition(id));
    let mut failed_transitions: Vec<_> =
        model.transition_ids().filter(|&id| counts(id).failed_count > 0).collect();
    failed_transitions.sort_by_key(|&id| std::cmp::Reverse(counts(id).failed_count));
    let rows = failed_transitions.iter().filter_map(|&id| {
        let (test, failure_message) = counts(id).first_failure.as_ref()?;
        let failed_fraction = format!(
            "{} of {}",
            format_thousands(counts(id).failed_count),
            format_thousands(counts(id).test_count)
        );
        let cells = [failed_fraction, format!("test {}: {failure_message}", test.id)];
        Some(Row { test: test.listed_index, ..Row::new(&report.format_transition_name(id), cells) })
    });
    let caption = format!(
        "Where tests failed{}",
        format_truncation_note(MAX_TABLE_ROWS, failed_transitions.len())
    );
    let headings = &["transition", "tests that failed there", "for example"];
    (!failed_transitions.is_empty()).then(|| Section {
        tables: vec![Table::new(caption, headings, rows.take(MAX_TABLE_ROWS))],
        ..Section::default()
    })
}

pub(super) fn build_reliability_section(report: &HtmlReport) -> Option<Section> {
    let ResultStatus::Executed(reliability) = &report.result_status else {
        return None;
    };
    let reliability = match &**reliability {
        Ok(reliability) => reliability,
        Err(error) => return Some(Section::unavailable(format_diagnostic(error))),
    };
    let cost_rows = reliability.usage.costliest.iter().map(|transition_cost| {
        let (passed_count, failed_count) = (
            format_thousands(transition_cost.successes),
            format_thousands(transition_cost.failures),
        );
        let cells = [
            passed_count,
            failed_count,
            format_probability(transition_cost.reliability),
            format_number(transition_cost.cost),
        ];
        Row::from_transition(report, transition_cost.transition, cells)
    });
    let headings = &["transition", "passed", "failed", "reliability", "cost"];
    let metrics = text::list_reliability_metrics(reliability)
        .map(|(name, value)| (name, sanitize_label(&value)));
    Some(Section {
        introduction:
            "Reliability is the probability that one use, drawn from the profile, has no failure. The \
               lower bound, where there is one, is exact. Single-use reliability rests on a \
               prior for each transition, and the Kullback discriminant measures how unlike real use \
               the tests were."
                .to_owned(),
        metrics: metrics.collect(),
        notes: reliability
            .notes
            .iter()
            .map(|note| sanitize_label(&format_as_sentence(note)))
            .collect(),
        tables: vec![Table::new("Transitions that reduce single-use reliability most", headings, cost_rows)],
        ..Section::default()
    })
}

pub(super) fn build_coverage_section(report: &HtmlReport, analysis: &ModelAnalysis) -> Section {
    let (model, coverage) = (report.generator.model, &report.coverage_index.coverage);
    let metrics =
        CoverageKind::ALL.into_iter().filter(|&kind| coverage.total_count(kind) > 0).map(|kind| {
            let (covered, total) = (coverage.covered_count(kind), coverage.total_count(kind));
            (
                kind.plural_noun(),
                format!("{} of {}", format_thousands(covered), format_thousands(total)),
            )
        });
    let default_statistics = ItemStatistics::default();
    let statistics = analysis.statistics.as_ref();
    let uncovered = model
        .transition_ids()
        .filter(|&id| !coverage.contains(CoverageItem::Transition(id)))
        .map(|id| {
            (
                id,
                statistics
                    .map_or(&default_statistics, |statistics| &statistics.transitions[id.index()]),
            )
        });
    let uncovered = sort_by_usage(uncovered);
    let caption = format!(
        "Not covered, the most used first{}",
        format_truncation_note(MAX_TABLE_ROWS, uncovered.len())
    );
    Section {
        introduction: if report.has_results() { "A failed test covers nothing after its failure, and an inconclusive one nothing at all." } else { "" }
        .to_owned(),
        metrics: metrics.collect(),
        tables: vec![build_usage_table(report, caption, uncovered.iter().take(MAX_TABLE_ROWS))],
        ..Section::default()
    }
}

pub(super) fn build_curves_section(analysis: &ModelAnalysis) -> Section {
    let comparison = match &analysis.comparison {
        Some(Ok(comparison)) => comparison,
        Some(Err(error)) => return Section::unavailable(format_diagnostic(error)),
        None => {
            return Section::unavailable(format!(
                "The curves are left out for a model of more than {} transitions or states. \
                 `mtl compare --svg` draws them.",
                format_thousands(MAX_DIAGRAM_ELEMENTS)
            ));
        }
    };
    let successful_rows = comparison.rows.iter().filter(|row| row.failure.is_none());
    let rows = successful_rows.map(|row| {
        let levels = row.transitions.levels.iter().map(CoverageLevel::to_string);
        Row::new(&row.name, levels.chain([format_number(row.mean_length)]))
    });
    let headings = &["profile or strategy", "80%", "95%", "100%", "steps per test"];
    Section {
        introduction: format!(
            "Steps that newly generated tests need to cover the model: means of up to {COVERAGE_CURVE_RUNS} runs. {}",
            sanitize_label(&comparison.list_recommendations().join(" "))
        ),
        chart: comparison.to_svg(),
        notes: comparison.list_warnings().iter().map(|warning| sanitize_label(warning)).collect(),
        tables: vec![Table::new("Steps (and tests) to cover the transitions", headings, rows)],
        ..Section::default()
    }
}

pub(super) fn build_statistics_section(report: &HtmlReport, analysis: &ModelAnalysis) -> Section {
    let (model, profile) = (report.generator.model, report.generator.profile);
    let statistics = match &analysis.statistics {
        Ok(statistics) => statistics,
        Err(error) => return Section::unavailable(format_diagnostic(error)),
    };
    let Statistics { length, entropy, .. } = statistics;
    let ranked = sort_by_usage(model.transition_ids().zip(&statistics.transitions));
    let rankings = if ranked.len() > 2 * MAX_RANKING_ROWS {
        vec![
            build_usage_table(report, "The most used", ranked.iter().take(MAX_RANKING_ROWS)),
            build_usage_table(report, "The least used", ranked.iter().rev().take(MAX_RANKING_ROWS)),
        ]
    } else {
        vec![build_usage_table(report, "The use of each transition", ranked.iter())]
    };
    let test_count_rows = statistics.tests_for_coverage.iter().map(|tests_for_coverage| {
        Row::new(
            &format_percent(tests_for_coverage.coverage),
            [tests_for_coverage.states, tests_for_coverage.transitions].map(format_number),
        )
    });
    let headings = &["coverage", "of states", "of transitions"];
    let test_count_table =
        Table::new("Random tests needed for an expected coverage", headings, test_count_rows);
    let (mean, variance) =
        (format_estimate(length.mean, length.interval), format_number(length.variance));
    let entropy_bits = format_estimate(entropy.trajectory, entropy.trajectory_interval);
    let estimation = statistics.estimation.iter().map(text::format_estimation);
    Section {
        badge: if statistics.is_exact() { "exact" } else { "estimated" },
        introduction: format!(
            "Statistics of random tests under the profile “{}”.",
            sanitize_label(&profile.name)
        ),
        metrics: vec![
            ("test length", format!("{mean} steps, variance {variance}")),
            (
                "entropy",
                format!(
                    "{entropy_bits} bits per test, {} bits per step",
                    format_number(entropy.source)
                ),
            ),
        ],
        notes: estimation.map(|text| format_as_sentence(&text)).collect(),
        tables: rankings.into_iter().chain([test_count_table]).collect(),
        ..Section::default()
    }
}

type TransitionUsage<'a> = (TransitionId, &'a ItemStatistics);

/// Sorts `transitions` by their mean number of visits, descending.
fn sort_by_usage<'a>(
    transitions: impl Iterator<Item = TransitionUsage<'a>>,
) -> Vec<TransitionUsage<'a>> {
    let visits =
        |(_, item_statistics): &TransitionUsage| item_statistics.visits.mean.unwrap_or(0.0);
    let mut ranked: Vec<TransitionUsage> = transitions.collect();
    ranked.sort_by(|left, right| visits(right).total_cmp(&visits(left)));
    ranked
}

fn build_usage_table<'a>(
    report: &HtmlReport,
    caption: impl Into<String>,
    transitions: impl Iterator<Item = &'a TransitionUsage<'a>>,
) -> Table {
    let rows = transitions.map(|&(id, item_statistics)| {
        let visits = format_estimate(item_statistics.visits.mean, item_statistics.visits.interval);
        Row::from_transition(
            report,
            id,
            [
                visits,
                format_estimate(item_statistics.probability, item_statistics.probability_interval),
            ],
        )
    });
    Table::new(caption, &["transition", "visits per test", "probability per test"], rows)
}

fn format_truncation_note(max_rows: usize, row_count: usize) -> String {
    if row_count > max_rows {
        format!(" (the first {max_rows} of {})", format_thousands(row_count))
    } else {
        String::new()
    }
}

impl Section {
    /// Creates a section that only states why its content is missing.
    fn unavailable(reason: String) -> Section {
        Section { notes: vec![reason], ..Section::default() }
    }
}

impl Table {
    fn new(
        caption: impl Into<String>,
        headings: &'static [&'static str],
        rows: impl Iterator<Item = Row>,
    ) -> Table {
        Table { caption: caption.into(), headings, rows: rows.collect() }
    }
}

impl Row {
    fn new(name: &str, cells: impl IntoIterator<Item = String>) -> Row {
        Row {
            name: sanitize_label(name),
            transition: None,
            test: None,
            cells: cells.into_iter().collect(),
        }
    }

    fn from_transition<const N: usize>(
        report: &HtmlReport,
        id: TransitionId,
        cells: [String; N],
    ) -> Row {
        Row {
            transition: report.is_within_diagram_limit().then_some(id.0),
            ..Row::new(&report.format_transition_name(id), cells)
        }
    }
}
