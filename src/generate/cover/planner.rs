//! Plans tests for coverage targets by search, and records why each remaining target is uncovered.
//!
//! The planner starts with the cheapest `SearchConfig`. While a target is neither covered nor
//! proved infeasible, it escalates to every value of every input, and to every variable that can
//! cause a runtime error. What then remains is left to random walks.

use super::greedy::{GreedySuiteBuilder, Path};
use super::minimize::minimize_suite;
use super::targets::CoverageTargets;
use crate::coverage::{Coverage, CoverageItem, CoverageKind, UncoveredReason};
use crate::dataflow::Precision;
use crate::explore::STEP_COST;
use crate::generate::{Generator, Request, Strategy};
use crate::interp::Trace;
use crate::ir::RegionId;
use crate::profile::{EdgeRequirement, Postman};
use crate::random::SeededRng;
use crate::search::{
    InputSampling, LengthBounds, NO_LENGTH_LIMIT, PathFinder, ReachabilityReport, SearchConfig,
    StateSpace,
};
use rustc_hash::{FxHashMap, FxHashSet};

pub(super) struct Planner<'g> {
    generator: &'g Generator<'g>,
    max_length: u32,
    is_adaptive: bool,
    /// Breaks ties between paths.
    path_rng: SeededRng,
    /// Draws the values that do not affect the path.
    value_rng: SeededRng,
    /// The current targets, and the next stage to try for them.
    task: Option<(CoverageTargets, Option<Stage>)>,
    /// The items that a search has reached, but from which it has found no path to `End`.
    abandoned_items: FxHashSet<CoverageItem>,
    /// The path finder of the last completed plan, which is reused if the same targets recur.
    cached_path_finder: Option<PathFinder<'g>>,
    /// The reasons for the items that the searches for the current targets have not covered so far.
    pending_reasons: FxHashMap<CoverageItem, UncoveredReason>,
    /// The reasons for the items that no search configuration covered.
    final_reasons: FxHashMap<CoverageItem, UncoveredReason>,
    length_bounds: Option<LengthBounds<'g>>,
}

#[derive(Clone, Copy)]
enum Stage {
    Search(SearchConfig),
    RandomWalks(SearchConfig),
}

struct PlannedPaths {
    paths: Vec<Path>,
    status: PlanningStatus,
}

enum PlanningStatus {
    /// Every target is covered or excluded.
    Complete,
    /// The state space is too large, and planning must continue in a new one.
    EdgeLimitExceeded,
    /// The search found no path to these items.
    Incomplete(Vec<CoverageItem>),
}

/// The maximum number of items for which a search records a reason.
const MAX_EXPLAINED_ITEMS: usize = 200_000;

