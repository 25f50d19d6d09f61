//! Enables a transition by solving the guards of a path exactly. It tries the paths to several
//! nodes. A guard may need more draws than a shortest path has, so it also inserts random cycles
//! into the paths, and unrolls the last cycle of each.

use super::PathFinder;
use super::input_search::{build_candidate_path, complete_solution, is_relevant_draw};
use crate::ir::{StateId, TransitionId};
use crate::random::SeededRng;
use crate::search::state_space::{EdgeId, NodeId, StateSpace};
use crate::search::symbolic::{AssumptionPolicy, CandidatePath, solve_path};
use rustc_hash::FxHashSet;
use std::ops::Range;

/// A path to `node`, at which the target is disabled.
pub(super) struct BlockedPath {
    pub edges: Vec<EdgeId>,
    pub node: NodeId,
}

/// The numbers of iterations to which a cycle is unrolled.
const ITERATION_COUNTS: [usize; 20] =
    [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 18, 20, 22, 24];

/// The maximum number of steps that draw an unknown in a path, before it is unrolled.
const MAX_DRAWING_STEPS: usize = 24;

/// The unrolling of a path stops when more than this number of attempts have returned
/// [`AttemptResult::Independent`].
const MAX_INDEPENDENT_PATHS: usize = 2;

/// The number of executions of a path that makes assumptions, in each round.
const ATTEMPTS_PER_ROUND: usize = 4;
const MAX_ROUNDS: usize = 24;

/// The number of attempts, over all paths, to insert a cycle, and the maximum length of that cycle.
const INSERTED_CYCLE_COUNT: usize = 24;
const MAX_CYCLE_LENGTH: usize = 12;

struct ExactSearch<'a, 'g> {
    path_finder: &'a mut PathFinder<'g>,
    rng: SeededRng,
    work_limit: u64,
}

enum AttemptResult {
    Solved(Vec<EdgeId>),
    /// Other assumptions may give a solution.
    Retryable,
    /// More iterations of a cycle may give a solution.
    Unsolved,
    /// No unknown can affect the step that fails.
    Independent,
}

/// Returns edges that continue a prefix of one of `blocked_paths` and end with `target`, or `None`
/// if the search finds none within `budget`.
pub(super) fn search_exactly(
    path_finder: &mut PathFinder,
    blocked_paths: &[BlockedPath],
    target: TransitionId,
    rng: SeededRng,
    budget: u64,
) -> Option<Vec<EdgeId>> {
    let work_limit = path_finder.state_space.work + budget;
    let mut search = ExactSearch { path_finder, rng, work_limit };
    let (mut tried_paths, mut retryable_paths) = (FxHashSet::default(), Vec::new());
    let paths_with_cycles: Vec<BlockedPath> =
        (blocked_paths.iter().cycle().take(INSERTED_CYCLE_COUNT))
            .filter_map(|blocked| search.insert_random_cycle(blocked))
            .collect();
    for blocked in blocked_paths.iter().chain(&paths_with_cycles) {
        let space = &search.path_finder.state_space;
        let path =
            build_candidate_path(space, &blocked.edges, blocked.node, target, MAX_DRAWING_STEPS);
        let cycle = find_last_drawing_cycle(
            space,
            &blocked.edges[blocked.edges.len() + 1 - path.transitions.len()..],
        );
        let unrolled = cycle.iter().flat_map(|cycle| ITERATION_COUNTS.map(|count| (cycle, count)));
        let unrolled = unrolled.map(|(cycle, count)| unroll_cycle(&path, cycle.clone(), count));
        let mut independent_count = 0;
        for path in unrolled.chain([path.clone()]) {
            if !tried_paths.insert((path.start, path.transitions.clone())) {
                continue;
            }
            match search.attempt_path(&path, true)? {
                AttemptResult::Solved(edges) => return Some(edges),
                AttemptResult::Retryable => retryable_paths.push(path),
                AttemptResult::Unsolved => {}
                AttemptResult::Independent if independent_count == MAX_INDEPENDENT_PATHS => break,
                AttemptResult::Independent => independent_count += 1,
            }
        }
    }
    for path in (0..MAX_ROUNDS).flat_map(|_| &retryable_paths) {
        if let AttemptResult::Solved(edges) = search.attempt_path(path, false)? {
            return Some(edges);
        }
    }
    None
}

