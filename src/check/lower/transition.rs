//! Lowers a transition or a fork, and copies it for each of its sources.

use super::probability::{DeclaredProbability, ProbabilityValue, distribute_probabilities};
use super::template::{INVOKE, Template, describe_pool};
use crate::check::Checker;
use crate::check::limits::count_expr_nodes;
use crate::diagnostic::Diagnostic;
use crate::ir::{
    Choice, ChoiceDetail, ChoiceId, ChoiceSource, Expr, Id, IdRange, InstanceId, Pool, StateId,
    Stimulus, Transition, TransitionDetail,
};
use crate::source::Span;
use crate::syntax::{ast, quote_name};

static NO_CLAUSES: ast::Clauses = ast::Clauses {
    urgent: None,
    guard: None,
    probability: None,
    after: None,
    covers: Vec::new(),
    action: None,
    branches: Vec::new(),
};

/// The instance id in a template, which expansion replaces.
const PLACEHOLDER_INSTANCE: InstanceId = InstanceId(0);

/// Returns the contribution of a choice and its transitions to the model size.
pub fn compute_choice_size(choice: &Choice, transitions: &[Transition]) -> u64 {
    let compute_stimulus_size = |stimulus: &Stimulus| match stimulus {
        Stimulus::Wait(sample) => count_expr_nodes(sample.expressions()),
        Stimulus::Compute(_, value) => count_expr_nodes([value]),
        Stimulus::Draw(draw) | Stimulus::Observe(draw) => 1 + draw.class_overrides.len() as u64,
    };
    let compute_transition_size = |transition: &Transition| {
        1 + transition.covers().len() as u64
            + count_expr_nodes(transition.guard().into_iter().chain(transition.action()))
    };
    count_expr_nodes(choice.conditions())
        + choice.stimuli().iter().map(compute_stimulus_size).sum::<u64>()
        + transitions.iter().map(compute_transition_size).sum::<u64>()
}

/// Formats the hint that rewrites a plain transition as a fork with `guard` on a branch.
fn format_fork_hint(ast_transition: &ast::Transition, guard: &str) -> String {
    let (Some(target), Some(event)) = (&ast_transition.target, &ast_transition.event) else {
        return format!("move the guard to a branch: `-> … when {guard}`");
    };
    let source = match &ast_transition.sources[..] {
        [ast::Source::State(source)] => quote_name(&source.text),
        _ => "…".into(),
    };
    let format_argument = |argument: &ast::Argument| match argument {
        ast::Argument::Named(name, None) => name.text.to_string(),
        ast::Argument::Named(name, Some(_)) => format!("{} {{ … }}", name.text),
        ast::Argument::Computed(name, value) => {
            format!("{} = {}", name.text, crate::check::diagnostics::format_snippet(value))
        }
    };
    let arguments = event.arguments.iter().map(format_argument).collect::<Vec<_>>().join(", ");
    let (event, target) = (quote_name(&event.name.text), quote_name(&target.text));
    format!(
        "write a fork: `{source} on {event}({arguments}) {{ -> {target} when {guard}; -> {source} else }}`"
    )
}

