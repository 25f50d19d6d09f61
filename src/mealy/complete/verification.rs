//! Verifies the transitions one at a time, greedily adding the separating sequences that cost least
//! given the tests so far.

use fixedbitset::FixedBitSet;

use super::convergence::{ConvergenceGraph, NodeId};
use super::identifiers::{CoverSize, Identifiers};
use super::traversal::TraversalNode;
use crate::mealy::{InputId, MealyMachine, StateId};

/// How many of the segments that end below a node are considered for extension.
const MAX_SEGMENT_ENDS: usize = 12;
/// How many extensions of each such segment are considered.
const MAX_EXTENSIONS: usize = 4;

/// What a complete suite has to apply and separate.
pub struct Requirements<'a> {
    pub machine: &'a MealyMachine,
    pub cliques: Vec<FixedBitSet>,
    /// The traversal of each state.
    pub traversals: Vec<Vec<TraversalNode>>,
}

pub struct Verifier<'a, 'b> {
    machine: &'a MealyMachine,
    requirements: &'a Requirements<'a>,
    identifiers: &'a mut Identifiers<'b>,
    pub graph: ConvergenceGraph<'a>,
    /// The share of a sequence's cost that is charged for adding it to a reference node, where
    /// later separations can reuse it.
    pub reference_weight: f64,
    /// The estimated cost of one more sequence after the node that is being separated.
    sequence_cost: f64,
}

/// The best sequence so far.
struct Candidate {
    cost: f64,
    inputs: Vec<InputId>,
}

impl<'a, 'b> Verifier<'a, 'b> {
    /// Separates the reference nodes within each clique. `graph` must be new.
    pub fn new(
        requirements: &'a Requirements<'a>,
        identifiers: &'a mut Identifiers<'b>,
        graph: ConvergenceGraph<'a>,
        reference_weight: f64,
    ) -> Self {
        let Requirements { machine, cliques, .. } = requirements;
        let mut verifier = Self {
            machine,
            requirements,
            identifiers,
            graph,
            reference_weight,
            sequence_cost: 0.0,
        };
        for state in (0..machine.state_count()).rev() {
            let own_cliques = (0..cliques.len()).filter(|&clique| cliques[clique].contains(state));
            let others = verifier.unite_cliques(own_cliques).ones().collect();
            verifier.sequence_cost = verifier.graph.prices.start[state];
            verifier.separate_node(state, others);
        }
        verifier
    }

    /// Adds the tests that prove that `input` in `state` leads to the right state.
    pub fn verify_transition(&mut self, state: StateId, input: InputId) {
        let node = self.graph.add_sequence(state, &[input]);
        let target = self.graph.get_state(node);
        let traversal = &self.requirements.traversals[target];
        self.sequence_cost = self.graph.prices.start[state] + 1.0;
        // The nodes that each prefix of the traversal leads to, from `node` and from `target`.
        let mut pairs: Vec<[NodeId; 2]> = Vec::with_capacity(traversal.len());
        for prefix in traversal {
            pairs.push(match prefix.parent {
                Some((parent, input)) => {
                    pairs[parent].map(|node| self.graph.add_sequence(node, &[input]))
                }
                None => [node, target],
            });
        }
        // Children come first, since their sequences often separate their ancestors too.
        for against_ancestors in [false, true] {
            for (prefix, pair) in traversal.iter().zip(&pairs).rev() {
                self.identifiers.work += 20;
                let states = self.unite_cliques(prefix.cliques.iter().copied());
                let others: Vec<_> = if against_ancestors {
                    std::iter::successors(prefix.parent, |&(index, _)| traversal[index].parent)
                        .filter(|&(index, _)| states.contains(traversal[index].state))
                        .flat_map(|(index, _)| pairs[index])
                        .collect()
                } else {
                    states.ones().collect()
                };
                for &node in pair {
                    // `new` separates reference nodes from each other, and the pass without
                    // `against_ancestors` separates them from the other nodes.
                    if !self.graph.is_reference(node) {
                        self.separate_node(node, others.clone());
                    }
                }
            }
        }
        self.graph.merge_transition(state, input, node);
    }

    /// Once this is true, nodes are no longer separated, and the graph must be discarded.
    pub fn exceeds_work_limit(&self) -> bool {
        self.identifiers.exceeds_work_limit()
    }

    fn unite_cliques(&self, cliques: impl Iterator<Item = usize>) -> FixedBitSet {
        let mut states = FixedBitSet::with_capacity(self.machine.state_count());
        cliques.for_each(|clique| states.union_with(&self.requirements.cliques[clique]));
        states
    }

