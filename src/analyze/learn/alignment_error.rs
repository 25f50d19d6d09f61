//! The reasons why the model cannot explain a line of a log.

use crate::ir::StateId;

#[derive(Clone, Copy)]
pub enum AlignmentError {
    /// The event cannot occur. Holds the most probable state of the case, or `None` if the case has
    /// ended. The remaining lines are skipped.
    ImpossibleEvent(Option<StateId>),
    /// The event can occur, but not with the logged values, which are ignored.
    ImpossibleValues,
}
