//! The execution state of one test: its active states, its variables and its clock.

use super::step_choice::Firing;
use super::{Move, Program, StepDetail, Trace, Weighted};
use crate::eval::{Budget, Comparison, Compiler, EvalResult, Frame};
use crate::ir::*;

/// Executes a [`Program`] under a profile, one step at a time.
#[derive(Clone)]
pub struct Machine<'p> {
    pub(super) program: &'p Program<'p>,
    pub(super) model: &'p Model,
    pub(super) profile: &'p Profile,
    pub(super) frame: Frame,
    /// Indexed by `RegionId`: the active state, or `None` if the region is not running.
    pub(super) states: Vec<Option<StateId>>,
    /// Indexed by `VariableCode::value_flag_index`: whether the variable has been given a value.
    pub(super) has_value: Vec<bool>,
    /// The number in the next placeholder for an observed value.
    pub(super) next_placeholder: i64,
    /// The number of operations charged to the budget since the size of the variables was last
    /// checked.
    pub(super) work_since_size_check: usize,
    pub(super) scratch: ScratchBuffers,
}

/// Buffers that are reused between steps, so that a step allocates nothing.
#[derive(Clone, Default)]
pub(super) struct ScratchBuffers {
    pub moves: Vec<Move>,
    pub firings: Vec<Firing>,
    pub branches: Vec<Weighted<TransitionId>>,
    pub classes: Vec<Weighted<ClassId>>,
    pub observed: Vec<VariableId>,
    /// If `Some`, collects each choice whose conditions are evaluated.
    pub considered_choices: Option<Vec<ChoiceId>>,
    pub probe_batch_count: u64,
    /// The transition of the choice that started the current step, as opposed to those that are
    /// synchronized with it. `None` until its branch has been selected.
    pub leading_transition: Option<TransitionId>,
    /// The step that a runtime error aborted: its choice, and its transition if one was selected.
    pub failed_step: Option<(ChoiceId, Option<TransitionId>)>,
    /// The details that `failed_step` had recorded.
    pub failed_details: Vec<StepDetail>,
    /// The targets that replace those of the model during [`Machine::fire_redirected`].
    pub redirects: Vec<(TransitionId, StateId)>,
}

/// A snapshot of all the state that the rest of a test depends on. Equal configurations have the
/// same possible continuations.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Configuration {
    states: Box<[Option<StateId>]>,
    words: Box<[i64]>,
    values: Box<[Value]>,
    has_value: Box<[bool]>,
    now: i64,
    next_placeholder: i64,
}

impl Configuration {
    /// Returns the active state of each running region, outermost first.
    pub fn states(&self) -> impl Iterator<Item = StateId> + Clone {
        self.states.iter().flatten().copied()
    }

    /// Returns the values of the variables that are not scalars.
    pub fn values(&self) -> &[Value] {
        &self.values
    }

    /// Copies the variables and the clock into `frame`, which must belong to the same model.
    pub fn copy_into(&self, frame: &mut Frame) {
        frame.words[..self.words.len()].copy_from_slice(&self.words);
        frame.values[..self.values.len()].clone_from_slice(&self.values);
        frame.now = self.now;
    }
}

impl<'p> Machine<'p> {
    /// Creates a machine that has no active state until [`Machine::start`] is called.
    pub fn new(program: &'p Program<'p>, profile: &'p Profile) -> Machine<'p> {
        let mut machine = Machine {
            program,
            model: program.model(),
            profile,
            frame: Frame::new(&program.layout),
            states: vec![None; program.model().regions.len()],
            has_value: vec![false; program.value_flag_count],
            next_placeholder: 0,
            work_since_size_check: 0,
            scratch: ScratchBuffers::default(),
        };
        machine.reset_variables(IdRange::new(0..program.variables.len()));
        machine
    }

    pub fn program(&self) -> &'p Program<'p> {
        self.program
    }

    pub fn model(&self) -> &'p Model {
        self.model
    }

