//! Adaptive replay of a test that was planned offline, without the system under test.
//!
//! Computed and observed values are recomputed, so the plan may become invalid. A step that is no
//! longer enabled is then skipped, a value that is out of range is replaced, and a test that runs
//! out of steps is completed with a path to `End`. Only the machine fires transitions, so the
//! result is always a valid test. A value of a saved test is never replaced: the test stops
//! instead.
//!
//! A value that `one_of` drew may be a placeholder for an id of the system. A script therefore
//! first gets a *dry run* with the observed values that it was generated with, which converts each
//! such value into its index in the collection. The real test selects the member at that index.

use crate::diagnostic::Diagnostic;
use crate::eval::{EvalResult, RuntimeError};
use crate::explore::OutcomeEnumerator;
use crate::generate::{Case, RandomWalk};
use crate::interp::{
    DecisionSource, DistributionShape, Domain, DrawnInput, InputRequest, Machine, Move, Step,
    StepSpec, SystemUnderTest, Trace, Weighted,
};
use crate::ir::*;
use std::borrow::Cow;

#[derive(Clone, Debug)]
pub(super) struct ReplayScript {
    pub root: RootId,
    pub steps: Vec<ScriptStep>,
}

/// One step of a script.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct ScriptStep {
    /// Of the values in this spec, only the observed ones are used, and only in a dry run.
    pub spec: StepSpec,
    /// An input without an entry gets the simplest value of its first class.
    pub inputs: Vec<InputSelection>,
}

/// Selects the class and the value of one input.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct InputSelection {
    pub class: ClassId,
    pub selector: ValueSelector,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum ValueSelector {
    Value(Value),
    /// The member of a collection at this index.
    Member(u64),
    /// The number nearest to zero, or the first member.
    Simplest,
    /// The upper bound of a uniform interval, or the last member.
    Max,
}

/// Replays a script one step at a time.
pub(super) struct ScriptCursor<'s> {
    /// The remaining steps of the script.
    steps: &'s [ScriptStep],
    moves: Vec<Move>,
    /// The number of unplanned steps that were taken because only one move was enabled. It is
    /// limited, since such steps may form an infinite loop.
    forced_step_count: usize,
    /// Whether the test has diverged from the script.
    pub has_diverged: bool,
    /// Whether a planned value that is out of range is an error, instead of being replaced.
    pub keeps_values: bool,
    /// Whether a planned value was rejected because of `keeps_values`.
    pub has_rejected_value: bool,
}

/// The number of script steps that are searched for an enabled one. It also limits
/// `ScriptCursor::forced_step_count`.
const MAX_LOOKAHEAD_STEPS: usize = 256;

impl ReplayScript {
    pub fn from_trace(model: &Model, test: &Trace) -> ReplayScript {
        ReplayScript {
            root: test.root(),
            steps: test.steps().map(|step| ScriptStep::from_step(model, step)).collect(),
        }
    }

    /// Replays the script without a system, into `test`, until no remaining step is enabled.
    /// Returns the executed steps. After a runtime error the remaining steps are kept unchanged,
    /// since the system's values may avoid the error.
    pub fn dry_run(&self, machine: &mut Machine, test: &mut Trace) -> ReplayScript {
        self.replay_without_system(machine, test).0
    }

    /// Like [`ReplayScript::dry_run`], and also returns the runtime error.
    pub fn replay_without_system(
        &self,
        machine: &mut Machine,
        test: &mut Trace,
    ) -> (ReplayScript, EvalResult<()>) {
        let mut steps = Vec::with_capacity(self.steps.len());
        let mut cursor = ScriptCursor::new(self);
        let mut result = machine.start(self.root, test);
        while result.is_ok() {
            let remaining = cursor.steps;
            result = match cursor.select_next_step(machine) {
                Ok(Some((selected_move, script_step))) => script_step
                    .fire(machine, selected_move, &mut &script_step.spec, test)
                    .map(|(script_step, _)| steps.push(script_step)),
                Ok(None) => break,
                Err(error) => Err(error),
            };
            if result.is_err() {
                steps.extend_from_slice(remaining);
            }
        }
        (ReplayScript { root: self.root, steps }, result)
    }

