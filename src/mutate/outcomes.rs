//! The two enumerators of the outcomes of a move, both by depth-first search over its decisions:
//! the tester tries input values, and the system takes those of a message.

use super::exchange::StepMessage;
use super::mutant_set::MutantSet;
use crate::dataflow::Relevance;
use crate::diagnostic::Diagnostic;
use crate::eval::EvalResult;
use crate::explore::{DomainIndex, DrawnValue, IndexedDomain};
use crate::interp::{
    Configuration, DecisionSource, Domain, DrawnInput, InputRequest, Step, SystemUnderTest,
    Weighted,
};
use crate::ir::*;
use crate::random::SeededRng;
use crate::search::BoundaryValueFinder;

/// The size up to which every value of a domain is tried, with a [`ValueSampler`] and without one.
const MAX_SAMPLED_DOMAIN_SIZE: i128 = 8;
const MAX_EXHAUSTIVE_DOMAIN_SIZE: i128 = 4096;

/// For each decision of a step, the alternatives that remain. The last one is the current one.
#[derive(Default)]
pub(super) struct DecisionStack {
    alternatives: Vec<Vec<DomainIndex>>,
    depth: usize,
    /// If set, each decision is random, and [`DecisionStack::advance`] always returns `true`.
    pub rng: Option<SeededRng>,
}

impl DecisionStack {
    /// Returns the current alternative of the next decision. `list_alternatives` must return at
    /// least one, and is called only when the decision is new.
    fn select(&mut self, list_alternatives: impl FnOnce() -> Vec<DomainIndex>) -> DomainIndex {
        if self.depth == self.alternatives.len() {
            let mut alternatives = list_alternatives();
            alternatives.reverse();
            self.rng.iter_mut().for_each(|rng| rng.shuffle(&mut alternatives));
            self.alternatives.push(alternatives);
        }
        self.depth += 1;
        self.alternatives[self.depth - 1].last().copied().unwrap_or(0)
    }

    fn select_index(&mut self, count: usize) -> usize {
        if count == 1 { 0 } else { self.select(|| (0..count as DomainIndex).collect()) as usize }
    }

    /// Prepares to repeat the current outcome.
    pub fn rewind(&mut self) {
        self.depth = 0;
    }

    /// Selects the next outcome. Returns `false` if there is none.
    pub fn advance(&mut self) -> bool {
        self.alternatives.truncate(std::mem::take(&mut self.depth));
        if self.rng.is_some() {
            self.alternatives.clear();
            return true;
        }
        while let Some(alternatives) = self.alternatives.last_mut() {
            alternatives.pop();
            if !alternatives.is_empty() {
                return true;
            }
            self.alternatives.pop();
        }
        false
    }
}

/// Selects the values of large domains at which a comparison changes its result, and their
/// neighbors.
pub(super) struct ValueSampler<'m> {
    pub finder: BoundaryValueFinder<'m>,
    pub relevance: &'m Relevance,
}

/// The tester's decisions for `choice` in the configuration `source`.
pub(super) struct TesterDecisions<'a, 'm> {
    pub stack: &'a mut DecisionStack,
    /// `None` for exhaustive enumeration, which [`MAX_EXHAUSTIVE_DOMAIN_SIZE`] still limits.
    pub sampler: Option<&'a mut ValueSampler<'m>>,
    pub mutants: &'a MutantSet,
    /// Indexed by `VariableId`: whether one value of the variable stands for all.
    pub is_inert: &'a [bool],
    pub source: &'a Configuration,
    pub choice: ChoiceId,
    pub drawn_values: Vec<DrawnValue>,
    /// Set if a value that can make a difference is not tried.
    pub is_incomplete: &'a mut bool,
}

impl TesterDecisions<'_, '_> {
    fn select_value(
        &mut self,
        domain: &Domain,
        slot: VariableSlot,
        class: Option<ClassId>,
    ) -> Value {
        let domain = IndexedDomain::new(domain);
        let max_size = if self.sampler.is_some() {
            MAX_SAMPLED_DOMAIN_SIZE
        } else {
            MAX_EXHAUSTIVE_DOMAIN_SIZE
        };
        let ordinal = self.stack.select(|| {
            if domain.count() <= max_size {
                return (domain.low..=domain.high).collect();
            }
            *self.is_incomplete = true;
            let mut ordinals = vec![domain.typical_ordinal()];
            let is_read =
                self.mutants.is_read.get(slot as usize).unwrap_or(&self.mutants.is_clock_read);
            let boundaries = match &mut self.sampler {
                Some(ValueSampler { finder, relevance }) if domain.is_interval() && *is_read => {
                    let draw = (self.choice, slot);
                    finder.find_boundary_ordinals(
                        relevance,
                        draw,
                        self.source,
                        &self.drawn_values,
                        class,
                        domain,
                    )
                }
                _ if *is_read => vec![domain.low, domain.high],
                _ => Vec::new(),
            };
            for ordinal in
                boundaries.iter().flat_map(|ordinal| [*ordinal, ordinal - 1, ordinal + 1])
            {
                if !ordinals.contains(&domain.clamp(ordinal)) {
                    ordinals.push(domain.clamp(ordinal));
                }
            }
            ordinals
        });
        self.drawn_values.push((class, domain.value_at(ordinal)));
        domain.value_at(ordinal)
    }
}

