//! Typed expression trees. A statement is an expression of the unit type.

use super::*;
use crate::source::Span;

#[derive(Clone, Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub ty: Type,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum ExprKind {
    Constant(Value),
    Variable(VariableId),
    Local(LocalId),
    Now,
    /// Operators and built-in functions; a method's receiver is its first operand.
    Apply(Operator, Vec<Expr>),
    Call(FunctionId, Vec<Expr>),
    /// A field of a record or tuple.
    Field(Box<Expr>, usize),
    /// Evaluates to the value of the first case whose condition is true, or else to the last
    /// expression. Both `if` and `match` are lowered to this.
    Cases(Vec<(Expr, Expr)>, Box<Expr>),
    /// Evaluates to the last expression; to unit if the block is empty or has the unit type.
    Block(Vec<Expr>),
    /// Binds a local until the end of the directly enclosing block.
    Let(LocalId, Box<Expr>),
    /// The value is evaluated before the place's indices. The last index may add a key to a map.
    Assign(Box<Place>, Box<Expr>),
    /// Mutates a collection or string in place.
    Mutate(Box<Place>, Mutation, Vec<Expr>),
    /// Iterates over the items of a list, or the `(key, value)` tuples of a map.
    ForEach(LocalId, Box<Expr>, Box<Expr>),
    /// Iterates over a range of integers.
    ForRange(LocalId, Box<Interval>, Box<Expr>),
    Expect(ExpectationId, Box<Expr>),
}

/// An assignable location: a variable or local, followed by field and index projections.
#[derive(Clone, Debug)]
pub struct Place {
    pub root: PlaceRoot,
    pub path: Vec<Projection>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PlaceRoot {
    Variable(VariableId),
    Local(LocalId),
}

#[derive(Clone, Debug)]
pub enum Projection {
    Field(usize),
    Index(Expr),
}

#[derive(Clone, Debug)]
pub struct Function {
    pub parameters: Vec<LocalId>,
    /// Reads neither variables nor the clock.
    pub body: Expr,
    pub span: Span,
}

/// A *number* is an `int`, a `float` or a duration. An *ordered* value is a number, a string or an
/// enum. A *sequence* is a list or a string, whose items are its characters, as strings.
///
/// [`Model::compute_fingerprint`] hashes the variant names, so they must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    /// Two numbers, strings or lists of one type.
    Add,
    Subtract,
    /// Two `int`s or two `float`s; or a duration and either, in any order.
    Multiply,
    /// Two `int`s (rounding toward zero) or `float`s; a duration by either; or two durations,
    /// which returns a `float`.
    Divide,
    /// Two numbers of one type. The result has the sign of the first.
    Remainder,
    Negate,
    /// Two values of the same type. The order of map entries is ignored.
    Equal,
    NotEqual,
    /// Two ordered values of one type.
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Not,
    /// Any number of operands, with short-circuit evaluation.
    And,
    Or,
    /// Two ordered values of one type, or one list of them.
    Min,
    Max,
    Abs,
    /// `(value, low, high)`, numbers of one type.
    Clamp,
    /// `(int, int)` or `(float, float)`.
    Pow,
    /// `Sqrt` through `Round` take and return a `float`.
    Sqrt,
    Exp,
    Ln,
    Sin,
    Cos,
    Floor,
    Ceil,
    Round,
    /// From a `float` (toward zero), `bool`, enum (its variant index), string, or duration
    /// (truncated to milliseconds).
    ToInt,
    /// From an `int`, a string, or a duration (milliseconds).
    ToFloat,
    /// From any value. A string is unchanged.
    ToString,
    /// Leaves the value unchanged, and replaces `T` by `T?` in its type.
    Widen,
    /// `T?` to `T`; an error for `none`.
    Unwrap,
    /// `(T?, T)` to `T`, or `(T?, T?)` to `T?`. The second operand is evaluated only if the first
    /// is `none`.
    OrElse,
    /// A tuple, or a record with its fields in order of declaration.
    MakeTuple,
    MakeList,
    /// The operands alternate between keys and values.
    MakeMap,
    /// `(sequence, int)` or `(map, key)`; an error if the index or key does not exist.
    Index,
    /// Like `Index`, but returns a `T?`.
    Get,
    /// `(sequence, start, end)`, half-open.
    Slice,
    /// The length of a sequence or map.
    Len,
    /// Tests for an item of a list, a key of a map, or a substring.
    Contains,
    /// The first index of a list item or a substring; an error if there is no match.
    IndexOf,
    /// Like `IndexOf`, but returns the last index.
    LastIndexOf,
    /// The number of list items that equal a value.
    Count,
    /// The first item of a list; an error if the list is empty.
    First,
    Last,
    /// The keys of a map, as a list.
    Keys,
    Values,
    /// The sum of a list of numbers.
    Sum,
    /// A sorted copy of a list of ordered values or of tuples of them; or of a map, sorted by key.
    Sorted,
    /// A reversed copy of a sequence.
    Reversed,
    /// `(sequence, int)`
    Repeat,
    /// `(list<string>, separator)`
    Join,
    /// `(string, separator)` to `list<string>`.
    Split,
    /// `(string, from, to)`
    Replace,
    StartsWith,
    EndsWith,
    Upper,
    Lower,
    Trim,
}

