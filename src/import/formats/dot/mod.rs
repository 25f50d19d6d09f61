//! Reads Graphviz graphs as state machines: Mealy and Moore machines, Markov chains and Markov
//! decision processes.

mod label;
mod normalize;
mod parse;

use crate::diagnostic::Diagnostic;
use crate::import::chart::{Chart, ROOT, StateId, StateKind, Transition};
use crate::import::label::LabelTranslator;
use crate::import::lower::distribute_probabilities;
use crate::import::probability;
use crate::import::scan::text::SpannedText;
use crate::import::script::ExprKind;
use crate::source::Span;
use compact_str::CompactString;
use indexmap::IndexMap;
use label::{LabelNotation, SUM_TOLERANCE};
use parse::{DotEdge, DotGraph, NodeShape};
use rustc_hash::FxHashSet;

/// The name of the output variable that holds the machine's expected output.
const OUTPUT_NAME: &str = "response";

pub fn read_dot(text: &SpannedText, chart: &mut Chart) -> Result<(), Diagnostic> {
    let mut graph = parse::parse_graph(text)?;
    // Generated graphs are usually named `G`, which is not a useful model name.
    if let Some(name) = graph.name.as_deref().filter(|name| name.len() > 1 && !name.contains('/')) {
        chart[ROOT].name = name.into();
    }
    normalize::normalize_edges(&mut graph, &mut chart.diagnostics);
    let states = add_states(&graph, chart);
    if label::has_uml_labels(&graph.edges) {
        add_uml_transitions(&graph, &states, chart)?;
    } else {
        add_reactions(&graph, &states, chart)?;
    }
    let is_decision_process = convert_to_forks(chart);
    apply_node_labels(&graph, &states, is_decision_process, chart);
    connect_accepting_states(&graph, &states, chart);
    if chart[ROOT].initial_state.is_none() {
        infer_initial_state(chart);
    }
    Ok(())
}

/// Returns the state of each node, by node index. Start and end markers map to the initial and
/// final state.
fn add_states(graph: &DotGraph, chart: &mut Chart) -> Vec<StateId> {
    let mut has_incoming = vec![false; graph.nodes.len()];
    let mut has_outgoing = has_incoming.clone();
    for edge in &graph.edges {
        (has_outgoing[edge.from], has_incoming[edge.to]) = (true, true);
    }
    let add_state = |(index, (id, node)): (usize, (&std::borrow::Cow<str>, &parse::DotNode))| {
        let attributes = &node.attributes;
        let name = normalize::extract_label_fields(id, node).concat();
        let is_marker =
            attributes.shape == NodeShape::Point || attributes.is_invisible || name.is_empty();
        let is_named =
            |names: &[&str]| names.iter().any(|candidate| name.eq_ignore_ascii_case(candidate));
        let marks_start = is_marker
            || id.starts_with("__start")
            || is_named(&["start", "Invoke"])
            || attributes.shape == NodeShape::None && is_named(&["init", "initial"]);
        match (has_incoming[index], has_outgoing[index]) {
            (false, true) if marks_start => chart.get_or_add_initial(ROOT),
            (true, false) if is_marker || name == "End" => chart.get_or_add_final(ROOT),
            _ => chart.add_state(ROOT, StateKind::Simple, id, node.span),
        }
    };
    graph.nodes.iter().enumerate().map(add_state).collect()
}

fn add_uml_transitions(
    graph: &DotGraph,
    states: &[StateId],
    chart: &mut Chart,
) -> Result<(), Diagnostic> {
    let (notation, mut labels) =
        (LabelNotation::from_edges(&graph.edges), LabelTranslator::default());
    for edge in &graph.edges {
        let label = edge.attributes.label_text();
        // A number at the end of a script is part of the script, not a probability.
        let (label, label_probability) =
            if label::has_script(edge) { (label, None) } else { notation.parse_probability(label) };
        let (from, to) = (states[edge.from], states[edge.to]);
        let index = labels.add_transition(
            chart,
            from,
            to,
            &SpannedText::with_approximate_span(label, edge.span),
            edge.span,
        );
        chart.transitions[index].weight = parse_probability_attribute(edge)?.or(label_probability);
    }
    labels.finish(chart);
    Ok(())
}

fn parse_probability_attribute(edge: &DotEdge) -> Result<Option<f64>, Diagnostic> {
    let attribute_probability = edge.attributes.probability.as_ref().map(|text| {
        let error = || Diagnostic::error("a probability must be from 0 to 1").label(text.span, "");
        probability::parse(text).ok_or_else(error)
    });
    attribute_probability.transpose()
}

fn add_reactions(
    graph: &DotGraph,
    states: &[StateId],
    chart: &mut Chart,
) -> Result<(), Diagnostic> {
    let notation = LabelNotation::from_edges(&graph.edges);
    for edge in &graph.edges {
        let attribute_probability = parse_probability_attribute(edge)?;
        for reaction in label::parse_reactions(&edge.attributes, notation) {
            let weight = attribute_probability.or(reaction.probability);
            if weight.is_none() {
                probability::warn_if_unparsed(
                    &reaction.input,
                    "",
                    edge.span,
                    &mut chart.diagnostics,
                );
            }
            let expected = reaction.output.map(|output| {
                chart.variables.build_expected_output(OUTPUT_NAME, ExprKind::String(output))
            });
            let transition = chart.add_transition(states[edge.from], states[edge.to], edge.span);
            transition.event = Some(reaction.input).filter(|input| !input.is_empty());
            transition.weight = weight;
            transition.action.extend(expected);
        }
    }
    Ok(())
}

