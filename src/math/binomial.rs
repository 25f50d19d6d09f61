//! Exact binomial (Clopper–Pearson) inference on a success probability from independent trials.

/// The logarithms of two binomial probabilities.
pub(super) struct BinomialTail {
    /// The log probability of exactly the given number of failures.
    pub log_mass: f64,
    /// The log probability of at most that number of failures.
    pub log_cumulative: f64,
}

/// Returns the one-sided Clopper–Pearson lower bound on the success probability.
pub fn compute_clopper_pearson_bound(trial_count: u64, failure_count: u64, confidence: f64) -> f64 {
    bisect_probability(|success_probability| {
        rejects_null_hypothesis(trial_count, failure_count, success_probability, confidence)
    })
}

/// Returns the minimum number of trials, with `failure_count` failures, whose Clopper–Pearson bound
/// at `confidence` reaches `target`.
pub fn count_required_trials(failure_count: u64, target: f64, confidence: f64) -> u64 {
    find_min_trials(failure_count, |trial_count| {
        rejects_null_hypothesis(trial_count, failure_count, target, confidence)
    })
}

/// Returns `true` if at most `failure_count` failures have a probability of at most
/// `1 - confidence` under the null hypothesis `success_probability`.
pub fn rejects_null_hypothesis(
    trial_count: u64,
    failure_count: u64,
    success_probability: f64,
    confidence: f64,
) -> bool {
    failure_count < trial_count
        && compute_binomial_tail(trial_count, failure_count, success_probability).log_cumulative
            <= libm::log1p(-confidence)
}

/// Returns the probability that the lower bound after `trial_count` trials reaches `target` when
/// the success probability is exactly `target`. Failure counts are discrete, so the result is below
/// `1 - confidence`.
pub fn compute_false_acceptance_rate(trial_count: u64, target: f64, confidence: f64) -> f64 {
    let misses_target =
        |failure_count| !rejects_null_hypothesis(trial_count, failure_count, target, confidence);
    if misses_target(0) {
        return 0.0;
    }
    let max_failure_count = bisect_count(0, trial_count, misses_target) - 1;
    libm::exp(compute_binomial_tail(trial_count, max_failure_count, target).log_cumulative)
}

/// Returns the minimum count above `exclusive_min` for which the monotonic `is_sufficient` is true.
pub fn find_min_trials(exclusive_min: u64, is_sufficient: impl Fn(u64) -> bool) -> u64 {
    let (mut low, mut high) = (exclusive_min, exclusive_min.saturating_add(1));
    while high < u64::MAX && !is_sufficient(high) {
        (low, high) = (high, high.saturating_mul(2));
    }
    bisect_count(low, high, is_sufficient)
}

/// Returns the minimum count in `low + 1..=high` for which the monotonic `predicate` is true.
fn bisect_count(mut low: u64, mut high: u64, predicate: impl Fn(u64) -> bool) -> u64 {
    while high.saturating_sub(low) > 1 {
        let middle = low + (high - low) / 2;
        if predicate(middle) {
            high = middle;
        } else {
            low = middle;
        }
    }
    high
}

/// Returns the maximum probability for which the antitonic `predicate` is true, or 0.
pub(super) fn bisect_probability(predicate: impl Fn(f64) -> bool) -> f64 {
    let (mut low, mut high) = (0.0, 1.0);
    for _ in 0..60 {
        let middle = 0.5 * (low + high);
        if predicate(middle) {
            low = middle;
        } else {
            high = middle;
        }
    }
    low
}

/// Returns the log probabilities of exactly and of at most `failure_count` failures. Runs in time
/// linear in `failure_count`, which must not exceed `trial_count`.
pub(super) fn compute_binomial_tail(
    trial_count: u64,
    failure_count: u64,
    success_probability: f64,
) -> BinomialTail {
    const RESCALE_THRESHOLD: f64 = 1e100;
    let failure_ratio = (1.0 - success_probability) / success_probability;
    // The probabilities are `term * exp(log_scale)` and `sum * exp(log_scale)`.
    let mut log_scale = trial_count as f64 * libm::log(success_probability);
    let (mut term, mut sum) = (1.0, 1.0);
    for count in 0..failure_count {
        term *= (trial_count - count) as f64 / (count + 1) as f64 * failure_ratio;
        sum += term;
        if sum > RESCALE_THRESHOLD {
            log_scale += libm::log(sum);
            (term, sum) = (term / sum, 1.0);
        }
    }
    BinomialTail {
        log_mass: log_scale + libm::log(term),
        log_cumulative: log_scale + libm::log(sum),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clopper_pearson_bound_matches_beta_quantiles() {
        for (trial_count, failure_count, expected) in [
            (4, 1, 0.248605),
            (100, 0, 0.970487),
            (100, 1, 0.953440),
            (299, 0, 0.990031),
            (1000, 0, 0.997009),
            (1000, 5, 0.989516),
            (3, 3, 0.0),
            // This value is from the normal approximation, which is within the tolerance at this
            // size.
            (1_000_000, 10_000, 0.989835),
        ] {
            let bound = compute_clopper_pearson_bound(trial_count, failure_count, 0.95);
            assert!((bound - expected).abs() < 1e-6, "{bound} for {expected}");
        }
    }

    #[test]
    fn required_trials_match_reference_table() {
        for (target, confidence, expected) in [
            (0.9, 0.9, [22, 38, 52, 91]),
            (0.95, 0.95, [59, 93, 124, 208]),
            (0.99, 0.9, [230, 388, 531, 926]),
            (0.99, 0.95, [299, 473, 628, 1049]),
            (0.99, 0.99, [459, 662, 838, 1307]),
            (0.999, 0.95, [2995, 4742, 6294, 10511]),
            (0.999, 0.99, [4603, 6636, 8403, 13105]),
            (0.9999, 0.99, [46050, 66381, 84057, 131081]),
        ] {
            let actual = [0, 1, 2, 5]
                .map(|failure_count| count_required_trials(failure_count, target, confidence));
            assert_eq!(actual, expected);
        }
    }
}
