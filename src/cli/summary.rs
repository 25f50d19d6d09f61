//! Prints a suite's progress bar during generation, and its summary afterwards, to standard error.

use super::io::terminal::{print_diagnostic, print_stderr_line};
use super::{CliError, CommandResult};
use crate::check;
use crate::coverage::CoverageKind;
use crate::generate::{Request, Strategy, SuiteProgress, Summary, TestFilter};
use crate::ir::Profile;
use crate::profile::describe_default_balance;
use crate::project::Project;
use crate::text::{format_percent, pluralize};
use indicatif::{ProgressBar, ProgressStyle};
use std::io::{IsTerminal, stderr, stdout};
use std::time::{Duration, Instant};

pub(super) struct ProgressDisplay {
    /// `None` if the progress bar is disabled.
    next_draw_time: Option<Instant>,
    /// `None` if the number of tests is unknown. The bar then shows the transition coverage.
    expected_test_count: Option<u64>,
    bar: Option<ProgressBar>,
}

impl ProgressDisplay {
    /// The bar is disabled if standard error is not a terminal, or if tests are printed to a
    /// terminal.
    pub fn new(request: &Request, prints_tests: bool) -> ProgressDisplay {
        let is_visible = stderr().is_terminal() && !(prints_tests && stdout().is_terminal());
        let shard_count = match request.selection {
            TestFilter::Shard { stride: shard_count, .. } => shard_count,
            _ => 1,
        };
        ProgressDisplay {
            next_draw_time: is_visible.then(|| Instant::now() + Duration::from_millis(300)),
            expected_test_count: request
                .count
                .filter(|_| request.until.is_none())
                .map(|test_count| test_count.div_ceil(shard_count)),
            bar: None,
        }
    }

    pub fn update(&mut self, progress: &SuiteProgress) {
        if self.next_draw_time.is_none_or(|draw_time| Instant::now() < draw_time) {
            return;
        }
        self.next_draw_time = Some(Instant::now() + Duration::from_millis(100));
        let coverage = &progress.coverage;
        let (position, total) = match self.expected_test_count {
            Some(test_count) => (progress.test_count, test_count),
            None => (
                coverage.covered_count(CoverageKind::Transitions),
                coverage.total_count(CoverageKind::Transitions),
            ),
        };
        let bar = self.bar.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{bar:24} {wide_msg}");
            ProgressBar::new(total)
                .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        });
        bar.set_position(position);
        let (tests, steps) =
            (pluralize(progress.test_count, "test"), pluralize(progress.step_count, "step"));
        bar.set_message(format!(
            "{tests}, {steps}, {}",
            coverage.format_fraction(CoverageKind::Transitions)
        ));
    }

    pub fn clear(&mut self) {
        self.bar.take().iter().for_each(ProgressBar::finish_and_clear);
    }
}

/// Prints the summary. Returns an error if the goal was not met, or if no system could pass a test.
/// `origin` describes the source of tests that were not generated.
pub(super) fn print_summary(
    project: &Project,
    profile: &Profile,
    request: &Request,
    summary: &Summary,
    origin: Option<String>,
) -> CommandResult {
    let is_target_kind =
        |kind| summary.goal().is_some_and(|goal| goal.kinds().any(|goal_kind| goal_kind == kind));
    let is_generated = origin.is_none();
    print_stderr_line(
        summary.format_counts(&origin.unwrap_or_else(|| request.format_origin(profile))),
    );
    print_stderr_line(format!(
        "covered: {}",
        summary.progress.coverage.format_fractions(is_target_kind)
    ));
    if is_generated && let Some(description) = describe_default_balance(profile) {
        print_stderr_line(description);
    }
    if let Some(probability_mass) = summary.probability_mass {
        print_stderr_line(format!(
            "these tests make up {} of all use",
            format_percent(probability_mass)
        ));
    } else if request.strategy == Strategy::ByProbability {
        print_stderr_line(
            "the total probability of these tests is unknown, and their order is an estimate: a guard, or an operation that can fail, depends on an input with too many values to enumerate",
        );
    }
    summary.describe_guarantee().into_iter().for_each(print_stderr_line);
    let (model, sources) = (&project.model, &project.sources);
    if let Some(report) = &summary.mutation {
        report.list_summary_lines(sources).into_iter().for_each(print_stderr_line);
        report.list_warnings().iter().for_each(|warning| print_diagnostic(warning, sources));
    }
    let profile_spec = check::parse_profile_spec(model, &profile.name).ok();
    for warning in summary.list_warnings(profile, profile_spec) {
        print_stderr_line(format!("{}: {}", warning.category, warning.message));
    }
    let unsatisfiable_error =
        summary.progress.unsatisfiable_tests.map(|tests| tests.to_diagnostic(model));
    let result =
        unsatisfiable_error.map_or(Ok(()), |diagnostic| Err(project.report_error(&diagnostic)));
    if let Some(paths) = &summary.paths {
        print_stderr_line(paths.describe());
        paths.warnings.iter().for_each(|warning| print_stderr_line(format!("warning: {warning}")));
    }
    let Some(error) = summary.build_unmet_error(request.strategy, model, sources) else {
        return result;
    };
    print_stderr_line(format!("error: {}", error.message));
    error.notes.iter().for_each(|note| print_stderr_line(format!("  {note}")));
    error.hints.iter().for_each(|hint| print_stderr_line(format!("hint: {hint}")));
    Err(CliError::Failed)
}
