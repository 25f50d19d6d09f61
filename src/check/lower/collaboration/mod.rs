//! Builds the state collaboration test model (SCOTEM): lowers a collaboration, with its objects'
//! state charts, to a template like that of any model. `ir/collaboration.rs` describes the
//! resulting graph and its vertices.

mod arguments;
mod candidates;
mod chart;
mod initial_snapshots;
mod message;
mod object;
mod pending_choice;
mod repeat;
mod top_level_values;

pub use chart::ChartMap;

use super::template::{self, INVOKE, Template};
use super::transition::compute_choice_size;
use crate::check::Checker;
use crate::check::diagnostics::ReportedSpans;
use crate::check::resolve::context::ContextKind;
use crate::check::resolve::scope::{Scope, TOP_LEVEL_SCOPE};
use crate::diagnostic::Diagnostic;
use crate::ir::*;
use crate::source::Span;
use crate::syntax::ast::{self, ItemKind, Member, MemberKind};
use compact_str::{CompactString, format_compact};
use object::ObjectMap;
use pending_choice::{PendingChoice, make_assignment};

/// The placeholder for the id of `End`, which is unknown until all other states have been added.
const PLACEHOLDER_END: StateId = StateId(u32::MAX);

struct CollaborationBuilder<'a> {
    checker: &'a mut Checker,
    template: Template,
    collaboration: Collaboration,
    objects: ObjectMap<'a>,
    /// The states with their names. A state is named later, when its outgoing step is known.
    states: Vec<(CompactString, template::TemplateState)>,
    /// Deduplicates errors, because an argument is checked once for each state of its receiver.
    reported: ReportedSpans,
}

impl Checker {
    /// Lowers a collaboration in a new scope, which remains the current scope.
    pub fn lower_collaboration(
        &mut self,
        ast_collaboration: &ast::Collaboration,
        span: Span,
        file: usize,
        charts: &ChartMap,
    ) -> Template {
        self.symbols.scopes.push(Scope::for_model(ast_collaboration.name.text.clone()));
        self.enter_scope(self.symbols.scopes.len() - 1);
        let items: Vec<ast::Item> = ast_collaboration.members.iter().filter_map(to_item).collect();
        self.check_declarations(&items);
        items.iter().for_each(|item| self.reject_in_collaboration(item));
        let template = self.create_empty_template(&ast_collaboration.name, span, file);
        self.with_local_scope(span, |checker| {
            let mut builder = CollaborationBuilder {
                checker,
                template,
                collaboration: Collaboration::default(),
                objects: ObjectMap::default(),
                states: Vec::new(),
                reported: Default::default(),
            };
            builder.build(ast_collaboration, charts);
            builder.finish(ast_collaboration.name.span)
        })
    }

    fn reject_in_collaboration(&mut self, item: &ast::Item) {
        match item.kind {
            ItemKind::States(_) | ItemKind::Transition(_) => self.report(
                Diagnostic::error("a collaboration has no states or transitions of its own")
                    .label(item.span, "this belongs in a `class`")
                    .hint("write a message as `sender -> receiver.event`"),
            ),
            _ => self.reject_in_model(item),
        }
    }
}

fn to_item(member: &Member) -> Option<ast::Item> {
    match &member.kind {
        MemberKind::Item(kind) => {
            Some(ast::Item { doc: member.doc.clone(), kind: kind.clone(), span: member.span })
        }
        _ => None,
    }
}

