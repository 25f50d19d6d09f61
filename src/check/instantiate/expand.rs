//! Builds the flat model by copying a template for each instance, in depth-first order.

use super::plan::{InstantiationPlan, PlannedRoot, RootSelection};
use crate::check::lower::id_remapping::IdRemapping;
use crate::check::lower::items::LoweredItems;
use crate::check::lower::template::{INVOKE, Template, TransitionTable};
use crate::check::resolve::scope::TOP_LEVEL_SCOPE;
use crate::check::resolve::symbol_table::SymbolTable;
use crate::graph::Adjacency;
use crate::ir::{
    AndState, ChoiceId, ChoiceSource, Id, IdRange, Instance, InstanceId, InstanceKind, Model,
    Region, RegionId, Root, State, StateId,
};
use crate::source::Span;
use compact_str::{CompactString, format_compact};
use rustc_hash::{FxHashMap, FxHashSet};

/// An expanded model, still without functions, locals and profiles, and the origin of each
/// instance.
pub struct Expansion {
    pub model: Model,
    /// Indexed by `InstanceId`.
    pub origins: Vec<InstanceOrigin>,
}

pub struct InstanceOrigin {
    pub template: usize,
    /// `true` if an error dropped part of the instance's graph.
    pub is_incomplete: bool,
    pub remapping: IdRemapping,
    /// The child instances of each composite state of the template.
    pub children: Vec<Vec<InstanceId>>,
}

/// The result of instantiating a template's state: a state, or the instance of a macro state.
#[derive(Clone, Copy)]
pub enum InstantiatedState {
    State(StateId),
    Macro(InstanceId),
}

/// Maps the state ids of a template to the states of one instance.
#[derive(Clone)]
pub struct StateMap {
    /// The index of the instance's first state in the model.
    first_state: usize,
    /// The instance of each macro state, sorted by the template's state id.
    macros: Vec<(StateId, InstanceId)>,
}

/// An instance that has not been added yet.
struct PendingInstance {
    template: usize,
    path: Vec<CompactString>,
    kind: InstanceKind,
    parent: Option<ContainingState>,
    span: Span,
}

/// The composite state that contains an instance.
#[derive(Clone, Copy)]
struct ContainingState {
    instance: InstanceId,
    /// An index into the [`Template::composites`] of `instance`.
    composite: usize,
}

struct Expander<'a> {
    symbols: &'a SymbolTable,
    templates: &'a [Template],
    is_unexpandable: &'a [bool],
    expansion: Expansion,
    shared_ids: super::remap::SharedIdMap,
}

impl Expansion {
    pub fn build_state_map(&self, instance: InstanceId, templates: &[Template]) -> StateMap {
        let origin = &self.origins[instance.index()];
        let macros = templates[origin.template]
            .composites
            .iter()
            .zip(&origin.children)
            .filter(|(_, children)| children.len() == 1)
            .map(|(composite, children)| (composite.state, children[0]));
        StateMap {
            first_state: self.model[instance].states.range().start,
            macros: macros.collect(),
        }
    }

    pub fn is_incomplete(&self) -> bool {
        self.origins.iter().any(|origin| origin.is_incomplete)
    }
}

impl StateMap {
    pub fn get(&self, state: StateId) -> InstantiatedState {
        match self.macros.binary_search_by_key(&state, |entry| entry.0) {
            Ok(index) => InstantiatedState::Macro(self.macros[index].1),
            Err(preceding_macro_count) => InstantiatedState::State(StateId::from_index(
                self.first_state + state.index() - preceding_macro_count,
            )),
        }
    }
}

impl InstantiatedState {
    /// Returns the target of incoming transitions.
    pub fn entry_state(self, model: &Model) -> StateId {
        match self {
            InstantiatedState::State(state) => state,
            InstantiatedState::Macro(instance) => model[instance].invoke,
        }
    }

    /// Returns the source of outgoing transitions; `None` for a macro state without `End`.
    pub fn exit_state(self, model: &Model) -> Option<StateId> {
        match self {
            InstantiatedState::State(state) => Some(state),
            InstantiatedState::Macro(instance) => model[instance].end,
        }
    }
}

/// Names an AND-state's regions after their models, with a numeric suffix for repeated models.
fn make_region_names<'a>(
    models: impl Iterator<Item = &'a CompactString> + Clone,
) -> Vec<CompactString> {
    let mut used_names: FxHashSet<CompactString> = models.clone().cloned().collect();
    let mut use_counts: FxHashMap<&str, u32> = FxHashMap::default();
    let make_unique_name = |model: &'a CompactString| loop {
        let count = use_counts.entry(model).or_default();
        *count += 1;
        if *count == 1 {
            break model.clone();
        }
        let numbered = format_compact!("{model}_{count}");
        if used_names.insert(numbered.clone()) {
            break numbered;
        }
    };
    models.map(make_unique_name).collect()
}

