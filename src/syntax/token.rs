//! Token kinds (the `logos` lexer table and its callbacks), keywords and operator precedence.

use super::ast::BinaryOp;
use super::literal::continues_identifier;
use crate::source::Span;
use logos::Logos;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Token {
    pub kind: TokenKind,
    pub span: Span,
}

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\x0B\x0C]+")]
pub(super) enum TokenKind {
    #[regex("[A-Za-z_][A-Za-z0-9_]*", lex_word)]
    Name,
    Keyword(Keyword),
    /// A numeric literal, including its unit or percent sign.
    #[regex("[0-9][0-9_]*", lex_number)]
    Number,
    #[token("\"", lex_string)]
    String,
    #[token("//", lex_rest_of_line)]
    LineComment,
    #[token("/*", lex_block_comment)]
    BlockComment,
    #[regex(r"\r\n|\n|\r")]
    LineEnd,
    #[token("(")]
    OpenParen,
    #[token(")")]
    CloseParen,
    #[token("[")]
    OpenBracket,
    #[token("]")]
    CloseBracket,
    #[token("{")]
    OpenBrace,
    #[token("}")]
    CloseBrace,
    #[token(",")]
    Comma,
    #[token(";")]
    Semicolon,
    #[token(":")]
    Colon,
    #[token("::")]
    ColonColon,
    #[token(".")]
    Dot,
    #[token("..")]
    DotDot,
    #[token("..=")]
    DotDotEqual,
    #[token("->")]
    Arrow,
    #[token("=>")]
    FatArrow,
    #[token("@")]
    At,
    #[token("#")]
    Hash,
    #[token("?")]
    Question,
    #[token("|")]
    Bar,
    #[token("!")]
    Bang,
    #[token("+", |_| BinaryOp::Add)]
    #[token("-", |_| BinaryOp::Subtract)]
    #[token("*", |_| BinaryOp::Multiply)]
    #[token("/", |_| BinaryOp::Divide)]
    #[token("%", |_| BinaryOp::Remainder)]
    #[token("==", |_| BinaryOp::Equal)]
    #[token("!=", |_| BinaryOp::NotEqual)]
    #[token("<", |_| BinaryOp::Less)]
    #[token("<=", |_| BinaryOp::LessOrEqual)]
    #[token(">", |_| BinaryOp::Greater)]
    #[token(">=", |_| BinaryOp::GreaterOrEqual)]
    #[token("&&", |_| BinaryOp::And)]
    #[token("||", |_| BinaryOp::Or)]
    #[token("??", |_| BinaryOp::OrElse)]
    Operator(BinaryOp),
    #[token("=")]
    Equal,
    #[token("+=", |_| BinaryOp::Add)]
    #[token("-=", |_| BinaryOp::Subtract)]
    #[token("*=", |_| BinaryOp::Multiply)]
    #[token("/=", |_| BinaryOp::Divide)]
    #[token("%=", |_| BinaryOp::Remainder)]
    CompoundAssign(BinaryOp),
    /// An operator of another language, or an unexpected character.
    #[regex(r"===|!==|<>|-->|:=|\+\+|\.\.\.|\*\*")]
    Unknown,
    FileEnd,
}

impl TokenKind {
    pub const STAR: TokenKind = TokenKind::Operator(BinaryOp::Multiply);
    pub const MINUS: TokenKind = TokenKind::Operator(BinaryOp::Subtract);
    pub const LESS: TokenKind = TokenKind::Operator(BinaryOp::Less);
    pub const GREATER: TokenKind = TokenKind::Operator(BinaryOp::Greater);

    #[inline]
    pub fn is_word(self) -> bool {
        matches!(self, TokenKind::Name | TokenKind::Keyword(_))
    }

    /// Returns `true` for an identifier, a keyword or a string, each of which can be a name.
    #[inline]
    pub fn is_name(self) -> bool {
        self.is_word() || self == TokenKind::String
    }

    #[inline]
    pub fn is_comment(self) -> bool {
        matches!(self, TokenKind::LineComment | TokenKind::BlockComment)
    }

