//! A format-independent diagram of a model, which is rendered as SVG, DOT or Mermaid.
//!
//! Each instance has a *subgraph*. A macro state, an AND-state or a use case is a *group*: one node
//! of its parent's subgraph that contains child subgraphs. All text is sanitized but not escaped.

mod build;
mod dot;
mod labels;
mod mermaid;
mod subgraph_layout;
mod svg;
mod text_layout;

use crate::ir::{IdRange, StateId, TransitionId};

pub struct Diagram {
    /// The outermost subgraph is first, and each precedes its children.
    pub(super) subgraphs: Vec<Subgraph>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum DiagramFormat {
    /// An SVG diagram, for a browser or a document
    #[default]
    Svg,
    /// For Graphviz
    Dot,
    /// A Mermaid state diagram, for Markdown
    Mermaid,
}

#[derive(Default)]
pub(super) struct Subgraph {
    /// The path of the instance, such as `Checkout.Pay`, or the model's name if that path is empty.
    /// The subgraph of the use cases has the title `Use cases`.
    pub title: String,
    pub parent: Option<usize>,
    /// Node 0 is the start node.
    nodes: Vec<DiagramNode>,
    edges: Vec<DiagramEdge>,
}

struct DiagramNode {
    shape: NodeShape,
    name: String,
    /// The models that a group instantiates, such as `= Payment`.
    annotation: String,
    /// The state that a test enters at this node.
    state: Option<StateId>,
    /// The index and the model name of each child subgraph.
    children: Vec<(usize, String)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum NodeShape {
    Start,
    End,
    State,
    Fork,
    /// The source of `* -> …`.
    Wildcard,
    Group,
}

struct DiagramEdge {
    from: usize,
    to: usize,
    is_asynchronous: bool,
    /// The delay, the event with its inputs, and the guard, each if present.
    label_parts: Vec<String>,
    /// Empty if the probability is uninformative.
    probability: String,
    /// For the edge into a fork, all its branches; empty for the edge into a use case.
    transitions: IdRange<TransitionId>,
}

/// An event in the preorder traversal of all subgraphs and their nodes.
#[derive(Clone, Copy)]
enum TraversalEvent {
    /// `(subgraph, node)`. For a group, the events of its children and `LeaveGroup` follow.
    Node(usize, usize),
    LeaveGroup,
    /// `(subgraph, index among the children of its group)`.
    EnterSubgraph(usize, usize),
    /// Follows the last node of this subgraph.
    LeaveSubgraph(usize),
}

impl Diagram {
    pub fn render(&self, format: DiagramFormat) -> String {
        match format {
            DiagramFormat::Svg => svg::render_document(self),
            DiagramFormat::Dot => dot::render(self),
            DiagramFormat::Mermaid => mermaid::render(self),
        }
    }

    fn traverse(&self) -> impl Iterator<Item = TraversalEvent> {
        let mut stack = vec![TraversalEvent::EnterSubgraph(0, 0)];
        std::iter::from_fn(move || {
            let event = stack.pop()?;
            match event {
                TraversalEvent::EnterSubgraph(subgraph, _) => {
                    stack.push(TraversalEvent::LeaveSubgraph(subgraph));
                    let nodes = (0..self.subgraphs[subgraph].nodes.len()).rev();
                    stack.extend(nodes.map(|node| TraversalEvent::Node(subgraph, node)));
                }
                TraversalEvent::Node(subgraph, node) => {
                    let children = &self.subgraphs[subgraph].nodes[node].children;
                    stack.extend(children.first().map(|_| TraversalEvent::LeaveGroup));
                    let subgraphs = children.iter().enumerate().rev();
                    stack.extend(subgraphs.map(|(child_index, &(subgraph, _))| {
                        TraversalEvent::EnterSubgraph(subgraph, child_index)
                    }));
                }
                TraversalEvent::LeaveGroup | TraversalEvent::LeaveSubgraph(_) => {}
            }
            Some(event)
        })
    }
}

impl Subgraph {
    /// Returns the number of nodes plus the number of edges.
    pub fn element_count(&self) -> usize {
        self.nodes.len() + self.edges.len()
    }
}

impl DiagramNode {
    /// Returns the name and the annotation, such as `Checkout = Payment`.
    fn format_heading(&self) -> String {
        if self.annotation.is_empty() {
            self.name.clone()
        } else {
            format!("{} {}", self.name, self.annotation)
        }
    }
}

impl DiagramEdge {
    fn label_texts(&self) -> impl Iterator<Item = &str> {
        let texts = self.label_parts.iter().chain([&self.probability]);
        texts.map(String::as_str).filter(|text| !text.is_empty())
    }
}
