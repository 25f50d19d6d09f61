//! The `by-probability` strategy: the k most probable complete tests, by best-first (A*) search.
//!
//! A test is identified by its transitions and input classes, and its probability is that of a
//! random test having exactly those. Values of one class can lead to different configurations, so a
//! *prefix* of a test ends at several nodes, each with a fraction of its probability. Prefixes are
//! extended in order of an upper bound on the probability of a test that starts with them. The
//! probabilities of prefixes are stored as logarithms.
//!
//! At first, the nodes distinguish only the variables that guards depend on. If some values of a
//! test may cause a runtime error, the search restarts and also distinguishes the values that
//! decide that error.

mod error_checks;
mod path_errors;
mod upper_bounds;

use super::strategy::SequentialStrategy;
use super::{Case, GenerationError, Generator, Request};
use crate::coverage::{Coverage, CoverageItem, CoverageKind};
use crate::dataflow::{ErrorSites, Precision, Relevance};
use crate::diagnostic::Diagnostic;
use crate::diagnostic::options::STRATEGY_OPTION;
use crate::ir::{Model, PROBABILITY_TOLERANCE};
use crate::random::SeededRng;
use crate::search::{
    EdgeId, InputSampling, NodeId, ORIGIN, SearchConfig, SearchContext, StateSpace,
};
use crate::source::Span;
use crate::text::pluralize;
use indexmap::IndexMap;
use path_errors::find_error_sites;
use rustc_hash::{FxBuildHasher, FxHashSet};
use std::collections::BinaryHeap;
use std::hash::BuildHasher;
use upper_bounds::ProbabilityUpperBounds;

pub(super) struct ByProbabilityStrategy<'g> {
    search: PrefixSearch<'g>,
    seed: u64,
    /// The label hashes of the returned tests, which are skipped after a restart.
    emitted_labels: FxHashSet<u64>,
    has_exhausted_budget: bool,
    /// How many more times the search may restart to distinguish further error sites.
    remaining_restarts: u32,
}

struct PrefixSearch<'g> {
    state_space: StateSpace<'g>,
    /// The expressions whose runtime errors the nodes of `state_space` account for.
    sites: ErrorSites,
    /// Whether `sites` make the nodes distinguish more than the guards do.
    has_extra_variables: bool,
    /// How many of the state space's error spans are known to belong to `sites`.
    checked_error_count: usize,
    upper_bounds: ProbabilityUpperBounds,
    prefixes: Vec<Prefix>,
    weighted_nodes: Vec<WeightedNode>,
    /// The scaled upper bound and the index of each open prefix. Among equal bounds the newest
    /// prefix comes first, so that one of many ties is completed.
    queue: BinaryHeap<(i64, usize)>,
}

struct Prefix {
    log_probability: f64,
    upper_bound: f64,
    /// A hash of the prefix's transitions and classes.
    label_hash: u64,
    /// The range of the prefix's nodes in `PrefixSearch::weighted_nodes`, most probable first.
    weighted_nodes: std::ops::Range<usize>,
    is_estimate: bool,
}

struct WeightedNode {
    node: NodeId,
    /// The node's fraction of the probability of its prefix.
    fraction: f64,
    /// On one path to the node: the index of the previous weighted node, and the edge from it.
    predecessor: Option<(usize, EdgeId)>,
}

/// The reason why a search cannot return the next test.
enum SearchError {
    /// A variable that the abstraction omits affects the result.
    AbstractionTooCoarse,
    /// A runtime error may occur at these sites, and the search does not distinguish the values
    /// that cause it.
    NewErrorSites(ErrorSites),
    BudgetExhausted,
}

const MAX_RESTARTS: u32 = 32;

/// The limit on stored weighted nodes, which take about 100 bytes each.
const MAX_WEIGHTED_NODES: usize = 4_000_000;

