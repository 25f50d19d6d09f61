//! A model as a deterministic Mealy machine, by the subset construction.
//!
//! An input is a message to the adapter, and an output is the reply that the test oracle expects.
//! The system cannot see a silent step, so a state is the set of configurations that a test can be
//! in after the messages so far, either before its next message or at its end.

use super::configurations::ConfigurationGraph;
use super::replies::ExpectedReply;
use crate::diagnostic::Diagnostic;
use crate::eval::EvalResult;
use crate::generate::Generator;
use crate::interp::{Machine, Trace};
use crate::ir::{Model, RootId, VariableId};
use crate::mealy::{INITIAL_STATE, InputId, MealyMachine, OutputId, StateId, Transition};
use crate::text::{format_thousands, truncate_text};
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxHashSet;
use std::collections::{BTreeMap, VecDeque};

const MAX_STATE_COUNT: usize = 1_000;
const MAX_TRANSITION_COUNT: usize = 10_000;
/// The limit on the states times the messages.
const MAX_TABLE_SIZE: usize = 2_000_000;
/// The limit on the total length of the paths that the construction examines.
const MAX_PATH_STEP_COUNT: usize = 5_000_000;

/// The Mealy machine of one root of a model.
pub(in crate::generate) struct ModelMachine {
    pub machine: MealyMachine,
    root: RootId,
    graph: ConfigurationGraph,
    states: Vec<SubsetState>,
    /// The paths from the start of a test to the configurations of the initial state.
    start: Reaction,
}

struct SubsetState {
    /// Nodes of the configuration graph, sorted.
    members: Vec<usize>,
    reactions: BTreeMap<InputId, Reaction>,
    /// The state and the input that first led here.
    discovery: Option<(StateId, InputId)>,
    /// The fewest messages after which a test can end, and the first of them.
    exit_distance: Option<usize>,
    exit_input: Option<InputId>,
}

/// The expected reply to one message in one state, and the state that follows.
struct Reaction {
    reply: ExpectedReply,
    /// A shortest path to each member of `target`: the step that sends the message, then silent
    /// steps.
    paths: BTreeMap<usize, Vec<EdgeId>>,
    target: StateId,
}

#[derive(Clone, Copy)]
struct EdgeId {
    source: usize,
    index: usize,
}

/// Why a message has no single reaction.
enum ReactionError {
    TooManyPaths,
    /// Two paths expect different replies.
    Nondeterministic([(ExpectedReply, Vec<EdgeId>); 2]),
}

impl ModelMachine {
    /// Fails if the model is nondeterministic or too large, or if a test cannot always end.
    pub fn build(generator: &Generator, root: RootId) -> Result<ModelMachine, Diagnostic> {
        let model = generator.model;
        let graph = ConfigurationGraph::explore(generator, root)?;
        let mut path_step_count = 0;
        let start = follow_silent_steps(model, &graph, vec![Vec::new()], &mut path_step_count)
            .map_err(|error| error.to_diagnostic(model, &graph, &[]))?;
        let mut subsets = IndexSet::from([Vec::from_iter(start.paths.keys().copied())]);
        let mut states = vec![SubsetState::new(subsets[0].clone(), None)];
        let mut transition_count = 0;
        let mut state = 0;
        while state < states.len() {
            let mut first_steps: IndexMap<InputId, Vec<Vec<EdgeId>>> = IndexMap::new();
            for &source in &states[state].members {
                for (index, edge) in graph.nodes[source].edges.iter().enumerate() {
                    if let Some(input) = edge.message {
                        first_steps.entry(input).or_default().push(vec![EdgeId { source, index }]);
                    }
                }
            }
            for (input, paths) in first_steps {
                let mut reaction = follow_silent_steps(model, &graph, paths, &mut path_step_count)
                    .map_err(|error| {
                        let inputs = [list_access_inputs(&states, state), vec![input]].concat();
                        error.to_diagnostic(model, &graph, &inputs)
                    })?;
                (reaction.target, _) =
                    subsets.insert_full(reaction.paths.keys().copied().collect());
                if reaction.target == states.len() {
                    states.push(SubsetState::new(
                        subsets[reaction.target].clone(),
                        Some((state, input)),
                    ));
                }
                states[state].reactions.insert(input, reaction);
                transition_count += 1;
            }
            check_size(states.len(), transition_count, graph.messages.len())?;
            state += 1;
        }
        find_exits(&graph, &mut states);
        if let Some(state) = states.iter().position(|state| state.exit_distance.is_none()) {
            let history = format_history(&graph, &list_access_inputs(&states, state));
            return Err(Diagnostic::error(format!("no test can reach `End` {history}"))
                .hint("add a path to `End`; if it needs one value of a large range, give that value a class"));
        }
        let machine = build_mealy_machine(model, &states, graph.messages.len());
        Ok(ModelMachine { machine, root, graph, states, start })
    }

    /// Returns, for each state, the fewest messages after which a test can end.
    pub fn list_exit_costs(&self) -> Vec<usize> {
        self.states.iter().map(|state| state.exit_distance.unwrap_or(0)).collect()
    }

