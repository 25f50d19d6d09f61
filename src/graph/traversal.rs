//! Breadth-first and depth-first traversals of a graph whose nodes are numbered from 0.

use super::adjacency::Adjacency;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use petgraph::visit::{Dfs, GraphBase, IntoNeighbors};
use std::collections::VecDeque;

/// The distance of a node that no path reaches.
pub const UNREACHABLE: u32 = u32::MAX;

/// Each group is the list of a node's successors.
impl GraphBase for Adjacency<u32> {
    type NodeId = u32;
    type EdgeId = usize;
}

impl<'a> IntoNeighbors for &'a Adjacency<u32> {
    type Neighbors = std::iter::Copied<std::slice::Iter<'a, u32>>;

    fn neighbors(self, node: u32) -> Self::Neighbors {
        self[node].iter().copied()
    }
}

/// Indexed by node: whether a traversal has visited it.
struct VisitedNodes(Vec<bool>);

impl petgraph::visit::VisitMap<u32> for VisitedNodes {
    fn visit(&mut self, node: u32) -> bool {
        !std::mem::replace(&mut self.0[node as usize], true)
    }

    fn is_visited(&self, node: &u32) -> bool {
        self.0[*node as usize]
    }

    fn unvisit(&mut self, node: u32) -> bool {
        std::mem::take(&mut self.0[node as usize])
    }
}

impl Adjacency<u32> {
    /// Returns, for each node, whether it is reachable from one of `sources`.
    pub fn compute_reachable(&self, sources: Vec<u32>) -> Vec<bool> {
        let mut search = Dfs::from_parts(sources, VisitedNodes(vec![false; self.group_count()]));
        while search.next(self).is_some() {}
        search.discovered.0
    }

    /// Returns the nodes of each strongly connected component, by Kosaraju's algorithm. A node
    /// without edges may be omitted.
    pub fn find_strong_components(&self) -> Vec<Vec<u32>> {
        let nodes = 0..self.group_count() as u32;
        let edges = nodes.flat_map(|node| self[node].iter().map(move |&target| (node, target)));
        let components = kosaraju_scc(&DiGraph::<(), ()>::from_edges(edges)).into_iter();
        components.map(|nodes| nodes.iter().map(|node| node.index() as u32).collect()).collect()
    }

    /// Returns, for each node, the number of edges from the nearest of `sources`, or
    /// [`UNREACHABLE`].
    pub fn compute_bfs_distances(&self, sources: impl IntoIterator<Item = u32>) -> Vec<u32> {
        let mut distances = vec![UNREACHABLE; self.group_count()];
        let mut queue = VecDeque::from_iter(sources);
        queue.iter().for_each(|&source| distances[source as usize] = 0);
        while let Some(node) = queue.pop_front() {
            for &successor in &self[node] {
                if distances[successor as usize] == UNREACHABLE {
                    distances[successor as usize] = distances[node as usize] + 1;
                    queue.push_back(successor);
                }
            }
        }
        distances
    }
}

/// Returns, for each node, the edge by which a breadth-first search from `origin` first reaches it,
/// or `None` if there is none. `origin` has such an edge only if it is on a cycle. Each item of
/// `edges` is a tail, a head and an edge index.
pub fn build_bfs_tree(
    node_count: usize,
    edges: impl Iterator<Item = (u32, u32, u32)> + Clone,
    origin: u32,
) -> Vec<Option<u32>> {
    let successors =
        Adjacency::new(node_count, edges.map(|(tail, head, edge)| (tail, (head, edge))));
    let mut parent_edges = vec![None; node_count];
    let mut queue = VecDeque::from([origin]);
    while let Some(node) = queue.pop_front() {
        for &(head, edge) in &successors[node] {
            if parent_edges[head as usize].is_none() {
                parent_edges[head as usize] = Some(edge);
                queue.push_back(head);
            }
        }
    }
    parent_edges
}
