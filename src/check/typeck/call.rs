//! Type-checks calls of functions and methods, with overload resolution for the built-ins.

use super::builtin::{
    self, Builtin, BuiltinLowering, DISTRIBUTION_NAMES, ReceiverKind, SignatureType,
};
use super::collection::{make_int_constant, make_len_expr, suggest_unwrapping};
use super::expr::{
    describe_type, is_error_expr, make_error_expr, make_is_some_expr, suggest_conversion,
};
use super::ir_builder::apply_operator;
use super::types;
use crate::check::Checker;
use crate::check::resolve::scope::{Namespace, Resolution};
use crate::diagnostic::Diagnostic;
use crate::ir::{Expr, ExprKind, Operator, Type};
use crate::source::Span;
use crate::syntax::ast;
use crate::text::pluralize;

/// A function or method call, with a method's receiver as its first argument.
struct Call<'a> {
    name: &'a ast::Name,
    arguments: Vec<&'a ast::Expr>,
    /// 1 for a method call, and 0 for a function call.
    receiver_count: usize,
    span: Span,
}

impl Call<'_> {
    fn build_arity_error(&self, expected_count: usize) -> Diagnostic {
        let expected = pluralize(expected_count.saturating_sub(self.receiver_count), "argument");
        let argument_count = self.arguments.len() - self.receiver_count;
        Diagnostic::error(format!("`{}` takes {expected}", self.name.text))
            .label(self.span, format!("this call passes {argument_count}"))
    }
}

impl Checker {
    /// Checks `name(…)`. A declared function shadows a built-in one.
    pub fn check_function_call(
        &mut self,
        name: &ast::Name,
        arguments: &[ast::Expr],
        hint: &Type,
        span: Span,
    ) -> Expr {
        let call = Call { name, arguments: arguments.iter().collect(), receiver_count: 0, span };
        match self.find_declaration(Namespace::Function, &name.text) {
            Some(id) => self.check_declared_call(id, &call),
            None => self.check_builtin_call(&call, hint),
        }
    }

    /// Checks `receiver.name(…)`. A built-in function shadows a declared one.
    pub fn check_method_call(
        &mut self,
        receiver: &ast::Expr,
        name: &ast::Name,
        other_arguments: &[ast::Expr],
        hint: &Type,
        span: Span,
    ) -> Expr {
        let call = Call {
            name,
            arguments: std::iter::once(receiver).chain(other_arguments).collect(),
            receiver_count: 1,
            span,
        };
        match self.find_declaration(Namespace::Function, &name.text) {
            Some(id) if !builtin::is_builtin(&name.text) => self.check_declared_call(id, &call),
            _ => self.check_builtin_call(&call, hint),
        }
    }

    fn check_declared_call(&mut self, id: usize, call: &Call) -> Expr {
        let Resolution::Function(function) = self.resolve_reference(id, call.name.span) else {
            return self.check_subexprs_after_error(call.arguments.iter().copied(), call.span);
        };
        let (signature, declaration) =
            (&self.symbols.signatures[function.index()], &self.symbols.declared_ir[function]);
        if signature.parameters.len() != call.arguments.len() {
            let error = call.build_arity_error(signature.parameters.len());
            self.report(error.label(declaration.span, format!("declared as `{}`", signature.text)));
            return self.check_subexprs_after_error(call.arguments.iter().copied(), call.span);
        }
        let result_type = declaration.body.ty.clone();
        let check_argument = |(index, argument): (usize, &&ast::Expr)| {
            let ty = self.symbols.declared_ir[self.symbols.declared_ir[function].parameters[index]]
                .clone();
            self.check_typed_expr(
                argument,
                &ty,
                self.symbols.signatures[function.index()].parameters[index].span,
            )
        };
        let arguments = call.arguments.iter().enumerate().map(check_argument).collect();
        Expr::new(ExprKind::Call(function, arguments), result_type, call.span)
    }

    fn check_builtin_call(&mut self, call: &Call, hint: &Type) -> Expr {
        let overloads = builtin::find_overloads(&call.name.text);
        let Some(first_overload) = overloads.clone().next() else {
            self.report_unknown_function(call.name);
            return self.check_subexprs_after_error(call.arguments.iter().copied(), call.span);
        };
        let argument_count = call.arguments.len();
        let candidates = overloads.filter(|overload| {
            overload.parameters.len() + 1 == argument_count
                || overload.receiver == ReceiverKind::Ordered && argument_count > 2
        });
        let candidates: Vec<&Builtin> = candidates.collect();
        let Some(first_candidate) = candidates.first() else {
            self.report(call.build_arity_error(first_overload.parameters.len() + 1));
            return self.check_subexprs_after_error(call.arguments.iter().copied(), call.span);
        };
        let hint = match (first_candidate.receiver, first_candidate.result) {
            (ReceiverKind::Float, _) => &Type::Float,
            (_, SignatureType::Same) => hint.strip_optional(),
            _ => &Type::Unknown,
        };
        let unified_count = if first_candidate.parameters.contains(&SignatureType::Unified) {
            argument_count
        } else {
            1
        };
        let (unified_arguments, other_arguments) = call.arguments.split_at(unified_count);
        let description = format!("the arguments of `{}`", call.name.text);
        let (mut operands, ty) = self.check_same_type(&description, unified_arguments, hint);
        let Some(overload) = candidates.iter().find(|overload| overload.receiver.accepts(&ty))
        else {
            if ty != Type::Unknown {
                self.report(build_receiver_type_error(call, &candidates, &ty));
            }
            return self.check_subexprs_after_error(other_arguments.iter().copied(), call.span);
        };
        if let BuiltinLowering::UnwrapOr = overload.lowering {
            return self.check_or_else(
                operands.remove(0),
                unified_arguments[0],
                other_arguments[0],
            );
        }
        for (argument, parameter) in other_arguments.iter().zip(overload.parameters) {
            operands.push(self.check_typed_expr(
                argument,
                &parameter.instantiate(&ty),
                unified_arguments[0].span,
            ));
        }
        if operands.iter().any(is_error_expr) {
            make_error_expr(call.span)
        } else {
            self.lower_builtin_call(overload, operands, call)
        }
    }

