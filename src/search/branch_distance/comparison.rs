//! Computes the distance of one comparison, or one test of a string or collection, from being true.

use super::accumulators::Accumulator;
use super::value_distance::{
    MAX_ALIGNED_ITEMS, compute_order_distance, compute_pattern_distance, compute_value_distance,
    count_missing_items,
};
use crate::eval::compute_value_size;
use crate::ir::{Operator, Value};

#[derive(Clone, Copy)]
pub enum Comparison {
    /// `==`, `!=`, `<`, `<=`, `>` or `>=`.
    Relation(Operator),
    /// `==` on strings, one of which is converted from a number.
    EqualNumerals,
    /// `==` whose left operand accumulates digits.
    EqualAccumulator(Accumulator),
    /// `contains`, `starts_with` or `ends_with`, which must have the given result.
    Search(Operator, bool),
}

/// The distance of `contains` on an empty collection, so that any member is an improvement.
const EMPTY_COLLECTION_DISTANCE: f64 = 1e12;

/// The number of missing items of a value that no appended items can make equal to its target.
pub const UNREACHABLE_ITEM_COUNT: usize = 100;

impl Comparison {
    /// Returns the distance from being true, or `None` if the comparison is true.
    pub fn compute_distance(self, left: &Value, right: &Value) -> Option<f64> {
        match self {
            Comparison::Relation(operator) => compute_relation_distance(operator, left, right),
            Comparison::Search(operator, truth) => {
                compute_search_distance(operator, truth, left, right)
            }
            Comparison::EqualAccumulator(_) => {
                compute_relation_distance(Operator::Equal, left, right)
            }
            Comparison::EqualNumerals => {
                let [left_number, right_number] =
                    [left, right].map(|text| text.text().parse().ok().map(Value::Int));
                let numbers = left_number.zip(right_number).filter(|(left, right)| left != right);
                let (left, right) =
                    numbers.as_ref().map_or((left, right), |(left, right)| (left, right));
                compute_relation_distance(Operator::Equal, left, right)
            }
        }
    }

    /// Returns the approximate number of items and bytes that `compute_distance` compares.
    pub fn estimate_cost(self, left: &Value, right: &Value) -> usize {
        let (left_size, right_size) = (compute_value_size(left) - 1, compute_value_size(right) - 1);
        match self {
            Comparison::Search(..) => left_size + right_size * left_size.min(2 * MAX_ALIGNED_ITEMS),
            _ => left_size + right_size,
        }
    }

    /// Returns the number of digits, characters or items that must be appended to `left` to make
    /// the comparison true. `None` if that measure does not apply.
    pub fn count_missing_items(self, left: &Value, right: &Value) -> Option<usize> {
        match self {
            Comparison::EqualAccumulator(accumulator) => Some(
                accumulator
                    .count_missing_digits(left.as_i64()?, right.as_i64()?)
                    .unwrap_or(UNREACHABLE_ITEM_COUNT),
            ),
            Comparison::Search(Operator::Contains | Operator::EndsWith, true)
                if matches!(left, Value::String(_)) =>
            {
                count_missing_items(left, right)
            }
            Comparison::Relation(Operator::Equal) | Comparison::EqualNumerals => {
                count_missing_items(left, right)
            }
            _ => None,
        }
    }
}

fn compute_relation_distance(operator: Operator, left: &Value, right: &Value) -> Option<f64> {
    let strict_margin = if matches!(left, Value::Float(_)) { 0.0 } else { 1.0 };
    let (holds, margin) = match operator {
        Operator::NotEqual => return left.equals(right).then_some(1.0),
        Operator::Equal => {
            return (!left.equals(right)).then(|| compute_value_distance(left, right));
        }
        Operator::Less => (left.compare(right).is_lt(), strict_margin),
        Operator::LessOrEqual => (left.compare(right).is_le(), 0.0),
        Operator::Greater => (left.compare(right).is_gt(), strict_margin),
        _ => (left.compare(right).is_ge(), 0.0),
    };
    (!holds).then(|| match (left, right) {
        (Value::String(left), Value::String(right)) => {
            compute_order_distance(left.as_bytes(), right.as_bytes())
        }
        _ => compute_value_distance(left, right) + margin,
    })
}

fn compute_search_distance(
    operator: Operator,
    truth: bool,
    searched: &Value,
    sought: &Value,
) -> Option<f64> {
    let (text, pattern) = (searched.text(), sought.text());
    let match_count = match (searched, operator) {
        (Value::String(_), Operator::StartsWith) => text.starts_with(pattern).into(),
        (Value::String(_), Operator::EndsWith) => text.ends_with(pattern).into(),
        (Value::String(_), _) => text.matches(pattern).count(),
        (Value::Map(map), _) => map.contains_key(sought).into(),
        _ => searched.items().iter().filter(|item| item.equals(sought)).count(),
    };
    let find_nearest = |members: &mut dyn Iterator<Item = &Value>| {
        let distances = members.map(|member| compute_value_distance(member, sought));
        distances.reduce(f64::min).unwrap_or(EMPTY_COLLECTION_DISTANCE)
    };
    ((match_count > 0) != truth).then(|| match searched {
        _ if !truth => match_count as f64,
        Value::String(_) => compute_pattern_distance(operator, text.as_bytes(), pattern.as_bytes()),
        Value::Map(map) => find_nearest(&mut map.keys()),
        _ => find_nearest(&mut searched.items().iter()),
    })
}