    /// Starts test `id` at the script's root.
    pub fn begin_test(&self, walk: &mut RandomWalk, id: u64, case: &mut Case) -> EvalResult<()> {
        walk.start_test(id, case)?;
        walk.machine.start(self.root, &mut case.test)
    }
}

impl ScriptStep {
    pub fn from_step(model: &Model, step: Step) -> ScriptStep {
        let spec = StepSpec::from(step);
        let select_input = |&class: &ClassId| {
            let input_value = spec.find_value(model[class].variable)?;
            let selector = ValueSelector::Value(model.part_of(class).project(input_value)?.clone());
            Some(InputSelection { class, selector })
        };
        ScriptStep { inputs: spec.classes.iter().filter_map(select_input).collect(), spec }
    }

    /// Creates a step of `transition` with the simplest input values.
    pub fn from_transition(transition: TransitionId) -> ScriptStep {
        ScriptStep { spec: StepSpec::from_transition(transition), inputs: Vec::new() }
    }

    pub fn choice(&self, model: &Model) -> ChoiceId {
        model[self.spec.transition].choice
    }

    /// Executes the step. Returns the step as executed, and whether it matches the plan.
    pub fn fire(
        &self,
        machine: &mut Machine,
        selected_move: Move,
        system: &mut dyn SystemUnderTest,
        test: &mut Trace,
    ) -> EvalResult<(ScriptStep, bool)> {
        ScriptDecisions::new(machine.model(), self).fire(machine, selected_move, system, test)
    }
}

impl<'s> ScriptCursor<'s> {
    pub fn new(script: &'s ReplayScript) -> ScriptCursor<'s> {
        ScriptCursor {
            steps: &script.steps,
            moves: Vec::new(),
            forced_step_count: 0,
            has_diverged: false,
            keeps_values: false,
            has_rejected_value: false,
        }
    }

    /// Executes the next step of a test that has not ended.
    pub fn advance(
        &mut self,
        walk: &mut RandomWalk,
        system: &mut dyn SystemUnderTest,
        test: &mut Trace,
    ) -> EvalResult<()> {
        let Some((selected_move, script_step)) = self.select_next_step(&mut walk.machine)? else {
            self.has_diverged = true;
            return walk.step_toward_end(system, test);
        };
        let mut decisions = ScriptDecisions {
            keeps_values: self.keeps_values,
            ..ScriptDecisions::new(walk.machine.model(), &script_step)
        };
        let fired = decisions.fire(&mut walk.machine, selected_move, system, test);
        self.has_rejected_value = decisions.has_rejected_value;
        let (_, matches_plan) = fired?;
        self.has_diverged |= !matches_plan;
        Ok(())
    }

    /// Selects, in order of preference: the first enabled one of the next two script steps; the
    /// only enabled move; the first enabled later script step. Returns `None` if there is none of
    /// these, or if the script has no steps left.
    fn select_next_step(
        &mut self,
        machine: &mut Machine,
    ) -> EvalResult<Option<(Move, Cow<'s, ScriptStep>)>> {
        if self.steps.is_empty() {
            return Ok(None);
        }
        let model = machine.model();
        machine.list_moves(&mut self.moves)?;
        let mut upcoming_steps = self.steps.iter().take(MAX_LOOKAHEAD_STEPS).enumerate();
        let first_enabled = upcoming_steps.find_map(|(index, script_step)| {
            let selected_move =
                self.moves.iter().find(|candidate| candidate.choice == script_step.choice(model));
            Some((index, *selected_move?))
        });
        self.has_diverged |= first_enabled.is_none_or(|(index, _)| index > 0);
        Ok(match (first_enabled, &self.moves[..]) {
            (None | Some((2.., _)), &[only_move])
                if self.forced_step_count < MAX_LOOKAHEAD_STEPS =>
            {
                self.forced_step_count += 1;
                let script_step =
                    ScriptStep::from_transition(model[only_move.choice].transitions.get(0));
                Some((only_move, Cow::Owned(script_step)))
            }
            (Some((index, selected_move)), _) => {
                let script_step = &self.steps[index];
                self.steps = &self.steps[index + 1..];
                Some((selected_move, Cow::Borrowed(script_step)))
            }
            (None, _) => None,
        })
    }
}

/// A decision source that follows one script step as closely as the model allows.
pub(super) struct ScriptDecisions<'a> {
    model: &'a Model,
    script_step: &'a ScriptStep,
    /// The steps to follow in later firings, when the outcomes of a move are enumerated.
    remaining_candidates: &'a [ScriptStep],
    /// The selections of the inputs that have been drawn.
    inputs: Vec<InputSelection>,
    matches_plan: bool,
    keeps_values: bool,
    has_rejected_value: bool,
}

