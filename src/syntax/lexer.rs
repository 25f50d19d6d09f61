//! Splits source text into tokens with `logos`. A symbol that is a common mistake for a valid one,
//! such as `→` for `->`, is reported and then lexed as the valid symbol.

use super::ast::BinaryOp;
use super::diagnostics::{SyntaxErrorSink, truncate_for_message};
use super::literal::{continues_identifier, starts_identifier};
use super::token::{Lexer, Token, TokenKind, bump_while, is_line_end, lex_rest_of_line};
use crate::diagnostic::Diagnostic;
use crate::source::{SourceFile, Span};
use logos::Logos;

/// Returns all tokens of `file`, including comments and line ends, followed by
/// [`TokenKind::FileEnd`].
pub(super) fn tokenize(file: &SourceFile, errors: &mut SyntaxErrorSink) -> Vec<Token> {
    let mut tokens = Vec::with_capacity(file.text.len() / 4 + 1);
    let mut lexer = TokenKind::lexer(&file.text);
    while let Some(kind) = lexer.next() {
        let kind = match kind {
            Ok(TokenKind::Hash) if !lexer.remainder().starts_with(|c: char| c.is_ascii_digit()) => {
                lex_unrecognized(&mut lexer, file, errors)
            }
            Ok(TokenKind::Unknown) | Err(()) => lex_unrecognized(&mut lexer, file, errors),
            Ok(kind) => Some(kind),
        };
        let Some(kind) = kind else { continue };
        let span = file.span_of(lexer.span());
        if kind == TokenKind::Operator(BinaryOp::GreaterOrEqual)
            && lexer.slice() == ">="
            && is_in_type_arguments(&tokens, file)
        {
            let middle = span.start + 1;
            tokens.push(Token { kind: TokenKind::GREATER, span: Span::new(span.start, middle) });
            tokens.push(Token { kind: TokenKind::Equal, span: Span::new(middle, span.end) });
        } else {
            tokens.push(Token { kind, span });
        }
    }
    let end = file.span().end;
    tokens.push(Token { kind: TokenKind::FileEnd, span: Span::new(end, end) });
    tokens
}

/// Returns `true` if `tokens` end in an open type argument list, as in `: list<int`. A following
/// `>=` must then be split into `>` and `=`.
fn is_in_type_arguments(tokens: &[Token], file: &SourceFile) -> bool {
    const MAX_TYPE_TOKENS: usize = 64;
    let mut depth = 0;
    for window in tokens.windows(3).rev().take(MAX_TYPE_TOKENS) {
        match window[2].kind {
            TokenKind::LESS if window[0].kind == TokenKind::Colon => {
                return depth == 0
                    && matches!(&file.text[file.range(window[1].span)], "list" | "map");
            }
            TokenKind::LESS => depth += 1,
            TokenKind::GREATER => depth -= 1,
            TokenKind::Name
            | TokenKind::Comma
            | TokenKind::Question
            | TokenKind::OpenParen
            | TokenKind::CloseParen => {}
            _ => break,
        }
    }
    false
}

fn is_space(c: char) -> bool {
    // Zero-width characters count too: the byte order mark, and those in text copied from web
    // pages.
    c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2060}')
}

