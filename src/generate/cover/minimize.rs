//! Minimizes a suite by local search on the expanded part of the state space.
//!
//! Two operators alternate. One keeps an edge for each item and reconnects those edges by a
//! min-cost circulation, as in the rural postman problem. The other keeps a prefix of the suite and
//! rebuilds the rest with a randomized greedy search, which finds other edges for the items.

use super::greedy::Path;
use crate::coverage::CoverageItem;
use crate::graph::{Adjacency, EulerTour, FlowEdge, UNREACHABLE, solve_connected_circulation};
use crate::random::SeededRng;
use crate::search::{EdgeId, EdgeLabel, NO_LENGTH_LIMIT, NodeId, ORIGIN, PathFinder, StateSpace};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// The state space with its end nodes merged into the origin, so that a suite is one closed walk.
struct SuiteGraph {
    flow_edges: Vec<FlowEdge>,
    edge_ids: Vec<EdgeId>,
    outgoing_edges: Adjacency<u32>,
    /// Indexed by edge: the indices of the target items that it covers.
    items: Adjacency<u32>,
    item_count: usize,
    /// Indexed by node: the minimum number of steps to the origin.
    min_steps_to_end: Vec<u32>,
    max_length: u32,
}

/// A sequence of indices into `SuiteGraph::flow_edges`.
type Walk = Vec<u32>;

struct LocalSearch<'a> {
    graph: &'a SuiteGraph,
    rng: &'a mut SeededRng,
    /// Indexed by node: the breadth-first search that last reached it, and the edge by which it
    /// did.
    visits: Vec<(u64, u32)>,
    search_count: u64,
    work: u64,
}

/// The budget, in examined edges. For a small model, the limit on stalled iterations applies first.
const WORK_BUDGET: u64 = 4_000_000;

/// Beyond this many edges, only the nodes that the suite visits are used.
const MAX_EDGES: usize = 100_000;

/// Returns paths that cover `items` in no more steps than `paths`. Stops early at `min_steps`, a
/// lower bound on the step count.
pub(super) fn minimize_suite(
    path_finder: &mut PathFinder,
    paths: Vec<Path>,
    items: &[CoverageItem],
    max_length: u32,
    min_steps: usize,
) -> Vec<Path> {
    if paths.is_empty() {
        return paths;
    }
    let (graph, mut best) = SuiteGraph::new(&path_finder.state_space, &paths, items, max_length);
    let mut search = LocalSearch {
        graph: &graph,
        rng: &mut path_finder.rng,
        visits: vec![(0, 0); graph.min_steps_to_end.len()],
        search_count: 0,
        work: 0,
    };
    let (mut iteration, mut stalled_count) = (0, 0);
    while search.work < WORK_BUDGET
        && stalled_count < 40 * items.len().min(40)
        && graph.cost(&best) > min_steps
    {
        let candidate = match iteration % 8 {
            0 => search.reconnect_by_min_cost_flow(&best),
            4 => search
                .rebuild_suffix(&best)
                .and_then(|walk| search.reconnect_by_min_cost_flow(&walk)),
            _ => search.rebuild_suffix(&best),
        };
        (iteration, stalled_count) = (iteration + 1, stalled_count + 1);
        if let Some(candidate) =
            candidate.filter(|candidate| graph.cost(candidate) <= graph.cost(&best))
        {
            stalled_count *= usize::from(graph.cost(&candidate) == graph.cost(&best));
            best = candidate;
        }
    }
    let tests = graph.find_contributing_tests(&best).into_iter();
    tests
        .map(|test| test.iter().map(|&edge_index| graph.edge_ids[edge_index as usize]).collect())
        .collect()
}

