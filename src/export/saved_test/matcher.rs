//! Fires one move with the values of a saved step, and checks that it sends the saved message.

use super::{Rank, SavedStep, SavedTest};
use crate::diagnostic::Diagnostic;
use crate::eval::{EvalResult, RuntimeError};
use crate::interp::{
    DecisionSource, Domain, DrawnInput, InputRequest, Machine, Move, Step, SystemUnderTest, Trace,
    Weighted,
};
use crate::ir::*;
use crate::text::{is_same_name, truncate_text};
use serde_json::Value as Json;

/// A *tie*: a decision inside a step that the saved message does not determine. It selects a
/// branch, a transition of another region, a placeholder's class, or whether observed values are
/// placeholders.
#[derive(Clone, Copy, Debug)]
pub(super) struct TieDecision {
    /// The index of the selected alternative, in order of rank.
    index: usize,
    alternative_count: usize,
}

pub(super) struct StepMatcher<'a> {
    model: &'a Model,
    test: &'a SavedTest,
    step_index: usize,
    step: &'a SavedStep,
    /// The decisions to repeat. Each later decision takes the alternative of the best rank.
    prefix: &'a [TieDecision],
    decisions: Vec<TieDecision>,
    choice: ChoiceId,
    probability: f64,
}

/// Supplies the observed values of a saved step.
struct SavedObservations<'a> {
    model: &'a Model,
    /// `None` if the machine generates placeholders.
    step: Option<&'a SavedStep>,
}

