//! Parses bracketed and braced lists. Error recovery resumes at the next entry of a braced list.

use super::combinators::*;
use super::lookahead::TokenCursor;
use crate::source::Span;
use crate::syntax::stream::TokenRole;
use crate::syntax::token::TokenKind;
use chumsky::prelude::{Parser, custom};

/// The kind of entries that a braced list contains.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ListKind {
    /// Declarations or statements, which may contain commas.
    Lines,
    /// Short entries, which a comma always terminates.
    Values,
}

/// The list length at which the remaining entries are counted, to reserve their capacity exactly.
const EXACT_RESERVE_THRESHOLD: usize = 4096;

/// Parses `(a, b)`, `[a, b]` or `<a, b>`, with an optional trailing comma. The caller must have
/// checked the opening bracket by lookahead.
pub(super) fn delimited_list<'a, T: 'a>(rule: Rule<'a, T>, closer: TokenKind) -> Rule<'a, Vec<T>> {
    let expected = match closer {
        TokenKind::CloseParen => "`,` or `)`",
        TokenKind::CloseBracket => "`,` or `]`",
        _ => "`,` or `>`",
    };
    let contents = custom(move |input| {
        let mut elements = Vec::new();
        while !peek(input).is(closer) {
            elements.push(input.parse(&rule)?);
            if consume_token_if(input, |cursor| cursor.is(TokenKind::Comma), "").is_err() {
                break;
            }
        }
        Ok(elements)
    });
    contents.delimited_by(any_token(), expect_token(closer, expected)).boxed()
}

/// Parses `(a, b)` and `(a,)` as tuples, and `(a)` as `a`.
pub(super) fn group_or_tuple_parser<'a, T: 'a>(
    rule: Rule<'a, T>,
    make_tuple: fn(Vec<T>, Span) -> T,
) -> Rule<'a, T> {
    delimited_list(rule, TokenKind::CloseParen)
        .then(peek_token())
        .map_with(move |(mut elements, next), extra| {
            let has_trailing_comma = next.offset(-2).is(TokenKind::Comma);
            if elements.len() == 1 && !has_trailing_comma {
                elements.swap_remove(0)
            } else {
                make_tuple(elements, extra.span())
            }
        })
        .boxed()
}

/// Parses `{ … }`, which may start on the next line, and outputs its entries and its span.
/// `make_error_entry` builds the replacement, if any, for an entry with a syntax error.
pub(super) fn braced_list_with_span<'a, T: 'a>(
    entry: Rule<'a, T>,
    list_kind: ListKind,
    make_error_entry: fn(Span) -> Option<T>,
) -> Rule<'a, (Vec<T>, Span)> {
    let opener =
        expect_token_if(|cursor| cursor.opens_body(), "`{`").rewind().ignore_then(any_token());
    opener
        .then(entries_parser(entry, list_kind, make_error_entry))
        .then(any_token())
        .map(|((opener, entries), closer)| (entries, opener.span().to(closer.span())))
        .boxed()
}

/// Parses `{ … }`, and omits the entries that have syntax errors.
pub(super) fn braced_list<'a, T: 'a>(entry: Rule<'a, T>, list_kind: ListKind) -> Rule<'a, Vec<T>> {
    braced_list_with_span(entry, list_kind, |_| None).map(|(entries, _)| entries).boxed()
}

/// Parses entries up to a closing brace or the end of the file. After a syntax error, emits the
/// error and skips to the next entry.
pub(super) fn entries_parser<'a, T: 'a>(
    entry: Rule<'a, T>,
    list_kind: ListKind,
    make_error_entry: fn(Span) -> Option<T>,
) -> Rule<'a, Vec<T>> {
    custom(move |input| {
        let mut elements = Vec::new();
        loop {
            let start = peek(input);
            if start.kind().is_separator() {
                input.skip();
                continue;
            }
            if start.kind().ends_entry() {
                return Ok(elements);
            }
            start.set_role(TokenRole::EntryStart);
            // Growth by doubling would peak at three times the memory that a long list needs.
            if elements.len() == EXACT_RESERVE_THRESHOLD {
                elements.reserve_exact(estimate_remaining_entries(start));
            }
            // `recover_with` is unsuitable: its rewind would drop the errors of lists nested in the
            // entry.
            let (error, recovery_start) = match input.parse(&entry) {
                Ok(entry) => {
                    elements.push(entry);
                    let Some(error) = find_terminator_error(peek(input), list_kind) else {
                        continue;
                    };
                    (error, peek(input))
                }
                Err(error) => (error, start),
            };
            input.emit(error);
            elements.extend(make_error_entry(skip_entry(input, recovery_start, list_kind)));
        }
    })
    .boxed()
}

/// Counts the lines from `start` to the end of the list. Commas are not counted, because one line
/// may declare many states.
fn estimate_remaining_entries(start: TokenCursor) -> usize {
    let rest = std::iter::successors(Some(start), |cursor| Some(cursor.skip_group()));
    let kinds = rest.map(TokenCursor::kind);
    let list_tokens = kinds.take_while(|kind| kind.is_separator() || !kind.ends_entry());
    1 + list_tokens.filter(|&kind| kind == TokenKind::LineEnd).count()
}

/// Returns an error unless the entry that precedes `cursor` is properly terminated.
pub(super) fn find_terminator_error(
    cursor: TokenCursor,
    list_kind: ListKind,
) -> Option<ParseError> {
    let (before, after) = (cursor.offset(-2), cursor.offset(2));
    // `{1,2}` and `{1:2,3:4}` are lists, but `@ 0,5`, `low: 0,5` and `0..1,000` are malformed
    // numbers.
    let splits_number = cursor.is_decimal_comma()
        && (list_kind == ListKind::Lines
            || before.is(TokenKind::At)
            || before.is(TokenKind::Colon) && !after.is(TokenKind::Colon)
            || cursor.offset(1).text().starts_with("00"));
    let is_end = cursor.kind().ends_entry() || cursor.offset(-1).is(TokenKind::CloseBrace);
    let expected = match list_kind {
        ListKind::Lines => "the end of the line",
        ListKind::Values => "`,` or `}`",
    };
    (splits_number || !is_end).then(|| ParseError::Expected(cursor.span(), expected))
}

/// Advances `input` to the end of the invalid entry, and returns the span from `start` to that end.
fn skip_entry(input: &mut ParserInput, start: TokenCursor, list_kind: ListKind) -> Span {
    let is_end = |cursor: TokenCursor| match cursor.kind() {
        TokenKind::Comma => list_kind == ListKind::Values,
        TokenKind::LineEnd => list_kind == ListKind::Values || !cursor.starts_clause(),
        kind => kind.ends_entry(),
    };
    let error_index = peek(input).index;
    let mut end = start.skip_group();
    while end.index < error_index || !is_end(end) {
        end = end.skip_group();
    }
    (error_index..end.index).for_each(|_| input.skip());
    start.span().to(end.offset(-1).span())
}
