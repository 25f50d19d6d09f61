//! Collects the constraints of a path, and encodes integer operations as linear constraints.
//!
//! Where the code needs a definite value, such as the condition of an `if` or a list index, the
//! execution makes an *assumption*: it takes the value under the unknowns' current values, or a
//! random one, and adds that as a constraint.

use super::term::Term;
use crate::explore::WorkBudget;
use crate::ir::Operator;
use crate::random::SeededRng;
use crate::search::integer_solver::{Bounds, Formula, IntegerProblem, LinearForm};
use num_bigint::BigInt;
use num_traits::{Signed, ToPrimitive, Zero};

pub struct PathCondition<'a> {
    pub problem: IntegerProblem,
    pub budget: &'a mut WorkBudget,
    pub rng: &'a mut SeededRng,
    /// The probability that an assumption is random instead of following the current values.
    pub deviation_probability: f64,
    pub assumption_count: usize,
}

impl PathCondition<'_> {
    pub fn add_constraint(&mut self, constraint: Formula) {
        self.problem.constraints.push(constraint);
    }

    /// Counts an assumption, and returns whether it deviates from the current values.
    fn sample_deviation(&mut self) -> bool {
        self.assumption_count += 1;
        self.rng.next_f64() < self.deviation_probability
    }

    /// Assumes a truth value for `condition`, and returns it.
    pub fn assume_truth(&mut self, condition: Formula) -> bool {
        condition.as_truth().unwrap_or_else(|| {
            let truth = condition.evaluate(&self.problem.values) != self.sample_deviation();
            self.add_constraint(if truth { condition } else { condition.negate() });
            truth
        })
    }

    /// Assumes a value for `form`, and returns it.
    pub fn assume_value(&mut self, form: &LinearForm) -> BigInt {
        let value = self.select_value(form);
        self.add_constraint(
            self.problem.build_equal(form.clone(), LinearForm::from_constant(value.clone())),
        );
        value
    }

    /// Assumes that the unknowns in `term` keep their values, so that an operation which is not
    /// linear keeps its result. A deviation leaves them free, since the result may not matter.
    pub fn assume_unchanged(&mut self, term: &Term) {
        if term.has_unknowns() && !self.sample_deviation() {
            term.for_each_form(&mut |form| {
                let value = LinearForm::from_constant(form.evaluate(&self.problem.values));
                self.add_constraint(self.problem.build_equal(form.clone(), value));
            });
        }
    }

    /// Returns the current value of `form` or, as a deviation, a value within its bounds whose
    /// number of bits is uniformly distributed.
    fn select_value(&mut self, form: &LinearForm) -> BigInt {
        if form.as_constant().is_some() || !self.sample_deviation() {
            return form.evaluate(&self.problem.values);
        }
        let Bounds { low, high } = form.compute_bounds(&self.problem.bounds);
        let is_negative =
            low.is_negative() && (!high.is_positive() || self.rng.sample_index(2) == 0);
        let max_bits = if is_negative { low.bits() } else { high.bits() }.min(63);
        let bit_count = self.rng.sample_inclusive(max_bits);
        let magnitude = BigInt::from(self.rng.sample_inclusive((1 << bit_count) - 1));
        if is_negative { -magnitude } else { magnitude }.clamp(low, high)
    }

    /// Assumes a value for the index `term`. Returns `None` if it is negative.
    pub fn assume_index(&mut self, term: &Term) -> Option<usize> {
        self.assume_value(&term.to_form()?).to_usize()
    }

    /// Applies an arithmetic operator, assuming a value for a divisor or for one factor. Returns
    /// `None` if the operator has no linear encoding, the divisor is 0, or the result always
    /// overflows.
    pub fn apply_integer_operator(
        &mut self,
        operator: Operator,
        operands: &[LinearForm],
    ) -> Option<LinearForm> {
        use Operator::*;
        let result = match (operator, operands) {
            (Add, [left, right]) => left.clone() + right.clone(),
            (Subtract, [left, right]) => left.clone() - right.clone(),
            (Negate, [operand]) => -operand.clone(),
            (Multiply, [left, right]) => {
                let compute_width =
                    |form: &LinearForm| form.compute_bounds(&self.problem.bounds).width();
                let (fixed, free) = if compute_width(left) <= compute_width(right) {
                    (left, right)
                } else {
                    (right, left)
                };
                free.clone() * self.assume_value(fixed)
            }
            (Divide | Remainder, [dividend, divisor]) => {
                let divisor =
                    Some(self.assume_value(divisor)).filter(|divisor| !divisor.is_zero())?;
                let (quotient, remainder) = self.encode_division(dividend, divisor.abs());
                if operator == Divide { quotient * divisor.signum() } else { remainder }
            }
            (Abs, [operand]) => self.encode_maximum(operand.clone(), -operand.clone()),
            (Max, _) => {
                operands.iter().cloned().reduce(|left, right| self.encode_maximum(left, right))?
            }
            (Min, _) => operands
                .iter()
                .cloned()
                .reduce(|left, right| -self.encode_maximum(-left, -right))?,
            (Clamp, [value, low, high]) => {
                let raised = self.encode_maximum(value.clone(), low.clone());
                -self.encode_maximum(-raised, -high.clone())
            }
            _ => return None,
        };
        // An overflow is a runtime error, so a solution must avoid it.
        let [min, max] = [i64::MIN, i64::MAX].map(LinearForm::from_constant);
        let fits = self.problem.build_between(min, &result, max);
        (fits.as_truth() != Some(false)).then(|| {
            self.add_constraint(fits);
            result
        })
    }

    /// Returns the quotient, rounded toward zero, and the remainder. `divisor` must be positive.
    fn encode_division(
        &mut self,
        dividend: &LinearForm,
        divisor: BigInt,
    ) -> (LinearForm, LinearForm) {
        let Bounds { low, high } = dividend.compute_bounds(&self.problem.bounds);
        let quotient_bounds = Bounds::new(&low / &divisor, &high / &divisor);
        if quotient_bounds.width().is_zero() {
            let quotient = LinearForm::from_constant(quotient_bounds.low);
            return (quotient.clone(), dividend.clone() - quotient * divisor);
        }
        let (value, max_remainder) =
            (dividend.evaluate(&self.problem.values), &divisor - BigInt::from(1));
        let remainder_bounds = Bounds::new(
            low.clamp(-&max_remainder, BigInt::ZERO),
            high.clamp(BigInt::ZERO, max_remainder),
        );
        let quotient = self.problem.add_unknown(quotient_bounds, &value / &divisor);
        let remainder = self.problem.add_unknown(remainder_bounds, &value % &divisor);
        let sum = quotient.clone() * divisor + remainder.clone();
        self.add_constraint(self.problem.build_equal(dividend.clone(), sum));
        let have_same_sign = [1, -1].map(|sign| {
            let forms = [dividend.clone() * sign, remainder.clone() * sign];
            Formula::build_all(
                forms.map(|form| self.problem.build_at_most(LinearForm::default(), form)),
            )
        });
        self.add_constraint(Formula::build_any(have_same_sign));
        (quotient, remainder)
    }

    fn encode_maximum(&mut self, left: LinearForm, right: LinearForm) -> LinearForm {
        self.encode_selection(self.problem.build_at_most(left.clone(), right.clone()), right, left)
    }

    /// Returns a form that is 1 if `condition` holds, and 0 otherwise.
    pub fn encode_indicator(&mut self, condition: Formula) -> LinearForm {
        self.encode_selection(condition, LinearForm::from_constant(1), LinearForm::default())
    }

    /// Returns a form that equals `if_true` if `condition` holds, and `if_false` otherwise.
    fn encode_selection(
        &mut self,
        condition: Formula,
        if_true: LinearForm,
        if_false: LinearForm,
    ) -> LinearForm {
        if let Some(truth) = condition.as_truth() {
            return if truth { if_true } else { if_false };
        }
        let problem = &mut self.problem;
        let bounds =
            if_true.compute_bounds(&problem.bounds).join(if_false.compute_bounds(&problem.bounds));
        let current = if condition.evaluate(&problem.values) { &if_true } else { &if_false };
        let result = problem.add_unknown(bounds, current.evaluate(&problem.values));
        let cases = [(condition.clone(), if_true), (condition.negate(), if_false)].map(
            |(condition, form)| {
                Formula::build_all([condition, problem.build_equal(result.clone(), form)])
            },
        );
        self.add_constraint(Formula::build_any(cases));
        result
    }

    /// Returns the code points of `number` in decimal. It assumes the sign and the digit count, and
    /// makes each digit an unknown.
    pub fn encode_decimal_text(&mut self, number: &LinearForm) -> Vec<Term> {
        let example = self.select_value(number);
        let mut characters =
            Vec::from_iter(example.is_negative().then(|| Term::from_integer(b'-')));
        let (digits, mut magnitude) = (example.magnitude().to_radix_be(10), LinearForm::default());
        for (index, &digit) in digits.iter().enumerate() {
            let is_nonzero = index == 0 && (digits.len() > 1 || example.is_negative());
            let digit =
                self.problem.add_unknown(Bounds::new(u8::from(is_nonzero), 9), digit.into());
            magnitude = magnitude * 10 + digit.clone();
            characters.push(Term::Integer(digit + LinearForm::from_constant(b'0')));
        }
        let sum = if example.is_negative() { -magnitude } else { magnitude };
        self.add_constraint(self.problem.build_equal(number.clone(), sum));
        characters
    }

    /// Returns the number that `characters` represent, and requires them to be decimal digits.
    pub fn encode_decimal_number(&mut self, characters: &[Term]) -> Option<LinearForm> {
        let is_negative = characters.first()?.to_form()?.as_constant() == Some(&b'-'.into());
        let mut magnitude = LinearForm::default();
        for character in &characters[usize::from(is_negative)..] {
            let digit = character.to_form()? - LinearForm::from_constant(b'0');
            self.add_constraint(self.problem.build_between(
                LinearForm::default(),
                &digit,
                LinearForm::from_constant(9),
            ));
            magnitude = magnitude * 10 + digit;
        }
        Some(if is_negative { -magnitude } else { magnitude })
    }
}
