//! Prints expressions, statements, patterns and types, adding parentheses where the parser needs
//! them.

use super::literal::{self, format_name};
use super::{
    format_braced_list, format_multiline_braces, format_optional, format_tuple, join_formatted,
};
use crate::syntax::ast::*;
use crate::syntax::token::Precedence;

/// The text printed for an `ExprKind::Error`.
const ERROR_PLACEHOLDER: &str = "/* error */";

#[derive(Clone, Copy, PartialEq)]
enum ExprContext {
    Unrestricted,
    /// A `{` follows, so a record or a block needs parentheses.
    NoBraceLiteral,
}

pub(super) fn format_expr(expr: &Expr) -> String {
    format_operand(expr, ExprContext::Unrestricted, false)
}

pub(super) fn format_expr_before_brace(expr: &Expr) -> String {
    format_operand(expr, ExprContext::NoBraceLiteral, false)
}

pub(super) fn format_parenthesized(expr: &Expr) -> String {
    format!("({})", format_unparenthesized(expr, ExprContext::Unrestricted))
}

/// Returns the subexpression with which the text of `expr` starts, ignoring parentheses.
pub(super) fn find_leftmost_expr(expr: &Expr) -> &ExprKind {
    match &expr.kind {
        ExprKind::Binary(_, first, _)
        | ExprKind::Method(first, ..)
        | ExprKind::Field(first, _)
        | ExprKind::Index(first, _)
        | ExprKind::Range { start: Some(first), .. } => find_leftmost_expr(first),
        kind => kind,
    }
}

/// Formats `expr`, in parentheses if `force_parentheses` is set or the next token would be
/// misparsed.
fn format_operand(expr: &Expr, context: ExprContext, force_parentheses: bool) -> String {
    let is_ambiguous_before_next_token = match expr.kind {
        ExprKind::Record(..) | ExprKind::Block(_) => context == ExprContext::NoBraceLiteral,
        ExprKind::Range { end: None, .. } => true,
        _ => false,
    };
    if force_parentheses || is_ambiguous_before_next_token {
        format_parenthesized(expr)
    } else {
        format_unparenthesized(expr, context)
    }
}

fn get_precedence(expr: &Expr) -> Precedence {
    match expr.kind {
        ExprKind::Range { .. } => Precedence::Range,
        ExprKind::Binary(operator, ..) => operator.precedence(),
        ExprKind::Unary(..) => Precedence::Prefix,
        ExprKind::Float(value) | ExprKind::Percent(value) if value.is_sign_negative() => {
            Precedence::Prefix
        }
        ExprKind::Duration(value) if value < 0 => Precedence::Prefix,
        _ => Precedence::Postfix,
    }
}

/// Formats `expr` without enclosing parentheses. Only the kinds that form deep trees are handled
/// here, and the others in `format_atom`, to keep the stack frame of each recursion level small.
fn format_unparenthesized(expr: &Expr, context: ExprContext) -> String {
    match &expr.kind {
        ExprKind::Binary(operator, left, right) => format_binary(*operator, left, right, context),
        ExprKind::Unary(operator, value) => {
            let sign = if *operator == UnaryOp::Not { "!" } else { "-" };
            sign.to_owned()
                + &format_operand(value, context, get_precedence(value) < Precedence::Prefix)
        }
        ExprKind::Field(base, field) => format_receiver(base, context) + "." + &field.text,
        ExprKind::Method(base, method, arguments) => {
            format_receiver(base, context) + "." + &format_call(method, arguments)
        }
        ExprKind::Index(base, index) => {
            format_receiver(base, context)
                + "["
                + &format_unparenthesized(index, ExprContext::Unrestricted)
                + "]"
        }
        ExprKind::Range { start, end, inclusive } => {
            format_range(start.as_deref(), end.as_deref(), *inclusive, context)
        }
        ExprKind::If(condition, then_block, else_branch) => {
            format_if(condition, then_block, else_branch.as_deref())
        }
        other => format_atom(other),
    }
}

fn format_atom(kind: &ExprKind) -> String {
    match kind {
        ExprKind::Bool(value) => value.to_string(),
        ExprKind::Int(value) => value.to_string(),
        ExprKind::Float(value) => format!("{value:?}"),
        ExprKind::Percent(value) => literal::format_percent_literal(*value),
        ExprKind::Duration(value) => literal::format_duration(*value),
        ExprKind::String(value) => literal::format_string(value),
        ExprKind::None => "none".to_owned(),
        ExprKind::Name(name) => name.to_string(),
        ExprKind::Variant(names) => format!("{}::{}", names.0.text, format_name(&names.1)),
        ExprKind::Call(function, arguments) => format_call(function, arguments),
        ExprKind::Tuple(elements) => format_tuple(elements, format_expr),
        ExprKind::List(elements) => format!("[{}]", join_formatted(elements, ", ", format_expr)),
        ExprKind::Map(entries) => format_braced_list(
            entries.iter().map(|(key, value)| format_expr(key) + ": " + &format_expr(value)),
            ", ",
        ),
        ExprKind::Record(name, fields) => {
            let fields =
                fields.iter().map(|(name, value)| format!("{}: {}", name.text, format_expr(value)));
            format!("{} {}", name.text, format_braced_list(fields, ", "))
        }
        ExprKind::Match(scrutinee, arms) => {
            format!(
                "match {} {}",
                format_expr_before_brace(scrutinee),
                format_multiline_braces(&join_formatted(arms, "\n", format_arm))
            )
        }
        // `{}` would parse as an empty map.
        ExprKind::Block(inner) if inner.statements.is_empty() => "{;}".to_owned(),
        ExprKind::Block(inner) => format_block(inner),
        _ => ERROR_PLACEHOLDER.to_owned(),
    }
}