    /// Adds tests that separate `node` from each node of `others` with a different state. Those
    /// states must be separable from the state of `node`.
    fn separate_node(&mut self, node: NodeId, mut others: Vec<NodeId>) {
        let state = self.graph.get_state(node);
        others.retain(|&other| self.graph.get_state(other) != state);
        loop {
            self.identifiers.work += 10 + 4 * self.graph.retain_unseparated(node, &mut others);
            if others.is_empty() || self.exceeds_work_limit() {
                return;
            }
            let inputs = self.choose_sequence(node, &others);
            self.graph.add_sequence(node, &inputs);
            self.identifiers.work += others.len() * inputs.len();
            for &other in &others {
                let other_state = self.graph.get_state(other);
                if let Some(length) =
                    self.machine.find_separating_prefix(state, other_state, &inputs)
                {
                    self.graph.add_sequence(other, &inputs[..length]);
                }
            }
        }
    }

    /// Returns a sequence that separates `node` from at least one of `others`, with the least
    /// estimated cost of separating it from all of them.
    fn choose_sequence(&mut self, node: NodeId, others: &[NodeId]) -> Vec<InputId> {
        let state = self.graph.get_state(node);
        let mut best = Candidate { cost: f64::INFINITY, inputs: Vec::new() };
        let other_states =
            self.collect_states(others.iter().map(|&other| self.graph.get_state(other)));
        for path in self.graph.list_segment_ends(node, MAX_SEGMENT_ENDS) {
            self.identifiers.work += path.len() * (other_states.count_ones(..) + path.len() / 8);
            let Some(end) = self.machine.apply_inputs(state, &path).filter(|_| !path.is_empty())
            else {
                continue;
            };
            let unseparated = (other_states.ones())
                .filter(|&other| self.machine.find_separating_prefix(state, other, &path).is_none())
                .filter_map(|other| self.machine.apply_inputs(other, &path))
                .filter(|&other| other != end);
            let choices = self.identifiers.list_choices(end, self.collect_states(unseparated));
            let extensions = choices.iter().take(MAX_EXTENSIONS).map(|choice| &choice.inputs[..]);
            for extension in std::iter::once(&[][..]).chain(extensions) {
                let mut inputs = [&path[..], extension].concat();
                let (mut remaining, mut length) = (other_states.clone(), 0);
                for other in other_states.ones() {
                    if let Some(prefix_length) =
                        self.machine.find_separating_prefix(state, other, &inputs)
                    {
                        remaining.remove(other);
                        length = length.max(prefix_length);
                    }
                }
                self.identifiers.work += 40 + others.len() * (3 + inputs.len() / 4);
                if length > 0 {
                    inputs.truncate(length);
                    let remainder = self.identifiers.measure_cover(state, remaining);
                    self.update_best(&mut best, node, others, &inputs, remainder);
                }
            }
        }
        for choice in self.identifiers.list_choices(state, other_states).iter() {
            self.update_best(&mut best, node, others, &choice.inputs, choice.remainder);
        }
        assert!(!best.inputs.is_empty(), "the states of a clique are separable");
        best.inputs
    }

    fn collect_states(&self, states: impl Iterator<Item = StateId>) -> FixedBitSet {
        let mut set = FixedBitSet::with_capacity(self.machine.state_count());
        set.extend(states);
        set
    }

    /// Replaces `best` if `inputs`, followed by `remainder`, cost less.
    fn update_best(
        &mut self,
        best: &mut Candidate,
        node: NodeId,
        others: &[NodeId],
        inputs: &[InputId],
        remainder: CoverSize,
    ) {
        let state = self.graph.get_state(node);
        let mut cost = self.graph.estimate_cost(node, inputs)
            + remainder.sequence_count as f64 * self.sequence_cost
            + remainder.input_count as f64;
        self.identifiers.work += 10;
        for &other in others {
            if cost >= best.cost {
                return;
            }
            self.identifiers.work += 6 + inputs.len();
            let other_state = self.graph.get_state(other);
            if let Some(length) = self.machine.find_separating_prefix(state, other_state, inputs) {
                let weight =
                    if self.graph.is_reference(other) { self.reference_weight } else { 1.0 };
                cost += weight * self.graph.estimate_cost(other, &inputs[..length]);
            }
        }
        if cost < best.cost {
            *best = Candidate { cost, inputs: inputs.to_vec() };
        }
    }
}
