//! Non-mutating operators on strings. Lengths and indices count characters, not bytes.

use super::budget::check_length_limit;
use super::collections::{
    build_not_found_error, check_index, check_repeat_count, check_slice_range, to_usize,
};
use super::{Budget, OperationResult, build_operation_error, build_type_error};
use crate::ir::{Operator, Type, Value};

pub(super) fn apply(
    operator: Operator,
    text: &str,
    arguments: &[Value],
    budget: &mut Budget,
) -> OperationResult<Value> {
    use Operator::*;
    let length = || text.chars().count();
    let character_at = |index: Option<usize>| {
        index.and_then(|index| text.chars().nth(index)).map_or(Value::None, Value::string)
    };
    let require_match = |byte_offset: Option<usize>, substring: &Value| match byte_offset {
        Some(byte_offset) => Ok(Value::Int(text[..byte_offset].chars().count() as i64)),
        None => Err(build_not_found_error(format!(
            "the string does not contain {}",
            substring.display(&Type::String).to_truncated_string()
        ))),
    };
    let parse_error = |expected_type: &str| {
        let text = Value::string(text).display(&Type::String).to_truncated_string();
        build_operation_error("a string is not a number", format!("{text} is not {expected_type}"))
    };
    let result = match (operator, arguments) {
        (Len, []) => Value::Int(length() as i64),
        (Index, [index]) => character_at(Some(check_index(index, length(), length())?)),
        (Get, [index]) => character_at(to_usize(index)),
        (Slice, [start, end]) => {
            let range = check_slice_range(start, end, length())?;
            Value::string(text.chars().take(range.end).skip(range.start).collect::<String>())
        }
        (Contains, [substring]) => Value::Bool(text.contains(substring.text())),
        (StartsWith, [substring]) => Value::Bool(text.starts_with(substring.text())),
        (EndsWith, [substring]) => Value::Bool(text.ends_with(substring.text())),
        (IndexOf, [substring]) => require_match(text.find(substring.text()), substring)?,
        (LastIndexOf, [substring]) => require_match(text.rfind(substring.text()), substring)?,
        (Add, [suffix]) => Value::string([text, suffix.text()].concat()),
        (Reversed, []) => Value::string(text.chars().rev().collect::<String>()),
        (Repeat, [repeat_count]) => {
            Value::string(text.repeat(check_repeat_count(repeat_count, text.len())?))
        }
        (Split, [separator]) if separator.text().is_empty() => {
            Value::list(text.chars().map(Value::string))
        }
        (Split, [separator]) => Value::list(text.split(separator.text()).map(Value::string)),
        (Replace, [from, to]) => {
            check_length_limit(text.matches(from.text()).count().saturating_mul(to.text().len()))?;
            Value::string(text.replace(from.text(), to.text()))
        }
        (Upper, []) => Value::string(text.to_uppercase()),
        (Lower, []) => Value::string(text.to_lowercase()),
        (Trim, []) => Value::string(text.trim()),
        (ToInt, []) => Value::Int(text.trim().parse().map_err(|_| parse_error("an `int`"))?),
        (ToFloat, []) => {
            let number = text.trim().parse().ok().filter(|number: &f64| number.is_finite());
            Value::Float(number.ok_or_else(|| parse_error("a `float`"))? + 0.0)
        }
        _ => return Err(build_type_error()),
    };
    check_length_limit(result.text().len())?;
    budget.charge_value_size(&result).map(|()| result)
}
