//! Finds a short path from a node to a target, by best-first search.
//!
//! The search orders nodes by novelty and then by distance, so that counters and flags do not stall
//! it. A node is more *novel* the fewer visited nodes had its rarest *feature*: an active state, or
//! the value of a live variable. A transition that it has only seen disabled is *blocked*. When
//! exploration stalls, the search spends half of its work on enabling such transitions
//! (`blocked_transition.rs`).
//!
//! Repeated searches for a shrinking set of items store in each node a lower bound on its distance
//! to an item, as in Adaptive A* (Koenig and Likhachev). They therefore skip covered subgraphs.

mod blocked_transition;
mod exact_search;
mod input_search;

use super::branch_distance::BranchDistance;
use super::random_walk::WalkGoal;
use super::state_space::{EdgeId, EdgeLabel, NodeId, StateSpace};
use crate::coverage::CoverageItem;
use crate::explore::STEP_COST;
use crate::graph::UNREACHABLE;
use crate::ir::{TransitionId, Value};
use crate::random::SeededRng;
use blocked_transition::{BlockedTransition, TransitionKey};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::BuildHasher;

/// A state space, with the heuristics that earlier searches in it have learned.
pub struct PathFinder<'g> {
    pub state_space: StateSpace<'g>,
    pub rng: SeededRng,
    branch_distances: FxHashMap<TransitionId, BranchDistance>,
    /// The work that failed searches have spent on each blocked transition.
    failed_work: FxHashMap<TransitionKey, u64>,
    node_states: Vec<NodeSearchState>,
    search_count: u32,
    /// The budget of the random walks after a failed search for `End`, unless a quarter of that
    /// search's work is larger. See `BestFirstSearch::walk_to_end`.
    shared_walk_budget: u64,
    /// The work of failed exact searches, which `StateSpace::work` omits.
    failed_exact_work: u64,
}

