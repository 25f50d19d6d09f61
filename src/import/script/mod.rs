//! The script language of imported guards and actions: the subset of JavaScript in which each
//! variable has one scalar type.

mod exhaustive;
mod infer;
mod parse;
mod translate;

pub use exhaustive::is_exhaustive;
pub use infer::infer_types;
pub use parse::{ScriptDialect, ScriptParser};
pub use translate::{ScriptTranslator, ScriptType};

use crate::source::Span;
use crate::syntax::ast::BinaryOp;
use compact_str::CompactString;
use indexmap::IndexMap;

pub type VariableId = usize;

/// A top-level expression with the variable that it is assigned to, or with `None` for a condition.
pub type ExprUse<'e> = (Option<VariableId>, &'e Expr);

/// Interns variables by scope and name, and stores the span of the first occurrence of each.
#[derive(Default)]
pub struct VariableTable(IndexMap<(VariableScope, CompactString), Span, rustc_hash::FxBuildHasher>);

/// Variables with the same name in different scopes are distinct.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum VariableScope {
    Shared,
    /// One of several GraphWalker models, identified by its source offset and name.
    Model(usize, CompactString),
    /// An output that holds an expected result.
    Output,
    /// The flag that is true while the given state is active.
    Activity(usize),
    /// The name of the state that the given history state resumes.
    History(usize),
    /// The flag that makes the given region start at the given state instead of its initial state.
    EntryOverride(usize, usize),
    /// The flag that is true once the late-bound data of the given state are initialized.
    Binding(usize),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    Assign(VariableId, Expr),
    If(Expr, Vec<Statement>, Vec<Statement>),
}

#[derive(Clone, Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ExprKind {
    Bool(bool),
    Int(u64),
    Float(f64),
    String(CompactString),
    Variable(VariableId),
    Apply(Operator, Vec<Expr>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Binary(BinaryOp),
    /// `===`
    StrictEqual,
    /// JEXL's `/`, which is integer division if both operands are integers.
    TruncatingDivide,
    Not,
    Negate,
    /// `a ? b : c`
    Conditional,
    Min,
    Max,
    Abs,
    Floor,
    Ceil,
    Round,
}

impl VariableTable {
    pub fn intern(&mut self, scope: VariableScope, name: &str, span: Span) -> VariableId {
        let entry = self.0.entry((scope, name.into()));
        let id = entry.index();
        entry.or_insert(span);
        id
    }

    /// Iterates over the variables in `VariableId` order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&VariableScope, &str, Span)> {
        self.0.iter().map(|((scope, name), &span)| (scope, name.as_str(), span))
    }

    /// Returns a statement that expects `value` in the output named `output`.
    pub fn build_expected_output(&mut self, output: &str, value: ExprKind) -> Statement {
        let output = self.intern(VariableScope::Output, output, Span::DUMMY);
        Statement::Assign(output, value.into())
    }
}

impl Statement {
    pub fn assign_bool(flag: VariableId, value: bool) -> Statement {
        Statement::Assign(flag, ExprKind::Bool(value).into())
    }

    /// Calls `visitor` with each top-level expression and the variable that it is assigned to, if
    /// any.
    pub fn visit_expressions<'s>(&'s self, visitor: &mut impl FnMut(Option<VariableId>, &'s Expr)) {
        match self {
            Statement::Assign(variable, value) => visitor(Some(*variable), value),
            Statement::If(condition, then, otherwise) => {
                visitor(None, condition);
                then.iter()
                    .chain(otherwise)
                    .for_each(|statement| statement.visit_expressions(visitor));
            }
        }
    }
}

impl Expr {
    pub fn variable(variable: VariableId) -> Expr {
        ExprKind::Variable(variable).into()
    }

    pub fn apply(operator: Operator, operands: Vec<Expr>) -> Expr {
        let source_spans =
            operands.iter().map(|operand| operand.span).filter(|&span| span != Span::DUMMY);
        Expr {
            span: source_spans.reduce(Span::to).unwrap_or_default(),
            kind: ExprKind::Apply(operator, operands),
        }
    }

    pub fn binary(operator: BinaryOp, left: Expr, right: Expr) -> Expr {
        Expr::apply(Operator::Binary(operator), vec![left, right])
    }

    pub fn negate(self) -> Expr {
        Expr::apply(Operator::Not, vec![self])
    }

    /// Returns the conjunction of `conditions`, or `None` if there are none. A long list is split
    /// in half to limit the height of the tree.
    pub fn conjoin(mut conditions: Vec<Expr>) -> Option<Expr> {
        if conditions.len() > 8 {
            let second_half = conditions.split_off(conditions.len() / 2);
            conditions = [conditions, second_half].into_iter().filter_map(Expr::conjoin).collect();
        }
        conditions.into_iter().reduce(|left, right| Expr::binary(BinaryOp::And, left, right))
    }

    pub fn operands(&self) -> &[Expr] {
        match &self.kind {
            ExprKind::Apply(_, operands) => operands,
            _ => &[],
        }
    }

    /// Iterates over this expression and all its descendants.
    pub fn subexpressions(&self) -> impl Iterator<Item = &Expr> {
        let (mut root, mut stack) = (Some(self), Vec::new());
        std::iter::from_fn(move || {
            let expr = root.take().or_else(|| stack.pop())?;
            stack.extend(expr.operands());
            Some(expr)
        })
    }

    pub fn as_variable(&self) -> Option<VariableId> {
        match self.kind {
            ExprKind::Variable(variable) => Some(variable),
            _ => None,
        }
    }

    pub fn read_variables(&self) -> impl Iterator<Item = VariableId> {
        self.subexpressions().filter_map(Expr::as_variable)
    }
}

/// Equality ignores spans.
impl PartialEq for Expr {
    fn eq(&self, other: &Expr) -> bool {
        self.kind == other.kind
    }
}

impl From<ExprKind> for Expr {
    fn from(kind: ExprKind) -> Expr {
        let span = Span::DUMMY;
        Expr { kind, span }
    }
}
