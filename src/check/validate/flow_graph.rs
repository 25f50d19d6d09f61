//! The control-flow graph of an expanded model, ignoring guards. Its size is linear in the model's.
//!
//! Each state is a node. Each instance has two *scope nodes*, so that an asynchronous transition is
//! one edge instead of one from every state in its scope. The *anywhere* node is the source of the
//! instance's `*` transitions. It leads to the *interrupt* node, the source of the `S.*`
//! transitions of the containing state, which leads to the parent's *anywhere* node. An AND-state
//! leads to its regions' `Invoke` states. Their `End` states lead to a *join* node, which is the
//! source of the AND-state's outgoing transitions.

use crate::graph::Adjacency;
use crate::ir::{ChoiceSource, InstanceId, InstanceKind, Model, StateId};
use std::cell::OnceCell;
use std::collections::VecDeque;

pub type FlowNode = u32;

pub struct FlowGraph {
    /// `(source, target)` pairs. The transitions come first, indexed by `TransitionId`.
    pub edges: Vec<(FlowNode, FlowNode)>,
    /// Indexed by [`Direction`]: the lazily built [`FlowGraph::incident_edges`] of each node.
    adjacency: [OnceCell<Adjacency<(u32, FlowNode)>>; 2],
    pub node_count: usize,
    state_count: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Backward,
}

/// Numbers the anywhere, interrupt and join nodes, three for each instance, after the state nodes.
/// The field is the number of states.
#[derive(Clone, Copy)]
struct NodeNumbering(u32);

impl NodeNumbering {
    fn anywhere_node(self, instance: InstanceId) -> FlowNode {
        self.0 + 3 * instance.0
    }

    fn interrupt_node(self, instance: InstanceId) -> FlowNode {
        self.anywhere_node(instance) + 1
    }

    /// Returns the node of `state` or, for an AND-state, the join node, which belongs to its first
    /// region.
    fn exit_node(self, model: &Model, state: StateId) -> FlowNode {
        model[state]
            .and_state
            .as_ref()
            .map_or(state.0, |and_state| self.anywhere_node(and_state.regions[0]) + 2)
    }

    /// Returns the innermost scope node whose asynchronous transitions apply in `state`.
    fn find_scope_node(self, model: &Model, state: StateId) -> Option<FlowNode> {
        let id = model[state].instance;
        let instance = &model[id];
        match instance.kind {
            _ if instance.invoke == state => Some(self.interrupt_node(id)),
            _ if instance.end != Some(state) => Some(self.anywhere_node(id)),
            InstanceKind::Region => Some(self.interrupt_node(id)),
            InstanceKind::Macro | InstanceKind::Root => {
                instance.parent.map(|parent| self.anywhere_node(parent))
            }
        }
    }

    fn source_node(self, model: &Model, source: ChoiceSource) -> FlowNode {
        match source {
            ChoiceSource::State(state) => self.exit_node(model, state),
            ChoiceSource::Anywhere(instance) => self.anywhere_node(instance),
            ChoiceSource::WithinMacro(instance) => self.interrupt_node(instance),
            ChoiceSource::WithinAnd(state) => model[state]
                .and_state
                .as_ref()
                .map_or(state.0, |and_state| self.interrupt_node(and_state.regions[0])),
        }
    }
}

