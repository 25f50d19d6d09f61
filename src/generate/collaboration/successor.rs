//! The successors of a node's members, which the layer builder groups into edges and the beam
//! prunes.

use crate::ir::TransitionId;

/// One outcome of an event for one member.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Successor {
    pub label: SuccessorLabel,
    pub member: u32,
    pub outcome: u32,
}

/// The sort key that distinguishes edges. Its fields are:
/// - the index of the member's runtime error in `LayerBuilder::deferred_errors`, or
///   `NO_DEFERRED_ERROR`;
/// - whether a `repeat` continues;
/// - the transition, or `None` if the event is skipped or has a runtime error.
pub(super) type SuccessorLabel = (u32, bool, Option<TransitionId>);
