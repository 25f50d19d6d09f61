//! Parses expressions.

use super::combinators::*;
use super::list::{ListKind, braced_list, delimited_list, group_or_tuple_parser};
use super::lookahead::TokenCursor;
use super::name::{parse_name, simple_value_parser, value_name_parser, word_parser};
use super::precedence;
use super::precedence::{Operand, Suffix};
use super::statement::{block_parser, match_arm_parser};
use crate::source::Span;
use crate::syntax::ast::*;
use crate::syntax::stream::TokenRole;
use crate::syntax::token::{Keyword, TokenKind};
use chumsky::prelude::{Parser, custom, recursive, via_parser};

#[derive(Clone)]
pub(super) struct ExprParsers<'a> {
    pub unrestricted: Rule<'a, Expr>,
    /// Parses an expression in a context where a following `{` opens another construct. Record
    /// literals and blocks are accepted only inside brackets.
    pub no_brace_literal: Rule<'a, Expr>,
}

impl<'a> ExprParsers<'a> {
    pub fn new() -> ExprParsers<'a> {
        let unrestricted = recursive(|unrestricted| {
            let exprs = ExprParsers::from_unrestricted(with_nesting_limit(unrestricted.boxed()));
            let opens_block =
                |cursor: TokenCursor| cursor.is(TokenKind::OpenBrace) && !cursor.opens_map();
            let brace_atoms = PredictiveChoice::new()
                .when(starts_record, record_literal_parser(&exprs))
                .when(opens_block, block_parser(&exprs).map(precedence::build_block_expr).boxed());
            expr_parser(&exprs, brace_atoms)
        });
        ExprParsers::from_unrestricted(unrestricted.boxed())
    }

    fn from_unrestricted(unrestricted: Rule<'a, Expr>) -> ExprParsers<'a> {
        let no_brace_literal = recursive(|no_brace_literal| {
            let exprs = ExprParsers {
                unrestricted: unrestricted.clone(),
                no_brace_literal: no_brace_literal.boxed(),
            };
            with_nesting_limit(expr_parser(&exprs, PredictiveChoice::new()))
        });
        ExprParsers { unrestricted, no_brace_literal: no_brace_literal.boxed() }
    }
}

pub(super) fn with_span<'a>(kind: Rule<'a, ExprKind>) -> Rule<'a, Expr> {
    kind.map_with(|kind, extra| Expr { kind, span: extra.span() }).boxed()
}

fn expr_parser<'a>(
    exprs: &ExprParsers<'a>,
    extra_atoms: PredictiveChoice<'a, Expr>,
) -> Rule<'a, Expr> {
    let operand = operand_parser(exprs, atom_parser(exprs, extra_atoms));
    let binary_chain = custom(move |input| {
        let first = input.parse(&operand)?;
        let mut rest = Vec::new();
        while let TokenKind::Operator(operator) = peek(input).kind() {
            let operator_token = peek(input);
            input.skip();
            // A `>` may end a type, so the token stream has kept the line end after it. That line
            // end is skipped here, unless the next line starts a new entry.
            if operator_token.is(TokenKind::GREATER) && !operator_token.offset(2).starts_entry() {
                consume_line_end(input);
            }
            rest.push((operator, operator_token.span(), input.parse(&operand)?));
        }
        precedence::build_binary_expr(first, rest)
    });
    range_parser(binary_chain.boxed(), starts_range_end)
}

/// Returns `true` if the token after `..` starts the range's upper bound. In
/// `after normal(5s, 1s) in 1s.. covers "R"`, the keyword `covers` does not.
fn starts_range_end(cursor: TokenCursor) -> bool {
    let is_clause = cursor.keyword().is_some_and(Keyword::starts_clause)
        && !cursor.is_adjacent()
        && cursor.offset(1).kind().is_name();
    cursor.starts_operand() && !is_clause
}

