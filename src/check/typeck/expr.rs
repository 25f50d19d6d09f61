//! Type-checks expressions, with bidirectional type inference.
//!
//! Types propagate up from the leaves. A *hint*, the type that the context expects, propagates down
//! and only resolves literals: `1` as a float, the item type of `[]`, the enum of an unqualified
//! variant. An expression with an error has [`Type::Unknown`], which suppresses further errors.

use super::ir_builder::{apply_operator, make_constant};
use super::types;
use crate::check::Checker;
use crate::check::diagnostics::{describe_role, format_operand_snippet, format_snippet};
use crate::check::resolve::context::ContextKind;
use crate::check::resolve::scope::{Namespace, Resolution};
use crate::diagnostic::Diagnostic;
use crate::ir::{Expr, ExprKind, Operator, Type, Value, VariableId};
use crate::source::Span;
use crate::syntax::ast::{self, ExprKind as AstExprKind, find_tail_expr};
use crate::text;

/// Returns the placeholder for an expression with an error.
pub fn make_error_expr(span: Span) -> Expr {
    make_constant(Value::None, Type::Unknown, span)
}

pub fn is_error_expr(expr: &Expr) -> bool {
    expr.ty == Type::Unknown
}

/// Returns `true` if the type of `expr` depends on its hint. Such an expression is checked after
/// the expressions that must have the same type.
pub fn depends_on_hint(expr: &ast::Expr) -> bool {
    use ast::BinaryOp::{Add, Divide, Multiply, Remainder, Subtract};
    let block_depends_on_hint = |block| find_tail_expr(block).is_some_and(depends_on_hint);
    let keeps_type =
        |name: &ast::Name| matches!(name.text.as_str(), "min" | "max" | "abs" | "clamp" | "pow");
    match &expr.kind {
        AstExprKind::Int(_) | AstExprKind::None => true,
        AstExprKind::Unary(ast::UnaryOp::Negate, inner) => depends_on_hint(inner),
        AstExprKind::Binary(Add | Subtract | Multiply | Divide | Remainder, left, right) => {
            depends_on_hint(right) && depends_on_hint(left)
        }
        AstExprKind::Call(name, arguments) if keeps_type(name) => {
            arguments.iter().all(depends_on_hint)
        }
        AstExprKind::Method(first, name, rest) if keeps_type(name) => {
            depends_on_hint(first) && rest.iter().all(depends_on_hint)
        }
        AstExprKind::Tuple(fields) => fields.iter().any(depends_on_hint),
        AstExprKind::List(items) => items.iter().all(depends_on_hint),
        AstExprKind::Map(entries) => entries.iter().all(|(_, value)| depends_on_hint(value)),
        AstExprKind::Block(inner) => block_depends_on_hint(inner),
        AstExprKind::Match(_, arms) => arms.iter().all(|arm| depends_on_hint(&arm.body)),
        AstExprKind::If(_, then, Some(otherwise)) => {
            block_depends_on_hint(then) && depends_on_hint(otherwise)
        }
        _ => false,
    }
}

/// Converts `expr` to its supertype `ty`.
pub fn widen_expr(expr: Expr, ty: &Type) -> Expr {
    let (ty, span) = (ty.clone(), expr.span);
    match expr.kind {
        _ if expr.ty == ty => expr,
        ExprKind::Constant(value) => make_constant(value, ty, span),
        _ => Expr::new(ExprKind::Apply(Operator::Widen, vec![expr]), ty, span),
    }
}

/// Returns a hint on how to convert `ast_expr` from the type `actual` to `expected`.
pub fn suggest_conversion(ast_expr: &ast::Expr, actual: &Type, expected: &Type) -> Option<String> {
    let (snippet, operand_snippet) = (format_snippet(ast_expr), format_operand_snippet(ast_expr));
    let is_literal = matches!(ast_expr.kind, AstExprKind::Int(_) | AstExprKind::Float(_));
    Some(match (actual, expected.strip_optional()) {
        (Type::Optional(inner), _)
            if types::is_assignable(inner, expected) && **inner != Type::Unknown =>
        {
            format!(
                "the value may be `none`: write `{operand_snippet}.unwrap()`, or give a fallback with `{operand_snippet} ?? …`"
            )
        }
        (Type::Int, Type::Float) => format!("convert it: `float({snippet})`"),
        (Type::Float, Type::Int) => format!("convert it: `int({snippet})`"),
        (Type::Int | Type::Float, Type::Duration) if is_literal => {
            format!("give it a unit: `{snippet}ms` or `{snippet}s`")
        }
        (Type::Int | Type::Float, Type::Duration) => {
            format!("give it a unit: `{operand_snippet} * 1ms`")
        }
        (Type::Int, Type::Bool) => format!("compare it: `{operand_snippet} != 0`"),
        (_, Type::String) if actual.is_scalar() => format!("convert it: `string({snippet})`"),
        _ if actual.is_unit() && matches!(ast_expr.kind, AstExprKind::If(..)) => {
            "an `if` gives a value only if it has an `else`".to_owned()
        }
        _ if matches!(ast_expr.kind, AstExprKind::None) => {
            format!("only an optional type, such as `{expected}?`, has `none`")
        }
        _ => return None,
    })
}

