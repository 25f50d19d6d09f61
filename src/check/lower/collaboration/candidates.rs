//! Generates candidate initial values for an object's variable by boundary value analysis: values
//! at and near the constants of its class, where guards and invariants change their result.

use crate::eval::compute_value_size;
use crate::ir::*;
use indexmap::IndexSet;

/// The maximum distance of an integer candidate from a constant, in strides. A stride is 1 (1 ms
/// for a duration) or a larger constant. A counter can therefore start up to this many increments
/// before the constant at which a guard changes its result.
const MAX_CONSTANT_DISTANCE: i64 = 12;

/// The maximum number of constants of one type that are combined with each other.
const MAX_COMBINED_CONSTANTS: usize = 12;
/// The largest constant that is used as the length of a string or collection.
const MAX_COLLECTION_LENGTH: i64 = 256;

pub struct CandidateGenerator {
    constants: IndexSet<Value>,
}

impl CandidateGenerator {
    pub fn from_constants_in<'a>(
        exprs: impl Iterator<Item = &'a Expr>,
        functions: &'a [Function],
    ) -> CandidateGenerator {
        let (mut constants, mut called) = (IndexSet::new(), IndexSet::new());
        let mut pending: Vec<&Expr> = exprs.collect();
        while let Some(root) = pending.pop() {
            root.walk(&mut |expr| match &expr.kind {
                ExprKind::Constant(value) => {
                    constants.extend(value.items().iter().chain([value]).cloned())
                }
                ExprKind::Call(function, _) if called.insert(*function) => {
                    pending.push(&functions[function.index()].body)
                }
                _ => {}
            });
        }
        CandidateGenerator { constants }
    }

    /// Returns candidates of type `ty`: the constants first, then values by increasing distance.
    pub fn generate_values(&self, ty: &Type) -> Vec<Value> {
        let constants_like = |zero: Value| {
            self.constants.iter().filter(move |value| {
                std::mem::discriminant(*value) == std::mem::discriminant(&zero)
            })
        };
        match ty {
            Type::Bool => vec![Value::Bool(false), Value::Bool(true)],
            Type::Enum(enum_type) => {
                (0..enum_type.variants.len() as u32).map(Value::Variant).collect()
            }
            Type::Int => self.generate_integers(Value::Int, 1),
            Type::Duration => self.generate_integers(Value::Duration, 1000),
            Type::Float => generate_floats(
                constants_like(ty.default_value()).filter_map(Value::as_f64).collect(),
            ),
            Type::String => {
                let filler_strings =
                    self.generate_lengths().map(|length| Value::string("a".repeat(length)));
                constants_like(ty.default_value()).cloned().chain(filler_strings).collect()
            }
            Type::Optional(inner) => {
                [Value::None].into_iter().chain(self.generate_values(inner)).collect()
            }
            Type::List(item) => {
                let items = self.generate_items(item);
                let singletons = items
                    .iter()
                    .take(MAX_COMBINED_CONSTANTS)
                    .map(|item| Value::list([item.clone()]));
                self.generate_lengths()
                    .map(|length| Value::list(items.iter().cycle().take(length).cloned()))
                    .chain(singletons)
                    .collect()
            }
            Type::Map(entry) => {
                let (keys, values) = (self.generate_items(&entry.0), self.generate_items(&entry.1));
                let entries = keys.into_iter().zip(values.into_iter().cycle());
                self.generate_lengths()
                    .map(|length| Value::map(entries.clone().take(length)))
                    .collect()
            }
            Type::Record(_) | Type::Tuple(_) => self.generate_compounds(ty),
            Type::Unknown => Vec::new(),
        }
    }

    /// Returns the candidates that are small enough to be items, since nesting multiplies lengths.
    /// All candidates of type `string` are kept.
    fn generate_items(&self, ty: &Type) -> Vec<Value> {
        let mut items = self.generate_values(ty);
        let min_size = items.iter().map(compute_value_size).min().unwrap_or(0);
        items.retain(|item| {
            *ty == Type::String
                || compute_value_size(item) <= min_size + 2 * MAX_COLLECTION_LENGTH as usize
        });
        items
    }

    fn generate_integers(&self, make_value: fn(i64) -> Value, unit: i64) -> Vec<Value> {
        let integer_constants = self
            .constants
            .iter()
            .filter_map(|value| value.as_i64().filter(|&integer| make_value(integer) == *value));
        let mut centers: IndexSet<i64> = [0].into_iter().chain(integer_constants).collect();
        let base_values: Vec<i64> = centers.iter().copied().take(MAX_COMBINED_CONSTANTS).collect();
        let mut values: IndexSet<i64> = [0, unit, -unit]
            .iter()
            .flat_map(|&offset| centers.iter().map(move |center| center.saturating_add(offset)))
            .collect();
        for &left in &base_values {
            let combined = base_values.iter().flat_map(|&right| {
                [
                    left.checked_add(right),
                    left.checked_sub(right),
                    left.checked_div(right),
                    left.checked_mul(right),
                ]
            });
            values.extend(combined.flatten());
        }
        centers.truncate(10 * MAX_COMBINED_CONSTANTS);
        for distance in 1..=MAX_CONSTANT_DISTANCE {
            let strides = base_values.iter().copied().filter(|&stride| stride > unit).chain([unit]);
            let offsets = strides
                .filter_map(|stride| stride.checked_mul(distance))
                .flat_map(|offset| [-offset, offset]);
            values.extend(offsets.flat_map(|offset| {
                centers.iter().filter_map(move |center| center.checked_add(offset))
            }));
        }
        values.into_iter().map(make_value).collect()
    }

    fn generate_lengths(&self) -> impl Iterator<Item = usize> {
        let max_constant = self
            .constants
            .iter()
            .filter_map(|value| {
                if let Value::Int(integer @ ..=MAX_COLLECTION_LENGTH) = value {
                    Some(*integer)
                } else {
                    None
                }
            })
            .max();
        0..=max_constant.unwrap_or(0).max(1) as usize + 1
    }

    /// Generates records or tuples by varying each field alone over its first candidates, and then
    /// all fields together.
    fn generate_compounds(&self, ty: &Type) -> Vec<Value> {
        let zero = ty.default_value();
        let fields: Vec<Vec<Value>> = (0..zero.items().len())
            .map(|field_index| {
                self.generate_values(ty.field_type(field_index))
                    .into_iter()
                    .take(4 * MAX_COMBINED_CONSTANTS)
                    .collect()
            })
            .collect();
        let build_compound = |rank: usize, is_varied: &dyn Fn(usize) -> bool| {
            let select_field = |(field_index, default_value)| {
                fields[..]
                    .get(field_index)
                    .and_then(|values: &Vec<Value>| values.get(rank))
                    .filter(|_| is_varied(field_index))
                    .unwrap_or(default_value)
            };
            Value::tuple(zero.items().iter().enumerate().map(select_field).cloned())
        };
        let mut values = IndexSet::new();
        for rank in 0..4 * MAX_COMBINED_CONSTANTS {
            values.extend((0..fields.len().min(MAX_COMBINED_CONSTANTS)).map(|varied_index| {
                build_compound(rank, &|field_index| field_index == varied_index)
            }));
            values.insert(build_compound(rank, &|_| true));
        }
        values.into_iter().collect()
    }
}

fn generate_floats(mut base_values: Vec<f64>) -> Vec<Value> {
    base_values.insert(0, 0.0);
    base_values.truncate(10 * MAX_COMBINED_CONSTANTS);
    let mut values = base_values.clone();
    for &left in &base_values {
        let others = base_values.iter().take(MAX_COMBINED_CONSTANTS).chain(&[1.0]);
        values.extend(
            others.flat_map(|&right| {
                [left.midpoint(right), left + right, left - right, left / right]
            }),
        );
    }
    values
        .into_iter()
        .filter(|float| float.is_finite())
        .map(|float| Value::Float(float + 0.0))
        .collect()
}
