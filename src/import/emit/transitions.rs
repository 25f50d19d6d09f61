//! Emits the transitions of one model.

use super::{Emitter, build_comments, build_documented_item, emit_requirements};
use crate::import::chart::{StateKind, Transition};
use crate::text::format_thousands;

use crate::source::Span;
use crate::syntax::ast::{self, ExprKind, Item, ItemKind, Name};

impl Emitter<'_> {
    pub(super) fn emit_transitions(&mut self, transitions: &mut [&Transition]) -> Vec<Item> {
        let sort_key = |transition: &Transition| {
            (transition.reason, self.chart[transition.from].kind != StateKind::Initial)
        };
        transitions.sort_by_key(|transition| sort_key(transition));
        let mut items = Vec::with_capacity(transitions.len());
        let mut reason = None;
        for group in
            transitions.chunk_by(|left, right| is_same_fork(left, right) || is_copy(left, right))
        {
            let first = group[0];
            if first.reason != reason {
                reason = first.reason;
                items.extend(reason.into_iter().flat_map(build_comments));
            }
            for chunk in
                group.chunks(if first.outcome_probability.is_some() { usize::MAX } else { 6 })
            {
                let transition = ItemKind::Transition(Box::new(self.emit_transition(chunk)));
                items.push(build_documented_item(transition, &first.doc));
            }
        }
        items
    }

    /// Emits one transition from `group`: the branches of a fork, or copies that differ only in
    /// source.
    fn emit_transition(&mut self, group: &[&Transition]) -> ast::Transition {
        let first = group[0];
        let event = first.event.clone().map(|name| {
            let build_true_argument =
                |name| ast::Argument::Computed(Name::new(name), ExprKind::Bool(true).into());
            let arguments =
                first.manual_condition.clone().map(build_true_argument).into_iter().collect();
            ast::Event { name: Name::new(name), arguments }
        });
        let (sources, target, clauses) = if first.outcome_probability.is_some() {
            let branches = group.iter().map(|branch| ast::Branch {
                target: self.emit_name(branch.to),
                clauses: self.emit_clauses(branch),
                span: Span::DUMMY,
            });
            let branches = branches.collect();
            (&group[..1], None, ast::Clauses { branches, ..Default::default() })
        } else {
            (group, Some(self.emit_name(first.to)), self.emit_clauses(first))
        };
        let emit_source = |transition: &&Transition| match self.emit_name(transition.from) {
            name if self.chart.is_interrupt(transition) => ast::Source::Within(Box::new(name)),
            name => ast::Source::State(name),
        };
        ast::Transition {
            sources: sources.iter().map(emit_source).collect(),
            target,
            event,
            clauses: (clauses != ast::Clauses::default()).then(|| Box::new(clauses)),
        }
    }

    fn emit_clauses(&mut self, transition: &Transition) -> ast::Clauses {
        let condition =
            transition.guard.as_ref().map(|guard| self.translator.translate_condition(guard));
        let when = condition.and_then(|condition| self.diagnostics.ok_or_report(condition));
        let otherwise = transition.is_else.then_some(ast::Guard::Else(Span::DUMMY));
        ast::Clauses {
            urgent: transition.is_urgent.then_some(Span::DUMMY),
            guard: when.map(ast::Guard::When).or(otherwise),
            probability: transition.outcome_probability.or(transition.weight).map(emit_probability),
            covers: emit_requirements(&transition.covers),
            action: self.emit_block(&transition.action),
            ..Default::default()
        }
    }

    /// Emits `* -> End` and a comment that explains it, or nothing if the chart does not need it.
    pub(super) fn emit_end_transition(&self) -> Vec<Item> {
        let Some(end_probability) = self.chart.end_probability else {
            return Vec::new();
        };
        let mut reason = format!(
            "The original can run for ever, but a test must end. With this, a random\n\
             test has about {} steps; lower the probability for longer ones.",
            format_thousands((1.0 / end_probability).round() as u64)
        );
        let event = self.chart.end_event.clone().map(|name| {
            reason += "\nThe system is told, because its exit actions are expected to run.";
            let (name, arguments) = (Name::new(name), Box::default());
            ast::Event { name, arguments }
        });
        let transition = ast::Transition {
            sources: vec![ast::Source::AnyState(Span::DUMMY)],
            target: Some(Name::new("End")),
            event,
            clauses: Some(Box::new(ast::Clauses {
                probability: Some(emit_probability(end_probability)),
                ..Default::default()
            })),
        };
        let transition = ItemKind::Transition(Box::new(transition)).into();
        build_comments(&reason).chain([transition]).collect()
    }
}

fn is_same_fork(left: &Transition, right: &Transition) -> bool {
    left.outcome_probability.is_some()
        && right.outcome_probability.is_some()
        && (left.from, &left.event) == (right.from, &right.event)
}

/// Returns `true` if both transitions have the same span and differ only in their source states and
/// domains. The source of `left` must have the lower id, and neither may be a branch of a fork.
fn is_copy(left: &Transition, right: &Transition) -> bool {
    left.span == right.span
        && left.from < right.from
        && left.outcome_probability.is_none()
        && *left == Transition { from: left.from, domain: left.domain, ..right.clone() }
}

/// Rounds `value` to 12 significant digits, which removes the rounding error of scaling.
fn emit_probability(value: f64) -> ast::Expr {
    let rounded = format!("{value:.11e}").parse().unwrap_or(value);
    ExprKind::Percent(rounded).into()
}
