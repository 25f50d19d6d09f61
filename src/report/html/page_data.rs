//! Builds the JSON data for the page's script, in the schema that `assets/data.js` documents.

use super::{HtmlReport, ModelAnalysis};
use crate::analyze::statistics::ItemStatistics;
use crate::coverage::CoverageItem;
use crate::generate::Generator;
use crate::ir::*;
use crate::report::Diagram;
use crate::report::diagram::Subgraph;
use crate::report::label::sanitize_label;
use crate::report::text::format_estimate;
use serde_json::{Value as Json, json};

/// The maximum number of nodes and edges for which a model with sub-models also gets one combined
/// diagram.
const MAX_COMBINED_DIAGRAM_ELEMENTS: usize = 90;

/// Returns the page data as JSON, escaped for embedding in a `<script>` element.
pub(super) fn serialize_page_data(report: &HtmlReport, analysis: &ModelAnalysis) -> String {
    let Generator { model, profile, .. } = report.generator;
    let statistics = analysis.statistics.as_ref().ok();
    let diagram = Diagram::new(model, profile, report.sources);
    let subgraphs = diagram.subgraphs.iter().enumerate().map(|(index, subgraph)| {
        json!({"title": subgraph.title, "parent": subgraph.parent, "drawing": diagram.render_subgraph(index)})
    });
    let element_count: usize = diagram.subgraphs.iter().map(Subgraph::element_count).sum();
    let states = model.state_ids().map(|id| {
        let item_statistics = statistics.map(|statistics| &statistics.states[id.index()]);
        let name = model.state_name(id);
        build_item_json(report, CoverageItem::State(id), &name, model[id].instance, item_statistics)
    });
    let transitions = model.transition_ids().map(|id| {
        let item_statistics = statistics.map(|statistics| &statistics.transitions[id.index()]);
        let (name, choice) = (report.format_transition_name(id), &model[model[id].choice]);
        let mut item_json = build_item_json(
            report,
            CoverageItem::Transition(id),
            &name,
            choice.instance,
            item_statistics,
        );
        item_json["to"] = model[id].target.0.into();
        item_json["from"] = match choice.source {
            ChoiceSource::State(state) | ChoiceSource::WithinAnd(state) => state.0.into(),
            ChoiceSource::Anywhere(_) | ChoiceSource::WithinMacro(_) => Json::Null,
        };
        item_json
    });
    let data = json!({
        "subgraphs": Json::from_iter(subgraphs),
        "expandedDrawing": (diagram.subgraphs.len() > 1 && element_count <= MAX_COMBINED_DIAGRAM_ELEMENTS).then(|| diagram.render_expanded()),
        "states": Json::from_iter(states),
        "transitions": Json::from_iter(transitions),
        "tests": report.coverage_index.listed_tests,
        "hasResults": report.has_results(),
        "isEstimated": statistics.is_none_or(|statistics| statistics.configuration_count.is_none()),
    });
    data.to_string().replace('<', r"\u003c")
}

fn build_item_json(
    report: &HtmlReport,
    item: CoverageItem,
    name: &str,
    instance: InstanceId,
    item_statistics: Option<&ItemStatistics>,
) -> Json {
    let (model, counts) = (report.generator.model, report.coverage_index.get(item));
    let visits =
        item_statistics.map(|item_statistics| item_statistics.visits.clone()).unwrap_or_default();
    json!({
        "name": sanitize_label(name),
        "subgraph": Diagram::subgraph_index(model, instance),
        "line": report.sources.find_line_number(item.span(model)),
        "expectedVisits": visits.mean,
        "expectedVisitsText": format_estimate(visits.mean, visits.interval),
        "testCount": counts.test_count,
        "failureCount": counts.failed_count,
    })
}
