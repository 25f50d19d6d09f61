//! The mutants of one model, with the two programs that execute them and their tests.

use super::mutant::Mutant;
use super::observation::{convert_expectations, find_decisive_variables};
use super::schema::{Schema, remove_assertions};
use crate::interp::{Configuration, Machine, Program};
use crate::ir::*;
use crate::search::SearchContext;
use rustc_hash::FxHashMap;

/// The number of mutants beyond which a uniform sample is used.
pub const DEFAULT_MAX_MUTANTS: usize = 100_000;

pub struct MutantSet {
    /// The model that acts as the tester and the oracle: the original after
    /// [`convert_expectations`], without probes.
    pub(super) reference: Program<'static>,
    /// The model that acts as the system under test: the mutant schema of `reference`.
    pub(super) system: Program<'static>,
    pub(super) schema: Schema,
    /// Indexed by the `VariableId` of `reference`: whether any code reads the variable.
    pub(super) is_read: Vec<bool>,
    /// The variables of `reference` whose values no later step reads.
    transient_variables: Vec<VariableId>,
    pub(super) is_clock_read: bool,
    /// The observed variables that can decide a condition. See [`find_decisive_variables`].
    pub(super) decisive_variables: Vec<VariableId>,
}

impl MutantSet {
    /// Lists the mutants of `model`, or a uniform sample of `max_count` if it has more.
    pub fn new(model: &Model, max_count: usize) -> MutantSet {
        let mut reference = Model { instrumentation: Instrumentation::default(), ..model.clone() };
        convert_expectations(&mut reference);
        let mut system = reference.clone();
        remove_assertions(&mut system);
        let mut is_read = vec![false; reference.variables.len()];
        let reads = reference.expressions().flat_map(Expr::read_variables);
        reads.for_each(|variable| is_read[variable.index()] = true);
        let mut use_cases = model.roots.iter().flat_map(|root| &root.use_case);
        MutantSet {
            is_read,
            transient_variables: find_transient_variables(&reference),
            is_clock_read: reference.expressions().any(Expr::reads_clock)
                || use_cases.any(|use_case| use_case.within.is_some()),
            decisive_variables: find_decisive_variables(&system),
            schema: Schema::build(&reference, &mut system, max_count),
            system: Program::from_owned(system),
            reference: Program::from_owned(reference),
        }
    }

    /// Returns the mutants: the wrong targets in source order, then the changed expressions.
    pub fn mutants(&self) -> &[Mutant] {
        &self.schema.mutants
    }

    /// Returns `true` if the model has no inputs, delays or AND-states, and no value outlives a
    /// step.
    pub(crate) fn is_plain_state_machine(&self) -> bool {
        let model = self.reference.model();
        self.transient_variables.len() == model.variables.len()
            && model.regions.len() == 1
            && model.choices.iter().all(|choice| choice.stimuli().is_empty())
    }

    pub(crate) fn create_search_context(&self) -> SearchContext<'_> {
        SearchContext::new(self.reference.model(), &self.reference.model().default_profile)
    }

    /// Returns, by `VariableId`, whether all the values of an input have the same effect: no code
    /// reads it, and every transition that lists its name allows the same constant values.
    pub(super) fn find_inert_variables(&self) -> Vec<bool> {
        let model = self.reference.model();
        let mut use_counts = FxHashMap::<&str, usize>::default();
        for variable in
            model.variables.iter().filter(|variable| variable.role != VariableRole::Output)
        {
            *use_counts.entry(&variable.name).or_default() += 1;
        }
        for stimulus in model.choices.iter().flat_map(Choice::stimuli) {
            let name = match stimulus {
                Stimulus::Compute(name, _) => name,
                Stimulus::Draw(draw)
                    if !draw.class_overrides.is_empty()
                        || !stimulus.expressions(model).is_empty() =>
                {
                    &model[draw.variable].name
                }
                _ => continue,
            };
            *use_counts.entry(name).or_default() += 1;
        }
        let is_inert = |id: VariableId| {
            !self.is_read[id.index()] && use_counts.get(model[id].name.as_str()) == Some(&1)
        };
        model.variable_ids().map(is_inert).collect()
    }

    /// Returns `true` if the model reads a value that the system chooses freely.
    pub(super) fn reads_observed_values(&self) -> bool {
        let model = self.reference.model();
        model
            .variable_ids()
            .any(|id| model[id].role == VariableRole::Observed && self.is_read[id.index()])
    }

    /// Zeroes the values in `machine` that no later step reads, including an unread clock, sets its
    /// placeholder counter to `next_placeholder`, and returns its configuration.
    pub(super) fn save_canonical_configuration(
        &self,
        machine: &mut Machine,
        next_placeholder: i64,
    ) -> Configuration {
        self.transient_variables.iter().for_each(|&variable| machine.reset_variable(variable));
        let now = if self.is_clock_read { machine.now() } else { 0 };
        machine.jump_to_state(machine.state(), now, next_placeholder);
        machine.save_configuration()
    }
}

/// Returns the variables that are not held outputs, and are read, if at all, only by the branches
/// of choices that draw them. Unlike liveness, this does not depend on targets or assignments,
/// which mutants change.
fn find_transient_variables(model: &Model) -> Vec<VariableId> {
    let mut persistent_read_counts = vec![0_usize; model.variables.len()];
    for variable in model.expressions().flat_map(Expr::read_variables) {
        persistent_read_counts[variable.index()] += 1;
    }
    for transition in &model.transitions {
        let code = transition.guard().into_iter().chain(transition.action());
        for variable in code.flat_map(Expr::read_variables) {
            let mut draws = model[transition.choice].stimuli().iter().filter_map(Stimulus::draw);
            if draws.any(|draw| draw.variable == variable) {
                persistent_read_counts[variable.index()] -= 1;
            }
        }
    }
    let is_transient =
        |id: &VariableId| persistent_read_counts[id.index()] == 0 && !model[*id].is_held;
    model.variable_ids().filter(is_transient).collect()
}
