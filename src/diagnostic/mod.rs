//! Errors and warnings as plain data, which is rendered later for a terminal or an editor.
//!
//! A message states the problem in one lowercase line, with names in backticks. Labels point to the
//! relevant source. A hint shows the fix, using the user's own names.

pub mod options;
mod render;

pub use render::render;
pub(crate) use render::sanitize_control_characters;

use crate::source::Span;
use crate::text::find_closest_name;
use std::path::Path;

/// An error or a warning. [`render()`] formats it for a terminal.
#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    /// The first label is the primary location; the others are related locations.
    pub labels: Vec<Label>,
    pub notes: Vec<String>,
    pub hints: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Label {
    pub span: Span,
    pub message: String,
}

impl Diagnostic {
    pub fn error(message: impl Into<String>) -> Diagnostic {
        Diagnostic {
            severity: Severity::Error,
            message: message.into(),
            labels: Vec::new(),
            notes: Vec::new(),
            hints: Vec::new(),
        }
    }

    pub fn warning(message: impl Into<String>) -> Diagnostic {
        Diagnostic { severity: Severity::Warning, ..Diagnostic::error(message) }
    }

    /// Creates the error for a failed file operation. `verb` names the operation, such as `read`.
    pub fn from_io_error(verb: &str, path: &Path, error: &std::io::Error) -> Diagnostic {
        Diagnostic::error(format!("cannot {verb} `{}`: {error}", path.display()))
    }

    #[must_use]
    pub fn label(mut self, span: Span, message: impl Into<String>) -> Diagnostic {
        let message = message.into();
        self.labels.push(Label { span, message });
        self
    }

    #[must_use]
    pub fn note(mut self, note: impl Into<String>) -> Diagnostic {
        self.notes.push(note.into());
        self
    }

    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Diagnostic {
        self.hints.push(hint.into());
        self
    }

    /// Adds a "did you mean" hint if one of `candidates` is close to `misspelled_name`.
    #[must_use]
    pub fn suggest<S: AsRef<str>>(
        self,
        misspelled_name: &str,
        candidates: impl IntoIterator<Item = S>,
    ) -> Diagnostic {
        match find_closest_name(misspelled_name, candidates) {
            Some(name) => self.hint(format!("did you mean `{}`?", name.as_ref())),
            None => self,
        }
    }

    /// Converts the command-line flags in every text to the syntax of another front end.
    #[must_use]
    pub fn spell_options(mut self, speller: options::OptionSpeller) -> Diagnostic {
        let labels = self.labels.iter_mut().map(|label| &mut label.message);
        for text in labels.chain([&mut self.message]).chain(&mut self.notes).chain(&mut self.hints)
        {
            *text = options::spell_options(text, speller);
        }
        self
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// Returns the span of the primary label, or `None` if there are no labels.
    pub fn span(&self) -> Option<Span> {
        self.labels.first().map(|label| label.span)
    }
}
