//! Non-mutating operators on lists and maps.

use super::budget::check_length_limit;
use super::operation_types::OperationTypes;
use super::{
    Budget, OperationError, OperationResult, build_operation_error, build_type_error,
    compute_value_size, numbers,
};
use crate::ir::{Map, Operator, Type, Value};
use crate::text::pluralize;
use std::ops::Range;

pub(super) fn apply_to_list(
    operator: Operator,
    items: &[Value],
    arguments: &[Value],
    types: &OperationTypes,
    budget: &mut Budget,
) -> OperationResult<Value> {
    use Operator::*;
    let length = items.len();
    let require_match = |position: Option<usize>, item: &Value| {
        let detail = || {
            format!(
                "the list does not contain {}",
                item.display(types.first_operand.key_and_item_types().1).to_truncated_string()
            )
        };
        position
            .map(|position| Value::Int(position as i64))
            .ok_or_else(|| build_not_found_error(detail()))
    };
    Ok(match (operator, arguments) {
        (Len, []) => Value::Int(length as i64),
        (Index, [index]) => items[check_index(index, length, length)?].clone(),
        (Get, [index]) => {
            to_usize(index).and_then(|position| items.get(position)).cloned().unwrap_or_default()
        }
        (Slice, [start, end]) => {
            let range = check_slice_range(start, end, length)?;
            budget.charge(range.len())?;
            Value::list(items[range].iter().cloned())
        }
        (Contains, [item]) => Value::Bool(items.iter().any(|other| other.equals(item))),
        (IndexOf, [item]) => {
            require_match(items.iter().position(|other| other.equals(item)), item)?
        }
        (LastIndexOf, [item]) => {
            require_match(items.iter().rposition(|other| other.equals(item)), item)?
        }
        (Count, [item]) => {
            Value::Int(items.iter().filter(|other| other.equals(item)).count() as i64)
        }
        (First, []) => items.first().ok_or_else(build_empty_list_error)?.clone(),
        (Last, []) => items.last().ok_or_else(build_empty_list_error)?.clone(),
        (Add, [suffix]) => {
            check_length_limit(length + suffix.items().len())?;
            Value::list(items.iter().chain(suffix.items()).cloned())
        }
        (Sum, []) => items
            .iter()
            .try_fold(types.result.default_value(), |sum, item| numbers::add(&sum, item))?,
        (Sorted, []) => {
            let mut sorted = items.to_vec();
            sort(&mut sorted, budget)?;
            Value::list(sorted)
        }
        (Reversed, []) => Value::list(items.iter().rev().cloned()),
        (Repeat, [repeat_count]) => {
            let repeat_count = check_repeat_count(repeat_count, length)?;
            budget.charge(
                items.iter().map(compute_value_size).sum::<usize>().saturating_mul(repeat_count),
            )?;
            Value::list(items.iter().cycle().take(length * repeat_count).cloned())
        }
        (Join, [separator]) => {
            let pieces: Vec<&str> = items.iter().map(Value::text).collect();
            let byte_count = pieces.iter().map(|piece| piece.len() + separator.text().len()).sum();
            check_length_limit(byte_count)?;
            budget.charge(byte_count)?;
            Value::string(pieces.join(separator.text()))
        }
        _ => return Err(build_type_error()),
    })
}

pub(super) fn apply_to_map(
    operator: Operator,
    map: &Map,
    arguments: &[Value],
    ty: &Type,
) -> OperationResult<Value> {
    use Operator::*;
    Ok(match (operator, arguments) {
        (Len, []) => Value::Int(map.len() as i64),
        (Index, [key]) => {
            map.get(key).ok_or_else(|| build_missing_key_error(map, key, ty))?.clone()
        }
        (Get, [key]) => map.get(key).cloned().unwrap_or_default(),
        (Contains, [key]) => Value::Bool(map.contains_key(key)),
        (Keys, []) => Value::list(map.keys().cloned()),
        (Values, []) => Value::list(map.values().cloned()),
        (Sorted, []) => Value::map(map.clone().sorted_by(|a, _, b, _| a.compare(b))),
        _ => return Err(build_type_error()),
    })
}

pub(super) fn sort(items: &mut [Value], budget: &mut Budget) -> OperationResult<()> {
    let pass_count = items.len().max(1).ilog2() as usize;
    budget
        .charge(items.iter().map(compute_value_size).sum::<usize>().saturating_mul(pass_count))?;
    items.sort_by(Value::compare);
    Ok(())
}

/// Converts an integer value; `None` if it is negative.
pub(super) fn to_usize(index: &Value) -> Option<usize> {
    usize::try_from(index.as_i64()?).ok()
}

/// Converts `index`, and fails unless it is in `0..limit`. `length` is the collection length that
/// the error reports.
pub(super) fn check_index(index: &Value, limit: usize, length: usize) -> OperationResult<usize> {
    to_usize(index).filter(|&position| position < limit).ok_or_else(|| {
        let detail =
            format!("the index is {}, and the length is {length}", index.display(&Type::Int));
        build_operation_error("an index is out of range", detail)
            .with_hint("indices count from 0; compare with `len()` first")
    })
}

pub(super) fn check_slice_range(
    start: &Value,
    end: &Value,
    length: usize,
) -> OperationResult<Range<usize>> {
    match (to_usize(start), to_usize(end)) {
        (Some(start), Some(end)) if start <= end && end <= length => Ok(start..end),
        _ => {
            let (start, end) = (start.display(&Type::Int), end.display(&Type::Int));
            let detail = format!("the slice is {start}..{end}, and the length is {length}");
            Err(build_operation_error("a slice is out of range", detail)
                .with_hint("bound its end with `min` and `len()`"))
        }
    }
}

/// Converts `repeat_count`, and fails if it is negative or if that many copies of a sequence of
/// `length` exceed the length limit.
pub(super) fn check_repeat_count(repeat_count: &Value, length: usize) -> OperationResult<usize> {
    let build_count_error = || {
        build_operation_error(
            "a count is negative",
            format!("this repeats {} times", repeat_count.display(&Type::Int)),
        )
    };
    let repeat_count = to_usize(repeat_count).ok_or_else(build_count_error)?;
    check_length_limit(length.saturating_mul(repeat_count)).map(|()| repeat_count)
}

pub(super) fn build_empty_list_error() -> Box<OperationError> {
    build_operation_error("a list is empty", "this needs an item")
        .with_hint("check `is_empty()` first")
}

pub(super) fn build_not_found_error(detail: String) -> Box<OperationError> {
    build_operation_error("a search found nothing", detail).with_hint("check with `contains` first")
}

pub(super) fn build_missing_key_error(map: &Map, key: &Value, ty: &Type) -> Box<OperationError> {
    let key = key.display(ty.key_and_item_types().0).to_truncated_string();
    let detail = format!("{key} is not among the map's {}", pluralize(map.len(), "key"));
    build_operation_error("a key is missing", detail)
        .with_hint("check with `contains` first, or read it with `get`")
}
