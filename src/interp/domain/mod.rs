//! The set of values that an input class or an `after` delay can produce in one configuration.

mod density;

use crate::diagnostic::Diagnostic;
use crate::eval::{CompiledExpr, Compiler, EvalResult, Frame};
use crate::ir::{Interval, SampleSpec, Type, Value};
use crate::random::SeededRng;
use crate::source::Span;

/// A non-empty set of values, with the distribution by which they are sampled.
#[derive(Clone, Debug, PartialEq)]
pub enum Domain {
    Single(Value),
    /// The items of a list, or the keys of a map.
    Members(Value),
    /// The integers or durations in `low..=high`. Durations are in microseconds. `stride` is 1,000
    /// for a uniform duration whose bounds are multiples of 1 ms and at least 10 ms apart, else 1.
    Integer {
        low: i64,
        high: i64,
        stride: i64,
        is_duration: bool,
        shape: DistributionShape,
    },
    /// The floats in `low..=high`. A half-open interval ends at the float before its bound.
    Float {
        low: f64,
        high: f64,
        shape: DistributionShape,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DistributionShape {
    Uniform,
    Normal { mean: f64, deviation: f64 },
    Exponential { mean: f64 },
}

/// Whether a value is the minimum of its interval, and whether it is the maximum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BoundaryFlags {
    pub is_min: bool,
    pub is_max: bool,
}

impl Domain {
    /// Returns the number of values, counting duplicates in a list. `None` for an interval of
    /// several floats, and if the number exceeds `u64::MAX`.
    pub fn size(&self) -> Option<u64> {
        match self {
            Domain::Single(_) => Some(1),
            Domain::Members(Value::Map(map)) => Some(map.len() as u64),
            Domain::Members(list) => Some(list.items().len() as u64),
            Domain::Integer { low, high, stride, .. } => {
                (high.abs_diff(*low) / *stride as u64).checked_add(1)
            }
            Domain::Float { low, high, .. } => (low == high).then_some(1),
        }
    }

    /// Returns the value at `ordinal`, which must be less than [`Domain::size`].
    pub fn nth(&self, ordinal: u64) -> Value {
        match self {
            Domain::Single(value) => value.clone(),
            Domain::Members(Value::Map(map)) => map.keys()[ordinal as usize].clone(),
            Domain::Members(list) => list.items()[ordinal as usize].clone(),
            Domain::Integer { low, stride, .. } => {
                self.make_integer_value(low.wrapping_add_unsigned(ordinal * *stride as u64))
            }
            Domain::Float { low, .. } => Value::Float(*low),
        }
    }

    pub fn shape(&self) -> DistributionShape {
        match self {
            Domain::Integer { shape, .. } | Domain::Float { shape, .. } => *shape,
            Domain::Single(_) | Domain::Members(_) => DistributionShape::Uniform,
        }
    }

    pub fn contains(&self, value: &Value) -> bool {
        match self {
            Domain::Single(single) => single.equals(value),
            Domain::Members(Value::Map(map)) => map.contains_key(value),
            Domain::Members(list) => list.items().iter().any(|item| item.equals(value)),
            Domain::Integer { low, high, .. } => {
                value.as_i64().is_some_and(|integer| (*low..=*high).contains(&integer))
            }
            Domain::Float { low, high, .. } => {
                value.as_f64().is_some_and(|float| (*low..=*high).contains(&float))
            }
        }
    }

    /// Returns the minimum and maximum values, or `None` if the domain is not an interval.
    pub fn bounds(&self) -> Option<(Value, Value)> {
        match *self {
            Domain::Integer { low, high, .. } => {
                Some((self.make_integer_value(low), self.make_integer_value(high)))
            }
            Domain::Float { low, high, .. } => Some((Value::Float(low), Value::Float(high))),
            Domain::Single(_) | Domain::Members(_) => None,
        }
    }

    /// Returns the midpoint of a uniform interval, the value nearest to the mean of another
    /// distribution, or the first member of a collection.
    pub fn compute_typical_value(&self) -> Value {
        match (self, self.shape()) {
            (
                _,
                DistributionShape::Normal { mean, .. } | DistributionShape::Exponential { mean },
            ) => self.find_nearest_value(mean),
            (Domain::Float { low, high, .. }, _) => {
                // The midpoint of `0.0..100.0` is 50.0, although `high` is just below 100.
                let midpoints = [*high, high.next_up()].map(|end| low.midpoint(end));
                let roundness =
                    |midpoint: &f64| (midpoint.is_finite(), midpoint.to_bits().trailing_zeros());
                self.find_nearest_value(std::cmp::max_by_key(midpoints[1], midpoints[0], roundness))
            }
            (Domain::Integer { .. }, _) => {
                self.nth(self.size().map_or(1 << 63, |size| (size - 1) / 2))
            }
            _ => self.nth(0),
        }
    }

