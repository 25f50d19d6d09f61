//! Partial evaluation with the initial values of the top-level `var`s, which they have while the
//! objects are set up.

use crate::eval;
use crate::ir::*;
use rustc_hash::FxHashMap;

pub struct InitialValues<'a> {
    declared: &'a Model,
    values: FxHashMap<VariableId, Value>,
}

impl<'a> InitialValues<'a> {
    pub fn new(
        declared: &'a Model,
        variables: impl Iterator<Item = VariableId>,
    ) -> InitialValues<'a> {
        let values = FxHashMap::default();
        InitialValues { declared, values }.extend_with(variables)
    }

    /// Returns a copy with the initial values of the `var`s among `variables` added, except those
    /// that cannot be evaluated. Each initializer may read the existing values and earlier
    /// `variables`.
    pub fn extend_with(&self, variables: impl Iterator<Item = VariableId>) -> InitialValues<'a> {
        let (declared, values) = (self.declared, self.values.clone());
        let mut initial_values = InitialValues { declared, values };
        for id in variables.filter(|&id| declared[id].role == VariableRole::Var) {
            let initial = declared[id].initial.as_ref();
            let value = initial.and_then(|initial| {
                initial_values.evaluate(&initial_values.substitute_values(initial))
            });
            initial_values.values.extend(value.map(|value| (id, value)));
        }
        initial_values
    }

    pub fn value(&self, variable: VariableId) -> Option<&Value> {
        self.values.get(&variable)
    }

    pub fn is_read_by(&self, expr: &Expr) -> bool {
        expr.read_variables().iter().any(|id| self.values.contains_key(id))
    }

    /// Returns a copy of `expr` with the known variables replaced by their values, constant-folded.
    pub fn substitute_values(&self, expr: &Expr) -> Expr {
        let mut copy = expr.clone();
        self.substitute_in_place(&mut copy);
        copy
    }

    fn substitute_in_place(&self, expr: &mut Expr) {
        expr.for_each_child_mut(&mut |child| self.substitute_in_place(child));
        let value = match &expr.kind {
            ExprKind::Variable(id) => self.values.get(id).cloned(),
            ExprKind::Apply(_, operands) | ExprKind::Call(_, operands)
                if operands.iter().all(|operand| operand.as_constant().is_some()) =>
            {
                self.evaluate(expr)
            }
            _ => None,
        };
        if let Some(value) = value {
            expr.kind = ExprKind::Constant(value);
        }
    }

    fn evaluate(&self, expr: &Expr) -> Option<Value> {
        let (functions, locals) = (&self.declared.functions, &self.declared.locals);
        expr.read_variables()
            .is_empty()
            .then(|| eval::evaluate_constant(expr, functions, locals).ok())?
    }
}