impl SuiteGraph {
    /// Returns the graph, and `paths` as a walk in it.
    fn new(
        space: &StateSpace,
        paths: &[Path],
        items: &[CoverageItem],
        max_length: u32,
    ) -> (SuiteGraph, Walk) {
        let mut is_kept = vec![space.edges.len() <= MAX_EDGES; space.nodes.len()];
        is_kept[ORIGIN as usize] = true;
        paths.iter().flatten().for_each(|&edge| is_kept[space.edge(edge).to as usize] = true);
        let distances = space.compute_distances_to_end(|edge| is_kept[edge.from as usize]);
        let mut node_indices: FxHashMap<NodeId, u32> = FxHashMap::from_iter([(ORIGIN, 0)]);
        let mut min_steps_to_end = vec![0];
        let mut intern_node = |node: NodeId| match distances[node as usize] {
            0 => 0,
            distance => *node_indices.entry(node).or_insert_with(|| {
                min_steps_to_end.push(distance);
                min_steps_to_end.len() as u32 - 1
            }),
        };
        let (mut flow_edges, mut edge_ids) = (Vec::new(), Vec::new());
        for (id, edge) in (0..).zip(&space.edges) {
            if distances[edge.from as usize] != UNREACHABLE
                && distances[edge.to as usize] != UNREACHABLE
            {
                let cost = u32::from(matches!(edge.label, EdgeLabel::Step(_)));
                flow_edges.push(FlowEdge {
                    from: intern_node(edge.from),
                    to: intern_node(edge.to),
                    cost,
                    min_flow: 0,
                });
                edge_ids.push(id);
            }
        }
        let item_indices: FxHashMap<CoverageItem, u32> = items.iter().copied().zip(0..).collect();
        let edge_items = (0..).zip(&edge_ids).flat_map(|(edge_index, &edge)| {
            let item_indices = &item_indices;
            space
                .items(edge)
                .iter()
                .filter_map(move |item| Some((edge_index, *item_indices.get(item)?)))
        });
        let walk = paths
            .iter()
            .flatten()
            .filter_map(|edge| Some(edge_ids.binary_search(edge).ok()? as u32));
        let walk = walk.collect();
        let graph = SuiteGraph {
            outgoing_edges: Adjacency::new(
                min_steps_to_end.len(),
                flow_edges.iter().zip(0..).map(|(edge, index)| (edge.from, index)),
            ),
            items: Adjacency::new(flow_edges.len(), edge_items.collect::<Vec<_>>().into_iter()),
            item_count: items.len(),
            flow_edges,
            edge_ids,
            min_steps_to_end,
            max_length,
        };
        (graph, walk)
    }

    fn flow_edge(&self, edge_index: u32) -> FlowEdge {
        self.flow_edges[edge_index as usize]
    }

    fn cost(&self, walk: &[u32]) -> usize {
        walk.iter().map(|&edge_index| self.flow_edge(edge_index).cost as usize).sum()
    }

    fn split_tests<'a>(&self, walk: &'a [u32]) -> impl Iterator<Item = &'a [u32]> {
        walk.split_inclusive(|&edge_index| self.flow_edge(edge_index).to == 0)
    }

    /// Returns the tests of `walk` that cover an item that no earlier test covers.
    fn find_contributing_tests<'a>(&self, walk: &'a [u32]) -> Vec<&'a [u32]> {
        let mut covered = vec![false; self.item_count];
        self.split_tests(walk).filter(|test| self.mark_covered(test, &mut covered) > 0).collect()
    }

    /// Marks the items of `walk` in `covered`, and returns how many were new.
    fn mark_covered(&self, walk: &[u32], covered: &mut [bool]) -> usize {
        let items = walk.iter().flat_map(|&edge_index| &self.items[edge_index]);
        items.filter(|&&item| !std::mem::replace(&mut covered[item as usize], true)).count()
    }
}

impl<'a> LocalSearch<'a> {
    /// Selects edges of `walk` that cover all items, and returns a short closed walk through them.
    /// `None` if there is none, or if one of its tests exceeds `max_length`.
    fn reconnect_by_min_cost_flow(&mut self, walk: &[u32]) -> Option<Walk> {
        let graph = self.graph;
        let (mut flow_edges, mut covered) =
            (graph.flow_edges.clone(), vec![false; graph.item_count]);
        let mut order = walk.to_vec();
        // Selecting in the order of the walk keeps the selected edges near each other.
        order.rotate_left(self.rng.sample_index(walk.len()));
        if self.rng.sample_index(2) == 0 {
            order.reverse();
        }
        for edge_index in order {
            flow_edges[edge_index as usize].min_flow |=
                u32::from(graph.mark_covered(&[edge_index], &mut covered) > 0);
        }
        self.work += 40 * flow_edges.len() as u64;
        let flow = solve_connected_circulation(graph.min_steps_to_end.len(), &mut flow_edges, 0)?;
        let rng = SeededRng::new(self.rng.next_u64(), 0);
        let tour = EulerTour::new(graph.min_steps_to_end.len(), &flow_edges, &flow, 0, Some(rng));
        let walk: Walk = tour.map(|edge_index| edge_index as u32).collect();
        let fits =
            graph.split_tests(&walk).all(|test| graph.cost(test) <= graph.max_length as usize);
        fits.then_some(walk)
    }

