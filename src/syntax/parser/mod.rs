//! A predictive recursive-descent parser, built with `chumsky`, with panic-mode error recovery.
//!
//! Parsing always returns an AST: invalid syntax is reported, and becomes an `Error` node or is
//! omitted.

mod combinators;
mod declaration;
mod error_hints;
mod expr;
mod list;
mod lookahead;
mod name;
mod precedence;
mod state_machine;
mod statement;
mod usage;

use super::ast::*;
use super::diagnostics::SyntaxErrorSink;
use super::stream::TokenStream;
use super::token::{Keyword, TokenKind};
use crate::diagnostic::Diagnostic;
use crate::source::{SourceFile, Span};
use chumsky::input::IterInput;
use chumsky::inspector::SimpleState;
use chumsky::prelude::{Parser, recursive};
use combinators::*;
use expr::ExprParsers;
use list::{ListKind, braced_list_with_span, entries_parser};
use lookahead::TokenCursor;
use name::{name_parser, string_parser};

/// The maximum nesting depth of brackets and blocks. In an unoptimized build, each level uses up to
/// 35 kB of stack.
const MAX_NESTING_DEPTH: usize = 40;

/// The maximum height of an expression tree. Each `+` of a sum, and each `else if`, adds a level.
const MAX_EXPR_HEIGHT: usize = 256;

/// Parses a source file, and returns its AST and its syntax errors.
pub fn parse(file: &SourceFile) -> (File, Vec<Diagnostic>) {
    let mut errors = SyntaxErrorSink::new(file);
    let stream = TokenStream::new(file, &mut errors);
    parse_stream(&stream, errors)
}

pub(super) fn parse_stream(
    stream: &TokenStream,
    errors: SyntaxErrorSink,
) -> (File, Vec<Diagnostic>) {
    let items =
        entries_parser(item_parser(&SharedParsers::new()), ListKind::Lines, make_error_item);
    let (items, diagnostics) = run_parser(items, stream, errors);
    let items = items.unwrap_or_default();
    (File { items }, diagnostics)
}

/// Parses `file` as a single expression.
pub fn parse_expr(file: &SourceFile) -> (Expr, Vec<Diagnostic>) {
    let mut errors = SyntaxErrorSink::new(file);
    let stream = TokenStream::new(file, &mut errors);
    let (expr, diagnostics) = run_parser(ExprParsers::new().unrestricted, &stream, errors);
    (expr.unwrap_or(Expr { kind: ExprKind::Error, span: file.span() }), diagnostics)
}

/// Parses `file` as the statements of a block, without the braces.
pub fn parse_statements(file: &SourceFile) -> (Block, Vec<Diagnostic>) {
    let mut errors = SyntaxErrorSink::new(file);
    let stream = TokenStream::new(file, &mut errors);
    let exprs = ExprParsers::new();
    let statement = statement::statement_parser(&exprs, statement::block_parser(&exprs));
    let statements = entries_parser(statement, ListKind::Lines, statement::make_error_statement);
    let (statements, diagnostics) = run_parser(statements, &stream, errors);
    (Block { statements: statements.unwrap_or_default(), span: file.span() }, diagnostics)
}

/// Parses `file` as `cl` or `cl(cycles = 2)`. After a syntax error, the name may be empty.
pub fn parse_profile_call(file: &SourceFile) -> (ProfileCall, Vec<Diagnostic>) {
    let mut errors = SyntaxErrorSink::new(file);
    let stream = TokenStream::new(file, &mut errors);
    let (call, diagnostics) =
        run_parser(usage::profile_call_parser(ExprParsers::new().unrestricted), &stream, errors);
    let make_unnamed_call =
        || ProfileCall { name: Name::new(""), arguments: Vec::new(), span: file.span() };
    (call.unwrap_or_else(make_unnamed_call), diagnostics)
}

