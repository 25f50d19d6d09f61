//! The grammar of scripts: recursive descent for statements, and Pratt parsing for operators.
//!
//! A new kind of operand is an alternative of [`operand_parser`], and a new binary operator an entry
//! of [`PRECEDENCE_LEVELS`]. After its first token, every part of a rule is `required`.

use super::combinators::{ActionExtra, Rule, keyword, select_token, token};
use super::context::{ParseContext, Path, VariableReference, build_unsupported_error};
use super::literal::{parse_number, unescape_string};
use super::token::TokenKind;
use crate::import::script::{Expr, ExprKind, Operator, Statement, VariableId};
use crate::syntax::ast::BinaryOp::{self, *};
use chumsky::pratt::{infix, left, prefix};
use chumsky::prelude::{IterParser, Parser, choice, recursive};

/// The binary operators, grouped by increasing precedence. All are left-associative.
const PRECEDENCE_LEVELS: [&[TokenKind]; 6] = {
    use TokenKind::{Binary, StrictEqual, StrictNotEqual};
    [
        &[Binary(Or)],
        &[Binary(And)],
        &[Binary(Equal), Binary(NotEqual), StrictEqual, StrictNotEqual],
        &[Binary(Less), Binary(LessOrEqual), Binary(Greater), Binary(GreaterOrEqual)],
        &[Binary(Add), Binary(Subtract)],
        &[Binary(Multiply), Binary(Divide), Binary(Remainder)],
    ]
};
const PREFIX_PRECEDENCE: u16 = PRECEDENCE_LEVELS.len() as u16;

/// The part of an assignment other than its target.
enum Update {
    /// An operator and its right operand: `+= 2`, or `++` as `+= 1`.
    Compound(BinaryOp, Expr),
    Set(AssignedValue),
}

/// The right-hand side of `=`.
struct AssignedValue {
    /// The assignments that run first: in `a = b = 0`, the one to `b`.
    chained_assignments: Vec<Statement>,
    value: Expr,
}

pub(super) fn script_parser<'t>() -> impl Rule<'t, Vec<Statement>> {
    statement_list_parser(statement_parser(), TokenKind::End)
}

pub(super) fn value_parser<'t>() -> impl Rule<'t, Expr> {
    expression_parser()
        .then_ignore(token(TokenKind::Semicolon).repeated())
        .then_ignore(token(TokenKind::End).required("an operator"))
}

pub(super) fn assignment_target_parser<'t>() -> impl Rule<'t, VariableId> {
    variable_parser()
        .map(|variable| variable.id)
        .then_ignore(token(TokenKind::End).required("an operator"))
}

/// Parses statements up to and including `terminator`.
fn statement_list_parser<'t>(
    statement: impl Rule<'t, Vec<Statement>>,
    terminator: TokenKind,
) -> impl Rule<'t, Vec<Statement>> {
    let statements = token(terminator).not().ignore_then(statement).repeated();
    statements.collect().map(flatten_statements).then_ignore(token(terminator))
}

/// Parses one statement of the script, which may yield any number of `Statement`s.
fn statement_parser<'t>() -> impl Rule<'t, Vec<Statement>> {
    let expression = expression_parser();
    recursive(|statement| {
        let block = token(TokenKind::OpenBrace)
            .ignore_then(statement_list_parser(statement.clone(), TokenKind::CloseBrace));
        let conditional = keyword("if")
            .ignore_then(token(TokenKind::OpenParen).required("`(`"))
            .ignore_then(expression.clone())
            .then_ignore(close_paren_parser())
            .then(statement.clone())
            .then(keyword("else").ignore_then(statement).or_not())
            .map(|((condition, then), otherwise)| {
                vec![Statement::If(condition, then, otherwise.unwrap_or_default())]
            });
        let empty_statement = token(TokenKind::Semicolon).to(Vec::new());
        let assignments = assignment_list_parser(expression).then_ignore(statement_end_parser());
        choice((block.boxed(), conditional.boxed(), empty_statement, assignments.boxed()))
            .with_depth_limit()
    })
}

/// Parses `;`, or nothing where JavaScript inserts a semicolon.
fn statement_end_parser<'t>() -> impl Rule<'t, ()> {
    let next_statement = select_token(|context, token| {
        let is_list_end = matches!(token.kind, TokenKind::CloseBrace | TokenKind::End);
        (is_list_end || context.follows_line_end(token)).then_some(())
    });
    token(TokenKind::Semicolon).or(next_statement.rewind()).required("`;`")
}

