//! Deterministic, possibly partial Mealy machines, stored as a dense transition table.

use fixedbitset::FixedBitSet;

/// The index of a state.
pub type StateId = usize;
/// The index of an input symbol.
pub type InputId = usize;
/// The index of an output symbol.
pub type OutputId = usize;

/// The state in which every test starts.
pub const INITIAL_STATE: StateId = 0;

/// A state's response to one input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Transition {
    pub output: OutputId,
    pub target: StateId,
}

/// A deterministic Mealy machine. An input may be undefined in a state.
///
/// An output denotes the set of responses that an implementation may give. Different outputs
/// *conflict*, so that no response satisfies both, unless they are marked as overlapping.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MealyMachine {
    state_count: usize,
    input_count: usize,
    /// Indexed by `state * input_count + input`.
    transitions: Vec<Option<Transition>>,
    /// The outputs that overlap each output. Missing rows and columns are empty.
    overlaps: Vec<FixedBitSet>,
}

impl MealyMachine {
    /// Creates a machine with no transitions. `state_count` must be at least 1.
    pub fn new(state_count: usize, input_count: usize) -> Self {
        let transitions = vec![None; state_count * input_count];
        Self { state_count, input_count, transitions, overlaps: Vec::new() }
    }

    /// Creates a machine with no transitions, and with the inputs and outputs of `self`.
    pub fn clone_alphabets(&self, state_count: usize) -> Self {
        Self { overlaps: self.overlaps.clone(), ..Self::new(state_count, self.input_count) }
    }

    /// Records that some response satisfies both outputs.
    pub fn set_outputs_overlapping(&mut self, first: OutputId, second: OutputId) {
        self.overlaps.resize(self.overlaps.len().max(first.max(second) + 1), FixedBitSet::new());
        self.overlaps[first].grow_and_insert(second);
        self.overlaps[second].grow_and_insert(first);
    }

    #[inline]
    pub fn are_conflicting(&self, first: OutputId, second: OutputId) -> bool {
        first != second && !self.overlaps.get(first).is_some_and(|row| row.contains(second))
    }

    pub fn state_count(&self) -> usize {
        self.state_count
    }

    pub fn input_count(&self) -> usize {
        self.input_count
    }

    pub fn set_transition(&mut self, state: StateId, input: InputId, transition: Transition) {
        self.transitions[state * self.input_count + input] = Some(transition);
    }

    /// Returns `None` if `input` is undefined in `state`.
    #[inline]
    pub fn get_transition(&self, state: StateId, input: InputId) -> Option<Transition> {
        self.transitions[state * self.input_count + input]
    }

    /// Returns the transitions that are defined in `state`, in the order of their inputs.
    pub fn iter_transitions(&self, state: StateId) -> impl Iterator<Item = (InputId, Transition)> {
        let row = &self.transitions[state * self.input_count..][..self.input_count];
        row.iter().enumerate().filter_map(|(input, transition)| Some((input, (*transition)?)))
    }

    /// Returns the number of transitions into each state.
    pub fn count_in_degrees(&self) -> Vec<usize> {
        let mut in_degrees = vec![0; self.state_count];
        self.transitions.iter().flatten().for_each(|transition| in_degrees[transition.target] += 1);
        in_degrees
    }

    /// Whether no input is defined in `state`.
    pub fn is_terminal(&self, state: StateId) -> bool {
        self.iter_transitions(state).next().is_none()
    }

    /// Returns the state that `inputs` lead to from `state`, or `None` if one of them is undefined.
    pub fn apply_inputs(&self, state: StateId, inputs: &[InputId]) -> Option<StateId> {
        inputs
            .iter()
            .try_fold(state, |state, &input| Some(self.get_transition(state, input)?.target))
    }

    /// Returns the length of the shortest prefix of `inputs` that is defined in both states and
    /// gives conflicting outputs from them, or `None` if there is no such prefix.
    #[inline]
    pub fn find_separating_prefix(
        &self,
        mut first: StateId,
        mut second: StateId,
        inputs: &[InputId],
    ) -> Option<usize> {
        for (index, &input) in inputs.iter().enumerate() {
            if first == second {
                break;
            }
            let from_first = self.get_transition(first, input)?;
            let from_second = self.get_transition(second, input)?;
            if self.are_conflicting(from_first.output, from_second.output) {
                return Some(index + 1);
            }
            (first, second) = (from_first.target, from_second.target);
        }
        None
    }
}
