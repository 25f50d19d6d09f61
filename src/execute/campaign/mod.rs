//! Runs the tests of a request against a system, and records their results in test order.

pub(crate) mod late_crash;
mod parallel;
pub(crate) mod resume;
pub(crate) mod sequential;
mod summary;

use super::results::Verdict;
use super::runner::{TestJob, TestRunner};
use super::{Adapter, FailureKind, PlannedTest, Report, StopReason, TestResult};
use crate::coverage::CoverageItem;
use crate::generate::{CriterionCoverage, Generator, Request, Strategy, Suite, SuiteProgress};
use crate::text::pluralize;
use late_crash::{AdapterWorker, LateCrashStatus, PendingVerdicts};
use resume::EarlierResults;
use rustc_hash::FxHashSet;
use sequential::SequentialTest;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

/// Runs the tests of a request against a system: [`run`](Self::run) it, then
/// [`finish`](Self::finish) it.
pub struct Campaign<'g> {
    generator: &'g Generator<'g>,
    request: &'g Request,
    source: TestSource<'g>,
    /// The counts and coverage of the tests as executed.
    progress: SuiteProgress<'g>,
    /// The coverage of a collaboration's criterion by the tests as planned, and as executed.
    criterion_coverage: Option<(CriterionCoverage<'g>, CriterionCoverage<'g>)>,
    sequential_test: Option<SequentialTest>,
    earlier_results: Option<EarlierResults<'g>>,
    pending_verdicts: PendingVerdicts,
    report: Report,
    /// The transitions that a planned test did not reach because it stopped early, and those of
    /// inconclusive tests.
    unexecuted_transitions: FxHashSet<CoverageItem>,
    /// The number of most recent tests that all ended in an adapter error.
    consecutive_adapter_errors: u64,
    unpassed_count: u64,
    /// The total probability of the conclusive tests that ran as planned and have a probability.
    probability_mass: f64,
    start_time: Instant,
    is_fail_fast: bool,
}

/// A callback that receives each result in test order. It stops the campaign by returning `Break`.
pub type Observer<'a> = dyn FnMut(&TestResult, &SuiteProgress) -> ControlFlow<()> + 'a;

