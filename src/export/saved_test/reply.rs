//! The expected results of one reply, and how they differ between a saved test and a path of the
//! model.
//!
//! A *reply* covers one message and the silent steps that follow it. Replies are compared instead
//! of steps, because an edit may move an output into an inserted silent step.

use super::{SavedStep, SavedTest};
use crate::ir::{Model, find_member};
use crate::text::normalize_name;
use rustc_hash::FxHashSet;
use serde_json::{Map, Value as Json};
use std::cell::OnceCell;
use std::collections::BTreeSet;

#[derive(Clone, Debug, Default, Hash)]
pub(crate) struct ExpectedReply {
    /// The targets of the last step.
    pub states: Vec<String>,
    pub outputs: Map<String, Json>,
    observed: Map<String, Json>,
    /// The texts of the evaluated `expect` statements.
    conditions: BTreeSet<String>,
}

/// How much a path differs from a saved test. The fields are compared in order, and the path with
/// the lowest cost is replayed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PathCost {
    /// The saved outputs that the path omits, or expects with another value.
    pub lost_output_count: u64,
    /// The saved `expect` statements and observed values that the path omits.
    pub lost_check_count: u64,
    /// The states after a reply that differ from the saved ones, where no rename explains it.
    pub changed_state_count: u64,
    /// The outputs, observed values and `expect` statements that are new or renamed.
    pub added_check_count: u64,
    /// The source and target names that differ from the saved ones.
    pub name_mismatch_count: u64,
    pub inserted_step_count: u64,
    /// The sum of the differences between the saved transition numbers and those of the path.
    pub number_distance: u64,
}

/// Compares the replies of one saved test with those of the model.
pub(super) struct ReplyComparator<'a> {
    model: &'a Model,
    saved: &'a SavedTest,
    /// Whether the test lists every step and check. A manually written test may omit them.
    is_exhaustive: bool,
    model_state_names: OnceCell<FxHashSet<String>>,
    saved_state_names: OnceCell<FxHashSet<&'a String>>,
}

/// The differences between the saved values of a reply and those of a path.
struct ValueChanges {
    lost_count: u64,
    /// The values whose names the saved reply lacks. A renamed value is added, but not lost.
    added_count: u64,
}

impl ExpectedReply {
    pub fn from_steps(steps: &[SavedStep]) -> ExpectedReply {
        let mut reply = ExpectedReply::default();
        steps.iter().for_each(|step| reply.add_step(step));
        reply
    }

    pub(super) fn add_step(&mut self, step: &SavedStep) {
        self.states = step.list_targets().cloned().collect();
        self.outputs.extend(step.outputs.clone());
        self.observed.extend(step.observed.clone());
        self.conditions.extend(step.expect.iter().cloned());
    }
}

impl std::ops::Add for PathCost {
    type Output = PathCost;

    fn add(self, other: PathCost) -> PathCost {
        PathCost {
            lost_output_count: self.lost_output_count + other.lost_output_count,
            lost_check_count: self.lost_check_count + other.lost_check_count,
            changed_state_count: self.changed_state_count + other.changed_state_count,
            added_check_count: self.added_check_count + other.added_check_count,
            name_mismatch_count: self.name_mismatch_count + other.name_mismatch_count,
            inserted_step_count: self.inserted_step_count + other.inserted_step_count,
            number_distance: self.number_distance + other.number_distance,
        }
    }
}

impl<'a> ReplyComparator<'a> {
    pub fn new(model: &'a Model, saved: &'a SavedTest) -> ReplyComparator<'a> {
        let is_detailed = |step: &SavedStep| step.transition.is_some() && step.from.is_some();
        ReplyComparator {
            model,
            saved,
            is_exhaustive: saved.steps.iter().all(is_detailed),
            model_state_names: OnceCell::new(),
            saved_state_names: OnceCell::new(),
        }
    }

    /// Returns the cost of expecting `current` where the test has `saved`.
    pub fn compare_replies(&self, saved: &ExpectedReply, current: &ExpectedReply) -> PathCost {
        let outputs = compare_values(&saved.outputs, &current.outputs);
        let observed = compare_values(&saved.observed, &current.observed);
        let lost_condition_count = saved.conditions.difference(&current.conditions).count() as u64;
        let added_condition_count = current.conditions.difference(&saved.conditions).count() as u64;
        let mut cost = PathCost {
            lost_output_count: outputs.lost_count,
            lost_check_count: observed.lost_count + lost_condition_count,
            ..PathCost::default()
        };
        if self.is_exhaustive {
            cost.changed_state_count = self.count_changed_states(&saved.states, &current.states);
            cost.added_check_count =
                outputs.added_count + observed.added_count + added_condition_count;
        }
        cost
    }

    /// Returns `true` if a path of this `cost` has all the expected results of the test, so that no
    /// other path needs to be tried.
    pub fn has_saved_results(&self, cost: PathCost) -> bool {
        // The `from` and `to` names of a manually written test are its only record of the states.
        let name_mismatch_count = if self.is_exhaustive { 0 } else { cost.name_mismatch_count };
        let counts = [
            cost.lost_output_count,
            cost.lost_check_count,
            cost.changed_state_count,
            cost.added_check_count,
            name_mismatch_count,
        ];
        counts == [0; _]
    }

    pub fn is_model_state(&self, name: &str) -> bool {
        let list_names = || self.model.state_ids().map(|id| self.model.state_name(id)).collect();
        self.model_state_names.get_or_init(list_names).contains(&*normalize_name(name))
    }

    fn is_saved_state(&self, name: &String) -> bool {
        let list_names = || self.saved.steps.iter().flat_map(SavedStep::list_targets).collect();
        self.saved_state_names.get_or_init(list_names).contains(name)
    }

    /// Counts the `saved` states that are not in `current`. A state that the model no longer has is
    /// taken as renamed, and not counted, if `current` has an unpaired name that the saved test
    /// does not use.
    fn count_changed_states(&self, saved: &[String], current: &[String]) -> u64 {
        let mut new_names =
            current.iter().filter(|name| !saved.contains(name) && !self.is_saved_state(name));
        let missing_names = saved.iter().filter(|name| !current.contains(name));
        let is_changed = |name: &&String| self.is_model_state(name) || new_names.next().is_none();
        missing_names.filter(is_changed).count() as u64
    }
}

fn compare_values(saved: &Map<String, Json>, current: &Map<String, Json>) -> ValueChanges {
    let added = current.iter().filter(|(name, _)| find_member(saved, name).is_none());
    let mut added_values = Vec::from_iter(added.map(|(_, value)| value));
    let added_count = added_values.len() as u64;
    let is_lost = |&(name, value): &(&String, &Json)| match find_member(current, name) {
        Some(current_value) => !is_same_json(value, current_value),
        None => added_values.extract_if(.., |added| is_same_json(value, added)).next().is_none(),
    };
    ValueChanges { lost_count: saved.iter().filter(is_lost).count() as u64, added_count }
}

/// Like `==`, except that `1` equals `1.0`.
fn is_same_json(left: &Json, right: &Json) -> bool {
    left == right || left.is_f64() != right.is_f64() && left.as_f64() == right.as_f64()
}
