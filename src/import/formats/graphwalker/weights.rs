//! Adjusts the weights of guarded edges. When guards disable edges, GraphWalker keeps each weight
//! and divides the remainder among the enabled unweighted edges. `mtl` instead normalizes the
//! probabilities of all enabled transitions.

use super::{GraphWalkerModel, ModelEdge};
use crate::import::chart::Chart;
use crate::import::script::{Expr, is_exhaustive};

const SCALED_WEIGHTS_COMMENT: &str = "The weights here are scaled so that, among the enabled transitions, they are\n\
                      those of the original.";

/// Scales the weights so that GraphWalker and `mtl` give the same probabilities, or warns where
/// that is impossible.
pub fn adjust_guarded_weights(models: &mut [GraphWalkerModel], chart: &mut Chart) {
    let mut mismatched_vertices = Vec::new();
    for model in models {
        let mut outgoing: Vec<Vec<_>> = model.vertices.iter().map(|_| Vec::new()).collect();
        for edge in &mut model.edges {
            let is_unblocked = !edge.element.is_blocked && !model.vertices[edge.target].is_blocked;
            if let Some(source) = edge.source.filter(|_| is_unblocked) {
                outgoing[source].push(edge);
            }
        }
        for (vertex, mut edges) in model.vertices.iter_mut().zip(outgoing) {
            if vertex.is_blocked || !is_affected_by_guards(&edges) {
                continue;
            }
            match count_enabled_unweighted(&edges) {
                Some(unweighted_count) => {
                    scale_weights(&mut edges, unweighted_count);
                    vertex.doc.push(SCALED_WEIGHTS_COMMENT.into());
                }
                None => mismatched_vertices.push((vertex.display_name(), vertex.span)),
            }
        }
    }
    let summary = "probabilities differ from GraphWalker's while a guard is false";
    let hint = "GraphWalker gives a disabled edge's probability to the edges with no weight, and `mtl` to \
                all in proportion; check the probabilities in the imported model";
    chart.diagnostics.warn_with_list(summary, &mismatched_vertices, hint);
}

/// Returns `true` if both weighted and unweighted edges can remain enabled when a guard is false.
fn is_affected_by_guards(edges: &[&mut ModelEdge]) -> bool {
    let weighted_count = edges.iter().filter(|edge| edge.weight.is_some()).count();
    edges.iter().any(|edge| {
        let other_weighted_count = weighted_count - usize::from(edge.weight.is_some());
        edge.guard.is_some() && (1..edges.len() - 1).contains(&other_weighted_count)
    })
}

/// Returns the number of enabled edges without a weight, or `None` if that number or the remaining
/// probability can depend on the guards, if no probability remains, or if there are more than
/// `MAX_GUARDS` guards.
fn count_enabled_unweighted(edges: &[&mut ModelEdge]) -> Option<usize> {
    const MAX_GUARDS: usize = 16;
    let guards: Vec<_> = edges.iter().flat_map(|edge| &edge.guard).collect();
    let is_unguarded_unweighted =
        |edge: &&&mut ModelEdge| edge.guard.is_none() && edge.weight.is_none();
    let unguarded_count = edges.iter().filter(is_unguarded_unweighted).count();
    let excludes_earlier = |(index, &guard): (usize, &&Expr)| {
        let negated = guard.clone().negate();
        guards[..index].iter().all(|&other| is_exhaustive(&[&negated, &other.clone().negate()]))
    };
    let is_constant = edges.iter().all(|edge| edge.guard.is_none() || edge.weight.is_none())
        && sum_weights(edges) < 1.0
        && guards.len() <= MAX_GUARDS
        && guards.iter().enumerate().all(excludes_earlier)
        && (unguarded_count == 0 || is_exhaustive(&guards));
    is_constant.then_some(unguarded_count + 1)
}

fn scale_weights(edges: &mut [&mut ModelEdge], unweighted_count: usize) {
    let default_weight = (1.0 - sum_weights(edges)) / unweighted_count as f64;
    let weights: Vec<_> = edges.iter().map(|edge| edge.weight.unwrap_or(default_weight)).collect();
    let sum: f64 = weights.iter().sum();
    for (edge, weight) in edges.iter_mut().zip(weights) {
        edge.weight = Some(weight / sum);
    }
}

fn sum_weights(edges: &[&mut ModelEdge]) -> f64 {
    edges.iter().filter_map(|edge| edge.weight).sum()
}
