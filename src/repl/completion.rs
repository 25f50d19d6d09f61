//! Tab completion of command lines.

use super::{Session, commands};
use crate::generate::Strategy;
use crate::ir::ProfileSpec;
use crate::syntax::quote_name;

impl Session {
    /// Returns the byte offset of the last word of `line`, and the sorted completions of that word.
    pub fn complete(&self, line: &str) -> (usize, Vec<String>) {
        let is_word_character = |character: char| {
            unicode_ident::is_xid_continue(character) || matches!(character, '.' | '"')
        };
        let start = line.trim_end_matches(is_word_character).len();
        let (prefix, word) = line.split_at(start);
        let command = prefix
            .split_whitespace()
            .next()
            .and_then(commands::find_command)
            .map(|command| command.name);
        let is_first_argument = prefix.split_whitespace().count() == 1;
        let command_names = || commands::iter_commands().map(|command| command.name.to_owned());
        let mut candidates: Vec<String> = match command {
            None if prefix.trim().is_empty() => {
                command_names().chain(self.expression_names()).collect()
            }
            Some("help") => command_names().collect(),
            Some("take") if prefix.trim_end().ends_with("->") => self.state_names(),
            Some("take") if is_first_argument => self.event_names(),
            Some("path") => self.state_names(),
            Some("break") if is_first_argument => {
                [self.state_names(), vec!["when".into()]].concat()
            }
            Some("profile" | "generate") if let Some(spec) = find_open_profile_call(prefix) => {
                spec.option_names().iter().map(|&name| name.into()).collect()
            }
            Some("profile") => self.profile_names(),
            Some("generate") => {
                let strategies = Strategy::ALL.iter().map(|strategy| strategy.name().to_owned());
                strategies.chain(self.profile_names()).chain(["until".into()]).collect()
            }
            Some("restart") => self
                .project
                .model()
                .roots
                .iter()
                .flat_map(|root| &root.use_case)
                .map(|use_case| use_case.name.to_string())
                .collect(),
            Some("open" | "save") => Vec::new(),
            _ => self.expression_names(),
        };
        candidates.retain(|candidate| {
            candidate.trim_start_matches('"').starts_with(word.trim_start_matches('"'))
        });
        candidates.sort();
        candidates.dedup();
        (start, candidates)
    }

    fn state_names(&self) -> Vec<String> {
        let names = self.project.model().state_names();
        names.map(|(name, _)| name).collect()
    }

    fn event_names(&self) -> Vec<String> {
        let model = self.project.model();
        let choices = self.walk.states().iter().flat_map(|&state| model.outgoing_choices(state));
        choices
            .filter_map(|choice| Some(quote_name(model.event_name(choice)?).into_owned()))
            .collect()
    }

    fn profile_names(&self) -> Vec<String> {
        let names = crate::check::list_profile_names(self.project.model());
        names.map(String::from).collect()
    }

    fn expression_names(&self) -> Vec<String> {
        let model = self.project.model();
        let declared_names = self
            .active_instances()
            .into_iter()
            .flat_map(|instance| self.project.scopes.list_visible_names(model, instance));
        let classes =
            model.classes.iter().filter(|class| class.is_named).map(|class| class.name.as_str());
        declared_names.chain(classes).map(String::from).collect()
    }
}

/// Returns the built-in profile whose argument list is still open at the end of `text`.
fn find_open_profile_call(text: &str) -> Option<ProfileSpec> {
    let (prefix, arguments) = text.rsplit_once('(')?;
    let name = prefix.split_whitespace().next_back()?.trim_start_matches('\'');
    ProfileSpec::find_built_in(name).filter(|_| !arguments.contains(')'))
}