#[derive(Clone, Copy)]
pub enum SearchTarget<'a> {
    End,
    /// An edge that covers an item that the predicate accepts. An edge that ends the test or a
    /// region is used only as a fallback.
    Items(&'a dyn Fn(CoverageItem) -> bool),
    /// Like `Items`, but the accepted set only shrinks between calls of
    /// [`PathFinder::clear_learned_heuristic`], so the search can reuse learned distances.
    RemainingItems(&'a dyn Fn(CoverageItem) -> bool),
}

#[derive(Clone, Copy, Default)]
struct NodeSearchState {
    /// The search that set `depth`, `parent_edge` and `is_visited`.
    search_id: u32,
    depth: u32,
    parent_edge: Option<EdgeId>,
    is_visited: bool,
    /// A lower bound, over the known edges, on the steps to a [`SearchTarget::RemainingItems`].
    /// It persists across searches.
    learned_heuristic: u32,
}

struct BestFirstSearch<'a, 'g> {
    pub path_finder: &'a mut PathFinder<'g>,
    pub target: SearchTarget<'a>,
    pub root: NodeId,
    /// The number of steps that the test may still take.
    pub remaining_steps: u32,
    /// The value of `StateSpace::work` at which the search stops.
    pub work_limit: u64,
    pub visited: Vec<NodeId>,
    pub blocked_transitions: IndexMap<TransitionKey, BlockedTransition, FxBuildHasher>,
    queue: BinaryHeap<Reverse<QueueEntry>>,
    /// The number of visited nodes that had each feature.
    feature_counts: FxHashMap<u64, u32>,
    fallback_edge: Option<EdgeId>,
    /// A lower bound on the length of a path to the target along known edges.
    distance_lower_bound: u32,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct QueueEntry {
    novelty_rank: u32,
    estimated_length: u32,
    heuristic: u32,
    node: NodeId,
}

/// `Err` holds an edge that meets the target, so that `?` ends the search on success.
type SearchFlow<T = ()> = Result<T, EdgeId>;

/// The `remaining_steps` of a search without a length limit. It excludes only the nodes from which
/// `End` is unreachable.
const UNLIMITED_STEPS: u32 = UNREACHABLE - 1;

/// The minimum work of one slice of exploration, or of one attempt on a blocked transition.
const MIN_SLICE_WORK: u64 = 100 * STEP_COST;

impl<'g> PathFinder<'g> {
    pub fn new(space: StateSpace<'g>, rng: SeededRng) -> PathFinder<'g> {
        PathFinder {
            shared_walk_budget: space.context.work_budget(),
            failed_exact_work: 0,
            state_space: space,
            rng,
            branch_distances: FxHashMap::default(),
            failed_work: FxHashMap::default(),
            node_states: Vec::new(),
            search_count: 0,
        }
    }

    /// Returns a generator that depends on the seed and the work so far, without advancing `rng`.
    fn fork_rng(&self) -> SeededRng {
        SeededRng::new(self.rng.clone().next_u64(), self.state_space.work)
    }

    /// Returns a path of at most `remaining_steps` from `root` that meets `goal`, found by random
    /// walks within `budget`.
    pub fn find_walk(
        &mut self,
        root: NodeId,
        goal: WalkGoal,
        remaining_steps: u32,
        budget: u64,
    ) -> Option<Vec<EdgeId>> {
        let mut rng = self.fork_rng();
        self.state_space.find_walk(root, goal, remaining_steps, budget, &mut rng)
    }

    pub fn clear_learned_heuristic(&mut self) {
        self.node_states.clear();
    }

    /// Returns a path from `root` to `target` that, by the known lower bounds, lets the test end
    /// within `remaining_steps`. The search may exceed `budget` while a branch distance keeps
    /// falling. If it finds no path to `End` and has not proved that there is none, random walks
    /// follow.
    pub fn find_path(
        &mut self,
        root: NodeId,
        target: SearchTarget,
        remaining_steps: u32,
        budget: u64,
    ) -> Option<Vec<EdgeId>> {
        if matches!(target, SearchTarget::End) && self.state_space.node(root).min_steps_to_end == 0
        {
            return Some(Vec::new());
        }
        self.search_count += 1;
        let work_at_start = self.state_space.work;
        let mut search = BestFirstSearch {
            work_limit: self.state_space.work + budget,
            path_finder: self,
            target,
            root,
            remaining_steps: remaining_steps.min(UNLIMITED_STEPS),
            visited: Vec::new(),
            blocked_transitions: IndexMap::default(),
            queue: BinaryHeap::new(),
            feature_counts: FxHashMap::default(),
            fallback_edge: None,
            distance_lower_bound: 0,
        };
        search.relax_node(root, 0, None);
        let last_edge = search.run().err().or(search.fallback_edge);
        search.update_learned_heuristic();
        let Some(edge) = last_edge else {
            let walk = search.walk_to_end(work_at_start, budget);
            if walk.is_none() {
                search.record_failure();
            }
            return walk;
        };
        let mut path = search.reconstruct_path(search.path_finder.state_space.edge(edge).from);
        path.push(edge);
        Some(path)
    }
}

impl BestFirstSearch<'_, '_> {
    fn run(&mut self) -> SearchFlow {
        let (mut slice_work, mut recorded_count) = (MIN_SLICE_WORK, 0);
        while self.has_budget() {
            self.explore(slice_work)?;
            if !self.may_be_blocked() {
                break;
            }
            recorded_count = self.record_enabled_transitions(recorded_count);
            slice_work = match self.try_enable_transition()? {
                Some(spent_work) => spent_work.max(MIN_SLICE_WORK),
                None if self.is_exhausted() => break,
                None => 2 * slice_work,
            };
        }
        Ok(())
    }

    /// Tries random walks after a failed search for `End` that began at `work_at_start`. Each
    /// failure reduces the shared budget to a quarter, because one suite can have thousands of such
    /// searches.
    fn walk_to_end(&mut self, work_at_start: u64, search_budget: u64) -> Option<Vec<EdgeId>> {
        let is_proof = self.is_exhausted() && !self.path_finder.state_space.is_sampled();
        if is_proof || !matches!(self.target, SearchTarget::End) {
            return None;
        }
        let path_finder = &mut *self.path_finder;
        let budget = path_finder
            .shared_walk_budget
            .min(search_budget)
            .max((path_finder.state_space.work - work_at_start) / 4);
        let walk = path_finder.find_walk(self.root, WalkGoal::End, self.remaining_steps, budget);
        path_finder.shared_walk_budget /= if walk.is_some() { 1 } else { 4 };
        walk
    }

    pub fn has_budget(&self) -> bool {
        self.path_finder.state_space.work < self.work_limit
    }

    /// Returns `true` if the search has visited every node that known edges lead to.
    pub fn is_exhausted(&self) -> bool {
        self.queue.is_empty()
    }

    fn may_be_blocked(&self) -> bool {
        let space = &self.path_finder.state_space;
        self.has_budget() && (!self.is_exhausted() || space.is_sampled())
    }

    fn explore(&mut self, slice_work: u64) -> SearchFlow {
        let slice_end = self.path_finder.state_space.work + slice_work;
        while let Some(Reverse(next)) = self.queue.peek() {
            if !self.has_budget()
                || next.novelty_rank > 0 && self.path_finder.state_space.work > slice_end
            {
                break;
            }
            let Some(Reverse(entry)) = self.queue.pop() else {
                break;
            };
            if self.node_state(entry.node).is_visited {
                continue;
            }
            if entry.novelty_rank == 0 && self.fallback_edge.is_none() {
                self.distance_lower_bound = entry.estimated_length;
            }
            match self.compute_novelty_rank(entry.node) {
                rank if rank > entry.novelty_rank => {
                    self.queue.push(Reverse(QueueEntry { novelty_rank: rank, ..entry }))
                }
                _ => self.visit(entry.node)?,
            }
        }
        Ok(())
    }

    /// Returns 0 for a node that is already expanded, or has a state feature that fewer than two
    /// visited nodes had. Otherwise the rank grows with the number of occurrences of the node's
    /// rarest feature.
    fn compute_novelty_rank(&mut self, node: NodeId) -> u32 {
        if self.path_finder.state_space.node(node).is_expanded {
            return 0;
        }
        let feature_count =
            |search: &Self, feature| search.feature_counts.get(&feature).copied().unwrap_or(0);
        let state_counts = state_features(&self.path_finder.state_space, node)
            .map(|feature| feature_count(self, feature));
        let min_count = state_counts.min().unwrap_or(0);
        if min_count < 2 {
            return 0;
        }
        let features =
            compute_value_features(&mut self.path_finder.state_space, node, quantize_value)
                .into_iter();
        let min_count =
            features.map(|feature| feature_count(self, feature)).fold(min_count, u32::min);
        1 + (min_count + 1).ilog2()
    }

    /// Expands `node` and follows its edges. Returns the edge that covers the most target items as
    /// `Err`, and breaks ties at random.
    pub fn visit(&mut self, node: NodeId) -> SearchFlow {
        if std::mem::replace(&mut self.path_finder.node_states[node as usize].is_visited, true) {
            return Ok(());
        }
        self.visited.push(node);
        let space = &mut self.path_finder.state_space;
        space.work += 3;
        let mut node_features: Vec<u64> = state_features(space, node).collect();
        if !space.node(node).is_expanded {
            node_features.extend(compute_value_features(space, node, quantize_value));
            space.expand(node);
        }
        node_features
            .into_iter()
            .for_each(|feature| *self.feature_counts.entry(feature).or_default() += 1);
        let (mut best, mut tie_count) = (None, 0);
        for index in 0..self.path_finder.state_space.node(node).edges.len() {
            let edge = self.path_finder.state_space.node(node).edges[index];
            let score = self.follow_edge(edge);
            match score.cmp(&best.map_or(1, |(score, _)| score)) {
                std::cmp::Ordering::Less => continue,
                std::cmp::Ordering::Equal => tie_count += 1,
                std::cmp::Ordering::Greater => tie_count = 1,
            }
            if self.path_finder.rng.sample_index(tie_count) == 0 {
                best = Some((score, edge));
            }
        }
        best.map_or(Ok(()), |(_, edge)| Err(edge))
    }

    /// Relaxes edge `id`, whose source must be reached. Returns the number of targets that it
    /// meets, or 0 if it exceeds `remaining_steps` or may only be used as the fallback.
    pub fn follow_edge(&mut self, id: EdgeId) -> usize {
        self.path_finder.state_space.work += 1;
        let space = &self.path_finder.state_space;
        let (edge, model) = (space.edge(id), space.model());
        let (to, label) = (edge.to, edge.label);
        let depth =
            self.node_state(edge.from).depth + u32::from(matches!(label, EdgeLabel::Step(_)));
        if depth.saturating_add(space.node(to).min_steps_to_end) > self.remaining_steps {
            return 0;
        }
        let mut score = match self.target {
            SearchTarget::End => usize::from(space.node(to).min_steps_to_end == 0),
            SearchTarget::Items(is_target) | SearchTarget::RemainingItems(is_target) => {
                space.items(id).iter().filter(|&&item| is_target(item)).count()
            }
        };
        if let (
            SearchTarget::Items(_) | SearchTarget::RemainingItems(_),
            EdgeLabel::Step(transition),
            1..,
        ) = (self.target, label, score)
            && model.is_final(model[transition].target)
        {
            self.fallback_edge.get_or_insert(id);
            self.work_limit = self
                .work_limit
                .min(space.work + (10 * MIN_SLICE_WORK).max(200 * space.context.step_work()));
            score = 0;
        }
        self.relax_node(to, depth, Some(id));
        score
    }

    fn relax_node(&mut self, node: NodeId, depth: u32, parent_edge: Option<EdgeId>) {
        let PathFinder { state_space: space, node_states, search_count: search_id, .. } =
            &mut *self.path_finder;
        node_states.resize(space.nodes.len(), NodeSearchState::default());
        // A new node inherits its parent's heuristic. With 0, every search would prefer unexplored
        // nodes.
        let inherited = parent_edge.map_or(0, |parent_edge| {
            let parent = node_states[space.edge(parent_edge).from as usize].learned_heuristic;
            parent.saturating_sub(space.node(node).is_expanded.into())
        });
        let node_state = &mut node_states[node as usize];
        if node_state.search_id == *search_id && node_state.depth <= depth {
            return;
        }
        // Under a length limit, a shorter path can allow edges that the longer one excluded.
        let is_visited = node_state.search_id == *search_id
            && node_state.is_visited
            && self.remaining_steps == UNLIMITED_STEPS;
        *node_state = NodeSearchState {
            search_id: *search_id,
            depth,
            parent_edge,
            is_visited,
            learned_heuristic: node_state.learned_heuristic.max(inherited),
        };
        let heuristic = match self.target {
            SearchTarget::End => space
                .node(node)
                .min_steps_to_end
                .saturating_add(space.node(node).pending_region_steps),
            SearchTarget::Items(_) => 0,
            SearchTarget::RemainingItems(_) => node_state.learned_heuristic,
        };
        let estimated_length = depth.saturating_add(heuristic);
        self.queue.push(Reverse(QueueEntry { novelty_rank: 0, estimated_length, heuristic, node }));
    }

    fn node_state(&self, node: NodeId) -> NodeSearchState {
        self.path_finder.node_states[node as usize]
    }

    /// The number of steps from the root to `node`. `None` if this search has not reached it.
    pub fn depth(&self, node: NodeId) -> Option<u32> {
        let node_state = self.path_finder.node_states.get(node as usize)?;
        (node_state.search_id == self.path_finder.search_count).then_some(node_state.depth)
    }

    /// The edges from the root to a reached `node`, in reverse order.
    pub fn predecessor_edges(&self, node: NodeId) -> impl Iterator<Item = EdgeId> {
        let previous_edge = |&edge: &EdgeId| {
            self.node_state(self.path_finder.state_space.edge(edge).from).parent_edge
        };
        std::iter::successors(self.node_state(node).parent_edge, previous_edge)
    }

    fn reconstruct_path(&self, node: NodeId) -> Vec<EdgeId> {
        let mut path: Vec<EdgeId> = self.predecessor_edges(node).collect();
        path.reverse();
        path
    }

    fn update_learned_heuristic(&mut self) {
        // Under a length limit, an item that is unreachable from this root may be near for another
        // test.
        if matches!(self.target, SearchTarget::RemainingItems(_))
            && self.remaining_steps == UNLIMITED_STEPS
        {
            for &node in &self.visited {
                let node_state = &mut self.path_finder.node_states[node as usize];
                node_state.learned_heuristic = node_state
                    .learned_heuristic
                    .max(self.distance_lower_bound.saturating_sub(node_state.depth));
            }
        }
    }

    /// Adds the work spent on each blocked transition to `failed_work`. After a search for `End`,
    /// also raises `min_steps_to_end` of the root and, if the search is exhausted, of every visited
    /// node.
    fn record_failure(&mut self) {
        for (key, blocked) in &self.blocked_transitions {
            *self.path_finder.failed_work.entry(*key).or_default() += blocked.spent_work;
        }
        if let SearchTarget::End = self.target {
            let failed_nodes = if self.is_exhausted() { &self.visited[..] } else { &[] };
            for &node in failed_nodes.iter().chain([&self.root]) {
                let lower_bound = if self.remaining_steps == UNLIMITED_STEPS {
                    UNREACHABLE
                } else {
                    self.remaining_steps + 1 - self.node_state(node).depth.min(self.remaining_steps)
                };
                let min_steps =
                    &mut self.path_finder.state_space.nodes[node as usize].min_steps_to_end;
                *min_steps = lower_bound.max(*min_steps);
            }
        }
    }
}

/// Returns a hash of each active state of `node`, combined with the transition that led to it if
/// pairs are tracked.
fn state_features<'a>(space: &'a StateSpace, node: NodeId) -> impl Iterator<Item = u64> + 'a {
    let last_transition =
        move |state| space.node(node).last_transitions.get(space.model().region_of(state).index());
    space.states(node).map(move |state| FxBuildHasher.hash_one((state, last_transition(state))))
}

/// Restores the machine to `node`. Returns, for each active state and each variable that is live in
/// it, a hash of the state, the variable and the `abstract_value` of its value.
fn compute_value_features(
    space: &mut StateSpace,
    node: NodeId,
    abstract_value: fn(&Value) -> u64,
) -> Vec<u64> {
    space.restore_node(node);
    let mut features = Vec::new();
    for state in space.machine.states() {
        let live = space.relevance.live_at(state).iter();
        features.extend(live.map(|&slot| {
            FxBuildHasher.hash_one((state, slot, abstract_value(&space.machine.read_slot(slot))))
        }));
    }
    space.work += 2 + features.len() as u64 / 4;
    features
}

/// Maps large numbers and collections to their order of magnitude, so that a counter soon stops
/// being novel.
fn quantize_value(value: &Value) -> u64 {
    let quantize = |number: u64| {
        if number < 16 { number } else { 16 + u64::from(number.ilog2()) }
    };
    match value {
        Value::Int(integer) | Value::Duration(integer) => {
            2 * quantize(integer.unsigned_abs()) + u64::from(*integer < 0)
        }
        Value::Float(number) => number.to_bits() >> 52,
        Value::List(items) => quantize(items.len() as u64),
        Value::Map(map) => quantize(map.len() as u64),
        Value::String(text) if text.len() > 16 => quantize(text.len() as u64),
        Value::Tuple(fields) => {
            FxBuildHasher.hash_one(fields.iter().map(quantize_value).collect::<Vec<_>>())
        }
        other => FxBuildHasher.hash_one(other),
    }
}