/// If `chart` is a Markov decision process, converts the transitions of each input to a fork and
/// returns `true`. In such a process, the probabilities are those of each input's outcomes, not of
/// the inputs.
fn convert_to_forks(chart: &mut Chart) -> bool {
    let mut total_by_state = vec![0.0; chart.states.len()];
    for transition in &chart.transitions {
        total_by_state[transition.from] += transition.weight.unwrap_or(0.0);
    }
    if total_by_state.iter().all(|&total| total <= 1.0 + SUM_TOLERANCE) {
        return false;
    }
    let mut by_input = IndexMap::<_, Vec<&Transition>>::new();
    for transition in &chart.transitions {
        by_input.entry((transition.from, &transition.event)).or_default().push(transition);
    }
    let totals = by_input.values().map(|transitions| {
        transitions.iter().filter_map(|transition| transition.weight).sum::<f64>()
    });
    let (complete_totals, positive_totals) = (
        totals.clone().filter(|&total| total >= 1.0 - SUM_TOLERANCE),
        totals.filter(|&total| total > 0.0),
    );
    if 2 * complete_totals.count() <= positive_totals.count()
        || by_input.keys().all(|(_, input)| input.is_none())
    {
        return false;
    }
    let mut forked = Vec::new();
    for outcomes in by_input.values() {
        let declared: Vec<_> =
            outcomes.iter().map(|outcome| (outcome.weight, outcome.span)).collect();
        for (&outcome, probability) in
            outcomes.iter().zip(distribute_probabilities(&declared, &mut chart.diagnostics))
        {
            let outcome = Transition {
                weight: None,
                outcome_probability: (outcomes.len() > 1).then_some(probability),
                ..outcome.clone()
            };
            forked.push(outcome);
        }
    }
    chart.transitions = forked;
    true
}

/// Uses the node labels as state names if they are unique. In a Moore machine (`name|output`) and
/// in a decision process whose labels are not unique, a label gives the output that is expected on
/// entering the state.
fn apply_node_labels(
    graph: &DotGraph,
    states: &[StateId],
    is_decision_process: bool,
    chart: &mut Chart,
) {
    let nodes = graph.nodes.iter().zip(states);
    let nodes = nodes.filter(|&(_, &state)| chart[state].kind == StateKind::Simple);
    let labels: Vec<_> = nodes
        .map(|((id, node), &state)| (state, normalize::extract_label_fields(id, node)))
        .collect();
    let display_labels = labels.iter().map(|(state, fields)| match &fields[..] {
        [field] if field.is_empty() => chart[*state].name.clone(),
        _ => fields.join("|").into(),
    });
    let display_labels: Vec<CompactString> = display_labels.collect();
    let are_labels_unique = FxHashSet::from_iter(&display_labels).len() == display_labels.len();
    let mut outputs = vec![None; chart.states.len()];
    for ((id, fields), label) in labels.into_iter().zip(display_labels) {
        let state = &mut chart[id];
        match &fields[..] {
            _ if label == state.name => {}
            [name, output] => (state.name, outputs[id]) = (name.clone(), Some(output.clone())),
            _ if is_decision_process && !are_labels_unique => outputs[id] = Some(label),
            _ if label.parse::<u64>().is_ok() && state.name.ends_with(&*label) => {}
            _ if are_labels_unique => state.name = label,
            _ => state.doc.push(label.into()),
        }
    }
    for transition in chart
        .transitions
        .iter_mut()
        .filter(|transition| transition.event.is_some() && transition.action.is_empty())
    {
        let output = outputs[transition.to].clone().map(ExprKind::String);
        transition.action.extend(
            output.map(|output| chart.variables.build_expected_output(OUTPUT_NAME, output)),
        );
    }
}

fn connect_accepting_states(graph: &DotGraph, states: &[StateId], chart: &mut Chart) {
    let weighted_transitions =
        chart.transitions.iter().filter(|transition| transition.weight.is_some());
    let weighted_states: FxHashSet<_> =
        weighted_transitions.map(|transition| transition.from).collect();
    for (node, &state) in graph.nodes.values().zip(states) {
        let is_accepting =
            node.attributes.has_two_outlines() && chart[state].kind == StateKind::Simple;
        if is_accepting && !weighted_states.contains(&state) {
            let end = chart.get_or_add_final(ROOT);
            chart.add_transition(state, end, Span::DUMMY).reason =
                Some("A test may end in an accepting state.");
        }
    }
}

/// If exactly one node has outgoing but no incoming edges, ignoring self-loops, makes it the
/// initial state. Without a start marker, that node is a better default than the first node.
fn infer_initial_state(chart: &mut Chart) {
    let non_loops = chart.transitions.iter().filter(|transition| transition.from != transition.to);
    let targets: FxHashSet<_> = non_loops.clone().map(|transition| transition.to).collect();
    let sources: FxHashSet<_> = non_loops
        .map(|transition| transition.from)
        .filter(|from| !targets.contains(from))
        .collect();
    if let [start] = Vec::from_iter(sources)[..] {
        let message = format!("no initial state is marked, so `{}` is used", chart[start].name);
        let warning =
            Diagnostic::warning(message).label(chart[start].span, "this node has no incoming edge");
        chart.diagnostics.report(warning.hint("add an edge from a node `__start`"));
        let initial = chart.get_or_add_initial(ROOT);
        chart.add_transition(initial, start, Span::DUMMY);
    }
}
