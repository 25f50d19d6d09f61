//! Crossing minimization: barycenter sweeps and adjacent exchanges, from several initial orders.

use super::layers::{ABOVE, BELOW, LayeredGraph, Vertex};

const START_COUNT: usize = 6;
const SWEEPS_PER_START: usize = 6;

struct RowOrdering<'a> {
    vertices: &'a [Vertex],
    rows: Vec<Vec<usize>>,
    /// Indexed by vertex: its index within its row.
    columns: Vec<usize>,
}

pub(super) fn minimize_crossings(layers: &mut LayeredGraph) {
    let mut min_crossing_count = usize::MAX;
    for start_index in 0..START_COUNT {
        let mut ordering = RowOrdering::new(&layers.vertices, layers.rows.len(), start_index);
        for sweep in 0..=SWEEPS_PER_START {
            let crossing_count = ordering.count_crossings();
            if crossing_count < min_crossing_count {
                min_crossing_count = crossing_count;
                layers.rows.clone_from(&ordering.rows);
            }
            if min_crossing_count == 0 {
                return;
            }
            if sweep < SWEEPS_PER_START {
                ordering.sort_by_barycenter((start_index + sweep) % 2);
                ordering.swap_neighbors(sweep % 2 == 0);
            }
        }
    }
}

impl<'a> RowOrdering<'a> {
    /// Orders the rows by a depth-first search, which gives no crossings if the graph is a tree.
    /// `start_index` selects the first vertex.
    fn new(vertices: &'a [Vertex], row_count: usize, start_index: usize) -> RowOrdering<'a> {
        let (mut rows, mut columns) =
            (vec![Vec::new(); row_count], vec![usize::MAX; vertices.len()]);
        let mut stack: Vec<usize> = (0..vertices.len()).rev().collect();
        stack.push(start_index * vertices.len() / START_COUNT);
        while let Some(vertex) = stack.pop() {
            if columns[vertex] == usize::MAX {
                columns[vertex] = rows[vertices[vertex].row].len();
                rows[vertices[vertex].row].push(vertex);
                stack.extend(vertices[vertex].neighbors.iter().flat_map(|side| side.iter().rev()));
            }
        }
        RowOrdering { vertices, rows, columns }
    }

    /// Sorts each row by the mean column of its vertices' neighbors on `side`. A vertex with no
    /// neighbor on that side keeps its column.
    fn sort_by_barycenter(&mut self, side: usize) {
        let last_row = self.rows.len() - 1;
        for row in (0..=last_row).map(|row| if side == ABOVE { row } else { last_row - row }) {
            let (mut free_columns, mut barycenters) = (Vec::new(), Vec::new());
            for (column, &vertex) in self.rows[row].iter().enumerate() {
                let neighbors = &self.vertices[vertex].neighbors[side];
                if !neighbors.is_empty() {
                    let sum: usize = neighbors.iter().map(|&neighbor| self.columns[neighbor]).sum();
                    free_columns.push(column);
                    barycenters.push((sum as f64 / neighbors.len() as f64, vertex));
                }
            }
            barycenters.sort_by(|a, b| a.0.total_cmp(&b.0));
            for (column, (_, vertex)) in free_columns.into_iter().zip(barycenters) {
                (self.rows[row][column], self.columns[vertex]) = (vertex, column);
            }
        }
    }

    /// Swaps adjacent vertices if that removes crossings. With `swap_on_tie`, the first pass also
    /// makes swaps that leave a nonzero crossing count unchanged, which may enable an improvement
    /// in the next row.
    fn swap_neighbors(&mut self, swap_on_tie: bool) {
        for pass in 0..4 {
            let mut has_swapped = false;
            for row in 0..self.rows.len() {
                for column in 1..self.rows[row].len() {
                    let (left, right) = (self.rows[row][column - 1], self.rows[row][column]);
                    let count_both_sides = |a, b| {
                        self.count_pair_crossings(a, b, ABOVE)
                            + self.count_pair_crossings(a, b, BELOW)
                    };
                    let (current_count, swapped_count) =
                        (count_both_sides(left, right), count_both_sides(right, left));
                    if swapped_count < current_count
                        || swap_on_tie
                            && pass == 0
                            && current_count > 0
                            && swapped_count == current_count
                    {
                        self.rows[row].swap(column - 1, column);
                        self.columns.swap(left, right);
                        has_swapped = true;
                    }
                }
            }
            if !has_swapped {
                return;
            }
        }
    }

    /// Counts the crossings between the edges of `left` and `right` on `side`, assuming that `left`
    /// precedes `right` in their row.
    fn count_pair_crossings(&self, left: usize, right: usize, side: usize) -> usize {
        let mut crossing_count = 0;
        for &left_neighbor in &self.vertices[left].neighbors[side] {
            for &right_neighbor in &self.vertices[right].neighbors[side] {
                crossing_count +=
                    usize::from(self.columns[left_neighbor] > self.columns[right_neighbor]);
            }
        }
        crossing_count
    }

    fn count_crossings(&self) -> usize {
        let mut crossing_count = 0;
        for row in &self.rows {
            for (column, &left) in row.iter().enumerate() {
                for &right in &row[column + 1..] {
                    crossing_count += self.count_pair_crossings(left, right, BELOW);
                }
            }
        }
        crossing_count
    }
}
