//! Reduces a set of weighted hypotheses without bias (optimal resampling, as in a particle filter).

/// Selects at most about `limit` of the positive `weights`. Returns the factor for each weight:
/// 0 if it is dropped, and otherwise the inverse of its probability of selection. `offset` is a
/// uniform random number in `0..1`.
pub fn resample(weights: &[f64], limit: usize, mut offset: f64) -> Vec<f64> {
    if weights.len() <= limit {
        return vec![1.0; weights.len()];
    }
    let mut ascending = weights.to_vec();
    ascending.sort_by(f64::total_cmp);
    // Weights above the threshold are always kept, and the others share the remaining slots.
    let (mut total, mut threshold) = (0.0, 0.0);
    for (index, &weight) in ascending.iter().enumerate() {
        total += weight;
        let slot_count = limit.saturating_sub(weights.len() - index - 1);
        if slot_count > 0 && weight <= total / slot_count as f64 {
            threshold = total / slot_count as f64;
        }
    }
    let select = |&weight: &f64| {
        if weight >= threshold {
            return 1.0;
        }
        offset += weight / threshold;
        if offset >= 1.0 {
            offset -= 1.0;
            threshold / weight
        } else {
            0.0
        }
    };
    weights.iter().map(select).collect()
}

#[cfg(test)]
mod tests {
    use super::resample;

    #[test]
    fn resample_respects_limit_and_preserves_expected_weights() {
        let weights = [0.05, 9.0, 0.3, 0.01, 0.2, 0.44];
        let mut means = [0.0; 6];
        for step in 0..1000 {
            let factors = resample(&weights, 3, (f64::from(step) + 0.5) / 1000.0);
            assert_eq!(factors.iter().filter(|factor| **factor > 0.0).count(), 3);
            for (mean, factor) in means.iter_mut().zip(factors) {
                *mean += factor / 1000.0;
            }
        }
        assert!(means.iter().all(|mean| (mean - 1.0).abs() < 0.01), "{means:?}");
    }
}