impl<'g> Planner<'g> {
    pub fn new(generator: &'g Generator<'g>, request: &Request) -> Planner<'g> {
        let is_adaptive = request.strategy == Strategy::Adaptive;
        let max_length =
            request.max_length.map(|steps| steps.min(NO_LENGTH_LIMIT as usize - 2) as u32);
        Planner {
            generator,
            max_length: max_length.unwrap_or(NO_LENGTH_LIMIT),
            is_adaptive,
            path_rng: SeededRng::new(if is_adaptive { request.seed } else { 0 }, 0),
            value_rng: SeededRng::new(request.seed, u64::MAX),
            task: None,
            abandoned_items: FxHashSet::default(),
            cached_path_finder: None,
            pending_reasons: FxHashMap::default(),
            final_reasons: FxHashMap::default(),
            length_bounds: max_length
                .map(|max_length| LengthBounds::new(&generator.search, max_length)),
        }
    }

    /// Returns the next tests for `targets`, or an empty list if no search configuration finds
    /// more.
    pub fn plan_tests(&mut self, targets: &CoverageTargets, covered: &Coverage) -> Vec<Trace> {
        if self.task.as_ref().is_none_or(|(previous, _)| previous != targets) {
            self.task =
                Some((targets.clone(), Some(Stage::Search(SearchConfig::new(targets.kinds())))));
        }
        while let Some((_, Some(stage))) = self.task {
            let (tests, next_stage) = match stage {
                Stage::Search(config) => {
                    let (tests, next_config) = self.plan_with_config(config, targets, covered);
                    let walk_config = SearchConfig { sampling: InputSampling::Heuristic, ..config };
                    (
                        tests,
                        Some(next_config.map_or(Stage::RandomWalks(walk_config), Stage::Search)),
                    )
                }
                Stage::RandomWalks(config) => {
                    let (tests, next_config) =
                        self.plan_with_random_walks(config, targets, covered);
                    (tests, next_config.map(Stage::RandomWalks))
                }
            };
            self.task = Some((targets.clone(), next_stage));
            if next_stage.is_none() {
                self.final_reasons.extend(self.pending_reasons.drain());
            }
            if !tests.is_empty() {
                return tests;
            }
        }
        self.task = None;
        Vec::new()
    }

    pub fn explain_uncovered(&self, item: CoverageItem) -> UncoveredReason {
        let search_reason =
            || self.final_reasons.get(&item).or(self.pending_reasons.get(&item)).cloned();
        self.generator
            .search
            .static_feasibility()
            .explain_infeasibility(self.generator.model, item)
            .or_else(|| self.length_bounds.as_ref()?.explain_infeasibility(item))
            .or_else(search_reason)
            .unwrap_or(UncoveredReason::NotReached(None))
    }

    fn is_excluded(&self, item: CoverageItem) -> bool {
        self.generator.search.is_infeasible(item)
            || self.length_bounds.as_ref().is_some_and(|bounds| bounds.is_infeasible(item))
            || self.final_reasons.contains_key(&item)
    }

    /// Returns the tests found with `config`, and the search configuration to try next.
    fn plan_with_config(
        &mut self,
        config: SearchConfig,
        targets: &CoverageTargets,
        covered: &Coverage,
    ) -> (Vec<Trace>, Option<SearchConfig>) {
        let is_compatible = |previous: SearchConfig| {
            SearchConfig { sampling: config.sampling, ..previous } == config
        };
        let cached = self
            .cached_path_finder
            .take()
            .filter(|path_finder| is_compatible(path_finder.state_space.config));
        let is_first = cached.is_none();
        let mut path_finder = cached.unwrap_or_else(|| self.build_path_finder(config));
        let is_fully_expanded = path_finder.state_space.is_fully_expanded();
        if config.sampling == InputSampling::Exhaustive && !is_fully_expanded {
            return (Vec::new(), select_next_config(&path_finder.state_space));
        }
        let order_seed = (self.is_adaptive || !is_first).then(|| self.path_rng.next_u64());
        let planned = self.plan_paths(&mut path_finder, targets, covered, order_seed, is_first);
        let Some(tests) = self.concretize_paths(&mut path_finder.state_space, &planned.paths)
        else {
            return (Vec::new(), increase_precision(config));
        };
        match planned.status {
            PlanningStatus::EdgeLimitExceeded => (tests, Some(config)),
            PlanningStatus::Complete => {
                self.cached_path_finder = Some(path_finder);
                let should_continue = !tests.is_empty();
                (tests, should_continue.then_some(config))
            }
            PlanningStatus::Incomplete(items) => {
                let report = ReachabilityReport::new(&mut path_finder.state_space, self.max_length);
                self.abandoned_items.extend(items.iter().filter(|&&item| report.is_reached(item)));
                self.pending_reasons
                    .extend(items.into_iter().map(|item| (item, report.explain_uncovered(item))));
                (tests, select_next_config(&path_finder.state_space))
            }
        }
    }

    /// Returns the tests that random walks find for the targets that are not proved infeasible, and
    /// the configuration with which to walk again. A greedy search continues from the nodes that
    /// the walks reach.
    fn plan_with_random_walks(
        &mut self,
        config: SearchConfig,
        targets: &CoverageTargets,
        covered: &Coverage,
    ) -> (Vec<Trace>, Option<SearchConfig>) {
        let rng = SeededRng::new(self.path_rng.clone().next_u64(), 1);
        let is_excluded = |item| {
            self.is_excluded(item)
                || matches!(self.pending_reasons.get(&item), Some(UncoveredReason::Infeasible(_)))
        };
        if targets.uncovered_targets(covered).all(is_excluded) {
            return (Vec::new(), None);
        }
        let mut path_finder = PathFinder::new(StateSpace::new(&self.generator.search, config), rng);
        let mut builder = GreedySuiteBuilder::new(
            &mut path_finder,
            targets,
            covered,
            &is_excluded,
            self.max_length,
        );
        builder.abandoned.clone_from(&self.abandoned_items);
        builder.add_random_walk_tests();
        if !builder.paths.is_empty() {
            builder.add_greedy_tests();
        }
        let next_config = builder.exceeds_edge_limit().then_some(config);
        let GreedySuiteBuilder { paths, covered_targets, .. } = builder;
        let paths = minimize_suite(&mut path_finder, paths, &covered_targets, self.max_length, 0);
        match self.concretize_paths(&mut path_finder.state_space, &paths) {
            Some(tests) => (tests, next_config),
            None => (Vec::new(), increase_precision(config)),
        }
    }

    /// Plans paths for `targets` along the postman tour, if one applies, and by greedy search. If
    /// `should_minimize`, it then shortens them by local search.
    fn plan_paths(
        &self,
        path_finder: &mut PathFinder<'g>,
        targets: &CoverageTargets,
        covered: &Coverage,
        order_seed: Option<u64>,
        should_minimize: bool,
    ) -> PlannedPaths {
        let is_excluded = |item| self.is_excluded(item);
        let mut builder =
            GreedySuiteBuilder::new(path_finder, targets, covered, &is_excluded, self.max_length);
        let has_tour = self.generator.model.regions.len() == 1 && targets.suits_tour(covered);
        let tour = has_tour.then(|| self.build_postman_tour(covered));
        let followed_tour = tour.as_ref().is_some_and(|tour| {
            builder.follow_postman_routes(tour.generate_routes(RegionId(0), order_seed))
        });
        if has_tour && !followed_tour {
            builder = GreedySuiteBuilder::new(
                path_finder,
                targets,
                covered,
                &is_excluded,
                self.max_length,
            );
        }
        builder.add_greedy_tests();
        builder.add_probe_tests();
        let status = match (builder.is_complete(), builder.exceeds_edge_limit()) {
            (_, true) => PlanningStatus::EdgeLimitExceeded,
            (true, _) => PlanningStatus::Complete,
            _ => PlanningStatus::Incomplete(
                targets.uncovered_targets(&builder.covered).take(MAX_EXPLAINED_ITEMS).collect(),
            ),
        };
        let GreedySuiteBuilder { mut paths, covered_targets, .. } = builder;
        // The postman tour ignores guards, so its length is a lower bound.
        let optimal_tour = tour.filter(|_| {
            matches!(status, PlanningStatus::Complete)
                && targets.requires_all(CoverageKind::Transitions, covered)
        });
        let min_steps = optimal_tour.map_or(0, |tour| tour.step_count() as usize);
        if should_minimize && count_steps(&paths) > min_steps {
            if followed_tour && !matches!(status, PlanningStatus::EdgeLimitExceeded) {
                let greedy_paths =
                    self.build_greedy_suite(path_finder, targets, covered, &covered_targets);
                paths = greedy_paths
                    .filter(|greedy_paths| count_steps(greedy_paths) < count_steps(&paths))
                    .unwrap_or(paths);
            }
            paths =
                minimize_suite(path_finder, paths, &covered_targets, self.max_length, min_steps);
        }
        PlannedPaths { paths, status }
    }

    fn build_postman_tour(&self, covered: &Coverage) -> Postman {
        Postman::with_requirements(
            self.generator.model,
            |transition| match CoverageItem::Transition(transition) {
                item if self.is_excluded(item) => EdgeRequirement::Forbidden,
                item if covered.contains(item) => EdgeRequirement::Optional,
                _ => EdgeRequirement::Required,
            },
        )
    }

    /// Builds a suite for `items` without the postman tour. `None` if there are too many items, or
    /// if the suite misses one.
    fn build_greedy_suite(
        &self,
        path_finder: &mut PathFinder<'g>,
        targets: &CoverageTargets,
        covered: &Coverage,
        items: &[CoverageItem],
    ) -> Option<Vec<Path>> {
        let items: FxHashSet<CoverageItem> = items.iter().copied().collect();
        let is_excluded = |item| !items.contains(&item);
        let mut builder =
            GreedySuiteBuilder::new(path_finder, targets, covered, &is_excluded, self.max_length);
        (items.len() <= 20_000).then(|| builder.add_greedy_tests())?;
        (builder.covered_targets.len() == items.len()).then_some(builder.paths)
    }

    /// Creates a path finder. A small model is fully expanded first, which avoids searches for
    /// unreachable items.
    fn build_path_finder(&mut self, config: SearchConfig) -> PathFinder<'g> {
        let exhaustive = SearchConfig { sampling: InputSampling::Exhaustive, ..config };
        let mut space = match config.sampling {
            InputSampling::Heuristic => {
                self.build_state_space(config, STEP_COST * 6_000, NO_LENGTH_LIMIT)
            }
            _ => self.build_state_space(
                exhaustive,
                self.generator.search.work_budget(),
                self.max_length,
            ),
        };
        // The rows of a covering array give a shorter suite than a greedy selection from all rows.
        let uses_covering_arrays = config.tracks(CoverageKind::Combinations);
        if config != exhaustive
            && space.is_sampled()
            && space.is_fully_expanded()
            && !uses_covering_arrays
        {
            let exhaustive_space =
                self.build_state_space(exhaustive, STEP_COST * 12_000, NO_LENGTH_LIMIT);
            if exhaustive_space.is_fully_expanded() && !exhaustive_space.is_sampled() {
                space = exhaustive_space;
            }
        }
        PathFinder::new(space, SeededRng::new(self.path_rng.next_u64(), 0))
    }

    fn build_state_space(
        &self,
        config: SearchConfig,
        budget: u64,
        max_length: u32,
    ) -> StateSpace<'g> {
        let mut space = StateSpace::new(&self.generator.search, config);
        if space.expand_breadth_first(budget, max_length) && space.is_exact() {
            let distances = space.compute_distances_to_end(|_| true);
            space
                .nodes
                .iter_mut()
                .zip(distances)
                .for_each(|(node, distance)| node.min_steps_to_end = distance);
            space.nodes[0].min_steps_to_end = 1;
        }
        space
    }

    fn concretize_paths(&mut self, space: &mut StateSpace, paths: &[Path]) -> Option<Vec<Trace>> {
        let concretize = |path: &Path| {
            let mut test = Trace::default();
            space.concretize_path(path, &mut self.value_rng, &mut test).ok().map(|()| test)
        };
        paths.iter().map(concretize).collect()
    }
}

fn count_steps(paths: &[Path]) -> usize {
    paths.iter().map(|path| path.len() - 1).sum()
}

/// Returns `config` changed to distinguish every variable that can cause a runtime error, or `None`
/// if it already does.
fn increase_precision(config: SearchConfig) -> Option<SearchConfig> {
    let exact = SearchConfig { precision: Precision::RuntimeErrors, ..config };
    (config != exact).then_some(exact)
}

/// Returns a search configuration that may cover more than the one of `space` did.
fn select_next_config(space: &StateSpace) -> Option<SearchConfig> {
    let config = space.config;
    if config.precision == Precision::Guards && !space.choice_errors.is_empty() {
        return Some(SearchConfig {
            precision: Precision::RuntimeErrors,
            sampling: InputSampling::Heuristic,
            ..config
        });
    }
    // Searches skip nodes that cannot end within the length limit, so a small space may be
    // incomplete too.
    let may_find_more =
        space.is_sampled() || !space.is_fully_expanded() && space.edges.len() < 100_000;
    (config.sampling == InputSampling::Heuristic && may_find_more)
        .then_some(SearchConfig { sampling: InputSampling::Exhaustive, ..config })
}