fn format_binary(operator: BinaryOp, left: &Expr, right: &Expr, context: ExprContext) -> String {
    let operator_precedence = operator.precedence();
    let is_right_associative = operator_precedence == Precedence::OrElse;
    let is_left_associative =
        !is_right_associative && operator_precedence != Precedence::Comparison;
    let format_side = |side, is_associative_side: bool| {
        format_operand(
            side,
            context,
            get_precedence(side) < operator_precedence
                || get_precedence(side) == operator_precedence && !is_associative_side,
        )
    };
    format_side(left, is_left_associative)
        + " "
        + operator.symbol()
        + " "
        + &format_side(right, is_right_associative)
}

fn format_receiver(base: &Expr, context: ExprContext) -> String {
    let is_number = matches!(base.kind, ExprKind::Int(_));
    format_operand(base, context, is_number || get_precedence(base) < Precedence::Postfix)
}

fn format_call(name: &Name, arguments: &[Expr]) -> String {
    format!("{}({})", name.text, join_formatted(arguments, ", ", format_expr))
}

fn format_range(
    start: Option<&Expr>,
    end: Option<&Expr>,
    inclusive: bool,
    context: ExprContext,
) -> String {
    let is_range = |bound| get_precedence(bound) == Precedence::Range;
    let opens_brace =
        |end| matches!(find_leftmost_expr(end), ExprKind::Map(_) | ExprKind::Block(_));
    format_optional("", start, |start| format_operand(start, context, is_range(start)))
        + if inclusive { "..=" } else { ".." }
        + &format_optional("", end, |end| {
            format_operand(end, context, is_range(end) || opens_brace(end))
        })
}

fn format_if(condition: &Expr, then_block: &Block, else_branch: Option<&Expr>) -> String {
    let else_text = format_optional(" else ", else_branch, |else_branch| match &else_branch.kind {
        ExprKind::Block(block) => format_block(block),
        ExprKind::If(..) => format_expr(else_branch),
        _ => format_braced_list([format_expr(else_branch)], ""),
    });
    format!("if {} {}{else_text}", format_expr_before_brace(condition), format_block(then_block))
}

fn format_arm(arm: &Arm) -> String {
    let body = match (&arm.body.kind, find_leftmost_expr(&arm.body)) {
        (ExprKind::Block(body), _) => format_block(body),
        (_, ExprKind::Map(entries)) if entries.is_empty() => format_parenthesized(&arm.body),
        _ => format_expr(&arm.body),
    };
    format!(
        "{}{} => {body}",
        format_pattern(&arm.pattern),
        format_optional(" if ", arm.guard.as_ref(), format_expr)
    )
}

pub(super) fn format_block(block: &Block) -> String {
    format_braced_list(block.statements.iter().map(format_statement), "; ")
}

fn format_statement(statement: &Statement) -> String {
    match &statement.kind {
        StatementKind::Let(binding, annotation, value) => {
            format!(
                "let {}{} = {}",
                format_pattern(binding),
                format_optional(": ", annotation.as_ref(), format_type),
                format_expr(value)
            )
        }
        StatementKind::Assign(place, operator, value) => {
            format!(
                "{} {}= {}",
                format_expr(place),
                operator.map_or("", BinaryOp::symbol),
                format_expr(value)
            )
        }
        StatementKind::For(binding, iterable, body) => {
            format!(
                "for {} in {} {}",
                format_pattern(binding),
                format_expr_before_brace(iterable),
                format_block(body)
            )
        }
        StatementKind::Expect(condition, requirements) => {
            let starts_ambiguously = matches!(
                find_leftmost_expr(condition),
                ExprKind::Map(_) | ExprKind::Block(_) | ExprKind::Range { .. }
            );
            let condition =
                format_operand(condition, ExprContext::Unrestricted, starts_ambiguously);
            format!(
                "expect {condition}{}",
                format_optional(" ", format_covers(requirements), |covers| covers)
            )
        }
        StatementKind::Expr(value) => format_expr(value),
    }
}

/// Formats a `covers` clause, or returns `None` if `requirements` is empty.
pub(super) fn format_covers(requirements: &[Name]) -> Option<String> {
    let quoted = join_formatted(requirements, ", ", |name| literal::format_string(&name.text));
    (!requirements.is_empty()).then(|| format!("covers {quoted}"))
}

fn format_pattern(ast_pattern: &Pattern) -> String {
    match &ast_pattern.kind {
        PatternKind::Wildcard => "_".to_owned(),
        PatternKind::Name(name) => name.text.to_string(),
        PatternKind::Value(value) => format_unparenthesized(value, ExprContext::Unrestricted),
        PatternKind::Tuple(elements) => format_tuple(elements, format_pattern),
        PatternKind::Or(elements) => {
            join_formatted(elements, " | ", |alternative| match alternative.kind {
                PatternKind::Or(_) => format!("({})", format_pattern(alternative)),
                _ => format_pattern(alternative),
            })
        }
    }
}

pub(super) fn format_type(ast_type: &Type) -> String {
    match &ast_type.kind {
        TypeKind::Named(name, arguments) if arguments.is_empty() => name.text.to_string(),
        TypeKind::Named(name, arguments) => {
            format!("{}<{}>", name.text, join_formatted(arguments, ", ", format_type))
        }
        TypeKind::Optional(inner) if matches!(inner.kind, TypeKind::Optional(_)) => {
            format!("({})?", format_type(inner))
        }
        TypeKind::Optional(inner) => format_type(inner) + "?",
        TypeKind::Tuple(elements) => format_tuple(elements, format_type),
    }
}
