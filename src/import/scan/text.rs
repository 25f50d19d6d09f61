//! Text with a source span, and a cursor that scans it.

use crate::diagnostic::Diagnostic;
use crate::source::{SourceFile, Span};
use std::borrow::Cow;
use std::ops::{Deref, Range};

#[derive(Clone, Debug, Default)]
pub struct SpannedText<'a> {
    pub text: Cow<'a, str>,
    pub span: Span,
    /// The length in bytes of the prefix that is identical to the source. Offsets after the first
    /// escape sequence have no exact source location.
    verbatim_len: usize,
}

pub struct TextCursor<'a> {
    source: &'a SpannedText<'a>,
    text: &'a str,
    pub offset: usize,
}

impl<'a> SpannedText<'a> {
    pub fn from_file(file: &'a SourceFile) -> SpannedText<'a> {
        SpannedText {
            text: file.text.as_str().into(),
            span: file.span(),
            verbatim_len: file.text.len(),
        }
    }

    /// Creates text whose offsets have no exact location: every subslice has all of `span`.
    pub fn with_approximate_span(text: impl Into<Cow<'a, str>>, span: Span) -> SpannedText<'a> {
        let text = text.into();
        SpannedText { text, span, verbatim_len: 0 }
    }

    /// Returns `text`, the result of decoding the escape sequences in `self`, with the span of
    /// `self`.
    pub fn with_decoded_text<'d>(&self, text: impl Into<Cow<'d, str>>) -> SpannedText<'d> {
        let text = text.into();
        let common_prefix_len = self.bytes().zip(text.bytes()).take_while(|(a, b)| a == b).count();
        let verbatim_len = text.floor_char_boundary(common_prefix_len.min(self.verbatim_len));
        SpannedText { text, span: self.span, verbatim_len }
    }

    #[inline]
    pub fn span_of(&self, range: Range<usize>) -> Span {
        let to_source_offset =
            |offset: usize| self.span.start + offset.min(self.verbatim_len) as u32;
        let end = if range.end <= self.verbatim_len {
            to_source_offset(range.end)
        } else {
            self.span.end
        };
        Span::new(to_source_offset(range.start), end)
    }

    /// Returns `slice`, which must borrow from this text, with its source span.
    #[inline]
    pub fn subslice<'p>(&self, slice: &'p str) -> SpannedText<'p> {
        let start = slice.as_ptr().addr().wrapping_sub(self.as_ptr().addr());
        SpannedText {
            text: slice.into(),
            span: self.span_of(start..start.saturating_add(slice.len())),
            verbatim_len: self.verbatim_len.saturating_sub(start).min(slice.len()),
        }
    }

    pub fn concat(mut self, separator: &str, suffix: &SpannedText) -> SpannedText<'a> {
        self.text.to_mut().extend([separator, suffix]);
        self.span = self.span.to(suffix.span);
        self
    }

    pub fn is_blank(&self) -> bool {
        self.trim().is_empty()
    }
}

impl Deref for SpannedText<'_> {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        &self.text
    }
}

