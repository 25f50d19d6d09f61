//! Decides, from the abstract values of its operands, whether an operation may have a runtime
//! error.

use crate::dataflow::intervals::abstract_value::{AbstractValue, IntegerKind, StridedInterval};
use crate::dataflow::intervals::evaluate::{AbstractEnvironment, AbstractInterpreter};
use crate::dataflow::{ErrorDependence, can_fail};
use crate::ir::*;

/// The minimum and maximum of a set of numbers.
pub type Extent = (f64, f64);

/// A result below this magnitude fits its type, with a margin for the rounding of an [`Extent`].
pub const MAX_SAFE_INTEGER: f64 = 9e18;
const MAX_SAFE_FLOAT: f64 = 1e308;

/// No collection or string is longer, because the interpreter limits the size of the variables.
const MAX_LENGTH: f64 = u32::MAX as f64;

/// A loop with more iterations may exceed the operations that one step is allowed.
const MAX_SAFE_ITERATIONS: f64 = 1000.0;

impl AbstractInterpreter<'_> {
    pub fn add_site(&mut self, expr: &Expr, dependence: ErrorDependence) {
        if let Some(sites) = &mut self.error_sites {
            sites.insert(expr, dependence);
        }
    }

    /// Records an [`ExprKind::Apply`] that may fail on `operand_values`, and returns `result`,
    /// narrowed by the operands' extents. Does nothing unless error sites are being collected.
    pub fn check_operator(
        &mut self,
        expr: &Expr,
        operand_values: &[AbstractValue],
        result: AbstractValue,
    ) -> AbstractValue {
        let (ExprKind::Apply(operator, operands), Some(_)) = (&expr.kind, &self.error_sites) else {
            return result;
        };
        let limit = if expr.ty == Type::Float { MAX_SAFE_FLOAT } else { MAX_SAFE_INTEGER };
        let extents: Vec<Option<Extent>> = operand_values.iter().map(compute_extent).collect();
        let extent = apply_to_extents(*operator, operands, &extents);
        if let Some(extent) = extent.filter(|&extent| compute_magnitude(extent) < limit) {
            let narrowed = convert_extent(extent, &expr.ty);
            return result.meet(&narrowed).unwrap_or(result);
        }
        match (operator, operand_values, &extents[..]) {
            (Operator::Index, [list, _], &[_, Some((low, high))])
                if let Some(Value::List(items)) = list.as_singleton()
                    && 0.0 <= low
                    && high < items.len() as f64 => {}
            (Operator::Remainder, ..) => self.add_site(&operands[1], ErrorDependence::IsZero),
            // If the dividend's magnitude is below `MAX_SAFE_INTEGER`, the quotient overflows only
            // for a divisor within 1e-289 of zero.
            (Operator::Divide, _, &[Some(dividend), _])
                if compute_magnitude(dividend) < MAX_SAFE_INTEGER
                    && (expr.ty == Type::Float || operands[1].ty == Type::Int) =>
            {
                self.add_site(&operands[1], ErrorDependence::IsZero);
            }
            _ => self.check_statement(expr),
        }
        result
    }

    /// Records an expression whose own operation can fail, whatever its operands are.
    pub fn check_statement(&mut self, expr: &Expr) {
        if self.error_sites.is_some() && can_fail(self.model, expr) {
            self.add_site(expr, ErrorDependence::Value);
        }
    }

    /// Checks an expression that [`AbstractInterpreter::evaluate`] does not descend into.
    /// `environment` must omit the slots that `expr` assigns, so that it is valid in every
    /// iteration of a loop.
    pub fn check_children(&mut self, expr: &Expr, environment: &AbstractEnvironment) {
        if self.error_sites.is_none() {
            return;
        }
        self.check_statement(expr);
        let mut environment = self.clone_environment(environment);
        if let ExprKind::ForRange(local, range, _) = &expr.kind {
            let [low, high] = [&range.low, &range.high]
                .map(|end| compute_extent(&self.evaluate(end, &mut environment)));
            match low.zip(high) {
                Some(((low, _), (_, high))) if high - low <= MAX_SAFE_ITERATIONS => {
                    let last = high - f64::from(!range.is_inclusive);
                    let counter = convert_extent((low, last.max(low)), &Type::Int);
                    environment.insert(self.local_slot(*local), counter);
                }
                _ => {
                    self.add_site(&range.low, ErrorDependence::Value);
                    self.add_site(&range.high, ErrorDependence::Value);
                }
            }
        }
        expr.for_each_child(&mut |child| {
            let mut environment = self.clone_environment(&environment);
            self.evaluate(child, &mut environment);
        });
    }
}

