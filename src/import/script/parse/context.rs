//! The state of one parse, and the semantic actions that depend on the dialect: the lookup of
//! operators, functions and variables, the size limits, and the errors.

use super::token::{Token, TokenKind};
use crate::diagnostic::Diagnostic;
use crate::import::scan::text::{SpannedText, TextCursor, is_line_end};
use crate::import::script::{Expr, ExprKind, Operator, VariableId, VariableScope, VariableTable};
use crate::source::Span;
use crate::syntax::ast::BinaryOp;
use std::ops::Range;

/// The limits on nesting depth and expression height are below those of the language, because
/// translation adds levels.
const MAX_DEPTH: usize = 24;
const MAX_HEIGHT: usize = 120;

const UNSUPPORTED_KEYWORDS: [&str; 18] = [
    "function",
    "for",
    "while",
    "do",
    "switch",
    "return",
    "new",
    "null",
    "undefined",
    "typeof",
    "this",
    "try",
    "throw",
    "delete",
    "class",
    "NaN",
    "Infinity",
    "_event",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ScriptDialect<'a> {
    /// JavaScript, where a variable may have the prefix `global.`.
    GraphWalker,
    /// JavaScript with the predicate `In('state')`, which accepts the given state ids.
    Scxml(StateIds<'a>),
    /// Like `Scxml`, with word operators such as `and`, and with `empty(x)`.
    Jexl(StateIds<'a>),
    /// JavaScript with word operators such as `and`.
    Diagram,
}

type StateIds<'a> = &'a rustc_hash::FxHashMap<compact_str::CompactString, usize>;

pub(super) struct ParseContext<'t> {
    text: &'t SpannedText<'t>,
    pub tokens: &'t [Token],
    dialect: ScriptDialect<'t>,
    scope: &'t VariableScope,
    variables: &'t mut VariableTable,
    /// The number of statements, expressions and prefix operators that enclose the next token.
    depth: usize,
    /// The first error. No token is consumed after it is set.
    pub error: Option<Diagnostic>,
}

/// Identifiers joined by dots, such as `Math.min`.
pub(super) struct Path<'t> {
    pub text: SpannedText<'t>,
    /// `true` if `(` follows the path.
    pub is_call: bool,
}

/// One occurrence of a variable.
#[derive(Clone, Copy)]
pub(super) struct VariableReference {
    pub id: VariableId,
    pub span: Span,
}

impl From<VariableReference> for Expr {
    fn from(variable: VariableReference) -> Expr {
        Expr { kind: ExprKind::Variable(variable.id), span: variable.span }
    }
}