enum TestSource<'g> {
    /// The second field is the number of dispatched tests.
    Random(Suite<'g>, u64),
    Generated(Suite<'g>),
    Saved(std::vec::IntoIter<PlannedTest>),
}

/// The campaign is aborted after this many consecutive adapter errors.
const MAX_CONSECUTIVE_ADAPTER_ERRORS: u64 = 20;
/// The campaign is also aborted if at least this many tests have run, all have ended in an adapter
/// error, and [`FIRST_SUCCESS_TIMEOUT`] has elapsed.
const MAX_INITIAL_ADAPTER_ERRORS: u64 = 3;
const FIRST_SUCCESS_TIMEOUT: Duration = Duration::from_secs(10);
/// Failures may make a goal unreachable, so a campaign with no other bound is aborted after this
/// many failed or inconclusive tests.
const MAX_UNPASSED_TESTS: u64 = 1000;

impl<'g> Campaign<'g> {
    pub fn new(generator: &'g Generator<'g>, request: &'g Request) -> Campaign<'g> {
        let source = match request.strategy {
            Strategy::Random | Strategy::Fuzz => TestSource::Random(generator.suite(request), 0),
            _ => TestSource::Generated(generator.suite(request)),
        };
        Campaign::from_source(generator, request, source)
    }

    /// Creates a campaign that runs `tests`. The seed and `max_steps` of `request` are used to
    /// complete the tests that stop before `End`.
    pub fn from_saved_tests(
        generator: &'g Generator<'g>,
        request: &'g Request,
        tests: Vec<PlannedTest>,
    ) -> Campaign<'g> {
        Campaign::from_source(generator, request, TestSource::Saved(tests.into_iter()))
    }

    /// Sets whether the campaign stops at the first test that fails.
    pub fn set_fail_fast(&mut self, is_fail_fast: bool) {
        self.is_fail_fast = is_fail_fast;
    }

    /// Takes the verdicts of `earlier_results` instead of running those tests again.
    pub fn resume(&mut self, earlier_results: EarlierResults<'g>) {
        self.earlier_results = Some(earlier_results);
    }

    fn from_source(
        generator: &'g Generator<'g>,
        request: &'g Request,
        source: TestSource<'g>,
    ) -> Self {
        let criterion_coverage = CriterionCoverage::new(generator.model, request);
        let sequential_goal = request.sequential_goal();
        let mut campaign = Campaign {
            sequential_test: sequential_goal
                .filter(|_| matches!(source, TestSource::Random(..)))
                .map(|(target, confidence)| SequentialTest::new(target, confidence)),
            earlier_results: None,
            criterion_coverage: criterion_coverage.clone().zip(criterion_coverage),
            generator,
            request,
            source,
            progress: SuiteProgress::new(generator.model, request),
            pending_verdicts: PendingVerdicts::default(),
            report: Report::default(),
            unexecuted_transitions: FxHashSet::default(),
            consecutive_adapter_errors: 0,
            unpassed_count: 0,
            probability_mass: 0.0,
            start_time: Instant::now(),
            is_fail_fast: false,
        };
        campaign.update_reliability_progress();
        campaign
    }

    /// Runs the tests sequentially on the current thread.
    pub fn run(&mut self, adapter: &mut dyn Adapter, observer: &mut Observer) {
        self.run_until_stop(adapter, observer);
        while self.reopen_goal() {
            self.run_until_stop(adapter, observer);
        }
    }

    fn run_until_stop(&mut self, adapter: &mut dyn Adapter, observer: &mut Observer) {
        let mut runner = TestRunner::new(self.generator, self.request);
        let (mut worker, mut test_index) = (AdapterWorker::new(adapter), 0);
        while self.should_continue()
            && let Some(job) = self.next_job()
        {
            let (result, late_crash_status) = worker.run_job(&mut runner, test_index, job);
            self.record_result(test_index, result);
            self.publish_final_results(late_crash_status, observer);
            test_index += 1;
        }
        self.publish_final_results(worker.shut_down(), observer);
    }

    /// Prepares another run and returns `true` if an adapter crash at shutdown has made the
    /// reliability goal unmet again, so that more tests are needed.
    fn reopen_goal(&mut self) -> bool {
        if self.sequential_test.is_none() || !self.should_continue() {
            return false;
        }
        if let TestSource::Random(_, dispatched_count) = &mut self.source {
            *dispatched_count = self.progress.test_count;
        }
        self.pending_verdicts = PendingVerdicts::default();
        true
    }

    fn should_continue(&mut self) -> bool {
        // A sequential campaign is evaluated on all its results, so it must read every earlier one.
        // So must a timed campaign, whose time limit could otherwise stop it before an earlier
        // failure.
        let is_timed = self.request.until.as_ref().is_some_and(|goal| goal.is_timed());
        let earlier_max_id = self
            .earlier_results
            .as_ref()
            .filter(|_| self.sequential_test.is_some() || is_timed)
            .map_or(0, EarlierResults::max_id);
        let has_earlier_tests =
            self.progress.test_count < earlier_max_id.min(self.request.last_id());
        self.report.stop_reason.is_none()
            && match &mut self.source {
                TestSource::Random(suite, _) => has_earlier_tests || suite.next_id().is_some(),
                // A test is planned before it runs, so the suite alone would stop too late.
                TestSource::Generated(_) if is_timed => {
                    has_earlier_tests || !self.progress.is_goal_met()
                }
                TestSource::Generated(_) | TestSource::Saved(_) => true,
            }
    }

    fn next_job(&mut self) -> Option<Result<TestJob, StopReason>> {
        let job = self.plan_next_job()?;
        let recorded_result =
            self.earlier_results.as_mut().and_then(|earlier_results| match &job {
                Ok(TestJob::Random(id)) => earlier_results.take_random_result(*id),
                Ok(TestJob::PlannedTest(planned)) => earlier_results.find_planned_result(planned),
                _ => None,
            });
        Some(recorded_result.map_or(job, |result| Ok(TestJob::Recorded(Box::new(result)))))
    }

    fn plan_next_job(&mut self) -> Option<Result<TestJob, StopReason>> {
        match &mut self.source {
            TestSource::Random(_, dispatched_count) => {
                let id = self.request.selection.id_at(*dispatched_count)?;
                *dispatched_count += 1;
                (id <= self.request.last_id()).then_some(Ok(TestJob::Random(id)))
            }
            TestSource::Generated(suite) => {
                let generated = suite.next_case().map_err(StopReason::ModelError).transpose()?;
                if let (Ok(case), Some((planned, _))) = (&generated, &mut self.criterion_coverage) {
                    planned.add_test(&case.test);
                }
                Some(generated.cloned().map(|case| {
                    let provenance = None;
                    TestJob::PlannedTest(PlannedTest { case, provenance })
                }))
            }
            TestSource::Saved(tests) => Some(Ok(TestJob::PlannedTest(tests.next()?))),
        }
    }

    fn record_result(&mut self, test_index: usize, result: Result<TestResult, StopReason>) {
        let result = match result {
            Ok(result) => result,
            Err(stop_reason) => return self.report.stop_reason = Some(stop_reason),
        };
        let has_passed = result.verdict() == Verdict::Pass;
        let is_conclusive = result.verdict() != Verdict::Inconclusive;
        self.update_progress(|progress| {
            progress.add_executed(&result.case, has_passed, is_conclusive)
        });
        if !is_conclusive {
            let transitions = result.case.test.steps().flat_map(|step| step.transitions());
            self.unexecuted_transitions.extend(transitions.map(CoverageItem::Transition));
        } else if let Some((_, executed)) = &mut self.criterion_coverage {
            executed.add_test(&result.case.test);
        }
        let undecidable_reason = self.sequential_test.as_mut().and_then(|sequential_test| {
            sequential_test.record_test(&result, self.generator.model).err()
        });
        self.update_reliability_progress();
        let kind = result.failure.as_ref().map(|failure| failure.kind);
        self.consecutive_adapter_errors =
            if !result.is_recorded && kind.is_some_and(FailureKind::is_adapter_error) {
                self.consecutive_adapter_errors + 1
            } else {
                0
            };
        let probability = result.case.probability.filter(|_| !result.has_diverged && is_conclusive);
        self.probability_mass += probability.unwrap_or(0.0);
        self.unpassed_count += u64::from(kind.is_some());
        self.unexecuted_transitions
            .extend(result.unexecuted_transitions.iter().copied().map(CoverageItem::Transition));
        let model_error = result.failure.as_ref().and_then(|failure| failure.model_error.clone());
        self.report.stop_reason = self
            .report
            .stop_reason
            .take()
            .or(result.is_interrupted.then_some(StopReason::Interrupted))
            .or(model_error.map(StopReason::ModelError))
            .or(undecidable_reason.map(StopReason::Aborted))
            .or_else(|| self.find_abort_reason());
        self.stop_if_failed(&result);
        self.pending_verdicts.push(test_index, result);
    }

    /// Applies `update` to the campaign's progress, and to the progress that stops a random suite.
    fn update_progress(&mut self, update: impl Fn(&mut SuiteProgress)) {
        if let TestSource::Random(suite, _) = &mut self.source {
            update(suite.reopen_progress());
        }
        update(&mut self.progress);
    }

    fn update_reliability_progress(&mut self) {
        if let Some(reliability) = self.sequential_test.as_ref().map(SequentialTest::progress) {
            self.update_progress(|progress| progress.set_reliability(reliability));
        }
    }

    /// Passes the results whose verdicts are now final to `observer`, and adds them to the report.
    fn publish_final_results(
        &mut self,
        late_crash_status: Option<LateCrashStatus>,
        observer: &mut Observer,
    ) {
        self.pending_verdicts.record_status(late_crash_status);
        while let Some((mut result, has_late_failure)) = self.pending_verdicts.pop_final() {
            if let Some(sequential_test) =
                self.sequential_test.as_mut().filter(|_| has_late_failure)
            {
                sequential_test.record_late_failure(&result, self.generator.model);
                self.update_reliability_progress();
            }
            self.stop_if_failed(&result);
            result.is_last = self.sequential_test.is_some()
                && self.pending_verdicts.is_empty()
                && self.report.stop_reason.is_none()
                && !self.should_continue();
            // The record of the last test marks the campaign as complete, so it is written again if
            // the resumed results file lacks that mark.
            let is_marked =
                |earlier_results: &EarlierResults| earlier_results.ends_at(result.case.id);
            result.is_recorded &=
                !result.is_last || self.earlier_results.as_ref().is_some_and(is_marked);
            if observer(&result, &self.progress).is_break() {
                self.report.stop_reason.get_or_insert(StopReason::Interrupted);
            }
            self.report.add_result(result);
        }
    }

    /// Stops a fail-fast campaign if `result` is a failure of this run.
    fn stop_if_failed(&mut self, result: &TestResult) {
        if self.is_fail_fast && !result.is_recorded && result.verdict() == Verdict::Fail {
            self.report.stop_reason.get_or_insert(StopReason::FailFast);
        }
    }

    fn find_abort_reason(&self) -> Option<StopReason> {
        let (test_count, error_count) = (self.progress.test_count, self.consecutive_adapter_errors);
        let is_adapter_unusable = error_count >= MAX_CONSECUTIVE_ADAPTER_ERRORS
            || error_count == test_count
                && test_count >= MAX_INITIAL_ADAPTER_ERRORS
                && self.start_time.elapsed() > FIRST_SUCCESS_TIMEOUT;
        let is_unbounded =
            matches!(self.source, TestSource::Random(..)) && self.request.last_id() == u64::MAX;
        if is_adapter_unusable {
            let tests_text = pluralize(error_count, "test");
            Some(StopReason::Aborted(format!("adapter errors occurred in {tests_text} in a row")))
        } else if is_unbounded && self.unpassed_count >= MAX_UNPASSED_TESTS {
            let tests = pluralize(MAX_UNPASSED_TESTS, "test");
            Some(StopReason::Aborted(format!(
                "{tests} have not passed, and the goal is still not met"
            )))
        } else {
            None
        }
    }
}
