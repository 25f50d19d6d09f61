//! The graph of a model's configurations, which is expanded on demand.

mod edges;
mod nodes;

use super::boundary_values::BoundaryValueFinder;
use super::config::{InputSampling, SearchConfig};
use super::context::SearchContext;
use crate::coverage::{Coverage, CoverageItem, CoverageKind};
use crate::dataflow::{Precision, Relevance};
use crate::eval::RuntimeError;
use crate::explore::{Decision, StateInterner, StateKey, run_metered};
use crate::graph::Adjacency;
use crate::interp::{Configuration, Machine, Trace};
use crate::ir::*;
use crate::source::Span;
use rustc_hash::FxHashSet;
use std::sync::Arc;

pub type NodeId = u32;
pub type EdgeId = u32;

/// The node at which tests start. Its edges lead to the roots and do not count as steps.
pub const ORIGIN: NodeId = 0;

/// The length limit that allows tests of any length.
pub const NO_LENGTH_LIMIT: u32 = u32::MAX;

pub struct StateSpace<'g> {
    pub context: &'g SearchContext<'g>,
    pub config: SearchConfig,
    pub relevance: Arc<Relevance>,
    pub machine: Machine<'g>,
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    pub work: u64,
    /// A variable slot for which only a sample of the values was tried.
    pub sampled_slot: Option<VariableSlot>,
    /// Whether some choice had too many outcomes to try them all.
    pub is_truncated: bool,
    /// Whether nodes were left without edges because of the maximum test length.
    pub is_depth_limited: bool,
    /// The first runtime error of each choice.
    pub choice_errors: indexmap::IndexMap<ChoiceId, RuntimeError>,
    /// The span of every runtime error that occurred in taking a choice.
    pub error_spans: indexmap::IndexSet<Span>,
    /// The first runtime error in starting a test or in listing a configuration's moves.
    pub first_node_error: Option<RuntimeError>,
    items: Vec<CoverageItem>,
    /// Id `n` of the interner is node `n + 1`.
    interner: StateInterner,
    /// The choices that expansion has fired. The operations of the first firing of each cost no
    /// work, so that the budget always suffices for one pass through the model.
    fired_choices: FxHashSet<ChoiceId>,
    boundary_values: BoundaryValueFinder<'g>,
    /// An empty coverage tracker, used to list the items of a step.
    pub(super) scratch_coverage: Coverage<'g>,
    scratch_test: Trace,
    scratch_key: StateKey,
}

pub struct Node {
    /// A representative of the node's configurations. `None` for the origin.
    pub configuration: Option<Configuration>,
    /// Indexed by region: the transition that led to its state. Empty unless pairs are tracked.
    pub last_transitions: Box<[Option<TransitionId>]>,
    pub edges: Vec<EdgeId>,
    pub is_expanded: bool,
    /// A lower bound on the steps to `End`. It is 0 exactly if the test has ended, and
    /// `UNREACHABLE` if no test ends from here.
    pub min_steps_to_end: u32,
    /// The steps that the regions of AND-states must still take, ignoring guards.
    pub pending_region_steps: u32,
}

pub struct Edge {
    pub from: NodeId,
    pub to: NodeId,
    pub label: EdgeLabel,
    pub decisions: Box<[Decision]>,
    /// The total probability of the random steps that the edge represents.
    pub probability: f64,
    /// Whether `probability` is estimated from a sample of the input values.
    pub is_estimate: bool,
    items: std::ops::Range<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EdgeLabel {
    Start(RootId),
    Step(TransitionId),
}

impl<'g> StateSpace<'g> {
    pub fn new(context: &'g SearchContext<'g>, config: SearchConfig) -> StateSpace<'g> {
        let relevance = if config.tracks_probes() {
            context.analyses.probe_relevance(config.precision)
        } else {
            context.analyses.relevance(config.precision)
        };
        StateSpace::with_relevance(context, config, relevance.clone())
    }

