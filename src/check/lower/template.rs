//! Lowers each model once to a template: its states, hooks and transition probabilities.

use super::probability::{DeclaredProbability, distribute_probabilities};
use crate::check::diagnostics::build_model_size_error;
use crate::check::resolve::scope::{NameMap, Scope, ScopeId};
use crate::check::resolve::symbol_index::SymbolKind;
use crate::check::{Checker, diagnostics, limits};
use crate::diagnostic::Diagnostic;
use crate::diagnostic::options::STRICT_OPTION;
use crate::graph::Adjacency;
use crate::ir::{Choice, ChoiceSource, Hooks, Id, Pool, StateId, Transition};
use crate::source::Span;
use crate::syntax::ast::{self, ItemKind, StateClause};

/// A lowered model with template-local ids. Unlike in an expanded model, a macro state is a single
/// state, the source `S.*` is [`ChoiceSource::WithinAnd`] even if `S` is a macro state, and
/// instance ids are placeholders.
pub struct Template {
    pub name: ast::Name,
    pub scope: ScopeId,
    pub file: usize,
    /// The first state is `Invoke`, and the last is `End`.
    pub states: NameMap<TemplateState>,
    /// The macro states and AND-states, sorted by state id.
    pub composites: Vec<CompositeState>,
    pub table: TransitionTable,
    /// `Some` if the template was lowered from a collaboration.
    pub collaboration: Option<crate::ir::Collaboration>,
    pub is_class: bool,
    /// `true` if some transition targets `End`.
    pub has_transition_to_end: bool,
    /// `true` if an error dropped part of the graph, so that structural checks are unreliable.
    pub is_incomplete: bool,
    /// The contribution of one instance to [`limits::MAX_MODEL_SIZE`], excluding sub-models.
    pub size: u64,
}

#[derive(Clone, Default)]
pub struct TransitionTable {
    pub choices: Vec<Choice>,
    pub transitions: Vec<Transition>,
    /// Indexed by `ChoiceId`.
    pub choice_probabilities: Vec<f64>,
    /// Indexed by `TransitionId`.
    pub branch_probabilities: Vec<f64>,
}

pub struct TemplateState {
    pub hooks: Option<Box<Hooks>>,
    pub span: Span,
}

pub struct CompositeState {
    pub state: StateId,
    pub submodels: Vec<SubmodelReference>,
    /// The span of the first transition that has this state as its source.
    pub first_exit_span: Option<Span>,
}

/// The name of a sub-model in the declaration of a composite state.
#[derive(Clone, Copy)]
pub struct SubmodelReference {
    pub template: usize,
    pub span: Span,
}

/// The models and collaborations of all files, by name.
pub type ModelTable = NameMap<DeclaredModel>;

#[derive(Clone, Copy)]
pub struct DeclaredModel {
    pub template: usize,
    pub name_span: Span,
}

pub const INVOKE: StateId = StateId(0);

impl Template {
    pub fn end(&self) -> StateId {
        StateId::from_index(self.states.len() - 1)
    }

    pub fn state_name(&self, state: StateId) -> &str {
        self.states.get_index(state.index()).map_or("", |(name, _)| name)
    }

    /// Returns the index of `state` in `composites`.
    pub fn find_composite_index(&self, state: StateId) -> Option<usize> {
        self.composites.binary_search_by_key(&state, |composite| composite.state).ok()
    }
}

/// Returns the words that precede "transitions" or "branches" in a message about `pool`.
pub fn describe_pool(pool: Pool) -> &'static str {
    match pool {
        Pool::Urgent => "the urgent",
        Pool::Ordinary => "the",
        Pool::Else => "the `else`",
    }
}

impl Checker {
    /// Lowers a model's declarations and states in a new scope, which remains the current scope.
    pub fn lower_model_declarations(
        &mut self,
        model: &ast::Model,
        span: Span,
        file: usize,
        models: &ModelTable,
    ) -> Template {
        self.symbols.scopes.push(Scope::for_model(model.name.text.clone()));
        self.enter_scope(self.symbols.scopes.len() - 1);
        self.check_declarations(&model.items);
        let mut template = self.create_empty_template(&model.name, span, file);
        self.lower_states(&mut template, model, models);
        template
    }

    /// Lowers a model's transitions, and rejects the `items` that a model cannot contain.
    pub fn lower_transitions(&mut self, template: &mut Template, items: Vec<ast::Item>) {
        let transition_count =
            items.iter().filter(|item| matches!(item.kind, ItemKind::Transition(_))).count();
        let mut declared_probabilities = Vec::with_capacity(transition_count);
        template.table.choices.reserve_exact(transition_count);
        template.table.transitions.reserve_exact(transition_count);
        template.table.branch_probabilities.reserve_exact(transition_count);
        // Consuming `items` frees each syntax tree as soon as it is lowered.
        for item in items {
            match &item.kind {
                ItemKind::Transition(ast_transition) => self.lower_transition(
                    template,
                    ast_transition,
                    item.span,
                    &mut declared_probabilities,
                ),
                _ => self.reject_in_model(&item),
            }
        }
        self.assign_pool_probabilities(template, &declared_probabilities);
        self.diagnostics.is_model_incomplete |= template.is_incomplete;
    }

