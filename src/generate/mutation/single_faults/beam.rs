//! Builds a suite from its last input to its first, by beam search.
//!
//! Going backward, the effect of all later inputs of a test is one set: the states that they do not
//! separate from the current state. Prepending a transition kills its wrong targets outside that
//! set. This ignores that a mutant may take its faulty transition again before it is killed, so the
//! caller must simulate the result.

use super::cost::CostEstimator;
use super::fault_model::{EdgeId, FaultModel, Faults, Path};
use super::state_set::StateSet;
use crate::mealy::{INITIAL_STATE, StateId};

/// The number of steps by which the beam is ahead of the committed steps, and the number of steps
/// that are committed at once.
const LOOKAHEAD: usize = 24;
const COMMIT_LENGTH: usize = 6;
/// The gain of a kill that does not reduce the greedy estimate.
const MIN_GAIN: f64 = 0.01;
/// The number of steps without a higher gain after which a search stops.
const MAX_STALLED_STEPS: usize = 16;

/// A suffix of the suite, as a node in the tree of all the suffixes that were kept.
#[derive(Clone, Copy)]
struct Suffix<const WORDS: usize> {
    /// The suffix without its first step, as an index into the previous layer.
    parent: usize,
    /// The first step. `None` is a reset.
    edge: Option<EdgeId>,
    /// The faults of `edge` that survive this suffix.
    survivors: Survivors<WORDS>,
    state: StateId,
    unseparated: StateSet<WORDS>,
    /// The estimated cost of the faults that the suffix kills.
    gain: f64,
    /// The gain, less a penalty for the states that the suffix does not separate.
    priority: f64,
    /// The number of edges that have surviving faults.
    open_edge_count: usize,
}

#[derive(Clone, Copy)]
struct Survivors<const WORDS: usize> {
    wrong_targets: StateSet<WORDS>,
    cost: f64,
}

struct BeamSearch<'a, 'm, const WORDS: usize> {
    model: &'m FaultModel<'m, WORDS>,
    estimator: &'a mut CostEstimator<'m, WORDS>,
    width: usize,
    /// Indexed by edge: the faults that survive `committed_steps`.
    survivors: Vec<Survivors<WORDS>>,
    /// The steps that all the suffixes end with, last step first.
    committed_steps: Vec<Option<EdgeId>>,
    /// The number of `committed_steps` up to the last one that kills a fault.
    useful_step_count: usize,
    /// The suffixes of each length beyond `committed_steps`. The last layer is the beam.
    layers: Vec<Vec<Suffix<WORDS>>>,
    /// Indexed by state: the best suffixes of the next layer, best first.
    buckets: Vec<Vec<Suffix<WORDS>>>,
    work: u64,
}

/// The tests that a search has built, and the work that it has used.
pub struct BeamResult {
    pub tests: Vec<Path>,
    pub work: u64,
}

/// Builds tests that are expected to kill `faults`. The beam has `width` suffixes for each state.
pub fn build_tests<'m, const WORDS: usize>(
    model: &'m FaultModel<'m, WORDS>,
    estimator: &mut CostEstimator<'m, WORDS>,
    faults: &Faults<WORDS>,
    width: usize,
) -> BeamResult {
    let survivors = faults.iter().enumerate().map(|(edge, &wrong_targets)| Survivors {
        wrong_targets,
        cost: estimator.estimate_cost(edge, wrong_targets),
    });
    let survivors = survivors.collect();
    let root = Suffix {
        parent: 0,
        edge: None,
        survivors: Survivors { wrong_targets: StateSet::EMPTY, cost: 0.0 },
        state: INITIAL_STATE,
        unseparated: model.all_states,
        gain: 0.0,
        priority: 0.0,
        open_edge_count: faults.iter().filter(|wrong_targets| !wrong_targets.is_empty()).count(),
    };
    let mut search = BeamSearch {
        model,
        estimator,
        width,
        survivors,
        committed_steps: Vec::new(),
        useful_step_count: 0,
        layers: vec![vec![root]],
        buckets: vec![Vec::new(); model.state_count()],
        work: 0,
    };
    search.run();
    let tests = search.committed_steps[..search.useful_step_count]
        .split(Option::is_none)
        .filter(|steps| !steps.is_empty());
    let tests = tests.map(|steps| {
        let path: Path = steps.iter().rev().flatten().copied().collect();
        [&model.access_paths[model.edges[path[0]].source][..], &path].concat()
    });
    BeamResult { tests: tests.collect(), work: search.work }
}

impl<const WORDS: usize> BeamSearch<'_, '_, WORDS> {
    fn run(&mut self) {
        let (mut best_gain, mut stalled_count) = (0.0, 0);
        loop {
            let beam = &self.layers[self.layers.len() - 1];
            let is_finished = |suffix: &Suffix<WORDS>| {
                suffix.open_edge_count == 0 && suffix.state == INITIAL_STATE
            };
            let best = (0..beam.len()).max_by(|&a, &b| beam[a].gain.total_cmp(&beam[b].gain));
            let best = best.unwrap_or(0);
            stalled_count = if beam[best].gain > best_gain { 0 } else { stalled_count + 1 };
            best_gain = beam[best].gain.max(best_gain);
            let finished = beam.iter().position(is_finished);
            if finished.is_some() || stalled_count > MAX_STALLED_STEPS {
                return self.commit_layers(finished.unwrap_or(best), self.layers.len());
            }
            if self.layers.len() >= LOOKAHEAD + COMMIT_LENGTH {
                self.commit_layers(best, COMMIT_LENGTH);
            }
            self.extend_beam();
        }
    }

