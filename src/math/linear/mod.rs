//! Solves sparse linear systems in I − Q, where Q holds the edge weights of a graph.
//!
//! Nodes are eliminated by the Grassmann–Taksar–Heyman (GTH) algorithm: a pivot is the sum of its
//! node's outgoing weights, never 1 minus the weight of its self-loop. Without subtraction, the
//! results stay accurate for any mean walk length. If complete elimination would exceed the work
//! budget, the remaining subgraph, the **core**, is solved iteratively.

mod bicgstab;
mod markowitz;
mod selected_inverse;
#[cfg(test)]
mod tests;

use crate::graph::Adjacency;
use bicgstab::IterativeCore;

/// The elimination order and sparsity pattern of one graph, reusable for any edge weights.
pub struct LinearSolver {
    /// The index of each node in the elimination order. The other fields use these row indices.
    row_of_node: Vec<u32>,
    /// The number of eliminated rows. The remaining rows form the core.
    eliminated_count: usize,
    /// The sorted column indices of each row of both factors, including the diagonal.
    pattern: Adjacency<u32>,
    /// The index in `pattern` of each row's diagonal entry.
    diagonal_indices: Vec<u32>,
    /// The index in `pattern` of each row's first entry in the upper factor.
    upper_starts: Vec<u32>,
    /// The row of each edge, and its index in `pattern`, which is `None` for an edge to the sink.
    edge_entries: Vec<(u32, Option<u32>)>,
    work_budget: u64,
}

/// The factorization I − Q = (D − L)(I − U) for one set of weights.
pub struct Factorization<'a> {
    solver: &'a LinearSolver,
    /// The entries of L, D and U, indexed like the solver's `pattern`.
    values: Vec<f64>,
    core: Option<IterativeCore>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SolveError {
    /// The spectral radius of Q is 1 or more, or the result is beyond the range of a float.
    Infinite,
    /// Iteration did not reach six significant digits within the work budget.
    Stalled,
}

/// A pivot that cancellation has reduced by this factor is indistinguishable from zero.
const CANCELLATION_THRESHOLD: f64 = 1e-12;
/// A value below this may have lost precision to underflow.
const UNDERFLOW_THRESHOLD: f64 = 1e-290;

impl LinearSolver {
    /// A work budget, in multiplications, that corresponds to a few seconds.
    pub const FULL_WORK_BUDGET: u64 = 4_000_000_000;

    /// An edge whose target is `node_count` leads to the *sink*, an absorbing node that has no row
    /// in Q. Self-loops and parallel edges are allowed. `work_budget` limits the multiplications of
    /// a factorization, and those of each iterative solve.
    pub fn new(node_count: usize, edges: &[(u32, u32)], work_budget: u64) -> LinearSolver {
        let order = markowitz::choose_order(node_count, edges, work_budget);
        let (row_of_node, eliminated_count, pattern) =
            (order.row_of_node, order.eliminated_count, order.pattern);
        let find_entry = |row: usize, column: u32| {
            let offset = pattern[row as u32].partition_point(|&other| other < column);
            (pattern.range(row).start + offset) as u32
        };
        let locate_edge = |&(from, to): &(u32, u32)| {
            let row = row_of_node[from as usize];
            let column = row_of_node.get(to as usize);
            (row, column.map(|&column| find_entry(row as usize, column)))
        };
        LinearSolver {
            diagonal_indices: (0..node_count).map(|row| find_entry(row, row as u32)).collect(),
            upper_starts: (0..node_count)
                .map(|row| find_entry(row, row.min(eliminated_count) as u32))
                .collect(),
            edge_entries: edges.iter().map(locate_edge).collect(),
            row_of_node,
            eliminated_count,
            pattern,
            work_budget,
        }
    }

    /// Calls `solve` with a budget proportional to the graph size, and again with
    /// `FULL_WORK_BUDGET` if it stalls. A graph that is expensive to eliminate usually converges
    /// quickly under iteration. Use this for a few solves that do not need
    /// [`Factorization::compute_return_visits`].
    pub fn solve_iteratively_first<T>(
        node_count: usize,
        edges: &[(u32, u32)],
        solve: impl Fn(&LinearSolver) -> Result<T, SolveError>,
    ) -> Result<T, SolveError> {
        const BASE_WORK: u64 = 1_000_000;
        const WORK_PER_EDGE: u64 = 2_000;
        let initial_budget = BASE_WORK + WORK_PER_EDGE * edges.len() as u64;
        match solve(&LinearSolver::new(
            node_count,
            edges,
            initial_budget.min(LinearSolver::FULL_WORK_BUDGET),
        )) {
            Err(SolveError::Stalled) if initial_budget < LinearSolver::FULL_WORK_BUDGET => {
                solve(&LinearSolver::new(node_count, edges, LinearSolver::FULL_WORK_BUDGET))
            }
            result => result,
        }
    }

