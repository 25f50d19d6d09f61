//! The `cl` profile: the weight of a transition is the number of paths from it to `End`, counted by
//! depth-first search. A back edge, which closes a cycle, has the weight `cycle_weight`.

use super::submodel_graph::SubmodelGraph;
use super::weights::{ExtendedFloat, Weights};
use crate::ir::Model;

#[derive(Clone, Copy, PartialEq)]
enum VisitState {
    Unvisited,
    OnStack,
    Finished,
}

pub fn compute_weights(model: &Model, cycle_weight: f64) -> Weights {
    let graph = SubmodelGraph::new(model);
    let mut visit_states = vec![VisitState::Unvisited; graph.node_count()];
    let mut path_counts = vec![ExtendedFloat::default(); graph.node_count()];
    let mut weights = vec![ExtendedFloat::ONE; model.transitions.len()];
    // Each node of the current path, with the number of its edges that have been counted.
    let mut stack: Vec<(u32, usize)> = Vec::new();
    for start in graph.list_start_nodes().into_iter().flatten() {
        if visit_states[start as usize] == VisitState::Unvisited {
            stack.push((start, 0));
        }
        while let Some((node, next_edge_index)) = stack.last_mut() {
            let (node_index, edges) = (*node as usize, &graph.edges[*node]);
            visit_states[node_index] = VisitState::OnStack;
            let Some(&edge) = edges.get(*next_edge_index) else {
                let outgoing_count =
                    if edges.is_empty() { ExtendedFloat::ONE } else { path_counts[node_index] };
                path_counts[node_index] = outgoing_count + graph.inner_count(*node, &path_counts);
                visit_states[node_index] = VisitState::Finished;
                stack.pop();
                continue;
            };
            let weight = match visit_states[edge.to as usize] {
                VisitState::Unvisited => {
                    stack.push((edge.to, 0));
                    continue;
                }
                VisitState::OnStack => ExtendedFloat::from(cycle_weight),
                VisitState::Finished => {
                    graph.compute_edge_weight(edge, path_counts[edge.to as usize])
                }
            };
            weights[edge.transition.index()] = weight;
            path_counts[node_index] = path_counts[node_index] + weight;
            *next_edge_index += 1;
        }
    }
    graph.build_weights(weights, &path_counts)
}
