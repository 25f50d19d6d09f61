//! Enables a transition that a search has only seen disabled. It varies the inputs of the path to
//! the transition, by local search and then exactly, and runs a best-first width search for steps
//! that reduce its branch distance. A *width search* prefers a node with a feature (a state or a
//! variable's value) that no earlier node at the same branch distance had.

use super::exact_search::{self, BlockedPath};
use super::input_search::{self, InputSearchResult};
use super::{
    BestFirstSearch, MIN_SLICE_WORK, SearchFlow, SearchTarget, compute_value_features,
    state_features,
};
use crate::coverage::CoverageItem;
use crate::explore::{STEP_COST, run_metered};
use crate::ir::{ChoiceSource, TransitionId};
use crate::search::branch_distance::{BranchDistance, Norm};
use crate::search::state_space::{EdgeId, NodeId, StateSpace};
use rustc_hash::{FxBuildHasher, FxHashSet};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::BuildHasher;

/// The preceding transition, if pairs are tracked, and the transition itself.
pub(super) type TransitionKey = (Option<TransitionId>, TransitionId);

#[derive(Default)]
pub(super) struct BlockedTransition {
    was_enabled: bool,
    /// The nodes at which the transition was disabled.
    disabled_nodes: Vec<NodeId>,
    /// The minimum branch distance and its node, among the first `measured_count` of
    /// `disabled_nodes`.
    nearest: Option<(f64, NodeId)>,
    measured_count: usize,
    attempt_count: u32,
    /// Whether the latest width search started from the root alone.
    restarted_from_root: bool,
    /// The number of attempts in which no input on the path changed the branch distance.
    no_effect_count: u32,
    pub spent_work: u64,
}

/// The maximum work of a width search that exceeds its budget while the branch distance keeps
/// falling.
const MAX_EXTRA_WORK: u64 = 1_200_000 * STEP_COST;

/// The minimum budget of an exact search, and the number of random paths that it tries.
const MIN_EXACT_SEARCH_WORK: u64 = 2_000 * STEP_COST;
const EXACT_SEARCH_PATH_COUNT: usize = 12;

/// Failed exact searches may together spend the work of all other searches plus one
/// `SearchContext::work_budget`, divided by this ratio.
const EXACT_SEARCH_WORK_RATIO: u64 = 10;

/// The work on a blocked transition after which it is solved exactly, even if no input was observed
/// to change its branch distance.
const STALLED_WORK: u64 = 10_000 * STEP_COST;

/// The sort key, depth and id of a queued node. Distances are nonnegative, so their bit patterns
/// have the same order as their values.
type RankedNode = Reverse<((u64, u64), u32, NodeId)>;

/// The state of [`BestFirstSearch::run_width_search`], which alternates between two queues.
#[derive(Default)]
struct WidthSearch {
    /// One queue is ordered by novelty and then distance, the other by distance and then novelty.
    /// With either alone, a counter can make the search run forever.
    queues: [BinaryHeap<RankedNode>; 2],
    queued: FxHashSet<NodeId>,
    visited: FxHashSet<NodeId>,
    /// The `(distance, feature)` pairs that have occurred.
    seen_features: FxHashSet<(u64, u64)>,
    min_distance: f64,
    norm: Norm,
}

impl BestFirstSearch<'_, '_> {
    /// Records which transitions are enabled at `visited[first_index..]`. Returns the `first_index`
    /// for the next call.
    pub(super) fn record_enabled_transitions(&mut self, first_index: usize) -> usize {
        let space = &mut self.path_finder.state_space;
        let (model, feasibility) = (space.model(), space.context.static_feasibility());
        for &node in &self.visited[first_index..] {
            let fired: FxHashSet<TransitionId> = space
                .node(node)
                .edges
                .iter()
                .flat_map(|&edge| edge_transitions(space, edge))
                .collect();
            let outgoing = space.states(node).flat_map(|state| model.outgoing_transitions(state));
            let mut transition_count = 0;
            for transition in
                outgoing.filter(|&transition| !feasibility.is_never_enabled(transition))
            {
                let blocked = self
                    .blocked_transitions
                    .entry(transition_key_at(space, node, transition))
                    .or_default();
                blocked.was_enabled |= fired.contains(&transition);
                blocked.disabled_nodes.extend((!blocked.was_enabled).then_some(node));
                transition_count += 1;
            }
            space.work += transition_count;
        }
        self.visited.len()
    }

