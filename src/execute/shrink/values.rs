//! Shrinking by simpler inputs: an earlier class, a number nearer to zero, a shorter wait.

use super::shrinker::{ShrinkResult, ShrinkTarget, Shrinker};
use crate::execute::adaptive_replay::{InputSelection, ValueSelector};
use crate::interp::Trace;
use crate::ir::*;

/// The maximum number of an input's classes that are tried.
pub(super) const MAX_TRIED_CLASSES: usize = 12;

impl<T: ShrinkTarget> Shrinker<'_, T> {
    pub(super) fn simplify_values(&mut self) -> ShrinkResult {
        let step_count = self.steps.len();
        let mut simplest_steps = self.steps.clone();
        for script_step in &mut simplest_steps {
            (script_step.inputs, script_step.spec.wait) = (Vec::new(), None);
        }
        if self.try_candidate(simplest_steps, step_count)? {
            return Ok(());
        }
        for step_index in 0..step_count {
            let mut steps = self.steps.clone();
            if steps
                .get_mut(step_index)
                .and_then(|script_step| script_step.spec.wait.take())
                .is_some()
            {
                self.try_candidate(steps, self.steps.len())?;
            }
            let mut input_index = 0;
            while let Some(class) =
                self.get_input(step_index, input_index).map(|selection| selection.class)
            {
                self.simplify_input(step_index, input_index, class)?;
                input_index += 1;
            }
        }
        Ok(())
    }

    fn simplify_input(
        &mut self,
        step_index: usize,
        input_index: usize,
        current_class: ClassId,
    ) -> ShrinkResult {
        let classes = self.model.part_of(current_class).classes.iter().take(MAX_TRIED_CLASSES);
        for class in classes.filter(|&class| class < current_class).chain([current_class]) {
            if self.try_input(step_index, input_index, class, ValueSelector::Simplest)? {
                return Ok(());
            }
        }
        let mut steps = self.steps.clone();
        steps[step_index].inputs[input_index].selector = ValueSelector::Simplest;
        let script = self.dry_run(steps, &mut Trace::default());
        let simplest = script
            .steps
            .get(step_index)
            .and_then(|script_step| script_step.inputs.get(input_index));
        let selectors = simplest
            .zip(self.get_input(step_index, input_index))
            .filter(|(selection, _)| selection.class == current_class);
        match selectors
            .map(|(simplest, current)| (simplest.selector.clone(), current.selector.clone()))
        {
            Some((ValueSelector::Value(simplest), ValueSelector::Value(current))) => {
                self.bisect_value(step_index, input_index, current_class, &simplest, &current)
            }
            _ => Ok(()),
        }
    }

    /// Finds the integer nearest to `passing` that still fails, by binary search. A duration is
    /// searched in milliseconds.
    fn bisect_value(
        &mut self,
        step_index: usize,
        input_index: usize,
        class: ClassId,
        passing: &Value,
        failing: &Value,
    ) -> ShrinkResult {
        let (mut passing, mut failing, to_value): (i64, i64, fn(i64) -> Value) =
            match (passing, failing) {
                (&Value::Int(passing), &Value::Int(failing)) => (passing, failing, Value::Int),
                (&Value::Duration(passing), &Value::Duration(failing)) => {
                    (passing / 1000, failing / 1000, |millis| {
                        Value::Duration(millis.saturating_mul(1000))
                    })
                }
                (&Value::Float(passing), &Value::Float(failing)) => {
                    // Start just beyond `failing`, so that the integers on both sides of it can be
                    // tried.
                    let outer_bound = (failing + 2.0 * (failing - passing).signum()) as i64;
                    (passing as i64, outer_bound, |integer| Value::Float(integer as f64))
                }
                _ => return Ok(()),
            };
        while passing.abs_diff(failing) > 1 {
            let middle = passing.midpoint(failing);
            if self.try_input(
                step_index,
                input_index,
                class,
                ValueSelector::Value(to_value(middle)),
            )? {
                failing = middle;
            } else {
                passing = middle;
            }
        }
        Ok(())
    }

    fn get_input(&self, step_index: usize, input_index: usize) -> Option<&InputSelection> {
        self.steps.get(step_index)?.inputs.get(input_index)
    }

    /// Returns `true` if the test still fails with this selection, or no longer has the input.
    fn try_input(
        &mut self,
        step_index: usize,
        input_index: usize,
        class: ClassId,
        selector: ValueSelector,
    ) -> ShrinkResult<bool> {
        if self.get_input(step_index, input_index).is_none() {
            return Ok(true);
        }
        let mut steps = self.steps.clone();
        steps[step_index].inputs[input_index] = InputSelection { class, selector };
        self.try_candidate(steps, self.steps.len())
    }
}
