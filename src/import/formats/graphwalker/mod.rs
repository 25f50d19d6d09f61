//! Joins GraphWalker models, in JSON or GraphML, into one chart at their shared states.

pub mod graphml;
pub mod json;
mod label;
mod shared_states;
mod weights;

use crate::diagnostic::Diagnostic;
use crate::import::chart::{Chart, ROOT, StateId, Transition};
use crate::import::scan::text::SpannedText;
use crate::import::script::{Expr, ScriptDialect, ScriptParser, Statement, VariableScope};
use crate::source::Span;
use compact_str::CompactString;
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct GraphWalkerModel {
    name: CompactString,
    span: Span,
    setup: Vec<Statement>,
    vertices: Vec<GraphElement>,
    edges: Vec<ModelEdge>,
    start: Option<StartElement>,
}

#[derive(Clone, Copy, PartialEq)]
enum StartElement {
    Vertex(usize),
    Edge(usize),
}

/// A vertex, or the fields that an edge has in common with a vertex.
#[derive(Clone, Default)]
struct GraphElement {
    id: CompactString,
    name: CompactString,
    span: Span,
    doc: Vec<String>,
    actions: Vec<Statement>,
    requirements: Vec<CompactString>,
    shared_state: Option<CompactString>,
    is_blocked: bool,
}

#[derive(Clone, Default)]
struct ModelEdge {
    element: GraphElement,
    source: Option<usize>,
    target: usize,
    guard: Option<Expr>,
    weight: Option<f64>,
}

/// Parses the scripts of one model, which has its own variable scope.
struct ScriptReader<'c> {
    scope: VariableScope,
    chart: &'c mut Chart,
}

