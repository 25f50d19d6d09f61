//! The only random number generator: xoshiro256++. A seed must give the same values on every
//! platform and in every release, so a sampler of the `rand` crate is used only if its values match
//! those of `mtl` 0.1.0.

use rand::distr::{Distribution, Uniform};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, RngExt, SeedableRng};

#[derive(Clone, Debug)]
pub struct SeededRng(Xoshiro256PlusPlus);

impl SeededRng {
    /// Creates the generator for one of the independent streams of `seed`.
    pub fn new(seed: u64, stream: u64) -> SeededRng {
        let key = (u128::from(seed) << 64 | u128::from(stream)).to_le_bytes();
        SeededRng(Xoshiro256PlusPlus::seed_from_u64(xxhash_rust::xxh3::xxh3_64(&key)))
    }

    #[inline]
    pub fn next_u64(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// Returns a uniform sample from `0..1`.
    #[inline]
    pub fn next_f64(&mut self) -> f64 {
        self.0.random()
    }

    /// Returns an unbiased uniform sample from `0..=max`, by Lemire's method.
    #[inline]
    pub fn sample_inclusive(&mut self, max: u64) -> u64 {
        Uniform::new_inclusive(0, max).map_or(0, |uniform| uniform.sample(&mut self.0))
    }

    /// Returns a uniform sample from `0..count`. Returns 0 if `count` is 0.
    pub fn sample_index(&mut self, count: usize) -> usize {
        self.sample_inclusive(count.saturating_sub(1) as u64) as usize
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last_index in (1..items.len()).rev() {
            items.swap(last_index, self.sample_index(last_index + 1));
        }
    }

    /// Samples an index from `probabilities`, which must sum to 1. An index with probability 0 is
    /// never returned.
    #[inline]
    pub fn sample_weighted_index(
        &mut self,
        probabilities: impl ExactSizeIterator<Item = f64>,
    ) -> usize {
        if probabilities.len() == 1 {
            return 0;
        }
        let (mut remaining, mut last_positive_index) = (self.next_f64(), 0);
        for (index, probability) in probabilities.enumerate() {
            if remaining < probability {
                return index;
            }
            remaining -= probability;
            if probability > 0.0 {
                last_positive_index = index;
            }
        }
        last_positive_index
    }

    /// Returns a uniform sample between two finite bounds. Rounding may produce `high` itself.
    pub fn sample_uniform(&mut self, low: f64, high: f64) -> f64 {
        let fraction = self.next_f64();
        (low * (1.0 - fraction) + high * fraction).clamp(low, high)
    }

    /// Samples the exponential distribution with `mean`, truncated to `0..=width`.
    pub fn sample_exponential(&mut self, mean: f64, width: f64) -> f64 {
        (-mean * libm::log1p(self.next_f64() * libm::expm1(-width / mean))).min(width)
    }

    /// Samples the normal distribution truncated to `low..=high`; either bound may be infinite.
    /// Each case is a rejection sampler with a high acceptance rate, even far into a tail (Robert,
    /// 1995).
    pub fn sample_normal(&mut self, mean: f64, deviation: f64, low: f64, high: f64) -> f64 {
        let (standard_low, standard_high) = ((low - mean) / deviation, (high - mean) / deviation);
        let width = (high - low) / deviation;
        let sample = if standard_low >= 0.0 {
            low + deviation * self.sample_normal_tail(standard_low, width)
        } else if standard_high <= 0.0 {
            high - deviation * self.sample_normal_tail(-standard_high, width)
        } else {
            mean + deviation * self.sample_normal_center(standard_low, standard_high)
        };
        sample.clamp(low, high)
    }

    /// Samples the standard normal distribution truncated to an interval that contains 0.
    fn sample_normal_center(&mut self, standard_low: f64, standard_high: f64) -> f64 {
        loop {
            if standard_high - standard_low < 2.0 {
                let proposal = self.sample_uniform(standard_low, standard_high);
                if self.accept_proposal(proposal) {
                    return proposal;
                }
            } else {
                let radius = libm::sqrt(-2.0 * libm::log1p(-self.next_f64()));
                let proposal = radius * libm::cos(std::f64::consts::TAU * self.next_f64());
                if (standard_low..=standard_high).contains(&proposal) {
                    return proposal;
                }
            }
        }
    }

    /// Samples the standard normal distribution truncated to `start..=start + width`, and returns
    /// the offset from `start`.
    fn sample_normal_tail(&mut self, start: f64, width: f64) -> f64 {
        let rate = start / 2.0 + libm::hypot(start / 2.0, 1.0);
        if !rate.is_finite() {
            return 0.0;
        }
        loop {
            let proposal = self.sample_exponential(1.0 / rate, width);
            // The ratio of the target density to the proposal density peaks at `rate - start`,
            // which is `1 / rate`.
            if self.accept_proposal(proposal - 1.0 / rate) {
                return proposal;
            }
        }
    }

    /// Returns `true` with probability `exp(-distance² / 2)`.
    fn accept_proposal(&mut self, distance: f64) -> bool {
        self.next_f64() < libm::exp(-distance * distance / 2.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Lemire's method, as release 0.1.0 implements it.
    fn sample_reference(rng: &mut SeededRng, max: u64) -> u64 {
        let Some(count) = max.checked_add(1) else {
            return rng.next_u64();
        };
        loop {
            let product = u128::from(rng.next_u64()) * u128::from(count);
            if product as u64 >= count.wrapping_neg() % count {
                return (product >> 64) as u64;
            }
        }
    }

    #[test]
    fn library_samplers_match_released_algorithms() {
        let (mut rng, mut reference) = (SeededRng::new(1, 1), SeededRng::new(1, 1));
        for max in [0, 1, 6, 1 << 32, 1 << 63, u64::MAX - 1, u64::MAX] {
            for _ in 0..16 {
                assert_eq!(rng.sample_inclusive(max), sample_reference(&mut reference, max));
                let expected = (reference.next_u64() >> 11) as f64 / (1u64 << 53) as f64;
                assert_eq!(rng.next_f64(), expected);
            }
        }
    }
}
