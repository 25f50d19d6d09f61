//! Creates the states for GraphWalker vertices, and merges the vertices of each shared state.

use super::{GraphElement, GraphWalkerModel};
use crate::diagnostic::Diagnostic;
use crate::import::chart::{Chart, ROOT, State, StateId, StateKind};
use crate::import::lower::distribute_probabilities;
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

/// Pairs of a model index and a vertex index.
type VertexList = Vec<(usize, usize)>;

/// Returns the state of each vertex, indexed by model and vertex. It is `None` for a blocked
/// vertex.
pub fn add_states(models: &mut [GraphWalkerModel], chart: &mut Chart) -> Vec<Vec<Option<StateId>>> {
    let mut add_state = |vertex: &mut GraphElement| {
        let state = (!vertex.is_blocked).then(|| {
            chart.add_state(ROOT, StateKind::Simple, &vertex.display_name(), vertex.span)
        })?;
        chart[state].doc = std::mem::take(&mut vertex.doc);
        chart[state].entry = std::mem::take(&mut vertex.actions);
        chart[state].covers = std::mem::take(&mut vertex.requirements);
        Some(state)
    };
    let mut states: Vec<Vec<_>> = models
        .iter_mut()
        .map(|model| model.vertices.iter_mut().map(&mut add_state).collect())
        .collect();
    let outgoing = collect_outgoing_edges(models);
    for vertices in group_shared_vertices(models) {
        let shared_states: Vec<_> = vertices
            .iter()
            .filter_map(|&(model, vertex)| Some((model, states[model][vertex]?)))
            .collect();
        if shared_states.iter().any(|&(_, state)| !chart[state].entry.is_empty()) {
            add_jump_transitions(&shared_states, chart);
            continue;
        }
        for (&(model, duplicate), &(_, vertex)) in shared_states.iter().zip(&vertices).skip(1) {
            merge_state(chart, duplicate, shared_states[0].1, &models[model], vertex);
        }
        vertices
            .iter()
            .for_each(|&(model, vertex)| states[model][vertex] = Some(shared_states[0].1));
        let groups =
            vertices.iter().filter_map(|vertex| Some((vertex.0, &outgoing.get(vertex)?[..])));
        normalize_shared_weights(models, &groups.collect::<Vec<_>>(), chart);
    }
    states
}

/// Returns the vertices of each shared state, named vertices first. A walk jumps only between
/// different models, so a shared state that occurs in one model only is omitted.
fn group_shared_vertices(models: &[GraphWalkerModel]) -> Vec<VertexList> {
    let mut by_name = IndexMap::<_, VertexList>::new();
    for (model_index, model) in models.iter().enumerate() {
        for (vertex_index, vertex) in model.vertices.iter().enumerate() {
            if vertex.shared_state.is_some() && !vertex.is_blocked {
                by_name.entry(&vertex.shared_state).or_default().push((model_index, vertex_index));
            }
        }
    }
    let mut groups: Vec<_> = by_name.into_values().collect();
    groups.retain(|vertices| vertices.iter().any(|&(model, _)| model != vertices[0].0));
    for vertices in &mut groups {
        vertices.sort_by_key(|&(model, vertex)| models[model].vertices[vertex].name.is_empty());
    }
    groups
}

/// Maps the model and vertex index of each shared vertex to the indices of its unblocked outgoing
/// edges.
fn collect_outgoing_edges(models: &[GraphWalkerModel]) -> FxHashMap<(usize, usize), Vec<usize>> {
    let mut outgoing = FxHashMap::<_, Vec<usize>>::default();
    for (model_index, model) in models.iter().enumerate() {
        for (edge_index, edge) in model.edges.iter().enumerate() {
            let is_unblocked = !edge.element.is_blocked && !model.vertices[edge.target].is_blocked;
            if let Some(source) = edge.source
                && is_unblocked
                && model.vertices[source].shared_state.is_some()
            {
                outgoing.entry((model_index, source)).or_default().push(edge_index);
            }
        }
    }
    outgoing
}

fn merge_state(
    chart: &mut Chart,
    duplicate: StateId,
    target: StateId,
    model: &GraphWalkerModel,
    vertex: usize,
) {
    let removed = State { kind: StateKind::Removed, ..State::default() };
    let State { doc, covers, .. } = std::mem::replace(&mut chart[duplicate], removed);
    let state = &mut chart[target];
    let name = &model.vertices[vertex].name;
    let alias = (!name.is_empty() && *name != state.name)
        .then(|| format!("In {}, this is {name}.", model.name));
    let doc = doc.into_iter().filter(|line| state.doc.first() != Some(line));
    state.doc.extend(doc.collect::<Vec<_>>().into_iter().chain(alias));
    state.covers.extend(covers);
}

/// Normalizes the weights of each vertex's edges, and makes the vertices of a shared state equally
/// likely. `groups` holds the model index and edge indices of each vertex.
fn normalize_shared_weights(
    models: &mut [GraphWalkerModel],
    groups: &[(usize, &[usize])],
    chart: &mut Chart,
) {
    let is_weighted = |&(model, edges): &(usize, &[usize])| {
        edges.iter().any(|&edge| models[model].edges[edge].weight.is_some())
    };
    if groups.len() < 2 || !groups.iter().any(is_weighted) {
        return;
    }
    for &(model, edges) in groups {
        let model_edges = &mut models[model].edges;
        let declared: Vec<_> = edges
            .iter()
            .map(|&edge| (model_edges[edge].weight, model_edges[edge].element.span))
            .collect();
        for (&edge, probability) in
            edges.iter().zip(distribute_probabilities(&declared, &mut chart.diagnostics))
        {
            model_edges[edge].weight = Some(probability / groups.len() as f64);
        }
    }
}

/// Connects the vertices of a shared state with a transition for each ordered pair in different
/// models. The vertices cannot be merged, because each runs its own actions when a walk enters it.
fn add_jump_transitions(shared_states: &[(usize, StateId)], chart: &mut Chart) {
    const MAX_VERTICES: usize = 300;
    if shared_states.len() > MAX_VERTICES {
        let message =
            format!("over {MAX_VERTICES} vertices share one state, and some have actions");
        let error = Diagnostic::error(message).label(chart[shared_states[0].1].span, "");
        return chart.diagnostics.report(error.hint("move the actions onto edges"));
    }
    for &(model, from) in shared_states {
        for &(_, to) in shared_states.iter().filter(|(other_model, _)| *other_model != model) {
            let reason = "Jumps within a shared state, whose vertices have their own actions.";
            chart.add_transition(from, to, chart[from].span).reason = Some(reason);
        }
    }
}
