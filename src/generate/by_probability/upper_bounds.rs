//! An admissible heuristic for `by-probability`: an upper bound on the log probability of the most
//! probable path from a node to `End`, by Dijkstra's algorithm and value iteration. A tighter bound
//! makes the search extend fewer prefixes.

use crate::graph::{Adjacency, UNREACHABLE};
use crate::ir::*;
use crate::profile::is_guard_free;
use crate::search::{NO_LENGTH_LIMIT, NodeId, StateSpace};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

pub(crate) struct ProbabilityUpperBounds {
    /// Indexed by `StateId`: the bound from the graph alone, which is exact if there are no guards.
    by_state: Vec<f64>,
    /// Indexed by `NodeId`, for the nodes that existed at construction: the bound that obeys
    /// guards.
    by_node: Vec<f64>,
}

/// The work limit of the value iteration, in edge visits.
const MAX_ITERATION_EDGES: usize = 300_000;

impl ProbabilityUpperBounds {
    pub fn new(state_space: &mut StateSpace) -> ProbabilityUpperBounds {
        let context = state_space.context;
        let mut upper_bounds = ProbabilityUpperBounds {
            by_state: compute_state_bounds(context.model, context.profile),
            by_node: Vec::new(),
        };
        if !is_guard_free(context.model) {
            state_space.expand_breadth_first(context.work_budget() / 8, NO_LENGTH_LIMIT);
            upper_bounds.run_value_iteration(state_space);
        }
        upper_bounds
    }

    /// Returns the bound for a mixture of `nodes`, each with its probability, by log-sum-exp.
    pub fn compute_mixture_bound(
        &self,
        state_space: &StateSpace,
        nodes: impl Iterator<Item = (NodeId, f64)> + Clone,
    ) -> f64 {
        let terms = nodes
            .map(|(node, probability)| libm::log(probability) + self.node_bound(state_space, node));
        match terms.clone().fold(f64::NEG_INFINITY, f64::max) {
            f64::NEG_INFINITY => f64::NEG_INFINITY,
            max_term => max_term + libm::log(terms.map(|term| libm::exp(term - max_term)).sum()),
        }
    }

    fn node_bound(&self, state_space: &StateSpace, node: NodeId) -> f64 {
        let state_bound =
            || state_space.states(node).next().map_or(0.0, |state| self.by_state[state.index()]);
        self.by_node.get(node as usize).copied().unwrap_or_else(state_bound)
    }

    /// Computes `by_node`. The iteration converges from above, so it may stop at any time.
    fn run_value_iteration(&mut self, state_space: &StateSpace) {
        let nodes = 0..state_space.nodes.len() as NodeId;
        let to_end = state_space.compute_distances_to_end(|_| true);
        let cannot_end = |node: NodeId| to_end[node as usize] == UNREACHABLE;
        let is_fully_expanded = state_space.is_fully_expanded();
        let initial_bound = |node| {
            if is_fully_expanded && cannot_end(node) {
                f64::NEG_INFINITY
            } else {
                self.node_bound(state_space, node)
            }
        };
        self.by_node = nodes.clone().map(initial_bound).collect();
        let inner_nodes = nodes.rev().filter(|&node| {
            state_space.node(node).is_expanded && state_space.node(node).min_steps_to_end > 0
        });
        let successor_groups: Vec<_> =
            inner_nodes.map(|node| (node, group_successors_by_label(state_space, node))).collect();
        for _ in 0..=MAX_ITERATION_EDGES / state_space.edges.len().max(100) {
            let mut has_changed = false;
            for (node, successor_groups) in &successor_groups {
                let bounds = successor_groups.iter().map(|successors| {
                    self.compute_mixture_bound(state_space, successors.iter().copied())
                });
                let (bound, current_bound) =
                    (bounds.fold(f64::NEG_INFINITY, f64::max), &mut self.by_node[*node as usize]);
                has_changed |= bound < *current_bound - PROBABILITY_TOLERANCE / 1e3;
                *current_bound = current_bound.min(bound);
            }
            if !has_changed {
                break;
            }
        }
    }
}

fn group_successors_by_label(state_space: &StateSpace, node: NodeId) -> Vec<Vec<(NodeId, f64)>> {
    let mut successor_groups: IndexMap<_, Vec<_>, FxBuildHasher> = IndexMap::default();
    for &id in &state_space.node(node).edges {
        let edge = state_space.edge(id);
        successor_groups
            .entry(state_space.label_items(id))
            .or_default()
            .push((edge.to, edge.probability));
    }
    successor_groups.into_values().collect()
}

