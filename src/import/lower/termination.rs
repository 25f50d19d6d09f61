//! Makes a chart deadlock-free and terminating. The models of other tools may stop in any state or
//! run forever, but a test must always have an enabled transition and be able to reach `End`.

use super::round_down_probability;
use crate::diagnostic::Diagnostic;
use crate::graph::Adjacency;
use crate::import::chart::{Chart, ROOT, State, StateId, StateKind, Transition, TransitionKind};
use crate::import::script::{VariableScope, is_exhaustive};
use crate::source::Span;
use compact_str::format_compact;

/// The probability of a fallback transition, which is added where all other transitions may be
/// disabled.
const FALLBACK_PROBABILITY: f64 = 0.01;

const TERMINAL_REASON: &str = "No transition leaves this state in the original, so the test ends.";
const GUARDED_REASON: &str = "The guards here may all be false, so the test must be able to end.";
const WAITING_REASON: &str = "A step in which nothing happens: here the original may have to wait.";
const COMPLETED_REASON: &str = "The original stays in this state after its regions have ended.";

/// Returns `true` if, for all values of the variables, at least one of the transitions at
/// `outgoing_indices` is provably enabled. Interrupts are ignored.
pub fn has_exhaustive_guards(chart: &Chart, outgoing_indices: &[usize]) -> bool {
    let transitions = outgoing_indices.iter().map(|&index| &chart.transitions[index]);
    let transitions = transitions.filter(|transition| !chart.is_interrupt(transition));
    let guards: Option<Vec<_>> = transitions.map(|transition| transition.guard.as_ref()).collect();
    guards.is_none_or(|guards| is_exhaustive(&guards))
}

pub fn prevent_deadlocks(chart: &mut Chart) {
    for (state, mut outgoing_indices) in chart.collect_outgoing().into_iter().enumerate() {
        let needs_transition = match chart[state].kind {
            StateKind::Simple | StateKind::Transient | StateKind::Initial => true,
            _ => !chart[state].is_flattened && chart.can_complete(state),
        };
        if needs_transition && chart[state].kind == StateKind::Composite {
            copy_interrupts_as_completions(chart, &mut outgoing_indices);
        }
        if needs_transition && !has_exhaustive_guards(chart, &outgoing_indices) {
            outgoing_indices.retain(|&index| !chart.is_interrupt(&chart.transitions[index]));
            add_fallback_transition(chart, state, &outgoing_indices);
        }
    }
}

/// Adds a completion transition for each interrupt of a composite state `S`, unless the guards of
/// its other transitions are exhaustive. `S.*` is disabled once `S` has completed, whereas the
/// original chart still reacts to the events of the interrupts.
fn copy_interrupts_as_completions(chart: &mut Chart, outgoing_indices: &mut Vec<usize>) {
    if has_exhaustive_guards(chart, outgoing_indices) {
        return;
    }
    for index in outgoing_indices.clone() {
        if chart.is_interrupt(&chart.transitions[index]) {
            let kind = TransitionKind::Completion;
            outgoing_indices.push(chart.transitions.len());
            chart.transitions.push(Transition { kind, ..chart.transitions[index].clone() });
        }
    }
}

/// Adds a transition that keeps `state` from deadlocking. An `else` that can never fire would make
/// full coverage impossible, so the fallback of a non-transient state is unguarded and has a low
/// probability.
fn add_fallback_transition(chart: &mut Chart, state: StateId, outgoing_indices: &[usize]) {
    let (model_region, parent) = (chart.declaring_region(state), chart[state].parent);
    let (to, kind, reason) = match chart[state].kind {
        StateKind::Simple if model_region != ROOT => {
            (state, TransitionKind::Internal, WAITING_REASON)
        }
        _ if model_region != ROOT => {
            let name = format_compact!("{}_waiting", chart[state].name);
            let waiting = chart.add_state(parent, StateKind::Simple, &name, Span::DUMMY);
            add_fallback_transition(chart, waiting, &[]);
            (waiting, TransitionKind::External, COMPLETED_REASON)
        }
        _ if outgoing_indices.is_empty() => {
            (chart.get_or_add_final(ROOT), TransitionKind::External, TERMINAL_REASON)
        }
        _ => (chart.get_or_add_final(ROOT), TransitionKind::External, GUARDED_REASON),
    };
    let is_else = chart[state].is_transient() && !outgoing_indices.is_empty();
    let needs_weight =
        !is_else && outgoing_indices.iter().any(|&index| !chart.transitions[index].is_urgent);
    for &index in outgoing_indices.iter().filter(|_| needs_weight) {
        let weight = &mut chart.transitions[index].weight;
        *weight = weight.map(|weight| weight * (1.0 - FALLBACK_PROBABILITY));
    }
    let is_composite = chart[state].kind == StateKind::Composite;
    let fallback = chart.add_transition(state, to, Span::DUMMY);
    fallback.kind = if is_composite { TransitionKind::Completion } else { kind };
    fallback.is_else = is_else;
    fallback.weight = needs_weight.then_some(FALLBACK_PROBABILITY);
    fallback.reason = Some(reason);
}