    /// Appends to `inputs` an *exit*: the fewest inputs after which the test can end.
    pub fn append_exit(&self, inputs: &mut Vec<InputId>) {
        let mut state = self.machine.apply_inputs(INITIAL_STATE, inputs).unwrap_or(INITIAL_STATE);
        while let Some(input) = self.states[state].exit_input {
            inputs.push(input);
            state = self.states[state].reactions[&input].target;
        }
    }

    /// Fires a test that sends `inputs` and ends in `End`. Panics unless `inputs` includes the exit
    /// that [`ModelMachine::append_exit`] adds.
    pub fn fire_test(
        &self,
        inputs: &[InputId],
        machine: &mut Machine,
        test: &mut Trace,
    ) -> EvalResult<()> {
        let mut reactions = vec![&self.start];
        let mut state = &self.states[INITIAL_STATE];
        for input in inputs {
            reactions.push(&state.reactions[input]);
            state = &self.states[state.reactions[input].target];
        }
        // The silent steps before a message depend on that message, so the paths are chosen
        // backward.
        let end = state.members.iter().find(|&&node| self.graph.nodes[node].has_ended);
        let mut node = *end.expect("the inputs include an exit");
        let mut edges: Vec<EdgeId> = Vec::new();
        for reaction in reactions.into_iter().rev() {
            edges.extend(reaction.paths[&node].iter().rev());
            node = edges.last().map_or(node, |edge| edge.source);
        }
        machine.start(self.root, test)?;
        edges.iter().rev().try_for_each(|edge| {
            machine
                .replay_step(&self.graph.nodes[edge.source].edges[edge.index].step, test)
                .map(drop)
        })
    }

    /// Names the model's states that `state` stands for, as in `Idle` or `Left.On + Right.Off`. A
    /// configuration is omitted if it has ended. One that has a silent step to a configuration that
    /// has not ended is omitted too, unless that would leave none.
    pub fn format_state(&self, model: &Model, state: StateId) -> String {
        let nodes = &self.graph.nodes;
        let members = self.states[state].members.iter().map(|&node| &nodes[node]);
        let (transient, stable): (Vec<_>, Vec<_>) =
            members.filter(|node| !node.has_ended).partition(|node| {
                node.edges
                    .iter()
                    .any(|edge| edge.message.is_none() && !nodes[edge.target].has_ended)
            });
        let mut names: Vec<String> = (if stable.is_empty() { transient } else { stable })
            .iter()
            .map(|node| {
                Vec::from_iter(node.states.iter().map(|&id| model.state_name(id))).join(" + ")
            })
            .collect();
        names.sort();
        names.dedup();
        names.join(" | ")
    }

    /// Returns the inputs of which only representative values are sent. `None` stands for delays.
    pub fn iter_sampled_inputs(&self) -> impl Iterator<Item = Option<VariableId>> {
        self.graph.sampled_inputs.iter().copied()
    }
}

impl SubsetState {
    fn new(members: Vec<usize>, discovery: Option<(StateId, InputId)>) -> SubsetState {
        SubsetState {
            members,
            reactions: BTreeMap::new(),
            discovery,
            exit_distance: None,
            exit_input: None,
        }
    }
}

/// Extends `paths` by silent steps, breadth first, to every configuration that sends a message or
/// has ended. Each path is one step with a message, or empty for the start of a test. The result's
/// `target` is the placeholder [`INITIAL_STATE`].
fn follow_silent_steps(
    model: &Model,
    graph: &ConfigurationGraph,
    paths: Vec<Vec<EdgeId>>,
    path_step_count: &mut usize,
) -> Result<Reaction, ReactionError> {
    let mut queue =
        VecDeque::from_iter(paths.into_iter().map(|path| (ExpectedReply::default(), path)));
    let mut visited = FxHashSet::default();
    let mut reaction =
        Reaction { reply: ExpectedReply::default(), paths: BTreeMap::new(), target: INITIAL_STATE };
    while let Some((mut reply, path)) = queue.pop_front() {
        let mut node = 0;
        if let Some(last) = path.last() {
            let edge = &graph.nodes[last.source].edges[last.index];
            reply.update(model, &edge.outputs);
            node = edge.target;
        }
        if !visited.insert((node, reply.clone())) {
            continue;
        }
        let edges = &graph.nodes[node].edges;
        for index in (0..edges.len()).filter(|&index| edges[index].message.is_none()) {
            *path_step_count += path.len() + 1;
            queue.push_back((
                reply.clone(),
                [&path[..], &[EdgeId { source: node, index }]].concat(),
            ));
        }
        *path_step_count += 1;
        if *path_step_count > MAX_PATH_STEP_COUNT {
            return Err(ReactionError::TooManyPaths);
        }
        if graph.nodes[node].has_ended || edges.iter().any(|edge| edge.message.is_some()) {
            if reply != reaction.reply
                && let Some((_, other_path)) = reaction.paths.pop_first()
            {
                return Err(ReactionError::Nondeterministic([
                    (reaction.reply, other_path),
                    (reply, path),
                ]));
            }
            reaction.reply = reply;
            reaction.paths.insert(node, path);
        }
    }
    Ok(reaction)
}

