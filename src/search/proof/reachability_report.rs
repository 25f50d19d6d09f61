//! Explains, from the state space of a finished search, why an item was not covered.

use crate::coverage::feasibility::{
    END_UNREACHABLE_MESSAGE, describe_never_enabled, describe_unreached_item,
};
use crate::coverage::{CoverageItem, UncoveredReason};
use crate::dataflow::effects;
use crate::diagnostic::options::MAX_LENGTH_OPTION;
use crate::graph::UNREACHABLE;
use crate::ir::*;
use crate::search::{EdgeId, NodeId, ORIGIN, StateSpace};
use crate::text::{format_thousands, pluralize};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;

pub struct ReachabilityReport<'m> {
    model: &'m Model,
    /// Whether the state space is fully expanded and exact.
    is_proof: bool,
    max_length: u32,
    is_depth_limited: bool,
    /// For each item that some edge covers: the length of the shortest known test that covers it.
    min_test_lengths: FxHashMap<CoverageItem, u32>,
    reached_states: FxHashSet<StateId>,
    /// The message of the first runtime error of each choice.
    choice_errors: FxHashMap<ChoiceId, String>,
    first_choice_error: Option<String>,
    first_node_error: Option<String>,
    /// The reasons why the search is incomplete, most informative first, each with the responsible
    /// slot.
    search_limits: Vec<(Option<VariableSlot>, String)>,
}

/// The maximum number of nodes that are sampled to find a growing variable.
const MAX_SAMPLED_NODES: usize = 4_000;

