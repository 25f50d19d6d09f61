//! Routes the edges beside a node: self-loops on the left, and edges to aliases on the right.

use super::{ARROWHEAD_LENGTH, EdgeRoute, LayoutGraph, Point, Rect, Size};

pub(super) struct SideEdges<'g> {
    graph: &'g LayoutGraph,
    self_loops: Vec<usize>,
    alias_edges: Vec<usize>,
}

/// The horizontal distance from a node to the labels of its side edges.
const LABEL_DISTANCE: f64 = 32.0;
/// The horizontal distance from a label to its alias.
const ALIAS_DISTANCE: f64 = 18.0;

impl<'g> SideEdges<'g> {
    pub fn new(graph: &'g LayoutGraph, edges: &[usize]) -> SideEdges<'g> {
        let is_loop = |&edge: &usize| graph.edges[edge].from == graph.edges[edge].to;
        let (self_loops, alias_edges) = edges.iter().copied().partition(is_loop);
        SideEdges { graph, self_loops, alias_edges }
    }

    /// Returns the space that is needed to the left and to the right of the node.
    pub fn compute_sizes(&self) -> [Size; 2] {
        [&self.self_loops, &self.alias_edges].map(|edges| {
            Size::stack_vertically(edges.iter().map(|&edge| self.compute_row_size(edge)))
        })
    }

    pub fn route_edges(&self, node: Rect, routes: &mut [EdgeRoute]) {
        let [left, right] = self.compute_sizes();
        for (edge, y) in
            self.compute_row_centers(&self.self_loops, node.center.y - left.height / 2.0)
        {
            // Spreads the ports of the self-loops as far as the node's height allows.
            let scale = ((node.size.height - 8.0) / left.height).min(1.0);
            let port = Point::new(node.left(), node.center.y + (y - node.center.y) * scale);
            let port_offset = (node.size.height / 5.0 / self.self_loops.len() as f64).min(7.0);
            routes[edge] = route_self_loop(port, port_offset, y, self.graph.edges[edge].label_size);
        }
        for (edge, y) in
            self.compute_row_centers(&self.alias_edges, node.center.y - right.height / 2.0)
        {
            routes[edge] = self.route_alias_edge(edge, Point::new(node.right(), node.center.y), y);
        }
    }

    fn compute_row_size(&self, edge: usize) -> Size {
        let edge = self.graph.edges[edge];
        let alias_size = self.graph.nodes[edge.to].alias_size;
        let (width, height) = if edge.from == edge.to {
            (0.0, 26.0)
        } else {
            (ALIAS_DISTANCE + alias_size.width, alias_size.height)
        };
        Size::new(
            LABEL_DISTANCE + edge.label_size.width + width,
            edge.label_size.height.max(height) + 5.0,
        )
    }

    /// Returns each of `edges` with the vertical center of its row. The rows start at `top`.
    fn compute_row_centers(
        &self,
        edges: &[usize],
        mut top: f64,
    ) -> impl Iterator<Item = (usize, f64)> {
        edges.iter().map(move |&edge| {
            let height = self.compute_row_size(edge).height;
            top += height;
            (edge, top - height / 2.0)
        })
    }

    fn route_alias_edge(&self, edge: usize, port: Point, y: f64) -> EdgeRoute {
        let edge = self.graph.edges[edge];
        let alias_size = self.graph.nodes[edge.to].alias_size;
        let (bend_x, label_x) = (port.x + LABEL_DISTANCE / 2.0, port.x + LABEL_DISTANCE);
        let tip_x = label_x + edge.label_size.width + ALIAS_DISTANCE;
        let horizontal_points =
            [bend_x, label_x, label_x, tip_x - ARROWHEAD_LENGTH, tip_x - ARROWHEAD_LENGTH]
                .map(|x| Point::new(x, y));
        EdgeRoute {
            points: [port, Point::new(bend_x, port.y)]
                .into_iter()
                .chain(horizontal_points)
                .collect(),
            tip: Point::new(tip_x, y),
            label: edge.label_size.centered_at(label_x + edge.label_size.width / 2.0, y),
            alias: Some(alias_size.centered_at(tip_x + alias_size.width / 2.0, y)),
        }
    }
}

/// Routes a self-loop from `port_offset` above `port` to `port_offset` below it. The loop touches
/// its label at `y`.
fn route_self_loop(port: Point, port_offset: f64, y: f64, label_size: Size) -> EdgeRoute {
    let (apex_x, start_y, end_y) =
        (port.x - LABEL_DISTANCE + 3.0, port.y - port_offset, port.y + port_offset);
    let points = [
        (port.x, start_y),
        (port.x - 14.0, start_y),
        (apex_x, y - 16.0),
        (apex_x, y),
        (apex_x, y + 13.0),
        (port.x - ARROWHEAD_LENGTH - 8.0, end_y + 3.0),
        (port.x - ARROWHEAD_LENGTH, end_y + 1.5),
    ];
    EdgeRoute {
        points: points.map(|(x, y)| Point::new(x, y)).into(),
        tip: Point::new(port.x, end_y),
        label: label_size.centered_at(port.x - LABEL_DISTANCE - label_size.width / 2.0, y),
        alias: None,
    }
}
