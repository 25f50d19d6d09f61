//! Type-checks tuple, record, list and map literals, field access, indexing and slicing.

use super::expr::{describe_type, is_error_expr, make_error_expr, suggest_conversion};
use super::ir_builder::{apply_operator, make_constant, make_sequence};
use super::{builtin, types};
use crate::check::Checker;
use crate::check::diagnostics;
use crate::check::diagnostics::format_operand_snippet;
use crate::diagnostic::Diagnostic;
use crate::ir::{Expr, ExprKind, Operator, Type, Value};
use crate::source::Span;
use crate::syntax::ast;
use crate::text;
use rustc_hash::FxHashMap;

/// Builds an access to a field of a record or tuple, and folds it where possible.
pub fn make_field_access(base: Expr, field_index: usize) -> Expr {
    let (ty, span) = (base.ty.field_type(field_index).clone(), base.span);
    // Reading one variable of a collaboration object must not read its other variables.
    if let ExprKind::Apply(Operator::MakeTuple, fields) = &base.kind
        && fields.iter().all(|field| matches!(field.kind, ExprKind::Variable(_)))
        && let Some(field) = fields.get(field_index)
    {
        return Expr::new(field.kind.clone(), ty, span);
    }
    match base.as_constant().and_then(|value| value.items().get(field_index)) {
        Some(value) => make_constant(value.clone(), ty, span),
        None => Expr::new(ExprKind::Field(Box::new(base), field_index), ty, span),
    }
}

pub fn make_int_constant(number: i64, span: Span) -> Expr {
    make_constant(Value::Int(number), Type::Int, span)
}

pub fn make_len_expr(collection: Expr) -> Expr {
    let span = collection.span;
    apply_operator(Operator::Len, vec![collection], Type::Int, span)
}

impl Checker {
    pub fn check_tuple_literal(
        &mut self,
        ast_fields: &[ast::Expr],
        hint: &Type,
        span: Span,
    ) -> Expr {
        let fields: Vec<Expr> = ast_fields
            .iter()
            .enumerate()
            .map(|(index, field)| self.check_expr(field, hint.field_type(index)))
            .collect();
        let ty = Type::Tuple(fields.iter().map(|field| field.ty.clone()).collect());
        if fields.iter().any(is_error_expr) {
            make_error_expr(span)
        } else {
            self.make_collection(Operator::MakeTuple, fields, ty, span)
        }
    }

    pub fn check_list_literal(&mut self, ast_items: &[ast::Expr], hint: &Type, span: Span) -> Expr {
        let ast_items: Vec<&ast::Expr> = ast_items.iter().collect();
        match self.check_same_type("the items of a list", &ast_items, hint.key_and_item_types().1) {
            (items, Type::Unknown) if !items.is_empty() => make_error_expr(span),
            (items, ty) => {
                self.make_collection(Operator::MakeList, items, types::make_list(ty), span)
            }
        }
    }

    pub fn check_map_literal(
        &mut self,
        ast_entries: &[(ast::Expr, ast::Expr)],
        hint: &Type,
        span: Span,
    ) -> Expr {
        let (keys, values): (Vec<_>, Vec<_>) =
            ast_entries.iter().map(|(key, value)| (key, value)).unzip();
        let (keys, key_type) =
            self.check_same_type("the keys of a map", &keys, hint.key_and_item_types().0);
        let (values, value_type) =
            self.check_same_type("the values of a map", &values, hint.key_and_item_types().1);
        if let Some(first_key) = keys.first()
            && (key_type == Type::Unknown
                || value_type == Type::Unknown
                || !self.check_map_key_type(&key_type, first_key.span))
        {
            return make_error_expr(span);
        }
        let mut seen = FxHashMap::default();
        for key in &keys {
            if let Some(first_span) =
                key.as_constant().and_then(|value| seen.insert(value, key.span))
            {
                self.report(diagnostics::build_repeated_entry_error(
                    "this key", key.span, first_span,
                ));
            }
        }
        let entries = keys.into_iter().zip(values).flat_map(<[Expr; 2]>::from);
        self.make_collection(
            Operator::MakeMap,
            entries.collect(),
            types::make_map(key_type, value_type),
            span,
        )
    }

