//! Slices a model down to the code that affects a guard, so that a log or a total that every
//! message updates creates no dependency between objects.

use crate::dataflow::{Relevance, effects};
use crate::ir::*;

/// Returns a copy of `model` that reads only relevant variables. It has the same ids and paths.
pub(super) fn slice_model(model: &Model, relevance: &Relevance) -> Model {
    let mut sliced = model.clone();
    for detail in sliced.choices.iter_mut().flat_map(|choice| &mut choice.detail) {
        detail.stimuli.retain(|stimulus| match stimulus {
            Stimulus::Wait(_) => relevance.is_relevant(model.clock_slot()),
            Stimulus::Observe(draw) if model[draw.variable].needs_placeholder() => true,
            Stimulus::Draw(draw) | Stimulus::Observe(draw) => {
                relevance.is_relevant(draw.variable.0)
            }
            Stimulus::Compute(..) => false,
        });
    }
    let details = sliced.transitions.iter_mut().flat_map(|transition| &mut transition.detail);
    for action in details.flat_map(|detail| &mut detail.action) {
        remove_irrelevant_statements(action, relevance);
    }
    for hooks in sliced.states.iter_mut().flat_map(|state| &mut state.hooks) {
        let is_relevant = |slot| relevance.is_relevant(slot);
        hooks.invariants.retain(|invariant| {
            effects::find_read_slots(model, invariant).into_iter().all(is_relevant)
        });
    }
    sliced
}

/// Replaces each statement that assigns no relevant variable with an empty block.
fn remove_irrelevant_statements(statement: &mut Expr, relevance: &Relevance) {
    if !has_relevant_effect(statement, relevance) {
        *statement = Expr::new(ExprKind::Block(Vec::new()), Type::unit(), statement.span);
    }
    if !statement.ty.is_unit() {
        return;
    }
    match &mut statement.kind {
        ExprKind::Block(statements) => {
            statements.iter_mut().for_each(|child| remove_irrelevant_statements(child, relevance))
        }
        ExprKind::Cases(cases, otherwise) => {
            cases.iter_mut().for_each(|(_, body)| remove_irrelevant_statements(body, relevance));
            remove_irrelevant_statements(otherwise, relevance);
        }
        ExprKind::ForEach(_, _, body) | ExprKind::ForRange(_, _, body) => {
            remove_irrelevant_statements(body, relevance)
        }
        _ => {}
    }
}

fn has_relevant_effect(statement: &Expr, relevance: &Relevance) -> bool {
    let mut has_effect = false;
    statement.walk(&mut |subexpr| {
        has_effect |= match &subexpr.kind {
            ExprKind::Let(local, _) => relevance.is_local_relevant(*local),
            ExprKind::Assign(place, _) | ExprKind::Mutate(place, ..) => match place.root {
                PlaceRoot::Variable(variable) => relevance.is_relevant(variable.0),
                PlaceRoot::Local(local) => relevance.is_local_relevant(local),
            },
            _ => false,
        }
    });
    has_effect
}
