//! Defers the exit actions of final states and completed regions. In SCXML, a `<final>` stays
//! active until its parent is exited, and a completed region until its parallel state is. In a
//! model, both end immediately.

use crate::import::chart::{Chart, ROOT, StateId, StateKind, TransitionKind};
use crate::import::script::Statement;
use std::cmp::Reverse;

pub fn defer_exit_actions(chart: &mut Chart) {
    let outgoing = chart.collect_outgoing();
    let mut states: Vec<StateId> = (0..chart.states.len())
        .filter(|&state| chart[state].kind != StateKind::Region && chart[state].parent != ROOT)
        .collect();
    states.sort_by_key(|&state| Reverse(chart.ancestors(state).count()));
    let mut disabled_interrupts = Vec::new();
    for state in states {
        let owner = chart[chart[state].parent].parent;
        if chart[state].kind == StateKind::Transient {
            defer_final_exit_action(chart, state, owner, &outgoing[owner]);
        } else if chart[owner].is_parallel() && chart.can_complete(state) {
            let exit = take_exit_action(chart, state);
            chart[owner].exit.splice(0..0, exit);
            let transitions = outgoing[state].iter().map(|&index| &chart.transitions[index]);
            let transitions = transitions.filter(|transition| chart.is_interrupt(transition));
            disabled_interrupts.extend(
                transitions
                    .map(|transition| (chart.describe_transition(transition), transition.span)),
            );
        }
    }
    let hint = "to keep the transition enabled, make the region's `<final>` a `<state>`";
    chart.diagnostics.warn_with_list(
        "disabled once its region is done",
        &disabled_interrupts,
        hint,
    );
}

fn defer_final_exit_action(
    chart: &mut Chart,
    state: StateId,
    owner: StateId,
    owner_outgoing: &[usize],
) {
    if chart[state].exit.is_empty() && chart[state].activity_flag.is_none() {
        return;
    }
    let is_active = chart.build_activity_condition(state);
    let exit_action = Statement::If(is_active, take_exit_action(chart, state), Vec::new());
    for &index in owner_outgoing {
        let (kind, to) = (chart.transitions[index].kind, chart.transitions[index].to);
        if kind == TransitionKind::Local && to != owner && chart.is_ancestor_of(owner, to) {
            chart.transitions[index].action.insert(0, exit_action.clone());
        }
    }
    chart[owner].exit.insert(0, exit_action);
}

/// Removes and returns the exit action of `state`, including the update of its activity flag.
fn take_exit_action(chart: &mut Chart, state: StateId) -> Vec<Statement> {
    chart[state].emit_activity_flag_updates();
    std::mem::take(&mut chart[state].exit)
}
