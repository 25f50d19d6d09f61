//! Checks interactive input in the scope of one instance of a model.

use super::Checker;
use super::resolve::scope::{Namespace, TOP_LEVEL_SCOPE};
use crate::check::lower::id_remapping::IdRemapping;
use crate::check::resolve::context::ContextKind;
use crate::diagnostic::Diagnostic;
use crate::ir::{Expr, InstanceId, Model, Type};
use crate::source::Span;
use crate::syntax::ast;

/// Checks expressions and statements against the declarations of a checked model.
///
/// Each check adds its locals to `model`, which must be the model from the same
/// [`Checked`](super::Checked). Definite assignment is not checked.
#[derive(Debug)]
pub struct InteractiveChecker(Box<Checker>);

impl InteractiveChecker {
    pub(super) fn new(checker: Checker) -> InteractiveChecker {
        InteractiveChecker(Box::new(checker))
    }

    /// Checks an expression without side effects, which must have the type `expected` if given.
    pub fn check_expression(
        &mut self,
        model: &mut Model,
        instance: InstanceId,
        ast_expr: &ast::Expr,
        expected: Option<&Type>,
    ) -> Result<Expr, Vec<Diagnostic>> {
        self.check_in_instance(model, instance, ContextKind::Query, |checker| match expected {
            Some(ty) => checker.check_typed_expr(ast_expr, ty, Span::DUMMY),
            None => checker.check_expr(ast_expr, &Type::Unknown),
        })
    }

    /// Returns the entry of `failures` with the fewest unknown-name errors. Each entry holds the
    /// errors of the same input in a different instance.
    pub fn select_likeliest_errors(failures: Vec<Vec<Diagnostic>>) -> Vec<Diagnostic> {
        let count_unknown_names = |errors: &Vec<Diagnostic>| {
            errors.iter().filter(|error| error.message.starts_with("unknown")).count()
        };
        failures.into_iter().min_by_key(count_unknown_names).unwrap_or_default()
    }

    /// Checks statements, which may modify variables. The block has the value of its last
    /// statement.
    pub fn check_statements(
        &mut self,
        model: &mut Model,
        instance: InstanceId,
        ast_block: &ast::Block,
    ) -> Result<Expr, Vec<Diagnostic>> {
        self.check_in_instance(model, instance, ContextKind::Setup, |checker| {
            checker.check_block(ast_block, &Type::Unknown)
        })
    }

    /// Returns the names of the variables, constants, functions and types visible in `instance`.
    pub fn list_visible_names(&self, model: &Model, instance: InstanceId) -> Vec<&str> {
        let scopes = [self.find_instance_scope(model, instance), TOP_LEVEL_SCOPE]
            .map(|scope| &self.0.symbols.scopes[scope]);
        let namespaces = [Namespace::Value, Namespace::Function, Namespace::Type];
        scopes
            .into_iter()
            .flat_map(|scope| namespaces.into_iter().flat_map(|namespace| scope.names(namespace)))
            .collect()
    }

    fn find_instance_scope(&self, model: &Model, instance: InstanceId) -> usize {
        let is_instance_scope = |scope: &super::resolve::scope::Scope| {
            scope.model.as_ref() == Some(&model[instance].model_name)
        };
        // A class may have a model's name, and the classes' scopes come first.
        self.0.symbols.scopes.iter().rposition(is_instance_scope).unwrap_or(TOP_LEVEL_SCOPE)
    }

    fn check_in_instance(
        &mut self,
        model: &mut Model,
        instance: InstanceId,
        context: ContextKind,
        check: impl FnOnce(&mut Checker) -> Expr,
    ) -> Result<Expr, Vec<Diagnostic>> {
        let scope = self.find_instance_scope(model, instance);
        let checker = &mut *self.0;
        checker.enter_scope(scope);
        std::mem::swap(&mut checker.symbols.declared_ir.locals, &mut model.locals);
        let mut expr = checker.with_context(context, check);
        std::mem::swap(&mut checker.symbols.declared_ir.locals, &mut model.locals);
        let mut errors = std::mem::take(&mut checker.diagnostics).finish();
        errors.retain(Diagnostic::is_error);
        if !errors.is_empty() {
            return Err(errors);
        }
        IdRemapping::for_variables(
            &checker.symbols.scopes[scope],
            model[instance].variables.range().start,
        )
        .remap_query(&mut expr);
        Ok(expr)
    }
}
