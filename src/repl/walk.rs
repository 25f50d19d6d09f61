//! The walk of a session: the executed steps, the pending steps, and the manual variable edits.

use crate::eval::EvalResult;
use crate::interp::{Configuration, Machine, StepSpec, Trace};
use crate::ir::{RootId, StateId, Value, VariableId};

#[derive(Clone)]
pub(super) struct Walk {
    /// The executed steps. Their count is the current position.
    pub test: Trace,
    /// All steps, executed and pending.
    step_specs: Vec<StepSpec>,
    /// The manual assignments as `(position, variable, value)`, sorted by position.
    edits: Vec<(usize, VariableId, Value)>,
    /// The configuration of the machine at the current position.
    configuration: Configuration,
    states: Vec<StateId>,
}

impl Walk {
    pub fn start(machine: &mut Machine, root: RootId) -> EvalResult<Walk> {
        let mut test = Trace::default();
        machine.start(root, &mut test)?;
        Ok(Walk {
            test,
            step_specs: Vec::new(),
            edits: Vec::new(),
            configuration: machine.save_configuration(),
            states: machine.states().collect(),
        })
    }

    /// Creates a walk at position 0 with all the steps of `test` pending.
    pub fn from_test(machine: &mut Machine, test: &Trace) -> EvalResult<Walk> {
        Ok(Walk {
            step_specs: test.steps().map(StepSpec::from).collect(),
            ..Walk::start(machine, test.root())?
        })
    }

    pub fn position(&self) -> usize {
        self.test.len()
    }

    pub fn pending_steps(&self) -> &[StepSpec] {
        &self.step_specs[self.position()..]
    }

    pub fn states(&self) -> &[StateId] {
        &self.states
    }

    pub fn is_edited(&self) -> bool {
        !self.edits.is_empty()
    }

    /// Returns `true` if a manual edit up to the current position has assigned `variable`, or if
    /// [`Machine::has_value`] holds after the executed steps.
    pub fn has_value(&self, machine: &Machine, variable: VariableId) -> bool {
        self.edits
            .iter()
            .any(|&(edit_position, id, _)| id == variable && edit_position <= self.position())
            || machine.has_value(variable, &self.test)
    }

    /// Restores `machine` to the current position.
    pub fn restore_machine(&self, machine: &mut Machine) {
        machine.restore_configuration(&self.configuration);
    }

    pub fn replace_pending_steps(&mut self, step_specs: impl IntoIterator<Item = StepSpec>) {
        let position = self.position();
        self.step_specs.truncate(position);
        self.edits.retain(|&(edit_position, ..)| edit_position <= position);
        self.step_specs.extend(step_specs);
    }

    /// Executes the next pending step. Panics if there is none.
    pub fn step_forward(&mut self, machine: &mut Machine) -> EvalResult<()> {
        machine.replay_step(&self.step_specs[self.test.len()], &mut self.test)?;
        self.sync_with_machine(machine);
        Ok(())
    }

    /// Executes the step that `fire` appends to the trace, and discards the pending steps and their
    /// edits.
    pub fn take_new_step(
        &mut self,
        machine: &mut Machine,
        fire: impl FnOnce(&mut Machine, &mut Trace) -> EvalResult<()>,
    ) -> EvalResult<()> {
        let position = self.position();
        fire(machine, &mut self.test)?;
        self.step_specs.truncate(position);
        self.edits.retain(|&(edit_position, ..)| edit_position <= position);
        self.step_specs.extend(self.test.step(position).map(StepSpec::from));
        self.sync_with_machine(machine);
        Ok(())
    }

    /// Moves back to `position` by replaying the steps from the start.
    pub fn rewind(&mut self, machine: &mut Machine, position: usize) -> EvalResult<()> {
        let mut test = Trace::default();
        machine.start(self.test.root(), &mut test)?;
        for step_spec in &self.step_specs[..position] {
            self.apply_edits(machine, test.len());
            machine.replay_step(step_spec, &mut test)?;
        }
        self.test = test;
        self.sync_with_machine(machine);
        Ok(())
    }

    pub fn set_variable(&mut self, machine: &mut Machine, variable: VariableId, value: Value) {
        let insert_index =
            self.edits.partition_point(|&(edit_position, ..)| edit_position <= self.position());
        self.edits.insert(insert_index, (self.position(), variable, value));
        self.sync_with_machine(machine);
    }

    /// Returns the trace of the executed steps, replayed without the manual edits.
    pub fn replay_without_edits(&self, machine: &mut Machine) -> EvalResult<Trace> {
        let mut unedited_walk = Walk { edits: Vec::new(), ..self.clone() };
        unedited_walk.rewind(machine, self.position())?;
        Ok(unedited_walk.test)
    }

    /// Returns the trace of the executed steps, extended by the pending steps up to the first
    /// error.
    pub fn replay_pending_steps(&self, machine: &mut Machine) -> Trace {
        let mut walk = self.clone();
        while !walk.pending_steps().is_empty() && walk.step_forward(machine).is_ok() {}
        walk.test
    }

    /// Applies the edits at the current position to `machine`, and saves its configuration.
    fn sync_with_machine(&mut self, machine: &mut Machine) {
        self.apply_edits(machine, self.position());
        self.configuration = machine.save_configuration();
        self.states = machine.states().collect();
    }

    fn apply_edits(&self, machine: &mut Machine, position: usize) {
        for (_, variable, value) in
            self.edits.iter().filter(|&&(edit_position, ..)| edit_position == position)
        {
            machine.set(*variable, value.clone());
        }
    }
}
