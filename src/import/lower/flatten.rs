//! Decides which composite states become macro states or AND-states, and flattens the others.
//!
//! A sub-model is entered at its initial state and exited as a unit. A composite state that a
//! sub-model cannot represent is *flattened*: its children move into the enclosing model, and each
//! gets a copy of its transitions.

use super::CopyBudget;
use super::cross_region::{build_immediate_exit_error, find_outermost_parallel};
use super::termination::has_exhaustive_guards;
use crate::diagnostic::Diagnostic;
use crate::graph::Adjacency;
use crate::import::chart::{Chart, ROOT, StateId, StateKind, Transition, TransitionKind};
use crate::source::Span;

/// Adds an initial transition to each region, and a default transition to each history state, that
/// lacks one.
pub fn add_initial_states(chart: &mut Chart) {
    let (children, outgoing) = (chart.collect_children(), chart.collect_outgoing());
    let mut default_states = vec![None; chart.states.len()];
    let mut is_target = vec![false; chart.states.len()];
    is_target[ROOT] = true;
    for transition in &chart.transitions {
        is_target[transition.to] = true;
        if chart[transition.from].kind == StateKind::Initial {
            default_states[chart[transition.from].parent].get_or_insert(transition.to);
        }
    }
    for region in 0..children.len() {
        if chart[region].kind != StateKind::Region {
            continue;
        }
        let can_be_default = |&child: &StateId| {
            chart[child].kind != StateKind::Initial && !chart[child].is_history()
        };
        let first_child = children[region].iter().copied().find(can_be_default);
        let declared_default =
            default_states[region].filter(|&default_state| !chart[default_state].is_history());
        let default_state =
            declared_default.or(first_child).unwrap_or_else(|| chart.get_or_add_final(region));
        if default_states[region].is_none() {
            let composite = chart[region].parent;
            if first_child.is_some() && (is_target[composite] || chart[composite].is_parallel()) {
                chart.diagnostics.report(build_default_initial_warning(chart, default_state));
                is_target[default_state] = true;
            }
            let initial = chart.get_or_add_initial(region);
            chart.add_transition(initial, default_state, Span::DUMMY);
        }
        for &child in &children[region] {
            if chart[child].is_history() && outgoing[child].is_empty() {
                chart.add_transition(child, default_state, Span::DUMMY);
            }
        }
    }
}

fn build_default_initial_warning(chart: &Chart, default_state: StateId) -> Diagnostic {
    let name = &chart[default_state].name;
    Diagnostic::warning(format!("no initial state is marked, so `{name}` is used"))
        .label(chart[default_state].span, "this is the first state")
        .hint("add an initial transition")
}

pub fn flatten_composite_states(chart: &mut Chart) -> Result<(), Diagnostic> {
    let (children, outgoing) = (chart.collect_children(), chart.collect_outgoing());
    demote_unused_final_states(chart, &outgoing);
    mark_flattened_states(chart, &children, &outgoing);
    copy_transitions_to_children(chart, &children, &outgoing)?;

    for index in 0..chart.transitions.len() {
        let to = chart.transitions[index].to;
        if chart[to].is_flattened {
            chart.transitions[index].to = chart.get_or_add_initial(chart[to].regions[0]);
        }
        chart.transitions[index].is_urgent |= needs_urgency(chart, &chart.transitions[index]);
    }
    Ok(())
}

/// Returns `true` if `transition` is immediate and an asynchronous transition could preempt it: one
/// of an enclosing state, or the end of the test, which would run the exit action of its source too
/// late.
fn needs_urgency(chart: &Chart, transition: &Transition) -> bool {
    let (from, is_nested) =
        (&chart[transition.from], chart.declaring_region(transition.from) != ROOT);
    match transition.kind {
        _ if transition.is_else => false,
        TransitionKind::Completion => is_nested || !from.exit.is_empty(),
        _ => from.is_transient() && is_nested,
    }
}

/// Converts the final states of a nested parallel state without a completion transition to simple
/// states. A sub-model that has ended must be exited, whereas the original chart stays in the
/// state.
fn demote_unused_final_states(chart: &mut Chart, outgoing: &[Vec<usize>]) {
    for (state, outgoing_indices) in outgoing.iter().enumerate() {
        let is_nested_parallel = chart[state].is_parallel() && chart[state].parent != ROOT;
        if is_nested_parallel
            && chart.can_complete(state)
            && completion_transitions(chart, outgoing_indices).next().is_none()
        {
            for region in chart[state].regions.clone() {
                if let Some(final_state) = chart[region].final_state.take() {
                    chart[final_state].kind = StateKind::Simple;
                }
            }
        }
    }
}

fn completion_transitions<'c>(
    chart: &'c Chart,
    outgoing_indices: &[usize],
) -> impl Iterator<Item = &'c Transition> {
    let transitions = outgoing_indices.iter().map(|&index| &chart.transitions[index]);
    transitions.filter(|transition| transition.kind == TransitionKind::Completion)
}

