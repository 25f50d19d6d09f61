//! Formats the Markov statistics of a model as plain text.

use super::{build_header_rows, format_number, format_percent, format_table};
use crate::analyze::format_branch_name;
use crate::analyze::statistics::{
    ConfidenceInterval, Estimation, EstimationCause, ItemStatistics, Statistics,
};
use crate::diagnostic::options::ALL_OPTION;
use crate::ir::*;
use crate::text::{format_thousands, pluralize};

/// Formats `statistics` as tables. A table with more than `max_rows` items lists only the least
/// visited ones.
pub fn format_statistics(
    model: &Model,
    profile: &Profile,
    statistics: &Statistics,
    max_rows: usize,
) -> String {
    let Statistics { length, entropy, .. } = statistics;
    let method = statistics.estimation.as_ref().map_or("exact".into(), format_estimation);
    let mut coverage_rows =
        build_header_rows(&["to expect coverage of", "tests for states", "tests for transitions"]);
    coverage_rows.extend(statistics.tests_for_coverage.iter().map(|row| {
        vec![
            format_percent(row.coverage),
            format_number(row.states),
            format_number(row.transitions),
        ]
    }));
    let sections = [
        format!("{} under the profile {}: {method}\n", model.name.escape_debug(), profile.name),
        format!(
            "test length  {} steps, variance {}\nentropy      {} bits a test, {} bits a step\n",
            format_estimate(length.mean, length.interval),
            format_number(length.variance),
            format_estimate(entropy.trajectory, entropy.trajectory_interval),
            format_number(entropy.source),
        ),
        format_table(&coverage_rows),
        format_item_table("state", &statistics.states, max_rows, |index| {
            model.state_name(Id::from_index(index))
        }),
        format_item_table("transition", &statistics.transitions, max_rows, |index| {
            format_branch_name(model, Id::from_index(index))
        }),
        format_item_table("event", &statistics.events, max_rows, |index| {
            model.events[index].to_string()
        }),
    ];
    sections.join("\n").trim_end().to_owned() + "\n"
}

/// Describes which statistics are estimated, and why.
pub fn format_estimation(estimation: &Estimation) -> String {
    let simulated =
        format!("{} (seed {})", pluralize(estimation.tests, "simulated test"), estimation.seed);
    let partial_prefix = format!(
        "the means are exact, but the other statistics of {}",
        pluralize(estimation.items, "row")
    );
    let mut text = match estimation.cause {
        EstimationCause::Requested => format!("estimated from {simulated}"),
        EstimationCause::TooManyConfigurations => {
            format!("estimated from {simulated}, as there are too many configurations to enumerate")
        }
        EstimationCause::Unsolved => {
            format!("estimated from {simulated}, as the chain could not be solved accurately")
        }
        EstimationCause::TooMuchWork if estimation.tests == 0 => {
            return format!(
                "{partial_prefix} are unknown: the chain is too dense, and its tests too long to simulate"
            );
        }
        EstimationCause::TooMuchWork => format!("{partial_prefix} are estimated from {simulated}"),
    };
    if estimation.cut > 0 {
        let (truncated, limit) =
            (format_thousands(estimation.cut), pluralize(estimation.max_steps, "step"));
        text +=
            &format!("; {truncated} had not ended after {limit}, so only lower bounds are known");
    } else if estimation.unsampled > 0 {
        let rare_branches = pluralize(estimation.unsampled, "rare branch");
        text += &format!("; {rare_branches} never occurred, so the means have no upper bound");
    }
    text
}

fn format_item_table(
    kind: &str,
    items: &[ItemStatistics],
    max_rows: usize,
    format_name: impl Fn(usize) -> String,
) -> String {
    if items.is_empty() {
        return String::new();
    }
    let mut indices: Vec<usize> = (0..items.len()).collect();
    let mut footer = String::new();
    if items.len() > max_rows {
        let mean_visits = |index: usize| {
            let visits = &items[index].visits;
            visits.mean.or(visits.interval.map(|(low, _)| low)).unwrap_or(0.0)
        };
        let compare_visits =
            |&a: &usize, &b: &usize| mean_visits(a).total_cmp(&mean_visits(b)).then(a.cmp(&b));
        indices.select_nth_unstable_by(max_rows, compare_visits);
        indices.truncate(max_rows);
        indices.sort_by(compare_visits);
        footer = format!(
            "(the {max_rows} least visited of {}; `{ALL_OPTION}` shows all)\n",
            pluralize(items.len(), kind)
        );
    }
    let mut rows = build_header_rows(&[
        kind,
        "occupancy",
        "visits",
        "variance",
        "probability",
        "first test",
        "first step",
    ]);
    rows.extend(indices.into_iter().map(|index| {
        let item = &items[index];
        vec![
            format_name(index),
            format_number(item.occupancy),
            format_estimate(item.visits.mean, item.visits.interval),
            format_number(item.visits.variance),
            format_estimate(item.probability, item.probability_interval),
            format_number(item.compute_first_passage_tests().mean),
            format_number(item.first_passage_steps),
        ]
    }));
    format_table(&rows) + &footer
}

/// Formats `value`, with its margin of error or lower bound if it has a confidence `interval`.
pub fn format_estimate(value: Option<f64>, interval: Option<ConfidenceInterval>) -> String {
    match (value, interval) {
        (_, None) => format_number(value),
        (None, Some((low, _))) => format!("≥ {}", format_number(low)),
        (Some(0.0), Some((_, f64::INFINITY))) => "≥ 0".into(),
        (Some(value), Some((low, f64::INFINITY))) => {
            format!("{} (≥ {})", format_number(value), format_number(low))
        }
        (Some(value), Some((low, high))) => {
            format!("{} ± {}", format_number(value), format_number((value - low).max(high - value)))
        }
    }
}
