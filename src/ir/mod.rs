//! The intermediate representation: one flat, checked model, which is the input of every command.
//!
//! # Vocabulary
//! - An **instance** is one use of a model: the main model, a use case, a macro state, or a
//!   region of an AND-state. Each has its own states, transitions and variables.
//! - A **macro state** `S` has no `StateId`. Transitions into it lead to `S.Invoke`, and
//!   those out of it leave from `S.End`.
//! - A **region** is a part of the model that is in one state at a time. An **AND-state** is an
//!   ordinary state of its region, which waits while the regions inside it run.
//! - A **choice** is what a walk selects in a state. It leads to one **transition** or, if it is a
//!   fork, to one of several. Coverage counts transitions.

mod collaboration;
mod data;
mod display;
mod expr;
mod fingerprint;
mod id;
mod instrumentation;
mod json;
mod lookup;
mod model;
mod profile;
mod query;
mod types;
mod value;

pub use collaboration::*;
pub use data::*;
pub use display::ValueDisplay;
pub use expr::*;
pub use id::*;
pub use instrumentation::*;
pub(crate) use json::{TransitionKeys, find_member};
pub use model::*;
pub use profile::*;
pub use query::VariableSlot;
pub use types::*;
pub use value::*;
