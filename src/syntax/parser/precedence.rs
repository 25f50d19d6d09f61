//! Builds expression trees from flat operator sequences with the shunting-yard algorithm, and
//! limits their height so that later passes can recurse over them.

use super::MAX_EXPR_HEIGHT;
use super::combinators::ParseError;
use crate::diagnostic::Diagnostic;
use crate::source::Span;
use crate::syntax::ast::*;
use crate::syntax::token::Precedence;

pub(super) enum Suffix {
    Field(Name),
    Method(Name, Vec<Expr>),
    Index(Expr),
}

/// One `if condition { … }` of an `if`/`else if` chain.
pub(super) struct IfArm {
    pub keyword_span: Span,
    pub condition: Expr,
    pub body: Block,
}

/// An expression with its tree height and its span including any enclosing parentheses.
pub(super) struct Operand {
    expr: Expr,
    outer_span: Span,
    height: usize,
}

impl Operand {
    /// Applies `suffixes` and then `prefixes` to `expr`. Fails if the height exceeds
    /// `MAX_EXPR_HEIGHT`.
    pub fn new(
        prefixes: Vec<(UnaryOp, Span)>,
        (mut expr, mut outer_span): (Expr, Span),
        suffixes: Vec<(Suffix, Span)>,
    ) -> Result<Operand, ParseError> {
        check_height(prefixes.len() + suffixes.len(), outer_span)?;
        for (suffix, span) in suffixes {
            let base = Box::new(expr);
            let kind = match suffix {
                Suffix::Field(name) => ExprKind::Field(base, Box::new(name)),
                Suffix::Method(name, arguments) => {
                    ExprKind::Method(base, Box::new(name), arguments)
                }
                Suffix::Index(index) => ExprKind::Index(base, Box::new(index)),
            };
            outer_span = outer_span.to(span);
            expr = Expr { kind, span: outer_span };
        }
        for (operator, span) in prefixes.into_iter().rev() {
            outer_span = outer_span.to(span);
            expr = Expr { kind: ExprKind::Unary(operator, Box::new(expr)), span: outer_span };
        }
        let height = check_height(compute_height(&expr), outer_span)?;
        Ok(Operand { expr, outer_span, height })
    }

    fn combine(self, operator: BinaryOp, right: Operand) -> Result<Operand, ParseError> {
        let span = self.outer_span.to(right.outer_span);
        let height = check_height(self.height.max(right.height) + 1, right.outer_span)?;
        let kind = ExprKind::Binary(operator, Box::new(self.expr), Box::new(right.expr));
        Ok(Operand { expr: Expr { kind, span }, outer_span: span, height })
    }
}

/// Groups `first op second op third …` by precedence. Each element of `rest` is an operator, its
/// span and its right operand.
pub(super) fn build_binary_expr(
    first: Operand,
    rest: Vec<(BinaryOp, Span, Operand)>,
) -> Result<Expr, ParseError> {
    let mut operator_stack: Vec<(Operand, BinaryOp, Span)> = Vec::new();
    let mut current = first;
    for (operator, span, next) in rest {
        let precedence = operator.precedence();
        let binds_first = |previous_operator: BinaryOp| {
            previous_operator.precedence() > precedence
                || previous_operator.precedence() == precedence && precedence != Precedence::OrElse
        };
        while let Some((left, previous_operator, previous_span)) =
            operator_stack.pop_if(|entry| binds_first(entry.1))
        {
            if previous_operator.precedence() == Precedence::Comparison
                && precedence == Precedence::Comparison
            {
                return Err(Diagnostic::error("comparisons cannot be chained")
                    .label(span, "")
                    .label(previous_span, "the first comparison")
                    .hint(format!(
                        "join them with `&&`, as in `a {} b && b {} c`",
                        previous_operator.symbol(),
                        operator.symbol()
                    ))
                    .into());
            }
            current = left.combine(previous_operator, current)?;
        }
        operator_stack.push((current, operator, span));
        current = next;
    }
    for (left, operator, _) in operator_stack.into_iter().rev() {
        current = left.combine(operator, current)?;
    }
    Ok(current.expr)
}

/// Builds the nested tree of `if a { … } else if b { … } else { … }`. `arms` must not be empty.
pub(super) fn build_if_expr(
    arms: Vec<IfArm>,
    else_block: Option<Block>,
    full_span: Span,
) -> Result<Expr, ParseError> {
    check_height(arms.len(), Span::new(full_span.start, full_span.start + 2))?;
    let mut else_branch = else_block.map(build_block_expr);
    for arm in arms.into_iter().rev() {
        let kind =
            ExprKind::If(Box::new(arm.condition), Box::new(arm.body), else_branch.map(Box::new));
        else_branch = Some(Expr { kind, span: Span::new(arm.keyword_span.start, full_span.end) });
    }
    Ok(else_branch.expect("an `if` has at least one arm"))
}

pub(super) fn build_block_expr(block: Block) -> Expr {
    Expr { span: block.span, kind: ExprKind::Block(Box::new(block)) }
}

/// Returns `height`, or an error at `span` if it exceeds `MAX_EXPR_HEIGHT`.
fn check_height(height: usize, span: Span) -> Result<usize, ParseError> {
    if height <= MAX_EXPR_HEIGHT {
        return Ok(height);
    }
    Err(Diagnostic::error("this expression is too long")
        .label(span, format!("more than {MAX_EXPR_HEIGHT} nested operations"))
        .hint("split it with parentheses, `let` or `fn`, or use `match` or a list's `contains`")
        .into())
}

fn compute_height(expr: &Expr) -> usize {
    let mut max_child_height = 0;
    let mut visit = |child: &Expr| max_child_height = max_child_height.max(compute_height(child));
    match &expr.kind {
        ExprKind::Unary(_, child) | ExprKind::Field(child, _) => visit(child),
        ExprKind::Binary(_, left, right) | ExprKind::Index(left, right) => {
            visit(left);
            visit(right);
        }
        ExprKind::Range { start, end, .. } => {
            start.iter().chain(end).for_each(|bound| visit(bound))
        }
        ExprKind::Call(_, children) | ExprKind::Tuple(children) | ExprKind::List(children) => {
            children.iter().for_each(visit)
        }
        ExprKind::Method(receiver, _, children) => {
            children.iter().chain([&**receiver]).for_each(visit)
        }
        ExprKind::Map(entries) => {
            entries.iter().flat_map(|(key, value)| [key, value]).for_each(visit)
        }
        ExprKind::Record(_, fields) => fields.iter().for_each(|(_, value)| visit(value)),
        ExprKind::If(condition, then_block, else_branch) => {
            visit(condition);
            else_branch.as_deref().into_iter().for_each(visit);
            max_child_height = max_child_height.max(compute_block_height(then_block));
        }
        ExprKind::Match(scrutinee, arms) => {
            visit(scrutinee);
            arms.iter().flat_map(|arm| arm.guard.iter().chain([&arm.body])).for_each(visit);
        }
        ExprKind::Block(block) => max_child_height = compute_block_height(block),
        _ => {}
    }
    max_child_height + 1
}

fn compute_block_height(block: &Block) -> usize {
    let heights = block.statements.iter().map(|statement| match &statement.kind {
        StatementKind::Let(_, _, value)
        | StatementKind::Expect(value, _)
        | StatementKind::Expr(value) => compute_height(value),
        StatementKind::Assign(place, _, value) => compute_height(place).max(compute_height(value)),
        StatementKind::For(_, iterable, body) => {
            compute_height(iterable).max(compute_block_height(body) + 1)
        }
    });
    heights.max().unwrap_or(0)
}
