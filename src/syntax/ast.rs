//! The abstract syntax tree (AST). It represents the source even if that is semantically invalid;
//! the checker resolves names and types.
//!
//! Rarely used fields are boxed, because a file may contain millions of states and transitions.

use crate::source::Span;
use compact_str::CompactString;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct File {
    pub items: Vec<Item>,
}

/// An identifier or a quoted name, without its quotes and normalized to Unicode NFC.
#[derive(Clone, Debug, PartialEq)]
pub struct Name {
    pub text: CompactString,
    pub span: Span,
}

/// A declaration at the top level or in a model. The checker validates which kinds are allowed
/// where.
#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    /// The text of the `///` comment above the item.
    pub doc: Option<Box<str>>,
    pub kind: ItemKind,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ItemKind {
    /// `use "file.mtl"`
    Use(Name),
    Const(Box<Const>),
    Variable(Box<Variable>),
    Function(Box<Function>),
    Enum(Box<Enum>),
    Record(Box<Record>),
    Model(Box<Model>),
    /// `class Name { … }`: the state chart of a collaboration's objects.
    Class(Box<Model>),
    /// `state A, B = Sub { … }`
    States(Vec<State>),
    Transition(Box<Transition>),
    Profile(Box<Profile>),
    UseCase(Box<UseCase>),
    Collaboration(Box<Collaboration>),
    /// A `//` comment in a generated AST. The parser does not produce this variant.
    Comment(Box<str>),
    /// Source text with a syntax error that has already been reported.
    Error,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Const {
    pub name: Name,
    pub ty: Option<Type>,
    pub value: Expr,
}

/// `role name[: type] [= initial] [{ distribution }] [within tolerance] [held]`
#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    pub role: Role,
    pub name: Name,
    pub ty: Option<Type>,
    pub initial: Option<Expr>,
    pub distribution: Option<Distribution>,
    pub tolerance: Option<Expr>,
    pub held: Option<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Var,
    Input,
    Output,
    Observed,
}

