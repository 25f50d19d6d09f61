//! Lowers one message: its condition, a vertex for each state that can receive it, and a copy of
//! each transition that it can trigger there.

use super::arguments::{ArgumentBindings, MessageContext};
use super::object::{CollaborationObject, ModalObject};
use super::{CollaborationBuilder, PLACEHOLDER_END, PendingChoice, make_assignment};
use crate::check::typeck::ir_builder::{apply_operator, make_constant, make_statement};
use crate::check::typeck::operator::join_conditions;
use crate::diagnostic::Diagnostic;
use crate::ir::*;
use crate::source::Span;
use crate::syntax::ast;
use compact_str::format_compact;

impl<'a> CollaborationBuilder<'a> {
    /// Lowers a message that starts at `current_state`, and returns the state after it.
    pub(super) fn lower_message(
        &mut self,
        ast_message: &ast::Message,
        mut current_state: StateId,
        span: Span,
    ) -> StateId {
        let (message_index, name) = (self.collaboration.messages.len(), &ast_message.event.name);
        let receiver = self.resolve_object(&ast_message.receiver);
        ast_message.sender.iter().for_each(|sender| drop(self.resolve_object(sender)));
        self.collaboration.messages.push(Message {
            name: name.text.clone(),
            sender: ast_message.sender.as_ref().map(|sender| sender.text.clone()),
            receiver: ast_message.receiver.text.clone(),
            is_signal: ast_message.signal,
        });
        let next_state = self.add_state(span);
        if let Some(condition) = &ast_message.condition {
            let (condition, send_state) =
                (self.checker.check_condition(condition), self.add_state(span));
            let span = condition.span;
            self.set_state_name(current_state, format_compact!("{}: condition", message_index + 1));
            self.add_choice(
                PendingChoice::new(
                    current_state,
                    send_state,
                    TransitionRole::Condition(true),
                    span,
                )
                .with_guard(condition),
            );
            self.add_choice(
                PendingChoice::new(
                    current_state,
                    next_state,
                    TransitionRole::Condition(false),
                    span,
                )
                .into_else(),
            );
            current_state = send_state;
        }
        let verb = if ast_message.signal { "signal" } else { "call" };
        let sender = ast_message
            .sender
            .as_ref()
            .map_or(verb.to_owned(), |sender| format!("{} {verb}s", sender.text));
        self.set_state_name(
            current_state,
            format_compact!("{}: {sender} {}", message_index + 1, ast_message.receiver.text),
        );
        let event =
            self.intern_implicit_event(&format!("{}.{}", ast_message.receiver.text, name.text));
        let modal = receiver.and_then(|receiver| receiver.modal);
        let receiver_inputs =
            modal.map_or(Vec::new(), |modal| self.list_event_inputs(modal.chart, name));
        let stimuli =
            self.checker.lower_stimuli(&ast_message.event.arguments, None, &receiver_inputs);
        let context =
            MessageContext { index: message_index, event, stimuli, ast_message, next_state };
        match modal {
            Some(modal) => self.send_to_modal(&context, &modal, current_state, span),
            None => {
                let mut pending = PendingChoice::new(
                    current_state,
                    next_state,
                    TransitionRole::Send(message_index),
                    span,
                );
                pending.event = Some(event);
                pending.detail.nonempty_guards =
                    self.checker.build_nonempty_guards(&context.stimuli);
                pending.detail.stimuli = context.stimuli;
                self.add_choice(pending);
            }
        }
        next_state
    }

