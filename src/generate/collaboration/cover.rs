//! Selects few paths that together cover a set of targets. It computes a greedy set cover, and then
//! a minimum one by branch and bound if the automaton is small.

use super::automaton::{Path, PathAutomaton, PathEdge};
use crate::ir::TransitionId;
use indexmap::IndexMap;
use std::cmp::Reverse;
use std::collections::BTreeSet;

/// A transition, with the iteration count if it exits a `repeat` and 0 otherwise.
pub(super) type PathTarget = (TransitionId, u32);

/// The limits of the search for a minimum cover: the number of paths, their total number of edges,
/// and the number of search steps.
const MAX_EXACT_COVER_PATHS: u64 = 20_000;
const MAX_EXACT_COVER_EDGES: u64 = 5_000_000;
const EXACT_COVER_BUDGET: usize = 3_000_000;

/// Returns one or more paths that together cover the `uncovered_targets` that occur in `automaton`, and
/// removes those from `uncovered_targets`. The number of paths is minimal if the automaton is small
/// enough.
pub(super) fn find_covering_paths(
    automaton: &PathAutomaton,
    uncovered_targets: &mut BTreeSet<PathTarget>,
) -> Vec<Path> {
    let edge_targets = automaton.edges().iter().filter_map(edge_target);
    let mut targets: Vec<PathTarget> =
        edge_targets.filter(|target| uncovered_targets.remove(target)).collect();
    targets.sort_unstable();
    let (mut paths, mut uncovered) = (Vec::new(), targets.clone());
    while paths.is_empty() || !uncovered.is_empty() {
        let path = find_max_coverage_path(automaton, uncovered.len(), |edge| {
            find_target_index(&uncovered, edge)
        });
        let taken: BTreeSet<PathTarget> =
            automaton.path_edges(&path).filter_map(|edge| edge_target(&edge)).collect();
        uncovered.retain(|target| !taken.contains(target));
        paths.push(path);
    }
    let is_small = automaton.saturating_path_count()
        <= MAX_EXACT_COVER_PATHS.min(MAX_EXACT_COVER_EDGES / automaton.layer_count() as u64);
    if is_small && paths.len() > 1 && targets.len() <= 128 {
        paths = find_minimum_cover(automaton, &targets, paths.len()).unwrap_or(paths);
    }
    paths.sort_unstable();
    paths
}

/// Returns a short path that covers many distinct targets, of which an edge has at most one. It
/// uses dynamic programming from the last layer: each node keeps the suffix that covers the most.
pub(super) fn find_max_coverage_path(
    automaton: &PathAutomaton,
    target_count: usize,
    target_index_of: impl Fn(&PathEdge) -> Option<usize>,
) -> Path {
    let word_count = target_count / 64 + 1;
    let mut choices = vec![0; automaton.layer_nodes(automaton.layer_count()).end];
    // Indexed by node of one layer: the bit set of the targets that its best suffix covers, and
    // that suffix's score, which is its target count and then its step count.
    let (mut covered_bits, mut scores) = (vec![0u64; word_count], vec![(0, Reverse(0))]);
    for layer in (0..automaton.layer_count()).rev() {
        let (nodes, next_layer_start) =
            (automaton.layer_nodes(layer), automaton.layer_nodes(layer + 1).start);
        let mut layer_bits = vec![0; nodes.len() * word_count];
        let mut layer_scores = vec![(0, Reverse(0)); nodes.len()];
        for ((node, bits), node_score) in
            nodes.zip(layer_bits.chunks_mut(word_count)).zip(&mut layer_scores)
        {
            let candidates =
                automaton.outgoing_edges(node).iter().enumerate().map(|(edge_index, edge)| {
                    let to = edge.to as usize - next_layer_start;
                    let is_new = |target_index: &usize| {
                        covered_bits[to * word_count + target_index / 64] >> (target_index % 64) & 1
                            == 0
                    };
                    let (target_index, (covered_count, Reverse(step_count))) =
                        (target_index_of(edge).filter(is_new), scores[to]);
                    let step_count = Reverse(step_count + u32::from(edge.transition.is_some()));
                    (
                        (covered_count + u32::from(target_index.is_some()), step_count),
                        Reverse(edge_index),
                        to,
                        target_index,
                    )
                });
            if let Some((score, Reverse(edge_index), to, target_index)) = candidates.max() {
                (choices[node], *node_score) = (edge_index, score);
                bits.copy_from_slice(&covered_bits[to * word_count..][..word_count]);
                target_index
                    .iter()
                    .for_each(|target_index| bits[target_index / 64] |= 1 << (target_index % 64));
            }
        }
        (covered_bits, scores) = (layer_bits, layer_scores);
    }
    automaton.build_path(|node| choices[node])
}

fn edge_target(edge: &PathEdge) -> Option<PathTarget> {
    Some((edge.transition?, edge.iteration_count))
}

fn find_target_index(targets: &[PathTarget], edge: &PathEdge) -> Option<usize> {
    targets.binary_search(&edge_target(edge)?).ok()
}

/// Returns the smallest cover of fewer than `bound` paths that is found within
/// `EXACT_COVER_BUDGET`.
fn find_minimum_cover(
    automaton: &PathAutomaton,
    targets: &[PathTarget],
    bound: usize,
) -> Option<Vec<Path>> {
    let mut by_mask: IndexMap<u128, Path> = IndexMap::new();
    for path in (0..automaton.saturating_path_count()).map(|rank| automaton.unrank_path(rank)) {
        let bits = automaton.path_edges(&path).filter_map(|edge| find_target_index(targets, &edge));
        by_mask.entry(bits.fold(0, |mask, bit| mask | 1 << bit)).or_insert(path);
    }
    let mut masks: Vec<u128> = by_mask.keys().copied().collect();
    masks.sort_by_key(|mask| mask.count_zeros());
    let (all_targets, mut budget, mut best) =
        (masks.iter().fold(0, |all_targets, mask| all_targets | mask), EXACT_COVER_BUDGET, None);
    while let Some(cover) = find_cover_within(
        &masks,
        all_targets,
        best.as_ref().map_or(bound, Vec::len) - 1,
        &mut budget,
    ) {
        best = Some(cover);
    }
    Some(best?.iter().map(|mask| by_mask[mask].clone()).collect())
}

/// Returns at most `max_count` of `masks` whose union contains `uncovered_targets`, or `None` if there
/// are no such masks or `budget` is exhausted. `masks` is sorted by descending number of set bits.
fn find_cover_within(
    masks: &[u128],
    uncovered_targets: u128,
    max_count: usize,
    budget: &mut usize,
) -> Option<Vec<u128>> {
    if uncovered_targets == 0 {
        return Some(Vec::new());
    }
    *budget = budget.checked_sub(masks.len())?;
    if max_count
        * (masks.iter().map(|mask| (mask & uncovered_targets).count_ones()).max()? as usize)
        < uncovered_targets.count_ones() as usize
    {
        return None;
    }
    let mut candidates =
        masks.iter().filter(|&mask| mask >> uncovered_targets.trailing_zeros() & 1 == 1);
    candidates.find_map(|&mask| {
        Some(
            [
                vec![mask],
                find_cover_within(masks, uncovered_targets & !mask, max_count - 1, budget)?,
            ]
            .concat(),
        )
    })
}
