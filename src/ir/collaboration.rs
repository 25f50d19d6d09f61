//! The metadata of a model that was lowered from a collaboration: the SCOTEM (state collaboration
//! test model).
//!
//! The graph is a linear sequence of stages. It sets up each input and object, runs the messages
//! and `repeat`s, and inspects the objects. A message to a stateful object takes two steps: one to
//! the **vertex** of the object's current state, and one along a transition of that state.

use super::*;
use compact_str::CompactString;

#[derive(Clone, Debug, Default)]
pub struct Collaboration {
    /// Indexed by `TransitionId`.
    pub transition_roles: Vec<TransitionRole>,
    pub messages: Vec<Message>,
    pub repeats: Vec<Repeat>,
    /// `true` if some object has initial values that its set-up transitions do not enumerate.
    pub has_sampled_initial_values: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransitionRole {
    /// Only advances to the next stage.
    Continue,
    SetUp,
    /// Leads to the vertex of the receiver's current state.
    Dispatch,
    /// Sends the message at this index of [`Collaboration::messages`].
    Send(usize),
    /// Fires if the condition of a message has this value.
    Condition(bool),
    /// Exits the loop at this index of [`Collaboration::repeats`].
    ExitRepeat(usize),
    /// Ends the test early because the receiver has no transition on the message. No generated path
    /// contains it.
    Rejection,
}

#[derive(Clone, Debug)]
pub struct Message {
    pub name: CompactString,
    pub sender: Option<CompactString>,
    pub receiver: CompactString,
    pub is_signal: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Repeat {
    pub min_count: i64,
    pub max_count: i64,
}

impl Repeat {
    pub fn has_variable_count(self) -> bool {
        self.min_count < self.max_count
    }

    /// Returns the boundary values of the iteration count: minimum, minimum + 1, midpoint and
    /// maximum.
    pub fn boundary_counts(self) -> [i64; 4] {
        let Repeat { min_count, max_count } = self;
        [min_count, max_count.min(min_count + 1), (min_count + max_count + 1) / 2, max_count]
    }
}

impl Collaboration {
    pub fn message(&self, transition: TransitionId) -> Option<&Message> {
        match self.transition_roles[transition.index()] {
            TransitionRole::Send(message) => Some(&self.messages[message]),
            _ => None,
        }
    }
}
