//! Mixes flows, ignoring guards. A flow gives the frequency of each edge of a region's graph.
//!
//! A weighted sum of stationary flows is stationary under the probabilities that it defines, so
//! each transition keeps the fraction `balance` of its frequency in the covering flow.

use super::DEFAULT_MAX_STEPS;
use super::router::Router;
use crate::graph::Adjacency;
use crate::ir::{Model, Profile};
use crate::profile::Postman;
use crate::profile::opt::chain::RegionChain;
use crate::profile::region_graph::{EdgeRole, ORIGIN, RegionGraph, is_guard_free};
use crate::profile::weights::Weights;
use std::collections::VecDeque;

/// Above this many transitions the postman's flow, which is superlinear, is approximated.
const MAX_POSTMAN_TRANSITIONS: usize = 250_000;
/// The maximum mean steps for which a mixture stays in one part of the graph. With an exponential
/// tail, a stay reaches the step limit with probability e^−20.
const MAX_SOJOURN_STEPS: f64 = DEFAULT_MAX_STEPS as f64 / 20.0;
/// The probability below which the tests that are at a node are not propagated any further.
const MIN_PROPAGATED_PROBABILITY: f64 = 1e-18;

/// A flow that takes every transition: the postman's, or an approximation if the model exceeds
/// [`MAX_POSTMAN_TRANSITIONS`].
pub struct CoveringFlow<'a> {
    model: &'a Model,
    /// Indexed by region: its graph, and how often the suite takes each edge.
    regions: Vec<(RegionGraph, Vec<f64>)>,
    /// The total number of steps of the suite.
    pub step_count: f64,
    /// The maximum, over the roots, of the number of steps of the shortest test.
    pub min_test_length: f64,
    /// Whether tests follow the flows exactly: there is no guard, AND-state or asynchronous
    /// transition.
    pub is_chain_exact: bool,
}