/// Builds the model that has the roots of `selection`.
pub fn expand_roots(
    lowered_items: &LoweredItems,
    symbols: &SymbolTable,
    plan: &InstantiationPlan,
    selection: &RootSelection,
) -> Expansion {
    let mut expander = Expander {
        symbols,
        templates: &lowered_items.templates,
        is_unexpandable: &plan.is_unexpandable,
        expansion: Expansion { model: Model::default(), origins: Vec::new() },
        shared_ids: Default::default(),
    };
    expander.expansion.model.regions.push(Region { owner: None });
    expander.add_variables(TOP_LEVEL_SCOPE, None);
    let mut names = Vec::new();
    for root in &selection.roots {
        let use_case = root.use_case.map(|index| &lowered_items.use_cases[index].ir);
        let name = &lowered_items.templates[root.template].name;
        names.push(use_case.map_or(name.text.as_str(), |use_case| &use_case.name));
        expander.add_root(root.template, use_case.cloned());
        expander.expansion.model.default_profile.roots.push(root.probability);
    }
    expander.add_all_transitions();
    let mut expansion = expander.expansion;
    if let [PlannedRoot { template, use_case: None, .. }] = selection.roots[..] {
        expansion.model.collaboration = lowered_items.templates[template].collaboration.clone();
    }
    expansion.model.name = names.join(", ").into();
    expansion.model.default_profile.name = "default".into();
    build_outgoing_lists(&mut expansion.model);
    expansion
}

