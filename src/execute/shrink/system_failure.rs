//! Shrinks the failures of a campaign by running variants of a test against the system.
//!
//! A failure is *flaky* if its test fails in some runs on a new adapter process and passes in
//! others. Each candidate is then run until it fails, or until so many runs have passed that it is
//! unlikely to have the failure.

use super::shrinker::{ShrinkResult, ShrinkStop, ShrinkTarget, Shrinker};
use crate::execute::adaptive_replay::{ReplayScript, ScriptStep};
use crate::execute::report::{Counterexample, FailureRate, Report, ShrinkEnd, ShrinkOutcome};
use crate::execute::results::Verdict;
use crate::execute::runner::TestRunner;
use crate::execute::{Adapter, FailureKind, StopReason};
use crate::generate::{Generator, Request};
use crate::ir::*;
use std::time::{Duration, Instant};

struct SystemTarget<'a, 'g> {
    model: &'g Model,
    runner: &'a mut TestRunner<'g>,
    adapter: &'a mut dyn Adapter,
    /// The smallest failing test so far.
    best: Counterexample,
    /// The number of times that a candidate is run before it counts as passing.
    attempt_count: u32,
    rerun_count: usize,
    start_time: Instant,
    time_limit: Duration,
}

/// The maximum number of reruns for one failure group.
const MAX_RERUNS: usize = 5000;
/// The maximum number of runs that try to reproduce a failure. They miss one that occurs in 15% of
/// the runs with a probability of 1%.
const MAX_CONFIRMATION_RUNS: u32 = 30;
/// The number of runs of a shrunk test that must all fail if the failure is not flaky.
const STABILITY_RUNS: u32 = 8;
/// The number of runs from which the rate of a flaky failure is estimated.
const RATE_RUNS: u32 = 40;
/// The accepted probability that a candidate with the estimated failure rate passes all attempts.
const MISS_PROBABILITY: f64 = 0.002;
/// The maximum number of runs of one candidate for a flaky failure.
const MAX_ATTEMPTS: f64 = 60.0;
/// The fraction of the time limit that candidates may use. The rest is for confirming the result.
const SEARCH_TIME_FRACTION: f64 = 0.9;

impl Report {
    /// Returns `true` if a test has failed, and the adapter can be expected to run more tests.
    pub fn can_shrink(&self) -> bool {
        self.verdict_count(Verdict::Fail) > 0
            && matches!(
                self.stop_reason,
                None | Some(StopReason::ModelError(_) | StopReason::FailFast)
            )
    }

    /// Shrinks the example of each failure group, within about `time_limit` in total. Reruns do not
    /// change the report's counts.
    pub fn shrink<'g>(
        &mut self,
        generator: &'g Generator<'g>,
        request: &Request,
        adapter: &mut dyn Adapter,
        time_limit: Duration,
    ) {
        let (mut runner, start_time) = (TestRunner::new(generator, request), Instant::now());
        let groups = self.groups.iter_mut();
        let failed_groups: Vec<_> =
            groups.filter(|group| group.example.failure.verdict == Verdict::Fail).collect();
        for (remaining_group_count, group) in
            (1..=failed_groups.len() as u32).rev().zip(failed_groups)
        {
            let remaining_time = time_limit.saturating_sub(start_time.elapsed());
            if remaining_time.is_zero() {
                break;
            }
            let target = SystemTarget {
                model: generator.model,
                runner: &mut runner,
                adapter,
                best: group.example.clone(),
                attempt_count: 1,
                rerun_count: 0,
                start_time: Instant::now(),
                time_limit: remaining_time / remaining_group_count,
            };
            let script = ReplayScript::from_trace(generator.model, &group.example.case.test);
            match Shrinker::new(generator.create_machine(), script, target).shrink_failure() {
                Ok(outcome) => group.shrink_outcome = outcome,
                Err(_) => return self.stop_reason = Some(StopReason::Interrupted),
            }
        }
    }
}

impl Shrinker<'_, SystemTarget<'_, '_>> {
    /// Returns an error only if shrinking is interrupted.
    fn shrink_failure(&mut self) -> ShrinkResult<ShrinkOutcome> {
        let original_rate =
            self.measure_rate(MAX_CONFIRMATION_RUNS, |rate| rate.failure_count > 0)?;
        if original_rate.failure_count == 0 {
            return Ok(ShrinkOutcome::NotReproduced { rerun_count: self.target.rerun_count });
        }
        let (original, mut rate) = (self.target.best.clone(), original_rate);
        let mut end = ShrinkEnd::LocalMinimum;
        if !rate.is_flaky() {
            end = self.minimize_within_budget()?;
            rate = self.measure_rate(STABILITY_RUNS, |rate| rate.failure_count < rate.run_count)?;
        }
        if rate.failure_count < rate.run_count {
            rate = rate.add(self.measure_rate(RATE_RUNS / 2, |_| false)?);
        }
        if rate.is_flaky() {
            let length = self.steps.len();
            self.target.attempt_count = compute_attempt_count(rate);
            self.tried_scripts.clear();
            end = self.minimize_within_budget()?;
            let final_rate = self.measure_rate(RATE_RUNS, |_| false)?;
            rate = if self.steps.len() == length && final_rate.failure_count == 0 {
                rate.add(final_rate)
            } else {
                final_rate
            };
        }
        if rate.failure_count == 0 {
            (self.target.best, rate, end) = (original, original_rate, ShrinkEnd::NotConfirmed);
        }
        Ok(ShrinkOutcome::Shrunk {
            counterexample: Box::new(self.target.best.clone()),
            rerun_count: self.target.rerun_count,
            end,
            flaky_rate: Some(rate).filter(|rate| rate.is_flaky()),
        })
    }

    fn minimize_within_budget(&mut self) -> ShrinkResult<ShrinkEnd> {
        match self.minimize() {
            Ok(()) => Ok(ShrinkEnd::LocalMinimum),
            Err(ShrinkStop::BudgetExhausted) => Ok(ShrinkEnd::LimitReached),
            Err(interrupted) => Err(interrupted),
        }
    }

    /// Runs the smallest failing test at least once and up to `max_runs` times, until `is_decided`
    /// or the time limit. Each run has a new adapter process, since a test may fail only because of
    /// the state that earlier ones left in the system.
    fn measure_rate(
        &mut self,
        max_runs: u32,
        is_decided: fn(FailureRate) -> bool,
    ) -> ShrinkResult<FailureRate> {
        let mut rate = FailureRate::default();
        self.target.attempt_count = 1;
        loop {
            self.target.adapter.restart();
            self.target.adapter.take_late_crash();
            rate.failure_count += u32::from(self.rerun_current()?);
            rate.run_count += 1;
            let has_time = self.target.start_time.elapsed() < self.target.time_limit;
            if rate.run_count == max_runs || is_decided(rate) || !has_time {
                return Ok(rate);
            }
        }
    }
}