    fn resolve_object(&mut self, name: &ast::Name) -> Option<CollaborationObject<'a>> {
        let object = self.objects.get(&name.text).cloned();
        match &object {
            Some(object) => self.checker.index.record_reference(name.span, object.name.span),
            None => {
                let mut error = self.checker.diagnostics.build_unknown_name_error(
                    "object",
                    name,
                    self.objects.keys(),
                );
                if error.hints.is_empty() {
                    error = error.hint(format!(
                        "declare it: `object {0}: Class`, or `object {0}` if it has no states",
                        name.text
                    ));
                }
                self.checker.diagnostics.report_unknown(&name.text, error);
            }
        }
        object
    }

    fn send_to_modal(
        &mut self,
        context: &MessageContext,
        modal: &ModalObject,
        current_state: StateId,
        span: Span,
    ) {
        let (template, name) = (&modal.chart.template, &context.ast_message.event.name);
        let event = self.checker.symbols.events.get_index_of(&name.text).map(EventId::from_index);
        let (mut vertex_count, mut can_reject) = (0, false);
        for state in (0..template.states.len()).map(StateId::from_index) {
            let choices: Vec<(usize, &Choice)> = modal.chart.find_choices(event, state).collect();
            let always_accepts =
                choices.iter().any(|(_, choice)| choice.conditions().next().is_none());
            let is_possible_state = modal.chart.start_states().any(|start| start == state)
                || template.table.transitions.iter().any(|transition| transition.target == state);
            can_reject |= is_possible_state && !always_accepts;
            if choices.is_empty() {
                continue;
            }
            let state_span = template.states[state.index()].span;
            let vertex = self.add_state(state_span);
            self.set_state_name(
                vertex,
                format_compact!(
                    "{}: {} is {}",
                    context.index + 1,
                    context.ast_message.receiver.text,
                    template.state_name(state)
                ),
            );
            let mut pending_choices: Vec<PendingChoice> = choices
                .iter()
                .map(|&(index, choice)| {
                    self.copy_choice(context, modal, (state, vertex), index, choice)
                })
                .collect();
            convert_else_to_guards(&mut pending_choices, &choices, state_span);
            let enabled =
                pending_choices.iter().map(|pending| pending.build_enabled_condition(state_span));
            let accept_condition = (!always_accepts)
                .then(|| join_conditions(Operator::Or, enabled.collect(), state_span));
            let guard = [self.make_state_comparison(modal, state, Operator::Equal, state_span)]
                .into_iter()
                .chain(accept_condition)
                .collect();
            self.add_choice(
                PendingChoice::new(current_state, vertex, TransitionRole::Dispatch, state_span)
                    .with_guard(join_conditions(Operator::And, guard, state_span)),
            );
            pending_choices.into_iter().for_each(|pending| self.add_choice(pending));
            vertex_count += 1;
        }
        if can_reject {
            self.add_choice(
                PendingChoice::new(current_state, PLACEHOLDER_END, TransitionRole::Rejection, span)
                    .into_else(),
            );
        }
        self.add_invariant_checks(modal, context.next_state);
        match vertex_count {
            0 => self.reject_unknown_message(modal, name),
            _ => drop(self.checker.intern_event(name)),
        }
    }

    fn reject_unknown_message(&mut self, modal: &ModalObject, name: &ast::Name) {
        let (template, events) = (&modal.chart.template, &self.checker.symbols.events);
        let known_events = template
            .table
            .choices
            .iter()
            .filter_map(|choice| events.get_index(choice.event?.index()));
        let known_events: indexmap::IndexSet<_> =
            known_events.map(|(event, _)| event.clone()).collect();
        let error = Diagnostic::error(format!(
            "class `{}` has no transition on `{}`",
            template.name.text, name.text
        ))
        .label(name.span, "no state can receive this")
        .label(template.name.span, "the receiver's class");
        let error =
            self.checker.diagnostics.suggest_or_list_names(error, name, known_events.iter());
        self.checker.diagnostics.report_unknown(&name.text, error);
        self.template.is_incomplete = true;
    }

    fn copy_choice(
        &mut self,
        context: &MessageContext,
        modal: &ModalObject,
        (state, vertex): (StateId, StateId),
        choice_index: usize,
        choice: &Choice,
    ) -> PendingChoice {
        let template = &modal.chart.template;
        let mut detail = choice.detail.as_deref().cloned().unwrap_or_default();
        modal.remapping.remap_choice_detail(&mut detail);
        let bindings = self.bind_arguments(context, &mut detail.stimuli);

        detail.nonempty_guards = self.checker.build_nonempty_guards(&detail.stimuli);
        let branches = choice.transitions.range().map(|transition_index| {
            let copy = self.copy_transition(
                modal,
                state,
                &template.table.transitions[transition_index],
                &bindings,
            );
            (
                Transition { target: context.next_state, ..copy },
                template.table.branch_probabilities[transition_index],
            )
        });
        PendingChoice {
            from: vertex,
            role: TransitionRole::Send(context.index),
            pool: choice.pool,
            probability: modal.chart.compute_step_probability(choice_index),
            event: Some(context.event),
            is_fork: choice.is_fork,
            branches: branches.collect(),
            detail,
            span: choice.span,
        }
    }

    fn copy_transition(
        &self,
        modal: &ModalObject,
        from: StateId,
        transition: &Transition,
        bindings: &ArgumentBindings,
    ) -> Transition {
        let (states, span) = (&modal.chart.template.states, transition.span);
        let remap = |expr: &Expr| {
            let mut copy = expr.clone();
            modal.remapping.remap_query(&mut copy);
            copy
        };
        let get_hooks = |state: StateId| states[state.index()].hooks.as_deref();
        let target_variant = make_constant(
            Value::Variant(transition.target.0),
            modal.chart.state_type.clone(),
            span,
        );
        let mut statements =
            vec![make_assignment(modal.before, self.make_snapshot_expr(modal, span))];
        statements.extend_from_slice(&bindings.assignments);
        statements.extend(
            get_hooks(from)
                .and_then(|hooks| hooks.exit.as_ref())
                .into_iter()
                .chain(transition.action())
                .map(remap),
        );
        statements.push(make_assignment(modal.state, target_variant));
        statements
            .extend(get_hooks(transition.target).and_then(|hooks| hooks.entry.as_ref()).map(remap));
        statements.push(make_assignment(modal.after, self.make_snapshot_expr(modal, span)));
        let mut guard = transition.guard().map(remap);
        guard.iter_mut().for_each(|guard| bindings.substitute(guard));
        let target_covers =
            get_hooks(transition.target).into_iter().flat_map(|hooks| &hooks.covers);
        let covers = transition.covers().iter().chain(target_covers).copied().collect();
        let detail = TransitionDetail {
            guard,
            action: Some(make_statement(ExprKind::Block(statements), span)),
            covers,
        };
        Transition { detail: Some(Box::new(detail)), ..*transition }
    }

    /// Makes `next_state` check the invariant of whichever state the receiver is in.
    fn add_invariant_checks(&mut self, modal: &ModalObject, next_state: StateId) {
        let mut invariants = Vec::new();
        for (state_index, state) in modal.chart.template.states.values().enumerate() {
            for mut invariant in state.hooks.iter().flat_map(|hooks| hooks.invariants.clone()) {
                modal.remapping.remap_query(&mut invariant);
                let span = invariant.span;
                invariants.push(join_conditions(
                    Operator::Or,
                    vec![
                        self.make_state_comparison(
                            modal,
                            StateId::from_index(state_index),
                            Operator::NotEqual,
                            span,
                        ),
                        invariant,
                    ],
                    span,
                ));
            }
        }
        self.states[next_state.index()].1.hooks =
            (!invariants.is_empty()).then(|| Box::new(Hooks { invariants, ..Hooks::default() }));
    }

    fn make_state_comparison(
        &self,
        modal: &ModalObject,
        state: StateId,
        comparison: Operator,
        span: Span,
    ) -> Expr {
        let variant = make_constant(Value::Variant(state.0), modal.chart.state_type.clone(), span);
        apply_operator(
            comparison,
            vec![self.make_variable_read(modal.state, span), variant],
            Type::Bool,
            span,
        )
    }
}

/// Converts each `else` choice to an ordinary one with an explicit guard, if any of `choices` is
/// asynchronous. The copy of an asynchronous choice is in the ordinary pool of its vertex, and
/// would always take priority over `else`. `pending_choices` are the copies of `choices`.
fn convert_else_to_guards(
    pending_choices: &mut [PendingChoice],
    choices: &[(usize, &Choice)],
    span: Span,
) {
    if !choices.iter().any(|(_, choice)| choice.is_asynchronous()) {
        return;
    }
    let ordinary_choices = pending_choices.iter().zip(choices).filter(|(pending, (_, choice))| {
        pending.pool == Pool::Ordinary && !choice.is_asynchronous()
    });
    let any_enabled = join_conditions(
        Operator::Or,
        ordinary_choices.map(|(pending, _)| pending.build_enabled_condition(span)).collect(),
        span,
    );
    for pending in pending_choices.iter_mut().filter(|pending| pending.pool == Pool::Else) {
        pending.pool = Pool::Ordinary;
        pending.detail.guard =
            Some(apply_operator(Operator::Not, vec![any_enabled.clone()], Type::Bool, span));
    }
}
