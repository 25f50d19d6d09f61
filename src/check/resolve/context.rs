//! The context of the expression that is being checked.

use super::scope::{LocalStack, ScopeId};

/// The state that changes as the checker moves from one expression to another.
#[derive(Debug, Default)]
pub struct ExprContext {
    pub kind: ContextKind,
    /// The scope in which the names of the expression are resolved.
    pub scope: ScopeId,
    pub locals: LocalStack,
    /// The ids of the declarations in progress. The last is being checked, and each of the others
    /// is deferred until its successor in the stack is resolved.
    pub resolution_stack: Vec<usize>,
    /// Ids of the unchecked declarations that the top of `resolution_stack` refers to.
    pub unresolved_dependencies: Vec<usize>,
}

/// The construct that contains an expression, which determines what the expression may read and
/// modify.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ContextKind {
    /// Reads no variable. The string describes the expression in errors: "a probability".
    Constant(&'static str),
    Function,
    /// Reads variables, and modifies none: for example, a guard, an invariant or an initializer.
    #[default]
    Query,
    /// Modifies variables outside any step: a `given` block, or an interactive statement.
    Setup,
    Action,
}
