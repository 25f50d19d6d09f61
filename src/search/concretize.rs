//! Concretizes a path through a state space into a test.

use super::refine_values::Refinement;
use super::state_space::{EdgeId, EdgeLabel, StateSpace};
use crate::coverage::CoverageKind;
use crate::eval::RuntimeError;
use crate::explore::{DecisionReplay, RandomizedInputs};
use crate::interp::{DecisionSource, NoSystem, Trace};
use crate::ir::{ChoiceId, TransitionId, VariableSlot};
use crate::random::SeededRng;

impl StateSpace<'_> {
    /// Executes `path` into `test`. The path starts at the origin or, if `test` is empty, at the
    /// machine's configuration. Values that do not affect the path are drawn at random; the others
    /// are the most probable ones that take it. Fails if a variable that the nodes omit changes the
    /// path (`Err(None)`) or causes a runtime error.
    pub fn concretize_path(
        &mut self,
        path: &[EdgeId],
        rng: &mut SeededRng,
        test: &mut Trace,
    ) -> Result<(), Option<RuntimeError>> {
        let (mut start, mut searched_steps) = (self.machine.save_configuration(), Vec::new());
        for &edge in path {
            match self.edge(edge).label {
                EdgeLabel::Start(root) => {
                    self.machine.start(root, test).map_err(Some)?;
                    start = self.machine.save_configuration();
                }
                EdgeLabel::Step(transition) => {
                    if self.concretize_step(edge, transition, rng, test)? {
                        searched_steps.push(test.len() - 1);
                    }
                }
            }
        }
        let refinement = Refinement {
            context: self.context,
            relevance: &self.relevance,
            keeps_boundaries: self.config.tracks(CoverageKind::Boundaries),
        };
        refinement.refine_test(&mut self.machine, &start, &searched_steps, test);
        Ok(())
    }

    /// Returns whether the step uses values that the search chose.
    fn concretize_step(
        &mut self,
        edge: EdgeId,
        transition: TransitionId,
        rng: &mut SeededRng,
        test: &mut Trace,
    ) -> Result<bool, Option<RuntimeError>> {
        let (model, relevance) = (self.model(), self.relevance.clone());
        let (choice, to) = (model[transition].choice, self.edge(edge).to);
        if !model[choice].stimuli().is_empty() || self.edge(edge).decisions.len() > 1 {
            let (before, step_count) = (self.machine.save_configuration(), test.len());
            let randomization_levels: [&dyn Fn(VariableSlot) -> bool; 2] =
                [&|_| true, &|slot| !relevance.is_relevant(slot)];
            for (attempt, is_randomized) in randomization_levels.into_iter().enumerate() {
                let mut replay = DecisionReplay::new(&self.edge(edge).decisions);
                replay.randomized_inputs = Some(RandomizedInputs {
                    rng,
                    is_randomized,
                    clock_slot: model.clock_slot(),
                    keeps_classes: self.config.tracks(CoverageKind::Classes),
                });
                match self.replay_edge(edge, choice, &mut replay, test) {
                    Ok(()) if self.is_at_node(to) => return Ok(attempt > 0),
                    Err(Some(_)) => self.recover_from_error(&before),
                    _ => self.machine.restore_configuration(&before),
                }
                test.truncate(step_count);
            }
        }
        self.replay_edge(edge, choice, &mut DecisionReplay::new(&self.edge(edge).decisions), test)?;
        Ok(!model[choice].stimuli().is_empty())
    }

    /// Takes `choice`, and succeeds if the step covers every item of `edge`.
    fn replay_edge(
        &mut self,
        edge: EdgeId,
        choice: ChoiceId,
        decisions: &mut impl DecisionSource,
        test: &mut Trace,
    ) -> Result<(), Option<RuntimeError>> {
        if !self.machine.fire_if_enabled(choice, decisions, &mut NoSystem, test).map_err(Some)? {
            return Err(None);
        }
        let mut last_transitions = self.node(self.edge(edge).from).last_transitions.clone();
        let mut covered = Vec::new();
        self.scratch_coverage.list_step_items(test, &mut last_transitions, &mut covered);
        covered.sort_unstable();
        let covers_edge_items =
            self.items(edge).iter().all(|item| covered.binary_search(item).is_ok());
        covers_edge_items.then_some(()).ok_or(None)
    }
}