    /// Keeps a random prefix of the shuffled tests of `original`, and completes it greedily. `None`
    /// if the result is over 25% longer, an item is unreachable, or the budget is exhausted.
    fn rebuild_suffix(&mut self, original: &[u32]) -> Option<Walk> {
        let graph = self.graph;
        let mut tests: Vec<&[u32]> = graph.split_tests(original).collect();
        self.rng.shuffle(&mut tests);
        let mut walk = tests.concat();
        walk.truncate(self.rng.sample_index(original.len()));
        let mut covered = vec![false; graph.item_count];
        let mut missing_count = graph.item_count - graph.mark_covered(&walk, &mut covered);
        let skip_probability = [0.0, 0.1, 0.3][self.rng.sample_index(3)];
        self.work += original.len() as u64;
        let mut length = graph.split_tests(&walk).last().map_or(0, |test| graph.cost(test)) as u32;
        while missing_count > 0 {
            let node = walk.last().map_or(0, |&edge_index| graph.flow_edge(edge_index).to);
            length *= u32::from(node != 0);
            let previous_length = walk.len();
            match self.find_path_to_uncovered(node, length, &covered, skip_probability) {
                Some(path) => walk.extend(path),
                None if node == 0 => return None,
                None => self.extend_to_end(&mut walk),
            }
            length += graph.cost(&walk[previous_length..]) as u32;
            missing_count -= graph.mark_covered(&walk[previous_length..], &mut covered);
            if walk.len() > original.len() + original.len() / 4 + 2 || self.work > 2 * WORK_BUDGET {
                return None;
            }
        }
        self.extend_to_end(&mut walk);
        Some(walk)
    }

    fn extend_to_end(&mut self, walk: &mut Walk) {
        let graph = self.graph;
        while let Some(node) =
            walk.last().map(|&edge_index| graph.flow_edge(edge_index).to).filter(|&node| node != 0)
        {
            let outgoing = self.rotate_outgoing_edges(node);
            walk.extend(outgoing.min_by_key(|&edge_index| {
                graph.min_steps_to_end[graph.flow_edge(edge_index).to as usize]
            }));
        }
    }

    /// Returns the path from `root` through the nearest edge that covers a new item. Each such edge
    /// is skipped with `skip_probability`; if all are, the last is used. `length` is the step count
    /// of the current test. Under a length limit, the path stays within that test.
    fn find_path_to_uncovered(
        &mut self,
        root: u32,
        length: u32,
        covered: &[bool],
        skip_probability: f64,
    ) -> Option<Walk> {
        let graph = self.graph;
        self.search_count += 1;
        self.visits[root as usize].0 = self.search_count;
        let (mut queue, mut target_edge) = (VecDeque::from([(root, length)]), None);
        'search: while let Some((node, length)) = queue.pop_front() {
            for id in self.rotate_outgoing_edges(node) {
                self.work += 1;
                let FlowEdge { to, cost, .. } = graph.flow_edge(id);
                if length + cost + graph.min_steps_to_end[to as usize] > graph.max_length {
                    continue;
                }
                if graph.items[id].iter().any(|&item| !covered[item as usize]) {
                    target_edge = Some(id);
                    if self.rng.next_f64() >= skip_probability {
                        break 'search;
                    }
                }
                if self.visits[to as usize].0 != self.search_count
                    && (to != 0 || graph.max_length == NO_LENGTH_LIMIT)
                {
                    self.visits[to as usize] = (self.search_count, id);
                    match cost {
                        0 => queue.push_front((to, length)),
                        _ => queue.push_back((to, length + cost)),
                    }
                }
            }
        }
        let previous_edge = |&edge_index: &u32| {
            Some(graph.flow_edge(edge_index).from)
                .filter(|&from| from != root)
                .map(|from| self.visits[from as usize].1)
        };
        let mut path: Walk = std::iter::successors(Some(target_edge?), previous_edge).collect();
        path.reverse();
        Some(path)
    }

    /// Returns the outgoing edges of `node`, starting at a random one.
    fn rotate_outgoing_edges(&mut self, node: u32) -> impl Iterator<Item = u32> + use<'a> {
        let outgoing = &self.graph.outgoing_edges[node];
        let (before, after) = outgoing.split_at(self.rng.sample_index(outgoing.len()));
        after.iter().chain(before).copied()
    }
}
