//! Constructors of typed IR expressions, with constant folding.

use crate::eval;
use crate::ir::{Expr, ExprKind, Operator, Type, Value};
use crate::source::Span;

pub fn make_constant(value: Value, ty: Type, span: Span) -> Expr {
    Expr::new(ExprKind::Constant(value), ty, span)
}

pub fn make_statement(kind: ExprKind, span: Span) -> Expr {
    Expr::new(kind, Type::unit(), span)
}

/// Builds a block that runs `statements` and has the value of `tail_expr`.
pub fn make_sequence(mut statements: Vec<Expr>, tail_expr: Expr) -> Expr {
    if statements.is_empty() {
        return tail_expr;
    }
    let (ty, span) = (tail_expr.ty.clone(), tail_expr.span);
    statements.push(tail_expr);
    Expr::new(ExprKind::Block(statements), ty, span)
}

/// Builds an operator application, and folds it if all operands are constant and the result is a
/// scalar or a tuple, record, list or map literal. An operation that fails stays unfolded, because
/// it may be unreachable in every test.
pub fn apply_operator(operator: Operator, operands: Vec<Expr>, ty: Type, span: Span) -> Expr {
    // Strings and collections can be far larger than the source text that builds them.
    let has_small_result = ty.is_scalar()
        || matches!(operator, Operator::MakeTuple | Operator::MakeList | Operator::MakeMap);
    let is_constant =
        |operand: &Expr| operand.as_constant().is_some() && operand.ty != Type::Unknown;
    let is_foldable = has_small_result && operands.iter().all(is_constant);
    let expr = Expr::new(ExprKind::Apply(operator, operands), ty, span);
    match is_foldable.then(|| eval::evaluate_constant(&expr, &[], &[])) {
        Some(Ok(value)) => make_constant(value, expr.ty, span),
        _ => expr,
    }
}
