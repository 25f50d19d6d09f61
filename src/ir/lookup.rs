//! Resolves the names of states, events and use cases in goals, commands and saved tests.

use super::*;
use crate::diagnostic::Diagnostic;
use crate::text::{find_closest_name, format_name_list};
use crate::text::{is_same_name, normalize_name};

impl Model {
    /// Returns `true` if `name` is the fully qualified name of `state`.
    pub fn has_full_name(&self, state: StateId, name: &str) -> bool {
        let normalized = (!name.is_ascii()).then(|| normalize_name(name));
        let name = normalized.as_deref().unwrap_or(name);
        let mut path = self[self[state].instance].path.iter();
        let rest = path
            .try_fold(name, |rest, segment| rest.strip_prefix(segment.as_str())?.strip_prefix('.'));
        rest == Some(&self[state].name)
    }

    /// Returns the full name and the id of every state, then the full name of every macro state
    /// with the id of its `Invoke`.
    pub fn state_names(&self) -> impl Iterator<Item = (String, StateId)> {
        let macro_instances =
            self.instances.iter().filter(|instance| instance.kind == InstanceKind::Macro);
        self.state_ids()
            .map(|id| (self.state_name(id), id))
            .chain(macro_instances.map(|instance| (instance.path.join("."), instance.invoke)))
    }

    /// Resolves `query`, with or without quotes, as a full state name or as a suffix of exactly one
    /// full name. The name of a macro state resolves to its `Invoke`.
    pub fn find_state(&self, query: &str) -> Result<StateId, Diagnostic> {
        let name = normalize_name(query.trim()).replace('"', "");
        let candidates = || self.state_names();
        let exact_match = self
            .state_ids()
            .find(|&state| self.has_full_name(state, &name) || self.has_full_name(state, query));
        if let Some(state) = exact_match.or_else(|| {
            candidates().find(|(full_name, _)| *full_name == name).map(|(_, state)| state)
        }) {
            return Ok(state);
        }
        let suffix = format!(".{name}");
        let suffix_matches: Vec<(String, StateId)> =
            candidates().filter(|(full_name, _)| full_name.ends_with(&suffix)).collect();
        match &suffix_matches[..] {
            [(_, state)] => Ok(*state),
            [] => {
                Err(self
                    .build_unknown_state_error(&name, candidates().map(|(full_name, _)| full_name)))
            }
            _ => Err(Diagnostic::error(format!("state name `{name}` is ambiguous")).hint(format!(
                "write {}",
                format_name_list(suffix_matches.iter().map(|(full_name, _)| full_name), "or")
            ))),
        }
    }

    pub fn has_event(&self, choice: ChoiceId, name: &str) -> bool {
        self.event_name(choice).is_some_and(|declared_name| is_same_name(declared_name, name))
    }

    pub fn find_use_case(&self, name: &str) -> Result<RootId, Diagnostic> {
        let use_case_name =
            |root: RootId| self[root].use_case.as_ref().map(|use_case| use_case.name.as_str());
        self.root_ids()
            .find(|&root| {
                use_case_name(root).is_some_and(|declared_name| is_same_name(declared_name, name))
            })
            .ok_or_else(|| {
                Diagnostic::error(format!("the model has no use case `{name}`"))
                    .suggest(name, self.root_ids().filter_map(use_case_name))
            })
    }

    fn build_unknown_state_error(
        &self,
        name: &str,
        state_names: impl Iterator<Item = String>,
    ) -> Diagnostic {
        let error = Diagnostic::error(format!("the model has no state `{name}`"));
        let event_transitions = self
            .transitions
            .iter()
            .filter(|transition| self.event_name(transition.choice) == Some(name));
        let targets: indexmap::IndexSet<String> =
            event_transitions.map(|transition| self.state_name(transition.target)).collect();
        match find_closest_name(name, state_names) {
            _ if !targets.is_empty() => error.hint(format!(
                "`{name}` is an event, which leads to {}",
                format_name_list(targets, "or")
            )),
            Some(closest_name) => error.hint(format!("did you mean `{closest_name}`?")),
            None => error,
        }
    }
}
