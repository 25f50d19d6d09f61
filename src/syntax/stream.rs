//! Prepares the parser's input: removes comments, balances brackets, and keeps only the line ends
//! that may terminate an entry (a declaration, a statement or an element of a braced list).

use super::brackets::balance_brackets;
use super::diagnostics::SyntaxErrorSink;
use super::lexer::tokenize;
use super::token::{Keyword, Token, TokenKind, is_line_end};
use crate::source::{SourceFile, Span};
use std::cell::Cell;

pub(super) struct TokenStream<'a> {
    pub file: &'a SourceFile,
    /// The last token is always [`TokenKind::FileEnd`].
    pub tokens: Vec<Token>,
    /// The text of each `///` comment block, keyed and sorted by the offset of the token that
    /// follows it.
    docs: Vec<(u32, Box<str>)>,
    /// The roles of each token, indexed like `tokens`. Empty if roles are not being recorded.
    pub roles: Vec<Cell<TokenRoles>>,
}

/// A syntactic role of a token, which only the parser can determine.
#[derive(Clone, Copy)]
pub(super) enum TokenRole {
    /// A name, even if it is spelled like a keyword or quoted.
    Name,
    /// The first token of an entry of a braced list or of the file.
    EntryStart,
    /// The `-` of `-x`.
    Prefix,
    /// The `<` of `list<int>`.
    TypeArguments,
}

/// A bit set of [`TokenRole`]s.
#[derive(Clone, Copy, Default)]
pub(super) struct TokenRoles(u8);

impl TokenRoles {
    pub fn with(self, role: TokenRole) -> TokenRoles {
        TokenRoles(self.0 | 1 << role as u8)
    }

    pub fn contains(self, role: TokenRole) -> bool {
        self.with(role).0 == self.0
    }
}

impl<'a> TokenStream<'a> {
    pub fn new(file: &'a SourceFile, errors: &mut SyntaxErrorSink) -> TokenStream<'a> {
        let mut tokens = tokenize(file, errors);
        let docs = extract_doc_comments(&mut tokens, file);
        errors.start_next_stage();
        let mut tokens = balance_brackets(tokens, file, errors);
        errors.start_next_stage();
        join_continuation_lines(&mut tokens);
        TokenStream { file, tokens, docs, roles: Vec::new() }
    }

    #[inline]
    pub fn text(&self, span: Span) -> &'a str {
        &self.file.text[self.file.range(span)]
    }

    /// Returns the text of the `///` comment above the token at which `span` starts, if there is
    /// one.
    pub fn find_doc_comment(&self, span: Span) -> Option<Box<str>> {
        let index = self.docs.binary_search_by_key(&span.start, |doc| doc.0).ok()?;
        Some(self.docs[index].1.clone())
    }
}

/// Returns the text of a `///` comment, or `None` if `comment` is any other comment.
pub(super) fn parse_doc_line(comment: &str) -> Option<&str> {
    let line = comment.strip_prefix("///").filter(|line| !line.starts_with('/'))?;
    Some(line.strip_prefix(' ').unwrap_or(line).trim_end())
}

/// Removes comments and empty lines from `tokens`. Returns each `///` comment block with the offset
/// of the token that follows it.
fn extract_doc_comments(tokens: &mut Vec<Token>, file: &SourceFile) -> Vec<(u32, Box<str>)> {
    let mut docs = Vec::new();
    let mut doc_lines = Vec::new();
    let mut starts_line = true;
    tokens.retain_mut(|token| {
        if token.kind.is_comment() {
            let text = &file.text[file.range(token.span)];
            doc_lines.extend(parse_doc_line(text).filter(|_| starts_line));
            if !text.contains(is_line_end) {
                return false;
            }
            token.kind = TokenKind::LineEnd;
        }
        let ends_line = token.kind == TokenKind::LineEnd;
        if !ends_line && !doc_lines.is_empty() {
            docs.push((token.span.start, std::mem::take(&mut doc_lines).join("\n").into()));
        }
        !(std::mem::replace(&mut starts_line, ends_line) && ends_line)
    });
    docs
}

