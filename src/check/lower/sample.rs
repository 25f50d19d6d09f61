//! Lowers a sample, which specifies how one value is drawn: an input class, or an `after` delay.

use crate::check::Checker;
use crate::check::diagnostics::format_snippet;
use crate::check::resolve::scope::Namespace;
use crate::check::typeck::builtin::DISTRIBUTION_NAMES;
use crate::check::typeck::expr::{describe_type, is_error_expr, make_error_expr};
use crate::check::typeck::ir_builder::{apply_operator, make_constant};
use crate::check::typeck::types;
use crate::diagnostic::Diagnostic;
use crate::ir::{Expr, Interval, SampleSpec, Type, Value};
use crate::source::Span;
use crate::syntax::ast;

fn get_constant_number(expr: &Expr) -> Option<f64> {
    expr.as_constant()?.as_f64()
}

impl Checker {
    /// Lowers a sample of type `ty`. `origin_span` is the source of that type requirement.
    pub fn lower_sample(
        &mut self,
        ast_sample: &ast::Sample,
        ty: &Type,
        origin_span: Span,
    ) -> SampleSpec {
        let value = &ast_sample.value;
        let sample = match &value.kind {
            ast::ExprKind::Call(name, arguments)
                if DISTRIBUTION_NAMES.contains(&name.text.as_str())
                    && self.find_declaration(Namespace::Function, &name.text).is_none() =>
            {
                self.lower_named_distribution(name, arguments, ast_sample, ty, origin_span)
            }
            ast::ExprKind::Range { .. } => {
                self.lower_uniform_interval(value, ty, origin_span).map(SampleSpec::Uniform)
            }
            _ => Some(SampleSpec::Value(self.check_typed_expr(value, ty, origin_span))),
        };
        if let (Some(range), Some(sample)) = (&ast_sample.truncation, &sample)
            && !matches!(sample, SampleSpec::Normal { .. } | SampleSpec::Exponential { .. })
            && sample.expressions().all(|expr| !is_error_expr(expr))
        {
            self.report(
                Diagnostic::error("only `normal` and `exponential` can be truncated")
                    .label(range.span, "this does not apply")
                    .hint("remove `in` and the range"),
            );
        }
        sample.unwrap_or(SampleSpec::Value(make_error_expr(value.span)))
    }

    /// Lowers the delay before an event, and rejects a constant negative lower bound.
    pub fn lower_delay(&mut self, ast_sample: &ast::Sample) -> SampleSpec {
        let mut sample = self.lower_sample(ast_sample, &Type::Duration, Span::DUMMY);
        let lower_bound = match &mut sample {
            SampleSpec::Value(lower_bound) => Some(lower_bound),
            SampleSpec::Uniform(interval) => Some(&mut interval.low),
            // A delay cannot be negative, so a normal distribution is truncated at zero.
            SampleSpec::Normal { bounds, .. } => {
                let span = ast_sample.value.span;
                let truncation =
                    bounds.get_or_insert_with(|| make_full_interval(&Type::Duration, span));
                if truncation.low.as_constant() == Some(&Value::Duration(i64::MIN)) {
                    truncation.low = make_constant(Value::Duration(0), Type::Duration, span);
                }
                Some(&mut truncation.low)
            }
            SampleSpec::Exponential { .. } | SampleSpec::OneOf(_) => None,
        };
        if let Some(lower_bound) = lower_bound
            && let Some(value) = lower_bound.as_constant()
        {
            self.reject_negative(value, "a time", lower_bound.span);
        }
        sample
    }

    pub fn reject_negative(&mut self, value: &Value, description: &str, span: Span) {
        if value.as_f64().is_some_and(|number| number < 0.0) {
            self.report(
                Diagnostic::error(format!("{description} cannot be negative"))
                    .label(span, "this is below zero"),
            );
        }
    }

