//! Type-checks and lowers unary and binary operators.

use super::expr::{
    build_type_mismatch, depends_on_hint, describe_type, is_error_expr, make_error_expr, widen_expr,
};
use super::ir_builder::{apply_operator, make_constant};
use super::types;
use crate::check::Checker;
use crate::check::diagnostics::{format_operand_snippet, format_snippet};
use crate::diagnostic::Diagnostic;
use crate::ir::{Expr, ExprKind, Operator, Type};
use crate::source::Span;
use crate::syntax::ast::{self, BinaryOp, UnaryOp, find_tail_expr};

/// Joins `operands` with `operator`, which is `And` or `Or`, into one flattened operation.
pub fn join_conditions(operator: Operator, operands: Vec<Expr>, span: Span) -> Expr {
    let mut flattened = Vec::new();
    for operand in operands {
        match operand.kind {
            ExprKind::Apply(inner, nested_operands) if inner == operator => {
                flattened.extend(nested_operands)
            }
            _ => flattened.push(operand),
        }
    }
    match flattened.len() {
        0 => {
            let identity = crate::ir::Value::Bool(operator == Operator::And);
            make_constant(identity, Type::Bool, span)
        }
        1 => flattened.remove(0),
        _ => apply_operator(operator, flattened, Type::Bool, span),
    }
}

fn lower_binary_operator(operator: BinaryOp) -> Operator {
    match operator {
        BinaryOp::Add => Operator::Add,
        BinaryOp::Subtract => Operator::Subtract,
        BinaryOp::Multiply => Operator::Multiply,
        BinaryOp::Divide => Operator::Divide,
        BinaryOp::Remainder => Operator::Remainder,
        BinaryOp::Equal => Operator::Equal,
        BinaryOp::NotEqual => Operator::NotEqual,
        BinaryOp::Less => Operator::Less,
        BinaryOp::LessOrEqual => Operator::LessOrEqual,
        BinaryOp::Greater => Operator::Greater,
        BinaryOp::GreaterOrEqual => Operator::GreaterOrEqual,
        BinaryOp::And => Operator::And,
        BinaryOp::Or => Operator::Or,
        BinaryOp::OrElse => Operator::OrElse,
    }
}

/// Returns the type hint for `ast_operand`: `other_type`, the type of the other operand, or `float`
/// if that is `duration` and `ast_operand` contains a division, as in `1/2 * 10s`.
pub fn infer_operand_hint(ast_operand: &ast::Expr, other_type: &Type) -> Type {
    fn contains_division(expr: &ast::Expr) -> bool {
        match &expr.kind {
            ast::ExprKind::Binary(operator, left, right) => {
                *operator == BinaryOp::Divide || contains_division(left) || contains_division(right)
            }
            ast::ExprKind::Unary(_, inner) => contains_division(inner),
            ast::ExprKind::Call(_, arguments) => arguments.iter().any(contains_division),
            ast::ExprKind::Method(first, _, rest) => {
                contains_division(first) || rest.iter().any(contains_division)
            }
            ast::ExprKind::Block(block) => find_tail_expr(block).is_some_and(contains_division),
            ast::ExprKind::If(_, then, Some(otherwise)) => {
                find_tail_expr(then).is_some_and(contains_division) || contains_division(otherwise)
            }
            ast::ExprKind::Match(_, arms) => arms.iter().any(|arm| contains_division(&arm.body)),
            _ => false,
        }
    }
    match other_type {
        Type::Duration if contains_division(ast_operand) => Type::Float,
        _ => other_type.clone(),
    }
}

fn build_operand_type_error(symbol: &str, ast_expr: &ast::Expr, ty: &Type) -> Diagnostic {
    let mut error =
        Diagnostic::error(format!("`{symbol}` cannot be used on {}", describe_type(ty)))
            .label(ast_expr.span, format!("this is {}", describe_type(ty)));
    error.hints.extend(super::collection::suggest_unwrapping(ast_expr, ty));
    error
}

impl Checker {
    pub fn check_unary_expr(
        &mut self,
        operator: UnaryOp,
        inner: &ast::Expr,
        hint: &Type,
        span: Span,
    ) -> Expr {
        let value = match (operator, &inner.kind) {
            (UnaryOp::Not, _) => {
                return apply_operator(
                    Operator::Not,
                    vec![self.check_condition(inner)],
                    Type::Bool,
                    span,
                );
            }
            (UnaryOp::Negate, ast::ExprKind::Int(digits)) => {
                return self.check_integer_literal(-i128::from(*digits), hint, span);
            }
            (UnaryOp::Negate, _) => self.check_expr(inner, hint),
        };
        match value.ty.clone() {
            Type::Unknown => value,
            ty if ty.is_number() => apply_operator(Operator::Negate, vec![value], ty, span),
            ty => self.report_expr_error(build_operand_type_error("-", inner, &ty)),
        }
    }

