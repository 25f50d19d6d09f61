//! The language's operators on abstract values. Each result contains every possible concrete
//! result.

use super::abstract_value::{
    AbstractValue, IntegerKind, MAX_INTEGER, MIN_INTEGER, StridedInterval,
};
use crate::eval::{compute_value_size, evaluate_constant_with_cost};
use crate::ir::*;
use num_integer::gcd;

/// The maximum number of operand combinations that are evaluated concretely.
const MAX_OPERAND_COMBINATIONS: usize = 128;

/// The maximum size, in items and bytes, of a result that is kept as a concrete value.
const MAX_RESULT_SIZE: usize = 10_000;

/// The operation count after which strings and collections are no longer evaluated concretely.
const MAX_OPERATIONS: usize = 100_000_000;

/// Returns the abstract value of an [`ExprKind::Apply`] with `operand_values`. Each concrete
/// evaluation adds a fixed cost to `work`, and its operations and result size to `operation_count`.
pub fn apply_operator(
    expr: &Expr,
    operator: Operator,
    operand_values: &[AbstractValue],
    work: &mut u64,
    operation_count: &mut usize,
) -> AbstractValue {
    use Operator::*;
    let exact = || match (operator, operand_values) {
        (MakeTuple, _) => Some(AbstractValue::Fields(operand_values.into())),
        (Widen, [abstract_value]) => Some(abstract_value.clone()),
        _ => None,
    };
    let approximate = || match (operator, operand_values) {
        (Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual, [left, right]) => {
            let may_hold = |operator| filter_by_comparison(left, operator, right).is_some();
            let truths = [false, true].map(Value::Bool);
            AbstractValue::from_filtered(&truths, |truth| {
                may_hold(if *truth == truths[1] { operator } else { operator.negate() })
            })
        }
        (Len | Count | IndexOf | LastIndexOf, _) => Some(AbstractValue::from_interval(
            StridedInterval::from_bounds(0, MAX_INTEGER),
            IntegerKind::Int,
        )),
        (Index, [list, _]) => match list.as_singleton()? {
            Value::List(items) => {
                items.iter().map(AbstractValue::from_value).reduce(|left, right| left.join(&right))
            }
            _ => None,
        },
        (ToFloat, [abstract_value]) => {
            let (interval, _) =
                abstract_value.to_interval().filter(|(_, kind)| *kind == IntegerKind::Int)?;
            Some(AbstractValue::from_float_bounds(interval.low as f64, interval.high as f64))
        }
        _ if expr.ty == Type::Float => {
            let bounds: Option<Vec<_>> =
                operand_values.iter().map(AbstractValue::float_bounds).collect();
            apply_to_float_bounds(operator, &bounds?)
                .map(|(low, high)| AbstractValue::from_float_bounds(low, high))
        }
        _ => {
            let intervals: Option<Vec<_>> = operand_values
                .iter()
                .map(|abstract_value| Some(abstract_value.to_interval()?.0))
                .collect();
            Some(AbstractValue::from_interval(
                apply_to_intervals(operator, &intervals?)?,
                IntegerKind::from_type(&expr.ty)?,
            ))
        }
    };
    let result = exact()
        .or_else(|| apply_concretely(expr, operand_values, work, operation_count))
        .or_else(approximate);
    result.unwrap_or_else(|| AbstractValue::top(&expr.ty))
}

