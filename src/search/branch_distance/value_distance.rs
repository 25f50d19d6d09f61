//! Measures the distance between two values, and between a string and a pattern.
//!
//! Two strings are compared by their shared prefix. Lists and patterns are aligned item by item.
//! A wrong item costs more than a missing one, so that a search extends a correct prefix instead of
//! filling the sequence first.

use crate::ir::{Map, Operator, Value};

const MISSING_ITEM_COST: f64 = 1.0;
const WRONG_ITEM_COST: f64 = 2.0;

/// The number of items at the end of a sequence in which a pattern is sought.
pub const MAX_ALIGNED_ITEMS: usize = 64;

pub fn compute_value_distance(left: &Value, right: &Value) -> f64 {
    match (left, right) {
        (Value::Variant(_), _) => f64::from(left != right),
        (Value::Map(left), Value::Map(right)) => compute_map_distance(left, right),
        (Value::String(left), Value::String(right)) => {
            let shared_count = left.bytes().zip(right.bytes()).take_while(|(a, b)| a == b).count();
            (left.len() + right.len() - 2 * shared_count) as f64
        }
        (Value::Tuple(left), Value::Tuple(right)) | (Value::List(left), Value::List(right)) => {
            let costs =
                left.iter().zip(right.iter()).map(|(left, right)| compute_item_cost(left, right));
            costs.sum::<f64>() + left.len().abs_diff(right.len()) as f64 * MISSING_ITEM_COST
        }
        _ => left.compute_difference(right).map_or(f64::from(left != right), f64::abs),
    }
}

fn compute_item_cost(left: &Value, right: &Value) -> f64 {
    let distance = compute_value_distance(left, right);
    if distance > 0.0 { WRONG_ITEM_COST + libm::log1p(distance) } else { 0.0 }
}

/// Compares the values of shared keys, and pairs the other keys in order of insertion.
fn compute_map_distance(left: &Map, right: &Map) -> f64 {
    let mut unmatched = right.iter().filter(|(key, _)| !left.contains_key(*key));
    let costs = left.iter().map(|(key, value)| match right.get(key) {
        Some(other) => compute_item_cost(value, other),
        None => unmatched.next().map_or(WRONG_ITEM_COST, |(other_key, other)| {
            compute_item_cost(key, other_key) + compute_item_cost(value, other)
        }),
    });
    costs.sum::<f64>() + unmatched.count() as f64 * MISSING_ITEM_COST
}

/// Returns the cost of making `pattern` occur in `text` at `offset`, which may be negative.
fn compute_alignment_distance(text: &[u8], pattern: &[u8], offset: isize) -> f64 {
    let costs = pattern.iter().enumerate().map(|(index, expected)| {
        match index.checked_add_signed(offset).and_then(|index| text.get(index)) {
            Some(actual) => f64::from(actual != expected) * WRONG_ITEM_COST,
            None => MISSING_ITEM_COST,
        }
    });
    costs.sum()
}

/// Returns the distance of `contains`, `starts_with` or `ends_with` from being true: the cost of
/// the best alignment of `pattern` that appending to `text` could complete.
pub fn compute_pattern_distance(operator: Operator, text: &[u8], pattern: &[u8]) -> f64 {
    let last_offset = text.len() as isize - pattern.len() as isize;
    let offsets = match operator {
        Operator::StartsWith => 0..=0,
        Operator::EndsWith => last_offset.max(0)..=text.len() as isize,
        _ => (last_offset - MAX_ALIGNED_ITEMS as isize).max(0)..=text.len() as isize,
    };
    let offsets = offsets.take(2 * MAX_ALIGNED_ITEMS);
    offsets.map(|offset| compute_alignment_distance(text, pattern, offset)).fold(f64::MAX, f64::min)
}

/// Returns the distance between two strings in lexicographic order: the difference between them as
/// numbers in base 257, with one digit for each of the first [`MAX_ALIGNED_ITEMS`] bytes and the
/// radix point after the first. The distance falls as their shared prefix grows.
pub fn compute_order_distance(left: &[u8], right: &[u8]) -> f64 {
    let get_byte =
        |text: &[u8], index: usize| text.get(index).map_or(0.0, |&byte| f64::from(byte) + 1.0);
    let indices = (0..left.len().max(right.len()).min(MAX_ALIGNED_ITEMS)).rev();
    indices
        .fold(0.0, |sum, index| sum / 257.0 + get_byte(left, index) - get_byte(right, index))
        .abs()
}

/// Returns the minimum number of items that must be appended to `actual` so that it ends with
/// `expected`, using an overlap of at most [`MAX_ALIGNED_ITEMS`]. The items of a string are bytes.
/// `None` unless both are strings or lists.
pub fn count_missing_items(actual: &Value, expected: &Value) -> Option<usize> {
    fn count_missing<T: PartialEq>(actual: &[T], expected: &[T]) -> usize {
        let mut overlaps = (0..=expected.len().min(actual.len()).min(MAX_ALIGNED_ITEMS)).rev();
        expected.len()
            - overlaps.find(|&overlap| actual.ends_with(&expected[..overlap])).unwrap_or(0)
    }
    match (actual, expected) {
        (Value::String(actual), Value::String(expected)) => {
            Some(count_missing(actual.as_bytes(), expected.as_bytes()))
        }
        (Value::List(actual), Value::List(expected)) => Some(count_missing(actual, expected)),
        _ => None,
    }
}
