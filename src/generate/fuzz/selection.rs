//! Selects the steps of one test: its length, its events, and the best candidate for each step.

use super::features::{StepFeatures, list_context_facts};
use super::history::TestHistory;
use super::lookahead::{Candidate, FuzzStep, Lookahead};
use super::novelty::{NoveltyTable, hash_words};
use super::repetition::Repetition;
use super::tables::FuzzTables;
use super::values::{ValuePolicy, select_item};
use crate::interp::{Configuration, Move};
use crate::ir::*;
use crate::random::SeededRng;

pub struct StepSelector {
    pub root: RootId,
    history: TestHistory,
    plan: TestPlan,
}

struct TestPlan {
    rng: SeededRng,
    /// The number of steps, other than repeated ones, before all steps must lead toward `End`.
    remaining_length: usize,
    /// The number of steps before the limit of `--max-steps`.
    remaining_limit: usize,
    /// The number of steps that the test may still take toward `End`.
    remaining_exit_steps: usize,
    /// An event is omitted if its hash under `swarm_salt` is below `omission_threshold`.
    swarm_salt: u64,
    omission_threshold: u64,
    repetition: Option<Repetition>,
    follow_up: Option<FuzzStep>,
}

/// A candidate with its evaluation.
struct ScoredCandidate {
    candidate: Candidate,
    features: StepFeatures,
    score: f32,
}

/// The number of candidates that are drawn for one step. There are more early in an epoch, when
/// their scores differ most.
const CANDIDATE_COUNT: usize = 6;
const EARLY_CANDIDATE_COUNT: usize = 16;
const EARLY_STEP_COUNT: u64 = 4000;
/// The number of candidates that are drawn to find one with a repeated behavior.
const REPETITION_ATTEMPT_COUNT: usize = 8;
/// The length of the shortest tests, in addition to [`FuzzTables::depth`].
const MIN_LENGTH: usize = 12;
/// The ratio of the longest length to the shortest.
const MAX_LENGTH_RATIO: f64 = 256.0;
/// The maximum number of steps in a sink state before the test takes only steps toward `End`.
const MAX_SINK_STEPS: usize = 3;
/// The factor on the score of a step that enters a sink state while `remaining_length` is positive.
/// The longer `remaining_length` is, the more often the factor is 0 instead.
const SINK_SCORE_FACTOR: f32 = 0.3;

impl StepSelector {
    pub fn new(tables: &FuzzTables, seed: u64, id: u64, max_steps: usize) -> StepSelector {
        let mut rng = SeededRng::new(seed, id);
        let roots = Vec::from_iter(
            tables.model.root_ids().filter(|root| tables.profile.roots[root.index()] > 0.0),
        );
        // Each doubling of the length halves the number of tests, so that all scales get the same
        // number of steps. Multiples of the golden ratio spread the lengths evenly over the ids.
        let quantile =
            1.0 - (id.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 11) as f64 / (1u64 << 53) as f64;
        let length = (MIN_LENGTH + tables.depth) as f64 * quantile.recip().min(MAX_LENGTH_RATIO);
        StepSelector {
            root: select_item(&mut rng, &roots).copied().unwrap_or(RootId(0)),
            history: TestHistory::default(),
            plan: TestPlan {
                remaining_length: length as usize,
                remaining_limit: max_steps,
                remaining_exit_steps: 2 * tables.depth + 8,
                swarm_salt: rng.next_u64(),
                omission_threshold: [0, 0, u64::MAX / 4, u64::MAX / 2][rng.sample_index(4)],
                repetition: None,
                follow_up: None,
                rng,
            },
        }
    }

