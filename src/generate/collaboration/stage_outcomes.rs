//! Computes the outcomes of each stage for the values that it reads, and memoizes them so that the
//! interpreter runs once for each combination.

use super::stage::{Stage, StageKind, placeholder_slot, read_stage_slot};
use crate::dataflow::Precision;
use crate::eval::RuntimeError;
use crate::explore::{DecisionReplay, STEP_COST, run_metered};
use crate::generate::Generator;
use crate::interp::{Configuration, NoSystem, StepSpec, Trace};
use crate::ir::*;
use crate::search::{EdgeLabel, InputSampling, NodeId, SearchConfig, StateSpace};
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::ops::Range;

/// The value index of a slot's initial value. Any other is an index into [`Outcomes::values`].
pub(super) const INITIAL_VALUE_INDEX: u32 = u32::MAX;

pub(super) struct StageEvaluator<'g> {
    state_space: StateSpace<'g>,
    collaboration: &'g Collaboration,
    start: Configuration,
    /// Indexed by slot.
    initial_values: Vec<Value>,
    /// Indexed by state, and keyed by the value indices that its stage reads.
    outcome_cache: Vec<FxHashMap<Box<[u32]>, Range<u32>>>,
    /// Indexed by state: whether its inputs use `InputSampling::Heuristic`.
    is_sampled: Vec<bool>,
    pub outcomes: Outcomes,
    /// `false` once a value that may change an outcome was not tried.
    pub is_exact: bool,
    /// The work at which the search stops.
    pub work_limit: u64,
    scratch_test: Trace,
}

#[derive(Default)]
pub(super) struct Outcomes {
    pub results: Vec<Result<StageOutcome, RuntimeError>>,
    pub values: IndexSet<Value, FxBuildHasher>,
}

pub(super) struct StageOutcome {
    pub transition: TransitionId,
    /// The step with its relevant drawn values. `None` if the stage draws nothing.
    pub drawn_step: Option<Box<StepSpec>>,
    /// Whether a condition is true, or a `repeat` continues.
    pub flag: bool,
    /// The value index of each slot that the stage writes.
    pub value_indices: Box<[u32]>,
}

impl Outcomes {
    /// Returns `None` for a runtime error or a skipped event.
    pub fn get(&self, id: u32) -> Option<&StageOutcome> {
        self.results.get(id as usize)?.as_ref().ok()
    }
}

impl StageOutcome {
    pub fn to_step_spec(&self) -> StepSpec {
        self.drawn_step
            .as_deref()
            .cloned()
            .unwrap_or_else(|| StepSpec::from_transition(self.transition))
    }

    /// The first class that the step draws from. For an object's setup, it identifies the state.
    pub fn class(&self) -> Option<ClassId> {
        self.drawn_step.as_ref()?.classes.first().copied()
    }
}

