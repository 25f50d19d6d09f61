//! Checks completeness by exhaustive backtracking search for a faulty implementation that passes.

use super::*;
use crate::mealy::machine::Transition;
use crate::random::SeededRng;

/// An output that the responses 0 and 1 both satisfy. Only the response 0 satisfies the output 0,
/// and only 1 satisfies 1.
const ANY_OUTPUT: usize = 2;

fn is_accepted(expected: usize, response: usize) -> bool {
    expected == response || expected == ANY_OUTPUT
}

/// One step of the tests' prefix tree. Node 0 is the root, and step `i` leads to node `i + 1`.
struct TreeEdge {
    parent: usize,
    input: InputId,
    output: usize,
}

/// Enumerates the implementations that pass the tests. Each has only the transitions that the tests
/// take, and stands for all its completions.
struct FaultSearch<'a> {
    specification: &'a MealyMachine,
    edges: Vec<TreeEdge>,
    max_state_count: usize,
}

impl FaultSearch<'_> {
    /// Returns `true` if some completion of `implementation` passes the tests but does not conform.
    /// `used_count` is the number of states that `implementation` reaches so far.
    fn find_fault(&self, implementation: &MealyMachine, used_count: usize) -> bool {
        let mut states = vec![Some(0)];
        let mut missing = None;
        for &TreeEdge { parent, input, output } in &self.edges {
            let transition =
                states[parent].and_then(|state| implementation.get_transition(state, input));
            match (states[parent], transition) {
                (_, Some(transition)) if !is_accepted(output, transition.output) => return false,
                (Some(state), None) => missing = missing.or(Some((state, input, output))),
                _ => {}
            }
            states.push(transition.map(|transition| transition.target));
        }
        let Some((state, input, output)) = missing else {
            return !self.is_conforming(implementation);
        };
        let responses = if output == ANY_OUTPUT { 0..ANY_OUTPUT } else { output..output + 1 };
        responses.into_iter().any(|output| {
            (0..self.max_state_count.min(used_count + 1)).any(|target| {
                let mut extended = implementation.clone();
                extended.set_transition(state, input, Transition { output, target });
                self.find_fault(&extended, used_count.max(target + 1))
            })
        })
    }

    /// Returns `true` if `implementation` satisfies the specification on every defined sequence. A
    /// missing transition does not conform, since a completion can give it a wrong output.
    fn is_conforming(&self, implementation: &MealyMachine) -> bool {
        let (mut pairs, mut index) = (vec![(0, 0)], 0);
        while let Some(&(expected_state, actual_state)) = pairs.get(index) {
            for (input, expected) in self.specification.iter_transitions(expected_state) {
                let actual = implementation.get_transition(actual_state, input);
                let Some(actual) =
                    actual.filter(|actual| is_accepted(expected.output, actual.output))
                else {
                    return false;
                };
                if !pairs.contains(&(expected.target, actual.target)) {
                    pairs.push((expected.target, actual.target));
                }
            }
            index += 1;
        }
        true
    }
}

fn is_complete(
    specification: &MealyMachine,
    tests: &[Vec<InputId>],
    max_state_count: usize,
) -> bool {
    let mut edges: Vec<TreeEdge> = Vec::new();
    // The tree is built level by level, so that the search meets conflicts early.
    let mut positions = vec![(0, 0); tests.len()];
    for depth in 0..tests.iter().map(Vec::len).max().unwrap_or(0) {
        for (test, (node, state)) in tests.iter().zip(&mut positions) {
            let Some(&input) = test.get(depth) else { continue };
            let transition =
                specification.get_transition(*state, input).expect("the input is undefined");
            let existing =
                edges.iter().rposition(|edge| edge.parent == *node && edge.input == input);
            *node = 1 + existing.unwrap_or_else(|| {
                edges.push(TreeEdge { parent: *node, input, output: transition.output });
                edges.len() - 1
            });
            *state = transition.target;
        }
    }
    let implementation = MealyMachine::new(max_state_count, specification.input_count());
    !FaultSearch { specification, edges, max_state_count }.find_fault(&implementation, 1)
}

fn build_random_machine(
    rng: &mut SeededRng,
    state_count: usize,
    input_count: usize,
    density: f64,
) -> MealyMachine {
    let output_count = 2 + rng.sample_index(2);
    let mut machine = MealyMachine::new(state_count, input_count);
    (0..ANY_OUTPUT).for_each(|output| machine.set_outputs_overlapping(output, ANY_OUTPUT));
    for state in 0..state_count {
        for input in 0..input_count {
            let (output, target) = (rng.sample_index(output_count), rng.sample_index(state_count));
            if rng.next_f64() < density {
                machine.set_transition(state, input, Transition { output, target });
            }
        }
    }
    machine
}

fn generate_tests(machine: &MealyMachine, max_state_count: usize) -> Vec<Vec<InputId>> {
    generate_complete_suite(machine, max_state_count, &vec![0; machine.state_count()])
        .unwrap()
        .tests
}

/// Checks random machines in which each input is defined with probability `density`.
fn assert_random_suites_complete(density: f64) {
    for seed in 0..30 {
        let mut rng = SeededRng::new(seed, 0);
        let (state_count, input_count) = (1 + rng.sample_index(4), 2 + rng.sample_index(4) / 3);
        let machine = build_random_machine(&mut rng, state_count, input_count, density);
        for max_state_count in 1..=(state_count + 2).min(6 - input_count) {
            let tests = generate_tests(&machine, max_state_count);
            assert!(
                is_complete(&machine, &tests, max_state_count),
                "{max_state_count} {machine:?}"
            );
        }
    }
}

#[test]
fn suite_of_completely_specified_machine_is_complete() {
    assert_random_suites_complete(1.0);
}

#[test]
fn suite_of_partial_machine_is_complete() {
    assert_random_suites_complete(0.7);
}

/// Input 0 advances along a cycle, with output 1 on its last step. Input 1 does nothing.
fn build_counter(state_count: usize, period: usize) -> MealyMachine {
    let mut machine = MealyMachine::new(state_count, 2);
    for state in 0..state_count {
        let output = usize::from((state + 1) % period == 0);
        machine.set_transition(state, 0, Transition { output, target: (state + 1) % state_count });
        machine.set_transition(state, 1, Transition { output: 0, target: state });
    }
    machine
}

#[test]
fn fault_search_with_more_states_than_the_suite_allows_finds_a_fault() {
    let machine = build_counter(3, 3);
    let tests = generate_tests(&machine, 3);
    assert!(is_complete(&machine, &tests, 3));
    assert!(!is_complete(&machine, &tests, 5));
}

#[test]
fn suite_of_non_minimal_machine_is_complete_and_names_equivalent_states() {
    let machine = build_counter(4, 2);
    let suite = generate_complete_suite(&machine, 4, &[0; 4]).unwrap();
    assert!(is_complete(&machine, &suite.tests, 4));
    assert_eq!(suite.compatible_groups, [[0, 2], [1, 3]]);
}

#[test]
fn suite_beyond_the_size_limit_is_refused_with_a_feasible_state_count() {
    let refusal = generate_complete_suite(&build_counter(3, 3), usize::MAX, &[0; 3]).err().unwrap();
    // Each extra state doubles the number of sequences.
    assert!(refusal.feasible_state_count.is_some_and(|count| (10..30).contains(&count)));
}