/// Gives the added transitions to `End` an event if any exit action has expected results. Ending a
/// test runs the exit actions, so the system must be notified, or it would fail for the missing
/// outputs.
pub fn add_end_event(chart: &mut Chart) {
    let scopes: Vec<_> = chart.variables.iter().map(|(scope, ..)| scope).collect();
    let mut has_expected_outputs = false;
    for exit in chart.states.iter().flat_map(|state| &state.exit) {
        exit.visit_expressions(&mut |target, _| {
            has_expected_outputs |=
                target.is_some_and(|target| *scopes[target] == VariableScope::Output)
        });
    }
    chart.end_event = has_expected_outputs.then(|| "end_of_test".into());
    for transition in &mut chart.transitions {
        if matches!(transition.reason, Some(TERMINAL_REASON | GUARDED_REASON)) {
            transition.event = chart.end_event.clone();
        }
    }
}

/// Requests `* -> End` if some state cannot reach `End` or some transition has a guard, provided
/// that it could fire in some state. Adds a fallback transition to each state that still cannot
/// reach `End`, or fails if immediate transitions loop forever from that state.
pub fn ensure_end_reachable(chart: &mut Chart) -> Result<(), Diagnostic> {
    let is_leaf = |&state: &StateId| {
        !matches!(chart[state].kind, StateKind::Region | StateKind::Removed | StateKind::Composite)
    };
    let states: Vec<_> = (0..chart.states.len()).filter(is_leaf).collect();
    let is_guarded = chart.transitions.iter().any(|transition| transition.guard.is_some());
    let outgoing = chart.collect_outgoing();
    let reaches_end =
        compute_backward_reachability(chart, &outgoing, Vec::from_iter(chart[ROOT].final_state));
    let has_trap_state = states.iter().any(|&state| !reaches_end[state]);
    let can_be_interrupted =
        |&state: &StateId| is_interruptible(chart, find_exit_state(chart, state), &outgoing);
    let mut exit_states: Vec<_> = states.iter().copied().filter(can_be_interrupted).collect();
    // A guard may permanently disable the only path to `End`.
    if (has_trap_state || is_guarded) && !exit_states.is_empty() {
        chart.end_probability =
            Some(round_down_probability(1.0 / choose_mean_length(chart, &outgoing) as f64));
    }
    exit_states.extend(chart[ROOT].final_state);
    let reaches_end = compute_backward_reachability(chart, &outgoing, exit_states);
    for state in states.into_iter().filter(|&state| !reaches_end[state]) {
        let state = find_exit_state(chart, state);
        let outgoing_indices = &outgoing[state];
        if chart[state].kind == StateKind::Initial || chart[state].span == Span::DUMMY {
            continue;
        }
        let is_immediate = |&index: &usize| chart.transitions[index].is_urgent;
        if chart[state].kind != StateKind::Simple || outgoing_indices.iter().any(is_immediate) {
            let name = &chart[state].name;
            return Err(Diagnostic::error(format!(
                "the chart never reaches a stable state after `{name}`"
            ))
            .label(chart[state].span, "immediate transitions loop forever from this state"));
        }
        add_fallback_transition(chart, state, outgoing_indices);
    }
    Ok(())
}

