//! Routes each edge through its dummy vertices. An edge is vertical within a row, and curves only
//! in the empty space between rows.

use super::coordinates::{PreferredPosition, solve_isotonic_regression};
use super::layers::{
    ABOVE, BELOW, CORNER_CLEARANCE, EdgeChain, LayeredGraph, PORT_SPACING, VertexKind,
};
use super::{ARROWHEAD_LENGTH, EdgeRoute, Point};

/// Returns one route for each chain of `layers`.
pub(super) fn route_edges(layers: &LayeredGraph) -> impl Iterator<Item = EdgeRoute> {
    let ports = assign_ports(layers);
    layers.chains.iter().zip(ports).map(|(chain, ports)| route_chain(layers, chain, ports))
}

fn route_chain(layers: &LayeredGraph, chain: &EdgeChain, [start, tip]: [Point; 2]) -> EdgeRoute {
    let y_direction = if chain.direction == BELOW { 1.0 } else { -1.0 };
    // Returns the `y` coordinates at which the edge enters and leaves the row of a vertex.
    let entry_and_exit_y = |vertex: usize| match layers.row_extents[layers.vertices[vertex].row] {
        (top, bottom) if chain.direction == BELOW => (top, bottom),
        (top, bottom) => (bottom, top),
    };
    let last_index = chain.vertices.len() - 1;
    let mut waypoints = vec![Point::new(start.x, entry_and_exit_y(chain.vertices[0]).1)];
    let label = layers.vertex_rect(chain.vertices[1]);
    for &vertex in &chain.vertices[1..last_index] {
        let (mut x, (entry_y, exit_y)) = (layers.vertices[vertex].x, entry_and_exit_y(vertex));
        if vertex == chain.vertices[1] {
            // The edge may pass anywhere behind its label, which often avoids a bend.
            let next_x = if last_index == 2 { tip.x } else { layers.vertices[chain.vertices[2]].x };
            let max_offset = (label.size.width / 2.0 - PORT_SPACING).max(0.0);
            let aligned_x =
                [next_x, start.x].into_iter().find(|end_x| (end_x - x).abs() <= max_offset);
            x = aligned_x
                .unwrap_or(((start.x + next_x) / 2.0).clamp(x - max_offset, x + max_offset));
        }
        waypoints.extend([Point::new(x, entry_y), Point::new(x, exit_y)]);
    }
    waypoints.push(Point::new(
        tip.x,
        entry_and_exit_y(chain.vertices[last_index]).0 - y_direction * ARROWHEAD_LENGTH,
    ));
    waypoints.push(Point::new(tip.x, tip.y - y_direction * ARROWHEAD_LENGTH));
    waypoints.insert(0, start);
    waypoints.dedup();
    let mut points = vec![start];
    let mut from = start;
    for (index, &to) in waypoints.iter().enumerate().skip(1) {
        let is_collinear =
            from.x == to.x && waypoints.get(index + 1).is_some_and(|next| next.x == to.x);
        if !is_collinear {
            let middle_y = (from.y + to.y) / 2.0;
            points.extend([Point::new(from.x, middle_y), Point::new(to.x, middle_y), to]);
            from = to;
        }
    }
    EdgeRoute { points, tip, label, alias: None }
}

/// Returns, for each chain, its port on the source node and its port on the target node.
fn assign_ports(layers: &LayeredGraph) -> Vec<[Point; 2]> {
    let mut endpoints = Vec::new();
    for (chain_index, EdgeChain { vertices, direction }) in layers.chains.iter().enumerate() {
        let (last_index, x_at) =
            (vertices.len() - 1, |index: usize| layers.vertices[vertices[index]].x);
        endpoints.push(((vertices[0], *direction), x_at(1), chain_index, 0));
        endpoints.push((
            (vertices[last_index], 1 - direction),
            x_at(last_index - 1),
            chain_index,
            1,
        ));
    }
    endpoints.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let mut ports = vec![[Point::default(); 2]; layers.chains.len()];
    for endpoints in endpoints.chunk_by(|a, b| a.0 == b.0) {
        let (node, side) = endpoints[0].0;
        let neighbor_xs: Vec<f64> = endpoints.iter().map(|endpoint| endpoint.1).collect();
        for (&(.., chain_index, end_index), port) in
            endpoints.iter().zip(place_ports_on_side(layers, node, side, &neighbor_xs))
        {
            ports[chain_index][end_index] = port;
        }
    }
    ports
}

/// Places one port for each of `neighbor_xs` on `side` of `node`, each as close to its neighbor's
/// `x` as the port spacing allows.
fn place_ports_on_side(
    layers: &LayeredGraph,
    node: usize,
    side: usize,
    neighbor_xs: &[f64],
) -> Vec<Point> {
    let (rect, is_diamond) =
        (layers.vertex_rect(node), layers.vertices[node].kind == VertexKind::Diamond);
    let half_span = match is_diamond {
        true if neighbor_xs.len() == 1 => 0.0,
        true => rect.size.width * 0.4,
        false => (rect.size.width - CORNER_CLEARANCE) / 2.0,
    };
    let (low, high) = (rect.center.x - half_span, rect.center.x + half_span);
    let spacing = PORT_SPACING.min(2.0 * half_span / (neighbor_xs.len() - 1).max(1) as f64);
    let preferences = neighbor_xs.iter().map(|x| PreferredPosition {
        x: x.clamp(low, high),
        weight: 1.0,
        min_distance: spacing,
    });
    let ports =
        solve_isotonic_regression(preferences).into_iter().enumerate().map(|(ports_before, x)| {
            let ports_after = neighbor_xs.len() - 1 - ports_before;
            let x =
                x.max(low + spacing * ports_before as f64).min(high - spacing * ports_after as f64);
            let inset = if is_diamond { (x - rect.center.x).abs() } else { 0.0 };
            match side {
                ABOVE => Point::new(x, rect.top() + inset),
                _ => Point::new(x, rect.bottom() - inset),
            }
        });
    ports.collect()
}
