//! Translates scripts to the syntax tree of the language, making JavaScript's implicit conversions
//! explicit.

use super::{Expr, ExprKind, Operator, Statement, VariableId};
use crate::diagnostic::Diagnostic;
use crate::source::Span;
use crate::syntax::ast::{self, BinaryOp, UnaryOp};
use compact_str::CompactString;

/// Ordered so that each type converts implicitly to the later ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ScriptType {
    Bool,
    Int,
    Float,
    String,
}

pub struct ScriptTranslator {
    /// Indexed by `VariableId`, as is `types`.
    pub names: Vec<CompactString>,
    pub types: Vec<Option<ScriptType>>,
}

type TypedExpr = (ast::Expr, ScriptType);
type TranslateResult<T> = Result<T, Diagnostic>;

impl ScriptType {
    pub fn name(self) -> &'static str {
        match self {
            ScriptType::Bool => "bool",
            ScriptType::Int => "int",
            ScriptType::Float => "float",
            ScriptType::String => "string",
        }
    }

    /// Returns the value of this type that JavaScript treats as false.
    pub fn falsy_value(self) -> ast::Expr {
        ast::Expr::from(match self {
            ScriptType::Bool => ast::ExprKind::Bool(false),
            ScriptType::Int => ast::ExprKind::Int(0),
            ScriptType::Float => ast::ExprKind::Float(0.0),
            ScriptType::String => ast::ExprKind::String("".into()),
        })
    }

    /// Returns the type that represents the values of both types, or `None` if there is none.
    pub(super) fn join(self, other: ScriptType) -> Option<ScriptType> {
        let is_number = |ty| matches!(ty, ScriptType::Int | ScriptType::Float);
        (self == other || is_number(self) && is_number(other)).then(|| self.max(other))
    }
}

impl ScriptTranslator {
    pub fn translate_block(&self, statements: &[Statement]) -> TranslateResult<ast::Block> {
        let statements = statements.iter().map(|statement| self.translate_statement(statement));
        Ok(build_block(statements.collect::<TranslateResult<_>>()?))
    }

    /// Translates `expr` to a `bool` expression, by JavaScript's rules of truthiness.
    pub fn translate_condition(&self, expr: &Expr) -> TranslateResult<ast::Expr> {
        Ok(match (&expr.kind, expr.operands()) {
            (
                &ExprKind::Apply(Operator::Binary(logic @ (BinaryOp::And | BinaryOp::Or)), _),
                [left, right],
            ) => build_binary(
                logic,
                self.translate_condition(left)?,
                self.translate_condition(right)?,
            ),
            _ => convert_to_bool(self.translate_value(expr)?),
        })
    }

    /// Translates `value` and converts it to the type of `variable`.
    pub fn translate_assigned_value(
        &self,
        variable: VariableId,
        value: &Expr,
    ) -> TranslateResult<ast::Expr> {
        let value = self.translate_value(value)?;
        let ty = self.types[variable].unwrap_or(value.1);
        Ok(convert_type(value, ty))
    }

    fn translate_statement(&self, statement: &Statement) -> TranslateResult<ast::StatementKind> {
        match statement {
            Statement::Assign(variable, value) => {
                let target = self.build_variable_expr(*variable);
                Ok(match self.translate_assigned_value(*variable, value)?.kind {
                    ast::ExprKind::Binary(operator, left, right)
                        if *left == target && is_arithmetic(operator) =>
                    {
                        ast::StatementKind::Assign(target, Some(operator), *right)
                    }
                    value => ast::StatementKind::Assign(target, None, value.into()),
                })
            }
            Statement::If(condition, then, otherwise) => {
                let otherwise = match &otherwise[..] {
                    [] => None,
                    [chained @ Statement::If(..)] => match self.translate_statement(chained)? {
                        ast::StatementKind::Expr(chained) => Some(chained),
                        _ => None,
                    },
                    _ => Some(ast::ExprKind::Block(self.translate_block(otherwise)?.into()).into()),
                };
                let conditional = build_if(
                    self.translate_condition(condition)?,
                    self.translate_block(then)?,
                    otherwise,
                );
                Ok(ast::StatementKind::Expr(conditional))
            }
        }
    }

    fn build_variable_expr(&self, variable: VariableId) -> ast::Expr {
        ast::ExprKind::Name(self.names[variable].clone()).into()
    }

