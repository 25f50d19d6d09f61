//! Chooses the elimination order by the Markowitz rule: the next node is the one with the lowest
//! product of in-degree and out-degree, minus the fill that an earlier elimination is known to have
//! added.

use crate::graph::Adjacency;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

pub struct EliminationOrder {
    pub row_of_node: Vec<u32>,
    pub eliminated_count: usize,
    pub pattern: Adjacency<u32>,
}

/// Eliminating a node with at most this Markowitz cost adds few edges, if any.
const MAX_CHEAP_COST: u64 = 6;
/// The maximum number of entries that fill may add to the factors, which bounds memory.
const MAX_FILL_ENTRIES: usize = 30_000_000;
/// A node is a hub if its target list is this many times longer than the list to add. A hash lookup
/// is then faster than a scan.
const HUB_DEGREE_RATIO: usize = 16;

pub fn choose_order(node_count: usize, edges: &[(u32, u32)], work_budget: u64) -> EliminationOrder {
    let mut graph = EliminationGraph::new(node_count, edges);
    graph.eliminate_while(|_, cost| cost <= MAX_CHEAP_COST);
    // If complete elimination exceeds a limit, only the eliminations so far are kept. The remaining
    // nodes (the core) are then solved iteratively, which is faster without further fill.
    let (cheap_node_count, cheap_entry_count) = (graph.order.len(), graph.entries.len());
    let core_edges = graph.collect_remaining_edges();
    graph.symmetrize_if_nearly_symmetric(&core_edges);
    graph.tracks_existing_fill = true;
    // In an unstructured graph, the edge count grows early. A dense block that fits within
    // `work_budget` has fewer edges than this.
    let max_edges = 3 * core_edges.len() + (work_budget / 1200) as usize;
    let mut work_done = 0;
    graph.eliminate_while(|graph, cost| {
        work_done += cost;
        work_done <= work_budget
            && graph.edge_count <= max_edges
            && graph.entries.len() - cheap_entry_count <= MAX_FILL_ENTRIES
    });
    if graph.order.len() < node_count {
        graph.order.truncate(cheap_node_count);
        graph.entries.truncate(cheap_entry_count);
        graph.entries.extend(core_edges);
    }
    build_pattern(node_count, &graph.order, &graph.entries)
}

fn build_pattern(node_count: usize, order: &[u32], entries: &[(u32, u32)]) -> EliminationOrder {
    let mut row_of_node = vec![u32::MAX; node_count];
    for (row, &node) in order.iter().enumerate() {
        row_of_node[node as usize] = row as u32;
    }
    let core_rows = row_of_node.iter_mut().filter(|row| **row == u32::MAX);
    for (row, next_row) in core_rows.zip(order.len() as u32..) {
        *row = next_row;
    }
    let permuted =
        entries.iter().map(|&(from, to)| (row_of_node[from as usize], row_of_node[to as usize]));
    let diagonal = (0..node_count as u32).map(|row| (row, row));
    let mut pattern = Adjacency::new(node_count, permuted.chain(diagonal));
    (0..node_count as u32).for_each(|row| pattern[row].sort_unstable());
    EliminationOrder { row_of_node, eliminated_count: order.len(), pattern }
}

/// The graph during elimination. It has no self-loops or parallel edges.
struct EliminationGraph {
    nodes: Vec<EliminationNode>,
    is_eliminated: Vec<bool>,
    edge_count: usize,
    queue: BinaryHeap<Reverse<(u64, u32)>>,
    /// The target set of each hub.
    hub_targets: FxHashMap<u32, FxHashSet<u32>>,
    /// `marks[node] == stamp` if `node` is a target of the source that is being scanned.
    marks: Vec<u64>,
    stamp: u64,
    order: Vec<u32>,
    /// The edges of each eliminated node at the time of its elimination.
    entries: Vec<(u32, u32)>,
    /// `true` if [`EliminationNode::existing_fill`] is updated.
    tracks_existing_fill: bool,
}

/// `sources` and `targets` may still contain eliminated nodes. The degrees exclude them.
#[derive(Clone, Default)]
struct EliminationNode {
    sources: Vec<u32>,
    targets: Vec<u32>,
    in_degree: u32,
    out_degree: u32,
    /// An estimate of the number of source-target pairs that an edge already connects.
    existing_fill: u64,
    /// The key of the node's current queue entry. An entry with another key is stale.
    queued_fill: u64,
    /// The last elimination step, counted from 1, in which the node was a source of the eliminated
    /// node.
    last_source_step: usize,
    /// The last elimination step in which the node was a target of the eliminated node.
    last_target_step: usize,
}

impl EliminationNode {
    fn markowitz_cost(&self) -> u64 {
        u64::from(self.in_degree) * u64::from(self.out_degree)
    }

    /// Estimates the number of edges that eliminating the node would add.
    fn estimated_fill(&self) -> u64 {
        self.markowitz_cost().saturating_sub(self.existing_fill)
    }
}

impl EliminationGraph {
    fn new(node_count: usize, edges: &[(u32, u32)]) -> EliminationGraph {
        let mut graph = EliminationGraph {
            nodes: vec![EliminationNode::default(); node_count],
            is_eliminated: vec![false; node_count],
            edge_count: 0,
            queue: BinaryHeap::new(),
            hub_targets: FxHashMap::default(),
            marks: vec![0; node_count],
            stamp: 0,
            order: Vec::with_capacity(node_count),
            entries: Vec::with_capacity(2 * edges.len()),
            tracks_existing_fill: false,
        };
        let non_sink_edges = edges.iter().filter(|(_, to)| (*to as usize) < node_count);
        let targets = Adjacency::new(node_count, non_sink_edges.copied());
        for node in 0..node_count {
            graph.add_edges_by_scan(node as u32, &targets[node as u32]);
        }
        let queue_entries = graph.nodes.iter_mut().zip(0..).map(|(node, id)| {
            node.queued_fill = node.estimated_fill();
            Reverse((node.queued_fill, id))
        });
        graph.queue = queue_entries.collect();
        graph
    }

