//! Replays a recorded or specified step, and checks that the model allows it.

use super::{
    DecisionSource, Domain, DrawnInput, InputRequest, Machine, Step, StepDetail, SystemUnderTest,
    Trace, Weighted,
};
use crate::diagnostic::Diagnostic;
use crate::eval::{EvalResult, RuntimeError};
use crate::ir::*;

/// The decisions of one step. Values that the model computes are omitted, and recomputed on replay.
#[derive(Clone, Debug, PartialEq)]
pub struct StepSpec {
    pub transition: TransitionId,
    pub synchronized_transitions: Vec<TransitionId>,
    /// The delay in microseconds. It may be `None` if only one delay is possible.
    pub wait: Option<i64>,
    /// The inputs and observed values. A variable that has only one possible value may be omitted.
    pub values: Vec<(VariableId, Value)>,
    /// The classes of the values. The default for a value is the first class that contains it.
    pub classes: Vec<ClassId>,
}

impl From<Step<'_>> for StepSpec {
    fn from(step: Step) -> StepSpec {
        let values = step.details.iter().filter_map(|detail| match detail {
            StepDetail::Input(variable, value) | StepDetail::Observed(variable, value) => {
                Some((*variable, value.clone()))
            }
            _ => None,
        });
        StepSpec {
            transition: step.transition,
            synchronized_transitions: step
                .synchronized_transitions()
                .map(|(transition, _)| transition)
                .collect(),
            wait: step.wait(),
            values: values.collect(),
            classes: step.classes().collect(),
        }
    }
}

impl StepSpec {
    /// Creates a step that specifies only its `transition`.
    pub fn from_transition(transition: TransitionId) -> StepSpec {
        StepSpec {
            transition,
            synchronized_transitions: Vec::new(),
            wait: None,
            values: Vec::new(),
            classes: Vec::new(),
        }
    }

    pub fn find_value(&self, variable: VariableId) -> Option<&Value> {
        self.values.iter().find(|(id, _)| *id == variable).map(|(_, value)| value)
    }

    /// Returns a source that makes the specified decisions, and fails if one is not available.
    pub fn to_decision_source<'a>(&'a self, model: &'a Model) -> impl DecisionSource + 'a {
        StrictReplay { model, spec: self, probability: 1.0 }
    }

    pub fn transitions(&self) -> impl Iterator<Item = TransitionId> {
        std::iter::once(self.transition).chain(self.synchronized_transitions.iter().copied())
    }
}

/// Supplies the observed values in [`StepSpec::values`].
impl SystemUnderTest for &StepSpec {
    fn observe(
        &mut self,
        _: Step,
        requested_variables: &[VariableId],
    ) -> EvalResult<Option<Vec<Value>>> {
        Ok(requested_variables.iter().map(|&variable| self.find_value(variable).cloned()).collect())
    }

    fn checks_expectations(&self) -> bool {
        true
    }
}

impl Machine<'_> {
    /// Fires the step `spec`, with its observed values. Returns the probability that a random step
    /// takes the same transitions and input classes, or an error if the model rejects `spec`.
    pub fn replay_step(&mut self, spec: &StepSpec, trace: &mut Trace) -> EvalResult<f64> {
        let model = self.model;
        let chosen = self.find_move(model[spec.transition].choice)?;
        let mut replay = StrictReplay { model, spec, probability: 1.0 };
        let Some(chosen) = chosen else {
            let state = model.state_name(self.state());
            return Err(
                replay.build_rejection(format!("the transition is not enabled in `{state}`"))
            );
        };
        self.fire(chosen, &mut replay, &mut { spec }, trace)?;
        let matches_spec = |step: Step| {
            step.transitions().all(|fired| spec.transitions().any(|specified| specified == fired))
                && step.synchronized_transitions().count() == spec.synchronized_transitions.len()
                && spec.wait.is_none_or(|wait| wait == step.wait().unwrap_or(0))
        };
        if !trace.last().is_some_and(matches_spec) {
            trace.truncate(trace.len() - 1);
            return Err(replay.build_rejection(
                "the delay or the transitions of other regions differ from the recorded step",
            ));
        }
        Ok(chosen.probability * replay.probability)
    }
}

