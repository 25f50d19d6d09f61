//! Merges equivalent states and removes unreachable ones, by Moore's partition refinement.

use rustc_hash::FxHashMap;

use super::machine::{INITIAL_STATE, MealyMachine, StateId, Transition};

/// A machine whose states are all reachable and pairwise inequivalent.
///
/// Two states are equivalent if they define the same input sequences, with the same outputs. In a
/// partial machine, inequivalent states may still have no separating sequence.
pub struct MinimizedMachine {
    /// Its states are numbered in breadth-first order.
    pub machine: MealyMachine,
    /// For each original state, the equivalent state of `machine`, if there is one.
    pub state_map: Vec<Option<StateId>>,
}

pub fn minimize_machine(original: &MealyMachine) -> MinimizedMachine {
    let blocks = partition_states(original);
    let mut state_of_block = vec![None; original.state_count()];
    state_of_block[blocks[INITIAL_STATE]] = Some(INITIAL_STATE);
    let mut representatives = vec![INITIAL_STATE];
    let mut transitions = Vec::new();
    let mut state = 0;
    while let Some(&representative) = representatives.get(state) {
        for (input, transition) in original.iter_transitions(representative) {
            let target = *state_of_block[blocks[transition.target]].get_or_insert_with(|| {
                representatives.push(transition.target);
                representatives.len() - 1
            });
            transitions.push((state, input, Transition { target, ..transition }));
        }
        state += 1;
    }
    let mut machine = original.clone_alphabets(representatives.len());
    for (state, input, transition) in transitions {
        machine.set_transition(state, input, transition);
    }
    let state_map = blocks.iter().map(|&block| state_of_block[block]).collect();
    MinimizedMachine { machine, state_map }
}

/// Returns the index of each state's equivalence class.
fn partition_states(machine: &MealyMachine) -> Vec<usize> {
    let mut blocks = vec![0; machine.state_count()];
    let mut block_count = 1;
    loop {
        let mut block_of_signature = FxHashMap::default();
        blocks = (0..machine.state_count())
            .map(|state| {
                let signature: Vec<_> = machine
                    .iter_transitions(state)
                    .map(|(input, transition)| {
                        (input, transition.output, blocks[transition.target])
                    })
                    .collect();
                let new_block = block_of_signature.len();
                *block_of_signature.entry(signature).or_insert(new_block)
            })
            .collect();
        if block_of_signature.len() == block_count {
            return blocks;
        }
        block_count = block_of_signature.len();
    }
}
