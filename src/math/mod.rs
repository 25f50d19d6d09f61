//! Graph and numerical algorithms that are independent of models.

mod alias;
mod binomial;
mod lbfgs;
mod linear;
mod sequential;
mod vector;

pub use alias::{AliasColumn, build_alias_table};
pub use binomial::{
    compute_clopper_pearson_bound, compute_false_acceptance_rate, count_required_trials,
    find_min_trials, rejects_null_hypothesis,
};
pub use lbfgs::{Evaluation, Objective, minimize};
pub use linear::{Factorization, LinearSolver, SolveError};
pub use sequential::{
    accepts_sequentially, compute_anytime_bound, count_sequential_trials, refutes_sequentially,
};
