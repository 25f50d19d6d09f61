//! Checks a scope's types, constants, functions and variables in dependency order.
//!
//! The order is discovered with a worklist: a declaration that refers to an unchecked one is
//! deferred until that one is resolved, and then checked again. A dependency chain of any length
//! therefore needs no recursion.

use super::context::ContextKind;
use super::scope::{BindingKind, Namespace, Resolution};
use super::symbol_index::SymbolKind;
use crate::check::diagnostics::describe_role;
use crate::check::{Checker, diagnostics, limits};
use crate::diagnostic::Diagnostic;
use crate::ir::{Expr, ExprKind, Function, FunctionId, Id, Type};
use crate::source::Span;
use crate::syntax::ast::{self, ItemKind, find_tail_expr};
use crate::text::format_thousands;
use rustc_hash::FxHashMap;

/// The information about a function that checking a call requires.
#[derive(Debug)]
pub struct Signature {
    pub parameters: Vec<ast::Name>,
    /// The formatted signature: `fn f(x: int) -> int`.
    pub text: String,
    /// `true` if the function has no error, so that it can be evaluated.
    pub is_error_free: bool,
    call_cost: CallCost,
}

/// The size and depth of an expression with all calls inlined.
#[derive(Clone, Copy, Debug, Default)]
struct CallCost {
    node_count: u64,
    depth: u32,
}

