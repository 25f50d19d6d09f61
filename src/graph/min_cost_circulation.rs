//! Minimum-cost circulation on edges that have a lower bound and no upper bound.
//!
//! The algorithm is primal-dual. Each round updates the node potentials so that every surplus has a
//! path to a deficit over *admissible* edges, whose cost equals the drop in potential, and then
//! pushes flow over those edges. Rounds alternate between the network and its reverse, so that one
//! surplus is distributed to many deficits as quickly as many surpluses are collected. Unlike the
//! network simplex method, it is as fast on a random graph as on a graph with only local edges.

use super::adjacency::Adjacency;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

#[derive(Clone, Copy, Debug)]
pub struct FlowEdge {
    pub from: u32,
    pub to: u32,
    pub cost: u32,
    /// The lower bound on the flow.
    pub min_flow: u32,
}

/// Returns the flow on each edge in a minimum-cost circulation, in which inflow equals outflow at
/// every node. Returns `None` if an edge with a positive `min_flow` is not on a cycle.
pub fn solve_min_cost_circulation(node_count: usize, edges: &[FlowEdge]) -> Option<Vec<u64>> {
    let mut solver = CirculationSolver::new(node_count, edges);
    let mut remaining_surplus = solver.sum_surplus();
    let (mut slow_round_count, mut surplus_at_last_scaling) = (0, i64::MAX);
    while remaining_surplus > 0 {
        solver.run_round(1);
        let routed_flow = remaining_surplus - solver.sum_surplus();
        if routed_flow == 0 {
            return None;
        }
        remaining_surplus -= routed_flow;
        slow_round_count =
            if routed_flow < remaining_surplus / 16 { slow_round_count + 1 } else { 0 };
        // Capacity scaling undoes small flows, so it is delayed longer when little surplus remains.
        let max_slow_rounds = if remaining_surplus > node_count as i64 / 16 { 2 } else { 64 };
        if slow_round_count >= max_slow_rounds && remaining_surplus < surplus_at_last_scaling / 2 {
            surplus_at_last_scaling = remaining_surplus;
            solver.run_capacity_scaling();
            remaining_surplus = solver.sum_surplus();
        }
    }
    let flows = edges.iter().zip(solver.flow);
    Some(flows.map(|(edge, extra_flow)| u64::from(edge.min_flow) + extra_flow as u64).collect())
}

struct CirculationSolver {
    outgoing: Adjacency<AdjacentEdge>,
    incoming: Adjacency<AdjacentEdge>,
    /// The flow above `min_flow`, indexed by edge. It is positive only on admissible edges.
    flow: Vec<i64>,
    /// The inflow minus the outflow of each node: a surplus if positive, a deficit if negative.
    excess: Vec<i64>,
    /// The potential of each node. Along an edge, it drops by at most the cost of the edge.
    potentials: Vec<i64>,
}

/// An entry of an adjacency list. `node` is the other endpoint of the edge.
#[derive(Clone, Copy)]
struct AdjacentEdge {
    node: u32,
    edge_index: u32,
    cost: u32,
}

/// An admissible edge in the residual graph. Pushing flow backward cancels the flow on the edge.
#[derive(Clone, Copy)]
struct AdmissibleEdge {
    node: u32,
    edge_index: u32,
    is_forward: bool,
}

const UNREACHABLE: u32 = u32::MAX;

impl CirculationSolver {
    fn new(node_count: usize, edges: &[FlowEdge]) -> CirculationSolver {
        let mut excess = vec![0; node_count];
        for edge in edges {
            excess[edge.to as usize] += i64::from(edge.min_flow);
            excess[edge.from as usize] -= i64::from(edge.min_flow);
        }
        let build_adjacency = |endpoints: fn(&FlowEdge) -> (u32, u32)| {
            let non_loops = (0..).zip(edges).filter(|(_, edge)| edge.from != edge.to);
            let adjacent_edges = non_loops.map(move |(index, edge)| {
                let ((endpoint, node), cost) = (endpoints(edge), edge.cost);
                (endpoint, AdjacentEdge { node, edge_index: index, cost })
            });
            Adjacency::new(node_count, adjacent_edges)
        };
        CirculationSolver {
            outgoing: build_adjacency(|edge| (edge.from, edge.to)),
            incoming: build_adjacency(|edge| (edge.to, edge.from)),
            flow: vec![0; edges.len()],
            excess,
            potentials: vec![0; node_count],
        }
    }