/// Evaluates `expr` on every combination of finite operands. It uses the concrete interpreter, so
/// that the two cannot disagree. `None` if an operand is not finite or a limit is exceeded.
fn apply_concretely(
    expr: &Expr,
    operand_values: &[AbstractValue],
    work: &mut u64,
    operation_count: &mut usize,
) -> Option<AbstractValue> {
    let ExprKind::Apply(operator, operands) = &expr.kind else {
        return None;
    };
    let lists =
        operand_values.iter().map(AbstractValue::finite_values).collect::<Option<Vec<_>>>()?;
    let combination_count = lists
        .iter()
        .try_fold(1, |combination_count: usize, list| combination_count.checked_mul(list.len()));
    let is_small = |operand: &Expr| operand.ty.is_number() || operand.ty == Type::Bool;
    let is_cheap = operands.iter().all(is_small);
    let mut results: Option<AbstractValue> = None;
    for mut combination in 0..combination_count
        .filter(|&combination_count| combination_count <= MAX_OPERAND_COMBINATIONS)?
    {
        if *operation_count > MAX_OPERATIONS && !is_cheap {
            return None;
        }
        let constants = operands.iter().zip(&lists).map(|(operand, list)| {
            let value = list[combination % list.len()].clone();
            combination /= list.len();
            Expr::new(ExprKind::Constant(value), operand.ty.clone(), operand.span)
        });
        let constant_expr =
            Expr::new(ExprKind::Apply(*operator, constants.collect()), expr.ty.clone(), expr.span);
        let (result, spent_operations) = evaluate_constant_with_cost(&constant_expr, &[], &[]);
        let size = result.as_ref().map_or(0, compute_value_size);
        *work += 4;
        *operation_count += spent_operations + size;
        if size > MAX_RESULT_SIZE {
            return None;
        }
        if let Ok(value) = result {
            let abstract_value = AbstractValue::from_value(&value);
            results = Some(
                results.map_or(abstract_value.clone(), |previous| previous.join(&abstract_value)),
            );
        }
    }
    results
}

pub fn apply_to_intervals(
    operator: Operator,
    intervals: &[StridedInterval],
) -> Option<StridedInterval> {
    use Operator::*;
    let bound_by_corners = |left: StridedInterval,
                            right: StridedInterval,
                            apply: fn(i128, i128) -> i128| {
        let results = [left.low, left.high].map(|a| [right.low, right.high].map(|b| apply(a, b)));
        let results = results.as_flattened().iter().copied();
        Some(StridedInterval::from_bounds(results.clone().min()?, results.max()?))
    };
    let with_stride = |interval: Option<StridedInterval>, stride| {
        interval.map(|interval| StridedInterval {
            stride: if interval.low < interval.high { stride } else { 0 },
            ..interval
        })
    };
    match (operator, intervals) {
        (Add, &[a, b]) => {
            with_stride(bound_by_corners(a, b, |a, b| a + b), gcd(a.stride, b.stride))
        }
        (Subtract, &[a, b]) => {
            with_stride(bound_by_corners(a, b, |a, b| a - b), gcd(a.stride, b.stride))
        }
        (Multiply, &[a, b]) => {
            let stride =
                gcd(gcd(a.stride * b.low, b.stride * a.low), a.stride.checked_mul(b.stride)?);
            with_stride(bound_by_corners(a, b, |a, b| a * b), stride)
        }
        (Divide, &[a, b]) if b.low > 0 || b.high < 0 => bound_by_corners(a, b, |a, b| a / b),
        (Remainder, &[a, b]) => {
            let max_magnitude = b.low.abs().max(b.high.abs()) - 1;
            // Subtracting multiples of the divisor preserves the residue modulo their common
            // divisor.
            let stride = gcd(a.stride, gcd(b.low, b.stride));
            StridedInterval { stride, ..a }.with_bounds(
                a.low.clamp(-max_magnitude.max(0), 0),
                a.high.clamp(0, max_magnitude.max(0)),
            )
        }
        (Negate, &[a]) => Some(StridedInterval { low: -a.high, high: -a.low, ..a }),
        (Abs, &[a]) => {
            Some(StridedInterval::from_bounds(a.low.max(-a.high).max(0), a.high.max(-a.low)))
        }
        (Min, &[a, b]) => bound_by_corners(a, b, i128::min),
        (Max, &[a, b]) => bound_by_corners(a, b, i128::max),
        (Clamp, &[value, low, high]) => {
            bound_by_corners(bound_by_corners(value, low, i128::max)?, high, i128::min)
        }
        _ => None,
    }
}