    /// Creates a template for the current scope, whose declarations must already be checked.
    pub fn create_empty_template(&self, name: &ast::Name, span: Span, file: usize) -> Template {
        Template {
            name: name.clone(),
            scope: self.context.scope,
            file,
            states: NameMap::default(),
            composites: Vec::new(),
            table: TransitionTable::default(),
            collaboration: None,
            is_class: false,
            has_transition_to_end: false,
            is_incomplete: self
                .diagnostics
                .syntax_errors
                .iter()
                .any(|error| span.contains(error.start)),
            size: self.symbols.compute_variables_size(self.context.scope)
                + u64::from(span.end - span.start) / limits::TEXT_BYTES_PER_SIZE_UNIT,
        }
    }

    fn lower_states(&mut self, template: &mut Template, model: &ast::Model, models: &ModelTable) {
        let make_built_in_state = || TemplateState { hooks: None, span: model.name.span };
        let ast_states = model.items.iter().flat_map(|item| match &item.kind {
            ItemKind::States(states) => states.iter().zip(std::iter::repeat(item)),
            _ => [].iter().zip(std::iter::repeat(item)),
        });
        template.states.reserve(ast_states.clone().count() + 2);
        template.states.insert("Invoke".into(), make_built_in_state());
        for (state, item) in ast_states {
            self.lower_state(template, state, item, models);
        }
        template.states.insert("End".into(), make_built_in_state());
        template.size += template.states.len() as u64;
    }

    fn lower_state(
        &mut self,
        template: &mut Template,
        ast_state: &ast::State,
        item: &ast::Item,
        models: &ModelTable,
    ) {
        let (name, body) = (&ast_state.name, ast_state.body.as_deref());
        if matches!(name.text.as_str(), "Invoke" | "End") {
            return self.report(
                Diagnostic::error(format!("`{}` cannot be declared", name.text))
                    .label(name.span, "every model has this state")
                    .hint("remove it; put the action on the transitions instead"),
            );
        }
        let submodel_names = body.map_or(&[][..], |body| &body.models);
        self.index.define_item(SymbolKind::State, name, item, || {
            let submodel_names: Vec<&str> =
                submodel_names.iter().map(|model| model.text.as_str()).collect();
            let equals = if submodel_names.is_empty() { "" } else { " = " };
            format!("state {}{equals}{}", name.text, submodel_names.join(" | "))
        });
        let hooks = body.and_then(|body| self.lower_hooks(&body.clauses));
        let submodels: Vec<SubmodelReference> = submodel_names
            .iter()
            .filter_map(|model| {
                let template = self.resolve_model(model, models)?;
                Some(SubmodelReference { template, span: model.span })
            })
            .collect();
        template.is_incomplete |= submodels.len() < submodel_names.len();
        let state = StateId::from_index(template.states.len());
        match template.states.entry(name.text.clone()) {
            indexmap::map::Entry::Occupied(first) => {
                return self.report(diagnostics::build_duplicate_declaration_error(
                    "state",
                    name,
                    first.get().span,
                ));
            }
            indexmap::map::Entry::Vacant(entry) => {
                template.size += hooks.as_deref().map_or(0, |hooks| {
                    let exprs = hooks.entry.iter().chain(&hooks.exit).chain(&hooks.invariants);
                    limits::count_expr_nodes(exprs) + hooks.covers.len() as u64
                });
                let span = name.span;
                entry.insert(TemplateState { hooks, span });
            }
        }
        if !submodels.is_empty() {
            template.composites.push(CompositeState { state, submodels, first_exit_span: None });
        }
    }

    pub fn lower_hooks(&mut self, clauses: &[StateClause]) -> Option<Box<Hooks>> {
        let (mut hooks, mut covers) = (Hooks::default(), Vec::new());
        for clause in clauses {
            let (slot, keyword, block) = match clause {
                StateClause::Entry(block) => (&mut hooks.entry, "`entry`", block),
                StateClause::Exit(block) => (&mut hooks.exit, "`exit`", block),
                StateClause::Invariant(condition) => {
                    hooks.invariants.push(self.check_condition(condition));
                    continue;
                }
                StateClause::Covers(names) => {
                    covers.extend_from_slice(names);
                    continue;
                }
            };
            if let Some(first) = slot.replace(self.check_action(block)) {
                self.report(diagnostics::build_repeated_entry_error(
                    keyword, block.span, first.span,
                ));
            }
        }
        hooks.covers = self.intern_requirements(&covers);
        (!clauses.is_empty()).then(|| Box::new(hooks))
    }

