//! The lookup tables that the fuzzer computes once for a model.

use crate::dataflow::Distances;
use crate::graph::Adjacency;
use crate::interp::Program;
use crate::ir::*;
use crate::search::SearchContext;
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use xxhash_rust::xxh3::xxh3_64;

pub struct FuzzTables<'g> {
    pub model: &'g Model,
    pub profile: &'g Profile,
    /// The model, compiled so that it logs its comparisons.
    pub program: Program<'g>,
    pub distances: &'g Distances,
    /// The maximum number of steps from a state to `End`, ignoring guards.
    pub depth: usize,
    /// The numeric and string constants in the model's expressions.
    pub constants: Vec<Value>,
    /// Indexed by `ClassId`. Inputs that have classes of the same names, such as the two accounts
    /// of a transfer, are in one group, within which equal values are taken to be the same object.
    input_groups: Vec<u64>,
    /// Indexed by `StateId`: the result of [`find_continuing_states`].
    can_continue: Vec<bool>,
}

impl<'g> FuzzTables<'g> {
    pub fn new(context: &'g SearchContext<'g>) -> FuzzTables<'g> {
        let (model, distances) = (context.model, context.analyses.distances());
        let mut input_groups = vec![0; model.classes.len()];
        for part in model.variables.iter().flat_map(Variable::parts) {
            let names = Vec::from_iter(part.classes.iter().map(|class| model[class].name.as_str()));
            input_groups[part.classes.range()].fill(xxh3_64(names.join("\n").as_bytes()));
        }
        FuzzTables {
            model,
            profile: context.profile,
            program: Program::with_comparison_log(model),
            distances,
            depth: model.state_ids().filter_map(|state| distances.get(state)).max().unwrap_or(0),
            constants: collect_constants(model),
            input_groups,
            can_continue: find_continuing_states(model),
        }
    }

    pub fn input_group(&self, class: ClassId) -> u64 {
        self.input_groups[class.index()]
    }

    /// Returns `true` if a test in `state` can only end, or repeat steps that change nothing.
    pub fn is_sink(&self, state: StateId) -> bool {
        !self.can_continue[state.index()]
    }

    /// Returns `true` if the target of `transition` is a sink state and its source is not.
    pub fn enters_sink(&self, transition: TransitionId) -> bool {
        let source = self.model[self.model[transition].choice].source;
        self.is_sink(self.model[transition].target)
            && !matches!(source, ChoiceSource::State(state) if self.is_sink(state))
    }
}

fn collect_constants(model: &Model) -> Vec<Value> {
    let mut constants = IndexSet::<Value, FxBuildHasher>::default();
    for root in model.expressions() {
        root.walk(&mut |expr| {
            let is_scalar = |value: &&Value| value.is_number() || matches!(value, Value::String(_));
            constants.extend(expr.as_constant().filter(is_scalar).cloned());
        });
    }
    constants.into_iter().collect()
}

/// Returns, for each state, whether it leads to an AND-state, to a cycle of several states, or to a
/// self-loop that has a stimulus or assigns a state variable.
fn find_continuing_states(model: &Model) -> Vec<bool> {
    let edges = model.state_ids().flat_map(|state| {
        model.outgoing_transitions(state).map(move |transition| (state, transition))
    });
    let is_active_loop = |&(state, transition): &(StateId, TransitionId)| {
        let written = model[transition].action().into_iter().flat_map(Expr::written_variables);
        model[transition].target == state
            && (!model[model[transition].choice].stimuli().is_empty()
                || written.into_iter().any(|variable| model[variable].role == VariableRole::Var))
    };
    let reversed_edges = edges.clone().map(|(state, id)| (model[id].target.0, state.0));
    let predecessors = Adjacency::new(model.states.len(), reversed_edges);
    let cycles =
        predecessors.find_strong_components().into_iter().filter(|states| states.len() > 1);
    let and_states = model.state_ids().filter(|&state| model[state].and_state.is_some());
    let looping_states = edges.filter(is_active_loop).map(|(state, _)| state).chain(and_states);
    predecessors
        .compute_reachable(looping_states.map(|state| state.0).chain(cycles.flatten()).collect())
}
