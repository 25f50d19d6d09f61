//! Confidence bounds and target decisions that remain valid when tests are added.
//!
//! The first campaign of a fixed size is evaluated with the Clopper–Pearson bound. That spends part
//! of the error rate, `1 - confidence`; later tests are evaluated with an anytime-valid test on the
//! remainder. By the union bound, the two together accept a system at exactly the target with a
//! probability of at most the error rate.

use super::OutcomeCounts;
use crate::math::{
    accepts_sequentially, compute_anytime_bound, compute_clopper_pearson_bound,
    compute_false_acceptance_rate, count_required_trials, find_min_trials, rejects_null_hypothesis,
};
use serde::Serialize;

/// A campaign that may have run before all other campaigns of the sample.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FirstCampaign {
    Fixed(OutcomeCounts),
    Sequential,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum BoundMethod {
    ClopperPearson,
    AnytimeValid,
}

#[derive(Clone, Debug)]
pub struct TargetDecision {
    /// Separate files have no order, so a target must be met whichever of these was first.
    pub first_campaigns: Vec<FirstCampaign>,
    /// The tests of all campaigns that had a fixed size or were sequential.
    pub planned: OutcomeCounts,
    /// `planned`, plus the profile's other random tests if any of them failed. Those other tests
    /// can lower a bound, and never raise it.
    pub pooled: OutcomeCounts,
    pub confidence: f64,
}

impl TargetDecision {
    pub fn meets_target(&self, target: f64) -> bool {
        let OutcomeCounts { tests: test_count, failures: failure_count } = self.planned;
        self.is_demonstrated(self.pooled, target)
            && self.is_demonstrated(self.planned, target)
            && self
                .find_remaining_error_rate(target)
                .is_none_or(|rate| accepts_sequentially(test_count, failure_count, target, rate))
    }

    /// Returns the size of the campaign that meets `target` if all its tests pass, whether its
    /// results are appended or go to a new file. It is `None` if no error rate is left.
    pub fn count_tests_needed(&self, target: f64) -> Option<u64> {
        const MAX_TEST_COUNT: u64 = u64::MAX / 2;
        if self.meets_target(target) {
            return Some(0);
        }
        let test_count = find_min_trials(0, |test_count| {
            test_count >= MAX_TEST_COUNT
                || self.add_passing_campaign(test_count).meets_target(target)
        });
        (test_count < MAX_TEST_COUNT).then_some(test_count)
    }

    pub fn select_method(&self) -> BoundMethod {
        // Without a failure, the Clopper–Pearson bound holds at any stopping time.
        let is_exact = |first: &FirstCampaign| match *first {
            FirstCampaign::Fixed(outcomes) => {
                outcomes == self.planned || self.planned.failures == 0
            }
            FirstCampaign::Sequential => false,
        };
        if self.first_campaigns.iter().all(is_exact) {
            BoundMethod::ClopperPearson
        } else {
            BoundMethod::AnytimeValid
        }
    }

    /// Returns the lower confidence bound on the reliability. With a `target`, the bound is at
    /// least `target` exactly when [`TargetDecision::meets_target`] holds.
    pub fn compute_lower_bound(&self, target: Option<f64>) -> f64 {
        let compute_exact = |outcomes: OutcomeCounts| {
            compute_clopper_pearson_bound(outcomes.tests, outcomes.failures, self.confidence)
        };
        let planned_bound = match self.select_method() {
            BoundMethod::ClopperPearson => compute_exact(self.planned),
            BoundMethod::AnytimeValid => {
                let error_rate = target
                    .and_then(|target| self.find_remaining_error_rate(target))
                    .unwrap_or(1.0 - self.confidence);
                let met_target = target.filter(|&target| self.meets_target(target));
                compute_anytime_bound(self.planned.tests, self.planned.failures, error_rate)
                    .max(met_target.unwrap_or(0.0))
            }
        };
        planned_bound.min(compute_exact(self.pooled))
    }