impl Checker {
    /// Adds one choice for each source to `template`, and one entry for each choice to
    /// `declared_probabilities`.
    pub fn lower_transition(
        &mut self,
        template: &mut Template,
        ast_transition: &ast::Transition,
        span: Span,
        declared_probabilities: &mut Vec<DeclaredProbability>,
    ) {
        let clauses = ast_transition.clauses.as_deref().unwrap_or(&NO_CLAUSES);
        let declared_probability = self.check_probability(clauses.probability.as_ref(), span);
        let mut choice = self.lower_choice(ast_transition, clauses, span);
        let first_transition = template.table.transitions.len();
        match &ast_transition.target {
            Some(target) => {
                let detail = self.lower_transition_detail(None, &[], clauses);
                self.add_transition(template, target, Pool::Ordinary, detail, span);
            }
            None => self.lower_fork(template, clauses, span),
        }
        choice.transitions = IdRange::new(first_transition..template.table.transitions.len());
        self.warn_shadowed_input(&choice, &template.table.transitions[first_transition..]);
        let size = compute_choice_size(&choice, &template.table.transitions[first_transition..]);
        let first_choice = template.table.choices.len();
        let wildcard_states = expand_class_wildcard(template, ast_transition, declared_probability);
        let total_size =
            size.saturating_mul(ast_transition.sources.len().max(wildcard_states.len()) as u64);
        if self.check_copy_size_limit(template, total_size, span) {
            let mut add_for_source = |template: &mut Template, source| match source {
                Some(source) if !choice.transitions.is_empty() => {
                    add_choice_copy(
                        template,
                        &choice,
                        source,
                        template.table.choices.len() == first_choice,
                    );
                    declared_probabilities.push(declared_probability);
                }
                _ => template.is_incomplete = true,
            };
            for source in &ast_transition.sources {
                if !wildcard_states.is_empty() && matches!(source, ast::Source::AnyState(_)) {
                    for state in wildcard_states.iter() {
                        add_for_source(template, Some(ChoiceSource::State(state)));
                    }
                } else {
                    let source = self.resolve_source(
                        template,
                        source,
                        (&choice, declared_probability, clauses),
                    );
                    add_for_source(template, source);
                }
            }
        }
        if template.table.choices.len() == first_choice {
            template.table.transitions.truncate(first_transition);
            template.table.branch_probabilities.truncate(first_transition);
        }
    }

    /// Lowers a choice, with placeholders for its source and its transitions.
    pub fn lower_choice(
        &mut self,
        ast_transition: &ast::Transition,
        clauses: &ast::Clauses,
        span: Span,
    ) -> Choice {
        let event = ast_transition.event.as_ref();
        let arguments = event.map_or(&[][..], |event| &event.arguments);
        let mut detail = None;
        if !arguments.is_empty() || clauses.after.is_some() || clauses.guard.is_some() {
            let mut stimuli = self.lower_stimuli(arguments, clauses.after.as_deref(), &[]);
            stimuli.shrink_to_fit();
            let mut guard = self.lower_guard(clauses);
            if let (Some(guard_expr), Some(ast::Guard::When(ast_guard))) =
                (&mut guard, &clauses.guard)
                && self.reject_early_read((guard_expr, ast_guard), &stimuli, |guard| {
                    format_fork_hint(ast_transition, &guard)
                })
            {
                *guard_expr = crate::check::typeck::expr::make_error_expr(ast_guard.span);
            }
            detail = (guard.is_some() || !stimuli.is_empty()).then(|| ChoiceDetail {
                guard,
                nonempty_guards: self.build_nonempty_guards(&stimuli),
                stimuli,
            });
        }
        Choice {
            source: ChoiceSource::State(INVOKE),
            instance: PLACEHOLDER_INSTANCE,
            pool: self.determine_pool(clauses),
            event: event.map(|event| self.intern_event(&event.name)),
            is_fork: ast_transition.target.is_none(),
            transitions: IdRange::new(0..0),
            detail: detail.map(Box::new),
            span,
        }
    }

    fn lower_guard(&mut self, clauses: &ast::Clauses) -> Option<Expr> {
        match &clauses.guard {
            Some(ast::Guard::When(condition)) => Some(self.check_condition(condition)),
            _ => None,
        }
    }

    fn determine_pool(&mut self, clauses: &ast::Clauses) -> Pool {
        match (clauses.urgent, &clauses.guard) {
            (None, Some(ast::Guard::Else(_))) => Pool::Else,
            (None, _) => Pool::Ordinary,
            (Some(urgent_span), Some(ast::Guard::Else(else_span))) => {
                self.report(
                    Diagnostic::error("a transition cannot be both `urgent` and `else`")
                        .label(urgent_span, "this puts it before all others")
                        .label(*else_span, "this puts it after all others")
                        .hint("remove one of them"),
                );
                Pool::Else
            }
            (Some(_), _) => Pool::Urgent,
        }
    }

    /// `fork_covers` are the requirements that a fork declares for all its branches.
    fn lower_transition_detail(
        &mut self,
        guard: Option<Expr>,
        fork_covers: &[ast::Name],
        clauses: &ast::Clauses,
    ) -> Option<Box<TransitionDetail>> {
        let has_no_detail = guard.is_none()
            && clauses.action.is_none()
            && clauses.covers.is_empty()
            && fork_covers.is_empty();
        (!has_no_detail).then(|| {
            Box::new(TransitionDetail {
                guard,
                covers: self.intern_requirements(&[fork_covers, &clauses.covers].concat()),
                action: clauses.action.as_ref().map(|block| self.check_action(block)),
            })
        })
    }

