//! The `most-probable` strategy: one test, by a greedy walk. Always taking the most probable
//! transition, as the published method does, can loop forever, so the walk takes the most probable
//! transition that it has not yet taken, and steps toward `End` when none is left.

use super::strategy::SequentialStrategy;
use super::termination::{TerminationPolicy, build_nontermination_error};
use super::{Case, GenerationError, Generator, Request};
use crate::coverage::Coverage;
use crate::eval::EvalResult;
use crate::interp::{
    DecisionSource, Domain, DrawnInput, InputRequest, Machine, NoSystem, Trace, Weighted,
};
use crate::ir::*;
use crate::random::SeededRng;

pub(super) struct MostProbableStrategy<'g> {
    generator: &'g Generator<'g>,
    rng: SeededRng,
    max_steps: usize,
}

impl<'g> MostProbableStrategy<'g> {
    pub fn new(generator: &'g Generator<'g>, request: &Request) -> Self {
        MostProbableStrategy {
            generator,
            rng: SeededRng::new(request.seed, 1),
            max_steps: generator.resolve_max_steps(request),
        }
    }

    fn generate_test(&mut self, machine: &mut Machine, test: &mut Trace) -> EvalResult<()> {
        let root = find_max_index(self.generator.profile.roots.iter().copied()).unwrap_or(0);
        machine.start(RootId(root as u32), test)?;
        let mut is_taken = vec![false; self.generator.model.choices.len()];
        let mut moves = Vec::new();
        while test.len() < self.max_steps {
            machine.list_moves(&mut moves)?;
            moves.retain(|candidate| {
                candidate.probability > 0.0 && !is_taken[candidate.choice.index()]
            });
            let Some(best_index) =
                find_max_index(moves.iter().map(|candidate| candidate.probability))
            else {
                break;
            };
            machine.fire(moves[best_index], &mut ModalDecisions, &mut NoSystem, test)?;
            for transition in test.last().into_iter().flat_map(|step| step.transitions()) {
                is_taken[self.generator.model[transition].choice.index()] = true;
            }
        }
        let mut termination = TerminationPolicy::default();
        while !machine.has_ended() {
            if test.len() / 2 >= self.max_steps {
                return Err(build_nontermination_error(machine, self.max_steps).into());
            }
            let (chosen, is_repeat) = termination.select_move(self.generator, machine)?;
            if is_repeat {
                termination.plan_path_to_end(
                    self.generator,
                    machine,
                    self.max_steps.saturating_mul(2) - test.len(),
                );
            }
            // The most probable inputs may be what prevents termination, so a repeated move is
            // random.
            match termination.fire_planned_step(machine, &mut NoSystem, test)? {
                true => {}
                false if is_repeat => machine.fire(chosen, &mut self.rng, &mut NoSystem, test)?,
                false => machine.fire(chosen, &mut ModalDecisions, &mut NoSystem, test)?,
            }
        }
        Ok(())
    }
}

impl SequentialStrategy for MostProbableStrategy<'_> {
    fn generate_next(&mut self, case: &mut Case, _: &Coverage) -> Result<bool, GenerationError> {
        if case.id > 1 {
            return Ok(false);
        }
        let mut machine = self.generator.create_machine();
        match self.generate_test(&mut machine, &mut case.test) {
            Ok(()) => Ok(true),
            Err(error) => Err(GenerationError::new(case, &machine, &error)),
        }
    }
}

/// Returns the index of the maximum probability. Among values that differ only by rounding error,
/// the first wins.
fn find_max_index(probabilities: impl Iterator<Item = f64>) -> Option<usize> {
    let maximum = probabilities.enumerate().reduce(|maximum, other| {
        if other.1 > maximum.1 * (1.0 + PROBABILITY_TOLERANCE) { other } else { maximum }
    });
    maximum.map(|(index, _)| index)
}

fn select_most_probable<T>(alternatives: &[Weighted<T>]) -> usize {
    find_max_index(alternatives.iter().map(|alternative| alternative.probability)).unwrap_or(0)
}

/// Selects the most probable alternative of each decision, and the typical value of each domain.
struct ModalDecisions;

impl DecisionSource for ModalDecisions {
    fn draw_input(&mut self, request: &mut InputRequest) -> EvalResult<DrawnInput> {
        request.draw_from_class(
            request.classes[select_most_probable(request.classes)].id,
            Domain::compute_typical_value,
        )
    }

    fn draw_delay(&mut self, domain: &Domain) -> EvalResult<Value> {
        Ok(domain.compute_typical_value())
    }

    fn select_branch(&mut self, branches: &[Weighted<TransitionId>]) -> EvalResult<usize> {
        Ok(select_most_probable(branches))
    }

    fn select_synchronized_choice(&mut self, choices: &[Weighted<ChoiceId>]) -> EvalResult<usize> {
        Ok(select_most_probable(choices))
    }
}