impl ExactSearch<'_, '_> {
    /// Walks along known edges from a random node of `blocked`. If the walk returns to that node's
    /// states with a relevant draw, returns the path with the walk inserted.
    fn insert_random_cycle(&mut self, blocked: &BlockedPath) -> Option<BlockedPath> {
        let space = &self.path_finder.state_space;
        let index = self.rng.sample_index(blocked.edges.len() + 1);
        let first_node =
            blocked.edges.get(index).map_or(blocked.node, |&edge| space.edge(edge).from);
        let (mut node, mut cycle, mut has_draw) = (first_node, Vec::new(), false);
        while !has_draw || !space.states(node).eq(space.states(first_node)) {
            let mut edges = space.node(node).edges.clone();
            edges.retain(|&edge| space.node(space.edge(edge).to).min_steps_to_end > 0);
            if edges.is_empty() || cycle.len() == MAX_CYCLE_LENGTH {
                return None;
            }
            let edge = edges[self.rng.sample_index(edges.len())];
            has_draw |=
                space.edge(edge).decisions.iter().any(|decision| is_relevant_draw(space, decision));
            node = space.edge(edge).to;
            cycle.push(edge);
        }
        let edges = [&blocked.edges[..index], &cycle, &blocked.edges[index..]].concat();
        Some(BlockedPath { edges, node: blocked.node })
    }

    /// Solves `path` under several [`AssumptionPolicy`] values. If `is_first_round`, the first one
    /// follows the values in `path.decisions`. Returns `None` if `work_limit` is reached.
    fn attempt_path(
        &mut self,
        path: &CandidatePath,
        is_first_round: bool,
    ) -> Option<AttemptResult> {
        let (mut path, mut assumption_count) = (path.clone(), 1);
        let (mut attempt_count, mut has_progressed, mut solved_step) = (0, is_first_round, None);
        while attempt_count < ATTEMPTS_PER_ROUND + usize::from(has_progressed) {
            let space = &mut self.path_finder.state_space;
            let remaining_work =
                self.work_limit.checked_sub(space.work).filter(|&work| work > 0)?;
            let policy = match has_progressed {
                true => AssumptionPolicy::default(),
                false => AssumptionPolicy {
                    deviation_probability: [0.0, 1.0, 1.0, 2.0][self.rng.sample_index(4)]
                        / assumption_count as f64,
                    has_random_values: self.rng.sample_index(2) == 0,
                },
            };
            let result =
                solve_path(space, &path, policy, &mut self.rng, remaining_work.div_ceil(2));
            if result.taken_step_count == path.transitions.len() {
                return Some(
                    complete_solution(self.path_finder, path)
                        .map_or(AttemptResult::Unsolved, AttemptResult::Solved),
                );
            }
            if result.assumption_count == 0 && result.solution.is_none() {
                return Some(if result.reads_unknowns {
                    AttemptResult::Unsolved
                } else {
                    AttemptResult::Independent
                });
            }
            assumption_count = result.assumption_count.max(1);
            // The next execution checks a solution, and solves the next step that fails.
            has_progressed = result.solution.is_some();
            let is_new_step = has_progressed && solved_step < Some(result.taken_step_count);
            if is_new_step {
                solved_step = Some(result.taken_step_count);
            }
            attempt_count += usize::from(!is_new_step);
            path.decisions = result.solution.unwrap_or(path.decisions);
        }
        Some(AttemptResult::Retryable)
    }
}

/// Returns the index range of the last cycle in `edges` that draws a value that a guard depends on.
/// A cycle is a sequence of steps that ends in the states in which it starts.
fn find_last_drawing_cycle(space: &StateSpace, edges: &[EdgeId]) -> Option<Range<usize>> {
    let list_states = |node: NodeId| space.states(node).collect::<Vec<StateId>>();
    let sources: Vec<_> = edges.iter().map(|&edge| list_states(space.edge(edge).from)).collect();
    (0..edges.len()).rev().find_map(|last| {
        let target = list_states(space.edge(edges[last]).to);
        let first = sources[..=last].iter().rposition(|source| *source == target)?;
        let mut decisions =
            edges[first..=last].iter().flat_map(|&edge| &space.edge(edge).decisions);
        decisions.any(|decision| is_relevant_draw(space, decision)).then_some(first..last + 1)
    })
}

/// Replaces the steps at `cycle`, and the iterations of it that directly precede them, by
/// `iteration_count` iterations.
fn unroll_cycle(
    path: &CandidatePath,
    cycle: Range<usize>,
    iteration_count: usize,
) -> CandidatePath {
    let iterations = path.transitions[..cycle.end].rchunks_exact(cycle.len());
    let original_count =
        iterations.take_while(|iteration| **iteration == path.transitions[cycle.clone()]).count();
    let first = cycle.end - original_count * cycle.len();
    let unrolled = (first..cycle.end).cycle().take(iteration_count * cycle.len());
    let indices = (0..first).chain(unrolled).chain(cycle.end..path.transitions.len());
    let (transitions, decisions) =
        indices.map(|index| (path.transitions[index], path.decisions[index].clone())).unzip();
    CandidatePath { start: path.start, transitions, decisions }
}
