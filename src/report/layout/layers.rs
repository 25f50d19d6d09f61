//! The proper layered graph of a partition. Nodes occupy the even rows and labels the odd ones. An
//! edge has a dummy vertex in each row that it crosses, so that nothing overlaps.

use super::partition::{LocalEdge, Partition};
use super::{LayoutGraph, Rect, SideEdges, Size, ranks};

pub(super) struct LayeredGraph {
    /// The partition's nodes, followed by the dummy vertices.
    pub vertices: Vec<Vertex>,
    /// The vertex indices of each row, from left to right.
    pub rows: Vec<Vec<usize>>,
    /// The top and bottom coordinates of each row.
    pub row_extents: Vec<(f64, f64)>,
    /// Parallel to [`Partition::layered_edges`].
    pub chains: Vec<EdgeChain>,
}

#[derive(Default)]
pub(super) struct Vertex {
    pub kind: VertexKind,
    pub row: usize,
    pub x: f64,
    pub size: Size,
    /// The horizontal extents from `x`, and the height, including self-loops and aliases.
    pub left_extent: f64,
    pub right_extent: f64,
    pub height: f64,
    /// The adjacent vertices, indexed by [`ABOVE`] and [`BELOW`].
    pub neighbors: [Vec<usize>; 2],
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum VertexKind {
    Box,
    Diamond,
    #[default]
    Dummy,
}

pub(super) struct EdgeChain {
    /// The vertices from the edge's source to its target. The second one holds the label.
    pub vertices: Vec<usize>,
    /// [`BELOW`] if the edge points downward, and [`ABOVE`] otherwise.
    pub direction: usize,
}

pub(super) const ABOVE: usize = 0;
pub(super) const BELOW: usize = 1;

/// The width that each edge needs on the border of a node.
pub(super) const PORT_SPACING: f64 = 12.0;
/// The width, summed over the left and right corners of a node, in which no edge attaches.
pub(super) const CORNER_CLEARANCE: f64 = 24.0;

impl LayeredGraph {
    pub fn new(
        graph: &LayoutGraph,
        partition: &Partition,
        side_edges: &[SideEdges],
    ) -> LayeredGraph {
        let ranks = ranks::assign_ranks(partition.nodes.len(), &partition.layered_edges);
        let vertices = partition.nodes.iter().zip(&ranks).map(|(&node, rank)| Vertex {
            kind: if graph.nodes[node].is_diamond { VertexKind::Diamond } else { VertexKind::Box },
            row: 2 * rank,
            size: graph.nodes[node].size,
            ..Vertex::default()
        });
        let mut layers = LayeredGraph {
            vertices: vertices.collect(),
            rows: vec![Vec::new(); 2 * ranks.iter().max().unwrap_or(&0) + 1],
            row_extents: Vec::new(),
            chains: Vec::new(),
        };
        for &local_edge in &partition.layered_edges {
            layers.add_chain(local_edge, graph.edges[local_edge.edge].label_size);
        }
        for (id, vertex) in layers.vertices.iter_mut().enumerate() {
            vertex.compute_extents(
                side_edges.get(id).map_or(Default::default(), SideEdges::compute_sizes),
            );
        }
        layers
    }

    pub fn vertex_rect(&self, vertex: usize) -> Rect {
        let Vertex { row, x, size, .. } = self.vertices[vertex];
        let (top, bottom) = self.row_extents[row];
        size.centered_at(x, (top + bottom) / 2.0)
    }

    fn add_chain(&mut self, local_edge: LocalEdge, label_size: Size) {
        let (source_row, target_row) =
            (self.vertices[local_edge.from].row, self.vertices[local_edge.to].row);
        let direction = if source_row < target_row { BELOW } else { ABOVE };
        let mut vertices = vec![local_edge.from];
        for distance in 1..source_row.abs_diff(target_row) {
            vertices.push(self.vertices.len());
            self.vertices.push(Vertex {
                row: if source_row < target_row {
                    source_row + distance
                } else {
                    source_row - distance
                },
                size: if distance == 1 { label_size } else { Size::default() },
                ..Vertex::default()
            });
        }
        vertices.push(local_edge.to);
        for pair in vertices.windows(2) {
            self.vertices[pair[0]].neighbors[direction].push(pair[1]);
            self.vertices[pair[1]].neighbors[1 - direction].push(pair[0]);
        }
        self.chains.push(EdgeChain { vertices, direction });
    }
}

impl Vertex {
    fn compute_extents(&mut self, [left, right]: [Size; 2]) {
        if self.kind == VertexKind::Box {
            let port_count = self.neighbors[ABOVE].len().max(self.neighbors[BELOW].len());
            self.size.width =
                self.size.width.max(CORNER_CLEARANCE + PORT_SPACING * port_count as f64);
        }
        self.left_extent = self.size.width / 2.0 + left.width;
        self.right_extent = self.size.width / 2.0 + right.width;
        self.height = self.size.height.max(left.height).max(right.height);
    }
}