/// Returns the number of attempts that miss a failure of `rate` with [`MISS_PROBABILITY`], up to
/// [`MAX_ATTEMPTS`]. `rate` is capped at 30%, since a shorter test may fail less often.
fn compute_attempt_count(rate: FailureRate) -> u32 {
    let probability = (f64::from(rate.failure_count) / f64::from(rate.run_count)).min(0.3);
    (libm::log(MISS_PROBABILITY) / libm::log1p(-probability)).ceil().min(MAX_ATTEMPTS) as u32
}

impl ShrinkTarget for SystemTarget<'_, '_> {
    fn reproduce(
        &mut self,
        script: &ReplayScript,
        max_steps: usize,
    ) -> ShrinkResult<Option<Vec<ScriptStep>>> {
        let attempt_count = if self.may_reproduce(script) { self.attempt_count } else { 0 };
        for attempt in 0..attempt_count {
            if attempt > 0 && !self.has_budget(0) {
                return Err(ShrinkStop::BudgetExhausted);
            }
            let counterexample = self.run_once(script, max_steps)?.filter(|counterexample| {
                self.is_same_failure(counterexample) && counterexample.case.test.len() <= max_steps
            });
            if let Some(counterexample) = counterexample {
                self.best = counterexample;
                return Ok(Some(ReplayScript::from_trace(self.model, &self.best.case.test).steps));
            }
        }
        Ok(None)
    }

    fn has_budget(&self, _: u64) -> bool {
        self.rerun_count < MAX_RERUNS
            && self.start_time.elapsed() < self.time_limit.mul_f64(SEARCH_TIME_FRACTION)
    }

    fn find_failing_state(&self) -> Option<StateId> {
        find_entered_state(self.model, &self.best)
    }
}

impl SystemTarget<'_, '_> {
    /// Returns `false` if the failure is a wrong reply to an event that `script` does not send, and
    /// `script` does not enter the failing state either. Always returns `true` for a failure at a
    /// step that ends the test, and for a `within` failure.
    fn may_reproduce(&self, script: &ReplayScript) -> bool {
        let (model, Counterexample { case, failure }) = (self.model, &self.best);
        let get_event = |transition: TransitionId| model[model[transition].choice].event;
        let transitions = case.test.transitions();
        let failed_event = transitions.get(failure.step_number - 1).copied().and_then(get_event);
        let has_ended = transitions.last().is_some_and(|&last| model.is_final(model[last].target));
        let failing_state = self.find_failing_state();
        let may_fail = |ScriptStep { spec, .. }: &ScriptStep| {
            get_event(spec.transition) == failed_event
                || Some(model[spec.transition].target) == failing_state
        };
        failed_event.is_none()
            || failure.step_number == transitions.len() && has_ended
            || failure.kind == FailureKind::Within
            || script.steps.iter().any(may_fail)
    }

    /// Returns `true` if `other` has the signature of the best failure, or has its error text
    /// on another event into the same state.
    fn is_same_failure(&self, other: &Counterexample) -> bool {
        other.failure.has_same_signature(&self.best.failure)
            || other.failure.has_same_error_text(&self.best.failure)
                && self.find_failing_state().is_some()
                && self.find_failing_state() == find_entered_state(self.model, other)
    }

    fn run_once(
        &mut self,
        script: &ReplayScript,
        max_steps: usize,
    ) -> ShrinkResult<Option<Counterexample>> {
        self.rerun_count += 1;
        match self.runner.run_script(script, self.best.case.id, max_steps, self.adapter) {
            Ok(result) if result.is_interrupted => Err(ShrinkStop::Interrupted),
            Ok(mut result) => {
                if self.best.failure.kind == FailureKind::Teardown {
                    self.adapter.restart();
                    result.record_late_crash(self.adapter.take_late_crash());
                }
                Ok(Counterexample::from_result(result))
            }
            Err(_) => Ok(None),
        }
    }
}

/// Returns the target of the failed step, unless that step is a self-loop or ends the test.
fn find_entered_state(model: &Model, counterexample: &Counterexample) -> Option<StateId> {
    let step = counterexample.case.test.step(counterexample.failure.step_number - 1)?;
    Some(model[step.transition].target)
        .filter(|&target| target != step.source_state(model) && !model.is_final(target))
}