    fn lower_fork(&mut self, template: &mut Template, clauses: &ast::Clauses, span: Span) {
        if clauses.branches.is_empty() {
            self.report(
                Diagnostic::error("this transition has no target")
                    .label(span, "a transition needs a target or branches")
                    .hint("write `From -> To`, or list branches: `{ -> To when … }`"),
            );
        }
        self.reject_misplaced_clauses(clauses);
        let mut branch_members = Vec::new();
        for branch in &clauses.branches {
            let (branch_clauses, index) = (&branch.clauses, template.table.transitions.len());
            let (pool, guard) =
                (self.determine_pool(branch_clauses), self.lower_guard(branch_clauses));
            let declared_probability =
                self.check_probability(branch_clauses.probability.as_ref(), branch.span);
            let detail = self.lower_transition_detail(guard, &clauses.covers, branch_clauses);
            self.add_transition(template, &branch.target, pool, detail, branch.span);
            branch_members.push((
                pool,
                declared_probability,
                (index < template.table.transitions.len()).then_some(index),
            ));
        }
        for pool in [Pool::Urgent, Pool::Ordinary, Pool::Else] {
            let members = branch_members.iter().filter(|member| member.0 == pool);
            let pool_probabilities: Vec<DeclaredProbability> =
                members.clone().map(|member| member.1).collect();
            let probabilities =
                distribute_probabilities(&pool_probabilities, &mut self.diagnostics, || {
                    format!("{} branches of this fork", describe_pool(pool))
                });
            for (&(_, _, index), probability) in members.zip(probabilities) {
                index
                    .into_iter()
                    .for_each(|index| template.table.branch_probabilities[index] = probability);
            }
        }
        if self.strict {
            let kinds =
                clauses.branches.iter().map(|branch| (branch.clauses.guard.is_some(), branch.span));
            self.reject_mixed_pool("the branches of this fork", kinds);
        }
    }

    /// Rejects an action on a fork and `after` on a branch: the delay precedes the selection of a
    /// branch, and an action follows it.
    fn reject_misplaced_clauses(&mut self, fork: &ast::Clauses) {
        if let Some(action) = &fork.action {
            self.report(
                Diagnostic::error("a fork has no action of its own")
                    .label(action.span, "this belongs to no branch")
                    .hint("put it in each branch: `-> To when … { … }`"),
            );
        }
        for delay in fork.branches.iter().flat_map(|branch| &branch.clauses.after) {
            self.report(
                Diagnostic::error("a branch cannot have `after`")
                    .label(
                        delay.value.span,
                        "time passes before the event, when no branch is chosen yet",
                    )
                    .hint("put it before the fork's `{`, or lead the branch to a state that waits"),
            );
        }
    }

    fn add_transition(
        &mut self,
        template: &mut Template,
        target: &ast::Name,
        pool: Pool,
        detail: Option<Box<TransitionDetail>>,
        span: Span,
    ) {
        match self.resolve_state(template, target) {
            Some(INVOKE) => self.report(
                Diagnostic::error("no transition can lead into `Invoke`")
                    .label(target.span, "a model is here only when it starts")
                    .hint("add a state after `Invoke`, and go back to that"),
            ),
            Some(target) => {
                template.has_transition_to_end |= target == template.end();
                template.table.branch_probabilities.push(1.0);
                return template.table.transitions.push(Transition {
                    choice: ChoiceId::from_index(template.table.choices.len()),
                    target,
                    pool,
                    detail,
                    span,
                });
            }
            None => {}
        }
        template.is_incomplete = true;
    }

    fn resolve_state(&mut self, template: &Template, name: &ast::Name) -> Option<StateId> {
        let Some((index, _, state)) = template.states.get_full(&name.text) else {
            let mut error =
                self.diagnostics.build_unknown_name_error("state", name, template.states.keys());
            if error.hints.is_empty() {
                error = error.hint(format!("declare it: `state {}`", quote_name(&name.text)));
            }
            self.diagnostics.report_unknown(&name.text, error);
            return None;
        };
        if state.span != template.name.span {
            self.index.record_reference(name.span, state.span);
        }
        Some(StateId::from_index(index))
    }