    pub fn sample(&self, rng: &mut SeededRng) -> Value {
        let (low, high) = match *self {
            Domain::Single(ref value) => return value.clone(),
            Domain::Float { low, high, .. } => (low, high),
            Domain::Integer { low, high, shape, .. } if shape != DistributionShape::Uniform => {
                (low as f64 - 0.5, high as f64 + 0.5)
            }
            _ => {
                return self
                    .nth(rng.sample_inclusive(self.size().map_or(u64::MAX, |size| size - 1)));
            }
        };
        self.find_nearest_value(match self.shape() {
            DistributionShape::Uniform => rng.sample_uniform(low, high),
            DistributionShape::Normal { mean, deviation } => {
                rng.sample_normal(mean, deviation, low, high)
            }
            DistributionShape::Exponential { mean } => {
                low.max(0.0) + rng.sample_exponential(mean, high - low.max(0.0))
            }
        })
    }

    pub(super) fn classify_boundary(&self, value: &Value) -> BoundaryFlags {
        let (is_min, is_max) = match (self, value) {
            (Domain::Integer { low, high, .. }, Value::Int(number) | Value::Duration(number)) => {
                (number == low, number == high)
            }
            (Domain::Float { low, high, .. }, Value::Float(number)) => {
                (number == low, number == high)
            }
            _ => (false, false),
        };
        BoundaryFlags { is_min, is_max }
    }

    pub fn find_nearest_value(&self, number: f64) -> Value {
        match *self {
            Domain::Integer { low, high, .. } => {
                self.make_integer_value((libm::round(number) as i64).clamp(low, high))
            }
            Domain::Float { low, high, .. } => Value::Float(number.clamp(low, high) + 0.0),
            _ => self.nth(0),
        }
    }

    fn make_integer_value(&self, integer: i64) -> Value {
        match self {
            Domain::Integer { is_duration: true, .. } => Value::Duration(integer),
            _ => Value::Int(integer),
        }
    }
}

/// A compiled [`SampleSpec`].
pub(super) struct Sampler {
    kind: SamplerKind,
    span: Span,
}

enum SamplerKind {
    Fixed(Domain),
    Single(CompiledExpr),
    Members(CompiledExpr),
    Numeric {
        ty: Type,
        /// The mean, followed by the standard deviation for a normal distribution. Empty if
        /// uniform.
        parameters: Vec<CompiledExpr>,
        /// The lower bound, the upper bound, and whether the upper bound is inclusive.
        bounds: Option<(CompiledExpr, CompiledExpr, bool)>,
    },
}

impl Sampler {
    pub fn new(sample: &SampleSpec, compiler: &mut Compiler) -> Sampler {
        let mut compile_numeric =
            |ty: &Type, parameters: &[&crate::ir::Expr]| SamplerKind::Numeric {
                ty: ty.strip_optional().clone(),
                parameters: parameters
                    .iter()
                    .map(|parameter| compiler.compile_value(parameter))
                    .collect(),
                bounds: sample.interval().map(|Interval { low, high, is_inclusive: inclusive }| {
                    (compiler.compile_value(low), compiler.compile_value(high), *inclusive)
                }),
            };
        let kind = match sample {
            SampleSpec::Uniform(interval) => compile_numeric(&interval.low.ty, &[]),
            SampleSpec::Normal { ty, mean, deviation, .. } => {
                compile_numeric(ty, &[mean, deviation])
            }
            SampleSpec::Exponential { ty, mean, .. } => compile_numeric(ty, &[mean]),
            SampleSpec::Value(value) => SamplerKind::Single(compiler.compile_value(value)),
            SampleSpec::OneOf(collection) => {
                SamplerKind::Members(compiler.compile_value(collection))
            }
        };
        let span = sample.expressions().map(|expr| expr.span).reduce(Span::to).unwrap_or_default();
        let mut sampler = Sampler { kind, span };
        if sample.expressions().all(|expr| expr.as_constant().is_some())
            && let Ok(domain) = sampler.evaluate_domain(&mut Frame::new(&Default::default()))
        {
            sampler.kind = SamplerKind::Fixed(domain);
        }
        sampler
    }

    #[inline]
    pub fn evaluate_domain(&self, frame: &mut Frame) -> EvalResult<Domain> {
        match &self.kind {
            SamplerKind::Fixed(domain) => Ok(domain.clone()),
            SamplerKind::Single(value) => Ok(Domain::Single(value(frame)?)),
            SamplerKind::Members(collection) => match Domain::Members(collection(frame)?) {
                members if members.size() == Some(0) => {
                    Err(self.build_error("`one_of` has nothing to draw from", "this is empty"))
                }
                members => Ok(members),
            },
            SamplerKind::Numeric { ty, parameters, bounds } => {
                let shape = self.evaluate_shape(parameters, frame)?;
                let bounds = match bounds {
                    Some((low, high, inclusive)) => Some((low(frame)?, high(frame)?, *inclusive)),
                    None => None,
                };
                build_numeric_domain(ty, shape, bounds.as_ref())
                    .ok_or_else(|| self.build_empty_interval_error(ty, bounds))
            }
        }
    }

