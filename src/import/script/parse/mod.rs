//! Parses scripts: `token` is the `logos` lexer, `grammar` the `chumsky` parser, and `context`
//! resolves names and builds the errors. A construct outside the supported subset is named in an
//! error.

mod combinators;
mod context;
mod grammar;
mod literal;
mod token;

pub use context::ScriptDialect;

use super::{Expr, Statement, VariableId, VariableScope, VariableTable};
use crate::diagnostic::Diagnostic;
use crate::import::scan::text::SpannedText;
use combinators::run_rule;
use context::ParseContext;
use token::Token;

pub struct ScriptParser<'a> {
    text: &'a SpannedText<'a>,
    tokens: Vec<Token>,
    dialect: ScriptDialect<'a>,
    scope: VariableScope,
    variables: &'a mut VariableTable,
}

impl<'a> ScriptParser<'a> {
    /// Creates a parser that interns the variables of `text` in `variables`, under `scope`.
    pub fn new(
        text: &'a SpannedText<'a>,
        dialect: ScriptDialect<'a>,
        scope: VariableScope,
        variables: &'a mut VariableTable,
    ) -> ScriptParser<'a> {
        ScriptParser { text, tokens: token::tokenize(text), dialect, scope, variables }
    }

    /// Parses the entire text as a sequence of statements.
    pub fn parse_script(mut self) -> Result<Vec<Statement>, Diagnostic> {
        run_rule(self.create_context(), grammar::script_parser())
    }

    /// Parses the entire text as one expression, which may end in `;`.
    pub fn parse_value(mut self) -> Result<Expr, Diagnostic> {
        run_rule(self.create_context(), grammar::value_parser())
    }

    /// Parses the entire text as a variable name.
    pub fn parse_assignment_target(mut self) -> Result<VariableId, Diagnostic> {
        run_rule(self.create_context(), grammar::assignment_target_parser())
    }

    fn create_context(&mut self) -> ParseContext<'_> {
        ParseContext::new(self.text, &self.tokens, self.dialect, &self.scope, self.variables)
    }
}
