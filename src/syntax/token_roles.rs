//! Annotates every token of a file, including comments, with the roles that the parser assigned to
//! it.

use super::ast::File;
use super::diagnostics::SyntaxErrorSink;
use super::lexer::tokenize;
use super::parser::parse_stream;
use super::stream::{TokenRole, TokenRoles, TokenStream};
use super::token::TokenKind;
use crate::diagnostic::Diagnostic;
use crate::source::{SourceFile, Span};

#[derive(Clone, Copy)]
pub(super) struct AnnotatedToken {
    /// A keyword that is used as a name has the kind [`TokenKind::Name`].
    pub kind: TokenKind,
    pub span: Span,
    pub roles: TokenRoles,
}

/// Parses `file`, and returns its annotated tokens, its AST and its syntax errors.
pub(super) fn annotate_tokens(file: &SourceFile) -> (Vec<AnnotatedToken>, File, Vec<Diagnostic>) {
    let mut errors = SyntaxErrorSink::new(file);
    let mut stream = TokenStream::new(file, &mut errors);
    stream.roles.resize_with(stream.tokens.len(), Default::default);
    let (ast, diagnostics) = parse_stream(&stream, errors);
    let mut parser_tokens = stream.tokens.iter().zip(&stream.roles).peekable();
    let tokens = tokenize(file, &mut SyntaxErrorSink::new(file)).into_iter().map(|token| {
        while parser_tokens.next_if(|(parser_token, _)| parser_token.span < token.span).is_some() {}
        let matching_token =
            parser_tokens.next_if(|(parser_token, _)| parser_token.span == token.span);
        let roles = matching_token.map(|(_, roles)| roles.get()).unwrap_or_default();
        let is_name = token.kind.is_word() && roles.contains(TokenRole::Name);
        let kind = if is_name { TokenKind::Name } else { token.kind };
        AnnotatedToken { kind, span: token.span, roles }
    });
    (tokens.collect(), ast, diagnostics)
}
