//! The probability density of a numeric domain, and its integral over an interval.

use super::{DistributionShape, Domain};
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2};

/// An unnormalized probability density, scaled so that it does not underflow however the
/// distribution is truncated. An integer represents all the numbers that round to it.
#[derive(Clone, Copy)]
pub struct Density {
    shape: DistributionShape,
    low: f64,
    high: f64,
}

/// If the relative change of the density over an interval is less than this, the midpoint rule is
/// more accurate than the difference of two tail probabilities.
const MAX_FLAT_RELATIVE_CHANGE: f64 = 1e-5;

/// Beyond this many standard deviations from the mean, the normal tail probability nearly
/// underflows.
const MAX_ERFC_Z_SCORE: f64 = 30.0;

impl Domain {
    pub fn density(&self) -> Density {
        let (low, high) = match *self {
            Domain::Integer { low, high, .. } => (low as f64 - 0.5, high as f64 + 0.5),
            Domain::Float { low, high, .. } => (low, high),
            Domain::Single(_) | Domain::Members(_) => (0.0, 1.0),
        };
        let shape = self.shape();
        Density { shape, low, high }
    }
}

impl Density {
    pub fn density_at(self, x: f64) -> f64 {
        match self.shape {
            // 0.5 keeps the integral over all the floats finite.
            DistributionShape::Uniform => 0.5,
            DistributionShape::Normal { mean, deviation } => {
                let peak = mean.clamp(self.low, self.high);
                let [peak_z_score, peak_distance] =
                    [peak - mean, x - peak].map(|distance| distance.abs() / deviation);
                libm::exp(-peak_distance * (peak_z_score + peak_distance / 2.0))
            }
            DistributionShape::Exponential { mean } => libm::exp((self.low.max(0.0) - x) / mean),
        }
    }

    pub fn integrate_domain(self) -> f64 {
        self.integrate(self.low, self.high)
    }

    pub fn integrate(self, from: f64, to: f64) -> f64 {
        match self.shape {
            DistributionShape::Uniform => to / 2.0 - from / 2.0,
            DistributionShape::Normal { mean, deviation } => {
                self.integrate_normal(mean, deviation, from, to)
            }
            DistributionShape::Exponential { mean } => {
                let from = from.max(0.0);
                mean * -libm::expm1((from - to) / mean) * self.density_at(from)
            }
        }
    }

    fn integrate_normal(self, mean: f64, deviation: f64, from: f64, to: f64) -> f64 {
        let z_score = |x: f64| (x - mean) / deviation;
        let middle = from / 2.0 + to / 2.0;
        if (to - from) / deviation * z_score(middle).abs().max(1.0) < MAX_FLAT_RELATIVE_CHANGE {
            return (to - from) * self.density_at(middle);
        }
        let peak_z_score = z_score(mean.clamp(self.low, self.high)).abs();
        if peak_z_score > MAX_ERFC_Z_SCORE {
            let tail = |x: f64| self.density_at(x) * compute_mills_ratio(z_score(x).abs());
            return (tail(from) - tail(to)).abs() * deviation;
        }
        // Subtract the two tails that extend away from the mean, which avoids catastrophic
        // cancellation.
        let [from, to] = [from, to].map(z_score);
        let [near, far] = if from > 0.0 { [from, to] } else { [-to, -from] };
        let tail = |z: f64| libm::erfc(z * FRAC_1_SQRT_2);
        (tail(near) - tail(far))
            * libm::exp(peak_z_score * peak_z_score / 2.0)
            * libm::sqrt(FRAC_PI_2)
            * deviation
    }
}

/// Returns the normal tail probability beyond a large `z`, divided by the density at `z`, from the
/// asymptotic series.
fn compute_mills_ratio(z: f64) -> f64 {
    let term = |rest: f64, odd: f64| 1.0 - odd / (z * z) * rest;
    [9.0, 7.0, 5.0, 3.0, 1.0].into_iter().fold(1.0, term) / z
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integral_matches_midpoint_sum() {
        let normal = |mean, deviation| DistributionShape::Normal { mean, deviation };
        for (shape, low, high) in [
            (DistributionShape::Uniform, -3.0, 4.0),
            (normal(1.0, 2.0), -3.0, 4.0),
            (normal(0.0, 1.0), 20.0, 21.0),
            (normal(0.0, 1.0), -51.0, -50.0),
            (normal(0.0, 1e14), 2.0, 9.0),
            (DistributionShape::Exponential { mean: 2.0 }, 3000.0, 3005.0),
            (DistributionShape::Exponential { mean: 1e14 }, 2.0, 9.0),
        ] {
            let density = Domain::Float { low, high, shape }.density();
            let width = (high - low) / 300_000.0;
            let slice_area =
                |index: u32| width * density.density_at(low + width * (f64::from(index) + 0.5));
            let sum: f64 = (100_000..200_000).map(slice_area).sum();
            let area = density.integrate(low + 1e5 * width, low + 2e5 * width);
            assert!((area / sum - 1.0).abs() < 1e-7, "{shape:?}: {area}, {sum}");
        }
    }
}
