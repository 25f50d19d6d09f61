//! The `ch` profile: the weight of a transition is the number of leaves below it in Chow's test
//! tree, which contains each transition once.

use super::submodel_graph::{SubmodelEdge, SubmodelGraph};
use super::weights::{ExtendedFloat, Weights};
use crate::ir::Model;

pub fn compute_weights(model: &Model, min_leaves: bool) -> Weights {
    let graph = SubmodelGraph::new(model);
    let mut tree = TestTree {
        is_visited: vec![false; graph.node_count()],
        first_edges: vec![None; graph.node_count()],
        repeat_edges: vec![Vec::new(); if min_leaves { graph.node_count() } else { 0 }],
        leaf_counts: vec![ExtendedFloat::default(); graph.node_count()],
        weights: vec![ExtendedFloat::ONE; model.transitions.len()],
        graph: &graph,
    };
    for starts in graph.list_start_nodes() {
        let order = tree.visit_breadth_first(&starts);
        if min_leaves {
            tree.count_min_leaves(&order);
        } else {
            tree.count_leaves(&order);
        }
    }
    graph.build_weights(tree.weights, &tree.leaf_counts)
}

/// Chow's test tree, in which a graph node occurs once at the end of each of its incoming edges.
struct TestTree<'a> {
    graph: &'a SubmodelGraph<'a>,
    is_visited: Vec<bool>,
    /// Indexed by node: the edge to its first occurrence. `None` for a start node.
    first_edges: Vec<Option<SubmodelEdge>>,
    /// Indexed by node: the uncounted edges to its other occurrences. Empty unless `min_leaves` is
    /// set.
    repeat_edges: Vec<Vec<SubmodelEdge>>,
    /// Indexed by node: the number of leaves below its first occurrence.
    leaf_counts: Vec<ExtendedFloat>,
    weights: Vec<ExtendedFloat>,
}

impl TestTree<'_> {
    /// Returns the nodes of one sub-model in breadth-first order, and records their incoming edges.
    fn visit_breadth_first(&mut self, starts: &[u32]) -> Vec<u32> {
        let (mut order, mut next_index) = (Vec::new(), 0);
        for &start in starts {
            if !std::mem::replace(&mut self.is_visited[start as usize], true) {
                order.push(start);
            }
            while let Some(&node) = order.get(next_index) {
                next_index += 1;
                for &edge in &self.graph.edges[node] {
                    if !std::mem::replace(&mut self.is_visited[edge.to as usize], true) {
                        self.first_edges[edge.to as usize] = Some(edge);
                        order.push(edge.to);
                    } else if let Some(repeat_edges) = self.repeat_edges.get_mut(edge.to as usize) {
                        repeat_edges.push(edge);
                    }
                }
            }
        }
        order
    }

    /// Counts the leaves of the tree in which all the outgoing edges of a node start at its first
    /// occurrence, and its other occurrences are leaves.
    fn count_leaves(&mut self, order: &[u32]) {
        for &node in order.iter().rev() {
            let edges = self.graph.edges[node].iter();
            let subtree_leaf_count =
                edges.map(|edge| self.weights[edge.transition.index()]).reduce(|a, b| a + b);
            self.leaf_counts[node as usize] = subtree_leaf_count.unwrap_or(ExtendedFloat::ONE);
            if let Some((edge, leaf_count)) = self.finish_first_occurrence(node) {
                self.set_edge_weight(edge, leaf_count);
            }
        }
    }

    /// Counts the leaves of the tree in which a node's outgoing edges are distributed over its
    /// occurrences. A node is then a leaf only as often as its in-degree exceeds its out-degree,
    /// which is the minimum. Branches are built from the leaves up. A node's first occurrence is
    /// used last, which guarantees that every branch reaches the root.
    fn count_min_leaves(&mut self, order: &[u32]) {
        let mut ready_edges = Vec::new();
        let mut pending_edge_counts = rustc_hash::FxHashMap::default();
        for &node in order {
            let (edge_count, repeat_edges) =
                (self.graph.edges[node].len(), &mut self.repeat_edges[node as usize]);
            let continued_count = repeat_edges.len().min(edge_count.saturating_sub(1));
            ready_edges.extend(
                repeat_edges.drain(continued_count..).map(|edge| (edge, ExtendedFloat::ONE)),
            );
            pending_edge_counts.insert(node, edge_count);
            if edge_count == 0 {
                self.leaf_counts[node as usize] = ExtendedFloat::ONE;
                ready_edges.extend(self.finish_first_occurrence(node));
            }
        }
        while let Some((edge, target_count)) = ready_edges.pop() {
            let (node, leaf_count) = (edge.from as usize, self.set_edge_weight(edge, target_count));
            let pending_count = pending_edge_counts.entry(edge.from).or_default();
            *pending_count -= 1;
            if let Some(parent) = self.repeat_edges[node].pop() {
                ready_edges.push((parent, leaf_count));
                continue;
            }
            self.leaf_counts[node] = self.leaf_counts[node] + leaf_count;
            if *pending_count == 0 {
                ready_edges.extend(self.finish_first_occurrence(edge.from));
            }
        }
    }

    /// Adds the leaves inside a macro state to the count of `node`. Returns the edge to its first
    /// occurrence and the new count, or `None` for a start node.
    fn finish_first_occurrence(&mut self, node: u32) -> Option<(SubmodelEdge, ExtendedFloat)> {
        let leaf_count =
            self.leaf_counts[node as usize] + self.graph.inner_count(node, &self.leaf_counts);
        self.leaf_counts[node as usize] = leaf_count;
        Some((self.first_edges[node as usize]?, leaf_count))
    }

    /// Sets and returns the weight of `edge`, whose target has `target_count` leaves below it.
    fn set_edge_weight(
        &mut self,
        edge: SubmodelEdge,
        target_count: ExtendedFloat,
    ) -> ExtendedFloat {
        let weight = self.graph.compute_edge_weight(edge, target_count);
        self.weights[edge.transition.index()] = weight;
        weight
    }
}
