//! Anytime-valid inference on a success probability, by mixture likelihood ratios.
//!
//! Under the null hypothesis each ratio is a non-negative supermartingale that starts at 1. By
//! Ville's inequality it ever reaches `1 / error_rate` with probability at most `error_rate`,
//! whatever rule stops the trials.

use super::binomial::{bisect_probability, compute_binomial_tail, find_min_trials};

/// The prior weight of "never fails" among the alternatives. The rest is uniform over the failure
/// probabilities below that of the null hypothesis. With 2/3, accepting a target of 0.99 at 95%
/// confidence takes 325 trials without a failure, where a fixed sample size takes 299.
const ZERO_FAILURE_WEIGHT: f64 = 2.0 / 3.0;

/// Returns `true` if the trials show that the success probability is at least `target`.
pub fn accepts_sequentially(
    trial_count: u64,
    failure_count: u64,
    target: f64,
    error_rate: f64,
) -> bool {
    let expected_failures = trial_count as f64 * (1.0 - target);
    if failure_count as f64 >= expected_failures || error_rate <= 0.0 {
        return false;
    }
    let log_mass = compute_binomial_tail(trial_count, failure_count, target).log_mass;
    // The integral of the likelihood over the alternatives is an incomplete beta function.
    let next_tail = compute_binomial_tail(trial_count.saturating_add(1), failure_count, target);
    let uniform_mean =
        -libm::expm1(next_tail.log_cumulative) / ((trial_count as f64 + 1.0) * (1.0 - target));
    let zero_failure_mass = if failure_count == 0 { 1.0 } else { 0.0 };
    let mixture_mass =
        ZERO_FAILURE_WEIGHT * zero_failure_mass + (1.0 - ZERO_FAILURE_WEIGHT) * uniform_mean;
    libm::log(mixture_mass) - log_mass >= -libm::log(error_rate)
}

/// Returns `true` if the trials show that the success probability is below `target`. The
/// alternatives are uniform over the success probabilities below `target`.
pub fn refutes_sequentially(
    trial_count: u64,
    failure_count: u64,
    target: f64,
    error_rate: f64,
) -> bool {
    if failure_count as f64 <= trial_count as f64 * (1.0 - target) {
        return false;
    }
    let log_mass = compute_binomial_tail(trial_count, failure_count, target).log_mass;
    let next_tail = compute_binomial_tail(trial_count.saturating_add(1), failure_count, target);
    let log_mixture_mass =
        next_tail.log_cumulative - libm::log((trial_count as f64 + 1.0) * target);
    log_mixture_mass - log_mass >= -libm::log(error_rate)
}

/// Returns the maximum target that [`accepts_sequentially`] accepts.
pub fn compute_anytime_bound(trial_count: u64, failure_count: u64, error_rate: f64) -> f64 {
    bisect_probability(|target| {
        accepts_sequentially(trial_count, failure_count, target, error_rate)
    })
}

/// Returns the minimum number of trials, with `failure_count` failures, for which
/// [`accepts_sequentially`] accepts `target`.
pub fn count_sequential_trials(failure_count: u64, target: f64, error_rate: f64) -> u64 {
    find_min_trials(failure_count, |trial_count| {
        accepts_sequentially(trial_count, failure_count, target, error_rate)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the mean likelihood ratio against `null_rate` over the failure probabilities
    /// `low..high`, by the midpoint rule.
    fn integrate_ratio(
        trial_count: u64,
        failure_count: u64,
        null_rate: f64,
        low: f64,
        high: f64,
    ) -> f64 {
        const POINT_COUNT: u32 = 20_000;
        let ratio = |index: u32| {
            let rate = low + (high - low) * (f64::from(index) + 0.5) / f64::from(POINT_COUNT);
            (rate / null_rate).powi(failure_count as i32)
                * ((1.0 - rate) / (1.0 - null_rate)).powi((trial_count - failure_count) as i32)
        };
        (0..POINT_COUNT).map(ratio).sum::<f64>() / f64::from(POINT_COUNT)
    }

    #[test]
    fn acceptance_threshold_matches_numerical_integration() {
        for failure_count in [0, 1, 2, 7] {
            let ratio = |trial_count: u64| {
                let zero_failure_ratio =
                    f64::from(failure_count == 0) * 0.99f64.powi(-(trial_count as i32));
                (2.0 * zero_failure_ratio
                    + integrate_ratio(trial_count, failure_count, 0.01, 0.0, 0.01))
                    / 3.0
            };
            let trial_count = count_sequential_trials(failure_count, 0.99, 0.05);
            assert!(ratio(trial_count) >= 20.0 && ratio(trial_count - 1) < 20.0, "{trial_count}");
        }
    }

    #[test]
    fn refutation_matches_numerical_integration() {
        for trial_count in [1, 2, 10, 60, 300] {
            for failure_count in 0..=trial_count.min(12) {
                let expected = integrate_ratio(trial_count, failure_count, 0.01, 0.01, 1.0) >= 20.0;
                let actual = refutes_sequentially(trial_count, failure_count, 0.99, 0.05);
                assert_eq!(actual, expected, "{failure_count} of {trial_count}");
            }
        }
    }

    /// Sums the probability of every outcome sequence on which `should_stop` is ever true.
    fn compute_stop_probability(target: f64, should_stop: impl Fn(u64, u64) -> bool) -> f64 {
        let (mut running_mass, mut stopped_mass) = (vec![1.0], 0.0);
        for trial_count in 1..=(12.0 / (1.0 - target)) as u64 {
            running_mass.push(0.0);
            for failure_count in (0..running_mass.len()).rev() {
                let previous =
                    failure_count.checked_sub(1).map_or(0.0, |index| running_mass[index]);
                running_mass[failure_count] =
                    running_mass[failure_count] * target + previous * (1.0 - target);
                if should_stop(trial_count, failure_count as u64) {
                    stopped_mass += std::mem::take(&mut running_mass[failure_count]);
                }
            }
            running_mass.pop_if(|probability| *probability < 1e-15 && trial_count > 100);
        }
        stopped_mass
    }

    #[test]
    fn error_rates_hold_at_target_probability() {
        for (target, error_rate) in [(0.99, 0.05), (0.9, 0.1), (0.95, 0.01), (0.5, 0.05)] {
            for decide in [accepts_sequentially, refutes_sequentially] {
                let probability = compute_stop_probability(target, |trial_count, failure_count| {
                    decide(trial_count, failure_count, target, error_rate)
                });
                assert!(probability <= error_rate, "{probability} at {target}");
                assert!(probability > error_rate / 4.0, "{probability} at {target}");
            }
        }
    }
}
