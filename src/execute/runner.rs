//! Runs one test, random or planned, against an adapter.

use super::adaptive_replay::{ReplayScript, ScriptCursor};
use super::results::{ComparisonCounts, Verdict};
use super::session::{SessionResult, run_session};
use super::{Adapter, FailureKind, StopReason, TestFailure};
use crate::export::Provenance;
use crate::generate::{Case, Generator, RandomWalk, Request};
use crate::ir::TransitionId;
use std::time::{Duration, Instant};

/// The result of running one test.
#[derive(Clone, Debug, Default)]
pub struct TestResult {
    /// The test as executed, up to its failure.
    pub case: Case,
    /// `None` if the test passed.
    pub failure: Option<Box<TestFailure>>,
    /// Whether the test was planned and diverged from the plan, because of observed values or
    /// because the plan stopped before `End`.
    pub has_diverged: bool,
    /// Whether the plan stopped before `End`.
    pub was_plan_incomplete: bool,
    /// The planned transitions after the step at which the test stopped. Empty if it diverged.
    pub unexecuted_transitions: Vec<TransitionId>,
    pub duration: Duration,
    /// `Some` only for a saved test.
    pub provenance: Option<Box<Provenance>>,
    pub compared: ComparisonCounts,
    /// Whether the campaign was interrupted while this test ran.
    pub is_interrupted: bool,
    /// Whether the results file of the resumed campaign already contains this result.
    pub is_recorded: bool,
    /// Whether this is the last test of a sequential campaign that ran to completion.
    pub is_last: bool,
}

/// A test whose steps were generated offline, without a system under test.
#[derive(Clone, Debug)]
pub struct PlannedTest {
    pub case: Case,
    /// `Some` only for a saved test.
    pub provenance: Option<Box<Provenance>>,
}

pub(super) enum TestJob {
    Random(u64),
    PlannedTest(PlannedTest),
    /// The result of a test that is not run again.
    Recorded(Box<TestResult>),
}

pub(super) struct TestRunner<'g> {
    pub walk: RandomWalk<'g>,
}

impl TestResult {
    fn from_session(case: Case, session_result: SessionResult, start_time: Instant) -> TestResult {
        TestResult {
            case,
            failure: session_result.failure,
            compared: session_result.compared,
            is_interrupted: session_result.is_interrupted,
            duration: start_time.elapsed(),
            ..TestResult::default()
        }
    }

    pub fn verdict(&self) -> Verdict {
        self.failure.as_ref().map_or(Verdict::Pass, |failure| failure.verdict)
    }

    /// Turns a passed test into a failed one if `late_crash` is `Some`. Returns `true` if the
    /// verdict changed.
    pub(super) fn record_late_crash(&mut self, late_crash: Option<String>) -> bool {
        let has_late_failure = self.failure.is_none() && late_crash.is_some();
        if has_late_failure {
            let title = "the adapter crashes after its reply to the `end` message".into();
            self.failure = Some(Box::new(TestFailure {
                detail: late_crash,
                ..TestFailure::new(FailureKind::Teardown, self.case.test.len().max(1), title)
            }));
        }
        has_late_failure
    }
}

impl<'g> TestRunner<'g> {
    pub fn new(generator: &'g Generator<'g>, request: &Request) -> TestRunner<'g> {
        TestRunner { walk: RandomWalk::new(generator, request) }
    }

    pub fn run(
        &mut self,
        job: TestJob,
        adapter: &mut dyn Adapter,
    ) -> Result<TestResult, StopReason> {
        let PlannedTest { mut case, provenance } = match job {
            TestJob::Random(id) => return self.run_random(id, adapter),
            TestJob::PlannedTest(planned) => planned,
            TestJob::Recorded(result) => return Ok(*result),
        };
        let machine = &mut self.walk.machine;
        let script =
            ReplayScript::from_trace(machine.model(), &case.test).dry_run(machine, &mut case.test);
        let was_plan_incomplete = !machine.has_ended();
        let is_saved = provenance.is_some();
        let mut result = self.run_script_with(&script, case.id, usize::MAX, is_saved, adapter)?;
        (result.case.is_truncated, result.case.probability) = (case.is_truncated, case.probability);
        if !result.has_diverged {
            let remaining_steps = case.test.steps().skip(result.case.test.len());
            result.unexecuted_transitions =
                remaining_steps.flat_map(|step| step.transitions()).collect();
        }
        Ok(TestResult { provenance, was_plan_incomplete, ..result })
    }

    /// Runs `script`, which must come from a dry run, as test `id`. No step after the first
    /// `max_steps` is sent.
    pub fn run_script(
        &mut self,
        script: &ReplayScript,
        id: u64,
        max_steps: usize,
        adapter: &mut dyn Adapter,
    ) -> Result<TestResult, StopReason> {
        self.run_script_with(script, id, max_steps, false, adapter)
    }

    /// Like [`Self::run_script`]. If `keeps_values` is set, a planned value that is out of range
    /// makes the test inconclusive.
    fn run_script_with(
        &mut self,
        script: &ReplayScript,
        id: u64,
        max_steps: usize,
        keeps_values: bool,
        adapter: &mut dyn Adapter,
    ) -> Result<TestResult, StopReason> {
        let (walk, mut case, start_time) = (&mut self.walk, Case::default(), Instant::now());
        script
            .begin_test(walk, id, &mut case)
            .map_err(|error| StopReason::ModelError(walk.build_error(&error, &case)))?;
        let mut cursor = ScriptCursor::new(script);
        cursor.keeps_values = keeps_values;
        // The machine executes the next step before a reply is compared. A divergence in that step
        // does not count if the reply is wrong.
        let mut conforming_step_count = 0;
        let mut session_result =
            run_session(walk, &mut case, adapter, max_steps, &mut |walk, system, case| {
                cursor.advance(walk, system, &mut case.test)?;
                conforming_step_count += usize::from(!cursor.has_diverged);
                Ok(())
            })?;
        if let Some(failure) = &mut session_result.failure
            && cursor.has_rejected_value
        {
            // The error is in the saved test and not in the model, so the campaign continues.
            failure.model_error = None;
        }
        Ok(TestResult {
            has_diverged: conforming_step_count < case.test.len(),
            ..TestResult::from_session(case, session_result, start_time)
        })
    }

    fn run_random(&mut self, id: u64, adapter: &mut dyn Adapter) -> Result<TestResult, StopReason> {
        let (walk, mut case, start_time) = (&mut self.walk, Case::default(), Instant::now());
        walk.start_test(id, &mut case)
            .map_err(|error| StopReason::ModelError(walk.build_error(&error, &case)))?;
        let session_result =
            run_session(walk, &mut case, adapter, usize::MAX, &mut |walk, system, case| {
                walk.advance(system, case, case.test.len() + 1)
            })?;
        Ok(TestResult::from_session(case, session_result, start_time))
    }
}
