//! The source formatter. It normalizes indentation and the spaces between tokens, and preserves
//! token spelling, comments and line breaks.

use super::print::{INDENT, print};
use super::stream::TokenRole;
use super::token::{Keyword, TokenKind};
use super::token_roles::{AnnotatedToken, annotate_tokens};
use crate::diagnostic::Diagnostic;
use crate::source::{SourceFile, Sources};
use crate::syntax::ast::{BinaryOp, File};

/// Returns the formatted text of `file`, or its syntax errors. Every line gets the line ending of
/// the file's first line.
pub fn format(file: &SourceFile) -> Result<String, Vec<Diagnostic>> {
    let (tokens, ast, diagnostics) = annotate_tokens(file);
    if !diagnostics.is_empty() {
        return Err(diagnostics);
    }
    let text = format_tokens(&tokens, file);
    if text == file.text || parses_to_same_ast(&text, &ast) {
        return Ok(text);
    }
    let path = file.path.display();
    Err(vec![
        Diagnostic::error(format!("cannot format `{path}` without changing its meaning"))
            .note("this is a bug in `mtl`, not in the file; please report it"),
    ])
}

fn parses_to_same_ast(text: &str, ast: &File) -> bool {
    let mut sources = Sources::default();
    sources.add("", text.to_owned()).is_ok_and(|file| {
        let (reparsed, diagnostics) = super::parse(file);
        diagnostics.is_empty() && print(&reparsed) == print(ast)
    })
}

fn format_tokens(tokens: &[AnnotatedToken], file: &SourceFile) -> String {
    let first_line_end = tokens.iter().find(|token| token.kind == TokenKind::LineEnd);
    let line_end = first_line_end.map_or("\n", |token| &file.text[file.range(token.span)]);
    let lines: Vec<_> =
        tokens[..tokens.len() - 1].split(|token| token.kind == TokenKind::LineEnd).collect();
    let mut formatter = Formatter {
        file,
        text: String::new(),
        open_brackets: Vec::new(),
        type_argument_depth: 0,
        last_code_kind: None,
    };
    let mut next_code_line = 0;
    let mut previous_token: Option<&AnnotatedToken> = None;
    for (index, line) in lines.iter().enumerate() {
        let Some(first_token) = line.first() else {
            continue;
        };
        let follows_blank = index > 0 && lines[index - 1].is_empty();
        if follows_blank
            && previous_token.is_some_and(|previous_token| !previous_token.kind.is_opener())
            && !first_token.kind.is_closer()
        {
            formatter.text += line_end;
        }
        // A comment is indented like the next line of code.
        next_code_line = next_code_line.max(index);
        while lines.get(next_code_line).is_some_and(|line| find_first_code_token(line).is_none()) {
            next_code_line += 1;
        }
        let indent = formatter.compute_indent(
            first_token,
            lines.get(next_code_line).and_then(|line| find_first_code_token(line)),
        );
        formatter.write_line(line, indent);
        formatter.text += line_end;
        previous_token = line.last();
    }
    formatter.text
}

fn find_first_code_token(line: &[AnnotatedToken]) -> Option<&AnnotatedToken> {
    line.iter().find(|token| !token.kind.is_comment())
}

struct Formatter<'a> {
    file: &'a SourceFile,
    text: String,
    /// The stack of open brackets, each with the indentation level of its line.
    open_brackets: Vec<(TokenKind, usize)>,
    /// The number of open type argument lists (`<`).
    type_argument_depth: usize,
    /// The kind of the last token written that is not a comment.
    last_code_kind: Option<TokenKind>,
}

