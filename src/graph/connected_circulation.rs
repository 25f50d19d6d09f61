//! Finds a connected circulation, which a single closed walk can traverse (a rural postman
//! heuristic).
use super::min_cost_circulation::{FlowEdge, solve_min_cost_circulation};
use super::traversal::build_bfs_tree;
use petgraph::unionfind::UnionFind;

/// Like [`solve_min_cost_circulation`], but every edge with flow is connected to `origin`. The
/// result is optimal if the minimum-cost circulation is connected. Otherwise each component is
/// connected by a shortest path, whose edges get a `min_flow` of 1; the exact problem is NP-hard.
pub fn solve_connected_circulation(
    node_count: usize,
    edges: &mut [FlowEdge],
    origin: u32,
) -> Option<Vec<u64>> {
    let mut is_first_iteration = true;
    loop {
        let flow = solve_min_cost_circulation(node_count, edges)?;
        if !connect_components(node_count, edges, &flow, origin) {
            return Some(flow);
        }
        // The next flow could be disconnected elsewhere, so from the second iteration on, require
        // it to keep the edges of this one.
        if !std::mem::take(&mut is_first_iteration) {
            let used_edges = edges.iter_mut().zip(&flow).filter(|(_, amount)| **amount > 0);
            used_edges.for_each(|(edge, _)| edge.min_flow = 1);
        }
    }
}

/// Sets `min_flow` to 1 on a path from `origin` to each component of `flow` that does not contain
/// `origin`. Returns `false` if there is no such component.
fn connect_components(
    node_count: usize,
    edges: &mut [FlowEdge],
    flow: &[u64],
    origin: u32,
) -> bool {
    let mut components = UnionFind::<u32>::new(node_count);
    let used_edges = || edges.iter().zip(flow).filter(|(_, amount)| **amount > 0);
    used_edges().for_each(|(edge, _)| _ = components.union(edge.from, edge.to));
    let mut disconnected_nodes: Vec<u32> = used_edges().map(|(edge, _)| edge.from).collect();
    disconnected_nodes.retain(|&node| !components.equiv(node, origin));
    if disconnected_nodes.is_empty() {
        return false;
    }
    let indexed_edges = edges.iter().zip(0..).map(|(edge, index)| (edge.from, edge.to, index));
    let parent_edges = build_bfs_tree(node_count, indexed_edges, origin);
    for component_node in disconnected_nodes {
        let (mut node, mut path) = (component_node, Vec::new());
        while !components.equiv(node, origin)
            && let Some(edge) = parent_edges[node as usize]
        {
            // The path ends at the first node of the component that it reaches.
            if components.equiv(node, component_node) {
                path.clear();
            }
            path.push(edge as usize);
            node = edges[edge as usize].from;
        }
        for edge in path {
            edges[edge].min_flow = 1;
            components.union(edges[edge].to, origin);
        }
    }
    true
}
