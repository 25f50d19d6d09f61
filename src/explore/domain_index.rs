//! Numbers the values of a domain with consecutive ordinals, so that one algorithm can iterate over
//! integers, durations, floats and the members of a collection.

use crate::interp::{DistributionShape, Domain};
use crate::ir::Value;
use crate::random::SeededRng;
use std::mem::discriminant;

/// The ordinal of a value in its domain. Adjacent floats have adjacent ordinals.
pub type DomainIndex = i128;

/// An end of a uniform interval with at least this magnitude counts as a limit of its type.
pub const EXTREME_MAGNITUDE: f64 = (1u64 << 53) as f64;

#[derive(Clone, Copy)]
pub struct IndexedDomain<'a> {
    pub source: &'a Domain,
    pub low: DomainIndex,
    pub high: DomainIndex,
}

impl<'a> IndexedDomain<'a> {
    pub fn new(domain: &'a Domain) -> IndexedDomain<'a> {
        let (low, high) = match *domain {
            Domain::Integer { low, high, stride, .. } => {
                let first = DomainIndex::from(low / stride);
                (first, first + DomainIndex::from(high.abs_diff(low) / stride as u64))
            }
            Domain::Float { low, high, .. } => (float_to_ordinal(low), float_to_ordinal(high)),
            _ => (0, DomainIndex::from(domain.size().unwrap_or(1)) - 1),
        };
        IndexedDomain { source: domain, low, high }
    }

    pub fn count(self) -> i128 {
        self.high - self.low + 1
    }

    pub fn is_interval(self) -> bool {
        matches!(self.source, Domain::Integer { .. } | Domain::Float { .. })
    }

    pub fn is_float(self) -> bool {
        matches!(self.source, Domain::Float { .. })
    }

    pub fn clamp(self, ordinal: DomainIndex) -> DomainIndex {
        ordinal.clamp(self.low, self.high)
    }

    /// The value at `ordinal`, which is first clamped to the domain.
    pub fn value_at(self, ordinal: DomainIndex) -> Value {
        let ordinal = self.clamp(ordinal);
        match self.source {
            Domain::Float { .. } => Value::Float(ordinal_to_float(ordinal)),
            _ => self.source.nth((ordinal - self.low) as u64),
        }
    }

    /// The value at `ordinal` as a float. For a collection, it is the ordinal itself.
    pub fn number_at(self, ordinal: DomainIndex) -> f64 {
        match *self.source {
            Domain::Float { .. } => ordinal_to_float(ordinal),
            Domain::Integer { stride, .. } => ordinal as f64 * stride as f64,
            _ => ordinal as f64,
        }
    }

    pub fn nearest_ordinal(self, number: f64) -> DomainIndex {
        self.clamp(match *self.source {
            Domain::Float { .. } => float_to_ordinal(number),
            Domain::Integer { stride, .. } => libm::round(number / stride as f64) as DomainIndex,
            _ => libm::round(number) as DomainIndex,
        })
    }

    /// The largest ordinal whose value is at most `number`. It may be outside the domain, which
    /// must be an interval.
    pub fn floor_ordinal(self, number: &Value) -> DomainIndex {
        match (self.source, number.as_i64()) {
            (Domain::Integer { stride, .. }, Some(integer)) => integer.div_euclid(*stride).into(),
            _ => float_to_ordinal(number.as_f64().unwrap_or(0.0)),
        }
    }

    /// Returns the ordinal of `value`, or `None` if the domain does not contain it. Only the first
    /// `max_members` members of a collection are searched.
    pub fn find_ordinal(self, value: &Value, max_members: usize) -> Option<DomainIndex> {
        if self.is_interval() {
            let has_same_type = discriminant(value) == discriminant(&self.value_at(self.low));
            return (has_same_type && self.source.contains(value))
                .then(|| self.floor_ordinal(value));
        }
        (self.low..=self.high).take(max_members).find(|&ordinal| self.value_at(ordinal) == *value)
    }

    /// Returns the ordinal of a random value of the domain's distribution.
    pub fn sample_ordinal(self, rng: &mut SeededRng) -> DomainIndex {
        if self.is_interval() {
            self.floor_ordinal(&self.source.sample(rng))
        } else {
            rng.sample_inclusive(self.high as u64).into()
        }
    }

    /// The ordinal of the domain's typical value. In a uniform interval with an extreme end it is
    /// the ordinal in [`IndexedDomain::plausible_range`] nearest to zero, because sums of values
    /// from the middle overflow.
    pub fn typical_ordinal(self) -> DomainIndex {
        if self.source.shape() == DistributionShape::Uniform && self.has_tails() {
            let (low, high) = self.plausible_range();
            return low.max(0).min(high);
        }
        if self.is_interval() {
            self.clamp(self.floor_ordinal(&self.source.compute_typical_value()))
        } else {
            self.low
        }
    }

    /// The ends of the interval that holds at least 99.7% of the probability. A uniform
    /// distribution loses 0.1% of its width at each end that reaches [`EXTREME_MAGNITUDE`], and
    /// keeps any other end.
    pub fn plausible_range(self) -> (DomainIndex, DomainIndex) {
        let (low, high) = (self.number_at(self.low), self.number_at(self.high));
        let (from, to) = match self.source.shape() {
            DistributionShape::Normal { mean, deviation } => {
                let mode = mean.clamp(low, high);
                (mode - 3.0 * deviation, mode + 3.0 * deviation)
            }
            DistributionShape::Exponential { mean } => (low, low + 6.0 * mean),
            DistributionShape::Uniform => {
                let margin = high / 1000.0 - low / 1000.0;
                let margin_at = |end: f64| margin * f64::from(end.abs() >= EXTREME_MAGNITUDE);
                (low + margin_at(low), high - margin_at(high))
            }
        };
        let convert = |number: f64, end: DomainIndex| {
            if number == self.number_at(end) { end } else { self.nearest_ordinal(number) }
        };
        (convert(from, self.low), convert(to, self.high))
    }

    /// Returns `true` if an end lies outside [`IndexedDomain::plausible_range`].
    pub fn has_tails(self) -> bool {
        self.plausible_range() != (self.low, self.high)
    }

    /// The ordinal that a search prefers to `ordinal` if both take the same path: the typical one,
    /// or `ordinal` itself in a uniform domain without tails, or the lower of the two in an
    /// exponential one.
    pub fn preferred_ordinal(self, ordinal: DomainIndex) -> DomainIndex {
        match self.source.shape() {
            DistributionShape::Normal { .. } => self.typical_ordinal(),
            DistributionShape::Exponential { .. } => ordinal.min(self.typical_ordinal()),
            DistributionShape::Uniform if self.has_tails() => self.typical_ordinal(),
            DistributionShape::Uniform => ordinal,
        }
    }

    /// The probability that a random value has an ordinal in `first..=last`. It is always positive.
    pub fn probability_mass(self, first: DomainIndex, last: DomainIndex) -> f64 {
        if (first, last) == (self.low, self.high) {
            return 1.0;
        }
        (self.unnormalized_mass(first, last) / self.unnormalized_mass(self.low, self.high))
            .max(f64::MIN_POSITIVE)
    }

    /// A weight proportional to [`IndexedDomain::probability_mass`].
    fn unnormalized_mass(self, first: DomainIndex, last: DomainIndex) -> f64 {
        let (from, to) = (self.number_at(first), self.number_at(last));
        match self.source.shape() {
            _ if self.is_float() => self.source.density().integrate(from, to),
            DistributionShape::Uniform => (last - first + 1) as f64,
            _ => self.source.density().integrate(from - 0.5, to + 0.5),
        }
    }
}

fn float_to_ordinal(number: f64) -> DomainIndex {
    let magnitude = DomainIndex::from(number.abs().to_bits());
    if number < 0.0 { -magnitude } else { magnitude }
}

fn ordinal_to_float(ordinal: DomainIndex) -> f64 {
    f64::from_bits(ordinal.unsigned_abs() as u64).copysign(ordinal as f64)
}