impl<'g> ByProbabilityStrategy<'g> {
    pub fn new(generator: &'g Generator<'g>, request: &Request) -> ByProbabilityStrategy<'g> {
        let config = SearchConfig {
            sampling: InputSampling::ExhaustiveOrQuantiles,
            excludes_zero_probability: true,
            ..SearchConfig::new([CoverageKind::Classes])
        };
        ByProbabilityStrategy {
            search: PrefixSearch::new(&generator.search, config, ErrorSites::default()),
            seed: request.seed,
            emitted_labels: FxHashSet::default(),
            has_exhausted_budget: false,
            remaining_restarts: MAX_RESTARTS,
        }
    }

    /// Returns the result for [`SequentialStrategy::generate_next`], or a [`SearchError`] if the
    /// search must restart with another configuration.
    fn try_generate_test(
        &mut self,
        case: &mut Case,
    ) -> Result<Result<bool, GenerationError>, SearchError> {
        let search = &mut self.search;
        while let Some(prefix) = search.find_next_test()? {
            let Prefix { log_probability, label_hash, is_estimate, ref weighted_nodes, .. } =
                search.prefixes[prefix];
            if self.emitted_labels.contains(&label_hash) {
                continue;
            }
            let predecessors = std::iter::successors(
                search.weighted_nodes[weighted_nodes.start].predecessor,
                |&(index, _)| search.weighted_nodes[index].predecessor,
            );
            let mut path: Vec<EdgeId> = predecessors.map(|(_, edge)| edge).collect();
            path.reverse();
            match search.state_space.concretize_path(
                &path,
                &mut SeededRng::new(self.seed, case.id),
                &mut case.test,
            ) {
                Ok(()) => {}
                Err(Some(error))
                    if search.state_space.config.precision == Precision::RuntimeErrors =>
                {
                    return Ok(Err(GenerationError::new(
                        case,
                        &search.state_space.machine,
                        &error,
                    )));
                }
                Err(error) => {
                    error.map_or(Ok(()), |error| search.check_error_site(error.span()))?;
                    return Err(SearchError::AbstractionTooCoarse);
                }
            }
            let is_exact = !is_estimate
                && match find_error_sites(search.state_space.model(), &case.test) {
                    Some(sites) => match search.add_sites(sites) {
                        Err(search_error) if self.remaining_restarts > 0 => {
                            return Err(search_error);
                        }
                        added => added.is_ok(),
                    },
                    None => false,
                };
            self.emitted_labels.insert(label_hash);
            case.probability = is_exact.then(|| libm::exp(log_probability).min(1.0));
            return Ok(Ok(true));
        }
        let error = search
            .state_space
            .choice_errors
            .values()
            .chain(&search.state_space.first_node_error)
            .next();
        Ok(match error.filter(|_| case.id == 1) {
            Some(error) => Err(GenerationError {
                id: 1,
                diagnostic: Box::new(error.to_diagnostic().note("no test can reach `End`")),
            }),
            None => Ok(false),
        })
    }
}

impl SequentialStrategy for ByProbabilityStrategy<'_> {
    fn generate_next(&mut self, case: &mut Case, _: &Coverage) -> Result<bool, GenerationError> {
        loop {
            let (context, previous_config) =
                (self.search.state_space.context, self.search.state_space.config);
            let config = match self.try_generate_test(case) {
                Ok(result) => return result,
                Err(SearchError::NewErrorSites(sites)) if self.remaining_restarts > 0 => {
                    self.remaining_restarts -= 1;
                    self.search = PrefixSearch::new(context, previous_config, sites);
                    continue;
                }
                // Continue without the sites. A test that reaches one then gets no probability.
                Err(SearchError::BudgetExhausted) if self.search.has_extra_variables => {
                    self.remaining_restarts = 0;
                    self.search =
                        PrefixSearch::new(context, previous_config, ErrorSites::default());
                    continue;
                }
                Err(SearchError::AbstractionTooCoarse | SearchError::NewErrorSites(_)) => {
                    SearchConfig { precision: Precision::RuntimeErrors, ..previous_config }
                }
                Err(SearchError::BudgetExhausted) => {
                    SearchConfig { sampling: InputSampling::Quantiles, ..previous_config }
                }
            };
            if config == previous_config {
                self.has_exhausted_budget = true;
                return Err(GenerationError {
                    id: case.id,
                    diagnostic: Box::new(build_budget_error(case.id - 1)),
                });
            }
            self.search = PrefixSearch::new(context, config, ErrorSites::default());
        }
    }

    fn has_exhausted_budget(&self) -> bool {
        self.has_exhausted_budget
    }
}

