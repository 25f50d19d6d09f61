//! The objective that `opt` minimizes: log L₈₀ + log L₉₅ + log L₁₀₀, where Lₚ is the number of
//! steps to cover p percent of the transitions. After L steps, a transition with the hitting time T
//! is still uncovered with a probability of about exp(−L/T).

use super::chain::{RegionChain, SolvedChain};
use super::projection::FlowProjection;
use crate::math::{Evaluation, Objective};

pub struct CoverageTimeObjective<'a> {
    pub chain: &'a RegionChain<'a>,
    /// `None` if the projection exceeds the work budget. Such a graph is shallow, so the optimizer
    /// benefits less from the projection.
    pub projection: Option<&'a FlowProjection<'a>>,
    /// Whether the hitting times are exact, which costs six times as much.
    pub is_exact: bool,
    pub penalty: Penalty,
}

/// The constraint on the minimization, as a penalty term.
#[derive(Clone, Copy)]
pub enum Penalty {
    /// Upper bounds on log L₈₀, log L₉₅ and log L₁₀₀, so that none rises to lower the others.
    UpperBounds([f64; 3]),
    MeanLength(LengthPenalty),
}

/// A penalty for deviating from `target_length`: an augmented Lagrangian in the logarithm of the
/// ratio of the mean length to it.
#[derive(Clone, Copy)]
pub struct LengthPenalty {
    pub target_length: f64,
    pub multiplier: f64,
    pub penalty_weight: f64,
}

const PERCENT_MISSING: [usize; 3] = [20, 5, 0];
/// e^−γ. On average, the last of many transitions is covered when the expected number of uncovered
/// transitions falls to this.
const EXP_NEG_EULER_GAMMA: f64 = 0.5615;
const UPPER_BOUND_PENALTY_WEIGHT: f64 = 100.0;
/// Divided among the edges, so that an edge that is always covered has a finite inverse curvature.
const MIN_TOTAL_CURVATURE: f64 = 3.0;

impl CoverageTimeObjective<'_> {
    /// Returns log L₈₀, log L₉₅ and log L₁₀₀ under `flow`.
    pub fn compute_log_coverage_times(&self, flow: &[f64]) -> Option<[f64; 3]> {
        let coverage_times =
            compute_coverage_times(&self.solve_chain(flow)?.compute_hitting_times())?;
        Some([0, 1, 2].map(|level_index| libm::log(coverage_times[level_index].steps)))
    }

    fn solve_chain<'a>(&'a self, flow: &'a [f64]) -> Option<SolvedChain<'a>> {
        let solved = self.chain.solve(flow)?;
        if self.is_exact { solved.with_recurrence_terms() } else { Some(solved) }
    }
}

impl Objective for CoverageTimeObjective<'_> {
    /// Indexed by edge: the inverse of the estimated curvature of the objective in its flow.
    type PointData = Vec<f64>;

    fn evaluate(&self, flow: &[f64]) -> Option<Evaluation<Vec<f64>>> {
        let solved = self.solve_chain(flow)?;
        let hitting_times = solved.compute_hitting_times();
        let mut hitting_time_gradient: Vec<(usize, f64)> =
            hitting_times.iter().map(|&(edge, _)| (edge, 0.0)).collect();
        let mut curvatures = vec![MIN_TOTAL_CURVATURE / flow.len() as f64; flow.len()];
        let mut value = 0.0;
        for (level_index, CoverageTime { steps, elasticities }) in
            compute_coverage_times(&hitting_times)?.into_iter().enumerate()
        {
            let excess = match self.penalty {
                Penalty::UpperBounds(upper_bounds) => {
                    (libm::log(steps) - upper_bounds[level_index]).max(0.0)
                }
                Penalty::MeanLength(_) => 0.0,
            };
            value += libm::log(steps) + UPPER_BOUND_PENALTY_WEIGHT * excess * excess / 2.0;
            let weight = 1.0 + UPPER_BOUND_PENALTY_WEIGHT * excess;
            for (((edge, derivative), elasticity), (_, hitting_time)) in
                hitting_time_gradient.iter_mut().zip(elasticities).zip(&hitting_times)
            {
                *derivative += weight * elasticity / hitting_time;
                curvatures[*edge] += elasticity * steps / hitting_time;
            }
        }
        let mut length_derivative = 0.0;
        if let Penalty::MeanLength(LengthPenalty { target_length, multiplier, penalty_weight }) =
            self.penalty
        {
            let log_error = libm::log(solved.mean_length / target_length);
            value += (multiplier + penalty_weight * log_error / 2.0) * log_error;
            length_derivative = (multiplier + penalty_weight * log_error) / solved.mean_length;
        }
        let inverse_curvatures =
            flow.iter().zip(curvatures).map(|(flow, curvature)| flow * flow / curvature);
        Some(Evaluation {
            value,
            gradient: solved.compute_gradient(&hitting_time_gradient, length_derivative)?,
            point_data: inverse_curvatures.collect(),
        })
    }

    fn apply_inverse_hessian(
        &self,
        inverse_curvatures: &Vec<f64>,
        gradient: &[f64],
    ) -> Option<Vec<f64>> {
        match self.projection {
            Some(projection) => projection.compute_currents(inverse_curvatures, gradient),
            None => Some(
                inverse_curvatures
                    .iter()
                    .zip(gradient)
                    .map(|(inverse_curvature, derivative)| inverse_curvature * derivative)
                    .collect(),
            ),
        }
    }
}

struct CoverageTime {
    steps: f64,
    /// For each transition: the derivative of log `steps` with respect to its log hitting time.
    elasticities: Vec<f64>,
}

fn compute_coverage_times(hitting_times: &[(usize, f64)]) -> Option<Vec<CoverageTime>> {
    let rates: Vec<f64> =
        hitting_times.iter().map(|(_, hitting_time)| 1.0 / hitting_time).collect();
    let mut coverage_times: Vec<CoverageTime> = Vec::new();
    for percent in PERCENT_MISSING {
        let missing_count = (rates.len() * percent / 100) as f64 + EXP_NEG_EULER_GAMMA;
        coverage_times.push(solve_coverage_time(
            missing_count,
            &rates,
            coverage_times.last().map_or(0.0, |coverage_time| coverage_time.steps),
        )?);
    }
    Some(coverage_times)
}

/// Solves for the steps after which `missing_count` transitions are expected to be uncovered, by
/// Newton's method. `rates` are the reciprocals of the hitting times, and the initial `steps` must
/// be an underestimate. Returns `None` if the iteration does not converge.
fn solve_coverage_time(missing_count: f64, rates: &[f64], mut steps: f64) -> Option<CoverageTime> {
    let mut elasticities = vec![0.0; rates.len()];
    for _ in 0..200 {
        let (mut expected_missing, mut discovery_rate) = (0.0, 0.0);
        for (elasticity, rate) in elasticities.iter_mut().zip(rates) {
            let miss_probability = libm::exp(-steps * rate);
            *elasticity = miss_probability * rate;
            expected_missing += miss_probability;
            discovery_rate += *elasticity;
        }
        let increment =
            libm::log(expected_missing / missing_count) * expected_missing / discovery_rate;
        steps += increment;
        if increment <= 1e-5 * steps {
            elasticities.iter_mut().for_each(|elasticity| *elasticity /= discovery_rate);
            return Some(CoverageTime { steps, elasticities });
        }
    }
    None
}
