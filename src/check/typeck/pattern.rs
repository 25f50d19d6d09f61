//! Type-checks the patterns of `let`, `for` and `match`, and lowers them to conditions and
//! bindings.

use super::collection::make_field_access;
use super::exhaustive::{self, PatternShape, Witness};
use super::expr::{describe_type, is_error_expr, make_error_expr, make_is_some_expr};
use super::ir_builder::{apply_operator, make_sequence, make_statement};
use super::operator::join_conditions;
use super::statement::build_tuple_mismatch;
use super::types;
use crate::check::Checker;
use crate::check::resolve::context::ContextKind;
use crate::check::resolve::scope::{BindingKind, Namespace, Resolution};
use crate::diagnostic::Diagnostic;
use crate::ir::{Expr, ExprKind, Operator, Type, Value};
use crate::source::Span;
use crate::syntax::ast::{self, PatternKind};

/// The conditions under which a pattern matches, and the `Let` statements that run if they hold.
#[derive(Default)]
struct LoweredPattern {
    conditions: Vec<Expr>,
    bindings: Vec<Expr>,
}

impl Checker {
    /// Appends the statements that bind the names in `pattern` to `value`. Rejects a refutable
    /// pattern.
    pub fn bind_irrefutable_pattern(
        &mut self,
        pattern: &ast::Pattern,
        value: Expr,
        binding_kind: BindingKind,
        statements: &mut Vec<Expr>,
    ) {
        match &pattern.kind {
            PatternKind::Wildcard => {
                statements.push(make_statement(ExprKind::Block(vec![value]), pattern.span))
            }
            PatternKind::Name(name) => {
                let local = self.bind_local(name, value.ty.clone(), binding_kind);
                statements
                    .push(make_statement(ExprKind::Let(local, Box::new(value)), pattern.span));
            }
            PatternKind::Tuple(subpatterns) => {
                let fields = self.split_tuple(value, subpatterns.len(), statements);
                for (subpattern, field) in subpatterns.iter().zip(fields) {
                    self.bind_irrefutable_pattern(subpattern, field, binding_kind, statements);
                }
            }
            PatternKind::Value(_) | PatternKind::Or(_) => statements.push(
                self.report_expr_error(
                    Diagnostic::error("this pattern may not match")
                        .label(pattern.span, "only names, `_` and tuples of them are allowed here")
                        .hint("use `match`"),
                ),
            ),
        }
    }

    pub fn check_match_expr(
        &mut self,
        ast_scrutinee: &ast::Expr,
        arms: &[ast::Arm],
        hint: &Type,
        span: Span,
    ) -> Expr {
        let mut statements = Vec::new();
        let scrutinee = self.check_expr(ast_scrutinee, &Type::Unknown);
        let scrutinee = self.spill_to_local(scrutinee, &mut statements);
        let checkpoint = self.diagnostics.create_checkpoint();
        let mut arm_patterns: Vec<(Expr, PatternShape)> =
            vec![(make_error_expr(span), PatternShape::Any); arms.len()];
        let bodies: Vec<&ast::Expr> = arms.iter().map(|arm| &arm.body).collect();
        let (bodies, ty) = self.check_branches(&bodies, hint, |checker, index, check_body| {
            let arm = &arms[index];
            checker.with_local_scope(arm.body.span, |checker| {
                let mut lowered = LoweredPattern::default();
                let mut shape =
                    checker.check_pattern(&arm.pattern, scrutinee.clone(), &mut lowered);
                if let Some(guard) = &arm.guard {
                    let guard =
                        make_sequence(lowered.bindings.clone(), checker.check_condition(guard));
                    lowered.conditions.push(guard);
                    shape = PatternShape::Opaque;
                }
                arm_patterns[index] =
                    (join_conditions(Operator::And, lowered.conditions, arm.pattern.span), shape);
                make_sequence(lowered.bindings, check_body(checker))
            })
        });
        let (conditions, shapes): (Vec<Expr>, Vec<PatternShape>) = arm_patterns.into_iter().unzip();
        let is_error_free = conditions.iter().all(|condition| self.is_error_free(condition));
        if is_error_expr(&scrutinee)
            || !is_error_free
            || self.diagnostics.has_errors_since(checkpoint)
        {
            return make_error_expr(span);
        }
        self.warn_unreachable_arms(arms, &shapes);
        if let Some(witness) = exhaustive::find_unmatched_value(&shapes, &scrutinee.ty) {
            return self.report_expr_error(build_non_exhaustive_error(
                ast_scrutinee,
                &scrutinee.ty,
                witness,
            ));
        }
        let mut cases: Vec<(Expr, Expr)> = conditions.into_iter().zip(bodies).collect();
        let otherwise = cases.pop().map_or(make_error_expr(span), |(_, body)| body);
        make_sequence(statements, Expr::new(ExprKind::Cases(cases, Box::new(otherwise)), ty, span))
    }

