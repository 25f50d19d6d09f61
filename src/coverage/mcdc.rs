//! Instruments guards for masking MC/DC under short-circuit evaluation.
//!
//! A *condition* is a leaf of a guard's tree of `&&`, `||` and `!`. One of its two *outcomes* is
//! covered when the condition is evaluated to that value and is not masked: at each enclosing `&&`
//! or `||`, the operand that contains it either ends the evaluation, or no operand does. The probe
//! of an outcome is the conjunction that states this.

use crate::diagnostic::Diagnostic;
use crate::diagnostic::options::CRITERION_OPTION;
use crate::ir::*;
use crate::source::Sources;
use crate::text::{collapse_lines, format_thousands, truncate_text};

/// The limits on the conditions of one guard, whose probes have quadratic size, and of a model.
const MAX_GUARD_CONDITIONS: usize = 64;
const MAX_CONDITIONS: usize = 20_000;

/// Adds a probe to `model` for each outcome of each condition of its guards.
pub(crate) fn add_mcdc_probes(model: &mut Model, sources: &Sources) -> Result<(), Diagnostic> {
    if model.collaboration.is_some() {
        return Err(Diagnostic::error("the goal `mcdc` is for the guards of a `model`").hint(
            format!("for the conditions of a collaboration, use `{CRITERION_OPTION} predicate`"),
        ));
    }
    let mut probes = Vec::new();
    for (site, guard) in list_guards(model) {
        let mut conditions = Vec::new();
        collect_conditions(guard, sources, &mut conditions);
        let site_name = format_site(model, site);
        if conditions.len() > MAX_GUARD_CONDITIONS {
            let message = format!(
                "the guard of `{site_name}` has {} conditions, and the limit of `mcdc` is {MAX_GUARD_CONDITIONS}",
                format_thousands(conditions.len())
            );
            return Err(Diagnostic::error(message)
                .hint("move a part of it into a function, whose call is one condition"));
        }
        if probes.len() / 2 + conditions.len() > MAX_CONDITIONS {
            return Err(Diagnostic::error(format!(
                "the guards have more than {} conditions, which is the limit of `mcdc`",
                format_thousands(MAX_CONDITIONS)
            )));
        }
        for (number, condition) in (1..).zip(conditions) {
            let text = truncate_text(&collapse_lines(sources.text(condition.span)), 60);
            probes.extend([true, false].map(|value| {
                let check = build_unmasked_outcome(guard, condition, value)
                    .map(|outcome| ProbeCheck { site, condition: outcome.constraint });
                Probe {
                    kind: ProbeKind::Mcdc,
                    name: format!("condition {number} of {site_name}, `{text}`, as {value}"),
                    span: condition.span,
                    checks: Vec::from_iter(check),
                }
            }));
        }
    }
    model.instrumentation.probes.extend(probes);
    model.instrumentation.measures_mcdc = true;
    Ok(())
}

fn list_guards(model: &Model) -> impl Iterator<Item = (ProbeSite, &Expr)> {
    model.choice_ids().flat_map(move |choice| {
        let branches = model[choice].transitions.iter();
        let branch_guards =
            branches.filter_map(move |id| Some((ProbeSite::Branch(id), model[id].guard()?)));
        let guard = model[choice].guard().map(|guard| (ProbeSite::Choice(choice), guard));
        guard.into_iter().chain(branch_guards)
    })
}

fn format_site(model: &Model, site: ProbeSite) -> String {
    match site {
        ProbeSite::Branch(branch) => model.transition_name(branch),
        ProbeSite::Choice(id) if !model[id].is_fork => {
            model.transition_name(model[id].transitions.get(0))
        }
        ProbeSite::Choice(id) => {
            let event = model.event_name(id).map(|event| format!(" on {event}"));
            model.source_name(model[id].source) + &event.unwrap_or_default()
        }
        ProbeSite::Instance(id) => model[id].model_name.to_string(),
    }
}

/// Returns the operator and operands of a `&&`, `||` or `!`.
fn match_connective(expr: &Expr) -> Option<(Operator, &[Expr])> {
    match &expr.kind {
        ExprKind::Apply(operator @ (Operator::And | Operator::Or | Operator::Not), operands) => {
            Some((*operator, operands))
        }
        _ => None,
    }
}

/// Appends the conditions of `expr` in evaluation order. A constant is not a condition.
fn collect_conditions<'e>(expr: &'e Expr, sources: &Sources, conditions: &mut Vec<&'e Expr>) {
    // `is_none` is lowered to a `!` that the source text does not have.
    let is_written = |&(operator, _): &(Operator, &[Expr])| {
        let text = sources.text(expr.span).trim_start_matches(['(', ' ', '\t', '\r', '\n']);
        operator != Operator::Not || text.starts_with('!')
    };
    match match_connective(expr).filter(is_written) {
        Some((_, operands)) => {
            operands.iter().for_each(|operand| collect_conditions(operand, sources, conditions))
        }
        None => conditions.extend(expr.as_constant().is_none().then_some(expr)),
    }
}

/// The evaluations of an expression in which one of its conditions has a given value, unmasked.
struct UnmaskedOutcome {
    /// True in exactly those evaluations. It evaluates only what the expression does.
    constraint: Expr,
    /// The value of the expression in those evaluations.
    value: bool,
}

/// Returns `None` if `condition` is not a node of `expr`.
fn build_unmasked_outcome(expr: &Expr, condition: &Expr, value: bool) -> Option<UnmaskedOutcome> {
    if std::ptr::eq(expr, condition) {
        return Some(UnmaskedOutcome { constraint: require_value(expr, value), value });
    }
    let (operator, operands) = match_connective(expr)?;
    let (index, inner) = operands.iter().enumerate().find_map(|(index, operand)| {
        Some((index, build_unmasked_outcome(operand, condition, value)?))
    })?;
    if operator == Operator::Not {
        return Some(UnmaskedOutcome { value: !inner.value, ..inner });
    }
    // An operand with this value lets the evaluation continue.
    let identity = operator == Operator::And;
    let later_operands = if inner.value == identity { &operands[index + 1..] } else { &[] };
    let require_identity = |operand| require_value(operand, identity);
    let terms = (operands[..index].iter().map(require_identity))
        .chain([inner.constraint])
        .chain(later_operands.iter().map(require_identity));
    let conjunction = ExprKind::Apply(Operator::And, terms.collect());
    Some(UnmaskedOutcome {
        constraint: Expr::new(conjunction, Type::Bool, expr.span),
        value: inner.value,
    })
}

fn require_value(expr: &Expr, value: bool) -> Expr {
    if value { expr.clone() } else { expr.clone().negate() }
}