impl<'m> ReachabilityReport<'m> {
    pub fn new(space: &mut StateSpace<'m>, max_length: u32) -> ReachabilityReport<'m> {
        let model = space.model();
        let describe_error = |(&choice, error): (&ChoiceId, &crate::eval::RuntimeError)| {
            let step = model.transition_name(model[choice].transitions.get(0));
            (
                choice,
                format!(
                    "the model has a runtime error at `{step}`: {}",
                    error.to_diagnostic().message
                ),
            )
        };
        ReachabilityReport {
            model,
            is_proof: space.is_fully_expanded() && space.is_exact(),
            max_length,
            is_depth_limited: space.is_depth_limited,
            min_test_lengths: compute_min_test_lengths(space, |_| true),
            reached_states: (0..space.nodes.len() as NodeId)
                .flat_map(|node| space.states(node))
                .collect(),
            choice_errors: space.choice_errors.iter().map(describe_error).collect(),
            first_choice_error: space.choice_errors.first().map(|first| describe_error(first).1),
            first_node_error: space
                .first_node_error
                .as_ref()
                .map(|error| error.to_diagnostic().message),
            search_limits: describe_search_limits(space),
        }
    }

    pub fn is_proof(&self) -> bool {
        self.is_proof
    }

    /// Returns `true` if some edge covers `item`, whether or not a test can end after it.
    pub fn is_reached(&self, item: CoverageItem) -> bool {
        self.min_test_lengths.contains_key(&item)
    }

    /// Returns `true` if the state space contains a complete test that covers `item`.
    pub fn has_test(&self, item: CoverageItem) -> bool {
        self.min_test_lengths.get(&item).is_some_and(|&length| length != UNREACHABLE)
    }

    pub fn explain_uncovered(&self, item: CoverageItem) -> UncoveredReason {
        let (model, length) = (self.model, self.min_test_lengths.get(&item).copied());
        let transition = match item {
            CoverageItem::Transition(id) | CoverageItem::Pair(_, id) => Some(id),
            _ => None,
        };
        let choice_error = transition.and_then(|id| self.choice_errors.get(&model[id].choice));
        let is_source_reached = transition.is_some_and(|id| {
            model.source_states(model[id].choice).any(|state| self.reached_states.contains(&state))
        });
        let (proved, unproved) = match length {
            _ if self.is_depth_limited
                && choice_error.is_none()
                && length.is_none_or(|length| length > self.max_length) =>
            {
                let max_length = format_thousands(self.max_length);
                (
                    format!("no test within `{MAX_LENGTH_OPTION}` {max_length} covers it"),
                    format!("no test within `{MAX_LENGTH_OPTION}` {max_length} was found"),
                )
            }
            Some(UNREACHABLE) => {
                match self.first_node_error.as_ref().or(self.first_choice_error.as_ref()) {
                    Some(error) => (
                        format!("{END_UNREACHABLE_MESSAGE} ({error})"),
                        format!("no path to `End` was found after it ({error})"),
                    ),
                    None => (
                        END_UNREACHABLE_MESSAGE.into(),
                        self.append_search_limit("no path to `End` was found after it", transition),
                    ),
                }
            }
            Some(length) if length > self.max_length => {
                let length_detail = format!(
                    "{}, and `{MAX_LENGTH_OPTION}` is {}",
                    pluralize(length, "step"),
                    format_thousands(self.max_length)
                );
                (
                    format!("its shortest test has {length_detail}"),
                    format!("the shortest test that was found has {length_detail}"),
                )
            }
            Some(_) => return UncoveredReason::NotReached(self.first_choice_error.clone()),
            None if choice_error.is_some() => {
                return UncoveredReason::NotReached(choice_error.cloned());
            }
            None if self.first_choice_error.is_some() && !is_source_reached => {
                return UncoveredReason::NotReached(self.first_choice_error.clone());
            }
            None => {
                match (item, self.append_search_limit("the search found no path to it", transition))
                {
                    (CoverageItem::Transition(id), unproved) if is_source_reached => {
                        (describe_never_enabled(model, id).into(), unproved)
                    }
                    (_, unproved) => (describe_unreached_item(model, item), unproved),
                }
            }
        };
        match (self.is_proof, &self.first_choice_error) {
            (true, Some(error)) if !proved.contains(error) => {
                UncoveredReason::Infeasible(format!("{proved}; {error}"))
            }
            (true, _) => UncoveredReason::Infeasible(proved),
            (false, _) => UncoveredReason::NotReached(Some(unproved)),
        }
    }

    /// Appends a search limit to `message`, preferably one about a slot that the guards of
    /// `transition` read.
    fn append_search_limit(&self, message: &str, transition: Option<TransitionId>) -> String {
        let model = self.model;
        let guards = transition
            .into_iter()
            .flat_map(|id| model[model[id].choice].conditions().chain(model[id].guard()));
        let read_slots: Vec<VariableSlot> =
            guards.flat_map(|guard| effects::find_read_slots(model, guard)).collect();
        let related_limit = self
            .search_limits
            .iter()
            .find(|(slot, _)| slot.is_some_and(|slot| read_slots.contains(&slot)));
        match related_limit.or(self.search_limits.first()) {
            Some((_, limit)) => format!("{message}; {limit}"),
            None => message.into(),
        }
    }
}

/// Returns, for each item reachable along edges whose probability satisfies `is_allowed`, the
/// length of the shortest such test that covers it. The length is [`UNREACHABLE`] if no such test
/// ends.
pub fn compute_min_test_lengths(
    space: &StateSpace,
    is_allowed: impl Fn(f64) -> bool,
) -> FxHashMap<CoverageItem, u32> {
    let distances_to_end = space.compute_distances_to_end(|edge| is_allowed(edge.probability));
    let (mut lengths, mut visited) = (FxHashMap::default(), vec![false; space.nodes.len()]);
    let mut queue = VecDeque::from([(ORIGIN, 0)]);
    while let Some((node, step_count)) = queue.pop_front() {
        let edges = space.node(node).edges.iter().copied();
        for edge in edges.filter(|&edge: &EdgeId| is_allowed(space.edge(edge).probability)) {
            let to = space.edge(edge).to;
            for &item in space.items(edge) {
                let length = lengths.entry(item).or_insert(UNREACHABLE);
                *length = distances_to_end[to as usize].saturating_add(step_count).min(*length);
            }
            if !std::mem::replace(&mut visited[to as usize], true) {
                queue.push_back((to, step_count + 1));
            }
        }
    }
    lengths
}

fn describe_search_limits(space: &mut StateSpace) -> Vec<(Option<VariableSlot>, String)> {
    let model = space.model();
    let slot_name = |slot: VariableSlot| {
        if slot == model.clock_slot() {
            "now".to_owned()
        } else {
            model.variable_name(VariableId(slot))
        }
    };
    let mut limits = Vec::new();
    if !space.is_fully_expanded() {
        let growing = find_growing_variables(space).into_iter();
        limits.extend(
            growing
                .map(|(slot, size)| (Some(slot), format!("`{}` grew to {size}", slot_name(slot)))),
        );
    }
    if let Some(id) = space.find_placeholder_variable() {
        let limit = format!(
            "give the observed `{}` a distribution, so that its values can be tried",
            slot_name(id.0)
        );
        limits.push((Some(id.0), limit));
    }
    let sampled = space.sampled_slot.map(|slot| {
        (Some(slot), format!("`{}` has too many values to try them all", slot_name(slot)))
    });
    limits.extend(sampled);
    limits.push((
        None,
        format!("the search stopped at {}", pluralize(space.nodes.len(), "configuration")),
    ));
    limits
}

/// Returns the slots, other than inputs, that took over 8 distinct values in a sample of the nodes,
/// in descending order of that count. Each comes with a description of its largest value.
fn find_growing_variables(space: &mut StateSpace) -> Vec<(VariableSlot, String)> {
    let model = space.model();
    let mut values_by_slot: FxHashMap<VariableSlot, FxHashSet<Value>> = FxHashMap::default();
    for node in
        (1..space.nodes.len() as NodeId).rev().step_by(1 + space.nodes.len() / MAX_SAMPLED_NODES)
    {
        space.restore_node(node);
        for &slot in space.states(node).flat_map(|state| space.relevance.live_at(state)) {
            values_by_slot.entry(slot).or_default().insert(space.machine.read_slot(slot));
        }
    }
    let variable = |slot: VariableSlot| model.variables.get(slot as usize);
    values_by_slot.retain(|&slot, values| {
        values.len() > 8
            && variable(slot).is_none_or(|variable| variable.role != VariableRole::Input)
    });
    let mut growing: Vec<_> = values_by_slot.into_iter().collect();
    growing.sort_by_key(|(slot, values)| (std::cmp::Reverse(values.len()), *slot));
    let size = |value: &Value| {
        value.as_f64().map_or(crate::eval::compute_value_size(value) as f64, f64::abs)
    };
    let describe = |(slot, values): (VariableSlot, FxHashSet<Value>)| {
        let largest =
            values.iter().max_by(|a, b| size(a).total_cmp(&size(b)).then_with(|| a.compare(b)))?;
        Some((
            slot,
            match largest {
                Value::List(items) => pluralize(items.len(), "item"),
                Value::Map(map) => pluralize(map.len(), "key"),
                Value::String(text) => pluralize(text.chars().count(), "character"),
                _ => largest
                    .display(variable(slot).map_or(&Type::Duration, |variable| &variable.ty))
                    .to_truncated_string()
                    .to_string(),
            },
        ))
    };
    growing.into_iter().filter_map(describe).collect()
}
