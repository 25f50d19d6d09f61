//! Logs the random decisions of a step with the probabilities of their alternatives, to compute
//! information content and likelihood ratios.

use super::abstraction::ControlAbstraction;
use crate::eval::EvalResult;
use crate::interp::{
    DecisionSource, Domain, DrawnInput, InputRequest, Machine, Move, NoSystem, Step, StepSpec,
    Trace, Weighted,
};
use crate::ir::*;
use std::ops::Range;

#[derive(Default)]
pub struct DecisionLog {
    alternatives: Vec<Weighted<ProbabilityId>>,
    decisions: Vec<DecisionEntry>,
}

struct DecisionEntry {
    /// The alternatives of the decision, as a range of `DecisionLog::alternatives`.
    range: Range<usize>,
    /// An index into `DecisionLog::alternatives`.
    selected_index: usize,
    is_irrelevant: bool,
}

pub struct LoggedDecision<'a> {
    pub alternatives: &'a [Weighted<ProbabilityId>],
    pub selected: Weighted<ProbabilityId>,
    /// The decision cannot affect the path of the test, so `selected` represents all alternatives.
    pub is_irrelevant: bool,
}

/// An alternative that has a positive probability under one profile and probability 0 under
/// another.
#[derive(Clone, Copy, Debug)]
pub struct SupportMismatch(pub ProbabilityId);

impl DecisionLog {
    pub fn clear(&mut self) {
        self.alternatives.clear();
        self.decisions.clear();
    }

    pub fn record<T: Copy>(
        &mut self,
        alternatives: &[Weighted<T>],
        to_probability_id: fn(T) -> ProbabilityId,
        selected_index: usize,
        is_irrelevant: bool,
    ) {
        let start = self.alternatives.len();
        self.alternatives.extend(alternatives.iter().map(|alternative| Weighted {
            id: to_probability_id(alternative.id),
            probability: alternative.probability,
        }));
        self.decisions.push(DecisionEntry {
            range: start..self.alternatives.len(),
            selected_index: start + selected_index,
            is_irrelevant,
        });
    }

    /// Returns the number of alternatives of all logged decisions, as a measure of work.
    pub fn alternative_count(&self) -> usize {
        self.alternatives.len()
    }

    pub fn decisions(&self) -> impl Iterator<Item = LoggedDecision<'_>> {
        self.decisions.iter().map(|entry| LoggedDecision {
            alternatives: &self.alternatives[entry.range.clone()],
            selected: self.alternatives[entry.selected_index],
            is_irrelevant: entry.is_irrelevant,
        })
    }

    /// Returns the information content of the control-relevant decisions.
    pub fn compute_information_bits(&self) -> f64 {
        let relevant = self.decisions().filter(|decision| !decision.is_irrelevant);
        relevant.map(|decision| -libm::log2(decision.selected.probability)).sum()
    }

    /// Returns the probability of these decisions divided by their probability in `other`, the log
    /// of the same step under another profile. An irrelevant decision contributes the expected
    /// ratio over its alternatives.
    pub fn compute_likelihood_ratio(&self, other: &DecisionLog) -> Result<f64, SupportMismatch> {
        let mut ratio = 1.0;
        for (decision, other_decision) in self.decisions().zip(other.decisions()) {
            let mut mean_ratio = 0.0;
            for (alternative, other_alternative) in
                decision.alternatives.iter().zip(other_decision.alternatives)
            {
                mean_ratio += alternative.probability
                    * compute_likelihood_ratio(*alternative, other_alternative.probability)?;
            }
            ratio *= if decision.is_irrelevant {
                mean_ratio
            } else {
                compute_likelihood_ratio(decision.selected, other_decision.selected.probability)?
            };
        }
        Ok(ratio)
    }
}

/// Returns the probability of `alternative` divided by `other_probability`, or an error if only the
/// divisor is 0.
pub fn compute_likelihood_ratio(
    alternative: Weighted<ProbabilityId>,
    other_probability: f64,
) -> Result<f64, SupportMismatch> {
    match (alternative.probability > 0.0, other_probability > 0.0) {
        (false, _) => Ok(0.0),
        (true, true) => Ok(alternative.probability / other_probability),
        (true, false) => Err(SupportMismatch(alternative.id)),
    }
}

