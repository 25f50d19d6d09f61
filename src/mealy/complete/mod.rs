//! Test suites that are complete for implementations with a bounded number of states.
//!
//! The guarantee: a deterministic implementation with at most `m` states that satisfies the
//! machine's outputs in every test satisfies them on every input sequence that the machine defines.
//!
//! The method belongs to the family of SPY (Simão, Petrenko and Yevtushenko) and of SPYH and S
//! (Soucha and Bogdanov), with state counting for states that are not separable. Each state has an
//! access sequence, and each transition outside the access sequences is *verified* in turn. Let `u`
//! be a sequence that ends with the transition, and `v` the access sequence of its target. The
//! tests apply each sequence `w` of the target's [traversal] after both. Let `R` be the clique (a
//! set of pairwise separable states) whose visit count terminates `w`. The tests separate any two
//! of these sequences that lead to different states of `R`: the access sequences, and `u` and `v`
//! followed by a prefix of `w`.
//!
//! Suppose that an implementation passes, but that on some defined sequence it satisfies the
//! outputs after only one of `u` and `v`. The shortest such sequence extends some `w`. Each prefix
//! of `w` then leads from `u` and `v` to two states of the implementation, and the shortest
//! sequence on which those two differ has a different length for each prefix. So `j` visits to a
//! state of `R` need `j + 1` states of the implementation, and different states of `R` share none.
//! By the definition of `w`, that makes more than `m` states.
//!
//! So `u` and `v` *converge*: they reach equivalent states of the implementation. Later tests may
//! use one for the other, which saves most resets.

mod chaining;
mod convergence;
mod identifiers;
mod optimize;
#[cfg(test)]
mod tests;
mod traversal;
mod verification;

use super::machine::{InputId, MealyMachine, StateId};
use super::minimize::{MinimizedMachine, minimize_machine};
use super::separation::SeparatingSequences;
use traversal::{build_traversals, find_cliques};
use verification::Requirements;

/// The limit on the sum of the lengths of all pairs' shortest separating sequences.
const MAX_SEPARATING_LENGTH: usize = 3_000_000;

pub struct CompleteSuite {
    /// Each test starts in the initial state, and applies only defined inputs.
    pub tests: Vec<Vec<InputId>>,
    /// Groups of non-terminal states in which no two are separable. Every such state that is not
    /// separable from some other is in a group.
    pub compatible_groups: Vec<Vec<StateId>>,
}

/// A complete suite would exceed the size limits.
#[derive(Debug)]
pub struct SuiteTooLarge {
    /// The largest `max_state_count` that is within the limits. `None` if it is unknown, or is less
    /// than the size of the largest set of pairwise separable states that was found.
    pub feasible_state_count: Option<usize>,
    pub compatible_groups: Vec<Vec<StateId>>,
}

/// Returns a suite that is complete for implementations with at most `max_state_count` states.
///
/// `exit_costs` has, for each state, the number of inputs that the caller adds to a test that ends
/// there. Time and memory are at least quadratic in the machine's states and transitions, which the
/// caller must limit.
pub fn generate_complete_suite(
    original: &MealyMachine,
    max_state_count: usize,
    exit_costs: &[usize],
) -> Result<CompleteSuite, SuiteTooLarge> {
    let minimized = minimize_machine(original);
    let machine = &minimized.machine;
    let separating = SeparatingSequences::new(machine);
    let compatible_groups = group_compatible_states(&minimized, &separating);
    let Some(mean_length) = measure_separating_length(machine, &separating) else {
        return Err(SuiteTooLarge { feasible_state_count: None, compatible_groups });
    };
    let cliques = find_cliques(machine, &separating);
    let build = |state_count| build_traversals(machine, &cliques, state_count, mean_length);
    let Some(traversals) = build(max_state_count) else {
        let min_count = cliques.iter().map(|clique| clique.count_ones(..)).max().unwrap_or(1);
        // Binary search. `build` fails for `high`, and succeeds for `low` if `low >= min_count`.
        let (mut low, mut high) = (min_count - 1, max_state_count);
        while low + 1 < high {
            let middle = low.midpoint(high).min(2 * low + 1);
            *if build(middle).is_some() { &mut low } else { &mut high } = middle;
        }
        let feasible_state_count = (low >= min_count).then_some(low);
        return Err(SuiteTooLarge { feasible_state_count, compatible_groups });
    };
    let mut minimized_exit_costs = vec![0; machine.state_count()];
    for (state, &cost) in minimized.state_map.iter().zip(exit_costs) {
        if let Some(state) = *state {
            minimized_exit_costs[state] = cost.max(minimized_exit_costs[state]);
        }
    }
    let requirements = Requirements { machine, cliques, traversals };
    match optimize::find_smallest_suite(&requirements, &separating, &minimized_exit_costs) {
        Some(tests) => Ok(CompleteSuite { tests, compatible_groups }),
        None => Err(SuiteTooLarge { feasible_state_count: None, compatible_groups }),
    }
}

/// Returns the mean length of the shortest separating sequences, rounded up and at least 1, or
/// `None` if their sum exceeds [`MAX_SEPARATING_LENGTH`].
fn measure_separating_length(
    machine: &MealyMachine,
    separating: &SeparatingSequences,
) -> Option<usize> {
    let (mut total_length, mut pair_count) = (1_usize, 1);
    for first in 0..machine.state_count() {
        for inputs in (0..first).filter_map(|second| separating.get_sequence(first, second)) {
            total_length += inputs.len();
            pair_count += 1;
        }
        if total_length > MAX_SEPARATING_LENGTH {
            return None;
        }
    }
    Some(total_length.div_ceil(pair_count))
}

/// Returns [`CompleteSuite::compatible_groups`], as states of the original machine.
fn group_compatible_states(
    minimized: &MinimizedMachine,
    separating: &SeparatingSequences,
) -> Vec<Vec<StateId>> {
    let machine = &minimized.machine;
    let states: Vec<_> =
        (0..machine.state_count()).filter(|&state| !machine.is_terminal(state)).collect();
    let mut is_grouped = vec![false; machine.state_count()];
    let mut groups = Vec::new();
    for &first in &states {
        if is_grouped[first] {
            continue;
        }
        let mut group = vec![first];
        for &state in states.iter().filter(|&&state| state != first) {
            if group.iter().all(|&member| !separating.are_separable(state, member)) {
                group.push(state);
            }
        }
        group.iter().for_each(|&member| is_grouped[member] = true);
        let originals: Vec<_> = (0..minimized.state_map.len())
            .filter(|&original| {
                minimized.state_map[original].is_some_and(|state| group.contains(&state))
            })
            .collect();
        if originals.len() > 1 {
            groups.push(originals);
        }
    }
    groups
}
