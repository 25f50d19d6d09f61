//! Computes selected entries of N = (I − Q)⁻¹ by Takahashi's recurrences.

use super::{Adjacency, Factorization, SolveError, collect_finite};
use crate::math::vector::{add_scaled, dot};

impl Factorization<'_> {
    /// Returns N\[v, u\] for each edge u → v: the mean number of visits to u after the edge, or 0
    /// for an edge to the sink. Costs about two factorizations. Returns `Stalled` unless the solver
    /// is direct.
    pub fn compute_return_visits(&self) -> Result<Vec<f64>, SolveError> {
        let solver = self.solver;
        if !solver.is_direct() {
            return Err(SolveError::Stalled);
        }
        let inverse = self.compute_transposed_inverse();
        let return_visits = solver
            .edge_entries
            .iter()
            .map(|&(_, entry)| entry.map_or(0.0, |entry| inverse[entry as usize]));
        collect_finite(return_visits)
    }

    /// Returns N\[j, i\] for each entry (i, j) of the pattern.
    fn compute_transposed_inverse(&self) -> Vec<f64> {
        let (solver, values) = (self.solver, &self.values);
        let (pattern, node_count) = (&solver.pattern, solver.row_of_node.len());
        let lower_entries = (0..node_count).flat_map(|row| {
            let columns = &pattern.items()[pattern.range(row).start..solver.diagonal_index(row)];
            columns.iter().map(move |&column| (column, row as u32))
        });
        let sources = Adjacency::new(node_count, lower_entries);
        // Pivots are processed last to first, so each row's cursor moves left to the pivot's
        // column.
        let mut cursors = solver.diagonal_indices.clone();
        let mut inverse = vec![0.0; values.len()];
        for pivot in (0..node_count).rev() {
            let diagonal = solver.diagonal_index(pivot);
            let pivot_entries = diagonal + 1..pattern.range(pivot).end;
            // Consecutive columns are stored contiguously in every row that contains them.
            let runs =
                pattern.items()[pivot_entries.clone()].chunk_by(|column, next| column + 1 == *next);
            let runs: Vec<(u32, usize)> = runs.map(|run| (run[0], run.len())).collect();
            for &source in &sources[pivot as u32] {
                cursors[source as usize] -= 1;
                let source_entry = cursors[source as usize] as usize;
                let weight = values[source_entry] / values[diagonal];
                let source_columns =
                    &pattern.items()[source_entry..pattern.range(source as usize).end];
                let (earlier, later) = inverse.split_at_mut(source_entry);
                let (mut offset, mut pivot_entry, mut sum) = (1, pivot_entries.start, 0.0);
                for &(target, length) in &runs {
                    offset = find_sorted_index(source_columns, offset, target);
                    let inverse_run = &later[offset..offset + length];
                    sum += dot(&values[pivot_entry..pivot_entry + length], inverse_run);
                    add_scaled(
                        &mut earlier[pivot_entry..pivot_entry + length],
                        weight,
                        inverse_run,
                    );
                    (offset, pivot_entry) = (offset + length, pivot_entry + length);
                }
                later[0] = sum;
            }
            let revisit_sum: f64 = pivot_entries.map(|entry| values[entry] * inverse[entry]).sum();
            inverse[diagonal] = 1.0 / values[diagonal] + revisit_sum;
        }
        inverse
    }
}

/// Returns the index of `target` in `sorted`, at or after `start`. It is usually close to `start`,
/// except in the row of a high-degree node, so a short linear scan precedes the binary search.
fn find_sorted_index(sorted: &[u32], start: usize, target: u32) -> usize {
    let nearby_offset = sorted[start..].iter().take(8).position(|&value| value == target);
    start
        + nearby_offset.unwrap_or_else(|| sorted[start..].partition_point(|&value| value < target))
}