/// Lexes input that the `logos` table does not accept, and reports it unless it is a non-ASCII
/// identifier or whitespace. Returns `None` for whitespace.
#[cold]
fn lex_unrecognized(
    lexer: &mut Lexer,
    file: &SourceFile,
    errors: &mut SyntaxErrorSink,
) -> Option<TokenKind> {
    let first_char = lexer.slice().chars().next()?;
    if is_space(first_char) {
        return None;
    }
    if starts_identifier(first_char) {
        bump_while(lexer, continues_identifier);
        return Some(TokenKind::Name);
    }
    let start = file.span_of(lexer.span()).start;
    let prefix_span = |length: u32| Span::new(start, start + length);
    let (kind, diagnostic) = match first_char {
        '"' => (
            TokenKind::String,
            Diagnostic::error("this string is never closed")
                .label(prefix_span(1), "opened here")
                .hint("end it with `\"` on the same line; write a line break as `\\n`"),
        ),
        '/' => (
            TokenKind::Unknown,
            Diagnostic::error("this comment is never closed")
                .label(prefix_span(2), "opened here")
                .hint("end it with `*/`; comments nest, so each `/*` inside needs its own"),
        ),
        '#' => {
            lex_rest_of_line(lexer);
            (
                TokenKind::LineComment,
                Diagnostic::error("`#` does not start a comment")
                    .label(prefix_span(1), "")
                    .hint("write `//` instead"),
            )
        }
        '\0' => {
            lexer.bump(lexer.remainder().len());
            (
                TokenKind::Unknown,
                Diagnostic::error("this file is not UTF-8 text")
                    .label(prefix_span(1), "a zero byte")
                    .hint("if it was saved as UTF-16 (\"Unicode\"), save it again as UTF-8"),
            )
        }
        _ if is_foreign_quote(first_char) => (TokenKind::String, lex_foreign_string(lexer, file)),
        _ => diagnose_foreign_symbol(lexer, file, first_char),
    };
    errors.report(prefix_span(1), || diagnostic);
    Some(kind)
}

fn is_foreign_quote(c: char) -> bool {
    "'`‘’‚“”„«»".contains(c)
}

/// Consumes a string that starts with a quote other than `"`, and returns the error for it.
fn lex_foreign_string(lexer: &mut Lexer, file: &SourceFile) -> Diagnostic {
    let start = lexer.span().end;
    bump_while(lexer, |c| !is_foreign_quote(c) && c != '"' && !is_line_end(c));
    let content = truncate_for_message(&file.text[start..lexer.span().end]);
    if let Some(closer) = lexer.remainder().chars().next().filter(|&c| !is_line_end(c)) {
        lexer.bump(closer.len_utf8());
    }
    Diagnostic::error("strings and quoted names take straight double quotes")
        .label(file.span_of(lexer.span()), "")
        .hint(format!("write `\"{content}\"`"))
}

/// Returns the kind of the token that the current symbol was probably meant to be
/// (`TokenKind::Unknown` if there is none), and the error for the symbol.
fn diagnose_foreign_symbol(
    lexer: &Lexer,
    file: &SourceFile,
    first_char: char,
) -> (TokenKind, Diagnostic) {
    let symbol = lexer.slice();
    let replacement = match symbol {
        "→" | "⟶" | "⇒" | "➔" | "-->" => "->",
        "===" => "==",
        "≠" | "!==" | "<>" => "!=",
        "≤" => "<=",
        "≥" => ">=",
        "&" | "∧" => "&&",
        "∨" => "||",
        "¬" | "~" => "!",
        "−" | "–" | "—" => "-",
        "×" => "*",
        "÷" => "/",
        ":=" | "←" => "=",
        "..." | "…" => "..=",
        "，" => ",",
        "：" => ":",
        "；" => ";",
        "（" => "(",
        "）" => ")",
        _ => "",
    };
    let diagnostic = match symbol {
        _ if replacement.is_empty() && first_char.is_control()
            || first_char == '\u{fffd}'
            || first_char == '\u{ad}' =>
        {
            Diagnostic::error(format!("unexpected character U+{:04X}", first_char as u32))
        }
        _ => Diagnostic::error(format!("unexpected `{symbol}`")),
    };
    let diagnostic = diagnostic.label(file.span_of(lexer.span()), "");
    let diagnostic = match symbol {
        "++" => diagnostic.hint("to add one, write `+= 1`"),
        "**" | "^" => diagnostic.hint("for a power, write `pow(base, exponent)`"),
        "\\" => {
            diagnostic.hint("a line continues automatically after an operator, a comma or an arrow")
        }
        "\u{fffd}" => diagnostic
            .hint("this character replaces bytes that are not UTF-8; save the file as UTF-8"),
        _ if replacement.is_empty() && !first_char.is_control() => diagnostic.hint(
            "if it is part of the name of a state or an event, put that name in double quotes",
        ),
        _ if replacement.is_empty() => diagnostic,
        _ => diagnostic.hint(format!("write `{replacement}` instead")),
    };
    let kind = TokenKind::lexer(replacement).next().and_then(Result::ok);
    (kind.unwrap_or(TokenKind::Unknown), diagnostic)
}