    /// Returns `true` if every node is eliminated. Then solves are fast, and
    /// [`Factorization::compute_return_visits`] is available.
    pub fn is_direct(&self) -> bool {
        self.eliminated_count == self.row_of_node.len()
    }

    /// Estimates the number of multiplications in one factorization and two solves.
    pub fn estimate_cost(&self) -> u64 {
        const WORK_PER_CORE_ENTRY: usize = 600;
        let row_cost = |row| {
            let pivot_row_len =
                |(_, pivot)| self.pattern.range(pivot).end - self.diagonal_index(pivot);
            let work_per_entry = if row < self.eliminated_count { 8 } else { WORK_PER_CORE_ENTRY };
            self.lower_entries(row).map(pivot_row_len).sum::<usize>()
                + work_per_entry * self.pattern.range(row).len()
        };
        (0..self.row_of_node.len()).map(row_cost).sum::<usize>() as u64
    }

    /// Factors a Markov chain. `probabilities` is indexed by edge and must sum to 1 at each node.
    /// The sink must be reachable from every node.
    pub fn factor(&self, probabilities: &[f64]) -> Result<Factorization<'_>, SolveError> {
        self.factor_scaled(probabilities, |_| 1.0)
    }

    /// Factors arbitrary weights, each given as `probabilities[edge] * scale(edge)` with a
    /// non-negative scale.
    pub fn factor_scaled(
        &self,
        probabilities: &[f64],
        scale: impl Fn(usize) -> f64,
    ) -> Result<Factorization<'_>, SolveError> {
        let mut values = vec![0.0; self.pattern.items().len()];
        let mut deficits = vec![RowDeficit::default(); self.row_of_node.len()];
        for (edge, (&(row, entry), &probability)) in
            self.edge_entries.iter().zip(probabilities).enumerate()
        {
            let edge_scale = entry.map_or(0.0, |_| scale(edge));
            if let Some(entry) = entry {
                values[entry as usize] += probability * edge_scale;
            }
            deficits[row as usize].deficit += probability * (1.0 - edge_scale).max(0.0);
            deficits[row as usize].surplus += probability * (edge_scale - 1.0).max(0.0);
        }
        let mut dense_row = vec![0.0; self.row_of_node.len()];
        for row in 0..self.row_of_node.len() {
            self.reduce_row(row, &mut values, &mut deficits, &mut dense_row);
            self.normalize_row(row, &mut values, &mut deficits[row])?;
        }
        let core = (!self.is_direct()).then(|| IterativeCore::new(self, &values));
        Ok(Factorization { solver: self, core: core.transpose()?, values })
    }

    /// Updates `row` for the elimination of all earlier rows.
    fn reduce_row(
        &self,
        row: usize,
        values: &mut [f64],
        deficits: &mut [RowDeficit],
        dense_row: &mut [f64],
    ) {
        for (entry, column) in self.pattern.entries(self.pattern.range(row)) {
            dense_row[column] = values[entry];
        }
        for (_, pivot) in self.lower_entries(row) {
            let weight = dense_row[pivot];
            let pivot_entries = self.diagonal_index(pivot) + 1..self.pattern.range(pivot).end;
            for (&column, value) in
                self.pattern.items()[pivot_entries.clone()].iter().zip(&values[pivot_entries])
            {
                dense_row[column as usize] += weight * value;
            }
            deficits[row].deficit += weight * deficits[pivot].deficit;
            deficits[row].surplus += weight * deficits[pivot].surplus;
        }
        for (entry, column) in self.pattern.entries(self.pattern.range(row)) {
            values[entry] = dense_row[column];
        }
    }

    /// Replaces the self-loop weight of `row` with its pivot, and divides its outgoing weights by
    /// the pivot.
    fn normalize_row(
        &self,
        row: usize,
        values: &mut [f64],
        row_deficit: &mut RowDeficit,
    ) -> Result<(), SolveError> {
        let loop_weight = values[self.diagonal_index(row)];
        // Weights above 1 require a subtraction. Use the formula with less cancellation.
        let pivot = if row_deficit.surplus <= loop_weight {
            let outgoing_weight: f64 =
                self.upper_entries(row).map(|(entry, _)| values[entry]).sum();
            outgoing_weight + row_deficit.deficit - row_deficit.surplus
        } else {
            1.0 - loop_weight
        };
        if !pivot.is_finite()
            || pivot
                <= UNDERFLOW_THRESHOLD
                    .max(CANCELLATION_THRESHOLD * row_deficit.surplus.min(loop_weight))
        {
            return Err(SolveError::Infinite);
        }
        values[self.diagonal_index(row)] = pivot;
        for (entry, _) in self.upper_entries(row) {
            values[entry] /= pivot;
        }
        row_deficit.deficit /= pivot;
        row_deficit.surplus /= pivot;
        Ok(())
    }

    fn diagonal_index(&self, row: usize) -> usize {
        self.diagonal_indices[row] as usize
    }

    /// Iterates over the entry index and column of each entry of `row` in L.
    fn lower_entries(&self, row: usize) -> impl Iterator<Item = (usize, usize)> {
        self.pattern.entries(self.pattern.range(row).start..self.upper_starts[row] as usize)
    }

    /// Iterates over the entry index and column of each entry of `row` in U. In the core, they lie
    /// on both sides of the diagonal.
    fn upper_entries(&self, row: usize) -> impl Iterator<Item = (usize, usize)> {
        let entries = self.upper_starts[row] as usize..self.pattern.range(row).end;
        self.pattern.entries(entries).filter(move |&(_, column)| column != row)
    }

    fn permute_to_rows(&self, by_node: &[f64]) -> Vec<f64> {
        let mut by_row = vec![0.0; self.row_of_node.len()];
        for (&row, &value) in self.row_of_node.iter().zip(by_node) {
            by_row[row as usize] = value;
        }
        by_row
    }

    fn permute_to_nodes(&self, by_row: &[f64]) -> Result<Vec<f64>, SolveError> {
        collect_finite(self.row_of_node.iter().map(|&row| by_row[row as usize]))
    }
}

