//! Interprets a graph as Graphviz renders it: the plain text of each label and the direction of
//! each edge.

use super::parse::{AttributeValue, DotEdge, DotGraph, DotNode, EdgeDirection, NodeShape};
use crate::diagnostic::Diagnostic;
use crate::import::diagnostics::ImportDiagnostics;
use crate::import::probability;
use crate::import::scan::markup::{decode_entities, replace_escapes, strip_tags};
use crate::import::scan::text::{SpannedText, collapse_whitespace};
use compact_str::CompactString;

/// Orients each edge by its arrowheads, splits a bidirectional edge into two, removes invisible
/// edges, and gives each edge at most one plain-text label.
pub fn normalize_edges(graph: &mut DotGraph, diagnostics: &mut ImportDiagnostics) {
    for mut edge in std::mem::take(&mut graph.edges) {
        let span = edge.span;
        let mut warn = |message: &str, label: &str| {
            diagnostics.report(Diagnostic::warning(message).label(span, label));
        };
        if edge.attributes.is_invisible {
            warn("an invisible edge is ignored", "this edge only affects the layout");
            continue;
        }
        let direction = edge.attributes.effective_direction();
        let (is_forward, is_backward) = (
            direction != EdgeDirection::Back,
            matches!(direction, EdgeDirection::Back | EdgeDirection::Both),
        );
        if direction == EdgeDirection::None {
            let message = "an edge with no arrowhead is imported in one direction only";
            warn(message, "write `dir=both` for both directions");
        }
        let [tail, head] = edge.attributes.is_clipped_to_cluster;
        if is_forward && tail || is_backward && head {
            let message = "an edge drawn from a cluster leaves only the node that it names";
            warn(message, "to leave several, write `{a b} -> c`");
        }
        normalize_labels(&mut edge, graph, diagnostics);
        let reverse_edge = is_backward.then(|| DotEdge {
            from: edge.to,
            to: edge.from,
            span,
            attributes: edge.attributes.clone(),
        });
        graph.edges.extend(is_forward.then_some(edge).into_iter().chain(reverse_edge));
    }
}

/// Keeps the first non-blank label of `edge`. One further label may be its probability.
fn normalize_labels(edge: &mut DotEdge, graph: &DotGraph, diagnostics: &mut ImportDiagnostics) {
    let name = |node| graph.nodes.get_index(node).map_or("", |(id, _)| id);
    let (tail, head) = (name(edge.from), name(edge.to));
    let expand_escape = |letter| match letter {
        'T' => Some(tail.into()),
        'H' => Some(head.into()),
        'E' => Some(format!("{tail}->{head}")),
        _ => None,
    };
    let attributes = &mut edge.attributes;
    let side_labels = std::mem::take(&mut attributes.side_labels).into_iter();
    for mut label in attributes.label.take().into_iter().chain(side_labels.map(|(_, label)| label))
    {
        if label.is_html || label.text.contains(['\\', '&']) {
            label.text = label.text.with_decoded_text(to_plain_text(&label, expand_escape));
        }
        if label.text.is_blank() {
        } else if attributes.label.is_none() {
            attributes.label = Some(label);
        } else if attributes.probability.is_none() && probability::parse(&label.text).is_some() {
            attributes.probability = Some(label.text);
        } else {
            let warning = Diagnostic::warning("a second label of an edge is ignored");
            diagnostics.report(warning.label(label.text.span, ""));
        }
    }
}

/// Returns the label of `node` as single-line text: one item for each field of a record, otherwise
/// one item.
pub fn extract_label_fields(id: &str, node: &DotNode) -> Vec<CompactString> {
    let attributes = &node.attributes;
    let side_label = attributes.side_labels.first().map(|(_, label)| label);
    let main_label = attributes.label.as_ref().filter(|label| &*label.text != "\\N");
    let Some(label) = main_label.or(side_label.filter(|label| !label.text.is_blank())) else {
        return vec![id.into()];
    };
    let render = |label: &AttributeValue| {
        collapse_whitespace(&to_plain_text(label, |letter| (letter == 'N').then(|| id.into())))
    };
    if attributes.shape != NodeShape::Record || label.is_html {
        return vec![render(label)];
    }
    let render_field = |text| {
        let text = SpannedText::with_approximate_span(text, label.text.span);
        render(&AttributeValue { text, ..*label })
    };
    split_record_fields(&label.text).into_iter().map(render_field).collect()
}

/// Splits a record label into its fields, and removes layout braces and `<ports>`.
fn split_record_fields(label: &str) -> Vec<String> {
    let (mut fields, mut field) = (Vec::new(), String::new());
    let mut characters = label.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => field.extend(std::iter::once(character).chain(characters.next())),
            '|' => fields.push(std::mem::take(&mut field)),
            '<' => drop(characters.find(|&next| next == '>')),
            '{' | '}' => {}
            _ => field.push(character),
        }
    }
    fields.push(field);
    fields
}

/// Decodes the markup of `label`. `expand_escape` returns the replacement for a letter after a
/// backslash.
fn to_plain_text(label: &AttributeValue, expand_escape: impl Fn(char) -> Option<String>) -> String {
    if label.is_html {
        return decode_entities(&strip_tags(&collapse_whitespace(&label.text)));
    }
    decode_entities(&replace_escapes(&label.text, '\\', |rest| {
        let mut characters = rest.chars();
        let decoded = match characters.next()? {
            'n' | 'l' | 'r' => "\n".into(),
            other => expand_escape(other).unwrap_or_else(|| other.into()),
        };
        Some((decoded, characters.as_str()))
    }))
}
