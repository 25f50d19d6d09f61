//! Generates an Euler tour lazily, one edge at a time.
//!
//! Each node reserves one outgoing edge as its last exit, and the last exits form a tree directed
//! toward the start. A walk that takes them last traverses every edge before it ends (van
//! Aardenne-Ehrenfest and de Bruijn), so all its other choices are arbitrary and it does not need
//! to store its path.

use super::adjacency::Adjacency;
use super::min_cost_circulation::FlowEdge;
use crate::random::SeededRng;
use std::collections::VecDeque;

/// Yields edge indices. At each node it prefers an edge that it has not traversed yet.
pub struct EulerTour<'a> {
    edges: &'a [FlowEdge],
    /// The remaining traversals of each edge, excluding its use as a last exit. Indexed by edge.
    remaining_traversals: Vec<u64>,
    /// The outgoing edges of each node, partitioned into exhausted, traversed and untraversed
    /// edges.
    outgoing: Adjacency<u32>,
    nodes: Vec<NodeState>,
    current_node: u32,
    rng: Option<SeededRng>,
}

#[derive(Clone, Copy)]
struct NodeState {
    /// The index in the node's `outgoing` of the first edge that is not exhausted.
    first_available: usize,
    /// The index in the node's `outgoing` of the first edge that has not been traversed.
    first_untraversed: usize,
    last_exit: Option<u32>,
}

impl<'a> EulerTour<'a> {
    /// Creates a tour that traverses each edge as many times as its `flow`, which must be a
    /// circulation connected to `start`. If `rng` is `None`, untraversed edges are taken in index
    /// order.
    pub fn new(
        node_count: usize,
        edges: &'a [FlowEdge],
        flow: &[u64],
        start: u32,
        mut rng: Option<SeededRng>,
    ) -> EulerTour<'a> {
        let mut used_edges: Vec<u32> =
            (0..edges.len() as u32).filter(|&edge| flow[edge as usize] > 0).collect();
        if let Some(rng) = &mut rng {
            rng.shuffle(&mut used_edges);
        }
        let incoming = Adjacency::new(
            node_count,
            used_edges.iter().map(|&edge| (edges[edge as usize].to, edge)),
        );
        let last_exits = build_last_exit_tree(node_count, edges, flow, &incoming, start);
        let mut remaining_traversals = flow.to_vec();
        for &edge in last_exits.iter().flatten() {
            remaining_traversals[edge as usize] -= 1;
        }
        used_edges.retain(|&edge| remaining_traversals[edge as usize] > 0);
        let create_node =
            |last_exit| NodeState { first_available: 0, first_untraversed: 0, last_exit };
        EulerTour {
            outgoing: Adjacency::new(
                node_count,
                used_edges.iter().map(|&edge| (edges[edge as usize].from, edge)),
            ),
            nodes: last_exits.into_iter().map(create_node).collect(),
            current_node: start,
            edges,
            remaining_traversals,
            rng,
        }
    }

    fn take_next_edge(&mut self) -> Option<u32> {
        let (node, outgoing) =
            (&mut self.nodes[self.current_node as usize], &mut self.outgoing[self.current_node]);
        if node.first_available == outgoing.len() {
            return node.last_exit.take();
        }
        let mut choose_index = |start_index: usize| {
            start_index
                + self.rng.as_mut().map_or(0, |rng| rng.sample_index(outgoing.len() - start_index))
        };
        let chosen_index = if node.first_untraversed < outgoing.len() {
            let untraversed_index = choose_index(node.first_untraversed);
            outgoing.swap(untraversed_index, node.first_untraversed);
            node.first_untraversed += 1;
            node.first_untraversed - 1
        } else {
            choose_index(node.first_available)
        };
        let edge = outgoing[chosen_index];
        self.remaining_traversals[edge as usize] -= 1;
        if self.remaining_traversals[edge as usize] == 0 {
            outgoing.swap(chosen_index, node.first_available);
            node.first_available += 1;
        }
        Some(edge)
    }
}

impl Iterator for EulerTour<'_> {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        let edge = self.take_next_edge()? as usize;
        self.current_node = self.edges[edge].to;
        Some(edge)
    }
}

/// Returns the last exit of each node: a spanning tree directed toward `start`. It prefers edges
/// with a flow above 1, so that few first traversals are postponed.
fn build_last_exit_tree(
    node_count: usize,
    edges: &[FlowEdge],
    flow: &[u64],
    incoming: &Adjacency<u32>,
    start: u32,
) -> Vec<Option<u32>> {
    let mut last_exits = vec![None; node_count];
    let mut candidates = VecDeque::from(incoming[start].to_vec());
    while let Some(edge) = candidates.pop_front() {
        let node = edges[edge as usize].from;
        if node == start || last_exits[node as usize].is_some() {
            continue;
        }
        last_exits[node as usize] = Some(edge);
        for &incoming_edge in &incoming[node] {
            if flow[incoming_edge as usize] > 1 {
                candidates.push_front(incoming_edge);
            } else {
                candidates.push_back(incoming_edge);
            }
        }
    }
    last_exits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tour_is_closed_and_matches_flow() {
        for seed in 0..200 {
            let mut rng = SeededRng::new(seed, 0);
            let (mut edges, mut flow, mut from) = (Vec::<FlowEdge>::new(), Vec::new(), 0);
            for step in 0..=40 {
                let to = if step == 40 { 0 } else { rng.sample_index(7) as u32 };
                match edges.iter().position(|edge| (edge.from, edge.to) == (from, to)) {
                    Some(index) => flow[index] += 1,
                    None => {
                        edges.push(FlowEdge { from, to, cost: 1, min_flow: 1 });
                        flow.push(1);
                    }
                }
                from = to;
            }
            let (mut current_node, mut traversal_counts) = (0, vec![0; edges.len()]);
            for edge in EulerTour::new(7, &edges, &flow, 0, (seed % 2 == 0).then_some(rng)) {
                assert_eq!(edges[edge].from, current_node);
                current_node = edges[edge].to;
                traversal_counts[edge] += 1;
            }
            assert_eq!((current_node, traversal_counts), (0, flow));
        }
    }

    #[test]
    fn tour_prefers_untraversed_edges() {
        let edges = [FlowEdge { from: 0, to: 0, cost: 1, min_flow: 1 }; 3];
        let tour = EulerTour::new(1, &edges, &[9, 9, 1], 0, Some(SeededRng::new(1, 0)));
        let mut first_edges: Vec<usize> = tour.take(3).collect();
        first_edges.sort_unstable();
        assert_eq!(first_edges, [0, 1, 2]);
    }
}
