//! Concretizes a collaboration path into a test. Values that do not affect the path are drawn at
//! random.

use super::automaton::Path;
use super::enumerate::FeasiblePaths;
use super::stage::read_stage_slot;
use crate::dataflow::{Precision, Relevance};
use crate::eval::EvalResult;
use crate::generate::Generator;
use crate::interp::{
    DecisionSource, Domain, DrawnInput, InputRequest, Machine, Move, NoSystem, StepSpec, Trace,
    Weighted,
};
use crate::ir::*;
use crate::random::SeededRng;
use crate::search::Refinement;

pub(super) struct PathConcretizer<'g> {
    pub machine: Machine<'g>,
    generator: &'g Generator<'g>,
    /// The indices of the current test's steps whose values the search chose.
    searched_steps: Vec<usize>,
    relevance: &'g Relevance,
    rng: SeededRng,
    moves: Vec<Move>,
}

/// A decision source that replays the branch and the slots that satisfy `is_bound` from `planned`,
/// and draws the other slots at random.
struct PartialReplay<'a, D> {
    planned: D,
    is_bound: &'a dyn Fn(VariableSlot) -> bool,
    clock_slot: VariableSlot,
    rng: &'a mut SeededRng,
}

impl<'g> PathConcretizer<'g> {
    pub fn new(generator: &'g Generator<'g>, rng: SeededRng) -> PathConcretizer<'g> {
        PathConcretizer {
            machine: generator.create_machine(),
            generator,
            searched_steps: Vec::new(),
            relevance: generator.search.analyses.relevance(Precision::Guards),
            rng,
            moves: Vec::new(),
        }
    }

    /// Executes `paths`, which has one path for each component, into `test`.
    pub fn concretize(
        &mut self,
        feasible_paths: &FeasiblePaths,
        paths: &[Path],
        test: &mut Trace,
    ) -> EvalResult<()> {
        let witnesses = feasible_paths
            .components
            .iter()
            .zip(paths)
            .flat_map(|(component, path)| component.reconstruct_outcomes(path));
        let mut steps: Vec<(usize, u32)> = witnesses.collect();
        steps.sort_unstable();
        let model = self.machine.model();
        self.machine.start(RootId(0), test)?;
        let start = self.machine.save_configuration();
        self.searched_steps.clear();
        for (event, outcome) in steps {
            let planned =
                feasible_paths.outcomes.results[outcome as usize].as_ref().map_err(Clone::clone)?;
            self.advance_to_state(Some(model[model[planned.transition].choice].source), test)?;
            let written_values =
                feasible_paths.events.stage(event).writes.iter().zip(&planned.value_indices);
            let is_output = |slot| {
                feasible_paths.events.events[event].outputs.iter().any(|output| output.0 == slot)
            };
            let matches_plan = |machine: &Machine| {
                written_values.clone().filter(|&(&slot, _)| is_output(slot)).all(
                    |(&slot, &value_index)| {
                        read_stage_slot(machine, slot)
                            == feasible_paths.outcomes.values[value_index as usize]
                    },
                )
            };
            self.take_planned_step(&planned.to_step_spec(), matches_plan, test)?;
        }
        self.advance_to_state(None, test)?;
        let refinement = Refinement {
            context: &self.generator.search,
            relevance: self.relevance,
            keeps_boundaries: false,
        };
        refinement.refine_test(&mut self.machine, &start, &self.searched_steps, test);
        Ok(())
    }

    /// Takes deterministic steps until the machine is in state `goal` or the test has ended.
    fn advance_to_state(&mut self, goal: Option<ChoiceSource>, test: &mut Trace) -> EvalResult<()> {
        while Some(ChoiceSource::State(self.machine.state())) != goal && !self.machine.has_ended() {
            self.machine.list_moves(&mut self.moves)?;
            self.machine.fire(self.moves[0], &mut self.rng, &mut NoSystem, test)?;
        }
        Ok(())
    }

    /// Takes the step of `plan`. It tries random values first, and keeps them if `matches_plan` is
    /// true. Otherwise it takes the values of the relevant slots from `plan`.
    fn take_planned_step(
        &mut self,
        plan: &StepSpec,
        matches_plan: impl Fn(&Machine) -> bool,
        test: &mut Trace,
    ) -> EvalResult<()> {
        let (model, relevance) = (self.machine.model(), self.relevance);
        let choice = model[plan.transition].choice;
        if model[choice].stimuli().is_empty() {
            return self.machine.replay_step(plan, test).map(drop);
        }
        let mut decisions = PartialReplay {
            planned: plan.to_decision_source(model),
            is_bound: &|_| false,
            clock_slot: model.clock_slot(),
            rng: &mut self.rng,
        };
        let (before, step_count) = (self.machine.save_configuration(), test.len());
        if self.machine.fire_if_enabled(choice, &mut decisions, &mut NoSystem, test) == Ok(true)
            && matches_plan(&self.machine)
        {
            return Ok(());
        }
        self.machine.restore_configuration(&before);
        test.truncate(step_count);
        self.searched_steps.push(step_count);
        let is_relevant = |slot| relevance.is_relevant(slot);
        decisions.is_bound = &is_relevant;
        if self.machine.fire_if_enabled(choice, &mut decisions, &mut { plan }, test)? {
            Ok(())
        } else {
            self.machine.replay_step(plan, test).map(drop)
        }
    }
}

impl<D: DecisionSource> DecisionSource for PartialReplay<'_, D> {
    fn draw_input(&mut self, request: &mut InputRequest) -> EvalResult<DrawnInput> {
        if (self.is_bound)(request.variable.0) {
            self.planned.draw_input(request)
        } else {
            self.rng.draw_input(request)
        }
    }

    fn draw_delay(&mut self, domain: &Domain) -> EvalResult<Value> {
        if (self.is_bound)(self.clock_slot) {
            self.planned.draw_delay(domain)
        } else {
            self.rng.draw_delay(domain)
        }
    }

    fn select_branch(&mut self, branches: &[Weighted<TransitionId>]) -> EvalResult<usize> {
        self.planned.select_branch(branches)
    }

    fn select_synchronized_choice(&mut self, choices: &[Weighted<ChoiceId>]) -> EvalResult<usize> {
        self.planned.select_synchronized_choice(choices)
    }
}