/// Replays the steps of a test to compute their probability under the profile of `machine`.
pub struct LikelihoodReplay<'p> {
    pub machine: Machine<'p>,
    /// The decisions of the most recent step.
    pub decision_log: DecisionLog,
    /// If `None`, every decision counts as control-relevant.
    abstraction: Option<&'p ControlAbstraction>,
    moves: Vec<Move>,
    test: Trace,
}

impl<'p> LikelihoodReplay<'p> {
    pub fn new(
        machine: Machine<'p>,
        abstraction: Option<&'p ControlAbstraction>,
    ) -> LikelihoodReplay<'p> {
        LikelihoodReplay {
            machine,
            decision_log: DecisionLog::default(),
            abstraction,
            moves: Vec::new(),
            test: Trace::default(),
        }
    }

    pub fn start_test(&mut self, root: RootId) -> EvalResult<()> {
        let (model, profile) = (self.machine.model(), self.machine.profile());
        let to_weighted = |id: RootId| Weighted { id, probability: profile.roots[id.index()] };
        let roots: Vec<_> = model.root_ids().map(to_weighted).collect();
        self.decision_log.clear();
        self.decision_log.record(&roots, ProbabilityId::Root, root.index(), false);
        self.machine.start(root, &mut self.test)
    }

    /// Replays and logs `step`, which must be the next step of a test that was generated without a
    /// system under test.
    pub fn replay_step(&mut self, step: Step) -> EvalResult<()> {
        self.machine.list_moves(&mut self.moves)?;
        let choice = self.machine.model()[step.transition].choice;
        let index = self.moves.iter().position(|candidate| candidate.choice == choice).unwrap_or(0);
        let to_weighted = |candidate: &Move| Weighted {
            id: candidate.choice,
            probability: candidate.probability,
        };
        let alternatives: Vec<_> = self.moves.iter().map(to_weighted).collect();
        self.decision_log.clear();
        self.decision_log.record(&alternatives, ProbabilityId::Choice, index, false);
        self.replay_move(self.moves[index], step)
    }

    /// Fires `selected_move` as in `step`. Appends to the log only the decisions that follow the
    /// selection of the move.
    pub fn replay_move(&mut self, selected_move: Move, step: Step) -> EvalResult<()> {
        let (model, step_spec) = (self.machine.model(), StepSpec::from(step));
        let mut recorder = RecordingDecisions {
            inner: step_spec.to_decision_source(model),
            abstraction: self.abstraction,
            decision_log: &mut self.decision_log,
        };
        self.test.clear(RootId(0));
        self.machine.fire(selected_move, &mut recorder, &mut NoSystem, &mut self.test)
    }
}

/// A decision source that delegates to `inner` and logs its decisions.
struct RecordingDecisions<'a, D> {
    inner: D,
    abstraction: Option<&'a ControlAbstraction>,
    decision_log: &'a mut DecisionLog,
}

impl<D: DecisionSource> DecisionSource for RecordingDecisions<'_, D> {
    fn draw_input(&mut self, request: &mut InputRequest) -> EvalResult<DrawnInput> {
        let drawn = self.inner.draw_input(request)?;
        let is_irrelevant = self
            .abstraction
            .is_some_and(|abstraction| abstraction.value_abstraction(request.variable).is_none());
        let index = request.classes.iter().position(|class| class.id == drawn.class());
        self.decision_log.record(
            request.classes,
            ProbabilityId::Class,
            index.unwrap_or(0),
            is_irrelevant,
        );
        Ok(drawn)
    }

    fn draw_delay(&mut self, domain: &Domain) -> EvalResult<Value> {
        self.inner.draw_delay(domain)
    }

    fn select_branch(&mut self, branches: &[Weighted<TransitionId>]) -> EvalResult<usize> {
        let index = self.inner.select_branch(branches)?;
        self.decision_log.record(branches, ProbabilityId::Branch, index, false);
        Ok(index)
    }

    fn select_synchronized_choice(&mut self, choices: &[Weighted<ChoiceId>]) -> EvalResult<usize> {
        let index = self.inner.select_synchronized_choice(choices)?;
        self.decision_log.record(choices, ProbabilityId::Choice, index, false);
        Ok(index)
    }
}
