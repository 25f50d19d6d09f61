//! Algorithms on Mealy machines, which do not depend on models.

mod complete;
mod machine;
mod minimize;
mod separation;

pub use complete::{SuiteTooLarge, generate_complete_suite};
pub use machine::{INITIAL_STATE, InputId, MealyMachine, OutputId, StateId, Transition};
pub use minimize::minimize_machine;
pub use separation::SeparatingSequences;