impl ReactionError {
    /// `inputs` are the messages up to the one that has the error.
    fn to_diagnostic(
        &self,
        model: &Model,
        graph: &ConfigurationGraph,
        inputs: &[InputId],
    ) -> Diagnostic {
        let ReactionError::Nondeterministic(alternatives) = self else {
            return Diagnostic::error("the model is too large to list as a Mealy machine")
                .note("it has too many paths of steps without an event");
        };
        let mut error = Diagnostic::error(format!(
            "the model is not a deterministic Mealy machine: it expects different outputs {}",
            format_history(graph, inputs)
        ));
        let get_transition =
            |edge: &EdgeId| graph.nodes[edge.source].edges[edge.index].step.transition;
        let [first, second] =
            alternatives.each_ref().map(|(_, path)| path.iter().map(get_transition));
        let common_count = first.zip(second).take_while(|(first, second)| first == second).count();
        for (reply, path) in alternatives {
            error = match path.get(common_count).or(path.last()).map(get_transition) {
                Some(id) => error.label(
                    model[id].span,
                    format!("after this it expects {}", reply.format(model)),
                ),
                None => error.note(format!("before any step it expects {}", reply.format(model))),
            };
        }
        error.hint("the events, input values and delays of a test must determine its outputs")
    }
}

/// Returns a shortest sequence of inputs that leads to `state`.
fn list_access_inputs(states: &[SubsetState], state: StateId) -> Vec<InputId> {
    let discoveries =
        std::iter::successors(states[state].discovery, |&(parent, _)| states[parent].discovery);
    let mut inputs: Vec<_> = discoveries.map(|(_, input)| input).collect();
    inputs.reverse();
    inputs
}

/// Formats as ``after `a`, `b` ``, with at most the last 10 of `inputs`.
fn format_history(graph: &ConfigurationGraph, inputs: &[InputId]) -> String {
    let omitted_count = inputs.len().saturating_sub(10);
    let messages = inputs[omitted_count..]
        .iter()
        .map(|&input| format!("`{}`", truncate_text(&graph.messages[input], 80)));
    let messages =
        Vec::from_iter((omitted_count > 0).then(|| "…".to_owned()).into_iter().chain(messages));
    match inputs {
        [] => "from its start".to_owned(),
        _ => format!("after {}", messages.join(", ")),
    }
}

fn check_size(
    state_count: usize,
    transition_count: usize,
    message_count: usize,
) -> Result<(), Diagnostic> {
    let (limit, noun) = if state_count > MAX_STATE_COUNT {
        (MAX_STATE_COUNT, "states")
    } else if transition_count > MAX_TRANSITION_COUNT {
        (MAX_TRANSITION_COUNT, "transitions")
    } else if state_count * message_count > MAX_TABLE_SIZE {
        (MAX_TABLE_SIZE, "pairs of a state and a message")
    } else {
        return Ok(());
    };
    Err(Diagnostic::error("the model is too large to list as a Mealy machine")
        .note(format!("it has more than {} {noun}, counting the values of variables and inputs", format_thousands(limit)))
        .hint("bound the variables with guards, give the inputs fewer values, or test each sub-model separately"))
}

/// Sets `exit_distance` and `exit_input` of each state from which a test can end, by backward
/// breadth-first search.
fn find_exits(graph: &ConfigurationGraph, states: &mut [SubsetState]) {
    let mut predecessors = vec![Vec::new(); states.len()];
    let mut queue = VecDeque::new();
    for (id, state) in states.iter_mut().enumerate() {
        state
            .reactions
            .iter()
            .for_each(|(&input, reaction)| predecessors[reaction.target].push((id, input)));
        if state.members.iter().any(|&node| graph.nodes[node].has_ended) {
            state.exit_distance = Some(0);
            queue.push_back((id, 0));
        }
    }
    while let Some((state, distance)) = queue.pop_front() {
        for &(source, input) in &predecessors[state] {
            if states[source].exit_distance.is_none() {
                (states[source].exit_distance, states[source].exit_input) =
                    (Some(distance + 1), Some(input));
                queue.push_back((source, distance + 1));
            }
        }
    }
}

fn build_mealy_machine(model: &Model, states: &[SubsetState], input_count: usize) -> MealyMachine {
    let mut machine = MealyMachine::new(states.len(), input_count);
    let mut replies = IndexSet::new();
    let mut outputs_by_input: Vec<IndexSet<OutputId>> = vec![IndexSet::new(); input_count];
    for (id, state) in states.iter().enumerate() {
        for (&input, Reaction { reply, target, .. }) in &state.reactions {
            let (output, _) = replies.insert_full(reply);
            machine.set_transition(id, input, Transition { output, target: *target });
            outputs_by_input[input].insert(output);
        }
    }
    // Only the outputs of one input are ever compared.
    for outputs in outputs_by_input {
        for (index, &first) in outputs.iter().enumerate() {
            for &second in outputs.iter().take(index) {
                if !replies[first].conflicts_with(model, replies[second]) {
                    machine.set_outputs_overlapping(first, second);
                }
            }
        }
    }
    machine
}