impl Expander<'_> {
    fn add_root(&mut self, template: usize, mut use_case: Option<crate::ir::UseCase>) {
        let instance = InstanceId::from_index(self.expansion.origins.len());
        let mut pending = vec![PendingInstance {
            template,
            path: use_case.iter().map(|use_case| use_case.name.clone()).collect(),
            kind: InstanceKind::Root,
            parent: None,
            span: (use_case.as_ref())
                .map_or(self.templates[template].name.span, |use_case| use_case.span),
        }];
        while let Some(next) = pending.pop() {
            let children = self.add_instance(next);
            pending.extend(children.into_iter().rev());
        }
        if let Some(use_case) = &mut use_case {
            let mut copier = self.create_copier(instance);
            let conditions =
                use_case.ensures.iter_mut().flat_map(|postcondition| &mut postcondition.condition);
            use_case.setup.iter_mut().chain(conditions).for_each(|expr| copier.remap_expr(expr));
        }
        self.expansion.model.roots.push(Root { instance, use_case });
    }

    fn create_copier(&mut self, instance: InstanceId) -> super::remap::TemplateCopier<'_> {
        super::remap::TemplateCopier {
            symbols: self.symbols,
            model: &mut self.expansion.model,
            shared_ids: &mut self.shared_ids,
            remapping: self.expansion.origins[instance.index()].remapping,
        }
    }

    fn add_variables(&mut self, scope: usize, instance: Option<InstanceId>) -> IdRemapping {
        let remapping =
            IdRemapping::for_appending(&self.expansion.model, &self.symbols.scopes[scope]);
        remapping.copy_variables(self.symbols, scope, instance, &mut self.expansion.model);
        remapping
    }

    /// Adds an instance with its variables and states, and returns its child instances.
    fn add_instance(&mut self, pending: PendingInstance) -> Vec<PendingInstance> {
        let (id, template) = (
            InstanceId::from_index(self.expansion.origins.len()),
            &self.templates[pending.template],
        );
        let is_unexpandable = self.is_unexpandable[pending.template];
        let first_variable = self.expansion.model.variables.len();
        let remapping = self.add_variables(template.scope, Some(id));
        self.expansion.origins.push(InstanceOrigin {
            template: pending.template,
            is_incomplete: template.is_incomplete || is_unexpandable,
            remapping,
            children: vec![Vec::new(); template.composites.len()],
        });
        let has_end = template.has_transition_to_end || pending.kind == InstanceKind::Root;
        let states = self.add_states(id, template, has_end, is_unexpandable);
        let (region, hooks) = self.attach_to_parent(id, &pending);
        let children = if is_unexpandable {
            Vec::new()
        } else {
            self.list_child_instances(id, template, &pending.path)
        };
        let model = &mut self.expansion.model;
        model.instances.push(Instance {
            path: pending.path,
            model_name: template.name.text.clone(),
            kind: pending.kind,
            parent: pending.parent.map(|parent| parent.instance),
            region,
            states,
            invoke: states.get(INVOKE.index()),
            end: has_end.then(|| states.get(states.len() - 1)),
            variables: IdRange::new(first_variable..model.variables.len()),
            wildcard_choices: Vec::new(),
            interrupts: Vec::new(),
            hooks,
            span: pending.span,
        });
        children
    }

    fn add_states(
        &mut self,
        instance: InstanceId,
        template: &Template,
        has_end: bool,
        is_unexpandable: bool,
    ) -> IdRange<StateId> {
        let mut copier = self.create_copier(instance);
        let first_state = copier.model.states.len();
        copier.model.states.reserve(template.states.len());
        let mut macros = template
            .composites
            .iter()
            .filter(|composite| composite.submodels.len() == 1 && !is_unexpandable)
            .peekable();
        let state_count = template.states.len() - usize::from(!has_end);
        for (index, (name, state)) in template.states.iter().enumerate().take(state_count) {
            if macros.next_if(|composite| composite.state.index() == index).is_none() {
                let hooks = copier.copy_hooks(&state.hooks);
                copier.model.states.push(State {
                    name: name.clone(),
                    instance,
                    outgoing: 0..0,
                    hooks,
                    and_state: None,
                    span: state.span,
                });
            }
        }
        IdRange::new(first_state..copier.model.states.len())
    }

    /// Links an instance to its parent. Returns its region and, for a macro state, its hooks.
    fn attach_to_parent(
        &mut self,
        id: InstanceId,
        pending: &PendingInstance,
    ) -> (RegionId, Option<Box<crate::ir::Hooks>>) {
        let Some(ContainingState { instance: parent, composite }) = pending.parent else {
            return (RegionId(0), None);
        };
        let origin = &mut self.expansion.origins[parent.index()];
        origin.children[composite].push(id);
        let parent_template = &self.templates[origin.template];
        if pending.kind == InstanceKind::Macro {
            let template_state =
                &parent_template.states[parent_template.composites[composite].state.index()];
            let hooks = self.create_copier(parent).copy_hooks(&template_state.hooks);
            return (self.expansion.model[parent].region, hooks);
        }
        // `add_and_states` sets `owner` once all states of the parent have their ids.
        let regions = &mut self.expansion.model.regions;
        regions.push(Region { owner: None });
        (RegionId::from_index(regions.len() - 1), None)
    }

    fn list_child_instances(
        &self,
        id: InstanceId,
        template: &Template,
        path: &[CompactString],
    ) -> Vec<PendingInstance> {
        let mut children = Vec::new();
        for (index, composite) in template.composites.iter().enumerate() {
            let state = CompactString::from(template.state_name(composite.state));
            let make_pending = |template, kind, names: &[CompactString], span| PendingInstance {
                template,
                path: [path, names].concat(),
                kind,
                parent: Some(ContainingState { instance: id, composite: index }),
                span,
            };
            if let [submodel] = composite.submodels[..] {
                let span = template.states[composite.state.index()].span;
                children.push(make_pending(submodel.template, InstanceKind::Macro, &[state], span));
                continue;
            }
            let names = make_region_names(
                composite.submodels.iter().map(|region| &self.templates[region.template].name.text),
            );
            for (region, name) in composite.submodels.iter().zip(names) {
                children.push(make_pending(
                    region.template,
                    InstanceKind::Region,
                    &[state.clone(), name],
                    region.span,
                ));
            }
        }
        children
    }

    fn add_and_states(&mut self, instance: InstanceId, template: &Template, state_map: &StateMap) {
        let Expansion { model, origins } = &mut self.expansion;
        for (composite, regions) in
            template.composites.iter().zip(&origins[instance.index()].children)
        {
            if let (InstantiatedState::State(state), [_, _, ..]) =
                (state_map.get(composite.state), &regions[..])
            {
                for &inner in regions {
                    let region = model[inner].region;
                    model[region].owner = Some((state, inner));
                }
                model[state].and_state =
                    Some(Box::new(AndState { regions: regions.clone(), interrupts: Vec::new() }));
            }
        }
    }

    fn add_all_transitions(&mut self) {
        let origins = self.expansion.origins.iter().map(|origin| origin.template);
        let expandable: Vec<(InstanceId, usize)> = self
            .expansion
            .model
            .instance_ids()
            .zip(origins)
            .filter(|&(_, template)| !self.is_unexpandable[template])
            .collect();
        let sum_lengths = |get_length: fn(&TransitionTable) -> usize| {
            expandable
                .iter()
                .map(|&(_, template)| get_length(&self.templates[template].table))
                .sum()
        };
        let choice_count = sum_lengths(|table| table.choices.len());
        let transition_count = sum_lengths(|table| table.transitions.len());
        for (instance, template) in expandable {
            let mut table = self.templates[template].table.clone();
            self.instantiate_transitions(instance, &self.templates[template], &mut table);
            let model = &mut self.expansion.model;
            let profile = &mut model.default_profile;
            append_presized(&mut model.choices, table.choices, choice_count);
            append_presized(&mut model.transitions, table.transitions, transition_count);
            append_presized(&mut profile.choices, table.choice_probabilities, choice_count);
            append_presized(&mut profile.branches, table.branch_probabilities, transition_count);
        }
    }

    /// Remaps the ids in `table` to those of `instance`, for appending `table` to the model. Also
    /// adds the instance's AND-states and registers its asynchronous choices.
    fn instantiate_transitions(
        &mut self,
        instance: InstanceId,
        template: &Template,
        table: &mut TransitionTable,
    ) {
        let state_map = self.expansion.build_state_map(instance, self.templates);
        self.add_and_states(instance, template, &state_map);
        let mut copier = self.create_copier(instance);
        let (first_choice, first_transition) =
            (copier.model.choices.len(), copier.model.transitions.len());
        for (choice, index) in table.choices.iter_mut().zip(first_choice..) {
            let (id, transition_range) = (ChoiceId::from_index(index), choice.transitions.range());
            choice.source =
                instantiate_source(copier.model, choice.source, id, instance, &state_map);
            choice.instance = instance;
            choice.event = choice.event.map(|event| copier.remap_event(event));
            choice.transitions = IdRange::new(
                first_transition + transition_range.start..first_transition + transition_range.end,
            );
            if let Some(detail) = &mut choice.detail {
                copier.remapping.remap_choice_detail(detail);
            }
            for transition in &mut table.transitions[transition_range] {
                transition.choice = id;
                transition.target = state_map.get(transition.target).entry_state(copier.model);
                if let Some(detail) = &mut transition.detail {
                    copier.remap_transition_detail(detail);
                }
            }
        }
    }
}

