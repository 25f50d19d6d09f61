//! The outcome of a campaign: verdict counts, and failures grouped by signature.

use super::results::{ComparisonCounts, Verdict};
use super::{StopReason, TestFailure, TestResult};
use crate::coverage::CoverageItem;
use crate::diagnostic::options::spell_as_field;
use crate::diagnostic::{render, sanitize_control_characters};
use crate::export::TextPrinter;
use crate::generate::Case;
use crate::ir::Model;
use crate::source::Sources;
use crate::text::{format_thousands, pluralize};
use std::fmt;

/// The outcome of a campaign: verdict counts, and failures grouped by signature.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// Indexed by [`Verdict`].
    verdict_counts: [u64; 3],
    /// The first 50 groups, in order of first occurrence.
    pub groups: Vec<FailureGroup>,
    /// The number of planned tests that diverged from a plan that reaches `End`.
    pub diverged_count: u64,
    /// The number of saved tests that stopped before `End`, and were completed with a path to it.
    pub completed_count: u64,
    /// The transitions that the plan covered, but no executed test did.
    pub missed_transitions: Vec<CoverageItem>,
    pub compared: ComparisonCounts,
    /// The number of tests whose results a resumed campaign already had.
    pub resumed_count: u64,
    /// `None` if the campaign ran to completion.
    pub stop_reason: Option<StopReason>,
}

/// The failed or inconclusive tests that share one failure signature.
#[derive(Clone, Debug)]
pub struct FailureGroup {
    pub test_count: u64,
    /// The ids of the first 8 tests.
    pub test_ids: Vec<u64>,
    /// The shortest test of the group, before shrinking.
    pub example: Counterexample,
    pub shrink_outcome: ShrinkOutcome,
}

/// A test up to its failure, and that failure.
#[derive(Clone, Debug)]
pub struct Counterexample {
    pub case: Case,
    pub failure: TestFailure,
}

/// The outcome of shrinking a group's example.
#[derive(Clone, Debug, Default)]
pub enum ShrinkOutcome {
    #[default]
    NotTried,
    /// The example never reproduced its failure on a restarted adapter.
    NotReproduced { rerun_count: usize },
    Shrunk {
        counterexample: Box<Counterexample>,
        rerun_count: usize,
        end: ShrinkEnd,
        /// `Some` if `counterexample` fails in only some of its runs.
        flaky_rate: Option<FailureRate>,
    },
}

/// The reason why shrinking ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShrinkEnd {
    /// No candidate that was derived from the shrunk test fails.
    LocalMinimum,
    /// The limit on time or on reruns was reached.
    LimitReached,
    /// The shrunk test did not fail on a restarted adapter, so the original is kept.
    NotConfirmed,
}

/// How often one test failed when it was run repeatedly, each time on a restarted adapter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FailureRate {
    pub failure_count: u32,
    pub run_count: u32,
}

impl FailureRate {
    pub fn is_flaky(self) -> bool {
        (1..self.run_count).contains(&self.failure_count)
    }

    pub(super) fn add(self, other: FailureRate) -> FailureRate {
        FailureRate {
            failure_count: self.failure_count + other.failure_count,
            run_count: self.run_count + other.run_count,
        }
    }
}

impl ShrinkOutcome {
    /// Returns a clause such as `; shrunk to 3 steps in 20 reruns`, which may be empty.
    fn format_clause(&self) -> String {
        match self {
            ShrinkOutcome::NotTried => String::new(),
            ShrinkOutcome::NotReproduced { rerun_count } => format!(
                "; the failure did not reproduce in {} in isolation, so it is rare or depends on earlier tests",
                pluralize(*rerun_count, "rerun")
            ),
            ShrinkOutcome::Shrunk { counterexample, rerun_count, end, flaky_rate } => {
                let steps = pluralize(counterexample.case.test.len(), "step");
                let result = format!("shrunk to {steps} in {}", pluralize(*rerun_count, "rerun"));
                let result = match end {
                    ShrinkEnd::LocalMinimum => result,
                    ShrinkEnd::LimitReached => {
                        format!("{result}, when shrinking reached its limit")
                    }
                    ShrinkEnd::NotConfirmed => {
                        "not shrunk, because shorter tests fail only after other tests".into()
                    }
                };
                match flaky_rate {
                    Some(FailureRate { failure_count, run_count }) => {
                        let percent = (100 * failure_count + run_count / 2) / run_count;
                        format!(
                            "; {result}; flaky, failing in {failure_count} of {run_count} runs ({percent}%)"
                        )
                    }
                    None => format!("; {result}"),
                }
            }
        }
    }
}

const MAX_FAILURE_GROUPS: usize = 50;
const MAX_LISTED_TEST_IDS: usize = 8;
/// The number of steps that are listed from the end of a long test.
const MAX_LISTED_STEPS: usize = 40;

impl Report {
    /// Returns `true` if every test ran and passed.
    pub fn passed(&self) -> bool {
        self.stop_reason.is_none()
            && self.verdict_count(Verdict::Pass) == self.verdict_counts.iter().sum::<u64>()
    }

    pub fn verdict_count(&self, verdict: Verdict) -> u64 {
        self.verdict_counts[verdict as usize]
    }