impl<'a> StepMatcher<'a> {
    /// `test` must have the step `step_index`.
    pub fn new(
        model: &'a Model,
        test: &'a SavedTest,
        step_index: usize,
        prefix: &'a [TieDecision],
    ) -> StepMatcher<'a> {
        StepMatcher {
            model,
            test,
            step_index,
            step: &test.steps[step_index],
            prefix,
            decisions: Vec::new(),
            choice: ChoiceId(0),
            probability: 1.0,
        }
    }

    /// Fires `chosen` as the saved step, and returns the probability of its transitions and input
    /// classes. After an error `test` is unchanged, and the machine must be restored.
    pub fn fire_saved_step(
        &mut self,
        machine: &mut Machine,
        chosen: Move,
        test: &mut Trace,
    ) -> EvalResult<f64> {
        // If the step was saved with the classes of its placeholders, the first alternative draws
        // them again, and the second supplies the saved values as observations.
        let has_observed_classes = !self.step.observed.is_empty()
            && self.step.classes.keys().any(|part| {
                let variable = part.split('.').next().unwrap_or(part);
                self.step.observed.contains_key(variable)
            });
        let draws_observed = has_observed_classes && self.select_alternative(2) == 0;
        let step_count = test.len();
        let probability =
            self.fire_move(machine, chosen, (!draws_observed).then_some(self.step), test)?;
        let checked = test.last().map_or(Ok(()), |step| {
            if draws_observed {
                self.check_observed(step)?;
            }
            self.check_message(step)
        });
        checked.inspect_err(|_| test.truncate(step_count))?;
        Ok(probability)
    }

    /// Fires a silent move that corresponds to no saved step. The saved step only ranks its
    /// branches.
    pub fn fire_inserted_step(
        &mut self,
        machine: &mut Machine,
        chosen: Move,
        test: &mut Trace,
    ) -> EvalResult<f64> {
        self.fire_move(machine, chosen, None, test)
    }

    /// Returns the `prefix` of the next combination of decisions, or `None` after the last.
    pub fn into_next_prefix(mut self) -> Option<Vec<TieDecision>> {
        let has_next = |decision: &TieDecision| decision.index + 1 < decision.alternative_count;
        let last = self.decisions.iter().rposition(has_next)?;
        self.decisions.truncate(last + 1);
        self.decisions[last].index += 1;
        Some(self.decisions)
    }

    fn fire_move(
        &mut self,
        machine: &mut Machine,
        chosen: Move,
        step: Option<&SavedStep>,
        test: &mut Trace,
    ) -> EvalResult<f64> {
        self.choice = chosen.choice;
        let model = self.model;
        machine.fire(chosen, self, &mut SavedObservations { model, step }, test)?;
        Ok(chosen.probability * self.probability)
    }

    fn check_observed(&self, step: Step) -> EvalResult<()> {
        let mut observed = step.observed(self.model);
        let is_saved = |(name, value)| {
            find_member(&self.step.observed, name).is_some_and(|saved| is_same_value(saved, value))
        };
        if observed.all(is_saved) {
            Ok(())
        } else {
            Err(self.build_mismatch_error(
                "the placeholders differ from the saved observed values".into(),
            ))
        }
    }

    fn check_message(&self, step: Step) -> EvalResult<()> {
        let (model, saved, is_recorded) = (self.model, self.step, self.test.is_recorded());
        let mut matched_count = 0;
        for (name, value) in step.inputs(model) {
            match find_member(&saved.inputs, name) {
                Some(json) if is_same_value(json, value) => matched_count += 1,
                Some(json) => {
                    return Err(
                        self.build_mismatch_error(describe_changed_value(name, json, value))
                    );
                }
                None if is_recorded => return Err(self.build_missing_value_error(name)),
                None => {}
            }
        }
        if matched_count < saved.inputs.len()
            && let Some(name) = saved
                .inputs
                .keys()
                .find(|name| step.inputs(model).all(|(sent, _)| !is_same_name(sent, name)))
        {
            return Err(self.build_mismatch_error(format!(
                "the step has the input `{name}`, which the model does not send"
            )));
        }
        let (saved_wait, wait) = (self.read_wait()?, step.wait().map(Value::Duration));
        if saved_wait != wait && (is_recorded || saved_wait.is_some()) {
            let describe = |wait: Option<Value>| match wait {
                Some(wait) => format!("a wait of {}", wait.display(&Type::Duration)),
                None => "no wait".to_owned(),
            };
            let (saved_wait, wait) = (describe(saved_wait), describe(wait));
            return Err(self.build_mismatch_error(format!(
                "the step has {saved_wait}, and the model gives it {wait}"
            )));
        }
        if saved.sole_transition_number().is_some_and(|number| number != step.transition.0) {
            return Err(self
                .build_mismatch_error("the branch with the step's number is not enabled".into()));
        }
        let message = model
            .collaboration
            .as_ref()
            .and_then(|collaboration| collaboration.message(step.transition));
        message.filter(|_| is_recorded).map_or(Ok(()), |message| self.check_sender(message))
    }

    /// A collaboration's `sender` and `signal` are saved only in the name of the state at which the
    /// message starts, such as `2: desk calls account`. This step or the previous one leaves that
    /// state.
    fn check_sender(&self, message: &Message) -> EvalResult<()> {
        let verb = if message.is_signal { "signal" } else { "call" };
        let expected = match &message.sender {
            Some(sender) => format!("{sender} {verb}s {}", message.receiver),
            None => format!("{verb} {}", message.receiver),
        };
        let is_expected = |step: &SavedStep| {
            step.from.as_ref().is_none_or(|name| {
                name.split_once(": ").is_some_and(|(_, name)| is_same_name(&expected, name))
            })
        };
        let previous = self.test.steps[..self.step_index].last().filter(|step| !step.is_message());
        if is_expected(self.step) || previous.is_some_and(is_expected) {
            Ok(())
        } else {
            Err(self.build_mismatch_error(format!("the message was not saved as `{expected}`")))
        }
    }

    fn read_wait(&self) -> EvalResult<Option<Value>> {
        let json = self.step.after_ms.as_ref();
        json.map(|json| self.read_value("after_ms", json, &Type::Duration)).transpose()
    }

    fn read_value(&self, name: &str, json: &Json, ty: &Type) -> EvalResult<Value> {
        Value::from_json(json, ty).ok_or_else(|| {
            let json = format_json(json);
            self.build_mismatch_error(format!(
                "the test gives `{name}` the value {json}, which is not of type `{ty}`"
            ))
        })
    }

    fn build_mismatch_error(&self, message: String) -> RuntimeError {
        let span = self.model[self.choice].span;
        Diagnostic::error(message).label(span, "in this transition").into()
    }

    fn build_missing_value_error(&self, name: &str) -> RuntimeError {
        self.build_mismatch_error(format!(
            "the model sends `{name}`, for which the step has no value"
        ))
    }

    fn select_alternative(&mut self, alternative_count: usize) -> usize {
        if alternative_count == 1 {
            return 0;
        }
        let index = self.prefix.get(self.decisions.len()).map_or(0, |decision| decision.index);
        self.decisions.push(TieDecision { index, alternative_count });
        index
    }

    /// Returns an index into `alternatives`. `rank` compares an alternative with the saved
    /// transition of one region.
    fn select_by_rank<T: Copy>(
        &mut self,
        alternatives: &[Weighted<T>],
        rank: impl Fn(&SavedStep, T) -> Option<Rank>,
    ) -> usize {
        let mut index = 0;
        if alternatives.len() > 1 {
            let region_steps = std::iter::once(self.step).chain(&self.step.also);
            let best_rank = |id| region_steps.clone().filter_map(|step| rank(step, id)).min();
            let ranks = alternatives.iter().map(|alternative| best_rank(alternative.id));
            let mut ranked = Vec::from_iter(ranks.zip(0..));
            (_, index) = *ranked.select_nth_unstable(self.select_alternative(alternatives.len())).1;
        }
        self.probability *= alternatives[index].probability;
        index
    }
}

