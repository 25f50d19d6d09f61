//! The abstract domain: a superset of the values that a variable or expression can have, as a
//! finite set, a strided interval or a float interval.

use crate::eval::compute_value_size;
use crate::ir::{Type, Value};
use num_integer::gcd;
use std::rc::Rc;

#[derive(Clone, Debug, PartialEq)]
pub enum AbstractValue {
    /// A nonempty list of values, none of which is a record or tuple.
    Finite(Rc<[Value]>),
    Integer(StridedInterval, IntegerKind),
    Float(f64, f64),
    /// One abstract value for each field of a record or tuple.
    Fields(Rc<[AbstractValue]>),
    Any,
}

/// The type of the values of a strided interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IntegerKind {
    Int,
    Duration,
}

/// The integers `low`, `low + stride`, …, `high`. `stride` is 0 if `low == high`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StridedInterval {
    pub low: i128,
    pub high: i128,
    pub stride: i128,
}

/// The maximum size of a `Finite` set of numbers, and of a `Finite` set of other values.
const MAX_LISTED_NUMBERS: usize = 6;
const MAX_LISTED_VALUES: usize = 64;

pub const MIN_INTEGER: i128 = i64::MIN as i128;
pub const MAX_INTEGER: i128 = i64::MAX as i128;

impl StridedInterval {
    pub fn from_bounds(low: i128, high: i128) -> StridedInterval {
        StridedInterval { low, high, stride: i128::from(low < high) }
    }

    /// Returns the integers in `low..=high` that are congruent to `self.low` modulo the stride, or
    /// `None` if there are none.
    pub fn with_bounds(self, low: i128, high: i128) -> Option<StridedInterval> {
        let StridedInterval { low: anchor, stride, .. } = self;
        let (low, high) = match stride {
            0 => (low.max(anchor), high.min(anchor)),
            _ => {
                (low + (anchor - low).rem_euclid(stride), high - (high - anchor).rem_euclid(stride))
            }
        };
        (low <= high).then_some(StridedInterval {
            low,
            high,
            stride: if low < high { stride } else { 0 },
        })
    }

    pub fn restrict_to(self, low: i128, high: i128) -> Option<StridedInterval> {
        self.with_bounds(low.max(self.low), high.min(self.high))
    }

    fn join(self, other: StridedInterval) -> StridedInterval {
        StridedInterval {
            low: self.low.min(other.low),
            high: self.high.max(other.high),
            stride: gcd(gcd(self.stride, other.stride), self.low - other.low),
        }
    }

    fn meet(self, other: StridedInterval) -> Option<StridedInterval> {
        let common_stride = gcd(self.stride, other.stride);
        let (coarse, fine) = if self.stride > other.stride { (self, other) } else { (other, self) };
        let are_congruent = common_stride == 0 || (self.low - other.low) % common_stride == 0;
        coarse.restrict_to(fine.low, fine.high).filter(|_| are_congruent)
    }
}

impl IntegerKind {
    pub fn from_type(ty: &Type) -> Option<IntegerKind> {
        match ty {
            Type::Int => Some(IntegerKind::Int),
            Type::Duration => Some(IntegerKind::Duration),
            _ => None,
        }
    }

    pub fn to_value(self, integer: i128) -> Value {
        match self {
            IntegerKind::Int => Value::Int(integer as i64),
            IntegerKind::Duration => Value::Duration(integer as i64),
        }
    }
}

impl AbstractValue {
    pub fn from_value(value: &Value) -> AbstractValue {
        match value {
            Value::Tuple(fields) => {
                AbstractValue::Fields(fields.iter().map(AbstractValue::from_value).collect())
            }
            _ if compute_value_size(value) > 1_000 => AbstractValue::Any,
            _ => AbstractValue::Finite([value.clone()].into()),
        }
    }

