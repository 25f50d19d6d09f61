//! Partitions a large graph along a breadth-first spanning forest, and arranges the partitions in a
//! rectangle by shelf packing.

use super::{LayoutGraph, Point, Size};

#[derive(Default)]
pub(super) struct Partition {
    /// In breadth-first order.
    pub nodes: Vec<usize>,
    /// The edges that are routed through the layers to their targets.
    pub layered_edges: Vec<LocalEdge>,
    /// Parallel to `nodes`: the node's self-loops, and its edges that end at an alias.
    pub side_edges: Vec<Vec<usize>>,
}

/// An edge within a partition. `from` and `to` are indices into [`Partition::nodes`].
#[derive(Clone, Copy)]
pub(super) struct LocalEdge {
    pub edge: usize,
    pub from: usize,
    pub to: usize,
}

/// The maximum number of nodes and edges in a graph that is not partitioned.
const MAX_UNSPLIT_ELEMENTS: usize = 180;
/// The maximum number of nodes and edges in a partition, unless it has only one node.
const MAX_PARTITION_ELEMENTS: usize = 60;
const PARTITION_GAP: f64 = 56.0;

struct SpanningForest {
    /// Indexed by node: the parent node and the edge that connects them.
    parents: Vec<Option<(usize, usize)>>,
    /// All nodes, each after its parent.
    order: Vec<usize>,
}

pub(super) fn partition_graph(graph: &LayoutGraph) -> Vec<Partition> {
    let mut outgoing = vec![Vec::new(); graph.nodes.len()];
    for (edge_index, edge) in graph.edges.iter().enumerate() {
        if edge.from != edge.to {
            outgoing[edge.from].push(edge_index);
        }
    }
    let mut forest = SpanningForest::new(graph, &outgoing);
    let is_unsplit = forest.detach_large_subtrees(&outgoing);
    let mut partitions: Vec<Partition> = Vec::new();
    let mut node_locations = vec![(0, 0); graph.nodes.len()];
    for &node in &forest.order {
        let partition = match forest.parents[node] {
            Some((parent, _)) => node_locations[parent].0,
            None if is_unsplit && !partitions.is_empty() => 0,
            None => {
                partitions.push(Partition::default());
                partitions.len() - 1
            }
        };
        node_locations[node] = (partition, partitions[partition].nodes.len());
        partitions[partition].nodes.push(node);
        partitions[partition].side_edges.push(Vec::new());
    }
    // Limits the non-tree edges of each partition; more would be indistinguishable.
    let mut remaining_edges: Vec<usize> =
        partitions.iter().map(|partition| partition.nodes.len() + 24).collect();
    for (edge, endpoints) in graph.edges.iter().enumerate() {
        let ((partition, from), (target_partition, to)) =
            (node_locations[endpoints.from], node_locations[endpoints.to]);
        let is_tree_edge = [endpoints.from, endpoints.to].iter().any(|&endpoint| {
            forest.parents[endpoint].is_some_and(|(_, parent_edge)| parent_edge == edge)
        });
        if is_tree_edge
            || partition == target_partition && from != to && remaining_edges[partition] > 0
        {
            remaining_edges[partition] -= usize::from(!is_tree_edge);
            partitions[partition].layered_edges.push(LocalEdge { edge, from, to });
        } else {
            partitions[partition].side_edges[from].push(edge);
        }
    }
    partitions
}

impl SpanningForest {
    fn new(graph: &LayoutGraph, outgoing: &[Vec<usize>]) -> SpanningForest {
        let (mut parents, mut order) = (vec![None; outgoing.len()], Vec::new());
        let mut visited = vec![false; outgoing.len()];
        for start in 0..outgoing.len() {
            if visited[start] {
                continue;
            }
            // An unreachable node becomes the child of a visited successor, if it has one.
            let mut targets = outgoing[start].iter().map(|&edge| (graph.edges[edge].to, edge));
            parents[start] = targets.find(|&(target, _)| visited[target]);
            visited[start] = true;
            let mut queue_index = order.len();
            order.push(start);
            while let Some(&node) = order.get(queue_index) {
                queue_index += 1;
                for &edge in &outgoing[node] {
                    let target = graph.edges[edge].to;
                    if !std::mem::replace(&mut visited[target], true) {
                        parents[target] = Some((node, edge));
                        order.push(target);
                    }
                }
            }
        }
        SpanningForest { parents, order }
    }

    /// Detaches the subtrees that would make a partition exceed [`MAX_PARTITION_ELEMENTS`]. Returns
    /// `true`, and changes nothing, if the graph is small enough to stay unpartitioned.
    fn detach_large_subtrees(&mut self, outgoing: &[Vec<usize>]) -> bool {
        let mut element_counts: Vec<usize> = outgoing.iter().map(|edges| 1 + edges.len()).collect();
        if element_counts.iter().sum::<usize>() <= MAX_UNSPLIT_ELEMENTS {
            return true;
        }
        for &node in self.order.iter().rev() {
            match self.parents[node] {
                Some((parent, _))
                    if element_counts[parent] + element_counts[node] <= MAX_PARTITION_ELEMENTS =>
                {
                    element_counts[parent] += element_counts[node];
                }
                _ => self.parents[node] = None,
            }
        }
        false
    }
}

/// Returns the top left corner of each partition, and the total size. Partition 0 is placed first;
/// the others follow in rows, by decreasing height.
pub(super) fn pack_partitions(sizes: &[Size]) -> (Vec<Point>, Size) {
    let area = |size: &Size| (size.width + PARTITION_GAP) * (size.height + PARTITION_GAP);
    let row_width = (2.0 * sizes.iter().map(area).sum::<f64>()).sqrt();
    let mut order: Vec<usize> = (0..sizes.len()).collect();
    order.sort_by_key(|&partition| {
        (partition > 0, std::cmp::Reverse(sizes[partition].height as u64))
    });
    let mut origins = vec![Point::default(); sizes.len()];
    let (mut next_origin, mut total_size) = (Point::default(), Size::default());
    for partition in order {
        let Size { width, height } = sizes[partition];
        if next_origin.x > 0.0 && next_origin.x + width > row_width {
            next_origin = Point::new(0.0, total_size.height + PARTITION_GAP);
        }
        origins[partition] = next_origin;
        total_size = Size::new(
            total_size.width.max(next_origin.x + width),
            total_size.height.max(next_origin.y + height),
        );
        next_origin.x += width + PARTITION_GAP;
    }
    (origins, total_size)
}
