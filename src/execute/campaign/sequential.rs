//! The goal `reliability >= R`: a sequential hypothesis test that stops once `R` is demonstrated
//! or refuted.

use crate::diagnostic::options::MAX_STEPS_OPTION;
use crate::execute::TestResult;
use crate::execute::results::Verdict;
use crate::generate::ReliabilityProgress;
use crate::ir::Model;
use crate::math::{count_sequential_trials, refutes_sequentially};

/// The number of consecutive empty tests that pass, after which the campaign is aborted. A test is
/// *empty* if it sends the system no stimulus.
const MAX_CONSECUTIVE_EMPTY_TESTS: u64 = 100_000;

pub(crate) struct SequentialTest {
    target: f64,
    error_rate: f64,
    /// The sample size: the number of all tests except the empty ones that passed.
    test_count: u64,
    failure_count: u64,
    inconclusive_count: u64,
    /// The `test_count` that demonstrates `target`, with inconclusive tests counted as failures.
    required_count: u64,
    is_refuted: bool,
    consecutive_empty_count: u64,
}

impl SequentialTest {
    pub fn new(target: f64, confidence: f64) -> SequentialTest {
        SequentialTest {
            target,
            error_rate: 1.0 - confidence,
            test_count: 0,
            failure_count: 0,
            inconclusive_count: 0,
            required_count: count_sequential_trials(0, target, 1.0 - confidence),
            is_refuted: false,
            consecutive_empty_count: 0,
        }
    }

    /// Counts a test. Returns an error with the reason if no further test can decide the goal.
    pub fn record_test(&mut self, result: &TestResult, model: &Model) -> Result<(), String> {
        if result.case.is_truncated {
            let id = result.case.id;
            return Err(format!(
                "`{MAX_STEPS_OPTION}` truncated test {id}, so the tests are not a random sample"
            ));
        }
        if result.failure.is_none() && !result.case.test.has_stimulus(model) {
            self.consecutive_empty_count += 1;
            if self.consecutive_empty_count >= MAX_CONSECUTIVE_EMPTY_TESTS {
                return Err("the tests send the system no event, so they are no evidence".into());
            }
            return Ok(());
        }
        self.consecutive_empty_count = 0;
        self.test_count += 1;
        match result.verdict() {
            Verdict::Pass => return Ok(()),
            Verdict::Fail => self.failure_count += 1,
            Verdict::Inconclusive => self.inconclusive_count += 1,
        }
        self.update_thresholds();
        Ok(())
    }

    /// Turns a test that was counted as passed into a failure.
    pub fn record_late_failure(&mut self, result: &TestResult, model: &Model) {
        self.test_count += u64::from(!result.case.test.has_stimulus(model));
        self.failure_count += 1;
        self.update_thresholds();
    }

    pub fn progress(&self) -> ReliabilityProgress {
        if self.is_refuted {
            return ReliabilityProgress::Refuted;
        }
        ReliabilityProgress::Remaining(self.required_count.saturating_sub(self.test_count))
    }

    fn update_thresholds(&mut self) {
        let unpassed_count = self.failure_count + self.inconclusive_count;
        self.required_count = count_sequential_trials(unpassed_count, self.target, self.error_rate);
        self.is_refuted =
            refutes_sequentially(self.test_count, self.failure_count, self.target, self.error_rate);
    }
}