    pub fn top(ty: &Type) -> AbstractValue {
        match (ty, IntegerKind::from_type(ty)) {
            (_, Some(kind)) => {
                AbstractValue::Integer(StridedInterval::from_bounds(MIN_INTEGER, MAX_INTEGER), kind)
            }
            (Type::Float, _) => AbstractValue::Float(f64::MIN, f64::MAX),
            (Type::Bool, _) => AbstractValue::Finite([false, true].map(Value::Bool).into()),
            (Type::Enum(declared), _)
                if (1..=MAX_LISTED_VALUES).contains(&declared.variants.len()) =>
            {
                AbstractValue::Finite(
                    (0..declared.variants.len() as u32).map(Value::Variant).collect(),
                )
            }
            _ => AbstractValue::Any,
        }
    }

    /// Omits the values that do not fit in 64 bits, because those are runtime errors. If no value
    /// fits, the result is the range of all 64-bit integers.
    pub fn from_interval(interval: StridedInterval, kind: IntegerKind) -> AbstractValue {
        let interval = interval
            .restrict_to(MIN_INTEGER, MAX_INTEGER)
            .unwrap_or(StridedInterval::from_bounds(MIN_INTEGER, MAX_INTEGER));
        let count = (interval.high - interval.low) / interval.stride.max(1) + 1;
        if count <= MAX_LISTED_NUMBERS as i128 {
            AbstractValue::Finite(
                (0..count)
                    .map(|index| kind.to_value(interval.low + index * interval.stride))
                    .collect(),
            )
        } else {
            AbstractValue::Integer(interval, kind)
        }
    }

    pub fn from_float_bounds(low: f64, high: f64) -> AbstractValue {
        let [low, high] = [low, high].map(|bound| bound.clamp(f64::MIN, f64::MAX) + 0.0);
        if low == high {
            AbstractValue::from_value(&Value::Float(low))
        } else {
            AbstractValue::Float(low, high)
        }
    }

    pub fn as_singleton(&self) -> Option<Value> {
        match self {
            AbstractValue::Finite(values) if values.len() == 1 => Some(values[0].clone()),
            AbstractValue::Fields(fields) => Some(Value::tuple(
                fields.iter().map(AbstractValue::as_singleton).collect::<Option<Vec<_>>>()?,
            )),
            _ => None,
        }
    }

    /// Returns the list of values if the set is `Finite` or a singleton.
    pub fn finite_values(&self) -> Option<Rc<[Value]>> {
        match self {
            AbstractValue::Finite(values) => Some(values.clone()),
            _ => Some([self.as_singleton()?].into()),
        }
    }

    pub fn may_be(&self, truth: bool) -> bool {
        !matches!(self, AbstractValue::Finite(values) if !values.contains(&Value::Bool(truth)))
    }

    pub fn to_interval(&self) -> Option<(StridedInterval, IntegerKind)> {
        match self {
            AbstractValue::Integer(interval, kind) => Some((*interval, *kind)),
            AbstractValue::Finite(values) => {
                let points = values.iter().map(|value| match *value {
                    Value::Int(number) | Value::Duration(number) => {
                        Some(StridedInterval::from_bounds(number.into(), number.into()))
                    }
                    _ => None,
                });
                let kind = if matches!(values[0], Value::Int(_)) {
                    IntegerKind::Int
                } else {
                    IntegerKind::Duration
                };
                Some((points.reduce(|left, right| Some(left?.join(right?)))??, kind))
            }
            _ => None,
        }
    }

    /// Returns the minimum and maximum of a set of floats.
    pub fn float_bounds(&self) -> Option<(f64, f64)> {
        match self {
            AbstractValue::Float(low, high) => Some((*low, *high)),
            AbstractValue::Finite(values) => {
                values.iter().try_fold((f64::MAX, f64::MIN), |(low, high), value| match *value {
                    Value::Float(number) => Some((low.min(number), high.max(number))),
                    _ => None,
                })
            }
            _ => None,
        }
    }

