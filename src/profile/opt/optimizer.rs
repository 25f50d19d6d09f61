//! Optimizes the flow of one region by L-BFGS. The budget is a count of arithmetic operations, not
//! a time, so the result is deterministic.

use super::chain::RegionChain;
use super::objective::{CoverageTimeObjective, LengthPenalty, Penalty};
use super::projection::FlowProjection;
use super::simulation::CoverageSimulation;
use crate::ir::Model;
use crate::math::minimize;
use crate::profile::region_graph::{EdgeRole, ORIGIN, RegionEdge, RegionGraph};

/// The accepted relative error of the mean length, if the target length is attainable.
const LENGTH_TOLERANCE: f64 = 0.0025;

/// The optimization problem of one region, with its work budget.
pub struct RegionOptimizer<'a> {
    chain: RegionChain<'a>,
    projection: Option<FlowProjection<'a>>,
    is_exact: bool,
    max_evaluations: usize,
}

impl<'a> RegionOptimizer<'a> {
    /// `lengths` has the mean steps of the inner regions. `total_edge_count` counts the edges of
    /// all the regions, which share the work budget.
    pub fn new(
        model: &Model,
        graph: &'a RegionGraph,
        lengths: &[f64],
        total_edge_count: usize,
    ) -> RegionOptimizer<'a> {
        // Work is counted in multiplications, of about a nanosecond each.
        let edge_count = graph.edges.len() as u64;
        let work_budget = edge_count * (400_000_000 / total_edge_count.max(1) as u64 + 25_000);
        let chain = RegionChain::new(model, graph, lengths, work_budget / 12);
        let projection = FlowProjection::new(graph, work_budget / 12);
        let (factorization_cost, other_cost) = (
            chain.solver().estimate_cost(),
            projection.as_ref().map_or(0, FlowProjection::cost) + 1_000 * edge_count,
        );
        let is_exact =
            chain.solver().is_direct() && work_budget / (6 * factorization_cost + other_cost) >= 10;
        let evaluation_cost =
            if is_exact { 6 * factorization_cost } else { factorization_cost } + other_cost;
        RegionOptimizer {
            chain,
            projection,
            is_exact,
            max_evaluations: (work_budget / evaluation_cost).clamp(4, 100) as usize,
        }
    }

    /// Returns the expected traversals of each edge in one random test under the profile `cpp`,
    /// whose edge weights are the counts in `postman_flow`, each raised to at least 1.
    pub fn compute_initial_flow(&self, postman_flow: &[u64]) -> Vec<f64> {
        self.chain.compute_flow(postman_flow.iter().map(|&traversal_count| traversal_count as f64))
    }

    pub fn compute_mean_length(&self, flow: &[f64]) -> f64 {
        self.chain.solve(flow).map_or(f64::INFINITY, |solved| solved.mean_length)
    }

    fn build_objective(&self, penalty: Penalty) -> CoverageTimeObjective<'_> {
        CoverageTimeObjective {
            chain: &self.chain,
            projection: self.projection.as_ref(),
            is_exact: self.is_exact,
            penalty,
        }
    }

    /// Minimizes the objective, without making any coverage level slower than under `initial_flow`.
    pub fn optimize_flow(&self, initial_flow: Vec<f64>) -> Vec<f64> {
        let Some(upper_bounds) = self
            .build_objective(Penalty::UpperBounds([f64::INFINITY; 3]))
            .compute_log_coverage_times(&initial_flow)
        else {
            return initial_flow;
        };
        let mut flow = minimize(
            &self.build_objective(Penalty::UpperBounds(upper_bounds)),
            initial_flow.clone(),
            self.max_evaluations,
        );
        let simulate = |flow: &[f64]| {
            CoverageSimulation::new(self.chain.graph, &self.chain.compute_probabilities(flow))
        };
        let baseline = simulate(&initial_flow);
        for _ in 0..4 {
            if !simulate(&flow).is_slower_than(&baseline) {
                return flow;
            }
            flow.iter_mut()
                .zip(&initial_flow)
                .for_each(|(flow, initial)| *flow = flow.midpoint(*initial));
        }
        initial_flow
    }

    /// Minimizes the objective with the mean length as near to `target_length` as possible, by the
    /// augmented Lagrangian method.
    pub fn optimize_with_target_length(&self, mut flow: Vec<f64>, target_length: f64) -> Vec<f64> {
        let mut penalty = LengthPenalty { target_length, multiplier: 0.0, penalty_weight: 10.0 };
        self.add_short_tests(&mut flow, target_length);
        for round in 0..10 {
            flow = minimize(
                &self.build_objective(Penalty::MeanLength(penalty)),
                flow,
                self.max_evaluations.div_ceil(3),
            );
            let log_error = libm::log(self.compute_mean_length(&flow) / target_length);
            penalty.multiplier += penalty.penalty_weight * log_error;
            penalty.penalty_weight *= 3.0;
            if round >= 2
                && (self.add_short_tests(&mut flow, target_length) / target_length - 1.0).abs()
                    < LENGTH_TOLERANCE
            {
                break;
            }
        }
        flow
    }

    /// Minimizes the objective with a mean length of at most `max_length`. That limit is raised to
    /// at least 1.5 times the length of a short test, so that other tests remain possible.
    pub fn optimize_with_max_length(&self, flow: Vec<f64>, max_length: f64) -> Vec<f64> {
        let flow = self.optimize_flow(flow);
        let max_length = max_length
            .max(self.chain.find_short_test().map_or(0.0, |(_, min_length)| 1.5 * min_length));
        if self.compute_mean_length(&flow) > max_length {
            self.optimize_with_target_length(flow, max_length)
        } else {
            flow
        }
    }

    /// Adds copies of a short test to `flow`, until the mean length falls to `target_length` or
    /// nearly to that test's length. Returns the new mean length.
    fn add_short_tests(&self, flow: &mut [f64], target_length: f64) -> f64 {
        let current_length = self.compute_mean_length(flow);
        let Some((short_test, min_length)) = self.chain.find_short_test() else {
            return current_length;
        };
        let sum_flow = |is_counted: fn(&RegionEdge) -> bool| -> f64 {
            let edges = self.chain.graph.edges.iter().zip(&*flow);
            edges.filter(|(edge, _)| is_counted(edge)).map(|(_, flow)| flow).sum()
        };
        let test_count = sum_flow(|edge| edge.from == ORIGIN);
        // If the tests are too long for the solver, derive their length from the flow itself.
        let current_length = if current_length.is_finite() {
            current_length
        } else {
            sum_flow(|edge| matches!(edge.role, EdgeRole::Transition(_))) / test_count
        };
        let target_length = target_length.max(min_length * (1.0 + LENGTH_TOLERANCE / 2.0));
        if current_length <= target_length {
            return current_length;
        }
        for edge in short_test {
            flow[edge] +=
                test_count * (current_length - target_length) / (target_length - min_length);
        }
        self.compute_mean_length(flow)
    }
}