/// Returns the bound of each state, by Dijkstra's algorithm backward from `End`.
fn compute_state_bounds(model: &Model, profile: &Profile) -> Vec<f64> {
    let edges = model.state_ids().flat_map(|from| list_outgoing_edges(model, profile, from));
    let incoming = Adjacency::new(model.states.len(), edges.collect::<Vec<_>>().into_iter());
    let mut bounds = vec![f64::NEG_INFINITY; model.states.len()];
    let ends = model.state_ids().filter(|&state| model.is_final(state));
    // Costs are never negative, so their bit patterns have the same order as their values.
    let mut queue: BinaryHeap<_> = ends.map(|state| Reverse((0u64, state))).collect();
    while let Some(Reverse((cost, state))) = queue.pop() {
        if bounds[state.index()] == f64::NEG_INFINITY {
            bounds[state.index()] = -f64::from_bits(cost);
            let relax_edge = |&(from, probability): &(StateId, f64)| {
                Reverse(((f64::from_bits(cost) - libm::log(probability)).to_bits(), from))
            };
            queue.extend(
                incoming[state.0]
                    .iter()
                    .filter(|(_, probability)| *probability > 0.0)
                    .map(relax_edge),
            );
        }
    }
    bounds
}

/// Returns each transition out of `from` as its target, `from`, and its maximum probability.
fn list_outgoing_edges(
    model: &Model,
    profile: &Profile,
    from: StateId,
) -> Vec<(u32, (StateId, f64))> {
    let is_unguarded = |choice: &ChoiceId| model[*choice].conditions().next().is_none();
    let declared_probability = |choice: ChoiceId| profile.choices[choice.index()];
    let (mut unguarded_totals, mut interrupt_probability) = ([0.0; 3], 0.0);
    for choice in model.outgoing_choices(from).filter(is_unguarded) {
        if model[choice].is_asynchronous() {
            interrupt_probability += declared_probability(choice);
        } else {
            unguarded_totals[model[choice].pool as usize] += declared_probability(choice);
        }
    }
    // An urgent choice cannot be interrupted, and an AND-state's interrupts end with its regions.
    let scale = |choice: ChoiceId| {
        if model[choice].pool == Pool::Urgent || model[from].and_state.is_some() {
            1.0
        } else {
            1.0 - interrupt_probability
        }
    };
    let mut edges = Vec::new();
    for choice in model.outgoing_choices(from) {
        let probability = if model[choice].is_asynchronous() {
            declared_probability(choice)
        } else {
            scale(choice)
                * compute_max_probability(
                    declared_probability(choice),
                    is_unguarded(&choice),
                    unguarded_totals[model[choice].pool as usize],
                )
        };
        let probability = probability * compute_max_class_probability(model, profile, choice);
        let mut unguarded_totals = [0.0; 3];
        for branch in model[choice].transitions.iter().filter(|&id| model[id].guard().is_none()) {
            unguarded_totals[model[branch].pool as usize] += profile.branches[branch.index()];
        }
        edges.extend(model[choice].transitions.iter().map(|id| {
            let branch_probability = compute_max_probability(
                profile.branches[id.index()],
                model[id].guard().is_none(),
                unguarded_totals[model[id].pool as usize],
            );
            (model[id].target.0, (from, (probability * branch_probability).min(1.0)))
        }));
    }
    edges
}

/// Returns an upper bound on the probability of an alternative: its probability if it competes only
/// with the unguarded ones, whose declared probabilities sum to `unguarded_total`.
fn compute_max_probability(
    declared_probability: f64,
    is_unguarded: bool,
    unguarded_total: f64,
) -> f64 {
    let total = if is_unguarded { unguarded_total } else { unguarded_total + declared_probability };
    if total > 0.0 { declared_probability / total } else { 1.0 }
}

fn compute_max_class_probability(model: &Model, profile: &Profile, choice: ChoiceId) -> f64 {
    let draws = model[choice].stimuli().iter().filter_map(|stimulus| match stimulus {
        Stimulus::Draw(draw) => Some(draw),
        _ => None,
    });
    let max_part_probability = |draw: &Draw, part: &InputPart| {
        let classes = draw.classes(part, profile);
        classes.map(|(_, probability)| probability).fold(0.0, f64::max)
    };
    draws
        .flat_map(|draw| {
            model[draw.variable].parts().iter().map(move |part| max_part_probability(draw, part))
        })
        .product()
}
