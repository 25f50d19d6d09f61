//! Builds the runtime errors of a walk, and adds the context in which an error occurred.

use super::{DisabledReason, Machine, Step, StepDetail, Trace};
use crate::diagnostic::Diagnostic;
use crate::eval::RuntimeError;
use crate::ir::*;
use crate::source::Span;
use crate::text::{format_name_list, format_thousands, pluralize};

/// The maximum number of guards, or of steps of a long path, in a message. A message lists up to
/// four times as many variables.
const MAX_LISTED_ITEMS: usize = 12;
/// A message lists only the end of a path that has more steps than this.
const MAX_WHOLE_PATH_STEPS: usize = 30;

impl Machine<'_> {
    /// Returns the diagnostic of `error`, with notes on the active states, the variables and the
    /// last steps of `trace`.
    pub fn explain_error(&self, error: &RuntimeError, trace: &Trace) -> Diagnostic {
        let mut diagnostic = error.to_diagnostic();
        let states = format_name_list(
            self.innermost_states().map(|state| self.model.state_name(state)),
            "and",
        );
        let step_description = match self.scratch.failed_step {
            Some(_) => format!("during step {}", format_thousands(trace.len() + 1)),
            None => format!("after {}", pluralize(trace.len(), "step")),
        };
        diagnostic.notes.push(format!("the test is in {states}, {step_description}"));
        diagnostic.notes.extend(self.describe_variables(trace));
        diagnostic.notes.extend(self.describe_path(trace));
        diagnostic
    }

    /// Returns the step that the last runtime error aborted, with the values that it had drawn. For
    /// a fork that had not selected a branch, its transition is the first branch.
    pub fn failed_step(&self) -> Option<Step<'_>> {
        let (choice, transition) = self.scratch.failed_step?;
        let transition = transition.unwrap_or(self.model[choice].transitions.get(0));
        Some(Step { transition, details: &self.scratch.failed_details })
    }

    /// Returns the active states that are not AND-states.
    pub fn innermost_states(&self) -> impl Iterator<Item = StateId> {
        self.states().filter(|&state| self.model[state].and_state.is_none())
    }

    /// Returns `false` for an input, output or observed variable that has no initial value and is
    /// certainly still unset. A trace records only the assignments to outputs, so any other
    /// variable that some action assigns counts as set.
    pub fn has_value(&self, variable: VariableId, trace: &Trace) -> bool {
        let (model, declared) = (self.model, &self.model[variable]);
        let is_in_region = declared.instance.is_some_and(|id| model[id].region != RegionId(0));
        let sets_variable = |detail: &StepDetail| {
            if is_in_region {
                detail.to_named_value(model).is_some_and(|(name, _)| name == declared.name)
            } else {
                detail.variable().is_some_and(|(id, _)| id == variable)
            }
        };
        declared.initial.is_some()
            || declared.role == VariableRole::Var
            || self.get(variable) != declared.ty.default_value()
            || declared.role != VariableRole::Output && self.program.is_assigned(variable)
            || trace.details().iter().any(sets_variable)
    }

    fn describe_variables(&self, trace: &Trace) -> Option<String> {
        let format_variable = |id: VariableId| {
            format!(
                "{} = {}",
                self.model.variable_name(id),
                self.get(id).display(&self.model[id].ty).to_truncated_string()
            )
        };
        let mut variables =
            self.list_variables_in_scope().into_iter().filter(|&id| self.has_value(id, trace));
        let mut assignments: Vec<String> =
            variables.by_ref().take(4 * MAX_LISTED_ITEMS).map(format_variable).collect();
        assignments.extend(variables.next().map(|_| "…".to_owned()));
        if self.now() > 0 {
            assignments
                .push(format!("now = {}", Value::Duration(self.now()).display(&Type::Duration)));
        }
        (!assignments.is_empty()).then(|| format!("variables: {}", assignments.join(", ")))
    }

    fn describe_path(&self, trace: &Trace) -> Option<String> {
        let first_index =
            if trace.len() > MAX_WHOLE_PATH_STEPS { trace.len() - MAX_LISTED_ITEMS } else { 0 };
        let mut path = if first_index > 0 { "… ".to_owned() } else { String::new() };
        let model = self.model;
        let start = match trace.step(first_index) {
            Some(step) => step.source_state(model),
            None => self.scratch.failed_step.map(|_| model.initial_state(trace.root()))?,
        };
        path += &model.state_name(start);
        for step in trace.steps().skip(first_index) {
            path += &format_path_step(model, step, Some(step.transition));
        }
        if let Some((step, (_, transition))) = self.failed_step().zip(self.scratch.failed_step) {
            path += &format_path_step(model, step, transition);
        }
        Some(format!("path: {path}"))
    }

    #[cold]
    pub(super) fn build_deadlock_error(&mut self) -> RuntimeError {
        let model = self.model;
        let is_blocked =
            |&state: &StateId| !model.is_final(state) && self.running_and_state(state).is_none();
        let blocked_states: Vec<StateId> = self.states().filter(is_blocked).collect();
        let names =
            format_name_list(blocked_states.iter().map(|&state| model.state_name(state)), "and");
        let mut diagnostic =
            Diagnostic::error(format!("deadlock: no transition is enabled in {names}"));
        for &choice in
            blocked_states.iter().flat_map(|&state| model.choices_of(state)).take(MAX_LISTED_ITEMS)
        {
            diagnostic = match self.find_disabled_reason(choice) {
                Ok(DisabledReason::Guard(guard)) => diagnostic.label(guard.span, "this is false"),
                Ok(DisabledReason::EmptyCollection(collection)) => {
                    diagnostic.label(collection.span, "this is empty")
                }
                _ => diagnostic,
            };
        }
        if let Some(&state) = blocked_states.first() {
            let name = match &model[model[state].instance] {
                instance if instance.end == Some(state) => {
                    instance.path.last().unwrap_or(&instance.model_name)
                }
                _ => &model[state].name,
            };
            diagnostic = diagnostic.hint(format!(
                "add a transition for when no other is enabled: `{name} -> End else`"
            ));
        }
        diagnostic.into()
    }

    #[cold]
    pub(super) fn build_fork_deadlock_error(&self, fork: ChoiceId) -> RuntimeError {
        let fork = &self.model[fork];
        let source = self.model.source_name(fork.source);
        let diagnostic =
            Diagnostic::error(format!("deadlock: no branch of a fork from `{source}` is enabled"));
        let guards = fork.transitions.iter().filter_map(|branch| self.model[branch].guard());
        guards
            .take(MAX_LISTED_ITEMS)
            .fold(diagnostic, |diagnostic, guard| diagnostic.label(guard.span, "this is false"))
            .hint("add a branch for when no other applies: `-> End else`")
            .into()
    }

    #[cold]
    pub(super) fn build_invariant_error(&self, state: StateId, invariant: Span) -> RuntimeError {
        Diagnostic::error(format!("an invariant is violated in `{}`", self.model.state_name(state)))
            .label(invariant, "this is false")
            .hint("this is an error in the model: guard the transition that leads here, or correct its action")
            .into()
    }

    #[cold]
    pub(super) fn build_size_limit_error(&self, subject: &str, limit: usize) -> RuntimeError {
        Diagnostic::error(format!(
            "{subject} hold more than {} items and bytes",
            format_thousands(limit)
        ))
        .label(self.model[self.state()].span, "in a step near this state")
        .hint("bound the collection or string that grows, with a guard on its `len()`")
        .into()
    }
}

/// Formats `step` as in ` -push(x = 3)-> Ready`. `branch` is `None` if the target is unknown.
fn format_path_step(model: &Model, step: Step, branch: Option<TransitionId>) -> String {
    let target = branch.map_or("?".into(), |id| model.state_name(model[id].target));
    let values = step.inputs(model).chain(step.observed(model));
    let arguments = Vec::from_iter(
        values.map(|(name, value)| format!("{name} = {}", value.to_truncated_string())),
    );
    let mut label = step.event(model).unwrap_or_default().to_owned();
    if !arguments.is_empty() {
        label += &format!("({})", arguments.join(", "));
    }
    if let Some(wait) = step.wait() {
        label += &format!(" after {}", Value::Duration(wait).display(&Type::Duration));
    }
    match label.trim_start() {
        "" => format!(" -> {target}"),
        label => format!(" -{label}-> {target}"),
    }
}