    /// Spends one slice of work on the blocked transition that has received the least work,
    /// preferring a target transition. Returns the work spent, or `None` if no blocked transition
    /// is left to try.
    pub(super) fn try_enable_transition(&mut self) -> SearchFlow<Option<u64>> {
        let (work_at_start, is_exhausted) =
            (self.path_finder.state_space.work, self.is_exhausted());
        self.path_finder.state_space.work += self.blocked_transitions.len() as u64 / 4;
        let candidates = self.blocked_transitions.iter().filter(|(_, blocked)| {
            !(blocked.was_enabled || is_exhausted && blocked.no_effect_count > 2)
        });
        let priority = |&(key, blocked): &(&TransitionKey, &BlockedTransition)| {
            let total_work = MIN_SLICE_WORK
                + blocked.spent_work
                + self.path_finder.failed_work.get(key).unwrap_or(&0);
            total_work * if self.is_target(*key) { 1 } else { 4 }
        };
        let Some((&key, blocked)) = candidates.min_by_key(priority) else {
            return Ok(None);
        };
        let slice_work = blocked.spent_work.max(MIN_SLICE_WORK);
        let nearest = self.find_nearest_disabled_node(key);
        self.vary_inputs(key, nearest, slice_work)?;
        if !is_exhausted && !self.blocked_transitions[&key].was_enabled {
            // Every second search omits `nearest`: if a value at that node is already past the one
            // that the guard needs, its successors would starve those of the root.
            let blocked = &mut self.blocked_transitions[&key];
            blocked.restarted_from_root ^= true;
            let start = if blocked.restarted_from_root { self.root } else { nearest };
            self.run_width_search(key, start, Norm::Sum, slice_work)?;
            let branch_distance = self.path_finder.branch_distances.get(&key.1);
            if branch_distance.is_some_and(|distance| distance.measures_missing_items)
                && !self.blocked_transitions[&key].was_enabled
                && (self.has_budget() || slice_work == MIN_SLICE_WORK)
            {
                self.run_width_search(key, self.root, Norm::MissingItems, slice_work)?;
            }
        }
        let spent_work = self.path_finder.state_space.work - work_at_start + 1;
        self.blocked_transitions[&key].spent_work += spent_work;
        Ok(Some(spent_work))
    }

    fn is_target(&self, (previous, transition): TransitionKey) -> bool {
        let model = self.path_finder.state_space.model();
        let target = model[transition].target;
        match self.target {
            SearchTarget::End => model.is_final(target),
            SearchTarget::Items(is_target) | SearchTarget::RemainingItems(is_target) => {
                let requirements =
                    model[transition].covers().iter().map(|&id| CoverageItem::Requirement(id));
                [CoverageItem::Transition(transition), CoverageItem::State(target)]
                    .into_iter()
                    .chain(
                        requirements.chain(
                            previous.map(|previous| CoverageItem::Pair(previous, transition)),
                        ),
                    )
                    .any(is_target)
            }
        }
    }

    fn find_nearest_disabled_node(&mut self, key: TransitionKey) -> NodeId {
        let BlockedTransition { mut nearest, measured_count, .. } = self.blocked_transitions[&key];
        for index in measured_count..self.blocked_transitions[&key].disabled_nodes.len() {
            let node = self.blocked_transitions[&key].disabled_nodes[index];
            let distance = self.compute_branch_distance(key.1, node, Norm::Sum);
            if nearest.is_none_or(|(min_distance, _)| distance < min_distance) {
                nearest = Some((distance, node));
            }
        }
        let blocked = &mut self.blocked_transitions[&key];
        (blocked.nearest, blocked.measured_count) = (nearest, blocked.disabled_nodes.len());
        nearest.map_or(self.root, |(_, node)| node)
    }

    fn compute_branch_distance(
        &mut self,
        transition: TransitionId,
        node: NodeId,
        norm: Norm,
    ) -> f64 {
        let (space, branch_distances) =
            (&mut self.path_finder.state_space, &mut self.path_finder.branch_distances);
        let model = space.model();
        space.work += STEP_COST / 4 + model.variables.len() as u64 / 8;
        let Some(configuration) = &space.nodes[node as usize].configuration else {
            return f64::MAX;
        };
        let branch_distance = branch_distances.entry(transition).or_insert_with(|| {
            BranchDistance::new(model, space.context.accumulators(), transition)
        });
        let leaves_and_state = matches!(model[model[transition].choice].source, ChoiceSource::State(from) if model[from].and_state.is_some());
        let pending_steps =
            if leaves_and_state { space.node(node).pending_region_steps } else { 0 };
        let distance = run_metered(&mut space.work, branch_distance, |branch_distance| {
            branch_distance.measure(model, configuration, &[], norm)
        });
        distance + f64::from(pending_steps)
    }

