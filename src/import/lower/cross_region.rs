//! Lowers transitions that cross the boundary of a parallel state, which cannot be flattened.
//!
//! A transition that exits a region is *lifted*: its source becomes the parallel state, and its
//! guard requires the original source to be active. A transition to a non-default state of a region
//! targets the parallel state instead, and sets a flag that the region's initial transitions test.

use crate::diagnostic::Diagnostic;
use crate::import::chart::{Chart, ROOT, State, StateId, StateKind, Transition, TransitionKind};
use crate::import::script::{Expr, Statement, VariableScope};
use crate::source::Span;
use compact_str::format_compact;
use indexmap::IndexMap;
use rustc_hash::FxHashSet;

/// Sets the domain and rank of each transition, and redirects those that target a descendant of a
/// parallel state from outside.
pub fn resolve_domains_and_entries(chart: &mut Chart) {
    let outgoing = chart.collect_outgoing();
    let find_default_state = |region: &State| match outgoing[region.initial_state?][..] {
        [index] => Some(&chart.transitions[index])
            .filter(|transition| transition.event.is_none())
            .map(|transition| transition.to),
        _ => None,
    };
    let default_states: Vec<_> = chart.states.iter().map(find_default_state).collect();
    let mut default_entry_guards = IndexMap::<StateId, Vec<Expr>>::new();
    let mut declared_flags = FxHashSet::default();
    let mut index = 0;
    while let Some(transition) = chart.transitions.get(index) {
        let (to, domain) = (transition.to, compute_domain(chart, transition));
        let rank = (-(chart.ancestors(transition.from).count() as isize), index);
        let parallel = find_outermost_parallel(chart, to, domain);
        let path: Vec<_> =
            parallel.iter().flat_map(|&parallel| chart.ancestors_below(to, parallel)).collect();
        if let Some(&region) = path.last()
            && !path.chunks(2).all(|level| default_states[level[1]] == Some(level[0]))
        {
            let name = format_compact!("to_{}", chart[to].name);
            let flag = chart.variables.intern(
                VariableScope::EntryOverride(region, to),
                &name,
                Span::DUMMY,
            );
            let assign_flag = |value| Statement::assign_bool(flag, value);
            chart.transitions[index].action.push(assign_flag(true));
            if declared_flags.insert(flag) {
                let initial = chart.get_or_add_initial(region);
                let entry_transition = chart.add_transition(initial, to, Span::DUMMY);
                (entry_transition.guard, entry_transition.action) =
                    (Some(Expr::variable(flag)), vec![assign_flag(false)]);
                default_entry_guards
                    .entry(initial)
                    .or_default()
                    .push(Expr::variable(flag).negate());
            }
        }
        let transition = &mut chart.transitions[index];
        (transition.to, transition.domain, transition.rank) =
            (parallel.unwrap_or(to), domain, rank);
        index += 1;
    }
    for (initial, conditions) in default_entry_guards {
        for &transition_index in &outgoing[initial] {
            Expr::conjoin(conditions.clone()).into_iter().for_each(|no_override| {
                chart.transitions[transition_index].add_guard_condition(no_override)
            });
        }
    }
}

fn compute_domain(chart: &Chart, transition: &Transition) -> StateId {
    let Transition { from, to, kind, span, .. } = *transition;
    // In SCXML, a region is a state, and a transition that exits it also exits the parallel state.
    let exits_parallel_states =
        chart.uses_scxml_semantics && kind != TransitionKind::Internal && span != Span::DUMMY;
    let contains_target = |&ancestor: &StateId| {
        chart[ancestor].kind == StateKind::Region
            && !(exits_parallel_states && chart[chart[ancestor].parent].is_parallel())
            && chart.is_ancestor_of(ancestor, to)
    };
    let local_region = match (kind, &chart[from].regions[..]) {
        (TransitionKind::Local, [region]) => Some(*region).filter(contains_target),
        _ => None,
    };
    local_region.or_else(|| chart.ancestors(from).find(contains_target)).unwrap_or(ROOT)
}

/// Returns the outermost parallel state strictly between `state` and its ancestor `region`.
pub fn find_outermost_parallel(chart: &Chart, state: StateId, region: StateId) -> Option<StateId> {
    if chart[state].regions.contains(&region) {
        return None;
    }
    let ancestors = chart.ancestors_below(state, region).skip(1);
    ancestors.filter(|&ancestor| chart[ancestor].is_parallel()).last()
}

pub fn lift_exiting_transitions(chart: &mut Chart) -> Result<(), Diagnostic> {
    for index in 0..chart.transitions.len() {
        let transition = &chart.transitions[index];
        let from = transition.from;
        let Some(parallel) = find_outermost_parallel(chart, from, transition.domain) else {
            continue;
        };
        if transition.is_urgent
            || transition.is_else
            || transition.kind == TransitionKind::Completion
        {
            return Err(build_immediate_exit_error(chart, transition, parallel));
        }
        let is_active = chart.build_activity_condition(from);
        chart.transitions[index].from = parallel;
        chart.transitions[index].add_guard_condition(is_active);
    }
    Ok(())
}

pub fn build_immediate_exit_error(
    chart: &Chart,
    transition: &Transition,
    parallel: StateId,
) -> Diagnostic {
    let name = &chart[parallel].name;
    Diagnostic::error(format!("cannot translate a transition that exits `{name}` immediately"))
        .label(transition.span, "this transition has no event")
        .note("an AND-state is left on an event, or when all its regions have ended")
        .hint("give the transition an event")
}
