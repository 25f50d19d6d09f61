//! Renames a symbol in every file that refers to it, unless that would change name resolution.

use super::navigation::Occurrences;
use super::workspace::{Analysis, Overlay, Workspace};
use super::{RequestResult, positions};
use crate::check::SymbolKind;
use crate::syntax::quote_name;
use gen_lsp_types::*;
use std::collections::HashMap;

pub(super) fn prepare_rename(
    workspace: &mut Workspace,
    params: TextDocumentPositionParams,
) -> RequestResult<Option<Range>> {
    let (analysis, offset) = workspace.resolve_position(&params)?;
    Ok(analysis
        .checked
        .index
        .find_symbol_at(offset)
        .map(|(span, _)| positions::to_lsp_range(analysis.root(), span)))
}

pub(super) fn rename_symbol(
    workspace: &mut Workspace,
    params: RenameParams,
) -> RequestResult<WorkspaceEdit> {
    let (analysis, offset) = workspace.resolve_position(&params.text_document_position_params)?;
    let (_, symbol) = analysis
        .checked
        .index
        .find_symbol_at(offset)
        .ok_or("there is no symbol to rename at this position")?;
    let name = params.new_name.trim();
    let name = name.strip_prefix('"').and_then(|inner| inner.strip_suffix('"')).unwrap_or(name);
    let quoted_name = quote_name(name);
    let may_be_quoted =
        matches!(symbol.kind, SymbolKind::State | SymbolKind::Event | SymbolKind::Class);
    if name.is_empty() || !(may_be_quoted || name.chars().all(unicode_ident::is_xid_continue)) {
        return Err(format!("`{name}` is not a valid name"));
    }
    let new_text = if may_be_quoted { &quoted_name } else { name };
    let occurrences = Occurrences::collect(symbol, &analysis, workspace);
    let overlay = build_renamed_overlay(&occurrences, new_text);
    for before in &occurrences.analyses {
        let after = workspace.analyze_with_overlay(&before.root().path, &overlay)?;
        if let Some(conflict) = find_rename_conflict(before, &after) {
            return Err(format!("`{}` cannot be renamed to `{name}`: {conflict}", symbol.name));
        }
    }
    let mut changes: HashMap<Uri, Vec<TextEdit>> = HashMap::new();
    for Location { uri, range } in
        occurrences.by_location.into_values().map(|occurrence| occurrence.location)
    {
        changes.entry(uri).or_default().push(TextEdit { range, new_text: new_text.into() });
    }
    Ok(WorkspaceEdit { changes: Some(changes), ..WorkspaceEdit::default() })
}

/// Returns the text of each affected file, with all `occurrences` replaced by `name`.
fn build_renamed_overlay(occurrences: &Occurrences, name: &str) -> Overlay {
    let mut overlay = Overlay::default();
    for ((path, start), occurrence) in occurrences.by_location.iter().rev() {
        let original_text = || {
            occurrences
                .analyses
                .iter()
                .find_map(|analysis| analysis.find_file(path))
                .map(|file| file.text.clone())
        };
        let text =
            overlay.entry(path.clone()).or_insert_with(|| original_text().unwrap_or_default());
        text.replace_range(*start..start + occurrence.byte_length, name);
    }
    overlay
}

/// Compares the analyses `before` and `after` a rename. Returns a message if the rename adds an
/// error or changes the symbol that a reference resolves to.
fn find_rename_conflict(before: &Analysis, after: &Analysis) -> Option<String> {
    let collect_errors = |analysis: &Analysis| -> Vec<String> {
        let errors = analysis.checked.diagnostics.iter().filter(|diagnostic| diagnostic.is_error());
        errors.map(|error| error.message.clone()).collect()
    };
    let (old_errors, new_errors) = (collect_errors(before), collect_errors(after));
    if new_errors.len() > old_errors.len() {
        return new_errors
            .iter()
            .find(|error| !old_errors.contains(error))
            .or(new_errors.first())
            .cloned();
    }
    // Returns the index of each reference's symbol. References and symbols are in source order.
    let resolve_references = |analysis: &Analysis| -> Vec<usize> {
        let index = &analysis.checked.index;
        let references = index.references.iter();
        references
            .map(|reference| {
                index.symbols.partition_point(|symbol| symbol.span < reference.definition)
            })
            .collect()
    };
    // A rename that removes errors may have resolved a misspelled reference, which is not a
    // conflict.
    (new_errors.len() == old_errors.len()
        && resolve_references(before) != resolve_references(after))
    .then(|| "another symbol has that name".into())
}
