//! Encodes transition priorities as guards. In a state chart, a transition of an inner state
//! overrides one of an outer state on the same event. In the language, any enabled transition may
//! fire, so the transition with the lower priority gets a guard.

use super::CopyBudget;
use super::broadcast::{event_prefixes, find_separating_parallel};
use super::cross_region::find_outermost_parallel;
use crate::diagnostic::Diagnostic;
use crate::import::chart::{Chart, StateId, Transition, TransitionKind};
use crate::import::script::Expr;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Trigger<'t> {
    Event(&'t str),
    Immediate,
    Completion,
}

pub fn resolve_priorities(chart: &mut Chart) -> Result<(), Diagnostic> {
    let transitions = std::mem::take(&mut chart.transitions);
    let conflict_sets = build_conflict_sets(chart, &transitions);
    let mut budget = CopyBudget::default();
    let mut overridden = Vec::new();
    for transition in &transitions {
        let higher_priority =
            find_higher_priority(transition, &conflict_sets, chart.uses_scxml_semantics);
        let always_overrides = |preferred: &&Transition| {
            preferred.from == transition.from && preferred.guard.is_none()
        };
        if higher_priority.clone().any(|preferred| always_overrides(&preferred)) {
            overridden.push(transition);
            continue;
        }
        let guard = build_priority_guard(chart, transition, higher_priority, &mut budget)?;
        chart.transitions.push(Transition { guard, ..transition.clone() });
    }
    let mut seen_ranks: FxHashSet<_> = chart.transitions.iter().map(|kept| kept.rank).collect();
    let removed = overridden.into_iter().filter(|removed| seen_ranks.insert(removed.rank));
    let removed: Vec<_> =
        removed.map(|removed| (chart.describe_transition(removed), removed.span)).collect();
    let hint = "add a guard to the transition that has priority";
    chart.diagnostics.warn_with_list(
        "omitted, because another transition always has priority",
        &removed,
        hint,
    );
    Ok(())
}

/// Applies SCXML's rule for two regions that react to one event when one of the transitions exits
/// the parallel state: only the first in document order fires.
pub fn resolve_region_conflicts(chart: &mut Chart) -> Result<(), Diagnostic> {
    let mut transitions = std::mem::take(&mut chart.transitions);
    let mut by_event = FxHashMap::<_, Vec<usize>>::default();
    for (index, transition) in transitions.iter().enumerate() {
        if transition.event.is_some() && transition.kind != TransitionKind::Internal {
            by_event.entry(&transition.event).or_default().push(index);
        }
    }
    let mut budget = CopyBudget::default();
    let mut conflicts = BTreeSet::new();
    for (index, exiting) in transitions.iter().enumerate() {
        let Some(parallel) = find_outermost_parallel(chart, exiting.from, exiting.domain) else {
            continue;
        };
        for &other_index in by_event.get(&exiting.event).into_iter().flatten() {
            budget.charge(1, exiting.span)?;
            let separating =
                find_separating_parallel(chart, exiting.from, transitions[other_index].from);
            if separating.is_some_and(|separating| chart.is_ancestor_of(parallel, separating)) {
                let is_first = exiting.from < transitions[other_index].from;
                conflicts.insert(if is_first {
                    (other_index, index)
                } else {
                    (index, other_index)
                });
            }
        }
    }
    // Resolve in document order, because an overridden transition does not disable any other.
    let mut conflicts = Vec::from_iter(conflicts);
    conflicts.sort_by_key(|&(overridden_index, _)| transitions[overridden_index].from);
    for group in conflicts.chunk_by(|left, right| left.0 == right.0) {
        let overridden_index = group[0].0;
        let higher_priority =
            group.iter().map(|&(_, preferred_index)| &transitions[preferred_index]);
        transitions[overridden_index].guard = build_priority_guard(
            chart,
            &transitions[overridden_index],
            higher_priority,
            &mut budget,
        )?;
    }
    chart.transitions = transitions;
    Ok(())
}

/// Returns the guard of `transition`, extended to be false while any of `higher_priority` is
/// enabled.
fn build_priority_guard<'t>(
    chart: &mut Chart,
    transition: &Transition,
    higher_priority: impl Iterator<Item = &'t Transition>,
    budget: &mut CopyBudget,
) -> Result<Option<Expr>, Diagnostic> {
    /// The number of preceding conditions that are searched for a duplicate.
    const DEDUPLICATION_WINDOW: usize = 32;
    let mut conditions = Vec::from_iter(transition.guard.clone());
    for preferred in higher_priority {
        budget.charge(
            preferred.guard.iter().flat_map(Expr::subexpressions).count() + 1,
            preferred.span,
        )?;
        let is_active = (preferred.from != transition.from)
            .then(|| chart.build_activity_condition(preferred.from));
        let is_enabled =
            Expr::conjoin(is_active.into_iter().chain(preferred.guard.clone()).collect());
        let is_new = |is_disabled: &Expr| {
            !conditions
                .iter()
                .rev()
                .take(DEDUPLICATION_WINDOW)
                .any(|condition| condition == is_disabled)
        };
        let is_disabled = is_enabled.map(Expr::negate).filter(is_new);
        conditions.extend(is_disabled);
    }
    Ok(Expr::conjoin(conditions))
}

/// Maps a state and a trigger to the transitions with that trigger, sorted by rank: those of the
/// state and, if the trigger is an event, those of its descendants.
type ConflictSets<'t> = FxHashMap<(StateId, Trigger<'t>), Vec<&'t Transition>>;

fn build_conflict_sets<'t>(chart: &Chart, transitions: &'t [Transition]) -> ConflictSets<'t> {
    let sources: FxHashSet<_> = transitions.iter().map(|transition| transition.from).collect();
    let mut conflict_sets = ConflictSets::default();
    // A transition with a manual condition may or may not fire, so it overrides nothing.
    for transition in transitions.iter().filter(|transition| transition.manual_condition.is_none())
    {
        let Some(trigger) = get_trigger(transition) else {
            continue;
        };
        let max_ancestors = if matches!(trigger, Trigger::Event(_)) { usize::MAX } else { 1 };
        for state in chart.ancestors(transition.from).take(max_ancestors) {
            if sources.contains(&state) {
                conflict_sets.entry((state, trigger)).or_default().push(transition);
            }
        }
    }
    for group in conflict_sets.values_mut() {
        group.sort_by_key(|transition| transition.rank);
    }
    conflict_sets
}

fn get_trigger(transition: &Transition) -> Option<Trigger<'_>> {
    match &transition.event {
        _ if transition.is_else => None,
        Some(event) => Some(Trigger::Event(event)),
        None if transition.kind == TransitionKind::Completion => Some(Trigger::Completion),
        None => transition.is_urgent.then_some(Trigger::Immediate),
    }
}

fn find_higher_priority<'t>(
    transition: &'t Transition,
    conflict_sets: &'t ConflictSets<'t>,
    uses_scxml_semantics: bool,
) -> impl Iterator<Item = &'t Transition> + Clone {
    let event = transition.event.as_deref().filter(|_| uses_scxml_semantics).unwrap_or("");
    let prefixes = event_prefixes(event).map(Trigger::Event);
    let (negated_depth, _) = transition.rank;
    let rank_limit = if uses_scxml_semantics { transition.rank } else { (negated_depth, 0) };
    get_trigger(transition)
        .into_iter()
        .chain(prefixes)
        .filter_map(|trigger| conflict_sets.get(&(transition.from, trigger)))
        .flat_map(move |group| {
            group.iter().copied().take_while(move |candidate| candidate.rank < rank_limit)
        })
}
