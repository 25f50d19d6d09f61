//! Runs a campaign on a pool of worker threads, each with its own adapter. Results are recorded in
//! test order, whichever test finishes first, so the outcome does not depend on the number of
//! workers.

use super::late_crash::{AdapterWorker, LateCrashStatus};
use super::sequential::SequentialTest;
use super::{Campaign, Observer};
use crate::execute::results::Verdict;
use crate::execute::runner::{TestJob, TestRunner};
use crate::execute::{Adapter, StopReason, TestResult};
use crate::generate::ReliabilityProgress;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, mpsc};

/// The number of tests per adapter that may be dispatched ahead of the oldest running test.
const MAX_TESTS_AHEAD: usize = 16;

/// A message from a worker thread to the dispatcher.
struct WorkerMessage {
    /// The index and result of a test, or `None` when the worker shuts down.
    indexed_result: Option<(usize, Result<TestResult, StopReason>)>,
    /// The status of the worker's previous test, or that of this test if its result was already
    /// recorded.
    late_crash_status: Option<LateCrashStatus>,
}

impl Campaign<'_> {
    /// Runs the tests on `worker_count` threads. Each thread calls `create_adapter` once.
    pub fn run_in_parallel<A: Adapter>(
        &mut self,
        worker_count: usize,
        create_adapter: impl Fn() -> A + Sync,
        observer: &mut Observer,
    ) {
        self.run_workers_until_stop(worker_count, &create_adapter, observer);
        while self.reopen_goal() {
            self.run_workers_until_stop(worker_count, &create_adapter, observer);
        }
    }

    fn run_workers_until_stop<A: Adapter>(
        &mut self,
        worker_count: usize,
        create_adapter: &(impl Fn() -> A + Sync),
        observer: &mut Observer,
    ) {
        let (generator, request) = (self.generator, self.request);
        let (job_sender, job_receiver) = mpsc::channel();
        let (result_sender, result_receiver) = mpsc::channel();
        let (job_receiver, is_stopped) = (Mutex::new(job_receiver), AtomicBool::new(false));
        let run_worker = |result_sender: mpsc::Sender<WorkerMessage>| {
            let (mut runner, mut adapter) = (TestRunner::new(generator, request), create_adapter());
            let mut worker = AdapterWorker::new(&mut adapter);
            let receive_job = || job_receiver.lock().ok()?.recv().ok();
            while let Some((test_index, job)) =
                receive_job().filter(|_| !is_stopped.load(Ordering::Relaxed))
            {
                let run_job = || worker.run_job(&mut runner, test_index, job);
                // If an adapter panics, the dispatcher must not wait forever for its result.
                let outcome = catch_unwind(AssertUnwindSafe(run_job));
                let (result, late_crash_status) = outcome.unwrap_or_else(|panic| {
                    drop(result_sender.send(WorkerMessage {
                        indexed_result: Some((test_index, Err(StopReason::Interrupted))),
                        late_crash_status: None,
                    }));
                    resume_unwind(panic)
                });
                let is_interrupted = result.as_ref().is_ok_and(|result| result.is_interrupted);
                drop(result_sender.send(WorkerMessage {
                    indexed_result: Some((test_index, result)),
                    late_crash_status,
                }));
                if is_interrupted {
                    break;
                }
            }
            drop(result_sender.send(WorkerMessage {
                indexed_result: None,
                late_crash_status: worker.shut_down(),
            }));
        };
        std::thread::scope(|scope| {
            let spawn_worker = |_: &usize| {
                let result_sender = result_sender.clone();
                crate::spawn_with_large_stack(scope, || run_worker(result_sender)).is_ok()
            };
            let thread_count = (0..worker_count).take_while(spawn_worker).count();
            drop(result_sender);
            if thread_count == 0 {
                return self.run(&mut create_adapter(), observer);
            }
            let mut out_of_order_results = self.dispatch_jobs(
                thread_count * MAX_TESTS_AHEAD,
                job_sender,
                &result_receiver,
                observer,
            );
            is_stopped.store(true, Ordering::Relaxed);
            for message in result_receiver {
                out_of_order_results.extend(message.indexed_result);
                self.publish_final_results(message.late_crash_status, observer);
            }
            if matches!(self.report.stop_reason, Some(StopReason::Interrupted)) {
                let completed_results =
                    out_of_order_results.into_iter().filter(|(_, result)| result.is_ok());
                completed_results
                    .for_each(|(test_index, result)| self.record_result(test_index, result));
            } else if self.report.passed() {
                // Workers run past the test that meets a goal. A campaign must not pass after one
                // of those tests has failed.
                let has_failed = |result: &TestResult| result.verdict() == Verdict::Fail;
                let failed = out_of_order_results
                    .into_iter()
                    .filter(|(_, result)| result.as_ref().is_ok_and(has_failed));
                failed.for_each(|(test_index, result)| self.record_result(test_index, result));
            }
            self.publish_final_results(None, observer);
        });
    }

    /// Dispatches jobs to the workers and records their results in test order. Returns the results,
    /// keyed by test index, that arrived out of order and are not yet recorded.
    fn dispatch_jobs(
        &mut self,
        max_tests_ahead: usize,
        job_sender: mpsc::Sender<(usize, Result<TestJob, StopReason>)>,
        result_receiver: &mpsc::Receiver<WorkerMessage>,
        observer: &mut Observer,
    ) -> BTreeMap<usize, Result<TestResult, StopReason>> {
        let (mut dispatched_count, mut recorded_count, mut out_of_order_results) =
            (0, 0, BTreeMap::new());
        while self.should_continue() {
            while dispatched_count < recorded_count + self.limit_tests_ahead(max_tests_ahead)
                && let Some(job) = self.next_job()
            {
                drop(job_sender.send((dispatched_count, job)));
                dispatched_count += 1;
            }
            if let Some(result) = out_of_order_results.remove(&recorded_count) {
                self.record_result(recorded_count, result);
                self.publish_final_results(None, observer);
                recorded_count += 1;
            } else if recorded_count < dispatched_count
                && let Ok(message) = result_receiver.recv()
            {
                out_of_order_results.extend(message.indexed_result);
                self.publish_final_results(message.late_crash_status, observer);
            } else {
                break;
            }
        }
        out_of_order_results
    }

    /// Limits `max_tests_ahead` so that workers do not run past the test that may meet a
    /// reliability goal: the results of surplus tests would not all be recorded.
    fn limit_tests_ahead(&self, max_tests_ahead: usize) -> usize {
        match self.sequential_test.as_ref().map(SequentialTest::progress) {
            Some(ReliabilityProgress::Remaining(count)) => {
                count.clamp(1, max_tests_ahead as u64) as usize
            }
            _ => max_tests_ahead,
        }
    }
}
