//! Parses declarations of constants, variables, functions and types, and the distributions of
//! inputs.

use super::SharedParsers;
use super::combinators::*;
use super::expr::ExprParsers;
use super::list::{ListKind, braced_list, braced_list_with_span, delimited_list};
use super::lookahead::TokenCursor;
use super::name::{name_parser, type_parser, value_name_parser, word_parser};
use crate::syntax::ast::*;
use crate::syntax::token::{Keyword, TokenKind};
use chumsky::prelude::{Parser, recursive};

pub(super) fn constant_parser<'a>(shared: &SharedParsers<'a>) -> Rule<'a, ItemKind> {
    preceded_by_token(value_name_parser("the constant's name"))
        .then(optional_after(TokenKind::Colon, type_parser()))
        .then_ignore(expect_token(TokenKind::Equal, "`=` and a value"))
        .then(shared.exprs.unrestricted.clone())
        .map(|((name, ty), value)| ItemKind::Const(Box::new(Const { name, ty, value })))
        .boxed()
}

pub(super) fn variable_parser<'a>(shared: &SharedParsers<'a>, role: Role) -> Rule<'a, ItemKind> {
    let ExprParsers { unrestricted, no_brace_literal } = &shared.exprs;
    let initial = match role {
        Role::Var | Role::Output => unrestricted.clone(),
        Role::Input | Role::Observed => PredictiveChoice::new()
            .when(is_record_of_declared_type, unrestricted.clone())
            .otherwise(no_brace_literal.clone()),
    };
    let held = || {
        optional_if(
            |cursor| cursor.continues_with(Keyword::Held),
            any_token().map(|held| held.span()).boxed(),
        )
    };
    let tolerance = optional_if(
        |cursor| cursor.continues_with(Keyword::Within),
        preceded_by_token(no_brace_literal.clone()),
    );
    let declaration = preceded_by_token(value_name_parser("the variable's name"))
        .then(optional_after(TokenKind::Colon, type_parser()))
        .then(optional_after(TokenKind::Equal, initial))
        .then(optional_if(|cursor| cursor.opens_body(), shared.distribution.clone()))
        .map(move |(((name, ty), initial), distribution)| {
            Box::new(Variable {
                role,
                name,
                ty,
                initial,
                distribution,
                tolerance: None,
                held: None,
            })
        });
    declaration
        .boxed()
        .then(held())
        .then(tolerance)
        .then(held())
        .map(|(((mut variable, held_before), tolerance), held_after)| {
            (variable.tolerance, variable.held) = (tolerance, held_before.or(held_after));
            ItemKind::Variable(variable)
        })
        .boxed()
}

/// Returns `true` at the second `Point` of `: Point = Point {` or `: Point? = Point {`, where the
/// brace opens a record literal rather than a distribution.
fn is_record_of_declared_type(cursor: TokenCursor) -> bool {
    let type_cursor =
        cursor.offset(if cursor.offset(-2).is(TokenKind::Question) { -3 } else { -2 });
    type_cursor.offset(-1).is(TokenKind::Colon)
        && type_cursor.text() == cursor.text()
        && cursor.offset(1).is(TokenKind::OpenBrace)
}

pub(super) fn distribution_parser<'a>(exprs: &ExprParsers<'a>) -> Rule<'a, Distribution> {
    let class =
        optional_if(|cursor| cursor.is_label(), name_parser("").then_ignore(any_token()).boxed())
            .then(sample_parser(exprs.unrestricted.clone()))
            .then(optional_after(TokenKind::At, exprs.unrestricted.clone()))
            .map_with(|((name, sample), probability), extra| {
                DistributionEntry::Class(Box::new(Class {
                    name,
                    sample,
                    probability,
                    span: extra.span(),
                }))
            });
    let starts_field = |cursor: TokenCursor| {
        let body = cursor.offset(1);
        let is_field =
            cursor.kind().is_word() && !cursor.is(Keyword::If) && !cursor.is(Keyword::Match);
        is_field && body.opens_body() && !body.skip_line_end().skip_group().is(TokenKind::At)
    };
    recursive(|distribution| {
        let field = word_parser("")
            .then(with_nesting_limit(distribution.boxed()))
            .map(|(name, classes)| DistributionEntry::Field(name, classes));
        let entry =
            PredictiveChoice::new().when(starts_field, field.boxed()).otherwise(class.boxed());
        braced_list_with_span(entry, ListKind::Values, |_| None)
            .map(|(entries, span)| Distribution { entries, span })
    })
    .boxed()
}

pub(super) fn sample_parser<'a>(expr: Rule<'a, Expr>) -> Rule<'a, Sample> {
    expr.clone()
        .then(optional_after(Keyword::In, expr))
        .map(|(value, truncation)| Sample { value, truncation })
        .boxed()
}

pub(super) fn function_parser<'a>(shared: &SharedParsers<'a>) -> Rule<'a, ItemKind> {
    let parameters = delimited_list(
        field_parser(value_name_parser("a parameter's name")),
        TokenKind::CloseParen,
    );
    preceded_by_token(value_name_parser("the function's name"))
        .then(expect_token(TokenKind::OpenParen, "`(`").rewind().ignore_then(parameters).boxed())
        .then(optional_if(
            |cursor| cursor.skip_line_end().is(TokenKind::Arrow),
            preceded_by_token(type_parser()),
        ))
        .then(shared.block.clone())
        .map(|(((name, parameters), result), body)| {
            ItemKind::Function(Box::new(Function { name, parameters, result, body }))
        })
        .boxed()
}

pub(super) fn enum_parser<'a>() -> Rule<'a, ItemKind> {
    preceded_by_token(value_name_parser("the enum's name"))
        .then(braced_list(name_parser("a variant's name"), ListKind::Values))
        .map(|(name, variants)| ItemKind::Enum(Box::new(Enum { name, variants })))
        .boxed()
}

pub(super) fn record_parser<'a>() -> Rule<'a, ItemKind> {
    preceded_by_token(value_name_parser("the record's name"))
        .then(braced_list(field_parser(word_parser("a field's name")), ListKind::Values))
        .map(|(name, fields)| ItemKind::Record(Box::new(Record { name, fields })))
        .boxed()
}

fn field_parser<'a>(name: Rule<'a, Name>) -> Rule<'a, Field> {
    name.then_ignore(expect_token(TokenKind::Colon, "`:` and a type"))
        .then(type_parser())
        .map(|(name, ty)| Field { name, ty })
        .boxed()
}
