//! Resolves `profile` blocks against an expanded model, and validates the resulting probabilities.

pub(crate) mod lookup;
pub(crate) mod overrides;
pub(crate) mod spec;

use super::Checker;
use super::diagnostics::{
    DiagnosticSink, build_duplicate_declaration_error, build_repeated_entry_error,
};
use super::instantiate::expand::Expansion;
use super::instantiate::plan::InstantiationPlan;
use super::lower::items::LoweredItems;
use super::lower::probability;
use super::lower::probability::DeclaredProbability;
use super::lower::template::{Template, describe_pool};
use super::resolve::scope::{NameMap, TOP_LEVEL_SCOPE};
use super::validate::flow_graph::FlowGraph;
use super::validate::structure::StructureValidator;
use crate::diagnostic::Diagnostic;
use crate::graph::topological;
use crate::ir::{ChoiceSource, Model, NamedProfile, ProbabilityId, Profile, ProfileSpec};
use crate::source::Span;
use crate::syntax::ast;
use lookup::ModelLookup;
use overrides::{ProbabilityOverride, resolve_overrides};
use petgraph::graph::DiGraph;
use petgraph::visit::Dfs;
use rustc_hash::{FxHashMap, FxHashSet};

/// The profiles that may be intended for the main model.
///
/// A file can have several root models, so a profile is an error only if it matches none of them.
pub struct PendingProfiles<'a> {
    profiles: Vec<PendingProfile<'a>>,
}

struct PendingProfile<'a> {
    ast: &'a ast::Profile,
    status: ProfileMatch,
}

enum ProfileMatch {
    Untried,
    /// The profile matches no model so far. The errors are those for the first model.
    Mismatch(Vec<Diagnostic>),
    /// The profile matches some model, or may be intended for a model that is not checked.
    Accepted,
}

/// Returns, indexed by file, whether the file is marked or transitively uses a marked file.
fn find_dependent_files(lowered_items: &LoweredItems, is_marked: &[bool]) -> Vec<bool> {
    let mut graph = DiGraph::<(), ()>::new();
    let nodes: Vec<_> = lowered_items.files.iter().map(|_| graph.add_node(())).collect();
    for (file, &node) in lowered_items.files.iter().zip(&nodes) {
        graph.extend_with_edges(file.used_by.iter().map(|&user| (node, nodes[user])));
    }
    let mut search = Dfs::empty(&graph);
    search.stack.extend(nodes.iter().filter(|node| is_marked[node.index()]));
    while search.next(&graph).is_some() {}
    nodes.iter().map(|node| search.discovered[node.index()]).collect()
}

