//! Publishes the errors and warnings of the open files, and of the files that they import.

use super::workspace::{Analysis, Workspace};
use crate::diagnostic::{self, Label};
use gen_lsp_types::*;
use indexmap::IndexMap;
use std::path::PathBuf;

/// The files that currently have published diagnostics. When such a file no longer has any, the
/// client must be sent an empty list.
#[derive(Default)]
pub(super) struct PublishedDiagnostics(Vec<Uri>);

impl PublishedDiagnostics {
    /// Analyzes the open documents. Returns the `publishDiagnostics` parameters for each file that
    /// is open, has diagnostics, or had some after the previous call.
    pub fn update(&mut self, workspace: &mut Workspace) -> Vec<PublishDiagnosticsParams> {
        let open_paths: Vec<PathBuf> = workspace.documents.keys().cloned().collect();
        let uris = open_paths
            .iter()
            .filter_map(|path| workspace.resolve_uri(path))
            .chain(self.0.drain(..));
        let mut by_file: IndexMap<Uri, Vec<Diagnostic>> =
            uris.map(|uri| (uri, Vec::new())).collect();
        for path in &open_paths {
            let Ok(analysis) = workspace.analyze_path(path) else {
                continue;
            };
            for diagnostic in &analysis.checked.diagnostics {
                let span =
                    diagnostic.span().filter(|&span| analysis.sources.file_of(span).is_some());
                let file_start =
                    crate::source::Span::new(analysis.root().base, analysis.root().base);
                let Some(Location { uri, range }) =
                    workspace.resolve_location(&analysis.sources, span.unwrap_or(file_start))
                else {
                    continue;
                };
                // Warnings in imported files are dropped: a declaration that one importer does not
                // use may be used by another.
                let is_in_imported_file = Some(&uri) != workspace.resolve_uri(path).as_ref();
                let converted = to_lsp_diagnostic(diagnostic, range, workspace, &analysis);
                let file_diagnostics = by_file.entry(uri).or_default();
                if (diagnostic.is_error() || !is_in_imported_file)
                    && !file_diagnostics.contains(&converted)
                {
                    file_diagnostics.push(converted);
                }
            }
        }
        self.0 = by_file
            .iter()
            .filter(|(_, diagnostics)| !diagnostics.is_empty())
            .map(|(uri, _)| uri.clone())
            .collect();
        let find_version = |uri: &Uri| {
            workspace
                .documents
                .values()
                .find(|document| document.uri == *uri)
                .map(|document| document.version)
        };
        by_file
            .into_iter()
            .map(|(uri, diagnostics)| PublishDiagnosticsParams {
                version: find_version(&uri),
                uri,
                diagnostics,
            })
            .collect()
    }
}

fn to_lsp_diagnostic(
    diagnostic: &diagnostic::Diagnostic,
    range: Range,
    workspace: &Workspace,
    analysis: &Analysis,
) -> Diagnostic {
    let mut lines = vec![diagnostic.message.clone()];
    lines.extend(
        diagnostic
            .labels
            .first()
            .map(|label| label.message.clone())
            .filter(|text| !text.is_empty()),
    );
    lines.extend(diagnostic.notes.iter().map(|note| format!("note: {note}")));
    lines.extend(diagnostic.hints.iter().map(|hint| format!("hint: {hint}")));
    let to_related_information = |label: &Label| {
        let location = workspace.resolve_location(&analysis.sources, label.span)?;
        Some(DiagnosticRelatedInformation { location, message: label.message.clone() })
    };
    Diagnostic {
        range,
        severity: Some(if diagnostic.is_error() {
            DiagnosticSeverity::Error
        } else {
            DiagnosticSeverity::Warning
        }),
        source: Some("mtl".into()),
        message: lines.join("\n").into(),
        related_information: Some(
            diagnostic.labels.iter().skip(1).filter_map(to_related_information).collect(),
        ),
        ..Diagnostic::default()
    }
}
