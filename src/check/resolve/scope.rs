//! Name resolution: the scopes of the top level and of each model, and the stack of locals.

use super::symbol_index::SymbolKind;
use crate::check::{Checker, diagnostics};
use crate::diagnostic::Diagnostic;
use crate::ir::{Expr, ExprKind, FunctionId, Id, LocalId, Type, VariableId};
use crate::source::Span;
use crate::syntax::ast;
use crate::text;
use compact_str::CompactString;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::ops::Range;

/// A map keyed by name, in declaration order so that suggestions do not depend on hashing.
pub type NameMap<T> = IndexMap<CompactString, T, FxBuildHasher>;

/// An index into `SymbolTable::scopes`.
pub type ScopeId = usize;

/// The scope of the top-level declarations of all files.
pub const TOP_LEVEL_SCOPE: ScopeId = 0;

#[derive(Debug, Default)]
pub struct Scope {
    /// The name of the model, class or collaboration; `None` for the top level.
    pub model: Option<CompactString>,
    /// Indexed by [`Namespace`]. The values are indices into `SymbolTable::declarations`.
    names: [NameMap<usize>; 3],
    /// For each variant name, the declaration ids of the enums that have such a variant.
    pub variants: NameMap<Vec<usize>>,
    /// The ranges of this scope's variables and equivalence classes in `SymbolTable::declared_ir`.
    pub variables: Range<usize>,
    pub classes: Range<usize>,
}

/// A name can be declared once in each namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Namespace {
    Value,
    Function,
    Type,
}

#[derive(Debug)]
pub struct Declaration {
    pub name: ast::Name,
    /// The kind of declaration, for messages: `constant`, `input`, `enum` and so on.
    pub kind_name: &'static str,
    pub scope: ScopeId,
    pub resolution: Resolution,
    pub is_used: bool,
}

#[derive(Clone, Debug)]
pub enum Resolution {
    Pending,
    /// The declaration is being resolved, and is at this index of `ExprContext::resolution_stack`.
    InProgress(usize),
    /// The declaration has an error, which has been reported.
    Error,
    Constant(Expr),
    Variable(VariableId),
    Function(FunctionId),
    Type(Type),
}

/// The parameters, `let` bindings, pattern bindings and aliases that are in scope.
#[derive(Debug, Default)]
pub struct LocalStack {
    stack: Vec<Local>,
    indices_by_name: FxHashMap<CompactString, Vec<usize>>,
    /// The source offset at which the innermost block or function ends.
    scope_end: u32,
}

#[derive(Debug)]
struct Local {
    name: ast::Name,
    value: Expr,
    /// `true` for a `let` binding that has not been referenced yet, unless its name starts with
    /// `_`.
    is_unused: bool,
}

/// The construct that binds a local.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BindingKind {
    Parameter,
    Let,
    Pattern,
}

impl Scope {
    pub fn for_model(name: CompactString) -> Scope {
        Scope { model: Some(name), ..Scope::default() }
    }

    pub fn names(&self, namespace: Namespace) -> impl Iterator<Item = &str> {
        self.names[namespace as usize].keys().map(CompactString::as_str)
    }

    pub fn get(&self, namespace: Namespace, name: &str) -> Option<usize> {
        self.names[namespace as usize].get(name).copied()
    }
}

impl LocalStack {
    /// Marks the innermost local called `name` as used, and returns its value and declaration span.
    pub fn resolve(&mut self, name: &str) -> Option<(Expr, Span)> {
        let local = &mut self.stack[*self.indices_by_name.get(name)?.last()?];
        local.is_unused = false;
        Some((local.value.clone(), local.name.span))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.stack.iter().map(|local| local.name.text.as_str())
    }

    /// Binds `name` to `value` without allocating a local.
    pub fn bind_alias(&mut self, name: ast::Name, value: Expr) {
        self.push(name, value, false);
    }

    fn push(&mut self, name: ast::Name, value: Expr, is_unused: bool) {
        let indices = self.indices_by_name.entry(name.text.clone()).or_default();
        indices.push(self.stack.len());
        self.stack.push(Local { name, value, is_unused });
    }
}

impl Checker {
    pub fn enter_scope(&mut self, scope: ScopeId) {
        self.context.scope = scope;
        self.index.model.clone_from(&self.symbols.scopes[scope].model);
    }

    /// Declares `name` in the current scope. A duplicate is reported, and the name keeps resolving
    /// to the first declaration.
    pub fn add_declaration(
        &mut self,
        namespace: Namespace,
        kind_name: &'static str,
        name: &ast::Name,
    ) {
        let id = self.symbols.declarations.len();
        let names = &mut self.symbols.scopes[self.context.scope].names[namespace as usize];
        let first_id = *names.entry(name.text.clone()).or_insert(id);
        if first_id != id {
            let first_span = self.symbols.declarations[first_id].name.span;
            self.report(diagnostics::build_duplicate_declaration_error(
                "the name", name, first_span,
            ));
        }
        self.symbols.declarations.push(Declaration {
            name: name.clone(),
            kind_name,
            scope: self.context.scope,
            resolution: Resolution::Pending,
            is_used: false,
        });
    }

    pub fn visible_scopes(&self) -> impl Iterator<Item = &Scope> {
        let model_scope = (self.context.scope != TOP_LEVEL_SCOPE)
            .then(|| &self.symbols.scopes[self.context.scope]);
        model_scope.into_iter().chain([&self.symbols.scopes[TOP_LEVEL_SCOPE]])
    }