    fn warn_unreachable_arms(&mut self, arms: &[ast::Arm], shapes: &[PatternShape]) {
        if let Some(catch_all_index) = shapes.iter().position(|shape| *shape == PatternShape::Any)
            && let Some(unreachable_arm) = arms.get(catch_all_index + 1)
        {
            self.report(
                Diagnostic::warning("this arm is never reached")
                    .label(unreachable_arm.pattern.span, "earlier arms match every value")
                    .label(arms[catch_all_index].pattern.span, "this matches every value")
                    .hint("put the arm that matches every value last"),
            );
        }
    }

    fn check_pattern(
        &mut self,
        pattern: &ast::Pattern,
        scrutinee: Expr,
        lowered: &mut LoweredPattern,
    ) -> PatternShape {
        let is_optional = matches!(scrutinee.ty, Type::Optional(_));
        let value = match &pattern.kind {
            PatternKind::Wildcard => return PatternShape::Any,
            PatternKind::Or(alternatives) => {
                return self.check_or_pattern(alternatives, &scrutinee, lowered);
            }
            PatternKind::Value(value) if !matches!(value.kind, ast::ExprKind::Range { .. }) => {
                Some(value.clone())
            }
            PatternKind::Name(name) if self.is_value_pattern(name, &scrutinee.ty) => {
                Some(ast::Expr { kind: ast::ExprKind::Name(name.text.clone()), span: name.span })
            }
            _ => None,
        };
        if let Some(value) = value {
            return self.check_value_pattern(&value, scrutinee, lowered);
        }
        if is_optional {
            lowered.conditions.push(make_is_some_expr(scrutinee.clone()));
            let (ty, span) = (scrutinee.ty.strip_optional().clone(), scrutinee.span);
            let unwrapped = apply_operator(Operator::Unwrap, vec![scrutinee], ty, span);
            return PatternShape::Constructor(
                1,
                vec![self.check_pattern(pattern, unwrapped, lowered)],
            );
        }
        match (&pattern.kind, &scrutinee.ty) {
            (PatternKind::Value(range), _) => self.check_range_pattern(range, scrutinee, lowered),
            (PatternKind::Tuple(subpatterns), ty) => {
                let has_same_arity =
                    matches!(ty, Type::Tuple(fields) if fields.len() == subpatterns.len());
                if !has_same_arity && !is_error_expr(&scrutinee) {
                    let error = build_tuple_mismatch(&scrutinee, subpatterns.len());
                    self.report(error.label(pattern.span, "matched against this"));
                }
                let tuple =
                    if has_same_arity { scrutinee } else { make_error_expr(scrutinee.span) };
                let check_field = |(index, subpattern)| {
                    self.check_pattern(subpattern, make_field_access(tuple.clone(), index), lowered)
                };
                PatternShape::Constructor(
                    0,
                    subpatterns.iter().enumerate().map(check_field).collect(),
                )
            }
            _ => {
                self.bind_irrefutable_pattern(
                    pattern,
                    scrutinee,
                    BindingKind::Pattern,
                    &mut lowered.bindings,
                );
                PatternShape::Any
            }
        }
    }

    /// Returns `true` if `name` in a pattern is a constant or a variant instead of a binding. Any
    /// capitalized name counts as one, because a misspelled variant would otherwise match every
    /// value.
    fn is_value_pattern(&self, name: &ast::Name, scrutinee_type: &Type) -> bool {
        let is_constant = self.find_declaration(Namespace::Value, &name.text).is_some_and(|id| {
            let declaration = &self.symbols.declarations[id];
            matches!(declaration.resolution, Resolution::Constant(_))
                || declaration.kind_name == "constant"
        });
        let is_variant = matches!(scrutinee_type.strip_optional(), Type::Enum(_))
            && self
                .members_of(scrutinee_type.strip_optional())
                .is_some_and(|members| members.contains_key(&name.text));
        is_constant || is_variant || name.text.starts_with(char::is_uppercase)
    }

