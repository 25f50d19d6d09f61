//! Collects diagnostics, suppresses follow-on errors, and limits how many are stored.

use super::limits;
use crate::diagnostic::Diagnostic;
use crate::ir::VariableRole;
use crate::source::Span;
use crate::syntax::{self, ast};
use crate::text;
use compact_str::CompactString;
use rustc_hash::FxHashSet;
use std::cell::Cell;

#[derive(Debug, Default)]
pub struct DiagnosticSink {
    diagnostics: Vec<Diagnostic>,
    error_count: usize,
    warning_count: usize,
    compared_candidate_count: Cell<usize>,
    pub syntax_errors: Vec<Span>,
    /// Spans of items with a syntax error. Such an item may be incomplete, so further diagnostics
    /// inside it are suppressed.
    suppressed_spans: Vec<Span>,
    /// The identifiers and quoted names in `suppressed_spans`, which those items may declare.
    unparsed_names: FxHashSet<CompactString>,
    /// `true` if a file could not be read, so that any unknown name may be declared in it.
    pub is_file_missing: bool,
    /// `true` if an error dropped part of the model, which may include assignments.
    pub is_model_incomplete: bool,
}

/// A state of a [`DiagnosticSink`] that [`DiagnosticSink::roll_back`] can restore.
#[derive(Clone, Copy)]
pub struct Checkpoint {
    stored_count: usize,
    error_count: usize,
    warning_count: usize,
}

impl DiagnosticSink {
    pub fn report(&mut self, diagnostic: Diagnostic) {
        let is_suppressed = |span: Span| {
            self.suppressed_spans.iter().any(|item_span| item_span.contains(span.start))
        };
        if !self.is_full() && diagnostic.span().is_some_and(is_suppressed) {
            return;
        }
        let count =
            if diagnostic.is_error() { &mut self.error_count } else { &mut self.warning_count };
        *count += 1;
        if *count <= limits::MAX_DIAGNOSTICS {
            self.diagnostics.push(diagnostic);
        }
    }

    /// Reports that `name` is unresolved, unless an earlier error may be the cause.
    pub fn report_unknown(&mut self, name: &str, diagnostic: Diagnostic) {
        self.is_model_incomplete = true;
        if !self.is_file_missing && !self.unparsed_names.contains(name) {
            self.report(diagnostic);
        }
    }

    /// Suppresses further diagnostics in `item_span`, and unknown-name errors for the names in
    /// `item_text`.
    pub fn suppress_in_item(&mut self, item_span: Span, item_text: &str) {
        self.suppressed_spans.push(item_span);
        let words = item_text.split(|character| !unicode_ident::is_xid_continue(character));
        let quoted = item_text.split('"').skip(1).step_by(2);
        self.unparsed_names.extend(words.chain(quoted).map(Into::into));
    }

    /// Builds the error that no `kind` is called `name`, with the closest candidate as a hint.
    pub fn build_unknown_name_error<S: AsRef<str>>(
        &self,
        kind: &str,
        name: &ast::Name,
        candidates: impl IntoIterator<Item = S>,
    ) -> Diagnostic {
        let error = Diagnostic::error(format!("unknown {kind} `{}`", name.text));
        self.suggest_closest_name(error.label(name.span, "not declared"), name, candidates)
    }

    /// Adds a hint with the closest of `valid_names` or, if none is close, with a list of them.
    pub fn suggest_or_list_names<S: AsRef<str>>(
        &self,
        error: Diagnostic,
        name: &ast::Name,
        valid_names: impl Iterator<Item = S> + Clone,
    ) -> Diagnostic {
        let error = self.suggest_closest_name(error, name, valid_names.clone());
        if !error.hints.is_empty() || self.is_full() || valid_names.clone().next().is_none() {
            return error;
        }
        let names = valid_names.map(|name| name.as_ref().to_owned());
        error.hint(format!("write {}", text::format_name_list(names, "or")))
    }

    pub fn suggest_closest_name<S: AsRef<str>>(
        &self,
        error: Diagnostic,
        name: &ast::Name,
        candidates: impl IntoIterator<Item = S>,
    ) -> Diagnostic {
        error.suggest(&name.text, self.limit_candidates(candidates))
    }

    /// Yields candidates until [`limits::MAX_SUGGESTION_CANDIDATES`] or the error limit is reached.
    pub fn limit_candidates<S>(
        &self,
        candidates: impl IntoIterator<Item = S>,
    ) -> impl Iterator<Item = S> {
        candidates.into_iter().take_while(|_| {
            let compared_count = self.compared_candidate_count.get() + 1;
            self.compared_candidate_count.set(compared_count);
            compared_count <= limits::MAX_SUGGESTION_CANDIDATES && !self.is_full()
        })
    }

