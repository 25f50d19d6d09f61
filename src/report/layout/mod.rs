//! Layered (Sugiyama) layout of a directed graph. It is independent of models.
//!
//! Layers run from top to bottom, with space reserved for each edge's label. A graph that is too
//! large to be readable whole is split into *partitions*, which are placed side by side. An edge
//! to another partition ends at an *alias* of its target, drawn next to its source. Partitions have
//! a bounded size, so the layout takes linear time for any graph.

mod coordinates;
mod geometry;
mod layers;
mod order;
mod partition;
mod ranks;
mod routes;
mod side_edges;
#[cfg(test)]
mod tests;

pub use geometry::{Point, Rect, Size};

use layers::LayeredGraph;
use partition::Partition;
use side_edges::SideEdges;

/// The input of the layout. Node 0 is the start node.
#[derive(Clone, Debug, Default)]
pub struct LayoutGraph {
    pub nodes: Vec<LayoutNode>,
    pub edges: Vec<LayoutEdge>,
}

#[derive(Clone, Copy, Debug)]
pub struct LayoutNode {
    /// The minimum size. The node is widened if its ports need more space.
    pub size: Size,
    pub alias_size: Size,
    pub is_diamond: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct LayoutEdge {
    pub from: usize,
    pub to: usize,
    pub label_size: Size,
}

#[derive(Clone, Debug, Default)]
pub struct GraphLayout {
    pub size: Size,
    pub nodes: Vec<Rect>,
    pub routes: Vec<EdgeRoute>,
}

#[derive(Clone, Debug, Default)]
pub struct EdgeRoute {
    /// The start point, then three points for each cubic Bézier curve. The last point is the base
    /// of the arrowhead.
    pub points: Vec<Point>,
    pub tip: Point,
    pub label: Rect,
    pub alias: Option<Rect>,
}

const ARROWHEAD_LENGTH: f64 = 8.0;

impl LayoutGraph {
    pub fn compute_layout(&self) -> GraphLayout {
        let mut layout = GraphLayout {
            size: Size::default(),
            nodes: vec![Rect::default(); self.nodes.len()],
            routes: vec![EdgeRoute::default(); self.edges.len()],
        };
        let partitions = partition::partition_graph(self);
        let sizes: Vec<Size> = partitions
            .iter()
            .map(|partition| self.lay_out_partition(partition, &mut layout))
            .collect();
        let (origins, size) = partition::pack_partitions(&sizes);
        for (partition, origin) in partitions.iter().zip(origins) {
            for &node in &partition.nodes {
                layout.nodes[node].translate(origin);
            }
            let layered_edges = partition.layered_edges.iter().map(|local_edge| &local_edge.edge);
            for &edge in layered_edges.chain(partition.side_edges.iter().flatten()) {
                layout.routes[edge].translate(origin);
            }
        }
        GraphLayout { size, ..layout }
    }

    fn lay_out_partition(&self, partition: &Partition, layout: &mut GraphLayout) -> Size {
        let side_edges: Vec<SideEdges> =
            partition.side_edges.iter().map(|edges| SideEdges::new(self, edges)).collect();
        let mut layers = LayeredGraph::new(self, partition, &side_edges);
        order::minimize_crossings(&mut layers);
        let size = coordinates::assign_coordinates(&mut layers);
        for (vertex, (&node, side_edges)) in partition.nodes.iter().zip(&side_edges).enumerate() {
            layout.nodes[node] = layers.vertex_rect(vertex);
            side_edges.route_edges(layers.vertex_rect(vertex), &mut layout.routes);
        }
        for (local_edge, route) in partition.layered_edges.iter().zip(routes::route_edges(&layers))
        {
            layout.routes[local_edge.edge] = route;
        }
        size
    }
}

impl EdgeRoute {
    fn translate(&mut self, offset: Point) {
        for point in self.points.iter_mut().chain([&mut self.tip]) {
            *point = *point + offset;
        }
        for rect in self.alias.iter_mut().chain([&mut self.label]) {
            rect.translate(offset);
        }
    }
}
