//! Runtime values. Collections are copy-on-write, so cloning a value takes constant time.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

pub type Map = indexmap::IndexMap<Value, Value, rustc_hash::FxBuildHasher>;

/// `PartialEq` and `Hash` distinguish maps by entry order, because a model can observe the order.
/// The language's `==`, which ignores it, is [`Value::equals`].
#[derive(Clone, Debug, Default)]
pub enum Value {
    /// `none`. A `T?` that is present is represented as the `T` itself.
    #[default]
    None,
    Bool(bool),
    Int(i64),
    /// Finite, and never negative zero.
    Float(f64),
    /// In microseconds.
    Duration(i64),
    /// The index of an enum variant.
    Variant(u32),
    String(Arc<String>),
    /// A tuple or a record.
    Tuple(Arc<Vec<Value>>),
    List(Arc<Vec<Value>>),
    Map(Arc<Map>),
}

impl Value {
    pub fn string(text: impl Into<String>) -> Value {
        Value::String(Arc::new(text.into()))
    }

    pub fn tuple(fields: impl IntoIterator<Item = Value>) -> Value {
        Value::Tuple(Arc::new(fields.into_iter().collect()))
    }

    pub fn list(items: impl IntoIterator<Item = Value>) -> Value {
        Value::List(Arc::new(items.into_iter().collect()))
    }

    pub fn map(entries: impl IntoIterator<Item = (Value, Value)>) -> Value {
        Value::Map(Arc::new(entries.into_iter().collect()))
    }

    /// Returns the items of a list or the fields of a tuple or record; empty for any other value.
    pub fn items(&self) -> &[Value] {
        match self {
            Value::List(items) | Value::Tuple(items) => items,
            _ => &[],
        }
    }

    /// Returns the contents of a string; empty for any other value.
    pub fn text(&self) -> &str {
        match self {
            Value::String(text) => text,
            _ => "",
        }
    }

    /// Returns an `int`, a duration in microseconds, a `bool` as 0 or 1, or a variant's index.
    pub fn as_i64(&self) -> Option<i64> {
        match *self {
            Value::Int(integer) | Value::Duration(integer) => Some(integer),
            Value::Bool(boolean) => Some(boolean.into()),
            Value::Variant(index) => Some(index.into()),
            _ => None,
        }
    }

    /// Returns a `float`, or the result of [`Value::as_i64`] converted to `f64`.
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Value::Float(number) => Some(number),
            _ => self.as_i64().map(|integer| integer as f64),
        }
    }

    /// Returns `true` for an `int`, a `float` or a duration.
    pub fn is_number(&self) -> bool {
        matches!(self, Value::Int(_) | Value::Float(_) | Value::Duration(_))
    }

    /// Returns `self - other`, or `None` if [`Value::as_f64`] is not defined for both. Integers are
    /// subtracted exactly before the conversion to `f64`.
    pub fn compute_difference(&self, other: &Value) -> Option<f64> {
        match self.as_i64().zip(other.as_i64()) {
            Some((left, right)) => Some((i128::from(left) - i128::from(right)) as f64),
            None => Some(self.as_f64()? - other.as_f64()?),
        }
    }

    /// Implements the language's `==`, which ignores the order of map entries.
    pub fn equals(&self, other: &Value) -> bool {
        match (self, other) {
            (Value::Map(a), Value::Map(b)) => {
                let has_equal_entry =
                    |(key, value): (&Value, &Value)| b.get(key).is_some_and(|b| value.equals(b));
                a.len() == b.len() && a.iter().all(has_equal_entry)
            }
            (Value::List(a), Value::List(b)) | (Value::Tuple(a), Value::Tuple(b)) => {
                a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| a.equals(b))
            }
            _ => self == other,
        }
    }

    /// Like [`Value::equals`], but each number of the same type as `tolerance` may differ by up to
    /// `tolerance`.
    pub fn equals_within_tolerance(&self, actual: &Value, tolerance: Option<&Value>) -> bool {
        use Value::{Duration, Float, Int, List, Map, Tuple};
        match (self, actual, tolerance) {
            (Int(a), Int(b), Some(Int(max_difference)))
            | (Duration(a), Duration(b), Some(Duration(max_difference))) => {
                a.abs_diff(*b) <= max_difference.unsigned_abs()
            }
            // 1.1 is within 0.1 of 1.0, although their computed difference is slightly larger.
            (Float(a), Float(b), Some(Float(max_difference))) => {
                (a - b).abs() <= max_difference + f64::EPSILON * a.abs().max(b.abs())
            }
            (List(a), List(b), Some(_)) | (Tuple(a), Tuple(b), Some(_)) => {
                a.len() == b.len()
                    && a.iter().zip(b.iter()).all(|(a, b)| a.equals_within_tolerance(b, tolerance))
            }
            (Map(a), Map(b), Some(_)) => {
                let is_matched = |(key, a): (&Value, &Value)| {
                    b.get(key).is_some_and(|b| a.equals_within_tolerance(b, tolerance))
                };
                a.len() == b.len() && a.iter().all(is_matched)
            }
            _ => self.equals(actual),
        }
    }

    /// Implements the language's ordering. Both values must have the same type.
    pub fn compare(&self, other: &Value) -> Ordering {
        match (self, other) {
            (Value::Float(a), Value::Float(b)) => a.total_cmp(b),
            (Value::String(a), Value::String(b)) => a.cmp(b),
            (Value::List(a), Value::List(b)) | (Value::Tuple(a), Value::Tuple(b)) => {
                let mut orderings = a.iter().zip(b.iter()).map(|(a, b)| a.compare(b));
                orderings.find(|order| order.is_ne()).unwrap_or(a.len().cmp(&b.len()))
            }
            (Value::None, _) | (_, Value::None) => {
                (*self != Value::None).cmp(&(*other != Value::None))
            }
            _ => self.as_i64().cmp(&other.as_i64()),
        }
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Value) -> bool {
        match (self, other) {
            (Value::None, Value::None) => true,
            (Value::Bool(a), Value::Bool(b)) => a == b,
            (Value::Int(a), Value::Int(b)) | (Value::Duration(a), Value::Duration(b)) => a == b,
            (Value::Float(a), Value::Float(b)) => a.to_bits() == b.to_bits(),
            (Value::Variant(a), Value::Variant(b)) => a == b,
            (Value::String(a), Value::String(b)) => a == b,
            (Value::Tuple(a), Value::Tuple(b)) | (Value::List(a), Value::List(b)) => a == b,
            (Value::Map(a), Value::Map(b)) => Arc::ptr_eq(a, b) || a.iter().eq(b.iter()),
            _ => false,
        }
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Value::Float(number) => number.to_bits().hash(state),
            Value::String(text) => text.hash(state),
            Value::Tuple(items) | Value::List(items) => items.hash(state),
            Value::Map(map) => map.as_slice().hash(state),
            // `none` hashes as `i64::MIN`. `explore::interner` compares only hashes, so these
            // values must hash differently.
            Value::Int(i64::MIN) | Value::Duration(i64::MIN) => (i64::MIN, "minimum").hash(state),
            _ => self.as_i64().unwrap_or(i64::MIN).hash(state),
        }
    }
}