impl<'a> CoveringFlow<'a> {
    pub fn new(model: &'a Model) -> CoveringFlow<'a> {
        let regions: Vec<_> = if model.transitions.len() <= MAX_POSTMAN_TRANSITIONS {
            Postman::new(model).into_flows().collect()
        } else {
            let graphs = RegionGraph::build_per_region(model, |_| true).into_iter();
            graphs.map(approximate_postman_flow).collect()
        };
        let step_counts = regions.iter().map(|(graph, flow)| count_transitions(graph, flow));
        let region_min_length = |(graph, _): &(RegionGraph, _)| find_min_test_length(graph);
        CoveringFlow {
            model,
            step_count: step_counts.sum(),
            is_chain_exact: is_guard_free(model)
                && !model.choices.iter().any(|choice| choice.is_asynchronous()),
            min_test_length: regions.first().map_or(0.0, region_min_length),
            regions,
        }
    }

    pub fn is_approximate(&self) -> bool {
        self.model.transitions.len() > MAX_POSTMAN_TRANSITIONS
    }

    /// Returns the profile of the flow, which is `cpp` unless the flow is approximate.
    pub fn to_profile(&self) -> Profile {
        let mut weights = Weights::zeros(self.model);
        for (graph, flow) in &self.regions {
            weights.set_from_flow(graph, flow);
        }
        weights.to_profile(self.model)
    }

    /// Returns `true` if the mean number of steps from a random step to the end of its test is at
    /// most a tenth of the default step limit, or at most `min_test_length`. This detects a rarely
    /// entered subgraph that tests almost never leave, which a simulation can miss.
    pub fn has_short_tests(&self, profile: &Profile) -> bool {
        let max_remaining_steps = (2.0 * MAX_SOJOURN_STEPS).max(self.min_test_length);
        let mut lengths = vec![0.0; self.regions.len()];
        for (region, (graph, _)) in self.regions.iter().enumerate().rev() {
            let chain = self.build_chain(graph, &lengths);
            let weights = self.collect_edge_weights(graph, profile);
            let is_short = |steps| steps <= max_remaining_steps;
            match chain.solve(&weights) {
                Some(solved) if solved.compute_mean_remaining_steps().is_some_and(is_short) => {
                    lengths[region] = solved.mean_length;
                }
                _ => return false,
            }
        }
        true
    }

    /// Returns a mixture in which the covering flow has the fraction `balance` of the steps, and
    /// the flow of `published` has the rest.
    pub fn mix(&self, published: &Profile, balance: f64) -> Profile {
        if balance == 1.0 {
            return self.to_profile();
        }
        let mut weights = Weights::zeros(self.model);
        let mut lengths = vec![0.0; self.regions.len()];
        for (region, (graph, suite_flow)) in self.regions.iter().enumerate().rev() {
            let chain = self.build_chain(graph, &lengths);
            // A path to `End` cannot rely on an asynchronous transition, whose probability is
            // fixed.
            let router = build_router(graph, |role| role != EdgeRole::Interrupt);
            let probabilities =
                chain.compute_probabilities(&self.collect_edge_weights(graph, published));
            let published_flow = propagate_tests(graph, &router, &probabilities);
            let covering_flow = chain.adjust_to_fixed_probabilities(suite_flow);
            let covering_steps = chain.count_steps(&covering_flow);
            let mut published_steps = chain.count_steps(&published_flow);
            if region > 0 {
                // The outer region fixes the number of runs, so short runs must not displace the
                // covering ones. `published_flow` is one run.
                published_steps =
                    published_steps.max(covering_steps / count_tests(graph, &covering_flow));
            }
            let mut covering_part = scale_flow(covering_flow, balance / covering_steps);
            let mut published_part = scale_flow(published_flow, (1.0 - balance) / published_steps);
            if chain.count_steps(suite_flow) / balance > MAX_SOJOURN_STEPS {
                self.shorten_tests(&chain, &router, &mut covering_part, &mut published_part);
            }
            let flow = add_flows(covering_part, &published_part);
            lengths[region] = chain.count_steps(&flow) / count_tests(graph, &flow);
            weights.set_from_flow(graph, &flow);
        }
        weights.to_profile(self.model)
    }

    /// Replaces some of `published_part` with the shortest test through each node, once for each
    /// [`MAX_SOJOURN_STEPS`] visits to it. Otherwise a cycle that carries the published flow is
    /// left once per covering suite, and on a large model those tests are truncated.
    fn shorten_tests(
        &self,
        chain: &RegionChain,
        router: &Router,
        covering_part: &mut [f64],
        published_part: &mut [f64],
    ) {
        let graph = chain.graph;
        let mut test_counts = vec![0.0; graph.nodes.len()];
        for (index, edge) in graph.edges.iter().enumerate() {
            let frequency = covering_part[index] + published_part[index];
            test_counts[edge.from as usize] +=
                frequency * chain.steps_at(edge.from) / MAX_SOJOURN_STEPS;
        }
        let mut short_tests = vec![0.0; graph.edges.len()];
        let unrestricted_router = build_router(graph, |_| true);
        unrestricted_router.route_from(&[ORIGIN], &mut test_counts.clone(), &mut short_tests);
        router.route_to(&[ORIGIN], &mut test_counts, &mut short_tests);
        let short_steps = chain.count_steps(&short_tests);
        let published_steps = chain.count_steps(published_part);
        let replaced_steps = short_steps.min(published_steps);
        if replaced_steps <= 0.0 {
            return;
        }
        for (flow, short_flow) in published_part.iter_mut().zip(short_tests) {
            *flow = *flow * (1.0 - replaced_steps / published_steps)
                + short_flow * (replaced_steps / short_steps);
        }
        // The step limit of a very deep model is twice its shortest test, which is the mean length
        // of an equal mixture. The factor 0.7 on the covering part keeps tests below that limit.
        if 2.5 * self.min_test_length > DEFAULT_MAX_STEPS as f64 {
            covering_part.iter_mut().for_each(|flow| *flow *= 0.7);
        }
    }

    fn build_chain<'n>(&self, graph: &'n RegionGraph, lengths: &[f64]) -> RegionChain<'n> {
        let solver_work = 100_000_000 + 1_000 * graph.edges.len() as u64;
        RegionChain::new(self.model, graph, lengths, solver_work)
    }

    fn collect_edge_weights(&self, graph: &RegionGraph, profile: &Profile) -> Vec<f64> {
        let weights = graph.edges.iter().map(|edge| match edge.role {
            EdgeRole::Transition(transition) => {
                profile.transition_probability(self.model, transition)
            }
            EdgeRole::Start(Some(root)) => profile.roots[root.index()],
            _ => 1.0,
        });
        weights.collect()
    }
}

