//! Classifies tokens for syntax highlighting in a terminal or an editor.

use super::stream::parse_doc_line;
use super::token::{Keyword, TokenKind};
use super::token_roles::annotate_tokens;
use crate::source::{SourceFile, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HighlightClass {
    Keyword,
    /// `true`, `false` or `none`.
    Constant,
    /// An identifier, or a contextual keyword that is used as one.
    Name,
    /// A number, a percentage or a duration.
    Number,
    /// A string or a quoted name.
    String,
    Comment,
    Documentation,
    Operator,
    Punctuation,
    Invalid,
}

/// Returns the span and class of each token of `file` in source order, omitting whitespace and line
/// ends. `file` may have syntax errors. Only a block comment can span lines.
pub fn highlight(file: &SourceFile) -> Vec<(Span, HighlightClass)> {
    let (tokens, ..) = annotate_tokens(file);
    let classified = tokens.into_iter().filter_map(|token| {
        let class = match token.kind {
            TokenKind::LineEnd | TokenKind::FileEnd => return None,
            TokenKind::Keyword(Keyword::True | Keyword::False | Keyword::None) => {
                HighlightClass::Constant
            }
            TokenKind::Keyword(_) => HighlightClass::Keyword,
            TokenKind::Name => HighlightClass::Name,
            TokenKind::Number => HighlightClass::Number,
            TokenKind::String => HighlightClass::String,
            TokenKind::LineComment
                if parse_doc_line(&file.text[file.range(token.span)]).is_some() =>
            {
                HighlightClass::Documentation
            }
            TokenKind::LineComment | TokenKind::BlockComment => HighlightClass::Comment,
            TokenKind::Unknown => HighlightClass::Invalid,
            TokenKind::Colon | TokenKind::ColonColon | TokenKind::Dot => {
                HighlightClass::Punctuation
            }
            kind if kind.is_opener() || kind.ends_entry() => HighlightClass::Punctuation,
            _ => HighlightClass::Operator,
        };
        Some((token.span, class))
    });
    classified.collect()
}
