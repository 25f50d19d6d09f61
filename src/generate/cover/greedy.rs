//! Builds a suite greedily, one test at a time. Each test goes to the nearest uncovered target
//! until the search finds no more, and then to `End`.

use super::targets::CoverageTargets;
use crate::coverage::{Coverage, CoverageItem};
use crate::explore::STEP_COST;
use crate::graph::UNREACHABLE;
use crate::ir::TransitionId;
use crate::profile::Route;
use crate::search::{
    EdgeId, EdgeLabel, NO_LENGTH_LIMIT, NodeId, ORIGIN, PathFinder, SearchTarget, WalkGoal,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// A test, as a path from the origin to an end node.
pub(super) type Path = Vec<EdgeId>;

pub(super) struct GreedySuiteBuilder<'a, 'g> {
    pub path_finder: &'a mut PathFinder<'g>,
    pub covered: Coverage<'a>,
    pub paths: Vec<Path>,
    /// The target items that `paths` and the current test cover.
    pub covered_targets: Vec<CoverageItem>,
    targets: &'a CoverageTargets,
    is_infeasible: &'a dyn Fn(CoverageItem) -> bool,
    /// The number of targets that were uncovered and not infeasible at construction.
    uncovered_target_count: usize,
    max_length: u32,
    search_budget: u64,
    /// The edges of the current test.
    path: Path,
    /// The items that the current test was the first to cover.
    new_items: Vec<CoverageItem>,
    /// One checkpoint after each edge of the current test that covers a target.
    checkpoints: Vec<Checkpoint>,
    /// The work spent on tests that covered an item first and then could not reach `End`.
    wasted_work: FxHashMap<CoverageItem, u64>,
    total_wasted_work: u64,
    /// How often a test has backtracked from each item. After four times, the item is a target only
    /// at the start of a test.
    backtrack_counts: FxHashMap<CoverageItem, u32>,
    /// The items after which too many searches for `End` have failed.
    pub abandoned: FxHashSet<CoverageItem>,
    /// The number of searches from the middle of a test that have failed.
    failed_search_count: u64,
}

#[derive(Clone, Copy, Default)]
struct Checkpoint {
    edge_count: usize,
    /// The length of `GreedySuiteBuilder::new_items`.
    new_items: usize,
    /// The number of targets that the current test has covered.
    covered_targets: usize,
    /// The value of `StateSpace::work` when the test was last at this checkpoint.
    work: u64,
}

/// The edge count above which the planned tests are concretized and the state space is discarded.
const MAX_SPACE_EDGES: usize = 1_000_000;

/// The number of failed searches for single probes after which the other probes get none.
const MAX_FAILED_PROBE_SEARCHES: u64 = 64;

impl<'a, 'g> GreedySuiteBuilder<'a, 'g> {
    pub fn new(
        path_finder: &'a mut PathFinder<'g>,
        targets: &'a CoverageTargets,
        covered: &Coverage<'a>,
        is_infeasible: &'a dyn Fn(CoverageItem) -> bool,
        max_length: u32,
    ) -> GreedySuiteBuilder<'a, 'g> {
        path_finder.clear_learned_heuristic();
        let uncovered_targets =
            targets.uncovered_targets(covered).filter(|&item| !is_infeasible(item));
        GreedySuiteBuilder {
            uncovered_target_count: uncovered_targets.take(20_000_000).count(),
            search_budget: path_finder.state_space.context.work_budget(),
            path_finder,
            covered: covered.clone(),
            paths: Vec::new(),
            covered_targets: Vec::new(),
            targets,
            is_infeasible,
            max_length,
            path: Vec::new(),
            new_items: Vec::new(),
            checkpoints: Vec::new(),
            wasted_work: FxHashMap::default(),
            total_wasted_work: 0,
            backtrack_counts: FxHashMap::default(),
            abandoned: FxHashSet::default(),
            failed_search_count: 0,
        }
    }

    pub fn is_complete(&self) -> bool {
        self.covered_targets.len() >= self.uncovered_target_count
            || self.targets.is_met(&self.covered)
    }

    pub fn exceeds_edge_limit(&self) -> bool {
        self.path_finder.state_space.edges.len() > MAX_SPACE_EDGES && !self.paths.is_empty()
    }

    /// Adds tests until every target is covered, no target is reachable within `search_budget`,
    /// or the state space exceeds `MAX_SPACE_EDGES`.
    pub fn add_greedy_tests(&mut self) {
        while !self.is_complete() && !self.exceeds_edge_limit() {
            let work_at_start = self.path_finder.state_space.work;
            if !self.extend_to_target(self.search_budget) {
                break;
            }
            self.finish_test(work_at_start);
        }
    }

    /// Adds tests that random walks find, until `search_budget` is spent without finding one.
    pub fn add_random_walk_tests(&mut self) {
        while !self.is_complete() && !self.exceeds_edge_limit() {
            let work_at_start = self.path_finder.state_space.work;
            let is_target = |item| {
                self.targets.is_uncovered_target(item, &self.covered) && !(self.is_infeasible)(item)
            };
            let goal = WalkGoal::Test {
                is_target: &is_target,
                may_search_end: &|item| {
                    !self.abandoned.contains(&item) && self.total_wasted_work <= self.search_budget
                },
            };
            let Some(path) =
                self.path_finder.find_walk(ORIGIN, goal, self.max_length, self.search_budget)
            else {
                break;
            };
            self.append_edges(&path);
            if self.checkpoints.is_empty() {
                // The variables that nodes omit have changed what the path covers.
                return self.truncate_to_checkpoint(0);
            }
            let (test_count, items) = (self.paths.len(), self.new_items.clone());
            self.finish_test(work_at_start);
            if self.paths.len() == test_count {
                self.abandoned.extend(items);
            }
        }
    }

    /// Adds a test for each remaining probe that a search guided by its branch distance reaches.
    pub fn add_probe_tests(&mut self) {
        let space = &self.path_finder.state_space;
        let is_exhausted = space.is_fully_expanded() && space.is_exact();
        if !space.config.tracks_probes() || is_exhausted {
            return;
        }
        let items = self.targets.uncovered_targets(&self.covered);
        let items: Vec<CoverageItem> = items.filter(|item| item.probe().is_some()).collect();
        let mut failure_count = 0;
        for item in items {
            let is_stopped =
                failure_count >= MAX_FAILED_PROBE_SEARCHES || self.exceeds_edge_limit();
            let Some(probe) =
                item.probe().filter(|_| !is_stopped && self.is_uncovered_target(item))
            else {
                continue;
            };
            let work_at_start = self.path_finder.state_space.work;
            let budget = self.search_budget / (1 + failure_count * failure_count).min(64);
            let path = self.path_finder.find_probe_path(probe, self.max_length, budget);
            self.append_edges(&path.unwrap_or_default());
            if self.checkpoints.is_empty() {
                self.truncate_to_checkpoint(0);
            } else {
                self.finish_test(work_at_start);
            }
            failure_count += u64::from(self.is_uncovered_target(item));
        }
    }

    /// Follows `routes` as closely as the guards allow. If guards rarely block them, the suite is
    /// shorter than a greedy one. Stops and returns `false` if they often do, because each
    /// deviation may search much of the state space.
    pub fn follow_postman_routes(&mut self, routes: impl Iterator<Item = Route>) -> bool {
        let work_at_start = self.path_finder.state_space.work;
        for route in routes {
            let mut failure_count = 0;
            let is_route_start =
                |label| route.root.is_some_and(|root| label == EdgeLabel::Start(root));
            let mut is_on_route = self.try_take_edge(is_route_start);
            for &(_, transition) in &route.steps {
                if self.is_complete() || failure_count > 8 {
                    break;
                }
                if self.path_finder.state_space.work - work_at_start
                    > STEP_COST * (30_000 + 30 * self.covered_targets.len() as u64)
                {
                    return false;
                }
                is_on_route =
                    is_on_route && self.try_take_edge(|label| label == EdgeLabel::Step(transition));
                if !is_on_route && self.is_uncovered_target(CoverageItem::Transition(transition)) {
                    is_on_route = self.extend_to_transition(transition);
                    failure_count = if is_on_route { 0 } else { failure_count + 1 };
                }
            }
            if self.min_steps_to_end() > 0 {
                self.truncate_to_checkpoint(self.checkpoints.len());
            }
            self.end_test();
            if self.is_complete() || self.exceeds_edge_limit() {
                break;
            }
        }
        true
    }

    fn extend_to_transition(&mut self, transition: TransitionId) -> bool {
        let is_target = |item| item == CoverageItem::Transition(transition);
        for _ in 0..2 {
            let (from, remaining_steps, budget) =
                (self.current_node(), self.remaining_steps(), self.short_search_budget());
            if let Some(path) = self.path_finder.find_path(
                from,
                SearchTarget::Items(&is_target),
                remaining_steps,
                budget,
            ) {
                self.append_edges(&path);
                return true;
            }
            self.failed_search_count += 1;
            if self.max_length == NO_LENGTH_LIMIT || self.checkpoints.is_empty() {
                break;
            }
            self.end_test();
        }
        false
    }

    /// Appends the outgoing edge that covers the most targets among those whose label satisfies
    /// `is_planned`. Returns `false` if there is none.
    fn try_take_edge(&mut self, is_planned: impl Fn(EdgeLabel) -> bool) -> bool {
        let (node, remaining_steps) = (self.current_node(), self.remaining_steps());
        self.path_finder.state_space.expand(node);
        let space = &self.path_finder.state_space;
        let fits = |&&edge: &&EdgeId| {
            let edge = space.edge(edge);
            is_planned(edge.label)
                && space.node(edge.to).min_steps_to_end
                    < remaining_steps.saturating_add((node == ORIGIN).into())
        };
        let count_targets = |&&edge: &&EdgeId| {
            space.items(edge).iter().filter(|&&item| self.is_uncovered_target(item)).count()
        };
        let edge =
            space.node(node).edges.iter().rev().filter(fits).max_by_key(count_targets).copied();
        edge.map(|edge| self.append_edges(&[edge])).is_some()
    }

    /// Extends the current test to more targets and then to `End`, and backtracks if it cannot end.
    /// `work_at_start` is the value of `StateSpace::work` before the test's first search.
    fn finish_test(&mut self, work_at_start: u64) {
        let mut wasted_work = 0;
        loop {
            while !self.is_complete()
                && self.min_steps_to_end() > 0
                && wasted_work < 4 * self.short_search_budget()
            {
                if !self.extend_to_target(self.short_search_budget()) {
                    self.failed_search_count += 1;
                    break;
                }
            }
            if self.extend_to_end() {
                return self.commit_test();
            }
            let dropped_items = self.backtrack_to_completable_prefix();
            let work = self.path_finder.state_space.work + STEP_COST;
            match self.checkpoints.last_mut() {
                Some(checkpoint) => {
                    wasted_work += work - std::mem::replace(&mut checkpoint.work, work - STEP_COST)
                }
                None => return self.record_wasted_work(dropped_items, work - work_at_start),
            }
            dropped_items
                .into_iter()
                .for_each(|item| *self.backtrack_counts.entry(item).or_default() += 1);
        }
    }

    /// Ends the current test without searching for more targets, or discards it if it covers none.
    fn end_test(&mut self) {
        while !self.checkpoints.is_empty() && !self.extend_to_end() {
            self.backtrack_to_completable_prefix();
        }
        if self.checkpoints.is_empty() {
            self.truncate_to_checkpoint(0)
        } else {
            self.commit_test()
        }
    }

    fn commit_test(&mut self) {
        self.paths.push(std::mem::take(&mut self.path));
        self.new_items.clear();
        self.checkpoints.clear();
    }

    /// Attributes `work` to each of `items`, and abandons an item whose total exceeds its share of
    /// the budget.
    fn record_wasted_work(&mut self, items: Vec<CoverageItem>, work: u64) {
        self.total_wasted_work += work;
        let items: Vec<CoverageItem> =
            items.into_iter().filter(|&item| self.is_uncovered_target(item)).collect();
        for item in items {
            let item_work = self.wasted_work.entry(item).or_default();
            *item_work += work;
            if *item_work > self.search_budget / 4
                || self.total_wasted_work > self.search_budget
                    && *item_work > self.search_budget / 64
            {
                self.abandoned.insert(item);
            }
        }
    }

    fn extend_to_target(&mut self, budget: u64) -> bool {
        let (from, remaining_steps) = (self.current_node(), self.remaining_steps());
        let (targets, is_infeasible) = (self.targets, self.is_infeasible);
        let (covered, abandoned, backtrack_counts) =
            (&self.covered, &self.abandoned, &self.backtrack_counts);
        let is_deferred =
            |item| from != ORIGIN && backtrack_counts.get(&item).is_some_and(|&count| count > 3);
        let is_target = |item| {
            targets.is_uncovered_target(item, covered)
                && !abandoned.contains(&item)
                && !is_deferred(item)
                && !is_infeasible(item)
        };
        let path = self.path_finder.find_path(
            from,
            SearchTarget::RemainingItems(&is_target),
            remaining_steps,
            budget,
        );
        path.map(|path| self.append_edges(&path)).is_some()
    }

    fn extend_to_end(&mut self) -> bool {
        let path = self.find_path_to_end(self.path.len());
        path.map(|path| self.append_edges(&path)).is_some()
    }

    fn find_path_to_end(&mut self, edge_count: usize) -> Option<Path> {
        let from = self.path_finder.state_space.edge(self.path[edge_count - 1]).to;
        let remaining_steps = self.remaining_steps_after(edge_count);
        let min_steps = self.path_finder.state_space.node(from).min_steps_to_end;
        if min_steps > remaining_steps || min_steps == UNREACHABLE {
            return None;
        }
        let budget = if self.total_wasted_work > self.search_budget {
            self.short_search_budget()
        } else {
            self.search_budget / 2
        };
        self.path_finder.find_path(from, SearchTarget::End, remaining_steps, budget)
    }

    /// Backtracks to the last checkpoint from which the test can end, and returns the items that
    /// were first covered between that checkpoint and the next. Uses exponential search, because a
    /// search for `End` from every checkpoint would dominate the total cost.
    fn backtrack_to_completable_prefix(&mut self) -> Vec<CoverageItem> {
        let (mut completable_count, mut incompletable_count, mut stride) =
            (0, self.checkpoints.len(), 1);
        while incompletable_count - completable_count > 1 {
            let candidate_count = incompletable_count
                .saturating_sub(stride)
                .max(completable_count + (incompletable_count - completable_count) / 2);
            match self.find_path_to_end(self.checkpoints[candidate_count - 1].edge_count) {
                Some(_) => completable_count = candidate_count,
                None => (incompletable_count, stride) = (candidate_count, 2 * stride),
            }
        }
        let first_dropped = self.checkpoints[..completable_count]
            .last()
            .map_or(0, |checkpoint| checkpoint.new_items);
        let dropped_items =
            self.new_items[first_dropped..self.checkpoints[completable_count].new_items].to_vec();
        self.truncate_to_checkpoint(completable_count);
        dropped_items
    }

    fn truncate_to_checkpoint(&mut self, checkpoint_count: usize) {
        let dropped = self.checkpoints.split_off(checkpoint_count);
        let checkpoint = self.checkpoints.last().copied().unwrap_or_default();
        if let Some(last) = dropped.last() {
            self.covered_targets.truncate(
                self.covered_targets.len() - (last.covered_targets - checkpoint.covered_targets),
            );
        }
        self.path.truncate(checkpoint.edge_count);
        self.new_items.drain(checkpoint.new_items..).for_each(|item| self.covered.remove(item));
    }

    /// Appends `path` to the current test, with a checkpoint after each edge that covers a target.
    fn append_edges(&mut self, path: &[EdgeId]) {
        for &edge in path {
            let count_before = self.covered_targets.len();
            for index in 0..self.path_finder.state_space.items(edge).len() {
                let item = self.path_finder.state_space.items(edge)[index];
                self.covered_targets.extend(self.is_uncovered_target(item).then_some(item));
                self.new_items.extend(self.covered.insert(item).then_some(item));
            }
            self.path.push(edge);
            if self.covered_targets.len() > count_before {
                let previous_count =
                    self.checkpoints.last().map_or(0, |checkpoint| checkpoint.covered_targets);
                self.checkpoints.push(Checkpoint {
                    edge_count: self.path.len(),
                    new_items: self.new_items.len(),
                    work: self.path_finder.state_space.work,
                    covered_targets: previous_count + self.covered_targets.len() - count_before,
                });
            }
        }
    }

    fn is_uncovered_target(&self, item: CoverageItem) -> bool {
        self.targets.is_uncovered_target(item, &self.covered) && !(self.is_infeasible)(item)
    }

    /// The budget of a search whose target a later test can retry.
    fn short_search_budget(&self) -> u64 {
        self.path_finder.state_space.context.step_work()
            * (4_000 / (1 + self.failed_search_count / 8)).max(100)
    }

    fn current_node(&self) -> NodeId {
        self.path.last().map_or(ORIGIN, |&edge| self.path_finder.state_space.edge(edge).to)
    }

    fn min_steps_to_end(&self) -> u32 {
        self.path_finder.state_space.node(self.current_node()).min_steps_to_end
    }

    fn remaining_steps(&self) -> u32 {
        self.remaining_steps_after(self.path.len())
    }

    fn remaining_steps_after(&self, edge_count: usize) -> u32 {
        match self.max_length {
            NO_LENGTH_LIMIT => NO_LENGTH_LIMIT,
            max_length => max_length.saturating_sub(edge_count.saturating_sub(1) as u32),
        }
    }
}
