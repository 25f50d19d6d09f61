//! Derives the features of a candidate step: what it would exercise in the system.
//!
//! The *behavior* of a step is its transitions, the outcomes of its comparisons and its discrete
//! outputs. A *fact* is a property such as a class, an extreme value, or a comparison whose sides
//! are equal. A feature combines the behavior with one fact, with two facts, with the preceding
//! behaviors, or with the behaviors of the earlier steps that used one of its values.

use super::history::{DELAY_GROUP, OBSERVED_GROUP, RecentBehaviors, UsedValue};
use super::lookahead::{Candidate, Lookahead};
use super::novelty::{Feature, hash_words};
use crate::eval::Comparison;
use crate::interp::{Step, StepDetail};
use crate::ir::*;

#[derive(Default)]
pub struct StepFeatures {
    /// A hash of the leading transition. It is also the first of `features`.
    pub transition: u64,
    pub behavior: u64,
    /// The facts of the step's boundary comparisons, extreme values and equal inputs.
    pub special_facts: Vec<u64>,
    pub values: Vec<UsedValue>,
    pub features: Vec<Feature>,
}

/// Distinguishes the hashes of different kinds of fact and feature.
#[derive(Clone, Copy)]
enum Tag {
    Transition,
    Class,
    Magnitude,
    Extreme,
    Relation,
    Boundary,
    Variable,
    Sequence,
    ValueSequence,
    Previous,
    Reached,
}

/// The maximum number of a step's facts that are combined in pairs.
const MAX_PAIRED_FACTS: usize = 12;

/// Returns the facts of the configuration from which all the candidates start.
pub fn list_context_facts(lookahead: &Lookahead) -> Vec<u64> {
    let variables = lookahead.variables.iter().zip(&lookahead.variable_values);
    let previous_facts = lookahead.history.previous_facts.iter();
    variables
        .map(|(&variable, value)| build_variable_fact(variable, value))
        .chain(list_boundary_facts(&lookahead.guard_comparisons))
        .chain(previous_facts.map(|&fact| hash_words([Tag::Previous as u64, fact])))
        .collect()
}

impl StepFeatures {
    /// A candidate that has a runtime error has no features.
    pub fn new(
        lookahead: &Lookahead,
        context_facts: &[u64],
        candidate: &Candidate,
    ) -> StepFeatures {
        let Some(step) = candidate.trace.last() else {
            return StepFeatures::default();
        };
        let mut features = StepFeatures {
            transition: hash_words([Tag::Transition as u64, step.transition.0.into()]),
            features: Vec::with_capacity(64),
            behavior: compute_behavior(step, candidate.step_comparisons()),
            special_facts: list_boundary_facts(candidate.step_comparisons()),
            ..StepFeatures::default()
        };
        features.features.push(Feature { hash: features.transition, weight: 4.0 });
        features.add_features([0], 4.0);
        features.add_features(features.special_facts.clone(), 3.0);
        let facts = features.add_value_facts(lookahead, step);
        features.add_pairs(&[&features.special_facts[..], &facts].concat());
        features.add_features(context_facts.iter().copied(), 0.7);
        features.add_sequences(features.transition, lookahead.history.transitions, [2.0, 2.0, 1.0]);
        features.add_sequences(features.behavior, lookahead.history.behaviors, [1.0, 0.4, 0.2]);
        features.add_reached_facts(lookahead, candidate);
        features
    }

    /// Adds one feature for each of `facts`, in combination with the behavior.
    fn add_features(&mut self, facts: impl IntoIterator<Item = u64>, weight: f32) {
        let build_feature = |fact| Feature { hash: hash_words([self.behavior, fact]), weight };
        self.features.extend(facts.into_iter().map(build_feature));
    }

    /// Adds the sequences of two, three and four steps that end in `last`, with these `weights`.
    fn add_sequences(&mut self, last: u64, earlier: RecentBehaviors, weights: [f32; 3]) {
        let mut hash = hash_words([Tag::Sequence as u64, last]);
        for (previous, weight) in earlier.into_iter().zip(weights) {
            hash = hash_words([hash, previous]);
            self.features.push(Feature { hash, weight });
        }
    }

