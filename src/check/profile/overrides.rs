//! Resolves the entries of a profile to the transitions, classes and use cases that they override.

use super::lookup::{ModelLookup, PathTarget};
use crate::check::Checker;
use crate::check::diagnostics::DiagnosticSink;
use crate::check::instantiate::expand::InstantiatedState;
use crate::check::lower::class_reference::ReferencedInput;
use crate::check::lower::probability::{DeclaredProbability, ProbabilityValue};
use crate::check::resolve::scope::{Namespace, Resolution, TOP_LEVEL_SCOPE};
use crate::diagnostic::Diagnostic;
use crate::ir::{ChoiceId, ChoiceSource, EventId, Model, ProbabilityId, StateId, TransitionId};
use crate::source::Span;
use crate::syntax::ast::{self, ProfileEntry};
use crate::syntax::quote_name;
use crate::text;
use crate::text::pluralize;

/// The probability that a profile declares for `id`.
#[derive(Clone, Copy)]
pub struct ProbabilityOverride {
    pub id: ProbabilityId,
    pub declared: DeclaredProbability,
}

enum MatchResult<T> {
    Unique(T),
    NoMatch,
    /// An error has been reported.
    Error,
}

struct OverrideResolver<'a, 'm> {
    /// Evaluates probabilities, and receives diagnostics and references.
    checker: &'a mut Checker,
    lookup: &'a mut ModelLookup<'m>,
    overrides: Vec<ProbabilityOverride>,
}

/// Resolves the `entries` of one profile. Returns `None` if an entry has an error.
pub fn resolve_overrides(
    checker: &mut Checker,
    lookup: &mut ModelLookup,
    entries: &[ProfileEntry],
) -> Option<Vec<ProbabilityOverride>> {
    let checkpoint = checker.diagnostics.create_checkpoint();
    let mut resolver = OverrideResolver { checker, lookup, overrides: Vec::new() };
    let mut is_error_free = true;
    for entry in entries {
        let result = match entry {
            ProfileEntry::Transition(entry) => resolver.resolve_transition_override(entry),
            ProfileEntry::Input(path, classes) => resolver.resolve_input_override(path, classes),
            ProfileEntry::UseCase(name, probability) => {
                resolver.resolve_use_case_override(name, probability)
            }
        };
        is_error_free &= result.is_some();
    }
    let mut overrides = resolver.overrides;
    overrides.retain(|entry| entry.declared.value != ProbabilityValue::Omitted);
    (is_error_free && !checker.diagnostics.has_errors_since(checkpoint)).then_some(overrides)
}

impl OverrideResolver<'_, '_> {
    fn push_override(&mut self, id: ProbabilityId, declared: DeclaredProbability) {
        self.overrides.push(ProbabilityOverride { id, declared });
    }

    fn resolve_use_case_override(
        &mut self,
        name: &ast::Name,
        probability: &ast::Expr,
    ) -> Option<()> {
        let declared_probability = self.checker.check_probability(Some(probability), name.span);
        self.resolve_path(PathTarget::UseCases, std::slice::from_ref(name))?;
        let root = self.lookup.use_cases[name.text.as_str()];
        self.push_override(ProbabilityId::Root(root), declared_probability);
        Some(())
    }

    /// Resolves `path` relative to `current`, and reports the first unknown segment.
    fn resolve_path(&mut self, mut current: PathTarget, path: &[ast::Name]) -> Option<PathTarget> {
        for name in path {
            let Some((next, definition)) = self.lookup.resolve_segment(current, &name.text) else {
                if !self.checker.diagnostics.is_full() {
                    let kind = current.describe_child_kind();
                    let valid_names = self.lookup.list_child_names(current);
                    let error = Diagnostic::error(format!("unknown {kind} `{}`", name.text))
                        .label(name.span, "not declared here")
                        .note("a profile names items by their full path, from the main model or a use case");
                    let error = self.checker.diagnostics.suggest_or_list_names(
                        error,
                        name,
                        valid_names.iter(),
                    );
                    self.checker.diagnostics.report_unknown(&name.text, error);
                }
                return None;
            };
            self.checker.index.record_reference(name.span, definition);
            current = next;
        }
        Some(current)
    }