    fn sum_surplus(&self) -> i64 {
        self.excess.iter().filter(|&&excess| excess > 0).sum()
    }

    /// Runs rounds at decreasing scales. A large surplus could otherwise need a round for each
    /// small deficit and small flow on its path. Scaling ignores such deficits and flows, and later
    /// rounds rebalance them.
    fn run_capacity_scaling(&mut self) {
        let mut scale = i64::MAX;
        loop {
            let max_imbalance = self.excess.iter().map(|excess| excess.abs()).max();
            scale = (scale / 4).min(max_imbalance.unwrap_or(0) / 16);
            if scale <= 1 {
                return;
            }
            self.run_round(scale);
            self.run_round(scale);
        }
    }

    /// Runs one primal-dual round, and then reverses the network. The round ignores flows below
    /// `scale`, and deficits below both `scale` and the largest deficit.
    fn run_round(&mut self, scale: i64) {
        let max_deficit = self.excess.iter().map(|excess| -excess).max();
        let min_deficit = max_deficit.unwrap_or(0).clamp(1, scale);
        self.update_potentials(min_deficit, scale);
        let admissible = self.collect_admissible_edges();
        let mut remaining_surplus = self.sum_surplus();
        for pass_index in 0.. {
            self.run_push_relabel(&admissible, min_deficit, scale);
            let routed_flow = remaining_surplus - self.sum_surplus();
            remaining_surplus -= routed_flow;
            // Updating the potentials costs about as much as six push-relabel passes.
            if scale > 1
                || routed_flow == 0
                || pass_index >= 6 && routed_flow <= (remaining_surplus / 64).max(8)
            {
                break;
            }
        }
        self.reverse_network();
    }

    fn find_deficit_nodes(&self, min_deficit: i64) -> Vec<u32> {
        let deficits = (0..).zip(&self.excess).filter(|&(_, &excess)| excess <= -min_deficit);
        deficits.map(|(node, _)| node).collect()
    }

    /// Adds to each potential the distance to the nearest deficit, by Dijkstra's algorithm.
    fn update_potentials(&mut self, min_deficit: i64, scale: i64) {
        let mut surplus_node_count = self.excess.iter().filter(|&&excess| excess > 0).count();
        let mut distance = vec![i64::MAX; self.excess.len()];
        let (mut level, mut level_queue) =
            (0, VecDeque::from(self.find_deficit_nodes(min_deficit)));
        let mut heap = BinaryHeap::new();
        for &node in &level_queue {
            distance[node as usize] = 0;
        }
        while surplus_node_count > 0 {
            let Some(node) = level_queue.pop_front() else {
                let Some(Reverse((queued_distance, node))) = heap.pop() else {
                    break;
                };
                if distance[node as usize] == queued_distance {
                    level = queued_distance;
                    level_queue.push_back(node);
                }
                continue;
            };
            surplus_node_count -= usize::from(self.excess[node as usize] > 0);
            let base = level + self.potentials[node as usize];
            let mut relax = |from: u32, cost: i64| {
                let new_distance = base + cost - self.potentials[from as usize];
                if new_distance < distance[from as usize] {
                    distance[from as usize] = new_distance;
                    if new_distance == level {
                        level_queue.push_back(from);
                    } else {
                        heap.push(Reverse((new_distance, from)));
                    }
                }
            };
            for neighbor in &self.incoming[node] {
                relax(neighbor.node, i64::from(neighbor.cost));
            }
            for neighbor in &self.outgoing[node] {
                if self.flow[neighbor.edge_index as usize] >= scale {
                    relax(neighbor.node, -i64::from(neighbor.cost));
                }
            }
        }
        for (potential, distance) in self.potentials.iter_mut().zip(distance) {
            *potential += distance.min(level);
        }
    }

