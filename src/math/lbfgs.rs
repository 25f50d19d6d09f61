//! Minimizes a smooth function of positive variables by L-BFGS with a backtracking line search.

use super::vector::{add_scaled, dot};
use std::collections::VecDeque;

pub trait Objective {
    /// The data about a point that [`Objective::apply_inverse_hessian`] needs.
    type PointData;

    /// Returns `None` if the function cannot be computed at `point`.
    fn evaluate(&self, point: &[f64]) -> Option<Evaluation<Self::PointData>>;

    /// Multiplies `gradient` by an estimate of the inverse Hessian. Every search direction is a
    /// combination of its results, so it can also enforce linear constraints.
    fn apply_inverse_hessian(
        &self,
        point_data: &Self::PointData,
        gradient: &[f64],
    ) -> Option<Vec<f64>>;
}

pub struct Evaluation<T> {
    pub value: f64,
    pub gradient: Vec<f64>,
    pub point_data: T,
}

/// The number of correction pairs that refine the estimate of the Hessian.
const HISTORY_SIZE: usize = 8;
/// The maximum fraction by which one step may reduce a coordinate.
const MAX_SHRINK_FRACTION: f64 = 0.8;
/// A step that reduces the value by less than this counts as stalled.
const MIN_IMPROVEMENT: f64 = 5e-4;

/// Returns the best point found within `max_evaluations`, or `start` if no point has a lower value.
pub fn minimize(objective: &impl Objective, start: Vec<f64>, max_evaluations: usize) -> Vec<f64> {
    let mut point = start;
    let Some(mut current) = objective.evaluate(&point) else {
        return point;
    };
    let mut history = VecDeque::new();
    let (mut remaining_evaluations, mut stalled_step_count) = (max_evaluations, 0);
    while remaining_evaluations > 0 && stalled_step_count < 3 {
        let search_result =
            compute_direction(objective, &current, &history).and_then(|direction| {
                run_line_search(objective, &point, &current, &direction, &mut remaining_evaluations)
            });
        let Some((next_point, candidate)) = search_result else {
            if std::mem::take(&mut history).is_empty() {
                break;
            }
            continue;
        };
        stalled_step_count = if current.value - candidate.value < MIN_IMPROVEMENT {
            stalled_step_count + 1
        } else {
            0
        };
        let (point_delta, gradient_delta) =
            (subtract(&next_point, &point), subtract(&candidate.gradient, &current.gradient));
        let curvature = dot(&point_delta, &gradient_delta);
        if curvature > 0.0 {
            history.truncate(HISTORY_SIZE - 1);
            history.push_front(CorrectionPair { point_delta, gradient_delta, curvature });
        }
        (point, current) = (next_point, candidate);
    }
    point
}

struct CorrectionPair {
    point_delta: Vec<f64>,
    gradient_delta: Vec<f64>,
    curvature: f64,
}

/// Returns the step to subtract, by Nocedal's two-loop recursion. `history` is ordered newest
/// first.
fn compute_direction<O: Objective>(
    objective: &O,
    current: &Evaluation<O::PointData>,
    history: &VecDeque<CorrectionPair>,
) -> Option<Vec<f64>> {
    let (mut gradient, mut alphas) = (current.gradient.clone(), Vec::new());
    for pair in history {
        let alpha = dot(&pair.point_delta, &gradient) / pair.curvature;
        add_scaled(&mut gradient, -alpha, &pair.gradient_delta);
        alphas.push(alpha);
    }
    let mut step = objective.apply_inverse_hessian(&current.point_data, &gradient)?;
    for (pair, alpha) in history.iter().zip(alphas).rev() {
        let beta = dot(&pair.gradient_delta, &step) / pair.curvature;
        add_scaled(&mut step, alpha - beta, &pair.point_delta);
    }
    Some(step)
}

/// Shortens `step` until it satisfies the Armijo condition, and returns the new point and its
/// evaluation. Returns `None` if the predicted improvement becomes negligible, or
/// `remaining_evaluations` reaches 0.
fn run_line_search<O: Objective>(
    objective: &O,
    point: &[f64],
    current: &Evaluation<O::PointData>,
    step: &[f64],
    remaining_evaluations: &mut usize,
) -> Option<(Vec<f64>, Evaluation<O::PointData>)> {
    let slope = dot(step, &current.gradient);
    let max_shrink_fraction = step
        .iter()
        .zip(point)
        .map(|(delta, coordinate)| delta / coordinate)
        .fold(MAX_SHRINK_FRACTION, f64::max);
    let mut step_length = MAX_SHRINK_FRACTION / max_shrink_fraction;
    while *remaining_evaluations > 0 && step_length * slope > MIN_IMPROVEMENT / 100.0 {
        *remaining_evaluations -= 1;
        let mut next_point = point.to_vec();
        add_scaled(&mut next_point, -step_length, step);
        match objective.evaluate(&next_point) {
            Some(candidate) if candidate.value <= current.value - 1e-4 * step_length * slope => {
                return Some((next_point, candidate));
            }
            _ => step_length /= 4.0,
        }
    }
    None
}

fn subtract(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Rosenbrock;

    impl Objective for Rosenbrock {
        type PointData = ();

        fn evaluate(&self, point: &[f64]) -> Option<Evaluation<()>> {
            let (x_residual, y_residual) = (1.0 - point[0], point[1] - point[0] * point[0]);
            Some(Evaluation {
                value: x_residual * x_residual + 100.0 * y_residual * y_residual,
                gradient: vec![
                    -2.0 * x_residual - 400.0 * point[0] * y_residual,
                    200.0 * y_residual,
                ],
                point_data: (),
            })
        }

        fn apply_inverse_hessian(&self, (): &(), gradient: &[f64]) -> Option<Vec<f64>> {
            Some(gradient.iter().map(|slope| slope / 100.0).collect())
        }
    }

    #[test]
    fn minimize_converges_on_rosenbrock_function() {
        let minimum = minimize(&Rosenbrock, vec![3.0, 0.5], 200);
        assert!(minimum.iter().all(|coordinate| (coordinate - 1.0).abs() < 0.02), "{minimum:?}");
    }
}