impl<'a> PendingProfiles<'a> {
    pub fn new(lowered_items: &'a LoweredItems, plan: &InstantiationPlan) -> PendingProfiles<'a> {
        let mut has_model = vec![false; lowered_items.files.len()];
        lowered_items.templates.iter().for_each(|template| has_model[template.file] = true);
        let uses_model = find_dependent_files(lowered_items, &has_model);
        let uses_main = find_dependent_files(lowered_items, &plan.is_main_file);
        let applies_to_main = |file: usize| {
            file == 0
                || plan.is_main_file[file]
                || !has_model[file] && (uses_main[file] || !uses_model[file])
        };
        let main_roots =
            plan.main.iter().flat_map(|main| &main.roots).filter(|root| root.use_case.is_none());
        let main_file = main_roots.map(|root| lowered_items.templates[root.template].file).next();
        let profiles = lowered_items.profiles.iter().filter_map(|profile| {
            let status = if applies_to_main(profile.file) {
                ProfileMatch::Untried
            } else if Some(profile.file) == main_file {
                ProfileMatch::Accepted
            } else {
                return None;
            };
            Some(PendingProfile { ast: &profile.ast, status })
        });
        PendingProfiles { profiles: profiles.collect() }
    }

    /// Returns the profiles that match `expansion`, and keeps the errors of the others for
    /// [`PendingProfiles::finish`]. `graph` is `None` if the structure of the model has errors.
    pub fn resolve(
        &mut self,
        checker: &mut Checker,
        templates: &[Template],
        expansion: &Expansion,
        graph: Option<&FlowGraph>,
    ) -> Vec<NamedProfile> {
        if self.profiles.is_empty() {
            return Vec::new();
        }
        checker.enter_scope(TOP_LEVEL_SCOPE);
        let mut pending_indices = NameMap::default();
        for (index, profile) in self.profiles.iter().enumerate() {
            pending_indices.entry(profile.ast.name.text.clone()).or_insert(index);
        }
        let find_base_index = |profile: &PendingProfile| {
            let name = profile.ast.base.iter().map(|base| &base.name.text);
            let declared_name = name.filter(|name| !spec::is_built_in_profile(name));
            declared_name.filter_map(|name| pending_indices.get(name).copied()).collect()
        };
        let dependencies: Vec<Vec<usize>> = self.profiles.iter().map(find_base_index).collect();
        let order = topological::sort_topologically(&dependencies);
        let cyclic: FxHashSet<usize> = order.cycles.iter().map(|cycle| cycle.node).collect();
        let base_indices: FxHashSet<usize> = dependencies.iter().flatten().copied().collect();
        let mut resolver = ProfileResolver {
            checker,
            lookup: ModelLookup::new(expansion, templates),
            graph,
            pending_indices,
            bases: FxHashMap::default(),
        };
        let mut named_profiles = Vec::new();
        for index in order.nodes {
            let diagnostics = &mut resolver.checker.diagnostics;
            let checkpoint = diagnostics.create_checkpoint();
            let was_incomplete = diagnostics.is_model_incomplete;
            let ast_profile = self.profiles[index].ast;
            let first_index = resolver.pending_indices[&ast_profile.name.text];
            self.check_name(index, first_index, cyclic.contains(&index), diagnostics);
            let base = dependencies[index].first().map(|&pending_index| BaseReference {
                pending_index,
                definition: self.profiles[pending_index].ast.name.span,
            });
            let result = resolver.resolve_profile(ast_profile, base);
            let diagnostics = &mut resolver.checker.diagnostics;
            let result = result.filter(|_| !diagnostics.has_errors_since(checkpoint));
            let errors = diagnostics.roll_back(checkpoint);
            diagnostics.is_model_incomplete = was_incomplete;
            let status = &mut self.profiles[index].status;
            match (result, &status) {
                (Some(ResolvedProfile { named, probabilities }), _) => {
                    *status = ProfileMatch::Accepted;
                    if base_indices.contains(&index) {
                        let base = BaseProfile { model_index: named_profiles.len(), probabilities };
                        resolver.bases.insert(index, base);
                    }
                    named_profiles.push(named);
                }
                _ if expansion.is_incomplete() => *status = ProfileMatch::Accepted,
                (None, ProfileMatch::Untried) => *status = ProfileMatch::Mismatch(errors),
                (None, _) => {}
            }
        }
        named_profiles
    }

    /// Reports the errors of the profiles that match no model.
    pub fn finish(self, diagnostics: &mut DiagnosticSink) {
        for profile in self.profiles {
            if let ProfileMatch::Mismatch(errors) = profile.status {
                errors.into_iter().for_each(|error| diagnostics.report(error));
            }
        }
    }

    /// Rejects the profile at `index` if its name is built in or a duplicate, or if it is based on
    /// itself. `first_index` is the first profile with the same name.
    fn check_name(
        &self,
        index: usize,
        first_index: usize,
        is_cyclic: bool,
        diagnostics: &mut DiagnosticSink,
    ) {
        let ast_profile = self.profiles[index].ast;
        let name = &ast_profile.name;
        if spec::is_built_in_profile(&name.text) {
            diagnostics.report(
                Diagnostic::error(format!("`{}` is a built-in profile", name.text))
                    .label(name.span, "declared again here")
                    .hint(format!("choose another name, such as `{}_profile`", name.text)),
            );
        } else if first_index != index {
            let first_span = self.profiles[first_index].ast.name.span;
            diagnostics.report(build_duplicate_declaration_error("profile", name, first_span));
        } else if let Some(base) = ast_profile.base.as_ref().filter(|_| is_cyclic) {
            diagnostics.report(
                Diagnostic::error(format!("profile `{}` is based on itself", name.text))
                    .label(base.name.span, "this reference closes the cycle")
                    .hint("base it on `default`, or on a generated profile"),
            );
        }
    }
}

/// Resolves profiles against one model, each after its base.
struct ProfileResolver<'a> {
    /// Evaluates constants, and receives diagnostics and references.
    checker: &'a mut Checker,
    lookup: ModelLookup<'a>,
    /// `None` if the model's graph has errors.
    graph: Option<&'a FlowGraph>,
    /// The index of the first pending profile with each name.
    pending_indices: NameMap<usize>,
    /// The resolved profiles that others are based on, keyed by pending index.
    bases: FxHashMap<usize, BaseProfile>,
}

