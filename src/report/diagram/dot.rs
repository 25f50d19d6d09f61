//! Renders a diagram in Graphviz DOT, with a cluster for each group.

use super::{Diagram, DiagramEdge, DiagramNode, NodeShape, TraversalEvent};

pub(super) fn render(diagram: &Diagram) -> String {
    let mut lines = vec![
        format!("digraph {} {{", quote_label([&*diagram.subgraphs[0].title])),
        "  graph [compound=true, fontname=Helvetica, style=rounded]".to_owned(),
        "  node [shape=box, style=\"rounded,filled\", fillcolor=\"#eaf1f9\", fontname=Helvetica]"
            .to_owned(),
        "  edge [fontname=Helvetica, fontsize=11]".to_owned(),
    ];
    // The stack of enclosing group nodes.
    let mut groups: Vec<&DiagramNode> = Vec::new();
    let has_multiple_regions =
        |groups: &[&DiagramNode]| groups.last().is_some_and(|group| group.children.len() > 1);
    for event in diagram.traverse() {
        match event {
            TraversalEvent::Node(subgraph, node_index) => {
                let node = &diagram.subgraphs[subgraph].nodes[node_index];
                lines.push(format_node(node, subgraph, node_index));
                groups.extend(node.children.first().map(|_| node));
            }
            TraversalEvent::EnterSubgraph(subgraph, child_index)
                if has_multiple_regions(&groups) =>
            {
                let name = quote_label([&*groups[groups.len() - 1].children[child_index].1]);
                lines.push(format!("  subgraph cluster_{subgraph} {{ label={name}; style=dashed"));
            }
            TraversalEvent::LeaveSubgraph(_) if has_multiple_regions(&groups) => {
                lines.push("  }".to_owned())
            }
            TraversalEvent::LeaveGroup => lines.extend(groups.pop().map(|_| "  }".to_owned())),
            TraversalEvent::EnterSubgraph(..) | TraversalEvent::LeaveSubgraph(_) => {}
        }
    }
    for (subgraph_index, subgraph) in diagram.subgraphs.iter().enumerate() {
        lines.extend(
            subgraph
                .edges
                .iter()
                .map(|diagram_edge| format_edge(diagram, subgraph_index, diagram_edge)),
        );
    }
    lines.join("\n") + "\n}\n"
}

fn format_node(node: &DiagramNode, subgraph: usize, node_index: usize) -> String {
    let label = quote_label([&*node.format_heading()]);
    let style = match node.shape {
        NodeShape::Group => {
            return format!(
                "  subgraph cluster_{subgraph}_{node_index} {{ label={label}; style=rounded"
            );
        }
        NodeShape::Start => ", fillcolor=\"#2b3b4d\", fontcolor=white",
        NodeShape::End => ", fillcolor=\"#2b3b4d\", fontcolor=white, peripheries=2",
        NodeShape::State => "",
        NodeShape::Fork => ", shape=diamond, style=solid, width=0.3, height=0.3",
        NodeShape::Wildcard => ", style=\"rounded,dashed\"",
    };
    format!("  n{subgraph}_{node_index} [label={label}{style}]")
}

/// Formats `edge`. An edge from a cluster starts at the cluster's `End`, and an edge to a cluster
/// ends at its `Invoke`. Except for a self-loop, it is clipped at the cluster's border.
fn format_edge(diagram: &Diagram, subgraph: usize, edge: &DiagramEdge) -> String {
    let mut attributes = format!("label={}", quote_label(edge.label_texts()));
    if edge.is_asynchronous {
        attributes += ", style=dashed";
    }
    let endpoints = [(edge.from, NodeShape::End, "ltail"), (edge.to, NodeShape::Start, "lhead")];
    let [from, to] = endpoints.map(|(node_index, shape, clip_attribute)| {
        let Some(&(child, _)) = diagram.subgraphs[subgraph].nodes[node_index].children.first()
        else {
            return format!("n{subgraph}_{node_index}");
        };
        if edge.from != edge.to {
            attributes += &format!(", {clip_attribute}=cluster_{subgraph}_{node_index}");
        }
        let nodes = &diagram.subgraphs[child].nodes;
        let endpoint_index = nodes.iter().position(|node| node.shape == shape);
        format!("n{child}_{}", endpoint_index.unwrap_or(0))
    });
    format!("  {from} -> {to} [{attributes}]")
}

/// Joins `lines` into a quoted label. Graphviz interprets backslash escapes and HTML entities in
/// it.
fn quote_label<'a>(lines: impl IntoIterator<Item = &'a str>) -> String {
    let escape = |line: &str| line.replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;");
    let lines: Vec<String> = lines.into_iter().map(escape).collect();
    format!("\"{}\"", lines.join(r"\n"))
}
