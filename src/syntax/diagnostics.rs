//! Collects the syntax errors of a file, and suppresses cascading errors.

use crate::diagnostic::Diagnostic;
use crate::source::{SourceFile, Span};
use std::collections::BTreeMap;

/// The maximum number of errors reported for one file. A file with more is unlikely to be a model.
const MAX_ERRORS: usize = 500;

pub(super) struct SyntaxErrorSink<'a> {
    file: &'a SourceFile,
    diagnostics: Vec<Diagnostic>,
    /// Maps each line that has an error to the stage that reported it. A stage is the period
    /// between two calls of `start_next_stage`.
    stage_by_line: BTreeMap<usize, usize>,
    stage: usize,
    has_overflowed: bool,
}

impl<'a> SyntaxErrorSink<'a> {
    pub fn new(file: &'a SourceFile) -> SyntaxErrorSink<'a> {
        SyntaxErrorSink {
            file,
            diagnostics: Vec::new(),
            stage_by_line: BTreeMap::new(),
            stage: 0,
            has_overflowed: false,
        }
    }

    /// Suppresses further errors on the lines that already have one: an error that a later stage
    /// finds on such a line most likely has the same cause.
    pub fn start_next_stage(&mut self) {
        self.stage += 1;
    }

    pub fn report(&mut self, span: Span, build_diagnostic: impl FnOnce() -> Diagnostic) {
        if self.diagnostics.len() == MAX_ERRORS {
            self.has_overflowed = true;
        } else if *self
            .stage_by_line
            .entry(self.file.line_number_at(span.start))
            .or_insert(self.stage)
            == self.stage
        {
            self.diagnostics.push(build_diagnostic());
        }
    }

    /// Returns the errors in source order, with at most one for each start offset.
    pub fn finish(mut self) -> Vec<Diagnostic> {
        self.diagnostics.sort_by_key(|diagnostic| diagnostic.span().map(|span| span.start));
        self.diagnostics.dedup_by_key(|diagnostic| diagnostic.span().map(|span| span.start));
        if self.has_overflowed {
            let path = self.file.path.display();
            self.diagnostics
                .push(Diagnostic::error(format!("`{path}` has too many syntax errors to list")));
        }
        self.diagnostics
    }
}

/// Truncates source text to a length that can be quoted in a message.
pub(super) fn truncate_for_message(text: &str) -> String {
    crate::text::truncate_text(text, 40)
}