    fn add_pairs(&mut self, facts: &[u64]) {
        let facts = &facts[..facts.len().min(MAX_PAIRED_FACTS)];
        let pairs = facts.iter().enumerate().flat_map(|(index, &first)| {
            facts[..index].iter().map(move |&second| hash_words([first, second]))
        });
        self.add_features(pairs, 1.5 / facts.len() as f32);
    }

    /// Adds the features of the step's values, and returns their facts other than `special_facts`.
    fn add_value_facts(&mut self, lookahead: &Lookahead, step: Step) -> Vec<u64> {
        let (model, mut facts) = (lookahead.tables.model, Vec::new());
        for detail in step.details {
            match *detail {
                StepDetail::Class(class, boundary_flags) => {
                    let Some(value) = find_drawn_value(model, step, class) else {
                        continue;
                    };
                    let input = u64::from(model.part_of(class).classes.get(0).0);
                    let used = UsedValue { group: lookahead.tables.input_group(class), value };
                    if model.part_of(class).classes.range().len() > 1 {
                        facts.push(hash_words([Tag::Class as u64, class.0.into()]));
                    }
                    let boundary_bits =
                        u64::from(boundary_flags.is_min) + 2 * u64::from(boundary_flags.is_max);
                    self.add_value(lookahead, input, used, boundary_bits, &mut facts);
                }
                StepDetail::Wait(microseconds) => {
                    let used =
                        UsedValue { group: DELAY_GROUP, value: Value::Duration(microseconds) };
                    self.add_value(lookahead, u64::MAX, used, 0, &mut facts);
                }
                StepDetail::Observed(variable, ref value)
                    if model[variable].needs_placeholder() =>
                {
                    self.values.push(UsedValue { group: OBSERVED_GROUP, value: value.clone() });
                }
                _ => {}
            }
        }
        self.add_features(facts.iter().copied(), 0.7);
        facts
    }

    /// `input` identifies the input. `boundary_bits` has bit 0 set if `used` is the minimum of its
    /// interval, and bit 1 if it is the maximum.
    fn add_value(
        &mut self,
        lookahead: &Lookahead,
        input: u64,
        used: UsedValue,
        boundary_bits: u64,
        facts: &mut Vec<u64>,
    ) {
        let size_class = classify_size(&used.value);
        let is_zero = used.value.is_number() && size_class == 0;
        if boundary_bits > 0 || is_zero {
            let fact = hash_words([Tag::Extreme as u64, input, boundary_bits, is_zero.into()]);
            self.special_facts.push(fact);
            self.add_features([fact], 2.0);
        } else if used.value.is_number() || matches!(used.value, Value::String(_)) {
            facts.push(hash_words([Tag::Magnitude as u64, input, size_class]));
        }
        if matches!(used.value, Value::Bool(_)) {
            return;
        }
        if let Some(index) = self.values.iter().position(|other| other.value == used.value) {
            let fact = hash_words([Tag::Relation as u64, input, index as u64]);
            self.special_facts.push(fact);
            self.add_features([fact], 2.0);
        }
        if used.group != DELAY_GROUP {
            let history = lookahead.history;
            let [first, second, third] = history.find_behaviors(&used).unwrap_or_default();
            let is_adjacent = history.previous_values().contains(&used);
            let sequence = hash_words([Tag::ValueSequence as u64, input, first]);
            self.add_features([hash_words([sequence, is_adjacent.into()])], 1.5);
            self.add_features([hash_words([sequence, second])], 1.5);
            self.add_features([hash_words([sequence, second, third])], 0.7);
            if is_adjacent {
                let previous_facts = history.previous_facts.iter();
                self.add_features(previous_facts.map(|&fact| hash_words([sequence, fact])), 0.7);
            }
            facts.push(hash_words([Tag::Relation as u64, input, u64::MAX, (first == 0).into()]));
        }
        self.values.push(used);
    }