fn mark_flattened_states(chart: &mut Chart, children: &[Vec<StateId>], outgoing: &[Vec<usize>]) {
    let mut to_flatten = Vec::new();
    // A transition that needs the active leaf state as its source flattens all descendants of its
    // source.
    let mut to_flatten_recursively = Vec::new();
    for transition in &chart.transitions {
        let Transition { from, to, domain, .. } = *transition;
        if chart[domain].parent == from && from != ROOT {
            to_flatten.push(from);
        } else {
            let lifted = find_outermost_parallel(chart, from, domain);
            let exited = chart.ancestors_below(from, domain).skip(1);
            to_flatten.extend(
                exited.skip_while(|&ancestor| lifted.is_some_and(|lifted| lifted != ancestor)),
            );
        }
        to_flatten.extend(chart.ancestors_below(to, domain).skip(1));
        if chart.is_interrupt(transition) && needs_leaf_source(transition) {
            to_flatten_recursively.push(from);
        }
    }
    for (id, state) in chart.states.iter().enumerate() {
        let composite = chart[state.parent].parent;
        let may_deadlock =
            state.kind == StateKind::Simple && !has_exhaustive_guards(chart, &outgoing[id]);
        to_flatten.extend(may_deadlock.then_some(composite));
        let waits_after_completion = state.parent != ROOT
            && chart.can_complete(id)
            && !completion_transitions(chart, &outgoing[id]).any(Transition::is_unconditional);
        to_flatten.extend(waits_after_completion.then_some(id));
        let is_regular_state = |&&child: &&StateId| {
            !matches!(chart[child].kind, StateKind::Initial | StateKind::Final)
        };
        let is_only_child_of_region = state.kind == StateKind::Composite
            && chart[composite].is_parallel()
            && children[state.parent].iter().filter(is_regular_state).nth(1).is_none();
        to_flatten.extend(is_only_child_of_region.then_some(id));
    }
    let child_edges = (0..).zip(&chart.states).flat_map(|(id, state)| {
        let first_region_children =
            state.regions.first().into_iter().flat_map(|&region| &children[region]);
        first_region_children.map(move |&child| (id, child as u32))
    });
    let is_in_flattened_tree = Adjacency::new(chart.states.len(), child_edges)
        .compute_reachable(to_flatten_recursively.iter().map(|&state| state as u32).collect());
    to_flatten.extend((0..chart.states.len()).filter(|&state| is_in_flattened_tree[state]));
    for state in to_flatten {
        if let [region] = chart[state].regions[..] {
            chart[state].is_flattened = true;
            chart[region].is_flattened = true;
        }
    }
}

/// Returns `true` if `transition` is urgent or internal, which an asynchronous transition cannot
/// be.
fn needs_leaf_source(transition: &Transition) -> bool {
    transition.is_urgent || transition.kind == TransitionKind::Internal
}

/// Replaces each transition of a flattened state with a copy for each of its children.
fn copy_transitions_to_children(
    chart: &mut Chart,
    children: &[Vec<StateId>],
    outgoing: &[Vec<usize>],
) -> Result<(), Diagnostic> {
    for region in 0..children.len() {
        if chart[region].kind != StateKind::Region || !chart[region].is_flattened {
            continue;
        }
        let outgoing_indices = &outgoing[chart[region].parent];
        let always_completes =
            completion_transitions(chart, outgoing_indices).any(Transition::is_unconditional);
        if let Some(final_state) = chart[region].final_state {
            chart[final_state].kind =
                if always_completes { StateKind::Transient } else { StateKind::Simple };
        }
        let initial = chart.get_or_add_initial(region);
        if chart[initial].kind == StateKind::Initial {
            chart[initial].kind = StateKind::Transient;
        }
    }
    let mut budget = CopyBudget::default();
    for mut transition in std::mem::take(&mut chart.transitions) {
        let mut stack = vec![transition.from];
        if transition.kind == TransitionKind::Completion && chart[transition.from].is_flattened {
            let final_state = chart.get_or_add_final(chart[transition.from].regions[0]);
            transition.is_urgent =
                chart[final_state].kind == StateKind::Simple && transition.event.is_none();
            transition.kind = TransitionKind::External;
            stack = vec![final_state];
            // In SCXML, every eventless transition has priority over the event `done`.
            if chart.uses_scxml_semantics {
                transition.rank.0 = 0;
            }
        }
        while let Some(from) = stack.pop() {
            let descends = chart[from].kind == StateKind::Composite
                && transition.kind != TransitionKind::Completion
                && (chart[from].is_flattened || needs_leaf_source(&transition));
            if descends && transition.is_urgent && chart[from].is_parallel() {
                return Err(build_immediate_exit_error(chart, &transition, from));
            } else if descends {
                let region_children = &children[chart[from].regions[0]];
                budget.charge(region_children.len(), transition.span)?;
                let final_state =
                    chart[chart[from].regions[0]].final_state.filter(|_| transition.is_urgent);
                let is_stable = |&&child: &&StateId| {
                    matches!(chart[child].kind, StateKind::Simple | StateKind::Composite)
                        || Some(child) == final_state
                };
                stack.extend(region_children.iter().rev().filter(is_stable));
            } else {
                let mut copy = Transition { from, ..transition.clone() };
                if copy.kind == TransitionKind::Internal {
                    (copy.to, copy.domain) = (from, chart[from].parent);
                }
                chart.transitions.push(copy);
            }
        }
    }
    Ok(())
}