    fn make_collection(
        &mut self,
        operator: Operator,
        operands: Vec<Expr>,
        ty: Type,
        span: Span,
    ) -> Expr {
        if self.check_type_size_limit(&ty, span) {
            apply_operator(operator, operands, ty, span)
        } else {
            make_error_expr(span)
        }
    }

    pub fn check_record_literal(
        &mut self,
        name: &ast::Name,
        ast_fields: &[(ast::Name, ast::Expr)],
        span: Span,
    ) -> Expr {
        let record = match self.resolve_declared_type(name) {
            Some(Type::Record(record)) => record,
            Some(ty) => {
                return self.report_expr_error(
                    Diagnostic::error(format!("`{ty}` is an enum, not a record"))
                        .label(name.span, "it has no fields")
                        .hint(format!("name a variant: `{ty}::…`")),
                );
            }
            None => {
                return self
                    .check_subexprs_after_error(ast_fields.iter().map(|(_, value)| value), span);
            }
        };
        let ty = Type::Record(record.clone());
        self.check_unique_names("field", ast_fields.iter().map(|(name, _)| name));
        let mut fields: Vec<Option<Expr>> = vec![None; record.fields.len()];
        let mut has_unknown_field = false;
        for (field, value) in ast_fields {
            let Some(index) = self.resolve_member(&ty, "field", field) else {
                has_unknown_field = true;
                self.check_subexprs_after_error([value], span);
                continue;
            };
            let origin_span = self.members_of(&ty).map_or(Span::DUMMY, |members| members[index]);
            fields[index] = Some(self.check_typed_expr(value, ty.field_type(index), origin_span));
        }
        let missing = record.fields.iter().zip(&fields).filter(|(_, value)| value.is_none());
        let missing = text::format_name_list(missing.map(|((name, _), _)| name), "and");
        match fields.into_iter().collect() {
            Some(fields) => apply_operator(Operator::MakeTuple, fields, ty, span),
            None if has_unknown_field => make_error_expr(span),
            None => self.report_expr_error(
                Diagnostic::error(format!("this `{ty}` lacks {missing}"))
                    .label(span, "every field needs a value"),
            ),
        }
    }