impl DecisionSource for StepMatcher<'_> {
    fn draw_input(&mut self, request: &mut InputRequest) -> EvalResult<DrawnInput> {
        let (model, part, classes) = (self.model, request.part, request.classes);
        let variable = &model[request.variable];
        let is_observed = variable.role == VariableRole::Observed;
        let values = if is_observed { &self.step.observed } else { &self.step.inputs };
        let json = find_member(values, &variable.name);
        if is_observed && json.is_none() {
            let class = classes[self.select_alternative(classes.len())].id;
            return request.draw_from_class(class, Domain::compute_typical_value);
        }
        let saved =
            json.map(|json| self.read_value(&variable.name, json, &variable.ty)).transpose()?;
        let value = saved.as_ref().and_then(|saved| part.project(saved));
        let class_name = find_member(&self.step.classes, &part.name).and_then(Json::as_str);
        let is_named = |class: &&Weighted<ClassId>| {
            class_name.is_some_and(|name| is_same_name(&model[class.id].name, name))
        };
        let named_class = classes.iter().find(is_named);
        for class in named_class.into_iter().chain(classes) {
            let Ok(domain) = request.evaluate_domain(class.id) else {
                continue;
            };
            let is_determined = || {
                domain.size() == Some(1)
                    && (named_class == Some(class) || class_name.is_none() && classes.len() == 1)
            };
            let drawn = match value {
                Some(value) => domain.contains(value).then(|| value.clone()),
                None => is_determined().then(|| domain.nth(0)),
            };
            if let Some(drawn) = drawn {
                if !is_observed {
                    self.probability *= class.probability;
                }
                return Ok(DrawnInput::new(class.id, &domain, drawn));
            }
        }
        Err(match value {
            Some(value) => {
                let value = value
                    .display(variable.ty.field_type_at(&part.field_path))
                    .to_truncated_string();
                self.build_mismatch_error(format!("`{}` cannot be {value} here", part.name))
            }
            None => self.build_missing_value_error(&part.name),
        })
    }

    fn draw_delay(&mut self, domain: &Domain) -> EvalResult<Value> {
        match self.read_wait()? {
            Some(wait) if domain.contains(&wait) => Ok(wait),
            None if domain.size() != Some(1) => Err(self.build_missing_value_error("after_ms")),
            // Another region may wait longer; `check_message` compares the wait of the whole step.
            _ => Ok(domain.nth(0)),
        }
    }

    fn select_branch(&mut self, branches: &[Weighted<TransitionId>]) -> EvalResult<usize> {
        let model = self.model;
        Ok(self.select_by_rank(branches, |step, id| Some(step.rank_transition(model, id))))
    }

    fn select_synchronized_choice(&mut self, choices: &[Weighted<ChoiceId>]) -> EvalResult<usize> {
        let model = self.model;
        Ok(self.select_by_rank(choices, |step, id| step.rank_choice(model, id)))
    }
}

