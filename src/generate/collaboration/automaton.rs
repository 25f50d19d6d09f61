//! A layered acyclic automaton that contains each feasible path of one component exactly once.
//!
//! It has a layer of edges for each event, between two layers of nodes. The first and the last
//! layer have one node each.

use crate::graph::Adjacency;
use crate::ir::TransitionId;
use crate::random::SeededRng;
use num_bigint::BigUint;
use std::collections::BTreeMap;
use std::ops::Range;

/// The edge that a path takes in each layer, as an index into the outgoing edges of its node.
pub(super) type Path = Vec<u32>;

/// An automaton that still has dead-end nodes. Nodes are numbered layer by layer.
#[derive(Default)]
pub(super) struct UnprunedAutomaton {
    /// The event of each layer.
    pub event_order: Vec<usize>,
    /// The exclusive end index of each layer of nodes.
    pub layer_ends: Vec<usize>,
    /// Each edge, with its source node.
    pub edges: Vec<(u32, PathEdge)>,
    /// For each member of an edge's target node: a member of its source node, and the outcome that
    /// leads from that member, or [`SKIPPED`].
    pub sources: Vec<(u32, u32)>,
}

pub(super) const SKIPPED: u32 = u32::MAX;

pub(super) struct PathAutomaton {
    unpruned: UnprunedAutomaton,
    /// Indexed by node: the outgoing edges from which the last layer is reachable.
    edges: Adjacency<PathEdge>,
    /// Indexed by node: the number of paths from it, saturated at `u64::MAX`, and its natural
    /// logarithm.
    path_counts: Vec<(u64, f64)>,
}

#[derive(Clone, Copy)]
pub(super) struct PathEdge {
    /// `None` if the event is skipped.
    pub transition: Option<TransitionId>,
    /// The number of completed iterations, if the edge exits a `repeat`.
    pub iteration_count: u32,
    pub to: u32,
    /// The index of the edge's first entry in [`UnprunedAutomaton::sources`].
    pub sources_start: u32,
}

impl PathAutomaton {
    pub fn new(mut unpruned: UnprunedAutomaton) -> PathAutomaton {
        let node_count = unpruned.layer_ends[unpruned.event_order.len()];
        let mut counts = vec![(0u64, f64::NEG_INFINITY); node_count];
        counts[unpruned.layer_ends[unpruned.event_order.len() - 1]..].fill((1, 0.0));
        let mut edges = std::mem::take(&mut unpruned.edges);
        for &(from, edge) in edges.iter().rev() {
            let ((source_count, source_log), (target_count, target_log)) =
                (counts[from as usize], counts[edge.to as usize]);
            let log_count = match source_count.min(target_count) {
                0 => source_log.max(target_log),
                _ => {
                    source_log.max(target_log)
                        + libm::log1p(libm::exp(-(source_log - target_log).abs()))
                }
            };
            counts[from as usize] = (source_count.saturating_add(target_count), log_count);
        }
        edges.retain(|(_, edge)| counts[edge.to as usize].0 > 0);
        PathAutomaton {
            unpruned,
            edges: Adjacency::new(node_count, edges.iter().copied()),
            path_counts: counts,
        }
    }

    /// The number of paths, saturated at `u64::MAX`.
    pub fn saturating_path_count(&self) -> u64 {
        self.path_counts[0].0
    }

    pub fn layer_count(&self) -> usize {
        self.unpruned.event_order.len()
    }

    pub fn layer_nodes(&self, layer: usize) -> Range<usize> {
        let layer_ends = &self.unpruned.layer_ends;
        layer.checked_sub(1).map_or(0, |previous| layer_ends[previous])..layer_ends[layer]
    }

    pub fn outgoing_edges(&self, node: usize) -> &[PathEdge] {
        &self.edges[node as u32]
    }

    pub fn edges(&self) -> &[PathEdge] {
        self.edges.items()
    }

    pub fn count_paths(&self) -> BigUint {
        self.count_backward(|_, _, _| {})
    }