/// Applies `operator` to float intervals. Rounding is monotonic, so the extremes are at the
/// corners.
fn apply_to_float_bounds(operator: Operator, bounds: &[(f64, f64)]) -> Option<(f64, f64)> {
    use Operator::*;
    let bound_by_corners = |left: (f64, f64), right: (f64, f64), apply: fn(f64, f64) -> f64| {
        let results = [left.0, left.1].map(|a| [right.0, right.1].map(|b| apply(a, b)));
        let results = results.as_flattened().iter().copied();
        results.clone().reduce(f64::min).zip(results.reduce(f64::max))
    };
    match (operator, bounds) {
        (Add, &[a, b]) => bound_by_corners(a, b, |a, b| a + b),
        (Subtract, &[a, b]) => bound_by_corners(a, b, |a, b| a - b),
        (Multiply, &[a, b]) => bound_by_corners(a, b, |a, b| a * b),
        (Divide, &[a, b]) if b.0 > 0.0 || b.1 < 0.0 => bound_by_corners(a, b, |a, b| a / b),
        (Negate, &[(low, high)]) => Some((-high, -low)),
        (Abs, &[(low, high)]) => Some((low.max(-high).max(0.0), high.max(-low))),
        (Min, &[a, b]) => bound_by_corners(a, b, f64::min),
        (Max, &[a, b]) => bound_by_corners(a, b, f64::max),
        (Clamp, &[value, low, high]) => {
            bound_by_corners(bound_by_corners(value, low, f64::max)?, high, f64::min)
        }
        (Sqrt | Exp, _) => Some((0.0, f64::MAX)),
        (Sin | Cos, _) => Some((-1.0, 1.0)),
        _ => None,
    }
}

/// Returns the values of `left` that may satisfy `operator` with some value of `right`, or `None`
/// if none does.
pub fn filter_by_comparison(
    left: &AbstractValue,
    operator: Operator,
    right: &AbstractValue,
) -> Option<AbstractValue> {
    use Operator::*;
    match (operator, right.to_interval(), right.float_bounds()) {
        (Equal, ..) => left.meet(right),
        (NotEqual, ..) => match (left, right.as_singleton()) {
            (AbstractValue::Finite(values), Some(excluded)) => {
                AbstractValue::from_filtered(values, |value| !value.equals(&excluded))
            }
            (&AbstractValue::Integer(interval, kind), Some(excluded)) => {
                let is_excluded =
                    |end: i128| i128::from(excluded.as_i64().map(i128::from) == Some(end));
                Some(AbstractValue::from_interval(
                    interval.restrict_to(
                        interval.low + is_excluded(interval.low),
                        interval.high - is_excluded(interval.high),
                    )?,
                    kind,
                ))
            }
            _ => Some(left.clone()),
        },
        (_, Some((StridedInterval { low, high, .. }, kind)), _) => {
            let (low, high) = match operator {
                Less => (MIN_INTEGER, high - 1),
                LessOrEqual => (MIN_INTEGER, high),
                Greater => (low + 1, MAX_INTEGER),
                _ => (low, MAX_INTEGER),
            };
            left.meet(&AbstractValue::Integer(StridedInterval::from_bounds(low, high), kind))
                .filter(|_| low <= high)
        }
        (Less, _, Some((_, high))) => left.meet(&AbstractValue::Float(f64::MIN, high.next_down())),
        (LessOrEqual, _, Some((_, high))) => left.meet(&AbstractValue::Float(f64::MIN, high)),
        (Greater, _, Some((low, _))) => left.meet(&AbstractValue::Float(low.next_up(), f64::MAX)),
        (_, _, Some((low, _))) => left.meet(&AbstractValue::Float(low, f64::MAX)),
        _ => Some(left.clone()),
    }
}
