//! Handles go-to-definition, find-references and document-symbol requests.

use super::workspace::{Analysis, Workspace};
use super::{RequestResult, positions};
use crate::check::{Symbol, SymbolKind as Kind};
use crate::source::Span;
use crate::syntax::ast::ItemKind;
use gen_lsp_types::*;
use indexmap::IndexMap;
use std::path::PathBuf;
use std::rc::Rc;

/// All occurrences of one symbol, in every file that can refer to it.
pub(super) struct Occurrences {
    /// Keyed and sorted by file path and start offset in bytes.
    pub by_location: IndexMap<(PathBuf, usize), Occurrence>,
    /// The analyses that include the file that declares the symbol.
    pub analyses: Vec<Rc<Analysis>>,
}

pub(super) struct Occurrence {
    pub location: Location,
    pub byte_length: usize,
    pub is_declaration: bool,
}

pub(super) fn find_definition(
    workspace: &mut Workspace,
    params: TextDocumentPositionParams,
) -> RequestResult<Option<Location>> {
    let (analysis, offset) = workspace.resolve_position(&params)?;
    let declaration_span =
        analysis.checked.index.find_symbol_at(offset).map(|(_, symbol)| symbol.span);
    Ok(declaration_span
        .or_else(|| find_imported_file(&analysis, offset))
        .and_then(|span| workspace.resolve_location(&analysis.sources, span)))
}

/// Returns an empty span at the start of the file that the `use` at `offset` imports.
fn find_imported_file(analysis: &Analysis, offset: u32) -> Option<Span> {
    let root = analysis.root();
    let name = crate::syntax::parse(root).0.items.into_iter().find_map(|item| match item.kind {
        ItemKind::Use(name) if item.span.contains(offset) => Some(name.text),
        _ => None,
    })?;
    let file = analysis.find_file(&root.path.parent()?.join(name))?;
    Some(Span::new(file.base, file.base))
}

pub(super) fn find_references(
    workspace: &mut Workspace,
    params: ReferenceParams,
) -> RequestResult<Vec<Location>> {
    let (analysis, offset) = workspace.resolve_position(&params.text_document_position_params)?;
    let Some((_, symbol)) = analysis.checked.index.find_symbol_at(offset) else {
        return Ok(Vec::new());
    };
    let occurrences = Occurrences::collect(symbol, &analysis, workspace).by_location.into_values();
    let requested = occurrences.filter(|occurrence| {
        params.context.include_declaration
            || !occurrence.is_declaration
            || symbol.kind == Kind::Event
    });
    Ok(requested.map(|occurrence| occurrence.location).collect())
}

impl Occurrences {
    /// Finds the occurrences of `symbol`, which belongs to `symbol_analysis`, throughout
    /// `workspace`.
    pub fn collect(
        symbol: &Symbol,
        symbol_analysis: &Analysis,
        workspace: &mut Workspace,
    ) -> Occurrences {
        let (path, declaration_range) =
            symbol_analysis.resolve_span(symbol.span).unwrap_or_default();
        let analyses = workspace.analyze_dependents(&path);
        let mut occurrences = IndexMap::new();
        for analysis in &analyses {
            let Some(symbol) = analysis.find_symbol_at(&path, declaration_range.start) else {
                continue;
            };
            for span in
                [symbol.span].into_iter().chain(analysis.checked.index.find_references(symbol))
            {
                if let Some(((path, byte_range), location)) = analysis
                    .resolve_span(span)
                    .zip(workspace.resolve_location(&analysis.sources, span))
                {
                    let occurrence = Occurrence {
                        location,
                        byte_length: byte_range.len(),
                        is_declaration: span == symbol.span,
                    };
                    occurrences.insert((path, byte_range.start), occurrence);
                }
            }
        }
        occurrences.sort_keys();
        Occurrences { by_location: occurrences, analyses }
    }
}

pub(super) fn list_document_symbols(
    workspace: &mut Workspace,
    params: DocumentSymbolParams,
) -> RequestResult<Vec<DocumentSymbol>> {
    let analysis = workspace.analyze_uri(&params.text_document.uri)?;
    let file = analysis.root();
    let mut outline: Vec<DocumentSymbol> = Vec::new();
    for symbol in analysis
        .checked
        .index
        .symbols
        .iter()
        .filter(|symbol| file.span().contains(symbol.span.start))
    {
        let Some(kind) = to_outline_kind(symbol.kind).filter(|_| !symbol.name.trim().is_empty())
        else {
            continue;
        };
        #[expect(deprecated, reason = "the field has to be filled")]
        let entry = DocumentSymbol {
            name: symbol.name.to_string(),
            detail: Some(symbol.detail.clone()),
            kind,
            tags: None,
            deprecated: None,
            range: positions::to_lsp_range(file, symbol.full_span.to(symbol.span)),
            selection_range: positions::to_lsp_range(file, symbol.span),
            children: None,
        };
        insert_nested_symbol(&mut outline, entry);
    }
    Ok(outline)
}

/// Inserts `entry` into the outline. Symbols arrive in source order, so only the last of `siblings`
/// can contain `entry`.
fn insert_nested_symbol(siblings: &mut Vec<DocumentSymbol>, entry: DocumentSymbol) {
    match siblings.last_mut() {
        Some(last) if last.kind != entry.kind && entry.range.end <= last.range.end => {
            insert_nested_symbol(last.children.get_or_insert_default(), entry)
        }
        _ => siblings.push(entry),
    }
}

/// Returns the LSP symbol kind for `kind`, or `None` if such symbols are omitted from the outline.
fn to_outline_kind(kind: Kind) -> Option<SymbolKind> {
    Some(match kind {
        Kind::Model => SymbolKind::Module,
        Kind::State => SymbolKind::Object,
        Kind::Variable(_) => SymbolKind::Variable,
        Kind::Constant => SymbolKind::Constant,
        Kind::Function => SymbolKind::Function,
        Kind::Enum => SymbolKind::Enum,
        Kind::Variant | Kind::Class => SymbolKind::EnumMember,
        Kind::Record => SymbolKind::Struct,
        Kind::Field => SymbolKind::Field,
        Kind::UseCase | Kind::Profile => SymbolKind::Namespace,
        _ => return None,
    })
}