impl FlowGraph {
    pub fn new(model: &Model) -> FlowGraph {
        let numbering = NodeNumbering(model.states.len() as u32);
        let mut edges: Vec<(FlowNode, FlowNode)> = model
            .transitions
            .iter()
            .map(|transition| {
                (numbering.source_node(model, model[transition.choice].source), transition.target.0)
            })
            .collect();
        let has_asynchronous = model.choices.iter().any(|choice| choice.is_asynchronous());
        for state in model.state_ids() {
            let (and_state, exit_node) =
                (model[state].and_state.as_deref(), numbering.exit_node(model, state));
            if has_asynchronous && (and_state.is_some() || model.is_interruptible(state)) {
                edges.extend(
                    numbering.find_scope_node(model, state).map(|scope| (exit_node, scope)),
                );
            }
            let regions = and_state.map_or(&[][..], |and_state| &and_state.regions);
            let can_join = regions.iter().all(|&region| model[region].end.is_some());
            for &region in regions {
                edges.push((state.0, model[region].invoke.0));
                edges.extend(model[region].end.filter(|_| can_join).map(|end| (end.0, exit_node)));
                if region != regions[0] {
                    edges.push((
                        numbering.interrupt_node(region),
                        numbering.interrupt_node(regions[0]),
                    ));
                }
            }
        }
        for id in model.instance_ids().filter(|_| has_asynchronous) {
            edges.push((numbering.anywhere_node(id), numbering.interrupt_node(id)));
            edges.extend(
                model[id]
                    .parent
                    .map(|parent| (numbering.interrupt_node(id), numbering.anywhere_node(parent))),
            );
        }
        let node_count = model.states.len() + 3 * model.instances.len();
        FlowGraph { adjacency: Default::default(), edges, node_count, state_count: numbering.0 }
    }

    /// Returns the source node of the transitions that `state` declares.
    pub fn exit_node(&self, model: &Model, state: StateId) -> FlowNode {
        NodeNumbering(self.state_count).exit_node(model, state)
    }

    /// Returns the node through which every asynchronous exit from `instance` passes.
    pub fn interrupt_node(&self, instance: InstanceId) -> FlowNode {
        NodeNumbering(self.state_count).interrupt_node(instance)
    }

    pub fn to_state(&self, node: FlowNode) -> Option<StateId> {
        (node < self.state_count).then_some(StateId(node))
    }

    /// Returns `true` for the join node of an AND-state, which requires all its incoming edges.
    pub fn is_join(&self, node: FlowNode) -> bool {
        node >= self.state_count && (node - self.state_count) % 3 == 2
    }

    /// Returns `true` for an anywhere node or an interrupt node.
    pub fn is_scope(&self, node: FlowNode) -> bool {
        node >= self.state_count && !self.is_join(node)
    }

    /// Returns the endpoints of `edge` in the order of a traversal in `direction`.
    fn endpoints(&self, edge: u32, direction: Direction) -> (FlowNode, FlowNode) {
        let (from, to) = self.edges[edge as usize];
        match direction {
            Direction::Forward => (from, to),
            Direction::Backward => (to, from),
        }
    }

    /// Returns the index and other endpoint of each edge that leaves `node` in `direction`.
    pub fn incident_edges(
        &self,
        node: FlowNode,
        direction: Direction,
    ) -> impl ExactSizeIterator<Item = (u32, FlowNode)> {
        let adjacency = self.adjacency[direction as usize].get_or_init(|| {
            let make_entry = |edge| {
                let (from, to) = self.endpoints(edge, direction);
                (from, (edge, to))
            };
            Adjacency::new(self.node_count, (0..self.edges.len() as u32).map(make_entry))
        });
        adjacency[node].iter().copied()
    }

    /// Returns, indexed by node, whether it is reachable from `seeds` along enabled edges.
    pub fn find_reachable(
        &self,
        seeds: impl IntoIterator<Item = FlowNode>,
        direction: Direction,
        is_enabled: impl Fn(u32) -> bool,
    ) -> Vec<bool> {
        let mut is_reached = vec![false; self.node_count];
        let mut queue = VecDeque::from_iter(seeds);
        queue.iter().for_each(|&seed| is_reached[seed as usize] = true);
        while let Some(node) = queue.pop_front() {
            for (edge, to) in self.incident_edges(node, direction) {
                if !is_reached[to as usize] && is_enabled(edge) {
                    is_reached[to as usize] = true;
                    queue.push_back(to);
                }
            }
        }
        is_reached
    }
}