    /// Returns the next step from `source`, and counts its features in `novelty`. `None` if the
    /// test has ended, or if a search must find its path to `End`.
    pub fn select_step(
        &mut self,
        tables: &FuzzTables,
        novelty: &mut NoveltyTable,
        source: &Configuration,
    ) -> Option<Candidate> {
        let plan = &mut self.plan;
        if plan.remaining_limit == 0 || plan.remaining_exit_steps == 0 {
            return None;
        }
        plan.remaining_limit -= 1;
        if source.states().next().is_some_and(|state| tables.is_sink(state)) {
            let sink_length = 1 + plan.rng.sample_index(MAX_SINK_STEPS);
            let is_loop = |state| {
                tables.model.outgoing_transitions(state).any(|id| tables.model[id].target == state)
            };
            if source.states().any(is_loop) {
                plan.remaining_length = plan.remaining_length.min(sink_length);
            }
            plan.repetition = None;
        }
        let mut lookahead = Lookahead::new(tables, &self.history, source)?;
        let Some(ScoredCandidate { candidate, features, .. }) =
            plan.select_candidate(&mut lookahead, novelty, source)
        else {
            plan.remaining_exit_steps = 0;
            return None;
        };
        if candidate.target.is_none() {
            // A simulation of this test ends here, so its later steps must not count either.
            plan.remaining_exit_steps = 0;
        }
        features.features.iter().for_each(|feature| novelty.increment(feature.hash));
        novelty.step_counts.total += 1;
        self.history.add_step(
            features.transition,
            features.behavior,
            &features.special_facts,
            &features.values,
        );
        Some(candidate)
    }
}

impl TestPlan {
    fn select_candidate(
        &mut self,
        lookahead: &mut Lookahead,
        novelty: &mut NoveltyTable,
        source: &Configuration,
    ) -> Option<ScoredCandidate> {
        if let Some(mut repetition) = self.repetition.take() {
            novelty.step_counts.in_repetitions += 1;
            let Some(repeated) = self.draw_repeated_step(lookahead, &repetition) else {
                self.repetition = repetition.record_disabled_step().then_some(repetition);
                let moves = self.list_swarm_moves(lookahead);
                return self.select_most_novel(lookahead, novelty, &moves);
            };
            let continues = repeated.features.behavior == repetition.behavior
                && repetition.record_step(&repeated.candidate, novelty);
            self.repetition = continues.then_some(repetition);
            return Some(repeated);
        }
        if let Some(follow_up) = self.follow_up.take()
            && lookahead
                .moves
                .iter()
                .any(|enabled| enabled.choice == follow_up.selected_move.choice)
        {
            let candidate = lookahead.replay_candidate(&follow_up, None);
            let features = StepFeatures::new(lookahead, &list_context_facts(lookahead), &candidate);
            return Some(ScoredCandidate { candidate, features, score: 0.0 });
        }
        if self.remaining_length == 0 {
            self.remaining_exit_steps -= 1;
            let moves = list_exit_moves(lookahead, source);
            return self.select_most_novel(lookahead, novelty, &moves);
        }
        self.remaining_length -= 1;
        let moves = self.list_swarm_moves(lookahead);
        let best = self.select_most_novel(lookahead, novelty, &moves)?;
        self.follow_up = best.candidate.follow_up.clone();
        let is_sent =
            best.candidate.trace.last().is_some_and(|step| step.is_sent(lookahead.tables.model));
        if is_sent && self.follow_up.is_none() && !enters_sink(lookahead.tables, &best.candidate) {
            let changes_variables = best.candidate.variable_values != lookahead.variable_values;
            let behavior = best.features.behavior;
            self.repetition = Repetition::try_start(
                &best.candidate,
                behavior,
                changes_variables,
                novelty,
                &mut self.rng,
            );
            if self.repetition.is_some() {
                // The steps after a repetition observe its effect.
                self.remaining_length = self.remaining_length.max(MIN_LENGTH / 2);
            }
        }
        Some(best)
    }

    /// Returns the enabled moves whose events this test uses. If there are none, or each of them
    /// enters a sink state, returns all the enabled moves.
    fn list_swarm_moves(&self, lookahead: &Lookahead) -> Vec<Move> {
        let tables = lookahead.tables;
        let is_used = |candidate: &Move| {
            let event = tables.model[candidate.choice].event;
            event.is_none_or(|event| {
                hash_words([self.swarm_salt, event.0.into()]) >= self.omission_threshold
            })
        };
        let moves = Vec::from_iter(lookahead.moves.iter().copied().filter(is_used));
        let mut transitions =
            moves.iter().flat_map(|used| tables.model[used.choice].transitions.iter());
        if transitions.all(|transition| tables.enters_sink(transition)) {
            lookahead.moves.clone()
        } else {
            moves
        }
    }