    pub(super) fn translate_value(&self, expr: &Expr) -> TranslateResult<TypedExpr> {
        let (kind, ty) = match &expr.kind {
            ExprKind::Bool(value) => (ast::ExprKind::Bool(*value), ScriptType::Bool),
            ExprKind::Int(value) => (ast::ExprKind::Int(*value), ScriptType::Int),
            ExprKind::Float(value) => (ast::ExprKind::Float(*value), ScriptType::Float),
            ExprKind::String(value) => (ast::ExprKind::String(value.clone()), ScriptType::String),
            ExprKind::Variable(variable) => {
                let build_error = || {
                    Diagnostic::error("the type of this variable is unknown").label(expr.span, "")
                };
                (
                    self.build_variable_expr(*variable).kind,
                    self.types[*variable].ok_or_else(build_error)?,
                )
            }
            ExprKind::Apply(operator, operands) => {
                return self.translate_operation(*operator, operands, expr.span);
            }
        };
        Ok((kind.into(), ty))
    }

    fn translate_operation(
        &self,
        operator: Operator,
        operands: &[Expr],
        span: Span,
    ) -> TranslateResult<TypedExpr> {
        match (operator, operands) {
            (Operator::Not, [operand]) => {
                Ok((negate_condition(self.translate_condition(operand)?), ScriptType::Bool))
            }
            (_, [operand]) => {
                translate_numeric_unary(operator, self.translate_value(operand)?, span)
            }
            (_, [left, right]) => translate_binary(
                operator,
                self.translate_value(left)?,
                self.translate_value(right)?,
                span,
            ),
            _ => {
                let (then, otherwise) =
                    (self.translate_value(&operands[1])?, self.translate_value(&operands[2])?);
                translate_conditional(
                    self.translate_condition(&operands[0])?,
                    then,
                    otherwise,
                    span,
                )
            }
        }
    }
}

fn translate_numeric_unary(
    operator: Operator,
    operand: TypedExpr,
    span: Span,
) -> TranslateResult<TypedExpr> {
    let ty = operand.1.max(ScriptType::Int);
    if ty == ScriptType::String {
        return Err(build_mismatch_error("arithmetic on a string", span));
    }
    let number = convert_type(operand, ty);
    let round_to_int = |rounding, number| {
        (build_call("int", vec![build_call(rounding, vec![number])]), ScriptType::Int)
    };
    Ok(match operator {
        Operator::Negate => (ast::ExprKind::Unary(UnaryOp::Negate, number.into()).into(), ty),
        Operator::Abs => (build_call("abs", vec![number]), ty),
        _ if ty == ScriptType::Int => (number, ty),
        Operator::Floor => round_to_int("floor", number),
        Operator::Ceil => round_to_int("ceil", number),
        // JavaScript rounds halves toward positive infinity, also for negative numbers.
        _ => round_to_int(
            "floor",
            build_binary(BinaryOp::Add, number, ast::ExprKind::Float(0.5).into()),
        ),
    })
}

fn translate_binary(
    operator: Operator,
    left: TypedExpr,
    right: TypedExpr,
    span: Span,
) -> TranslateResult<TypedExpr> {
    use BinaryOp::*;
    let (narrower, wider) = (left.1.min(right.1), left.1.max(right.1));
    let binary_op = match operator {
        Operator::Binary(logic @ (And | Or)) => {
            return translate_short_circuit(logic, left, right, span);
        }
        Operator::Binary(binary_op) => binary_op,
        Operator::StrictEqual => Equal,
        _ => Divide,
    };
    let ty = match (operator, wider) {
        (Operator::StrictEqual, _) => narrower.join(wider),
        // JavaScript and `mtl` format floats differently.
        (Operator::Binary(Add), ScriptType::String) => {
            (narrower != ScriptType::Float).then_some(wider)
        }
        (_, ScriptType::String) => {
            (narrower == wider && !is_arithmetic(binary_op)).then_some(wider)
        }
        (Operator::Binary(Equal | NotEqual), _) => Some(wider),
        (Operator::Binary(Divide), _) => Some(ScriptType::Float),
        _ => Some(wider.max(ScriptType::Int)),
    };
    let describe_operands =
        || format!("this operation on `{}` and `{}`", left.1.name(), right.1.name());
    let ty = ty.ok_or_else(|| build_mismatch_error(&describe_operands(), span))?;
    let (left, right) = (convert_type(left, ty), convert_type(right, ty));
    Ok(match operator {
        Operator::Min => (build_call("min", vec![left, right]), ty),
        Operator::Max => (build_call("max", vec![left, right]), ty),
        _ if is_arithmetic(binary_op) => (build_binary(binary_op, left, right), ty),
        _ => (build_binary(binary_op, left, right), ScriptType::Bool),
    })
}

