//! The test oracle: compares each reply of the system with the model's expected results.

use super::AdapterError;
use super::failure::{FailureKind, FormattedValue, TestFailure};
use super::protocol::{Reply, truncate_for_message};
use super::results::{ComparisonCounts, Verdict};
use crate::diagnostic::options::RESUME_OPTION;
use crate::eval::EvalResult;
use crate::interp::{Machine, Step, StepDetail};
use crate::ir::*;
use crate::source::Span;
use crate::text::normalize_name;
use serde_json::{Value as Json, json};

/// The kind of message that a reply answers.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum MessageKind {
    Start,
    Step(TransitionId),
    End,
}

/// The expected results for one reply. They accumulate over the steps that are not sent to the
/// system.
pub(super) struct TestOracle<'m> {
    model: &'m Model,
    message_kind: MessageKind,
    /// The 1-based number of the step to which a wrong reply is attributed.
    step_number: usize,
    /// The last value assigned to each output, and the transition that assigned it.
    expected_outputs: Vec<(VariableId, Value, TransitionId)>,
    expected_states: Vec<StateId>,
    /// Whether the system has reported an observed value. Until then, a condition checks only the
    /// model.
    has_observed: bool,
    pub compared: ComparisonCounts,
}

type OracleResult<T = ()> = Result<T, Box<TestFailure>>;

