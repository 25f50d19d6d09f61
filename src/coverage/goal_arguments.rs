//! Resolves the arguments of `reached`, `taken` and `covered` to coverage items, and suggests the
//! right goal for an argument of another kind.

use super::item::CoverageItem;
use crate::diagnostic::Diagnostic;
use crate::ir::*;
use crate::text::{format_name_list, is_same_name, normalize_name};

/// Returns the transitions that `argument` names: an event, or `From [-> To] [on event]`.
pub(super) fn find_transitions(
    model: &Model,
    argument: &str,
) -> Result<Vec<CoverageItem>, Diagnostic> {
    let with_event = |event: &str| -> Vec<TransitionId> {
        model.transition_ids().filter(|&id| model.has_event(model[id].choice, event)).collect()
    };
    let (states, event) = split_outside_quotes(argument, " on ");
    let (source, target) = split_outside_quotes(states, "->");
    let mut transitions = with_event(&unquote(argument));
    if transitions.is_empty() && event.is_none() && target.is_none() {
        let name = unquote(argument);
        let error = Diagnostic::error(format!("the model has no event `{name}`"));
        return Err(error.suggest(&name, &model.events));
    }
    if transitions.is_empty() {
        let outgoing = find_outgoing_transitions(model, source)?;
        transitions.clone_from(&outgoing);
        if let Some(event) = event.map(unquote) {
            transitions.retain(|&id| model.has_event(model[id].choice, &event));
        }
        if let Some(target) = target.map(unquote) {
            retain_by_name(&mut transitions, &target, |id| list_names(model, model[id].target));
        }
        if transitions.is_empty() {
            let names = outgoing.into_iter().map(|id| model.transition_name(id));
            let names: indexmap::IndexSet<String> = names.collect();
            let mut error = Diagnostic::error(format!("the model has no transition `{argument}`"));
            error.hints.extend(
                (!names.is_empty()).then(|| format!("write {}", format_name_list(names, "or"))),
            );
            return Err(error);
        }
    }
    Ok(transitions.into_iter().map(CoverageItem::Transition).collect())
}

/// Returns the transitions that are declared from `source`: a state, a macro state or a wildcard.
fn find_outgoing_transitions(model: &Model, source: &str) -> Result<Vec<TransitionId>, Diagnostic> {
    let name = unquote(source);
    let get_source = |id: TransitionId| model[model[id].choice].source;
    let mut transitions: Vec<TransitionId> = model.transition_ids().collect();
    if name == "*" || name.ends_with(".*") {
        transitions.retain(|&id| model[model[id].choice].is_asynchronous());
        retain_by_name(&mut transitions, &name, |id| vec![model.source_name(get_source(id))]);
        return Ok(transitions);
    }
    let state = model.find_state(source)?;
    let instance = &model[model[state].instance];
    let is_macro_state = instance.invoke == state && name.rsplit('.').next() != Some("Invoke");
    let state = instance.end.filter(|_| is_macro_state).unwrap_or(state);
    transitions.retain(|&id| get_source(id) == ChoiceSource::State(state));
    Ok(transitions)
}

/// Returns the full name of `state` and, for the `Invoke` of a macro state, that of the macro state.
fn list_names(model: &Model, state: StateId) -> Vec<String> {
    let instance = &model[model[state].instance];
    let macro_name = (instance.invoke == state).then(|| instance.path.join("."));
    [model.state_name(state)].into_iter().chain(macro_name).collect()
}

/// Keeps the transitions that have the full name `query` or, if none has, a name that ends with it.
fn retain_by_name(
    transitions: &mut Vec<TransitionId>,
    query: &str,
    list_names: impl Fn(TransitionId) -> Vec<String>,
) {
    let has_full_name = |&id: &TransitionId| list_names(id).iter().any(|name| name == query);
    let suffix = format!(".{query}");
    if transitions.iter().any(has_full_name) {
        transitions.retain(has_full_name);
    } else {
        transitions.retain(|&id| list_names(id).iter().any(|name| name.ends_with(&suffix)));
    }
}

pub(super) fn find_requirement(model: &Model, argument: &str) -> Result<CoverageItem, Diagnostic> {
    let name = unquote(argument);
    let is_named = |&id: &RequirementId| {
        is_same_name(&normalize_name(&model[id]), &name) || format!("{:?}", model[id]) == argument
    };
    model.requirement_ids().find(is_named).map(CoverageItem::Requirement).ok_or_else(|| {
        Diagnostic::error(format!("the model has no requirement `{name}`"))
            .suggest(&name, &model.requirements)
    })
}

/// Returns a hint with the goal that takes `argument`, if it names something in `model`.
pub(crate) fn suggest_goal(model: &Model, argument: &str) -> Option<String> {
    let is_name_character = |character: char| character.is_alphanumeric() || character == '_';
    let is_variable = |word: &str| {
        word == "now" || model.variables.iter().any(|variable| is_same_name(&variable.name, word))
    };
    if find_transitions(model, argument).is_ok() {
        Some(format!("to take `{argument}`, write `taken({argument})`"))
    } else if model.find_state(argument).is_ok() {
        Some(format!("to enter the state `{argument}`, write `reached({argument})`"))
    } else if find_requirement(model, argument).is_ok() {
        Some(format!("to cover the requirement, write `covered(\"{}\")`", unquote(argument)))
    } else if argument.split(|character| !is_name_character(character)).any(is_variable) {
        Some(format!("for a condition on variables, write `holds({argument})`"))
    } else {
        None
    }
}

fn unquote(name: &str) -> String {
    normalize_name(name.trim()).replace('"', "")
}

/// Splits `text` at its first `separator` outside double quotes.
fn split_outside_quotes<'t>(text: &'t str, separator: &str) -> (&'t str, Option<&'t str>) {
    let mut is_quoted = false;
    for (index, character) in text.char_indices() {
        is_quoted ^= character == '"';
        if !is_quoted && let Some(rest) = text[index..].strip_prefix(separator) {
            return (&text[..index], Some(rest));
        }
    }
    (text, None)
}
