//! Finds the variables that accumulate digits, as in `code = (code * 10 + digit) % 1000000`. The
//! numeric difference from a target does not fall while such a variable receives the right digits,
//! but the number of digits that are still missing does.

use crate::ir::*;
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone, Copy)]
pub struct Accumulator {
    pub radix: i64,
    pub modulus: Option<i64>,
}

pub struct Accumulators {
    /// The `int` variables that are updated from their previous value, with a multiplication by a
    /// constant above 1, the radix.
    pub numbers: FxHashMap<VariableId, Accumulator>,
    /// The strings and lists that are updated from their previous value.
    pub sequences: FxHashSet<VariableId>,
}

pub fn find_accumulators(model: &Model) -> Accumulators {
    let (mut radices, mut moduli) = (FxHashMap::default(), FxHashMap::default());
    let mut sequences = FxHashSet::default();
    let mut visit = |expr: &Expr| {
        if let ExprKind::Assign(place, _) | ExprKind::Mutate(place, ..) = &expr.kind
            && let PlaceRoot::Variable(id) = place.root
            && matches!(model[id].ty, Type::String | Type::List(_))
            && expr.read_variables().contains(&id)
        {
            sequences.insert(id);
        }
        if let ExprKind::Assign(place, value) = &expr.kind
            && let PlaceRoot::Variable(id) = place.root
            && value.ty == Type::Int
            && value.read_variables().contains(&id)
        {
            radices.extend(
                find_constant_operand(model, value, Operator::Multiply).map(|radix| (id, radix)),
            );
            moduli.extend(
                find_constant_operand(model, value, Operator::Remainder)
                    .map(|modulus| (id, modulus)),
            );
        }
    };
    model.expressions().for_each(|expr| expr.walk(&mut visit));
    let numbers = radices
        .into_iter()
        .map(|(id, radix)| (id, Accumulator { radix, modulus: moduli.get(&id).copied() }));
    Accumulators { numbers: numbers.collect(), sequences }
}

/// Returns the first constant above 1 that is an operand of `operator` in `expr`, or in a function
/// that it calls.
pub fn find_constant_operand(model: &Model, expr: &Expr, operator: Operator) -> Option<i64> {
    let (mut pending, mut called, mut constant) = (vec![expr], FxHashSet::default(), None);
    while let Some(expr) = pending.pop() {
        expr.walk(&mut |expr| match &expr.kind {
            ExprKind::Call(id, _) if called.insert(*id) => pending.push(&model[*id].body),
            ExprKind::Apply(applied, operands) if *applied == operator => {
                let mut constants =
                    operands.iter().filter_map(|operand| operand.as_constant()?.as_i64());
                constant = constant.or(constants.find(|&constant| constant > 1));
            }
            _ => {}
        });
    }
    constant
}

impl Accumulator {
    /// Returns the minimum number of digits that must be appended to `value` to give `target`, or
    /// `None` if no digits do.
    pub fn count_missing_digits(self, value: i64, target: i64) -> Option<usize> {
        let powers = std::iter::successors(Some(1), |power: &i128| {
            (*power <= i64::MAX.into()).then(|| power * i128::from(self.radix))
        });
        powers
            .map_while(|power| {
                Some((power, i128::from(target).checked_sub(power.checked_mul(value.into())?)?))
            })
            .position(|(power, appended)| {
                (0..power).contains(
                    &self.modulus.map_or(appended, |modulus| appended.rem_euclid(modulus.into())),
                )
            })
    }
}