impl Checker {
    /// Adds the declarations among `items` to the current scope and checks them. Ignores other
    /// items.
    pub fn check_declarations<'a>(&mut self, items: impl IntoIterator<Item = &'a ast::Item>) {
        let first_id = self.symbols.declarations.len();
        let first_variable = self.symbols.declared_ir.variables.len();
        let first_class = self.symbols.declared_ir.classes.len();
        self.symbols.scopes[self.context.scope].variables = first_variable..first_variable;
        let items: Vec<&ast::Item> =
            items.into_iter().filter(|item| self.declare_item(item)).collect();
        // Enums come first, since a variant can be named without its enum.
        for (id, item) in (first_id..).zip(&items) {
            if let ItemKind::Enum(declaration) = &item.kind {
                self.symbols.declarations[id].resolution =
                    self.check_enum_declaration(declaration, item, id);
            }
        }
        self.resolve_declarations(first_id, &items);
        for (id, item) in (first_id..).zip(&items) {
            if let (ItemKind::Variable(declaration), &Resolution::Variable(variable)) =
                (&item.kind, &self.symbols.declarations[id].resolution)
            {
                self.check_variable_clauses(variable, declaration);
            }
        }
        self.symbols.scopes[self.context.scope].classes =
            first_class..self.symbols.declared_ir.classes.len();
    }

    /// Records which models declare each name, for the hints of unknown-name errors.
    pub fn record_declaring_models<'a>(&mut self, items: impl Iterator<Item = &'a ast::Item>) {
        for item in items {
            let (ItemKind::Model(model) | ItemKind::Class(model)) = &item.kind else {
                continue;
            };
            for DeclaredName { namespace, name, .. } in
                model.items.iter().filter_map(classify_declaration)
            {
                let model_names = self
                    .symbols
                    .declaring_models
                    .entry((namespace, name.text.clone()))
                    .or_default();
                model_names.push(model.name.text.clone());
            }
        }
    }

    /// Adds `item` to the current scope. Returns `false` if it is not a declaration.
    fn declare_item(&mut self, item: &ast::Item) -> bool {
        let Some(DeclaredName { namespace, kind_name, name }) = classify_declaration(item) else {
            return false;
        };
        self.add_declaration(namespace, kind_name, name);
        true
    }

    /// Resolves `items`, whose declaration ids are consecutive from `first_id`.
    fn resolve_declarations(&mut self, first_id: usize, items: &[&ast::Item]) {
        let mut stack: Vec<usize> = (first_id..first_id + items.len()).rev().collect();
        while let Some(&id) = stack.last() {
            match self.symbols.declarations[id].resolution {
                Resolution::Pending => {
                    self.symbols.declarations[id].resolution =
                        Resolution::InProgress(self.context.resolution_stack.len());
                    self.context.resolution_stack.push(id);
                }
                Resolution::InProgress(_) => {}
                _ => {
                    stack.pop();
                    continue;
                }
            }
            let (checkpoint, local_count) =
                (self.diagnostics.create_checkpoint(), self.symbols.declared_ir.locals.len());
            let resolution = self.try_resolve_item(items[id - first_id]);
            if self.context.unresolved_dependencies.is_empty() {
                self.symbols.declarations[id].resolution = resolution;
                self.context.resolution_stack.pop();
            } else {
                self.diagnostics.roll_back(checkpoint);
                self.symbols.declared_ir.locals.truncate(local_count);
                stack.extend(self.context.unresolved_dependencies.drain(..).rev());
            }
        }
    }

    fn try_resolve_item(&mut self, item: &ast::Item) -> Resolution {
        match &item.kind {
            ItemKind::Const(declaration) => self.check_constant_declaration(declaration, item),
            ItemKind::Variable(declaration) => self.check_variable_declaration(declaration, item),
            ItemKind::Function(declaration) => self.check_function(declaration, item),
            ItemKind::Record(declaration) => self.check_record_declaration(declaration, item),
            _ => Resolution::Error,
        }
    }

    fn check_constant_declaration(
        &mut self,
        declaration: &ast::Const,
        item: &ast::Item,
    ) -> Resolution {
        let name = &declaration.name;
        let value = self.with_context(ContextKind::Constant("a constant"), |checker| {
            checker.check_initializer(&name.text, declaration.ty.as_ref(), &declaration.value)
        });
        let result = self
            .evaluate_constant(&value)
            .filter(|result| self.check_constants_size_limit(result, name));
        self.index.define_item(SymbolKind::Constant, name, item, || {
            let text = diagnostics::format_snippet(&declaration.value);
            format!("const {}: {} = {text}", name.text, value.ty)
        });
        match result {
            Some(result) => {
                Resolution::Constant(Expr { kind: ExprKind::Constant(result), ..value })
            }
            None => Resolution::Error,
        }
    }

    fn check_function(&mut self, declaration: &ast::Function, item: &ast::Item) -> Resolution {
        let name = &declaration.name;
        self.check_unique_names(
            "parameter",
            declaration.parameters.iter().map(|parameter| &parameter.name),
        );
        let (parameters, mut body, return_type) = self.with_local_scope(item.span, |checker| {
            let bind_parameter = |parameter: &ast::Field| {
                let ty = checker.resolve_type(&parameter.ty);
                checker.bind_local(&parameter.name, ty, BindingKind::Parameter)
            };
            let parameters: Vec<_> = declaration.parameters.iter().map(bind_parameter).collect();
            let (body, return_type) = checker.with_context(ContextKind::Function, |checker| {
                checker.check_function_body(declaration)
            });
            (parameters, body, return_type)
        });
        if !self.context.unresolved_dependencies.is_empty() {
            return Resolution::Error;
        }
        let parameter_list =
            declaration.parameters.iter().zip(&parameters).map(|(parameter, &local)| {
                format!("{}: {}", parameter.name.text, self.symbols.declared_ir[local])
            });
        let parameter_list = parameter_list.collect::<Vec<_>>().join(", ");
        let text = format!("fn {}({parameter_list}) -> {return_type}", name.text);
        self.index.define_item(SymbolKind::Function, name, item, || text.clone());
        let call_cost = self.compute_call_cost(&body);
        let is_error_free =
            self.is_error_free(&body) && self.check_call_cost_limit(call_cost, name);
        self.symbols.signatures.push(Signature {
            parameters: declaration
                .parameters
                .iter()
                .map(|parameter| parameter.name.clone())
                .collect(),
            text,
            is_error_free,
            call_cost,
        });
        body.ty = return_type;
        self.symbols.declared_ir.functions.push(Function { parameters, body, span: name.span });
        Resolution::Function(FunctionId::from_index(self.symbols.signatures.len() - 1))
    }

    /// Returns the checked body of a function and its return type.
    fn check_function_body(&mut self, declaration: &ast::Function) -> (Expr, Type) {
        let Some(ast_type) = &declaration.result else {
            let body = self.check_block(&declaration.body, &Type::Unknown);
            if body.ty.is_unit() {
                self.report(
                    Diagnostic::error(format!(
                        "function `{}` returns no value",
                        declaration.name.text
                    ))
                    .label(declaration.body.span, "this does not end with an expression")
                    .hint("a function changes nothing outside it, so end it with its result"),
                );
            }
            let return_type = body.ty.clone();
            return (body, return_type);
        };
        let return_type = self.resolve_type(ast_type);
        let body = self.check_block(&declaration.body, &return_type);
        let tail_expr = find_tail_expr(&declaration.body);
        (self.coerce_expr(body, tail_expr, &return_type, ast_type.span), return_type)
    }

    fn compute_call_cost(&self, expr: &Expr) -> CallCost {
        let mut operand_cost = match expr.kind {
            ExprKind::Call(callee, _) => self.symbols.signatures[callee.index()].call_cost,
            _ => CallCost::default(),
        };
        expr.for_each_child(&mut |child| {
            let child_cost = self.compute_call_cost(child);
            operand_cost.node_count = operand_cost.node_count.saturating_add(child_cost.node_count);
            operand_cost.depth = operand_cost.depth.max(child_cost.depth);
        });
        CallCost {
            node_count: operand_cost.node_count.saturating_add(1),
            depth: operand_cost.depth.saturating_add(1),
        }
    }

    /// Returns `true` if `call_cost` is within the limits, and reports an error otherwise.
    fn check_call_cost_limit(&mut self, call_cost: CallCost, name: &ast::Name) -> bool {
        let (problem, label) = if call_cost.node_count > limits::MAX_CALL_COST {
            let limit = format_thousands(limits::MAX_CALL_COST);
            ("exceeds the operation limit", format!("over {limit} operations"))
        } else if call_cost.depth > limits::MAX_CALL_DEPTH {
            let limit = format_thousands(limits::MAX_CALL_DEPTH);
            ("nests too deeply", format!("over {limit} levels"))
        } else {
            return true;
        };
        self.report(
            Diagnostic::error(format!("function `{}` {problem}", name.text))
                .label(name.span, label + ", with the functions that it calls")
                .hint("make fewer calls, and keep a result that is needed twice in a `let`"),
        );
        false
    }

    /// Reports each name that equals an earlier one as a duplicate `kind`.
    pub fn check_unique_names<'a>(
        &mut self,
        kind: &str,
        names: impl IntoIterator<Item = &'a ast::Name>,
    ) {
        let mut seen: FxHashMap<&str, Span> = FxHashMap::default();
        for name in names {
            if let Some(first_span) = seen.insert(&name.text, name.span) {
                self.report(diagnostics::build_duplicate_declaration_error(kind, name, first_span));
            }
        }
    }
}

struct DeclaredName<'a> {
    namespace: Namespace,
    /// The kind of declaration, for messages: `constant`, `input`, `enum` and so on.
    kind_name: &'static str,
    name: &'a ast::Name,
}

/// Returns the name that `item` declares, if it is a declaration.
fn classify_declaration(item: &ast::Item) -> Option<DeclaredName<'_>> {
    let (namespace, kind_name, name) = match &item.kind {
        ItemKind::Const(declaration) => (Namespace::Value, "constant", &declaration.name),
        ItemKind::Variable(declaration) => {
            (Namespace::Value, describe_role(declaration.role.into()), &declaration.name)
        }
        ItemKind::Function(declaration) => (Namespace::Function, "function", &declaration.name),
        ItemKind::Enum(declaration) => (Namespace::Type, "enum", &declaration.name),
        ItemKind::Record(declaration) => (Namespace::Type, "record", &declaration.name),
        _ => return None,
    };
    Some(DeclaredName { namespace, kind_name, name })
}
