//! Completes names at the cursor. The current line is usually incomplete, so the context is derived
//! from the tokens before the cursor rather than from the AST.

use super::workspace::{Analysis, Workspace};
use super::{RequestResult, positions};
use crate::check::{self, Symbol, SymbolKind as Kind};
use crate::ir::ProfileSpec;
use crate::source::Span;
use crate::syntax::{HighlightClass, KEYWORDS, highlight, quote_name};
use gen_lsp_types::*;

/// The kind of name that is expected after the tokens before the cursor.
#[derive(Clone, Copy, PartialEq)]
enum CompletionContext<'a> {
    Target,
    Event,
    Model,
    Type,
    VariantOf(&'a str),
    Member,
    BaseProfile,
    ProfileOption(ProfileSpec),
    Any,
}

const BUILTIN_TYPES: [&str; 7] = ["bool", "int", "float", "string", "duration", "list", "map"];

pub(super) fn list_completions(
    workspace: &mut Workspace,
    params: TextDocumentPositionParams,
) -> RequestResult<Vec<CompletionItem>> {
    let (analysis, offset) = workspace.resolve_position(&params)?;
    let Some((completion_context, replaced_span)) = find_completion_context(&analysis, offset)
    else {
        return Ok(Vec::new());
    };
    let index = &analysis.checked.index;
    let models = index
        .symbols
        .iter()
        .filter(|symbol| symbol.kind == Kind::Model && symbol.span.start <= offset);
    // A model whose closing brace has not been typed yet extends to the cursor.
    let is_open = |model: &&Symbol| {
        model.full_span.contains(offset)
            || !analysis.sources.text(model.full_span).trim_end().ends_with('}')
    };
    let model = models.into_iter().next_back().filter(is_open).map(|model| &model.name);
    let is_visible = |symbol: &Symbol| match symbol.kind {
        Kind::Parameter | Kind::Local => symbol.full_span.contains(offset),
        Kind::Event | Kind::Model => true,
        _ => model.is_none() || symbol.model.is_none() || symbol.model.as_ref() == model,
    };
    let owner_name =
        |symbol: &Symbol| symbol.owner.map_or("", |owner_span| analysis.sources.text(owner_span));
    let matches_context = |symbol: &Symbol| match completion_context {
        CompletionContext::Target => symbol.kind == Kind::State,
        CompletionContext::Event => symbol.kind == Kind::Event,
        CompletionContext::Model => symbol.kind == Kind::Model,
        CompletionContext::Type => matches!(symbol.kind, Kind::Enum | Kind::Record),
        CompletionContext::VariantOf(name) => {
            symbol.kind == Kind::Variant && owner_name(symbol) == name
        }
        CompletionContext::Member => {
            symbol.kind == Kind::Field || symbol.kind == Kind::State && model.is_none()
        }
        CompletionContext::BaseProfile => symbol.kind == Kind::Profile,
        CompletionContext::ProfileOption(_) => false,
        CompletionContext::Any => {
            !matches!(symbol.kind, Kind::Event | Kind::Variant | Kind::Field | Kind::Model)
        }
    };
    let symbols = index.symbols.iter().filter(|symbol| {
        symbol.span != replaced_span && is_visible(symbol) && matches_context(symbol)
    });
    let mut items: Vec<CompletionItem> =
        symbols.map(build_symbol_item).chain(list_builtin_items(completion_context)).collect();
    items.sort_by(|a, b| a.label.cmp(&b.label));
    items.dedup_by(|a, b| a.label == b.label);
    let range = positions::to_lsp_range(analysis.root(), replaced_span);
    for item in &mut items {
        let new_text = item.insert_text.take().unwrap_or_else(|| item.label.clone());
        item.filter_text = analysis
            .sources
            .text(replaced_span)
            .starts_with('"')
            .then(|| format!("\"{}\"", item.label));
        item.text_edit = Some(TextEdit { range, new_text }.into());
    }
    Ok(items)
}

