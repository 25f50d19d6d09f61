//! The parts that every exploration of a model's configurations shares.
//!
//! An exploration combines three of them. An [`OutcomeEnumerator`] decides which outcomes of a move
//! are tried, and [`Successors`] fires each. A [`StateAbstraction`] decides which configurations
//! are equivalent, and [`StateInterner`] numbers them. The order of expansion is that of
//! [`BreadthFirstSearch`], or the caller's own.
//!
//! The enumerators are not merged into one, because their order of outcomes determines the order of
//! edges, and with it the generated suites and the order of floating-point sums.

mod abstraction;
mod breadth_first;
mod decision_log;
mod decision_replay;
mod depth_first;
mod domain_index;
mod interner;
mod partition;
mod successors;
mod work;

pub use abstraction::{ControlAbstraction, ValueAbstraction};
pub use breadth_first::BreadthFirstSearch;
pub use decision_log::{
    LikelihoodReplay, LoggedDecision, SupportMismatch, compute_likelihood_ratio,
};
pub use decision_replay::{ClassDomains, Decision, DecisionReplay, DrawnValue, RandomizedInputs};
pub use depth_first::{DepthFirstEnumerator, InputEvidence};
pub use domain_index::{DomainIndex, EXTREME_MAGNITUDE, IndexedDomain};
pub use interner::{FullConfiguration, StateAbstraction, StateInterner, StateKey};
pub use partition::{DomainPartition, SamplingLimits};
pub use successors::{OutcomeEnumerator, Successors};
pub use work::{Metered, STEP_COST, WorkBudget, run_metered};