    pub fn has_errors(&self) -> bool {
        self.error_count > 0
    }

    /// Returns `true` if the error limit is reached, so that further errors are only counted.
    pub fn is_full(&self) -> bool {
        self.error_count >= limits::MAX_DIAGNOSTICS
    }

    pub fn create_checkpoint(&self) -> Checkpoint {
        Checkpoint {
            stored_count: self.diagnostics.len(),
            error_count: self.error_count,
            warning_count: self.warning_count,
        }
    }

    pub fn has_errors_since(&self, checkpoint: Checkpoint) -> bool {
        self.error_count > checkpoint.error_count
    }

    /// Removes and returns the diagnostics that were reported since `checkpoint`.
    pub fn roll_back(&mut self, checkpoint: Checkpoint) -> Vec<Diagnostic> {
        (self.error_count, self.warning_count) = (checkpoint.error_count, checkpoint.warning_count);
        self.diagnostics.split_off(checkpoint.stored_count)
    }

    /// Returns the diagnostics in source order, followed by the counts of the omitted ones.
    pub fn finish(self) -> Vec<Diagnostic> {
        let mut diagnostics = self.diagnostics;
        diagnostics.sort_by_key(|diagnostic| diagnostic.span().map_or(u32::MAX, |span| span.start));
        let describe_omitted = |count: usize, noun: &str| {
            let omitted_count = count.saturating_sub(limits::MAX_DIAGNOSTICS);
            (omitted_count > 0)
                .then(|| format!("{} not shown", text::pluralize(omitted_count, noun)))
        };
        diagnostics.extend(describe_omitted(self.error_count, "more error").map(Diagnostic::error));
        diagnostics
            .extend(describe_omitted(self.warning_count, "more warning").map(Diagnostic::warning));
        diagnostics
    }
}

/// Builds the error for a second declaration of `name`.
pub fn build_duplicate_declaration_error(
    kind: &str,
    name: &ast::Name,
    first_span: Span,
) -> Diagnostic {
    Diagnostic::error(format!("{kind} `{}` is declared twice", name.text))
        .label(name.span, "declared again here")
        .label(first_span, "first declared here")
        .hint("rename or remove one of them")
}

/// Builds the error for an entry that occurs twice in one list.
pub fn build_repeated_entry_error(description: &str, span: Span, first_span: Span) -> Diagnostic {
    Diagnostic::error(format!("{description} is given twice"))
        .label(span, "given again here")
        .label(first_span, "first given here")
        .hint("remove one of them")
}

/// Formats `expr` for quoting in a hint. Returns `…` if it is too long or has several lines.
pub fn format_snippet(expr: &ast::Expr) -> String {
    const MAX_SNIPPET_BYTES: usize = 80;
    let text = syntax::print_expr(expr);
    if text.len() > MAX_SNIPPET_BYTES || text.contains('\n') { "…".to_owned() } else { text }
}

/// Like [`format_snippet`], but parenthesizes a unary or binary expression, so that an operator or
/// a method call can follow.
pub fn format_operand_snippet(expr: &ast::Expr) -> String {
    match expr.kind {
        ast::ExprKind::Binary(..) | ast::ExprKind::Unary(..) => {
            format!("({})", format_snippet(expr))
        }
        _ => format_snippet(expr),
    }
}

pub fn describe_role(role: VariableRole) -> &'static str {
    match role {
        VariableRole::Var => "variable",
        VariableRole::Input => "input",
        VariableRole::Output => "output",
        VariableRole::Observed => "observed value",
    }
}

pub fn get_role_keyword(role: VariableRole) -> &'static str {
    match role {
        VariableRole::Var => "var",
        VariableRole::Observed => "observed",
        VariableRole::Input | VariableRole::Output => describe_role(role),
    }
}

pub fn build_model_size_error(model: &str, span: Span) -> Diagnostic {
    let limit = text::format_thousands(limits::MAX_MODEL_SIZE);
    Diagnostic::error(format!("model `{model}` is too large"))
        .label(
            span,
            format!("the expanded model has over {limit} states, transitions and operations"),
        )
        .note("each use of a sub-model, and each source of a transition, makes a copy")
}

/// The kinds and spans of the reported errors, so that instances of a sub-model do not repeat them.
#[derive(Default)]
pub struct ReportedSpans(FxHashSet<(&'static str, Span)>);

impl ReportedSpans {
    /// Records an error of `kind` at `span`. Returns `true` if it was not recorded before.
    pub fn insert(&mut self, kind: &'static str, span: Span) -> bool {
        self.0.insert((kind, span))
    }
}
