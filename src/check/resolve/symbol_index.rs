//! The symbol index for editors: the declaration and the references of each name.

use crate::source::Span;
use crate::syntax::ast;
use compact_str::CompactString;

/// Symbols and references. Empty unless [`Options::index`](crate::check::Options::index) is set.
#[derive(Clone, Debug, Default)]
pub struct SymbolIndex {
    /// Sorted by span. `Invoke`, `End` and the built-ins have no declaration and are not included.
    /// The first occurrence of an event counts as its declaration.
    pub symbols: Vec<Symbol>,
    /// Sorted by span. Declarations are not included.
    pub references: Vec<Reference>,
}

#[derive(Clone, Debug)]
pub struct Symbol {
    pub kind: SymbolKind,
    pub name: CompactString,
    /// The span of the name in the declaration.
    pub span: Span,
    /// The span of the entire declaration or, for a parameter or local, of its scope. Equals `span`
    /// for an event or a member.
    pub full_span: Span,
    /// The type or signature: `var tries: int`, `fn f(x: int) -> int`.
    pub detail: String,
    pub doc: Option<Box<str>>,
    /// The name of the declaring model; `None` at the top level.
    pub model: Option<CompactString>,
    /// For a member, the span of the name of its enum, record or input.
    pub owner: Option<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    Model,
    State,
    Event,
    Variable(crate::ir::VariableRole),
    Constant,
    Function,
    Parameter,
    Local,
    Enum,
    Variant,
    Record,
    Field,
    Class,
    UseCase,
    Profile,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    pub span: Span,
    /// The [`Symbol::span`] of the referenced symbol.
    pub definition: Span,
}

impl SymbolIndex {
    /// Returns the span of the name at `offset`, and the symbol that it declares or refers to.
    pub fn find_symbol_at(&self, offset: u32) -> Option<(Span, &Symbol)> {
        let end_index = self.references.partition_point(|reference| reference.span.start <= offset);
        match self.references[..end_index].last() {
            Some(reference) if reference.span.contains(offset) => {
                Some((reference.span, self.find_declaration_at(reference.definition.start)?))
            }
            _ => self.find_declaration_at(offset).map(|symbol| (symbol.span, symbol)),
        }
    }

    pub fn find_references(&self, symbol: &Symbol) -> impl Iterator<Item = Span> {
        let definition = symbol.span;
        self.references
            .iter()
            .filter(move |reference| reference.definition == definition)
            .map(|reference| reference.span)
    }

    fn find_declaration_at(&self, offset: u32) -> Option<&Symbol> {
        let end_index = self.symbols.partition_point(|symbol| symbol.span.start <= offset);
        let last = self.symbols[..end_index].last();
        last.filter(|symbol| symbol.span.contains(offset))
    }
}

/// Builds a [`SymbolIndex`], or does nothing if indexing is disabled.
#[derive(Debug, Default)]
pub(crate) struct IndexRecorder {
    index: Option<SymbolIndex>,
    /// The model whose declarations are being recorded.
    pub model: Option<CompactString>,
}

impl IndexRecorder {
    pub fn new(is_enabled: bool) -> IndexRecorder {
        IndexRecorder { index: is_enabled.then(SymbolIndex::default), model: None }
    }

    /// Records a symbol, and returns it unless indexing is disabled. If a declaration is recorded
    /// twice, the later record is kept.
    pub fn define(
        &mut self,
        kind: SymbolKind,
        name: &ast::Name,
        detail: impl FnOnce() -> String,
    ) -> Option<&mut Symbol> {
        let symbols = &mut self.index.as_mut()?.symbols;
        symbols.push(Symbol {
            kind,
            name: name.text.clone(),
            span: name.span,
            full_span: name.span,
            detail: detail(),
            doc: None,
            model: self.model.clone(),
            owner: None,
        });
        symbols.last_mut()
    }

    pub fn define_item(
        &mut self,
        kind: SymbolKind,
        name: &ast::Name,
        item: &ast::Item,
        detail: impl FnOnce() -> String,
    ) {
        if let Some(symbol) = self.define(kind, name, detail) {
            symbol.doc.clone_from(&item.doc);
            symbol.full_span = item.span;
        }
    }

    pub fn define_member(
        &mut self,
        kind: SymbolKind,
        name: &ast::Name,
        owner: Span,
        detail: impl FnOnce() -> String,
    ) {
        if let Some(symbol) = self.define(kind, name, detail) {
            symbol.owner = Some(owner);
        }
    }

    pub fn record_reference(&mut self, span: Span, definition: Span) {
        if let Some(index) = &mut self.index
            && definition != Span::DUMMY
            && definition != span
        {
            index.references.push(Reference { span, definition });
        }
    }

    pub fn finish(self) -> SymbolIndex {
        let mut index = self.index.unwrap_or_default();
        index.symbols.reverse();
        index.symbols.sort_by_key(|symbol| symbol.span);
        index.symbols.dedup_by_key(|symbol| symbol.span);
        index.references.reverse();
        index.references.sort_by_key(|reference| reference.span);
        index.references.dedup_by_key(|reference| reference.span);
        index
    }
}
