//! Runs the model or a mutant as the system under test, by an on-the-fly subset construction.
//!
//! The system takes a message by any transition that could have sent it. It then takes silent
//! steps, and may stop wherever it can wait for a message. It replies with the outputs that these
//! steps assign. It never refuses a message for its delay or for an extra input alone.

use super::exchange::{Exchange, Message, StepMessage, is_sent};
use super::mutant::{Change, MutantId, SiteId};
use super::mutant_set::MutantSet;
use super::outcomes::{DecisionStack, RecordedObservations, SystemDecisions};
use super::schema::LOGGING_SELECTOR;
use crate::eval::compute_value_size;
use crate::explore::StateKey;
use crate::interp::{Configuration, Machine, Move, Step, StepDetail, Trace};
use crate::ir::*;
use crate::source::Span;
use rustc_hash::FxHashSet;
use std::hash::Hash;
use std::rc::Rc;

/// The limits on the steps that are tried for one message, and on the size of a state set.
const MAX_STEPS_PER_MESSAGE: usize = 20_000;
const MAX_CONFIGURATIONS: usize = 256;

/// The configurations in which a system can wait for the next message.
#[derive(Clone, Default)]
pub(super) struct StateSet {
    configurations: Rc<[Configuration]>,
    /// A hash that identifies the set.
    pub digest: u128,
}

#[derive(Clone)]
pub(super) enum Reply {
    /// Some run replies correctly, and leads to this state set.
    Correct(StateSet),
    /// Every run refuses the message, has a runtime error, never stops, or replies wrongly.
    Wrong,
    /// A limit was exceeded, or the reply depends on an observed value that the test does not have.
    Unknown,
}

/// A run that has taken the message, and may still take silent steps.
struct PendingRun {
    configuration: Configuration,
    /// Indexed like [`Exchange::expected_outputs`].
    are_outputs_correct: Vec<bool>,
}

/// How a step relates to the message.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Match {
    Refused,
    /// The step has another delay, or lacks an input. It is taken only if no step matches exactly.
    Approximate,
    Exact,
}

pub(super) struct SimulatedSystem<'a> {
    mutants: &'a MutantSet,
    machine: Machine<'a>,
    blank_configuration: Configuration,
    /// Whether the model has a delay without an event, which even an ended system replies to.
    has_waits: bool,
    /// Indexed by `ChoiceId`: whether the choice only ends the test, and so cannot change the reply
    /// of a run that can stop without it.
    is_plain_exit: Vec<bool>,
    selector: i64,
    redirects: Vec<(TransitionId, StateId)>,
    /// The sites that the model evaluated in its last reply, sorted. From the same state set, a
    /// mutant of any other site replies as the model does.
    pub reached_sites: Vec<SiteId>,
    /// Whether any run has failed in the last reply.
    pub has_failing_run: bool,
    /// The number of steps fired so far, plus a cost proportional to the size of actions and
    /// values.
    pub work: u64,
    step_count: usize,
    is_unknown: bool,
    moves: Vec<Move>,
    trace: Trace,
    key: StateKey,
}

impl<'a> SimulatedSystem<'a> {
    pub fn new(mutants: &'a MutantSet) -> Self {
        let model = mutants.system.model();
        let machine = Machine::new(&mutants.system, &model.default_profile);
        let has_waits =
            model.choices.iter().any(|choice| choice.event.is_none() && is_sent(choice));
        let has_hooks = model.all_hooks().next().is_some();
        let is_plain_exit = |choice: &Choice| {
            let is_plain = |id: TransitionId| {
                model[id].detail.is_none()
                    && mutants.schema.transition_sites[id.index()].is_none()
                    && model.is_final(model[id].target)
            };
            !has_waits
                && !has_hooks
                && model[choice.instance].region == RegionId(0)
                && choice.transitions.iter().all(is_plain)
        };
        SimulatedSystem {
            mutants,
            blank_configuration: machine.save_configuration(),
            machine,
            has_waits,
            is_plain_exit: model.choices.iter().map(is_plain_exit).collect(),
            selector: 0,
            redirects: Vec::new(),
            reached_sites: Vec::new(),
            has_failing_run: false,
            work: 0,
            step_count: 0,
            is_unknown: false,
            moves: Vec::new(),
            trace: Trace::default(),
            key: StateKey::default(),
        }
    }

