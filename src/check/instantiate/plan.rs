//! Plans instantiation: sorts the models by containment, enforces the size limits, and selects the
//! roots that tests start from.

use crate::check::diagnostics::{DiagnosticSink, build_model_size_error};
use crate::check::limits;
use crate::check::lower::items::LoweredItems;
use crate::check::lower::probability::distribute_probabilities;
use crate::check::lower::template::{SubmodelReference, Template};
use crate::check::resolve::scope::TOP_LEVEL_SCOPE;
use crate::check::resolve::symbol_table::SymbolTable;
use crate::diagnostic::Diagnostic;
use crate::diagnostic::options::MODEL_OPTION;
use crate::graph::topological;
use crate::source::Span;
use crate::syntax::{ast, quote_name};
use crate::text;
use crate::text::format_thousands;

pub struct InstantiationPlan {
    /// The roots of the main model; `None` after an error.
    pub main: Option<RootSelection>,
    /// The remaining roots that fit in the size limit. They are expanded only for diagnostics.
    pub others: Vec<RootSelection>,
    /// Indexed by template: `true` if an error prevents the expansion of its sub-models.
    pub is_unexpandable: Vec<bool>,
    /// Indexed by file: `true` if it has the lowest `use_depth` of the files that declare a use
    /// case or a root model. Without `--model`, the main model is selected from these files.
    pub is_main_file: Vec<bool>,
}

/// The roots of one expanded model.
pub struct RootSelection {
    pub roots: Vec<PlannedRoot>,
    /// `false` for a model in a library file, which may be intended only as a sub-model.
    pub is_runnable: bool,
}

pub struct PlannedRoot {
    pub template: usize,
    pub use_case: Option<usize>,
    pub probability: f64,
}

/// The dimensions of a template including all its sub-models.
#[derive(Clone, Copy, Default)]
struct ExpandedSize {
    /// In the units of [`limits::MAX_MODEL_SIZE`].
    size: u64,
    instance_count: u64,
    depth: u32,
    /// The maximum number of simultaneously active regions.
    max_active_regions: u64,
}

/// Both fields are indexed by template.
struct TemplateSizes {
    expanded_sizes: Vec<ExpandedSize>,
    /// See [`InstantiationPlan::is_unexpandable`].
    is_unexpandable: Vec<bool>,
}

impl RootSelection {
    fn for_model(template: usize, is_runnable: bool) -> RootSelection {
        let roots = vec![PlannedRoot { template, use_case: None, probability: 1.0 }];
        RootSelection { roots, is_runnable }
    }
}

