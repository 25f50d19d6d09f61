//! Builds the diagram of a model.

use super::labels::LabelBuilder;
use super::{Diagram, DiagramEdge, DiagramNode, NodeShape, Subgraph};
use crate::ir::*;
use crate::report::label::sanitize_label;
use crate::source::Sources;
use crate::text::format_percent;
use rustc_hash::FxHashMap;

struct DiagramBuilder<'m> {
    model: &'m Model,
    labels: LabelBuilder<'m>,
    subgraphs: Vec<Subgraph>,
    /// Indexed by `InstanceId`: the instance's group node in the subgraph of its parent.
    group_nodes: Vec<usize>,
    /// Nodes that are created on demand, keyed by subgraph and by a state of another subgraph, or
    /// `None` for `*`.
    proxy_nodes: FxHashMap<(usize, Option<StateId>), usize>,
}

impl Diagram {
    pub fn new(model: &Model, profile: &Profile, sources: &Sources) -> Diagram {
        let mut builder = DiagramBuilder {
            model,
            labels: LabelBuilder::new(model, profile, sources),
            subgraphs: Vec::new(),
            group_nodes: vec![0; model.instances.len()],
            proxy_nodes: FxHashMap::default(),
        };
        if has_use_cases(model) {
            builder.add_use_cases(profile);
        }
        model.instance_ids().for_each(|id| builder.add_subgraph(id));
        model.choice_ids().for_each(|id| builder.add_choice(id));
        Diagram { subgraphs: builder.subgraphs }
    }

    pub(crate) fn subgraph_index(model: &Model, instance: InstanceId) -> usize {
        instance.index() + usize::from(has_use_cases(model))
    }
}

fn has_use_cases(model: &Model) -> bool {
    model.roots.len() > 1 || model[RootId(0)].use_case.is_some()
}