    /// Returns the reply of the unchanged model, and sets `reached_sites`.
    pub fn run_model(&mut self, before: &StateSet, exchange: &Exchange) -> Reply {
        self.selector = LOGGING_SELECTOR;
        self.redirects.clear();
        self.reached_sites.clear();
        let reply = self.compute_reply(before, exchange);
        self.collect_logged_sites();
        self.reached_sites.sort_unstable();
        self.reached_sites.dedup();
        reply
    }

    pub fn run_mutant(&mut self, id: MutantId, before: &StateSet, exchange: &Exchange) -> Reply {
        let (model, schema) = (self.machine.model(), &self.mutants.schema);
        self.selector = id as i64 + 1;
        self.redirects.clear();
        if let Change::ReplaceTarget(index) = schema.mutants[id].change {
            for &transition in &schema.site_transitions[schema.mutants[id].site] {
                let instance = model[model[transition].choice].instance;
                self.redirects.push((transition, schema.possible_targets[instance.index()][index]));
            }
        }
        self.compute_reply(before, exchange)
    }

    fn compute_reply(&mut self, before: &StateSet, exchange: &Exchange) -> Reply {
        (self.has_failing_run, self.is_unknown, self.step_count) = (false, false, 0);
        let batch_count = self.machine.budget().batch_count();
        let mut runs = Vec::new();
        match &exchange.message {
            Message::Start(root) => {
                self.restore_configuration(&self.blank_configuration.clone());
                match self.machine.start(*root, &mut self.trace) {
                    Ok(()) => runs.push(self.save_idle_run(exchange)),
                    Err(_) => self.has_failing_run = true,
                }
            }
            Message::Step(message) => {
                for configuration in before.configurations.iter() {
                    self.take_message(configuration, message, exchange, &mut runs);
                }
            }
        }
        let reply = self.take_silent_steps(runs, exchange);
        self.work +=
            1 + self.step_count as u64 + (self.machine.budget().batch_count() - batch_count) / 4;
        if self.is_unknown { Reply::Unknown } else { reply }
    }

    /// Appends the runs that take `message` in the configuration `source`.
    fn take_message(
        &mut self,
        source: &Configuration,
        message: &StepMessage,
        exchange: &Exchange,
        runs: &mut Vec<PendingRun>,
    ) {
        let model = self.machine.model();
        self.restore_configuration(source);
        let has_ended = self.machine.has_ended();
        let moves = self.list_moves();
        let (first_run, mut best_match) = (runs.len(), Match::Refused);
        let is_candidate = |candidate: &&Move| {
            model[candidate.choice].event == message.event && is_sent(&model[candidate.choice])
        };
        for &candidate in moves.iter().filter(is_candidate) {
            let mut stack = DecisionStack::default();
            loop {
                let step_match = self.fire_move(source, candidate, Some(message), &mut stack);
                if let Some(step_match) = step_match.filter(|&found| found > Match::Refused) {
                    if step_match > best_match {
                        runs.truncate(first_run);
                        best_match = step_match;
                    }
                    if step_match == best_match && self.reports_observed_values(message) {
                        // An `expect` that the step does not evaluate allows any reply.
                        let is_free =
                            |(id, _): &(VariableId, Value)| model[*id].span == Span::DUMMY;
                        runs.push(self.save_run(
                            exchange.expected_outputs.iter().map(is_free).collect(),
                            exchange,
                        ));
                    }
                }
                if self.is_unknown || !stack.advance() {
                    break;
                }
            }
        }
        self.moves = moves;
        if message.event.is_none() && best_match < Match::Exact {
            self.restore_configuration(source);
            self.advance_clock(message.delay);
            runs.push(self.save_idle_run(exchange));
        }
        self.has_failing_run |= runs.len() == first_run && !has_ended;
    }

