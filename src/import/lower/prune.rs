//! Removes the states and transitions that are unreachable, found by depth-first search from the
//! initial state.

use crate::diagnostic::Diagnostic;
use crate::import::chart::{Chart, ROOT, StateId, StateKind, TransitionKind};
use crate::source::Span;
use rustc_hash::FxHashSet;

pub fn remove_unreachable(chart: &mut Chart) -> Result<(), Diagnostic> {
    let is_reachable = compute_reachability(chart);
    let mut unreachable_states = Vec::new();
    for (id, state) in chart.states.iter_mut().enumerate() {
        state.final_state = state.final_state.filter(|&end| is_reachable[end]);
        if !is_reachable[id] && state.kind != StateKind::Removed {
            if state.span != Span::DUMMY && state.kind != StateKind::Region {
                unreachable_states.push((state.name.to_string(), state.span));
            }
            state.kind = StateKind::Removed;
        }
    }
    let hint = "add a transition that leads there, or import the file that has one with this";
    chart.diagnostics.warn_with_list("omitted as unreachable", &unreachable_states, hint);

    let mut transitions = std::mem::take(&mut chart.transitions);
    let mut dead_completions = Vec::new();
    transitions.retain(|transition| {
        let is_dead_completion =
            transition.kind == TransitionKind::Completion && !chart.can_complete(transition.from);
        if is_dead_completion && is_reachable[transition.from] && transition.span != Span::DUMMY {
            dead_completions.push((chart.describe_transition(transition), transition.span));
        }
        is_reachable[transition.from] && !is_dead_completion
    });
    chart.transitions = transitions;
    let hint = "add a path to the final state within the source";
    chart.diagnostics.warn_with_list(
        "omitted, because the source state never completes",
        &dead_completions,
        hint,
    );

    if chart.transitions.iter().all(|transition| transition.span == Span::DUMMY) {
        return Err(Diagnostic::error("no transition can be reached from the start")
            .label(chart[ROOT].span, "this model has nothing to test"));
    }
    Ok(())
}

enum Visit {
    /// The state is a transition's target.
    Enter(StateId),
    /// The state or one of its descendants is active.
    Activate(StateId),
}

/// Returns whether each state can become active, ignoring guards. Indexed by `StateId`.
fn compute_reachability(chart: &Chart) -> Vec<bool> {
    let outgoing = chart.collect_outgoing();
    let mut is_entered = vec![false; chart.states.len()];
    let mut is_active = is_entered.clone();
    let mut completed_region_counts = vec![0; chart.states.len()];
    let targets = |state: StateId, is_completion: bool| {
        outgoing[state]
            .iter()
            .map(|&index| &chart.transitions[index])
            .filter(move |transition| {
                (transition.kind == TransitionKind::Completion) == is_completion
            })
            .filter(|transition| transition.kind != TransitionKind::Internal)
            .map(|transition| Visit::Enter(transition.to))
    };
    let enter_initial = |&region: &StateId| chart[region].initial_state.map(Visit::Enter);
    // A shallow history enters a state by its initial state, even if all other transitions target
    // its descendants.
    let histories = chart.states.iter().filter(|state| state.kind == StateKind::ShallowHistory);
    let history_regions: FxHashSet<_> = histories.map(|history| history.parent).collect();
    let mut stack = Vec::from_iter(enter_initial(&ROOT));
    while let Some(visit) = stack.pop() {
        match visit {
            Visit::Enter(state) if !std::mem::replace(&mut is_entered[state], true) => {
                stack.push(Visit::Activate(state));
                stack.extend(chart[state].regions.iter().filter_map(enter_initial));
            }
            Visit::Activate(state) if !std::mem::replace(&mut is_active[state], true) => {
                let parent = chart[state].parent;
                stack.push(Visit::Activate(parent));
                stack.extend(targets(state, false));
                if chart[state].is_parallel() || history_regions.contains(&parent) {
                    stack.push(Visit::Enter(state));
                }
                if chart[state].kind == StateKind::Final && parent != ROOT {
                    let composite = chart[parent].parent;
                    completed_region_counts[composite] += 1;
                    if completed_region_counts[composite] == chart[composite].regions.len() {
                        stack.extend(targets(composite, true));
                    }
                }
            }
            _ => {}
        }
    }
    is_active
}
