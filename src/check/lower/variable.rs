//! Checks the declarations of variables, inputs, outputs and observed values.

use crate::check::Checker;
use crate::check::diagnostics::{describe_role, get_role_keyword};
use crate::check::resolve::context::ContextKind;
use crate::check::resolve::scope::{Namespace, Resolution, TOP_LEVEL_SCOPE};
use crate::check::resolve::symbol_index::SymbolKind;
use crate::check::resolve::symbol_table::VariableUsage;
use crate::check::typeck::types;
use crate::diagnostic::Diagnostic;
use crate::ir::{Type, Value, Variable, VariableId, VariableRole};
use crate::syntax::ast;

impl From<ast::Role> for VariableRole {
    fn from(role: ast::Role) -> VariableRole {
        match role {
            ast::Role::Var => VariableRole::Var,
            ast::Role::Input => VariableRole::Input,
            ast::Role::Output => VariableRole::Output,
            ast::Role::Observed => VariableRole::Observed,
        }
    }
}

impl Checker {
    /// Checks a variable's type and initial value. Its other clauses may refer to any variable, so
    /// [`Checker::check_variable_clauses`] checks them later.
    pub fn check_variable_declaration(
        &mut self,
        declaration: &ast::Variable,
        item: &ast::Item,
    ) -> Resolution {
        let (name, role) = (&declaration.name, VariableRole::from(declaration.role));
        let initial = declaration.initial.as_ref().map(|value| {
            self.with_context(ContextKind::Query, |checker| {
                checker.check_initializer(&name.text, declaration.ty.as_ref(), value)
            })
        });
        let ty = match (&initial, &declaration.ty) {
            (Some(initial), _) => initial.ty.clone(),
            (None, Some(ty)) => self.resolve_type(ty),
            (None, None) => {
                let error = Diagnostic::error(format!(
                    "{} `{}` has no type",
                    describe_role(role),
                    name.text
                ))
                .label(name.span, "this declaration needs a type or an initial value")
                .hint(format!(
                    "write one, as in `{} {}: int`",
                    get_role_keyword(role),
                    name.text
                ));
                self.report_expr_error(error).ty
            }
        };
        if !self.context.unresolved_dependencies.is_empty() {
            return Resolution::Error;
        }
        let detail = || format!("{} {}: {ty}", get_role_keyword(role), name.text);
        self.index.define_item(SymbolKind::Variable(role), name, item, detail);
        let variable = Variable {
            name: name.text.clone(),
            role,
            ty,
            instance: None,
            initial,
            distribution: None,
            tolerance: None,
            is_held: declaration.held.is_some(),
            span: name.span,
        };
        let usage = VariableUsage::default();
        Resolution::Variable(self.symbols.push_variable(self.context.scope, variable, usage))
    }

    /// Checks the distribution, tolerance and `held` clauses, after all variables are declared.
    pub fn check_variable_clauses(&mut self, id: VariableId, declaration: &ast::Variable) {
        let role = self.symbols.declared_ir[id].role;
        let is_drawn = matches!(role, VariableRole::Input | VariableRole::Observed);
        let distribution = declaration.distribution.as_ref().map(|clause| clause.span);
        let tolerance = declaration.tolerance.as_ref().map(|clause| clause.span);
        for (span, is_allowed, clause_name, required_role) in [
            (distribution, is_drawn, "a distribution", VariableRole::Input),
            (tolerance, role == VariableRole::Output, "a tolerance", VariableRole::Output),
            (declaration.held, role == VariableRole::Output, "`held`", VariableRole::Output),
        ] {
            if let Some(span) = span.filter(|_| !is_allowed) {
                let (name, required_role) =
                    (&declaration.name.text, get_role_keyword(required_role));
                self.report(
                    Diagnostic::error(format!(
                        "{} `{name}` cannot have {clause_name}",
                        describe_role(role)
                    ))
                    .label(span, format!("this is for an {required_role}"))
                    .hint(format!("remove it, or declare `{required_role} {name}`")),
                );
            }
        }
        if is_drawn {
            self.symbols.declared_ir[id].distribution =
                self.lower_distribution(id, declaration.distribution.as_ref());
        }
        if let Some(ast_tolerance) =
            declaration.tolerance.as_ref().filter(|_| role == VariableRole::Output)
        {
            self.symbols.declared_ir[id].tolerance = self.check_tolerance(id, ast_tolerance);
        }
        self.check_variable_shadowing(id, &declaration.name);
    }

    fn check_tolerance(&mut self, id: VariableId, ast_tolerance: &ast::Expr) -> Option<Value> {
        let Variable { ty, span, .. } = self.symbols.declared_ir[id].clone();
        let contains_type = |numeric_type: &Type| {
            types::contains_type(&ty, |nested_type| nested_type == numeric_type)
        };
        let hint = [Type::Float, Type::Int, Type::Duration].into_iter().find(contains_type);
        let Some(hint) = hint else {
            if ty != Type::Unknown {
                self.report(
                    Diagnostic::error(format!("`{ty}` cannot have a tolerance"))
                        .label(ast_tolerance.span, "a tolerance is for numbers and durations")
                        .label(span, format!("this is `{ty}`")),
                );
            }
            return None;
        };
        if matches!(ast_tolerance.kind, ast::ExprKind::Percent(_)) {
            self.report(
                Diagnostic::error("a tolerance must be absolute, not a percentage")
                    .label(ast_tolerance.span, "this would not scale with the expected value")
                    .hint("write the maximum allowed difference, as in `within 0.5`"),
            );
            return None;
        }
        let expr = self.with_context(ContextKind::Constant("a tolerance"), |checker| {
            checker.check_expr(ast_tolerance, &hint)
        });
        let expr = if expr.ty.is_number() && contains_type(&expr.ty) {
            expr
        } else {
            self.coerce_expr(expr, Some(ast_tolerance), &hint, span)
        };
        let value = self.evaluate_constant(&expr)?;
        self.reject_negative(&value, "a tolerance", ast_tolerance.span);
        Some(value)
    }

    fn check_variable_shadowing(&mut self, id: VariableId, name: &ast::Name) {
        let shadowed_id = self.symbols.scopes[TOP_LEVEL_SCOPE].get(Namespace::Value, &name.text);
        let Some(&Resolution::Variable(shared)) =
            shadowed_id.map(|declaration_id| &self.symbols.declarations[declaration_id].resolution)
        else {
            return;
        };
        if self.context.scope == TOP_LEVEL_SCOPE {
            return;
        }
        let (variable, shared) = (&self.symbols.declared_ir[id], &self.symbols.declared_ir[shared]);
        let message = format!("`{}` shadows a shared {}", name.text, describe_role(shared.role));
        // Tests and profiles could not distinguish two inputs or outputs with the same name.
        let diagnostic = if variable.role == VariableRole::Var || shared.role == VariableRole::Var {
            Diagnostic::warning(message)
        } else {
            Diagnostic::error(message)
        };
        self.report(
            diagnostic
                .label(name.span, "this is the model's own")
                .label(shared.span, "this is shared by all models")
                .hint("remove it to use the shared one, or rename it"),
        );
    }
}