/// Returns the context at `offset` and the span of the word that a completion would replace.
/// Returns `None` in a comment, a number or a string value.
fn find_completion_context(
    analysis: &Analysis,
    offset: u32,
) -> Option<(CompletionContext<'_>, Span)> {
    let (file, text) = (analysis.root(), |span| analysis.sources.text(span));
    let mut tokens = highlight(file);
    tokens.retain(|(span, _)| span.start < offset);
    if tokens.last().is_some_and(|&(span, class)| {
        offset <= span.end
            && matches!(
                class,
                HighlightClass::Comment | HighlightClass::Documentation | HighlightClass::Number
            )
    }) {
        return None;
    }
    let is_word = |class| !matches!(class, HighlightClass::Operator | HighlightClass::Punctuation);
    let replaced_span = tokens
        .pop_if(|&mut (span, class)| offset <= span.end && is_word(class))
        .map_or(Span::new(offset, offset), |(span, _)| span);
    let line_start = file.base + file.line_starts()[file.line_number_at(offset) - 1];
    let line: Vec<&str> = tokens
        .iter()
        .filter(|(span, _)| span.start >= line_start)
        .map(|&(span, _)| text(span))
        .collect();
    let completion_context = match line[..] {
        ["fn", .., ":" | "->" | "<"] if !line.contains(&"{") => CompletionContext::Type,
        [.., "var" | "input" | "output" | "observed" | "const" | "let", _, ":"]
        | [.., "list" | "map", "<"] => CompletionContext::Type,
        ["record", .., ":"] => CompletionContext::Type,
        ["profile", _, "="] => CompletionContext::BaseProfile,
        ["profile", _, "=", name, .., "(" | ","]
            if !line.contains(&")")
                && let Some(profile_spec) = ProfileSpec::find_built_in(name) =>
        {
            CompletionContext::ProfileOption(profile_spec)
        }
        [.., "->"] => CompletionContext::Target,
        [.., "on"] => CompletionContext::Event,
        ["state" | "usecase", .., "=" | "|"] if !line.contains(&"{") => CompletionContext::Model,
        [.., name, "::"] => CompletionContext::VariantOf(name),
        [.., "."] => CompletionContext::Member,
        _ => CompletionContext::Any,
    };
    let is_string_value = text(replaced_span).starts_with('"')
        && !line.is_empty()
        && !matches!(completion_context, CompletionContext::Target | CompletionContext::Event);
    (!is_string_value).then_some((completion_context, replaced_span))
}

fn build_symbol_item(symbol: &Symbol) -> CompletionItem {
    let kind = match symbol.kind {
        Kind::State => CompletionItemKind::Class,
        Kind::Event => CompletionItemKind::Event,
        Kind::Constant => CompletionItemKind::Constant,
        Kind::Function => CompletionItemKind::Function,
        Kind::Enum => CompletionItemKind::Enum,
        Kind::Variant | Kind::Class => CompletionItemKind::EnumMember,
        Kind::Record => CompletionItemKind::Struct,
        Kind::Field => CompletionItemKind::Field,
        Kind::Model | Kind::UseCase | Kind::Profile => CompletionItemKind::Module,
        _ => CompletionItemKind::Variable,
    };
    CompletionItem {
        label: symbol.name.to_string(),
        kind: Some(kind),
        detail: Some(symbol.detail.clone()),
        documentation: symbol.doc.as_deref().map(|doc| Documentation::String(doc.into())),
        insert_text: Some(quote_name(&symbol.name).into_owned()),
        ..CompletionItem::default()
    }
}

fn list_builtin_items(completion_context: CompletionContext) -> Vec<CompletionItem> {
    fn build_items<'a>(
        kind: CompletionItemKind,
        names: impl IntoIterator<Item = &'a str>,
    ) -> Vec<CompletionItem> {
        let build_item = |name: &str| CompletionItem {
            label: name.into(),
            kind: Some(kind),
            ..CompletionItem::default()
        };
        names.into_iter().map(build_item).collect()
    }
    let function_items = || build_items(CompletionItemKind::Function, check::builtin_names());
    match completion_context {
        CompletionContext::Target => build_items(CompletionItemKind::Class, ["End"]),
        CompletionContext::Type => build_items(CompletionItemKind::Keyword, BUILTIN_TYPES),
        CompletionContext::Member => function_items(),
        CompletionContext::BaseProfile => {
            build_items(CompletionItemKind::Module, ProfileSpec::BUILT_IN.map(|(name, _)| name))
        }
        CompletionContext::ProfileOption(profile_spec) => {
            build_items(CompletionItemKind::Property, profile_spec.option_names().iter().copied())
        }
        CompletionContext::Any => {
            let keywords = KEYWORDS.iter().copied().chain([
                "Invoke",
                "now",
                "normal",
                "exponential",
                "one_of",
            ]);
            [build_items(CompletionItemKind::Keyword, keywords), function_items()].concat()
        }
        CompletionContext::Event | CompletionContext::Model | CompletionContext::VariantOf(_) => {
            Vec::new()
        }
    }
}
