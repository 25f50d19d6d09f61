//! The interpreter: the only code that evaluates a guard, draws an input or fires a transition.
//!
//! A [`Program`] is a model, compiled once and shared by threads. A [`Machine`] executes one test:
//! it lists the enabled [`Move`]s, fires one, and appends the step to a [`Trace`]. A
//! [`DecisionSource`] resolves all nondeterminism inside a step. A strategy therefore only selects
//! among enabled alternatives, and cannot violate a guard.

mod decision;
mod domain;
mod fire;
mod machine;
mod moves;
mod probes;
mod program;
mod replay;
mod runtime_errors;
mod shared_names;
mod step_choice;
mod stimuli;
mod stimulus_order;
mod trace;
mod walk;

pub use decision::{DecisionSource, DrawnInput, InputRequest, NoSystem, SystemUnderTest, Weighted};
pub use domain::{BoundaryFlags, DistributionShape, Domain};
pub use machine::{Configuration, Machine};
pub use moves::DisabledReason;
pub use program::Program;
pub use replay::StepSpec;
pub use step_choice::Move;
pub use trace::{NamedValue, Step, StepDetail, Trace};
pub use walk::AliasTables;