impl Formatter<'_> {
    /// Returns the indentation level of the line that starts with `first_token`. `code_token` is
    /// the first token on or after that line that is not a comment.
    fn compute_indent(
        &self,
        first_token: &AnnotatedToken,
        code_token: Option<&AnnotatedToken>,
    ) -> usize {
        let (opener, inner_indent) = self
            .open_brackets
            .last()
            .map_or((TokenKind::OpenBrace, 0), |&(kind, indent)| (kind, indent + 1));
        if first_token.kind.is_closer() {
            return inner_indent - 1;
        }
        let is_continuation = code_token.is_some_and(|code_token| match code_token.kind {
            TokenKind::Keyword(Keyword::Else) => self.last_code_kind != Some(TokenKind::CloseBrace),
            TokenKind::OpenBrace | TokenKind::Semicolon => false,
            kind => !kind.is_closer() && !code_token.roles.contains(TokenRole::EntryStart),
        });
        inner_indent + usize::from(opener == TokenKind::OpenBrace && is_continuation)
    }

    fn write_line(&mut self, line: &[AnnotatedToken], mut indent: usize) {
        self.text += &INDENT.repeat(indent);
        let leading_comment_count = line.iter().take_while(|token| token.kind.is_comment()).count();
        for (index, token) in line.iter().enumerate() {
            let closes_type = token.kind == TokenKind::GREATER && self.type_argument_depth > 0;
            if index > 0
                && (index <= leading_comment_count
                    || !closes_type
                        && needs_space_before(
                            &line[leading_comment_count..],
                            index - leading_comment_count,
                        ))
            {
                self.text.push(' ');
            }
            let token_text = &self.file.text[self.file.range(token.span)];
            self.text += if token.kind == TokenKind::LineComment {
                token_text.trim_end()
            } else {
                token_text
            };
            self.type_argument_depth += usize::from(token.roles.contains(TokenRole::TypeArguments));
            self.type_argument_depth -= usize::from(closes_type);
            if token.kind.is_opener() {
                self.open_brackets.push((token.kind, indent));
            } else if token.kind.is_closer() {
                // A bracket that opens after `…)` takes the indentation of the line that opened the
                // `(`.
                indent = self
                    .open_brackets
                    .pop()
                    .map_or(indent, |(_, opener_indent)| opener_indent.min(indent));
            }
            if !token.kind.is_comment() {
                self.last_code_kind = Some(token.kind);
            }
        }
    }
}

/// Returns `true` if a space belongs before `line[index]`. `line` must not start with a comment.
fn needs_space_before(line: &[AnnotatedToken], index: usize) -> bool {
    use TokenKind::*;
    let (left, right) = (line[index - 1], line[index]);
    let was_spaced = left.span.end < right.span.start;
    let is_fraction =
        |slash_index: usize| match line.get(slash_index.wrapping_sub(1)..slash_index + 2) {
            Some([numerator, slash, denominator]) => {
                [numerator.kind, slash.kind, denominator.kind]
                    == [Number, Operator(BinaryOp::Divide), Number]
                    && numerator.span.end + 1 == denominator.span.start
            }
            _ => false,
        };
    match (left.kind, right.kind) {
        (_, LineComment) => true,
        (OpenParen | OpenBracket, _) | (_, CloseParen | CloseBracket | Comma | Semicolon) => false,
        (_, BlockComment) | (BlockComment, _) => true,
        // At the start of a line, the space distinguishes a continued subtraction from a negation.
        (TokenKind::MINUS, _) if index == 1 => {
            was_spaced || !left.roles.contains(TokenRole::Prefix)
        }
        _ if left.roles.contains(TokenRole::Prefix)
            || left.roles.contains(TokenRole::TypeArguments) =>
        {
            false
        }
        _ if right.roles.contains(TokenRole::TypeArguments)
            || is_fraction(index)
            || is_fraction(index - 1) =>
        {
            false
        }
        _ if right.roles.contains(TokenRole::EntryStart) => true,
        (Number, Dot) => was_spaced,
        (Dot | ColonColon | Hash, _)
        | (_, Dot | ColonColon | Colon | Question)
        | (OpenBrace, CloseBrace) => false,
        (DotDot | DotDotEqual, Keyword(_)) => was_spaced,
        (
            DotDot | DotDotEqual,
            OpenBrace | CloseBrace | Equal | CompoundAssign(_) | FatArrow | Bar | At,
        ) => true,
        (DotDot | DotDotEqual, _) => false,
        (_, OpenParen | OpenBracket | DotDot | DotDotEqual) => !ends_operand(left.kind),
        _ => true,
    }
}

fn ends_operand(kind: TokenKind) -> bool {
    let is_constant =
        matches!(kind, TokenKind::Keyword(Keyword::True | Keyword::False | Keyword::None));
    kind.is_closer()
        || is_constant
        || matches!(kind, TokenKind::Name | TokenKind::Number | TokenKind::String)
}
