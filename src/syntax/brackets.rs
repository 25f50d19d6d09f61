//! Balances brackets before parsing, so that one missing brace causes one error and the parser can
//! skip a bracketed group.
//!
//! If a file has too few or too many closing brackets of a kind, an indentation heuristic decides
//! where to insert or remove one.

use super::diagnostics::SyntaxErrorSink;
use super::token::{Token, TokenKind};
use crate::diagnostic::Diagnostic;
use crate::source::{SourceFile, Span};

struct BracketPair {
    opener: TokenKind,
    closer: TokenKind,
    open_char: char,
    close_char: char,
}

const PAIRS: [BracketPair; 3] = [
    BracketPair {
        opener: TokenKind::OpenParen,
        closer: TokenKind::CloseParen,
        open_char: '(',
        close_char: ')',
    },
    BracketPair {
        opener: TokenKind::OpenBracket,
        closer: TokenKind::CloseBracket,
        open_char: '[',
        close_char: ']',
    },
    BracketPair {
        opener: TokenKind::OpenBrace,
        closer: TokenKind::CloseBrace,
        open_char: '{',
        close_char: '}',
    },
];

/// Returns `tokens` with balanced brackets, and reports each repair to `errors`. Inserted closing
/// brackets have empty spans.
pub(super) fn balance_brackets(
    tokens: Vec<Token>,
    file: &SourceFile,
    errors: &mut SyntaxErrorSink,
) -> Vec<Token> {
    if is_balanced(&tokens) {
        return tokens;
    }
    let mut balancer = BracketBalancer {
        file,
        errors,
        output: Vec::with_capacity(tokens.len()),
        open_brackets: Vec::new(),
        open_counts: [0; 3],
        missing_closer_counts: [0; 3],
        line_indent: 0,
        // An unterminated comment has consumed the closing brackets.
        is_truncated: matches!(tokens[..], [.., Token { kind: TokenKind::Unknown, .. }, _]),
    };
    for token in &tokens {
        if let Some(pair_index) = find_pair_index(token.kind) {
            balancer.missing_closer_counts[pair_index] +=
                if token.kind.is_opener() { 1 } else { -1 };
        }
    }
    let mut starts_line = true;
    for token in tokens {
        balancer.push_token(token, starts_line && token.kind != TokenKind::LineEnd);
        starts_line = token.kind == TokenKind::LineEnd;
    }
    balancer.output
}

/// Returns the index in `PAIRS` of the bracket `kind`, or `None` if `kind` is not a bracket.
fn find_pair_index(kind: TokenKind) -> Option<usize> {
    PAIRS.iter().position(|pair| kind == pair.opener || kind == pair.closer)
}

fn is_balanced(tokens: &[Token]) -> bool {
    let mut open_pairs = Vec::new();
    for token in tokens {
        if token.kind.is_opener() {
            open_pairs.push(find_pair_index(token.kind));
        } else if token.kind.is_closer() && open_pairs.pop() != Some(find_pair_index(token.kind)) {
            return false;
        }
    }
    open_pairs.is_empty()
}

struct BracketBalancer<'a, 'f> {
    file: &'a SourceFile,
    errors: &'a mut SyntaxErrorSink<'f>,
    output: Vec<Token>,
    open_brackets: Vec<OpenBracket>,
    /// The number of entries in `open_brackets` of each kind. Indexed like `PAIRS`.
    open_counts: [usize; 3],
    /// The number of closing brackets that the file lacks, negative if it has too many. Indexed
    /// like `PAIRS`.
    missing_closer_counts: [isize; 3],
    /// The indentation of the current line, in bytes.
    line_indent: u32,
    /// `true` if the file ends in an invalid token, in which case unclosed brackets are not
    /// reported.
    is_truncated: bool,
}

#[derive(Clone, Copy)]
struct OpenBracket {
    pair_index: usize,
    span: Span,
    /// The indentation of the bracket's line, in bytes.
    indent: u32,
    /// The index of the bracket in `BracketBalancer::output`.
    output_index: usize,
    /// `true` if a line inside the group is indented by more than `indent`.
    has_indented_line: bool,
}

impl BracketBalancer<'_, '_> {
    fn push_token(&mut self, token: Token, starts_line: bool) {
        if token.kind == TokenKind::FileEnd {
            while !self.open_brackets.is_empty() {
                self.close_innermost(token);
            }
        } else if starts_line {
            self.start_line(token);
        }
        match find_pair_index(token.kind) {
            Some(pair_index) if token.kind.is_closer() => {
                return self.push_closer(token, pair_index, starts_line);
            }
            Some(pair_index) => {
                let (span, indent, index) = (token.span, self.line_indent, self.output.len());
                self.open_brackets.push(OpenBracket {
                    pair_index,
                    span,
                    indent,
                    output_index: index,
                    has_indented_line: false,
                });
                self.open_counts[pair_index] += 1;
            }
            None => {}
        }
        self.output.push(token);
    }

