//! Converts a region to a directed graph, ignoring guards, in which every test is a cycle through
//! [`ORIGIN`].
//!
//! There is a node for each state and for each asynchronous choice. A state has a zero-cost edge to
//! the innermost choice that can interrupt it, and each such choice to the next enclosing one, so
//! the size of the graph is linear in that of the model.

use crate::graph::build_bfs_tree;
use crate::ir::*;

/// The node at which every test starts and ends.
pub const ORIGIN: u32 = 0;

#[derive(Clone)]
pub struct RegionGraph {
    pub nodes: Vec<RegionNode>,
    pub edges: Vec<RegionEdge>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum RegionNode {
    Origin,
    State(StateId),
    Asynchronous(ChoiceId),
}

#[derive(Clone, Copy)]
pub struct RegionEdge {
    pub from: u32,
    pub to: u32,
    pub role: EdgeRole,
}

#[derive(Clone, Copy, PartialEq)]
pub enum EdgeRole {
    Transition(TransitionId),
    /// An edge from the origin to the `Invoke` of a root or, if `None`, of an AND-state's region.
    Start(Option<RootId>),
    /// An edge from a final state to the origin.
    Finish,
    /// An edge to an asynchronous choice.
    Interrupt,
    /// An edge to the origin from a state that cannot reach its region's `End`. The region stays
    /// active until its AND-state is interrupted.
    Abandon,
}

/// Returns `true` if the model allows every walk along its graph, apart from runtime errors.
pub fn is_guard_free(model: &Model) -> bool {
    let is_unconditional =
        |choice: &Choice| choice.pool == Pool::Ordinary && choice.conditions().next().is_none();
    let is_unguarded =
        |transition: &Transition| transition.pool == Pool::Ordinary && transition.guard().is_none();
    model.regions.len() == 1
        && model.choices.iter().all(is_unconditional)
        && model.transitions.iter().all(is_unguarded)
}

impl RegionGraph {
    /// Returns one graph for each `RegionId`. It has the transitions that satisfy `is_usable` and
    /// that a complete test can take.
    pub fn build_per_region(
        model: &Model,
        is_usable: impl Fn(TransitionId) -> bool,
    ) -> Vec<RegionGraph> {
        let mut builder = GraphBuilder {
            model,
            graphs: vec![RegionGraph::empty(); model.regions.len()],
            state_nodes: Vec::with_capacity(model.states.len()),
            choice_nodes: vec![None; model.choices.len()],
        };
        model.state_ids().for_each(|state| builder.add_state(state));
        builder.add_start_edges();
        for transition in model.transition_ids().filter(|&transition| is_usable(transition)) {
            builder.add_transition(transition);
        }
        let mut graphs = builder.graphs;
        graphs.iter_mut().skip(1).for_each(RegionGraph::add_abandon_edges);
        graphs.iter_mut().for_each(RegionGraph::prune);
        graphs
    }

    /// Returns, for each node, the index of the edge by which a breadth-first search from the
    /// origin reaches it. `endpoints` returns the tail and the head of an edge, or `None` to skip
    /// it.
    pub fn find_bfs_tree(
        &self,
        endpoints: impl Fn(&RegionEdge) -> Option<(u32, u32)>,
    ) -> Vec<Option<u32>> {
        let edges = self.edges.iter().zip(0..);
        let directed_edges = edges
            .filter_map(|(edge, index)| endpoints(edge).map(|(tail, head)| (tail, head, index)));
        build_bfs_tree(self.nodes.len(), directed_edges, ORIGIN)
    }

    fn empty() -> RegionGraph {
        RegionGraph { nodes: vec![RegionNode::Origin], edges: Vec::new() }
    }

    fn add_node(&mut self, node: RegionNode) -> u32 {
        self.nodes.push(node);
        self.nodes.len() as u32 - 1
    }

    fn add_edge(&mut self, from: u32, to: u32, role: EdgeRole) {
        self.edges.push(RegionEdge { from, to, role });
    }

    fn add_abandon_edges(&mut self) {
        for (node, edge_toward_origin) in
            (0..).zip(self.find_bfs_tree(|edge| Some((edge.to, edge.from))))
        {
            if edge_toward_origin.is_none()
                && matches!(self.nodes[node as usize], RegionNode::State(_))
            {
                self.add_edge(node, ORIGIN, EdgeRole::Abandon);
            }
        }
    }

    /// Removes the nodes that are on no cycle through the origin.
    fn prune(&mut self) {
        let forward_tree = self.find_bfs_tree(|edge| Some((edge.from, edge.to)));
        let backward_tree = self.find_bfs_tree(|edge| Some((edge.to, edge.from)));
        let mut pruned = RegionGraph::empty();
        let mut new_indices = vec![Some(ORIGIN)];
        for (index, &node) in self.nodes.iter().enumerate().skip(1) {
            new_indices
                .push(forward_tree[index].and(backward_tree[index]).map(|_| pruned.add_node(node)));
        }
        for edge in &self.edges {
            if let (Some(from), Some(to)) =
                (new_indices[edge.from as usize], new_indices[edge.to as usize])
            {
                pruned.add_edge(from, to, edge.role);
            }
        }
        *self = pruned;
    }
}

struct GraphBuilder<'a> {
    model: &'a Model,
    graphs: Vec<RegionGraph>,
    /// Indexed by `StateId`: the node in the graph of the state's region.
    state_nodes: Vec<u32>,
    /// Indexed by `ChoiceId`: the node of an asynchronous choice, once it has been added.
    choice_nodes: Vec<Option<u32>>,
}

impl GraphBuilder<'_> {
    fn add_state(&mut self, state: StateId) {
        let model = self.model;
        let graph = &mut self.graphs[model.region_of(state).index()];
        let mut from = graph.add_node(RegionNode::State(state));
        self.state_nodes.push(from);
        if model.is_final(state) {
            graph.add_edge(from, ORIGIN, EdgeRole::Finish);
        }
        // The choices that follow a given choice in this list are the same for every state.
        for choice in model.outgoing_choices(state).skip(model.choices_of(state).len()) {
            let existing_node = self.choice_nodes[choice.index()];
            let to =
                existing_node.unwrap_or_else(|| graph.add_node(RegionNode::Asynchronous(choice)));
            graph.add_edge(from, to, EdgeRole::Interrupt);
            if existing_node.is_some() {
                break;
            }
            (self.choice_nodes[choice.index()], from) = (Some(to), to);
        }
    }

    fn add_start_edges(&mut self) {
        let model = self.model;
        let roots = model.root_ids().map(|root| (model[root].instance, Some(root)));
        let regions = model.regions.iter().filter_map(|region| region.owner);
        for (instance, root) in roots.chain(regions.map(|(_, instance)| (instance, None))) {
            let invoke = self.state_nodes[model[instance].invoke.index()];
            self.graphs[model[instance].region.index()].add_edge(
                ORIGIN,
                invoke,
                EdgeRole::Start(root),
            );
        }
    }

    fn add_transition(&mut self, transition: TransitionId) {
        let Transition { choice, target, .. } = self.model[transition];
        let from = match self.model[choice].source {
            ChoiceSource::State(state) => Some(self.state_nodes[state.index()]),
            _ => self.choice_nodes[choice.index()],
        };
        if let Some(from) = from {
            let graph = &mut self.graphs[self.model.region_of(target).index()];
            graph.add_edge(
                from,
                self.state_nodes[target.index()],
                EdgeRole::Transition(transition),
            );
        }
    }
}
