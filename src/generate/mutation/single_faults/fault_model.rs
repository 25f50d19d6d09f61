//! The single faults of a Mealy machine, and their simulation on a test.
//!
//! A fault is a transition with a wrong target. One extra wrong target, the *halt state*, refuses
//! every input. A test that kills it has taken the transition, and so kills its output faults too.

use super::state_set::StateSet;
use crate::mealy::{INITIAL_STATE, InputId, MealyMachine, StateId};
use rustc_hash::FxHashSet;
use std::collections::VecDeque;

/// An index into [`FaultModel::edges`].
pub type EdgeId = usize;

/// The transitions of one test, from the initial state.
pub type Path = Vec<EdgeId>;

/// Indexed by [`EdgeId`]: a set of wrong targets.
pub type Faults<const WORDS: usize> = Vec<StateSet<WORDS>>;

/// A reachable transition.
pub struct Edge<const WORDS: usize> {
    pub source: StateId,
    pub input: InputId,
    pub target: StateId,
    /// The states that reply to `input` as `source` does.
    same_output: StateSet<WORDS>,
}

pub struct FaultModel<'a, const WORDS: usize> {
    machine: &'a MealyMachine,
    pub edges: Vec<Edge<WORDS>>,
    /// Indexed by state.
    pub incoming: Vec<Vec<EdgeId>>,
    /// Indexed by state.
    pub outgoing: Vec<Vec<EdgeId>>,
    /// Indexed by state: a shortest path to it.
    pub access_paths: Vec<Path>,
    /// The states of the machine, and the halt state.
    pub all_states: StateSet<WORDS>,
    /// Indexed by `input * state_count + state`: the states from which `input` leads to `state`.
    preimages: Vec<StateSet<WORDS>>,
}

impl<'a, const WORDS: usize> FaultModel<'a, WORDS> {
    /// `machine` must have fewer than `64 * WORDS` states.
    pub fn new(machine: &'a MealyMachine) -> Self {
        let state_count = machine.state_count();
        let mut model = FaultModel {
            machine,
            edges: Vec::new(),
            incoming: vec![Vec::new(); state_count],
            outgoing: vec![Vec::new(); state_count],
            access_paths: vec![Path::new(); state_count],
            all_states: (0..=state_count).collect(),
            preimages: vec![StateSet::EMPTY; machine.input_count() * state_count],
        };
        let mut queue = VecDeque::from([INITIAL_STATE]);
        while let Some(source) = queue.pop_front() {
            for (input, transition) in machine.iter_transitions(source) {
                let (edge, target) = (model.edges.len(), transition.target);
                if target != INITIAL_STATE && model.incoming[target].is_empty() {
                    model.access_paths[target] =
                        [&model.access_paths[source][..], &[edge]].concat();
                    queue.push_back(target);
                }
                let has_same_output = |&state: &StateId| {
                    let other = machine.get_transition(state, input);
                    other.is_some_and(|other| other.output == transition.output)
                };
                let same_output = (0..state_count).filter(has_same_output).collect();
                model.edges.push(Edge { source, input, target, same_output });
                model.incoming[target].push(edge);
                model.outgoing[source].push(edge);
            }
        }
        for source in 0..state_count {
            for (input, transition) in machine.iter_transitions(source) {
                model.preimages[input * state_count + transition.target].insert(source);
            }
        }
        model
    }

    pub fn state_count(&self) -> usize {
        self.machine.state_count()
    }

    /// Given the states that a path does not separate from its first state, returns those that
    /// `edge` followed by that path does not separate from the source of `edge`.
    #[inline]
    pub fn prepend_edge(&self, edge: EdgeId, unseparated: StateSet<WORDS>) -> StateSet<WORDS> {
        let Edge { input, same_output, .. } = self.edges[edge];
        if unseparated == self.all_states {
            return same_output;
        }
        let preimages = &self.preimages[input * self.state_count()..];
        unseparated.iter().fold(StateSet::EMPTY, |union, state| union | preimages[state])
            & same_output
    }

    /// Returns the faults among `faults` that `test` kills, for each edge that has any. Each mutant
    /// is simulated from an occurrence of its edge until it is killed or reconverges.
    pub fn list_kills(
        &self,
        test: &[EdgeId],
        faults: &[StateSet<WORDS>],
    ) -> Vec<(EdgeId, StateSet<WORDS>)> {
        let mut occurrences: Vec<(EdgeId, usize)> = test.iter().copied().zip(0..).collect();
        occurrences.sort_unstable();
        let list_edge_kills = |occurrences: &[(EdgeId, usize)]| {
            let faulty_edge = occurrences[0].0;
            let is_killed = |&wrong_target: &StateId| {
                let mut next_index = 0;
                occurrences.iter().any(|&(_, index)| {
                    if index < next_index {
                        return false;
                    }
                    let mut actual = wrong_target;
                    next_index = index + 1;
                    while let Some(&edge) = test.get(next_index)
                        && actual != self.edges[edge].source
                    {
                        match self.step_mutant(faulty_edge, wrong_target, actual, edge) {
                            Some(successor) => actual = successor,
                            None => return true,
                        }
                        next_index += 1;
                    }
                    false
                })
            };
            let killed: StateSet<WORDS> = faults[faulty_edge].iter().filter(is_killed).collect();
            (!killed.is_empty()).then_some((faulty_edge, killed))
        };
        occurrences.chunk_by(|a, b| a.0 == b.0).filter_map(list_edge_kills).collect()
    }

    /// Returns a test that kills one fault, by breadth-first search over the product of the machine
    /// and the mutant. `None` if the mutant is equivalent.
    pub fn find_killing_test(&self, faulty_edge: EdgeId, wrong_target: StateId) -> Option<Path> {
        let Edge { source, target, .. } = self.edges[faulty_edge];
        let prefix = [&self.access_paths[source][..], &[faulty_edge]].concat();
        let mut queue = VecDeque::from([(target, wrong_target, prefix)]);
        let mut visited = FxHashSet::default();
        while let Some((expected, actual, path)) = queue.pop_front() {
            for &edge in &self.outgoing[expected] {
                let extend_path = || [&path[..], &[edge]].concat();
                let Some(successor) = self.step_mutant(faulty_edge, wrong_target, actual, edge)
                else {
                    return Some(extend_path());
                };
                if visited.insert((self.edges[edge].target, successor)) {
                    queue.push_back((self.edges[edge].target, successor, extend_path()));
                }
            }
        }
        None
    }

    /// Returns the successor of the mutant's state `actual` while the machine takes `edge`, or
    /// `None` if the mutant refuses the input or gives another output.
    #[inline]
    fn step_mutant(
        &self,
        faulty_edge: EdgeId,
        wrong_target: StateId,
        actual: StateId,
        edge: EdgeId,
    ) -> Option<StateId> {
        let (Edge { input, same_output, .. }, faulty) =
            (&self.edges[edge], &self.edges[faulty_edge]);
        if !same_output.contains(actual) {
            None
        } else if (actual, *input) == (faulty.source, faulty.input) {
            Some(wrong_target)
        } else {
            Some(self.machine.get_transition(actual, *input)?.target)
        }
    }
}
