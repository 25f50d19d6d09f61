//! The tests of `adaptive` after it has covered its goal: those of `fuzz`, which vary in their
//! values and lengths.

use crate::generate::violation::has_observed_values;
use crate::generate::{Case, Generator, RandomWalk, Request, Strategy, Violation};

pub(super) struct VariedTests<'g> {
    walk: RandomWalk<'g>,
    max_length: usize,
    /// The number of tests that `walk` has generated.
    generated_count: u64,
    unusable_count: u64,
}

/// Generation stops once the unusable tests outnumber the usable ones by this many. A test is
/// unusable if it is too long, has a runtime error, or cannot be passed by any system.
const MAX_EXCESS_UNUSABLE_TESTS: u64 = 8;
/// The length at which a test is directed to `End`, unless the request limits it.
const DEFAULT_MAX_STEPS: usize = 5_000;

impl<'g> VariedTests<'g> {
    pub fn new(generator: &'g Generator<'g>, request: &Request) -> VariedTests<'g> {
        let fuzz_request = Request {
            strategy: Strategy::Fuzz,
            seed: request.seed,
            // The rest of the length is for the path to `End`.
            max_steps: request
                .max_length
                .map(|length| length - length / 3)
                .or(Some(DEFAULT_MAX_STEPS)),
            ..Request::default()
        };
        VariedTests {
            walk: RandomWalk::new(generator, &fuzz_request),
            max_length: request.max_length.unwrap_or(usize::MAX),
            generated_count: 0,
            unusable_count: 0,
        }
    }

    /// Writes the steps of the next test to `case`. Unusable tests are skipped. Returns `false`
    /// once `MAX_EXCESS_UNUSABLE_TESTS` is reached.
    pub fn generate_test(&mut self, case: &mut Case) -> bool {
        let mut varied = Case::default();
        while 2 * self.unusable_count < self.generated_count + MAX_EXCESS_UNUSABLE_TESTS {
            self.generated_count += 1;
            if self.walk.generate_test(self.generated_count, &mut varied).is_ok()
                && varied.test.len() <= self.max_length
                && (Violation::from_case(&varied).is_none() || has_observed_values(&varied.test))
            {
                case.test = varied.test;
                return true;
            }
            self.unusable_count += 1;
        }
        false
    }
}
