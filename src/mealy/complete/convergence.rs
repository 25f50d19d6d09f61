//! What the tests so far prove about an implementation that passes them: the convergence graph of
//! Simão, Petrenko and Yevtushenko.
//!
//! A node is a set of input sequences that are proved to reach equivalent states of the
//! implementation. Each state of the machine has a *reference node*, whose id is the state's. A
//! *verified* transition connects two reference nodes; any other is the root of a tree of nodes,
//! which is merged into its target's reference node when the transition is verified.
//!
//! The graph records tests as *segments*, which do not specify how a test reaches their start.

use super::chaining::{Prices, Segment, VerificationTimes};
use crate::mealy::{INITIAL_STATE, InputId, MealyMachine, StateId};

pub type NodeId = usize;

struct Node {
    state: StateId,
    /// The parent and the input that leads here from it. A reference node has none.
    parent: Option<(NodeId, InputId)>,
    /// Empty for a reference node, whose children are in `reference_children`.
    children: Vec<(InputId, NodeId)>,
    /// The segments that end here, and so can be extended. Empty for a reference node.
    segment_ends: Vec<usize>,
}

/// The cheapest extension of the suite that adds an input sequence after a node.
struct Addition {
    cost: f64,
    /// The node after which the segment continues or starts.
    node: NodeId,
    /// The number of the sequence's inputs that lead to `node`.
    skipped_count: usize,
    extends_segment: bool,
}

pub struct ConvergenceGraph<'a> {
    machine: &'a MealyMachine,
    pub prices: &'a Prices,
    nodes: Vec<Node>,
    /// Indexed by `state * input_count + input`.
    reference_children: Vec<Option<NodeId>>,
    /// Increases with each verified transition.
    time: usize,
    pub verification_times: VerificationTimes,
    pub segments: Vec<Segment>,
}

impl<'a> ConvergenceGraph<'a> {
    /// Creates the graph of `access_sequences`, one for each state, which must be prefix-closed.
    pub fn new(
        machine: &'a MealyMachine,
        prices: &'a Prices,
        access_sequences: &[Vec<InputId>],
    ) -> Self {
        let (state_count, input_count) = (machine.state_count(), machine.input_count());
        let nodes = (0..state_count)
            .map(|state| Node { state, parent: None, children: vec![], segment_ends: vec![] })
            .collect();
        let mut graph = Self {
            machine,
            prices,
            nodes,
            reference_children: vec![None; state_count * input_count],
            time: 1,
            verification_times: vec![None; state_count * input_count],
            segments: Vec::new(),
        };
        let mut is_leaf = vec![true; state_count];
        for (state, sequence) in access_sequences.iter().enumerate() {
            if let Some((&input, prefix)) = sequence.split_last()
                && let Some(source) = machine.apply_inputs(INITIAL_STATE, prefix)
            {
                graph.reference_children[source * input_count + input] = Some(state);
                graph.verification_times[source * input_count + input] = Some(0);
                is_leaf[source] = false;
            }
        }
        // The access sequences are tests too: the graph assumes that their outputs are checked.
        for end in (1..state_count).filter(|&state| is_leaf[state]) {
            let inputs = access_sequences[end].clone();
            graph.segments.push(Segment {
                start: INITIAL_STATE,
                inputs,
                end,
                start_time: 0,
                end_time: 1,
            });
        }
        graph
    }

    pub fn get_state(&self, node: NodeId) -> StateId {
        self.nodes[node].state
    }

    pub fn is_reference(&self, node: NodeId) -> bool {
        node < self.machine.state_count()
    }

    #[inline]
    pub fn get_child(&self, node: NodeId, input: InputId) -> Option<NodeId> {
        if self.is_reference(node) {
            return self.reference_children[node * self.machine.input_count() + input];
        }
        let children = &self.nodes[node].children;
        children.iter().find(|&&(other, _)| other == input).map(|&(_, child)| child)
    }

    fn iter_children(&self, node: NodeId) -> impl Iterator<Item = (InputId, NodeId)> {
        let input_count = self.machine.input_count();
        let row = match self.is_reference(node) {
            true => &self.reference_children[node * input_count..][..input_count],
            false => &[],
        };
        let row = row.iter().enumerate().filter_map(|(input, child)| Some((input, (*child)?)));
        row.chain(self.nodes[node].children.iter().copied())
    }

    fn attach_child(&mut self, node: NodeId, input: InputId, child: NodeId) {
        self.nodes[child].parent = Some((node, input));
        if self.is_reference(node) {
            self.reference_children[node * self.machine.input_count() + input] = Some(child);
        } else {
            self.nodes[node].children.push((input, child));
        }
    }

    /// Removes from `others` the nodes from which the tests separate `node`: the tests apply the
    /// same input sequence after both, with conflicting outputs. Returns the number of node pairs
    /// compared.
    ///
    /// No cycle may be reachable from `node`.
    pub fn retain_unseparated(&self, node: NodeId, others: &mut Vec<NodeId>) -> usize {
        let (mut stack, mut pair_count) = (Vec::new(), 0);
        others.retain(|&other| {
            stack.clear();
            stack.push((node, other));
            while let Some((first, second)) = stack.pop() {
                pair_count += 1;
                let (first_state, second_state) = (self.get_state(first), self.get_state(second));
                if first_state == second_state {
                    continue;
                }
                for (input, first_child) in self.iter_children(first) {
                    let Some(second_child) = self.get_child(second, input) else { continue };
                    let get_output =
                        |state| self.machine.get_transition(state, input).map(|t| t.output);
                    let outputs = get_output(first_state).zip(get_output(second_state));
                    if outputs.is_some_and(|(a, b)| self.machine.are_conflicting(a, b)) {
                        return false;
                    }
                    stack.push((first_child, second_child));
                }
            }
            true
        });
        pair_count
    }

