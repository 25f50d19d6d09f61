//! Evaluates expressions by closure compilation: each tree is compiled once into closures over a
//! [`Frame`].
//!
//! A scalar is stored in an untagged 64-bit *word*, and everything else in a [`Value`], so scalar
//! code needs no tag checks or reference counting.

mod budget;
mod collections;
mod compile;
mod frame;
mod mutate;
mod numbers;
mod operation_types;
mod operators;
mod strings;

pub use budget::{Budget, compute_value_size};
pub use compile::{CompiledExpr, Compiler, Effect, Predicate};
pub use frame::{Comparison, Frame, FrameLayout, Slot};

use crate::diagnostic::Diagnostic;
use crate::ir::{Expr, Function, Type, Value};
use crate::source::Span;

/// An error that a model raises at run time. It is boxed so that results fit in registers.
#[derive(Clone, Debug, PartialEq)]
pub struct RuntimeError(Box<Diagnostic>);

pub type EvalResult<T> = Result<T, RuntimeError>;

impl RuntimeError {
    pub fn to_diagnostic(&self) -> Diagnostic {
        (*self.0).clone()
    }

    /// The location of the first label, or [`Span::DUMMY`] if there is no label.
    pub fn span(&self) -> Span {
        self.0.labels.first().map_or(Span::DUMMY, |label| label.span)
    }
}

impl From<Diagnostic> for RuntimeError {
    fn from(diagnostic: Diagnostic) -> RuntimeError {
        RuntimeError(Box::new(diagnostic))
    }
}

/// Evaluates an expression that reads no variable.
pub fn evaluate_constant(
    expr: &Expr,
    functions: &[Function],
    locals: &[Type],
) -> EvalResult<Value> {
    evaluate_constant_with_cost(expr, functions, locals).0
}

/// Like [`evaluate_constant`], but also returns the number of operations spent.
pub fn evaluate_constant_with_cost(
    expr: &Expr,
    functions: &[Function],
    locals: &[Type],
) -> (EvalResult<Value>, usize) {
    if let Some(value) = expr.as_constant() {
        return (Ok(value.clone()), 0);
    }
    let mut compiler = Compiler::new(&[], functions, locals);
    let code = compiler.compile_value(expr);
    let mut frame = Frame::new(compiler.layout());
    (code(&mut frame), frame.budget.reset())
}

/// The error of a single operation, without a source span.
#[derive(Debug)]
struct OperationError {
    message: String,
    detail: String,
    hint: Option<&'static str>,
}

type OperationResult<T> = Result<T, Box<OperationError>>;

#[cold]
fn build_operation_error(
    message: impl Into<String>,
    detail: impl Into<String>,
) -> Box<OperationError> {
    Box::new(OperationError { message: message.into(), detail: detail.into(), hint: None })
}

impl OperationError {
    fn with_hint(mut self: Box<Self>, hint: &'static str) -> Box<Self> {
        self.hint = Some(hint);
        self
    }

    #[cold]
    #[expect(
        clippy::boxed_local,
        reason = "unboxing here keeps it out of the callers, which are hot"
    )]
    fn into_runtime_error(self: Box<Self>, span: Span) -> RuntimeError {
        let mut diagnostic = Diagnostic::error(self.message).label(span, self.detail);
        diagnostic.hints.extend(self.hint.map(String::from));
        diagnostic.into()
    }
}

/// Builds the internal error for operands that the checker should have rejected.
#[cold]
fn build_type_error() -> Box<OperationError> {
    build_operation_error("this operation does not apply to these values", "here")
        .with_hint("this is a bug in `mtl`: please report it, with the model")
}