    /// Extends `runs` by silent steps. Returns the state set of the runs that can stop with the
    /// expected outputs, or [`Reply::Wrong`] if there is no such run.
    fn take_silent_steps(&mut self, mut runs: Vec<PendingRun>, exchange: &Exchange) -> Reply {
        let model = self.machine.model();
        let (mut configurations, mut digest) = (Vec::new(), 0_u128);
        let (mut visited, mut has_correct_run) = (FxHashSet::default(), false);
        while !self.is_unknown
            && let Some(run) = runs.pop()
        {
            self.key.clear();
            run.configuration.hash(&mut self.key);
            let run_digest = self.key.digest();
            if !visited.insert((run_digest, run.are_outputs_correct.clone())) {
                continue;
            }
            self.restore_configuration(&run.configuration);
            let has_ended = self.machine.has_ended();
            let moves = self.list_moves();
            let can_stop =
                moves.is_empty() || moves.iter().any(|other| is_sent(&model[other.choice]));
            let is_correct = !run.are_outputs_correct.contains(&false);
            for &silent in moves.iter().filter(|other| !is_sent(&model[other.choice])) {
                if can_stop && self.is_plain_exit[silent.choice.index()] {
                    continue;
                }
                let mut stack = DecisionStack::default();
                loop {
                    if self.fire_move(&run.configuration, silent, None, &mut stack).is_some() {
                        runs.push(self.save_run(run.are_outputs_correct.clone(), exchange));
                    }
                    if self.is_unknown || !stack.advance() {
                        break;
                    }
                }
            }
            self.moves = moves;
            self.has_failing_run |= can_stop && !is_correct;
            has_correct_run |= can_stop && is_correct;
            if can_stop && is_correct && (!has_ended || self.has_waits) {
                configurations.push(run.configuration);
                digest = digest.wrapping_add(run_digest);
                self.is_unknown |= configurations.len() > MAX_CONFIGURATIONS;
            }
        }
        if has_correct_run {
            Reply::Correct(StateSet { configurations: configurations.into(), digest })
        } else {
            Reply::Wrong
        }
    }

    /// Fires the current outcome of `selected` into `trace`, and returns how the step matches
    /// `message`. Returns `None` for a runtime error, or if no class contains an input of
    /// `message`.
    fn fire_move(
        &mut self,
        source: &Configuration,
        selected: Move,
        message: Option<&StepMessage>,
        stack: &mut DecisionStack,
    ) -> Option<Match> {
        let (model, mutants) = (self.machine.model(), self.mutants);
        let observed = message.map_or(&[][..], |message| &message.observed);
        let mut observations = RecordedObservations { mutants, observed, has_unknown_value: false };
        let mut decisions =
            SystemDecisions { stack, message, allows_delay: None, has_refused_input: false };
        let delay = message.map_or(0, |message| message.delay);
        let mut result = Ok(());
        // If the step turns out to have no `after`, it is fired again with the clock advanced.
        for elapsed_time in [0, delay] {
            self.restore_configuration(source);
            self.advance_clock(elapsed_time);
            self.trace.clear(RootId(0));
            decisions.stack.rewind();
            let (redirects, trace) = (&self.redirects, &mut self.trace);
            result = self.machine.fire_redirected(
                selected,
                redirects,
                &mut decisions,
                &mut observations,
                trace,
            );
            self.step_count += 1;
            if delay == 0 || decisions.allows_delay.is_some() || !mutants.is_clock_read {
                break;
            }
        }
        self.is_unknown |=
            observations.has_unknown_value || self.step_count > MAX_STEPS_PER_MESSAGE;
        let Some(step) = self.trace.last().filter(|_| result.is_ok()) else {
            if self.selector == LOGGING_SELECTOR {
                let branches = model[selected.choice].transitions.iter();
                self.reached_sites
                    .extend(branches.filter_map(|id| mutants.schema.transition_sites[id.index()]));
            }
            self.has_failing_run |= !decisions.has_refused_input;
            return None;
        };
        if self.selector == LOGGING_SELECTOR {
            self.reached_sites.extend(
                step.transitions().filter_map(|id| mutants.schema.transition_sites[id.index()]),
            );
        }
        let allows_delay = decisions.allows_delay.unwrap_or(delay == 0);
        Some(message.map_or(Match::Exact, |message| match_step(model, step, message, allows_delay)))
    }

    /// Returns `true` if the last step reports every observed value that `message` needs. Otherwise
    /// sets `has_failing_run`.
    fn reports_observed_values(&mut self, message: &StepMessage) -> bool {
        let model = self.machine.model();
        let is_reported = |(id, _): &(VariableId, Value)| {
            let mut reported = self
                .trace
                .details()
                .iter()
                .filter(|detail| !matches!(detail, StepDetail::Input(..)));
            reported.any(|detail| {
                detail.variable().is_some_and(|(other, _)| model[other].name == model[*id].name)
            })
        };
        let reports_all = message.observed.iter().all(is_reported);
        self.has_failing_run |= !reports_all;
        reports_all
    }