    fn resolve_override_target(&mut self, path: &[ast::Name]) -> Option<StateId> {
        match self.resolve_path(self.lookup.path_root(), path)? {
            PathTarget::State(instantiated) => Some(instantiated.entry_state(self.lookup.model())),
            _ => self.reject_path(path, "a state", "add a state's name after a `.`"),
        }
    }

    fn resolve_override_source(&mut self, entry: &ast::TransitionOverride) -> Option<ChoiceSource> {
        match (self.resolve_path(self.lookup.path_root(), &entry.source)?, entry.asynchronous) {
            (PathTarget::Instance(id) | PathTarget::State(InstantiatedState::Macro(id)), true) => {
                Some(ChoiceSource::Anywhere(id))
            }
            (PathTarget::State(InstantiatedState::State(state)), true) => {
                Some(ChoiceSource::WithinAnd(state))
            }
            (PathTarget::State(instantiated), false) => {
                match instantiated.exit_state(self.lookup.model()) {
                    Some(state) => Some(ChoiceSource::State(state)),
                    None => self.reject_path(
                        &entry.source,
                        "a state that ends",
                        "add `.*` for its asynchronous transitions",
                    ),
                }
            }
            (PathTarget::Instance(_), false) if entry.source.len() == 1 => {
                let name = quote_name(&entry.source[0].text);
                let hint = format!(
                    "for the use case, write `usecase {name} @ …`; for a state, add its name after a `.`"
                );
                self.reject_path(&entry.source, "a state", &hint)
            }
            (PathTarget::Instance(_), false) => {
                self.reject_path(&entry.source, "a state", "add a state's name after a `.`")
            }
            (PathTarget::UseCases, _) => {
                self.checker.report(
                    Diagnostic::error("`*` needs the name of a use case before it")
                        .label(entry.span, "each use case has its own copy of its model")
                        .hint(format!(
                            "write `{}.*`",
                            self.lookup.list_child_names(PathTarget::UseCases)[0]
                        )),
                );
                None
            }
        }
    }

    fn reject_path<T>(&mut self, path: &[ast::Name], expected: &str, hint: &str) -> Option<T> {
        let names: Vec<&str> = path.iter().map(|name| name.text.as_str()).collect();
        self.checker.report(
            Diagnostic::error(format!("`{}` is not {expected}", names.join(".")))
                .label(
                    path.first()?.span.to(path.last()?.span),
                    format!("this should be {expected}"),
                )
                .hint(hint),
        );
        None
    }

    fn resolve_override_event(
        &mut self,
        name: &ast::Name,
        source: ChoiceSource,
    ) -> Option<EventId> {
        self.checker
            .symbols
            .events
            .get(&name.text)
            .inspect(|&&first_span| self.checker.index.record_reference(name.span, first_span));
        let event = self.lookup.events.get(name.text.as_str()).copied();
        if event.is_none() && !self.checker.diagnostics.is_full() {
            let (model, choices) = (self.lookup.model(), self.lookup.list_choices(source));
            let error = Diagnostic::error(format!("unknown event `{}`", name.text))
                .label(name.span, "no transition has this event");
            let error = self.checker.diagnostics.suggest_or_list_names(
                error,
                name,
                choices.iter().filter_map(|&choice| model.event_name(choice)),
            );
            self.checker.diagnostics.report_unknown(&name.text, error);
        }
        event
    }

