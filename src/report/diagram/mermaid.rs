//! Renders a diagram as a Mermaid state diagram.

use super::{Diagram, NodeShape, TraversalEvent};

pub(super) fn render(diagram: &Diagram) -> String {
    let mut out = "stateDiagram-v2\n".to_owned();
    let mut depth = 1;
    for event in diagram.traverse() {
        depth -= usize::from(matches!(event, TraversalEvent::LeaveGroup));
        let indent = "  ".repeat(depth.min(16));
        let mut write_line = |text: &str| out.extend([&indent, text, "\n"]);
        match event {
            TraversalEvent::Node(subgraph, node_index) => {
                let node = &diagram.subgraphs[subgraph].nodes[node_index];
                let (name, id) = (
                    escape_label(&node.format_heading()),
                    format_node_id(diagram, subgraph, node_index),
                );
                match node.shape {
                    NodeShape::Start | NodeShape::End => {}
                    NodeShape::Fork => write_line(&format!("state {id} <<choice>>")),
                    NodeShape::State | NodeShape::Wildcard => {
                        write_line(&format!("state \"{name}\" as {id}"))
                    }
                    NodeShape::Group => {
                        write_line(&format!("state \"{name}\" as {id} {{"));
                        depth += 1;
                    }
                }
            }
            TraversalEvent::EnterSubgraph(_, 0) => {}
            TraversalEvent::EnterSubgraph(..) => write_line("--"),
            TraversalEvent::LeaveSubgraph(subgraph) => {
                for edge in &diagram.subgraphs[subgraph].edges {
                    let [from, to] = [edge.from, edge.to]
                        .map(|endpoint| format_node_id(diagram, subgraph, endpoint));
                    let label_texts: Vec<&str> = edge.label_texts().collect();
                    write_line(&format!(
                        "{from} --> {to}: {}",
                        escape_label(&label_texts.join(" "))
                    ));
                }
            }
            TraversalEvent::LeaveGroup => write_line("}"),
        }
    }
    out
}

fn format_node_id(diagram: &Diagram, subgraph: usize, node: usize) -> String {
    match diagram.subgraphs[subgraph].nodes[node].shape {
        NodeShape::Start | NodeShape::End => "[*]".to_owned(),
        _ => format!("n{subgraph}_{node}"),
    }
}

/// Replaces every character that Mermaid could interpret by an entity code such as `#60;`. Mermaid
/// parses its own syntax, Markdown, HTML and TeX in a label.
fn escape_label(text: &str) -> String {
    let characters: Vec<char> = text.chars().collect();
    let mut out = String::new();
    for (index, &character) in characters.iter().enumerate() {
        let previous = index.checked_sub(1).map(|previous| characters[previous]);
        let next = characters.get(index + 1).copied();
        let is_inside_word =
            [previous, next].map(|neighbor| neighbor.is_some_and(char::is_alphanumeric));
        let is_plain = match character {
            // Mermaid parses `direction LR` as a directive even inside a label.
            ' ' => {
                previous.and(next).is_some()
                    && !out
                        .get(out.len().saturating_sub(9)..)
                        .is_some_and(|word| word.eq_ignore_ascii_case("direction"))
            }
            '_' | '-' => is_inside_word == [true, true],
            '.' => is_inside_word[0] && next.is_some_and(|next| next.is_ascii_digit()),
            '%' => previous != Some('%'),
            '[' => previous.is_none_or(|previous| previous == ' ') && next != Some('['),
            '(' => previous != Some(']'),
            ')' => !characters[..index].iter().all(char::is_ascii_digit),
            ']' | ',' | '=' | '!' | '?' | '/' | '|' => true,
            // Mermaid uses this ligature internally to mark entity codes.
            'ﬂ' => false,
            _ => character.is_alphanumeric(),
        };
        if is_plain {
            out.push(character)
        } else {
            out += &format!("#{};", u32::from(character));
        }
    }
    if out.is_empty() { "#32;".to_owned() } else { out }
}