    fn lower_named_distribution(
        &mut self,
        name: &ast::Name,
        arguments: &[ast::Expr],
        ast_sample: &ast::Sample,
        ty: &Type,
        origin_span: Span,
    ) -> Option<SampleSpec> {
        let usage = match (name.text.as_str(), arguments) {
            ("one_of", [members]) => return self.lower_one_of(members, ty, origin_span),
            ("normal", [mean, deviation]) => {
                let (ty, bounds) =
                    self.check_continuous_domain(name, ast_sample, ty, origin_span)?;
                return Some(SampleSpec::Normal {
                    mean: self.check_distribution_parameter(mean, &ty, origin_span),
                    deviation: self.check_positive_parameter(
                        deviation,
                        &ty,
                        origin_span,
                        "a deviation",
                    ),
                    bounds,
                    ty,
                });
            }
            ("exponential", [mean]) => {
                let (ty, bounds) =
                    self.check_continuous_domain(name, ast_sample, ty, origin_span)?;
                if let Some(range) = &bounds
                    && get_constant_number(&range.high).is_some_and(|high| high < 0.0)
                {
                    self.report(
                        Diagnostic::error("`exponential` is never negative")
                            .label(range.high.span, "this bound excludes every value"),
                    );
                }
                let mean = self.check_positive_parameter(
                    mean,
                    &ty,
                    origin_span,
                    "the mean of `exponential`",
                );
                return Some(SampleSpec::Exponential { ty, mean, bounds });
            }
            ("one_of", _) => "one_of(collection)",
            ("normal", _) => "normal(mean, deviation)",
            _ => "exponential(mean)",
        };
        self.report(
            Diagnostic::error(format!("`{}` has the wrong number of arguments", name.text))
                .label(ast_sample.value.span, format!("this call passes {}", arguments.len()))
                .hint(format!("write `{usage}`")),
        );
        None
    }

    /// Returns the numeric type and the truncation interval of a normal or exponential
    /// distribution.
    fn check_continuous_domain(
        &mut self,
        name: &ast::Name,
        ast_sample: &ast::Sample,
        ty: &Type,
        origin_span: Span,
    ) -> Option<(Type, Option<Interval>)> {
        let ty = self.require_numeric_type(
            &format!("`{}`", name.text),
            ast_sample.value.span,
            ty,
            origin_span,
        )?;
        let Some(range) = &ast_sample.truncation else {
            return Some((ty, None));
        };
        let ast::ExprKind::Range { start, end, inclusive } = &range.kind else {
            self.report(
                Diagnostic::error("`in` needs a range")
                    .label(range.span, "this is not a range")
                    .hint("write it like `in 0..100`"),
            );
            return None;
        };
        let mut interval = make_full_interval(&ty, range.span);
        if let Some(start) = start {
            interval.low = self.check_typed_expr(start, &ty, origin_span);
        }
        if let Some(end) = end {
            (interval.high, interval.is_inclusive) =
                (self.check_typed_expr(end, &ty, origin_span), *inclusive);
        }
        self.reject_empty_interval(&interval, range);
        Some((ty, Some(interval)))
    }

    fn require_numeric_type(
        &mut self,
        description: &str,
        span: Span,
        ty: &Type,
        origin_span: Span,
    ) -> Option<Type> {
        if !ty.strip_optional().is_number() && *ty != Type::Unknown {
            self.report(
                Diagnostic::error(format!("{description} cannot give `{ty}`"))
                    .label(span, "this gives numbers or durations")
                    .label(origin_span, format!("this is `{ty}`"))
                    .hint("list the values, or write `one_of([…])`"),
            );
        }
        Some(ty.strip_optional().clone()).filter(Type::is_number)
    }

    fn check_distribution_parameter(
        &mut self,
        ast_expr: &ast::Expr,
        ty: &Type,
        origin_span: Span,
    ) -> Expr {
        let expected_type = if *ty == Type::Duration { ty } else { &Type::Float };
        let expr = self.check_expr(ast_expr, expected_type);
        match (ty, &expr.ty) {
            (Type::Int, Type::Int) => {
                apply_operator(crate::ir::Operator::ToFloat, vec![expr], Type::Float, ast_expr.span)
            }
            _ => self.coerce_expr(expr, Some(ast_expr), expected_type, origin_span),
        }
    }

    fn check_positive_parameter(
        &mut self,
        ast_expr: &ast::Expr,
        ty: &Type,
        origin_span: Span,
        description: &str,
    ) -> Expr {
        let expr = self.check_distribution_parameter(ast_expr, ty, origin_span);
        if get_constant_number(&expr).is_some_and(|number| number <= 0.0) {
            self.report(
                Diagnostic::error(format!("{description} must be above zero"))
                    .label(ast_expr.span, "this is zero or negative")
                    .hint("for a fixed value, write the value alone"),
            );
        }
        expr
    }

