//! Solves the directed Chinese postman problem, by min-cost circulation and an Euler tour: the
//! suite of minimum total length that takes every transition, ignoring guards. Each region is
//! solved separately, with an AND-state treated as a plain state.

use super::region_graph::{EdgeRole, ORIGIN, RegionEdge, RegionGraph, RegionNode};
use super::weights::{ExtendedFloat, Weights};
use crate::graph::{EulerTour, FlowEdge, solve_connected_circulation};
use crate::ir::{Model, RegionId, RootId, StateId, TransitionId};
use crate::random::SeededRng;

pub struct Postman {
    regions: Vec<RegionFlow>,
    /// Indexed by `TransitionId`.
    traversal_counts: Vec<u64>,
    /// Indexed by `RootId`.
    start_counts: Vec<u64>,
}

/// Whether a suite must, may or must not take a transition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EdgeRequirement {
    Required,
    /// The suite may take the transition to reach a required one.
    Optional,
    Forbidden,
}

/// One test, or one run of a region.
#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    /// `None` in a region of an AND-state.
    pub root: Option<RootId>,
    /// Each transition, with its source state. The steps lead to `End`, except in a region that
    /// cannot reach its `End` and must be interrupted.
    pub steps: Vec<(StateId, TransitionId)>,
}

impl Postman {
    pub fn new(model: &Model) -> Postman {
        Postman::with_requirements(model, |_| EdgeRequirement::Required)
    }

    /// Solves for the given requirements, omitting a required transition that no complete test can
    /// take. The suite is optimal unless its flow has several connected components. Those are
    /// joined by shortest paths, because joining them optimally is NP-hard.
    pub fn with_requirements(
        model: &Model,
        requirement_of: impl Fn(TransitionId) -> EdgeRequirement,
    ) -> Postman {
        let graphs = RegionGraph::build_per_region(model, |transition| {
            requirement_of(transition) != EdgeRequirement::Forbidden
        });
        let solve = |graph| {
            RegionFlow::new(graph, |transition| {
                requirement_of(transition) == EdgeRequirement::Required
            })
        };
        let regions: Vec<RegionFlow> = graphs.into_iter().map(solve).collect();
        let (mut traversal_counts, mut start_counts) =
            (vec![0; model.transitions.len()], vec![0; model.roots.len()]);
        for (edge, &amount) in
            regions.iter().flat_map(|flow| flow.graph.edges.iter().zip(&flow.amounts))
        {
            match edge.role {
                EdgeRole::Transition(transition) => traversal_counts[transition.index()] = amount,
                EdgeRole::Start(Some(root)) => start_counts[root.index()] = amount,
                _ => {}
            }
        }
        Postman { regions, traversal_counts, start_counts }
    }

    /// Returns how often the suite takes `transition`.
    pub fn traversal_count(&self, transition: TransitionId) -> u64 {
        self.traversal_counts[transition.index()]
    }

    /// Returns the total number of steps of the routes of all the regions.
    pub fn step_count(&self) -> u64 {
        self.traversal_counts.iter().sum()
    }

    pub fn test_count(&self) -> u64 {
        self.start_counts.iter().sum()
    }

    /// Generates the routes of `region` lazily. Transitions that are not yet taken come first where
    /// possible: in order of declaration or, given a `seed`, in random order.
    pub fn generate_routes(
        &self,
        region: RegionId,
        seed: Option<u64>,
    ) -> impl Iterator<Item = Route> + '_ {
        let RegionFlow { graph, flow_edges, amounts } = &self.regions[region.index()];
        let rng = seed.map(|seed| SeededRng::new(seed, region.0.into()));
        let tour = EulerTour::new(graph.nodes.len(), flow_edges, amounts, ORIGIN, rng);
        let mut edges = tour.map(|edge_index| graph.edges[edge_index]);
        std::iter::from_fn(move || {
            let EdgeRole::Start(root) = edges.next()?.role else {
                return None;
            };
            let (mut steps, mut source) = (Vec::new(), None);
            for edge in edges.by_ref().take_while(|edge| edge.to != ORIGIN) {
                if let RegionNode::State(state) = graph.nodes[edge.from as usize] {
                    source = Some(state);
                }
                if let EdgeRole::Transition(transition) = edge.role {
                    steps.push((source?, transition));
                }
            }
            Some(Route { root, steps })
        })
    }

    /// Returns, for each region, its graph and how often the suite takes each edge.
    pub(super) fn flows(
        &self,
    ) -> impl DoubleEndedIterator<Item = (&RegionGraph, &[u64])> + ExactSizeIterator {
        self.regions.iter().map(|flow| (&flow.graph, &flow.amounts[..]))
    }

    /// Like [`Postman::flows`], by value and as floats.
    pub(super) fn into_flows(self) -> impl Iterator<Item = (RegionGraph, Vec<f64>)> {
        self.regions.into_iter().map(|flow| {
            let amounts = flow.amounts.iter().map(|&amount| amount as f64);
            (flow.graph, amounts.collect())
        })
    }

    /// Returns the weights of the `cpp` profile.
    pub(super) fn to_weights(&self) -> Weights {
        let to_weights = |counts: &[u64]| {
            counts.iter().map(|&count| ExtendedFloat::from(count as f64)).collect()
        };
        Weights {
            transitions: to_weights(&self.traversal_counts),
            roots: to_weights(&self.start_counts),
        }
    }
}

/// How often the suite of one region takes each edge.
struct RegionFlow {
    graph: RegionGraph,
    flow_edges: Vec<FlowEdge>,
    amounts: Vec<u64>,
}

impl RegionFlow {
    fn new(graph: RegionGraph, is_required: impl Fn(TransitionId) -> bool) -> RegionFlow {
        let to_flow_edge = |&RegionEdge { from, to, role }: &RegionEdge| FlowEdge {
            from,
            to,
            cost: matches!(role, EdgeRole::Transition(_) | EdgeRole::Abandon).into(),
            min_flow: matches!(role, EdgeRole::Transition(transition) if is_required(transition))
                .into(),
        };
        let mut flow_edges: Vec<FlowEdge> = graph.edges.iter().map(to_flow_edge).collect();
        // The graph is pruned, so every edge is on a cycle.
        let amounts = solve_connected_circulation(graph.nodes.len(), &mut flow_edges, ORIGIN);
        RegionFlow { amounts: amounts.unwrap_or_default(), graph, flow_edges }
    }
}