/// Applies `rule` to all of `stream`. Returns its output (`None` if it failed) and all syntax
/// errors.
fn run_parser<'a, T: 'a>(
    rule: Rule<'a, T>,
    stream: &'a TokenStream<'a>,
    mut errors: SyntaxErrorSink,
) -> (Option<T>, Vec<Diagnostic>) {
    let start = TokenCursor { stream, index: 0 };
    let complete_rule = rule.then_ignore(after_optional_newline(
        expect_token(TokenKind::FileEnd, "the end of the input").boxed(),
    ));
    let tokens = IterInput::new(start, stream.file.span());
    let (output, parse_errors) =
        complete_rule.parse_with_state(tokens, &mut SimpleState(0)).into_output_errors();
    for parse_error in parse_errors {
        error_hints::report_parse_error(parse_error, stream, &mut errors);
    }
    (output, errors.finish())
}

/// The parsers that many others are built from.
struct SharedParsers<'a> {
    exprs: ExprParsers<'a>,
    block: Rule<'a, Block>,
    distribution: Rule<'a, Distribution>,
}

impl<'a> SharedParsers<'a> {
    fn new() -> SharedParsers<'a> {
        let exprs = ExprParsers::new();
        SharedParsers {
            block: statement::block_parser(&exprs),
            distribution: declaration::distribution_parser(&exprs),
            exprs,
        }
    }
}

fn item_parser<'a>(shared: &SharedParsers<'a>) -> Rule<'a, Item> {
    let transition = state_machine::transition_parser(shared);
    let declaration = recursive(|declaration| {
        let declaration = with_nesting_limit(declaration.boxed());
        let model_parser = |expected, make_kind: fn(Box<Model>) -> ItemKind| {
            let item = declaration_or_transition_parser(declaration.clone(), transition.clone());
            let model = preceded_by_token(name_parser(expected)).then(braced_list_with_span(
                item,
                ListKind::Lines,
                make_error_item,
            ));
            model.map(move |(name, (items, _))| make_kind(Box::new(Model { name, items }))).boxed()
        };
        PredictiveChoice::new()
            .on(Keyword::State, state_machine::states_parser(shared))
            .on(
                Keyword::Use,
                preceded_by_token(string_parser("a file's path in quotes"))
                    .map(ItemKind::Use)
                    .boxed(),
            )
            .on(Keyword::Const, declaration::constant_parser(shared))
            .on(Keyword::Var, declaration::variable_parser(shared, Role::Var))
            .on(Keyword::Input, declaration::variable_parser(shared, Role::Input))
            .on(Keyword::Output, declaration::variable_parser(shared, Role::Output))
            .on(Keyword::Observed, declaration::variable_parser(shared, Role::Observed))
            .on(Keyword::Fn, declaration::function_parser(shared))
            .on(Keyword::Enum, declaration::enum_parser())
            .on(Keyword::Record, declaration::record_parser())
            .on(Keyword::Model, model_parser("the model's name", ItemKind::Model))
            .on(Keyword::Class, model_parser("the class's name", ItemKind::Class))
            .on(Keyword::Profile, usage::profile_parser(shared))
            .on(Keyword::UseCase, usage::use_case_parser(shared))
            .on(Keyword::Collaboration, usage::collaboration_parser(shared, declaration))
            .expecting("a declaration")
    });
    declaration_or_transition_parser(declaration.boxed(), transition)
}

fn declaration_or_transition_parser<'a>(
    declaration: Rule<'a, ItemKind>,
    transition: Rule<'a, ItemKind>,
) -> Rule<'a, Item> {
    let kind = PredictiveChoice::new()
        .when(|cursor| cursor.starts_declaration(), declaration)
        .when(|cursor| cursor.kind().is_name() || cursor.is(TokenKind::STAR), transition)
        .expecting("a declaration or a transition");
    with_doc_comment(kind, |doc, kind, span| Item { doc, kind, span })
}

fn make_error_item(span: Span) -> Option<Item> {
    Some(Item { doc: None, kind: ItemKind::Error, span })
}
