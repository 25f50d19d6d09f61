//! Lowers a `repeat` to a loop with a counter.

use super::{CollaborationBuilder, PendingChoice, make_assignment};
use crate::check::typeck::collection::make_int_constant;
use crate::check::typeck::ir_builder::apply_operator;
use crate::diagnostic::Diagnostic;
use crate::ir::*;
use crate::syntax::ast::{self, Member};
use crate::text::format_thousands;
use compact_str::format_compact;

/// The maximum iteration count of a `repeat`.
const MAX_REPEATS: i64 = 10_000;

impl CollaborationBuilder<'_> {
    /// Lowers a `repeat` whose loop header is `head`, and returns the state after the loop.
    pub(super) fn lower_repeat(
        &mut self,
        count: &ast::Expr,
        body: &[Member],
        head: StateId,
    ) -> StateId {
        let (span, repeat_index) = (count.span, self.collaboration.repeats.len());
        let (min_count, max_count) = self.evaluate_repeat_bounds(count).unwrap_or((1, 1));
        let counter = self.add_variable(
            format_compact!("repeat {}", repeat_index + 1),
            VariableRole::Var,
            Type::Int,
            span,
        );
        self.collaboration.repeats.push(Repeat { min_count, max_count });
        self.set_state_name(head, format_compact!("repeat {}", repeat_index + 1));
        let compare_counter = |operator, bound| {
            apply_operator(
                operator,
                vec![self.make_variable_read(counter, span), make_int_constant(bound, span)],
                Type::Bool,
                span,
            )
        };
        let (can_continue, can_exit) = (
            compare_counter(Operator::Less, max_count),
            compare_counter(Operator::GreaterOrEqual, min_count),
        );
        let incremented = apply_operator(
            Operator::Add,
            vec![self.make_variable_read(counter, span), make_int_constant(1, span)],
            Type::Int,
            span,
        );
        let start = self.add_state(span);
        self.add_choice(
            PendingChoice::new(head, start, TransitionRole::Continue, span)
                .with_guard(can_continue),
        );
        let last = body.iter().fold(start, |state, member| self.lower_member(member, state));
        self.set_state_name(last, format_compact!("end of repeat {}", repeat_index + 1));
        self.add_choice(
            PendingChoice::new(last, head, TransitionRole::Continue, span)
                .with_action(Some(make_assignment(counter, incremented))),
        );
        let exit_state = self.add_state(span);
        let exit_choice =
            PendingChoice::new(head, exit_state, TransitionRole::ExitRepeat(repeat_index), span)
                .with_guard(can_exit);
        self.add_choice(
            exit_choice.with_action(Some(make_assignment(counter, make_int_constant(0, span)))),
        );
        exit_state
    }

    /// Returns the inclusive minimum and maximum of `count`, or `None` after an error.
    fn evaluate_repeat_bounds(&mut self, count: &ast::Expr) -> Option<(i64, i64)> {
        let mut evaluate_count = |ast_expr: &ast::Expr| {
            self.checker.evaluate_ast_constant(ast_expr, &Type::Int, "a count")?.as_i64()
        };
        let bounds = match &count.kind {
            ast::ExprKind::Range { start: Some(start), end: Some(end), inclusive } => Some((
                evaluate_count(start)?,
                evaluate_count(end)?.saturating_sub(i64::from(!inclusive)),
            )),
            ast::ExprKind::Range { .. } => None,
            _ => Some(evaluate_count(count).map(|exact_count| (exact_count, exact_count))?),
        };
        let bounds = bounds.filter(|&(min_count, max_count)| {
            0 <= min_count && min_count <= max_count && max_count <= MAX_REPEATS
        });
        if bounds.is_none() {
            self.checker.report(
                Diagnostic::error("invalid count for `repeat`")
                    .label(
                        count.span,
                        format!(
                            "the count must be a number or a non-empty range within 0 to {}",
                            format_thousands(MAX_REPEATS)
                        ),
                    )
                    .hint("write `repeat 3`, or `repeat 0..=3`"),
            );
        }
        bounds
    }
}
