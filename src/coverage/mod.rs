//! Coverage items, their tracking, proofs that they are infeasible, and the goals that `--until`
//! states over them.

mod combinations;
pub(crate) mod feasibility;
mod goal;
mod goal_arguments;
mod goal_condition;
mod goal_parser;
pub(crate) mod item;
mod mcdc;
mod tracker;
mod uncovered_reason;

pub(crate) use combinations::build_combinations;
pub(crate) use feasibility::StaticFeasibility;
pub use goal::{Clock, Goal};
pub(crate) use goal_arguments::suggest_goal;
pub(crate) use goal_condition::GoalCondition;
pub(crate) use goal_parser::format_holds_name;
pub use item::{CoverageItem, CoverageKind};
pub(crate) use mcdc::add_mcdc_probes;
pub use tracker::Coverage;
pub use uncovered_reason::UncoveredReason;
