//! Finds a test that kills a mutant, or proves that there is none, by breadth-first search over the
//! product of the exchange graph and the mutant's state sets.
//!
//! Nodes at which the mutant's state set equals the model's are queued separately from those at
//! which it has *diverged*, and the two queues get equal work. So the search reaches the mutated
//! site on long paths too, even if the divergences on short paths never affect a reply.

use super::exchange_graph::{EdgeId, ExchangeGraph, NodeId, ORIGIN};
use super::mutant::{MutantId, MutantStatus};
use super::score::Scorer;
use super::system::{Reply, StateSet};
use rustc_hash::FxHashSet;
use std::collections::VecDeque;
use std::rc::Rc;

/// The work that a search for one mutant may spend in each round. The last round is only for an
/// exhaustive graph, in which it can end in a proof.
const ROUND_BUDGETS: [u64; 4] = [300, 3_000, 20_000, 400_000];

/// The number of edges that cost one unit of work if the mutant need not be run on them.
const EDGES_PER_WORK: u64 = 32;

pub(crate) enum SearchResult {
    /// The last exchange of this path kills the mutant, and the test can end after it.
    Killed(Vec<EdgeId>),
    /// No test kills the mutant. The status is `Equivalent` or `Nondeterministic`.
    Unkillable(MutantStatus),
    NotFound,
}

/// A search that continues the current test of a [`Scorer`].
pub(crate) struct KillSearch {
    pub mutant: MutantId,
    pub start: NodeId,
    /// The limit on the steps from `start` to `End`.
    pub max_length: usize,
    pub budget: u64,
}

struct ProductNode {
    node: NodeId,
    mutant_states: StateSet,
    /// The index of the predecessor, and the edge from it.
    parent: Option<(usize, EdgeId)>,
    step_count: usize,
}

impl KillSearch {
    /// Searches for a path from `start` that kills `mutant`. `scorer` must have run the exchanges
    /// that lead to `start`, unless that is the origin.
    pub fn run(&self, graph: &mut ExchangeGraph, scorer: &Scorer) -> SearchResult {
        let mutant_states = match scorer.diverged.get(&self.mutant).filter(|_| self.start != ORIGIN)
        {
            Some(None) => return SearchResult::NotFound,
            Some(Some(states)) => states.clone(),
            None => graph.nodes[self.start].model_states.clone(),
        };
        let site = scorer.mutants.mutants()[self.mutant].site;
        let mut visited = FxHashSet::from_iter([(self.start, mutant_states.digest)]);
        let mut nodes =
            vec![ProductNode { node: self.start, mutant_states, parent: None, step_count: 0 }];
        // Both arrays are indexed by whether the mutant has diverged.
        let (mut queues, mut queue_work) = ([VecDeque::from([0]), VecDeque::new()], [0, 0]);
        let (mut is_exhaustive, mut has_failing_run) = (graph.is_exhaustive, false);
        while let Some(queue) =
            (0..2).filter(|&queue| !queues[queue].is_empty()).min_by_key(|&queue| queue_work[queue])
            && let Some(index) = queues[queue].pop_front()
        {
            if queue_work[0] + queue_work[1] > self.budget * EDGES_PER_WORK {
                return SearchResult::NotFound;
            }
            let (work_before, node, states) =
                (graph.work(), nodes[index].node, nodes[index].mutant_states.clone());
            let is_diverged = states.digest != graph.nodes[node].model_states.digest;
            if is_diverged || self.start != ORIGIN {
                graph.expand_node(node);
            }
            let (edges, mut previous) = (graph.nodes[node].edges.clone(), None);
            for &edge in &edges {
                let (to, exchange) = (graph.edges[edge].to, &graph.edges[edge].exchange);
                let step_count = nodes[index].step_count + graph.edges[edge].steps.len();
                let reply = if !is_diverged
                    && graph.edges[edge].reached_sites.binary_search(&site).is_err()
                {
                    Reply::Correct(graph.nodes[to].model_states.clone())
                } else if let Some((_, reply)) =
                    previous.take().filter(|(other, _)| Rc::ptr_eq(other, exchange))
                {
                    reply
                } else {
                    let reply = graph.system.run_mutant(self.mutant, &states, exchange);
                    has_failing_run |=
                        graph.system.has_failing_run && !matches!(reply, Reply::Wrong);
                    previous = Some((exchange.clone(), reply.clone()));
                    reply
                };
                match reply {
                    _ if step_count > self.max_length => is_exhaustive = false,
                    Reply::Unknown => is_exhaustive = false,
                    Reply::Wrong => match graph.find_ending_length(to) {
                        Some(length) if step_count + length <= self.max_length => {
                            return SearchResult::Killed(list_path(&nodes, index, edge));
                        }
                        length => is_exhaustive &= length.is_none(),
                    },
                    Reply::Correct(mutant_states) => {
                        if !graph.nodes[to].has_ended && visited.insert((to, mutant_states.digest))
                        {
                            let is_diverged =
                                mutant_states.digest != graph.nodes[to].model_states.digest;
                            queues[usize::from(is_diverged)].push_back(nodes.len());
                            nodes.push(ProductNode {
                                node: to,
                                mutant_states,
                                parent: Some((index, edge)),
                                step_count,
                            });
                        }
                    }
                }
            }
            queue_work[queue] += (graph.work() - work_before) * EDGES_PER_WORK + edges.len() as u64;
            graph.add_work(edges.len() as u64 / EDGES_PER_WORK);
        }
        match (is_exhaustive, has_failing_run) {
            (false, _) => SearchResult::NotFound,
            (true, false) => SearchResult::Unkillable(MutantStatus::Equivalent),
            (true, true) => SearchResult::Unkillable(MutantStatus::Nondeterministic),
        }
    }
}