impl DiagramBuilder<'_> {
    fn add_use_cases(&mut self, profile: &Profile) {
        let mut subgraph = Subgraph { title: "Use cases".to_owned(), ..Subgraph::default() };
        subgraph.add_node(DiagramNode::new(NodeShape::Start, "Use cases", None));
        for (root, &probability) in self.model.roots.iter().zip(&profile.roots) {
            let name = root.use_case.as_ref().map(|use_case| use_case.name.as_str());
            let name = name.unwrap_or(&self.model[root.instance].model_name);
            let invoke = self.model[root.instance].invoke;
            let to = subgraph.add_node(self.build_group_node(name, invoke, &[root.instance]));
            subgraph.edges.push(DiagramEdge {
                from: 0,
                to,
                is_asynchronous: false,
                label_parts: Vec::new(),
                probability: format_percent(probability),
                transitions: IdRange::new(0..0),
            });
        }
        self.subgraphs.push(subgraph);
    }

    fn add_subgraph(&mut self, id: InstanceId) {
        let (model, instance) = (self.model, &self.model[id]);
        let parent = instance.parent.map(|id| Diagram::subgraph_index(model, id));
        let mut subgraph = Subgraph {
            title: match &instance.path[..] {
                [] => sanitize_label(&instance.model_name),
                path => sanitize_label(&path.join(".")),
            },
            parent: parent.or(has_use_cases(model).then_some(0)),
            ..Subgraph::default()
        };
        for state in instance.states.iter() {
            let name = &model[state].name;
            let node = subgraph.add_node(match model[state].and_state.as_deref() {
                Some(and_state) => self.build_group_node(name, state, &and_state.regions),
                None if state == instance.invoke => {
                    DiagramNode::new(NodeShape::Start, name, Some(state))
                }
                None if Some(state) == instance.end => {
                    DiagramNode::new(NodeShape::End, name, Some(state))
                }
                None => DiagramNode::new(NodeShape::State, name, Some(state)),
            });
            for region in model[state].regions() {
                self.group_nodes[region.index()] = node;
            }
        }
        if let (InstanceKind::Macro, Some(parent)) = (instance.kind, parent) {
            let name = instance.path.last().unwrap_or(&instance.model_name);
            let node = self.build_group_node(name, instance.invoke, &[id]);
            self.group_nodes[id.index()] = self.subgraphs[parent].add_node(node);
        }
        self.subgraphs.push(subgraph);
    }

    fn build_group_node(
        &self,
        name: &str,
        state: StateId,
        instances: &[InstanceId],
    ) -> DiagramNode {
        let model = self.model;
        let children: Vec<(usize, String)> = instances
            .iter()
            .map(|&id| (Diagram::subgraph_index(model, id), sanitize_label(&model[id].model_name)))
            .collect();
        let model_names: Vec<&str> = children.iter().map(|(_, model)| model.as_str()).collect();
        DiagramNode {
            annotation: sanitize_label(&format!("= {}", model_names.join(" | "))),
            children,
            ..DiagramNode::new(NodeShape::Group, name, Some(state))
        }
    }

    fn add_choice(&mut self, id: ChoiceId) {
        let (model, choice) = (self.model, &self.model[id]);
        let subgraph = Diagram::subgraph_index(model, choice.instance);
        let mut from = match choice.source {
            ChoiceSource::State(state) | ChoiceSource::WithinAnd(state) => {
                self.resolve_node(state, choice.instance)
            }
            ChoiceSource::WithinMacro(macro_instance) => {
                self.resolve_node(model[macro_instance].invoke, choice.instance)
            }
            ChoiceSource::Anywhere(_) => self.get_or_add_proxy_node(subgraph, None),
        };
        let build_edge = |from, to, (label_parts, probability), transitions| DiagramEdge {
            from,
            to,
            is_asynchronous: choice.is_asynchronous(),
            label_parts,
            probability,
            transitions,
        };
        if choice.is_fork {
            let fork =
                self.subgraphs[subgraph].add_node(DiagramNode::new(NodeShape::Fork, "", None));
            let fork_edge =
                build_edge(from, fork, self.labels.build_choice_label(id), choice.transitions);
            self.subgraphs[subgraph].edges.push(fork_edge);
            from = fork;
        }
        for transition in choice.transitions.iter() {
            let to = self.resolve_node(model[transition].target, choice.instance);
            let label = if choice.is_fork {
                self.labels.build_branch_label(transition)
            } else {
                self.labels.build_choice_label(id)
            };
            let single_transition = IdRange::new(transition.index()..transition.index() + 1);
            self.subgraphs[subgraph].edges.push(build_edge(from, to, label, single_transition));
        }
    }

    /// Returns the node in the subgraph of `instance` that represents or contains `state`. For a
    /// state outside `instance`, that is a proxy node, which is added on first use.
    fn resolve_node(&mut self, state: StateId, instance: InstanceId) -> usize {
        let (model, state_instance) = (self.model, self.model[state].instance);
        if state_instance == instance {
            return state.index() - model[state_instance].states.range().start;
        }
        match model
            .enclosing_instances(state_instance)
            .find(|&ancestor| model[ancestor].parent == Some(instance))
        {
            Some(child) => self.group_nodes[child.index()],
            None => {
                self.get_or_add_proxy_node(Diagram::subgraph_index(model, instance), Some(state))
            }
        }
    }

    fn get_or_add_proxy_node(&mut self, subgraph: usize, state: Option<StateId>) -> usize {
        *self.proxy_nodes.entry((subgraph, state)).or_insert_with(|| {
            self.subgraphs[subgraph].add_node(match state {
                Some(id) => DiagramNode::new(NodeShape::State, &self.model.state_name(id), state),
                None => DiagramNode::new(NodeShape::Wildcard, "any state", None),
            })
        })
    }
}

impl Subgraph {
    fn add_node(&mut self, node: DiagramNode) -> usize {
        self.nodes.push(node);
        self.nodes.len() - 1
    }
}

impl DiagramNode {
    fn new(shape: NodeShape, name: &str, state: Option<StateId>) -> DiagramNode {
        DiagramNode {
            shape,
            name: sanitize_label(name),
            annotation: String::new(),
            state,
            children: Vec::new(),
        }
    }
}
