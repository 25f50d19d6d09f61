//! Collects the diagnostics of one import, merging those that have the same message.

use crate::diagnostic::Diagnostic;
use crate::source::Span;
use crate::text::{format_name_list, pluralize};
use indexmap::IndexMap;

/// The maximum number of source locations that one diagnostic shows.
const MAX_LABELS: usize = 3;

#[derive(Default)]
pub struct ImportDiagnostics {
    /// Maps a message to its diagnostic and the number of locations omitted from it.
    by_message: IndexMap<String, (Diagnostic, usize)>,
}

impl ImportDiagnostics {
    pub fn report(&mut self, diagnostic: Diagnostic) {
        let Some((first, omitted_count)) = self.by_message.get_mut(&diagnostic.message) else {
            self.by_message.insert(diagnostic.message.clone(), (diagnostic, 0));
            return;
        };
        let mut new_label = diagnostic.labels.into_iter().take(1).peekable();
        if new_label.peek().is_none_or(|label| first.labels.contains(label)) {
            return;
        }
        if first.labels.len() < MAX_LABELS {
            first.labels.extend(new_label);
        } else {
            *omitted_count += 1;
        }
    }

    /// Returns the `Ok` value of `result`, or reports its error and returns `None`.
    pub fn ok_or_report<T>(&mut self, result: Result<T, Diagnostic>) -> Option<T> {
        result.map_err(|error| self.report(error)).ok()
    }

    /// Reports one warning of the form `summary: a, b and c`. Does nothing if `items` is empty.
    pub fn warn_with_list(&mut self, summary: &str, items: &[(String, Span)], hint: &str) {
        if items.is_empty() {
            return;
        }
        let names = || items.iter().map(|(name, _)| name.as_str());
        let mut warning =
            Diagnostic::warning(format!("{summary}: {}", format_name_list(names(), "and")));
        for &(_, span) in items.iter().take(MAX_LABELS) {
            warning = warning.label(span, "");
        }
        if !warning.message.ends_with('`') {
            warning = warning.note(format!("in full: {}", names().collect::<Vec<_>>().join(", ")));
        }
        self.report(warning.hint(hint));
    }

    pub fn has_errors(&self) -> bool {
        self.by_message.values().any(|(diagnostic, _)| diagnostic.is_error())
    }

    pub fn into_diagnostics(self) -> Vec<Diagnostic> {
        let add_omitted_note =
            |(diagnostic, omitted_count): (Diagnostic, usize)| match omitted_count {
                0 => diagnostic,
                _ => diagnostic
                    .note(format!("and in {}", pluralize(omitted_count, "other location"))),
            };
        self.by_message.into_values().map(add_omitted_note).collect()
    }
}
