//! Moves entry and exit actions onto transitions where they cannot stay on their state: for a
//! flattened state, and for a state with an internal transition, which must not run them.

use crate::graph::Adjacency;
use crate::import::chart::{Chart, State, StateKind, Transition, TransitionKind};
use crate::import::script::Statement;
use crate::source::Span;

pub fn relocate_state_actions(chart: &mut Chart) {
    let mut is_relocated: Vec<_> = chart.states.iter().map(|state| state.is_flattened).collect();
    let mut is_interrupted = vec![false; chart.states.len()];
    for transition in &chart.transitions {
        let from = &chart[transition.from];
        let has_actions = !from.entry.is_empty() || !from.exit.is_empty();
        is_relocated[transition.from] |= transition.kind == TransitionKind::Internal && has_actions;
        is_interrupted[transition.from] |= chart.is_interrupt(transition);
    }
    // The source of an asynchronous transition is not known statically, so the exit action of the
    // macro state tests which states are active.
    let mut conditional_exit_states: Vec<_> = (0..chart.states.len())
        .filter(|&state| is_relocated[state] && chart[state].kind != StateKind::Removed)
        .filter(|&state| !chart[state].exit.is_empty() || chart[state].activity_flag.is_some())
        .filter(|&state| chart.ancestors(state).any(|ancestor| is_interrupted[ancestor]))
        .collect();
    conditional_exit_states.sort_by_key(|&state| chart.ancestors(state).count());
    let activity_conditions: Vec<_> = conditional_exit_states
        .iter()
        .map(|&state| chart.build_activity_condition(state))
        .collect();
    chart.states.iter_mut().for_each(State::emit_activity_flag_updates);
    for (state, is_active) in conditional_exit_states.into_iter().zip(activity_conditions) {
        let exit = Statement::If(is_active, chart[state].exit.clone(), Vec::new());
        let macro_state = chart[chart.declaring_region(state)].parent;
        chart[macro_state].exit.insert(0, exit);
    }
    move_onto_transitions(chart, &is_relocated);
    bypass_generated_junctions(chart);
}

fn move_onto_transitions(chart: &mut Chart, is_relocated: &[bool]) {
    if !is_relocated.contains(&true) {
        return;
    }
    for index in 0..chart.transitions.len() {
        let Transition { from, to, domain, kind, .. } = chart.transitions[index];
        if kind == TransitionKind::Internal {
            continue;
        }
        let relocated_ancestors =
            |state| chart.ancestors_below(state, domain).filter(|&ancestor| is_relocated[ancestor]);
        let exits = relocated_ancestors(from).flat_map(|state| &chart[state].exit);
        let entered: Vec<_> = relocated_ancestors(to).collect();
        let entries = entered.iter().rev().flat_map(|&state| &chart[state].entry);
        let action = exits.chain(&chart.transitions[index].action).chain(entries);
        chart.transitions[index].action = action.cloned().collect();
    }
    for (state, _) in
        chart.states.iter_mut().zip(is_relocated).filter(|(_, is_relocated)| **is_relocated)
    {
        state.entry.clear();
        state.exit.clear();
    }
}

/// Redirects transitions past the generated initial and final states of flattened states, each of
/// which would add a step to a test.
fn bypass_generated_junctions(chart: &mut Chart) {
    let outgoing = chart.collect_outgoing();
    let always_fires =
        |transition: &Transition| transition.event.is_none() && transition.is_unconditional();
    let bypass_transitions: Vec<Option<Transition>> = chart
        .states
        .iter()
        .zip(&outgoing)
        .map(|(state, indices)| match indices[..] {
            [index] if state.kind == StateKind::Transient && state.span == Span::DUMMY => {
                Some(&chart.transitions[index])
                    .filter(|transition| always_fires(transition))
                    .cloned()
            }
            _ => None,
        })
        .collect();
    for transition in &mut chart.transitions {
        const MAX_CHAIN_LENGTH: usize = 16;
        let chain = std::iter::successors(bypass_transitions[transition.to].as_ref(), |next| {
            bypass_transitions[next.to].as_ref()
        });
        for next in chain.take(MAX_CHAIN_LENGTH) {
            transition.to = next.to;
            transition.action.extend_from_slice(&next.action);
        }
    }
    let edges =
        chart.transitions.iter().map(|transition| (transition.from as u32, transition.to as u32));
    let sources = (0..).zip(&bypass_transitions).filter(|(_, bypass)| bypass.is_none());
    let is_kept = Adjacency::new(chart.states.len(), edges)
        .compute_reachable(sources.map(|(state, _)| state).collect());
    chart.transitions.retain(|transition| is_kept[transition.from]);
    for (state, _) in chart.states.iter_mut().zip(is_kept).filter(|(_, is_kept)| !is_kept) {
        state.kind = StateKind::Removed;
    }
}