    /// Checks the subexpressions of an invalid expression, and returns an error expression.
    pub fn check_subexprs_after_error<'a>(
        &mut self,
        subexprs: impl IntoIterator<Item = &'a ast::Expr>,
        span: Span,
    ) -> Expr {
        for subexpr in subexprs {
            self.check_expr(subexpr, &Type::Unknown);
        }
        make_error_expr(span)
    }

    pub fn check_field_access(&mut self, ast_base: &ast::Expr, name: &ast::Name) -> Expr {
        if let ast::ExprKind::Name(text) = &ast_base.kind
            && self.is_type_only_name(text)
        {
            return self.report_expr_error(
                Diagnostic::error(format!("`{text}` is a type, not a value"))
                    .label(ast_base.span, "it has no fields")
                    .hint(format!("a variant is written `{text}::{}`", name.text)),
            );
        }
        if let ast::ExprKind::Name(text) = &ast_base.kind
            && let Some(error) = self.build_private_access_error(text, ast_base.span, name)
        {
            self.diagnostics.report_unknown(text, error);
            return make_error_expr(ast_base.span);
        }
        let base = self.check_expr(ast_base, &Type::Unknown);
        let field_index = match &base.ty {
            Type::Unknown => None,
            Type::Record(_) => self.resolve_member(&base.ty, "field", name),
            Type::Tuple(fields)
                if name.text.parse().is_ok_and(|index: usize| index < fields.len()) =>
            {
                name.text.parse().ok()
            }
            ty => {
                let mut error = Diagnostic::error(format!(
                    "{} has no field `{}`",
                    describe_type(ty),
                    name.text
                ))
                .label(name.span, "unknown field")
                .label(ast_base.span, format!("this is {}", describe_type(ty)));
                error.hints.extend(if builtin::is_builtin(&name.text) {
                    Some(format!("call it: `{}.{}()`", format_operand_snippet(ast_base), name.text))
                } else {
                    suggest_unwrapping(ast_base, ty)
                });
                return self.report_expr_error(error);
            }
        };
        field_index
            .map_or(make_error_expr(name.span), |field_index| make_field_access(base, field_index))
    }

    pub fn check_index_or_slice(
        &mut self,
        ast_base: &ast::Expr,
        index: &ast::Expr,
        span: Span,
    ) -> Expr {
        let base = self.check_expr(ast_base, &Type::Unknown);
        let is_slice = matches!(index.kind, ast::ExprKind::Range { .. });
        match base.ty {
            Type::Unknown | Type::List(_) | Type::String if is_slice => {
                self.check_slice(base, index, span)
            }
            Type::Unknown => self.check_subexprs_after_error([index], span),
            Type::List(_) | Type::String | Type::Map(_) if !is_slice => {
                let (key, ty) = base.ty.key_and_item_types();
                let (index, ty) = (self.check_typed_expr(index, key, ast_base.span), ty.clone());
                apply_operator(Operator::Index, vec![base, index], ty, span)
            }
            ref ty => {
                let verb = if is_slice { "sliced" } else { "indexed" };
                let mut error =
                    Diagnostic::error(format!("{} cannot be {verb}", describe_type(ty)))
                        .label(ast_base.span, format!("this is {}", describe_type(ty)));
                error.hints.extend(match ty {
                    Type::Tuple(_) if !is_slice => {
                        let (base, field) =
                            (format_operand_snippet(ast_base), diagnostics::format_snippet(index));
                        Some(format!("a tuple's field is written `{base}.{field}`"))
                    }
                    _ => suggest_unwrapping(ast_base, ty),
                });
                self.report_expr_error(error)
            }
        }
    }

    fn check_slice(&mut self, mut base: Expr, range: &ast::Expr, span: Span) -> Expr {
        let ast::ExprKind::Range { start, end, inclusive } = &range.kind else {
            return make_error_expr(span);
        };
        let mut check_bound =
            |bound: &ast::Expr| self.check_typed_expr(bound, &Type::Int, Span::DUMMY);
        let start = start.as_deref().map_or(make_int_constant(0, range.span), &mut check_bound);
        let mut statements = Vec::new();
        let end = match end.as_deref().map(check_bound) {
            Some(end) if *inclusive => apply_operator(
                Operator::Add,
                vec![end, make_int_constant(1, span)],
                Type::Int,
                range.span,
            ),
            Some(end) => end,
            None => {
                if !matches!(base.kind, ExprKind::Variable(_) | ExprKind::Local(_)) {
                    base = self.spill_to_local(base, &mut statements);
                }
                make_len_expr(base.clone())
            }
        };
        let ty = base.ty.clone();
        make_sequence(statements, apply_operator(Operator::Slice, vec![base, start, end], ty, span))
    }

    /// Returns an error if `text.member`, such as `Checkout.total`, can only be an attempt to
    /// access a variable that is private to a model.
    fn build_private_access_error(
        &mut self,
        text: &str,
        span: Span,
        member: &ast::Name,
    ) -> Option<Diagnostic> {
        use crate::check::resolve::scope::Namespace;
        let is_private_access = text.starts_with(char::is_uppercase)
            && self.find_declaration(Namespace::Value, text).is_none()
            && self.context.locals.resolve(text).is_none()
            && self.symbols.declaring_models.contains_key(&(Namespace::Value, member.text.clone()));
        is_private_access.then(|| {
            let error = Diagnostic::error(format!("unknown name `{text}`"))
                .label(span, "a model or state has no fields");
            self.add_scope_hint(error, Namespace::Value, &member.text)
        })
    }

    fn is_type_only_name(&mut self, name: &str) -> bool {
        use crate::check::resolve::scope::Namespace;
        self.find_declaration(Namespace::Type, name).is_some()
            && self.find_declaration(Namespace::Value, name).is_none()
            && self.context.locals.resolve(name).is_none()
    }
}

/// Returns a hint on how to unwrap `ast_expr`, or `None` if `ty` is not optional.
pub fn suggest_unwrapping(ast_expr: &ast::Expr, ty: &Type) -> Option<String> {
    matches!(ty, Type::Optional(_))
        .then(|| suggest_conversion(ast_expr, ty, ty.strip_optional()))
        .flatten()
}
