//! Estimates the inputs that are still needed to kill the surviving faults of a transition: a
//! greedy set cover of its wrong targets by separating sequences, each of which costs one more
//! *visit*, or traversal of the transition.

use super::fault_model::{EdgeId, FaultModel, Faults};
use super::state_set::StateSet;
use crate::mealy::StateId;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// The number of separating sequences of a state beyond which one is kept only if it separates a
/// state that no other does.
const MAX_SEQUENCES_PER_STATE: usize = 48;

/// The cost of each input of a separating sequence after its first, relative to that of a visit. It
/// is below 1, because those inputs usually kill other faults too.
const EXTRA_INPUT_COST: f64 = 0.3;
/// The weight of the fraction of wrong targets that survive. This term makes every kill reduce the
/// estimate.
const SURVIVOR_COST: f64 = 0.3;

/// The effect of an input sequence that starts in some state.
#[derive(Clone, Copy)]
struct Sequence<const WORDS: usize> {
    length: u32,
    unseparated: StateSet<WORDS>,
}

#[derive(Clone, Copy, Default)]
struct Cover {
    sequence_count: u32,
    total_length: u32,
}

pub struct CostEstimator<'a, const WORDS: usize> {
    model: &'a FaultModel<'a, WORDS>,
    /// Indexed by state, in order of length.
    sequences: Vec<Vec<Sequence<WORDS>>>,
    /// Indexed by state: the states that no input sequence separates from it.
    inseparable: Vec<StateSet<WORDS>>,
    covers: FxHashMap<(StateId, StateSet<WORDS>), Cover>,
}

impl<'a, const WORDS: usize> CostEstimator<'a, WORDS> {
    /// Collects the separating sequences by breadth-first search backward from the empty sequence.
    pub fn new(model: &'a FaultModel<'a, WORDS>) -> Self {
        let state_count = model.state_count();
        let mut sequences = vec![Vec::<Sequence<WORDS>>::new(); state_count];
        let mut inseparable = vec![model.all_states; state_count];
        let empty = Sequence { length: 0, unseparated: model.all_states };
        let mut queue = VecDeque::from_iter((0..state_count).map(|state| (state, empty)));
        while let Some((state, suffix)) = queue.pop_front() {
            for &edge in &model.incoming[state] {
                let source = model.edges[edge].source;
                let unseparated = model.prepend_edge(edge, suffix.unseparated);
                let is_dominated =
                    || sequences[source].iter().any(|kept| kept.unseparated.is_subset(unseparated));
                if !inseparable[source].is_subset(unseparated)
                    || sequences[source].len() < MAX_SEQUENCES_PER_STATE && !is_dominated()
                {
                    let sequence = Sequence { length: suffix.length + 1, unseparated };
                    inseparable[source] = inseparable[source] & unseparated;
                    sequences[source].push(sequence);
                    queue.push_back((source, sequence));
                }
            }
        }
        CostEstimator { model, sequences, inseparable, covers: FxHashMap::default() }
    }

    /// Returns the faults whose wrong target can be separated from the correct one.
    pub fn list_detectable_faults(&self) -> Faults<WORDS> {
        let edges = self.model.edges.iter();
        edges.map(|edge| self.model.all_states.difference(self.inseparable[edge.target])).collect()
    }

    /// Returns the estimated cost of killing the `survivors` of `edge`.
    #[inline]
    pub fn estimate_cost(&mut self, edge: EdgeId, survivors: StateSet<WORDS>) -> f64 {
        if survivors.is_empty() {
            return 0.0;
        }
        let target = self.model.edges[edge].target;
        let sequences = &self.sequences[target];
        let cover = *self
            .covers
            .entry((target, survivors))
            .or_insert_with(|| cover_states(sequences, survivors));
        let fraction = f64::from(survivors.len()) / self.model.state_count() as f64;
        f64::from(cover.sequence_count)
            + EXTRA_INPUT_COST * f64::from(cover.total_length - cover.sequence_count)
            + SURVIVOR_COST * fraction
    }
}

/// Selects `sequences` greedily until they separate all of `states`.
fn cover_states<const WORDS: usize>(
    sequences: &[Sequence<WORDS>],
    mut states: StateSet<WORDS>,
) -> Cover {
    let mut cover = Cover::default();
    while !states.is_empty()
        && let Some(best) =
            sequences.iter().min_by_key(|sequence| (sequence.unseparated & states).len())
    {
        states = states & best.unseparated;
        cover.sequence_count += 1;
        cover.total_length += best.length;
    }
    cover
}