/// Translates `a || b` or `a && b`, which in JavaScript evaluate to one of their operands, of any
/// type.
fn translate_short_circuit(
    logic: BinaryOp,
    left: TypedExpr,
    right: TypedExpr,
    span: Span,
) -> TranslateResult<TypedExpr> {
    if (left.1, right.1) == (ScriptType::Bool, ScriptType::Bool) {
        return Ok((build_binary(logic, left.0, right.0), ScriptType::Bool));
    }
    if !matches!(left.0.kind, ast::ExprKind::Name(_)) {
        return Err(build_mismatch_error("`&&` or `||` as a value that is not a bool", span));
    }
    match logic {
        BinaryOp::Or => translate_conditional(convert_to_bool(left.clone()), left, right, span),
        _ => translate_conditional(convert_to_bool(left.clone()), right, left, span),
    }
}

fn translate_conditional(
    condition: ast::Expr,
    then: TypedExpr,
    otherwise: TypedExpr,
    span: Span,
) -> TranslateResult<TypedExpr> {
    let describe_operands =
        || format!("a value that is `{}` or `{}`", then.1.name(), otherwise.1.name());
    let ty =
        then.1.join(otherwise.1).ok_or_else(|| build_mismatch_error(&describe_operands(), span))?;
    let arm = |value| build_block(vec![ast::StatementKind::Expr(convert_type(value, ty))]);
    let otherwise = ast::ExprKind::Block(arm(otherwise).into()).into();
    Ok((build_if(condition, arm(then), Some(otherwise)), ty))
}

fn convert_type((value, from): TypedExpr, to: ScriptType) -> ast::Expr {
    match (&value.kind, from, to) {
        _ if from == to => value,
        (ast::ExprKind::Int(int), _, ScriptType::Float) => ast::ExprKind::Float(*int as f64).into(),
        (_, ScriptType::Bool, ScriptType::Float) => {
            build_call("float", vec![build_call("int", vec![value])])
        }
        _ => build_call(to.name(), vec![value]),
    }
}

fn convert_to_bool((value, ty): TypedExpr) -> ast::Expr {
    match ty {
        ScriptType::Bool => value,
        _ => build_binary(BinaryOp::NotEqual, value, ty.falsy_value()),
    }
}

fn negate_condition(condition: ast::Expr) -> ast::Expr {
    use BinaryOp::*;
    let opposites = [(Equal, NotEqual), (Less, GreaterOrEqual), (Greater, LessOrEqual)];
    let find_opposite = |operator| {
        let mut pairs = opposites.into_iter().flat_map(|(a, b)| [(a, b), (b, a)]);
        pairs.find_map(|(candidate, opposite)| (candidate == operator).then_some(opposite))
    };
    match condition.kind {
        ast::ExprKind::Unary(UnaryOp::Not, inner) => *inner,
        ast::ExprKind::Binary(operator, left, right)
            if let Some(inverse) = find_opposite(operator) =>
        {
            ast::ExprKind::Binary(inverse, left, right).into()
        }
        kind => ast::ExprKind::Unary(UnaryOp::Not, Box::new(kind.into())).into(),
    }
}

pub(super) fn is_arithmetic(operator: BinaryOp) -> bool {
    use BinaryOp::*;
    matches!(operator, Add | Subtract | Multiply | Divide | Remainder)
}

fn build_binary(operator: BinaryOp, left: ast::Expr, right: ast::Expr) -> ast::Expr {
    ast::ExprKind::Binary(operator, left.into(), right.into()).into()
}

fn build_call(function: &str, arguments: Vec<ast::Expr>) -> ast::Expr {
    ast::ExprKind::Call(ast::Name::new(function).into(), arguments).into()
}

fn build_if(condition: ast::Expr, then: ast::Block, otherwise: Option<ast::Expr>) -> ast::Expr {
    ast::ExprKind::If(condition.into(), then.into(), otherwise.map(Box::new)).into()
}

fn build_block(statements: Vec<ast::StatementKind>) -> ast::Block {
    let span = Span::DUMMY;
    let statements = statements.into_iter().map(|kind| ast::Statement { kind, span }).collect();
    ast::Block { statements, span }
}

fn build_mismatch_error(construct: &str, span: Span) -> Diagnostic {
    Diagnostic::error(format!("cannot translate {construct}"))
        .label(span, "its result depends on JavaScript's loose typing")
        .hint("use values of one type")
}