/// Parses comma-separated assignments. After `var`, `let` or `const`, the values are optional.
fn assignment_list_parser<'t>(expression: impl Rule<'t, Expr>) -> impl Rule<'t, Vec<Statement>> {
    let block_scoped_keyword =
        keyword("let").or(keyword("const")).and_then(|context, (), token_indices| {
            let span = context.text_of(token_indices).span;
            (context.is_top_level().then_some(()))
                .ok_or_else(|| build_unsupported_error("a block-scoped variable", span))
        });
    let update = update_parser(expression).boxed();
    let list_parser = |update: chumsky::Boxed<'t, 't, _, Option<Update>, _>| {
        let prefix_increment = increment_parser()
            .then(variable_parser())
            .map(|(update, target)| (target, Some(update)));
        prefix_increment
            .or(variable_parser().then(update))
            .and_then(|context, (target, update), _| {
                Ok(update.map_or_default(|update| build_assignments(context, target, update)))
            })
            .separated_by(token(TokenKind::Comma))
            .at_least(1)
            .collect()
            .map(flatten_statements)
            .boxed()
    };
    let declarations = list_parser(update.clone().or_not().boxed());
    let assignments = list_parser(update.required("an assignment").map(Some).boxed());
    block_scoped_keyword.or(keyword("var")).ignore_then(declarations).or(assignments)
}

fn update_parser<'t>(expression: impl Rule<'t, Expr>) -> impl Rule<'t, Update> {
    let compound_operator = select_token(|_, token| match token.kind {
        TokenKind::CompoundAssign(operator) => Some(operator),
        _ => None,
    });
    let compound = compound_operator
        .then(expression.clone())
        .map(|(operator, operand)| Update::Compound(operator, operand));
    let set = token(TokenKind::Assign).ignore_then(assigned_value_parser(expression));
    choice((increment_parser(), compound, set.map(Update::Set)))
}

fn increment_parser<'t>() -> impl Rule<'t, Update> {
    select_token(|_, token| match token.kind {
        TokenKind::Increment(operator) => Some(Update::Compound(operator, ExprKind::Int(1).into())),
        _ => None,
    })
}

fn assigned_value_parser<'t>(expression: impl Rule<'t, Expr>) -> impl Rule<'t, AssignedValue> {
    recursive(|assigned_value| {
        let inner_assignment = variable_parser()
            .then_ignore(token(TokenKind::Assign))
            .then(assigned_value)
            .and_then(|context, (target, value), _| {
                let chained_assignments = build_assignments(context, target, Update::Set(value));
                Ok(AssignedValue { chained_assignments, value: target.into() })
            });
        let lookahead = path_parser().then(token(TokenKind::Assign)).rewind();
        lookahead
            .ignore_then(inner_assignment.with_depth_limit())
            .or(expression.map(|value| AssignedValue { chained_assignments: Vec::new(), value }))
    })
}

fn build_assignments(
    context: &ParseContext,
    target: VariableReference,
    update: Update,
) -> Vec<Statement> {
    let (mut statements, value) = match update {
        Update::Compound(operator, operand) => {
            (Vec::new(), context.build_binary(operator, target.into(), operand))
        }
        Update::Set(AssignedValue { chained_assignments, value }) => (chained_assignments, value),
    };
    statements.push(Statement::Assign(target.id, value));
    statements
}

fn flatten_statements(groups: Vec<Vec<Statement>>) -> Vec<Statement> {
    groups.into_iter().flatten().collect()
}

fn expression_parser<'t>() -> impl Rule<'t, Expr> {
    recursive(|expression| {
        let branches = token(TokenKind::Question)
            .ignore_then(expression.clone())
            .then_ignore(token(TokenKind::Colon).required("`:`"))
            .then(expression.clone());
        operator_parser(operand_parser(expression).boxed())
            .then(branches.or_not().boxed())
            .map(|(value, branches)| match branches {
                Some((then, otherwise)) => {
                    Expr::apply(Operator::Conditional, vec![value, then, otherwise])
                }
                None => value,
            })
            .with_depth_limit()
    })
}

