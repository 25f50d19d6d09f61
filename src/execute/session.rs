//! The message exchange with an adapter for one test.
//!
//! The machine executes a step first, and the step is then sent. The reply is not compared until
//! the next message is due, because the steps in between, which have no event and no delay, add to
//! its expected results. A step that lists observed values is sent from a callback of the machine,
//! which blocks until the reply supplies them.

use super::failure::TestFailure;
use super::oracle::{MessageKind, TestOracle, find_postcondition_failure};
use super::protocol::{ProtocolMessage, Reply};
use super::results::ComparisonCounts;
use super::{Adapter, AdapterError, StopReason};
use crate::eval::{EvalResult, RuntimeError};
use crate::generate::{Case, RandomWalk};
use crate::interp::{Machine, Step, SystemUnderTest, Trace};
use crate::ir::*;
use std::time::Duration;

/// A callback that executes the next step of a test.
pub(super) type AdvanceFn<'a> =
    dyn FnMut(&mut RandomWalk, &mut dyn SystemUnderTest, &mut Case) -> EvalResult<()> + 'a;

struct Session<'a> {
    model: &'a Model,
    adapter: &'a mut dyn Adapter,
    oracle: TestOracle<'a>,
    /// The last reply, which is not yet compared.
    pending_reply: Reply,
    /// The number of steps that the machine has completed.
    completed_step_count: usize,
    /// The number of steps that have been sent or did not need to be sent.
    sent_step_count: usize,
    max_steps: usize,
    /// `None` while the test continues.
    end: Option<SessionEnd>,
    is_interrupted: bool,
}

pub(super) struct SessionResult {
    /// `None` if the test passed, or stopped at the step limit.
    pub failure: Option<Box<TestFailure>>,
    pub compared: ComparisonCounts,
    pub is_interrupted: bool,
}

enum SessionEnd {
    /// The second field is the number of steps that belong to the test.
    Failure(Box<TestFailure>, usize),
    StepLimit,
    Stopped(StopReason),
}

/// Runs the test that `walk` has just begun. If a step after the first `max_steps` would have to be
/// sent, the test stops there without a failure.
pub(super) fn run_session(
    walk: &mut RandomWalk,
    case: &mut Case,
    adapter: &mut dyn Adapter,
    max_steps: usize,
    advance: &mut AdvanceFn,
) -> Result<SessionResult, StopReason> {
    let model = walk.machine.model();
    let mut session = Session {
        model,
        adapter,
        oracle: TestOracle::new(model),
        pending_reply: Reply::default(),
        completed_step_count: 0,
        sent_step_count: 0,
        max_steps,
        end: None,
        is_interrupted: false,
    };
    session.send_start(&walk.machine, case);
    // Even a test that fails at `start` executes one step, to which the failure is attributed.
    loop {
        let step_result = advance(walk, &mut session, case)
            .and_then(|()| session.process_last_step(&mut walk.machine, &case.test));
        if let Err(error) = step_result {
            session.handle_model_error(walk, &error, case);
        }
        if session.end.is_some() || walk.machine.has_ended() {
            return session.finish(&mut case.test);
        }
    }
}

impl SystemUnderTest for Session<'_> {
    /// Returns `None` once the session has ended, so that placeholders complete the recorded step.
    fn observe(
        &mut self,
        step: Step,
        requested_variables: &[VariableId],
    ) -> EvalResult<Option<Vec<Value>>> {
        self.send_step(step);
        if self.end.is_some() {
            return Ok(None);
        }
        let values = self.oracle.read_observed_values(&self.pending_reply, requested_variables);
        Ok(self.record_failure(values, self.sent_step_count))
    }

    fn checks_expectations(&self) -> bool {
        true
    }
}