impl<'a> ScriptDecisions<'a> {
    fn new(model: &'a Model, script_step: &'a ScriptStep) -> ScriptDecisions<'a> {
        ScriptDecisions {
            model,
            script_step,
            remaining_candidates: &[],
            inputs: Vec::new(),
            matches_plan: true,
            keeps_values: false,
            has_rejected_value: false,
        }
    }

    /// Creates an enumerator with one outcome for each of `candidates`, which must not be empty.
    pub fn from_candidates(model: &'a Model, candidates: &'a [ScriptStep]) -> ScriptDecisions<'a> {
        ScriptDecisions {
            remaining_candidates: &candidates[1..],
            ..ScriptDecisions::new(model, &candidates[0])
        }
    }

    /// Returns the step as it was executed, which is the last one of `test`.
    pub fn take_executed_step(&mut self, test: &Trace) -> ScriptStep {
        let spec = test.last().map_or_else(|| self.script_step.spec.clone(), StepSpec::from);
        ScriptStep { spec, inputs: std::mem::take(&mut self.inputs) }
    }

    /// See [`ScriptStep::fire`].
    fn fire(
        &mut self,
        machine: &mut Machine,
        selected_move: Move,
        system: &mut dyn SystemUnderTest,
        test: &mut Trace,
    ) -> EvalResult<(ScriptStep, bool)> {
        machine.fire(selected_move, self, system, test)?;
        let executed = self.take_executed_step(test);
        let (planned, spec) = (&self.script_step.spec, &executed.spec);
        let transition_and_delay = |spec: &StepSpec| (spec.transition, spec.wait);
        let matches_plan = self.matches_plan
            && transition_and_delay(spec) == transition_and_delay(planned)
            && spec.synchronized_transitions == planned.synchronized_transitions;
        Ok((executed, matches_plan))
    }

    /// Draws the value of `selection` from its class. A literal value may also come from another
    /// class, since bounds may have changed. Returns an error if no such class has the value.
    fn draw_planned_value(
        &mut self,
        request: &mut InputRequest,
        selection: &InputSelection,
    ) -> EvalResult<DrawnInput> {
        let is_literal = matches!(selection.selector, ValueSelector::Value(_));
        let other_classes = request.classes.iter().map(|class| class.id).filter(|_| is_literal);
        let drawn = std::iter::once(selection.class).chain(other_classes).find_map(|class| {
            let domain = request.evaluate_domain(class).ok()?;
            Some(DrawnInput::new(class, &domain, selection.selector.select_value(&domain)?))
        });
        let drawn = drawn.ok_or_else(|| self.reject_value(&request.part.name))?;
        self.matches_plan &= drawn.class() == selection.class;
        Ok(drawn)
    }

    fn reject_value(&mut self, name: &str) -> RuntimeError {
        self.has_rejected_value = true;
        let transition_name = self.model.transition_name(self.script_step.spec.transition);
        let message = format!(
            "with the observed values, the saved value of `{name}` in `{transition_name}` is out of range"
        );
        Diagnostic::error(message).into()
    }
}

impl OutcomeEnumerator for ScriptDecisions<'_> {
    fn advance(&mut self) -> bool {
        let has_candidates = !self.remaining_candidates.is_empty();
        if has_candidates {
            *self = ScriptDecisions::from_candidates(self.model, self.remaining_candidates);
        }
        has_candidates
    }
}

