//! Applies an operator to values. Generic operators are implemented here; the others are dispatched
//! on the type of the first operand.

use super::budget::check_length_limit;
use super::operation_types::OperationTypes;
use super::{Budget, OperationResult, build_operation_error, collections, numbers, strings};
use crate::ir::{Operator, Value};

pub(super) fn apply(
    operator: Operator,
    operands: &[Value],
    types: &OperationTypes,
    budget: &mut Budget,
) -> OperationResult<Value> {
    use Operator::*;
    for operand in &operands[usize::from(is_constant_time(operator, operands))..] {
        budget.charge_value_size(operand)?;
    }
    let cloned_operands = || operands.iter().cloned();
    Ok(match (operator, operands) {
        (MakeTuple, _) => Value::tuple(cloned_operands()),
        (MakeList, _) => Value::list(cloned_operands()),
        (MakeMap, _) => {
            Value::map(cloned_operands().step_by(2).zip(cloned_operands().skip(1).step_by(2)))
        }
        (Equal, [a, b]) => Value::Bool(a.equals(b)),
        (NotEqual, [a, b]) => Value::Bool(!a.equals(b)),
        (Less, [a, b]) => Value::Bool(a.compare(b).is_lt()),
        (LessOrEqual, [a, b]) => Value::Bool(a.compare(b).is_le()),
        (Greater, [a, b]) => Value::Bool(a.compare(b).is_gt()),
        (GreaterOrEqual, [a, b]) => Value::Bool(a.compare(b).is_ge()),
        (Min | Max, [list]) => find_extremum(operator, list.items())?,
        (Min | Max, _) => find_extremum(operator, operands)?,
        (Unwrap, [Value::None]) => {
            return Err(build_operation_error("a value is absent", "this is `none`")
                .with_hint("check for `none` first, or give a fallback with `??`"));
        }
        (Unwrap, [value]) => value.clone(),
        (ToString, [value]) => {
            let text = value.display(&types.first_operand).to_unquoted_string();
            check_length_limit(text.len())?;
            Value::string(text)
        }
        (_, [Value::String(text), rest @ ..]) => strings::apply(operator, text, rest, budget)?,
        (_, [Value::List(items), rest @ ..]) => {
            collections::apply_to_list(operator, items, rest, types, budget)?
        }
        (_, [Value::Map(map), rest @ ..]) => {
            collections::apply_to_map(operator, map, rest, &types.first_operand)?
        }
        _ => numbers::apply(operator, operands)?,
    })
}

/// Returns `true` if the cost of `operator` is independent of the size of the first operand.
fn is_constant_time(operator: Operator, operands: &[Value]) -> bool {
    use Operator::*;
    match operands.first() {
        Some(Value::List(_)) => {
            matches!(operator, Len | Index | Get | Slice | First | Last | Unwrap)
        }
        Some(Value::Map(_)) => matches!(operator, Len | Index | Get | Contains | Unwrap),
        _ => false,
    }
}

fn find_extremum(operator: Operator, values: &[Value]) -> OperationResult<Value> {
    let extremum = match operator {
        Operator::Min => values.iter().min_by(|a, b| a.compare(b)),
        _ => values.iter().max_by(|a, b| a.compare(b)),
    };
    extremum.cloned().ok_or_else(collections::build_empty_list_error)
}
