//! What a test sends to the system and expects from it, as in the adapter protocol.

use crate::interp::{Step, StepDetail};
use crate::ir::*;
use compact_str::CompactString;

/// A message, and the outputs that are expected in the reply to it.
#[derive(Clone, PartialEq)]
pub(super) struct Exchange {
    pub message: Message,
    /// The last value that the sent step and the following silent steps assign to each name.
    pub expected_outputs: Vec<(VariableId, Value)>,
}

#[derive(Clone, PartialEq)]
pub(super) enum Message {
    Start(RootId),
    Step(StepMessage),
}

#[derive(Clone, PartialEq)]
pub(super) struct StepMessage {
    /// `None` for a wait.
    pub event: Option<EventId>,
    /// In microseconds.
    pub delay: i64,
    pub inputs: Vec<Argument>,
    /// The observed variables that the reply must report, with the values that the test records.
    pub observed: Vec<(VariableId, Value)>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Argument {
    pub name: CompactString,
    pub ty: Type,
    pub value: Value,
}

impl Exchange {
    pub fn from_root(root: RootId) -> Exchange {
        Exchange { message: Message::Start(root), expected_outputs: Vec::new() }
    }

    /// Creates the exchange of `step`, for which [`Step::is_sent`] must be true.
    pub fn from_step(model: &Model, step: Step) -> Exchange {
        let inputs = step.inputs(model).map(|(name, sent)| Argument {
            name: name.into(),
            ty: sent.ty.strip_optional().clone(),
            value: sent.value.clone(),
        });
        let observed = step.details.iter().filter_map(|detail| match detail {
            StepDetail::Observed(variable, value) => Some((*variable, value.clone())),
            _ => None,
        });
        let message = Message::Step(StepMessage {
            event: model[model[step.transition].choice].event,
            delay: step.wait().unwrap_or(0),
            inputs: inputs.collect(),
            observed: observed.collect(),
        });
        let mut exchange = Exchange { message, expected_outputs: Vec::new() };
        exchange.expect_outputs(model, step);
        exchange
    }

    /// Returns the root of a `start` message.
    pub fn root(&self) -> Option<RootId> {
        match self.message {
            Message::Start(root) => Some(root),
            Message::Step(_) => None,
        }
    }

    /// Adds the outputs of `step` to the expected reply.
    pub fn expect_outputs(&mut self, model: &Model, step: Step) {
        for detail in step.details {
            if let StepDetail::Output(output, value) = detail {
                self.expected_outputs
                    .retain(|(other, _)| model[*other].name != model[*output].name);
                self.expected_outputs.push((*output, value.clone()));
            }
        }
    }

    /// Returns `true` if the reply reports one of `variables`.
    pub fn observes_any(&self, variables: &[VariableId]) -> bool {
        let Message::Step(message) = &self.message else {
            return false;
        };
        message.observed.iter().any(|(variable, _)| variables.contains(variable))
    }
}

/// Returns `true` if `choice` has an event or a delay, which is the only stimulus that needs no
/// event. Any other choice is silent.
pub(super) fn is_sent(choice: &Choice) -> bool {
    choice.event.is_some() || !choice.stimuli().is_empty()
}
