//! The choices of one step: a [`Move`] is enabled, and a [`Firing`] is being executed.

use crate::ir::{ChoiceId, RegionId, StateId, TransitionId};

/// An enabled choice. Only a [`Machine`](super::Machine) creates a move, which is valid
/// until that machine changes.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Move {
    pub choice: ChoiceId,
    /// The probability that a random step takes this move, after accounting for guards,
    /// asynchronous transitions and the selection of a region. It may be 0.
    pub probability: f64,
}

/// The transition that one region fires in a step.
#[derive(Clone, Copy)]
pub(super) struct Firing {
    pub region: RegionId,
    pub from: StateId,
    pub choice: ChoiceId,
    /// For a fork, this is the first branch until a branch is selected.
    pub transition: TransitionId,
}
