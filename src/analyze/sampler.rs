//! Simulates random tests without a system under test. Unlike a generator, it does not direct a
//! test to `End` after `max_steps`; it only stops the test.

use crate::diagnostic::Diagnostic;
use crate::generate::{Case, Generator, RandomWalk, Request};
use crate::interp::{NoSystem, Trace};

pub struct TestSampler<'g> {
    walk: RandomWalk<'g>,
    case: Case,
    max_steps: usize,
}

impl<'g> TestSampler<'g> {
    pub fn new(generator: &'g Generator<'g>, seed: u64, max_steps: usize) -> TestSampler<'g> {
        let request = Request { seed, max_steps: Some(max_steps), ..Request::default() };
        TestSampler { walk: RandomWalk::new(generator, &request), case: Case::default(), max_steps }
    }

    /// Returns the next test, and `true` if that test reached `End`.
    pub fn sample_test(&mut self) -> Result<(&Trace, bool), Diagnostic> {
        let (walk, case) = (&mut self.walk, &mut self.case);
        walk.start_test(case.id + 1, case)
            .and_then(|()| walk.advance(&mut NoSystem, case, self.max_steps))
            .map_err(|error| walk.machine.explain_error(&error, &case.test))?;
        Ok((&case.test, walk.machine.has_ended()))
    }
}