impl<'a> CollaborationBuilder<'a> {
    fn build(&mut self, ast_collaboration: &ast::Collaboration, charts: &'a ChartMap) {
        let variable_ranges = [TOP_LEVEL_SCOPE, self.checker.context.scope]
            .map(|scope| self.checker.symbols.scopes[scope].variables.clone());
        self.add_objects(&ast_collaboration.members, charts);
        self.bind_object_names();
        let (invoke, first_state) = (
            self.add_state(ast_collaboration.name.span),
            self.add_state(ast_collaboration.name.span),
        );
        self.set_state_name(invoke, "Invoke");
        self.add_choice(PendingChoice::new(
            INVOKE,
            first_state,
            TransitionRole::Continue,
            ast_collaboration.name.span,
        ));
        let inputs = variable_ranges
            .into_iter()
            .flatten()
            .map(VariableId::from_index)
            .filter(|&id| self.checker.symbols.declared_ir[id].role == VariableRole::Input);
        let inputs: Vec<VariableId> = inputs.collect();
        let mut message_exprs = self.collect_message_exprs(&ast_collaboration.members);
        let classes = &self.checker.symbols.declared_ir.classes;
        let input_classes = classes.iter().filter(|class| inputs.contains(&class.variable));
        message_exprs.extend(input_classes.flat_map(|class| class.sample.expressions()).cloned());
        let mut current_state = self.set_up_inputs(&inputs, &message_exprs, first_state);
        current_state = self.set_up_objects(current_state, &message_exprs);
        for member in ast_collaboration
            .members
            .iter()
            .filter(|member| matches!(member.kind, MemberKind::Message(_) | MemberKind::Repeat(..)))
        {
            current_state = self.lower_member(member, current_state);
        }
        self.add_inspection_step(current_state, ast_collaboration.name.span);
        if self.collaboration.messages.is_empty() && !self.template.is_incomplete {
            self.checker.report(
                Diagnostic::error(format!(
                    "collaboration `{}` has no messages",
                    ast_collaboration.name.text
                ))
                .label(ast_collaboration.name.span, "there is nothing here to test")
                .hint("add one, as in `cart.add` or `cart -> stock.reserve`"),
            );
        }
    }

    /// Adds a setup step for each of `inputs` that `message_exprs` read, and returns the state
    /// after these steps. Each step draws its input, and the value is sent to the system, whose
    /// objects may depend on it. An input that messages only list is drawn with each message
    /// instead.
    fn set_up_inputs(
        &mut self,
        inputs: &[VariableId],
        message_exprs: &[Expr],
        mut current_state: StateId,
    ) -> StateId {
        let read_variables: Vec<VariableId> =
            message_exprs.iter().flat_map(Expr::read_variables).collect();
        let make_draw = |variable| {
            Stimulus::Draw(Draw {
                variable,
                class_overrides: Vec::new(),
                span: self.checker.symbols.declared_ir[variable].span,
            })
        };
        let draws: Vec<Stimulus> = inputs.iter().map(|&input| make_draw(input)).collect();
        for stimulus in self.checker.sort_by_dependency(draws) {
            let Some(&Draw { variable, span, .. }) =
                stimulus.draw().filter(|draw| read_variables.contains(&draw.variable))
            else {
                continue;
            };
            self.checker.symbols.variable_usage[variable.index()].is_drawn = true;
            let name = self.checker.symbols.declared_ir[variable].name.clone();
            current_state = self.add_setup_step(current_state, &name, stimulus, None, span);
        }
        current_state
    }

    fn add_setup_step(
        &mut self,
        current_state: StateId,
        name: &str,
        draw: Stimulus,
        action: Option<Expr>,
        span: Span,
    ) -> StateId {
        let next = self.add_state(span);
        self.set_state_name(current_state, format_compact!("set up {name}"));
        let mut pending = PendingChoice::new(current_state, next, TransitionRole::SetUp, span)
            .with_action(action);
        pending.event = Some(self.intern_implicit_event("set_up"));
        pending.detail.stimuli.push(draw);
        self.add_choice(pending);
        next
    }

    /// Lowers a message or a `repeat` that starts at `current_state`, and returns the state after
    /// it.
    fn lower_member(&mut self, member: &Member, current_state: StateId) -> StateId {
        match &member.kind {
            MemberKind::Message(message) => self.lower_message(message, current_state, member.span),
            MemberKind::Repeat(count, body) => self.lower_repeat(count, body, current_state),
            MemberKind::Item(ItemKind::Error) => current_state,
            MemberKind::Item(_) | MemberKind::Object(..) => {
                self.checker.report(
                    Diagnostic::error("a `repeat` can contain only messages and other `repeat`s")
                        .label(member.span, "move this out of it"),
                );
                current_state
            }
        }
    }

    /// Returns the conditions and computed arguments of all messages. Their errors are discarded
    /// here, and reported when the messages are lowered.
    fn collect_message_exprs(&mut self, members: &[Member]) -> Vec<Expr> {
        let mut exprs = Vec::new();
        for member in members {
            let message = match &member.kind {
                MemberKind::Message(message) => message,
                MemberKind::Repeat(_, body) => {
                    exprs.extend(self.collect_message_exprs(body));
                    continue;
                }
                _ => continue,
            };
            let computed = message.event.arguments.iter().filter_map(|argument| match argument {
                ast::Argument::Computed(_, value) => Some(value),
                ast::Argument::Named(..) => None,
            });
            let checkpoint = self.checker.diagnostics.create_checkpoint();
            for ast_expr in message.condition.iter().chain(computed) {
                exprs.push(self.checker.with_context(ContextKind::Query, |checker| {
                    checker.check_expr(ast_expr, &Type::Unknown)
                }));
            }
            self.checker.diagnostics.roll_back(checkpoint);
        }
        exprs
    }