fn list_path(nodes: &[ProductNode], last_node: usize, last_edge: EdgeId) -> Vec<EdgeId> {
    let ancestors =
        std::iter::successors(Some((last_node, last_edge)), |&(index, _)| nodes[index].parent);
    let mut path: Vec<EdgeId> = ancestors.map(|(_, edge)| edge).collect();
    path.reverse();
    path
}

/// Searches for a test for each undecided mutant of `scorer`, in rounds of growing budgets, until
/// `total_budget` is spent. Updates the statuses, and returns the path of each killable mutant.
pub(crate) fn search_from_origin(
    graph: &mut ExchangeGraph,
    scorer: &mut Scorer,
    max_length: usize,
    total_budget: u64,
) -> Vec<(MutantId, Vec<EdgeId>)> {
    let (work_limit, mut paths) = (graph.work() + total_budget, Vec::new());
    let round_count = ROUND_BUDGETS.len() - usize::from(!graph.is_exhaustive);
    for &budget in &ROUND_BUDGETS[..round_count] {
        for mutant in 0..scorer.statuses.len() {
            if scorer.statuses[mutant] != MutantStatus::Undecided || graph.work() > work_limit {
                continue;
            }
            match (KillSearch { mutant, start: ORIGIN, max_length, budget }).run(graph, scorer) {
                SearchResult::Killed(path) => {
                    scorer.statuses[mutant] = MutantStatus::Killable;
                    paths.push((mutant, path));
                }
                SearchResult::Unkillable(status) => scorer.statuses[mutant] = status,
                SearchResult::NotFound => {}
            }
        }
    }
    paths
}

impl ExchangeGraph<'_> {
    /// Returns the `Killable` mutants that have diverged in the current test of `scorer`, followed
    /// by those whose sites are reached by about the first `max_edge_count` edges of a
    /// breadth-first search from `start`, nearest first. A mutant may occur in both groups.
    pub fn list_nearby_survivors(
        &mut self,
        start: NodeId,
        scorer: &Scorer,
        max_edge_count: usize,
    ) -> Vec<MutantId> {
        let mut survivors: Vec<MutantId> = scorer.diverged.keys().copied().collect();
        let (mut queue, mut edge_count) = (VecDeque::from([start]), 0);
        let (mut visited_nodes, mut visited_sites) = (FxHashSet::default(), FxHashSet::default());
        while edge_count < max_edge_count
            && let Some(node) = queue.pop_front()
        {
            self.expand_node(node);
            for edge in self.nodes[node].edges.iter().map(|&edge| &self.edges[edge]) {
                let new_sites =
                    edge.reached_sites.iter().filter(|&&site| visited_sites.insert(site));
                survivors.extend(
                    new_sites.flat_map(|&site| scorer.mutants.schema.site_mutants[site].clone()),
                );
                queue.extend(visited_nodes.insert(edge.to).then_some(edge.to));
                edge_count += 1;
            }
        }
        self.add_work((edge_count + survivors.len()) as u64 / EDGES_PER_WORK);
        survivors.retain(|&id| scorer.statuses[id] == MutantStatus::Killable);
        survivors
    }
}