    fn resolve_source(
        &mut self,
        template: &Template,
        ast_source: &ast::Source,
        lowered: (&Choice, DeclaredProbability, &ast::Clauses),
    ) -> Option<ChoiceSource> {
        let (source, span) = match ast_source {
            ast::Source::State(name) => {
                let state = self.resolve_state(template, name)?;
                if state == template.end() {
                    self.report(
                        Diagnostic::error("no transition can lead out of `End`")
                            .label(name.span, "a model stops here")
                            .hint("add a state before `End`, and continue from that"),
                    );
                    return None;
                }
                return Some(ChoiceSource::State(state));
            }
            ast::Source::AnyState(span) => (ChoiceSource::Anywhere(PLACEHOLDER_INSTANCE), *span),
            ast::Source::Within(name) => {
                let state = self.resolve_state(template, name)?;
                if template.find_composite_index(state).is_none() && !template.is_incomplete {
                    self.report(
                        Diagnostic::error(format!("state `{}` has no states inside it", name.text))
                            .label(name.span, "`.*` is for a macro state or an AND-state")
                            .hint(format!("write `{}` alone", quote_name(&name.text))),
                    );
                }
                template.find_composite_index(state)?;
                (ChoiceSource::WithinAnd(state), name.span)
            }
        };
        self.check_asynchronous_clauses(span, lowered).then_some(source)
    }

    /// Returns `true` if an asynchronous transition has a valid probability and is neither `urgent`
    /// nor `else`. Otherwise an error has been reported.
    fn check_asynchronous_clauses(
        &mut self,
        source_span: Span,
        (choice, declared_probability, clauses): (&Choice, DeclaredProbability, &ast::Clauses),
    ) -> bool {
        let priority_span = match clauses.guard {
            Some(ast::Guard::Else(span)) => Some(span),
            _ => clauses.urgent,
        };
        let error = match (priority_span, declared_probability.value) {
            (Some(span), _) => {
                Diagnostic::error("an asynchronous transition cannot be `urgent` or `else`")
                    .label(span, "this ranks it among one state's transitions")
                    .label(source_span, "this belongs to no one state")
                    .hint("give it a guard with `when`, or name its source states")
            }
            (None, ProbabilityValue::Omitted) => {
                Diagnostic::error("an asynchronous transition needs a probability")
                    .label(choice.span, "this is not part of a state's total probability")
                    .hint("add its probability per step, such as `@ 1%`")
            }
            (None, value) => return value != ProbabilityValue::Error,
        };
        self.report(error);
        false
    }
}

/// Returns the states that `*` without `@` denotes in a class, where only messages trigger
/// transitions: all but `Invoke` and `End`. The result is empty in every other case.
fn expand_class_wildcard(
    template: &Template,
    ast_transition: &ast::Transition,
    declared_probability: DeclaredProbability,
) -> IdRange<StateId> {
    let is_wildcard = |source: &ast::Source| matches!(source, ast::Source::AnyState(_));
    let can_expand = template.is_class && declared_probability.value == ProbabilityValue::Omitted;
    if can_expand && ast_transition.sources.iter().any(is_wildcard) {
        IdRange::new(1..template.end().index())
    } else {
        IdRange::new(0..0)
    }
}

/// Adds `choice` for one source. The first copy reuses the transitions already in `template`.
fn add_choice_copy(template: &mut Template, choice: &Choice, source: ChoiceSource, is_first: bool) {
    let (id, mut transitions) =
        (ChoiceId::from_index(template.table.choices.len()), choice.transitions);
    if !is_first {
        let start = template.table.transitions.len();
        template.table.transitions.extend_from_within(transitions.range());
        template.table.branch_probabilities.extend_from_within(transitions.range());
        template.table.transitions[start..].iter_mut().for_each(|copy| copy.choice = id);
        transitions = IdRange::new(start..template.table.transitions.len());
    }
    if let ChoiceSource::State(state) = source
        && let Some(index) = template.find_composite_index(state)
    {
        template.composites[index].first_exit_span.get_or_insert(choice.span);
    }
    template.table.choices.push(Choice { source, transitions, ..choice.clone() });
}
