//! The behaviors and values of the current test's steps so far.

use crate::ir::Value;
use rustc_hash::FxHashMap;

/// The behaviors of the latest steps, the most recent first. A missing step has the entry 0.
pub type RecentBehaviors = [u64; 3];

/// A value that a step drew or observed, with the [`super::tables::FuzzTables::input_group`] of its
/// input.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct UsedValue {
    pub group: u64,
    pub value: Value,
}

/// The group of the delays of `after`.
pub const DELAY_GROUP: u64 = 0;
/// The group of observed values that have no distribution.
pub const OBSERVED_GROUP: u64 = 1;

#[derive(Default)]
pub struct TestHistory {
    pub behaviors: RecentBehaviors,
    /// Like `behaviors`, but identifies a step only by its transition.
    pub transitions: RecentBehaviors,
    /// The [`super::features::StepFeatures::special_facts`] of the previous step.
    pub previous_facts: Vec<u64>,
    /// Every value of every step, in order, even if no variable holds it any longer.
    pub values: Vec<UsedValue>,
    /// The index in `values` of the first value of the previous step.
    previous_step_start: usize,
    /// The behaviors of the latest steps that used each value.
    behaviors_by_value: FxHashMap<UsedValue, RecentBehaviors>,
}

impl TestHistory {
    pub fn add_step(
        &mut self,
        transition: u64,
        behavior: u64,
        facts: &[u64],
        values: &[UsedValue],
    ) {
        push_behavior(&mut self.transitions, transition);
        push_behavior(&mut self.behaviors, behavior);
        self.previous_facts = facts.to_vec();
        self.previous_step_start = self.values.len();
        self.values.extend_from_slice(values);
        for value in values {
            push_behavior(self.behaviors_by_value.entry(value.clone()).or_default(), behavior);
        }
    }

    pub fn previous_values(&self) -> &[UsedValue] {
        &self.values[self.previous_step_start..]
    }

    /// Returns the behaviors of the latest steps that used `value`, or `None` if no step has.
    pub fn find_behaviors(&self, value: &UsedValue) -> Option<RecentBehaviors> {
        self.behaviors_by_value.get(value).copied()
    }
}

fn push_behavior(behaviors: &mut RecentBehaviors, behavior: u64) {
    behaviors.rotate_right(1);
    behaviors[0] = behavior;
}
