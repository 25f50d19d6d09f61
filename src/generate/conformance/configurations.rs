//! Lists the configurations of one root and the steps between them, by breadth-first search.
//! Configurations are merged if no guard, message or output can distinguish them.

use super::alphabet::{AlphabetEnumerator, format_message};
use super::replies::{ExpectedReply, list_canonical_outputs};
use crate::diagnostic::Diagnostic;
use crate::eval::RuntimeError;
use crate::explore::{
    BreadthFirstSearch, ControlAbstraction, StateAbstraction, StateKey, Successors,
};
use crate::generate::Generator;
use crate::interp::{Machine, NoSystem, StepDetail, StepSpec, Trace};
use crate::ir::*;
use crate::mealy::InputId;
use crate::text::format_thousands;
use indexmap::IndexSet;
use rustc_hash::FxHashSet;
use std::hash::Hash;

const MAX_CONFIGURATION_COUNT: usize = 20_000;
const MAX_STEP_COUNT: usize = 200_000;
/// The limit on the total size of the configurations' values, in items and bytes, plus 100 for each
/// batch of operations that the steps execute.
const MAX_WORK: usize = 50_000_000;

pub(super) struct ConfigurationGraph {
    /// Node 0 is the configuration in which a test starts.
    pub nodes: Vec<ConfigurationNode>,
    /// The text of each message.
    pub messages: IndexSet<String>,
    /// The inputs of which only representative values are tried. `None` stands for the delays.
    pub sampled_inputs: IndexSet<Option<VariableId>>,
}

pub(super) struct ConfigurationNode {
    /// The innermost active states.
    pub states: Vec<StateId>,
    pub has_ended: bool,
    pub edges: Vec<StepEdge>,
}

pub(super) struct StepEdge {
    pub step: StepSpec,
    /// `None` for a *silent* step, which has no event and no delay.
    pub message: Option<InputId>,
    pub outputs: ExpectedReply,
    pub target: usize,
}

/// Distinguishes the configurations that a guard, a message or an output can distinguish.
struct ObservableAbstraction {
    control: ControlAbstraction,
    /// The outputs whose values persist between steps. Every step expects them, so they are part of
    /// the key even if no expression reads them.
    held_outputs: Vec<VariableId>,
}

impl ObservableAbstraction {
    fn new(model: &Model) -> Self {
        let outputs = model.variable_ids().filter(|&id| model[id].role == VariableRole::Output);
        let output_reads: Vec<Expr> = outputs
            .map(|id| Expr {
                kind: ExprKind::Variable(id),
                ty: model[id].ty.clone(),
                span: model[id].span,
            })
            .collect();
        let message_expressions = (model.choices.iter().flat_map(Choice::stimuli))
            .filter(|stimulus| !matches!(stimulus, Stimulus::Observe(_)))
            .flat_map(|stimulus| model.stimulus_expressions(stimulus));
        let conditions = output_reads.iter().chain(message_expressions).collect();
        ObservableAbstraction {
            control: ControlAbstraction::from_model_and_conditions(model, conditions),
            held_outputs: model.variable_ids().filter(|&id| model[id].is_held).collect(),
        }
    }
}

impl StateAbstraction for ObservableAbstraction {
    fn write_key(&self, machine: &Machine, key: &mut StateKey) {
        self.control.write_key(machine, key);
        for (&output, has_value) in self.held_outputs.iter().zip(machine.held_value_flags()) {
            has_value.hash(key);
            key.push_value(&machine.get(output));
        }
    }
}

impl ConfigurationGraph {
    pub fn explore(generator: &Generator, root: RootId) -> Result<Self, Diagnostic> {
        let model = generator.model;
        let abstraction = ObservableAbstraction::new(model);
        reject_relevant_observations(model, &abstraction.control)?;
        let guard_abstraction = ControlAbstraction::from_model(model);
        let canonical_outputs = list_canonical_outputs(model);
        let (mut machine, mut trace) = (generator.create_machine(), Trace::default());
        machine.start(root, &mut trace).map_err(|error| machine.explain_error(&error, &trace))?;
        let mut search = BreadthFirstSearch::new(&abstraction, true);
        search.discover(&machine, || None);
        let (mut nodes, mut messages, mut sampled_inputs) =
            (vec![], IndexSet::new(), IndexSet::new());
        let (mut moves, mut step_count, mut work) = (Vec::new(), 0, 0);
        while let Some((node, configuration)) = search.pop_node() {
            let explain = |search: &BreadthFirstSearch<_, _>, machine: &Machine, error| {
                explain_error(machine, root, &search.list_path_labels(node), &error)
            };
            machine.restore_configuration(&configuration);
            let (states, has_ended) = (machine.innermost_states().collect(), machine.has_ended());
            machine.list_moves(&mut moves).map_err(|error| explain(&search, &machine, error))?;
            let mut edges = Vec::new();
            for &selected_move in &moves {
                let abstractions = [&guard_abstraction, &abstraction.control];
                let enumerator = AlphabetEnumerator::new(abstractions, &mut sampled_inputs);
                let mut successors = Successors::new(&configuration, selected_move, enumerator);
                while let Some(result) =
                    successors.fire_next(&mut machine, &mut NoSystem, &mut trace)
                {
                    result.map_err(|error| explain(&search, &machine, error))?;
                    let Some(step) = trace.last() else { continue };
                    let (target, _) = search.discover(&machine, || Some(StepSpec::from(step)));
                    let mut outputs = ExpectedReply::default();
                    for detail in step.details {
                        if let StepDetail::Output(output, value) = detail {
                            outputs.set_output(
                                model,
                                canonical_outputs[output.index()],
                                value.clone(),
                            );
                        }
                    }
                    let message =
                        format_message(model, step).map(|text| messages.insert_full(text).0);
                    edges.push(StepEdge {
                        step: step.into(),
                        message,
                        outputs,
                        target: target as usize,
                    });
                    step_count += 1;
                    work += search.interner().last_key().item_count()
                        + 100 * successors.batch_count as usize;
                    if search.interner().id_count() > MAX_CONFIGURATION_COUNT
                        || step_count > MAX_STEP_COUNT
                        || work > MAX_WORK
                    {
                        return Err(build_size_error(
                            &mut machine,
                            root,
                            search,
                            &abstraction.control,
                            step_count,
                        ));
                    }
                }
            }
            nodes.push(ConfigurationNode { states, has_ended, edges });
        }
        Ok(ConfigurationGraph { nodes, messages, sampled_inputs })
    }
}