    fn add_state(&mut self, span: Span) -> StateId {
        self.states.push((CompactString::default(), template::TemplateState { hooks: None, span }));
        StateId::from_index(self.states.len() - 1)
    }

    fn set_state_name(&mut self, state: StateId, name: impl Into<CompactString>) {
        self.states[state.index()].0 = name.into();
    }

    /// Returns the id of a generated event, which does not occur in the source.
    fn intern_implicit_event(&mut self, name: &str) -> EventId {
        EventId::from_index(self.checker.symbols.events.insert_full(name.into(), Span::DUMMY).0)
    }

    fn make_variable_read(&self, variable: VariableId, span: Span) -> Expr {
        Expr::new(
            ExprKind::Variable(variable),
            self.checker.symbols.declared_ir[variable].ty.clone(),
            span,
        )
    }

    fn add_choice(&mut self, pending: PendingChoice) {
        let (id, first_transition) = (
            ChoiceId::from_index(self.template.table.choices.len()),
            self.template.table.transitions.len(),
        );
        let (transitions, probabilities): (Vec<Transition>, Vec<f64>) =
            pending.branches.into_iter().unzip();
        let has_no_detail = pending.detail.guard.is_none() && pending.detail.stimuli.is_empty();
        let choice = Choice {
            source: ChoiceSource::State(pending.from),
            instance: InstanceId(0),
            pool: pending.pool,
            event: pending.event,
            is_fork: pending.is_fork,
            transitions: IdRange::new(first_transition..first_transition + transitions.len()),
            detail: (!has_no_detail).then(|| Box::new(pending.detail)),
            span: pending.span,
        };
        if self.checker.check_copy_size_limit(
            &mut self.template,
            compute_choice_size(&choice, &transitions),
            pending.span,
        ) {
            self.collaboration.transition_roles.extend(transitions.iter().map(|_| pending.role));
            self.template.table.transitions.extend(
                transitions.into_iter().map(|transition| Transition { choice: id, ..transition }),
            );
            self.template.table.branch_probabilities.extend(probabilities);
            self.template.table.choice_probabilities.push(pending.probability);
            self.template.table.choices.push(choice);
        }
    }

    fn finish(mut self, span: Span) -> Template {
        let end = self.add_state(span);
        self.set_state_name(end, "End");
        let mut template = self.template;
        for (name, state) in self.states {
            // Names collide only after an error, such as two objects with the same name.
            let name = if template.states.contains_key(&name) {
                format_compact!("{name} ({})", template.states.len())
            } else {
                name
            };
            template.states.insert(name, state);
        }
        template
            .table
            .transitions
            .iter_mut()
            .filter(|transition| transition.target == PLACEHOLDER_END)
            .for_each(|transition| transition.target = end);
        normalize_pool_probabilities(&mut template);
        template.size += template.states.len() as u64
            + self.checker.symbols.compute_variables_size(template.scope);
        self.checker.diagnostics.is_model_incomplete |= template.is_incomplete;
        Template {
            has_transition_to_end: true,
            collaboration: Some(self.collaboration),
            ..template
        }
    }
}

/// Scales each pool's probabilities to total 1, or makes them uniform if all are 0. This is needed
/// because a vertex has only those choices of its class state that are on one event.
fn normalize_pool_probabilities(template: &mut Template) {
    let mut pools: rustc_hash::FxHashMap<(ChoiceSource, Pool), (f64, f64)> = Default::default();
    for (choice, probability) in
        template.table.choices.iter().zip(&template.table.choice_probabilities)
    {
        let (total, count) = pools.entry((choice.source, choice.pool)).or_default();
        (*total, *count) = (*total + probability, *count + 1.0);
    }
    for (choice, probability) in
        template.table.choices.iter().zip(&mut template.table.choice_probabilities)
    {
        let (total, count) = pools[&(choice.source, choice.pool)];
        *probability = if total > 0.0 { *probability / total } else { 1.0 / count };
    }
}
