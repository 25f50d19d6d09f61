//! Searches a model's states and input values for paths, by best-first search. Branch distances
//! guide it toward a false guard, an exact solver finds integers for linear guards, and random
//! walks are the fallback.
//!
//! # Vocabulary
//! - A **node** is the set of configurations that agree on their states and on the variables that
//!   can still affect a guard. An **edge** is a step that the interpreter has fired from a node.
//!   Together they form a [`StateSpace`], which is expanded on demand.
//! - A **decision** resolves one nondeterministic part of a step: a class and value, a delay, a
//!   branch, or a synchronized choice.
//! - **Work** is the unit of all limits; see [`crate::explore::STEP_COST`].

mod best_first;
mod boundary_values;
mod branch_distance;
mod concretize;
mod config;
mod context;
mod covering_array;
mod deviations;
mod fresh_values;
mod integer_solver;
mod probe_path;
mod proof;
mod random_walk;
mod refine_values;
mod scratch_frame;
mod shortest_path;
mod state_space;
mod symbolic;

pub(crate) use best_first::{PathFinder, SearchTarget};
pub(crate) use boundary_values::BoundaryValueFinder;
pub(crate) use config::{InputSampling, SearchConfig};
pub use context::SearchContext;
pub(crate) use proof::{LengthBounds, ReachabilityReport};
pub(crate) use random_walk::WalkGoal;
pub(crate) use refine_values::{PlannedStep, Refinement};
pub(crate) use state_space::{EdgeId, EdgeLabel, NO_LENGTH_LIMIT, NodeId, ORIGIN, StateSpace};
