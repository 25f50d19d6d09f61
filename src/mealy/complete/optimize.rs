//! Builds a complete suite several times, with varied transition orders and weights, and keeps the
//! smallest.
//!
//! This is a hill-climbing search with a fixed seed, bounded by a count of elementary operations.

use std::cmp::Reverse;
use std::collections::VecDeque;

use fixedbitset::FixedBitSet;

use super::chaining::{Chains, Prices, chain_segments};
use super::convergence::ConvergenceGraph;
use super::identifiers::Identifiers;
use super::verification::{Requirements, Verifier};
use crate::mealy::machine::{INITIAL_STATE, InputId, MealyMachine, StateId};
use crate::mealy::separation::SeparatingSequences;
use crate::random::SeededRng;

/// No attempt starts that would probably take the total work beyond this.
const WORK_BUDGET: usize = 80_000_000;
const MAX_ATTEMPT_COUNT: usize = 32;
/// How many of the next transitions are searched for one that a test already takes.
const LOOKAHEAD_COUNT: usize = 500;

/// The parameters of one attempt.
#[derive(Clone, Copy)]
struct Variant {
    /// Breaks the ties between access sequences.
    access_seed: u64,
    /// [`Verifier::reference_weight`] while the reference nodes are separated.
    initial_weight: f64,
    /// [`Verifier::reference_weight`] while the transitions are verified.
    reference_weight: f64,
    /// Whether to start with the transitions that separating sequences use most, instead of those
    /// nearest to the initial state.
    orders_by_usage: bool,
    /// Whether to prefer a transition that a test already takes.
    prefers_taken: bool,
}

impl Variant {
    /// Changes one parameter.
    fn mutate(mut self, rng: &mut SeededRng) -> Self {
        match rng.sample_index(5) {
            0 => self.access_seed = rng.next_u64(),
            1 => self.initial_weight = rng.next_f64(),
            2 => self.reference_weight = 0.4 * rng.next_f64(),
            3 => self.orders_by_usage ^= true,
            _ => self.prefers_taken ^= true,
        }
        self
    }
}

/// Returns the tests of the smallest suite found, or `None` if the search for identifiers or the
/// first attempt exceeds the work limit.
pub fn find_smallest_suite(
    requirements: &Requirements,
    separating: &SeparatingSequences,
    exit_costs: &[usize],
) -> Option<Vec<Vec<InputId>>> {
    let machine = requirements.machine;
    let mut rng = SeededRng::new(0, 0);
    let depths: Vec<_> = find_access_sequences(machine, 0).iter().map(Vec::len).collect();
    let mean_depth = depths.iter().sum::<usize>() / depths.len();
    let mut identifiers = Identifiers::new(machine, separating, 2 + mean_depth)?;
    let usage_counts = count_usage(machine, &mut identifiers);
    let mut prices = Prices {
        start: depths.iter().map(|&depth| 1.0 + depth as f64).collect(),
        end: exit_costs.iter().map(|&cost| -(cost as f64)).collect(),
    };
    let mut attempt = Attempt { requirements, exit_costs, usage_counts, identifiers };
    let mut best_variant = Variant {
        access_seed: 0,
        initial_weight: 0.5,
        reference_weight: 0.2,
        orders_by_usage: true,
        prefers_taken: false,
    };
    let mut best = attempt.build_suite(best_variant, &prices, &mut rng)?;
    prices.clone_from(&best.prices);
    for finished_count in 1..MAX_ATTEMPT_COUNT {
        let work = attempt.identifiers.work;
        if work + work / finished_count > WORK_BUDGET {
            break;
        }
        let variant =
            if finished_count == 1 { best_variant } else { best_variant.mutate(&mut rng) };
        let Some(chains) = attempt.build_suite(variant, &prices, &mut rng) else { break };
        prices.clone_from(&chains.prices);
        if chains.size < best.size {
            (best, best_variant) = (chains, variant);
        }
    }
    Some(best.tests)
}