/// Selects the roots to expand. `requested_model` is the name of the main model, if it is given.
pub fn plan_instantiation(
    lowered_items: &LoweredItems,
    symbols: &SymbolTable,
    requested_model: Option<&str>,
    diagnostics: &mut DiagnosticSink,
) -> InstantiationPlan {
    let TemplateSizes { expanded_sizes, is_unexpandable } =
        compute_expanded_sizes(&lowered_items.templates, diagnostics);
    let root_templates = find_root_templates(lowered_items);
    let get_use_depth = |file: usize| lowered_items.files[file].use_depth;
    let use_case_files = lowered_items.use_cases.iter().map(|use_case| use_case.file);
    let files = use_case_files.chain(
        root_templates.iter().map(|&root_template| lowered_items.templates[root_template].file),
    );
    let min_use_depth = files.clone().map(get_use_depth).min();
    let mut is_main_file = vec![false; lowered_items.files.len()];
    files.for_each(|file| is_main_file[file] |= Some(get_use_depth(file)) == min_use_depth);

    let is_in_main_file =
        |&root_template: &usize| is_main_file[lowered_items.templates[root_template].file];
    let (collaborations, main_candidates): (Vec<usize>, Vec<usize>) =
        root_templates.iter().copied().filter(is_in_main_file).partition(|&root_template| {
            lowered_items.templates[root_template].collaboration.is_some()
        });
    let mut use_cases = select_use_cases(lowered_items, &is_main_file, diagnostics);
    let main_template = match requested_model {
        Some(name) => find_requested_model(lowered_items, name, diagnostics),
        None if use_cases.is_some() => None,
        None if main_candidates.is_empty() && !collaborations.is_empty() => Some(collaborations[0]),
        None => find_unique_main_model(lowered_items, &main_candidates, diagnostics),
    };
    let main = match main_template {
        Some(template) => Some(RootSelection::for_model(template, true)),
        None => use_cases.take_if(|_| requested_model.is_none()),
    };
    if main.is_some() && main_template.is_none() && !diagnostics.is_model_incomplete {
        warn_unused_models(lowered_items, &main_candidates, diagnostics);
    }
    let other_templates =
        root_templates.iter().filter(|&&root_template| Some(root_template) != main_template);
    let mut others: Vec<RootSelection> = use_cases.into_iter().collect();
    others.extend(other_templates.map(|root_template| {
        RootSelection::for_model(*root_template, is_in_main_file(root_template))
    }));

    let top_level_size = symbols.compute_variables_size(TOP_LEVEL_SCOPE)
        + symbols.declared_ir.expectations.len() as u64;
    let compute_size = |selection: &RootSelection| {
        let roots = selection.roots.iter().filter(|root| !is_unexpandable[root.template]);
        roots.fold(top_level_size, |sum, root| {
            sum.saturating_add(expanded_sizes[root.template].size)
        })
    };
    let mut total_size = main.as_ref().map_or(0, compute_size);
    let main = main.filter(|main| {
        let name = &lowered_items.templates[main.roots[0].template].name;
        let is_within_limit = total_size <= limits::MAX_MODEL_SIZE;
        if !is_within_limit {
            diagnostics.report(build_model_size_error(&name.text, name.span));
        }
        is_within_limit
    });
    others.retain(|selection| {
        total_size = total_size.saturating_add(compute_size(selection));
        total_size <= limits::MAX_MODEL_SIZE
    });
    InstantiationPlan { main, others, is_unexpandable, is_main_file }
}

/// Computes the size of each template, and reports containment cycles and exceeded limits.
fn compute_expanded_sizes(
    templates: &[Template],
    diagnostics: &mut DiagnosticSink,
) -> TemplateSizes {
    let list_submodels = |template: &Template| -> Vec<SubmodelReference> {
        template.composites.iter().flat_map(|composite| composite.submodels.clone()).collect()
    };
    let submodels: Vec<Vec<SubmodelReference>> = templates.iter().map(list_submodels).collect();
    let dependencies: Vec<Vec<usize>> = submodels
        .iter()
        .map(|references| references.iter().map(|submodel| submodel.template).collect())
        .collect();
    let order = topological::sort_topologically(&dependencies);
    let mut is_unexpandable = vec![false; templates.len()];
    for cycle in &order.cycles {
        is_unexpandable[cycle.node] = true;
        diagnostics.report(build_containment_cycle_error(
            templates,
            cycle,
            submodels[cycle.node][cycle.dependency_index].span,
        ));
    }
    let mut expanded_sizes = vec![ExpandedSize::default(); templates.len()];
    let mut exceeds_limit = vec![false; templates.len()];
    for &index in &order.nodes {
        let mut expanded = ExpandedSize {
            // An instance takes about the memory of four states.
            size: templates[index].size + 4,
            instance_count: 1,
            depth: 0,
            max_active_regions: 1,
        };
        for composite in &templates[index].composites {
            let submodel_sizes =
                composite.submodels.iter().map(|submodel| expanded_sizes[submodel.template]);
            expanded.max_active_regions = expanded
                .max_active_regions
                .max(submodel_sizes.clone().map(|submodel| submodel.max_active_regions).sum());
            let name_length = templates[index].state_name(composite.state).len() as u64;
            let path_count: u64 = submodel_sizes.map(|submodel| submodel.instance_count).sum();
            let names_size =
                path_count.saturating_mul(name_length / limits::TEXT_BYTES_PER_SIZE_UNIT);
            expanded.size = expanded.size.saturating_add(names_size);
        }
        for inner in dependencies[index].iter().map(|&inner| expanded_sizes[inner]) {
            // The path of each nested instance grows by one name.
            expanded.size = expanded.size.saturating_add(inner.size + inner.instance_count);
            expanded.instance_count = expanded.instance_count.saturating_add(inner.instance_count);
            expanded.depth = expanded.depth.max(inner.depth + 1);
        }
        exceeds_limit[index] = dependencies[index].iter().any(|&inner| exceeds_limit[inner])
            || !check_expanded_size_limits(&templates[index].name, expanded, diagnostics);
        is_unexpandable[index] |= exceeds_limit[index]
            || !check_composite_exits(templates, &templates[index], diagnostics);
        if !exceeds_limit[index] {
            expanded_sizes[index] = expanded;
        }
    }
    diagnostics.is_model_incomplete |= is_unexpandable.contains(&true);
    TemplateSizes { expanded_sizes, is_unexpandable }
}

