//! Ends a campaign: compares the coverage of the executed tests with that of the plan, and explains
//! each missed item.

use super::{Campaign, TestSource};
use crate::coverage::CoverageKind::Transitions;
use crate::coverage::{Coverage, CoverageItem, Goal};
use crate::execute::{Report, StopReason};
use crate::generate::{SuiteProgress, Summary, TestFilter, UncoveredReason, UnmetGoalReason};
use crate::ir::VariableRole;

impl<'g> Campaign<'g> {
    /// Returns the verdicts, and the coverage of the tests as executed.
    pub fn finish(self) -> (Report, Summary<'g>) {
        let mut summary = match self.source {
            TestSource::Random(suite, _) | TestSource::Generated(suite) => suite.finish(),
            TestSource::Saved(_) => self.generator.suite(self.request).finish(),
        };
        let mut report = self.report;
        let planned_coverage = std::mem::replace(&mut summary.progress, self.progress).coverage;
        // Violations under placeholder values are irrelevant: the system's values gave the
        // verdicts.
        (summary.progress.placeholder_violation_count, summary.progress.unsatisfiable_tests) =
            (0, None);
        summary.probability_mass = summary.probability_mass.map(|_| self.probability_mass.min(1.0));
        // The score is that of the planned tests, which observed values and failures change.
        let variables = &self.generator.model.variables;
        if !report.passed()
            || variables.iter().any(|variable| variable.role == VariableRole::Observed)
        {
            summary.mutation = None;
        }
        let missing = summary.progress.coverage.missing_items(Transitions);
        report.missed_transitions =
            missing.filter(|&item| planned_coverage.contains(item)).collect();
        let explain_miss = |item: CoverageItem| {
            if self.unexecuted_transitions.contains(&item) {
                "the test that was planned to cover it did not pass, and stopped earlier"
            } else if report.stop_reason.is_some() && report.diverged_count == 0 {
                "the campaign stopped before covering it"
            } else {
                "observed values made the test diverge from its plan"
            }
        };
        let attach_reason =
            |item| (item, UncoveredReason::NotReached(Some(explain_miss(item).into())));
        summary.uncovered.retain(|(item, _)| !summary.progress.coverage.contains(*item));
        summary.uncovered.extend(report.missed_transitions.iter().copied().map(attach_reason));
        let is_complete =
            report.stop_reason.is_none() && !matches!(self.request.selection, TestFilter::Only(_));
        let may_have_missed = is_complete && report.diverged_count > 0;
        let mut has_missed_targets = false;
        if let Some(((planned_paths, executed), paths)) =
            self.criterion_coverage.as_ref().zip(summary.paths.as_mut())
        {
            executed.remove_met_targets(paths);
            has_missed_targets = may_have_missed
                && self.request.until.is_none()
                && executed.add_missed_targets(planned_paths, paths, explain_miss);
        }
        if let Some(goal) = summary.goal().filter(|_| may_have_missed) {
            let missed_items = list_missed_goal_items(goal, &summary.progress, &planned_coverage);
            has_missed_targets = !missed_items.is_empty();
            let other_items = missed_items.into_iter().filter(|item| item.kind() != Transitions);
            summary.uncovered.extend(other_items.map(attach_reason));
        }
        if has_missed_targets {
            summary.unmet_goal_reason.get_or_insert(UnmetGoalReason::Diverged);
        }
        // A campaign may have fewer tests than shards.
        if summary.progress.test_count == 0
            && !matches!(self.request.selection, TestFilter::Shard { .. })
        {
            report.stop_reason.get_or_insert(StopReason::NoTests);
        }
        if self.request.until.is_some()
            && self.request.selection == TestFilter::All
            && report.stop_reason.is_none()
            && !summary.progress.is_goal_met()
        {
            summary.unmet_goal_reason.get_or_insert(UnmetGoalReason::Exhausted);
        }
        (report, summary)
    }
}

/// Returns the items that `goal` requires and the plan covered, but the executed tests did not. The
/// list is empty if the goal is met. A shard is responsible only for its own part of the plan.
fn list_missed_goal_items(
    goal: &Goal,
    progress: &SuiteProgress,
    planned_coverage: &Coverage,
) -> Vec<CoverageItem> {
    if progress.is_goal_met() {
        return Vec::new();
    }
    let targets = goal.list_missing_items(&progress.coverage);
    targets.filter(|&item| planned_coverage.contains(item)).collect()
}
