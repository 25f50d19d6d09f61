//! The `opt` profile: the fixed probabilities that minimize the steps to coverage, ignoring guards.
//! They are found by L-BFGS on the edge flows, starting from `cpp`.

pub(super) mod chain;
mod length;
mod objective;
mod optimizer;
mod projection;
mod simulation;

use super::Postman;
use crate::diagnostic::Diagnostic;
use crate::ir::{Model, Profile};
use optimizer::RegionOptimizer;

pub fn build_profile(model: &Model, length: Option<f64>) -> Result<Profile, Diagnostic> {
    let postman = Postman::new(model);
    match length {
        Some(target_length) => length::fit_mean_length(model, target_length, |chain_target| {
            optimize_profile(model, &postman, Some(chain_target))
        }),
        None => Ok(optimize_profile(model, &postman, None).0),
    }
}

/// Returns the optimized profile and the mean length of its tests, ignoring guards. The length is
/// computed only if there is a `chain_target` for it, and is 0 otherwise.
fn optimize_profile(model: &Model, postman: &Postman, chain_target: Option<f64>) -> (Profile, f64) {
    let mut weights = postman.to_weights();
    let mut lengths = vec![0.0; model.regions.len()];
    let total_edge_count = postman.flows().map(|(graph, _)| graph.edges.len()).sum();
    for (region, (graph, amounts)) in postman.flows().enumerate().rev() {
        let optimizer = RegionOptimizer::new(model, graph, &lengths, total_edge_count);
        let initial_flow = optimizer.compute_initial_flow(amounts);
        let flow = match chain_target {
            Some(length) if region == 0 => {
                optimizer.optimize_with_target_length(initial_flow, length)
            }
            // The regions of AND-states share half of the target length equally.
            Some(length) => optimizer
                .optimize_with_max_length(initial_flow, length / (2 * (lengths.len() - 1)) as f64),
            None => optimizer.optimize_flow(initial_flow),
        };
        if chain_target.is_some() {
            lengths[region] = optimizer.compute_mean_length(&flow);
        }
        weights.set_from_flow(graph, &flow);
    }
    (weights.to_profile(model), lengths[0])
}