/// Makes the decisions of `spec`, and accumulates the product of their probabilities.
struct StrictReplay<'a> {
    model: &'a Model,
    spec: &'a StepSpec,
    probability: f64,
}

impl StrictReplay<'_> {
    fn build_rejection(&self, reason: impl Into<String>) -> RuntimeError {
        let transition = self.spec.transition;
        Diagnostic::error(format!(
            "the model does not allow the step `{}`",
            self.model.transition_name(transition)
        ))
        .label(self.model[transition].span, reason)
        .into()
    }

    fn select_specified<T: Copy>(
        &mut self,
        alternatives: &[Weighted<T>],
        is_specified: impl Fn(T, TransitionId) -> bool,
        reason: &str,
    ) -> EvalResult<usize> {
        let specified_index = alternatives.iter().position(|alternative| {
            self.spec.transitions().any(|specified| is_specified(alternative.id, specified))
        });
        let index = specified_index.ok_or_else(|| self.build_rejection(reason))?;
        self.probability *= alternatives[index].probability;
        Ok(index)
    }
}

impl DecisionSource for StrictReplay<'_> {
    fn draw_input(&mut self, request: &mut InputRequest) -> EvalResult<DrawnInput> {
        let (part, classes) = (request.part, request.classes);
        let value = self
            .spec
            .find_value(request.variable)
            .and_then(|variable_value| part.project(variable_value));
        let specified_class =
            self.spec.classes.iter().find(|class| part.classes.range().contains(&class.index()));
        for class in classes.iter().filter(|class| {
            specified_class.is_none_or(|&specified_class| specified_class == class.id)
        }) {
            let Ok(domain) = request.evaluate_domain(class.id) else {
                continue;
            };
            let is_determined =
                domain.size() == Some(1) && (specified_class.is_some() || classes.len() == 1);
            let class_value = match value {
                Some(value) => domain.contains(value).then(|| value.clone()),
                None => is_determined.then(|| domain.nth(0)),
            };
            if let Some(value) = class_value {
                self.probability *= class.probability;
                return Ok(DrawnInput::new(class.id, &domain, value));
            }
        }
        let ty = self.model[request.variable].ty.field_type_at(&part.field_path);
        Err(self.build_rejection(match (value, specified_class) {
            (None, _) => format!("the step has no value for `{}`", part.name),
            (Some(value), None) => {
                format!(
                    "`{}` cannot be {} here",
                    part.name,
                    value.display(ty).to_truncated_string()
                )
            }
            (Some(value), Some(&class)) => {
                format!(
                    "`{}` cannot be {} of class `{}` here",
                    part.name,
                    value.display(ty).to_truncated_string(),
                    self.model[class].name
                )
            }
        }))
    }

    fn draw_delay(&mut self, domain: &Domain) -> EvalResult<Value> {
        match self.spec.wait.map(Value::Duration) {
            Some(wait) if domain.contains(&wait) => Ok(wait),
            // Another region may wait longer; `replay_step` checks the delay of the entire step.
            Some(_) => Ok(domain.nth(0)),
            None if domain.size() == Some(1) => Ok(domain.nth(0)),
            None => Err(self.build_rejection("the step has no delay")),
        }
    }

    fn select_branch(&mut self, branches: &[Weighted<TransitionId>]) -> EvalResult<usize> {
        self.select_specified(
            branches,
            |branch, specified| branch == specified,
            "this branch is not enabled",
        )
    }

    fn select_synchronized_choice(&mut self, choices: &[Weighted<ChoiceId>]) -> EvalResult<usize> {
        let model = self.model;
        self.select_specified(
            choices,
            |choice, specified| model[specified].choice == choice,
            "another region also takes the step's event",
        )
    }
}
