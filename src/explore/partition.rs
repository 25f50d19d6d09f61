//! Partitions the domain of an input into representative values with their probabilities: by
//! equivalence class, exhaustively, or by stratified sampling.

use super::abstraction::ValueAbstraction;
use crate::interp::{DistributionShape, Domain};
use crate::ir::Value;
use crate::random::SeededRng;

/// A set of values that represents a whole domain.
pub enum DomainPartition {
    /// Every value of a domain of this size.
    Exhaustive(u64),
    /// One value from each interval that no guard subdivides, with the probability of the interval.
    EquivalenceClasses(Vec<(Value, f64)>),
    /// A sample of this size, which only approximates the domain.
    Sample(u64),
}

/// Limits on the number of values that are enumerated for one input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SamplingLimits {
    /// A domain with at most this many values is enumerated exhaustively.
    pub max_exhaustive_size: u64,
    /// The number of values that are sampled from a larger domain.
    pub sample_size: u64,
}

impl DomainPartition {
    pub fn new(
        domain: &Domain,
        abstraction: &ValueAbstraction,
        limits: SamplingLimits,
    ) -> DomainPartition {
        if let ValueAbstraction::Breakpoints(breakpoints) = abstraction
            && let Some(classes) = partition_at_breakpoints(domain, breakpoints)
        {
            return DomainPartition::EquivalenceClasses(classes);
        }
        match domain.size() {
            Some(size) if size <= limits.max_exhaustive_size && is_measurable(domain) => {
                DomainPartition::Exhaustive(size)
            }
            _ => DomainPartition::Sample(limits.sample_size),
        }
    }

    pub fn len(&self) -> u64 {
        match self {
            DomainPartition::Exhaustive(count) | DomainPartition::Sample(count) => *count,
            DomainPartition::EquivalenceClasses(classes) => classes.len() as u64,
        }
    }

    /// Returns the representative at `index` and the probability that it represents.
    pub fn nth(&self, domain: &Domain, index: u64) -> (Value, f64) {
        let uniform_probability = 1.0 / self.len() as f64;
        match self {
            DomainPartition::EquivalenceClasses(classes) => classes[index as usize].clone(),
            DomainPartition::Exhaustive(_) if domain.shape() == DistributionShape::Uniform => {
                (domain.nth(index), uniform_probability)
            }
            DomainPartition::Exhaustive(_) => {
                (domain.nth(index), compute_likelihood(domain, &domain.nth(index)))
            }
            DomainPartition::Sample(_) => {
                (sample_stratum(domain, index, uniform_probability), uniform_probability)
            }
        }
    }
}

/// Returns the probability of `value` in `domain`, or its density if the domain is continuous.
pub fn compute_likelihood(domain: &Domain, value: &Value) -> f64 {
    let number = value.as_f64().unwrap_or(0.0);
    let likelihood = match *domain {
        _ if domain.size() == Some(1) => 1.0,
        Domain::Members(Value::List(ref items)) => {
            items.iter().filter(|item| item.equals(value)).count() as f64 / items.len() as f64
        }
        Domain::Single(_) | Domain::Members(_) => 1.0 / domain.size().unwrap_or(1) as f64,
        Domain::Integer { .. } => {
            let integer = value.as_i64().unwrap_or(0);
            compute_integer_mass(domain, integer, integer) / compute_total_mass(domain)
        }
        Domain::Float { .. } => domain.density().density_at(number) / compute_total_mass(domain),
    };
    // A value far in a tail is still possible. This also handles a total mass that underflows.
    if likelihood.is_normal() { likelihood } else { 1e-100 }
}

/// Returns the midpoint of stratum `index` of a uniform domain, where each stratum has the
/// probability `width`. For other distributions, returns a pseudorandom value determined by
/// `index`.
fn sample_stratum(domain: &Domain, index: u64, width: f64) -> Value {
    let middle = (index as f64 + 0.5) * width;
    match (domain, domain.shape(), domain.size()) {
        (_, DistributionShape::Uniform, Some(size)) => domain.nth((middle * size as f64) as u64),
        (Domain::Float { low, high, .. }, DistributionShape::Uniform, _) => {
            Value::Float((low * (1.0 - middle) + high * middle).clamp(*low, *high) + 0.0)
        }
        _ => domain.sample(&mut SeededRng::new(0, index)),
    }
}