impl<'g> StageEvaluator<'g> {
    pub fn new(
        generator: &'g Generator<'g>,
        collaboration: &'g Collaboration,
        precision: Precision,
    ) -> Result<StageEvaluator<'g>, RuntimeError> {
        let config = SearchConfig { precision, ..SearchConfig::new([]) };
        let (mut space, mut test) = (StateSpace::new(&generator.search, config), Trace::default());
        space.machine.start(RootId(0), &mut test)?;
        let state_count = generator.model.states.len();
        Ok(StageEvaluator {
            start: space.machine.save_configuration(),
            initial_values: (0..=placeholder_slot(generator.model))
                .map(|slot| read_stage_slot(&space.machine, slot))
                .collect(),
            is_exact: space.find_placeholder_variable().is_none(),
            state_space: space,
            collaboration,
            outcome_cache: vec![FxHashMap::default(); state_count],
            is_sampled: vec![false; state_count],
            outcomes: Outcomes::default(),
            work_limit: u64::MAX,
            scratch_test: test,
        })
    }

    /// The work so far in the units of `LayerBuilder`, five of which make one unit of `StateSpace`.
    pub fn work(&self) -> u64 {
        5 * self.state_space.work
    }

    pub fn is_budget_exhausted(&self) -> bool {
        self.work() > self.work_limit
    }

    /// Switches the inputs of `stage` to heuristic sampling. An object's setup is exempt, because
    /// its initial values are already sampled.
    pub fn enable_sampling(&mut self, state: StateId, stage: &Stage) {
        let model = self.state_space.model();
        let is_object = matches!(stage.kind, StageKind::Setup)
            && model.outgoing_transitions(state).any(|id| model[id].action().is_some());
        if !is_object && !std::mem::replace(&mut self.is_sampled[state.index()], true) {
            self.outcome_cache[state.index()].clear();
        }
    }

    /// Returns the outcomes of `stage` for `value_indices`, as a range of [`Outcomes::results`].
    /// The head of a `repeat` has two: continue, and then exit.
    pub fn compute_outcomes(
        &mut self,
        state: StateId,
        stage: &Stage,
        value_indices: &[u32],
    ) -> Range<u32> {
        if let Some(cached) = self.outcome_cache[state.index()].get(value_indices) {
            return cached.clone();
        }
        let first_index = self.outcomes.results.len();
        let model = self.state_space.model();
        match stage.kind {
            StageKind::Repeat(..) => {
                model.outgoing_transitions(state).for_each(|id| self.add_pure_outcome(id))
            }
            _ if !stage.has_draws => {
                let error = self.fire_enabled_transitions(state, stage, value_indices).err();
                self.outcomes.results.extend(error.map(Err));
            }
            _ => {
                self.enumerate_draws(state, stage, value_indices);
                if self.state_space.is_sampled() && !self.is_sampled[state.index()] {
                    self.outcomes.results.truncate(first_index);
                    self.is_sampled[state.index()] = true;
                    self.enumerate_draws(state, stage, value_indices);
                }
                self.is_exact &= !self.state_space.is_sampled();
            }
        }
        let outcome_range = first_index as u32..self.outcomes.results.len() as u32;
        self.outcome_cache[state.index()].insert(value_indices.into(), outcome_range.clone());
        outcome_range
    }

    /// Moves the machine to `state` and sets the slots that `stage` reads. Other slots are
    /// unchanged.
    fn load_stage_inputs(&mut self, state: StateId, stage: &Stage, value_indices: &[u32]) {
        let (clock, mut counters) = (self.state_space.model().clock_slot(), [0, 0]);
        for (&slot, &value_index) in stage.reads.iter().zip(value_indices) {
            let value = self.outcomes.values.get_index(value_index as usize);
            let value = value.unwrap_or(&self.initial_values[slot as usize]);
            match slot.checked_sub(clock) {
                Some(counter_index) => {
                    counters[counter_index as usize] = value.as_i64().unwrap_or(0)
                }
                None => self.state_space.machine.set(VariableId(slot), value.clone()),
            }
        }
        self.state_space.machine.jump_to_state(state, counters[0], counters[1]);
        self.state_space.work += STEP_COST / 4;
    }

    /// Adds the outcomes of a stage without draws. Unlike that of `enumerate_draws`, the cost is
    /// independent of the model's size.
    fn fire_enabled_transitions(
        &mut self,
        state: StateId,
        stage: &Stage,
        value_indices: &[u32],
    ) -> Result<(), RuntimeError> {
        let (model, mut moves) = (self.state_space.model(), Vec::new());
        self.load_stage_inputs(state, stage, value_indices);
        run_metered(&mut self.state_space.work, &mut self.state_space.machine, |machine| {
            machine.list_moves(&mut moves)
        })?;
        for id in
            moves.iter().flat_map(|enabled_move| model[enabled_move.choice].transitions.iter())
        {
            match self.collaboration.transition_roles[id.index()] {
                TransitionRole::Rejection => {}
                TransitionRole::Dispatch => {
                    self.fire_enabled_transitions(model[id].target, stage, value_indices)?
                }
                TransitionRole::Condition(_) => self.add_pure_outcome(id),
                _ => {
                    let replay =
                        DecisionReplay { forced_branch: Some(id), ..DecisionReplay::default() };
                    self.load_stage_inputs(state, stage, value_indices);
                    self.add_step_outcome(id, replay, stage);
                }
            }
        }
        Ok(())
    }

    fn add_pure_outcome(&mut self, transition: TransitionId) {
        let role = self.collaboration.transition_roles[transition.index()];
        self.outcomes.results.push(Ok(StageOutcome {
            transition,
            drawn_step: None,
            flag: matches!(role, TransitionRole::Continue | TransitionRole::Condition(true)),
            value_indices: Box::default(),
        }));
    }

    fn enumerate_draws(&mut self, state: StateId, stage: &Stage, value_indices: &[u32]) {
        self.state_space.machine.restore_configuration(&self.start);
        self.load_stage_inputs(state, stage, value_indices);
        self.state_space.clear();
        self.state_space.config.sampling = if self.is_sampled[state.index()] {
            InputSampling::Heuristic
        } else {
            InputSampling::Exhaustive
        };
        let entry = self.state_space.intern_current();
        self.add_edge_outcomes(entry, stage);
        let errors =
            self.state_space.first_node_error.iter().chain(self.state_space.choice_errors.values());
        self.outcomes.results.extend(errors.take(1).cloned().map(Err));
    }

    fn add_edge_outcomes(&mut self, node: NodeId, stage: &Stage) {
        self.state_space.expand(node);
        for id in self.state_space.node(node).edges.clone() {
            let edge = self.state_space.edge(id);
            let EdgeLabel::Step(transition) = edge.label else {
                continue;
            };
            match self.collaboration.transition_roles[transition.index()] {
                TransitionRole::Rejection => {}
                TransitionRole::Dispatch => self.add_edge_outcomes(edge.to, stage),
                _ => {
                    let replay = DecisionReplay::new(&edge.decisions);
                    self.state_space.restore_node(node);
                    self.add_step_outcome(transition, replay, stage);
                }
            }
        }
    }

    /// Takes the choice of `transition` with `replay`, and adds the outcome if that fires
    /// `transition`.
    fn add_step_outcome(
        &mut self,
        transition: TransitionId,
        mut replay: DecisionReplay,
        stage: &Stage,
    ) {
        let choice = self.state_space.model()[transition].choice;
        self.scratch_test.clear(RootId(0));
        let space = &mut self.state_space;
        let fired = run_metered(&mut space.work, &mut space.machine, |machine| {
            machine.fire_if_enabled(choice, &mut replay, &mut NoSystem, &mut self.scratch_test)
        });
        if let Err(error) = fired {
            return self.outcomes.results.push(Err(error));
        }
        let Some(step) = self.scratch_test.last().filter(|step| step.transition == transition)
        else {
            return;
        };
        let values =
            stage.writes.iter().map(|&slot| read_stage_slot(&self.state_space.machine, slot));
        let value_indices = values.map(|value| self.outcomes.values.insert_full(value).0 as u32);
        let outcome = StageOutcome {
            transition,
            drawn_step: stage.has_draws.then(|| Box::new(step.into())),
            flag: false,
            value_indices: value_indices.collect(),
        };
        self.outcomes.results.push(Ok(outcome));
    }
}
