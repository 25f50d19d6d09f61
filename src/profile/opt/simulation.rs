//! Validates the estimated coverage times by Monte Carlo simulation. The estimates assume that
//! hitting times are exponential, which is far from true if a model is nearly one long path.

use crate::graph::Adjacency;
use crate::profile::region_graph::{EdgeRole, ORIGIN, RegionGraph};
use crate::random::SeededRng;

/// The steps to cover 80% and 95% of the transitions, with one sample for each run.
pub struct CoverageSimulation([Vec<f64>; 2]);

const MAX_RUNS: usize = 2_000;
/// The maximum ratio of two means at which the first does not count as slower.
const MAX_MEAN_RATIO: f64 = 1.02;

impl CoverageSimulation {
    pub fn new(graph: &RegionGraph, probabilities: &[f64]) -> CoverageSimulation {
        let mut totals = vec![0.0; graph.nodes.len()];
        let mut outgoing_edges = Vec::new();
        for (index, (edge, probability)) in graph.edges.iter().zip(probabilities).enumerate() {
            totals[edge.from as usize] += probability;
            let is_step = matches!(edge.role, EdgeRole::Transition(_));
            let (cumulative_probability, to) = (totals[edge.from as usize], edge.to);
            outgoing_edges.push((
                edge.from,
                OutgoingEdge {
                    cumulative_probability,
                    to,
                    transition_edge: is_step.then_some(index as u32),
                },
            ));
        }
        let transition_count = outgoing_edges
            .iter()
            .filter(|(_, outgoing_edge)| outgoing_edge.transition_edge.is_some())
            .count();
        let outgoing_edges = Adjacency::new(totals.len(), outgoing_edges.into_iter());
        let target_counts = [80, 95].map(|percent| (transition_count * percent).div_ceil(100));
        let (mut simulation, mut rng) =
            (CoverageSimulation(Default::default()), SeededRng::new(0, 0));
        let mut last_run_by_edge = vec![0; graph.edges.len()];
        let (mut run, mut node, mut step_count, mut covered_count) = (1, ORIGIN, 0.0, 0);
        for _ in 0..200_000 + 50 * graph.edges.len() {
            let (outgoing_edges, draw) = (&outgoing_edges[node], rng.next_f64());
            let outgoing_edge = outgoing_edges[outgoing_edges
                .partition_point(|outgoing_edge| outgoing_edge.cumulative_probability <= draw)
                .min(outgoing_edges.len() - 1)];
            node = outgoing_edge.to;
            let Some(edge) = outgoing_edge.transition_edge else {
                continue;
            };
            step_count += 1.0;
            if std::mem::replace(&mut last_run_by_edge[edge as usize], run) == run {
                continue;
            }
            covered_count += 1;
            for (samples, _) in simulation
                .0
                .iter_mut()
                .zip(target_counts)
                .filter(|&(_, target_count)| covered_count == target_count)
            {
                samples.push(step_count);
            }
            if covered_count == target_counts[1] {
                if run == MAX_RUNS {
                    break;
                }
                (run, node, step_count, covered_count) = (run + 1, ORIGIN, 0.0, 0);
            }
        }
        simulation
    }

    /// Returns `true` if, for some coverage level, the mean steps of `self` exceed
    /// [`MAX_MEAN_RATIO`] times those of `other` by more than the standard error. A level with too
    /// few samples is ignored.
    pub fn is_slower_than(&self, other: &CoverageSimulation) -> bool {
        let is_slower = |samples: &[f64], other_samples: &[f64]| {
            let ((mean, variance), (other_mean, other_variance)) =
                (estimate_mean(samples)?, estimate_mean(other_samples)?);
            Some(mean - MAX_MEAN_RATIO * other_mean > libm::sqrt(variance + other_variance))
        };
        self.0
            .iter()
            .zip(&other.0)
            .any(|(samples, other_samples)| is_slower(samples, other_samples) == Some(true))
    }
}

#[derive(Clone, Copy)]
struct OutgoingEdge {
    /// The sum of the probabilities of this edge and of the node's earlier edges.
    cumulative_probability: f64,
    to: u32,
    /// The index of the edge, or `None` if it is not a transition.
    transition_edge: Option<u32>,
}

/// Returns the sample mean and the variance of that mean, or `None` for fewer than 4 samples.
fn estimate_mean(samples: &[f64]) -> Option<(f64, f64)> {
    let sample_count = samples.len() as f64;
    let mean = samples.iter().sum::<f64>() / sample_count;
    let squared_deviations: f64 =
        samples.iter().map(|sample| (sample - mean) * (sample - mean)).sum();
    (samples.len() >= 4).then(|| (mean, squared_deviations / (sample_count - 1.0) / sample_count))
}
