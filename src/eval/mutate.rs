//! Mutates collections in place, with copy-on-write: a collection is cloned only if it is shared.

use super::budget::check_length_limit;
use super::collections::{build_empty_list_error, build_missing_key_error, check_index, sort};
use super::{Budget, OperationResult, build_type_error};
use crate::ir::{Mutation, Type, Value};
use std::sync::Arc;

#[derive(Clone, Copy)]
pub(super) enum PathSegment {
    Field(usize),
    Index,
}

/// A path into a value of type `ty`, with one item of `indices` for each [`PathSegment::Index`].
pub(super) struct Place<'a> {
    pub ty: &'a Type,
    pub path: &'a [PathSegment],
    pub indices: &'a [Value],
}

impl<'a> Place<'a> {
    pub fn store(
        &self,
        root: &mut Value,
        value: &Value,
        budget: &mut Budget,
    ) -> OperationResult<Value> {
        budget.charge_value_size(value)?;
        let (last, parent_path) = self.path.split_last().ok_or_else(build_type_error)?;
        let (parent, ty) = self.resolve_path(root, parent_path, budget)?;
        match (parent, last, self.indices.last()) {
            (Value::Map(map), PathSegment::Index, Some(key)) => {
                check_length_limit(map.len() + 1)?;
                budget.charge_value_size(key)?;
                Arc::make_mut(map).insert(key.clone(), value.clone());
            }
            (parent, _, index) => *project_mut(parent, ty, *last, index)?.0 = value.clone(),
        }
        Ok(Value::None)
    }

    pub fn mutate(
        &self,
        root: &mut Value,
        mutation: Mutation,
        operands: &[Value],
        budget: &mut Budget,
    ) -> OperationResult<Value> {
        operands.iter().try_for_each(|operand| budget.charge_value_size(operand))?;
        let (target, ty) = self.resolve_path(root, self.path, budget)?;
        match target {
            Value::List(items) => mutate_list(Arc::make_mut(items), mutation, operands, budget),
            Value::Map(map) => mutate_map(Arc::make_mut(map), ty, mutation, operands, budget),
            Value::String(text) => mutate_string(Arc::make_mut(text), mutation, operands),
            _ => Err(build_type_error()),
        }
    }

    fn resolve_path<'v>(
        &self,
        root: &'v mut Value,
        path: &[PathSegment],
        budget: &mut Budget,
    ) -> OperationResult<(&'v mut Value, &'a Type)> {
        let mut indices = self.indices.iter();
        let (mut value, mut ty) = (root, self.ty);
        budget.charge(compute_clone_cost(value))?;
        for &segment in path {
            let index = matches!(segment, PathSegment::Index).then(|| indices.next()).flatten();
            (value, ty) = project_mut(value, ty, segment, index)?;
            budget.charge(compute_clone_cost(value))?;
        }
        Ok((value, ty))
    }
}

/// Returns the cost of the clone that a write to `value` causes; 0 if `value` is not shared.
fn compute_clone_cost(value: &Value) -> usize {
    match value {
        Value::List(items) if Arc::strong_count(items) > 1 => items.len(),
        Value::Map(map) if Arc::strong_count(map) > 1 => map.len(),
        Value::String(text) if Arc::strong_count(text) > 1 => text.len(),
        _ => 0,
    }
}

fn project_mut<'v, 't>(
    value: &'v mut Value,
    ty: &'t Type,
    segment: PathSegment,
    index: Option<&Value>,
) -> OperationResult<(&'v mut Value, &'t Type)> {
    match (value, segment, index) {
        (Value::Tuple(fields), PathSegment::Field(position), _) => Ok((
            Arc::make_mut(fields).get_mut(position).ok_or_else(build_type_error)?,
            ty.field_type(position),
        )),
        (Value::List(items), PathSegment::Index, Some(index)) => {
            let position = check_index(index, items.len(), items.len())?;
            Ok((&mut Arc::make_mut(items)[position], ty.key_and_item_types().1))
        }
        (Value::Map(map), PathSegment::Index, Some(key)) => match map.get_index_of(key) {
            Some(position) => Ok((&mut Arc::make_mut(map)[position], ty.key_and_item_types().1)),
            None => Err(build_missing_key_error(map, key, ty)),
        },
        _ => Err(build_type_error()),
    }
}

fn mutate_list(
    items: &mut Vec<Value>,
    mutation: Mutation,
    operands: &[Value],
    budget: &mut Budget,
) -> OperationResult<Value> {
    let length = items.len();
    match (mutation, operands) {
        (Mutation::Push, [item]) => items.push(item.clone()),
        (Mutation::Pop, []) => return items.pop().ok_or_else(build_empty_list_error),
        (Mutation::Insert, [index, item]) => {
            let position = check_index(index, length + 1, length)?;
            budget.charge(length - position)?;
            items.insert(position, item.clone());
        }
        (Mutation::Remove, [index]) => {
            let position = check_index(index, length, length)?;
            budget.charge(length - position)?;
            return Ok(items.remove(position));
        }
        (Mutation::Extend, [other]) => items.extend_from_slice(other.items()),
        (Mutation::Truncate, [new_length]) => {
            items.truncate(check_index(new_length, usize::MAX, length)?)
        }
        (Mutation::Clear, []) => items.clear(),
        (Mutation::Sort, []) => sort(items, budget)?,
        (Mutation::Reverse, []) => {
            budget.charge(length)?;
            items.reverse();
        }
        _ => return Err(build_type_error()),
    }
    check_length_limit(items.len()).map(|()| Value::None)
}

fn mutate_map(
    map: &mut crate::ir::Map,
    ty: &Type,
    mutation: Mutation,
    operands: &[Value],
    budget: &mut Budget,
) -> OperationResult<Value> {
    match (mutation, operands) {
        (Mutation::Insert, [key, value]) => drop(map.insert(key.clone(), value.clone())),
        (Mutation::Remove, [key]) => {
            let (position, _, value) =
                map.shift_remove_full(key).ok_or_else(|| build_missing_key_error(map, key, ty))?;
            return budget.charge(map.len() - position).map(|()| value);
        }
        (Mutation::Extend, [Value::Map(other)]) => {
            map.extend(other.iter().map(|(key, value)| (key.clone(), value.clone())));
        }
        (Mutation::Clear, []) => map.clear(),
        _ => return Err(build_type_error()),
    }
    check_length_limit(map.len()).map(|()| Value::None)
}

fn mutate_string(
    text: &mut String,
    mutation: Mutation,
    operands: &[Value],
) -> OperationResult<Value> {
    match (mutation, operands) {
        (Mutation::Extend, [other]) => text.push_str(other.text()),
        (Mutation::Clear, []) => text.clear(),
        _ => return Err(build_type_error()),
    }
    check_length_limit(text.len()).map(|()| Value::None)
}