    /// Returns the admissible edges in both directions. Also cancels the flow on edges that scaling
    /// ignored and that are no longer admissible.
    fn collect_admissible_edges(&mut self) -> Adjacency<AdmissibleEdge> {
        let mut admissible = Vec::new();
        for (from, &potential) in (0..).zip(&self.potentials) {
            for &AdjacentEdge { node, edge_index, cost } in &self.outgoing[from] {
                if potential - self.potentials[node as usize] == i64::from(cost) {
                    admissible.push((from, AdmissibleEdge { node, edge_index, is_forward: true }));
                    admissible
                        .push((node, AdmissibleEdge { node: from, edge_index, is_forward: false }));
                } else {
                    let flow = std::mem::take(&mut self.flow[edge_index as usize]);
                    self.excess[from as usize] += flow;
                    self.excess[node as usize] -= flow;
                }
            }
        }
        Adjacency::new(self.excess.len(), admissible.into_iter())
    }

    /// Returns each node's distance to a deficit in admissible edges, and the nodes that reach one,
    /// nearest first.
    fn compute_heights(
        &self,
        admissible: &Adjacency<AdmissibleEdge>,
        min_deficit: i64,
        scale: i64,
    ) -> (Vec<u32>, Vec<u32>) {
        let mut height = vec![UNREACHABLE; self.excess.len()];
        let mut order = self.find_deficit_nodes(min_deficit);
        for &node in &order {
            height[node as usize] = 0;
        }
        let mut queue_index = 0;
        while let Some(&node) = order.get(queue_index) {
            queue_index += 1;
            for neighbor in &admissible[node] {
                let has_capacity =
                    || !neighbor.is_forward || self.flow[neighbor.edge_index as usize] >= scale;
                if height[neighbor.node as usize] == UNREACHABLE && has_capacity() {
                    height[neighbor.node as usize] = height[node as usize] + 1;
                    order.push(neighbor.node);
                }
            }
        }
        (height, order)
    }

    /// Runs push-relabel with a work limit, after which the heights should be recomputed.
    fn run_push_relabel(
        &mut self,
        admissible: &Adjacency<AdmissibleEdge>,
        min_deficit: i64,
        scale: i64,
    ) {
        let (mut height, order) = self.compute_heights(admissible, min_deficit, scale);
        // The first pass pushes all excess to lower nodes, which is sufficient for capacity
        // scaling.
        let pass_work: usize = order.iter().map(|&node| 1 + admissible[node].len()).sum();
        let mut remaining_work = if scale > 1 { pass_work } else { pass_work * 3 / 2 };
        let mut is_queued: Vec<bool> = height.iter().map(|&height| height != UNREACHABLE).collect();
        let mut queue: VecDeque<u32> = order.into_iter().rev().collect();
        while remaining_work > 0
            && let Some(node) = queue.pop_front()
        {
            remaining_work = remaining_work.saturating_sub(1 + admissible[node].len());
            let node_index = node as usize;
            is_queued[node_index] = false;
            let mut min_neighbor_height = UNREACHABLE;
            for neighbor in &admissible[node] {
                if self.excess[node_index] <= 0 {
                    break;
                }
                let (neighbor_index, flow) =
                    (neighbor.node as usize, &mut self.flow[neighbor.edge_index as usize]);
                if !neighbor.is_forward && *flow == 0 {
                    continue;
                }
                if height[neighbor_index] >= height[node_index] {
                    min_neighbor_height = min_neighbor_height.min(height[neighbor_index]);
                    continue;
                }
                let amount = if neighbor.is_forward {
                    self.excess[node_index]
                } else {
                    self.excess[node_index].min(*flow)
                };
                *flow += if neighbor.is_forward { amount } else { -amount };
                self.excess[node_index] -= amount;
                self.excess[neighbor_index] += amount;
                if !std::mem::replace(&mut is_queued[neighbor_index], true) {
                    queue.push_back(neighbor.node);
                }
            }
            if self.excess[node_index] > 0 && min_neighbor_height != UNREACHABLE {
                (height[node_index], is_queued[node_index]) = (min_neighbor_height + 1, true);
                queue.push_back(node);
            }
        }
    }

