//! Compiles comparisons so that they also record their operands' difference, for strategies that
//! search for inputs at the boundaries of a model's conditions.

use super::{CompiledExpr, Compiler, with_evaluated_operands};
use crate::eval::frame::Comparison;
use crate::eval::operation_types::OperationTypes;
use crate::eval::{Frame, operators};
use crate::ir::{Expr, ExprKind, Operator, Type, Value};

/// The maximum length of [`Frame::comparisons`]. A loop can make millions of comparisons.
const MAX_LOGGED_COMPARISONS: usize = 48;

impl Compiler<'_> {
    /// Compiles `expr` with logging. Returns `None` if logging is off, or if `expr` is not an
    /// operation that [`is_logged`] accepts.
    pub(super) fn try_compile_logged(&mut self, expr: &Expr) -> Option<CompiledExpr> {
        let ExprKind::Apply(operator, operands) = &expr.kind else {
            return None;
        };
        if !self.logs_comparisons || !is_logged(*operator, operands) {
            return None;
        }
        let types =
            OperationTypes { first_operand: operands[0].ty.clone(), result: expr.ty.clone() };
        let (operator, span) = (*operator, expr.span);
        let apply = move |frame: &mut Frame, values: &[Value]| {
            let result = operators::apply(operator, values, &types, &mut frame.budget)
                .map_err(|error| error.into_runtime_error(span))?;
            if frame.comparisons.len() < MAX_LOGGED_COMPARISONS {
                let site = u64::from(span.start) << 32 | u64::from(span.end) << 1;
                log_operation(site, operator, values, &result, &mut frame.comparisons);
            }
            Ok(result)
        };
        let operands: Vec<CompiledExpr> =
            operands.iter().map(|operand| self.compile_value(operand)).collect();
        Some(Box::new(move |frame| with_evaluated_operands(&operands, frame, &apply)))
    }
}

fn is_logged(operator: Operator, operands: &[Expr]) -> bool {
    use Operator::*;
    match operator {
        Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual => true,
        Contains | Get | StartsWith | EndsWith | Clamp => true,
        Min | Max => operands.len() == 2,
        Divide | Remainder => operands.iter().all(|operand| operand.ty == Type::Int),
        _ => false,
    }
}

/// Appends the comparisons that an operation implies. `min`, `max` and `clamp` compare their
/// operands, and an integer division compares its dividend with the nearest multiple of its
/// divisor.
fn log_operation(
    site: u64,
    operator: Operator,
    operands: &[Value],
    result: &Value,
    comparisons: &mut Vec<Comparison>,
) {
    let compare = |site, left: &Value, right: &Value, outcome| {
        let difference = left.is_number().then(|| left.compute_difference(right)).flatten();
        let unit = if matches!(left, Value::Duration(_)) { 1000.0 } else { 1.0 };
        let is_near = difference.is_some_and(|difference| difference.abs() <= unit);
        Comparison { site, difference, is_near, outcome }
    };
    match (operator, operands) {
        (Operator::Divide | Operator::Remainder, &[Value::Int(dividend), Value::Int(divisor)]) => {
            let (dividend, divisor) = (i128::from(dividend), i128::from(divisor).abs());
            let offset = (dividend + divisor / 2).rem_euclid(divisor) - divisor / 2;
            comparisons.push(compare(site, &Value::Int(offset as i64), &Value::Int(0), false));
        }
        (Operator::Clamp, [value, low, high]) => comparisons.extend([
            compare(site, value, low, value.compare(low).is_lt()),
            compare(site + 1, value, high, value.compare(high).is_gt()),
        ]),
        (Operator::Min | Operator::Max, [left, right]) => {
            comparisons.push(compare(site, left, right, result == left));
        }
        (_, [left, right]) => {
            let outcome = !matches!(result, Value::Bool(false) | Value::None);
            comparisons.push(compare(site, left, right, outcome));
        }
        _ => {}
    }
}