impl<'a> TextCursor<'a> {
    pub fn new(source: &'a SpannedText<'a>) -> TextCursor<'a> {
        TextCursor { source, text: source, offset: 0 }
    }

    #[inline]
    pub fn rest(&self) -> &'a str {
        &self.text[self.offset..]
    }

    #[inline]
    pub fn peek_is(&self, expected: &str) -> bool {
        // Most comparisons fail at the first byte, which is much faster to compare than a slice.
        let rest = &self.text.as_bytes()[self.offset..];
        rest.first() == expected.as_bytes().first() && rest.starts_with(expected.as_bytes())
    }

    #[inline]
    pub fn peek(&self) -> Option<char> {
        self.rest().chars().next()
    }

    pub fn bump(&mut self) -> Option<char> {
        self.peek().inspect(|next| self.offset += next.len_utf8())
    }

    #[inline]
    pub fn eat(&mut self, expected: &str) -> bool {
        let is_match = self.peek_is(expected);
        self.offset += if is_match { expected.len() } else { 0 };
        is_match
    }

    pub fn take_while(&mut self, mut predicate: impl FnMut(char) -> bool) -> SpannedText<'a> {
        let start = self.offset;
        let rest = self.rest();
        self.offset += rest.find(|next| !predicate(next)).unwrap_or(rest.len());
        self.text_since(start)
    }

    /// Returns the text from the offset `start` to the current offset.
    pub fn text_since(&self, start: usize) -> SpannedText<'a> {
        self.source.subslice(&self.text[start..self.offset])
    }

    pub fn skip_spaces(&mut self) {
        self.offset = self.text.len() - self.rest().trim_ascii_start().trim_start().len();
    }

    pub fn skip_line(&mut self) {
        self.take_while(|next| !is_line_end(next));
    }

    /// Skips spaces, `//` comments and closed `/* */` comments.
    #[inline]
    pub fn skip_trivia(&mut self) {
        let next = self.text.as_bytes().get(self.offset);
        if next.is_some_and(|&next| next == b'/' || !next.is_ascii_graphic()) {
            self.skip_spaces_and_comments();
        }
    }

    fn skip_spaces_and_comments(&mut self) {
        loop {
            self.skip_spaces();
            if self.eat("//") {
                self.skip_line();
            } else if let Some(end) =
                self.rest().strip_prefix("/*").and_then(|comment| comment.find("*/"))
            {
                self.offset += end + "/**/".len();
            } else {
                return;
            }
        }
    }

    /// Consumes the string literal at the cursor and returns its content, with escapes undecoded.
    pub fn parse_quoted(&mut self) -> Result<SpannedText<'a>, Diagnostic> {
        let opening_span = self.current_span();
        let quote = self.bump();
        let mut is_escaped = false;
        let content = self.take_while(|next| {
            let is_inside = is_escaped || Some(next) != quote;
            is_escaped = !is_escaped && next == '\\';
            is_inside
        });
        match self.bump() {
            Some(_) => Ok(content),
            None => Err(Diagnostic::error("this string is never closed").label(opening_span, "")),
        }
    }

    /// Consumes the brackets at the cursor, which may nest, and returns their content.
    pub fn parse_bracketed(
        &mut self,
        open: char,
        close: char,
    ) -> Result<SpannedText<'a>, Diagnostic> {
        let opening_span = self.current_span();
        self.bump();
        let mut depth = 1;
        let content = self.take_while(|next| {
            depth += i32::from(next == open) - i32::from(next == close);
            depth > 0
        });
        match self.bump() {
            Some(_) => Ok(content),
            None => Err(Diagnostic::error(format!("this `{open}` is never closed"))
                .label(opening_span, format!("expected a `{close}` after this"))),
        }
    }

    /// Returns the span of the next character or, at the end of the text, of the last
    /// non-whitespace character.
    pub fn current_span(&self) -> Span {
        let last_character = || self.source.trim_end().char_indices().next_back();
        let (offset, next) =
            self.peek().map(|next| (self.offset, next)).or_else(last_character).unwrap_or((0, ' '));
        self.source.span_of(offset..offset + next.len_utf8())
    }

    pub fn build_expected_error(&self, expected: &str) -> Diagnostic {
        let actual = match self.peek() {
            Some(next) => format!("`{}`", next.escape_debug()).replace("\\\"", "\""),
            None => "the end of the text".into(),
        };
        Diagnostic::error(format!("expected {expected}, found {actual}"))
            .label(self.current_span(), "")
    }
}

pub fn is_line_end(character: char) -> bool {
    matches!(character, '\n' | '\r')
}

/// Trims `text` and replaces each run of whitespace with one space.
pub fn collapse_whitespace(text: &str) -> compact_str::CompactString {
    use compact_str::CompactStringExt;
    text.split_whitespace().collect::<Vec<_>>().join_compact(" ")
}

/// Like `str::strip_prefix`, but ignores ASCII case.
pub fn strip_prefix_ignore_case<'t>(text: &'t str, prefix: &str) -> Option<&'t str> {
    let (head, rest) = text.split_at_checked(prefix.len())?;
    head.eq_ignore_ascii_case(prefix).then_some(rest)
}
