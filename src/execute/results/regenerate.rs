//! Checks that a recorded test is the random test of its seed and id, by regenerating it.

use crate::generate::{Case, RandomWalk};
use crate::interp::{Step, StepSpec, Trace};

/// Regenerates the first `test.len()` steps of random test `id`, with the observed values of
/// `test`. Returns `None` if the regenerated steps differ from those of `test` in more than their
/// classes.
pub fn regenerate_prefix(walk: &mut RandomWalk, id: u64, test: &Trace) -> Option<Case> {
    let mut case = Case::default();
    let has_same_root = walk.start_test(id, &mut case).is_ok() && case.test.root() == test.root();
    let regenerates_step = |(step, step_count): (Step, usize)| {
        let spec = StepSpec::from(step);
        let matches_spec = |drawn: StepSpec| {
            let classes = spec.classes.clone();
            StepSpec { classes, ..drawn } == spec
        };
        walk.advance(&mut &spec, &mut case, step_count).is_ok()
            && case.test.step(step_count - 1).map(StepSpec::from).is_some_and(matches_spec)
    };
    (has_same_root && test.steps().zip(1..).all(regenerates_step)).then_some(case)
}
