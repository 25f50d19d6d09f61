//! Shrinking by removing steps: cycles, contiguous chunks as in delta debugging, and pairs.

use super::shrinker::{ShrinkResult, ShrinkTarget, Shrinker};
use crate::execute::adaptive_replay::ScriptStep;
use crate::ir::{ChoiceSource, StateId};
use std::ops::Range;

/// The maximum length of a test for which the removal of every pair of steps is tried.
const MAX_PAIR_REMOVAL_STEPS: usize = 24;

impl<T: ShrinkTarget> Shrinker<'_, T> {
    /// Removes the steps between two visits to a state: as many iterations of the cycle as
    /// possible, then half as many, and so on.
    pub(super) fn remove_cycles(&mut self) -> ShrinkResult {
        let mut start = 0;
        let mut states = self.list_source_states();
        while start + 1 < states.len() {
            self.check_budget()?;
            let revisit_indices =
                (start + 1..states.len()).filter(|&end| states[end] == states[start]);
            let revisit_indices: Vec<usize> = revisit_indices.collect();
            if self.try_remove_ranges(
                iterate_halvings(revisit_indices.len())
                    .map(|count| start..revisit_indices[count - 1]),
            )? {
                states = self.list_source_states();
            } else {
                start += 1;
            }
        }
        Ok(())
    }

    /// Removes contiguous ranges of steps. The remaining steps need not form a valid path: a dry
    /// run of each candidate skips those that are no longer enabled.
    pub(super) fn remove_chunks(&mut self) -> ShrinkResult {
        let mut start = 0;
        while start + 1 < self.steps.len() {
            let max_length = self.steps.len() - 1 - start;
            let lengths = iterate_halvings(max_length).filter(|&length| length > 4);
            let lengths = lengths.chain((1..=max_length.min(4)).rev());
            start +=
                usize::from(!self.try_remove_ranges(lengths.map(|length| start..start + length))?);
        }
        Ok(())
    }

    /// Removes two non-adjacent steps at once, since steps that cancel each other may be removable
    /// only together.
    pub(super) fn remove_pairs(&mut self) -> ShrinkResult {
        let step_count = self.steps.len();
        for second in
            (2..step_count.saturating_sub(1)).filter(|_| step_count <= MAX_PAIR_REMOVAL_STEPS)
        {
            for first in 0..second - 1 {
                let mut steps = self.steps.clone();
                steps.remove(second);
                steps.remove(first);
                if self.try_shorter(steps)? {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Removes the first of `ranges` without which the test still fails. Returns `true` if there is
    /// one.
    fn try_remove_ranges(
        &mut self,
        ranges: impl Iterator<Item = Range<usize>>,
    ) -> ShrinkResult<bool> {
        for range in ranges {
            let steps = [&self.steps[..range.start], &self.steps[range.end..]].concat();
            if self.try_shorter(steps)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns the state before each step of the smallest failing test. That of an asynchronous
    /// transition is taken to be the target of the previous step.
    fn list_source_states(&self) -> Vec<StateId> {
        let (model, mut previous_target) = (self.model, StateId(0));
        let find_source = |step: &ScriptStep| {
            let previous =
                std::mem::replace(&mut previous_target, model[step.spec.transition].target);
            match model[step.choice(model)].source {
                ChoiceSource::State(state) => state,
                _ => previous,
            }
        };
        self.steps.iter().map(find_source).collect()
    }
}

/// Yields `initial_count` and its successive halves down to 1, for example 13, 6, 3, 1.
fn iterate_halvings(initial_count: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(initial_count), |count| Some(count / 2))
        .take_while(|&count| count > 0)
}