    pub fn join(&self, other: &AbstractValue) -> AbstractValue {
        match (self, other) {
            _ if self == other => return self.clone(),
            (AbstractValue::Fields(left_values), AbstractValue::Fields(right_values)) => {
                return AbstractValue::Fields(
                    left_values.iter().zip(right_values.iter()).map(|(a, b)| a.join(b)).collect(),
                );
            }
            (AbstractValue::Finite(left_values), AbstractValue::Finite(right_values)) => {
                let new = right_values.iter().filter(|value| !left_values.contains(value));
                let union: Rc<[Value]> = left_values.iter().chain(new).cloned().collect();
                let is_number = |value: &Value| {
                    matches!(value, Value::Int(_) | Value::Float(_) | Value::Duration(_))
                };
                if union.len()
                    <= if union.iter().all(is_number) {
                        MAX_LISTED_NUMBERS
                    } else {
                        MAX_LISTED_VALUES
                    }
                {
                    return AbstractValue::Finite(union);
                }
            }
            _ => {}
        }
        match (
            self.to_interval().zip(other.to_interval()),
            self.float_bounds().zip(other.float_bounds()),
        ) {
            (Some(((left, kind), (right, _))), _) => AbstractValue::Integer(left.join(right), kind),
            (_, Some((left, right))) => {
                AbstractValue::Float(left.0.min(right.0), left.1.max(right.1))
            }
            _ => AbstractValue::Any,
        }
    }

    /// Returns a superset of the values of `self` that equal a value of `other`, or `None` if
    /// provably none does.
    pub fn meet(&self, other: &AbstractValue) -> Option<AbstractValue> {
        match (self, other) {
            // Maps that differ in key order are equal, so equality does not determine the value.
            (AbstractValue::Any, _) if other.has_map_order() => Some(AbstractValue::Any),
            (AbstractValue::Finite(values), abstract_value)
            | (abstract_value, AbstractValue::Finite(values)) => {
                AbstractValue::from_filtered(values, |value| abstract_value.may_contain(value))
            }
            (AbstractValue::Integer(left, kind), AbstractValue::Integer(right, _)) => {
                Some(AbstractValue::from_interval(left.meet(*right)?, *kind))
            }
            (&AbstractValue::Float(low, high), &AbstractValue::Float(from, to)) => (low <= to
                && from <= high)
                .then(|| AbstractValue::from_float_bounds(low.max(from), high.min(to))),
            (AbstractValue::Fields(left_values), AbstractValue::Fields(right_values)) => {
                let fields = left_values.iter().zip(right_values.iter()).map(|(a, b)| a.meet(b));
                fields.collect::<Option<_>>().map(AbstractValue::Fields)
            }
            (AbstractValue::Any, abstract_value) | (abstract_value, _) => {
                Some(abstract_value.clone())
            }
        }
    }

    pub fn from_filtered(
        values: &[Value],
        mut predicate: impl FnMut(&Value) -> bool,
    ) -> Option<AbstractValue> {
        let kept: Rc<[Value]> = values.iter().filter(|value| predicate(value)).cloned().collect();
        (!kept.is_empty()).then_some(AbstractValue::Finite(kept))
    }

    /// Returns `true` if a listed value contains a map with more than one key.
    fn has_map_order(&self) -> bool {
        fn has_order(value: &Value) -> bool {
            match value {
                Value::Map(map) => map.len() > 1 || map.values().any(has_order),
                other => other.items().iter().any(has_order),
            }
        }
        match self {
            AbstractValue::Finite(values) => values.iter().any(has_order),
            AbstractValue::Fields(fields) => fields.iter().any(AbstractValue::has_map_order),
            _ => false,
        }
    }

    fn may_contain(&self, value: &Value) -> bool {
        match (self, value) {
            (AbstractValue::Finite(values), _) => values.iter().any(|member| member.equals(value)),
            (AbstractValue::Integer(interval, _), _) => value
                .as_i64()
                .is_some_and(|number| interval.restrict_to(number.into(), number.into()).is_some()),
            (AbstractValue::Float(low, high), _) => {
                value.as_f64().is_some_and(|number| (*low..=*high).contains(&number))
            }
            _ => true,
        }
    }

