//! The interfaces through which a machine obtains decisions and observed values during a step.

use super::program::Program;
use super::{BoundaryFlags, Domain, Step};
use crate::eval::{EvalResult, Frame};
use crate::ir::*;
use crate::random::SeededRng;

/// An enabled alternative, with its probability among the alternatives of the same decision.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Weighted<T> {
    pub id: T,
    pub probability: f64,
}

/// Resolves the nondeterminism of a step. It is called even if there is only one alternative. An
/// error abandons the step.
pub trait DecisionSource {
    /// Returns the class and value of one part of an input, or of a placeholder for an observed
    /// value.
    fn draw_input(&mut self, request: &mut InputRequest) -> EvalResult<DrawnInput>;

    /// Returns a duration in `domain`, the domain of an `after`.
    fn draw_delay(&mut self, domain: &Domain) -> EvalResult<Value>;

    /// Returns an index into `branches`, the enabled branches of a fork.
    fn select_branch(&mut self, branches: &[Weighted<TransitionId>]) -> EvalResult<usize>;

    /// Returns an index into `choices`, the enabled choices of another region for the step's event.
    fn select_synchronized_choice(&mut self, choices: &[Weighted<ChoiceId>]) -> EvalResult<usize>;

    /// Returns `true` if placeholders must be drawn even when a system supplies the observed
    /// values, so that later draws are the same with and without a system.
    fn always_draws_placeholders(&self) -> bool {
        false
    }
}

/// The system under test, as a source of observed values.
pub trait SystemUnderTest {
    /// Returns one value for each of `requested_variables`, or `None` to make the machine generate
    /// placeholders. It is called only in a step that has observed values, once the inputs are
    /// known. `step` has its delay and inputs; for a fork, its transition is the first branch.
    fn observe(
        &mut self,
        step: Step,
        requested_variables: &[VariableId],
    ) -> EvalResult<Option<Vec<Value>>>;

    /// Returns `true` if a false `expect` is a failure of the system, and ends the test. A later
    /// runtime error in that step is then treated as a consequence, and the partial step is
    /// recorded.
    fn checks_expectations(&self) -> bool {
        false
    }
}

/// Supplies no observed values, so that the machine generates placeholders.
pub struct NoSystem;

impl SystemUnderTest for NoSystem {
    fn observe(&mut self, _: Step, _: &[VariableId]) -> EvalResult<Option<Vec<Value>>> {
        Ok(None)
    }
}

/// A request to draw one part of an input from one of `classes`.
pub struct InputRequest<'a> {
    pub variable: VariableId,
    pub part: &'a InputPart,
    pub classes: &'a [Weighted<ClassId>],
    pub(super) program: &'a Program<'a>,
    pub(super) frame: &'a mut Frame,
}

#[derive(Clone, Debug)]
pub struct DrawnInput {
    pub(super) class: ClassId,
    pub(super) boundary_flags: BoundaryFlags,
    pub(super) value: Value,
}

impl<'a> InputRequest<'a> {
    pub fn model(&self) -> &'a Model {
        self.program.model()
    }

    /// Returns the values of `class` in the current configuration. Fails if there are none.
    pub fn evaluate_domain(&mut self, class: ClassId) -> EvalResult<Domain> {
        self.program.classes[class.index()].evaluate_domain(self.frame)
    }

    /// Draws the value that `select_value` returns for the domain of `class`.
    pub fn draw_from_class(
        &mut self,
        class: ClassId,
        select_value: impl FnOnce(&Domain) -> Value,
    ) -> EvalResult<DrawnInput> {
        let domain = self.evaluate_domain(class)?;
        Ok(DrawnInput::new(class, &domain, select_value(&domain)))
    }
}

impl DrawnInput {
    pub fn class(&self) -> ClassId {
        self.class
    }

    pub fn new(class: ClassId, domain: &Domain, value: Value) -> DrawnInput {
        debug_assert!(domain.contains(&value), "{value:?} is not in {domain:?}");
        let boundary_flags = domain.classify_boundary(&value);
        DrawnInput { class, boundary_flags, value }
    }
}

impl SeededRng {
    #[inline]
    pub fn sample_alternative<T>(&mut self, alternatives: &[Weighted<T>]) -> usize {
        self.sample_weighted_index(alternatives.iter().map(|alternative| alternative.probability))
    }
}

impl DecisionSource for SeededRng {
    fn draw_input(&mut self, request: &mut InputRequest) -> EvalResult<DrawnInput> {
        let class = request.classes[self.sample_alternative(request.classes)].id;
        request.draw_from_class(class, |domain| domain.sample(self))
    }

    fn draw_delay(&mut self, domain: &Domain) -> EvalResult<Value> {
        Ok(domain.sample(self))
    }

    fn select_branch(&mut self, branches: &[Weighted<TransitionId>]) -> EvalResult<usize> {
        Ok(self.sample_alternative(branches))
    }

    fn select_synchronized_choice(&mut self, choices: &[Weighted<ChoiceId>]) -> EvalResult<usize> {
        Ok(self.sample_alternative(choices))
    }

    fn always_draws_placeholders(&self) -> bool {
        true
    }
}
