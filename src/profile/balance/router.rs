//! Routes flow along shortest paths, which completes a flow to a circulation in near-linear time.

use crate::graph::Adjacency;

/// A directed graph, indexed for breadth-first searches in both directions.
pub struct Router {
    /// Indexed by node: the neighbor and the edge index of each outgoing edge.
    outgoing: Adjacency<(u32, u32)>,
    /// Indexed by node: the neighbor and the edge index of each incoming edge.
    incoming: Adjacency<(u32, u32)>,
}

impl Router {
    /// Each of `edges` is a tail, a head and an edge index.
    pub fn new(node_count: usize, edges: impl Iterator<Item = (u32, u32, u32)> + Clone) -> Router {
        let by_tail = edges.clone().map(|(tail, head, edge)| (tail, (head, edge)));
        let by_head = edges.map(|(tail, head, edge)| (head, (tail, edge)));
        Router {
            outgoing: Adjacency::new(node_count, by_tail),
            incoming: Adjacency::new(node_count, by_head),
        }
    }

    /// Sends each node's amount to the nearest of `roots`, and adds it to `flow` along the path.
    /// A node with no path to a root keeps its amount.
    pub fn route_to(&self, roots: &[u32], amounts: &mut [f64], flow: &mut [f64]) {
        gather_at_roots(&self.incoming, roots, amounts, flow);
    }

    /// Like [`Router::route_to`], along the paths from the roots to the nodes.
    pub fn route_from(&self, roots: &[u32], amounts: &mut [f64], flow: &mut [f64]) {
        gather_at_roots(&self.outgoing, roots, amounts, flow);
    }

    /// Adds to `flow`, which holds integers, until every node's inflow equals its outflow. The
    /// graph must be strongly connected. The total is not minimal.
    ///
    /// Each round takes the nodes with a surplus or those with a deficit, whichever are more, and
    /// cancels each against the nearest node of the other kind. That halves the number of
    /// unbalanced nodes, so the time is O(edges × log nodes).
    pub fn complete_circulation(&self, node_count: usize, flow: &mut [f64]) {
        let sum_flow = |edges: &[(u32, u32)]| -> f64 {
            edges.iter().map(|&(_, edge)| flow[edge as usize]).sum()
        };
        let mut excess: Vec<f64> = (0..node_count as u32)
            .map(|node| sum_flow(&self.incoming[node]) - sum_flow(&self.outgoing[node]))
            .collect();
        for _ in 0..u32::BITS {
            let (surplus_nodes, deficit_nodes): (Vec<u32>, Vec<u32>) = (0..node_count as u32)
                .filter(|&node| excess[node as usize] != 0.0)
                .partition(|&node| excess[node as usize] > 0.0);
            if surplus_nodes.is_empty() {
                break;
            }
            if surplus_nodes.len() >= deficit_nodes.len() {
                self.route_to(&deficit_nodes, &mut excess, flow);
            } else {
                self.route_from(&surplus_nodes, &mut excess, flow);
            }
        }
    }
}

/// Moves `amounts` up a breadth-first forest, and adds their magnitudes to `flow`.
fn gather_at_roots(
    children: &Adjacency<(u32, u32)>,
    roots: &[u32],
    amounts: &mut [f64],
    flow: &mut [f64],
) {
    let mut is_visited = vec![false; amounts.len()];
    for &root in roots {
        is_visited[root as usize] = true;
    }
    let mut order = roots.to_vec();
    // The parent and the edge of each node of `order` after the roots.
    let mut tree_edges = Vec::new();
    let mut next_index = 0;
    while let Some(&parent) = order.get(next_index) {
        next_index += 1;
        for &(child, edge) in &children[parent] {
            if !std::mem::replace(&mut is_visited[child as usize], true) {
                order.push(child);
                tree_edges.push((parent, edge));
            }
        }
    }
    for (&child, &(parent, edge)) in order.iter().rev().zip(tree_edges.iter().rev()) {
        let amount = std::mem::take(&mut amounts[child as usize]);
        amounts[parent as usize] += amount;
        flow[edge as usize] += amount.abs();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::{FlowEdge, solve_min_cost_circulation};
    use crate::random::SeededRng;

    #[test]
    fn completed_circulation_is_balanced_and_within_twice_minimum() {
        const NODE_COUNT: usize = 3_000;
        for max_distance in [3, 20, 200, NODE_COUNT] {
            let mut rng = SeededRng::new(1, 0);
            let mut flow_edges = Vec::new();
            for from in 0..NODE_COUNT {
                let mut draw_target = || {
                    let target = from + rng.sample_index(2 * max_distance + 1);
                    target.abs_diff(max_distance) % NODE_COUNT
                };
                let targets = [(from + 1) % NODE_COUNT, draw_target(), draw_target()];
                flow_edges.extend(targets.map(|to| FlowEdge {
                    from: from as u32,
                    to: to as u32,
                    cost: 1,
                    min_flow: 1,
                }));
            }
            let edges = flow_edges.iter().zip(0..).map(|(edge, index)| (edge.from, edge.to, index));
            let mut flow = vec![1.0; flow_edges.len()];
            Router::new(NODE_COUNT, edges).complete_circulation(NODE_COUNT, &mut flow);
            let mut excess = vec![0.0; NODE_COUNT];
            for (edge, amount) in flow_edges.iter().zip(&flow) {
                excess[edge.from as usize] -= amount;
                excess[edge.to as usize] += amount;
            }
            assert_eq!(excess, vec![0.0; NODE_COUNT]);
            let minimum: u64 =
                solve_min_cost_circulation(NODE_COUNT, &flow_edges).unwrap().iter().sum();
            let total: f64 = flow.iter().sum();
            assert!(total <= 2.0 * minimum as f64, "{total} against {minimum}");
        }
    }
}