    /// Adds the facts of the configuration after the step, regardless of the behavior.
    fn add_reached_facts(&mut self, lookahead: &Lookahead, candidate: &Candidate) {
        let values = lookahead.variable_values.iter().zip(&candidate.variable_values);
        let changed = lookahead.variables.iter().zip(values).filter(|(_, (old, new))| old != new);
        let variable_facts =
            changed.map(|(&variable, (_, new))| (build_variable_fact(variable, new), 1.0));
        let boundaries =
            list_boundary_facts(&candidate.comparisons[candidate.step_comparison_count..]);
        let facts = variable_facts.chain(boundaries.into_iter().map(|fact| (fact, 3.0)));
        self.features.extend(facts.map(|(fact, weight)| Feature {
            hash: hash_words([Tag::Reached as u64, fact]),
            weight,
        }));
    }
}

fn compute_behavior(step: Step, comparisons: &[Comparison]) -> u64 {
    let outcomes = comparisons
        .iter()
        .map(|comparison| hash_words([comparison.site, comparison.outcome.into()]));
    let outputs = step.details.iter().filter_map(|detail| match detail {
        StepDetail::Output(
            variable,
            value @ (Value::None | Value::Bool(_) | Value::Variant(_)),
        ) => Some(hash_words([variable.0.into(), value.as_i64().unwrap_or(-1) as u64, 0])),
        _ => None,
    });
    let transitions = step.transitions().map(|transition| hash_words([transition.0.into()]));
    let parts = deduplicate(transitions.chain(outcomes).chain(outputs).collect());
    parts.into_iter().fold(0, |behavior, part| hash_words([behavior, part]))
}

/// Returns a fact for each comparison whose sides are equal or adjacent.
fn list_boundary_facts(comparisons: &[Comparison]) -> Vec<u64> {
    let build_fact = |comparison: &Comparison| {
        let difference = comparison.difference.filter(|_| comparison.is_near)?;
        let [is_below, is_above] = [difference < 0.0, difference > 0.0].map(u64::from);
        Some(hash_words([Tag::Boundary as u64, comparison.site, is_below, is_above]))
    };
    deduplicate(comparisons.iter().filter_map(build_fact).collect())
}

fn build_variable_fact(variable: VariableId, value: &Value) -> u64 {
    hash_words([Tag::Variable as u64, variable.0.into(), classify_size(value)])
}

/// Returns the sign and the order of magnitude of a number, or of the length of a string or
/// collection. For those types, the result is 0 only for zero and for empty values. A boolean or a
/// variant gives its integer value, and a tuple a hash of its fields' results.
fn classify_size(value: &Value) -> u64 {
    let classify_length =
        |length: usize| if length < 4 { length as u64 } else { 2 + u64::from(length.ilog2()) };
    match value {
        Value::None => u64::MAX,
        Value::Bool(_) | Value::Variant(_) => value.as_i64().unwrap_or(0) as u64,
        Value::Int(_) | Value::Float(_) | Value::Duration(_) => {
            let number = value.as_f64().unwrap_or(0.0);
            let magnitude = match number.abs().ceil() as u64 {
                small @ 0..3 => small,
                large => 3 + u64::from(large.ilog2()) / 3,
            };
            2 * magnitude + u64::from(number < 0.0)
        }
        Value::String(text) => classify_length(text.len()),
        Value::List(items) => classify_length(items.len()),
        Value::Map(map) => classify_length(map.len()),
        Value::Tuple(fields) => {
            fields.iter().fold(0, |hash, field| hash_words([hash, classify_size(field)]))
        }
    }
}

/// Returns the value that `step` drew from `class`.
fn find_drawn_value(model: &Model, step: Step, class: ClassId) -> Option<Value> {
    let mut variables = step.details.iter().filter_map(StepDetail::variable);
    let (_, value) = variables.find(|(variable, _)| *variable == model[class].variable)?;
    model.part_of(class).project(value).cloned()
}

fn deduplicate(mut hashes: Vec<u64>) -> Vec<u64> {
    hashes.sort_unstable();
    hashes.dedup();
    hashes
}