impl SystemUnderTest for SavedObservations<'_> {
    /// Observed values are not sent, so an edit may rename or add one. A variable with no saved
    /// value takes a saved value of its type whose name matches none of `variables`, or else its
    /// type's zero.
    fn observe(&mut self, _: Step, variables: &[VariableId]) -> EvalResult<Option<Vec<Value>>> {
        let Some(step) = self.step.filter(|step| !step.observed.is_empty()) else {
            return Ok(None);
        };
        let model = self.model;
        let is_unclaimed =
            |name: &str| variables.iter().all(|&id| !is_same_name(&model[id].name, name));
        let unclaimed = step.observed.iter().filter(|(name, _)| is_unclaimed(name));
        let mut unclaimed = Vec::from_iter(unclaimed.map(|(_, json)| json));
        let read_variable = |&id: &VariableId| {
            let Variable { name, ty, span, .. } = &model[id];
            let Some(json) = find_member(&step.observed, name) else {
                let mut renamed =
                    unclaimed.extract_if(.., |json| Value::from_json(json, ty).is_some());
                let value = renamed.next().and_then(|json| Value::from_json(json, ty));
                return Ok(value.unwrap_or_else(|| ty.default_value()));
            };
            Value::from_json(json, ty).ok_or_else(|| {
                let message = format!(
                    "the observed value {} of `{name}` is not of type `{ty}`",
                    format_json(json)
                );
                Diagnostic::error(message).label(*span, "declared here").into()
            })
        };
        variables.iter().map(read_variable).collect::<EvalResult<_>>().map(Some)
    }

    fn checks_expectations(&self) -> bool {
        true
    }
}

/// Returns `true` if `value` is sent as `saved`. The spelling of numbers and of accented names may
/// differ.
pub(super) fn is_same_value(saved: &Json, value: ValueDisplay) -> bool {
    let is_equal = Value::from_json(saved, value.ty).is_some_and(|saved| saved.equals(value.value));
    if is_equal && !saved.is_object() && !saved.is_array() {
        return true;
    }
    // `from_json` tolerates missing and additional fields, which would change the message.
    serde_json::to_value(value)
        .is_ok_and(|sent| sent == *saved || is_equal && has_same_keys(saved, &sent))
}

fn has_same_keys(saved: &Json, sent: &Json) -> bool {
    match (saved, sent) {
        (Json::Object(saved), Json::Object(sent)) => {
            saved.len() == sent.len()
                && sent.iter().all(|(key, sent)| {
                    find_member(saved, key).is_some_and(|saved| has_same_keys(saved, sent))
                })
        }
        (Json::Array(saved), Json::Array(sent)) => {
            saved.iter().zip(sent).all(|(saved, sent)| has_same_keys(saved, sent))
        }
        _ => true,
    }
}

pub(super) fn describe_changed_value(name: &str, saved: &Json, value: ValueDisplay) -> String {
    let (saved, value) = (format_json(saved), value.to_truncated_string());
    format!("`{name}` was saved as {saved}, and the model sends {value}")
}

fn format_json(json: &Json) -> String {
    truncate_text(&json.to_string(), 80)
}