/// What the attempts share.
struct Attempt<'a> {
    requirements: &'a Requirements<'a>,
    exit_costs: &'a [usize],
    /// See [`count_usage`].
    usage_counts: Vec<Vec<usize>>,
    identifiers: Identifiers<'a>,
}

impl Attempt<'_> {
    fn build_suite(
        &mut self,
        variant: Variant,
        prices: &Prices,
        rng: &mut SeededRng,
    ) -> Option<Chains> {
        let machine = self.requirements.machine;
        let access_sequences = find_access_sequences(machine, variant.access_seed);
        let graph = ConvergenceGraph::new(machine, prices, &access_sequences);
        let mut transitions: Vec<(StateId, InputId)> = (0..machine.state_count())
            .flat_map(|state| machine.iter_transitions(state).map(move |(input, _)| (state, input)))
            .filter(|&(state, input)| graph.get_child(state, input).is_none())
            .collect();
        rng.shuffle(&mut transitions);
        if variant.orders_by_usage {
            transitions.sort_by_key(|&(state, input)| Reverse(self.usage_counts[state][input]));
        } else {
            transitions.sort_by_key(|&(state, _)| access_sequences[state].len());
        }
        // The work of `chain_segments`.
        self.identifiers.work += transitions.len().pow(2);
        let mut verifier =
            Verifier::new(self.requirements, &mut self.identifiers, graph, variant.initial_weight);
        verifier.reference_weight = variant.reference_weight;
        let lookahead_count = if variant.prefers_taken { LOOKAHEAD_COUNT } else { 0 };
        let mut queue = VecDeque::from(transitions);
        loop {
            if verifier.exceeds_work_limit() {
                return None;
            }
            let is_taken = |&(state, input): &_| verifier.graph.get_child(state, input).is_some();
            let index = queue.iter().take(lookahead_count).position(is_taken).unwrap_or(0);
            let Some((state, input)) = queue.remove(index) else { break };
            verifier.verify_transition(state, input);
        }
        let graph = verifier.graph;
        Some(chain_segments(
            machine,
            &graph.segments,
            &graph.verification_times,
            self.exit_costs,
            prices,
        ))
    }
}

/// Estimates, by state and input, how many separating sequences of the suite take each transition.
/// Once a transition is verified, reference nodes need no further tests for those sequences.
fn count_usage(machine: &MealyMachine, identifiers: &mut Identifiers) -> Vec<Vec<usize>> {
    let state_count = machine.state_count();
    let mut counts = vec![vec![0; machine.input_count()]; state_count];
    let mut add_usage = |mut state: StateId, inputs: &[InputId], count: usize| {
        for &input in inputs {
            counts[state][input] += count;
            state = machine.get_transition(state, input).map_or(state, |step| step.target);
        }
    };
    for (state, in_degree) in machine.count_in_degrees().into_iter().enumerate() {
        let mut others = FixedBitSet::with_capacity(state_count);
        others.insert_range(..);
        while let Some(choice) = identifiers.list_choices(state, others.clone()).first() {
            add_usage(state, &choice.inputs, in_degree);
            for other in others.clone().ones() {
                if let Some(length) = machine.find_separating_prefix(state, other, &choice.inputs) {
                    others.remove(other);
                    add_usage(other, &choice.inputs[..length - 1], 1);
                }
            }
        }
    }
    counts
}

/// Returns a shortest access sequence for each state, by breadth-first search. `seed` breaks ties.
fn find_access_sequences(machine: &MealyMachine, seed: u64) -> Vec<Vec<InputId>> {
    let mut rng = SeededRng::new(seed, 0);
    let mut sequences = vec![Vec::new(); machine.state_count()];
    let mut queue = VecDeque::from([INITIAL_STATE]);
    while let Some(state) = queue.pop_front() {
        let mut transitions: Vec<_> = machine.iter_transitions(state).collect();
        rng.shuffle(&mut transitions);
        for (input, transition) in transitions {
            if transition.target != INITIAL_STATE && sequences[transition.target].is_empty() {
                sequences[transition.target] = [&sequences[state][..], &[input]].concat();
                queue.push_back(transition.target);
            }
        }
    }
    sequences
}