/// Returns the innermost tail expression if `expr` is a block, and otherwise `expr`.
fn strip_blocks(mut expr: &ast::Expr) -> &ast::Expr {
    while let AstExprKind::Block(block) = &expr.kind
        && let Some(last) = find_tail_expr(block)
    {
        expr = last;
    }
    expr
}

impl Checker {
    pub fn with_context<T>(
        &mut self,
        kind: ContextKind,
        check: impl FnOnce(&mut Checker) -> T,
    ) -> T {
        let outer_kind = std::mem::replace(&mut self.context.kind, kind);
        let result = check(self);
        self.context.kind = outer_kind;
        result
    }

    /// Reports `error` and returns an error expression at its span.
    pub fn report_expr_error(&mut self, error: Diagnostic) -> Expr {
        let span = error.span().unwrap_or(Span::DUMMY);
        self.report(error);
        make_error_expr(span)
    }

    pub fn check_condition(&mut self, ast_expr: &ast::Expr) -> Expr {
        self.check_typed_expr(ast_expr, &Type::Bool, Span::DUMMY)
    }

    /// Checks an expression that must have the type `ty`. `origin_span` is the source of that
    /// requirement, or [`Span::DUMMY`].
    pub fn check_typed_expr(&mut self, ast_expr: &ast::Expr, ty: &Type, origin_span: Span) -> Expr {
        let expr = self.check_expr(ast_expr, ty);
        self.coerce_expr(expr, Some(ast_expr), ty, origin_span)
    }

    /// Checks the value of a declaration. The result has the annotated type `ty`, if there is one,
    /// even after an error.
    pub fn check_initializer(
        &mut self,
        name: &str,
        ty: Option<&ast::Type>,
        value: &ast::Expr,
    ) -> Expr {
        if let Some(ast_type) = ty {
            let ty = self.resolve_type(ast_type);
            let expr = self.check_typed_expr(value, &ty, ast_type.span);
            return if is_error_expr(&expr) {
                Expr::new(ExprKind::Block(vec![expr]), ty, value.span)
            } else {
                expr
            };
        }
        let expr = self.check_expr(value, &Type::Unknown);
        let is_record = |ty: &Type| matches!(ty, Type::Record(_));
        let has_unknown_part = types::contains_type(&expr.ty, |ty| *ty == Type::Unknown);
        if is_error_expr(&expr)
            || !has_unknown_part
            || types::contains_type(&expr.ty, is_record) && self.diagnostics.has_errors()
        {
            return expr;
        }
        let example = expr.ty.to_string().replace('_', "int");
        self.report_expr_error(
            Diagnostic::error(format!("the type of `{name}` is not known"))
                .label(value.span, format!("this could be any `{}`", expr.ty))
                .hint(format!("write it, as in `{name}: {example} = {}`", format_snippet(value))),
        )
    }

    /// Widens `expr` to `ty`, or reports a type mismatch and returns an error expression.
    pub fn coerce_expr(
        &mut self,
        expr: Expr,
        ast_expr: Option<&ast::Expr>,
        ty: &Type,
        origin_span: Span,
    ) -> Expr {
        if is_error_expr(&expr) || *ty == Type::Unknown {
            return make_error_expr(expr.span);
        }
        if types::is_assignable(&expr.ty, ty) {
            return widen_expr(expr, ty);
        }
        let ast_expr = ast_expr.map(strip_blocks);
        let span = ast_expr.map_or(expr.span, |ast_expr| ast_expr.span);
        let mut error =
            Diagnostic::error(format!("expected `{ty}`, found {}", describe_type(&expr.ty)))
                .label(span, format!("this is {}", describe_type(&expr.ty)));
        if origin_span != Span::DUMMY {
            error = error.label(origin_span, format!("this requires `{ty}`"));
        }
        error
            .hints
            .extend(ast_expr.and_then(|ast_expr| suggest_conversion(ast_expr, &expr.ty, ty)));
        self.report_expr_error(error)
    }