fn approximate_postman_flow(graph: RegionGraph) -> (RegionGraph, Vec<f64>) {
    let is_required = |role| matches!(role, EdgeRole::Transition(_));
    let edges = graph.edges.iter();
    let mut flow: Vec<f64> = edges.map(|edge| is_required(edge.role).into()).collect();
    build_router(&graph, |_| true).complete_circulation(graph.nodes.len(), &mut flow);
    (graph, flow)
}

/// Returns the mean number of times that one test takes each edge.
///
/// The published probabilities can give a mean length of 1e300 and more, which no solver handles.
/// The propagation therefore has a work budget that is linear in the edges, and the tests that have
/// not ended when it is exhausted take a shortest path to `End`. The result is a circulation in
/// either case.
fn propagate_tests(graph: &RegionGraph, router: &Router, probabilities: &[f64]) -> Vec<f64> {
    let indexed_edges = graph.edges.iter().zip(0u32..);
    let outgoing = Adjacency::new(
        graph.nodes.len(),
        indexed_edges.map(|(edge, index)| (edge.from, (edge.to, index))),
    );
    let mut flow = vec![0.0; graph.edges.len()];
    // Indexed by node: the probability that has arrived and is not yet propagated.
    let mut pending = vec![0.0; graph.nodes.len()];
    pending[ORIGIN as usize] = 1.0;
    let mut queue = VecDeque::from([ORIGIN]);
    let mut remaining_work = 4_000_000 + 20 * graph.edges.len();
    while remaining_work > 0
        && let Some(node) = queue.pop_front()
    {
        let probability = std::mem::take(&mut pending[node as usize]);
        let outgoing_edges = &outgoing[node];
        remaining_work = remaining_work.saturating_sub(outgoing_edges.len());
        for &(target, edge) in outgoing_edges {
            let amount = probability * probabilities[edge as usize];
            flow[edge as usize] += amount;
            if target == ORIGIN {
                continue;
            }
            let total = &mut pending[target as usize];
            let was_queued = *total >= MIN_PROPAGATED_PROBABILITY;
            *total += amount;
            if !was_queued && *total >= MIN_PROPAGATED_PROBABILITY {
                queue.push_back(target);
            }
        }
    }
    router.route_to(&[ORIGIN], &mut pending, &mut flow);
    flow
}

fn build_router(graph: &RegionGraph, is_usable: impl Fn(EdgeRole) -> bool) -> Router {
    let indexed_edges = graph.edges.iter().zip(0..);
    let usable = indexed_edges.filter(|(edge, _)| is_usable(edge.role));
    let edges = usable.map(|(edge, index)| (edge.from, edge.to, index));
    Router::new(graph.nodes.len(), edges)
}

/// Returns the maximum, over the start edges of `graph`, of the steps of the shortest test.
fn find_min_test_length(graph: &RegionGraph) -> f64 {
    let next_edges = graph.find_bfs_tree(|edge| Some((edge.to, edge.from)));
    let count_steps_from = |node: u32| {
        let follow = |node: u32| {
            let index = next_edges[node as usize].filter(|_| node != ORIGIN)?;
            Some(graph.edges[index as usize])
        };
        let path = std::iter::successors(follow(node), |edge| follow(edge.to));
        path.filter(|edge| matches!(edge.role, EdgeRole::Transition(_))).count()
    };
    let starts = graph.edges.iter().filter(|edge| edge.from == ORIGIN);
    starts.map(|edge| count_steps_from(edge.to)).max().unwrap_or(0) as f64
}

fn count_transitions(graph: &RegionGraph, flow: &[f64]) -> f64 {
    sum_flow(graph, flow, |role| matches!(role, EdgeRole::Transition(_)))
}

fn count_tests(graph: &RegionGraph, flow: &[f64]) -> f64 {
    sum_flow(graph, flow, |role| matches!(role, EdgeRole::Start(_)))
}

fn sum_flow(graph: &RegionGraph, flow: &[f64], is_counted: fn(EdgeRole) -> bool) -> f64 {
    let edges = graph.edges.iter().zip(flow);
    edges.filter(|(edge, _)| is_counted(edge.role)).map(|(_, flow)| flow).sum()
}

fn scale_flow(flow: Vec<f64>, factor: f64) -> Vec<f64> {
    flow.into_iter().map(|amount| amount * factor).collect()
}

fn add_flows(flow: Vec<f64>, other: &[f64]) -> Vec<f64> {
    flow.into_iter().zip(other).map(|(left, right)| left + right).collect()
}