impl DecisionSource for ScriptDecisions<'_> {
    fn draw_input(&mut self, request: &mut InputRequest) -> EvalResult<DrawnInput> {
        let offered = request.classes;
        let is_offered =
            |selection: &&InputSelection| offered.iter().any(|class| class.id == selection.class);
        let selection = self.script_step.inputs.iter().find(is_offered);
        if let Some(selection) = selection.filter(|_| self.keeps_values) {
            return self.draw_planned_value(request, selection);
        }
        let mut classes = selection
            .iter()
            .map(|selection| selection.class)
            .chain(offered.iter().map(|class| class.id));
        let usable = classes.find_map(|class| Some((class, request.evaluate_domain(class).ok()?)));
        let (class, domain) = match usable {
            Some(usable) => usable,
            None => (offered[0].id, request.evaluate_domain(offered[0].id)?),
        };
        let applicable_selection = selection.filter(|selection| selection.class == class);
        let planned_value =
            applicable_selection.and_then(|selection| selection.selector.select_value(&domain));
        self.matches_plan &= planned_value.is_some();
        let value = planned_value.unwrap_or_else(|| select_simplest_value(&domain));
        if self.model[request.variable].role == VariableRole::Input {
            let selector = ValueSelector::from_value(&value, &domain);
            self.inputs.push(InputSelection { class, selector });
        }
        Ok(DrawnInput::new(class, &domain, value))
    }

    fn draw_delay(&mut self, domain: &Domain) -> EvalResult<Value> {
        let planned = self.script_step.spec.wait.map(Value::Duration);
        // Only a drawn wait can be rejected: a computed one may depend on placeholders, and that of
        // a synchronized step may come from another region.
        let is_drawn = !matches!(domain, Domain::Single(_))
            && self.script_step.spec.synchronized_transitions.is_empty();
        match planned {
            Some(wait) if domain.contains(&wait) => Ok(wait),
            Some(_) if self.keeps_values && is_drawn => Err(self.reject_value("after_ms")),
            _ => Ok(select_simplest_value(domain)),
        }
    }

    fn select_branch(&mut self, branches: &[Weighted<TransitionId>]) -> EvalResult<usize> {
        let is_planned = |branch: &Weighted<_>| {
            self.script_step.spec.transitions().any(|planned| planned == branch.id)
        };
        Ok(branches.iter().position(is_planned).unwrap_or(0))
    }

    fn select_synchronized_choice(&mut self, choices: &[Weighted<ChoiceId>]) -> EvalResult<usize> {
        let is_planned = |choice: &Weighted<_>| {
            self.script_step.spec.transitions().any(|id| self.model[id].choice == choice.id)
        };
        Ok(choices.iter().position(is_planned).unwrap_or(0))
    }
}

impl ValueSelector {
    fn from_value(value: &Value, domain: &Domain) -> ValueSelector {
        let member_index = match domain {
            Domain::Members(Value::Map(map)) => map.get_index_of(value),
            Domain::Members(list) => list.items().iter().position(|item| item.equals(value)),
            // The value is computed, so the replay recomputes it.
            Domain::Single(_) => return ValueSelector::Simplest,
            _ => None,
        };
        member_index.map_or_else(
            || ValueSelector::Value(value.clone()),
            |index| ValueSelector::Member(index as u64),
        )
    }

    fn select_value(&self, domain: &Domain) -> Option<Value> {
        match (self, domain) {
            (ValueSelector::Value(value), _) => domain.contains(value).then(|| value.clone()),
            (ValueSelector::Member(index), _) => {
                (*index < domain.size()?).then(|| domain.nth(*index))
            }
            (ValueSelector::Simplest, _) => Some(select_simplest_value(domain)),
            (ValueSelector::Max, Domain::Members(_)) => Some(domain.nth(domain.size()? - 1)),
            (ValueSelector::Max, _) => domain
                .bounds()
                .filter(|_| domain.shape() == DistributionShape::Uniform)
                .map(|(_, upper_bound)| upper_bound),
        }
    }
}

fn select_simplest_value(domain: &Domain) -> Value {
    match domain {
        Domain::Single(_) | Domain::Members(_) => domain.nth(0),
        _ => domain.find_nearest_value(0.0),
    }
}