    /// Checks expressions that must have a common type, and returns them with that type, which is
    /// [`Type::Unknown`] after an error. `check` receives the index and type hint of each.
    /// `description` names them: "the items of a list".
    pub fn unify_types(
        &mut self,
        description: &str,
        ast_exprs: &[&ast::Expr],
        hint: &Type,
        mut check: impl FnMut(&mut Checker, usize, &Type) -> Expr,
    ) -> (Vec<Expr>, Type) {
        let mut order: Vec<usize> = (0..ast_exprs.len()).collect();
        order.sort_by_cached_key(|&index| self.needs_type_hint(ast_exprs[index]));
        let mut exprs = vec![make_error_expr(Span::DUMMY); ast_exprs.len()];
        let (mut ty, mut type_source_index, mut is_error_free) = (Type::Unknown, 0, true);
        for index in order {
            let item_hint = types::join(&ty, hint).unwrap_or_else(|| ty.clone());
            exprs[index] = check(self, index, &item_hint);
            is_error_free &= !is_error_expr(&exprs[index]);
            match types::join(&ty, &exprs[index].ty) {
                Some(joined) if joined == ty => {}
                Some(joined) => (ty, type_source_index) = (joined, index),
                None if std::mem::take(&mut is_error_free) => {
                    let sides =
                        [(ast_exprs[index], &exprs[index].ty), (ast_exprs[type_source_index], &ty)];
                    self.report(build_type_mismatch(description, sides));
                }
                None => {}
            }
        }
        if is_error_free {
            (exprs.into_iter().map(|expr| widen_expr(expr, &ty)).collect(), ty)
        } else {
            (exprs, Type::Unknown)
        }
    }

    /// Calls [`Checker::unify_types`] with [`Checker::check_expr`] for each expression.
    pub fn check_same_type(
        &mut self,
        description: &str,
        ast_exprs: &[&ast::Expr],
        hint: &Type,
    ) -> (Vec<Expr>, Type) {
        self.unify_types(description, ast_exprs, hint, |checker, index, hint| {
            checker.check_expr(ast_exprs[index], hint)
        })
    }

    pub fn check_expr(&mut self, ast_expr: &ast::Expr, hint: &Type) -> Expr {
        let mut expr = self.check_expr_kind(ast_expr, hint);
        expr.span = ast_expr.span;
        if is_error_expr(&expr)
            && !self.diagnostics.has_errors()
            && self.context.unresolved_dependencies.is_empty()
        {
            self.report(
                Diagnostic::error("the type of this value is not known")
                    .label(
                        ast_expr.span,
                        "the value comes from an empty collection, or from `none`",
                    )
                    .hint("put that in a `let` with a type"),
            );
        }
        expr
    }

    fn check_expr_kind(&mut self, ast_expr: &ast::Expr, hint: &Type) -> Expr {
        let span = ast_expr.span;
        match &ast_expr.kind {
            AstExprKind::Unary(operator, inner) => {
                self.check_unary_expr(*operator, inner, hint, span)
            }
            AstExprKind::Binary(operator, left, right) => {
                self.check_binary_expr(*operator, left, right, hint)
            }
            AstExprKind::Call(name, arguments) => {
                self.check_function_call(name, arguments, hint, span)
            }
            AstExprKind::Method(receiver, name, rest) => {
                self.check_method_call(receiver, name, rest, hint, span)
            }
            AstExprKind::Field(base, name) => self.check_field_access(base, name),
            AstExprKind::Index(base, index) => self.check_index_or_slice(base, index, span),
            AstExprKind::Tuple(fields) => self.check_tuple_literal(fields, hint, span),
            AstExprKind::List(items) => self.check_list_literal(items, hint, span),
            AstExprKind::Map(entries) => self.check_map_literal(entries, hint, span),
            AstExprKind::Record(name, fields) => self.check_record_literal(name, fields, span),
            AstExprKind::If(..) => self.check_if_expr(ast_expr, hint),
            AstExprKind::Match(scrutinee, arms) => {
                self.check_match_expr(scrutinee, arms, hint, span)
            }
            AstExprKind::Block(block) => self.check_block(block, hint),
            _ => self.check_leaf_expr(ast_expr, hint),
        }
    }

