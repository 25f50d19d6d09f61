//! The state abstraction that keeps only what can affect the path of a test.
//!
//! A variable is **control-relevant** if a guard depends on it, directly or transitively. It is
//! **live** in a state if it may be read before its next assignment. Configurations that agree on
//! all live control-relevant variables have the same distribution of future paths, so the Markov
//! chain merges them. The underlying backward slice and liveness analysis are those of `Relevance`.

use super::interner::{StateAbstraction, StateKey};
use crate::dataflow::Relevance;
use crate::graph::Adjacency;
use crate::interp::Machine;
use crate::ir::*;

pub struct ControlAbstraction {
    /// Indexed by `VariableId`. `None` if the variable is not control-relevant.
    value_abstractions: Vec<Option<ValueAbstraction>>,
    /// Whether a guard depends on `now`.
    pub is_clock_relevant: bool,
    /// The slots of the control-relevant variables, and that of the clock if `is_clock_relevant`.
    relevant_slots: Vec<VariableSlot>,
    /// The live subset of `relevant_slots` in each state. `None` if all slots count as live.
    live_slots: Option<Adjacency<VariableSlot>>,
}

/// The precision with which the values of a control-relevant variable must be distinguished.
#[derive(Clone, Debug, PartialEq)]
pub enum ValueAbstraction {
    Exact,
    /// The variable is only compared with these constants, which are sorted.
    Breakpoints(Vec<Value>),
    /// The variable is only compared with constants up to this bound, and only increases until it
    /// is reset.
    Saturating(i64),
}

impl ControlAbstraction {
    pub fn from_model(model: &Model) -> ControlAbstraction {
        ControlAbstraction::from_model_and_conditions(model, Vec::new())
    }

    /// Builds the abstraction with `conditions` treated as additional guards.
    pub fn from_model_and_conditions<'a>(
        model: &'a Model,
        conditions: Vec<&'a Expr>,
    ) -> ControlAbstraction {
        let relevance = Relevance::from_guards(model, &conditions);
        let select_abstraction =
            |slot| match (relevance.breakpoints(slot), relevance.saturation_bound(slot)) {
                _ if !relevance.is_relevant(slot) => None,
                (Some(breakpoints), _) => Some(ValueAbstraction::Breakpoints(breakpoints.to_vec())),
                (_, Some(bound)) => Some(ValueAbstraction::Saturating(bound)),
                _ => Some(ValueAbstraction::Exact),
            };
        let clock_slot = model.clock_slot();
        ControlAbstraction {
            value_abstractions: (0..clock_slot).map(select_abstraction).collect(),
            is_clock_relevant: relevance.is_relevant(clock_slot),
            relevant_slots: (0..=clock_slot).filter(|&slot| relevance.is_relevant(slot)).collect(),
            live_slots: relevance.into_live(),
        }
    }

    /// Returns `true` if neither a variable nor the clock is control-relevant.
    pub fn is_empty(&self) -> bool {
        self.relevant_slots.is_empty()
    }

    /// Returns `None` if `variable` is not control-relevant.
    pub fn value_abstraction(&self, variable: VariableId) -> Option<&ValueAbstraction> {
        self.value_abstractions[variable.index()].as_ref()
    }

    /// Returns the control-relevant slots that are live in the active states of `machine`, sorted
    /// and without duplicates.
    fn list_live_slots(&self, machine: &Machine) -> Vec<VariableSlot> {
        let Some(live_slots) = &self.live_slots else {
            return self.relevant_slots.clone();
        };
        let mut slots =
            Vec::from_iter(machine.states().flat_map(|state| &live_slots[state.0]).copied());
        slots.sort_unstable();
        slots.dedup();
        slots
    }
}

impl StateAbstraction for ControlAbstraction {
    fn write_key(&self, machine: &Machine, key: &mut StateKey) {
        machine.states().for_each(|state| key.push_state(state));
        for slot in self.list_live_slots(machine) {
            let value = machine.read_slot(slot);
            key.push_value(&match self.value_abstractions.get(slot as usize) {
                Some(Some(abstraction)) => abstraction.abstract_value(value),
                _ => value,
            });
        }
    }
}

impl ValueAbstraction {
    /// Returns `true` if no guard can distinguish `min_value` from any greater number.
    pub fn is_constant_from(&self, min_value: &Value) -> bool {
        match self {
            ValueAbstraction::Exact => false,
            ValueAbstraction::Breakpoints(breakpoints) => {
                breakpoints.iter().all(|breakpoint| breakpoint.compare(min_value).is_lt())
            }
            ValueAbstraction::Saturating(bound) => min_value.as_i64() > Some(*bound),
        }
    }

    /// Maps two values to the same result only if no guard can distinguish them.
    fn abstract_value(&self, value: Value) -> Value {
        match (self, &value) {
            (ValueAbstraction::Breakpoints(breakpoints), _) => Value::Int(
                match breakpoints.binary_search_by(|breakpoint| breakpoint.compare(&value)) {
                    Ok(index) => 2 * index as i64 + 1,
                    Err(insertion_index) => 2 * insertion_index as i64,
                },
            ),
            (
                ValueAbstraction::Saturating(bound),
                Value::Int(integer) | Value::Duration(integer),
            ) => Value::Int(bound.saturating_add(1).min(*integer)),
            _ => value,
        }
    }
}