    /// Widens `grown`, a superset of `self`. A bound that differs from that of `self` is extended
    /// to the nearest of the sorted `thresholds`, or to the limit of its type, so that the fixpoint
    /// iteration terminates.
    pub fn widen(&self, grown: AbstractValue, thresholds: &[f64]) -> AbstractValue {
        let next_threshold = |number: f64| {
            thresholds
                .get(thresholds.partition_point(|&threshold| threshold < number))
                .copied()
                .unwrap_or(f64::MAX)
        };
        let previous_threshold = |number: f64| {
            thresholds[..thresholds.partition_point(|&threshold| threshold <= number)]
                .last()
                .copied()
                .unwrap_or(f64::MIN)
        };
        match (self, grown) {
            (AbstractValue::Integer(old, _), AbstractValue::Integer(new, kind)) => {
                let low = if new.low < old.low {
                    (previous_threshold(new.low as f64) as i128).clamp(MIN_INTEGER, new.low)
                } else {
                    new.low
                };
                let high = if new.high > old.high {
                    (next_threshold(new.high as f64) as i128).clamp(new.high, MAX_INTEGER)
                } else {
                    new.high
                };
                AbstractValue::Integer(new.with_bounds(low, high).unwrap_or(new), kind)
            }
            (&AbstractValue::Float(from, to), AbstractValue::Float(low, high)) => {
                AbstractValue::Float(
                    if low < from { previous_threshold(low) } else { low },
                    if high > to { next_threshold(high) } else { high },
                )
            }
            (AbstractValue::Fields(old), AbstractValue::Fields(new)) => AbstractValue::Fields(
                old.iter()
                    .zip(new.iter())
                    .map(|(old, new)| old.widen(new.clone(), thresholds))
                    .collect(),
            ),
            (_, grown) => grown,
        }
    }

    /// Returns a phrase such as `is always 0` or `stays within 0..=5`, or `None` if no short phrase
    /// is informative.
    pub fn describe(&self, ty: &Type) -> Option<String> {
        let format_value = |value: &Value| value.display(ty).to_truncated_string().to_string();
        let (low, high, stride) = match *self {
            AbstractValue::Finite(ref values)
                if AbstractValue::top(ty)
                    .finite_values()
                    .is_some_and(|type_values| type_values.len() == values.len()) =>
            {
                return None;
            }
            AbstractValue::Finite(ref values) if values.len() <= MAX_LISTED_NUMBERS => {
                let mut values = values.to_vec();
                values.sort_by(Value::compare);
                let formatted: Vec<String> = values.iter().map(format_value).collect();
                return Some(format!("is always {}", formatted.join(" or ")));
            }
            AbstractValue::Integer(StridedInterval { low, high, stride }, kind) => {
                let format_bound = |number: i128| {
                    (number.abs() < MAX_INTEGER / 2).then(|| format_value(&kind.to_value(number)))
                };
                (
                    format_bound(low),
                    format_bound(high),
                    (stride > 1).then(|| format_value(&kind.to_value(stride))),
                )
            }
            AbstractValue::Float(low, high) => {
                let format_bound = |number: f64| {
                    (number.abs() < f64::MAX).then(|| format_value(&Value::Float(number)))
                };
                (format_bound(low), format_bound(high), None)
            }
            _ => return None,
        };
        let stride_suffix =
            stride.map(|stride| format!(", in steps of {stride}")).unwrap_or_default();
        match (low, high) {
            (Some(low), Some(high)) => Some(format!("stays within {low}..={high}{stride_suffix}")),
            (Some(low), None) => Some(format!("is never below {low}{stride_suffix}")),
            (None, Some(high)) => Some(format!("is never above {high}{stride_suffix}")),
            (None, None) => None,
        }
    }
}
