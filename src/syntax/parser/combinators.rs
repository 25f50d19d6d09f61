//! The parser combinators from which the grammar is built.
//!
//! No rule backtracks: each alternative is selected by lookahead, and the selected rule either
//! succeeds or fails the enclosing entry: a declaration, a statement or another element of a list.
//! Parsing therefore takes linear time, and an error is reported at the offending token.
//!
//! The grammar uses `chumsky`'s combinators for sequences, mapping, validation and recursion. Those
//! here replace its optional, repeating and choosing ones, because `chumsky` cannot commit to an
//! alternative:
//!
//! - `or_not`, `repeated`, `separated_by`, `foldl` and `choice` treat an error inside an element as
//!   the absence of the element. They rewind, which also drops the errors that lists nested in the
//!   element have recovered from.
//! - A `select!` or `filter` that does not match records an error even if the token is optional.
//!   That error can later replace the one that says what was expected.

use super::MAX_NESTING_DEPTH;
use super::lookahead::TokenCursor;
use crate::diagnostic::Diagnostic;
use crate::source::Span;
use crate::syntax::token::TokenKind;
use chumsky::input::{InputRef, IterInput};
use chumsky::inspector::SimpleState;
use chumsky::label::LabelError;
use chumsky::prelude::{Boxed, Parser, any, custom, extra};
use chumsky::util::MaybeRef;

pub(super) type TokenInput<'a> = IterInput<TokenCursor<'a>, Span>;
/// The `chumsky` configuration. The parser state is the current nesting depth.
pub(super) type Extra = extra::Full<ParseError, SimpleState<usize>, ()>;
pub(super) type Rule<'a, T> = Boxed<'a, 'a, TokenInput<'a>, T, Extra>;
pub(super) type ParserInput<'a, 'p> = InputRef<'a, 'p, TokenInput<'a>, Extra>;
pub(super) type TokenPredicate = fn(TokenCursor) -> bool;

pub(super) enum ParseError {
    /// The span of an unexpected token, and a user-facing description of what was expected there.
    Expected(Span, &'static str),
    /// An error whose diagnostic is already complete.
    Custom(Box<Diagnostic>),
}

impl From<Diagnostic> for ParseError {
    fn from(diagnostic: Diagnostic) -> ParseError {
        ParseError::Custom(Box::new(diagnostic))
    }
}

impl<'a> chumsky::error::Error<'a, TokenInput<'a>> for ParseError {}

impl<'a, L> LabelError<'a, TokenInput<'a>, L> for ParseError {
    fn expected_found<E: IntoIterator<Item = L>>(
        _: E,
        _: Option<MaybeRef<'a, TokenCursor<'a>>>,
        span: Span,
    ) -> ParseError {
        ParseError::Expected(span, "something else")
    }
}

impl chumsky::span::Span for Span {
    type Context = ();
    type Offset = u32;

    #[inline]
    fn new((): (), range: std::ops::Range<u32>) -> Span {
        Span::new(range.start, range.end)
    }

    fn context(&self) {}

    #[inline]
    fn start(&self) -> u32 {
        self.start
    }

    #[inline]
    fn end(&self) -> u32 {
        self.end
    }
}

#[inline]
pub(super) fn peek<'a>(input: &mut ParserInput<'a, '_>) -> TokenCursor<'a> {
    input.peek().expect("only the last rule takes the end of the file")
}

/// Outputs the next token without consuming it.
pub(super) fn peek_token<'a>() -> impl Parser<'a, TokenInput<'a>, TokenCursor<'a>, Extra> + Copy {
    any().rewind()
}

/// Returns the span from `first` to the last consumed token.
pub(super) fn span_from(first: TokenCursor, input: &mut ParserInput) -> Span {
    first.span().to(peek(input).offset(-1).span())
}

/// Parses one token that satisfies `predicate`. `expected` describes that token in the error.
pub(super) fn expect_token_if<'a>(
    predicate: TokenPredicate,
    expected: &'static str,
) -> impl Parser<'a, TokenInput<'a>, TokenCursor<'a>, Extra> + Copy {
    custom(move |input| consume_token_if(input, predicate, expected))
}

pub(super) fn expect_token<'a>(
    kind: TokenKind,
    expected: &'static str,
) -> impl Parser<'a, TokenInput<'a>, TokenCursor<'a>, Extra> + Copy {
    custom(move |input| consume_token_if(input, |cursor| cursor.is(kind), expected))
}

/// Consumes and returns the next token if it satisfies `predicate`, and otherwise consumes nothing.
#[inline]
pub(super) fn consume_token_if<'a>(
    input: &mut ParserInput<'a, '_>,
    predicate: impl Fn(TokenCursor) -> bool,
    expected: &'static str,
) -> Result<TokenCursor<'a>, ParseError> {
    let cursor = peek(input);
    if !predicate(cursor) {
        return Err(ParseError::Expected(cursor.span(), expected));
    }
    input.skip();
    Ok(cursor)
}

/// Parses any one token, after an optional line end. The caller must have checked it by lookahead.
pub(super) fn any_token<'a>() -> impl Parser<'a, TokenInput<'a>, TokenCursor<'a>, Extra> + Copy {
    custom(|input| {
        consume_line_end(input);
        consume_token_if(input, |_| true, "")
    })
}

pub(super) fn consume_line_end(input: &mut ParserInput) {
    if peek(input).is(TokenKind::LineEnd) {
        input.skip();
    }
}