/// Parses a single `bound`, or a range `a..b` or `a..=b` in which either bound may be omitted.
/// `has_end` tests whether the token after the range operator starts an upper bound.
pub(super) fn range_parser<'a>(bound: Rule<'a, Expr>, has_end: TokenPredicate) -> Rule<'a, Expr> {
    let optional_end = optional_if(has_end, bound.clone());
    custom(move |input| {
        let first = peek(input);
        let mut start = None;
        if !first.kind().is_range() {
            let value = input.parse(&bound)?;
            if !peek(input).kind().is_range() {
                return Ok(value);
            }
            start = Some(Box::new(value));
        }
        let inclusive = input.parse(any_token())?.is(TokenKind::DotDotEqual);
        let end = input.parse(&optional_end)?.map(Box::new);
        Ok(Expr { kind: ExprKind::Range { start, end, inclusive }, span: span_from(first, input) })
    })
    .boxed()
}

fn operand_parser<'a>(exprs: &ExprParsers<'a>, atom: Rule<'a, Expr>) -> Rule<'a, Operand> {
    let suffix = suffix_parser(exprs);
    custom(move |input| {
        let (mut prefixes, mut suffixes) = (Vec::new(), Vec::new());
        while let Ok(operator_token) = consume_token_if(
            input,
            |cursor| cursor.is(TokenKind::Bang) || cursor.is(TokenKind::MINUS),
            "",
        ) {
            let operator =
                if operator_token.is(TokenKind::Bang) { UnaryOp::Not } else { UnaryOp::Negate };
            prefixes.push((operator, operator_token.set_role(TokenRole::Prefix).span()));
        }
        let first = peek(input);
        let atom = input.parse(&atom)?;
        let outer_span =
            if first.is(TokenKind::OpenParen) { span_from(first, input) } else { atom.span };
        while matches!(peek(input).kind(), TokenKind::Dot | TokenKind::OpenBracket) {
            suffixes.push(input.parse(&suffix)?);
        }
        Operand::new(prefixes, (atom, outer_span), suffixes)
    })
    .boxed()
}

fn suffix_parser<'a>(exprs: &ExprParsers<'a>) -> Rule<'a, (Suffix, Span)> {
    let is_member = |cursor: TokenCursor| {
        let is_tuple_index = || cursor.text().bytes().all(|byte| byte.is_ascii_digit());
        cursor.kind().is_word() || cursor.is(TokenKind::Number) && is_tuple_index()
    };
    let member = expect_token_if(is_member, "a field or a method")
        .try_map(|cursor, _| parse_name(cursor))
        .then(optional_if(
            |cursor| cursor.is(TokenKind::OpenParen),
            delimited_list(exprs.unrestricted.clone(), TokenKind::CloseParen),
        ))
        .map(|(name, arguments)| match arguments {
            Some(arguments) => Suffix::Method(name, arguments),
            None => Suffix::Field(name),
        });
    let index = exprs
        .unrestricted
        .clone()
        .then_ignore(expect_token(TokenKind::CloseBracket, "`]`"))
        .map(Suffix::Index);
    PredictiveChoice::new()
        .on(TokenKind::Dot, preceded_by_token(member.boxed()))
        .otherwise(preceded_by_token(index.boxed()))
        .map_with(|suffix, extra| (suffix, extra.span()))
        .boxed()
}

