//! A generated test, and the error that ends its generation.

use super::Violation;
use crate::diagnostic::Diagnostic;
use crate::eval::RuntimeError;
use crate::interp::{Machine, StepDetail, Trace};

/// A test of a suite.
#[derive(Clone, Debug, Default)]
pub struct Case {
    /// The test's number in its suite, from 1.
    pub id: u64,
    /// Whether the test reached the step limit and was then directed to `End`. Such a test is not a
    /// random sample of the profile.
    pub is_truncated: bool,
    /// The probability of the test, if `by-probability` generated it and the value is exact.
    pub probability: Option<f64>,
    /// The condition of the use case that the test violates when it is generated with no system.
    pub violation: Option<Violation>,
    pub test: Trace,
}

/// An error that stopped the generation of tests: a runtime error of the model, or a failure of the
/// strategy, such as an exhausted search budget.
#[derive(Clone, Debug)]
pub struct GenerationError {
    /// The id of the test, or 0 if the error concerns the entire suite.
    pub id: u64,
    pub diagnostic: Box<Diagnostic>,
}

impl GenerationError {
    pub(crate) fn new(case: &Case, machine: &Machine, error: &RuntimeError) -> GenerationError {
        GenerationError {
            id: case.id,
            diagnostic: Box::new(machine.explain_error(error, &case.test)),
        }
    }
}

impl Violation {
    /// Returns the first false `expect` of `case`, or else its violation of the use case.
    pub(crate) fn from_case(case: &Case) -> Option<Violation> {
        let false_expect = case.test.details().iter().find_map(|detail| match detail {
            StepDetail::Expect(id, false) => Some(Violation::Expect(*id)),
            _ => None,
        });
        false_expect.or(case.violation)
    }
}
