//! Evaluates the expressions that must be constant.

use crate::check::resolve::context::ContextKind;
use crate::check::{Checker, limits};
use crate::diagnostic::Diagnostic;
use crate::eval;
use crate::ir::{Expr, ExprKind, Type, Value};
use crate::source::Span;
use crate::syntax::ast;
use crate::text::format_thousands;

impl Checker {
    /// Checks and evaluates an expression that must be a constant of type `ty`. `description`, such
    /// as "a probability", names it in errors.
    pub fn evaluate_ast_constant(
        &mut self,
        ast_expr: &ast::Expr,
        ty: &Type,
        description: &'static str,
    ) -> Option<Value> {
        let expr = self.with_context(ContextKind::Constant(description), |checker| {
            checker.check_typed_expr(ast_expr, ty, Span::DUMMY)
        });
        self.evaluate_constant(&expr)
    }

    /// Evaluates an expression that reads no variable. Returns `None` after an error, or if the
    /// current declaration refers to one that is not checked yet.
    pub fn evaluate_constant(&mut self, expr: &Expr) -> Option<Value> {
        if !self.context.unresolved_dependencies.is_empty() || !self.is_error_free(expr) {
            return None;
        }
        if let Some(value) = expr.as_constant() {
            return Some(value.clone());
        }
        if self.sizes.constants_work > limits::MAX_CONSTANTS_WORK {
            if !self.diagnostics.has_errors() {
                let limit = format_thousands(limits::MAX_CONSTANTS_WORK);
                self.report(
                    Diagnostic::error("evaluating the constants exceeds the operation limit")
                        .label(expr.span, "the preceding constants exceeded the limit")
                        .note(format!("all constants together may take {limit} operations")),
                );
            }
            return None;
        }
        let (value, work) = eval::evaluate_constant_with_cost(
            expr,
            &self.symbols.declared_ir.functions,
            &self.symbols.declared_ir.locals,
        );
        self.sizes.constants_work += work;
        value.map_err(|error| self.report(error.to_diagnostic())).ok()
    }

    /// Returns `true` if neither `expr` nor a function that it calls has an error.
    pub fn is_error_free(&self, expr: &Expr) -> bool {
        let mut is_error_free = true;
        expr.walk(&mut |subexpr| {
            is_error_free &= subexpr.ty != Type::Unknown;
            if let ExprKind::Call(callee, _) = subexpr.kind {
                is_error_free &= self.symbols.signatures[callee.index()].is_error_free;
            }
        });
        is_error_free
    }

    /// Adds the size of `value` to the total of all constants, and returns `true` if the total is
    /// within [`limits::MAX_CONSTANTS_SIZE`]. Only the first excess is reported.
    pub fn check_constants_size_limit(&mut self, value: &Value, name: &ast::Name) -> bool {
        if self.sizes.constants_size > limits::MAX_CONSTANTS_SIZE {
            return false;
        }
        self.sizes.constants_size += eval::compute_value_size(value);
        if self.sizes.constants_size <= limits::MAX_CONSTANTS_SIZE {
            return true;
        }
        let limit = format_thousands(limits::MAX_CONSTANTS_SIZE);
        self.report(
            Diagnostic::error(format!("constant `{}` is too large", name.text))
                .label(name.span, "this constant exceeds the total size limit")
                .note(format!("all constants together may contain {limit} items and bytes")),
        );
        false
    }
}