    /// Like [`Sampler::evaluate_domain`], for a delay. It truncates a normal distribution at 0, and
    /// fails if the delay can still be negative.
    pub fn evaluate_delay_domain(&self, frame: &mut Frame) -> EvalResult<Domain> {
        let mut domain = self.evaluate_domain(frame)?;
        if let Domain::Integer { low, high: 0.., shape: DistributionShape::Normal { .. }, .. } =
            &mut domain
        {
            *low = (*low).max(0);
        }
        let min_delay = match &domain {
            Domain::Members(_) => (0..domain.size().unwrap_or(0))
                .map(|ordinal| domain.nth(ordinal))
                .min_by(Value::compare),
            _ => Some(domain.nth(0)),
        };
        match min_delay {
            Some(min_delay @ Value::Duration(..0)) => {
                let detail = format!("this can be {}", min_delay.display(&Type::Duration));
                Err(self.build_error("a wait is negative", &detail))
            }
            _ => Ok(domain),
        }
    }

    fn evaluate_shape(
        &self,
        parameters: &[CompiledExpr],
        frame: &mut Frame,
    ) -> EvalResult<DistributionShape> {
        let mut evaluate_number =
            |code: &CompiledExpr| code(frame).map(|value| value.as_f64().unwrap_or(0.0));
        let (shape, scale, name) = match parameters {
            [mean, deviation] => {
                let (mean, deviation) = (evaluate_number(mean)?, evaluate_number(deviation)?);
                (DistributionShape::Normal { mean, deviation }, deviation, "deviation")
            }
            [mean] => {
                let mean = evaluate_number(mean)?;
                (DistributionShape::Exponential { mean }, mean, "mean")
            }
            _ => return Ok(DistributionShape::Uniform),
        };
        if scale > 0.0 {
            Ok(shape)
        } else {
            Err(self.build_error(
                &format!("a distribution's {name} is not positive"),
                &format!("the {name} is {scale}"),
            ))
        }
    }

    #[cold]
    fn build_empty_interval_error(
        &self,
        ty: &Type,
        bounds: Option<(Value, Value, bool)>,
    ) -> crate::eval::RuntimeError {
        let (low, high, inclusive) = bounds.unwrap_or_default();
        let range_operator = if inclusive { "..=" } else { ".." };
        let detail = format!(
            "the interval {}{range_operator}{} contains no value",
            low.display(ty),
            high.display(ty)
        );
        Diagnostic::error("an interval is empty")
            .label(self.span, detail)
            .hint("guard the transition, so that it is taken only while the interval has values")
            .into()
    }

    #[cold]
    fn build_error(&self, message: &str, detail: &str) -> crate::eval::RuntimeError {
        Diagnostic::error(message).label(self.span, detail).into()
    }
}

/// Returns `None` if the interval is empty. `bounds` is as in [`SamplerKind::Numeric`].
fn build_numeric_domain(
    ty: &Type,
    shape: DistributionShape,
    bounds: Option<&(Value, Value, bool)>,
) -> Option<Domain> {
    let is_nonnegative = matches!(shape, DistributionShape::Exponential { .. });
    if *ty == Type::Float {
        let (mut low, high) = match bounds {
            Some((low, high, true)) => (low.as_f64()?, high.as_f64()?),
            Some((low, high, false)) => (low.as_f64()?, high.as_f64()?.next_down()),
            None => (f64::MIN, f64::MAX),
        };
        if is_nonnegative {
            low = low.max(0.0);
        }
        return (low <= high).then_some(Domain::Float { low, high: high + 0.0, shape });
    }
    let (low, bound, inclusive) = match bounds {
        Some((low, high, inclusive)) => (low.as_i64()?, high.as_i64()?, *inclusive),
        None => (i64::MIN, i64::MAX, true),
    };
    let is_duration = *ty == Type::Duration;
    let has_millisecond_stride = is_duration
        && shape == DistributionShape::Uniform
        && low % 1000 == 0
        && bound % 1000 == 0
        && low.abs_diff(bound) >= 10_000;
    let stride = if has_millisecond_stride { 1000 } else { 1 };
    let low = if is_nonnegative { low.max(0) } else { low };
    let high = if inclusive { bound } else { bound.checked_sub(stride)? };
    (low <= high).then_some(Domain::Integer { low, high, stride, is_duration, shape })
}
