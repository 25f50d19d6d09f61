//! Type checking of expressions and statements, and their lowering to the IR.

pub(crate) mod builtin;
pub(crate) mod call;
pub(crate) mod collection;
pub(crate) mod constant;
pub(crate) mod exhaustive;
pub(crate) mod expr;
pub(crate) mod ir_builder;
pub(crate) mod operator;
pub(crate) mod pattern;
pub(crate) mod statement;
pub(crate) mod types;
