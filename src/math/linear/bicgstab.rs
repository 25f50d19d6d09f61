//! Solves the core by BiCGSTAB with a symmetric Gauss–Seidel preconditioner.
//!
//! The error is bounded by the residual times the mean walk length, so a small residual is not
//! sufficient when walks are long. The walk lengths are therefore computed first, and determine the
//! tolerance.

use super::{Adjacency, LinearSolver, SolveError, UNDERFLOW_THRESHOLD};
use crate::math::vector::{add_scaled, dot};

pub struct IterativeCore {
    forward: Matrix,
    transposed: Matrix,
    tolerance: Tolerance,
    work_budget: u64,
}

/// The maximum relative error of a solution.
const MAX_RELATIVE_ERROR: f64 = 1e-6;
/// The relative residual that rounding error alone can cause.
const ROUNDING_RESIDUAL: f64 = 2e-15;
/// The relative residual at which iteration stops, unless long walks require a smaller one.
const TARGET_RESIDUAL: f64 = 1e-13;
/// The tolerance for the walk lengths. It determines their signs, and each length to within 10%.
const WALK_LENGTH_TOLERANCE: Tolerance = Tolerance { relative: TARGET_RESIDUAL, absolute: 0.1 };

impl IterativeCore {
    pub fn new(solver: &LinearSolver, values: &[f64]) -> Result<IterativeCore, SolveError> {
        let (first_core_row, node_count) = (solver.eliminated_count, solver.row_of_node.len());
        let mut entries = Vec::new();
        for row in first_core_row..node_count {
            entries.extend(solver.upper_entries(row).map(|(entry, column)| {
                ((row - first_core_row) as u32, (column - first_core_row) as u32, values[entry])
            }));
        }
        let forward = Matrix::new(node_count - first_core_row, &entries);
        for (row, column, _) in &mut entries {
            std::mem::swap(row, column);
        }
        let walk_lengths = forward.solve_by_refinement(
            &vec![1.0; node_count - first_core_row],
            WALK_LENGTH_TOLERANCE,
            solver.work_budget,
        )?;
        let max_walk_length = walk_lengths.iter().fold(1.0, |max, length| length.abs().max(max));
        let max_walk_length = max_walk_length / (1.0 - WALK_LENGTH_TOLERANCE.absolute);
        if MAX_RELATIVE_ERROR / max_walk_length < ROUNDING_RESIDUAL {
            return Err(SolveError::Stalled);
        }
        // The walk lengths are all positive if and only if the spectral radius is below 1.
        if walk_lengths.iter().any(|&length| length <= 0.0) {
            return Err(SolveError::Infinite);
        }
        Ok(IterativeCore {
            forward,
            transposed: Matrix::new(node_count - first_core_row, &entries),
            tolerance: Tolerance {
                relative: TARGET_RESIDUAL.min(MAX_RELATIVE_ERROR / max_walk_length),
                absolute: UNDERFLOW_THRESHOLD,
            },
            work_budget: solver.work_budget,
        })
    }

    pub fn solve(&self, b: &mut [f64]) -> Result<(), SolveError> {
        b.copy_from_slice(&self.forward.solve_by_refinement(
            b,
            self.tolerance,
            self.work_budget,
        )?);
        Ok(())
    }

    pub fn solve_transposed(&self, b: &mut [f64]) -> Result<(), SolveError> {
        b.copy_from_slice(&self.transposed.solve_by_refinement(
            b,
            self.tolerance,
            self.work_budget,
        )?);
        Ok(())
    }
}

/// The accepted residual of a row: `relative` times the magnitude of its terms, plus `absolute`.
#[derive(Clone, Copy)]
struct Tolerance {
    relative: f64,
    absolute: f64,
}

/// The matrix W = L + U of the system I − W, stored by rows. Its diagonal is zero.
struct Matrix {
    lower: TriangularMatrix,
    upper: TriangularMatrix,
}

struct TriangularMatrix {
    columns: Adjacency<u32>,
    weights: Adjacency<f64>,
}

impl TriangularMatrix {
    fn new<'a>(
        size: usize,
        entries: impl Iterator<Item = &'a (u32, u32, f64)> + Clone,
    ) -> TriangularMatrix {
        TriangularMatrix {
            columns: Adjacency::new(size, entries.clone().map(|&(row, column, _)| (row, column))),
            weights: Adjacency::new(size, entries.map(|&(row, _, weight)| (row, weight))),
        }
    }

    #[inline]
    fn row_terms(&self, row: usize, y: &[f64]) -> impl Iterator<Item = f64> {
        let weights = &self.weights.items()[self.columns.range(row)];
        self.columns[row as u32]
            .iter()
            .zip(weights)
            .map(|(&column, weight)| weight * y[column as usize])
    }

    /// Multiplies `y` by (I − L)⁻¹ in place, where L is this lower triangular matrix.
    fn forward_substitute(&self, y: &mut [f64]) {
        for row in 0..y.len() {
            y[row] += self.row_terms(row, y).sum::<f64>();
        }
    }
}

impl Matrix {
    fn new(size: usize, entries: &[(u32, u32, f64)]) -> Matrix {
        Matrix {
            lower: TriangularMatrix::new(
                size,
                entries.iter().filter(|(row, column, _)| column < row),
            ),
            upper: TriangularMatrix::new(
                size,
                entries.iter().filter(|(row, column, _)| column > row),
            ),
        }
    }

