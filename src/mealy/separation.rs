//! A shortest separating sequence for each pair of states, by backward breadth-first search over
//! the pairs.

use std::collections::VecDeque;

use super::machine::{InputId, MealyMachine, StateId};

/// A sequence separates two states if it is defined in both and gives conflicting outputs.
/// States without one are *compatible*.
///
/// The table takes memory quadratic in the number of states.
pub struct SeparatingSequences<'a> {
    machine: &'a MealyMachine,
    /// The first input of each pair's sequence, indexed by `first * state_count + second`.
    first_inputs: Vec<Option<u32>>,
}

impl<'a> SeparatingSequences<'a> {
    pub fn new(machine: &'a MealyMachine) -> Self {
        let state_count = machine.state_count();
        let mut table = Self { machine, first_inputs: vec![None; state_count * state_count] };
        // The incoming transitions of each state as (input, source), sorted by input.
        let mut predecessors = vec![Vec::new(); state_count];
        let mut queue = VecDeque::new();
        for first in 0..state_count {
            let row: Vec<_> = machine.iter_transitions(first).collect();
            for &(input, transition) in &row {
                predecessors[transition.target].push((input, first));
            }
            for second in 0..first {
                let separating = row.iter().find(|&&(input, transition)| {
                    let other = machine.get_transition(second, input);
                    other.is_some_and(|other| {
                        machine.are_conflicting(other.output, transition.output)
                    })
                });
                if let Some(&(input, _)) = separating {
                    table.set_first_input(first, second, input);
                    queue.push_back((first, second));
                }
            }
        }
        predecessors.iter_mut().for_each(|incoming| incoming.sort_unstable());
        while let Some((first, second)) = queue.pop_front() {
            let incoming = &predecessors[second];
            for &(input, first_source) in &predecessors[first] {
                let start = incoming.partition_point(|&(other, _)| other < input);
                let same_input = incoming[start..].iter().take_while(|&&(other, _)| other == input);
                for &(_, second_source) in same_input {
                    if !table.are_separable(first_source, second_source) {
                        table.set_first_input(first_source, second_source, input);
                        queue.push_back((first_source, second_source));
                    }
                }
            }
        }
        table
    }

    pub fn are_separable(&self, first: StateId, second: StateId) -> bool {
        self.get_first_input(first, second).is_some()
    }

    /// Returns a shortest separating sequence, or `None` if the states are compatible.
    pub fn get_sequence(&self, mut first: StateId, mut second: StateId) -> Option<Vec<InputId>> {
        let mut inputs = Vec::new();
        loop {
            let input = self.get_first_input(first, second)?;
            inputs.push(input);
            let from_first = self.machine.get_transition(first, input)?;
            let from_second = self.machine.get_transition(second, input)?;
            if self.machine.are_conflicting(from_first.output, from_second.output) {
                return Some(inputs);
            }
            (first, second) = (from_first.target, from_second.target);
        }
    }

    fn get_first_input(&self, first: StateId, second: StateId) -> Option<InputId> {
        self.first_inputs[first * self.machine.state_count() + second].map(|input| input as InputId)
    }

    fn set_first_input(&mut self, first: StateId, second: StateId, input: InputId) {
        let state_count = self.machine.state_count();
        self.first_inputs[first * state_count + second] = Some(input as u32);
        self.first_inputs[second * state_count + first] = Some(input as u32);
    }
}