/// The equivalence classes of an input. In an event's argument and in a profile, the entries refer
/// to existing classes: `small @ 20%` parses as an unnamed class whose value is the name `small`.
#[derive(Clone, Debug, PartialEq)]
pub struct Distribution {
    pub entries: Vec<DistributionEntry>,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum DistributionEntry {
    Class(Box<Class>),
    /// `field { … }`. An unlabeled record value, `Point { x: 1 }`, also parses as this variant.
    Field(Name, Distribution),
}

/// `[name:] sample [@ probability]`
#[derive(Clone, Debug, PartialEq)]
pub struct Class {
    pub name: Option<Name>,
    pub sample: Sample,
    pub probability: Option<Expr>,
    pub span: Span,
}

/// `value [in range]`, where the value may be a range, or a call of `normal`, `exponential` or
/// `one_of`.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub value: Expr,
    pub truncation: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Function {
    pub name: Name,
    pub parameters: Vec<Field>,
    pub result: Option<Type>,
    pub body: Block,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub name: Name,
    pub ty: Type,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Enum {
    pub name: Name,
    pub variants: Vec<Name>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub name: Name,
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub name: Name,
    pub items: Vec<Item>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct State {
    pub name: Name,
    pub body: Option<Box<StateBody>>,
}

/// `[= Model [| Model…]] [{ entry { … }; exit { … }; invariant …; covers "…" }]`
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StateBody {
    /// The submodels: one for a macro state, several for an AND-state.
    pub models: Vec<Name>,
    pub clauses: Vec<StateClause>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StateClause {
    Entry(Block),
    Exit(Block),
    Invariant(Expr),
    Covers(Vec<Name>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Transition {
    pub sources: Vec<Source>,
    /// `None` for a fork, whose targets are in the branches of `clauses`.
    pub target: Option<Name>,
    pub event: Option<Event>,
    pub clauses: Option<Box<Clauses>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    State(Name),
    /// `*`
    AnyState(Span),
    /// `Macro.*`
    Within(Box<Name>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub name: Name,
    pub arguments: Box<[Argument]>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    /// `x` or `x { low @ 10%, high }`: an input to sample, or a value to observe.
    Named(Name, Option<Distribution>),
    /// `name = expression`
    Computed(Name, Expr),
}

/// The optional clauses that follow a transition's event or a branch's target.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Clauses {
    pub urgent: Option<Span>,
    pub guard: Option<Guard>,
    pub probability: Option<Expr>,
    pub after: Option<Box<Sample>>,
    pub covers: Vec<Name>,
    pub action: Option<Block>,
    pub branches: Vec<Branch>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Guard {
    When(Expr),
    Else(Span),
}

/// `-> To [when guard | else] [@ p] [covers …] [{ action }]`
#[derive(Clone, Debug, PartialEq)]
pub struct Branch {
    pub target: Name,
    pub clauses: Clauses,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    pub name: Name,
    pub base: Option<ProfileCall>,
    pub entries: Vec<ProfileEntry>,
}

/// `cl` or `cl(cycles = 2)`
#[derive(Clone, Debug, PartialEq)]
pub struct ProfileCall {
    pub name: Name,
    pub arguments: Vec<(Name, Expr)>,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ProfileEntry {
    Transition(Box<TransitionOverride>),
    /// `Checkout.holder { empty @ 5% }`
    Input(Path, Distribution),
    /// `usecase Fly @ 50%`
    UseCase(Name, Expr),
}

/// A dot-separated qualified name, such as `Checkout.Confirm`.
pub type Path = Vec<Name>;

/// `Source[.*] [-> Target] [on event] [#2] [@ p] [{ -> Target [#2] @ p … }]`
#[derive(Clone, Debug, PartialEq)]
pub struct TransitionOverride {
    /// The source state's path, which is empty for a bare `*`.
    pub source: Path,
    /// `true` if the source ends in `*`.
    pub asynchronous: bool,
    pub target: Option<Path>,
    pub event: Option<Name>,
    /// Selects one of the matching transitions by its 1-based declaration order.
    pub ordinal: Option<u32>,
    pub probability: Option<Expr>,
    pub branches: Vec<BranchOverride>,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub struct BranchOverride {
    pub target: Path,
    pub ordinal: Option<u32>,
    pub probability: Expr,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub struct UseCase {
    pub name: Name,
    pub model: Name,
    pub probability: Option<Expr>,
    pub clauses: Vec<UseCaseClause>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum UseCaseClause {
    GivenText(Name),
    Given(Block),
    /// A postcondition or, if the expression is a string literal, text for the tester.
    Ensures(Expr),
    Within(Expr),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Collaboration {
    pub name: Name,
    pub members: Vec<Member>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub doc: Option<Box<str>>,
    pub kind: MemberKind,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum MemberKind {
    /// A declaration, such as an input or a constant.
    Item(ItemKind),
    /// `object name[: Class]`
    Object(Name, Option<Name>),
    Message(Box<Message>),
    /// `repeat count { … }`, where the count is a number or a range.
    Repeat(Expr, Vec<Member>),
}

/// `[signal] [sender ->] receiver.event[(arguments)] [when condition]`
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub signal: bool,
    pub sender: Option<Name>,
    pub receiver: Name,
    pub event: Event,
    pub condition: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Type {
    pub kind: TypeKind,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TypeKind {
    /// `int`, `Motor`, `map<int, string>`
    Named(Name, Vec<Type>),
    Optional(Box<Type>),
    Tuple(Vec<Type>),
}

/// The value of a block is that of its last statement, if that is an expression.
#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    pub statements: Vec<Statement>,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    pub kind: StatementKind,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StatementKind {
    Let(Pattern, Option<Type>, Expr),
    /// `place = value`, or `place += value` with the operator. The place may be a tuple of places.
    Assign(Expr, Option<BinaryOp>, Expr),
    For(Pattern, Expr, Block),
    /// `expect condition [covers "…"]`
    Expect(Expr, Vec<Name>),
    Expr(Expr),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    pub kind: PatternKind,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PatternKind {
    /// `_`
    Wildcard,
    /// A new binding or, in a `match`, the constant or variant of that name if one exists.
    Name(Name),
    /// A literal, `Enum::Variant`, `none` or a range.
    Value(Expr),
    Tuple(Vec<Pattern>),
    /// `a | b`
    Or(Vec<Pattern>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ExprKind {
    Bool(bool),
    /// The magnitude is unsigned, so that `i64::MIN` can be written as a negated literal.
    Int(u64),
    Float(f64),
    /// A percentage, stored as a fraction: `90%` is 0.9.
    Percent(f64),
    /// A duration in microseconds.
    Duration(i64),
    String(CompactString),
    None,
    /// An identifier. This includes `now`, which is not a reserved word.
    Name(CompactString),
    /// `Enum::Variant`
    Variant(Box<(Name, Name)>),
    Unary(UnaryOp, Box<Expr>),
    Binary(BinaryOp, Box<Expr>, Box<Expr>),
    /// `start..end` or `start..=end`. Either bound may be omitted in a slice.
    Range {
        start: Option<Box<Expr>>,
        end: Option<Box<Expr>>,
        inclusive: bool,
    },
    Call(Box<Name>, Vec<Expr>),
    Method(Box<Expr>, Box<Name>, Vec<Expr>),
    /// `record.field`, or `tuple.0`.
    Field(Box<Expr>, Box<Name>),
    Index(Box<Expr>, Box<Expr>),
    Tuple(Vec<Expr>),
    List(Vec<Expr>),
    /// `{}` or `{ key: value, … }`
    Map(Vec<(Expr, Expr)>),
    Record(Box<Name>, Vec<(Name, Expr)>),
    /// The condition, the `then` block, and the `else` branch, which is a block or another `if`.
    If(Box<Expr>, Box<Block>, Option<Box<Expr>>),
    Match(Box<Expr>, Vec<Arm>),
    Block(Box<Block>),
    /// Source text with a syntax error that has already been reported.
    Error,
}

/// `pattern [if guard] => body`. A body that is an assignment is stored as a block.
#[derive(Clone, Debug, PartialEq)]
pub struct Arm {
    pub pattern: Pattern,
    pub guard: Option<Expr>,
    pub body: Expr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryOp {
    Negate,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryOp {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    And,
    Or,
    /// `optional ?? fallback`
    OrElse,
}

impl Name {
    /// Creates a name without a source location, for a generated AST.
    pub fn new(text: impl Into<CompactString>) -> Name {
        Name { text: text.into(), span: Span::DUMMY }
    }
}

impl From<ExprKind> for Expr {
    fn from(kind: ExprKind) -> Expr {
        Expr { kind, span: Span::DUMMY }
    }
}

impl From<ItemKind> for Item {
    fn from(kind: ItemKind) -> Item {
        Item { doc: None, kind, span: Span::DUMMY }
    }
}

/// Returns the last statement of `block`, if it is an expression.
pub(crate) fn find_tail_expr(block: &Block) -> Option<&Expr> {
    match &block.statements.last()?.kind {
        StatementKind::Expr(last) => Some(last),
        _ => None,
    }
}
