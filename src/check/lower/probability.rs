//! Checks declared probabilities, and distributes a total of 1 among the members of a pool.

use crate::check::diagnostics::DiagnosticSink;
use crate::check::{Checker, limits};
use crate::diagnostic::Diagnostic;
use crate::ir::{PROBABILITY_TOLERANCE, Type, Value};
use crate::source::Span;
use crate::syntax::ast;
use crate::text::format_thousands;

/// The `@` clause of a member of a pool, or its absence.
#[derive(Clone, Copy, Debug)]
pub struct DeclaredProbability {
    pub value: ProbabilityValue,
    /// The span of the probability, or of the member if the probability is omitted.
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProbabilityValue {
    Omitted,
    Explicit(f64),
    /// The expression has an error, which has been reported.
    Error,
}

impl DeclaredProbability {
    pub fn new_omitted(span: Span) -> DeclaredProbability {
        let value = ProbabilityValue::Omitted;
        DeclaredProbability { value, span }
    }

    pub fn probability(self) -> Option<f64> {
        match self.value {
            ProbabilityValue::Explicit(probability) => Some(probability),
            ProbabilityValue::Omitted | ProbabilityValue::Error => None,
        }
    }
}

/// Formats `0.125` as `12.5%`, with enough digits to show a total just beyond the tolerance.
pub fn format_percent(probability: f64) -> String {
    let digits = format!("{:.8}", probability * 100.0);
    format!("{}%", digits.trim_end_matches('0').trim_end_matches('.'))
}

/// Returns an error if the probabilities of `members` cannot total 1. `describe_pool` names the
/// pool: "the transitions of `Menu`".
pub fn validate_pool_total(
    members: &[DeclaredProbability],
    describe_pool: impl FnOnce() -> String,
) -> Option<Diagnostic> {
    let total: f64 = members.iter().filter_map(|member| member.probability()).sum();
    let first_omitted = members.iter().find(|member| member.value == ProbabilityValue::Omitted);
    let is_valid = match first_omitted {
        Some(_) => total < 1.0 - PROBABILITY_TOLERANCE,
        None => (total - 1.0).abs() <= PROBABILITY_TOLERANCE || members.is_empty(),
    };
    if is_valid || members.iter().any(|member| member.value == ProbabilityValue::Error) {
        return None;
    }
    let (pool_description, total_text) = (describe_pool(), format_percent(total));
    let mut error = match first_omitted {
        Some(omitted) if total <= 1.0 + PROBABILITY_TOLERANCE => Diagnostic::error(format!(
            "{pool_description} leave no probability for those without `@`"
        ))
        .label(omitted.span, "no probability remains for this")
        .hint("lower the others, or give this one `@ 0`"),
        _ => Diagnostic::error(format!("{pool_description} total {total_text}, not 100%")).hint(
            if total > 1.0 {
                format!("lower them by {}", format_percent(total - 1.0))
            } else {
                format!(
                    "add the missing {}, or omit one `@` so that it gets the remainder",
                    format_percent(1.0 - total)
                )
            },
        ),
    };
    let mut explicit =
        members.iter().filter_map(|member| Some((member.span, member.probability()?)));
    for (span, probability) in explicit.by_ref().take(limits::MAX_LABELS) {
        error = error.label(span, format_percent(probability));
    }
    Some(match explicit.count() {
        0 => error,
        unlabeled_count => {
            error.note(format!("{} more are not shown", format_thousands(unlabeled_count)))
        }
    })
}

impl Checker {
    /// Evaluates the optional `@` clause of the member at `span`, which must be from 0 to 1.
    pub fn check_probability(
        &mut self,
        ast_expr: Option<&ast::Expr>,
        span: Span,
    ) -> DeclaredProbability {
        let Some(ast_expr) = ast_expr else {
            return DeclaredProbability::new_omitted(span);
        };
        let value = match self.evaluate_ast_constant(ast_expr, &Type::Float, "a probability") {
            Some(Value::Float(number)) if (0.0..=1.0).contains(&number) => {
                ProbabilityValue::Explicit(number)
            }
            Some(Value::Float(number)) => {
                let mut error = Diagnostic::error("a probability must be from 0 to 1")
                    .label(ast_expr.span, format!("this is {number}"));
                if (1.0..=100.0).contains(&number)
                    && !matches!(ast_expr.kind, ast::ExprKind::Percent(_))
                {
                    error = error.hint(format!("for a percentage, write `{number}%`"));
                }
                self.report(error);
                ProbabilityValue::Error
            }
            _ => ProbabilityValue::Error,
        };
        let span = ast_expr.span;
        DeclaredProbability { value, span }
    }
}

/// Returns the probability of each member of a pool. Members without `@` divide the remainder
/// equally. After an error, the distribution is uniform.
pub fn distribute_probabilities<'a, F: FnOnce() -> String>(
    members: &'a [DeclaredProbability],
    diagnostics: &mut DiagnosticSink,
    describe_pool: F,
) -> impl Iterator<Item = f64> + use<'a, F> {
    let error = validate_pool_total(members, describe_pool);
    let is_error_free =
        error.is_none() && members.iter().all(|member| member.value != ProbabilityValue::Error);
    error.into_iter().for_each(|error| diagnostics.report(error));
    let get_explicit =
        move |member: &DeclaredProbability| member.probability().filter(|_| is_error_free);
    let omitted_count = members.iter().filter(|member| get_explicit(member).is_none()).count();
    let default_probability =
        (1.0 - members.iter().filter_map(get_explicit).sum::<f64>()) / omitted_count as f64;
    members.iter().map(move |member| get_explicit(member).unwrap_or(default_probability))
}