/// An in-place operation. [`Model::compute_fingerprint`] hashes the variant names, so they must not
/// change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mutation {
    /// Appends `(item)` to a list.
    Push,
    /// Removes and returns the last item of a list; an error if the list is empty.
    Pop,
    /// Inserts `(index, item)` into a list, or `(key, value)` into a map.
    Insert,
    /// Removes `(index)` from a list or `(key)` from a map and returns the value; an error if it
    /// does not exist.
    Remove,
    /// Appends `(other)` to a list, string or map of the same type.
    Extend,
    /// Shortens a list to `(length)`.
    Truncate,
    /// Empties a list, string or map.
    Clear,
    /// Sorts a list, in the order of [`Operator::Sorted`].
    Sort,
    /// Reverses a list.
    Reverse,
}

impl Operator {
    /// Returns the logical negation of this comparison operator.
    pub fn negate(self) -> Operator {
        use Operator::*;
        match self {
            Equal => NotEqual,
            NotEqual => Equal,
            Less => GreaterOrEqual,
            LessOrEqual => Greater,
            Greater => LessOrEqual,
            _ => Less,
        }
    }

    /// Returns the comparison operator that gives the same result with the operands swapped.
    pub fn swap_operands(self) -> Operator {
        use Operator::*;
        match self {
            Less => Greater,
            LessOrEqual => GreaterOrEqual,
            Greater => Less,
            GreaterOrEqual => LessOrEqual,
            symmetric => symmetric,
        }
    }
}

macro_rules! visit_children {
    ($expr:expr, $visit:ident $(, $mutable:tt)?) => {{
        let visit_indices = |place: &'a $($mutable)? Place,
                             visit: &mut dyn FnMut(&'a $($mutable)? Expr)| {
            for projection in & $($mutable)? place.path {
                if let Projection::Index(index) = projection {
                    visit(index);
                }
            }
        };
        match & $($mutable)? $expr.kind {
            ExprKind::Constant(_) | ExprKind::Variable(_) | ExprKind::Local(_) | ExprKind::Now => {}
            ExprKind::Apply(_, children)
            | ExprKind::Call(_, children)
            | ExprKind::Block(children) => {
                for child in children {
                    $visit(child);
                }
            }
            ExprKind::Field(child, _) | ExprKind::Let(_, child) | ExprKind::Expect(_, child) => {
                $visit(child)
            }
            ExprKind::Cases(cases, otherwise) => {
                for (condition, value) in cases {
                    $visit(condition);
                    $visit(value);
                }
                $visit(otherwise);
            }
            ExprKind::Assign(place, value) => {
                $visit(value);
                visit_indices(place, $visit);
            }
            ExprKind::Mutate(place, _, operands) => {
                for operand in operands {
                    $visit(operand);
                }
                visit_indices(place, $visit);
            }
            ExprKind::ForEach(_, items, body) => {
                $visit(items);
                $visit(body);
            }
            ExprKind::ForRange(_, range, body) => {
                $visit(& $($mutable)? range.low);
                $visit(& $($mutable)? range.high);
                $visit(body);
            }
        }
    }};
}

