//! Resolves the paths in a profile to states, and finds transitions by source, target and event.

use crate::check::instantiate::expand::{Expansion, InstantiatedState, StateMap};
use crate::check::lower::template::Template;
use crate::ir::{
    ChoiceId, ChoiceSource, EventId, Id, InstanceId, Model, ProbabilityId, RootId, StateId,
    TransitionId,
};
use crate::source::Span;
use rustc_hash::FxHashMap;

/// Lookup tables for an expanded model, built lazily.
pub struct ModelLookup<'a> {
    pub expansion: &'a Expansion,
    templates: &'a [Template],
    pub events: FxHashMap<&'a str, EventId>,
    pub use_cases: FxHashMap<&'a str, RootId>,
    /// Indexed by `InstanceId`.
    state_maps: Vec<Option<StateMap>>,
    /// For each source, every key that matches one of its transitions, sorted by key.
    transition_tables: FxHashMap<ChoiceSource, Vec<(TransitionKey, ProbabilityId)>>,
    /// For each fork, its branches by target, sorted.
    branch_tables: FxHashMap<ChoiceId, Vec<(StateId, TransitionId)>>,
}

/// The criteria by which a profile entry selects a transition of a given source.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct TransitionKey {
    target: Option<StateId>,
    is_branch: bool,
    event: EventFilter,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum EventFilter {
    Named(EventId),
    Absent,
    Any,
}

/// The result of resolving a path or a prefix of one.
#[derive(Clone, Copy)]
pub enum PathTarget {
    /// The empty path, in a model with use cases.
    UseCases,
    /// The instance of a root or of a region.
    Instance(InstanceId),
    State(InstantiatedState),
}

impl PathTarget {
    /// Returns the kind of item that the next segment of the path names, for messages.
    pub fn describe_child_kind(self) -> &'static str {
        match self {
            PathTarget::UseCases => "use case",
            PathTarget::Instance(_) | PathTarget::State(InstantiatedState::Macro(_)) => "state",
            PathTarget::State(InstantiatedState::State(_)) => "region",
        }
    }
}

/// Returns the entries of the sorted `table` whose key equals `key`.
fn find_equal_range<K: Ord + Copy, T>(table: &[(K, T)], key: K) -> &[(K, T)] {
    let start = table.partition_point(|entry| entry.0 < key);
    &table[start..table.partition_point(|entry| entry.0 <= key)]
}

