//! The traceability table: each requirement with the tests that cover it and their verdicts.

use super::HtmlReport;
use super::coverage_index::{TestCounts, TestReference};
use super::verdict::Status;
use crate::coverage::CoverageItem;
use crate::report::label::sanitize_label;
use crate::text::{format_thousands, pluralize};
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct RequirementsTable {
    rows: Vec<Row>,
    note: Option<String>,
}

#[derive(Serialize)]
struct Row {
    name: String,
    status: Status,
    verdict: &'static str,
    /// The number of covering tests and, if there are results, how many of those passed, failed at
    /// this requirement, and failed elsewhere.
    counts: Vec<String>,
    tests: Vec<TestLink>,
    /// A suffix such as " and 3 more" if `tests` is truncated.
    omission_suffix: String,
}

#[derive(Serialize)]
struct TestLink {
    name: String,
    listed_index: Option<usize>,
}

const MAX_ROWS: usize = 3_000;

/// Builds the table, sorted with the worst status first.
pub(super) fn build_requirements_table(report: &HtmlReport) -> RequirementsTable {
    let model = report.generator.model;
    let counts = |id| report.coverage_index.get(CoverageItem::Requirement(id));
    let mut ids: Vec<_> = model.requirement_ids().collect();
    ids.sort_by_key(|&id| classify_requirement(counts(id), report.has_results()));
    let rows = ids.iter().take(MAX_ROWS).map(|&id| build_row(&model[id], counts(id), report));
    RequirementsTable {
        rows: rows.collect(),
        note: (ids.len() > MAX_ROWS).then(|| {
            let (listed_count, total) =
                (format_thousands(MAX_ROWS), pluralize(ids.len(), "requirement"));
            format!("Only the {listed_count} with the worst verdicts are listed, of {total}.")
        }),
    }
}

fn classify_requirement(counts: &TestCounts, has_results: bool) -> (Status, &'static str) {
    match counts {
        TestCounts { failed_count: 1.., .. } => (Status::Fail, "failed"),
        TestCounts { test_count: 0, .. } => (Status::Warning, "not covered"),
        _ if !has_results => (Status::Neutral, "covered, not run"),
        _ if counts.passed_count < counts.test_count => (Status::Warning, "in a failed test"),
        _ => (Status::Pass, "passed"),
    }
}

fn build_row(name: &str, counts: &TestCounts, report: &HtmlReport) -> Row {
    let (status, verdict) = classify_requirement(counts, report.has_results());
    let mut test_counts = vec![counts.test_count];
    if report.has_results() {
        let failed_elsewhere_count = counts.test_count - counts.passed_count - counts.failed_count;
        test_counts.extend([counts.passed_count, counts.failed_count, failed_elsewhere_count]);
    }
    let to_link = |reference: &TestReference| TestLink {
        name: reference.id.to_string(),
        listed_index: reference.listed_index,
    };
    Row {
        name: sanitize_label(name),
        status,
        verdict,
        counts: test_counts.into_iter().map(format_thousands).collect(),
        tests: counts.test_references.iter().map(to_link).collect(),
        omission_suffix: match counts.test_count - counts.test_references.len() as u64 {
            0 => String::new(),
            omitted_count => format!(" and {} more", format_thousands(omitted_count)),
        },
    }
}