struct BaseProfile {
    /// An index into [`Model::profiles`].
    model_index: usize,
    probabilities: Profile,
}

/// The declared profile that another profile is based on.
#[derive(Clone, Copy)]
struct BaseReference {
    pending_index: usize,
    /// The span of the name in the declaration of the base.
    definition: Span,
}

struct ResolvedProfile {
    named: NamedProfile,
    /// The result of applying the overrides of `named` to its base.
    probabilities: Profile,
}

impl ProfileResolver<'_> {
    /// Resolves a profile, and validates its probabilities.
    fn resolve_profile(
        &mut self,
        ast_profile: &ast::Profile,
        base: Option<BaseReference>,
    ) -> Option<ResolvedProfile> {
        let overrides = resolve_overrides(self.checker, &mut self.lookup, &ast_profile.entries);
        let checkpoint = self.checker.diagnostics.create_checkpoint();
        let (expansion, model) = (self.lookup.expansion, self.lookup.model());
        let (mut spec, mut base_profile) = (ProfileSpec::Default, None);
        if let Some(call) = &ast_profile.base {
            if let Some(base) = base {
                self.checker.index.record_reference(call.name.span, base.definition);
                base_profile = Some(self.bases.get(&base.pending_index)?);
            }
            let declared_index = base_profile.map(|base| base.model_index);
            let declared_names = self.pending_indices.keys().map(|name| name.as_str());
            spec = spec::check_profile_call(self.checker, call, declared_index, declared_names)?;
        }
        let mut probabilities = match base_profile {
            Some(base) => base.probabilities.clone(),
            None => approximate_profile(model, spec),
        };
        let (overrides, diagnostics) = (overrides?, &mut self.checker.diagnostics);
        check_pool_totals(model, &probabilities, &overrides, diagnostics);
        let overrides: Vec<(ProbabilityId, f64)> = overrides
            .iter()
            .filter_map(|entry| Some((entry.id, entry.declared.probability()?)))
            .collect();
        probabilities.apply_overrides(model, &overrides);
        if let Some(graph) = self.graph.filter(|_| !diagnostics.has_errors_since(checkpoint)) {
            let validator = StructureValidator::new(expansion, graph, diagnostics);
            let error = validator
                .check_asynchronous_total(&probabilities)
                .or_else(|| validator.check_profile_termination(&probabilities));
            if let Some(error) = error {
                diagnostics.report(attribute_to_profile(error, &ast_profile.name));
            }
        }
        let named = NamedProfile { name: ast_profile.name.text.clone(), base: spec, overrides };
        Some(ResolvedProfile { named, probabilities })
    }
}

