//! Plans tests that kill the surviving mutants of any model, greedily.
//!
//! A search from the origin finds a *witness* for each mutant: a path that reaches its site,
//! infects its state and propagates that to a reply. Each test starts with the longest witness of a
//! survivor, and is extended for as long as that kills another survivor in no more steps than a new
//! test would.

use crate::interp::Trace;
use crate::mutate::{
    EdgeId, ExchangeGraph, KillSearch, MutantId, MutantStatus, ORIGIN, SEARCH_BUDGET, Scorer,
    SearchResult, search_from_origin,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// The work budgets for extending all the tests, and for one attempt on one mutant.
const TOTAL_EXTENSION_BUDGET: u64 = 2_000_000;
const EXTENSION_BUDGET: u64 = 400;
/// The maximum number of edges that are scanned for the sites of survivors before each extension.
const MAX_SCANNED_EDGES: usize = 400;
/// The number of extensions of which the shortest is chosen.
const MAX_CANDIDATES: usize = 6;
/// The work budget for running the fallback tests on the mutants for which the search has found no
/// witness.
const FALLBACK_TEST_BUDGET: u64 = 1_000_000;

pub(super) struct TestPlanner<'g> {
    pub graph: ExchangeGraph<'g>,
    pub scorer: Scorer<'g>,
    max_length: usize,
    witnesses: FxHashMap<MutantId, Vec<EdgeId>>,
}

impl<'g> TestPlanner<'g> {
    pub fn new(graph: ExchangeGraph<'g>, scorer: Scorer<'g>, max_length: usize) -> Self {
        TestPlanner { graph, scorer, max_length, witnesses: FxHashMap::default() }
    }

    /// Returns paths from the origin to `End`: the shortest one if no mutant can be killed.
    /// `fallback_tests` supply the witnesses that the search does not find.
    pub fn plan_paths(&mut self, fallback_tests: impl Iterator<Item = Trace>) -> Vec<Vec<EdgeId>> {
        let witnesses =
            search_from_origin(&mut self.graph, &mut self.scorer, self.max_length, SEARCH_BUDGET);
        self.witnesses.extend(witnesses);
        self.find_witnesses_in_tests(fallback_tests);
        let mut mutants: Vec<MutantId> = self.witnesses.keys().copied().collect();
        mutants.sort_by_cached_key(|id| {
            (std::cmp::Reverse(self.graph.count_steps(&self.witnesses[id])), *id)
        });
        let work_limit = self.graph.work() + TOTAL_EXTENSION_BUDGET;
        let mut paths = Vec::new();
        for mutant in mutants {
            if self.scorer.statuses[mutant] == MutantStatus::Killable {
                paths.push(self.plan_path(mutant, work_limit));
            }
        }
        if paths.is_empty()
            && self.graph.find_ending_length(ORIGIN).is_some_and(|length| length <= self.max_length)
        {
            paths.push(self.graph.list_ending_edges(ORIGIN));
        }
        paths
    }

    /// Takes a prefix of one of `tests` as the witness of each undecided mutant that it kills.
    fn find_witnesses_in_tests(&mut self, tests: impl Iterator<Item = Trace>) {
        let mut scorer = self.scorer.restrict_to(MutantStatus::Undecided);
        for test in tests {
            if !scorer.statuses.contains(&MutantStatus::Undecided) {
                return;
            }
            let path = self.graph.add_test(&test).unwrap_or_default();
            scorer.start_test();
            for (index, &edge) in path.iter().enumerate() {
                if scorer.work() > FALLBACK_TEST_BUDGET {
                    return;
                }
                self.graph.score_edge(edge, &mut scorer);
                for mutant in scorer.new_kills.drain(..) {
                    let prefix = &path[..=index];
                    let ending_length =
                        self.graph.find_ending_length(self.graph.get_last_node(prefix));
                    if ending_length.is_some_and(|length| {
                        self.graph.count_steps(prefix) + length <= self.max_length
                    }) {
                        self.witnesses.insert(mutant, prefix.to_vec());
                        self.scorer.statuses[mutant] = MutantStatus::Killable;
                    }
                }
            }
        }
    }

    fn plan_path(&mut self, first_mutant: MutantId, work_limit: u64) -> Vec<EdgeId> {
        let (mut path, mut failed_mutants) = (Vec::new(), FxHashSet::default());
        let mut extension = Some(self.witnesses[&first_mutant].clone());
        self.scorer.start_test();
        while let Some(edges) = extension {
            self.append_edges(&mut path, edges);
            // Once an observed value can decide a condition, any further kill would be conditional.
            let can_extend = !self.scorer.is_conditional && self.graph.work() < work_limit;
            extension =
                can_extend.then(|| self.find_extension(&path, &mut failed_mutants)).flatten();
        }
        let ending = self.graph.list_ending_edges(self.graph.get_last_node(&path));
        self.append_edges(&mut path, ending);
        // A mutant whose kill is conditional here may have a witness whose kill is not.
        for &mutant in self.scorer.new_kills.iter().filter(|&&mutant| mutant != first_mutant) {
            if self.scorer.statuses[mutant] == MutantStatus::ConditionallyKilled
                && self
                    .witnesses
                    .get(&mutant)
                    .is_some_and(|witness| !self.graph.is_conditional(witness))
            {
                self.scorer.statuses[mutant] = MutantStatus::Killable;
            }
        }
        path
    }

    fn append_edges(&mut self, path: &mut Vec<EdgeId>, edges: Vec<EdgeId>) {
        edges.iter().for_each(|&edge| self.graph.score_edge(edge, &mut self.scorer));
        path.extend(edges);
    }

    /// Returns a short continuation of `path` that kills a survivor, preferably without ending the
    /// test. `failed_mutants` has the mutants for which an earlier search in this test found no
    /// continuation.
    fn find_extension(
        &mut self,
        path: &[EdgeId],
        failed_mutants: &mut FxHashSet<MutantId>,
    ) -> Option<Vec<EdgeId>> {
        let start = self.graph.get_last_node(path);
        let ending_length = self.graph.find_ending_length(start).filter(|&length| length > 0)?;
        let max_length = self.max_length - self.graph.count_steps(path);
        let (mut continuing, mut ending) = (Vec::new(), Vec::new());
        for mutant in self.graph.list_nearby_survivors(start, &self.scorer, MAX_SCANNED_EDGES) {
            if failed_mutants.contains(&mutant) {
                continue;
            }
            let search = KillSearch { mutant, start, max_length, budget: EXTENSION_BUDGET };
            let new_test_length = self.graph.count_steps(&self.witnesses[&mutant]) + ending_length;
            match search.run(&mut self.graph, &self.scorer) {
                SearchResult::Killed(edges)
                    if self.graph.count_steps(&edges) <= new_test_length =>
                {
                    let ends_test =
                        self.graph.list_ending_edges(self.graph.get_last_node(&edges)).is_empty();
                    if ends_test { &mut ending } else { &mut continuing }.push(edges);
                }
                _ => _ = failed_mutants.insert(mutant),
            }
            if continuing.len() == MAX_CANDIDATES || ending.len() == 4 * MAX_CANDIDATES {
                break;
            }
        }
        let candidates = if continuing.is_empty() { ending } else { continuing };
        candidates.into_iter().min_by_key(|edges| self.graph.count_steps(edges))
    }
}
