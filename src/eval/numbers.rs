//! Checked arithmetic: overflow, NaN and infinity are errors. Functions come from `libm`, so that
//! results are bit-identical on every platform.

use super::{OperationError, OperationResult, build_operation_error, build_type_error};
use crate::ir::{Operator, Type, Value};

#[inline]
pub(super) fn apply_integer_operator(operator: Operator, a: i64, b: i64) -> OperationResult<i64> {
    let result = match operator {
        Operator::Add => a.checked_add(b),
        Operator::Subtract => a.checked_sub(b),
        Operator::Multiply => a.checked_mul(b),
        Operator::Divide => a.checked_div(b),
        _ => (b != 0).then(|| a.wrapping_rem(b)),
    };
    result.ok_or_else(|| build_arithmetic_error(operator, &a, &b, b == 0))
}

#[inline]
pub(super) fn apply_float_operator(operator: Operator, a: f64, b: f64) -> OperationResult<f64> {
    let result = match operator {
        Operator::Add => a + b,
        Operator::Subtract => a - b,
        Operator::Multiply => a * b,
        Operator::Divide => a / b,
        _ => a % b,
    };
    match result.is_finite() {
        // Adding zero turns negative zero into zero.
        true => Ok(result + 0.0),
        false => Err(build_arithmetic_error(operator, &a, &b, b == 0.0)),
    }
}

pub(super) fn add(a: &Value, b: &Value) -> OperationResult<Value> {
    Ok(match (a, b) {
        (&Value::Int(a), &Value::Int(b)) => {
            Value::Int(apply_integer_operator(Operator::Add, a, b)?)
        }
        (&Value::Duration(a), &Value::Duration(b)) => {
            Value::Duration(apply_integer_operator(Operator::Add, a, b)?)
        }
        (&Value::Float(a), &Value::Float(b)) => {
            Value::Float(apply_float_operator(Operator::Add, a, b)?)
        }
        _ => return Err(build_type_error()),
    })
}

/// Applies the numeric operators that are too rare to have a fast path on words.
pub(super) fn apply(operator: Operator, operands: &[Value]) -> OperationResult<Value> {
    use Operator::*;
    use Value::{Duration, Float, Int};
    let negate_or_abs = |integer: i64| {
        if operator == Abs && integer >= 0 {
            Ok(integer)
        } else {
            apply_integer_operator(Subtract, 0, integer)
        }
    };
    Ok(match (operator, operands) {
        (Negate | Abs, &[Int(integer)]) => Int(negate_or_abs(integer)?),
        (Negate | Abs, &[Duration(integer)]) => Duration(negate_or_abs(integer)?),
        (Divide | Remainder, &[Int(a), Int(b)]) => Int(apply_integer_operator(operator, a, b)?),
        (Multiply | Divide, &[Duration(a), Int(b)]) | (Multiply, &[Int(b), Duration(a)]) => {
            Duration(apply_integer_operator(operator, a, b)?)
        }
        (Multiply | Divide, &[Duration(a), Float(b)]) | (Multiply, &[Float(b), Duration(a)]) => {
            Duration(truncate_to_integer(libm::round(apply_float_operator(
                operator, a as f64, b,
            )?))?)
        }
        (Divide, &[Duration(a), Duration(b)]) => {
            Float(apply_float_operator(Divide, a as f64, b as f64)?)
        }
        (Clamp, [value, low, high]) => clamp(value, low, high)?,
        (Pow, &[Int(base), Int(exponent)]) => Int(compute_power(base, exponent)?),
        (Pow, &[Float(base), Float(exponent)]) => {
            require_finite(libm::pow(base, exponent), operands)?
        }
        (ToInt, &[Float(number)]) => Int(truncate_to_integer(number)?),
        (ToInt, &[Duration(micros)]) => Int(micros / 1000),
        (ToInt, [other]) => Int(other.as_i64().ok_or_else(build_type_error)?),
        (ToFloat, &[Duration(micros)]) => Float(micros as f64 / 1000.0),
        (ToFloat, [other]) => Float(other.as_f64().ok_or_else(build_type_error)?),
        (_, &[Float(number)]) => {
            require_finite(select_float_function(operator)?(number), operands)?
        }
        _ => return Err(build_type_error()),
    })
}

fn select_float_function(operator: Operator) -> OperationResult<fn(f64) -> f64> {
    Ok(match operator {
        Operator::Negate => |number| -number,
        Operator::Abs => f64::abs,
        Operator::Sqrt => libm::sqrt,
        Operator::Exp => libm::exp,
        Operator::Ln => libm::log,
        Operator::Sin => libm::sin,
        Operator::Cos => libm::cos,
        Operator::Floor => libm::floor,
        Operator::Ceil => libm::ceil,
        Operator::Round => libm::round,
        _ => return Err(build_type_error()),
    })
}

fn clamp(value: &Value, low: &Value, high: &Value) -> OperationResult<Value> {
    if low.compare(high).is_gt() {
        let detail = format!(
            "the lower bound is {}, and the upper bound is {}",
            format_number(low),
            format_number(high)
        );
        return Err(build_operation_error("an interval is empty", detail));
    }
    let at_least_low = std::cmp::max_by(value, low, |a, b| a.compare(b));
    Ok(std::cmp::min_by(at_least_low, high, |a, b| a.compare(b)).clone())
}

fn compute_power(base: i64, exponent: i64) -> OperationResult<i64> {
    let detail = || format!("this is pow({base}, {exponent})");
    if exponent < 0 {
        return Err(build_operation_error("the exponent of an `int` is negative", detail())
            .with_hint("use `float`s"));
    }
    // Above 64 only the exponent's parity matters: the base is 0, 1 or -1, or the power overflows.
    let exponent = exponent.min(64 + exponent % 2) as u32;
    base.checked_pow(exponent).ok_or_else(|| build_operation_error("overflow", detail()))
}

fn truncate_to_integer(number: f64) -> OperationResult<i64> {
    if (i64::MIN as f64..-(i64::MIN as f64)).contains(&number) {
        Ok(number as i64)
    } else {
        Err(build_operation_error("overflow", format!("{number:?} does not fit in 64 bits")))
    }
}

fn require_finite(result: f64, operands: &[Value]) -> OperationResult<Value> {
    if result.is_finite() {
        return Ok(Value::Float(result + 0.0));
    }
    let operands: Vec<String> = operands.iter().map(format_number).collect();
    let detail = format!("this has no finite value for {}", operands.join(" and "));
    Err(build_operation_error("a result is not a number", detail))
}

fn format_number(number: &Value) -> String {
    number.display(&Type::Unknown).to_string()
}

#[cold]
fn build_arithmetic_error(
    operator: Operator,
    a: &dyn std::fmt::Debug,
    b: &dyn std::fmt::Debug,
    is_division_by_zero: bool,
) -> Box<OperationError> {
    let symbol = match operator {
        Operator::Add => '+',
        Operator::Subtract => '-',
        Operator::Multiply => '*',
        Operator::Divide => '/',
        _ => '%',
    };
    let operation = format!("{a:?} {symbol} {b:?}");
    if is_division_by_zero {
        build_operation_error("division by zero", format!("this is {operation}"))
            .with_hint("check the divisor first, in a guard or an `if`")
    } else {
        build_operation_error("overflow", format!("{operation} does not fit in 64 bits"))
            .with_hint("bound the value with a guard, `min` or `%`")
    }
}