/// Reports repeated `overrides`, and the pools of `base` that cannot total 1 with them.
fn check_pool_totals(
    model: &Model,
    base: &Profile,
    overrides: &[ProbabilityOverride],
    diagnostics: &mut DiagnosticSink,
) {
    let mut unchecked_overrides: FxHashMap<ProbabilityId, DeclaredProbability> =
        FxHashMap::default();
    for &ProbabilityOverride { id, declared } in overrides {
        if let Some(first) = unchecked_overrides.insert(id, declared) {
            diagnostics.report(build_repeated_entry_error(
                "this probability",
                declared.span,
                first.span,
            ));
        }
    }
    for probability_id in overrides.iter().map(|entry| entry.id) {
        let is_asynchronous =
            matches!(probability_id, ProbabilityId::Choice(id) if model[id].is_asynchronous());
        if is_asynchronous || !unchecked_overrides.contains_key(&probability_id) {
            continue;
        }
        let siblings = model.find_siblings(probability_id);
        let explicit: Vec<Option<DeclaredProbability>> =
            siblings.iter().map(|sibling| unchecked_overrides.remove(sibling)).collect();
        let total: f64 = explicit
            .iter()
            .flatten()
            .filter_map(|declared_probability| declared_probability.probability())
            .sum();
        // If the overrides total 1, a sibling with base probability 0 needs no remainder.
        let is_total_reached = total >= 1.0 - crate::ir::PROBABILITY_TOLERANCE;
        let to_member =
            |(&sibling, declared_probability): (&ProbabilityId, Option<DeclaredProbability>)| {
                declared_probability.or_else(|| {
                    (base[sibling] > 0.0 || !is_total_reached).then(|| {
                        DeclaredProbability::new_omitted(get_probability_span(model, sibling))
                    })
                })
            };
        let members: Vec<DeclaredProbability> =
            siblings.iter().zip(explicit).filter_map(to_member).collect();
        if let Some(mut error) = probability::validate_pool_total(&members, || {
            describe_probability_pool(model, probability_id)
        }) {
            // The error is in the profile, so the labels on its entries come first.
            error.labels.sort_by_key(|label| !is_override_span(&members, label.span));
            diagnostics.report(error);
        }
    }
}

fn is_override_span(members: &[DeclaredProbability], span: Span) -> bool {
    members.iter().any(|declared_probability| {
        declared_probability.span == span && declared_probability.probability().is_some()
    })
}

/// Returns a cheap substitute for the profile of `spec`, in which the same probabilities are
/// zero.
fn approximate_profile(model: &Model, spec: ProfileSpec) -> Profile {
    let mut profile = model.default_profile.clone();
    if spec != ProfileSpec::Default {
        let choices = model.choices.iter().zip(&mut profile.choices);
        choices
            .filter(|(choice, _)| !choice.is_asynchronous())
            .for_each(|(_, probability)| *probability = 1.0);
        profile.branches.fill(1.0);
        profile.roots.fill(1.0);
    }
    profile
}

pub fn get_probability_span(model: &Model, probability_id: ProbabilityId) -> Span {
    match probability_id {
        ProbabilityId::Choice(id) => model[id].span,
        ProbabilityId::Branch(id) => model[id].span,
        ProbabilityId::Class(id) => model[id].span,
        ProbabilityId::Root(id) => model[model[id].instance].span,
    }
}

fn describe_probability_pool(model: &Model, probability_id: ProbabilityId) -> String {
    let format_source = |source: ChoiceSource| model.source_name(source);
    match probability_id {
        ProbabilityId::Choice(id) => format!(
            "{} transitions of `{}`",
            describe_pool(model[id].pool),
            format_source(model[id].source)
        ),
        ProbabilityId::Branch(id) => {
            let fork = format_source(model[model[id].choice].source);
            format!("{} branches of this fork of `{fork}`", describe_pool(model[id].pool))
        }
        ProbabilityId::Class(id) => format!("the classes of `{}`", model.part_of(id).name),
        ProbabilityId::Root(_) => "the use cases".to_owned(),
    }
}

/// Prefixes a structural `error` with the name of the `profile` that causes it.
fn attribute_to_profile(error: Diagnostic, profile: &ast::Name) -> Diagnostic {
    let mut attributed =
        Diagnostic::error(format!("in profile `{}`, {}", profile.text, error.message))
            .label(profile.span, "with these probabilities");
    attributed.labels.extend(error.labels);
    Diagnostic { hints: error.hints, ..attributed }
}
