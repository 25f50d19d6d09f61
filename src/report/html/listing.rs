//! Selects and formats the tests whose steps are included in the page. Byte budgets limit them to a
//! few megabytes in total.

use crate::analyze::reliability::ResultLocation;
use crate::execute::results::{ResultRecord, Verdict};
use crate::generate::Case;
use crate::interp::{NamedValue, Step};
use crate::ir::*;
use crate::report::label::sanitize_label;
use crate::text::{format_thousands, pluralize, truncate_text};
use rustc_hash::FxHashSet;
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ListedTest {
    title: String,
    description: String,
    /// The number of steps that are omitted before `steps`.
    omitted_step_count: usize,
    steps: Vec<ListedStep>,
    /// An index into `steps`.
    failed_step: Option<usize>,
    failure: String,
}

#[derive(Serialize)]
struct ListedStep {
    transitions: Vec<u32>,
    from: u32,
    /// The delay, and the event with its inputs.
    stimulus: String,
    /// The expected outputs and the observed values.
    results: String,
}

pub(super) struct TestFormatter<'m> {
    model: &'m Model,
    /// The remaining budget of each category: the first failure at each transition, other failures,
    /// inconclusive tests, and all other tests.
    remaining_bytes: [usize; 4],
    failed_transitions: FxHashSet<TransitionId>,
}

const BYTE_BUDGETS: [usize; 4] = [1_500_000, 500_000, 200_000, 1_000_000];
/// The minimum size that a test is charged, which bounds the length of the test menu.
const MIN_BYTES_PER_TEST: usize = 5_000;
const STEP_OVERHEAD_BYTES: usize = 56;
const MAX_LISTED_STEPS: usize = 1_000;

impl<'m> TestFormatter<'m> {
    pub fn new(model: &'m Model) -> TestFormatter<'m> {
        TestFormatter {
            model,
            remaining_bytes: BYTE_BUDGETS,
            failed_transitions: FxHashSet::default(),
        }
    }

    /// Formats `case` for the page; `None` if the budget of its category is exhausted.
    /// `failed_step` is a 0-based index.
    pub fn format_test(
        &mut self,
        case: &Case,
        result: Option<(&ResultRecord, ResultLocation)>,
        failed_step: Option<usize>,
        failure_message: &str,
    ) -> Option<Box<ListedTest>> {
        let test = &case.test;
        let (category, outcome) = match result.and_then(|(record, _)| record.verdict) {
            Some(Verdict::Fail) => {
                let is_new = failed_step.is_some_and(|step_index| {
                    self.failed_transitions.insert(test.transitions()[step_index])
                });
                (usize::from(!is_new), "failed".to_owned())
            }
            Some(Verdict::Inconclusive) => (2, "inconclusive".to_owned()),
            Some(Verdict::Pass) => (3, "passed".to_owned()),
            None => (3, pluralize(test.len(), "step")),
        };
        if self.remaining_bytes[category] == 0 {
            return None;
        }
        let omitted_step_count =
            failed_step.map_or(0, |failed_step| (failed_step + 1).saturating_sub(MAX_LISTED_STEPS));
        let steps = test.steps().skip(omitted_step_count).take(MAX_LISTED_STEPS);
        let steps: Vec<ListedStep> = steps.map(|step| self.format_step(step)).collect();
        let step_size =
            |step: &ListedStep| STEP_OVERHEAD_BYTES + step.stimulus.len() + step.results.len();
        let total_bytes: usize = steps.iter().map(step_size).sum();
        self.remaining_bytes[category] =
            self.remaining_bytes[category].saturating_sub(total_bytes.max(MIN_BYTES_PER_TEST));
        let mut description = self.describe_test(case, result);
        if steps.len() < test.len() {
            let (first, last) = (
                format_thousands(omitted_step_count + 1),
                format_thousands(omitted_step_count + steps.len()),
            );
            description += &format!("\nOnly steps {first} to {last} are listed and highlighted.");
        }
        Some(Box::new(ListedTest {
            title: format!("Test {}: {outcome}", case.id),
            description,
            omitted_step_count,
            steps,
            failed_step: failed_step.map(|failed_step| failed_step - omitted_step_count),
            failure: failure_message.to_owned(),
        }))
    }

    fn describe_test(
        &self,
        case: &Case,
        result: Option<(&ResultRecord, ResultLocation)>,
    ) -> String {
        let use_case = self.model[case.test.root()].use_case.as_ref();
        let attributes = [
            Some(pluralize(case.test.len(), "step")),
            use_case.map(|use_case| format!("use case {}", use_case.name)),
            case.is_truncated.then(|| "truncated at the step limit".to_owned()),
            result.and_then(|(record, _)| Some(format!("seed {}", record.test.seed?))),
            result.map(|(_, location)| format!("{}:{}", location.file, location.line)),
        ];
        sanitize_label(&Vec::from_iter(attributes.into_iter().flatten()).join(", "))
    }

    fn format_step(&self, step: Step) -> ListedStep {
        let model = self.model;
        let delay = step.wait().map(Value::Duration);
        let delay = delay.map(|delay| format!("wait {}", delay.display(&Type::Duration)));
        let event = step.event(model).map(|event| match format_values(step.inputs(model)) {
            Some(inputs) => format!("{event}({inputs})"),
            None => event.to_owned(),
        });
        let results = [
            format_values(step.outputs(model)).map(|outputs| format!("expect {outputs}")),
            format_values(step.observed(model)).map(|observed| format!("observe {observed}")),
        ];
        let join_parts = |parts: [Option<String>; 2], separator| {
            let text = Vec::from_iter(parts.into_iter().flatten()).join(separator);
            sanitize_label(&truncate_text(&text, 240))
        };
        ListedStep {
            transitions: step.transitions().map(|transition| transition.0).collect(),
            from: step.source_state(model).0,
            stimulus: join_parts([delay, event], ", then "),
            results: join_parts(results, "; "),
        }
    }
}

fn format_values<'a>(named_values: impl Iterator<Item = NamedValue<'a>>) -> Option<String> {
    let values =
        named_values.map(|(name, value)| format!("{name} = {}", value.to_truncated_string()));
    Some(Vec::from_iter(values).join(", ")).filter(|text| !text.is_empty())
}