impl<'t> ParseContext<'t> {
    pub fn new(
        text: &'t SpannedText<'t>,
        tokens: &'t [Token],
        dialect: ScriptDialect<'t>,
        scope: &'t VariableScope,
        variables: &'t mut VariableTable,
    ) -> ParseContext<'t> {
        ParseContext { text, tokens, dialect, scope, variables, depth: 0, error: None }
    }

    /// Returns the text of the tokens at `token_indices`, which must not be empty.
    pub fn text_of(&self, token_indices: Range<usize>) -> SpannedText<'t> {
        let start = self.tokens[token_indices.start].range().start;
        let end = self.tokens[token_indices.end - 1].range().end;
        self.text.subslice(&self.text[start..end])
    }

    /// Returns the text of `token` if it is a name.
    pub fn as_name(&self, token: Token) -> Option<&'t str> {
        (token.kind == TokenKind::Name).then(|| &self.text[token.range()])
    }

    /// Returns the text between the quotes of `token` if it is a string literal.
    pub fn as_string_content(&self, token: Token) -> Option<SpannedText<'t>> {
        let Range { start, end } = token.range();
        (token.kind == TokenKind::String)
            .then(|| self.text.subslice(&self.text[start + 1..end - 1]))
    }

    /// Returns `true` if the whitespace immediately before `token` contains a line end.
    pub fn follows_line_end(&self, token: Token) -> bool {
        let preceding_text = &self.text[..token.range().start];
        preceding_text[preceding_text.trim_end().len()..].contains(is_line_end)
    }

    /// Returns the kind of `token`, or of the equivalent symbol if `token` is a word operator of
    /// the dialect.
    pub fn operator_kind(&self, token: Token) -> TokenKind {
        if !matches!(self.dialect, ScriptDialect::Jexl(_) | ScriptDialect::Diagram) {
            return token.kind;
        }
        match self.as_name(token) {
            Some("not") => TokenKind::Not,
            Some("or") => TokenKind::Binary(BinaryOp::Or),
            Some("and") => TokenKind::Binary(BinaryOp::And),
            Some("eq") => TokenKind::StrictEqual,
            Some("ne") => TokenKind::StrictNotEqual,
            Some("lt") => TokenKind::Binary(BinaryOp::Less),
            Some("le") => TokenKind::Binary(BinaryOp::LessOrEqual),
            Some("gt") => TokenKind::Binary(BinaryOp::Greater),
            Some("ge") => TokenKind::Binary(BinaryOp::GreaterOrEqual),
            Some("div") => TokenKind::Binary(BinaryOp::Divide),
            Some("mod") => TokenKind::Binary(BinaryOp::Remainder),
            _ => token.kind,
        }
    }

    pub fn build_binary(&self, operator: BinaryOp, left: Expr, right: Expr) -> Expr {
        match (operator, self.dialect) {
            (BinaryOp::Divide, ScriptDialect::Jexl(_)) => {
                Expr::apply(Operator::TruncatingDivide, vec![left, right])
            }
            _ => Expr::binary(operator, left, right),
        }
    }

    /// Returns the operator of the function `name`, if the dialect has one with `arity` parameters.
    pub fn find_function(&self, name: &str, arity: usize) -> Option<Operator> {
        match (name, arity) {
            ("empty", 1) if matches!(self.dialect, ScriptDialect::Jexl(_)) => Some(Operator::Not),
            ("Math.abs", 1) => Some(Operator::Abs),
            ("Math.floor", 1) => Some(Operator::Floor),
            ("Math.ceil", 1) => Some(Operator::Ceil),
            ("Math.round", 1) => Some(Operator::Round),
            ("Math.min", 2) => Some(Operator::Min),
            ("Math.max", 2) => Some(Operator::Max),
            _ => None,
        }
    }

    /// Returns the ids that `In('state')` accepts, or `None` if the dialect has no such predicate.
    pub fn state_ids(&self) -> Option<StateIds<'t>> {
        match self.dialect {
            ScriptDialect::Scxml(state_ids) | ScriptDialect::Jexl(state_ids) => Some(state_ids),
            ScriptDialect::GraphWalker | ScriptDialect::Diagram => None,
        }
    }

    /// Interns the flag that is true while the state named `id` is active.
    pub fn resolve_state_flag(&mut self, id: &SpannedText) -> Result<VariableId, Diagnostic> {
        let &state =
            self.state_ids().and_then(|state_ids| state_ids.get(&**id)).ok_or_else(|| {
                Diagnostic::error(format!("there is no state `{}`", &**id)).label(id.span, "")
            })?;
        Ok(self.variables.intern(VariableScope::Activity(state), id, id.span))
    }

    /// Interns the variable that `path` names. An unsupported keyword, a call or a property is an
    /// error.
    pub fn resolve_variable(&mut self, path: &Path) -> Result<VariableReference, Diagnostic> {
        let name = match self.dialect {
            ScriptDialect::GraphWalker => path.text.strip_prefix("global."),
            _ => None,
        };
        let name = name.filter(|name| !name.is_empty()).unwrap_or(&path.text);
        let span = path.text.span;
        let first_segment = name.split('.').next().unwrap_or(name);
        let construct = if UNSUPPORTED_KEYWORDS.contains(&first_segment) {
            format!("`{first_segment}`")
        } else if path.is_call {
            format!("a call of `{name}`")
        } else if first_segment != name {
            format!("the property `{name}`")
        } else {
            let id = self.variables.intern(self.scope.clone(), name, span);
            return Ok(VariableReference { id, span });
        };
        Err(build_unsupported_error(&construct, span))
    }

    /// Returns `true` if the current statement is not inside another statement.
    pub fn is_top_level(&self) -> bool {
        self.depth == 1
    }

    /// Enters a nested construct that starts at `token_index`, and records an error if that exceeds
    /// `MAX_DEPTH`.
    pub fn increment_depth(&mut self, token_index: usize) {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            self.record_depth_error(MAX_DEPTH, token_index);
        }
    }

    pub fn decrement_depth(&mut self) {
        self.depth -= 1;
    }

    /// Records an error at `token_index` if the height of `expr` exceeds `MAX_HEIGHT`.
    pub fn check_height(&mut self, expr: &Expr, token_index: usize) {
        if exceeds_height(expr, MAX_HEIGHT) {
            self.record_depth_error(MAX_HEIGHT, token_index);
        }
    }

    fn record_depth_error(&mut self, limit: usize, token_index: usize) {
        let error = Diagnostic::error(format!("this script is nested more than {limit} deep"))
            .label(self.create_cursor(token_index).current_span(), "")
            .hint("assign subexpressions to separate variables");
        self.error.get_or_insert(error);
    }

    /// Builds the error for the token at `token_index`, where the grammar requires `expected`. A
    /// token that starts an unsupported construct is reported as that construct.
    pub fn build_unexpected_error(&self, expected: &str, token_index: usize) -> Diagnostic {
        let cursor = self.create_cursor(token_index);
        let span = cursor.current_span();
        let construct = match self.tokens[token_index].kind {
            TokenKind::Assign => {
                return build_unsupported_error("an assignment within an expression", span)
                    .hint("to compare, write `==`");
            }
            TokenKind::Increment(_) | TokenKind::CompoundAssign(_) => {
                "an assignment within an expression"
            }
            TokenKind::Arrow => "a function",
            TokenKind::OpenBracket => "an array",
            TokenKind::OpenBrace => "an object",
            TokenKind::Member => "a property",
            TokenKind::Backtick => "a template string",
            TokenKind::Bitwise => "a bitwise operator",
            TokenKind::UnclosedString => {
                return Diagnostic::error("this string is never closed").label(span, "");
            }
            TokenKind::UnclosedComment => {
                return Diagnostic::error("this comment is never closed").label(span, "");
            }
            _ => return cursor.build_expected_error(&format!("{expected} in this script")),
        };
        build_unsupported_error(construct, span)
    }

    /// Returns a cursor at the first character of the token at `token_index`.
    fn create_cursor(&self, token_index: usize) -> TextCursor<'t> {
        let mut cursor = TextCursor::new(self.text);
        cursor.offset = self.tokens[token_index].range().start;
        cursor
    }
}

fn exceeds_height(expr: &Expr, limit: usize) -> bool {
    expr.operands().iter().any(|operand| limit == 0 || exceeds_height(operand, limit - 1))
}

pub(super) fn build_unsupported_error(construct: &str, span: Span) -> Diagnostic {
    Diagnostic::error(format!("cannot translate {construct}"))
        .label(span, "outside the supported subset of JavaScript")
        .note("scripts may use bool, number and string variables, operators, assignments and `if`")
        .hint("simplify or remove this script, import the model, and add the rest to the result")
}