    pub fn profile(&self) -> &'p Profile {
        self.profile
    }

    /// Starts a test at the `Invoke` of `root` with the initial values, and clears `trace`.
    pub fn start(&mut self, root: RootId, trace: &mut Trace) -> EvalResult<()> {
        trace.clear(root);
        self.scratch.failed_step = None;
        let model = self.model;
        for region in 0..self.states.len() {
            if let Some(state) = self.states[region].take() {
                model
                    .enclosing_instances(model[state].instance)
                    .for_each(|id| self.reset_variables(model[id].variables));
            }
        }
        self.frame.budget.reset();
        (self.frame.now, self.work_since_size_check) = (0, 0);
        self.next_placeholder = self.program.first_placeholder.unwrap_or(0);
        let instance = &model[model[root].instance];
        self.states[0] = Some(instance.invoke);
        self.initialize_variables(self.program.shared_variables)?;
        if let Some(setup) = &self.program.use_cases[root.index()].setup {
            setup.run(&mut self.frame)?;
        }
        self.initialize_variables(instance.variables)?;
        self.abandon_step(trace);
        if let Some(probes) = &self.program.probes {
            self.record_configuration_probes(probes, trace);
        }
        Ok(())
    }

    /// Returns the active state of the outermost region.
    #[inline]
    pub fn state(&self) -> StateId {
        self.states[0].unwrap_or(StateId(0))
    }

    /// Returns the active state of each running region, outermost first.
    pub fn states(&self) -> impl Iterator<Item = StateId> + Clone {
        self.states.iter().flatten().copied()
    }

    pub fn state_of(&self, region: RegionId) -> Option<StateId> {
        self.states[region.index()]
    }

    /// Returns `true` if the test has reached its `End`.
    pub fn has_ended(&self) -> bool {
        self.model.is_final(self.state())
    }

    /// Returns the test's clock, in microseconds.
    pub fn now(&self) -> i64 {
        self.frame.now
    }

    /// Returns the number in the next placeholder for an observed value.
    pub fn next_placeholder_number(&self) -> i64 {
        self.next_placeholder
    }

    /// Returns the value of `variable`, or the zero of its type if it is unset or out of scope.
    pub fn get(&self, variable: VariableId) -> Value {
        self.frame.get(self.program.layout.slot(variable))
    }

    /// Returns, for each held output in order of id, whether it has been given a value.
    pub fn held_value_flags(&self) -> &[bool] {
        &self.has_value[..self.program.held_outputs.len()]
    }

    /// Returns the value of a variable, or of the clock.
    pub fn read_slot(&self, slot: VariableSlot) -> Value {
        if slot == self.model.clock_slot() {
            Value::Duration(self.now())
        } else {
            self.get(VariableId(slot))
        }
    }

    /// Removes and returns the comparisons that a [`Program::with_comparison_log`] has logged.
    pub fn take_comparisons(&mut self) -> Vec<Comparison> {
        std::mem::take(&mut self.frame.comparisons)
    }

    pub fn budget(&self) -> &Budget {
        &self.frame.budget
    }

    pub fn set(&mut self, variable: VariableId, value: Value) {
        self.frame.set(self.program.layout.slot(variable), value);
        if self.program.probes.is_some()
            && let Some(flag_index) = self.program.variables[variable.index()].value_flag_index
        {
            self.has_value[flag_index] = true;
        }
    }

    /// Sets the outermost active state, the clock and the next placeholder without running any
    /// action. Inner regions keep their states, so `state` must not enter or leave an AND-state.
    pub fn jump_to_state(&mut self, state: StateId, now: i64, next_placeholder: i64) {
        (self.states[0], self.frame.now, self.next_placeholder) =
            (Some(state), now, next_placeholder);
    }

    /// Returns the shared variables and those of the active instances, in order of id.
    pub fn list_variables_in_scope(&self) -> Vec<VariableId> {
        let instances = self
            .states()
            .flat_map(|state| self.model.enclosing_instances(self.model[state].instance));
        let instance_variables =
            instances.flat_map(|instance| self.model[instance].variables.iter());
        let mut variables: Vec<VariableId> =
            self.program.shared_variables.iter().chain(instance_variables).collect();
        variables.sort_unstable();
        variables.dedup();
        variables
    }

    pub fn save_configuration(&self) -> Configuration {
        let (word_count, value_count) = self.program.layout.variable_counts();
        Configuration {
            states: self.states[..].into(),
            words: self.frame.words[..word_count].into(),
            values: self.frame.values[..value_count].into(),
            has_value: self.has_value[..].into(),
            now: self.frame.now,
            next_placeholder: self.next_placeholder,
        }
    }

    /// Restores a configuration that a machine of the same model saved.
    pub fn restore_configuration(&mut self, saved: &Configuration) {
        self.states.copy_from_slice(&saved.states);
        saved.copy_into(&mut self.frame);
        self.has_value.copy_from_slice(&saved.has_value);
        self.next_placeholder = saved.next_placeholder;
        // A failed step may have exhausted the budget.
        self.frame.budget.reset();
        self.scratch.failed_step = None;
    }

    /// Compiles and evaluates an expression that is not part of the model. Its assignments persist,
    /// unless it fails.
    pub fn evaluate(&mut self, expr: &Expr) -> EvalResult<Value> {
        let mut compiler = Compiler::for_model(self.model);
        let code = compiler.compile_value(expr);
        let saved = self.save_configuration();
        let original_frame = std::mem::replace(&mut self.frame, Frame::new(compiler.layout()));
        self.restore_configuration(&saved);
        let result = code(&mut self.frame);
        let saved = if result.is_ok() { self.save_configuration() } else { saved };
        self.frame = original_frame;
        self.restore_configuration(&saved);
        result
    }

    /// Returns the `ensures` conditions of the use case of `root` that are currently false.
    pub fn find_violated_postconditions(
        &mut self,
        root: RootId,
    ) -> EvalResult<Vec<&'p Postcondition>> {
        let declared = self.model[root].use_case.iter().flat_map(|use_case| &use_case.ensures);
        let mut violated = Vec::new();
        for (postcondition, code) in declared.zip(&self.program.use_cases[root.index()].ensures) {
            if let Some(condition) = code
                && !condition.evaluate(&mut self.frame)?
            {
                violated.push(postcondition);
            }
        }
        Ok(violated)
    }

    pub(super) fn initialize_variables(
        &mut self,
        variables: IdRange<VariableId>,
    ) -> EvalResult<()> {
        for code in &self.program.variables[variables.range()] {
            let value = match &code.initial {
                Some(initial) => initial(&mut self.frame)?,
                None => code.zero.clone(),
            };
            self.frame.set(code.slot, value);
            if let Some(value_flag_index) = code.value_flag_index {
                self.has_value[value_flag_index] = code.initial.is_some();
            }
        }
        Ok(())
    }

    pub(crate) fn reset_variable(&mut self, variable: VariableId) {
        self.reset_variables(IdRange::new(variable.index()..variable.index() + 1));
    }

    /// Zeroes `variables` as they go out of scope, so that they do not distinguish configurations.
    pub(super) fn reset_variables(&mut self, variables: IdRange<VariableId>) {
        for code in &self.program.variables[variables.range()] {
            self.frame.set(code.slot, code.zero.clone());
            if let Some(value_flag_index) = code.value_flag_index {
                self.has_value[value_flag_index] = false;
            }
        }
    }
}
