//! Computes the number of tests after which a given fraction of the items is expected to be
//! covered, by Newton's method.

use super::{ItemStatistics, TestsForCoverage, keep_finite};

pub fn compute_tests_for_coverage(
    levels: &[f64],
    states: &[ItemStatistics],
    transitions: &[ItemStatistics],
) -> Vec<TestsForCoverage> {
    let (state_rates, transition_rates) =
        (compute_hit_rates(states), compute_hit_rates(transitions));
    // With few items, a level just below 100% can be stricter than the criterion for 100% itself.
    let count_tests = |rates: &[f64], coverage: f64| {
        let lower_levels = levels.iter().filter(|&&level| coverage >= 1.0 && level < coverage);
        lower_levels.fold(count_tests_for_level(rates, coverage), |max_count, &level| {
            max_count.zip(count_tests_for_level(rates, level)).map(|(a, b)| a.max(b))
        })
    };
    let build_row = |&coverage: &f64| TestsForCoverage {
        coverage,
        states: count_tests(&state_rates, coverage),
        transitions: count_tests(&transition_rates, coverage),
    };
    levels.iter().map(build_row).collect()
}

/// Returns the rate of each item, such that n tests miss it with probability exp(−n × rate). An
/// item of unknown probability counts as never visited.
fn compute_hit_rates(items: &[ItemStatistics]) -> Vec<f64> {
    let compute_rate = |item: &ItemStatistics| -libm::log1p(-item.probability.unwrap_or(0.0));
    // The cap keeps the slope finite, and does not change the integer number of tests.
    items.iter().map(|item| compute_rate(item).min(50.0)).collect()
}

/// Returns the minimum number of tests whose expected coverage is at least `coverage`, or `None` if
/// that is unattainable. Full coverage is never certain, so it is defined as 0.05 expected missing
/// items, which gives it a probability of at least 95%.
fn count_tests_for_level(rates: &[f64], coverage: f64) -> Option<f64> {
    let allowed_missing = if coverage < 1.0 { (1.0 - coverage) * rates.len() as f64 } else { 0.05 };
    let mut remaining_rates: Vec<f64> = rates.iter().copied().filter(|&rate| rate > 0.0).collect();
    let allowed_missing = allowed_missing - (rates.len() - remaining_rates.len()) as f64;
    if allowed_missing <= 1e-9 {
        return None;
    }
    // The logarithm of `expected_missing` is convex, so Newton's method never overshoots.
    let mut test_count = 1.0;
    loop {
        remaining_rates.retain(|rate| rate * test_count < 40.0);
        let (mut expected_missing, mut slope) = (0.0, 0.0);
        for rate in &remaining_rates {
            let miss_probability = libm::exp(-rate * test_count);
            (expected_missing, slope) =
                (expected_missing + miss_probability, slope + rate * miss_probability);
        }
        if expected_missing <= allowed_missing * (1.0 + 1e-9) {
            return Some(test_count);
        }
        let step = libm::log(expected_missing / allowed_missing) * expected_missing / slope;
        let next = keep_finite(libm::ceil(test_count + step * (1.0 - 1e-9)))?;
        test_count = next.max(test_count + 1.0).max(test_count.next_up());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn full_coverage_needs_at_least_as_many_tests_as_lower_levels() {
        let items = [ItemStatistics { probability: Some(0.5), ..ItemStatistics::default() }];
        let rows = compute_tests_for_coverage(&[0.95, 0.999, 1.0], &items, &items);
        let test_counts = Vec::from_iter(rows.iter().map(|row| row.states));
        assert_eq!(test_counts, [5.0, 10.0, 10.0].map(Some));
    }

    #[test]
    fn test_count_matches_linear_search() {
        let probabilities = [1.0, 0.5, 0.5, 0.3, 0.01, 0.002, 1e-4, 0.0];
        let build_item = |probability| ItemStatistics {
            probability: Some(probability),
            ..ItemStatistics::default()
        };
        let rates = compute_hit_rates(&probabilities.map(build_item));
        for coverage in [0.1, 0.3, 0.5, 0.8, 0.87] {
            let covered = |test_count| {
                probabilities.map(|probability| 1.0 - libm::pow(1.0 - probability, test_count))
            };
            let expected = (1..)
                .map(f64::from)
                .find(|&test_count| covered(test_count).iter().sum::<f64>() >= coverage * 8.0);
            assert_eq!(count_tests_for_level(&rates, coverage), expected);
        }
        assert_eq!(count_tests_for_level(&rates, 0.9), None);
        assert_eq!(count_tests_for_level(&rates[..3], 1.0), Some(6.0));
    }
}