    /// Adds the missing reverse edges if at least half of `edges` have one. In such a graph,
    /// one-way edges distort the Markowitz costs, and the symmetric pattern is several times
    /// cheaper to eliminate.
    fn symmetrize_if_nearly_symmetric(&mut self, edges: &[(u32, u32)]) {
        let mut targets = Adjacency::new(self.nodes.len(), edges.iter().copied());
        (0..self.nodes.len() as u32).for_each(|node| targets[node].sort_unstable());
        let is_one_way = |(from, to): &&(u32, u32)| targets[*to].binary_search(from).is_err();
        let one_way_edges: Vec<&(u32, u32)> = edges.iter().filter(is_one_way).collect();
        if 2 * one_way_edges.len() <= edges.len() {
            self.hub_targets.clear();
            one_way_edges.into_iter().for_each(|&(from, to)| self.add_edge(to, from));
        }
    }

    fn eliminate_while(&mut self, mut is_affordable: impl FnMut(&EliminationGraph, u64) -> bool) {
        while let Some(Reverse((fill, id))) = self.queue.pop() {
            let node = &mut self.nodes[id as usize];
            if self.is_eliminated[id as usize] || fill != node.queued_fill {
                continue;
            }
            let cost = node.markowitz_cost();
            if node.estimated_fill() > fill {
                self.enqueue(id);
            } else if is_affordable(self, cost) {
                self.eliminate(id);
            } else {
                return self.enqueue(id);
            }
        }
    }

    fn enqueue(&mut self, id: u32) {
        let node = &mut self.nodes[id as usize];
        node.queued_fill = node.estimated_fill();
        self.queue.push(Reverse((node.queued_fill, id)));
    }

    fn eliminate(&mut self, id: u32) {
        let mut node = std::mem::take(&mut self.nodes[id as usize]);
        node.sources.retain(|&neighbor| !self.is_eliminated[neighbor as usize]);
        node.targets.retain(|&neighbor| !self.is_eliminated[neighbor as usize]);
        self.is_eliminated[id as usize] = true;
        self.hub_targets.remove(&id);
        // If all neighbors are in the block that the previous elimination filled, no edge needs to
        // be added.
        let previous_step = self.order.len();
        let is_filled =
            previous_step > 0
                && node.sources.iter().all(|&neighbor| {
                    self.nodes[neighbor as usize].last_source_step == previous_step
                })
                && node.targets.iter().all(|&neighbor| {
                    self.nodes[neighbor as usize].last_target_step == previous_step
                });
        self.order.push(id);
        self.edge_count -= node.sources.len() + node.targets.len();
        for &target in &node.targets {
            self.nodes[target as usize].in_degree -= 1;
            self.nodes[target as usize].last_target_step = previous_step + 1;
            self.entries.push((id, target));
        }
        for &source in &node.sources {
            self.nodes[source as usize].out_degree -= 1;
            self.nodes[source as usize].last_source_step = previous_step + 1;
            self.entries.push((source, id));
            if is_filled {
                continue;
            }
            if self.nodes[source as usize].out_degree as usize
                > HUB_DEGREE_RATIO * (node.targets.len() + 2)
            {
                self.add_edges_by_lookup(source, &node.targets);
            } else {
                self.add_edges_by_scan(source, &node.targets);
            }
        }
        for &id in node.sources.iter().chain(&node.targets) {
            let neighbor = &mut self.nodes[id as usize];
            if self.tracks_existing_fill
                && (neighbor.last_source_step, neighbor.last_target_step)
                    == (previous_step + 1, previous_step + 1)
            {
                neighbor.existing_fill =
                    (node.sources.len() as u64 - 1) * (node.targets.len() as u64 - 1);
            }
            if neighbor.estimated_fill() < neighbor.queued_fill {
                self.enqueue(id);
            }
        }
    }

    fn add_edges_by_scan(&mut self, source: u32, targets: &[u32]) {
        self.stamp += 1;
        self.marks[source as usize] = self.stamp;
        self.nodes[source as usize].targets.retain(|&target| {
            self.marks[target as usize] = self.stamp;
            !self.is_eliminated[target as usize]
        });
        for &target in targets {
            if std::mem::replace(&mut self.marks[target as usize], self.stamp) != self.stamp {
                self.add_edge(source, target);
                if let Some(target_set) = self.hub_targets.get_mut(&source) {
                    target_set.insert(target);
                }
            }
        }
    }

    fn add_edges_by_lookup(&mut self, source: u32, targets: &[u32]) {
        let target_list = &self.nodes[source as usize].targets;
        let mut target_set = self
            .hub_targets
            .remove(&source)
            .unwrap_or_else(|| target_list.iter().copied().collect());
        for &target in targets {
            if target != source && target_set.insert(target) {
                self.add_edge(source, target);
            }
        }
        self.hub_targets.insert(source, target_set);
    }

    fn add_edge(&mut self, source: u32, target: u32) {
        self.nodes[source as usize].targets.push(target);
        self.nodes[source as usize].out_degree += 1;
        self.nodes[target as usize].sources.push(source);
        self.nodes[target as usize].in_degree += 1;
        self.edge_count += 1;
    }

    fn collect_remaining_edges(&self) -> Vec<(u32, u32)> {
        self.nodes
            .iter()
            .zip(0..)
            .flat_map(|(node, id)| node.targets.iter().map(move |&target| (id, target)))
            .filter(|&(_, target)| !self.is_eliminated[target as usize])
            .collect()
    }
}
