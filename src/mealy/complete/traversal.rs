//! The input sequences that have to follow a transition to verify its target, by state counting
//! (Petrenko and Yevtushenko).
//!
//! A *clique* is a set of pairwise separable states. A sequence ends as soon as, for some clique,
//! the number of its states plus the number of visits to them exceeds the implementation's number
//! of states. If all states are separable, every sequence has one input for each extra state.

use fixedbitset::FixedBitSet;

use crate::mealy::{INITIAL_STATE, InputId, MealyMachine, SeparatingSequences, StateId};

/// The limit on the number of traversal nodes, summed over the transitions to verify.
const MAX_NODE_COUNT: usize = 400_000;
/// The limit on the product of the node count, the state count and the mean length of a separating
/// sequence. The time to separate the nodes is proportional to that product.
const MAX_COMPARISON_COUNT: usize = 100_000_000;
/// The limit on the sum of the nodes' depths.
const MAX_TOTAL_DEPTH: usize = 6_000_000;

/// Returns maximal cliques, found greedily, that together contain every non-terminal state.
pub fn find_cliques(machine: &MealyMachine, separating: &SeparatingSequences) -> Vec<FixedBitSet> {
    let state_count = machine.state_count();
    let neighbors: Vec<FixedBitSet> = (0..state_count)
        .map(|state| {
            let mut set = FixedBitSet::with_capacity(state_count);
            set.extend((0..state_count).filter(|&other| separating.are_separable(state, other)));
            set
        })
        .collect();
    let mut by_degree: Vec<_> = (0..state_count).filter(|&s| !machine.is_terminal(s)).collect();
    by_degree.sort_by_cached_key(|&state| neighbors[state].count_zeroes(..));
    let mut cliques = Vec::new();
    for &first in &by_degree {
        let mut clique = FixedBitSet::with_capacity(state_count);
        clique.insert(first);
        let mut candidates = neighbors[first].clone();
        for &state in &by_degree {
            if candidates.contains(state) {
                clique.insert(state);
                candidates.intersect_with(&neighbors[state]);
            }
        }
        if !cliques.contains(&clique) {
            cliques.push(clique);
        }
    }
    cliques
}

/// A prefix of the sequences that follow a transition.
pub struct TraversalNode {
    /// The index of the prefix that is one input shorter, and that input. The root has none.
    pub parent: Option<(usize, InputId)>,
    pub state: StateId,
    /// The indices of the cliques that contain `state` and whose visit count terminates a sequence
    /// that starts with this prefix. The prefix has to be separated from their other states.
    pub cliques: Vec<usize>,
}

/// Returns, for each state, the tree of sequences that follow a transition into it, parents first.
/// Returns `None` if the trees exceed a limit. `separating_length` is the mean length of a
/// separating sequence.
pub fn build_traversals(
    machine: &MealyMachine,
    cliques: &[FixedBitSet],
    max_state_count: usize,
    separating_length: usize,
) -> Option<Vec<Vec<TraversalNode>>> {
    let state_count = machine.state_count();
    let cliques_of_state: Vec<Vec<usize>> = (0..state_count)
        .map(|state| (0..cliques.len()).filter(|&clique| cliques[clique].contains(state)).collect())
        .collect();
    let mut counts: Vec<usize> = cliques.iter().map(|clique| clique.count_ones(..)).collect();
    let max_node_count =
        MAX_NODE_COUNT.min(MAX_COMPARISON_COUNT / (state_count * separating_length));
    let (mut node_count, mut total_depth) = (0, 0);
    let mut traversals = Vec::new();
    for (root, in_degree) in machine.count_in_degrees().into_iter().enumerate() {
        // The transition that defines a state's access sequence needs no verification.
        let use_count = in_degree - usize::from(root != INITIAL_STATE);
        let mut nodes: Vec<TraversalNode> = Vec::new();
        let mut path: Vec<usize> = Vec::new();
        let mut stack = if use_count == 0 { Vec::new() } else { vec![(None, root)] };
        // Depth-first search. `counts` includes the visits of the nodes in `path`.
        loop {
            let next: Option<(Option<(usize, InputId)>, StateId)> = stack.pop();
            let parent_index = next.and_then(|(parent, _)| parent).map(|(index, _)| index);
            while let Some(finished) = path.pop_if(|last| Some(*last) != parent_index) {
                cliques_of_state[nodes[finished].state].iter().for_each(|&c| counts[c] -= 1);
            }
            let Some((parent, state)) = next else { break };
            let index = nodes.len();
            nodes.push(TraversalNode { parent, state, cliques: Vec::new() });
            path.push(index);
            node_count += use_count;
            total_depth += use_count * path.len();
            if node_count > max_node_count || total_depth > MAX_TOTAL_DEPTH {
                return None;
            }
            cliques_of_state[state].iter().for_each(|&clique| counts[clique] += 1);
            match cliques_of_state[state].iter().find(|&&clique| counts[clique] > max_state_count) {
                Some(&clique) => {
                    for &prefix in &path {
                        let node = &mut nodes[prefix];
                        if cliques[clique].contains(node.state) && !node.cliques.contains(&clique) {
                            node.cliques.push(clique);
                        }
                    }
                }
                None => stack.extend(
                    machine
                        .iter_transitions(state)
                        .map(|(input, transition)| (Some((index, input)), transition.target)),
                ),
            }
        }
        traversals.push(nodes);
    }
    Some(traversals)
}