/// Fails if the system can choose the next message, state or output by an observed value.
fn reject_relevant_observations(
    model: &Model,
    abstraction: &ControlAbstraction,
) -> Result<(), Diagnostic> {
    let is_relevant_observation = |&id: &VariableId| {
        model[id].role == VariableRole::Observed && abstraction.value_abstraction(id).is_some()
    };
    let Some(id) = model.variable_ids().find(is_relevant_observation) else {
        return Ok(());
    };
    let message = format!(
        "the model is not a deterministic Mealy machine: it depends on the observed value `{}`",
        model[id].name
    );
    Err(Diagnostic::error(message).label(
        model[id].span,
        "the system chooses this, and a guard, an input or an output depends on it",
    ))
}

/// Explains an error that `machine` had after the steps in `path`.
fn explain_error(
    machine: &Machine,
    root: RootId,
    path: &[&Option<StepSpec>],
    error: &RuntimeError,
) -> Diagnostic {
    let (mut replay, mut trace) = (machine.clone(), Trace::default());
    let mut steps = path.iter().copied().flatten();
    let replayed = (replay.start(root, &mut trace))
        .and_then(|()| steps.try_for_each(|step| replay.replay_step(step, &mut trace).map(drop)));
    match replayed {
        Ok(()) => machine.explain_error(error, &trace),
        Err(earlier_error) => replay.explain_error(&earlier_error, &trace),
    }
}

/// Builds the error for an exhausted limit. It names the variable that has the most values in the
/// configurations that remain to be expanded and along the path to the last one.
fn build_size_error(
    machine: &mut Machine,
    root: RootId,
    mut search: BreadthFirstSearch<ObservableAbstraction, Option<StepSpec>>,
    abstraction: &ControlAbstraction,
    step_count: usize,
) -> Diagnostic {
    let model = machine.model();
    let configuration_count = search.interner().id_count();
    let error =
        Diagnostic::error("the model is too large to list as a Mealy machine").note(format!(
            "the search stopped at {} configurations and {} steps",
            format_thousands(configuration_count),
            format_thousands(step_count)
        ));
    let variables = model.variable_ids().filter(|&id| abstraction.value_abstraction(id).is_some());
    let clock = abstraction.is_clock_relevant.then(|| model.clock_slot());
    let mut values: Vec<(VariableSlot, FxHashSet<Value>)> =
        variables.map(|id| id.0).chain(clock).map(|slot| (slot, FxHashSet::default())).collect();
    let mut record_values = |machine: &Machine| {
        for (slot, slot_values) in &mut values {
            slot_values.insert(machine.read_slot(*slot));
        }
    };
    let mut trace = Trace::default();
    if machine.start(root, &mut trace).is_ok() {
        for step in search.list_path_labels(configuration_count as u32 - 1).into_iter().flatten() {
            if machine.replay_step(step, &mut trace).is_err() {
                break;
            }
            record_values(machine);
        }
    }
    while let Some((_, configuration)) = search.pop_node() {
        machine.restore_configuration(&configuration);
        record_values(machine);
    }
    let is_state_variable =
        |slot| slot == model.clock_slot() || model[VariableId(slot)].role == VariableRole::Var;
    let largest =
        values.iter().max_by_key(|(slot, values)| (values.len(), is_state_variable(*slot)));
    match largest.filter(|(_, values)| values.len() > 1) {
        Some(&(slot, _)) if slot == model.clock_slot() => {
            error.note("a guard, an input or an output depends on `now`, which has the most values")
        }
        Some(&(slot, _)) => error
            .label(
                model[VariableId(slot)].span,
                format!(
                    "`{}` has the most values that affect guards, inputs or outputs",
                    model[VariableId(slot)].name
                ),
            )
            .hint("bound it with a guard, or give the inputs fewer values"),
        None => error.hint("give the inputs fewer values, or test each sub-model separately"),
    }
}
