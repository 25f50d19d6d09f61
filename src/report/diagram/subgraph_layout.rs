//! Measures the text of a subgraph and computes its layout.

use super::text_layout::{TextBlock, measure_ems};
use super::{DiagramEdge, DiagramNode, NodeShape, Subgraph};
use crate::report::layout::{self, GraphLayout, LayoutGraph, Point, Size};
use crate::text::truncate_text;
use indexmap::IndexMap;

pub(super) struct SubgraphLayout<'p> {
    pub subgraph: &'p Subgraph,
    /// Indexed by node.
    pub names: Vec<TextBlock>,
    /// Parallel to the routes of `layout`.
    pub bundles: Vec<EdgeBundle<'p>>,
    pub layout: GraphLayout,
}

/// Edges that are drawn as one line, with their labels stacked vertically.
pub(super) type EdgeBundle<'p> = Vec<(&'p DiagramEdge, TextBlock)>;

pub(super) const NAME_FONT_SIZE: f64 = 14.0;
pub(super) const LABEL_FONT_SIZE: f64 = 11.0;
/// The height of the heading of an expanded group.
pub(super) const HEADING_HEIGHT: f64 = 28.0;
pub(super) const SUBGRAPH_MARGIN: f64 = 16.0;
/// More parallel edges than this are bundled. Self-loops are always bundled.
const MAX_UNBUNDLED_EDGES: usize = 2;

impl<'p> SubgraphLayout<'p> {
    /// `child_size` returns the size of a child subgraph, or `None` to draw its group collapsed.
    pub fn new(
        subgraph: &'p Subgraph,
        child_size: impl Fn(usize) -> Option<Size>,
    ) -> SubgraphLayout<'p> {
        let names: Vec<TextBlock> = subgraph
            .nodes
            .iter()
            .map(|node| TextBlock::new([&*node.name, &node.annotation], NAME_FONT_SIZE))
            .collect();
        let bundles = bundle_edges(&subgraph.edges);
        let nodes = subgraph.nodes.iter().zip(&names).map(|(node, name)| layout::LayoutNode {
            size: compute_node_size(node, name, &child_size),
            alias_size: Size::new(measure_ems(&format_alias(node)) * LABEL_FONT_SIZE + 16.0, 18.0),
            is_diamond: node.shape == NodeShape::Fork,
        });
        let edges = bundles.iter().map(|bundle| layout::LayoutEdge {
            from: bundle[0].0.from,
            to: bundle[0].0.to,
            label_size: Size::stack_vertically(
                bundle.iter().map(|(_, label)| compute_label_size(label)),
            ),
        });
        let graph = LayoutGraph { nodes: nodes.collect(), edges: edges.collect() };
        SubgraphLayout { subgraph, names, bundles, layout: graph.compute_layout() }
    }

    /// Returns the top left corner of each child of an expanded group. Children are side by side.
    pub fn compute_child_origins(
        &self,
        node: usize,
        sizes: impl Iterator<Item = Size> + Clone,
    ) -> Vec<Point> {
        let rect = self.layout.nodes[node];
        let mut x = rect.center.x - stack_horizontally(sizes.clone()).width / 2.0;
        let origins = sizes.map(|size| {
            x += size.width + 2.0 * SUBGRAPH_MARGIN;
            Point::new(
                x - size.width - SUBGRAPH_MARGIN,
                rect.top() + HEADING_HEIGHT + SUBGRAPH_MARGIN,
            )
        });
        origins.collect()
    }
}

/// Returns the text of the alias of `node`: the small copy that replaces it as the target of an
/// edge from another partition of the layout.
pub(super) fn format_alias(node: &DiagramNode) -> String {
    match node.shape {
        NodeShape::Fork => "fork".to_owned(),
        _ => truncate_text(&node.name, 40),
    }
}

pub(super) fn compute_label_size(label: &TextBlock) -> Size {
    label.size.pad(10.0, 4.0)
}

fn compute_node_size(
    node: &DiagramNode,
    name: &TextBlock,
    child_size: impl Fn(usize) -> Option<Size>,
) -> Size {
    let child_sizes: Option<Vec<Size>> =
        node.children.iter().map(|child| child_size(child.0)).collect();
    match (node.shape, child_sizes) {
        (NodeShape::Fork, _) => Size::new(30.0, 30.0),
        (NodeShape::Group, Some(child_sizes)) => {
            let content_size = stack_horizontally(child_sizes.into_iter());
            let heading_width =
                measure_ems(&node.format_heading()) * NAME_FONT_SIZE + 2.0 * SUBGRAPH_MARGIN;
            Size::new(content_size.width.max(heading_width), content_size.height + HEADING_HEIGHT)
        }
        (NodeShape::Group, None) => name.size.pad(32.0, 24.0),
        _ => name.size.pad(28.0, 15.0),
    }
}

fn stack_horizontally(sizes: impl Iterator<Item = Size>) -> Size {
    let padded = sizes.map(|size| size.pad(2.0 * SUBGRAPH_MARGIN, 2.0 * SUBGRAPH_MARGIN));
    padded.fold(Size::default(), |total, size| {
        Size::new(total.width + size.width, total.height.max(size.height))
    })
}

fn bundle_edges(edges: &[DiagramEdge]) -> Vec<EdgeBundle<'_>> {
    let mut parallel_edges: IndexMap<_, EdgeBundle, rustc_hash::FxBuildHasher> =
        IndexMap::default();
    for edge in edges {
        let label = TextBlock::new(edge.label_texts(), LABEL_FONT_SIZE);
        let key = (edge.from, edge.to, edge.is_asynchronous);
        parallel_edges.entry(key).or_default().push((edge, label));
    }
    let mut bundles = Vec::new();
    for ((from, to, _), edges) in parallel_edges {
        if from == to || edges.len() > MAX_UNBUNDLED_EDGES {
            bundles.push(edges)
        } else {
            bundles.extend(edges.into_iter().map(|edge| vec![edge]))
        }
    }
    bundles
}
