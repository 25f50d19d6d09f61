//! Checks of the expanded graph: reachability, termination, definite assignment and vacuous
//! expectations.

pub(crate) mod definite_assignment;
pub(crate) mod flow_graph;
pub(crate) mod structure;
pub(crate) mod vacuous_expectations;

use super::diagnostics::{DiagnosticSink, ReportedSpans};
use super::instantiate::expand::Expansion;
use flow_graph::FlowGraph;
use structure::StructureValidator;

/// Runs the checks that apply to a model that may be intended only as a sub-model.
pub fn validate_library_model(
    expansion: &Expansion,
    diagnostics: &mut DiagnosticSink,
    reported: &mut ReportedSpans,
) {
    let graph = FlowGraph::new(&expansion.model);
    StructureValidator::new(expansion, &graph, diagnostics).check_states(reported);
}

/// Runs all checks on a model that tests can start from, whose expressions use `local_count`
/// locals. Returns the model's graph, unless its structure has an error.
pub fn validate_runnable_model(
    expansion: &Expansion,
    local_count: usize,
    diagnostics: &mut DiagnosticSink,
    reported: &mut ReportedSpans,
) -> Option<FlowGraph> {
    let graph = FlowGraph::new(&expansion.model);
    let checkpoint = diagnostics.create_checkpoint();
    let mut validator = StructureValidator::new(expansion, &graph, diagnostics);
    validator.check_states(reported);
    validator.check_termination(reported);
    let is_structure_valid = !diagnostics.has_errors_since(checkpoint);
    definite_assignment::check_definite_assignment(expansion, &graph, diagnostics, reported);
    vacuous_expectations::check_expectations(&expansion.model, local_count, diagnostics, reported);
    is_structure_valid.then_some(graph)
}
