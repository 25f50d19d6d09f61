//! Parses names, literals and types.

use super::combinators::*;
use super::list::{delimited_list, group_or_tuple_parser};
use super::lookahead::TokenCursor;
use crate::diagnostic::Diagnostic;
use crate::syntax::ast::*;
use crate::syntax::literal;
use crate::syntax::stream::TokenRole;
use crate::syntax::token::{Keyword, TokenKind};
use crate::text::normalize_name;
use chumsky::prelude::{Parser, custom, recursive};

/// Parses an identifier, a keyword or a quoted name. `expected` describes the name in the syntax
/// error for any other token.
pub(super) fn name_parser<'a>(expected: &'static str) -> Rule<'a, Name> {
    // This is the most frequent rule of a large model, so it avoids the bookkeeping of `try_map`.
    custom(move |input| {
        parse_name(consume_token_if(input, |cursor| cursor.kind().is_name(), expected)?)
    })
    .boxed()
}

/// Parses an identifier or a keyword as a name.
pub(super) fn word_parser<'a>(expected: &'static str) -> Rule<'a, Name> {
    expect_token_if(|cursor| cursor.kind().is_word(), expected)
        .try_map(|cursor, _| parse_name(cursor))
        .boxed()
}

/// Parses a name that an expression can refer to, which excludes quoted names and reserved words.
pub(super) fn value_name_parser<'a>(expected: &'static str) -> Rule<'a, Name> {
    let word = word_parser(expected);
    custom(move |input| {
        let cursor = peek(input);
        let Some(keyword) = cursor.keyword().filter(|keyword| keyword.is_reserved()) else {
            return input.parse(&word);
        };
        let reserved = keyword.text();
        Err(Diagnostic::error(format!("`{reserved}` is a reserved word"))
            .label(cursor.span(), format!("expected {expected}"))
            .hint(format!("choose another name, such as `{reserved}_`"))
            .into())
    })
    .boxed()
}

/// Parses a string, such as a path, without applying Unicode normalization.
pub(super) fn string_parser<'a>(expected: &'static str) -> Rule<'a, Name> {
    expect_token(TokenKind::String, expected)
        .try_map(|cursor, span| {
            Ok(Name { text: literal::parse_string(cursor.text(), span)?, span })
        })
        .boxed()
}

/// Converts the token at `cursor` to a normalized `Name`, and records its role as a name.
#[inline]
pub(super) fn parse_name(cursor: TokenCursor) -> Result<Name, ParseError> {
    let span = cursor.set_role(TokenRole::Name).span();
    let text = match cursor.kind() {
        TokenKind::String => normalize_name(&literal::parse_string(cursor.text(), span)?),
        _ => normalize_name(cursor.text()),
    };
    Ok(Name { text, span })
}

/// Parses `covers "A", "B"`.
pub(super) fn covers_parser<'a>() -> Rule<'a, Vec<Name>> {
    let quoted = expect_token(TokenKind::String, "a requirement in quotes")
        .rewind()
        .ignore_then(name_parser(""))
        .boxed();
    let is_separator = |cursor: TokenCursor| {
        let next = cursor.offset(1);
        cursor.is(TokenKind::Comma)
            && next.is(TokenKind::String)
            && !next.offset(1).is(TokenKind::Arrow)
    };
    preceded_by_token(separated_by(quoted, is_separator))
}

/// Parses a literal, a name or `Enum::Variant`.
pub(super) fn simple_value_parser<'a>(expected: &'static str) -> Rule<'a, Expr> {
    let variant = optional_after(TokenKind::ColonColon, name_parser("a variant's name"));
    custom(move |input| {
        let cursor = consume_token_if(input, is_simple_value, expected)?;
        let mut span = cursor.span();
        let kind = match cursor.kind() {
            TokenKind::Number => literal::parse_number(cursor.text(), span)?,
            TokenKind::String => ExprKind::String(literal::parse_string(cursor.text(), span)?),
            TokenKind::Keyword(Keyword::True) => ExprKind::Bool(true),
            TokenKind::Keyword(Keyword::False) => ExprKind::Bool(false),
            TokenKind::Keyword(Keyword::None) => ExprKind::None,
            _ => match input.parse(&variant)? {
                Some(variant) => {
                    span = span.to(variant.span);
                    ExprKind::Variant(Box::new((parse_name(cursor)?, variant)))
                }
                None => ExprKind::Name(parse_name(cursor)?.text),
            },
        };
        Ok(Expr { kind, span })
    })
    .boxed()
}

fn is_simple_value(cursor: TokenCursor) -> bool {
    match cursor.kind() {
        TokenKind::Keyword(Keyword::If | Keyword::Else | Keyword::Match) => false,
        kind => kind.is_name() || kind == TokenKind::Number,
    }
}

pub(super) fn type_parser<'a>() -> Rule<'a, Type> {
    recursive(|ty| {
        let ty = with_nesting_limit(ty.boxed());
        let opens_arguments = |cursor: TokenCursor| cursor.is(TokenKind::LESS);
        let opener = peek_token().map(|cursor| cursor.set_role(TokenRole::TypeArguments));
        let arguments = opener
            .then(delimited_list(ty.clone(), TokenKind::GREATER))
            .map(|(_, arguments)| arguments);
        let arguments = optional_if(opens_arguments, arguments.boxed());
        let named = word_parser("a type").then(arguments).map_with(|(name, arguments), extra| {
            Type { kind: TypeKind::Named(name, arguments.unwrap_or_default()), span: extra.span() }
        });
        let tuple = group_or_tuple_parser(ty, |elements, span| Type {
            kind: TypeKind::Tuple(elements),
            span,
        });
        let base_type =
            PredictiveChoice::new().on(TokenKind::OpenParen, tuple).otherwise(named.boxed());
        let question = optional_if(|cursor| cursor.is(TokenKind::Question), any_token().boxed());
        base_type.then(question).map_with(|(ty, question), extra| match question {
            Some(_) => Type { kind: TypeKind::Optional(Box::new(ty)), span: extra.span() },
            None => ty,
        })
    })
    .boxed()
}