impl<'m> TestOracle<'m> {
    pub fn new(model: &'m Model) -> TestOracle<'m> {
        TestOracle {
            model,
            message_kind: MessageKind::Start,
            step_number: 1,
            expected_outputs: Vec::new(),
            expected_states: Vec::new(),
            has_observed: false,
            compared: ComparisonCounts::default(),
        }
    }

    /// Starts collecting the expected results for the reply to a new message.
    pub fn begin_reply(&mut self, message_kind: MessageKind, step_number: usize) {
        (self.message_kind, self.step_number) = (message_kind, step_number.max(1));
        self.expected_outputs.clear();
    }

    pub fn set_expected_states(&mut self, machine: &Machine) {
        self.expected_states.clear();
        self.expected_states.extend(machine.states());
    }

    /// Records the expected results of `step`, which `machine` has just executed as step
    /// `step_number` of a test from `root`. Checks `expect` and `within`, which need no reply.
    pub fn record_step(
        &mut self,
        machine: &Machine,
        root: RootId,
        step: Step,
        step_number: usize,
    ) -> OracleResult {
        let model = self.model;
        let is_nondeterministic_end = || {
            let choice = &model[model[step.transition].choice];
            !step.is_sent(model)
                && is_nondeterministic_choice(model, choice, step.source_state(model))
        };
        if machine.has_ended() && is_nondeterministic_end() {
            self.expected_states.push(machine.state())
        } else {
            self.set_expected_states(machine)
        }
        for detail in step.details {
            if matches!(detail, StepDetail::Expect(..)) {
                self.count_conditions(1);
            }
            match detail {
                StepDetail::Observed(..) => self.has_observed = true,
                StepDetail::Output(output, value) => {
                    self.expect_output(*output, value, step.transition)
                }
                StepDetail::Expect(id, false) => {
                    return Err(self.build_expect_failure(
                        machine,
                        &self.model[*id],
                        step,
                        step_number,
                    ));
                }
                _ => {}
            }
        }
        match &self.model[root].use_case {
            Some(use_case) => check_time_limit(use_case, machine.now(), step_number),
            None => Ok(()),
        }
    }

    /// Adds evaluated `expect` or `ensures` conditions to `compared`, unless the system has not yet
    /// reported an observed value.
    pub fn count_conditions(&mut self, condition_count: usize) {
        if self.has_observed {
            self.compared.values += condition_count as u64;
        }
    }

    /// Returns `true` if no further step can change the expected results for the current reply:
    /// every possible next step is either sent to the system or ends the test nondeterministically.
    pub fn are_expectations_final(&self, root: RootId) -> bool {
        let (model, end) = (self.model, self.model[self.model[root].instance].end);
        let keeps_expectations = |choice: &Choice, source_state| {
            let is_wait = |stimulus: &Stimulus| matches!(stimulus, Stimulus::Wait(_));
            let ends_test = || choice.transitions.iter().all(|id| Some(model[id].target) == end);
            choice.event.is_some()
                || choice.stimuli().iter().any(is_wait)
                || ends_test() && is_nondeterministic_choice(model, choice, source_state)
        };
        self.expected_states.iter().all(|&state| {
            let state_choices = model.choices_of(state).iter().map(|&id| &model[id]);
            let asynchronous = model.choices.iter().filter(|choice| choice.is_asynchronous());
            state_choices.chain(asynchronous).all(|choice| keeps_expectations(choice, state))
        })
    }

    /// Returns a failure if `reply` has an `error` or an `abort` key.
    pub fn check_reply_status(&self, reply: &Reply) -> OracleResult {
        let (kind, title_prefix, reason) = match (&reply.error, &reply.abort) {
            (Some(reason), _) => (FailureKind::Error, "the system reports an error", reason),
            (_, Some(reason)) => (FailureKind::Abort, "the adapter aborts the test", reason),
            _ => return Ok(()),
        };
        let mut failure = self.build_failure(kind, &format!("{title_prefix} on"));
        failure.detail = Some(
            reason
                .as_str()
                .map_or_else(|| truncate_for_message(&reason.to_string()), truncate_for_message),
        );
        Err(failure)
    }

    pub fn read_observed_values(
        &self,
        reply: &Reply,
        requested_variables: &[VariableId],
    ) -> OracleResult<Vec<Value>> {
        let read_value =
            |&id: &VariableId| self.read_value(FailureKind::Observed, &self.model[id], reply);
        requested_variables.iter().map(read_value).collect()
    }

    pub fn compare_reply(&mut self, reply: &Reply) -> OracleResult {
        for (id, expected, transition) in &self.expected_outputs {
            self.compared.values += 1;
            self.compare_output(&self.model[*id], expected, reply).map_err(|mut failure| {
                failure.label = Some((self.model[*transition].span, "expected after this"));
                failure.expected = Some(format_expected_output(&self.model[*id], expected));
                failure
            })?;
        }
        self.compared.states += u64::from(reply.state.is_some());
        match &reply.state {
            Some(state) if !self.matches_expected_state(state) => {
                Err(self.build_state_failure(state, reply))
            }
            _ => Ok(()),
        }
    }

    /// Converts an adapter error into a test failure. A crash or timeout during a test may be
    /// caused by the system, so its verdict is `Fail`: excluding the test would overestimate the
    /// reliability. A protocol violation, an interruption and any error in the reply to `start` are
    /// inconclusive.
    pub fn build_adapter_failure(&self, error: AdapterError) -> Box<TestFailure> {
        let (kind, title_prefix, detail) = match error {
            AdapterError::Exited(exit_description) => {
                (FailureKind::Crash, "the adapter stops without replying to", exit_description)
            }
            AdapterError::Timeout(timeout) => (
                FailureKind::Timeout,
                "the adapter does not reply in time to",
                format!("timed out after {timeout:?}"),
            ),
            AdapterError::InvalidReply(reason) | AdapterError::SpawnFailed(reason) => {
                (FailureKind::Protocol, "the adapter violates the protocol in its reply to", reason)
            }
            AdapterError::Interrupted => (
                FailureKind::Abort,
                "the campaign is interrupted before the reply to",
                format!("`{RESUME_OPTION}` runs this test again"),
            ),
        };
        let mut failure = self.build_failure(kind, title_prefix);
        failure.detail = Some(detail);
        if self.message_kind == MessageKind::Start {
            failure.verdict = Verdict::Inconclusive;
        }
        failure
    }

    /// Sets the expected value of `output`. A reply has one value per name, so outputs of different
    /// sub-models that share a name share an entry.
    fn expect_output(&mut self, output: VariableId, value: &Value, transition: TransitionId) {
        let (model, expected) = (self.model, (output, value.clone(), transition));
        let mut entries = self.expected_outputs.iter_mut();
        match entries.find(|(other, ..)| model[*other].name == model[output].name) {
            Some((_, previous_value, _)) if previous_value == value => {}
            Some(entry) => *entry = expected,
            None => self.expected_outputs.push(expected),
        }
    }

    fn compare_output(&self, output: &Variable, expected: &Value, reply: &Reply) -> OracleResult {
        let actual = self.read_value(FailureKind::Output, output, reply)?;
        if expected.equals_within_tolerance(&actual, output.tolerance.as_ref()) {
            return Ok(());
        }
        let title_prefix = format!("`{}` is wrong in", output.name);
        let mut failure = self.build_reply_failure(FailureKind::Output, &title_prefix, reply);
        failure.actual = Some(format_value(actual.display(&output.ty)));
        Err(failure)
    }

    fn read_value(
        &self,
        kind: FailureKind,
        variable: &Variable,
        reply: &Reply,
    ) -> OracleResult<Value> {
        let (key, values) = match kind {
            FailureKind::Observed => ("observed", &reply.observed),
            _ => ("outputs", &reply.outputs),
        };
        let Variable { name, ty, .. } = variable;
        // An observed value may also be under `outputs`, so that an adapter need not know which
        // values the model only observes.
        let Some(json) = find_member(values, name).or_else(|| find_member(&reply.outputs, name))
        else {
            let title_prefix = format!("`{name}` is missing from the `{key}` of");
            return Err(self.build_reply_failure(kind, &title_prefix, reply));
        };
        Value::from_json(json, ty).ok_or_else(|| {
            let title_prefix = format!("`{name}` is not of type `{ty}` in");
            let mut failure = self.build_reply_failure(kind, &title_prefix, reply);
            failure.actual = Some(format_json(json));
            failure
        })
    }

    /// Returns `true` if `reported` names an expected state. An array names states of an
    /// AND-state's regions, and each of them must match.
    fn matches_expected_state(&self, reported: &Json) -> bool {
        match reported {
            Json::String(name) => {
                let name = normalize_name(name);
                self.expected_states.iter().any(|&id| matches_state_name(self.model, id, &name))
            }
            Json::Array(names) => {
                !names.is_empty() && names.iter().all(|name| self.matches_expected_state(name))
            }
            _ => false,
        }
    }

    fn build_state_failure(&self, reported: &Json, reply: &Reply) -> Box<TestFailure> {
        let model = self.model;
        let innermost =
            self.expected_states.iter().filter(|&&state| model[state].and_state.is_none());
        let names: Vec<String> = innermost.map(|&state| model.state_name(state)).collect();
        let mut failure =
            self.build_reply_failure(FailureKind::State, "the state is wrong in", reply);
        failure.expected = Some(format_json(&match &names[..] {
            [name] => json!(name),
            _ => json!(names),
        }));
        failure.actual = Some(format_json(reported));
        failure
    }

    fn build_expect_failure(
        &self,
        machine: &Machine,
        expectation: &Expectation,
        step: Step,
        step_number: usize,
    ) -> Box<TestFailure> {
        let title = format!("`expect {}` is false", expectation.text);
        let mut failure =
            build_condition_failure(FailureKind::Expect, step_number, title, expectation.span);
        let observed = step.observed(machine.model());
        let values: Vec<String> = observed
            .map(|(name, value)| format!("{name} = {}", value.to_truncated_string()))
            .collect();
        failure.detail =
            (!values.is_empty()).then(|| format!("the system reported {}", values.join(", ")));
        failure
    }

    fn build_reply_failure(
        &self,
        kind: FailureKind,
        title_prefix: &str,
        reply: &Reply,
    ) -> Box<TestFailure> {
        let mut failure = self.build_failure(kind, &format!("{title_prefix} the reply to"));
        failure.reply = Some(truncate_for_message(&reply.line));
        failure
    }

    /// Builds a failure whose title is `title_prefix` followed by the name of the current message.
    fn build_failure(&self, kind: FailureKind, title_prefix: &str) -> Box<TestFailure> {
        let model = self.model;
        let (message, span) = match self.message_kind {
            MessageKind::Start => ("the `start` message".to_owned(), None),
            MessageKind::End => ("the `end` message".to_owned(), None),
            MessageKind::Step(id) => {
                let name = match model.event_name(model[id].choice) {
                    Some(event) => format!("`{event}`"),
                    None => format!("the wait in `{}`", model.transition_name(id)),
                };
                (name, Some(model[id].span))
            }
        };
        let mut failure =
            TestFailure::new(kind, self.step_number, format!("{title_prefix} {message}"));
        failure.label = span.map(|span| (span, "in this step"));
        Box::new(failure)
    }
}

/// Returns `true` if the system cannot predict that `choice` is taken, as with `* -> End @ 1%`.
fn is_nondeterministic_choice(model: &Model, choice: &Choice, source_state: StateId) -> bool {
    let is_probabilistic = choice.pool == Pool::Ordinary
        && model.choices_of(source_state).len() > 1
        && !model.is_decision(source_state);
    choice.is_asynchronous() || is_probabilistic
}

/// Returns a failure for the first `ensures` that is false at the end of a test of `step_count`
/// steps.
pub(super) fn find_postcondition_failure(
    machine: &mut Machine,
    root: RootId,
    step_count: usize,
) -> EvalResult<Option<Box<TestFailure>>> {
    Ok(machine.find_violated_postconditions(root)?.first().map(|violated| {
        let title = format!("`ensures {}` is false at the end", violated.text);
        build_condition_failure(FailureKind::Ensures, step_count, title, violated.span)
    }))
}

fn check_time_limit(use_case: &UseCase, now: i64, step_number: usize) -> OracleResult {
    let Some(time_limit) = use_case.within.filter(|&time_limit| now > time_limit) else {
        return Ok(());
    };
    let title = format!("`{}` does not end `within` its time", use_case.name);
    let mut failure = TestFailure::new(FailureKind::Within, step_number, title);
    let format_time = |micros| format_value(Value::Duration(micros).display(&Type::Duration));
    let mut expected = format_time(time_limit);
    expected.text.insert_str(0, "at most ");
    (failure.expected, failure.actual) = (Some(expected), Some(format_time(now)));
    failure.label = Some((use_case.span, "this use case"));
    Err(Box::new(failure))
}

fn build_condition_failure(
    kind: FailureKind,
    step_number: usize,
    title: String,
    span: Span,
) -> Box<TestFailure> {
    let mut failure = TestFailure::new(kind, step_number, title);
    failure.label = Some((span, "this is false"));
    Box::new(failure)
}

/// Returns `true` if `name` is the qualified name of `state`, a suffix of it, or such a name of an
/// enclosing state.
fn matches_state_name(model: &Model, state: StateId, name: &str) -> bool {
    let path = &model[model[state].instance].path;
    let segments = || path.iter().chain([&model[state].name]);
    (0..=path.len()).any(|first_segment| {
        let mut suffix = Some(name);
        segments().skip(first_segment).any(|segment| {
            let remainder = suffix.and_then(|suffix| suffix.strip_prefix(segment.as_str()));
            suffix = remainder.and_then(|remainder| remainder.strip_prefix('.'));
            remainder == Some("")
        })
    })
}

fn format_expected_output(output: &Variable, value: &Value) -> FormattedValue {
    let mut expected = format_value(value.display(&output.ty));
    if let Some(tolerance) = &output.tolerance {
        expected.text += &format!(" within {}", tolerance.display(&Type::Unknown));
    }
    expected
}

fn format_value(value: ValueDisplay) -> FormattedValue {
    FormattedValue { json: json!(value), text: truncate_for_message(&value.to_string()) }
}

fn format_json(json: &Json) -> FormattedValue {
    FormattedValue { json: json.clone(), text: truncate_for_message(&json.to_string()) }
}