    fn resolve_transition_override(&mut self, entry: &ast::TransitionOverride) -> Option<()> {
        let (model, declared_probability) = (
            self.lookup.model(),
            self.checker.check_probability(entry.probability.as_ref(), entry.span),
        );
        let source = self.resolve_override_source(entry)?;
        let target = entry.target.as_ref().map(|path| self.resolve_override_target(path));
        let event = entry.event.as_ref().map(|name| self.resolve_override_event(name, source));
        if target == Some(None) || event == Some(None) {
            return None;
        }
        let mut matches = self.lookup.find_transitions(source, target.flatten(), event.flatten());
        if !entry.branches.is_empty() && entry.ordinal.is_none() {
            let is_fork = |index: &usize| matches!(matches[*index].1, ProbabilityId::Choice(id) if model[id].is_fork);
            if let [fork_index] = (0..matches.len()).filter(is_fork).collect::<Vec<_>>()[..] {
                matches = &matches[fork_index..=fork_index];
            }
        }
        let probability_id = match select_match(
            &mut self.checker.diagnostics,
            matches,
            entry.ordinal,
            entry.span,
            |probability_id| super::get_probability_span(model, probability_id),
        ) {
            MatchResult::Unique(probability_id) => probability_id,
            MatchResult::Error => return None,
            MatchResult::NoMatch => {
                let transitions = self
                    .lookup
                    .list_choices(source)
                    .into_iter()
                    .flat_map(|id| model[id].transitions.iter());
                return self.report_no_match(
                    &format!("transition of `{}`", model.source_name(source)),
                    entry.span,
                    transitions,
                    model,
                );
            }
        };
        self.push_override(probability_id, declared_probability);
        let choice = match probability_id {
            ProbabilityId::Branch(branch) => model[branch].choice,
            ProbabilityId::Choice(choice) => choice,
            ProbabilityId::Class(_) | ProbabilityId::Root(_) => return None,
        };
        let results =
            entry.branches.iter().map(|branch| self.resolve_branch_override(branch, choice));
        results.fold(Some(()), Option::and)
    }

    fn resolve_branch_override(
        &mut self,
        entry: &ast::BranchOverride,
        fork: ChoiceId,
    ) -> Option<()> {
        let (model, declared_probability) = (
            self.lookup.model(),
            self.checker.check_probability(Some(&entry.probability), entry.span),
        );
        let target = self.resolve_override_target(&entry.target)?;
        match select_match(
            &mut self.checker.diagnostics,
            self.lookup.find_branches_to(fork, target),
            entry.ordinal,
            entry.span,
            |branch| model[branch].span,
        ) {
            MatchResult::Unique(branch) => {
                self.push_override(ProbabilityId::Branch(branch), declared_probability);
                Some(())
            }
            MatchResult::Error => None,
            MatchResult::NoMatch => self.report_no_match(
                "branch of this fork",
                entry.span,
                model[fork].transitions.iter(),
                model,
            ),
        }
    }

    fn report_no_match(
        &mut self,
        description: &str,
        span: Span,
        valid_transitions: impl Iterator<Item = TransitionId>,
        model: &Model,
    ) -> Option<()> {
        let error = Diagnostic::error(format!("no {description} matches this line"))
            .label(span, "this names nothing");
        let valid_transitions = valid_transitions.filter(|_| !self.checker.diagnostics.is_full());
        let error = match text::format_name_list(
            valid_transitions.map(|id| model.transition_name(id)),
            "and",
        ) {
            names if names.is_empty() => error,
            names => error.note(format!("there are only {names}")),
        };
        self.checker.report(error);
        None
    }

    /// Returns the variable `name` of `scope` if it has a distribution.
    fn find_input(&mut self, name: &ast::Name, scope: usize) -> Option<ReferencedInput> {
        let id = self.checker.symbols.scopes[scope].get(Namespace::Value, &name.text)?;
        let Resolution::Variable(variable) = self.checker.symbols.declarations[id].resolution
        else {
            return None;
        };
        self.checker.symbols.declared_ir[variable].distribution.as_ref()?;
        self.checker
            .index
            .record_reference(name.span, self.checker.symbols.declared_ir[variable].span);
        Some(ReferencedInput { variable, field_path: Vec::new() })
    }