/// Returns `true` if `expanded` is within all limits, and reports an error otherwise.
fn check_expanded_size_limits(
    name: &ast::Name,
    expanded: ExpandedSize,
    diagnostics: &mut DiagnosticSink,
) -> bool {
    if expanded.size > limits::MAX_MODEL_SIZE {
        diagnostics.report(build_model_size_error(&name.text, name.span));
    } else if expanded.max_active_regions > limits::MAX_CONCURRENT_REGIONS {
        let limit = format_thousands(limits::MAX_CONCURRENT_REGIONS);
        diagnostics.report(
            Diagnostic::error(format!("model `{}` has too many regions", name.text))
                .label(name.span, format!("over {limit} regions are active at once")),
        );
    } else if expanded.depth > limits::MAX_MODEL_DEPTH {
        let limit = format_thousands(limits::MAX_MODEL_DEPTH);
        diagnostics.report(
            Diagnostic::error(format!("model `{}` nests too deeply", name.text))
                .label(name.span, format!("this model contains over {limit} levels of sub-models")),
        );
    } else {
        return true;
    }
    false
}

/// Returns `true` if each composite state of `outer` that has an outgoing transition can
/// terminate. Reports those that cannot, unless the sub-model is incomplete.
fn check_composite_exits(
    templates: &[Template],
    outer: &Template,
    diagnostics: &mut DiagnosticSink,
) -> bool {
    let mut is_valid = true;
    for composite in &outer.composites {
        let mut submodels =
            composite.submodels.iter().map(|submodel| &templates[submodel.template]);
        if let (Some(exit_span), Some(nonterminating)) =
            (composite.first_exit_span, submodels.find(|template| !template.has_transition_to_end))
        {
            is_valid = false;
            let (state, model) = (outer.state_name(composite.state), &nonterminating.name);
            if !nonterminating.is_incomplete {
                diagnostics.report(
                    Diagnostic::error(format!(
                        "`{state}` never ends, so this transition is never taken"
                    ))
                    .label(exit_span, format!("this waits for `{}` to reach its `End`", model.text))
                    .label(model.span, "no transition of this model leads to `End`")
                    .hint(format!(
                        "add one, or leave at any time with `{}.* -> … @ 10%`",
                        quote_name(state)
                    )),
                );
            }
        }
    }
    is_valid
}

fn select_use_cases(
    lowered_items: &LoweredItems,
    is_main_file: &[bool],
    diagnostics: &mut DiagnosticSink,
) -> Option<RootSelection> {
    let use_cases = lowered_items
        .use_cases
        .iter()
        .enumerate()
        .filter(|(_, use_case)| is_main_file[use_case.file]);
    let declared_probabilities: Vec<_> =
        use_cases.clone().map(|(_, use_case)| use_case.probability).collect();
    let probabilities = distribute_probabilities(&declared_probabilities, diagnostics, || {
        "the use cases".to_owned()
    });
    let roots: Vec<PlannedRoot> = use_cases
        .zip(probabilities)
        .filter_map(|((index, use_case), probability)| {
            Some(PlannedRoot { template: use_case.template?, use_case: Some(index), probability })
        })
        .collect();
    (!roots.is_empty()).then_some(RootSelection { roots, is_runnable: true })
}