/// Parses operands with their prefix and binary operators. `pratt` recurses once for each prefix
/// operator and each precedence level, so a prefix operator counts as one level of nesting.
fn operator_parser<'t>(operand: impl Rule<'t, Expr>) -> impl Rule<'t, Expr> {
    let prefix_operator = select_token(|context, token| match context.operator_kind(token) {
        TokenKind::Not => Some(Operator::Not),
        TokenKind::Binary(Subtract) => Some(Operator::Negate),
        _ => None,
    })
    .and_then(|context, operator, token_indices| {
        context.increment_depth(token_indices.end);
        Ok(operator)
    });
    let fold_prefix = |operator, operand, extra: &mut ActionExtra<'t, '_>| {
        extra.state().decrement_depth();
        Expr::apply(operator, vec![operand])
    };
    let binary_operators = (0..).zip(PRECEDENCE_LEVELS).map(|(precedence, kinds)| {
        let operator = select_token(move |context, token| {
            Some(context.operator_kind(token)).filter(|kind| kinds.contains(kind))
        });
        infix(left(precedence), operator, fold_binary)
    });
    operand.pratt((
        prefix(PREFIX_PRECEDENCE, prefix_operator, fold_prefix),
        Vec::from_iter(binary_operators),
    ))
}

/// Applies `operator`, which is one of `PRECEDENCE_LEVELS`.
fn fold_binary(left: Expr, operator: TokenKind, right: Expr, extra: &mut ActionExtra) -> Expr {
    let next_token_index = extra.span().end;
    let context = extra.state();
    let expr = match operator {
        TokenKind::Binary(operator) => context.build_binary(operator, left, right),
        TokenKind::StrictNotEqual => Expr::apply(Operator::StrictEqual, vec![left, right]).negate(),
        _ => Expr::apply(Operator::StrictEqual, vec![left, right]),
    };
    context.check_height(&expr, next_token_index);
    expr
}

fn operand_parser<'t>(expression: impl Rule<'t, Expr>) -> impl Rule<'t, Expr> {
    let parenthesized =
        expression.clone().delimited_by(token(TokenKind::OpenParen), close_paren_parser());
    let alternatives = choice((
        literal_parser().boxed(),
        call_parser(expression).boxed(),
        in_predicate_parser().boxed(),
        variable_parser().map(|variable| ExprKind::Variable(variable.id)).boxed(),
    ));
    parenthesized.or(alternatives.and_then(|context, kind, token_indices| {
        Ok(Expr { kind, span: context.text_of(token_indices).span })
    }))
}

fn literal_parser<'t>() -> impl Rule<'t, ExprKind> {
    let number = token(TokenKind::Number)
        .and_then(|context, (), token_indices| parse_number(&context.text_of(token_indices)));
    let string = select_token(ParseContext::as_string_content)
        .and_then(|_, content, _| unescape_string(&content).map(ExprKind::String));
    let boolean = select_token(|context, token| context.as_name(token)?.parse().ok());
    choice((number, string, boolean.map(ExprKind::Bool)))
}

/// Parses a call of a supported function. Any other call is an error of [`variable_parser`].
fn call_parser<'t>(expression: impl Rule<'t, Expr>) -> impl Rule<'t, ExprKind> {
    let function_parser = |arity| {
        path_parser()
            .select(move |context, path| context.find_function(&path.text, arity))
            .then_ignore(token(TokenKind::OpenParen))
    };
    let one_argument = expression.clone().map(|argument| vec![argument]);
    let two_arguments = (expression.clone())
        .then_ignore(token(TokenKind::Comma).required("`,`"))
        .then(expression)
        .map(|(first, second)| vec![first, second]);
    choice((function_parser(1).then(one_argument), function_parser(2).then(two_arguments)))
        .then_ignore(close_paren_parser())
        .map(|(operator, arguments)| ExprKind::Apply(operator, arguments))
}

/// Parses SCXML's `In('state')`.
fn in_predicate_parser<'t>() -> impl Rule<'t, ExprKind> {
    keyword("In")
        .select(|context, ()| context.state_ids())
        .ignore_then(token(TokenKind::OpenParen))
        .ignore_then(
            select_token(ParseContext::as_string_content).required("a state's id in quotes"),
        )
        .then_ignore(close_paren_parser())
        .and_then(|context, id, _| context.resolve_state_flag(&id).map(ExprKind::Variable))
}

/// Parses a variable, which is required. It is therefore the last alternative of any choice.
fn variable_parser<'t>() -> impl Rule<'t, VariableReference> {
    path_parser()
        .required("a variable or a value")
        .and_then(|context, path, _| context.resolve_variable(&path))
}

fn path_parser<'t>() -> impl Rule<'t, Path<'t>> {
    let tokens = token(TokenKind::Name).then(token(TokenKind::Member).repeated());
    tokens.and_then(|context, _, token_indices| {
        let is_call = context.tokens[token_indices.end].kind == TokenKind::OpenParen;
        Ok(Path { text: context.text_of(token_indices), is_call })
    })
}

fn close_paren_parser<'t>() -> impl Rule<'t, ()> {
    token(TokenKind::CloseParen).required("`)`")
}