    /// A space whose nodes are distinguished by the variables of `relevance`.
    pub fn with_relevance(
        context: &'g SearchContext<'g>,
        config: SearchConfig,
        relevance: Arc<Relevance>,
    ) -> StateSpace<'g> {
        let model = context.model;
        let origin = Node {
            configuration: None,
            last_transitions: Box::default(),
            edges: Vec::new(),
            is_expanded: false,
            min_steps_to_end: 1,
            pending_region_steps: 0,
        };
        StateSpace {
            context,
            config,
            relevance,
            machine: context.create_machine(),
            nodes: vec![origin],
            edges: Vec::new(),
            work: 0,
            sampled_slot: None,
            is_truncated: false,
            is_depth_limited: false,
            choice_errors: Default::default(),
            error_spans: Default::default(),
            first_node_error: None,
            items: Vec::new(),
            interner: StateInterner::default(),
            fired_choices: FxHashSet::default(),
            boundary_values: BoundaryValueFinder::new(model),
            scratch_coverage: Coverage::new(model, config.tracks(CoverageKind::Pairs)),
            scratch_test: Trace::default(),
            scratch_key: StateKey::default(),
        }
    }

    /// Removes all edges, all recorded errors, and all nodes but the origin.
    pub fn clear(&mut self) {
        self.nodes.truncate(1);
        (self.nodes[0].edges, self.nodes[0].is_expanded) = (Vec::new(), false);
        self.edges.clear();
        self.items.clear();
        self.interner = StateInterner::default();
        self.choice_errors.clear();
        self.error_spans.clear();
        (self.sampled_slot, self.first_node_error) = (None, None);
        (self.is_truncated, self.is_depth_limited) = (false, false);
    }

    pub fn model(&self) -> &'g Model {
        self.context.model
    }

    pub fn node(&self, node: NodeId) -> &Node {
        &self.nodes[node as usize]
    }

    pub fn edge(&self, edge: EdgeId) -> &Edge {
        &self.edges[edge as usize]
    }

    /// The items that `edge` covers, in sorted order.
    pub fn items(&self, edge: EdgeId) -> &[CoverageItem] {
        let items = &self.edge(edge).items;
        &self.items[items.start as usize..items.end as usize]
    }

    /// Returns the items that identify the step of `edge`, ignoring values: the start state of its
    /// root, or the items that it covers.
    pub fn label_items(&self, edge: EdgeId) -> Vec<CoverageItem> {
        match self.edge(edge).label {
            EdgeLabel::Start(root) => vec![CoverageItem::State(self.model().initial_state(root))],
            EdgeLabel::Step(_) => self.items(edge).to_vec(),
        }
    }

    /// The states of a node's running regions, outer ones first.
    pub fn states(&self, node: NodeId) -> impl Iterator<Item = StateId> + Clone {
        self.node(node).configuration.iter().flat_map(Configuration::states)
    }

    /// Returns `true` if some input values, or combinations of them, were not tried.
    pub fn is_sampled(&self) -> bool {
        self.sampled_slot.is_some() || self.is_truncated
    }

    pub fn is_fully_expanded(&self) -> bool {
        self.nodes.iter().all(|node| node.is_expanded || node.min_steps_to_end == 0)
    }

    /// Returns `true` if the edges of each expanded node represent all of its possible steps.
    pub fn is_exact(&self) -> bool {
        let may_hide_errors =
            self.config.precision == Precision::Guards && !self.choice_errors.is_empty();
        !self.is_sampled() && !may_hide_errors && self.find_placeholder_variable().is_none()
    }

    /// Returns a relevant observed variable without a distribution, whose values are therefore
    /// unknown.
    pub fn find_placeholder_variable(&self) -> Option<VariableId> {
        self.relevance.find_placeholder_variable(self.model())
    }

    /// Restores the machine to the configuration of `node`.
    pub fn restore_node(&mut self, node: NodeId) {
        if let Some(configuration) = &self.nodes[node as usize].configuration {
            self.machine.restore_configuration(configuration);
        }
    }

    /// Restores the machine to `before` after a runtime error, and adds the failed step's work.
    pub fn recover_from_error(&mut self, before: &Configuration) {
        run_metered(&mut self.work, &mut self.machine, |machine| {
            machine.restore_configuration(before)
        });
    }

    /// Expands a new state space breadth first. Returns `false` if it stopped early: because
    /// `budget` was exceeded or, under `InputSampling::Exhaustive`, because some input values could
    /// not be tried. A node that no test of `max_length` steps can pass through gets no edges.
    pub fn expand_breadth_first(&mut self, budget: u64, max_length: u32) -> bool {
        let (work_limit, mut node_index, mut depths) = (self.work + budget, 0, vec![0u32]);
        while node_index < self.nodes.len() {
            if self.work > work_limit
                || self.config.sampling == InputSampling::Exhaustive && self.is_sampled()
            {
                return false;
            }
            let (depth, node) = (depths[node_index], &mut self.nodes[node_index]);
            if depth.saturating_add(node.min_steps_to_end) > max_length {
                (node.is_expanded, self.is_depth_limited) = (true, true);
            }
            self.expand(node_index as NodeId);
            depths.resize(self.nodes.len(), depth + u32::from(node_index != ORIGIN as usize));
            node_index += 1;
        }
        true
    }

    /// Returns, for each node, the minimum steps to `End` along known edges that satisfy
    /// `is_allowed`.
    pub fn compute_distances_to_end(&self, is_allowed: impl Fn(&Edge) -> bool) -> Vec<u32> {
        let allowed_edges = self.edges.iter().filter(|edge| is_allowed(edge));
        let reversed_edges: Vec<_> = allowed_edges.map(|edge| (edge.to, edge.from)).collect();
        let incoming = Adjacency::new(self.nodes.len(), reversed_edges.iter().copied());
        let end_nodes =
            (0..self.nodes.len() as NodeId).filter(|&node| self.node(node).min_steps_to_end == 0);
        incoming.compute_bfs_distances(end_nodes)
    }
}