/// Replaces each transition in `label` with the first branch of its choice.
fn erase_branches(model: &Model, label: &[CoverageItem]) -> Vec<CoverageItem> {
    let first_branch = |&item: &CoverageItem| match item {
        CoverageItem::Transition(id) => {
            CoverageItem::Transition(model[model[id].choice].transitions.get(0))
        }
        item => item,
    };
    label.iter().map(first_branch).collect()
}

fn build_budget_error(test_count: u64) -> Diagnostic {
    let message = match test_count {
        0 => "the most probable test cannot be found".to_owned(),
        _ => format!(
            "after {}, the next most probable test cannot be found",
            pluralize(test_count, "test")
        ),
    };
    Diagnostic::error(message)
        .note("the search budget is exhausted: too many test prefixes may be more probable, or have not reached `End`")
        .hint(format!("`{STRATEGY_OPTION} most-probable` takes the most probable transition at each step instead"))
}

impl<'g> PrefixSearch<'g> {
    fn new(
        context: &'g SearchContext<'g>,
        config: SearchConfig,
        sites: ErrorSites,
    ) -> PrefixSearch<'g> {
        let mut state_space = if sites.is_empty() {
            StateSpace::new(context, config)
        } else {
            let relevance = Relevance::from_error_sites(context.model, &sites);
            StateSpace::with_relevance(context, config, relevance.into())
        };
        let empty_prefix = Prefix {
            log_probability: 0.0,
            upper_bound: 0.0,
            label_hash: 0,
            weighted_nodes: 0..1,
            is_estimate: false,
        };
        PrefixSearch {
            upper_bounds: ProbabilityUpperBounds::new(&mut state_space),
            state_space,
            has_extra_variables: !sites.is_empty(),
            sites,
            checked_error_count: 0,
            prefixes: vec![empty_prefix],
            weighted_nodes: vec![WeightedNode { node: ORIGIN, fraction: 1.0, predecessor: None }],
            queue: BinaryHeap::from([(0, 0)]),
        }
    }

    /// Returns the index in `prefixes` of the most probable complete test that has not been
    /// returned yet.
    fn find_next_test(&mut self) -> Result<Option<usize>, SearchError> {
        let work_limit = self.state_space.work + 2 * self.state_space.context.work_budget();
        while let Some((_, prefix)) = self.queue.pop() {
            let first_node = self.weighted_nodes[self.prefixes[prefix].weighted_nodes.start].node;
            if self.state_space.node(first_node).min_steps_to_end == 0 {
                return Ok(Some(prefix));
            }
            self.extend_prefix(prefix, work_limit)?;
        }
        Ok(None)
    }

    /// Adds `sites` to `self.sites` if the nodes already distinguish the values that those sites
    /// depend on. Otherwise fails with the union of both sets, for a restart.
    fn add_sites(&mut self, mut sites: ErrorSites) -> Result<(), SearchError> {
        if self.state_space.config.precision == Precision::RuntimeErrors
            || self.sites.includes(&sites)
        {
            return Ok(());
        }
        sites.extend(&self.sites);
        let required = Relevance::from_error_sites(self.state_space.model(), &sites);
        if !required.has_same_uses(&self.state_space.relevance) {
            return Err(SearchError::NewErrorSites(sites));
        }
        self.sites = sites;
        Ok(())
    }

    /// Fails unless the nodes account for a runtime error that occurred at `span`.
    fn check_error_site(&mut self, span: Span) -> Result<(), SearchError> {
        if self.state_space.config.precision == Precision::RuntimeErrors {
            return Ok(());
        }
        let sites = ErrorSites::from_error_span(self.state_space.model(), span);
        self.add_sites(sites.ok_or(SearchError::AbstractionTooCoarse)?)
    }

    /// Expands `node`, and fails unless the nodes account for every runtime error so far.
    fn expand_node(&mut self, node: NodeId) -> Result<(), SearchError> {
        self.state_space.expand(node);
        while let Some(&span) = self.state_space.error_spans.get_index(self.checked_error_count) {
            self.check_error_site(span)?;
            self.checked_error_count += 1;
        }
        Ok(())
    }

    fn extend_prefix(&mut self, parent: usize, work_limit: u64) -> Result<(), SearchError> {
        type Successors = IndexMap<NodeId, WeightedNode, FxBuildHasher>;
        let mut by_label: IndexMap<Vec<CoverageItem>, Successors, FxBuildHasher> =
            IndexMap::default();
        let mut estimated_labels = FxHashSet::default();
        for index in self.prefixes[parent].weighted_nodes.clone() {
            self.expand_node(self.weighted_nodes[index].node)?;
            let (state_space, WeightedNode { node, fraction, .. }) =
                (&mut self.state_space, &self.weighted_nodes[index]);
            state_space.work += 4 * state_space.node(*node).edges.len() as u64;
            if state_space.work > work_limit
                || state_space.is_truncated
                || self.weighted_nodes.len() > MAX_WEIGHTED_NODES
            {
                return Err(SearchError::BudgetExhausted);
            }
            for &id in &state_space.node(*node).edges {
                let edge = state_space.edge(id);
                let successors = by_label.entry(state_space.label_items(id)).or_default();
                let successor =
                    WeightedNode { node: edge.to, fraction: 0.0, predecessor: Some((index, id)) };
                successors.entry(edge.to).or_insert(successor).fraction +=
                    fraction * edge.probability;
                estimated_labels
                    .extend(edge.is_estimate.then(|| {
                        erase_branches(state_space.model(), &state_space.label_items(id))
                    }));
            }
        }
        for (label, successors) in by_label.into_iter().rev() {
            // The sample at one node may have missed a branch that is taken at another.
            let is_estimate =
                estimated_labels.contains(&erase_branches(self.state_space.model(), &label));
            self.add_prefix(parent, &label, successors.into_values().collect(), is_estimate);
        }
        Ok(())
    }

    fn add_prefix(
        &mut self,
        parent: usize,
        label: &[CoverageItem],
        mut weighted_nodes: Vec<WeightedNode>,
        is_estimate: bool,
    ) {
        let total: f64 = weighted_nodes.iter().map(|weighted_node| weighted_node.fraction).sum();
        weighted_nodes.iter_mut().for_each(|weighted_node| weighted_node.fraction /= total);
        weighted_nodes.sort_by(|left, right| right.fraction.total_cmp(&left.fraction));
        let parent = &self.prefixes[parent];
        let log_probability = parent.log_probability + libm::log(total);
        let node_fractions =
            weighted_nodes.iter().map(|weighted_node| (weighted_node.node, weighted_node.fraction));
        let upper_bound = log_probability
            + self.upper_bounds.compute_mixture_bound(&self.state_space, node_fractions);
        if upper_bound.is_nan() || upper_bound == f64::NEG_INFINITY {
            return;
        }
        let prefix = Prefix {
            log_probability,
            // Rounding error must not break a tie.
            upper_bound: if upper_bound > parent.upper_bound - PROBABILITY_TOLERANCE {
                parent.upper_bound
            } else {
                upper_bound
            },
            label_hash: FxBuildHasher.hash_one((parent.label_hash, label)),
            weighted_nodes: self.weighted_nodes.len()
                ..self.weighted_nodes.len() + weighted_nodes.len(),
            is_estimate: is_estimate || parent.is_estimate,
        };
        self.queue.push(((prefix.upper_bound / PROBABILITY_TOLERANCE) as i64, self.prefixes.len()));
        self.prefixes.push(prefix);
        self.weighted_nodes.extend(weighted_nodes);
    }
}