    pub fn reject_in_model(&mut self, item: &ast::Item) {
        let (keyword, name) = match &item.kind {
            ItemKind::Use(path) => ("use", path),
            ItemKind::Model(model) => ("model", &model.name),
            ItemKind::Class(class) => ("class", &class.name),
            ItemKind::Profile(profile) => ("profile", &profile.name),
            ItemKind::UseCase(case) => ("usecase", &case.name),
            ItemKind::Collaboration(collaboration) => ("collaboration", &collaboration.name),
            _ => return,
        };
        self.report(
            Diagnostic::error(format!("`{keyword}` is not allowed in a model"))
                .label(name.span, "this belongs at the top level")
                .hint("move it past the model's closing `}`"),
        );
        self.diagnostics.is_file_missing |= keyword == "use";
        self.diagnostics.suppress_in_item(item.span, &name.text);
    }

    /// Assigns each choice its probability. `declared_probabilities` is indexed by `ChoiceId`.
    fn assign_pool_probabilities(
        &mut self,
        template: &mut Template,
        declared_probabilities: &[DeclaredProbability],
    ) {
        let explicit_probabilities =
            declared_probabilities.iter().map(|declared| declared.probability().unwrap_or(0.0));
        template.table.choice_probabilities = explicit_probabilities.collect();
        // Grouping the pool and probability with each index avoids random access to the choices.
        let sources = template.table.choices.iter().zip(0..).filter_map(|(choice, index)| {
            match choice.source {
                ChoiceSource::State(state) => {
                    Some((state.0, (index, choice.pool, declared_probabilities[index as usize])))
                }
                _ => None,
            }
        });
        let choices_by_state: Adjacency<(u32, Pool, DeclaredProbability)> =
            Adjacency::new(template.states.len(), sources);
        let mut pool_probabilities = Vec::new();
        for (index, name) in template.states.keys().enumerate() {
            let state_choices = choices_by_state[index as u32].iter();
            for pool in [Pool::Urgent, Pool::Ordinary, Pool::Else] {
                let members =
                    state_choices.clone().filter(|(_, choice_pool, _)| *choice_pool == pool);
                pool_probabilities.clear();
                pool_probabilities.extend(members.clone().map(|(_, _, declared)| *declared));
                if pool_probabilities.is_empty() {
                    continue;
                }
                // An incomplete template may have a wrong total only because transitions are
                // missing, so its errors are discarded.
                let checkpoint = self.diagnostics.create_checkpoint();
                let probabilities =
                    distribute_probabilities(&pool_probabilities, &mut self.diagnostics, || {
                        format!("{} transitions of `{name}`", describe_pool(pool))
                    });
                if template.is_incomplete {
                    self.diagnostics.roll_back(checkpoint);
                }
                members.zip(probabilities).for_each(|(&(choice, ..), probability)| {
                    template.table.choice_probabilities[choice as usize] = probability
                });
            }
            if self.strict {
                let choices =
                    state_choices.map(|&(choice, ..)| &template.table.choices[choice as usize]);
                let kinds = choices.map(|choice| (choice.is_conditional(), choice.span));
                self.reject_mixed_pool(&format!("the transitions of `{name}`"), kinds);
            }
        }
    }

    /// Enforces the rule of `--strict`, taken from the MaTeLo tool: the transitions of a state, or
    /// the branches of a fork, are all conditional or all probabilistic. Each of `members` is
    /// `(is_conditional, span)`.
    pub fn reject_mixed_pool(
        &mut self,
        description: &str,
        members: impl Iterator<Item = (bool, Span)> + Clone,
    ) {
        let find_first = |is_conditional: bool| {
            members.clone().find(|member| member.0 == is_conditional).map(|member| member.1)
        };
        if let Some((conditional, probabilistic)) = find_first(true).zip(find_first(false)) {
            self.report(
                Diagnostic::error(format!("{description} mix probabilities and conditions"))
                    .label(conditional, "this is conditional")
                    .label(probabilistic, "this is probabilistic")
                    .note(format!("`{STRICT_OPTION}` requires them all to be of one kind"))
                    .hint("move the conditional ones to a state of their own"),
            );
        }
    }

    /// Adds `size` to the size of `template` and returns `true`, unless the total of all templates
    /// would exceed [`limits::MAX_MODEL_SIZE`]. In that case, marks `template` as incomplete and
    /// returns `false`. Only the first excess is reported.
    pub fn check_copy_size_limit(
        &mut self,
        template: &mut Template,
        size: u64,
        span: Span,
    ) -> bool {
        let previous_size = self.sizes.lowered_size;
        self.sizes.lowered_size = previous_size.saturating_add(size);
        if self.sizes.lowered_size <= limits::MAX_MODEL_SIZE {
            template.size += size;
            return true;
        }
        if previous_size <= limits::MAX_MODEL_SIZE {
            self.report(build_model_size_error(&template.name.text, span));
        }
        template.is_incomplete = true;
        false
    }
}