    /// Draws candidates of `moves`, and returns the one with the highest score. A candidate with a
    /// runtime error is returned at once, since the error is a defect of the model.
    fn select_most_novel(
        &mut self,
        lookahead: &mut Lookahead,
        novelty: &NoveltyTable,
        moves: &[Move],
    ) -> Option<ScoredCandidate> {
        let (context_facts, mut moves) = (list_context_facts(lookahead), moves.to_vec());
        let mut best: Option<ScoredCandidate> = None;
        let is_early = novelty.step_counts.total < EARLY_STEP_COUNT;
        for _ in 0..if is_early { EARLY_CANDIDATE_COUNT } else { CANDIDATE_COUNT } {
            let move_index = self.rng.sample_index(moves.len());
            let Some(&selected_move) = moves.get(move_index) else {
                break;
            };
            let drawn = lookahead.draw_candidate(selected_move, ValuePolicy::Mixed, &mut self.rng);
            if !drawn.step.has_decisions() {
                moves.swap_remove(move_index);
            }
            let is_moved = drawn.target.is_some() && self.rng.sample_index(3) == 0;
            let moved =
                is_moved.then(|| lookahead.move_to_boundary(&drawn, &mut self.rng)).flatten();
            for candidate in [drawn].into_iter().chain(moved) {
                let features = StepFeatures::new(lookahead, &context_facts, &candidate);
                // Without this divisor, the events with the most inputs would take most steps.
                let use_count = 2.0 + f32::from(novelty.get_count(features.transition));
                let score = novelty.compute_score(&features.features) / use_count.sqrt()
                    * self.draw_score_factor(lookahead, &candidate);
                if candidate.target.is_none() {
                    return Some(ScoredCandidate { candidate, features, score });
                }
                if best.as_ref().is_none_or(|best| score > best.score) {
                    best = Some(ScoredCandidate { candidate, features, score });
                }
            }
        }
        best
    }

    /// Returns a random factor for the score of `candidate`, which is lower if the candidate would
    /// end the test early.
    fn draw_score_factor(&mut self, lookahead: &Lookahead, candidate: &Candidate) -> f32 {
        let noise = 0.5 + self.rng.next_f64() as f32;
        if self.remaining_length == 0 || !enters_sink(lookahead.tables, candidate) {
            noise
        } else if self.repetition.is_none()
            && self.rng.sample_index(self.remaining_length) < MIN_LENGTH / 2
        {
            noise * SINK_SCORE_FACTOR
        } else {
            0.0
        }
    }

    /// Returns a step of the repeated choice, with the repeated behavior if one is found. `None` if
    /// the choice is disabled.
    fn draw_repeated_step(
        &mut self,
        lookahead: &mut Lookahead,
        repetition: &Repetition,
    ) -> Option<ScoredCandidate> {
        let selected_move =
            *lookahead.moves.iter().find(|enabled| enabled.choice == repetition.choice)?;
        let (context_facts, mut first) = (list_context_facts(lookahead), None);
        for attempt in 0..REPETITION_ATTEMPT_COUNT {
            let policy = if attempt < 2 { repetition.policy } else { ValuePolicy::Mixed };
            let candidate = lookahead.draw_candidate(selected_move, policy, &mut self.rng);
            let features = StepFeatures::new(lookahead, &context_facts, &candidate);
            let scored = ScoredCandidate { candidate, features, score: 0.0 };
            if scored.features.behavior == repetition.behavior {
                return Some(scored);
            }
            first.get_or_insert(scored);
        }
        first
    }
}

fn enters_sink(tables: &FuzzTables, candidate: &Candidate) -> bool {
    let mut transitions = candidate.trace.steps().flat_map(|step| step.transitions());
    transitions.any(|transition| tables.enters_sink(transition))
}

/// Returns the enabled moves that can bring their region nearer to its `End`.
fn list_exit_moves(lookahead: &Lookahead, source: &Configuration) -> Vec<Move> {
    let (model, distances) = (lookahead.tables.model, lookahead.tables.distances);
    let is_nearer = |transition: TransitionId| {
        let target = model[transition].target;
        let state =
            source.states().find(|&state| model.region_of(state) == model.region_of(target));
        let distance = |state| distances.get(state).unwrap_or(usize::MAX);
        state.is_some_and(|state| distance(target) < distance(state))
    };
    let moves = lookahead.moves.iter().copied();
    moves.filter(|candidate| model[candidate.choice].transitions.iter().any(is_nearer)).collect()
}