impl DecisionSource for TesterDecisions<'_, '_> {
    fn draw_input(&mut self, request: &mut InputRequest) -> EvalResult<DrawnInput> {
        let variable = request.variable;
        if self.is_inert[variable.index()] {
            return request.draw_from_class(request.classes[0].id, Domain::compute_typical_value);
        }
        let class = request.classes[self.stack.select_index(request.classes.len())].id;
        request.draw_from_class(class, |domain| self.select_value(domain, variable.0, Some(class)))
    }

    fn draw_delay(&mut self, domain: &Domain) -> EvalResult<Value> {
        Ok(self.select_value(domain, self.mutants.reference.model().clock_slot(), None))
    }

    fn select_branch(&mut self, branches: &[Weighted<TransitionId>]) -> EvalResult<usize> {
        Ok(self.stack.select_index(branches.len()))
    }

    fn select_synchronized_choice(&mut self, choices: &[Weighted<ChoiceId>]) -> EvalResult<usize> {
        Ok(self.stack.select_index(choices.len()))
    }
}

/// The system's decisions on receiving `message`, or in a silent step.
pub(super) struct SystemDecisions<'a> {
    pub stack: &'a mut DecisionStack,
    pub message: Option<&'a StepMessage>,
    /// `None` if the step has no `after`. Otherwise, whether an `after` allows the message's delay.
    pub allows_delay: Option<bool>,
    /// Whether the step has failed because it cannot have the message's inputs.
    pub has_refused_input: bool,
}

impl DecisionSource for SystemDecisions<'_> {
    fn draw_input(&mut self, request: &mut InputRequest) -> EvalResult<DrawnInput> {
        let variable = &request.model()[request.variable];
        let mut arguments = self.message.iter().flat_map(|message| &message.inputs);
        let argument = arguments.find(|argument| {
            argument.name == variable.name && argument.ty == *variable.ty.strip_optional()
        });
        if let Some(value) = argument.and_then(|argument| request.part.project(&argument.value)) {
            for class in request.classes {
                if let Ok(domain) = request.evaluate_domain(class.id)
                    && domain.contains(value)
                {
                    return Ok(DrawnInput::new(class.id, &domain, value.clone()));
                }
            }
        }
        self.has_refused_input = true;
        Err(Diagnostic::error("no class contains the input").into())
    }

    fn draw_delay(&mut self, domain: &Domain) -> EvalResult<Value> {
        let delay = Value::Duration(self.message.map_or(0, |message| message.delay));
        *self.allows_delay.get_or_insert(false) |= domain.contains(&delay);
        Ok(delay)
    }

    fn select_branch(&mut self, branches: &[Weighted<TransitionId>]) -> EvalResult<usize> {
        Ok(self.stack.select_index(branches.len()))
    }

    fn select_synchronized_choice(&mut self, choices: &[Weighted<ChoiceId>]) -> EvalResult<usize> {
        Ok(self.stack.select_index(choices.len()))
    }
}

/// Reports the observed values that the test has, and the type's default value for any other.
pub(super) struct RecordedObservations<'a> {
    pub mutants: &'a MutantSet,
    pub observed: &'a [(VariableId, Value)],
    /// Set if the system reads a value that the test does not have.
    pub has_unknown_value: bool,
}

impl SystemUnderTest for RecordedObservations<'_> {
    fn observe(&mut self, _: Step, variables: &[VariableId]) -> EvalResult<Option<Vec<Value>>> {
        let model = self.mutants.reference.model();
        let find_value = |&id: &VariableId| {
            let is_same = |other: VariableId| {
                model[other].name == model[id].name && model[other].ty == model[id].ty
            };
            let recorded = self.observed.iter().find(|(other, _)| is_same(*other));
            self.has_unknown_value |= recorded.is_none() && self.mutants.is_read[id.index()];
            recorded.map_or_else(|| model[id].ty.default_value(), |(_, value)| value.clone())
        };
        Ok(Some(variables.iter().map(find_value).collect()))
    }
}
