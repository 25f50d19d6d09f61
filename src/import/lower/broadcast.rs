//! Lowers events that trigger transitions in several regions of a parallel state. In the language,
//! regions fire together only on identical event names, and a transition of the parallel state
//! itself fires alone.

use super::CopyBudget;
use crate::diagnostic::Diagnostic;
use crate::import::chart::{Chart, StateId, Transition, TransitionKind};
use indexmap::IndexMap;
use rustc_hash::FxHashSet;

/// In SCXML, `key.enter` also triggers a transition on `key`. Within a parallel state that uses
/// `key.enter`, this adds a copy of that transition with the longer event name.
pub fn expand_event_prefixes(chart: &mut Chart) -> Result<(), Diagnostic> {
    let mut by_event = IndexMap::<_, Vec<&Transition>>::new();
    for transition in &chart.transitions {
        if let Some(key) =
            parallel_ancestors(chart, transition.from).last().zip(transition.event.as_deref())
        {
            by_event.entry(key).or_default().push(transition);
        }
    }
    let (mut added, mut budget) = (Vec::new(), CopyBudget::default());
    for &(parallel, event) in by_event.keys() {
        let prefix_matches =
            event_prefixes(event).filter_map(|prefix| by_event.get(&(parallel, prefix)));
        for &transition in prefix_matches.flatten() {
            budget.charge(1, transition.span)?;
            let event = Some(event.into());
            added.push(Transition { event, ..transition.clone() });
        }
    }
    chart.transitions.extend(added);
    Ok(())
}

/// Rejects internal transitions that conflict with another transition of a parallel state. An
/// internal transition moves into the first region, where it cannot observe the other regions. In
/// SCXML, it may also fire in the same step as a transition that exits the parallel state.
pub fn reject_internal_conflicts(chart: &Chart) -> Result<(), Diagnostic> {
    // The parallel states and their ancestors.
    let parallels = (0..chart.states.len()).filter(|&state| chart[state].is_parallel());
    let parallel_containers: FxHashSet<_> =
        parallels.flat_map(|state| chart.ancestors(state)).collect();
    let may_conflict = |transition: &&&Transition| {
        transition.kind == TransitionKind::Internal
            && (parallel_containers.contains(&transition.from)
                || parallel_ancestors(chart, transition.from).next().is_some())
    };
    let mut by_event = IndexMap::<&str, Vec<&Transition>>::new();
    for transition in &chart.transitions {
        if let Some(event) = &transition.event {
            by_event.entry(event).or_default().push(transition);
        }
    }
    let mut budget = CopyBudget::default();
    for (&event, transitions) in &by_event {
        let shorter_events = event_prefixes(event).filter(|_| chart.uses_scxml_semantics);
        let triggered = shorter_events.filter_map(|prefix| by_event.get(prefix)).flatten();
        let triggered: Vec<_> = transitions.iter().chain(triggered).copied().collect();
        for internal in triggered.iter().filter(may_conflict) {
            budget.charge(triggered.len(), internal.span)?;
            let conflicts = |other: &&&Transition| {
                overrides_undetectably(chart, other, internal)
                    || exits_concurrently(chart, other, internal)
            };
            if let Some(other) = triggered.iter().find(conflicts) {
                let message = format!(
                    "cannot translate these two reactions of a parallel state to `{event}`"
                );
                return Err(Diagnostic::error(message)
                    .label(internal.span, "this transition is internal")
                    .label(
                        other.span,
                        "this transition may fire with the internal one, or instead of it",
                    )
                    .hint("give one of them another event, or move the action to the other"));
            }
        }
    }
    Ok(())
}

/// Returns `true` if `inner` has priority over `internal`, and the first region of a parallel
/// state, into which `internal` moves, cannot detect that `inner` fires.
fn overrides_undetectably(chart: &Chart, inner: &Transition, internal: &Transition) -> bool {
    let has_same_source = inner.from == internal.from;
    if has_same_source && (inner.kind == TransitionKind::Internal || !chart.uses_scxml_semantics) {
        return false;
    }
    let is_undetectable_in = |parallel: StateId| {
        let is_in_first_region = chart.is_ancestor_of(chart[parallel].regions[0], inner.from);
        chart.is_ancestor_of(internal.from, parallel)
            && (chart.uses_scxml_semantics || !is_in_first_region)
    };
    let mut parallels =
        chart.ancestors(inner.from).filter(|&ancestor| chart[ancestor].is_parallel());
    inner.rank < internal.rank && parallels.any(is_undetectable_in)
}

/// Returns `true` if `transition` can exit a parallel state in the step in which `internal` fires
/// in one of its regions.
fn exits_concurrently(chart: &Chart, transition: &Transition, internal: &Transition) -> bool {
    let is_exited = |parallel: StateId| {
        let is_from_other_region = chart.is_ancestor_of(transition.from, parallel)
            || find_separating_parallel(chart, transition.from, internal.from) == Some(parallel);
        is_from_other_region && chart.is_ancestor_of(transition.domain, parallel)
    };
    chart.uses_scxml_semantics
        && transition.kind != TransitionKind::Internal
        && parallel_ancestors(chart, internal.from).any(is_exited)
}

/// Returns the parallel state that contains `first` and `second` in different regions.
pub fn find_separating_parallel(chart: &Chart, first: StateId, second: StateId) -> Option<StateId> {
    let common_ancestor =
        chart.ancestors(first).find(|&ancestor| chart.is_ancestor_of(ancestor, second))?;
    (common_ancestor != first && common_ancestor != second && chart[common_ancestor].is_parallel())
        .then_some(common_ancestor)
}

/// Iterates over the proper prefixes of `event`: `a` and `a.b` for `a.b.c`.
pub fn event_prefixes(event: &str) -> impl Iterator<Item = &str> + Clone {
    event.match_indices('.').map(|(dot, _)| &event[..dot])
}

fn parallel_ancestors(chart: &Chart, state: StateId) -> impl Iterator<Item = StateId> {
    chart.ancestors(state).skip(1).filter(|&ancestor| chart[ancestor].is_parallel())
}
