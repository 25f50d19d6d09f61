//! Detects late crashes: an adapter may crash after its reply to `end`, which is noticed only at
//! the next exchange or at shutdown. Until then, the verdict of its last test is pending.

use crate::execute::runner::{TestJob, TestRunner};
use crate::execute::{Adapter, StopReason, TestResult};
use std::collections::{BTreeMap, VecDeque};

/// Whether an adapter crashed after a test.
pub(crate) struct LateCrashStatus {
    test_index: usize,
    /// A description of the crash, or `None` if there was none.
    crash: Option<String>,
}

/// An adapter, and the index of the last test that it ran.
pub(crate) struct AdapterWorker<'a> {
    adapter: &'a mut dyn Adapter,
    last_test_index: Option<usize>,
}

/// A queue of results in test order, from the first whose late-crash status is unknown.
#[derive(Default)]
pub(crate) struct PendingVerdicts {
    results: VecDeque<(usize, TestResult)>,
    /// The known late-crash statuses, keyed by test index.
    late_crashes: BTreeMap<usize, Option<String>>,
}

impl<'a> AdapterWorker<'a> {
    pub fn new(adapter: &'a mut dyn Adapter) -> AdapterWorker<'a> {
        AdapterWorker { adapter, last_test_index: None }
    }

    /// Runs `job`. Returns its result, and the late-crash status of this adapter's previous test.
    /// A recorded result is not run again, so it is returned with its own status.
    pub fn run_job(
        &mut self,
        runner: &mut TestRunner,
        test_index: usize,
        job: Result<TestJob, StopReason>,
    ) -> (Result<TestResult, StopReason>, Option<LateCrashStatus>) {
        let result = job.and_then(|job| runner.run(job, self.adapter));
        if result.as_ref().is_ok_and(|result| result.is_recorded) {
            let crash = None;
            return (result, Some(LateCrashStatus { test_index, crash }));
        }
        let previous_index =
            result.as_ref().ok().and_then(|_| self.last_test_index.replace(test_index));
        let status = previous_index.map(|test_index| LateCrashStatus {
            test_index,
            crash: self.adapter.take_late_crash(),
        });
        (result, status)
    }

    /// Shuts the adapter down, and returns the late-crash status of its last test.
    pub fn shut_down(self) -> Option<LateCrashStatus> {
        let last_test_index = self.last_test_index?;
        let earlier_crash = self.adapter.take_late_crash();
        self.adapter.restart();
        Some(LateCrashStatus {
            test_index: last_test_index,
            crash: earlier_crash.or_else(|| self.adapter.take_late_crash()),
        })
    }
}

impl PendingVerdicts {
    pub fn push(&mut self, test_index: usize, result: TestResult) {
        self.results.push_back((test_index, result));
    }

    pub fn record_status(&mut self, status: Option<LateCrashStatus>) {
        if let Some(LateCrashStatus { test_index, crash }) = status {
            self.late_crashes.insert(test_index, crash);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.results.is_empty()
    }

    /// Removes the first result if its verdict is final. The flag is `true` if a late crash turned
    /// it into a failure.
    pub fn pop_final(&mut self) -> Option<(TestResult, bool)> {
        let (test_index, result) = self.results.front()?;
        self.late_crashes = self.late_crashes.split_off(test_index);
        // A test that did not pass is returned at once, so it is not lost if this process is
        // killed.
        let status_if_failed = result.failure.is_some().then_some(None);
        let late_crash = self.late_crashes.remove(test_index).or(status_if_failed)?;
        let (_, mut result) = self.results.pop_front()?;
        let has_late_failure = result.record_late_crash(late_crash);
        Some((result, has_late_failure))
    }
}