    fn lower_one_of(
        &mut self,
        ast_expr: &ast::Expr,
        ty: &Type,
        origin_span: Span,
    ) -> Option<SampleSpec> {
        let members = self.check_expr(ast_expr, &types::make_list(ty.clone()));
        let member_type = match &members.ty {
            Type::List(item) => Some(&**item),
            Type::Map(entry) => Some(&entry.0),
            Type::Unknown => return None,
            _ => None,
        };
        let size = crate::check::typeck::collection::make_len_expr(members.clone());
        if member_type.is_some() && size.as_constant() == Some(&Value::Int(0)) {
            self.report(
                Diagnostic::error("`one_of` has nothing to draw from")
                    .label(ast_expr.span, "this is always empty"),
            );
        } else if !member_type.is_some_and(|member_type| types::is_assignable(member_type, ty))
            && *ty != Type::Unknown
        {
            let mut error = Diagnostic::error(format!(
                "`one_of` needs a list of `{ty}`, or a map with such keys"
            ))
            .label(ast_expr.span, format!("this is {}", describe_type(&members.ty)));
            if origin_span != Span::DUMMY {
                error = error.label(origin_span, format!("this is `{ty}`"));
            }
            self.report(error);
        }
        Some(SampleSpec::OneOf(members))
    }

    fn lower_uniform_interval(
        &mut self,
        range: &ast::Expr,
        ty: &Type,
        origin_span: Span,
    ) -> Option<Interval> {
        let ty = self.require_numeric_type("an interval", range.span, ty, origin_span)?;
        let interval = self.lower_bounded_range(range, &ty, origin_span)?;
        self.reject_empty_interval(&interval, range);
        Some(interval)
    }

    /// Lowers a range, which must have both bounds.
    pub fn lower_bounded_range(
        &mut self,
        range: &ast::Expr,
        ty: &Type,
        origin_span: Span,
    ) -> Option<Interval> {
        let ast::ExprKind::Range { start: Some(start), end: Some(end), inclusive } = &range.kind
        else {
            self.report(
                Diagnostic::error("this range needs both bounds")
                    .label(range.span, "a bound is missing")
                    .hint("write `low..high`, or `low..=high` to include `high`"),
            );
            return None;
        };
        Some(Interval {
            low: self.check_typed_expr(start, ty, origin_span),
            high: self.check_typed_expr(end, ty, origin_span),
            is_inclusive: *inclusive,
        })
    }

    fn reject_empty_interval(&mut self, interval: &Interval, range: &ast::Expr) {
        let (low, high) = (&interval.low, &interval.high);
        let Some((low_value, high_value)) = low.as_constant().zip(high.as_constant()) else {
            return;
        };
        let ordering = low_value.compare(high_value);
        if is_error_expr(low)
            || is_error_expr(high)
            || ordering.is_lt()
            || ordering.is_eq() && interval.is_inclusive
        {
            return;
        }
        let (low_text, high_text) = (low_value.display(&low.ty), high_value.display(&high.ty));
        self.report(
            Diagnostic::error(format!("the interval `{}` is empty", format_snippet(range)))
                .label(range.span, "this interval contains no value")
                .hint(if ordering.is_eq() {
                    format!("`..` excludes its upper bound; write `{low_text}..={high_text}`")
                } else {
                    format!("put the lower bound first: `{high_text}..={low_text}`")
                }),
        );
    }
}

/// Returns the interval of all values of the numeric type `ty`.
fn make_full_interval(ty: &Type, span: Span) -> Interval {
    let (low, high) = match ty {
        Type::Float => (Value::Float(f64::MIN), Value::Float(f64::MAX)),
        Type::Duration => (Value::Duration(i64::MIN), Value::Duration(i64::MAX)),
        _ => (Value::Int(i64::MIN), Value::Int(i64::MAX)),
    };
    Interval {
        low: make_constant(low, ty.clone(), span),
        high: make_constant(high, ty.clone(), span),
        is_inclusive: true,
    }
}