    fn check_leaf_expr(&mut self, ast_expr: &ast::Expr, hint: &Type) -> Expr {
        let span = ast_expr.span;
        let (value, ty) = match &ast_expr.kind {
            AstExprKind::Int(digits) => {
                return self.check_integer_literal(i128::from(*digits), hint, span);
            }
            AstExprKind::Bool(boolean) => (Value::Bool(*boolean), Type::Bool),
            AstExprKind::Float(number) | AstExprKind::Percent(number) => {
                (Value::Float(*number), Type::Float)
            }
            AstExprKind::Duration(micros) => (Value::Duration(*micros), Type::Duration),
            AstExprKind::String(text) => (Value::string(text.as_str()), Type::String),
            AstExprKind::None => (Value::None, types::make_optional(Type::Unknown)),
            AstExprKind::Name(text) => {
                let text = text.clone();
                return self.check_name_expr(&ast::Name { text, span }, hint);
            }
            AstExprKind::Variant(names) => return self.check_qualified_variant(&names.0, &names.1),
            AstExprKind::Range { .. } => {
                return self.report_expr_error(
                    Diagnostic::error("a range is not a value")
                        .label(
                            span,
                            "a range can only be an entire class, or occur in a `for`, slice or pattern",
                        )
                        .hint("to test a number, compare it with both bounds"),
                );
            }
            _ => return make_error_expr(span),
        };
        make_constant(value, ty, span)
    }

    pub fn check_integer_literal(&mut self, number: i128, hint: &Type, span: Span) -> Expr {
        match i64::try_from(number) {
            _ if *hint.strip_optional() == Type::Float => {
                make_constant(Value::Float(number as f64), Type::Float, span)
            }
            Ok(number) => make_constant(Value::Int(number), Type::Int, span),
            Err(_) => self.report_expr_error(
                Diagnostic::error("this number is too large for an `int`")
                    .label(span, "the value does not fit in 64 bits")
                    .hint(format!("write `{number}.0` for a `float`")),
            ),
        }
    }

    pub fn check_name_expr(&mut self, name: &ast::Name, hint: &Type) -> Expr {
        if let Some((value, definition)) = self.context.locals.resolve(&name.text) {
            self.index.record_reference(name.span, definition);
            return value;
        }
        if let Some(id) = self.find_declaration(Namespace::Value, &name.text) {
            return match self.resolve_reference(id, name.span) {
                Resolution::Constant(value) => value,
                Resolution::Variable(variable) => self.check_variable_read(variable, name),
                _ => make_error_expr(name.span),
            };
        }
        if let Some(variant) = self.check_unqualified_variant(name, hint) {
            return variant;
        }
        if name.text == "now" {
            return match self.build_forbidden_read_error(name, "the clock") {
                Some(error) => self.report_expr_error(error),
                None => Expr::new(ExprKind::Now, Type::Duration, name.span),
            };
        }
        let variants = self.visible_scopes().flat_map(|scope| scope.variants.keys());
        let known_names = self
            .context
            .locals
            .names()
            .chain(self.visible_names(Namespace::Value))
            .chain(variants.map(|variant| variant.as_str()))
            .chain(["now", "true", "false", "none"]);
        let mut error = self.diagnostics.build_unknown_name_error("name", name, known_names);
        if self.find_declaration(Namespace::Function, &name.text).is_some() {
            error = error.hint(format!("to call the function, write `{}(…)`", name.text));
        }
        let error = self.add_scope_hint(error, Namespace::Value, &name.text);
        self.diagnostics.report_unknown(&name.text, error);
        make_error_expr(name.span)
    }

    fn check_variable_read(&mut self, variable: VariableId, name: &ast::Name) -> Expr {
        self.symbols.variable_usage[variable.index()].read_count += 1;
        let declaration = &self.symbols.declared_ir[variable];
        match self.build_forbidden_read_error(name, describe_role(declaration.role)) {
            Some(error) => self.report_expr_error(error.label(declaration.span, "declared here")),
            None => Expr::new(ExprKind::Variable(variable), declaration.ty.clone(), name.span),
        }
    }

    /// Returns an error if the current context may not read variables or the clock.
    fn build_forbidden_read_error(&self, name: &ast::Name, kind_name: &str) -> Option<Diagnostic> {
        let text = &name.text;
        let (reader, hint) = match self.context.kind {
            ContextKind::Function => ("a function", format!("pass `{text}` as a parameter")),
            ContextKind::Constant(description) => {
                (description, "only literals, constants and functions are allowed here".into())
            }
            ContextKind::Query | ContextKind::Setup | ContextKind::Action => return None,
        };
        Some(
            Diagnostic::error(format!("{reader} cannot use {kind_name} `{text}`"))
                .label(name.span, "this changes during a test")
                .hint(hint),
        )
    }