    /// Saves the run that has just fired the step in `trace`.
    fn save_run(&mut self, mut are_outputs_correct: Vec<bool>, exchange: &Exchange) -> PendingRun {
        let model = self.machine.model();
        for detail in self.trace.details() {
            if let StepDetail::Output(output, actual) = detail
                && let Some(index) = exchange
                    .expected_outputs
                    .iter()
                    .position(|(id, _)| model[*id].name == model[*output].name)
            {
                let (id, expected) = &exchange.expected_outputs[index];
                are_outputs_correct[index] =
                    is_output_correct(&model[*id], expected, actual.display(&model[*output].ty));
            }
        }
        PendingRun { configuration: self.save_configuration(), are_outputs_correct }
    }

    /// Saves a run that has fired no step, and so replies with only its held outputs.
    fn save_idle_run(&mut self, exchange: &Exchange) -> PendingRun {
        let model = self.machine.model();
        let is_correct = |(id, expected): &(VariableId, Value)| {
            let (output, actual) = (&model[*id], self.machine.get(*id));
            output.is_held && is_output_correct(output, expected, actual.display(&output.ty))
        };
        let are_outputs_correct = exchange.expected_outputs.iter().map(is_correct).collect();
        PendingRun { configuration: self.save_configuration(), are_outputs_correct }
    }

    /// Returns the enabled moves: none after a deadlock or a runtime error in a guard.
    fn list_moves(&mut self) -> Vec<Move> {
        let mut moves = std::mem::take(&mut self.moves);
        if self.machine.list_moves(&mut moves).is_err() {
            moves.clear();
            self.has_failing_run = true;
        }
        self.work += moves.len() as u64 / 32;
        moves
    }

    fn advance_clock(&mut self, delay: i64) {
        self.machine.jump_to_state(
            self.machine.state(),
            self.machine.now().saturating_add(delay),
            0,
        );
    }

    fn restore_configuration(&mut self, configuration: &Configuration) {
        self.collect_logged_sites();
        self.machine.restore_configuration(configuration);
        self.machine.set(self.mutants.schema.selector, Value::Int(self.selector));
    }

    /// Returns the canonical configuration. This clears the selector, so the machine must be
    /// restored before it fires again.
    fn save_configuration(&mut self) -> Configuration {
        self.collect_logged_sites();
        self.machine.reset_variable(self.mutants.schema.selector);
        let configuration = self.mutants.save_canonical_configuration(&mut self.machine, 0);
        self.work += (configuration.values().iter().map(compute_value_size).sum::<usize>()
            + self.machine.model().variables.len()) as u64
            / 64;
        configuration
    }

    fn collect_logged_sites(&mut self) {
        if self.selector == LOGGING_SELECTOR
            && let Value::Map(log) = self.machine.get(self.mutants.schema.site_log)
        {
            self.reached_sites
                .extend(log.keys().filter_map(Value::as_i64).map(|site| site as SiteId));
            self.machine.reset_variable(self.mutants.schema.site_log);
        }
    }
}

fn match_step(model: &Model, step: Step, message: &StepMessage, allows_delay: bool) -> Match {
    let mut input_count = 0;
    for (name, input) in step.inputs(model) {
        if !message.inputs.iter().any(|sent| sent.name == name && sent.value.equals(input.value)) {
            return Match::Refused;
        }
        input_count += 1;
    }
    if allows_delay && input_count == message.inputs.len() {
        Match::Exact
    } else {
        Match::Approximate
    }
}

/// Compares `actual` as the oracle does, which reads it from JSON as a value of `output`.
fn is_output_correct(output: &Variable, expected: &Value, actual: ValueDisplay) -> bool {
    let matches =
        |value: &Value| expected.equals_within_tolerance(value, output.tolerance.as_ref());
    if *actual.ty == output.ty {
        matches(actual.value)
    } else {
        Value::from_json(&serde_json::json!(actual), &output.ty)
            .is_some_and(|value| matches(&value))
    }
}
