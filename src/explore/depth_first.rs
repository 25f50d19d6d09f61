//! Enumerates the distinguishable outcomes of a move by depth-first search over its decisions.

use super::abstraction::{ControlAbstraction, ValueAbstraction};
use super::decision_log::DecisionLog;
use super::partition::{DomainPartition, SamplingLimits, compute_likelihood};
use super::successors::OutcomeEnumerator;
use crate::eval::EvalResult;
use crate::interp::{DecisionSource, Domain, DrawnInput, InputRequest, Weighted};
use crate::ir::*;

/// Produces every outcome that `abstraction` distinguishes, with its probability.
pub struct DepthFirstEnumerator<'a> {
    abstraction: &'a ControlAbstraction,
    sampling_limits: SamplingLimits,
    /// Returns what is known about an input, or `None` if it is unconstrained.
    evidence: &'a dyn Fn(&mut InputRequest) -> Option<InputEvidence>,
    /// For each decision of the step, the index of the current alternative and the alternative
    /// count.
    decision_stack: Vec<(u64, u64)>,
    depth: usize,
    pub decision_log: DecisionLog,
    /// The probability of the current outcome, given the move. 0 if it contradicts the evidence.
    pub probability: f64,
    /// Whether the current outcome used a sample of a domain instead of an exact partition.
    pub is_approximate: bool,
    /// The number of factors of `probability` that are densities of known floats, not
    /// probabilities.
    pub density_count: u32,
}

/// What is known about an input before it is drawn.
pub enum InputEvidence {
    Value(Value),
    Class(ClassId),
    /// A value that belongs to no class.
    Impossible,
}

impl<'a> DepthFirstEnumerator<'a> {
    pub fn new(
        abstraction: &'a ControlAbstraction,
        sampling_limits: SamplingLimits,
        evidence: &'a dyn Fn(&mut InputRequest) -> Option<InputEvidence>,
    ) -> DepthFirstEnumerator<'a> {
        DepthFirstEnumerator {
            abstraction,
            sampling_limits,
            evidence,
            decision_stack: Vec::new(),
            depth: 0,
            decision_log: DecisionLog::default(),
            probability: 1.0,
            is_approximate: false,
            density_count: 0,
        }
    }

    /// Returns the index of the current alternative of the next decision. Once the outcome has
    /// probability 0, returns 0 and does not enumerate the remaining decisions.
    pub fn select_index(&mut self, alternative_count: u64) -> u64 {
        if self.probability == 0.0 {
            return 0;
        }
        if self.depth == self.decision_stack.len() {
            self.decision_stack.push((0, alternative_count));
        }
        self.depth += 1;
        self.decision_stack[self.depth - 1].0
    }

    fn select_alternative<T: Copy>(
        &mut self,
        alternatives: &[Weighted<T>],
        to_probability_id: fn(T) -> ProbabilityId,
    ) -> usize {
        let mut possible =
            (0..alternatives.len()).filter(|&index| alternatives[index].probability > 0.0);
        let selected = self.select_index(possible.clone().count() as u64);
        let index = possible.nth(selected as usize).unwrap_or(0);
        self.probability *= alternatives[index].probability;
        self.decision_log.record(alternatives, to_probability_id, index, false);
        index
    }

    fn select_value(
        &mut self,
        domain: &Domain,
        value_abstraction: Option<&ValueAbstraction>,
    ) -> Value {
        let Some(value_abstraction) = value_abstraction else {
            return domain.compute_typical_value();
        };
        let partition = DomainPartition::new(domain, value_abstraction, self.sampling_limits);
        self.is_approximate |= matches!(partition, DomainPartition::Sample(_));
        let (value, probability) = partition.nth(domain, self.select_index(partition.len()));
        self.probability *= probability;
        value
    }
}

impl OutcomeEnumerator for DepthFirstEnumerator<'_> {
    fn advance(&mut self) -> bool {
        self.decision_stack.truncate(self.depth);
        self.decision_log.clear();
        (self.depth, self.probability, self.is_approximate) = (0, 1.0, false);
        self.density_count = 0;
        while let Some((selected, alternative_count)) = self.decision_stack.pop() {
            if selected + 1 < alternative_count {
                self.decision_stack.push((selected + 1, alternative_count));
                return true;
            }
        }
        false
    }
}

impl DecisionSource for DepthFirstEnumerator<'_> {
    fn draw_input(&mut self, request: &mut InputRequest) -> EvalResult<DrawnInput> {
        let (evidence, value_abstraction) =
            ((self.evidence)(request), self.abstraction.value_abstraction(request.variable));
        if evidence.is_none() && value_abstraction.is_none() {
            let first_possible = request.classes.iter().position(|class| class.probability > 0.0);
            let index = first_possible.unwrap_or(0);
            self.decision_log.record(request.classes, ProbabilityId::Class, index, true);
            return request
                .draw_from_class(request.classes[index].id, Domain::compute_typical_value);
        }
        let class =
            request.classes[self.select_alternative(request.classes, ProbabilityId::Class)].id;
        request.draw_from_class(class, |domain| match evidence {
            None => self.select_value(domain, value_abstraction),
            Some(InputEvidence::Class(known_class)) if known_class == class => {
                self.select_value(domain, value_abstraction)
            }
            Some(InputEvidence::Value(value)) if domain.contains(&value) => {
                self.probability *= compute_likelihood(domain, &value);
                self.density_count +=
                    u32::from(matches!(domain, Domain::Float { low, high, .. } if low < high));
                value
            }
            Some(_) => {
                self.probability = 0.0;
                domain.compute_typical_value()
            }
        })
    }

    fn draw_delay(&mut self, domain: &Domain) -> EvalResult<Value> {
        Ok(self.select_value(
            domain,
            self.abstraction.is_clock_relevant.then_some(&ValueAbstraction::Exact),
        ))
    }

    fn select_branch(&mut self, branches: &[Weighted<TransitionId>]) -> EvalResult<usize> {
        Ok(self.select_alternative(branches, ProbabilityId::Branch))
    }

    fn select_synchronized_choice(&mut self, choices: &[Weighted<ChoiceId>]) -> EvalResult<usize> {
        Ok(self.select_alternative(choices, ProbabilityId::Choice))
    }
}