    /// Records the indentation of the line that starts with `token`. Closes the groups that this
    /// indentation exits, while the file lacks closing brackets of their kind.
    fn start_line(&mut self, token: Token) {
        let line_start = self.file.line_starts()[self.file.line_number_at(token.span.start) - 1];
        self.line_indent = token.span.start - self.file.base - line_start;
        while let Some(opener) = self.open_brackets.last_mut() {
            opener.has_indented_line |= self.line_indent > opener.indent;
            let ends_its_line = self.output[opener.output_index + 1].kind == TokenKind::LineEnd;
            let has_exited_group = self.line_indent < opener.indent
                || self.line_indent == opener.indent
                    && token.kind != PAIRS[opener.pair_index].closer
                    && (opener.has_indented_line || !ends_its_line);
            if !has_exited_group || self.missing_closer_counts[opener.pair_index] <= 0 {
                break;
            }
            self.close_innermost(token);
        }
    }

    /// Matches the closing bracket `token` with an open bracket, or reports and drops it.
    fn push_closer(&mut self, token: Token, pair_index: usize, starts_line: bool) {
        while let Some(&opener) = self.open_brackets.last() {
            let has_excess_closers = self.missing_closer_counts[pair_index] < 0;
            if opener.pair_index == pair_index {
                let is_inside =
                    self.line_indent > opener.indent && (starts_line || opener.has_indented_line);
                if has_excess_closers && is_inside && token.kind == TokenKind::CloseBrace {
                    break;
                }
                return self.pop_and_close(token.span);
            }
            if has_excess_closers && self.missing_closer_counts[opener.pair_index] > 0 {
                return self.replace_mismatched_closer(token, pair_index, opener);
            }
            if has_excess_closers || self.open_counts[pair_index] == 0 {
                break;
            }
            self.close_innermost(token);
        }
        self.missing_closer_counts[pair_index] += 1;
        let BracketPair { open_char: open, close_char: close, .. } = PAIRS[pair_index];
        self.errors.report(token.span, || {
            Diagnostic::error(format!("unmatched `{close}`"))
                .label(token.span, "")
                .hint(format!("remove it, or add the matching `{open}`"))
        });
        self.errors.start_next_stage();
    }

    fn replace_mismatched_closer(&mut self, token: Token, pair_index: usize, opener: OpenBracket) {
        let BracketPair { open_char: open, close_char: close, .. } = PAIRS[opener.pair_index];
        self.errors.report(token.span, || {
            Diagnostic::error(format!(
                "expected `{close}`, found `{}`",
                PAIRS[pair_index].close_char
            ))
            .label(token.span, "")
            .label(opener.span, format!("to close this `{open}`"))
        });
        self.missing_closer_counts[pair_index] += 1;
        self.missing_closer_counts[opener.pair_index] -= 1;
        self.pop_and_close(token.span);
    }

    /// Reports the innermost open bracket as unclosed, and inserts its closing bracket before
    /// `next_token`.
    fn close_innermost(&mut self, next_token: Token) {
        let Some(&opener) = self.open_brackets.last() else {
            return;
        };
        let line_end = self.output.pop_if(|token| token.kind == TokenKind::LineEnd);
        let last_span = self.output.last().map_or(next_token.span, |token| token.span);
        let BracketPair { open_char: open, close_char: close, .. } = PAIRS[opener.pair_index];
        let end = Span::new(last_span.end, last_span.end);
        if !self.is_truncated {
            self.errors.report(opener.span, || {
                Diagnostic::error(format!("this `{open}` is never closed"))
                    .label(opener.span, "opened here")
                    .label(end, format!("the `{close}` may belong here"))
            });
            self.errors.start_next_stage();
        }
        self.missing_closer_counts[opener.pair_index] -= 1;
        self.pop_and_close(end);
        self.output.extend(line_end);
    }

    /// Pops the innermost open bracket, and appends its closing bracket to `output` with `span`.
    fn pop_and_close(&mut self, span: Span) {
        if let Some(opener) = self.open_brackets.pop() {
            self.open_counts[opener.pair_index] -= 1;
            self.output.push(Token { kind: PAIRS[opener.pair_index].closer, span });
        }
    }
}