    fn lower_builtin_call(
        &mut self,
        overload: &Builtin,
        mut operands: Vec<Expr>,
        call: &Call,
    ) -> Expr {
        let (span, result_type) = (call.span, overload.result.instantiate(&operands[0].ty));
        match overload.lowering {
            BuiltinLowering::Apply(Operator::ToInt | Operator::ToFloat | Operator::ToString)
                if operands[0].ty == result_type =>
            {
                operands.remove(0)
            }
            BuiltinLowering::Apply(operator @ (Operator::Min | Operator::Max))
                if operands.len() > 2 =>
            {
                let list = apply_operator(
                    Operator::MakeList,
                    operands,
                    types::make_list(result_type.clone()),
                    span,
                );
                apply_operator(operator, vec![list], result_type, span)
            }
            BuiltinLowering::Apply(operator) => {
                apply_operator(operator, operands, result_type, span)
            }
            BuiltinLowering::IsEmpty => {
                let comparison_operands =
                    vec![make_len_expr(operands.remove(0)), make_int_constant(0, span)];
                apply_operator(Operator::Equal, comparison_operands, result_type, span)
            }
            BuiltinLowering::IsSome => make_is_some_expr(operands.remove(0)),
            BuiltinLowering::IsNone => apply_operator(
                Operator::Not,
                vec![make_is_some_expr(operands.remove(0))],
                result_type,
                span,
            ),
            BuiltinLowering::Mutate(mutation) => {
                let Some(place) = self.convert_to_place(operands.remove(0), call.arguments[0])
                else {
                    return make_error_expr(span);
                };
                if !result_type.is_unit() {
                    self.record_variable_read(&place);
                }
                Expr::new(ExprKind::Mutate(place.into(), mutation, operands), result_type, span)
            }
            BuiltinLowering::UnwrapOr => make_error_expr(span),
        }
    }

    fn report_unknown_function(&mut self, name: &ast::Name) {
        let text = name.text.as_str();
        if DISTRIBUTION_NAMES.contains(&text) {
            return self.report(
                Diagnostic::error(format!("`{text}` is a distribution, not a function"))
                    .label(name.span, "this must be an entire class, or follow `after`")
                    .hint(format!("draw it as an input: `input x: … {{ {text}(…) }}`")),
            );
        }
        let known_names = self
            .visible_names(Namespace::Function)
            .chain(builtin::iter_builtin_names().map(|name| -> &str { name }))
            .chain(DISTRIBUTION_NAMES);
        let mut error = self.diagnostics.build_unknown_name_error("function", name, known_names);
        let specific_hint = match text {
            "length" | "size" => Some("did you mean `len`?"),
            "append" | "add" => Some("did you mean `push`?"),
            "has" | "includes" => Some("did you mean `contains`?"),
            "Some" | "some" => Some("a value converts to an optional implicitly"),
            "random" | "rand" | "uniform" => Some("draw an input: `input x: int { 0..10 }`"),
            _ => None,
        };
        if let Some(hint) = specific_hint {
            error.hints = vec![hint.to_owned()];
        }
        let error = self.add_scope_hint(error, Namespace::Function, text);
        self.diagnostics.report_unknown(text, error);
    }
}

fn build_receiver_type_error(call: &Call, overloads: &[&Builtin], ty: &Type) -> Diagnostic {
    let (name, ast_receiver) = (&call.name.text, call.arguments[0]);
    let expected: Vec<&str> =
        overloads.iter().map(|overload| overload.receiver.describe()).collect();
    let mut error = Diagnostic::error(format!("`{name}` cannot be used on {}", describe_type(ty)))
        .label(ast_receiver.span, format!("this is {}", describe_type(ty)))
        .label(call.name.span, format!("this takes {}", expected.join(", or ")));
    error.hints.extend(match overloads[0].receiver {
        ReceiverKind::Float => suggest_conversion(ast_receiver, ty, &Type::Float),
        _ => suggest_unwrapping(ast_receiver, ty),
    });
    error
}