/// Skips one token, which the caller must have checked by lookahead, and then applies `rule`.
pub(super) fn preceded_by_token<'a, T: 'a>(rule: Rule<'a, T>) -> Rule<'a, T> {
    any_token().ignore_then(rule).boxed()
}

/// Skips a line end, if there is one, and then applies `rule`.
pub(super) fn after_optional_newline<'a, T: 'a>(rule: Rule<'a, T>) -> Rule<'a, T> {
    custom(move |input| {
        consume_line_end(input);
        input.parse(&rule)
    })
    .boxed()
}

/// Applies `rule` if `predicate` holds at the next token, and otherwise outputs `None`.
pub(super) fn optional_if<'a, T: 'a>(
    predicate: TokenPredicate,
    rule: Rule<'a, T>,
) -> impl Parser<'a, TokenInput<'a>, Option<T>, Extra> + Clone {
    custom(move |input| predicate(peek(input)).then(|| input.parse(&rule)).transpose())
}

/// If the next token is a `kind`, skips it and applies `rule`. Otherwise outputs `None`.
pub(super) fn optional_after<'a, T: 'a>(
    kind: impl Into<TokenKind>,
    rule: Rule<'a, T>,
) -> impl Parser<'a, TokenInput<'a>, Option<T>, Extra> + Clone {
    let kind = kind.into();
    custom(move |input| {
        let leading_token = consume_token_if(input, |cursor| cursor.is(kind), "").ok();
        leading_token.map(|_| input.parse(&rule)).transpose()
    })
}

pub(super) fn repeated_while<'a, T: 'a>(
    predicate: TokenPredicate,
    rule: Rule<'a, T>,
) -> impl Parser<'a, TokenInput<'a>, Vec<T>, Extra> + Clone {
    custom(move |input| {
        let mut elements = Vec::new();
        while predicate(peek(input)) {
            elements.push(input.parse(&rule)?);
        }
        Ok(elements)
    })
}

/// Applies `rule` one or more times, separated by single tokens that satisfy `is_separator`.
pub(super) fn separated_by<'a, T: 'a>(
    rule: Rule<'a, T>,
    is_separator: TokenPredicate,
) -> Rule<'a, Vec<T>> {
    custom(move |input| {
        let mut elements = vec![input.parse(&rule)?];
        while consume_token_if(input, is_separator, "").is_ok() {
            elements.push(input.parse(&rule)?);
        }
        Ok(elements)
    })
    .boxed()
}

/// Wraps a recursive `rule` so that it fails beyond `MAX_NESTING_DEPTH` levels.
pub(super) fn with_nesting_limit<'a, T: 'a>(rule: Rule<'a, T>) -> Rule<'a, T> {
    custom(move |input: &mut ParserInput<'a, '_>| {
        if input.state().0 == MAX_NESTING_DEPTH {
            return Err(build_nesting_error(peek(input).span()));
        }
        input.state().0 += 1;
        let result = input.parse(&rule);
        input.state().0 -= 1;
        result
    })
    .boxed()
}

fn build_nesting_error(span: Span) -> ParseError {
    Diagnostic::error("this code is nested too deeply")
        .label(span, format!("more than {MAX_NESTING_DEPTH} levels"))
        .hint("move the inner part into a `fn` or a `let`")
        .into()
}

/// A list of alternatives, of which the first whose lookahead condition holds is applied.
pub(super) struct PredictiveChoice<'a, T>(Vec<(Condition, Rule<'a, T>)>);

enum Condition {
    Is(TokenKind),
    Satisfies(TokenPredicate),
}

impl<'a, T: 'a> PredictiveChoice<'a, T> {
    pub fn new() -> Self {
        PredictiveChoice(Vec::new())
    }

    /// Adds an alternative that is selected if the next token is a `kind`.
    pub fn on(mut self, kind: impl Into<TokenKind>, rule: Rule<'a, T>) -> Self {
        self.0.push((Condition::Is(kind.into()), rule));
        self
    }

    /// Adds an alternative that is selected if `predicate` holds at the next token.
    pub fn when(mut self, predicate: TokenPredicate, rule: Rule<'a, T>) -> Self {
        self.0.push((Condition::Satisfies(predicate), rule));
        self
    }

    /// Builds the parser, with `rule` as the default alternative.
    pub fn otherwise(self, rule: Rule<'a, T>) -> Rule<'a, T> {
        self.when(|_| true, rule).expecting("")
    }

    /// Builds the parser, which fails with `expected` if no alternative is selected.
    pub fn expecting(self, expected: &'static str) -> Rule<'a, T> {
        custom(move |input| {
            let cursor = peek(input);
            let chosen = self.0.iter().find(|(condition, _)| match condition {
                Condition::Is(kind) => cursor.is(*kind),
                Condition::Satisfies(predicate) => predicate(cursor),
            });
            match chosen {
                Some((_, rule)) => input.parse(rule),
                None => Err(ParseError::Expected(cursor.span(), expected)),
            }
        })
        .boxed()
    }
}

/// Applies `rule`, and outputs the result of `build_node` on the `///` comment above the parsed
/// tokens, the output of `rule`, and the span of those tokens.
pub(super) fn with_doc_comment<'a, K: 'a, T: 'a>(
    rule: Rule<'a, K>,
    build_node: fn(Option<Box<str>>, K, Span) -> T,
) -> Rule<'a, T> {
    peek_token()
        .then(rule)
        .map_with(move |(first, kind), extra| {
            let span = extra.span();
            build_node(first.stream.find_doc_comment(span), kind, span)
        })
        .boxed()
}