impl<'c> ScriptReader<'c> {
    fn new(model: &GraphWalkerModel, chart: &'c mut Chart) -> ScriptReader<'c> {
        let scope = VariableScope::Model(model.span.start as usize, model.name.clone());
        ScriptReader { scope, chart }
    }

    fn create_parser<'a>(&'a mut self, script: &'a SpannedText) -> ScriptParser<'a> {
        // GraphWalker evaluates a script that mentions `global.` entirely in the shared scope.
        let is_shared = script.contains("global.");
        let scope = if is_shared { VariableScope::Shared } else { self.scope.clone() };
        ScriptParser::new(script, ScriptDialect::GraphWalker, scope, &mut self.chart.variables)
    }

    fn parse_action(&mut self, script: &SpannedText) -> Vec<Statement> {
        let parsed = self.create_parser(script).parse_script();
        self.chart.diagnostics.ok_or_report(parsed).unwrap_or_default()
    }

    fn parse_guard(&mut self, script: &SpannedText) -> Option<Expr> {
        let parsed = (!script.is_blank()).then(|| self.create_parser(script).parse_value())?;
        self.chart.diagnostics.ok_or_report(parsed)
    }

    /// Returns `None` for an invalid weight, which is reported, and for 0, which means "no weight".
    fn parse_weight(&mut self, number: &SpannedText) -> Option<f64> {
        let weight =
            number.parse().ok().filter(|&weight: &f64| weight.is_finite() && weight >= 0.0);
        let weight = weight.ok_or_else(|| {
            Diagnostic::error("a weight must be a number such as 0.25").label(number.span, "")
        });
        self.chart.diagnostics.ok_or_report(weight).filter(|&weight| weight > 0.0)
    }

    fn warn_unsupported_field(&mut self, field: &str, span: Span) {
        let message = format!("`{field}` is ignored, because the language has no equivalent");
        self.chart.diagnostics.report(Diagnostic::warning(message).label(span, ""));
    }
}

fn index_by_id(vertices: &[GraphElement]) -> Result<FxHashMap<CompactString, usize>, Diagnostic> {
    let mut indices = FxHashMap::default();
    for (index, vertex) in vertices.iter().enumerate() {
        if let Some(previous_index) = indices.insert(vertex.id.clone(), index) {
            return Err(Diagnostic::error(format!("two vertices have the id `{}`", vertex.id))
                .label(vertex.span, "")
                .label(vertices[previous_index].span, "the first"));
        }
    }
    Ok(indices)
}

fn build_unknown_vertex_error(id: &SpannedText) -> Diagnostic {
    Diagnostic::error(format!("there is no vertex with the id `{}`", &**id)).label(id.span, "")
}

pub fn join_models(mut models: Vec<GraphWalkerModel>, chart: &mut Chart) -> Result<(), Diagnostic> {
    let (start_model, start) = find_start(&models, chart)?;
    if !models[start_model].name.is_empty() {
        chart[ROOT].name = models[start_model].name.clone();
    }
    warn_blocked_elements(&models, chart);
    weights::adjust_guarded_weights(&mut models, chart);
    if let StartElement::Edge(edge) = start {
        remove_start_marker(&mut models[start_model], edge);
    }
    let states = shared_states::add_states(&mut models, chart);
    let initial = chart.get_or_add_initial(ROOT);
    let model = &models[start_model];
    let initial_transition = match start {
        StartElement::Vertex(vertex) => states[start_model][vertex].map(|to| Transition {
            from: initial,
            to,
            ..Transition::default()
        }),
        StartElement::Edge(edge) => {
            build_transition(model.edges[edge].clone(), initial, &states[start_model])
        }
    };
    let mut initial_transition = initial_transition.ok_or_else(|| {
        Diagnostic::error("the start is blocked")
            .label(model.span, "no element of this model is reachable")
    })?;
    if let Some(guard) = initial_transition.guard.take() {
        let message =
            "the guard of the start edge is ignored, because GraphWalker does not evaluate it";
        chart.diagnostics.report(Diagnostic::warning(message).label(guard.span, ""));
    }
    chart.transitions.push(Transition { weight: None, ..initial_transition });

    let mut unused_edges = Vec::new();
    for (model_index, (model, states)) in models.iter_mut().zip(&states).enumerate() {
        chart.setup.append(&mut model.setup);
        for (edge_index, edge) in model.edges.drain(..).enumerate() {
            match edge.source {
                Some(source) => chart
                    .transitions
                    .extend(states[source].and_then(|from| build_transition(edge, from, states))),
                None if (model_index, StartElement::Edge(edge_index)) == (start_model, start) => {}
                None => unused_edges.push((edge.element.display_name(), edge.element.span)),
            }
        }
    }
    let hint = "a walk has one start: that of the first model that has any";
    chart.diagnostics.warn_with_list(
        "omitted, because no walk starts with this edge",
        &unused_edges,
        hint,
    );
    Ok(())
}

/// Returns the index of the model in which a walk starts, and its start element.
fn find_start(
    models: &[GraphWalkerModel],
    chart: &mut Chart,
) -> Result<(usize, StartElement), Diagnostic> {
    let indexed_models = || models.iter().enumerate();
    if let Some(declared_start) =
        indexed_models().find_map(|(model_index, model)| Some((model_index, model.start?)))
    {
        return Ok(declared_start);
    }
    let hint = "set a model's `startElementId` or, in yEd, draw an edge from a vertex `Start`; \
                if the walk starts in another file, import both together";
    let mut candidates = indexed_models().flat_map(|(model_index, model)| {
        let edges = model.edges.iter().enumerate().filter(|(_, edge)| edge.source.is_none());
        edges.map(move |(edge_index, edge)| (model_index, edge_index, &edge.element))
    });
    if let (Some((model_index, edge_index, edge)), None) = (candidates.next(), candidates.next()) {
        let message = format!("no start is marked, so `{}` is used", edge.display_name());
        let warning = Diagnostic::warning(message).label(edge.span, "this edge has no source");
        chart.diagnostics.report(warning.hint(hint));
        return Ok((model_index, StartElement::Edge(edge_index)));
    }
    let error = Diagnostic::error("the model has no start element");
    Err(error.label(models[0].span, "").hint(hint))
}

/// Removes the empty vertex that GraphWalker Studio adds as the source of a start edge, by marking
/// it as blocked and clearing the source of `start_edge`.
fn remove_start_marker(model: &mut GraphWalkerModel, start_edge: usize) {
    let Some(source) = model.edges[start_edge].source else {
        return;
    };
    let vertex = &mut model.vertices[source];
    let is_incident = |edge: &&ModelEdge| edge.source == Some(source) || edge.target == source;
    let is_blank = vertex.name.is_empty() || vertex.name.eq_ignore_ascii_case("start");
    let has_one_edge = model.edges.iter().filter(is_incident).count() == 1
        && model.edges[start_edge].target != source;
    if is_blank && has_one_edge && vertex.shared_state.is_none() && vertex.actions.is_empty() {
        vertex.is_blocked = true;
        model.edges[start_edge].source = None;
    }
}

fn warn_blocked_elements(models: &[GraphWalkerModel], chart: &mut Chart) {
    let mut blocked = Vec::new();
    for model in models {
        let is_blocked = |vertex: usize| model.vertices[vertex].is_blocked;
        let edges = model.edges.iter().filter(|edge| {
            edge.element.is_blocked
                || is_blocked(edge.target)
                || edge.source.is_some_and(is_blocked)
        });
        let vertices = model.vertices.iter().filter(|vertex| vertex.is_blocked);
        let elements = vertices.chain(edges.map(|edge| &edge.element));
        blocked.extend(elements.map(|element| (element.display_name(), element.span)));
    }
    chart.diagnostics.warn_with_list(
        "omitted as blocked",
        &blocked,
        "unblock it to have it tested",
    );
}

/// Returns `None` if `edge` or its target is blocked. `states` is indexed by vertex.
fn build_transition(
    edge: ModelEdge,
    from: StateId,
    states: &[Option<StateId>],
) -> Option<Transition> {
    let ModelEdge { element, target, guard, weight, .. } = edge;
    Some(Transition {
        from,
        to: states[target].filter(|_| !element.is_blocked)?,
        event: Some(element.name).filter(|name| !name.is_empty()),
        guard,
        action: element.actions,
        weight,
        covers: element.requirements,
        doc: element.doc,
        span: element.span,
        ..Transition::default()
    })
}

impl GraphElement {
    /// Returns the name or, if that is empty, the name of the shared state or the id.
    fn display_name(&self) -> String {
        let name = Some(&self.name).filter(|name| !name.is_empty());
        name.or(self.shared_state.as_ref()).unwrap_or(&self.id).to_string()
    }

    /// Stores a free-form property as documentation. The property `blocked` sets `is_blocked`
    /// instead. Blank values and layout coordinates are ignored.
    fn add_property(&mut self, key: &str, value: &str) {
        match key {
            _ if value.trim().is_empty() => {}
            "x" | "y" => {}
            "blocked" => self.is_blocked |= value.trim().eq_ignore_ascii_case("true"),
            "description" | "Description" => self.doc.insert(0, value.into()),
            _ => self.doc.push(format!("{key}: {value}")),
        }
    }
}