fn atom_parser<'a>(
    exprs: &ExprParsers<'a>,
    extra_atoms: PredictiveChoice<'a, Expr>,
) -> Rule<'a, Expr> {
    let unrestricted = || exprs.unrestricted.clone();
    let block = block_parser(exprs);
    let call = value_name_parser("a function's name")
        .then(delimited_list(unrestricted(), TokenKind::CloseParen))
        .map(|(name, arguments)| ExprKind::Call(Box::new(name), arguments));
    let map_entry = unrestricted()
        .then_ignore(expect_token(TokenKind::Colon, "`:`"))
        .then(unrestricted())
        .boxed();
    let match_expr = preceded_by_token(exprs.no_brace_literal.clone())
        .then(braced_list(match_arm_parser(exprs, block.clone()), ListKind::Values))
        .map(|(scrutinee, arms)| ExprKind::Match(Box::new(scrutinee), arms));
    extra_atoms
        .when(is_plain_value, simple_value_parser(""))
        .on(Keyword::If, if_parser(exprs, block))
        .on(Keyword::Match, with_span(match_expr.boxed()))
        .when(
            |cursor| cursor.kind().is_word() && cursor.offset(1).is(TokenKind::OpenParen),
            with_span(call.boxed()),
        )
        .on(
            TokenKind::OpenParen,
            group_or_tuple_parser(unrestricted(), |elements, span| Expr {
                kind: ExprKind::Tuple(elements),
                span,
            }),
        )
        .on(
            TokenKind::OpenBracket,
            with_span(
                delimited_list(unrestricted(), TokenKind::CloseBracket).map(ExprKind::List).boxed(),
            ),
        )
        .when(
            |cursor| cursor.opens_map(),
            with_span(braced_list(map_entry, ListKind::Values).map(ExprKind::Map).boxed()),
        )
        .when(|cursor| cursor.kind().ends_entry(), missing_expr_parser())
        .otherwise(simple_value_parser("an expression"))
}

/// Returns `true` at a number or at a name that is not called. This most common atom is tested
/// first.
fn is_plain_value(cursor: TokenCursor) -> bool {
    cursor.is(TokenKind::Number)
        || cursor.is(TokenKind::Name) && !cursor.offset(1).is(TokenKind::OpenParen)
}

/// Reports a missing expression and outputs an `Error` node, so that an incomplete entry stays in
/// the AST for the language server.
fn missing_expr_parser<'a>() -> Rule<'a, Expr> {
    let placeholder = peek_token().map(|next| {
        let end = next.offset(-1).span().end.min(next.span().start);
        Expr { kind: ExprKind::Error, span: Span::new(end, end) }
    });
    simple_value_parser("an expression").recover_with(via_parser(placeholder)).boxed()
}

fn if_parser<'a>(exprs: &ExprParsers<'a>, block: Rule<'a, Block>) -> Rule<'a, Expr> {
    let arm = any_token()
        .map(|keyword| keyword.span())
        .then(exprs.no_brace_literal.clone())
        .then(block.clone())
        .map(|((keyword_span, condition), body)| precedence::IfArm {
            keyword_span,
            condition,
            body,
        })
        .boxed();
    let else_if_arms = repeated_while(
        |cursor| {
            is_else(cursor) && cursor.skip_line_end().offset(1).skip_line_end().is(Keyword::If)
        },
        preceded_by_token(arm.clone()),
    );
    arm.then(else_if_arms)
        .then(optional_if(is_else, preceded_by_token(block)))
        .try_map(|((first, mut arms), else_block), span| {
            arms.insert(0, first);
            precedence::build_if_expr(arms, else_block, span)
        })
        .boxed()
}

fn is_else(cursor: TokenCursor) -> bool {
    cursor.continues_with(Keyword::Else)
}

fn starts_record(cursor: TokenCursor) -> bool {
    cursor.kind().is_word()
        && cursor.offset(1).is(TokenKind::OpenBrace)
        && !cursor.keyword().is_some_and(Keyword::is_reserved)
}

fn record_literal_parser<'a>(exprs: &ExprParsers<'a>) -> Rule<'a, Expr> {
    let field = word_parser("a field's name")
        .then(optional_after(TokenKind::Colon, exprs.unrestricted.clone()))
        .map(|(name, value)| {
            let shorthand_value =
                || Expr { kind: ExprKind::Name(name.text.clone()), span: name.span };
            let value = value.unwrap_or_else(shorthand_value);
            (name, value)
        });
    let record = word_parser("").then(braced_list(field.boxed(), ListKind::Values));
    with_span(record.map(|(name, fields)| ExprKind::Record(Box::new(name), fields)).boxed())
}