    #[inline]
    pub fn is_opener(self) -> bool {
        matches!(self, TokenKind::OpenParen | TokenKind::OpenBracket | TokenKind::OpenBrace)
    }

    #[inline]
    pub fn is_closer(self) -> bool {
        matches!(self, TokenKind::CloseParen | TokenKind::CloseBracket | TokenKind::CloseBrace)
    }

    pub fn is_range(self) -> bool {
        matches!(self, TokenKind::DotDot | TokenKind::DotDotEqual)
    }

    pub fn is_assignment(self) -> bool {
        matches!(self, TokenKind::Equal | TokenKind::CompoundAssign(_))
    }

    /// Returns `true` if the token separates the entries of a braced list.
    #[inline]
    pub fn is_separator(self) -> bool {
        matches!(self, TokenKind::LineEnd | TokenKind::Semicolon | TokenKind::Comma)
    }

    #[inline]
    pub fn ends_entry(self) -> bool {
        self.is_separator() || self.is_closer() || self == TokenKind::FileEnd
    }
}

macro_rules! keywords {
    ($($variant:ident $text:literal)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(super) enum Keyword {
            $($variant),*
        }

        /// All keywords of the grammar. Most are contextual: they are keywords in one syntactic
        /// position and ordinary identifiers elsewhere.
        pub const KEYWORDS: &[&str] = &[$($text),*];

        impl Keyword {
            pub fn from_word(word: &str) -> Option<Keyword> {
                // Fast path: skips the string comparisons for most names of a large generated
                // model.
                if !word.ends_with(|c: char| c.is_ascii_lowercase()) {
                    return None;
                }
                match word {
                    $($text => Some(Keyword::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

keywords! {
    Use "use" Const "const" Var "var" Input "input" Output "output" Observed "observed" Fn "fn"
    Enum "enum" Record "record" Model "model" Class "class" State "state" Profile "profile"
    UseCase "usecase" Collaboration "collaboration"
    On "on" Urgent "urgent" When "when" After "after" Covers "covers"
    Entry "entry" Exit "exit" Invariant "invariant" Within "within" Held "held"
    Given "given" Ensures "ensures" Object "object" Signal "signal" Repeat "repeat"
    Let "let" For "for" In "in" Expect "expect"
    If "if" Else "else" Match "match" True "true" False "false" None "none"
}

impl Keyword {
    pub fn text(self) -> &'static str {
        KEYWORDS[self as usize]
    }

    /// Returns `true` if the keyword cannot name a value. It can still name a state or an event.
    pub fn is_reserved(self) -> bool {
        use Keyword::*;
        matches!(self, If | Else | Match | True | False | None)
    }

    pub fn starts_declaration(self) -> bool {
        self as usize <= Keyword::Collaboration as usize
    }

    pub fn starts_clause(self) -> bool {
        use Keyword::*;
        matches!(self, On | Urgent | When | Else | After | Covers)
    }
}

impl From<Keyword> for TokenKind {
    fn from(keyword: Keyword) -> TokenKind {
        TokenKind::Keyword(keyword)
    }
}

impl BinaryOp {
    pub fn symbol(self) -> &'static str {
        match self {
            BinaryOp::Add => "+",
            BinaryOp::Subtract => "-",
            BinaryOp::Multiply => "*",
            BinaryOp::Divide => "/",
            BinaryOp::Remainder => "%",
            BinaryOp::Equal => "==",
            BinaryOp::NotEqual => "!=",
            BinaryOp::Less => "<",
            BinaryOp::LessOrEqual => "<=",
            BinaryOp::Greater => ">",
            BinaryOp::GreaterOrEqual => ">=",
            BinaryOp::And => "&&",
            BinaryOp::Or => "||",
            BinaryOp::OrElse => "??",
        }
    }

    pub(super) fn precedence(self) -> Precedence {
        match self {
            BinaryOp::Or => Precedence::Or,
            BinaryOp::And => Precedence::And,
            BinaryOp::OrElse => Precedence::OrElse,
            BinaryOp::Add | BinaryOp::Subtract => Precedence::Sum,
            BinaryOp::Multiply | BinaryOp::Divide | BinaryOp::Remainder => Precedence::Product,
            _ => Precedence::Comparison,
        }
    }
}

/// Operator precedence, from lowest to highest. `??` is right-associative, comparisons and ranges
/// are non-associative, and the other binary operators are left-associative.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Precedence {
    Range,
    Or,
    And,
    Comparison,
    OrElse,
    Sum,
    Product,
    Prefix,
    Postfix,
}

pub(super) type Lexer<'a> = logos::Lexer<'a, TokenKind>;

pub(super) fn bump_while(lexer: &mut Lexer, predicate: impl Fn(char) -> bool) {
    let rest = lexer.remainder();
    lexer.bump(rest.find(|c| !predicate(c)).unwrap_or(rest.len()));
}

pub(super) fn is_line_end(c: char) -> bool {
    c == '\n' || c == '\r'
}

/// Extends an ASCII identifier over any non-ASCII continuation, and classifies it as a name or a
/// keyword.
fn lex_word(lexer: &mut Lexer) -> TokenKind {
    if lexer.remainder().as_bytes().first().is_some_and(|byte| !byte.is_ascii()) {
        bump_while(lexer, continues_identifier);
    }
    Keyword::from_word(lexer.slice()).map_or(TokenKind::Name, TokenKind::Keyword)
}

/// Extends the leading digits over the fraction, the exponent, and the unit or percent sign.
fn lex_number(lexer: &mut Lexer) {
    let preceding_text = &lexer.source()[..lexer.span().start];
    if preceding_text.ends_with('.') && !preceding_text.ends_with("..") {
        // The digits are a tuple index, as in `t.0.1`.
        return;
    }
    if let [b'.', b'0'..=b'9', ..] = lexer.remainder().as_bytes() {
        lexer.bump(1);
    }
    bump_while(lexer, continues_identifier);
    let has_exponent_marker =
        lexer.slice().ends_with(['e', 'E']) && !lexer.slice().starts_with("0x");
    if let (true, [b'+' | b'-', b'0'..=b'9', ..]) =
        (has_exponent_marker, lexer.remainder().as_bytes())
    {
        lexer.bump(1);
        bump_while(lexer, continues_identifier);
    }
    let starts_operand = |c| continues_identifier(c) || c == '(';
    if lexer.remainder().strip_prefix('%').is_some_and(|rest| !rest.starts_with(starts_operand)) {
        lexer.bump(1);
    }
}

/// Consumes a string after its opening quote. Fails if the string is not closed on the same line.
fn lex_string(lexer: &mut Lexer) -> Result<(), ()> {
    let rest = lexer.remainder();
    let mut is_escaped = false;
    let end = rest.find(|c| {
        let is_terminator = is_line_end(c) || (c == '"' && !is_escaped);
        is_escaped = c == '\\' && !is_escaped;
        is_terminator
    });
    let end = end.unwrap_or(rest.len());
    let is_closed = rest[end..].starts_with('"');
    lexer.bump(end + usize::from(is_closed));
    is_closed.then_some(()).ok_or(())
}

pub(super) fn lex_rest_of_line(lexer: &mut Lexer) {
    bump_while(lexer, |c| !is_line_end(c));
}

/// Consumes a block comment, which may nest, after its `/*`. Fails if the comment is not closed.
fn lex_block_comment(lexer: &mut Lexer) -> Result<(), ()> {
    let rest = lexer.remainder().as_bytes();
    let (mut depth, mut offset) = (1, 0);
    while depth > 0 && offset < rest.len() {
        (depth, offset) = match rest[offset..] {
            [b'/', b'*', ..] => (depth + 1, offset + 2),
            [b'*', b'/', ..] => (depth - 1, offset + 2),
            _ => (depth, offset + 1),
        };
    }
    lexer.bump(offset);
    (depth == 0).then_some(()).ok_or(())
}