/// Appends `part` to `list`, whose final length is `total`. A `part` of that length is moved.
fn append_presized<T>(list: &mut Vec<T>, mut part: Vec<T>, total: usize) {
    if part.len() == total {
        *list = part;
    } else {
        list.reserve_exact(total - list.len());
        list.append(&mut part);
    }
}

/// Returns the source of choice `id` in `instance`. Also registers an asynchronous choice with the
/// instance or AND-state that it applies to.
fn instantiate_source(
    model: &mut Model,
    source: ChoiceSource,
    id: ChoiceId,
    instance: InstanceId,
    state_map: &StateMap,
) -> ChoiceSource {
    match source {
        ChoiceSource::State(state) => {
            let instantiated = state_map.get(state);
            ChoiceSource::State(
                instantiated.exit_state(model).unwrap_or(instantiated.entry_state(model)),
            )
        }
        ChoiceSource::WithinAnd(state) => match state_map.get(state) {
            InstantiatedState::Macro(inner) => {
                model[inner].interrupts.push(id);
                ChoiceSource::WithinMacro(inner)
            }
            InstantiatedState::State(state) => {
                model[state]
                    .and_state
                    .iter_mut()
                    .for_each(|and_state| and_state.interrupts.push(id));
                ChoiceSource::WithinAnd(state)
            }
        },
        ChoiceSource::Anywhere(_) | ChoiceSource::WithinMacro(_) => {
            model[instance].wildcard_choices.push(id);
            ChoiceSource::Anywhere(instance)
        }
    }
}

/// Fills `model.outgoing` and each state's range in it.
fn build_outgoing_lists(model: &mut Model) {
    let state_choices = model.choice_ids().filter_map(|id| match model[id].source {
        ChoiceSource::State(state) => Some((state.0, id.0)),
        _ => None,
    });
    let choices_by_state = Adjacency::new(model.states.len(), state_choices);
    model.outgoing.reserve(model.choices.len());
    for (index, state) in model.states.iter_mut().enumerate() {
        let start = model.outgoing.len() as u32;
        model.outgoing.extend(choices_by_state[index as u32].iter().copied().map(ChoiceId));
        state.outgoing = start..model.outgoing.len() as u32;
    }
}