    /// Returns the minimum error rate that any of `first_campaigns` leaves for later tests, or
    /// `None` if each of them meets `target` itself.
    fn find_remaining_error_rate(&self, target: f64) -> Option<f64> {
        let min_test_count = count_required_trials(0, target, self.confidence);
        let spent_rates = self.first_campaigns.iter().filter_map(|first| {
            let (test_count, is_accepted) = match *first {
                FirstCampaign::Sequential => return Some(0.0),
                FirstCampaign::Fixed(outcomes) if outcomes.tests >= min_test_count => {
                    (outcomes.tests, self.is_demonstrated(outcomes, target))
                }
                // A campaign too small to meet the target is extended to the minimum size that can.
                FirstCampaign::Fixed(_) => (
                    min_test_count,
                    self.planned.failures == 0 && self.planned.tests >= min_test_count,
                ),
            };
            (!is_accepted)
                .then(|| compute_false_acceptance_rate(test_count, target, self.confidence))
        });
        Some(1.0 - self.confidence - spent_rates.reduce(f64::max)?)
    }

    fn is_demonstrated(&self, outcomes: OutcomeCounts, target: f64) -> bool {
        rejects_null_hypothesis(outcomes.tests, outcomes.failures, target, self.confidence)
    }

    fn add_passing_campaign(&self, test_count: u64) -> TargetDecision {
        let mut decision = self.clone();
        decision
            .first_campaigns
            .push(FirstCampaign::Fixed(OutcomeCounts { tests: test_count, failures: 0 }));
        decision.planned.tests += test_count;
        decision.pooled.tests += test_count;
        decision
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use statrs::distribution::{Binomial, Discrete};
    use std::collections::BTreeMap;

    /// Sums the probability of every history in which a user who starts with `first_count` tests,
    /// and adds the advised number after each campaign, accepts a system at exactly `target`.
    fn compute_acceptance_probability(first_count: u64, target: f64, confidence: f64) -> f64 {
        let list_failure_counts = |test_count: u64| {
            let distribution = Binomial::new(1.0 - target, test_count).unwrap();
            let outcomes = (0..=test_count.min(16))
                .map(move |failure_count| (failure_count, distribution.pmf(failure_count)));
            outcomes.filter(|&(_, probability)| probability > 1e-12)
        };
        let mut acceptance_probability = 0.0;
        for (failure_count, probability) in list_failure_counts(first_count) {
            let first = OutcomeCounts { tests: first_count, failures: failure_count };
            let mut pending = BTreeMap::from([((first_count, failure_count), probability)]);
            while let Some(((test_count, failure_count), probability)) = pending.pop_first() {
                let decision = TargetDecision {
                    first_campaigns: vec![FirstCampaign::Fixed(first)],
                    planned: OutcomeCounts { tests: test_count, failures: failure_count },
                    pooled: OutcomeCounts { tests: test_count, failures: failure_count },
                    confidence,
                };
                match decision.count_tests_needed(target) {
                    Some(0) => acceptance_probability += probability,
                    Some(added_count) if failure_count < 16 => {
                        for (new_failure_count, factor) in list_failure_counts(added_count) {
                            let key = (test_count + added_count, failure_count + new_failure_count);
                            *pending.entry(key).or_default() += probability * factor;
                        }
                    }
                    _ => {}
                }
            }
        }
        acceptance_probability
    }

    #[test]
    fn recommended_additional_tests_keep_error_rate_at_target() {
        let cases = [
            (299, 0.99, 0.95),
            (100, 0.99, 0.95),
            (400, 0.99, 0.95),
            (473, 0.99, 0.95),
            (30, 0.9, 0.9),
        ];
        for (first_count, target, confidence) in cases {
            let probability = compute_acceptance_probability(first_count, target, confidence);
            assert!(probability <= 1.0 - confidence, "{probability} from {first_count}");
            assert!(probability > (1.0 - confidence) / 3.0, "{probability} from {first_count}");
        }
    }
}
