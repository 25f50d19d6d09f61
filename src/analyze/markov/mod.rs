//! The Markov chain of a model under a profile.
//!
//! A **node** is a configuration: the active states and the values of the control-relevant
//! variables. An **edge** is one step. Node 0 precedes the test. Its outgoing edges, the **start
//! edges**, select the use case and are not steps. The absorbing **terminal node** has the index
//! `node_count()` and no entry in the vectors that are indexed by node.

mod build;

pub use build::{ChainError, MAX_CONFIGURATIONS, build_markov_chain};

use crate::graph::Adjacency;
use crate::interp::Trace;
use crate::ir::*;
use crate::math::{Factorization, LinearSolver, SolveError};

#[derive(Default)]
pub struct MarkovChain {
    /// The entropy of the decisions made in each node, in bits. Indexed by node.
    pub entropies: Vec<f64>,
    /// The source and target node of each edge. The start edges come first.
    pub edges: Vec<(u32, u32)>,
    /// Indexed by edge.
    pub probabilities: Vec<f64>,
    /// The probability of each edge divided by its probability under a second profile. Empty unless
    /// the chain was built with one.
    pub likelihood_ratios: Vec<f64>,
    /// The root that each start edge selects.
    pub roots: Vec<RootId>,
    fired_transitions: Vec<FiredTransition>,
    /// The end offset of each edge's entries in `fired_transitions`.
    fired_transition_ends: Vec<u32>,
}

/// A transition and the state from which it fired.
pub type FiredTransition = (TransitionId, StateId);

/// The source and target state of a step. The source is `None` for the start of a test, and the
/// target is `None` for the terminal node.
type StatePair = (Option<StateId>, Option<StateId>);

/// The placeholder index of the terminal node until the node count is known.
const TERMINAL_NODE: u32 = u32::MAX;

impl MarkovChain {
    /// Builds the chain that selects one of `tests` uniformly and then follows it.
    pub fn from_tests(model: &Model, tests: &[Trace]) -> MarkovChain {
        let mut chain = MarkovChain::default();
        chain.add_node();
        let mut first_node = 1;
        for test in tests {
            chain.add_start_edge(test.root(), first_node, 1.0 / tests.len() as f64);
            first_node += test.len() as u32;
        }
        for test in tests {
            for (step_index, step) in test.steps().enumerate() {
                let node = chain.add_node();
                let to = if step_index + 1 < test.len() { node + 1 } else { TERMINAL_NODE };
                chain.add_edge(node, to, 1.0, step.fired_transitions(model));
            }
        }
        chain.resolve_terminal_node()
    }

    /// Builds a chain with one node per state from sampled steps, each with its likelihood ratio.
    /// An edge gets the relative frequency and the mean ratio of its samples.
    pub fn from_state_pairs(mut samples: Vec<(StatePair, f64)>) -> MarkovChain {
        samples.sort_by_key(|(pair, _)| *pair);
        let by_source: Vec<_> = samples.chunk_by(|a, b| a.0.0 == b.0.0).collect();
        let mut chain = MarkovChain::default();
        for outgoing in &by_source {
            let node = chain.add_node();
            for same_pair in outgoing.chunk_by(|a, b| a.0 == b.0) {
                let ((_, target), sample_count) = (same_pair[0].0, same_pair.len() as f64);
                let to = target.map_or(TERMINAL_NODE, |_| {
                    by_source.partition_point(|group| group[0].0.0 < target) as u32
                });
                chain.add_edge(node, to, sample_count / outgoing.len() as f64, []);
                chain
                    .likelihood_ratios
                    .push(same_pair.iter().map(|(_, ratio)| ratio).sum::<f64>() / sample_count);
            }
        }
        chain.resolve_terminal_node()
    }

    pub fn node_count(&self) -> usize {
        self.entropies.len()
    }

    /// Returns the transitions that `edge` fires, the leading one first. A start edge fires none.
    pub fn fired_transitions(&self, edge: usize) -> &[FiredTransition] {
        let start = edge
            .checked_sub(1)
            .map_or(0, |previous_edge| self.fired_transition_ends[previous_edge]);
        &self.fired_transitions[start as usize..self.fired_transition_ends[edge] as usize]
    }

    pub fn build_solver(&self, work_budget: u64) -> LinearSolver {
        LinearSolver::new(self.node_count(), &self.edges, work_budget)
    }

    /// Returns the expected number of visits to each node in one test, under the edge weights of
    /// `factorization`.
    pub fn compute_visits(&self, factorization: &Factorization) -> Result<Vec<f64>, SolveError> {
        let mut initial_distribution = vec![0.0; self.node_count()];
        initial_distribution[0] = 1.0;
        factorization.solve_transposed(&initial_distribution)
    }

    /// Returns, for each edge, its probability times the `visits` to its source node.
    pub fn compute_edge_flows(&self, visits: &[f64]) -> Vec<f64> {
        let edges = self.edges.iter().zip(&self.probabilities);
        edges.map(|(&(from, _), probability)| visits[from as usize] * probability).collect()
    }

    /// Returns, for each node, the sum over all paths to the terminal node of the product of
    /// `probability * scale(edge)` along the path. `factorization` must use the same `scale`.
    pub fn compute_path_sums(
        &self,
        factorization: &Factorization,
        scale: impl Fn(usize) -> f64,
    ) -> Result<Vec<f64>, SolveError> {
        let mut terminal_weights = vec![0.0; self.node_count()];
        for (edge, &(from, to)) in self.edges.iter().enumerate() {
            if to as usize == self.node_count() {
                terminal_weights[from as usize] += self.probabilities[edge] * scale(edge);
            }
        }
        factorization.solve(&terminal_weights)
    }

    fn add_node(&mut self) -> u32 {
        self.entropies.push(0.0);
        self.node_count() as u32 - 1
    }

    fn add_start_edge(&mut self, root: RootId, to: u32, probability: f64) {
        self.roots.push(root);
        self.add_edge(0, to, probability, []);
    }

    fn add_edge(
        &mut self,
        from: u32,
        to: u32,
        probability: f64,
        fired_transitions: impl IntoIterator<Item = FiredTransition>,
    ) {
        self.edges.push((from, to));
        self.probabilities.push(probability);
        self.fired_transitions.extend(fired_transitions);
        self.fired_transition_ends.push(self.fired_transitions.len() as u32);
    }

    /// Replaces the placeholder `TERMINAL_NODE` in the edges with the node count.
    fn resolve_terminal_node(mut self) -> MarkovChain {
        let terminal_node = self.node_count() as u32;
        self.edges.iter_mut().for_each(|(_, to)| *to = terminal_node.min(*to));
        self
    }

    /// Returns the last node from which the terminal node is unreachable. Nodes are in
    /// breadth-first order, so that node is usually within a nonterminating component, not only on
    /// a path to one.
    fn find_nonterminating_node(&self) -> Option<usize> {
        let terminal_node = self.node_count();
        let predecessors =
            Adjacency::new(terminal_node + 1, self.edges.iter().map(|&(from, to)| (to, from)));
        let reaches_terminal = predecessors.compute_reachable(vec![terminal_node as u32]);
        reaches_terminal.iter().rposition(|reaches_terminal| !reaches_terminal)
    }
}
