//! Finds the conditions that a generated test violates in the model alone, with no system under
//! test.
//!
//! If the test has observed values, other values may satisfy the conditions. Otherwise no system
//! can pass the test, and the model is defective.

use crate::diagnostic::Diagnostic;
use crate::eval::EvalResult;
use crate::interp::{Machine, StepDetail, StepSpec, Trace};
use crate::ir::{ExpectationId, Model, RootId, Type, Value};
use crate::source::Span;
use crate::text::pluralize;

/// A false `expect`, `ensures` or `within`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Violation {
    Expect(ExpectationId),
    Ensures(Span),
    Within(RootId),
}

/// The tests that no system can pass.
#[derive(Clone, Copy, Debug)]
pub struct UnsatisfiableTests {
    pub test_count: u64,
    /// The id of the first such test.
    pub first_test_id: u64,
    pub first_violation: Violation,
}

impl Violation {
    /// Returns the first condition of its use case that `test` violates. `machine` must be at the
    /// end of `test`.
    #[inline]
    pub(super) fn find_in_use_case(
        machine: &mut Machine,
        test: &Trace,
    ) -> EvalResult<Option<Violation>> {
        let Some(use_case) = &machine.model()[test.root()].use_case else {
            return Ok(None);
        };
        if use_case.within.is_some_and(|limit| machine.now() > limit) {
            return Ok(Some(Violation::Within(test.root())));
        }
        match machine.find_violated_postconditions(test.root()) {
            Ok(violated) => Ok(violated.first().map(|first| Violation::Ensures(first.span))),
            Err(_) if has_observed_values(test) => Ok(Some(Violation::Ensures(use_case.span))),
            Err(error) => Err(error),
        }
    }

    /// Like [`Violation::find_in_use_case`], but first replays `test` on `machine`.
    pub(super) fn find_by_replay(
        machine: &mut Machine,
        test: &Trace,
    ) -> EvalResult<Option<Violation>> {
        let mut replayed = Trace::default();
        machine.start(test.root(), &mut replayed)?;
        for step in test.steps() {
            machine.replay_step(&StepSpec::from(step), &mut replayed)?;
        }
        Violation::find_in_use_case(machine, test)
    }
}

impl UnsatisfiableTests {
    pub fn to_diagnostic(&self, model: &Model) -> Diagnostic {
        let error =
            Diagnostic::error(format!("no system can pass {}", pluralize(self.test_count, "test")));
        let label = format!("this is false in the model's own walk of test {}", self.first_test_id);
        let hint = "correct the condition, or the actions and guards that lead to it";
        match self.first_violation {
            Violation::Expect(id) => error.label(model[id].span, label).hint(hint),
            Violation::Ensures(span) => error.label(span, label).hint(hint),
            Violation::Within(root) => {
                model[root].use_case.iter().fold(error, |error, use_case| {
                    let limit = Value::Duration(use_case.within.unwrap_or(0));
                    let (id, limit) = (self.first_test_id, limit.display(&Type::Duration));
                    let excess_label =
                        format!("the waits of test {id} exceed its `within {limit}`");
                    error
                        .label(use_case.span, excess_label)
                        .hint("raise `within`, or bound the waits with a guard on `now`")
                })
            }
        }
    }
}

pub(super) fn has_observed_values(test: &Trace) -> bool {
    test.details().iter().any(|detail| matches!(detail, StepDetail::Observed(..)))
}
