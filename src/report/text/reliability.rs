//! Formats a reliability report as plain text.

use super::{build_header_rows, format_number, format_percent, format_table};
use crate::analyze::reliability::{BoundMethod, ReliabilityReport, TargetStatus, UsageMetrics};
use crate::text::{format_name_list, format_thousands, pluralize};

pub fn format_reliability(report: &ReliabilityReport) -> String {
    let mut text = format!(
        "{}, {} failed",
        pluralize(report.totals.tests, "test"),
        format_thousands(report.totals.failures)
    );
    if report.inconclusive > 0 {
        text += &format!("; {} more inconclusive", format_thousands(report.inconclusive));
    }
    if report.duplicates > 0 {
        text += &format!("; {} left out", pluralize(report.duplicates, "repeat"));
    }
    text += &format!("\n\nunder the profile {}\n", report.profile);
    for (name, value) in list_reliability_metrics(report) {
        text += &format!("  {name:<24}{value}\n");
    }
    if !report.usage.costliest.is_empty() {
        text += &format!("\n{}", format_cost_table(&report.usage));
    }
    if !report.notes.is_empty() {
        text.push('\n');
    }
    text.extend(report.notes.iter().map(|note| format!("note: {note}\n")));
    text
}

/// Returns the name and the formatted value of each metric that `report` has.
pub fn list_reliability_metrics(
    report: &ReliabilityReport,
) -> impl Iterator<Item = (&'static str, String)> {
    let rows = list_sample_metrics(report).into_iter().chain(list_usage_metrics(&report.usage));
    rows.filter_map(|(name, value)| Some((name, value?)))
}

/// Formats `probability`, rounded down, with six decimals, or up to 12 if they are needed to show
/// its difference from 1. A probability of 1 is formatted as `1`.
pub fn format_probability(probability: f64) -> String {
    let decimals = (2.0 - libm::floor(libm::log10(1.0 - probability))).clamp(6.0, 12.0);
    let scale = libm::exp10(decimals);
    match probability {
        1.0.. => "1".into(),
        _ => format!("{:.*}", decimals as usize, libm::floor(probability * scale + 1e-4) / scale),
    }
}

/// Returns a clause such as `0.99 is met`. If `target` is not met, the clause gives the reason.
pub fn format_target(target: &TargetStatus) -> String {
    let status = match target.tests_needed {
        Some(0) => "is met".into(),
        Some(test_count) => format!(
            "is not met: it needs {} to pass",
            pluralize(test_count, "more random test")
        ),
        None => "is not met: the sample is incomplete or biased, and more tests cannot help; see the notes".into(),
    };
    format!("{} {status}", target.reliability)
}

/// The name of each metric, and its formatted value if it is available.
type MetricRows = Vec<(&'static str, Option<String>)>;

fn list_sample_metrics(report: &ReliabilityReport) -> MetricRows {
    let (confidence, sample) =
        (format_percent(report.confidence), pluralize(report.sample.tests, "random test"));
    let estimate = report.estimate.map(|estimate| match &report.weighted {
        None => format!("{}, from {sample}", format_probability(estimate)),
        Some(weighted) => format!(
            "{}, standard error {}, from {sample} of {}, weighted (effective sample size {})",
            format_probability(estimate),
            weighted.standard_error.map_or("unknown".into(), format_number),
            format_name_list(&weighted.profiles, "and"),
            format_number(weighted.effective_tests),
        ),
    });
    let method = match report.bound_method {
        Some(BoundMethod::AnytimeValid) => " (anytime-valid)",
        _ => "",
    };
    let bound = report.lower_bound.map(|bound| {
        format!("{}, with {confidence} confidence{method}", format_probability(bound))
    });
    let empty = (report.empty > 0).then(|| {
        format!("{}, which sent no event and are not in the sample", format_thousands(report.empty))
    });
    let worst_case = report.worst_case_bound.map(|bound| {
        format!("{}, if every inconclusive or missing test failed", format_probability(bound))
    });
    let target = report.target.as_ref().map(format_target);
    let unavailable = || Some("none: see the notes".into());
    vec![
        ("reliability", estimate.or_else(unavailable)),
        ("lower bound", bound.or_else(unavailable)),
        ("worst-case bound", worst_case),
        ("target", target),
        ("compared", report.compared.map(|counts| counts.to_string())),
        ("empty tests", empty),
        ("steps between failures", report.steps_between_failures.map(format_number)),
    ]
}

fn list_usage_metrics(usage: &UsageMetrics) -> MetricRows {
    let method = if usage.exact { "" } else { " (use is simulated)" };
    let deviation = format_number(usage.single_use_deviation);
    let single_use = usage
        .single_use
        .map(|mean| format!("{}, deviation {deviation}{method}", format_probability(mean)));
    let kullback = usage.kullback_perturbed.map(|bits| match usage.untested_arcs {
        0 => format!("{} bits{method}", format_number(bits)),
        edge_count => format!(
            "infinite, with {} untested; {} bits with epsilon {:e}{method}",
            pluralize(edge_count, "arc"),
            format_number(bits),
            usage.epsilon
        ),
    });
    vec![("single-use reliability", single_use), ("Kullback discriminant", kullback)]
}

fn format_cost_table(usage: &UsageMetrics) -> String {
    let mut rows =
        build_header_rows(&["costliest transitions", "passed", "failed", "reliability", "cost"]);
    rows.extend(usage.costliest.iter().map(|entry| {
        vec![
            entry.name.clone(),
            format_thousands(entry.successes),
            format_thousands(entry.failures),
            format_probability(entry.reliability),
            format_number(entry.cost),
        ]
    }));
    format_table(&rows)
}
