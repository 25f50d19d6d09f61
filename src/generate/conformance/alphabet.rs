//! The input alphabet of a model's Mealy machine: the values that are tried for each input and
//! delay, and the message that each step sends.

use crate::eval::EvalResult;
use crate::explore::{
    ControlAbstraction, DepthFirstEnumerator, DomainPartition, OutcomeEnumerator, SamplingLimits,
    ValueAbstraction,
};
use crate::interp::{DecisionSource, Domain, DrawnInput, InputRequest, Step, Weighted};
use crate::ir::*;
use indexmap::IndexSet;

const SAMPLING_LIMITS: SamplingLimits = SamplingLimits { max_exhaustive_size: 16, sample_size: 3 };

/// Enumerates every class, branch and synchronized choice of a move, whatever its probability. It
/// tries every value of a small domain, and representatives of a large one.
pub(super) struct AlphabetEnumerator<'a> {
    /// Enumerates the index of each decision. It is not used to draw values.
    selector: DepthFirstEnumerator<'a>,
    /// A large domain is tried with the representative values of both abstractions.
    abstractions: [&'a ControlAbstraction; 2],
    /// The inputs of which only representative values were tried. `None` stands for a delay.
    sampled_inputs: &'a mut IndexSet<Option<VariableId>>,
}

impl<'a> AlphabetEnumerator<'a> {
    pub fn new(
        abstractions: [&'a ControlAbstraction; 2],
        sampled_inputs: &'a mut IndexSet<Option<VariableId>>,
    ) -> Self {
        let selector = DepthFirstEnumerator::new(abstractions[0], SAMPLING_LIMITS, &|_| None);
        AlphabetEnumerator { selector, abstractions, sampled_inputs }
    }

    fn select_index(&mut self, count: usize) -> usize {
        self.selector.select_index(count as u64) as usize
    }

    fn select_value(&mut self, input: Option<VariableId>, domain: &Domain) -> Value {
        if let Some(size) =
            domain.size().filter(|&size| size <= SAMPLING_LIMITS.max_exhaustive_size)
        {
            return domain.nth(self.selector.select_index(size));
        }
        self.sampled_inputs.insert(input);
        let mut values = IndexSet::new();
        for abstraction in self.abstractions {
            let value_abstraction = match input {
                Some(variable) => abstraction.value_abstraction(variable),
                None => abstraction.is_clock_relevant.then_some(&ValueAbstraction::Exact),
            };
            if let Some(value_abstraction) = value_abstraction {
                let partition = DomainPartition::new(domain, value_abstraction, SAMPLING_LIMITS);
                values.extend((0..partition.len()).map(|index| partition.nth(domain, index).0));
            }
        }
        if values.is_empty() {
            return domain.compute_typical_value();
        }
        values[self.select_index(values.len())].clone()
    }
}

impl OutcomeEnumerator for AlphabetEnumerator<'_> {
    fn advance(&mut self) -> bool {
        self.selector.advance()
    }
}

impl DecisionSource for AlphabetEnumerator<'_> {
    fn draw_input(&mut self, request: &mut InputRequest) -> EvalResult<DrawnInput> {
        let variable = request.variable;
        if request.model()[variable].role == VariableRole::Observed {
            return request.draw_from_class(request.classes[0].id, Domain::compute_typical_value);
        }
        let class = request.classes[self.select_index(request.classes.len())].id;
        request.draw_from_class(class, |domain| self.select_value(Some(variable), domain))
    }

    fn draw_delay(&mut self, domain: &Domain) -> EvalResult<Value> {
        Ok(self.select_value(None, domain))
    }

    fn select_branch(&mut self, branches: &[Weighted<TransitionId>]) -> EvalResult<usize> {
        Ok(self.select_index(branches.len()))
    }

    fn select_synchronized_choice(&mut self, choices: &[Weighted<ChoiceId>]) -> EvalResult<usize> {
        Ok(self.select_index(choices.len()))
    }
}

/// Formats the message of `step`, as in `after 1s withdraw(amount = 50)`, or returns `None` if the
/// step sends none. Two steps have the same text if and only if the adapter gets the same message.
pub(super) fn format_message(model: &Model, step: Step) -> Option<String> {
    let format_delay =
        |micros| format!("after {}", Value::Duration(micros).display(&Type::Duration));
    let Some(event) = step.event(model) else {
        return step.wait().map(format_delay);
    };
    let mut arguments: Vec<String> = (step.inputs(model))
        .map(|(name, value)| format!("{name} = {}", serde_json::json!(value)))
        .collect();
    arguments.sort();
    let mut message =
        step.wait().map_or_else(String::new, |micros| format_delay(micros) + " ") + event;
    if !arguments.is_empty() {
        message += &format!("({})", arguments.join(", "));
    }
    let collaboration = model.collaboration.as_ref();
    if let Some(sent) =
        collaboration.and_then(|collaboration| collaboration.message(step.transition))
    {
        let (kind, sender) =
            (if sent.is_signal { "signal" } else { "call" }, sent.sender.as_deref());
        message += &format!(
            " as {kind} {} from {} to {}",
            sent.name,
            sender.unwrap_or("the tester"),
            sent.receiver
        );
    }
    Some(message)
}
