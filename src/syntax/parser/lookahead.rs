//! A cursor into the token stream, and the lookahead predicates that distinguish the constructs.

use crate::source::Span;
use crate::syntax::stream::{TokenRole, TokenStream, starts_new_entry};
use crate::syntax::token::{Keyword, Token, TokenKind};

/// A position in a `TokenStream`. The cursor is both the parser's input and the token type of that
/// input, which gives every rule unbounded lookahead.
#[derive(Clone, Copy)]
pub(super) struct TokenCursor<'a> {
    pub stream: &'a TokenStream<'a>,
    pub index: usize,
}

impl<'a> Iterator for TokenCursor<'a> {
    type Item = (TokenCursor<'a>, Span);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let item = (*self, self.stream.tokens.get(self.index)?.span);
        self.index += 1;
        Some(item)
    }
}

impl<'a> TokenCursor<'a> {
    #[inline]
    fn token(self) -> Token {
        let tokens = &self.stream.tokens;
        tokens[self.index.min(tokens.len() - 1)]
    }

    #[inline]
    pub fn kind(self) -> TokenKind {
        self.token().kind
    }

    #[inline]
    pub fn span(self) -> Span {
        self.token().span
    }

    #[inline]
    pub fn text(self) -> &'a str {
        self.stream.text(self.span())
    }

    #[inline]
    pub fn is(self, kind: impl Into<TokenKind>) -> bool {
        self.kind() == kind.into()
    }

    /// Records that the current token has `role`, for the formatter and the highlighter.
    #[inline]
    pub fn set_role(self, role: TokenRole) -> TokenCursor<'a> {
        if let Some(roles) = self.stream.roles.get(self.index) {
            roles.set(roles.get().with(role));
        }
        self
    }

    pub fn keyword(self) -> Option<Keyword> {
        match self.kind() {
            TokenKind::Keyword(keyword) => Some(keyword),
            _ => None,
        }
    }

    /// Returns the cursor moved by `delta` tokens. A cursor outside the stream reads as
    /// `TokenKind::FileEnd`.
    #[inline]
    pub fn offset(self, delta: isize) -> TokenCursor<'a> {
        let index = self.index.checked_add_signed(delta).unwrap_or(self.stream.tokens.len());
        TokenCursor { index, ..self }
    }

    /// Returns `true` if no whitespace separates the current token from the previous one.
    pub fn is_adjacent(self) -> bool {
        self.offset(-1).span().end == self.span().start
    }

    /// Returns the cursor after the current token if that is a line end, and otherwise `self`.
    #[inline]
    pub fn skip_line_end(self) -> TokenCursor<'a> {
        self.offset(self.is(TokenKind::LineEnd).into())
    }

    /// Returns the cursor after the current token or, if that opens a bracketed group, after the
    /// group.
    pub fn skip_group(mut self) -> TokenCursor<'a> {
        let mut depth = 0;
        loop {
            depth += i32::from(self.kind().is_opener()) - i32::from(self.kind().is_closer());
            self.index += 1;
            if depth <= 0 {
                return self;
            }
        }
    }

    /// Returns `true` at a `{`, or at a line end that is followed by one.
    pub fn opens_body(self) -> bool {
        self.skip_line_end().is(TokenKind::OpenBrace)
    }

    pub fn opens_fork(self) -> bool {
        self.opens_body() && self.skip_line_end().offset(1).is(TokenKind::Arrow)
    }

    /// Returns `true` if the next tokens show that the current word names a transition's source or
    /// an object, even if it is spelled like a keyword.
    pub fn is_transition_source(self) -> bool {
        let next = self.offset(1);
        matches!(next.kind(), TokenKind::Comma | TokenKind::Dot)
            || next.skip_line_end().is(TokenKind::Arrow)
            || next.is(Keyword::On) && next.offset(1).kind().is_name()
    }

    /// Returns `true` if `keyword` is the current token, or starts the next line without starting a
    /// new entry.
    pub fn continues_with(self, keyword: Keyword) -> bool {
        self.is(keyword) || self.is(TokenKind::LineEnd) && self.offset(1).starts_with(keyword)
    }

    /// Returns `true` if the current token is `keyword` and is not used as a name.
    pub fn starts_with(self, keyword: Keyword) -> bool {
        self.is(keyword) && !self.is_transition_source()
    }

    /// Returns `true` if the tokens at the cursor can only be the start of an entry.
    pub fn starts_entry(self) -> bool {
        starts_new_entry(self.stream.tokens.get(self.index..).unwrap_or_default())
    }

    pub fn starts_declaration(self) -> bool {
        self.keyword().is_some_and(Keyword::starts_declaration) && !self.is_transition_source()
    }

    pub fn starts_clause(self) -> bool {
        match self.skip_line_end().kind() {
            TokenKind::At | TokenKind::OpenBrace => true,
            TokenKind::Keyword(keyword) => keyword.starts_clause() && self.continues_with(keyword),
            _ => false,
        }
    }

    /// Returns `true` if the current token can start an operand. Excludes `{`, which more often
    /// opens the construct that follows an expression.
    pub fn starts_operand(self) -> bool {
        self.kind().is_name()
            || matches!(
                self.kind(),
                TokenKind::Number
                    | TokenKind::OpenParen
                    | TokenKind::OpenBracket
                    | TokenKind::Bang
                    | TokenKind::MINUS
            )
    }

    /// Returns `true` at `name:`.
    pub fn is_label(self) -> bool {
        self.kind().is_name() && self.offset(1).is(TokenKind::Colon)
    }

    /// Returns `true` at a `{` that opens a map (`{}` or `{ key: …`) rather than a block.
    pub fn opens_map(self) -> bool {
        if !self.is(TokenKind::OpenBrace) {
            return false;
        }
        let mut cursor = self.offset(1);
        if cursor.is(Keyword::Let) && !cursor.is_label() {
            return false;
        }
        while !cursor.kind().ends_entry() && !cursor.is(TokenKind::Colon) {
            cursor = cursor.skip_group();
        }
        cursor.is(TokenKind::Colon) || self.offset(1).is(TokenKind::CloseBrace)
    }

    /// Returns `true` at a comma that is written like a decimal separator, as in `0,5`.
    pub fn is_decimal_comma(self) -> bool {
        let (integer_part, fraction) = (self.offset(-1), self.offset(1));
        self.is(TokenKind::Comma)
            && integer_part.is(TokenKind::Number)
            && fraction.is(TokenKind::Number)
            && self.is_adjacent()
            && fraction.is_adjacent()
            && integer_part.text().bytes().all(|byte| byte.is_ascii_digit())
    }
}
