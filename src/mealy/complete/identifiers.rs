//! Short input sequences that each separate one state from many others, found by beam search, and
//! greedy set covers made of them.

use std::rc::Rc;

use fixedbitset::FixedBitSet;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::mealy::{InputId, MealyMachine, SeparatingSequences, StateId};

/// The beam's width is this, divided by the work of extending one sequence for every state.
const BEAM_BUDGET: usize = 4_000_000;
const MAX_BEAM_WIDTH: usize = 64;
/// The search ends after this many levels without a sequence that separates more states.
const MAX_STALLED_LEVELS: usize = 3;
/// How many sequences a search keeps, and how many choices a query returns.
const MAX_CHOICE_COUNT: usize = 24;
/// A state's pool gets, up to a size limit, the shortest sequence that separates it from each state
/// with an id below this. It always gets the one for a state that no other sequence separates.
const MAX_COMPARED_STATES: usize = 100;
/// How many searches each state gets. Each targets the states that the best sequences of the
/// earlier searches do not separate.
const SEARCH_COUNT: usize = 3;
/// The limit on [`Identifiers::work`], which takes several seconds to reach.
const MAX_WORK: usize = 600_000_000;
/// The caches are cleared when they hold this many choices and covers.
const MAX_CACHE_SIZE: usize = 800_000;

#[derive(Clone)]
struct Identifier {
    inputs: Vec<InputId>,
    separated: FixedBitSet,
}

/// The size of a set of sequences.
#[derive(Clone, Copy, Default)]
pub struct CoverSize {
    pub sequence_count: usize,
    pub input_count: usize,
}

/// A sequence that separates a state from some of a set of states.
pub struct Choice {
    pub inputs: Vec<InputId>,
    /// The size of a cover for the states of the set that `inputs` does not separate.
    pub remainder: CoverSize,
}

/// A sequence in the beam.
struct Prefix {
    identifier: Identifier,
    state: StateId,
    /// Each state that an extension can still separate, with the state that the prefix takes it to.
    pending: Vec<(StateId, StateId)>,
}

pub struct Identifiers<'a> {
    machine: &'a MealyMachine,
    separating: &'a SeparatingSequences<'a>,
    /// For each state, sequences that together separate it from every state that is separable.
    pools: Vec<Vec<Identifier>>,
    /// A typical cost of starting one more sequence, in inputs.
    sequence_cost: usize,
    choices: FxHashMap<(StateId, FixedBitSet), Rc<[Choice]>>,
    covers: FxHashMap<(StateId, FixedBitSet), CoverSize>,
    /// The number of elementary operations so far. Callers add their own operations to it.
    pub work: usize,
}

impl<'a> Identifiers<'a> {
    /// Returns `None` if the searches exceed the work limit.
    pub fn new(
        machine: &'a MealyMachine,
        separating: &'a SeparatingSequences<'a>,
        sequence_cost: usize,
    ) -> Option<Self> {
        let (choices, covers) = Default::default();
        let mut identifiers = Self {
            machine,
            separating,
            pools: Vec::new(),
            sequence_cost,
            choices,
            covers,
            work: 0,
        };
        for state in 0..machine.state_count() {
            let pool = identifiers.build_pool(state);
            identifiers.pools.push(pool);
            if identifiers.exceeds_work_limit() {
                return None;
            }
        }
        Some(identifiers)
    }

    pub fn exceeds_work_limit(&self) -> bool {
        self.work > MAX_WORK
    }

    /// Returns the best first sequences for separating `state` from `others`, best first. There is
    /// at least one if `state` is separable from any of `others`.
    pub fn list_choices(&mut self, state: StateId, others: FixedBitSet) -> Rc<[Choice]> {
        let key = (state, others);
        if let Some(choices) = self.choices.get(&key) {
            return choices.clone();
        }
        if self.choices.len() * MAX_CHOICE_COUNT + self.covers.len() > MAX_CACHE_SIZE {
            self.choices.clear();
            self.covers.clear();
        }
        let others = &key.1;
        let mut choices: Vec<Choice> = Vec::new();
        for index in 0..self.pools[state].len() {
            let identifier = &self.pools[state][index];
            let inputs = self.truncate_identifier(state, identifier, others).to_vec();
            self.work += 20 + others.count_ones(..) * (2 + identifier.inputs.len() / 4);
            if !inputs.is_empty() && choices.iter().all(|choice| choice.inputs != inputs) {
                let mut remaining = others.clone();
                remaining.difference_with(&identifier.separated);
                choices.push(Choice { inputs, remainder: self.measure_cover(state, remaining) });
            }
        }
        choices.sort_by_key(|Choice { inputs, remainder }| {
            inputs.len() + remainder.input_count + remainder.sequence_count * self.sequence_cost
        });
        choices.truncate(MAX_CHOICE_COUNT);
        let choices: Rc<[Choice]> = choices.into();
        self.choices.insert(key, choices.clone());
        choices
    }

    /// Returns the size of a greedy set of sequences that separate `state` from `others`.
    pub fn measure_cover(&mut self, state: StateId, others: FixedBitSet) -> CoverSize {
        let mut size = CoverSize::default();
        if others.is_clear() {
            return size;
        }
        let key = (state, others);
        if let Some(&size) = self.covers.get(&key) {
            return size;
        }
        let mut remaining = key.1.clone();
        loop {
            self.work += self.pools[state].len() * (4 + remaining.len() / 64);
            let best = self.pools[state].iter().min_by_key(|identifier| {
                (remaining.difference_count(&identifier.separated), identifier.inputs.len())
            });
            let Some(best) = best.filter(|best| !best.separated.is_disjoint(&remaining)) else {
                break;
            };
            size.sequence_count += 1;
            size.input_count += self.truncate_identifier(state, best, &remaining).len();
            remaining.difference_with(&best.separated);
        }
        self.covers.insert(key, size);
        size
    }

