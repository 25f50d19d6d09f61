//! Reads GraphWalker's JSON format.

use super::{
    GraphElement, GraphWalkerModel, ModelEdge, ScriptReader, StartElement,
    build_unknown_vertex_error, index_by_id,
};
use crate::diagnostic::Diagnostic;
use crate::import::chart::Chart;
use crate::import::scan::json;
use crate::import::scan::json::Json;
use crate::import::scan::text::{SpannedText, collapse_whitespace};
use crate::import::script::Statement;

pub fn read_models(
    text: &SpannedText,
    file_name: &str,
    chart: &mut Chart,
) -> Result<Vec<GraphWalkerModel>, Diagnostic> {
    let root = json::parse(text)?;
    let json = Json::new(&root, text);
    if get_list(json, "models").next().is_none() {
        return Err(Diagnostic::error("this is not a GraphWalker model")
            .label(json.span(), "expected a list `models` with at least one model in here"));
    }
    get_list(json, "models").map(|json| parse_model(json, file_name, chart)).collect()
}

fn parse_model(
    json: Json,
    file_name: &str,
    chart: &mut Chart,
) -> Result<GraphWalkerModel, Diagnostic> {
    let name = get_text_field(json, "name")?.filter(|name| !name.is_blank());
    let mut model = GraphWalkerModel {
        name: collapse_whitespace(name.as_deref().unwrap_or(file_name)),
        span: name.map_or(json.span(), |name| name.span),
        ..GraphWalkerModel::default()
    };
    if let Some(generator) = get_text_field(json, "generator")?.filter(|text| !text.is_blank()) {
        let comment = format!("GraphWalker's generator was {}.", collapse_whitespace(&generator));
        chart.comments.insert(comment);
    }
    let script_reader = &mut ScriptReader::new(&model, chart);
    for key in ["predefinedPathEdgeIds", "requirements"] {
        if let Some(first) = get_list(json, key).next() {
            script_reader.warn_unsupported_field(key, first.span());
        }
    }
    model.setup = parse_actions(json, script_reader)?;
    for vertex in get_list(json, "vertices") {
        model.vertices.push(parse_element(vertex, script_reader)?);
    }
    let vertex_indices = index_by_id(&model.vertices)?;
    for json in get_list(json, "edges") {
        let element = parse_element(json, script_reader)?;
        let target = get_text_field(json, "targetVertexId")?.ok_or_else(|| {
            Diagnostic::error("this edge has no `targetVertexId`").label(element.span, "")
        })?;
        let source = get_text_field(json, "sourceVertexId")?;
        let mut edge = ModelEdge {
            source: source.and_then(|id| vertex_indices.get(&*id).copied()),
            target: *vertex_indices
                .get(&*target)
                .ok_or_else(|| build_unknown_vertex_error(&target))?,
            element,
            ..ModelEdge::default()
        };
        if !edge.element.is_blocked {
            edge.guard =
                get_text_field(json, "guard")?.and_then(|guard| script_reader.parse_guard(&guard));
        }
        edge.weight =
            get_text_field(json, "weight")?.and_then(|weight| script_reader.parse_weight(&weight));
        if let Some(dependency) =
            get_text_field(json, "dependency")?.filter(|text| text.parse() != Ok(0.0))
        {
            script_reader.warn_unsupported_field("dependency", dependency.span);
        }
        model.edges.push(edge);
    }
    model.start = get_text_field(json, "startElementId")?.and_then(|id| {
        let edge = model.edges.iter().position(|edge| edge.element.id == *id);
        edge.map(StartElement::Edge)
            .or_else(|| vertex_indices.get(&*id).copied().map(StartElement::Vertex))
    });
    Ok(model)
}

fn parse_element(json: Json, script_reader: &mut ScriptReader) -> Result<GraphElement, Diagnostic> {
    let (id, name) = (get_text_field(json, "id")?, get_text_field(json, "name")?);
    let shared = get_text_field(json, "sharedState")?.map(|shared| collapse_whitespace(&shared));
    let identifier = name.iter().chain(&id).find(|text| !text.is_empty());
    let mut element = GraphElement {
        span: identifier.map_or(json.span(), |text| text.span),
        id: id.as_deref().unwrap_or("").into(),
        name: name.as_deref().unwrap_or("").trim().into(),
        shared_state: shared.filter(|shared| !shared.is_empty()),
        ..GraphElement::default()
    };
    for (key, value) in json.get("properties").into_iter().flat_map(Json::fields) {
        for value in value.items().filter_map(Json::as_text) {
            element.add_property(key, &value);
        }
    }
    for requirement in get_list(json, "requirements") {
        let requirement = collapse_whitespace(&expect_text(requirement, "requirements")?);
        element.requirements.extend(Some(requirement).filter(|text| !text.is_empty()));
    }
    if !element.is_blocked {
        element.actions = parse_actions(json, script_reader)?;
    }
    Ok(element)
}

fn parse_actions(
    json: Json,
    script_reader: &mut ScriptReader,
) -> Result<Vec<Statement>, Diagnostic> {
    let mut statements = Vec::new();
    for script in get_list(json, "actions") {
        statements.extend(script_reader.parse_action(&expect_text(script, "actions")?));
    }
    Ok(statements)
}

fn get_list<'j>(json: Json<'j>, key: &str) -> impl Iterator<Item = Json<'j>> {
    json.get(key).into_iter().flat_map(Json::items)
}

fn get_text_field<'j>(json: Json<'j>, key: &str) -> Result<Option<SpannedText<'j>>, Diagnostic> {
    json.get(key).map(|value| expect_text(value, key)).transpose()
}

fn expect_text<'j>(json: Json<'j>, key: &str) -> Result<SpannedText<'j>, Diagnostic> {
    let error = || Diagnostic::error(format!("expected text in `{key}`")).label(json.span(), "");
    json.as_text().ok_or_else(error)
}