    fn row_terms(&self, row: usize, y: &[f64]) -> impl Iterator<Item = f64> {
        self.lower.row_terms(row, y).chain(self.upper.row_terms(row, y))
    }

    /// Solves (I − W) y = b by iterative refinement, until each row's residual is within
    /// `tolerance` of that row's terms. Small entries are therefore as accurate as large ones.
    fn solve_by_refinement(
        &self,
        b: &[f64],
        tolerance: Tolerance,
        work_budget: u64,
    ) -> Result<Vec<f64>, SolveError> {
        let entry_count = self.lower.columns.items().len() + self.upper.columns.items().len();
        let mut remaining_iterations = work_budget / (6 * entry_count + 24 * b.len()) as u64;
        let mut y = vec![0.0; b.len()];
        loop {
            let mut min_tolerance = f64::INFINITY;
            let excess_residual = |row: usize| {
                let magnitude = b[row].abs() + self.row_terms(row, &y).map(f64::abs).sum::<f64>();
                let residual = b[row] + self.row_terms(row, &y).sum::<f64>() - y[row];
                let row_tolerance = tolerance.relative * magnitude + tolerance.absolute;
                min_tolerance = min_tolerance.min(row_tolerance);
                if residual.abs() <= row_tolerance { 0.0 } else { residual }
            };
            let residual: Vec<f64> = (0..b.len()).map(excess_residual).collect();
            if residual.iter().any(|entry| !entry.is_finite()) {
                return Err(SolveError::Stalled);
            }
            let scale = residual.iter().fold(0.0, |max, entry| entry.abs().max(max));
            if scale == 0.0 {
                return Ok(y);
            }
            remaining_iterations =
                remaining_iterations.checked_sub(1).ok_or(SolveError::Stalled)?;
            let scaled = residual.iter().map(|entry| entry / scale).collect();
            let reduction_factor = (0.01 * min_tolerance / scale).clamp(1e-10, 1e-3);
            add_scaled(
                &mut y,
                scale,
                &self.run_bicgstab(scaled, reduction_factor, &mut remaining_iterations),
            );
            self.run_gauss_seidel_sweep(b, &mut y);
        }
    }

    /// Returns a correction for `residual`. Stops when the residual has decreased by
    /// `reduction_factor`, the method breaks down, or `remaining_iterations` reaches 0.
    fn run_bicgstab(
        &self,
        mut residual: Vec<f64>,
        reduction_factor: f64,
        remaining_iterations: &mut u64,
    ) -> Vec<f64> {
        let size = residual.len();
        self.lower.forward_substitute(&mut residual);
        let target_squared_norm = reduction_factor * reduction_factor * dot(&residual, &residual);
        let [mut y, mut direction_image, mut residual_image, mut step] =
            [(); 4].map(|()| vec![0.0; size]);
        // The usual shadow vector, the residual itself, causes a breakdown if the residual is
        // sparse.
        let shadow: Vec<f64> = residual
            .iter()
            .zip(1..)
            .map(|(entry, row)| entry + (f64::from(row) * std::f64::consts::SQRT_2).fract())
            .collect();
        let mut direction = residual.clone();
        let mut rho = dot(&shadow, &residual);
        while *remaining_iterations > 0 && dot(&residual, &residual) > target_squared_norm {
            *remaining_iterations -= 1;
            self.apply_preconditioned(&direction, &mut step, &mut direction_image);
            let alpha = rho / dot(&shadow, &direction_image);
            if !alpha.is_finite() {
                break;
            }
            add_scaled(&mut y, alpha, &step);
            add_scaled(&mut residual, -alpha, &direction_image);
            self.apply_preconditioned(&residual, &mut step, &mut residual_image);
            let omega = dot(&residual_image, &residual) / dot(&residual_image, &residual_image);
            if !omega.is_normal() {
                break;
            }
            add_scaled(&mut y, omega, &step);
            add_scaled(&mut residual, -omega, &residual_image);
            let previous_rho = std::mem::replace(&mut rho, dot(&shadow, &residual));
            let beta = rho / previous_rho * alpha / omega;
            for ((entry, residual), direction_image) in
                direction.iter_mut().zip(&residual).zip(&direction_image)
            {
                *entry = residual + beta * (*entry - omega * direction_image);
            }
        }
        y
    }

    /// Sets `step` to t = (I − U)⁻¹ v, and `image` to (I − L)⁻¹ (I − W) t. The latter equals
    /// t + (I − L)⁻¹ (v − t), so each entry of W is read only once (Eisenstat's trick).
    fn apply_preconditioned(&self, v: &[f64], step: &mut [f64], image: &mut [f64]) {
        for row in (0..v.len()).rev() {
            let upper_sum = self.upper.row_terms(row, step).sum::<f64>();
            (step[row], image[row]) = (v[row] + upper_sum, -upper_sum);
        }
        self.lower.forward_substitute(image);
        add_scaled(image, 1.0, step);
    }

    fn run_gauss_seidel_sweep(&self, b: &[f64], y: &mut [f64]) {
        for row in (0..b.len()).chain((0..b.len()).rev()) {
            y[row] = b[row] + self.row_terms(row, y).sum::<f64>();
        }
    }
}