    /// Returns the shortest prefix of `identifier` that separates `state` from as many of `others`
    /// as the entire sequence does.
    fn truncate_identifier<'b>(
        &self,
        state: StateId,
        identifier: &'b Identifier,
        others: &FixedBitSet,
    ) -> &'b [InputId] {
        let lengths = (others.intersection(&identifier.separated)).filter_map(|other| {
            self.machine.find_separating_prefix(state, other, &identifier.inputs)
        });
        &identifier.inputs[..lengths.max().unwrap_or(0)]
    }

    fn build_pool(&mut self, state: StateId) -> Vec<Identifier> {
        let states = 0..self.machine.state_count();
        let separable: Vec<_> =
            states.filter(|&other| self.separating.are_separable(state, other)).collect();
        let mut sequences = Vec::new();
        let mut remaining = separable.clone();
        for search_index in 0..SEARCH_COUNT {
            let found = self.search_identifiers(state, &remaining);
            let Some(best) = found.first() else { break };
            remaining.retain(|&other| !best.separated.contains(other));
            sequences.extend(
                found.into_iter().take(MAX_CHOICE_COUNT >> search_index).map(|found| found.inputs),
            );
        }
        let mut pool: Vec<Identifier> = Vec::new();
        let add_sequence = |pool: &mut Vec<Identifier>, inputs: Vec<InputId>| {
            if pool.iter().all(|identifier| identifier.inputs != inputs) {
                let mut separated = FixedBitSet::with_capacity(self.machine.state_count());
                separated.extend(separable.iter().copied().filter(|&other| {
                    self.machine.find_separating_prefix(state, other, &inputs).is_some()
                }));
                pool.push(Identifier { inputs, separated });
            }
        };
        sequences.into_iter().for_each(|inputs| add_sequence(&mut pool, inputs));
        let max_optional_count = pool.len() + MAX_CHOICE_COUNT;
        for &other in &separable {
            if (other < MAX_COMPARED_STATES && pool.len() < max_optional_count)
                || !pool.iter().any(|known| known.separated.contains(other))
            {
                self.separating
                    .get_sequence(state, other)
                    .into_iter()
                    .for_each(|inputs| add_sequence(&mut pool, inputs));
            }
        }
        self.work +=
            separable.len() * pool.iter().map(|known| 2 + known.inputs.len() / 4).sum::<usize>();
        pool
    }

    /// Returns sequences that separate `state` from many of `others`, in descending order of that
    /// number. A sequence is omitted if a shorter result separates all the states that it does.
    fn search_identifiers(&mut self, state: StateId, others: &[StateId]) -> Vec<Identifier> {
        let machine = self.machine;
        let extension_work = machine.state_count().pow(2) * machine.input_count().max(1);
        let beam_width = (BEAM_BUDGET / extension_work).clamp(1, MAX_BEAM_WIDTH);
        let separated = FixedBitSet::with_capacity(machine.state_count());
        let pending = others.iter().map(|&other| (other, other)).collect();
        let mut beam =
            vec![Prefix { identifier: Identifier { inputs: vec![], separated }, state, pending }];
        let mut visited = FxHashSet::default();
        let mut found: Vec<Identifier> = Vec::new();
        let (mut best_count, mut stalled_levels) = (0, 0);
        while !beam.is_empty() && stalled_levels <= MAX_STALLED_LEVELS && best_count < others.len()
        {
            stalled_levels += 1;
            let mut next_beam = Vec::new();
            for prefix in &beam {
                for (input, _) in machine.iter_transitions(prefix.state) {
                    self.work += 30 + prefix.pending.len();
                    let Some(extended) = self.extend_prefix(prefix, input) else { continue };
                    let Identifier { inputs, separated } = &extended.identifier;
                    let dominates = |known: &Identifier| {
                        known.inputs.len() < inputs.len() && separated.is_subset(&known.separated)
                    };
                    if *separated != prefix.identifier.separated && !found.iter().any(dominates) {
                        found.push(extended.identifier.clone());
                    }
                    if separated.count_ones(..) > best_count {
                        (best_count, stalled_levels) = (separated.count_ones(..), 0);
                    }
                    if !extended.pending.is_empty()
                        && visited.insert((extended.state, extended.pending.clone()))
                    {
                        next_beam.push(extended);
                    }
                }
            }
            // A state that can no longer be separated counts as three that are still pending.
            next_beam.sort_by_cached_key(|prefix| {
                std::cmp::Reverse(
                    3 * prefix.identifier.separated.count_ones(..) + 2 * prefix.pending.len(),
                )
            });
            next_beam.truncate(beam_width);
            beam = next_beam;
            found
                .sort_by_cached_key(|found| (found.separated.count_zeroes(..), found.inputs.len()));
            found.truncate(MAX_CHOICE_COUNT);
        }
        found
    }

    fn extend_prefix(&self, prefix: &Prefix, input: InputId) -> Option<Prefix> {
        let transition = self.machine.get_transition(prefix.state, input)?;
        let mut identifier = prefix.identifier.clone();
        identifier.inputs.push(input);
        let mut pending = Vec::new();
        for &(origin, state) in &prefix.pending {
            let Some(other) = self.machine.get_transition(state, input) else { continue };
            if self.machine.are_conflicting(other.output, transition.output) {
                identifier.separated.insert(origin);
            } else if self.separating.are_separable(transition.target, other.target) {
                pending.push((origin, other.target));
            }
        }
        Some(Prefix { identifier, state: transition.target, pending })
    }
}
