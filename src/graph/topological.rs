//! Topological sorting by depth-first search, with cycle detection, and strongly connected
//! components by Kosaraju's algorithm.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

/// The number of nodes that a [`Cycle`] lists, which keeps the total size of all cycles linear.
const MAX_CYCLE_MEMBERS: usize = 8;

/// A depth-first postorder: each node follows its dependencies, and otherwise keeps its input
/// order.
pub struct TopologicalOrder {
    pub nodes: Vec<usize>,
    /// One cycle for each back edge. The order ignores these edges.
    pub cycles: Vec<Cycle>,
}

pub struct Cycle {
    /// The back edge is `dependencies[node][dependency_index]`.
    pub node: usize,
    pub dependency_index: usize,
    /// At most `MAX_CYCLE_MEMBERS` nodes of the cycle, starting at the target of the back edge.
    pub members: Vec<usize>,
    pub length: usize,
}

#[derive(Clone, Copy)]
enum VisitState {
    Unvisited,
    /// The node is at this depth of the search stack.
    OnStack(usize),
    Finished,
}

/// Sorts the nodes so that each `node` follows those in `dependencies[node]`.
pub fn sort_topologically(dependencies: &[Vec<usize>]) -> TopologicalOrder {
    let (mut nodes, mut cycles) = (Vec::with_capacity(dependencies.len()), Vec::new());
    let mut visit_states = vec![VisitState::Unvisited; dependencies.len()];
    let mut path: Vec<(usize, usize)> = Vec::new();
    for start in 0..dependencies.len() {
        let mut next = Some(start);
        loop {
            match next.map(|node| (node, visit_states[node])) {
                Some((node, VisitState::Unvisited)) => {
                    visit_states[node] = VisitState::OnStack(path.len());
                    path.push((node, 0));
                }
                Some((_, VisitState::OnStack(depth))) => {
                    let (node, next_dependency) = path[path.len() - 1];
                    let members = path[depth..].iter().take(MAX_CYCLE_MEMBERS);
                    cycles.push(Cycle {
                        node,
                        dependency_index: next_dependency - 1,
                        members: members.map(|&(member, _)| member).collect(),
                        length: path.len() - depth,
                    });
                }
                Some((_, VisitState::Finished)) | None => {}
            }
            let Some((node, next_dependency)) = path.last_mut() else {
                break;
            };
            next = dependencies[*node].get(*next_dependency).copied();
            *next_dependency += 1;
            if next.is_none() {
                visit_states[*node] = VisitState::Finished;
                nodes.push(*node);
                path.pop();
            }
        }
    }
    TopologicalOrder { nodes, cycles }
}

/// Like [`sort_topologically`], but the nodes of a strongly connected component keep their input
/// order.
pub fn sort_condensation(dependencies: &[Vec<usize>]) -> Vec<usize> {
    let order = sort_topologically(dependencies);
    if order.cycles.is_empty() {
        return order.nodes;
    }
    let components = label_components(dependencies);
    let mut last_members = vec![None; dependencies.len()];
    let make_acyclic = |(node, node_dependencies): (usize, &Vec<usize>)| {
        let external = node_dependencies
            .iter()
            .copied()
            .filter(|&dependency| components[dependency] != components[node]);
        last_members[components[node]].replace(node).into_iter().chain(external).collect()
    };
    sort_topologically(&Vec::from_iter(dependencies.iter().enumerate().map(make_acyclic))).nodes
}

/// Returns, for each node, the index of its strongly connected component.
fn label_components(dependencies: &[Vec<usize>]) -> Vec<usize> {
    let mut graph = DiGraph::<(), (), usize>::default();
    dependencies.iter().for_each(|_| _ = graph.add_node(()));
    for (node, node_dependencies) in dependencies.iter().enumerate() {
        for &dependency in node_dependencies {
            graph.add_edge(NodeIndex::new(node), NodeIndex::new(dependency), ());
        }
    }
    let mut labels = vec![0; dependencies.len()];
    for (label, component) in kosaraju_scc(&graph).into_iter().enumerate() {
        component.into_iter().for_each(|node| labels[node.index()] = label);
    }
    labels
}

/// Returns `items[order[0]]`, `items[order[1]]` and so on.
pub fn permute_items<T>(items: Vec<T>, order: &[usize]) -> Vec<T> {
    let mut items: Vec<Option<T>> = items.into_iter().map(Some).collect();
    order.iter().filter_map(|&index| items[index].take()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sort_condensation_on_four_node_graphs_keeps_input_order_only_in_cycles() {
        for edge_mask in 0..1u32 << 16 {
            let dependencies: Vec<Vec<usize>> = (0..4)
                .map(|a| (0..4).filter(|b| edge_mask >> (4 * a + b) & 1 == 1).collect())
                .collect();
            let has_path = |from: usize, to: usize| {
                let mut reached = vec![from];
                for _ in 0..3 {
                    reached.extend(reached.clone().iter().flat_map(|&node| &dependencies[node]));
                }
                reached.contains(&to)
            };
            if (0..4).any(|node| dependencies[node].contains(&node)) {
                continue;
            }
            let order = sort_condensation(&dependencies);
            let find_index =
                |node| order.iter().position(|&sorted_node| sorted_node == node).unwrap();
            for (a, node_dependencies) in dependencies.iter().enumerate() {
                for &b in node_dependencies {
                    assert_eq!(
                        find_index(b) < find_index(a),
                        b < a || !has_path(b, a),
                        "{dependencies:?}"
                    );
                }
            }
        }
    }
}
