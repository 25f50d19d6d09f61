//! The `logos` lexer of scripts. It never fails: text that is no token becomes a token that no
//! grammar rule accepts.

use crate::import::scan::text::is_line_end;
use crate::syntax::ast::BinaryOp;
use logos::{Lexer, Logos};
use std::ops::Range;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Token {
    pub kind: TokenKind,
    start: u32,
    end: u32,
}

#[derive(Logos, Clone, Copy, PartialEq)]
#[logos(skip r"\s+")]
pub(super) enum TokenKind {
    /// An identifier or a keyword. The grammar recognizes keywords by their position.
    #[regex(r"[A-Za-z_$]|[^\x00-\x7F\s]", lex_name)]
    Name,
    /// A dot and the identifier after it, if there is one.
    #[token(".", skip_identifier)]
    Member,
    /// A numeric literal, with any letters and dots that follow it.
    #[regex(r"\.?[0-9]", lex_number)]
    Number,
    #[regex(r#"["']"#, lex_string)]
    String,
    #[token("//", lex_line_comment)]
    #[token("/*", lex_block_comment)]
    Comment,
    #[token("||", |_| BinaryOp::Or)]
    #[token("&&", |_| BinaryOp::And)]
    #[token("==", |_| BinaryOp::Equal)]
    #[token("!=", |_| BinaryOp::NotEqual)]
    #[token("<", |_| BinaryOp::Less)]
    #[token("<=", |_| BinaryOp::LessOrEqual)]
    #[token(">", |_| BinaryOp::Greater)]
    #[token(">=", |_| BinaryOp::GreaterOrEqual)]
    #[token("+", |_| BinaryOp::Add)]
    #[token("-", |_| BinaryOp::Subtract)]
    #[token("*", |_| BinaryOp::Multiply)]
    #[token("/", |_| BinaryOp::Divide)]
    #[token("%", |_| BinaryOp::Remainder)]
    Binary(BinaryOp),
    #[token("===")]
    StrictEqual,
    #[token("!==")]
    StrictNotEqual,
    #[token("!")]
    Not,
    #[token("=")]
    Assign,
    #[token("+=", |_| BinaryOp::Add)]
    #[token("-=", |_| BinaryOp::Subtract)]
    #[token("*=", |_| BinaryOp::Multiply)]
    #[token("/=", |_| BinaryOp::Divide)]
    #[token("%=", |_| BinaryOp::Remainder)]
    CompoundAssign(BinaryOp),
    #[token("++", |_| BinaryOp::Add)]
    #[token("--", |_| BinaryOp::Subtract)]
    Increment(BinaryOp),
    #[token("(")]
    OpenParen,
    #[token(")")]
    CloseParen,
    #[token("[")]
    OpenBracket,
    #[token("{")]
    OpenBrace,
    #[token("}")]
    CloseBrace,
    #[token(",")]
    Comma,
    #[token(";")]
    Semicolon,
    #[token("?")]
    Question,
    #[token(":")]
    Colon,
    #[token("=>")]
    Arrow,
    #[token("`")]
    Backtick,
    #[regex(r"[&|^~]")]
    Bitwise,
    UnclosedString,
    UnclosedComment,
    Unknown,
    /// The empty token after the last character.
    End,
}

impl Token {
    fn new(kind: TokenKind, range: Range<usize>) -> Token {
        Token { kind, start: range.start as u32, end: range.end as u32 }
    }

    /// Returns the byte range of the token in the script.
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// Returns the tokens of `text` without its comments. The last token is [`TokenKind::End`].
pub(super) fn tokenize(text: &str) -> Vec<Token> {
    TokenKind::lexer(text)
        .spanned()
        .map(|(kind, range)| Token::new(kind.unwrap_or(TokenKind::Unknown), range))
        .filter(|token| token.kind != TokenKind::Comment)
        .chain([Token::new(TokenKind::End, text.len()..text.len())])
        .collect()
}

fn is_identifier_character(character: char) -> bool {
    unicode_ident::is_xid_continue(character) || character == '$'
}

fn skip_while(lexer: &mut Lexer<TokenKind>, mut predicate: impl FnMut(char) -> bool) {
    let rest = lexer.remainder();
    lexer.bump(rest.find(|character| !predicate(character)).unwrap_or(rest.len()));
}

fn skip_identifier(lexer: &mut Lexer<TokenKind>) {
    skip_while(lexer, is_identifier_character);
}

fn lex_name(lexer: &mut Lexer<TokenKind>) -> TokenKind {
    if !lexer.slice().starts_with(is_identifier_character) {
        return TokenKind::Unknown;
    }
    skip_identifier(lexer);
    TokenKind::Name
}

fn lex_number(lexer: &mut Lexer<TokenKind>) {
    let mut previous = '0';
    skip_while(lexer, |character| {
        let is_exponent_sign = matches!((previous, character), ('e' | 'E', '+' | '-'));
        previous = character;
        character.is_ascii_alphanumeric() || character == '.' || is_exponent_sign
    });
}

fn lex_string(lexer: &mut Lexer<TokenKind>) -> TokenKind {
    let quote = lexer.slice();
    let mut is_escaped = false;
    skip_while(lexer, |character| {
        let is_inside = is_escaped || !quote.starts_with(character);
        is_escaped = !is_escaped && character == '\\';
        is_inside
    });
    if lexer.remainder().is_empty() {
        return TokenKind::UnclosedString;
    }
    lexer.bump(quote.len());
    TokenKind::String
}

fn lex_line_comment(lexer: &mut Lexer<TokenKind>) {
    skip_while(lexer, |character| !is_line_end(character));
}

fn lex_block_comment(lexer: &mut Lexer<TokenKind>) -> TokenKind {
    let rest = lexer.remainder();
    let Some(content_len) = rest.find("*/") else {
        lexer.bump(rest.len());
        return TokenKind::UnclosedComment;
    };
    lexer.bump(content_len + "*/".len());
    TokenKind::Comment
}
