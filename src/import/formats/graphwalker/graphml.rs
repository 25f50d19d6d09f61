//! Reads yEd's GraphML, whose labels hold GraphWalker's fields.

use super::label::{self, ElementKind, ElementLabel};
use super::{
    GraphElement, GraphWalkerModel, ModelEdge, ScriptReader, StartElement,
    build_unknown_vertex_error, index_by_id,
};
use crate::diagnostic::Diagnostic;
use crate::import::chart::Chart;
use crate::import::scan::text::SpannedText;
use crate::import::scan::xml;
use rustc_hash::{FxHashMap, FxHashSet};

/// Maps the id of each `<key>` to the name of its property.
type PropertyNames = FxHashMap<String, String>;

pub fn read_model(
    root: xml::XmlElement,
    name: &str,
    chart: &mut Chart,
) -> Result<GraphWalkerModel, Diagnostic> {
    let mut model =
        GraphWalkerModel { name: name.into(), span: root.span(), ..GraphWalkerModel::default() };
    let script_reader = &mut ScriptReader::new(&model, chart);
    let property_names: PropertyNames = root
        .children_named("key")
        .filter_map(|key| {
            Some((key.attribute("id")?.to_string(), key.attribute("attr.name")?.to_string()))
        })
        .collect();
    let elements_named = |name| root.descendants().filter(move |element| element.name() == name);

    let targets = elements_named("edge").filter_map(|edge| Some(edge.attribute("target")?.text));
    let targets: FxHashSet<_> = targets.collect();
    let mut start_markers = FxHashSet::default();
    // A node that contains a graph is a visual group, not a vertex.
    for node in elements_named("node").filter(|node| node.children_named("graph").next().is_none())
    {
        let text = extract_label_text(node, &property_names);
        let label = label::parse_label(&text, ElementKind::Vertex)?;
        for script in label.setup.iter().filter(|_| !label.is_blocked) {
            model.setup.extend(script_reader.parse_action(script));
        }
        let vertex = build_element(node, &text, &label, &property_names, script_reader)?;
        let has_content = vertex.shared_state.is_some()
            || !vertex.actions.is_empty()
            || !vertex.requirements.is_empty() && targets.contains(&*vertex.id);
        if vertex.name.eq_ignore_ascii_case("start") && !has_content {
            if !vertex.requirements.is_empty() {
                script_reader.warn_unsupported_field("REQTAG", vertex.span);
            }
            start_markers.insert(vertex.id);
        } else {
            model.vertices.push(vertex);
        }
    }
    let vertex_indices = index_by_id(&model.vertices)?;
    let resolve_vertex = |id: &SpannedText| match vertex_indices.get(&**id) {
        Some(&vertex) => Ok(vertex),
        None if start_markers.contains(&**id) => {
            Err(Diagnostic::error("an edge cannot lead to `Start`")
                .label(id.span, "`Start` only marks the first edge"))
        }
        None => Err(build_unknown_vertex_error(id).note("an edge cannot start or end at a group")),
    };
    for node in elements_named("edge") {
        let source = node.require_attribute("source")?;
        let text = extract_label_text(node, &property_names);
        let label = label::parse_label(&text, ElementKind::Edge)?;
        let is_start = start_markers.contains(&*source);
        if is_start {
            model.start = Some(StartElement::Edge(model.edges.len()));
        }
        if let Some(dependency) = &label.dependency {
            script_reader.warn_unsupported_field("dependency", dependency.span);
        }
        if label.shared_state.is_some() || !label.setup.is_empty() {
            let message = "`SHARED` and `INIT` belong on a vertex, not on an edge";
            return Err(Diagnostic::error(message).label(text.span, ""));
        }
        let guard = label.guard.as_ref().filter(|_| !label.is_blocked);
        model.edges.push(ModelEdge {
            source: (!is_start).then(|| resolve_vertex(&source)).transpose()?,
            target: resolve_vertex(&node.require_attribute("target")?)?,
            guard: guard.and_then(|guard| script_reader.parse_guard(guard)),
            weight: label.weight.as_ref().and_then(|weight| script_reader.parse_weight(weight)),
            element: build_element(node, &text, &label, &property_names, script_reader)?,
        });
    }
    if model.edges.is_empty() {
        return Err(Diagnostic::error("the model has no edges").label(model.span, ""));
    }
    Ok(model)
}

fn build_element(
    node: xml::XmlElement,
    text: &SpannedText,
    label: &ElementLabel,
    property_names: &PropertyNames,
    script_reader: &mut ScriptReader,
) -> Result<GraphElement, Diagnostic> {
    let id = match node.name() {
        "node" => node.require_attribute("id")?,
        _ => node.attribute("id").unwrap_or_default(),
    };
    let mut element = GraphElement {
        id: (*id).into(),
        name: label.name.clone(),
        span: text.span,
        requirements: label.requirements.clone(),
        shared_state: label.shared_state.clone(),
        is_blocked: label.is_blocked,
        ..GraphElement::default()
    };
    for (key, value) in
        properties(node, property_names).filter(|(_, value)| value.span != text.span)
    {
        element.add_property(key, &value);
    }
    for script in label.actions.iter().filter(|_| !label.is_blocked) {
        element.actions.extend(script_reader.parse_action(script));
    }
    Ok(element)
}

/// Returns the concatenated yEd labels of `node` or, for other tools' GraphML, its property `label`
/// or `name`.
fn extract_label_text<'a>(
    node: xml::XmlElement<'a>,
    property_names: &PropertyNames,
) -> SpannedText<'a> {
    let shapes = node.children_named("data").flat_map(xml::XmlElement::children);
    let labels = shapes
        .flat_map(xml::XmlElement::children)
        .filter(|part| matches!(part.name(), "NodeLabel" | "EdgeLabel"))
        .filter_map(xml::XmlElement::collect_text);
    let find_property = || {
        let is_label =
            |key: &str| ["label", "name"].iter().any(|name| key.eq_ignore_ascii_case(name));
        properties(node, property_names).find_map(|(key, value)| is_label(key).then_some(value))
    };
    let text = labels.reduce(|text, next_text| text.concat("\n", &next_text));
    text.or_else(find_property)
        .unwrap_or_else(|| SpannedText::with_approximate_span("", node.span()))
}

fn properties<'a, 'k>(
    node: xml::XmlElement<'a>,
    property_names: &'k PropertyNames,
) -> impl Iterator<Item = (&'k str, SpannedText<'a>)> {
    node.children_named("data").filter_map(|data| {
        Some((property_names.get(&*data.attribute("key")?)?.as_str(), data.collect_text()?))
    })
}
