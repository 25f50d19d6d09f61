//! Fires one step: finds the synchronized choices of other regions, applies the stimuli, selects
//! the branches, runs the exit hooks, actions and entry hooks, and checks the invariants.

use super::moves::{Readiness, normalize_probabilities};
use super::program::HookCode;
use super::step_choice::Firing;
use super::{DecisionSource, Machine, Move, StepDetail, SystemUnderTest, Trace, Weighted};
use crate::eval::{Budget, Effect, EvalResult, RuntimeError, compute_value_size};
use crate::ir::*;

/// The limit, in items and bytes, on the total size of a test's variables, and separately on that
/// of its inputs and outputs.
const MAX_VALUE_SIZE: usize = Budget::MAX_OPERATIONS_PER_STEP;

impl Machine<'_> {
    /// Fires `chosen` and appends the step to `trace`. `system` supplies the observed values. After
    /// an error `trace` is unchanged, but the machine remains in mid-step for
    /// [`Machine::explain_error`], and must be restored or restarted.
    pub fn fire(
        &mut self,
        chosen: Move,
        decisions: &mut impl DecisionSource,
        system: &mut dyn SystemUnderTest,
        trace: &mut Trace,
    ) -> EvalResult<()> {
        self.fire_enabled(chosen.choice, decisions, system, trace)
    }

    /// Like [`Machine::fire`], but each transition in `redirects` leads to the state given with it,
    /// which must be a possible target in its instance.
    pub(crate) fn fire_redirected(
        &mut self,
        chosen: Move,
        redirects: &[(TransitionId, StateId)],
        decisions: &mut impl DecisionSource,
        system: &mut dyn SystemUnderTest,
        trace: &mut Trace,
    ) -> EvalResult<()> {
        self.scratch.redirects.extend_from_slice(redirects);
        let result = self.fire_general(chosen.choice, decisions, system, trace);
        self.scratch.redirects.clear();
        result.or_else(|error| self.handle_step_error(error, chosen.choice, system, trace))
    }

    /// Fires `choice` if it is enabled, and returns whether it was.
    pub fn fire_if_enabled(
        &mut self,
        choice: ChoiceId,
        decisions: &mut impl DecisionSource,
        system: &mut dyn SystemUnderTest,
        trace: &mut Trace,
    ) -> EvalResult<bool> {
        let is_enabled = self.find_move(choice)?.is_some();
        if is_enabled {
            self.fire_enabled(choice, decisions, system, trace)?;
        }
        Ok(is_enabled)
    }

    #[inline]
    pub(super) fn fire_enabled(
        &mut self,
        choice: ChoiceId,
        decisions: &mut dyn DecisionSource,
        system: &mut dyn SystemUnderTest,
        trace: &mut Trace,
    ) -> EvalResult<()> {
        let result = match self.program.choices[choice.index()].simple_transition {
            Some((transition, target)) => self.fire_simple(transition, target, trace),
            None => self.fire_general(choice, decisions, system, trace),
        };
        if let (Some(probes), Ok(())) = (&self.program.probes, &result) {
            self.record_configuration_probes(probes, trace);
        }
        result.or_else(|error| self.handle_step_error(error, choice, system, trace))
    }

    /// Records the partial step if `error` follows a false `expect` and `system` checks
    /// expectations. Otherwise abandons the step and returns `error`.
    #[cold]
    fn handle_step_error(
        &mut self,
        error: RuntimeError,
        choice: ChoiceId,
        system: &dyn SystemUnderTest,
        trace: &mut Trace,
    ) -> EvalResult<()> {
        let has_failed = self.frame.expectations.iter().any(|&(_, is_satisfied)| !is_satisfied);
        let simple = self.program.choices[choice.index()].simple_transition;
        let leading_transition =
            simple.map(|(transition, _)| transition).or(self.scratch.leading_transition);
        match leading_transition.filter(|_| has_failed && system.checks_expectations()) {
            Some(leading_transition) => self.finish_step(leading_transition, trace),
            None => Err(error),
        }
        .inspect_err(|_| {
            let branches = self.model[choice].transitions;
            let unforked_transition = (!self.model[choice].is_fork).then(|| branches.get(0));
            self.scratch.failed_step = Some((choice, leading_transition.or(unforked_transition)));
            self.scratch.failed_details = trace.pending_details().to_vec();
            self.abandon_step(trace);
        })
    }

    #[inline]
    fn fire_simple(
        &mut self,
        transition: TransitionId,
        target: StateId,
        trace: &mut Trace,
    ) -> EvalResult<()> {
        self.run_effect(&self.program.transitions[transition.index()].action)?;
        self.states[0] = Some(target);
        self.finish_step(transition, trace)
    }

    #[inline(never)]
    fn fire_general(
        &mut self,
        choice: ChoiceId,
        decisions: &mut dyn DecisionSource,
        system: &mut dyn SystemUnderTest,
        trace: &mut Trace,
    ) -> EvalResult<()> {
        let model = self.model;
        let mut firings = std::mem::take(&mut self.scratch.firings);
        firings.clear();
        self.scratch.leading_transition = None;
        let leading_firing = self.build_firing(choice);
        firings.push(leading_firing);
        if model[choice].is_asynchronous() {
            trace.details.push(StepDetail::From(leading_firing.from));
        }
        if let Some(event) = model[choice].event
            && self.program.is_synchronized_event[event.index()]
        {
            self.collect_synchronized_firings(
                leading_firing.region,
                event,
                decisions,
                &mut firings,
            )?;
        }
        self.apply_stimuli(&firings, decisions, system, trace)?;
        for firing in firings.iter_mut().filter(|firing| model[firing.choice].is_fork) {
            let mut branches = std::mem::take(&mut self.scratch.branches);
            self.collect_enabled_branches(firing.choice, &mut branches)?;
            firing.transition = branches[decisions.select_branch(&branches)?].id;
            self.scratch.branches = branches;
            if let Some(probes) = &self.program.probes {
                let selected_pool = model[firing.transition].pool;
                self.record_branch_probes(probes, firing.choice, selected_pool, trace);
            }
        }
        let leading_transition = firings[0].transition;
        self.scratch.leading_transition = Some(leading_transition);
        trace.details.extend(
            firings[1..]
                .iter()
                .map(|firing| StepDetail::Synchronized(firing.transition, firing.from)),
        );
        // The system cannot observe which region's choice was selected first, so the order of
        // execution must not depend on that.
        firings.sort_unstable_by_key(|firing| firing.region);
        firings.iter().try_for_each(|firing| self.execute_transition(firing, trace))?;
        self.scratch.firings = firings;
        if self.program.has_invariants {
            self.check_invariants()?;
        }
        self.expect_held_outputs();
        self.finish_step(leading_transition, trace)
    }

    fn build_firing(&self, choice: ChoiceId) -> Firing {
        let region = self.model[self.model[choice].instance].region;
        Firing {
            region,
            from: self.state_of(region).unwrap_or(self.state()),
            choice,
            transition: self.model[choice].transitions.get(0),
        }
    }

    /// Appends a firing for each region that is concurrent with `region` and can take `event`.
    fn collect_synchronized_firings(
        &mut self,
        mut region: RegionId,
        event: EventId,
        decisions: &mut dyn DecisionSource,
        firings: &mut Vec<Firing>,
    ) -> EvalResult<()> {
        let model = self.model;
        while let Some((owner, current_instance)) = model[region].owner {
            let regions = model[owner].and_state.iter().flat_map(|and_state| &and_state.regions);
            for &sibling in regions.filter(|&&instance| instance != current_instance) {
                self.find_synchronized_choice(model[sibling].region, event, decisions, firings)?;
            }
            region = model.region_of(owner);
        }
        Ok(())
    }

    /// Appends the firings by which `region` or its inner regions take `event`. As in UML, an inner
    /// transition has priority over an outer one.
    fn find_synchronized_choice(
        &mut self,
        region: RegionId,
        event: EventId,
        decisions: &mut dyn DecisionSource,
        firings: &mut Vec<Firing>,
    ) -> EvalResult<()> {
        let model = self.model;
        let Some(state) = self.state_of(region) else {
            return Ok(());
        };
        let has_event = |choice: ChoiceId| model[choice].event == Some(event);
        let (initial_firing_count, mut moves) = (firings.len(), Vec::new());
        let mut is_interruptible = true;
        if let Some(and_state) = self.running_and_state(state) {
            for &inner in &and_state.regions {
                self.find_synchronized_choice(model[inner].region, event, decisions, firings)?;
            }
        } else if model.choices_of(state).iter().copied().any(has_event)
            || self.program.states[state.index()].is_interruptible
                && model.outgoing_choices(state).any(has_event)
        {
            is_interruptible = self.collect_state_moves(state, &mut moves)? != Readiness::Urgent;
        } else {
            return Ok(());
        }
        if is_interruptible
            && firings.len() == initial_firing_count
            && !moves.iter().any(|candidate| has_event(candidate.choice))
        {
            self.collect_asynchronous_moves(state, &mut moves)?;
        }
        let mut candidates: Vec<Weighted<ChoiceId>> = moves
            .iter()
            .filter(|candidate| has_event(candidate.choice))
            .map(|candidate| Weighted { id: candidate.choice, probability: candidate.probability })
            .collect();
        if !candidates.is_empty() {
            normalize_probabilities(&mut candidates, |candidate| &mut candidate.probability);
            firings.push(
                self.build_firing(
                    candidates[decisions.select_synchronized_choice(&candidates)?].id,
                ),
            );
        }
        Ok(())
    }

    fn execute_transition(&mut self, firing: &Firing, trace: &mut Trace) -> EvalResult<()> {
        let scope = self.model[firing.choice].instance;
        self.exit_state(firing.from, scope, trace)?;
        self.run_effect(&self.program.transitions[firing.transition.index()].action)?;
        let redirect = self.scratch.redirects.iter().find(|(id, _)| *id == firing.transition);
        let target = redirect.map_or(self.model[firing.transition].target, |&(_, target)| target);
        self.enter_state(target, firing.region)
    }

    /// Exits the active states in the regions of `state`, then `state`, then its enclosing
    /// instances up to but excluding `scope`, innermost first.
    fn exit_state(
        &mut self,
        state: StateId,
        scope: InstanceId,
        trace: &mut Trace,
    ) -> EvalResult<()> {
        let (model, program) = (self.model, self.program);
        for &instance in model[state].and_state.iter().flat_map(|and_state| &and_state.regions) {
            let region = model[instance].region.index();
            if let Some(inner) = self.states[region] {
                self.exit_state(inner, model[state].instance, trace)?;
                self.states[region] = None;
            }
        }
        self.run_hook(&program.states[state.index()].hooks, |hooks| &hooks.exit)?;
        for instance in
            model.enclosing_instances(model[state].instance).take_while(|&inner| inner != scope)
        {
            if !model[instance].variables.is_empty() {
                self.record_outputs(trace)?;
                self.reset_variables(model[instance].variables);
            }
            self.run_hook(&program.instances[instance.index()], |hooks| &hooks.exit)?;
        }
        Ok(())
    }

    fn enter_state(&mut self, state: StateId, region: RegionId) -> EvalResult<()> {
        let (model, program) = (self.model, self.program);
        self.states[region.index()] = Some(state);
        let instance = model[state].instance;
        if model[instance].invoke == state {
            self.run_hook(&program.instances[instance.index()], |hooks| &hooks.entry)?;
            self.initialize_variables(model[instance].variables)?;
        }
        self.run_hook(&program.states[state.index()].hooks, |hooks| &hooks.entry)?;
        let mut regions = model[state].and_state.iter().flat_map(|and_state| &and_state.regions);
        regions.try_for_each(|&inner| self.enter_state(model[inner].invoke, model[inner].region))
    }

    fn check_invariants(&mut self) -> EvalResult<()> {
        let (model, program) = (self.model, self.program);
        for region in model.region_ids() {
            let Some(state) =
                self.state_of(region).filter(|state| program.states[state.index()].has_invariants)
            else {
                continue;
            };
            let enclosing_hooks = model
                .enclosing_instances(model[state].instance)
                .take_while(|&instance| model[instance].region == region)
                .map(|instance| &program.instances[instance.index()]);
            for hooks in enclosing_hooks.chain([&program.states[state.index()].hooks]).flatten() {
                for (invariant, span) in &hooks.invariants {
                    if !invariant.evaluate(&mut self.frame)? {
                        return Err(self.build_invariant_error(state, *span));
                    }
                }
            }
        }
        Ok(())
    }

    fn expect_held_outputs(&mut self) {
        for (&output, &has_value) in self.program.held_outputs.iter().zip(&self.has_value) {
            if has_value {
                self.frame.mark_assigned(output);
            }
        }
    }

    #[inline]
    fn finish_step(&mut self, transition: TransitionId, trace: &mut Trace) -> EvalResult<()> {
        if !self.frame.assigned_outputs.is_empty() || !self.frame.expectations.is_empty() {
            self.record_outputs(trace)?;
            let expectations = self.frame.expectations.drain(..);
            trace.details.extend(
                expectations.map(|(id, is_satisfied)| StepDetail::Expect(id, is_satisfied)),
            );
        }
        self.work_since_size_check += self.frame.budget.reset();
        if self.work_since_size_check > MAX_VALUE_SIZE {
            self.check_memory_limit()?;
        }
        trace.finish_step(transition);
        Ok(())
    }

    fn record_outputs(&mut self, trace: &mut Trace) -> EvalResult<()> {
        for index in 0..self.frame.assigned_outputs.len() {
            let output = self.frame.assigned_outputs[index];
            let value = self.get(output);
            self.charge_value_size(&value, trace)?;
            self.expect_output(output, value, trace)?;
        }
        self.commit_held_outputs();
        Ok(())
    }

    /// Clears the list of assigned outputs, and sets their value flags.
    fn commit_held_outputs(&mut self) {
        for output in self.frame.assigned_outputs.drain(..) {
            if let Some(value_flag_index) = self.program.variables[output.index()].value_flag_index
            {
                self.has_value[value_flag_index] = true;
            }
        }
    }

    /// Adds the size of `value` to that of `trace`, and fails if the total exceeds
    /// [`MAX_VALUE_SIZE`]. Numeric values are not counted.
    #[inline]
    pub(super) fn charge_value_size(&self, value: &Value, trace: &mut Trace) -> EvalResult<()> {
        if value.as_f64().is_none() {
            trace.value_size += compute_value_size(value);
            if trace.value_size > MAX_VALUE_SIZE {
                return Err(self
                    .build_size_limit_error("the inputs and outputs of one test", MAX_VALUE_SIZE));
            }
        }
        Ok(())
    }

    /// Fails if the total size of the variables exceeds [`MAX_VALUE_SIZE`]. Their growth is bounded
    /// by the operations charged to the budget, so this is called only after that many operations.
    #[cold]
    fn check_memory_limit(&mut self) -> EvalResult<()> {
        self.work_since_size_check = 0;
        if self.frame.values.iter().map(compute_value_size).sum::<usize>() > MAX_VALUE_SIZE {
            Err(self.build_size_limit_error("the variables", MAX_VALUE_SIZE))
        } else {
            Ok(())
        }
    }

    pub(super) fn abandon_step(&mut self, trace: &mut Trace) {
        trace.truncate(trace.len());
        self.commit_held_outputs();
        self.frame.expectations.clear();
    }

    fn run_hook(
        &mut self,
        hooks: &Option<Box<HookCode>>,
        select_hook: fn(&HookCode) -> &Option<Effect>,
    ) -> EvalResult<()> {
        hooks.as_deref().map_or(Ok(()), |hooks| self.run_effect(select_hook(hooks)))
    }

    #[inline]
    fn run_effect(&mut self, effect: &Option<Effect>) -> EvalResult<()> {
        effect.as_ref().map_or(Ok(()), |effect| effect.run(&mut self.frame))
    }
}
