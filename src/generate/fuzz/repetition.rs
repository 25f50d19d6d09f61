//! Repeats one behavior many times, to fill a collection, exhaust a limit or overflow a counter.
//!
//! The repetitions of each behavior double in length, so a threshold of N that the system has and
//! the model omits is reached in O(N) steps. If a comparison in the model has the threshold, a
//! repetition is extended by the estimated number of steps to it.

use super::lookahead::Candidate;
use super::novelty::{NoveltyTable, hash_words};
use super::values::ValuePolicy;
use crate::eval::Comparison;
use crate::ir::ChoiceId;
use crate::random::SeededRng;

pub struct Repetition {
    pub choice: ChoiceId,
    pub behavior: u64,
    pub policy: ValuePolicy,
    remaining_steps: u64,
    /// The comparisons of the previous repeated step.
    previous_comparisons: Vec<Comparison>,
    /// The number of consecutive steps in which `choice` was disabled.
    disabled_step_count: usize,
    /// Whether `plan_approach` has been called, which happens at most once.
    is_extended: bool,
}

/// The maximum fraction of an epoch's steps that are in repetitions.
const MAX_STEP_FRACTION: f64 = 0.4;
const MIN_LENGTH: f64 = 6.0;
/// The number of lengths, each twice the previous one, before the length returns to `MIN_LENGTH`.
const LENGTH_COUNT: u16 = 10;
/// The number of [`ValuePolicy`]s that are used at each length.
const POLICY_COUNT: u16 = 3;
/// A repetition that changes no variable starts only if `MAX_STEP_FRACTION` allows this many times
/// its length.
const UNCHANGED_COST_FACTOR: f64 = 4.0;
/// The maximum number of steps to a threshold that a repetition approaches.
const MAX_APPROACH_STEPS: f64 = 2000.0;
/// The maximum number of other steps that are taken to enable the repeated choice again.
const MAX_DISABLED_STEPS: usize = 8;

impl Repetition {
    /// Returns a repetition of the step of `candidate`, or `None` if it would exceed
    /// `MAX_STEP_FRACTION`.
    pub fn try_start(
        candidate: &Candidate,
        behavior: u64,
        changes_variables: bool,
        novelty: &mut NoveltyTable,
        rng: &mut SeededRng,
    ) -> Option<Repetition> {
        let counter = hash_words([behavior]);
        let (earlier_count, has_inputs) =
            (novelty.get_count(counter), candidate.step.has_decisions());
        let level = if has_inputs { earlier_count / POLICY_COUNT } else { earlier_count };
        let length = MIN_LENGTH * f64::from(1 << (level % LENGTH_COUNT));
        let cost = if changes_variables { length } else { length * UNCHANGED_COST_FACTOR };
        let steps = novelty.step_counts;
        if steps.in_repetitions as f64 + cost > MAX_STEP_FRACTION * (steps.total as f64 + length) {
            return None;
        }
        novelty.increment(counter);
        Some(Repetition {
            choice: candidate.step.selected_move.choice,
            behavior,
            policy: match earlier_count % POLICY_COUNT {
                0 => ValuePolicy::Unused,
                1 => ValuePolicy::Same,
                _ => ValuePolicy::Fixed(rng.next_u64()),
            },
            remaining_steps: (length * (1.0 + rng.next_f64() / 2.0)) as u64,
            previous_comparisons: candidate.comparisons.clone(),
            disabled_step_count: 0,
            is_extended: false,
        })
    }

    /// Counts a step in which the repeated choice was disabled. Returns `true` if the repetition
    /// continues.
    pub fn record_disabled_step(&mut self) -> bool {
        self.disabled_step_count += 1;
        self.disabled_step_count <= MAX_DISABLED_STEPS
    }

    /// Counts the repeated step `candidate`. Returns `true` if the repetition continues.
    pub fn record_step(&mut self, candidate: &Candidate, novelty: &mut NoveltyTable) -> bool {
        self.disabled_step_count = 0;
        self.remaining_steps -= 1;
        if self.remaining_steps == 0 && !std::mem::replace(&mut self.is_extended, true) {
            self.remaining_steps = self.plan_approach(candidate, novelty).unwrap_or(0);
        }
        self.previous_comparisons.clone_from(&candidate.comparisons);
        self.remaining_steps > 0
    }

    /// Returns the fewest further steps that make the sides of a comparison equal, by linear
    /// extrapolation, or `None` if no comparison qualifies. The more often a comparison has been
    /// approached, the more steps the epoch must have before it is approached again.
    fn plan_approach(&self, candidate: &Candidate, novelty: &mut NoveltyTable) -> Option<u64> {
        let estimate_steps = |previous: &Comparison| {
            let difference = candidate.find_difference(previous.site)?;
            let step_count = difference / (previous.difference? - difference);
            let counter = hash_words([previous.site, self.behavior, 0]);
            let earlier_count = f64::from(novelty.get_count(counter));
            let is_affordable =
                step_count * earlier_count * 8.0 <= novelty.step_counts.total as f64;
            (is_affordable && (1.0..=MAX_APPROACH_STEPS).contains(&step_count))
                .then_some((step_count as u64, counter))
        };
        let (step_count, counter) =
            self.previous_comparisons.iter().filter_map(estimate_steps).min()?;
        novelty.increment(counter);
        Some(step_count)
    }
}