impl Factorization<'_> {
    /// Solves (I − Q) y = b. If `b` is all ones, y is the mean number of steps from each node to
    /// the sink.
    pub fn solve(&self, b: &[f64]) -> Result<Vec<f64>, SolveError> {
        let (solver, values) = (self.solver, &self.values);
        let mut y = solver.permute_to_rows(b);
        for row in 0..y.len() {
            let terms = solver.lower_entries(row).map(|(entry, column)| values[entry] * y[column]);
            y[row] = (y[row] + terms.sum::<f64>()) / values[solver.diagonal_index(row)];
        }
        if let Some(core) = &self.core {
            core.solve(&mut y[solver.eliminated_count..])?;
        }
        for row in (0..solver.eliminated_count).rev() {
            let terms = solver.upper_entries(row).map(|(entry, column)| values[entry] * y[column]);
            y[row] += terms.sum::<f64>();
        }
        solver.permute_to_nodes(&y)
    }

    /// Solves (I − Q)ᵀ x = b. If `b` is the initial distribution, x is the mean number of visits to
    /// each node.
    pub fn solve_transposed(&self, b: &[f64]) -> Result<Vec<f64>, SolveError> {
        let (solver, values) = (self.solver, &self.values);
        let mut x = solver.permute_to_rows(b);
        for row in 0..solver.eliminated_count {
            for (entry, column) in solver.upper_entries(row) {
                x[column] += values[entry] * x[row];
            }
        }
        if let Some(core) = &self.core {
            core.solve_transposed(&mut x[solver.eliminated_count..])?;
        }
        for row in (0..x.len()).rev() {
            x[row] /= values[solver.diagonal_index(row)];
            for (entry, column) in solver.lower_entries(row) {
                x[column] += values[entry] * x[row];
            }
        }
        solver.permute_to_nodes(&x)
    }
}

/// 1 minus the sum of a row's weights, as `deficit - surplus`. The terms are stored separately to
/// measure cancellation.
#[derive(Clone, Copy, Default)]
struct RowDeficit {
    deficit: f64,
    surplus: f64,
}

fn collect_finite(values: impl Iterator<Item = f64>) -> Result<Vec<f64>, SolveError> {
    let values: Vec<f64> = values.collect();
    let all_finite = values.iter().all(|value| value.is_finite());
    all_finite.then_some(values).ok_or(SolveError::Infinite)
}