    /// Reverses every edge, which swaps surpluses with deficits and preserves the solution.
    fn reverse_network(&mut self) {
        std::mem::swap(&mut self.outgoing, &mut self.incoming);
        for value in self.excess.iter_mut().chain(&mut self.potentials) {
            *value = -*value;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::SeededRng;

    fn build_edge(from: u32, to: u32, cost: u32, min_flow: u32) -> FlowEdge {
        FlowEdge { from, to, cost, min_flow }
    }

    fn is_balanced(node_count: usize, edges: &[FlowEdge], flow: &[u64]) -> bool {
        let mut excess = vec![0; node_count];
        for (edge, &flow) in edges.iter().zip(flow) {
            excess[edge.from as usize] -= flow as i64;
            excess[edge.to as usize] += flow as i64;
        }
        excess.iter().all(|&excess| excess == 0)
    }

    fn compute_total_cost(edges: &[FlowEdge], flow: &[u64]) -> u64 {
        edges.iter().zip(flow).map(|(edge, flow)| u64::from(edge.cost) * flow).sum()
    }

    /// Runs Bellman–Ford on the residual graph. A flow has minimum cost if there is no negative
    /// cycle.
    fn has_negative_residual_cycle(node_count: usize, edges: &[FlowEdge], flow: &[u64]) -> bool {
        let mut distance = vec![0; node_count];
        (0..=node_count).all(|_| {
            let previous_distance = distance.clone();
            for (edge, &flow) in edges.iter().zip(flow) {
                let (from, to, cost) = (edge.from as usize, edge.to as usize, i64::from(edge.cost));
                distance[to] = distance[to].min(distance[from] + cost);
                if flow > u64::from(edge.min_flow) {
                    distance[from] = distance[from].min(distance[to] - cost);
                }
            }
            distance != previous_distance
        })
    }

    #[test]
    fn min_cost_matches_brute_force() {
        let mut rng = SeededRng::new(0, 1);
        let mut sample_below = |bound: u32| rng.sample_index(bound as usize) as u32;
        for _ in 0..60 {
            let edges = [(); 5].map(|()| {
                build_edge(sample_below(3), sample_below(3), sample_below(4), sample_below(2))
            });
            let flows = (0..5u64.pow(5)).map(|code| -> [u64; 5] {
                std::array::from_fn(|index| {
                    code / 5u64.pow(index as u32) % 5 + u64::from(edges[index].min_flow)
                })
            });
            let balanced = flows.filter(|flow| is_balanced(3, &edges, flow));
            let expected = balanced.map(|flow| compute_total_cost(&edges, &flow)).min();
            let actual =
                solve_min_cost_circulation(3, &edges).map(|flow| compute_total_cost(&edges, &flow));
            assert_eq!(actual, expected, "{edges:?}");
        }
    }

    #[test]
    fn circulation_on_large_graphs_is_optimal() {
        let mut rng = SeededRng::new(0, 2);
        let mut sample_below = |bound: u32| rng.sample_index(bound as usize) as u32;
        for case in 0..60 {
            let node_count = 2 + sample_below(300);
            let mut edges: Vec<FlowEdge> = (0..node_count)
                .map(|index| build_edge(index, (index + 1) % node_count, 1, 1))
                .collect();
            for _ in 0..node_count * (1 + case % 4) {
                let from = sample_below(node_count);
                // Edges that all point backward need large flows, which exercises capacity scaling.
                let to = sample_below(if case % 3 == 0 { node_count } else { from + 1 });
                edges.push(build_edge(from, to, sample_below(3), sample_below(3)));
            }
            let flow = solve_min_cost_circulation(node_count as usize, &edges).unwrap();
            assert!(edges.iter().zip(&flow).all(|(edge, &flow)| flow >= u64::from(edge.min_flow)));
            assert!(is_balanced(node_count as usize, &edges, &flow));
            assert!(!has_negative_residual_cycle(node_count as usize, &edges, &flow));
        }
    }
}