    fn check_pattern_constant(&mut self, ast_expr: &ast::Expr, scrutinee: &Expr) -> Expr {
        self.with_context(ContextKind::Constant("a pattern"), |checker| {
            checker.check_typed_expr(ast_expr, &scrutinee.ty, scrutinee.span)
        })
    }

    fn check_value_pattern(
        &mut self,
        ast_expr: &ast::Expr,
        scrutinee: Expr,
        lowered: &mut LoweredPattern,
    ) -> PatternShape {
        let value = self.check_pattern_constant(ast_expr, &scrutinee);
        let inner_shape = match value.as_constant() {
            Some(Value::Bool(boolean)) => {
                PatternShape::Constructor(usize::from(*boolean), Vec::new())
            }
            Some(Value::Variant(variant_index)) => {
                PatternShape::Constructor(*variant_index as usize, Vec::new())
            }
            _ => PatternShape::Opaque,
        };
        let shape = match (&scrutinee.ty, value.as_constant()) {
            (Type::Optional(_), Some(Value::None)) => PatternShape::Constructor(0, Vec::new()),
            (Type::Optional(_), _) => PatternShape::Constructor(1, vec![inner_shape]),
            _ => inner_shape,
        };
        let equal =
            apply_operator(Operator::Equal, vec![scrutinee, value], Type::Bool, ast_expr.span);
        lowered.conditions.push(equal);
        shape
    }

    fn check_range_pattern(
        &mut self,
        range: &ast::Expr,
        scrutinee: Expr,
        lowered: &mut LoweredPattern,
    ) -> PatternShape {
        let ast::ExprKind::Range { start, end, inclusive } = &range.kind else {
            return PatternShape::Opaque;
        };
        if !types::is_ordered(&scrutinee.ty) && !is_error_expr(&scrutinee) {
            let actual = describe_type(&scrutinee.ty);
            self.report(
                Diagnostic::error(format!("a range cannot match {actual}"))
                    .label(range.span, "this needs values that have an order")
                    .label(scrutinee.span, format!("this is {actual}")),
            );
            return PatternShape::Opaque;
        }
        let upper_comparison = if *inclusive { Operator::LessOrEqual } else { Operator::Less };
        for (operator, bound) in [(Operator::GreaterOrEqual, start), (upper_comparison, end)] {
            if let Some(bound) = bound {
                let operands =
                    vec![scrutinee.clone(), self.check_pattern_constant(bound, &scrutinee)];
                lowered.conditions.push(apply_operator(operator, operands, Type::Bool, range.span));
            }
        }
        PatternShape::Opaque
    }

    fn check_or_pattern(
        &mut self,
        alternatives: &[ast::Pattern],
        scrutinee: &Expr,
        lowered: &mut LoweredPattern,
    ) -> PatternShape {
        let (mut conditions, mut shapes) = (Vec::new(), Vec::new());
        for alternative in alternatives {
            let mut lowered_alternative = LoweredPattern::default();
            shapes.push(self.check_pattern(
                alternative,
                scrutinee.clone(),
                &mut lowered_alternative,
            ));
            conditions.push(join_conditions(
                Operator::And,
                lowered_alternative.conditions,
                alternative.span,
            ));
            if let Some(binding) = lowered_alternative.bindings.first() {
                self.report(
                    Diagnostic::error("a pattern with `|` cannot bind a name")
                        .label(binding.span, "this would have no value for the other patterns")
                        .hint("write `_`, or give each pattern an arm of its own"),
                );
            }
        }
        lowered.conditions.push(join_conditions(Operator::Or, conditions, scrutinee.span));
        PatternShape::Or(shapes)
    }
}

fn build_non_exhaustive_error(scrutinee: &ast::Expr, ty: &Type, witness: Witness) -> Diagnostic {
    let (message, missing_pattern) = match witness {
        Witness::Missing(value) if value != "_" => {
            (format!("this `match` does not cover `{value}`"), value)
        }
        Witness::Missing(value) => ("this `match` is not exhaustive".to_owned(), value),
        Witness::TooComplex => ("this `match` is too complex to check".to_owned(), "_".to_owned()),
    };
    Diagnostic::error(message)
        .label(scrutinee.span, format!("this can be any `{ty}`"))
        .hint(format!("add an arm: `{missing_pattern} => …`"))
}
