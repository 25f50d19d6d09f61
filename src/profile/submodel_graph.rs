//! The graph on which `ch` counts leaves and `cl` counts paths: each sub-model separately, with
//! each of its macro states as a single node. Asynchronous transitions are omitted.

use super::weights::{ExtendedFloat, Weights};
use crate::graph::Adjacency;
use crate::ir::*;

/// The nodes are the model's states, followed by one macro-state node for each instance.
pub struct SubmodelGraph<'a> {
    model: &'a Model,
    /// The outgoing edges of each node, in order of declaration.
    pub edges: Adjacency<SubmodelEdge>,
    /// Indexed by node: whether every path to its sub-model's `End` needs an asynchronous
    /// transition.
    is_trapped: Vec<bool>,
}

#[derive(Clone, Copy)]
pub struct SubmodelEdge {
    pub transition: TransitionId,
    pub from: u32,
    pub to: u32,
}

impl<'a> SubmodelGraph<'a> {
    pub fn new(model: &'a Model) -> SubmodelGraph<'a> {
        let node_count = model.states.len() + model.instances.len();
        let edges = model.transition_ids().filter_map(|transition| {
            let Transition { choice, target, .. } = model[transition];
            let ChoiceSource::State(source) = model[choice].source else {
                return None;
            };
            let [from, to] =
                [source, target].map(|state| resolve_node(model, state, model[choice].instance));
            Some(SubmodelEdge { transition, from, to })
        });
        let predecessors =
            Adjacency::new(node_count, edges.clone().map(|edge| (edge.to, edge.from)));
        let end_nodes = model.instances.iter().filter_map(|instance| Some(instance.end?.0));
        let reaches_end = predecessors.compute_reachable(end_nodes.collect());
        let is_trapped = reaches_end.iter().map(|is_reaching| !is_reaching).collect();
        let edges = Adjacency::new(node_count, edges.map(|edge| (edge.from, edge)));
        SubmodelGraph { model, edges, is_trapped }
    }

    pub fn node_count(&self) -> usize {
        self.is_trapped.len()
    }

    /// Returns the start nodes of each sub-model, inner sub-models first: its `Invoke`, and then
    /// the targets of its asynchronous transitions, which may have no other incoming edge.
    pub fn list_start_nodes(&self) -> Vec<Vec<u32>> {
        let model = self.model;
        let mut starts: Vec<Vec<u32>> =
            model.instances.iter().map(|instance| vec![instance.invoke.0]).collect();
        for choice in model.choices.iter().filter(|choice| choice.is_asynchronous()) {
            let targets = choice
                .transitions
                .iter()
                .map(|id| resolve_node(model, model[id].target, choice.instance));
            starts[choice.instance.index()].extend(targets);
        }
        starts.reverse();
        starts
    }

    /// Returns the entry of `counts` for the `Invoke` inside the macro state `node`, or 0 for any
    /// other node. `counts` has the number of leaves or paths below each node.
    pub fn inner_count(&self, node: u32, counts: &[ExtendedFloat]) -> ExtendedFloat {
        match (node as usize).checked_sub(self.model.states.len()) {
            Some(instance) => counts[self.model.instances[instance].invoke.index()],
            None => ExtendedFloat::default(),
        }
    }

    /// Returns the weight of `edge`, given the number of leaves or paths below its target. A
    /// subgraph that only asynchronous transitions leave counts as one path to `End`.
    pub fn compute_edge_weight(
        &self,
        edge: SubmodelEdge,
        target_count: ExtendedFloat,
    ) -> ExtendedFloat {
        if self.is_trapped[edge.to as usize] && !self.is_trapped[edge.from as usize] {
            ExtendedFloat::ONE
        } else {
            target_count
        }
    }

    /// Combines the weights of `transitions` with those of the roots. The weight of a root is the
    /// entry of `counts` for its `Invoke`.
    pub fn build_weights(
        &self,
        transitions: Vec<ExtendedFloat>,
        counts: &[ExtendedFloat],
    ) -> Weights {
        let root_weight = |root: &Root| counts[self.model[root.instance].invoke.index()];
        let roots = self.model.roots.iter().map(root_weight).collect();
        Weights { transitions, roots }
    }
}

/// Returns the node of `state` in the sub-model `scope`. The `Invoke` and `End` of a macro state
/// are a single node in the enclosing instance.
fn resolve_node(model: &Model, state: StateId, scope: InstanceId) -> u32 {
    match model[state].instance {
        instance if instance == scope => state.0,
        instance => model.states.len() as u32 + instance.0,
    }
}