    /// Commits the steps of the ancestors, in the first `layer_count` layers, of the suffix at
    /// index `best` in the beam. Removes those layers, and the beam's suffixes that have other
    /// ancestors.
    fn commit_layers(&mut self, best: usize, layer_count: usize) {
        let find_ancestor = |layers: &[Vec<Suffix<WORDS>>], index: usize| {
            layers[layer_count..].iter().rev().fold(index, |index, layer| layer[index].parent)
        };
        let last_committed = find_ancestor(&self.layers, best);
        let (mut index, mut ancestors) = (last_committed, Vec::new());
        for layer in self.layers[..layer_count].iter().rev() {
            ancestors.push(layer[index]);
            index = layer[index].parent;
        }
        for ancestor in ancestors.iter().rev() {
            self.committed_steps.push(ancestor.edge);
            if let Some(edge) = ancestor.edge
                && self.survivors[edge].wrong_targets != ancestor.survivors.wrong_targets
            {
                self.survivors[edge] = ancestor.survivors;
                self.useful_step_count = self.committed_steps.len();
            }
        }
        let beam = self.layers[self.layers.len() - 1].iter().enumerate();
        let kept = beam.filter(|&(index, _)| find_ancestor(&self.layers, index) == last_committed);
        let kept = kept.map(|(_, suffix)| *suffix).collect();
        self.layers.pop();
        self.layers.push(kept);
        self.layers.drain(..layer_count);
    }

    /// Adds the next layer: the best suffixes that are one step longer than those of the beam.
    fn extend_beam(&mut self) {
        let model = self.model;
        let mut latest_survivors = Vec::new();
        for parent in 0..self.layers[self.layers.len() - 1].len() {
            let suffix = self.layers[self.layers.len() - 1][parent];
            latest_survivors.clear();
            let mut index = parent;
            for layer in self.layers.iter().rev() {
                let ancestor = &layer[index];
                if let Some(edge) = ancestor.edge
                    && model.edges[edge].target == suffix.state
                {
                    latest_survivors.push((edge, ancestor.survivors));
                }
                index = ancestor.parent;
            }
            self.work += (self.layers.len() / 4 + model.incoming[suffix.state].len()) as u64;
            for &edge in &model.incoming[suffix.state] {
                let latest = latest_survivors.iter().find(|(other, _)| *other == edge);
                let before = latest.map_or(self.survivors[edge], |&(_, survivors)| survivors);
                let wrong_targets = before.wrong_targets & suffix.unseparated;
                let state = model.edges[edge].source;
                let mut child =
                    Suffix { parent, edge: Some(edge), survivors: before, state, ..suffix };
                if wrong_targets != before.wrong_targets {
                    if self.is_pruned(state, suffix.gain + before.cost) {
                        continue;
                    }
                    let cost = self.estimator.estimate_cost(edge, wrong_targets);
                    child.survivors = Survivors { wrong_targets, cost };
                    child.gain += (before.cost - cost).max(MIN_GAIN);
                    child.open_edge_count -= usize::from(wrong_targets.is_empty());
                    self.work += 1;
                }
                if !self.is_pruned(state, child.gain) {
                    child.unseparated = model.prepend_edge(edge, suffix.unseparated);
                    self.work += 2;
                    self.offer_suffix(child);
                }
            }
            if suffix.state == INITIAL_STATE {
                for state in
                    (0..model.state_count()).filter(|&state| !model.incoming[state].is_empty())
                {
                    let unseparated = model.all_states;
                    self.offer_suffix(Suffix { parent, edge: None, state, unseparated, ..suffix });
                }
            }
        }
        self.layers.push(self.buckets.iter_mut().flat_map(|bucket| bucket.drain(..)).collect());
    }

    /// Returns `true` if no suffix with at most `gain` can enter the bucket of `state`.
    fn is_pruned(&self, state: StateId, gain: f64) -> bool {
        self.buckets[state].get(self.width - 1).is_some_and(|worst| worst.priority >= gain)
    }

    /// Inserts `suffix` into its bucket, which keeps the `width` best suffixes, and at most one for
    /// each set of unseparated states.
    fn offer_suffix(&mut self, mut suffix: Suffix<WORDS>) {
        let unseparated_fraction =
            f64::from(suffix.unseparated.len()) / self.model.state_count() as f64;
        suffix.priority = suffix.gain - unseparated_fraction.sqrt();
        let bucket = &mut self.buckets[suffix.state];
        let is_duplicate = |other: &Suffix<WORDS>| other.unseparated == suffix.unseparated;
        if let Some(index) = bucket.iter().position(is_duplicate) {
            if bucket[index].priority >= suffix.priority {
                return;
            }
            bucket.remove(index);
        }
        let index = bucket.partition_point(|other| other.priority >= suffix.priority);
        bucket.insert(index, suffix);
        bucket.truncate(self.width);
    }
}