impl<'a> ModelLookup<'a> {
    pub fn new(expansion: &'a Expansion, templates: &'a [Template]) -> ModelLookup<'a> {
        let model = &expansion.model;
        let make_use_case_entry =
            |id: RootId| Some((model[id].use_case.as_ref()?.name.as_str(), id));
        ModelLookup {
            expansion,
            templates,
            events: model.event_ids().map(|id| (model[id].as_str(), id)).collect(),
            use_cases: model.root_ids().filter_map(make_use_case_entry).collect(),
            state_maps: vec![None; model.instances.len()],
            transition_tables: FxHashMap::default(),
            branch_tables: FxHashMap::default(),
        }
    }

    pub fn model(&self) -> &'a Model {
        &self.expansion.model
    }

    pub fn template(&self, instance: InstanceId) -> &'a Template {
        &self.templates[self.expansion.origins[instance.index()].template]
    }

    pub fn path_root(&self) -> PathTarget {
        if self.use_cases.is_empty() {
            PathTarget::Instance(self.model().roots[0].instance)
        } else {
            PathTarget::UseCases
        }
    }

    /// Resolves the path segment `name` in `parent`. Returns its target and declaration span, which
    /// is [`Span::DUMMY`] if the source does not declare the name.
    pub fn resolve_segment(
        &mut self,
        parent: PathTarget,
        name: &str,
    ) -> Option<(PathTarget, Span)> {
        let model = self.model();
        match parent {
            PathTarget::UseCases => {
                let instance = model[*self.use_cases.get(name)?].instance;
                Some((PathTarget::Instance(instance), model[instance].span))
            }
            PathTarget::Instance(instance)
            | PathTarget::State(InstantiatedState::Macro(instance)) => {
                let template = self.template(instance);
                let (state_index, _, state) = template.states.get_full(name)?;
                if name == "End" && model[instance].end.is_none() {
                    return None;
                }
                let state_map = self.state_maps[instance.index()].get_or_insert_with(|| {
                    self.expansion.build_state_map(instance, self.templates)
                });
                let instantiated_state = state_map.get(StateId::from_index(state_index));
                let span = Some(state.span).filter(|&span| span != template.name.span);
                Some((PathTarget::State(instantiated_state), span.unwrap_or(Span::DUMMY)))
            }
            PathTarget::State(InstantiatedState::State(state)) => {
                let mut regions = model[state].and_state.as_ref()?.regions.iter().copied();
                let region = regions.find(|&region| {
                    model[region].path.last().is_some_and(|last_name| last_name == name)
                })?;
                let model_name =
                    Some(&self.template(region).name).filter(|model_name| model_name.text == name);
                Some((
                    PathTarget::Instance(region),
                    model_name.map_or(Span::DUMMY, |model_name| model_name.span),
                ))
            }
        }
    }

    /// Returns the names of the path segments that are valid in `parent`.
    pub fn list_child_names(&self, parent: PathTarget) -> Vec<&'a str> {
        let model = self.model();
        let last_name = |id: InstanceId| model[id].path.last().map(|name| name.as_str());
        match parent {
            PathTarget::UseCases => {
                model.roots.iter().filter_map(|root| last_name(root.instance)).collect()
            }
            PathTarget::Instance(instance)
            | PathTarget::State(InstantiatedState::Macro(instance)) => {
                self.template(instance).states.keys().map(|name| name.as_str()).collect()
            }
            PathTarget::State(InstantiatedState::State(state)) => {
                let regions = model[state].regions().iter();
                regions.filter_map(|&region| last_name(region)).collect()
            }
        }
    }

    pub fn list_choices(&self, source: ChoiceSource) -> Vec<ChoiceId> {
        let model = self.model();
        match source {
            ChoiceSource::State(state) => model.choices_of(state).to_vec(),
            // `S.*` selects both the parent's transitions out of `S` and the `*` of its sub-model.
            ChoiceSource::Anywhere(id) | ChoiceSource::WithinMacro(id) => {
                [&model[id].interrupts[..], &model[id].wildcard_choices].concat()
            }
            ChoiceSource::WithinAnd(state) => model[state]
                .and_state
                .iter()
                .flat_map(|and_state| and_state.interrupts.clone())
                .collect(),
        }
    }

    /// Returns the transitions that a profile entry matches. Plain transitions take precedence over
    /// branches and, if `event` is `None`, transitions without an event over those with one. A
    /// `target` of `None` matches any target.
    pub fn find_transitions(
        &mut self,
        source: ChoiceSource,
        target: Option<StateId>,
        event: Option<EventId>,
    ) -> &[(TransitionKey, ProbabilityId)] {
        if !self.transition_tables.contains_key(&source) {
            let table = build_transition_table(self.model(), &self.list_choices(source));
            self.transition_tables.insert(source, table);
        }
        let events = event.map_or([EventFilter::Absent, EventFilter::Any], |event| {
            [EventFilter::Named(event); 2]
        });
        let keys = [false, true]
            .into_iter()
            .flat_map(|is_branch| events.map(|event| TransitionKey { target, is_branch, event }));
        let mut ranges = keys.map(|key| find_equal_range(&self.transition_tables[&source], key));
        ranges.find(|range| !range.is_empty()).unwrap_or_default()
    }

    pub fn find_branches_to(
        &mut self,
        fork: ChoiceId,
        target: StateId,
    ) -> &[(StateId, TransitionId)] {
        let model = self.model();
        let table = self.branch_tables.entry(fork).or_insert_with(|| {
            let mut table: Vec<_> =
                model[fork].transitions.iter().map(|id| (model[id].target, id)).collect();
            table.sort_unstable();
            table
        });
        find_equal_range(table, target)
    }
}

fn build_transition_table(
    model: &Model,
    choices: &[ChoiceId],
) -> Vec<(TransitionKey, ProbabilityId)> {
    let mut table = Vec::new();
    for &id in choices {
        let choice = &model[id];
        for event in
            [choice.event.map_or(EventFilter::Absent, EventFilter::Named), EventFilter::Any]
        {
            let key = |target, is_branch| TransitionKey { target, is_branch, event };
            table.push((key(None, false), ProbabilityId::Choice(id)));
            table.extend(choice.transitions.iter().map(|transition| {
                let probability_id = if choice.is_fork {
                    ProbabilityId::Branch(transition)
                } else {
                    ProbabilityId::Choice(id)
                };
                (key(Some(model[transition].target), choice.is_fork), probability_id)
            }));
        }
    }
    table.sort_unstable();
    table
}