    /// Tries other input values on the paths to nodes at which the transition of `key` is disabled.
    fn vary_inputs(&mut self, key: TransitionKey, nearest: NodeId, slice_work: u64) -> SearchFlow {
        let budget = (16 * slice_work)
            .min(self.work_limit.saturating_sub(self.path_finder.state_space.work));
        let solution = match self.search_inputs_locally(key, nearest, budget) {
            InputSearchResult::Solved(edges) => Some(edges),
            InputSearchResult::Unsolved => self.solve_inputs_exactly(key, nearest, budget / 4),
            InputSearchResult::NoEffect => {
                let blocked = &mut self.blocked_transitions[&key];
                blocked.no_effect_count += 1;
                // Other steps are probably needed, and the width search finds a shorter path to
                // them.
                let work =
                    blocked.spent_work + self.path_finder.failed_work.get(&key).unwrap_or(&0);
                let has_stalled = self.is_exhausted() || work > STALLED_WORK;
                has_stalled.then(|| self.solve_inputs_exactly(key, nearest, budget / 4)).flatten()
            }
        };
        self.blocked_transitions[&key].was_enabled |= solution.is_some();
        for edge in solution.into_iter().flatten() {
            if self.depth(self.path_finder.state_space.edge(edge).from).is_some()
                && self.follow_edge(edge) > 0
            {
                return Err(edge);
            }
        }
        Ok(())
    }

    /// Runs the local search on the path to `nearest` or, every second time, to a random node at
    /// which the transition of `key` is disabled.
    fn search_inputs_locally(
        &mut self,
        key: TransitionKey,
        nearest: NodeId,
        budget: u64,
    ) -> InputSearchResult {
        if !self.path_finder.state_space.is_sampled() {
            return InputSearchResult::NoEffect;
        }
        let blocked = &mut self.blocked_transitions[&key];
        blocked.attempt_count += 1;
        let node = match blocked.attempt_count % 2 {
            1 => nearest,
            _ => {
                blocked.disabled_nodes
                    [self.path_finder.rng.sample_index(blocked.disabled_nodes.len())]
            }
        };
        let path = self.build_blocked_path(node);
        input_search::search_inputs(self.path_finder, &path.edges, node, key.1, budget)
    }

    /// Solves the paths to `nearest` and to other nodes at which the transition of `key` is
    /// disabled. Returns edges that end with that transition. The work of a failure is moved to
    /// `failed_exact_work`, so that it does not reduce the budget of other searches.
    fn solve_inputs_exactly(
        &mut self,
        key: TransitionKey,
        nearest: NodeId,
        budget: u64,
    ) -> Option<Vec<EdgeId>> {
        let mut rng = self.path_finder.fork_rng();
        let disabled_nodes = &self.blocked_transitions[&key].disabled_nodes;
        let mut nodes = vec![nearest];
        for _ in 0..EXACT_SEARCH_PATH_COUNT {
            let node = disabled_nodes[rng.sample_index(disabled_nodes.len())];
            nodes.extend((!nodes.contains(&node)).then_some(node));
        }
        let paths: Vec<_> = nodes.into_iter().map(|node| self.build_blocked_path(node)).collect();
        let path_finder = &mut *self.path_finder;
        let work_at_start = path_finder.state_space.work;
        let allowance = (work_at_start + path_finder.state_space.context.work_budget())
            / EXACT_SEARCH_WORK_RATIO;
        let budget = budget
            .max(MIN_EXACT_SEARCH_WORK)
            .min(allowance.saturating_sub(path_finder.failed_exact_work));
        let solution = exact_search::search_exactly(path_finder, &paths, key.1, rng, budget);
        if solution.is_none() {
            let work = std::mem::replace(&mut path_finder.state_space.work, work_at_start);
            path_finder.failed_exact_work += work - work_at_start;
        }
        solution
    }