    /// Returns the number of paths for each iteration count. Each path must have exactly one edge
    /// that satisfies `exits_repeat`.
    pub fn count_by_iterations(
        &self,
        exits_repeat: impl Fn(&PathEdge) -> bool,
    ) -> BTreeMap<u32, BigUint> {
        let mut exits = Vec::new();
        self.count_backward(|from, edge, suffix_count| {
            exits.extend(
                exits_repeat(edge).then(|| (from, edge.iteration_count, suffix_count.clone())),
            );
        });
        exits.sort_by_key(|&(from, ..)| std::cmp::Reverse(from));
        let (mut counts, mut prefix_counts) = (BTreeMap::new(), vec![BigUint::from(1u8)]);
        for layer in 0..self.layer_count() {
            let next_layer = self.layer_nodes(layer + 1);
            let mut next_counts = vec![BigUint::ZERO; next_layer.len()];
            for (node, prefix_count) in self.layer_nodes(layer).zip(&prefix_counts) {
                for edge in self.outgoing_edges(node) {
                    next_counts[edge.to as usize - next_layer.start] += prefix_count;
                }
                while let Some((_, iteration_count, suffix_count)) =
                    exits.pop_if(|(from, ..)| *from == node)
                {
                    *counts.entry(iteration_count).or_default() += prefix_count * suffix_count;
                }
            }
            prefix_counts = next_counts;
        }
        counts
    }

    /// Builds a path by calling `choose` for the index of the outgoing edge of each node.
    pub fn build_path(&self, mut choose: impl FnMut(usize) -> usize) -> Path {
        let mut node = 0;
        let step = |_| {
            let edge_index = choose(node);
            node = self.outgoing_edges(node)[edge_index].to as usize;
            edge_index as u32
        };
        (0..self.layer_count()).map(step).collect()
    }

    /// Returns the path with `rank` in declaration order. `rank` must be less than
    /// [`PathAutomaton::saturating_path_count`].
    pub fn unrank_path(&self, mut rank: u64) -> Path {
        self.build_path(|node| {
            let (edges, mut edge_index) = (self.outgoing_edges(node), 0);
            while let Some(rest) =
                rank.checked_sub(self.path_counts[edges[edge_index].to as usize].0)
            {
                (rank, edge_index) = (rest, edge_index + 1);
            }
            edge_index
        })
    }

    /// Samples a path uniformly.
    pub fn sample_path(&self, rng: &mut SeededRng) -> Path {
        self.build_path(|node| {
            let probability = |edge: &PathEdge| {
                libm::exp(self.path_counts[edge.to as usize].1 - self.path_counts[node].1)
            };
            rng.sample_weighted_index(self.outgoing_edges(node).iter().map(probability))
        })
    }

    /// The edges of `path`, in layer order.
    pub fn path_edges<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = PathEdge> + 'a {
        path.iter().scan(0, |node, &edge_index| {
            let edge = self.outgoing_edges(*node)[edge_index as usize];
            *node = edge.to as usize;
            Some(edge)
        })
    }

    /// Returns the events of `path` that are not skipped, in reverse layer order, each with the
    /// index of an outcome. The outcomes belong to one execution.
    pub fn reconstruct_outcomes(&self, path: &Path) -> Vec<(usize, u32)> {
        let edges: Vec<PathEdge> = self.path_edges(path).collect();
        let (mut member, mut steps) = (0, Vec::new());
        for (edge, &event) in edges.iter().zip(&self.unpruned.event_order).rev() {
            let (source, outcome) = self.unpruned.sources[(edge.sources_start + member) as usize];
            steps.extend((outcome != SKIPPED).then_some((event, outcome)));
            member = source;
        }
        steps
    }

    /// Counts the paths from the last layer backward, and calls `visit` with each edge's source,
    /// the edge, and its number of suffixes. Only one layer's counts are kept, as each may have
    /// thousands of digits.
    fn count_backward(&self, mut visit: impl FnMut(usize, &PathEdge, &BigUint)) -> BigUint {
        let mut counts = vec![BigUint::from(1u8)];
        for layer in (0..self.layer_count()).rev() {
            let next_layer_start = self.layer_nodes(layer + 1).start;
            let count = |node| {
                let mut sum = BigUint::ZERO;
                for edge in self.outgoing_edges(node) {
                    visit(node, edge, &counts[edge.to as usize - next_layer_start]);
                    sum += &counts[edge.to as usize - next_layer_start];
                }
                sum
            };
            counts = self.layer_nodes(layer).map(count).collect();
        }
        counts.swap_remove(0)
    }
}
