//! What a conformance suite guarantees, as text and as JSON.

use crate::text::{format_name_list, format_thousands, pluralize};
use indexmap::IndexSet;
use serde_json::{Value as Json, json};

/// The maximum number of groups that the text names.
const MAX_LISTED_COUNT: usize = 4;

/// The guarantee of a suite of the strategy `conformance`.
#[derive(Clone, Debug, Default)]
pub struct ConformanceGuarantee {
    /// The number of tests that the guarantee needs.
    pub test_count: u64,
    /// One for each use case, or one for a model without any.
    pub bounds: Vec<StateBound>,
    /// Groups of states in which no output separates any two.
    pub indistinguishable_states: Vec<Vec<String>>,
    /// The inputs of which the suite sends only representative values. `after` stands for delays.
    pub sampled_inputs: Vec<String>,
    /// Whether the model has an `expect` or `ensures`, which the guarantee does not include.
    pub has_conditions: bool,
}

#[derive(Clone, Debug)]
pub struct StateBound {
    pub use_case: Option<String>,
    pub model_state_count: usize,
    /// The suite is complete for systems with at most this many states.
    pub max_state_count: usize,
}

impl ConformanceGuarantee {
    /// Returns the lines of a summary of `selected_count` of the suite's tests.
    pub fn describe(&self, selected_count: u64) -> Vec<String> {
        let mut lines = Vec::new();
        let mut subject = "complete".to_owned();
        if selected_count < self.test_count {
            let (selected, total) =
                (format_thousands(selected_count), pluralize(self.test_count, "test"));
            lines.push(format!("not complete: only {selected} of the suite's {total}"));
            subject = "the whole suite is complete".to_owned();
        }
        for StateBound { use_case, model_state_count, max_state_count } in &self.bounds {
            lines.push(format!(
                "{subject} for deterministic systems with at most {}{} (the model has {})",
                pluralize(*max_state_count, "state"),
                use_case.as_ref().map(|name| format!(" in `{name}`")).unwrap_or_default(),
                format_thousands(*model_state_count)
            ));
        }
        if !self.sampled_inputs.is_empty() {
            let inputs = format_name_list(&self.sampled_inputs, "and");
            lines.push(format!("completeness is relative to representative values of {inputs}"));
        }
        if self.has_conditions {
            lines.push("completeness applies to outputs, not to `expect` or `ensures`".to_owned());
        }
        lines.extend(describe_indistinguishable_states(&self.indistinguishable_states));
        lines
    }

    pub(super) fn to_json(&self, selected_count: u64) -> Json {
        let bounds = self.bounds.iter().map(|bound| {
            json!({"usecase": bound.use_case, "model_states": bound.model_state_count, "max_states": bound.max_state_count})
        });
        json!({
            "complete": selected_count >= self.test_count,
            "tests": self.test_count,
            "bounds": Json::from_iter(bounds),
            "sampled_inputs": self.sampled_inputs,
            "indistinguishable": self.indistinguishable_states,
        })
    }
}

/// Returns one line for each of the first `MAX_LISTED_COUNT` distinct `groups`, and a line with the
/// total if any group is omitted. A name that is repeated in a group stands for states that differ
/// only in their variables.
pub(super) fn describe_indistinguishable_states(groups: &[Vec<String>]) -> Vec<String> {
    let describe_group = |group: &Vec<String>| {
        let mut names = group.clone();
        names.sort();
        names.dedup();
        let listed_names = format_name_list(&names, "and");
        match names.len() == group.len() {
            true => format!("no output distinguishes {listed_names}"),
            false => {
                format!("no output distinguishes {} configurations of {listed_names}", group.len())
            }
        }
    };
    let distinct_lines: IndexSet<String> = groups.iter().map(describe_group).collect();
    let mut lines = Vec::from_iter(distinct_lines.into_iter().take(MAX_LISTED_COUNT));
    if groups.len() > lines.len() {
        lines.push(format!("there are {} such groups in all", format_thousands(groups.len())));
    }
    lines
}