    fn build_blocked_path(&self, node: NodeId) -> BlockedPath {
        let mut edges: Vec<EdgeId> =
            self.predecessor_edges(node).take(input_search::MAX_PATH_STEPS).collect();
        edges.reverse();
        BlockedPath { edges, node }
    }

    /// Searches from `start` and from the root for steps that enable the transition of `key`.
    fn run_width_search(
        &mut self,
        key: TransitionKey,
        start: NodeId,
        norm: Norm,
        slice_work: u64,
    ) -> SearchFlow {
        let mut search = WidthSearch { norm, min_distance: f64::MAX, ..WidthSearch::default() };
        for node in [start, self.root] {
            self.enqueue(&mut search, key, node);
        }
        let (work_at_start, mut queue_index) = (self.path_finder.state_space.work, 0);
        // The path to a target transition may cross the whole model before the distance falls.
        let traversal_work =
            25 * STEP_COST * self.path_finder.state_space.model().states.len() as u64;
        let slice_work = if self.is_target(key) {
            slice_work.max(traversal_work.min(self.work_limit.saturating_sub(work_at_start)))
        } else {
            slice_work
        };
        let mut checkpoint = (work_at_start, search.min_distance);
        while let Some(node) = search.pop(queue_index) {
            queue_index ^= 1;
            self.visit(node)?;
            let space = &self.path_finder.state_space;
            let edges = space.node(node).edges.clone();
            let fires_transition =
                |&edge: &EdgeId| edge_transitions(space, edge).any(|fired| fired == key.1);
            if transition_key_at(space, node, key.1) == key && edges.iter().any(fires_transition) {
                self.blocked_transitions[&key].was_enabled = true;
                break;
            }
            for edge in edges {
                self.enqueue(&mut search, key, self.path_finder.state_space.edge(edge).to);
            }
            let (work, improvement) =
                (self.path_finder.state_space.work, checkpoint.1 - search.min_distance);
            let interval_work = work - checkpoint.0;
            if interval_work > slice_work.max((checkpoint.0 - work_at_start) / 2) {
                let estimated_remaining_work =
                    interval_work as f64 * search.min_distance / improvement;
                if improvement <= 0.0
                    || (work - work_at_start) as f64 + estimated_remaining_work
                        > MAX_EXTRA_WORK as f64
                {
                    break;
                }
                self.work_limit += interval_work;
                checkpoint = (work, search.min_distance);
            }
        }
        Ok(())
    }

    fn enqueue(&mut self, search: &mut WidthSearch, key: TransitionKey, node: NodeId) {
        let Some(depth) = self.depth(node).filter(|_| search.queued.insert(node)) else {
            return;
        };
        let distance = self.compute_branch_distance(key.1, node, search.norm);
        search.min_distance = search.min_distance.min(distance);
        let (space, distance) = (&mut self.path_finder.state_space, distance.to_bits());
        let mut insert_features = |features: Vec<u64>| {
            let new_features = features
                .into_iter()
                .filter(|&feature| search.seen_features.insert((distance, feature)));
            new_features.count() > 0
        };
        let is_new_state = insert_features(state_features(space, node).collect());
        let is_new_value = insert_features(compute_value_features(space, node, |value| {
            FxBuildHasher.hash_one(value)
        }));
        let novelty = if is_new_state { 0 } else { 2 - u64::from(is_new_value) };
        search.queues[0].push(Reverse(((novelty, distance), depth, node)));
        let distance = if novelty == 2 { distance | 1 << 63 } else { distance };
        search.queues[1].push(Reverse(((distance, novelty), depth, node)));
    }
}

impl WidthSearch {
    fn pop(&mut self, queue_index: usize) -> Option<NodeId> {
        let mut nodes =
            std::iter::from_fn(|| self.queues[queue_index].pop()).map(|Reverse((_, _, node))| node);
        nodes.find(|&node| self.visited.insert(node))
    }
}

fn transition_key_at(space: &StateSpace, node: NodeId, transition: TransitionId) -> TransitionKey {
    let model = space.model();
    let region = model.region_of(model[transition].target);
    (space.node(node).last_transitions.get(region.index()).copied().flatten(), transition)
}

fn edge_transitions<'a>(
    space: &'a StateSpace,
    edge: EdgeId,
) -> impl Iterator<Item = TransitionId> + 'a {
    space.items(edge).iter().filter_map(|item| match item {
        CoverageItem::Transition(transition) => Some(*transition),
        _ => None,
    })
}