/// Removes the line ends that cannot terminate an entry in any context. The parser itself looks
/// past the remaining ones for a clause or an opening brace.
fn join_continuation_lines(tokens: &mut Vec<Token>) {
    let mut open_brackets = Vec::new();
    let mut kept_count = 0;
    for index in 0..tokens.len() {
        let token = tokens[index];
        if token.kind.is_opener() {
            open_brackets.push(token.kind);
        } else if token.kind.is_closer() {
            open_brackets.pop();
        } else if token.kind == TokenKind::LineEnd {
            let is_in_braces =
                open_brackets.last().is_none_or(|&kind| kind == TokenKind::OpenBrace);
            let (before, after) = (&tokens[..kept_count], &tokens[index + 1..]);
            if !is_in_braces || is_incomplete_line(before, after) || is_continuation(after) {
                continue;
            }
        }
        tokens[kept_count] = token;
        kept_count += 1;
    }
    tokens.truncate(kept_count);
}

/// Returns the kinds of the first `N` tokens, padded with `TokenKind::FileEnd`.
fn peek_kinds<const N: usize>(tokens: &[Token]) -> [TokenKind; N] {
    std::array::from_fn(|index| tokens.get(index).map_or(TokenKind::FileEnd, |token| token.kind))
}

/// Returns `true` if the line end between `before` and `after` follows a token that needs a
/// continuation.
fn is_incomplete_line(before: &[Token], after: &[Token]) -> bool {
    use TokenKind::*;
    match before.last().map(|token| token.kind) {
        None | Some(OpenBrace | Comma | Semicolon | FatArrow) => true,
        // A `>` may end a type.
        Some(TokenKind::GREATER) => false,
        Some(DotDot) if ends_in_truncation(before) => false,
        Some(
            Operator(_) | Equal | CompoundAssign(_) | Arrow | At | Colon | ColonColon | Dot | Bar
            | DotDot | DotDotEqual,
        ) => !starts_new_entry(after),
        _ => false,
    }
}

/// Returns `true` if the last line of `tokens` ends like `normal(5, 1) in 0..`, which is complete
/// without an upper bound.
fn ends_in_truncation(tokens: &[Token]) -> bool {
    const MAX_BOUND_TOKENS: usize = 64;
    let pairs = tokens.windows(2).rev().take(MAX_BOUND_TOKENS).map(peek_kinds);
    pairs
        .take_while(|[_, kind]| {
            !matches!(
                kind,
                TokenKind::LineEnd
                    | TokenKind::Semicolon
                    | TokenKind::OpenBrace
                    | TokenKind::CloseBrace
            )
        })
        .any(|pair| pair == [TokenKind::CloseParen, Keyword::In.into()])
}

/// Returns `true` if `line` can only be the start of an entry. An incomplete previous line is then
/// not joined to it, so that its syntax error does not cascade.
pub(super) fn starts_new_entry(line: &[Token]) -> bool {
    match peek_kinds(line) {
        [TokenKind::Keyword(keyword), TokenKind::Name] => {
            keyword.starts_declaration() || keyword == Keyword::Let
        }
        [first, second] if first.is_name() => second == TokenKind::Arrow || second.is_assignment(),
        [first, second] => {
            first.ends_entry() || [first, second] == [TokenKind::STAR, TokenKind::Arrow]
        }
    }
}

/// Returns `true` if `line` starts with a token that continues the previous line.
fn is_continuation(line: &[Token]) -> bool {
    match peek_kinds(line) {
        // `- b` continues a subtraction, whereas `-b` starts a new expression.
        [TokenKind::MINUS, _] => line[0].span.end < line[1].span.start,
        [TokenKind::STAR, next] => !matches!(
            next,
            TokenKind::Arrow
                | TokenKind::LineEnd
                | TokenKind::Comma
                | TokenKind::At
                | TokenKind::Hash
                | TokenKind::Keyword(Keyword::On)
        ),
        [first, _] => {
            first.is_assignment()
                || matches!(
                    first,
                    TokenKind::Operator(_)
                        | TokenKind::Dot
                        | TokenKind::At
                        | TokenKind::Bar
                        | TokenKind::FatArrow
                        | TokenKind::Comma
                )
        }
    }
}