    fn resolve_input_override(
        &mut self,
        path: &[ast::Name],
        classes: &ast::Distribution,
    ) -> Option<()> {
        let mut current = self.lookup.path_root();
        for (depth, name) in path.iter().enumerate() {
            let instance = match current {
                PathTarget::Instance(instance)
                | PathTarget::State(InstantiatedState::Macro(instance)) => Some(instance),
                _ => None,
            };
            let instance_scope = instance.map(|id| {
                (
                    self.lookup.template(id).scope,
                    self.lookup.expansion.origins[id.index()].remapping,
                )
            });
            let scopes = instance_scope
                .into_iter()
                .chain((depth == 0).then_some((TOP_LEVEL_SCOPE, Default::default())));
            let is_last = depth + 1 == path.len();
            if is_last || self.lookup.resolve_segment(current, &name.text).is_none() {
                for (scope, remapping) in scopes.clone() {
                    if let Some(input) = self.find_input(name, scope) {
                        let input = path[depth + 1..].iter().try_fold(input, |parent, field| {
                            self.checker.resolve_input_field(&parent, field)
                        })?;
                        let mut references = Vec::new();
                        self.checker.collect_class_references(&input, classes, &mut references);
                        for (class, declared_probability) in references {
                            let id = ProbabilityId::Class(remapping.remap_class(class));
                            self.push_override(id, declared_probability);
                        }
                        return Some(());
                    }
                }
            }
            if is_last {
                self.report_unknown_input(
                    name,
                    scopes.map(|(scope, _)| scope),
                    self.lookup.model(),
                );
                return None;
            }
            current = self.resolve_path(current, std::slice::from_ref(name))?;
        }
        None
    }

    fn report_unknown_input(
        &mut self,
        name: &ast::Name,
        scopes: impl Iterator<Item = usize>,
        model: &Model,
    ) {
        let visible_variables = scopes.flat_map(|scope| {
            &self.checker.symbols.declared_ir.variables
                [self.checker.symbols.scopes[scope].variables.clone()]
        });
        let inputs = visible_variables
            .filter(|variable| variable.distribution.is_some())
            .map(|variable| &variable.name);
        let mut error = self.checker.diagnostics.build_unknown_name_error("input", name, inputs);
        let same_name_inputs = self
            .checker
            .diagnostics
            .limit_candidates(model.variable_ids())
            .filter(|&id| model[id].name == name.text && model[id].distribution.is_some());
        let paths =
            text::format_name_list(same_name_inputs.map(|id| model.variable_name(id)), "or");
        if !paths.is_empty() {
            error = error.hint(format!("write its full path: {paths}"));
        }
        self.checker.diagnostics.report_unknown(&name.text, error);
    }
}

/// Selects the only one of `matches`, or the one with the 1-based `ordinal`. Reports an
/// ambiguous entry and an ordinal that is out of range.
fn select_match<K, T: Copy>(
    diagnostics: &mut DiagnosticSink,
    matches: &[(K, T)],
    ordinal: Option<u32>,
    span: Span,
    get_span: impl Fn(T) -> Span,
) -> MatchResult<T> {
    let match_count_text = pluralize(matches.len(), "transition");
    let error = match (matches, ordinal) {
        ([], _) => return MatchResult::NoMatch,
        (&[(_, only)], None) => return MatchResult::Unique(only),
        (_, None) => Diagnostic::error(format!("this line matches {match_count_text}"))
            .label(span, "this entry is ambiguous")
            .hint("name its event or target too, or add its number before the `@`: `#1`"),
        (_, Some(number)) => match matches.get((number as usize).wrapping_sub(1)) {
            Some(&(_, selected)) => return MatchResult::Unique(selected),
            None => Diagnostic::error(format!("there is no `#{number}`"))
                .label(span, format!("this matches {match_count_text}"))
                .hint("they are numbered from 1, in order of declaration"),
        },
    };
    let numbered = matches.iter().zip(1..).take(crate::check::limits::MAX_LABELS);
    diagnostics.report(numbered.fold(error, |error, (&(_, candidate), number)| {
        error.label(get_span(candidate), format!("`#{number}`"))
    }));
    MatchResult::Error
}