    pub fn check_binary_expr(
        &mut self,
        operator: BinaryOp,
        left: &ast::Expr,
        right: &ast::Expr,
        hint: &Type,
    ) -> Expr {
        let hint = match operator {
            BinaryOp::And | BinaryOp::Or => {
                let operands = vec![self.check_condition(left), self.check_condition(right)];
                return join_conditions(
                    lower_binary_operator(operator),
                    operands,
                    left.span.to(right.span),
                );
            }
            BinaryOp::OrElse => {
                let optional = self.check_expr(left, hint);
                return self.check_or_else(optional, left, right);
            }
            BinaryOp::Add
            | BinaryOp::Subtract
            | BinaryOp::Multiply
            | BinaryOp::Divide
            | BinaryOp::Remainder => hint.strip_optional(),
            _ => &Type::Unknown,
        };
        let operands = if self.needs_type_hint(left) && !depends_on_hint(right) {
            let second = self.check_expr(right, hint);
            [self.check_expr(left, &infer_operand_hint(left, &second.ty)), second]
        } else {
            let first = self.check_expr(left, hint);
            let second = self.check_expr(right, &infer_operand_hint(right, &first.ty));
            [first, second]
        };
        self.apply_binary_operator(operator, operands, [left, right])
    }

    /// Type-checks and builds an arithmetic operation or a comparison on checked operands.
    pub fn apply_binary_operator(
        &mut self,
        operator: BinaryOp,
        operands: [Expr; 2],
        ast_operands: [&ast::Expr; 2],
    ) -> Expr {
        use Operator::{Add, Divide, Equal, Multiply, NotEqual, Remainder, Subtract};
        let (operator, symbol) = (lower_binary_operator(operator), operator.symbol());
        let span = ast_operands[0].span.to(ast_operands[1].span);
        if operands.iter().any(is_error_expr) {
            return make_error_expr(span);
        }
        let [left_type, right_type] = [&operands[0].ty, &operands[1].ty];
        let scaled_type = match (operator, left_type, right_type) {
            (Multiply | Divide, Type::Duration, Type::Int | Type::Float)
            | (Multiply, Type::Int | Type::Float, Type::Duration) => Some(Type::Duration),
            (Divide, Type::Duration, Type::Duration) => Some(Type::Float),
            _ => None,
        };
        if let Some(ty) = scaled_type {
            return apply_operator(operator, operands.into(), ty, span);
        }
        let Some(ty) = types::join(left_type, right_type) else {
            let description = format!("the two sides of `{symbol}`");
            return self.report_expr_error(build_type_mismatch(
                &description,
                [(ast_operands[0], left_type), (ast_operands[1], right_type)],
            ));
        };
        let (is_applicable, result_type) = match operator {
            Add => (ty.is_number() || matches!(ty, Type::String | Type::List(_)), ty.clone()),
            Subtract | Remainder => (ty.is_number(), ty.clone()),
            Multiply | Divide => (matches!(ty, Type::Int | Type::Float), ty.clone()),
            Equal | NotEqual => (true, Type::Bool),
            _ => (types::is_ordered(&ty), Type::Bool),
        };
        if !is_applicable {
            let invalid_operand = ast_operands[usize::from(*left_type != ty)];
            return self.report_expr_error(build_operand_type_error(symbol, invalid_operand, &ty));
        }
        for (side, other_side) in [(0, 1), (1, 0)] {
            let ty = &operands[side].ty;
            if ast_operands[other_side].kind == ast::ExprKind::None
                && !matches!(ty, Type::Optional(_))
            {
                return self.report_expr_error(build_never_none_error(ast_operands[side], ty));
            }
        }
        apply_operator(
            operator,
            operands.map(|value| widen_expr(value, &ty)).into(),
            result_type,
            span,
        )
    }

    /// Checks `optional ?? fallback`. `ast_expr` is the source of `optional`.
    pub fn check_or_else(
        &mut self,
        optional: Expr,
        ast_expr: &ast::Expr,
        fallback: &ast::Expr,
    ) -> Expr {
        let span = ast_expr.span.to(fallback.span);
        let second = self.check_expr(fallback, optional.ty.strip_optional());
        if is_error_expr(&optional) || is_error_expr(&second) {
            return make_error_expr(span);
        }
        let Type::Optional(inner_type) = &optional.ty else {
            return self.report_expr_error(build_never_none_error(ast_expr, &optional.ty));
        };
        let Some(ty) = types::join(inner_type, &second.ty) else {
            let sides = [(ast_expr, &**inner_type), (fallback, &second.ty)];
            return self.report_expr_error(build_type_mismatch("a value and its fallback", sides));
        };
        let operands =
            vec![widen_expr(optional, &types::make_optional(ty.clone())), widen_expr(second, &ty)];
        apply_operator(Operator::OrElse, operands, ty, span)
    }
}

fn build_never_none_error(ast_expr: &ast::Expr, ty: &Type) -> Diagnostic {
    Diagnostic::error(format!("`{}` is never `none`", format_snippet(ast_expr)))
        .label(ast_expr.span, format!("this is {}", describe_type(ty)))
        .hint(format!(
            "use `{}` as it is, or declare it as `{ty}?`",
            format_operand_snippet(ast_expr)
        ))
}
