//! Checks whether the disjunction of some guards is a tautology, by case splitting on comparisons.

use super::{Expr, ExprKind, Operator};
use crate::syntax::ast::BinaryOp;
use std::cmp::Ordering;

/// The two operands of a comparison, or one operand that is tested for truthiness.
type Atom<'e> = (&'e Expr, Option<&'e Expr>);

/// Returns `true` if one of `guards` is true for every outcome of their comparisons. The check is
/// incomplete: it returns `false` if it finds no proof within `MAX_CASES`.
pub fn is_exhaustive(guards: &[&Expr]) -> bool {
    const MAX_CASES: usize = 500;
    let mut cases = vec![Vec::new()];
    for _ in 0..MAX_CASES {
        let Some(assignment) = cases.pop() else {
            return true;
        };
        let mut outcomes = guards.iter().map(|guard| evaluate_condition(guard, &assignment));
        match outcomes.find(|outcome| !matches!(outcome, Ok(false))) {
            None => return false,
            Some(Ok(_)) => {}
            Some(Err(atom)) => {
                let orderings = [Ordering::Equal, Ordering::Greater, Ordering::Less];
                for &ordering in &orderings[..if atom.1.is_some() { 3 } else { 2 }] {
                    cases.push([&assignment[..], &[(atom, ordering)]].concat());
                }
            }
        }
    }
    false
}

/// Evaluates `expr` under `assignment`, which maps each atom to the ordering of its operands. For a
/// single operand, `Equal` means falsy. Returns `Err` with the first unassigned atom that it needs.
fn evaluate_condition<'e>(
    expr: &'e Expr,
    assignment: &[(Atom, Ordering)],
) -> Result<bool, Atom<'e>> {
    let look_up = |atom: Atom<'e>| {
        let entry = assignment.iter().find(|(assigned_atom, _)| *assigned_atom == atom);
        entry.map(|&(_, ordering)| ordering).ok_or(atom)
    };
    let (operator, left, right) = match (&expr.kind, expr.operands()) {
        (ExprKind::Bool(value), _) => return Ok(*value),
        (ExprKind::Apply(Operator::Not, _), [operand]) => {
            return Ok(!evaluate_condition(operand, assignment)?);
        }
        (ExprKind::Apply(Operator::StrictEqual, _), [left, right]) => {
            (BinaryOp::Equal, left, right)
        }
        (ExprKind::Apply(Operator::Binary(operator), _), [left, right]) => (*operator, left, right),
        _ => return look_up((expr, None)).map(Ordering::is_ne),
    };
    let compare = || match right.kind {
        ExprKind::Bool(value) => Ok(evaluate_condition(left, assignment)?.cmp(&value)),
        _ => look_up((left, Some(right))),
    };
    Ok(match operator {
        BinaryOp::And => {
            evaluate_condition(left, assignment)? && evaluate_condition(right, assignment)?
        }
        BinaryOp::Or => {
            evaluate_condition(left, assignment)? || evaluate_condition(right, assignment)?
        }
        BinaryOp::Equal => compare()?.is_eq(),
        BinaryOp::NotEqual => compare()?.is_ne(),
        BinaryOp::Less => compare()?.is_lt(),
        BinaryOp::LessOrEqual => compare()?.is_le(),
        BinaryOp::Greater => compare()?.is_gt(),
        BinaryOp::GreaterOrEqual => compare()?.is_ge(),
        _ => look_up((expr, None))?.is_ne(),
    })
}