    /// Returns the input sequences from `node` to the ends of segments, at most `max_count`.
    ///
    /// No cycle may be reachable from `node`.
    pub fn list_segment_ends(&self, node: NodeId, max_count: usize) -> Vec<Vec<InputId>> {
        let mut ends = Vec::new();
        let mut stack = vec![(node, Vec::new())];
        while let Some((node, inputs)) = stack.pop()
            && ends.len() < max_count
        {
            for (input, child) in self.iter_children(node) {
                stack.push((child, [&inputs[..], &[input]].concat()));
            }
            if !self.nodes[node].segment_ends.is_empty() {
                ends.push(inputs);
            }
        }
        ends
    }

    /// Returns each ancestor of `node` up to a reference node, with its input towards `node`.
    fn iter_ancestors(&self, node: NodeId) -> impl Iterator<Item = (NodeId, InputId)> {
        std::iter::successors(self.nodes[node].parent, |&(parent, _)| self.nodes[parent].parent)
    }

    /// Returns the cheapest extension that adds `inputs` after `node`, or `None` if the graph already has
    /// them there or one of them is undefined.
    fn plan_addition(&self, node: NodeId, inputs: &[InputId]) -> Option<Addition> {
        let (mut current, mut known_count) = (node, 0);
        let (mut start, mut start_index) = (node, 0);
        let mut segment_end = None;
        loop {
            if self.is_reference(current) {
                (start, start_index) = (current, known_count);
            } else if !self.nodes[current].segment_ends.is_empty() {
                segment_end = Some((current, known_count));
            }
            let Some(child) = self.get_child(current, *inputs.get(known_count)?) else { break };
            (current, known_count) = (child, known_count + 1);
        }
        let end = self.machine.apply_inputs(self.get_state(current), &inputs[known_count..])?;
        let get_cost = |price: f64, length: usize| price + length as f64 - self.prices.end[end];
        let (root, depth) = self
            .iter_ancestors(start)
            .fold((start, 0), |(_, depth), (parent, _)| (parent, depth + 1));
        let cost = get_cost(self.prices.start[root], depth + inputs.len() - start_index);
        if let Some((node, skipped_count)) = segment_end {
            let price = self.prices.end[self.get_state(node)];
            let extension_cost = get_cost(price, inputs.len() - skipped_count);
            if extension_cost <= cost || skipped_count == known_count {
                return Some(Addition {
                    cost: extension_cost,
                    node,
                    skipped_count,
                    extends_segment: true,
                });
            }
        }
        Some(Addition { cost, node: start, skipped_count: start_index, extends_segment: false })
    }

    /// Estimates by how many inputs and resets `add_sequence` would enlarge the suite.
    pub fn estimate_cost(&self, node: NodeId, inputs: &[InputId]) -> f64 {
        self.plan_addition(node, inputs).map_or(0.0, |addition| addition.cost.max(0.0))
    }

    /// Makes some test apply `inputs` after `node`, and returns the node that they lead to.
    /// `inputs` must be defined in the node's state.
    pub fn add_sequence(&mut self, node: NodeId, inputs: &[InputId]) -> NodeId {
        let addition = self.plan_addition(node, inputs);
        let end = inputs.iter().fold(node, |node, &input| self.get_or_add_child(node, input));
        let Some(Addition { node, skipped_count, extends_segment, .. }) = addition else {
            return end;
        };
        let extended = if extends_segment { self.nodes[node].segment_ends.pop() } else { None };
        let index = extended.unwrap_or_else(|| {
            let start = self.iter_ancestors(node).last().map_or(node, |(root, _)| root);
            let mut inputs: Vec<_> = self.iter_ancestors(node).map(|(_, input)| input).collect();
            inputs.reverse();
            let start_time = self.time;
            self.segments.push(Segment {
                start,
                inputs,
                end: start,
                start_time,
                end_time: usize::MAX,
            });
            self.segments.len() - 1
        });
        self.segments[index].inputs.extend(&inputs[skipped_count..]);
        self.segments[index].end = self.get_state(end);
        self.nodes[end].segment_ends.push(index);
        end
    }

    fn get_or_add_child(&mut self, node: NodeId, input: InputId) -> NodeId {
        self.get_child(node, input).unwrap_or_else(|| {
            let transition = self.machine.get_transition(self.get_state(node), input);
            let state = transition.expect("a test applies only defined inputs").target;
            self.nodes.push(Node { state, parent: None, children: vec![], segment_ends: vec![] });
            self.attach_child(node, input, self.nodes.len() - 1);
            self.nodes.len() - 1
        })
    }

    /// Records that `input` in `state`, which leads to `node`, is verified, and merges the tree of
    /// `node` into its state's reference node.
    pub fn merge_transition(&mut self, state: StateId, input: InputId, node: NodeId) {
        self.time += 1;
        let (index, target) = (state * self.machine.input_count() + input, self.get_state(node));
        self.reference_children[index] = Some(target);
        self.verification_times[index] = Some(self.time);
        let mut stack = vec![(node, target)];
        while let Some((source, destination)) = stack.pop() {
            for segment in std::mem::take(&mut self.nodes[source].segment_ends) {
                match self.is_reference(destination) {
                    true => self.segments[segment].end_time = self.time,
                    false => self.nodes[destination].segment_ends.push(segment),
                }
            }
            for (input, child) in std::mem::take(&mut self.nodes[source].children) {
                match self.get_child(destination, input) {
                    Some(existing) => stack.push((child, existing)),
                    None => self.attach_child(destination, input, child),
                }
            }
        }
    }
}
