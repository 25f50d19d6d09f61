//! Coordinate assignment: iterative relaxation of the ordered rows, which straightens the edges.

use super::Size;
use super::layers::{BELOW, LayeredGraph, Vertex, VertexKind};

/// The preferred `x` coordinate of one element of a row.
pub(super) struct PreferredPosition {
    pub x: f64,
    pub weight: f64,
    /// The minimum distance from the previous element.
    pub min_distance: f64,
}

const VERTEX_GAP: f64 = 20.0;
/// The minimum gap that remains after an edge is straightened.
const MIN_VERTEX_GAP: f64 = 10.0;
const RELAXATION_ROUNDS: usize = 24;

/// Sets the `x` of every vertex and the extents of every row. Returns the total size.
pub(super) fn assign_coordinates(layers: &mut LayeredGraph) -> Size {
    let last_row = layers.rows.len() - 1;
    for round in 0..RELAXATION_ROUNDS {
        for row in (0..=last_row).map(|row| if round % 2 == 0 { row } else { last_row - row }) {
            relax_row(&mut layers.vertices, &layers.rows[row], round >= RELAXATION_ROUNDS / 2);
        }
    }
    straighten_edges(layers);
    let vertices = &mut layers.vertices;
    let min_x =
        vertices.iter().map(|vertex| vertex.x - vertex.left_extent).fold(f64::INFINITY, f64::min);
    vertices.iter_mut().for_each(|vertex| vertex.x -= min_x);
    let width = vertices.iter().map(|vertex| vertex.x + vertex.right_extent).fold(0.0, f64::max);
    Size::new(width, stack_rows(layers))
}

/// Returns the weighted least-squares fit to `preferences` that keeps their order and minimum
/// distances. Uses the pool adjacent violators algorithm.
pub(super) fn solve_isotonic_regression(
    preferences: impl Iterator<Item = PreferredPosition>,
) -> Vec<f64> {
    let (mut offsets, mut offset) = (Vec::new(), 0.0);
    // Each pool is its weighted mean, its total weight and its number of elements.
    let mut pools: Vec<(f64, f64, usize)> = Vec::new();
    for preference in preferences {
        offset += preference.min_distance;
        offsets.push(offset);
        let (mut mean, mut weight, mut pool_size) = (preference.x - offset, preference.weight, 1);
        while let Some(previous) = pools.pop_if(|previous| previous.0 > mean) {
            mean = (mean * weight + previous.0 * previous.1) / (weight + previous.1);
            (weight, pool_size) = (weight + previous.1, pool_size + previous.2);
        }
        pools.push((mean, weight, pool_size));
    }
    let means = pools.iter().flat_map(|&(mean, _, pool_size)| std::iter::repeat_n(mean, pool_size));
    means.zip(offsets).map(|(mean, offset)| mean + offset).collect()
}

/// Moves the vertices of `row` toward their neighbors. With `should_snap`, closer neighbors get a
/// higher weight, which replaces many small bends by a few large ones.
fn relax_row(vertices: &mut [Vertex], row: &[usize], should_snap: bool) {
    let preferences = row.iter().enumerate().map(|(column, &id)| {
        let vertex = &vertices[id];
        let (mut sum, mut weight) = (vertex.x * 1e-6, 1e-6);
        for neighbor in vertex.neighbors.iter().flatten().map(|&neighbor| &vertices[neighbor]) {
            let stiffness = match (vertex.kind, neighbor.kind) {
                (VertexKind::Dummy, VertexKind::Dummy) => 4.0,
                _ => 1.0,
            };
            let damping = if should_snap { (vertex.x - neighbor.x).abs() + 4.0 } else { 1.0 };
            sum += neighbor.x * stiffness / damping;
            weight += stiffness / damping;
        }
        let previous = column.checked_sub(1).map(|column| &vertices[row[column]]);
        PreferredPosition {
            x: sum / weight,
            weight,
            min_distance: previous
                .map_or(0.0, |previous| previous.right_extent + VERTEX_GAP + vertex.left_extent),
        }
    });
    for (&id, x) in row.iter().zip(solve_isotonic_regression(preferences)) {
        vertices[id].x = x;
    }
}

/// Aligns the dummy vertices of each edge vertically, in runs as long as the adjacent vertices
/// allow.
fn straighten_edges(layers: &mut LayeredGraph) {
    let mut row_neighbors = vec![(None, None); layers.vertices.len()];
    for pair in layers.rows.iter().flat_map(|row| row.windows(2)) {
        (row_neighbors[pair[0]].1, row_neighbors[pair[1]].0) = (Some(pair[1]), Some(pair[0]));
    }
    let vertices = &mut layers.vertices;
    for chain in &layers.chains {
        let mut remaining = &chain.vertices[1..chain.vertices.len() - 1];
        while !remaining.is_empty() {
            let (mut low, mut high, mut run_length) = (f64::NEG_INFINITY, f64::INFINITY, 0);
            for &id in remaining {
                let (left, right) = row_neighbors[id];
                let clearance = vertices[id].left_extent + MIN_VERTEX_GAP;
                let min_x = left
                    .map_or(low, |left| vertices[left].x + vertices[left].right_extent + clearance);
                let max_x = right.map_or(high, |right| {
                    vertices[right].x - vertices[right].left_extent - clearance
                });
                if run_length > 0 && min_x.max(low) > max_x.min(high) {
                    break;
                }
                (low, high, run_length) = (min_x.max(low), max_x.min(high), run_length + 1);
            }
            let x = vertices[remaining[run_length / 2]].x.max(low).min(high);
            remaining[..run_length].iter().for_each(|&id| vertices[id].x = x);
            remaining = &remaining[run_length..];
        }
    }
}

/// Sets `row_extents`, with a larger gap where edges span a long horizontal distance. Returns the
/// total height.
fn stack_rows(layers: &mut LayeredGraph) -> f64 {
    let (mut top, mut bottom) = (0.0, 0.0);
    for row in &layers.rows {
        let vertices = || row.iter().map(|&vertex| &layers.vertices[vertex]);
        let horizontal_spans = vertices().flat_map(|vertex| {
            let lower_neighbors =
                vertex.neighbors[BELOW].iter().map(|&neighbor| &layers.vertices[neighbor]);
            lower_neighbors.map(|neighbor| (neighbor.x - vertex.x).abs())
        });
        bottom = top + vertices().map(|vertex| vertex.height).fold(0.0, f64::max);
        layers.row_extents.push((top, bottom));
        top = bottom + (21.0 + horizontal_spans.fold(0.0, f64::max) / 7.0).min(110.0);
    }
    bottom
}