/// Returns the state whose transitions continue from `state`: the composite state for the final
/// state of a nested region, and `state` itself otherwise.
fn find_exit_state(chart: &Chart, state: StateId) -> StateId {
    let State { kind, parent, .. } = chart[state];
    if kind == StateKind::Final && parent != ROOT { chart[parent].parent } else { state }
}

/// Returns `true` if an asynchronous transition can fire in `state`.
fn is_interruptible(chart: &Chart, state: StateId, outgoing: &[Vec<usize>]) -> bool {
    let transitions = outgoing[state].iter().map(|&index| &chart.transitions[index]);
    let non_interrupts =
        || transitions.clone().filter(|transition| !chart.is_interrupt(transition));
    let is_choice = non_interrupts().next().is_some()
        && non_interrupts()
            .all(|transition| transition.event.is_none() && !transition.is_unconditional());
    matches!(chart[state].kind, StateKind::Simple | StateKind::Transient | StateKind::Composite)
        && !is_choice
        && !has_unconditional_urgent(chart, &outgoing[state])
}

/// Returns `true` if one of the transitions always fires immediately, before any event can.
fn has_unconditional_urgent(chart: &Chart, outgoing_indices: &[usize]) -> bool {
    let mut transitions = outgoing_indices.iter().map(|&index| &chart.transitions[index]);
    transitions.any(|transition| {
        transition.is_urgent && transition.guard.is_none() && !chart.is_interrupt(transition)
    })
}

/// Returns whether each state reaches one of `targets` with positive probability, ignoring guards.
/// Indexed by `StateId`.
fn compute_backward_reachability(
    chart: &Chart,
    outgoing: &[Vec<usize>],
    targets: Vec<StateId>,
) -> Vec<bool> {
    // Node `state_count + id` represents any descendant of the state `id`.
    let state_count = chart.states.len();
    let mut predecessors = vec![Vec::new(); 2 * state_count];
    for (id, state) in chart.states.iter().enumerate().skip(1) {
        let interruptible_state =
            is_interruptible(chart, find_exit_state(chart, id), outgoing).then_some(id);
        predecessors[state_count + state.parent]
            .extend(interruptible_state.into_iter().chain([state_count + id]));
        for initial in state.regions.iter().filter_map(|&region| chart[region].initial_state) {
            predecessors[initial].push(id);
        }
    }
    let has_urgent = Vec::from_iter(
        outgoing.iter().map(|outgoing_indices| has_unconditional_urgent(chart, outgoing_indices)),
    );
    for transition in &chart.transitions {
        let from = &chart[transition.from];
        match transition.kind {
            _ if transition.weight == Some(0.0) || transition.outcome_probability == Some(0.0) => {}
            _ if chart.is_interrupt(transition) => {
                predecessors[transition.to].extend([state_count + transition.from, transition.from])
            }
            TransitionKind::Completion => {
                predecessors[transition.to]
                    .extend(from.regions.iter().filter_map(|&region| chart[region].final_state));
            }
            _ if has_urgent[transition.from] && !transition.is_urgent => {}
            _ => predecessors[transition.to].push(transition.from),
        }
    }
    let reversed_edges = (0..).zip(&predecessors).flat_map(|(node, node_predecessors)| {
        node_predecessors.iter().map(move |&predecessor| (node, predecessor as u32))
    });
    Adjacency::new(predecessors.len(), reversed_edges)
        .compute_reachable(targets.iter().map(|&state| state as u32).collect())
}

/// Returns a mean test length that is long enough to explore the model and reach its deepest state,
/// and well below the step limit of a test.
fn choose_mean_length(chart: &Chart, outgoing: &[Vec<usize>]) -> usize {
    let mut is_visited = vec![false; chart.states.len()];
    let mut frontier = Vec::from_iter(chart[ROOT].initial_state);
    let mut depth = 0;
    while !frontier.is_empty() {
        let outgoing_indices = frontier.iter().flat_map(|&state| &outgoing[state]);
        let successors = outgoing_indices.map(|&index| chart.transitions[index].to);
        frontier = successors.filter(|&to| !std::mem::replace(&mut is_visited[to], true)).collect();
        depth += 1;
    }
    chart.transitions.len().max(10 * depth).clamp(50, 5000).max(2 * depth)
}
