//! Linear forms over integer unknowns, and Boolean combinations of their comparisons. The numbers
//! have arbitrary precision, so nothing overflows.

use num_bigint::BigInt;
use num_traits::{Signed, Zero};
use std::collections::BTreeMap;
use std::ops::{Add, Mul, Neg, Sub};

pub type UnknownId = usize;

/// The nonzero coefficient of each unknown.
pub type Coefficients = BTreeMap<UnknownId, BigInt>;

#[derive(Clone, Default)]
pub struct LinearForm {
    pub constant: BigInt,
    pub coefficients: Coefficients,
}

/// The integers in `low..=high`.
#[derive(Clone, PartialEq)]
pub struct Bounds {
    pub low: BigInt,
    pub high: BigInt,
}

/// A formula in negation normal form.
#[derive(Clone)]
pub enum Formula {
    Zero(LinearForm),
    NonNegative(LinearForm),
    All(Vec<Formula>),
    Any(Vec<Formula>),
}

impl Bounds {
    pub fn new(low: impl Into<BigInt>, high: impl Into<BigInt>) -> Bounds {
        Bounds { low: low.into(), high: high.into() }
    }

    pub fn contains(&self, number: &BigInt) -> bool {
        self.low <= *number && *number <= self.high
    }

    /// Returns `None` if the intersection is empty.
    pub fn intersect(&self, other: &Bounds) -> Option<Bounds> {
        let (low, high) = ((&self.low).max(&other.low), (&self.high).min(&other.high));
        (low <= high).then(|| Bounds::new(low.clone(), high.clone()))
    }

    /// Returns the smallest bounds that contain both `self` and `other`.
    pub fn join(self, other: Bounds) -> Bounds {
        Bounds::new(self.low.min(other.low), self.high.max(other.high))
    }

    pub fn width(&self) -> BigInt {
        &self.high - &self.low
    }
}

impl LinearForm {
    pub fn from_constant(constant: impl Into<BigInt>) -> LinearForm {
        LinearForm { constant: constant.into(), coefficients: Coefficients::new() }
    }

    pub fn as_constant(&self) -> Option<&BigInt> {
        self.coefficients.is_empty().then_some(&self.constant)
    }

    pub fn evaluate(&self, values: &[BigInt]) -> BigInt {
        let products = self.coefficients.iter().map(|(&id, coefficient)| coefficient * &values[id]);
        products.sum::<BigInt>() + &self.constant
    }

    /// Returns the minimum and maximum of the form, given the `bounds` of each unknown.
    pub fn compute_bounds(&self, bounds: &[Bounds]) -> Bounds {
        let mut result = Bounds::new(self.constant.clone(), self.constant.clone());
        for (&id, coefficient) in &self.coefficients {
            let Bounds { low, high } = &bounds[id];
            let (low, high) = if coefficient.is_negative() { (high, low) } else { (low, high) };
            result.low += coefficient * low;
            result.high += coefficient * high;
        }
        result
    }
}

impl Add for LinearForm {
    type Output = LinearForm;

    fn add(mut self, other: LinearForm) -> LinearForm {
        self.constant += other.constant;
        for (id, coefficient) in other.coefficients {
            *self.coefficients.entry(id).or_default() += coefficient;
        }
        self.coefficients.retain(|_, coefficient| !coefficient.is_zero());
        self
    }
}

impl<T: Into<BigInt>> Mul<T> for LinearForm {
    type Output = LinearForm;

    fn mul(mut self, factor: T) -> LinearForm {
        let factor = factor.into();
        self.constant *= &factor;
        self.coefficients.values_mut().for_each(|coefficient| *coefficient *= &factor);
        self.coefficients.retain(|_, coefficient| !coefficient.is_zero());
        self
    }
}

impl Neg for LinearForm {
    type Output = LinearForm;

    fn neg(self) -> LinearForm {
        self * -1
    }
}

impl Sub for LinearForm {
    type Output = LinearForm;

    fn sub(self, other: LinearForm) -> LinearForm {
        self + -other
    }
}

impl Formula {
    pub fn from_truth(truth: bool) -> Formula {
        if truth { Formula::All(Vec::new()) } else { Formula::Any(Vec::new()) }
    }

    /// Returns the value of a formula that is an empty conjunction or an empty disjunction.
    pub fn as_truth(&self) -> Option<bool> {
        match self {
            Formula::All(operands) if operands.is_empty() => Some(true),
            Formula::Any(operands) if operands.is_empty() => Some(false),
            _ => None,
        }
    }

    /// Builds the conjunction of `operands`, without nested conjunctions or constant operands.
    pub fn build_all(operands: impl IntoIterator<Item = Formula>) -> Formula {
        let mut conjuncts = Vec::new();
        for operand in operands {
            match operand {
                Formula::All(nested) => conjuncts.extend(nested),
                _ if operand.as_truth() == Some(false) => return operand,
                _ => conjuncts.push(operand),
            }
        }
        if conjuncts.len() == 1 { conjuncts.remove(0) } else { Formula::All(conjuncts) }
    }

    /// Builds the disjunction of `operands`, without nested disjunctions or constant operands.
    pub fn build_any(operands: impl IntoIterator<Item = Formula>) -> Formula {
        let mut disjuncts = Vec::new();
        for operand in operands {
            match operand {
                Formula::Any(nested) => disjuncts.extend(nested),
                _ if operand.as_truth() == Some(true) => return operand,
                _ => disjuncts.push(operand),
            }
        }
        if disjuncts.len() == 1 { disjuncts.remove(0) } else { Formula::Any(disjuncts) }
    }

    pub fn negate(self) -> Formula {
        let build_negative =
            |form: LinearForm| Formula::NonNegative(LinearForm::from_constant(-1) - form);
        match self {
            Formula::Zero(form) => {
                Formula::Any(vec![build_negative(-form.clone()), build_negative(form)])
            }
            Formula::NonNegative(form) => build_negative(form),
            Formula::All(operands) => Formula::build_any(operands.into_iter().map(Formula::negate)),
            Formula::Any(operands) => Formula::build_all(operands.into_iter().map(Formula::negate)),
        }
    }

    pub fn evaluate(&self, values: &[BigInt]) -> bool {
        match self {
            Formula::Zero(form) => form.evaluate(values).is_zero(),
            Formula::NonNegative(form) => !form.evaluate(values).is_negative(),
            Formula::All(operands) => operands.iter().all(|operand| operand.evaluate(values)),
            Formula::Any(operands) => operands.iter().any(|operand| operand.evaluate(values)),
        }
    }

    /// Calls `visit` on the form of each comparison.
    pub fn for_each_form(&self, visit: &mut dyn FnMut(&LinearForm)) {
        match self {
            Formula::Zero(form) | Formula::NonNegative(form) => visit(form),
            Formula::All(operands) | Formula::Any(operands) => {
                operands.iter().for_each(|operand| operand.for_each_form(visit))
            }
        }
    }

    /// Returns the number of comparisons and coefficients.
    pub fn compute_size(&self) -> usize {
        let mut size = 0;
        self.for_each_form(&mut |form| size += 1 + form.coefficients.len());
        size
    }
}