/// Returns one representative per equivalence class, with the probability of the class. Returns
/// `None` unless `domain` is a measurable numeric range with more than one value.
fn partition_at_breakpoints(domain: &Domain, breakpoints: &[Value]) -> Option<Vec<(Value, f64)>> {
    if domain.size() == Some(1) || !is_measurable(domain) {
        return None;
    }
    let mut classes = match *domain {
        Domain::Integer { low, high, stride, .. } => {
            partition_integers(domain, (low, high), stride, breakpoints)
        }
        Domain::Float { low, high, .. } => partition_floats(domain, (low, high), breakpoints),
        Domain::Single(_) | Domain::Members(_) => return None,
    };
    let total_mass = compute_total_mass(domain);
    classes.retain(|(_, mass)| *mass > 0.0);
    classes.iter_mut().for_each(|(_, mass)| *mass /= total_mass);
    Some(classes)
}

fn partition_integers(
    domain: &Domain,
    (low, high): (i64, i64),
    stride: i64,
    breakpoints: &[Value],
) -> Vec<(Value, f64)> {
    let typical = domain.compute_typical_value().as_i64().unwrap_or(low);
    let [low, high, stride, typical] = [low, high, stride, typical].map(i128::from);
    // Each breakpoint is a class of its own. Class starts are rounded up to a value of the domain.
    let breakpoints = breakpoints.iter().filter_map(Value::as_i64).map(i128::from);
    let mut starts: Vec<i128> = [low]
        .into_iter()
        .chain(breakpoints.flat_map(|breakpoint| [breakpoint, breakpoint + 1]))
        .map(|start| low + (start.clamp(low, high + 1) - low + stride - 1) / stride * stride)
        .chain([high + stride])
        .collect();
    starts.dedup();
    let build_class = |window: &[i128]| {
        let (first, last) = (window[0], window[1] - stride);
        let value = domain.nth(((typical.clamp(first, last) - low) / stride) as u64);
        (value, compute_integer_mass(domain, first as i64, last as i64))
    };
    starts.windows(2).map(build_class).collect()
}

/// A single float has probability 0, so the breakpoints themselves belong to no class.
fn partition_floats(
    domain: &Domain,
    (low, high): (f64, f64),
    breakpoints: &[Value],
) -> Vec<(Value, f64)> {
    let typical = domain.compute_typical_value().as_f64().unwrap_or(low);
    let inside = breakpoints
        .iter()
        .filter_map(Value::as_f64)
        .filter(|breakpoint| low < *breakpoint && *breakpoint < high);
    let bounds: Vec<f64> = [low].into_iter().chain(inside).chain([high]).collect();
    let build_class = |window: &[f64]| {
        let value = typical.max(window[0].next_up()).min(window[1].next_down());
        (Value::Float(value + 0.0), domain.density().integrate(window[0], window[1]))
    };
    bounds.windows(2).map(build_class).collect()
}

/// Returns `false` if the total mass underflows or overflows, so that it cannot be normalized.
fn is_measurable(domain: &Domain) -> bool {
    domain.size() == Some(1) || compute_total_mass(domain).is_normal()
}

fn compute_total_mass(domain: &Domain) -> f64 {
    match *domain {
        Domain::Integer { low, high, .. } => compute_integer_mass(domain, low, high),
        Domain::Float { .. } => domain.density().integrate_domain(),
        Domain::Single(_) | Domain::Members(_) => 1.0,
    }
}

/// Returns the unnormalized probability mass of the values in `first..=last`.
fn compute_integer_mass(domain: &Domain, first: i64, last: i64) -> f64 {
    match *domain {
        Domain::Integer { stride, shape: DistributionShape::Uniform, .. } => {
            (last.abs_diff(first) / stride as u64) as f64 + 1.0
        }
        _ => domain.density().integrate(first as f64 - 0.5, last as f64 + 0.5),
    }
}
