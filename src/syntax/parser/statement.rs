//! Parses blocks, statements and patterns.

use super::combinators::*;
use super::expr::{ExprParsers, range_parser, with_span};
use super::list::{ListKind, braced_list_with_span, group_or_tuple_parser};
use super::lookahead::TokenCursor;
use super::name::{covers_parser, simple_value_parser, type_parser};
use super::precedence::build_block_expr;
use crate::source::Span;
use crate::syntax::ast::*;
use crate::syntax::stream::TokenRole;
use crate::syntax::token::{Keyword, TokenKind};
use chumsky::prelude::{Parser, recursive};

pub(super) fn block_parser<'a>(exprs: &ExprParsers<'a>) -> Rule<'a, Block> {
    recursive(|block| {
        braced_list_with_span(
            statement_parser(exprs, with_nesting_limit(block.boxed())),
            ListKind::Lines,
            make_error_statement,
        )
        .map(|(statements, span)| Block { statements, span })
    })
    .boxed()
}

pub(super) fn make_error_statement(span: Span) -> Option<Statement> {
    let kind = StatementKind::Expr(Expr { kind: ExprKind::Error, span });
    Some(Statement { kind, span })
}

pub(super) fn statement_parser<'a>(
    exprs: &ExprParsers<'a>,
    block: Rule<'a, Block>,
) -> Rule<'a, Statement> {
    let pattern = pattern_parser();
    let binding = preceded_by_token(pattern.clone())
        .then(optional_after(TokenKind::Colon, type_parser()))
        .then_ignore(expect_token(TokenKind::Equal, "`=` and a value"))
        .then(exprs.unrestricted.clone())
        .map(|((pattern, ty), value)| StatementKind::Let(pattern, ty, value));
    let for_loop = preceded_by_token(pattern)
        .then_ignore(expect_token(Keyword::In.into(), "`in`"))
        .then(exprs.no_brace_literal.clone())
        .then(block)
        .map(|((pattern, iterable), body)| StatementKind::For(pattern, iterable, body));
    let is_covers = |cursor: TokenCursor| {
        cursor.is(Keyword::Covers)
            || cursor.continues_with(Keyword::Covers) && cursor.offset(2).is(TokenKind::String)
    };
    let expectation = preceded_by_token(exprs.unrestricted.clone())
        .then(optional_if(is_covers, covers_parser()))
        .map(|(condition, covers)| StatementKind::Expect(condition, covers.unwrap_or_default()));
    PredictiveChoice::new()
        .when(|cursor| cursor.is(Keyword::Let) && is_followed_by_operand(cursor), binding.boxed())
        .when(|cursor| cursor.is(Keyword::For) && is_followed_by_operand(cursor), for_loop.boxed())
        .when(
            |cursor| cursor.is(Keyword::Expect) && is_followed_by_operand(cursor),
            expectation.boxed(),
        )
        .otherwise(assignment_or_expr_parser(exprs))
        .map_with(|kind, extra| Statement { kind, span: extra.span() })
        .boxed()
}

/// Returns `true` if an operand follows `keyword`. This distinguishes the statement `expect -x < 0`
/// from `expect - 1` and `expect[0] = 1`, where `expect` is a variable.
fn is_followed_by_operand(keyword: TokenCursor) -> bool {
    let next = keyword.offset(1);
    match next.kind() {
        TokenKind::OpenBracket => !next.is_adjacent(),
        TokenKind::MINUS => next.offset(1).is_adjacent(),
        _ => next.starts_operand(),
    }
}

fn assignment_or_expr_parser<'a>(exprs: &ExprParsers<'a>) -> Rule<'a, StatementKind> {
    let operator = any_token().map(|cursor| match cursor.kind() {
        TokenKind::CompoundAssign(operator) => Some(operator),
        _ => None,
    });
    let assignment = optional_if(
        |cursor| cursor.kind().is_assignment(),
        operator.then(exprs.unrestricted.clone()).boxed(),
    );
    exprs
        .unrestricted
        .clone()
        .then(assignment)
        .map(|(left, assignment)| match assignment {
            Some((operator, value)) => StatementKind::Assign(left, operator, value),
            None => StatementKind::Expr(left),
        })
        .boxed()
}

/// Parses `pattern [if guard] => body`.
pub(super) fn match_arm_parser<'a>(
    exprs: &ExprParsers<'a>,
    block: Rule<'a, Block>,
) -> Rule<'a, Arm> {
    let single_statement = assignment_or_expr_parser(exprs).map_with(|kind, extra| match kind {
        StatementKind::Expr(value) => value,
        kind => {
            let span = extra.span();
            build_block_expr(Block { statements: vec![Statement { kind, span }], span })
        }
    });
    // `{}` parses as a block here: an empty arm is far more common than one that returns an empty
    // map.
    let is_empty = |cursor: TokenCursor| {
        cursor.is(TokenKind::OpenBrace) && cursor.offset(1).is(TokenKind::CloseBrace)
    };
    let body = PredictiveChoice::new()
        .when(is_empty, block.map(build_block_expr).boxed())
        .otherwise(single_statement.boxed());
    pattern_parser()
        .then(optional_after(Keyword::If, exprs.unrestricted.clone()))
        .then_ignore(expect_token(TokenKind::FatArrow, "`=>`"))
        .then(body)
        .map(|((pattern, guard), body)| Arm { pattern, guard, body })
        .boxed()
}

fn pattern_parser<'a>() -> Rule<'a, Pattern> {
    let unsigned_value = simple_value_parser("a name or a value");
    let negative = any_token()
        .map(|minus| minus.set_role(TokenRole::Prefix))
        .then(unsigned_value.clone())
        .map(|(_, value)| ExprKind::Unary(UnaryOp::Negate, Box::new(value)));
    let bound = PredictiveChoice::new()
        .on(TokenKind::MINUS, with_span(negative.boxed()))
        .otherwise(unsigned_value);
    let value = range_parser(bound, |cursor| {
        cursor.starts_operand() && !cursor.is(Keyword::If) && !cursor.is(Keyword::In)
    })
    .map(|value| {
        let span = value.span;
        let kind = match value.kind {
            ExprKind::Name(text) if text == "_" => PatternKind::Wildcard,
            ExprKind::Name(text) => PatternKind::Name(Name { text, span }),
            _ => PatternKind::Value(value),
        };
        Pattern { kind, span }
    });
    recursive(|pattern| {
        let tuple = group_or_tuple_parser(with_nesting_limit(pattern.boxed()), |elements, span| {
            Pattern { kind: PatternKind::Tuple(elements), span }
        });
        let alternative =
            PredictiveChoice::new().on(TokenKind::OpenParen, tuple).otherwise(value.boxed());
        separated_by(alternative, |cursor| cursor.is(TokenKind::Bar)).map_with(
            |mut alternatives, extra| match alternatives.len() {
                1 => alternatives.swap_remove(0),
                _ => Pattern { kind: PatternKind::Or(alternatives), span: extra.span() },
            },
        )
    })
    .boxed()
}