fn find_requested_model(
    lowered_items: &LoweredItems,
    name: &str,
    diagnostics: &mut DiagnosticSink,
) -> Option<usize> {
    let name = ast::Name::new(crate::text::normalize_name(name));
    let entry = lowered_items.models.get(&name.text);
    if entry.is_none() {
        let error = Diagnostic::error(format!("there is no model `{}`", name.text));
        let error = diagnostics.suggest_or_list_names(error, &name, lowered_items.models.keys());
        diagnostics.report_unknown(&name.text, error);
    }
    entry.map(|model| model.template)
}

fn find_unique_main_model(
    lowered_items: &LoweredItems,
    candidates: &[usize],
    diagnostics: &mut DiagnosticSink,
) -> Option<usize> {
    let names = candidates.iter().map(|&index| &lowered_items.templates[index].name);
    let error = match candidates {
        &[only] => return Some(only),
        // An earlier error may have dropped the main model, or a reference to a candidate.
        _ if diagnostics.is_model_incomplete => return None,
        [] => Diagnostic::error("this file has no model")
            .label(
                Span::new(lowered_items.root_file_span.start, lowered_items.root_file_span.start),
                "no test can be generated from this file",
            )
            .hint("write one: `model Name { Invoke -> End }`"),
        [first, ..] => {
            let name_list = text::format_name_list(names.clone().map(|name| &name.text), "and");
            let first = &lowered_items.templates[*first].name.text;
            let error = Diagnostic::error(format!("{name_list} could each be the main model"))
                .hint(format!("choose one with `{MODEL_OPTION} {first}`, or declare use cases"));
            names
                .take(limits::MAX_LABELS)
                .fold(error, |error, name| error.label(name.span, "no other model uses this"))
        }
    };
    diagnostics.report(error);
    None
}

fn warn_unused_models(
    lowered_items: &LoweredItems,
    unused: &[usize],
    diagnostics: &mut DiagnosticSink,
) {
    for name in unused.iter().map(|&index| &lowered_items.templates[index].name) {
        diagnostics.report(
            Diagnostic::warning(format!("model `{}` is never used", name.text))
                .label(name.span, "no use case refers to this model, and no model contains it")
                .hint(format!("add `usecase … = {}`, or remove it", name.text)),
        );
    }
}

/// Returns the indices of the templates that no model contains and no use case refers to.
fn find_root_templates(lowered_items: &LoweredItems) -> Vec<usize> {
    let mut is_used = vec![false; lowered_items.templates.len()];
    let composites = lowered_items.templates.iter().flat_map(|template| &template.composites);
    let contained_templates =
        composites.flat_map(|composite| &composite.submodels).map(|submodel| submodel.template);
    let use_case_templates =
        lowered_items.use_cases.iter().filter_map(|use_case| use_case.template);
    contained_templates.chain(use_case_templates).for_each(|template| is_used[template] = true);
    (0..is_used.len()).filter(|&index| !is_used[index]).collect()
}

fn build_containment_cycle_error(
    templates: &[Template],
    cycle: &topological::Cycle,
    span: Span,
) -> Diagnostic {
    let first = &templates[cycle.members[0]].name;
    let mut names: Vec<&str> =
        cycle.members.iter().map(|&index| templates[index].name.text.as_str()).collect();
    names.extend((cycle.length > names.len()).then_some("…"));
    names.push(&first.text);
    Diagnostic::error(format!("model `{}` contains itself", first.text))
        .label(span, "this reference closes the cycle")
        .label(first.span, "the cycle starts here")
        .note(format!("the cycle is {}", names.join(" > ")))
        .hint("to repeat a part, add a transition back to it")
}
