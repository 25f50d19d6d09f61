//! Analyses of a model: its Markov statistics, the reliability that test results demonstrate, and
//! the profile that a usage log implies.

pub mod compare;
pub mod learn;
mod markov;
pub mod reliability;
mod sampler;
pub mod statistics;

use crate::ir::{Model, TransitionId};

/// Returns the name of transition `id`, with a suffix such as `#2` if an earlier branch of its fork
/// has the same target, and therefore the same name.
pub(crate) fn format_branch_name(model: &Model, id: TransitionId) -> String {
    let branches = model[model[id].choice].transitions.iter();
    let duplicates =
        branches.filter(|&other| other < id && model[other].target == model[id].target);
    match duplicates.count() {
        0 => model.transition_name(id),
        duplicate_count => format!("{} #{}", model.transition_name(id), duplicate_count + 1),
    }
}