pub fn compute_extent(abstract_value: &AbstractValue) -> Option<Extent> {
    let integer_extent = abstract_value
        .to_interval()
        .map(|(interval, _)| (interval.low as f64, interval.high as f64));
    integer_extent.or_else(|| abstract_value.float_bounds())
}

/// Returns an abstract value of type `ty` that contains the numbers in `low..=high`.
pub fn convert_extent((low, high): Extent, ty: &Type) -> AbstractValue {
    // Above 2^53, converting an integer to a float may round it.
    let margin = (compute_magnitude((low, high)) * f64::EPSILON * 2.0) as i128;
    let [first, last] = [low.floor(), high.ceil()].map(|end| i128::from(end as i64));
    match IntegerKind::from_type(ty) {
        Some(kind) => {
            let margin = margin.min(1 << 64);
            AbstractValue::from_interval(
                StridedInterval::from_bounds(first - margin, last + margin),
                kind,
            )
        }
        None if *ty == Type::Float => AbstractValue::from_float_bounds(low, high),
        None => AbstractValue::Any,
    }
}

fn compute_magnitude((low, high): Extent) -> f64 {
    low.abs().max(high.abs())
}

/// The extent of a numeric result. `None` if it is not known, or if some operands are outside the
/// operator's domain.
fn apply_to_extents(
    operator: Operator,
    operands: &[Expr],
    extents: &[Option<Extent>],
) -> Option<Extent> {
    use Operator::*;
    let bound_by_corners = |left: Extent, right: Extent, apply: fn(f64, f64) -> f64| {
        let results = [left.0, left.1].map(|a| [right.0, right.1].map(|b| apply(a, b)));
        let results = results.as_flattened().iter().copied();
        results.clone().reduce(f64::min).zip(results.reduce(f64::max))
    };
    let excludes_zero = |(low, high): Extent| low > 0.0 || high < 0.0;
    let symmetric = |magnitude: f64| Some((-magnitude, magnitude));
    match (operator, extents) {
        (Len | Count, _) => Some((0.0, MAX_LENGTH)),
        (Add, &[Some(a), Some(b)]) => bound_by_corners(a, b, |a, b| a + b),
        (Subtract, &[Some(a), Some(b)]) => bound_by_corners(a, b, |a, b| a - b),
        (Multiply, &[Some(a), Some(b)]) => bound_by_corners(a, b, |a, b| a * b),
        (Divide, &[Some(a), Some(b)]) if excludes_zero(b) => bound_by_corners(a, b, |a, b| a / b),
        (Remainder, &[_, Some(b)]) if excludes_zero(b) => symmetric(compute_magnitude(b)),
        (Negate | Abs, &[Some(a)]) => symmetric(compute_magnitude(a)),
        (Clamp, &[_, Some(low), Some(high)]) if low.1 <= high.0 => Some((low.0, high.1)),
        (Pow, &[Some(base), Some(exponent)]) => {
            let is_integral = operands[1].ty == Type::Int
                || exponent.0 == exponent.1 && exponent.0.fract() == 0.0;
            let magnitude = libm::pow(compute_magnitude(base).max(1.0), exponent.1) * 1.001;
            symmetric(magnitude).filter(|_| exponent.0 >= 0.0 && (is_integral || base.0 >= 0.0))
        }
        (Sqrt, &[Some((low, high))]) if low >= 0.0 => Some((libm::sqrt(low), libm::sqrt(high))),
        (Ln, &[Some((low, high))]) if low > 0.0 => Some((libm::log(low), libm::log(high))),
        (Exp, &[Some((low, high))]) => Some((libm::exp(low), libm::exp(high))),
        (ToInt | ToFloat, &[Some((low, high))]) if operands[0].ty == Type::Duration => {
            Some((low / 1000.0, high / 1000.0))
        }
        (Floor | Ceil | Round | ToInt, &[Some((low, high))]) => Some((low.floor(), high.ceil())),
        _ => None,
    }
}