    fn check_qualified_variant(&mut self, enum_name: &ast::Name, variant: &ast::Name) -> Expr {
        match self.resolve_declared_type(enum_name) {
            Some(ty @ Type::Enum(_)) => match self.resolve_member(&ty, "variant", variant) {
                Some(variant_index) => {
                    make_constant(Value::Variant(variant_index as u32), ty, variant.span)
                }
                None => make_error_expr(variant.span),
            },
            Some(ty) => self.report_expr_error(
                Diagnostic::error(format!("`{ty}` is a record, not an enum"))
                    .label(enum_name.span, "a record has no variants")
                    .hint(format!("build one with `{ty} {{ … }}`")),
            ),
            None => make_error_expr(variant.span),
        }
    }

    /// Returns `true` if `expr` [`depends_on_hint`] or may be an unqualified variant.
    pub fn needs_type_hint(&self, expr: &ast::Expr) -> bool {
        depends_on_hint(expr)
            || matches!(&expr.kind, AstExprKind::Name(name)
            if self.visible_scopes().any(|scope| scope.variants.contains_key(name)))
    }

    /// Resolves a variant that is named without its enum. Returns `None` if no enum has it.
    fn check_unqualified_variant(&mut self, name: &ast::Name, hint: &Type) -> Option<Expr> {
        let mut ty = hint.strip_optional().clone();
        if !matches!(ty, Type::Enum(_)) || self.find_member(&ty, name).is_none() {
            let enums = self.visible_scopes().find_map(|scope| scope.variants.get(&name.text))?;
            let &[enum_id] = enums.as_slice() else {
                let format_variant = |&id: &usize| {
                    format!("{}::{}", self.symbols.declarations[id].name.text, name.text)
                };
                let error =
                    Diagnostic::error(format!("several enums have a variant `{}`", name.text))
                        .label(name.span, "this name is ambiguous")
                        .hint(format!(
                            "write {}",
                            text::format_name_list(enums.iter().map(format_variant), "or")
                        ));
                return Some(self.report_expr_error(error));
            };
            self.symbols.declarations[enum_id].is_used = true;
            if let Resolution::Type(enum_type) = &self.symbols.declarations[enum_id].resolution {
                ty = enum_type.clone();
            }
        }
        let variant_index = self.find_member(&ty, name)?;
        Some(make_constant(Value::Variant(variant_index as u32), ty, name.span))
    }
}

/// Builds the expression `optional != none`.
pub fn make_is_some_expr(optional: Expr) -> Expr {
    let (none, span) =
        (make_constant(Value::None, optional.ty.clone(), optional.span), optional.span);
    apply_operator(Operator::NotEqual, vec![optional, none], Type::Bool, span)
}

/// Formats `ty` in backticks, or describes it in words if it has no source syntax.
pub fn describe_type(ty: &Type) -> String {
    match ty {
        _ if ty.is_unit() => "no value".to_owned(),
        Type::Optional(inner) if **inner == Type::Unknown => "`none`".to_owned(),
        _ => format!("`{ty}`"),
    }
}

/// Builds the error for two expressions that must have the same type.
pub fn build_type_mismatch(description: &str, sides: [(&ast::Expr, &Type); 2]) -> Diagnostic {
    let mut sides = sides.map(|(ast_expr, ty)| (strip_blocks(ast_expr), ty));
    sides.sort_by_key(|(ast_expr, _)| ast_expr.span);
    let [(first, first_type), (second, second_type)] = sides;
    let (first_description, second_description) =
        (describe_type(first_type), describe_type(second_type));
    let mut error = Diagnostic::error(format!(
        "{description} have different types: {first_description} and {second_description}"
    ))
    .label(second.span, format!("this is {second_description}"))
    .label(first.span, format!("this is {first_description}"));
    // Prefer converting the `int`, which does not truncate.
    let (first_conversion, second_conversion) = (
        suggest_conversion(first, first_type, second_type),
        suggest_conversion(second, second_type, first_type),
    );
    error.hints.extend(match (first_type, second_type) {
        (Type::Int, Type::Float) => first_conversion,
        _ => second_conversion.or(first_conversion),
    });
    error
}