    pub fn visible_names(&self, namespace: Namespace) -> impl Iterator<Item = &str> {
        self.visible_scopes().flat_map(move |scope| scope.names(namespace))
    }

    pub fn find_declaration(&self, namespace: Namespace, name: &str) -> Option<usize> {
        self.visible_scopes().find_map(|scope| scope.get(namespace, name))
    }

    /// Records a reference at `span` to declaration `id`, and returns its resolution. An unchecked
    /// declaration is added to `ExprContext::unresolved_dependencies` and yields
    /// [`Resolution::Error`]. A declaration in progress is reported as a cycle, and also yields
    /// that result.
    pub fn resolve_reference(&mut self, id: usize, span: Span) -> Resolution {
        let declaration = &mut self.symbols.declarations[id];
        declaration.is_used = true;
        self.index.record_reference(span, declaration.name.span);
        match declaration.resolution {
            Resolution::Pending => self.context.unresolved_dependencies.push(id),
            Resolution::InProgress(stack_index) if !self.diagnostics.is_full() => {
                self.report(
                    self.build_cycle_error(&self.context.resolution_stack[stack_index..], span),
                );
            }
            Resolution::InProgress(_) => {}
            ref resolution => return resolution.clone(),
        }
        Resolution::Error
    }

    fn build_cycle_error(&self, cycle_ids: &[usize], span: Span) -> Diagnostic {
        let Declaration { name, kind_name, .. } = &self.symbols.declarations[cycle_ids[0]];
        let (problem, hint) = match *kind_name {
            "function" => ("calls itself", "functions cannot recurse; use a `for` loop"),
            "record" => ("contains itself", "refer to the inner one by a key or index"),
            _ => ("is defined by itself", "define the value without referring to itself"),
        };
        let error = Diagnostic::error(format!("{kind_name} `{}` {problem}", name.text))
            .label(span, "this reference closes the cycle")
            .label(name.span, "the cycle starts here")
            .hint(hint);
        let other_ids = cycle_ids[1..].iter();
        match text::format_name_list(
            other_ids.map(|&id| &self.symbols.declarations[id].name.text),
            "and",
        ) {
            names if names.is_empty() => error,
            names => error.note(format!("the cycle includes {names}")),
        }
    }

    /// Adds a hint if the unknown `name` is private to a model, or is `return`, `break` or
    /// `continue`.
    pub fn add_scope_hint(
        &self,
        mut error: Diagnostic,
        namespace: Namespace,
        name: &str,
    ) -> Diagnostic {
        if let Some(models) = self.symbols.declaring_models.get(&(namespace, name.into())) {
            // A second, top-level declaration would be shadowed by the model's, so advise moving
            // it.
            let hint = format!(
                "`{name}` is private to {}, even from a parent or sub-model; to share it, move its declaration out to the top level",
                text::format_name_list(models, "and")
            );
            error.hints.insert(0, hint);
        } else if matches!(name, "return" | "break" | "continue") {
            let hint =
                "blocks and loops have no early exit: put the remaining statements under an `if`";
            error.hints = vec![hint.to_owned()];
        }
        error
    }

    /// Runs `check`, then removes the locals that it bound and warns about the unused ones. Their
    /// scope ends with `scope_span`.
    pub fn with_local_scope<T>(
        &mut self,
        scope_span: Span,
        check: impl FnOnce(&mut Checker) -> T,
    ) -> T {
        let stack_length = self.context.locals.stack.len();
        let outer_end = std::mem::replace(&mut self.context.locals.scope_end, scope_span.end);
        let result = check(self);
        self.context.locals.scope_end = outer_end;
        for Local { name, is_unused, .. } in self.context.locals.stack.split_off(stack_length) {
            self.context.locals.indices_by_name.get_mut(&name.text).and_then(Vec::pop);
            if is_unused && !self.diagnostics.has_errors() {
                self.report(
                    Diagnostic::warning(format!("`{}` is never used", name.text))
                        .label(name.span, "declared here")
                        .hint(format!("remove it, or call it `_{}`", name.text)),
                );
            }
        }
        result
    }

    pub fn allocate_local(&mut self, ty: Type) -> LocalId {
        self.symbols.declared_ir.locals.push(ty);
        LocalId::from_index(self.symbols.declared_ir.locals.len() - 1)
    }

    pub fn make_local_expr(&self, local: LocalId, span: Span) -> Expr {
        Expr::new(ExprKind::Local(local), self.symbols.declared_ir[local].clone(), span)
    }

    pub fn bind_local(&mut self, name: &ast::Name, ty: Type, binding_kind: BindingKind) -> LocalId {
        let kind = match binding_kind {
            BindingKind::Parameter => SymbolKind::Parameter,
            BindingKind::Let | BindingKind::Pattern => SymbolKind::Local,
        };
        if let Some(symbol) = self.index.define(kind, name, || format!("{}: {ty}", name.text)) {
            symbol.full_span.end = self.context.locals.scope_end;
        }
        let local = self.allocate_local(ty);
        let is_unused = binding_kind == BindingKind::Let && !name.text.starts_with('_');
        let value = self.make_local_expr(local, name.span);
        self.context.locals.push(name.clone(), value, is_unused);
        local
    }
}