    pub(super) fn add_result(&mut self, result: TestResult) {
        self.verdict_counts[result.verdict() as usize] += 1;
        self.compared.add(result.compared);
        self.resumed_count += u64::from(result.is_recorded);
        self.diverged_count += u64::from(result.has_diverged && !result.was_plan_incomplete);
        self.completed_count += u64::from(result.has_diverged && result.was_plan_incomplete);
        let Some(example) = Counterexample::from_result(result) else {
            return;
        };
        let has_same_signature =
            |group: &&mut FailureGroup| group.example.failure.has_same_signature(&example.failure);
        if let Some(group) = self.groups.iter_mut().find(has_same_signature) {
            group.add_example(example);
        } else if self.groups.len() < MAX_FAILURE_GROUPS {
            self.groups.push(FailureGroup {
                test_count: 1,
                test_ids: vec![example.case.id],
                example,
                shrink_outcome: ShrinkOutcome::NotTried,
            });
        }
    }

    /// Formats the failure groups, the stop reason and the totals as human-readable text.
    pub fn describe(&self, model: &Model, sources: &Sources) -> String {
        let groups = self.groups.iter().map(|group| group.describe(model, sources, false));
        let stop_reason = self.stop_reason.iter().map(|stop_reason| {
            render(&stop_reason.to_diagnostic().spell_options(spell_as_field), sources, false)
        });
        let totals = [format!("compared: {}", self.compared), self.to_string()];
        let parts: Vec<String> = groups.chain(stop_reason).chain(totals).collect();
        parts.join("\n")
    }

    /// Returns the number of failed or inconclusive tests that are in no group.
    pub fn count_ungrouped(&self) -> u64 {
        let grouped_count: u64 = self.groups.iter().map(|group| group.test_count).sum();
        self.verdict_count(Verdict::Fail) + self.verdict_count(Verdict::Inconclusive)
            - grouped_count
    }
}

/// Formats the verdict counts, as in `7 passed, 2 failed, 1 inconclusive`.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [passed, failed, inconclusive] = self.verdict_counts.map(format_thousands);
        write!(f, "{passed} passed, {failed} failed, {inconclusive} inconclusive")
    }
}

impl FailureGroup {
    fn add_example(&mut self, example: Counterexample) {
        self.test_count += 1;
        if self.test_ids.len() < MAX_LISTED_TEST_IDS {
            self.test_ids.push(example.case.id);
        }
        if example.case.test.len() < self.example.case.test.len() {
            self.example = example;
        }
    }

    /// Returns the shrunk test if there is one, and otherwise `example`.
    pub fn shortest_example(&self) -> &Counterexample {
        match &self.shrink_outcome {
            ShrinkOutcome::Shrunk { counterexample, .. } => counterexample,
            _ => &self.example,
        }
    }

    /// Formats the failure, the test ids and the shortest test as human-readable text.
    pub fn describe(&self, model: &Model, sources: &Sources, use_color: bool) -> String {
        let (Counterexample { case, failure }, shortest) = (&self.example, self.shortest_example());
        let mut ids: Vec<String> = self.test_ids.iter().map(u64::to_string).collect();
        ids.extend((self.test_count > MAX_LISTED_TEST_IDS as u64).then(|| "…".to_owned()));
        let verdict = match failure.verdict {
            Verdict::Inconclusive => "inconclusive",
            _ => "failed",
        };
        let shrink_summary = self.shrink_outcome.format_clause();
        format!(
            "{}\n{} {verdict} like this: {}\ntest {} {verdict} at step {}{shrink_summary}:\n{}",
            render(&shortest.failure.to_diagnostic(), sources, use_color),
            pluralize(self.test_count, "test"),
            ids.join(", "),
            case.id,
            format_thousands(failure.step_number),
            format_steps(model, &shortest.case, shortest.failure.step_number),
        )
    }
}

impl Counterexample {
    /// Returns `None` if the test passed.
    pub(super) fn from_result(result: TestResult) -> Option<Counterexample> {
        Some(Counterexample { failure: *result.failure?, case: result.case })
    }
}

/// Formats the last [`MAX_LISTED_STEPS`] steps of `case`, and marks the failed step with `>`.
pub(super) fn format_steps(model: &Model, case: &Case, failed_step_number: usize) -> String {
    let (mut printer, mut out, mut elapsed_micros) =
        (TextPrinter::new(model).with_actual_observations(), Vec::new(), 0);
    if let Some(use_case) = &model[case.test.root()].use_case {
        out.extend(format!("  use case {}\n", sanitize_control_characters(&use_case.name)).bytes());
    }
    let first_listed_index = case.test.len().saturating_sub(MAX_LISTED_STEPS);
    if first_listed_index > 0 {
        out.extend(format!("    …  {}\n", pluralize(first_listed_index, "earlier step")).bytes());
    }
    for (index, step) in case.test.steps().enumerate() {
        elapsed_micros += step.wait().unwrap_or(0);
        let line_start = out.len();
        if index >= first_listed_index {
            printer.print_step(index, step, elapsed_micros, &mut out);
        }
        if index + 1 == failed_step_number && out.get(line_start) == Some(&b' ') {
            out[line_start] = b'>';
        }
    }
    String::from_utf8_lossy(&out).into_owned()
}