impl Session<'_> {
    fn send_start(&mut self, machine: &Machine, case: &Case) {
        self.oracle.set_expected_states(machine);
        let message = ProtocolMessage::Start { test_id: case.id, root: case.test.root(), machine };
        self.exchange_message(message, Duration::ZERO);
    }

    /// Sends the step that `machine` has just executed, if necessary, and passes it to the oracle.
    /// At the end of the test, also checks the pending reply and the postconditions.
    fn process_last_step(&mut self, machine: &mut Machine, test: &Trace) -> EvalResult<()> {
        let Some(step) = test.last() else {
            return Ok(());
        };
        if self.sent_step_count < test.len() && step.is_sent(self.model) {
            self.send_step(step);
        }
        (self.completed_step_count, self.sent_step_count) = (test.len(), test.len());
        if self.end.is_none() {
            let oracle_result =
                self.oracle.record_step(machine, test.root(), step, self.completed_step_count);
            self.record_failure(oracle_result, self.completed_step_count);
        }
        if machine.has_ended() && self.check_pending_reply() {
            let ensures =
                self.model[test.root()].use_case.iter().flat_map(|use_case| &use_case.ensures);
            let conditions = ensures.filter(|ensures| ensures.condition.is_some());
            self.oracle.count_conditions(conditions.count());
            if let Some(failure) =
                find_postcondition_failure(machine, test.root(), self.completed_step_count)?
            {
                self.end = Some(SessionEnd::Failure(failure, self.completed_step_count));
            }
        }
        Ok(())
    }

    fn send_step(&mut self, step: Step) {
        if !self.check_pending_reply() {
            return;
        }
        if self.completed_step_count >= self.max_steps {
            self.end = Some(SessionEnd::StepLimit);
            return;
        }
        self.sent_step_count = self.completed_step_count + 1;
        self.oracle.begin_reply(MessageKind::Step(step.transition), self.sent_step_count);
        let wait = Duration::from_micros(step.wait().unwrap_or(0).unsigned_abs());
        self.exchange_message(ProtocolMessage::Step(self.model, step), wait);
    }

    /// Compares the pending reply with the expected results. Returns `true` if the test continues.
    fn check_pending_reply(&mut self) -> bool {
        if self.end.is_some() {
            return false;
        }
        let comparison = self.oracle.compare_reply(&self.pending_reply);
        self.record_failure(comparison, self.completed_step_count).is_some()
    }

    fn exchange_message(&mut self, message: ProtocolMessage, wait: Duration) {
        match self.send_message(message, wait) {
            Ok(reply) => {
                self.record_failure(self.oracle.check_reply_status(&reply), self.sent_step_count);
                self.pending_reply = reply;
            }
            Err(error) => self.handle_adapter_error(error),
        }
    }

    fn send_message(
        &mut self,
        message: ProtocolMessage,
        wait: Duration,
    ) -> Result<Reply, AdapterError> {
        let line = serde_json::to_string(&message)
            .map_err(|error| AdapterError::InvalidReply(error.to_string()))?;
        Reply::parse(self.adapter.exchange(&line, wait)?)
            .map_err(|error| self.adapter.diagnose_invalid_reply(error))
    }

    fn handle_adapter_error(&mut self, error: AdapterError) {
        self.adapter.restart();
        self.is_interrupted |= error == AdapterError::Interrupted;
        if self.is_interrupted && self.end.is_some() {
            return;
        }
        self.end = Some(match error {
            AdapterError::SpawnFailed(reason) => {
                SessionEnd::Stopped(StopReason::SpawnFailed(reason))
            }
            _ => {
                SessionEnd::Failure(self.oracle.build_adapter_failure(error), self.sent_step_count)
            }
        });
    }

    /// Returns the value of `oracle_result`, or ends the session with its failure after
    /// `step_count` steps.
    fn record_failure<T>(
        &mut self,
        oracle_result: Result<T, Box<TestFailure>>,
        step_count: usize,
    ) -> Option<T> {
        oracle_result
            .map_err(|failure| self.end = Some(SessionEnd::Failure(failure, step_count)))
            .ok()
    }

    /// Ends the session with a runtime error of the model, unless the session had already ended or
    /// the pending reply is wrong regardless of the model's next step.
    fn handle_model_error(&mut self, walk: &RandomWalk, error: &RuntimeError, case: &Case) {
        if self.sent_step_count == self.completed_step_count
            && self.oracle.are_expectations_final(case.test.root())
        {
            self.check_pending_reply();
        }
        if self.end.is_none() {
            let failure = TestFailure::from_model_error(
                walk.build_error(error, case),
                self.completed_step_count,
            );
            self.end = Some(SessionEnd::Failure(Box::new(failure), self.completed_step_count));
        }
    }

    fn finish(mut self, test: &mut Trace) -> Result<SessionResult, StopReason> {
        if self.end.is_none() {
            self.oracle.begin_reply(MessageKind::End, self.completed_step_count);
            self.exchange_message(ProtocolMessage::End, Duration::ZERO);
            self.check_pending_reply();
        } else if self.is_connected()
            && self.send_message(ProtocolMessage::End, Duration::ZERO).is_err()
        {
            // The verdict is unchanged: `end` was sent only so that the adapter can clean up.
            self.adapter.restart();
        }
        if self.is_connected()
            && let Err(error) = self.adapter.finish_test(self.end.is_none())
        {
            self.handle_adapter_error(error);
        }
        let failure = match self.end {
            None | Some(SessionEnd::StepLimit) => None,
            Some(SessionEnd::Stopped(stop_reason)) => return Err(stop_reason),
            Some(SessionEnd::Failure(mut failure, step_count)) => {
                // A step that the model could not complete cannot be replayed.
                test.truncate(step_count.max(usize::from(failure.model_error.is_none())));
                failure.step_number = failure.step_number.min(test.len()).max(1);
                Some(failure)
            }
        };
        Ok(SessionResult {
            failure,
            compared: self.oracle.compared,
            is_interrupted: self.is_interrupted,
        })
    }

    fn is_connected(&self) -> bool {
        match &self.end {
            _ if self.is_interrupted => false,
            Some(SessionEnd::Failure(failure, _)) => !failure.kind.is_adapter_error(),
            Some(SessionEnd::Stopped(_)) => false,
            Some(SessionEnd::StepLimit) | None => true,
        }
    }
}