impl Expr {
    pub fn new(kind: ExprKind, ty: Type, span: Span) -> Expr {
        Expr { kind, ty, span }
    }

    /// Returns `!self`.
    pub(crate) fn negate(self) -> Expr {
        let span = self.span;
        Expr::new(ExprKind::Apply(Operator::Not, vec![self]), Type::Bool, span)
    }

    pub fn as_constant(&self) -> Option<&Value> {
        match &self.kind {
            ExprKind::Constant(value) => Some(value),
            _ => None,
        }
    }

    /// Returns the operator and both operands of `==`, `!=`, `<`, `<=`, `>` or `>=`.
    pub fn as_comparison(&self) -> Option<(Operator, &Expr, &Expr)> {
        use Operator::*;
        match &self.kind {
            ExprKind::Apply(
                operator @ (Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual),
                operands,
            ) => Some((*operator, &operands[0], &operands[1])),
            _ => None,
        }
    }

    /// Calls `visit` on each direct child, in evaluation order.
    pub fn for_each_child<'a>(&'a self, visit: &mut dyn FnMut(&'a Expr)) {
        visit_children!(self, visit)
    }

    pub fn for_each_child_mut<'a>(&'a mut self, visit: &mut dyn FnMut(&'a mut Expr)) {
        visit_children!(self, visit, mut)
    }

    /// Calls `visit` on this expression and its descendants in preorder, without entering the
    /// bodies of called functions.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Expr)) {
        visit(self);
        self.for_each_child(&mut |child| child.walk(visit));
    }

    /// Returns `true` if evaluation cannot raise a runtime error. The analysis is conservative.
    pub fn is_infallible(&self) -> bool {
        use Operator::*;
        let ExprKind::Apply(operator, operands) = &self.kind else {
            return match &self.kind {
                ExprKind::Field(base, _) => base.is_infallible(),
                ExprKind::Constant(_) | ExprKind::Variable(_) | ExprKind::Now => true,
                _ => false,
            };
        };
        let is_total = match operator {
            Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual => true,
            Not | And | Or | Len | Contains | Widen | OrElse | Get => true,
            Divide | Remainder => matches!(operands[1].as_constant(), Some(Value::Int(1..))),
            _ => false,
        };
        is_total && operands.iter().all(Expr::is_infallible)
    }

    /// Returns the variables that are read, sorted and deduplicated. A partial update counts as a
    /// read.
    pub fn read_variables(&self) -> Vec<VariableId> {
        self.collect_variables(|kind| match kind {
            ExprKind::Variable(variable) => Some(PlaceRoot::Variable(*variable)),
            ExprKind::Assign(place, _) if !place.path.is_empty() => Some(place.root),
            ExprKind::Mutate(place, ..) => Some(place.root),
            _ => None,
        })
    }

    /// Returns the variables that may be modified, sorted and deduplicated.
    pub fn written_variables(&self) -> Vec<VariableId> {
        self.collect_variables(|kind| match kind {
            ExprKind::Assign(place, _) | ExprKind::Mutate(place, ..) => Some(place.root),
            _ => None,
        })
    }

    /// Returns `true` if the expression reads `now`.
    pub fn reads_clock(&self) -> bool {
        let mut reads_clock = false;
        self.walk(&mut |expr| reads_clock |= matches!(expr.kind, ExprKind::Now));
        reads_clock
    }

    fn collect_variables(
        &self,
        select_root: fn(&ExprKind) -> Option<PlaceRoot>,
    ) -> Vec<VariableId> {
        let mut variables = Vec::new();
        self.walk(&mut |expr| {
            if let Some(PlaceRoot::Variable(variable)) = select_root(&expr.kind) {
                variables.push(variable);
            }
        });
        variables.sort_unstable();
        variables.dedup();
        variables
    }
}
